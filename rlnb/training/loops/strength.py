"""How strong a player the agent is. Its reward against itself cannot say: that stays near 0."""

import contextlib

import numpy as np

from rlnb.adapters.games.players import Player, mover_for, play_out, why_no_tree_search
from rlnb.adapters.games.tree_search import TreeSearch
from rlnb.backend.state import value_of
from rlnb.maths.elo import performance_rating
from rlnb.training.loops import selves
from rlnb.training.loops.learner import Learner

_GAMES = 32  # against each opponent
_RANDOM_MOVES = 1
_SEARCH = TreeSearch(playouts=50)


def strength(learner: Learner) -> dict[str, float]:
    """Figures for an evaluation, beside its own games against random moves."""
    if selves.why_no_selves(learner):
        return {}
    task, config, pool = learner.task, learner.settings, selves.pool_of(learner)
    chance = np.random.default_rng(learner.context.seed_for("strength", learner.steps))
    agent = selves.as_mover(learner)
    with task.training.in_use(), contextlib.closing(task.boards(_GAMES, config.eager)) as boards:
        rivals = [selves.as_mover(selves.as_it_was(learner, weights)) for weights in pool.rated]
        games = [play_out(boards, agent, rival, chance, _RANDOM_MOVES) for rival in rivals]
        scores = (1 + np.mean(games, axis=1)) / 2
        found = {"rating": performance_rating(value_of(pool.ratings), scores, _GAMES)}

        fixed: dict[str, Player] = {}
        if not isinstance(config.opponent, str | None):
            fixed["opponent"] = config.opponent
        if not why_no_tree_search(boards):
            fixed["search"] = _SEARCH
        for name, player in fixed.items():
            signs = play_out(boards, agent, mover_for(player, boards), chance, random_moves=0)
            for result, sign in ("wins", 1), ("draws", 0), ("losses", -1):
                found[f"{result}_against_{name}"] = float(np.mean(signs == sign))
    pool.add_rated(found["rating"])
    return found
