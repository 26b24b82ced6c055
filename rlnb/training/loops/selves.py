"""An agent as a player in a game, with its present weights or with those of an earlier self."""

from collections.abc import Callable

import numpy as np

from rlnb.adapters.games.boards import Boards
from rlnb.adapters.games.opposed import Mover
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import OWNERS, find, owned_variables
from rlnb.envs.games.versus import at_random
from rlnb.envs.interface import Percept
from rlnb.maths.random import Random
from rlnb.parts.part import parts_in
from rlnb.parts.pool import Pool, Weights
from rlnb.training.loops.learner import Learner


def acting_weights(learner: Learner) -> Weights:
    """What must be copied to keep an earlier self."""
    variables = learner.acting_variables().items()
    return [x for path, x in variables if path.startswith("0/algorithm/") and x.dtype.is_floating]


def why_no_selves(learner: Learner) -> str:
    """What keeps copies of the agent from playing it, or else nothing."""
    if learner.playing_state(1):
        return "it remembers earlier steps, in a window, a recurrent layer or a plan"
    owners: dict[str, object] = find(learner.algorithm, OWNERS)
    held = {id(x) for owner in owners.values() for x in owned_variables(owner)}
    if any(id(x) in held for x in acting_weights(learner)):
        return "it has a Keras model that is not in an rlnb.Network, so its weights stay in that"
    return ""


def pool_of(learner: Learner) -> Pool:
    return parts_in(learner.algorithm, Pool)[0]


def as_it_was(learner: Learner, weights: Weights) -> Learner:
    """A copy of the learner that acts with one of its pool's selves."""
    in_place_of = dict(zip(map(id, pool_of(learner).live), weights, strict=True))
    return learner.with_variables(lambda x: in_place_of.get(id(x), x))


def _choice(learner: Learner, seen: Nest, legal: Tensor, random: Random, explore: bool) -> Tensor:
    n = legal.shape[0]
    percept = Percept(seen, tf.ones([n], tf.bool), tf.zeros([n]), legal)
    return learner.act(percept, learner.playing_state(n), random, explore)[0]


def _straying(rival: Learner, seen: Nest, legal: Tensor, random: Random) -> Tensor:
    chosen = _choice(rival, seen, legal, random, explore=True)
    strays = random.uniform(chosen.shape) < rival.context.config.opponent_epsilon
    return tf.where(strays, at_random(seen, legal, random), chosen)


def reply(learner: Learner, seen: Nest, legal: Tensor, random: Random) -> Tensor:
    """In training, inside `live`: the moves of the self that the agent is facing."""
    return _straying(as_it_was(learner, pool_of(learner).facing), seen, legal, random)


def _straying_for_host(rival: Learner, seen: Nest, legal: Tensor, key: Tensor) -> Tensor:
    with rival.live():
        return _straying(rival, seen, legal, Random(key))


def _best_for_host(learner: Learner, seen: Nest, legal: Tensor, key: Tensor) -> Tensor:
    with learner.live():
        return _choice(learner, seen, legal, Random(key), explore=False)


def as_mover(learner: Learner) -> Mover:
    """The learner's best moves."""
    return _moving_by(lambda: learner.program(_best_for_host))


def as_opponent(learner: Learner) -> Mover:
    """The moves of `reply`, for a loop in Python."""

    def program() -> Program:
        # It is kept with the learner's own, so that it goes when a change outdates those.
        if as_opponent not in learner.programs:
            rival = as_it_was(learner, pool_of(learner).facing)
            learner.programs[as_opponent] = rival.program(_straying_for_host)
        return learner.programs[as_opponent]

    return _moving_by(program)


def _moving_by(program: Callable[[], Program]) -> Mover:
    def move(boards: Boards, rows: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        return program()(boards.observe(boards.player), boards.legal, chance.integers(2**63))

    return move
