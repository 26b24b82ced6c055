"""Plays a few games at random, to name any mistake in their rules plainly."""

import functools

import numpy as np
from gymnasium import spaces
from optree import tree_leaves

from rlnb.adapters.games.boards import Boards, TensorBoards
from rlnb.adapters.games.match import Match
from rlnb.adapters.games.opposed import at_random
from rlnb.adapters.tensor_batch import expect_shape
from rlnb.backend.frameworks import tf
from rlnb.envs.errors import BrokenContract
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.envs.spaces import check_inside, map_space
from rlnb.maths.random import Random

GAMES = 8  # side by side
_MOVES = 300  # of each


def check_match(match: Match) -> None:
    """PettingZoo tells rewards in two ways, which must agree, as only the first is read."""
    chance, env = np.random.default_rng(0), match.env
    for seed in range(GAMES):
        match.start(seed)
        since_last_move = np.zeros(2)
        while not match.over and len(match.moves) < _MOVES:
            name, player = env.agent_selection, match.player
            told = env.last(observe=False)[1]
            if not np.isclose(told, since_last_move[player]):
                raise BrokenContract(
                    f"In {match.name}, `rewards` has given {name!r} {since_last_move[player]:g} "
                    f"since its last move, but last() says {told:g}. Each step must set `rewards` "
                    "for that move alone, zero the mover's _cumulative_rewards, and then call "
                    "_accumulate_rewards()."
                )
            since_last_move[player] = 0
            since_last_move += match.move(int(chance.choice(np.flatnonzero(match.legal))))


def check_tensor_game(game: TensorGame) -> None:
    name = type(game).__name__
    if not isinstance(getattr(game, "observation_space", None), spaces.Space):
        raise TypeError(f"{name} needs a Gymnasium space as its `observation_space` attribute.")
    actions = getattr(game, "action_space", None)
    if not isinstance(actions, spaces.Discrete) or actions.start:
        raise TypeError(f"{name}'s action_space must be Discrete, from 0; got {actions!r}.")
    _check_shapes(game, name)

    boards, chance = TensorBoards(game, GAMES), np.random.default_rng(0)
    boards.start(np.ones(GAMES, bool), chance)
    for _ in range(_MOVES):
        going = ~boards.over
        if not going.any():
            break
        if not np.isin(boards.player[going], [0, 1]).all():
            raise BrokenContract(f"{name}.player() must give 0 or 1; got {boards.player[going]}.")
        if not boards.legal.any(axis=1).all():
            raise BrokenContract(
                f"{name}.legal() allows nothing in a game that is not over. End the game in "
                "step(), or give the player a move that passes."
            )
        check_inside(game.observation_space, boards.observe(boards.player))
        boards.move(going, at_random(boards, going, chance), chance)


def _check_shapes(game: TensorGame, name: str) -> None:
    n = 3
    expect = functools.partial(expect_shape, name, n)
    state = game.start(n, Random(0))
    for part in tf.nest.flatten(state):
        expect("the state from start()", part, (n, *np.shape(part)[1:]))
    expect("player()", player := game.player(state), (n,))
    expect("legal()", legal := game.legal(state), (n, int(game.action_space.n)))
    seen = game.observe(state, tf.cast(player, tf.int64))
    map_space(
        lambda part, x: expect("observe()", x, (n, *part.shape)), game.observation_space, seen
    )

    result = game.step(state, tf.argmax(tf.cast(legal, tf.int32), axis=1), Random(0))
    if not isinstance(result, tuple) or len(result) != 3:
        raise ValueError(f"{name}.step() must return three things: state, rewards, over.")
    for old, new in zip(tf.nest.flatten(state), tf.nest.flatten(result[0]), strict=True):
        expect("the state from step()", new, tuple(old.shape))
        if old.dtype != new.dtype:
            raise ValueError(
                f"{name}: step() turns a {old.dtype.name} state into {new.dtype.name}."
            )
    expect("the rewards, one for each player,", result[1], (n, 2))
    expect("over", result[2], (n,))


def why_not_searchable(boards: Boards) -> str:
    """What random games show that rules out a tree of positions, or else nothing."""
    outcomes: dict[tuple[bytes, int], object] = {}
    for seed in range(8):
        # Each list of moves is played twice, with other luck.
        choices, luck = np.random.default_rng(seed // 2), np.random.default_rng(seed)
        boards.start(np.ones(boards.n, bool), luck)
        if any(outcomes.setdefault((b"start", 0), x) != x for x in movers_views(boards)):
            return "its games do not all start alike"
        for _ in range(_MOVES // 4):
            going, mover, totals = ~boards.over, boards.player, boards.totals
            if not going.any():
                break
            before, moves = movers_views(boards), at_random(boards, going, choices)
            boards.move(going, moves, luck)
            after, rewards = movers_views(boards), np.round(boards.totals - totals, 5)
            if not np.allclose(rewards.sum(axis=1), 0, atol=1e-4):
                return "one player's reward is not always the other's loss"
            for i in np.flatnonzero(going & ~boards.cut.any(axis=1)):
                goes_on = not boards.over[i] and (after[i], boards.player[i] == mover[i])
                outcome = rewards[i, mover[i]], goes_on
                if outcomes.setdefault((before[i], moves[i]), outcome) != outcome:
                    return (
                        "the same move from the same observation has led to different results, so "
                        "it has chance, or a player cannot see all that matters"
                    )
    return ""


def stakes(boards: Boards) -> float:
    """The most that anyone wins or loses in some random games, or 1 if that is nothing."""
    chance, most = np.random.default_rng(0), 0.0
    for _ in range(4):
        boards.start(np.ones(boards.n, bool), chance)
        for _ in range(_MOVES):
            if not (going := ~boards.over).any():
                break
            boards.move(going, at_random(boards, going, chance), chance)
        most = max(most, float(np.abs(boards.totals).max()))
    return most or 1.0


def movers_views(boards: Boards) -> list[bytes]:
    """For each game: all that the player to move is shown, as a key."""
    parts = [*tree_leaves(boards.observe(boards.player)), boards.legal]
    return [b"".join(part[i].tobytes() for part in parts) for i in range(boards.n)]
