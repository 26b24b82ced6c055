"""Plays a goal task at random, to find out how its methods work and whether they can be trusted."""

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from optree import tree_map

from rlnb.adapters import goal_rules
from rlnb.adapters.copying import layers
from rlnb.adapters.env_checker import random_steps
from rlnb.adapters.goal_rules import (
    ACHIEVED,
    DESIRED,
    REWARD,
    TERMINATED,
    GoalRules,
    RealSteps,
    WatchedInfo,
    owner_of,
)
from rlnb.adapters.gym_adapter import NUMERIC
from rlnb.adapters.info_keys import spare
from rlnb.adapters.places import shadowed
from rlnb.adapters.tap import Tap
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs
from rlnb.backend.frameworks import Nest, tf
from rlnb.backend.global_rng import seeded
from rlnb.envs.interface import Envs
from rlnb.envs.spaces import layout

_FEWEST_STEPS, _MOST_STEPS = 300, 2000  # that are played: a whole episode, within these
_TENSOR_COPIES, _TENSOR_STEPS = 64, 5
_SUCCESS = "is_success", "success"  # the customary entries of `info`
_DISTINCT = 5  # the values that must agree before two numbers count as the same one


class _Played(NamedTuple):
    observation: Nest
    next_observation: Nest
    reward: np.ndarray
    terminated: np.ndarray
    infos: np.ndarray  # of dicts


class _Unfit(Exception):
    """Says why a task's steps cannot be relabelled."""


def rules_of(task: object) -> GoalRules:
    """The task's rules, or an error that says why its steps cannot be relabelled.

    It is examined only once, for itself and its forks.
    """
    assert isinstance(task, Task)
    if task.trial.goals is None:
        try:
            _check_spaces(task.observation_space)
            with seeded(0), _playable(task) as env:
                task.trial.goals = _examine(task, env)
        except _Unfit as why:
            message = f"hindsight cannot relabel the steps of {task.name}: {why}"
            raise ValueError(message) from why.__cause__
    return task.trial.goals


def judge_in_training(task: object, *arguments: Nest) -> goal_rules.Verdict:
    """`judge_in_python` on an environment that is in training, and so has the user's changes."""
    assert isinstance(task, Task)
    return goal_rules.judge_in_python(task.training.first_env, rules_of(task), *arguments)


def _check_spaces(space: spaces.Space) -> None:
    if not isinstance(space, spaces.Dict) or not {ACHIEVED, DESIRED} <= space.keys():
        raise _Unfit(
            f"its observation must be a Dict with an {ACHIEVED!r} and a {DESIRED!r}, and it is "
            f"{space}. Leave hindsight out, or any wrapper that flattens the Dict."
        )
    achieved, desired = space[ACHIEVED], space[DESIRED]
    if achieved.shape is None or layout(achieved) != layout(desired):
        raise _Unfit(
            f"its {ACHIEVED} and its {DESIRED} must be arrays of one kind, so that either can "
            f"stand for the other. They are {achieved} and {desired}."
        )


def _playable(task: Task) -> contextlib.AbstractContextManager[Any]:
    if task.tensor_env is not None:
        return contextlib.nullcontext(task.tensor_env)
    if isinstance(layers(task.given)[-1], AsyncVectorEnv):
        raise _Unfit(
            f"its {REWARD} is in other processes. Give one environment with n_envs=, or a "
            "SyncVectorEnv."
        )
    return spare(task)


def _examine(task: Task, env: Any) -> GoalRules:
    if owner_of(env, REWARD) is None:
        raise _Unfit(f"it has no method {REWARD}(achieved_goal, desired_goal, info).")
    played = _play(task, env)

    methods = _Methods(task, env, played)
    achieved, desired = played.next_observation[ACHIEVED], played.next_observation[DESIRED]
    others = np.random.default_rng(0).permutation(achieved)
    trials = desired, achieved, others  # as goals: the real ones, and two kinds from hindsight
    names = [name for name in (REWARD, TERMINATED) if methods.has(name)]
    answers = {name: [methods.ask(name, goals) for goals in trials] for name in names}

    real, on_the_goal, elsewhere = answers[REWARD]
    matters = (on_the_goal != real) | (on_the_goal != elsewhere)
    if not matters.any():
        read = f", and from info{sorted(methods.read)}" if methods.read else ""
        raise _Unfit(
            f"{REWARD} gives the same whatever the goal is. It must work from its arguments "
            f"{ACHIEVED} and {DESIRED}, and not from the environment's own goal{read}."
        )
    best = int(np.argmax(np.where(matters, on_the_goal, -np.inf)))
    batched = [name for name in names if methods.takes_batches(name, trials, answers[name])]
    rules = GoalRules(
        goal=achieved[best].astype(methods.dtype),
        info={key: _usual_value(key, played.infos, best) for key in sorted(methods.read)},
        has_terminated=TERMINATED in names,
        is_sparse=False,
        takes_batches=tuple(batched),
        success=next((key for key in _SUCCESS if _is_flag(key, played.infos)), None),
    )

    in_tensors = task.tensor_env is not None
    judge = goal_rules.judge_in_tensors if in_tensors else goal_rules.judge_in_python
    steps = _real_steps(played, rules)
    verdicts = [judge(env, rules, achieved, goals, steps.info, steps.valid) for goals in trials]
    _check_goal_is_hidden(steps, np.asarray(verdicts[0].reached))
    rules = dataclasses.replace(rules, is_sparse=_is_sparse(matters, *verdicts))
    fault, _ = goal_rules.review(functools.partial(judge, env, rules), rules, steps)
    goal_rules.refuse(fault, task.name)
    return rules


def _is_sparse(matters: np.ndarray, *verdicts: goal_rules.Verdict) -> bool:
    """Whether each step has one reward for a goal that it reaches, and one for any other."""
    real, on_the_goal, elsewhere = tree_map(np.asarray, verdicts)
    both_missed = ~real.reached & ~elsewhere.reached
    pay_alike = (real.reward == elsewhere.reward)[both_missed].all()
    return bool(pay_alike and on_the_goal.reached[matters].all())


# ---- Playing ----


def _play(task: Task, env: Any) -> _Played:
    infos: list[dict[str, Any]] = []
    tap = Tap(listener=lambda latest: infos.extend(map(_copy_of, latest)))
    envs: Envs
    if task.tensor_env is not None:
        batch = TensorBatch(env, _TENSOR_COPIES, task.time_limit, actions=task.actions)
        envs = TensorEnvs(batch, eager=True, tap=tap)
        run = [*itertools.islice(random_steps(envs, task.actions, 0), _TENSOR_STEPS)]
    else:
        envs = task.batched([env], None, owned=False, tap=tap)
        count = min(max(_FEWEST_STEPS // envs.n, task.time_limit or 0, 1), _MOST_STEPS)
        with _recording_steps(owner_of(env, REWARD)) as inner:
            run = [*itertools.islice(random_steps(envs, task.actions, 0), count)]
        _check_wrappers(inner, [outcome for _, outcome in run if outcome.valid[0]])

    rows = [(x.observation, y.next_observation, y.reward, y.terminated, y.valid) for x, y in run]
    *columns, valid = tree_map(lambda *parts: np.concatenate(parts), *rows)
    return tree_map(lambda x: x[valid], _Played._make([*columns, np.array(infos)]))


def _copy_of(info: Mapping[str, Any]) -> dict[str, Any]:
    """A task may go on to write into its `info`, or into an array in it."""
    return {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in info.items()}


@contextlib.contextmanager
def _recording_steps(layer: Any) -> Iterator[list[Any]]:
    """Gives a list, which gets the observation and the reward of each `step` of this layer."""
    results: list[Any] = []
    step = layer.step

    def recorded(action: Any) -> Any:
        result = step(action)
        results.append(copy.deepcopy(result[:2]))
        return result

    with shadowed(layer, "step", recorded):
        yield results


def _check_wrappers(inner: list[Any], outcomes: list[Any]) -> None:
    """Refuse wrappers that change the goals on their way from the owner of `compute_reward`.

    With a rare reward, comparing the rewards alone would not show that for a long time.
    """
    if len(inner) != len(outcomes):  # as a wrapper repeats actions; the rewards will tell
        return
    mend = f"Leave it out, or give it a {REWARD} of its own that allows for that."
    for (observation, reward), outcome in zip(inner, outcomes, strict=True):
        if np.size(reward) != 1:  # the owner is a vector environment
            return
        for key in ACHIEVED, DESIRED:
            has_goals = isinstance(observation, dict) and key in observation
            if has_goals and not _close(observation[key], outcome.next_observation[key][0]):
                raise _Unfit(
                    f"a wrapper changes its {key}, so {REWARD} would not understand it. {mend} "
                    "To scale observations, set normalize_observations=True."
                )
        if not _close(reward, outcome.reward[0]):
            raise _Unfit(
                f"a wrapper changes its reward, as from {np.ravel(reward)[0]:.6g} to "
                f"{outcome.reward[0]:.6g}, and {REWARD} knows nothing of that. {mend}"
            )


def _close(a: Any, b: Any) -> bool:
    return np.size(a) == np.size(b) and np.allclose(np.ravel(a), np.ravel(b), 1e-5, 1e-6)


def _check_goal_is_hidden(steps: RealSteps, reached: np.ndarray) -> None:
    """Refuse a number that gives the real goal away, among those that relabelling leaves."""

    def columns(x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1).T.astype(float)

    seen = steps.next_observation
    desired, achieved = columns(seen[DESIRED]), columns(seen[ACHIEVED])
    varies = np.array([len(np.unique(column)) >= _DISTINCT for column in desired])
    way = desired - achieved
    distances = np.array([np.linalg.norm(way, order, axis=0) for order in (1, 2)])
    telltales = [*desired[varies], *way[varies], *-way[varies], *distances, *-distances]
    telltales = [x for x in telltales if varies.any() and len(np.unique(x)) >= _DISTINCT]
    goals_reached = {goal.tobytes() for goal in seen[DESIRED][reached]}
    if len(goals_reached) >= _DISTINCT and not reached.all():
        telltales.append(reached)

    kept = {f"observation[{key!r}]": x for key, x in seen.items() if key not in (ACHIEVED, DESIRED)}
    kept |= {f"info[{key!r}]": x for key, x in steps.info.items()}
    for name, values in kept.items():
        if not isinstance(values, np.ndarray) or values.ndim > 2:  # such as a picture
            continue
        for i, column in enumerate(columns(values)):
            if any(_close(column, telltale) for telltale in telltales):
                place = f"{name}[{i}]" if values.ndim == 2 else name
                raise _Unfit(
                    f"{place} follows from the goal, and would still tell of the real one after "
                    f"relabelling. Let the agent and {REWARD} know the goal only as {DESIRED}."
                )


# ---- Trying the methods ----


class _Methods:
    """Asks about the played steps with other goals, and notes in `read` what of `info` is used."""

    def __init__(self, task: Task, env: Any, played: _Played) -> None:
        self._env, self._played = env, played
        self._in_tensors = task.tensor_env is not None
        self._achieved = played.next_observation[ACHIEVED]
        own: Any = task.observation_space
        self.dtype = self._achieved.dtype if self._in_tensors else own[ACHIEVED].dtype
        self.read: set[str] = set()

    def has(self, name: str) -> bool:
        if owner_of(self._env, name) is None:
            return False
        try:
            self.ask(name, self._achieved)
        except _Unfit as why:  # Gymnasium-Robotics' base class has one that only raises this
            if name == TERMINATED and isinstance(why.__cause__, NotImplementedError):
                return False
            raise
        return True

    def ask(self, name: str, goals: np.ndarray) -> np.ndarray:
        """A number for each step, with the step's own whole `info`."""
        compute, infos = getattr(owner_of(self._env, name), name), self._played.infos
        achieved, goals = self._achieved.astype(self.dtype), goals.astype(self.dtype)
        try:
            if self._in_tensors:
                info = tree_map(lambda *rows: tf.constant(np.array(rows)), *infos)
                watched = WatchedInfo(info, self.read.add)
                answers = compute(tf.constant(achieved), tf.constant(goals), watched)
                answers = tf.convert_to_tensor(answers)
            else:
                each = [WatchedInfo(info, self.read.add) for info in infos]
                answers = [*map(np.ravel, map(compute, achieved, goals, each))]
            return np.array(answers, np.float32).reshape(len(goals))
        except Exception as error:
            given = "batches of goals, as tensors" if self._in_tensors else "one step's goals"
            raise _Unfit(
                f"{name}(achieved_goal, desired_goal, info) must give a number for each step when "
                f"it is called with {given}. That ended in {error!r}."
            ) from error

    def takes_batches(self, name: str, trials: Nest, answers: list[np.ndarray]) -> bool:
        """Whether it gives these answers when it is asked about all the steps at once."""
        if self.read or self._in_tensors:
            return False
        compute = getattr(owner_of(self._env, name), name)
        achieved = self._achieved.astype(self.dtype)
        try:
            at_once = [compute(achieved, goals.astype(self.dtype), {}) for goals in trials]
            return all(map(_close, at_once, answers))
        except Exception:  # it was written for one step
            return False


def _is_numeric(value: object) -> bool:
    with contextlib.suppress(ValueError):  # a ragged list
        return isinstance(value, (*NUMERIC, list, tuple)) and np.asarray(value).dtype.kind in "biuf"
    return False


def _is_flag(key: str, infos: np.ndarray) -> bool:
    given = [info[key] for info in infos if key in info]
    return bool(given) and all(_is_numeric(x) and not np.ndim(x) for x in given)


def _usual_value(key: str, infos: np.ndarray, step: int) -> np.ndarray:
    """An entry of `info` at this step, in a dtype that holds all its values. NaN if left out."""
    if key in _SUCCESS:
        raise _Unfit(
            f"its reward or its end is worked out from info[{key!r}], which is about the real "
            f"goal. Work it out from the arguments {ACHIEVED} and {DESIRED}."
        )
    given = [info[key] for info in infos if key in info]
    if not all(map(_is_numeric, given)) or len({np.shape(x) for x in given}) > 1:
        raise _Unfit(
            f"its reward or its end needs info[{key!r}], which cannot be stored with each step, "
            f"as it is {given[0]!r:.60}. Make it a number, or an array of one shape."
        )
    values = np.array(given or [0.0])
    if key in infos[step]:
        return np.array(infos[step][key], values.dtype)
    return np.full(values.shape[1:], np.nan)


def _real_steps(played: _Played, rules: GoalRules) -> RealSteps:
    def column(key: str | None, shape: tuple[int, ...]) -> np.ndarray:
        rows = [np.reshape(x.get(key, np.full(shape, np.nan)), shape) for x in played.infos]
        return np.array(rows, np.float32)

    return RealSteps(
        observation=played.observation,
        next_observation=played.next_observation,
        reward=played.reward,
        terminated=played.terminated,
        valid=np.ones(len(played.reward), bool),
        info={key: column(key, usual.shape) for key, usual in rules.info.items()},
        success=column(rules.success, ()),
    )
