"""A hand-made rule, played in place of an agent."""

import contextlib
import inspect
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.adapters.contract import MASK
from rlnb.adapters.examining import examine
from rlnb.adapters.playing import playing
from rlnb.adapters.tap import Tap
from rlnb.adapters.task import Task
from rlnb.envs.interface import Envs, Percept
from rlnb.training.episodes import Episodes
from rlnb.training.loops import scoring
from rlnb.training.loops.scoring import Plan, Player
from rlnb.training.options import GivenOptions, with_options
from rlnb.training.owner import EnvSource
from rlnb.training.recorder import Recorder

Rule = Callable[..., ArrayLike]


def by_rule(rule: Rule, task: Task, epsilon: float) -> Player:
    """The user's function of one observation, and of `action_mask` if it names that."""
    if not callable(rule) or epsilon:
        raise TypeError("policy must be a function of an observation, and epsilon must be 0.")
    space, masked = task.actions.space, MASK in inspect.signature(rule).parameters
    dtype = np.float32 if space.dtype.kind == "f" else np.int64

    def act(percept: Percept, i: int) -> np.ndarray:
        observation, mask = tree_map(lambda x: x[i], (percept.observation, percept.action_mask))
        given = rule(observation, **{MASK: mask} if masked else {})
        with contextlib.suppress(TypeError, ValueError):
            action = np.reshape(np.asarray(given, float), space.shape)
            fitted = action.astype(space.dtype)[()]
            if space.contains(fitted) and (dtype is np.float32 or (fitted == action).all()):
                return action.astype(dtype)
        raise ValueError(f"The policy gave {given!r} for {observation!r}, which is not in {space}.")

    return lambda percept, _: (
        np.array([act(percept, i) for i in range(len(percept.reward))]),
        None,
    )


def evaluate_alone(
    rule: Rule, env: EnvSource, episodes: int | None, seed: int, options: GivenOptions, record: bool
) -> Episodes:
    """Play a rule with no agent, on the episodes that an agent's `evaluate` would have."""
    task = Task(env)
    if not task.is_built_in:
        examine(task)  # which finds out whether its copies need random numbers of their own
    plan, listed = with_options(Plan(episodes or 10, None, True, 0.0), options, task, episodes)
    recorder = Recorder(task, record, listed, per_round=plan.per_round)

    @contextlib.contextmanager
    def opened(n: int) -> Iterator[Envs]:
        with playing(task, n, task, tap=recorder.tap) as envs:
            yield recorder.around(envs)

    def reopened(n: int, tap: Tap) -> contextlib.AbstractContextManager[Envs]:
        return playing(task, n, task, render=True, tap=tap)

    seeds = np.random.default_rng(seed)
    scores = scoring.evaluate(task, task, plan, opened, by_rule(rule, task, 0), seeds)
    return Episodes.of(scores, recorder, reopened)
