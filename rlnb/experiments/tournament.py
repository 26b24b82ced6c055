"""`tournament`: every player of a game meets every other."""

import contextlib
import dataclasses
import html
import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from rlnb.adapters.games.players import Player, mover_for, play_out
from rlnb.adapters.games.recognising import left_alone
from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument
from rlnb.maths.intervals import score_interval
from rlnb.training.owner import EnvSource
from rlnb.views.markup import without_maths

_MOST_GAMES = 100_000
_TENSORS_SIDE_BY_SIDE = 200
_SIDE_BY_SIDE = 20


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Tournament:
    """A score counts 1 for a win and ½ for a draw. `low` and `high` bound its 95% interval.

    Attributes:
        table: A row for each player, over all its games, with the best first.
        pairs: A row for each player against each opponent.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame

    def _grid(self) -> pd.DataFrame:
        def in_words(rows: pd.DataFrame) -> pd.Series:
            return rows.apply(lambda x: f"{x.score:.0%} ({x.low:.0%} to {x.high:.0%})", axis=1)

        order = self.table.index
        grid = in_words(self.pairs).unstack(fill_value="").loc[order, order]
        grid = grid.add_prefix("against ").rename_axis(index=None, columns=None)
        counts = self.table[["wins", "draws", "losses"]]
        return pd.concat([in_words(self.table).rename("score"), counts, grid], axis=1)

    def __repr__(self) -> str:
        return self._grid().to_string()

    def _repr_html_(self) -> str:
        caption = "A win counts 100% and a draw 50%. In brackets is the 95% interval."
        return f"{without_maths(self._grid().to_html())}<p>{html.escape(caption)}</p>"


def tournament(
    game: EnvSource,
    players: Mapping[str, Player],
    games: int = 100,
    *,
    random_moves: int = 1,
    seed: int = 0,
) -> Tournament:
    """Have each pair of players meet in so many games, half of them in each seat.

    Args:
        players: By name: each is an agent, a function, a `TreeSearch` or "random".
        random_moves: So many of each player's first moves are made at random. With none, two
            players that always choose alike would repeat the same two games.
    """
    if not isinstance(players, Mapping) or len(players) < 2:
        raise TypeError("players must name two or more, as in {'mine': agent, 'random': 'random'}.")
    games = check_argument("games", games, Number(2, _MOST_GAMES, whole=True))
    if games % 2:
        raise ValueError(f"games must be even, so that both have each seat as often; got {games}.")
    random_moves = check_argument("random_moves", random_moves, Number(0, whole=True))
    chance = np.random.default_rng(check_argument("seed", seed, Number(0, whole=True)))
    task = Task(left_alone(game))
    width = min(games, _TENSORS_SIDE_BY_SIDE if task.only_tensors else _SIDE_BY_SIDE)

    signs: dict[tuple[str, str], np.ndarray] = {}
    with contextlib.closing(task.boards(width)) as boards:
        movers = {str(name): mover_for(player, boards) for name, player in players.items()}
        for a, b in itertools.combinations(movers, 2):
            rounds = [
                play_out(boards, movers[a], movers[b], chance, random_moves)
                for _ in range(0, games, width)
            ]
            signs[a, b] = np.concatenate(rounds)[:games]
            signs[b, a] = -signs[a, b]

    pairs = pd.DataFrame([*map(_record, signs.values())], pd.MultiIndex.from_tuples(signs))
    own = {name: np.concatenate([x for (a, _), x in signs.items() if a == name]) for name in movers}
    table = pd.DataFrame([*map(_record, own.values())], pd.Index(own, name="player"))
    table = table.sort_values("score", ascending=False, kind="stable")
    return Tournament(table, pairs.rename_axis(["player", "opponent"]).sort_index())


def _record(signs: np.ndarray) -> dict[str, float]:
    wins, draws, losses = (int(np.count_nonzero(signs == sign)) for sign in (1, 0, -1))
    score, low, high = score_interval(wins, draws, losses)
    return {
        "score": score,
        "low": low,
        "high": high,
        "wins": wins,
        "draws": draws,
        "losses": losses,
    }
