"""Asks a goal task what a step would have paid, had its goal been another.

The convention is Gymnasium-Robotics': an observation is a Dict with an `achieved_goal` and a
`desired_goal`, and the task has `compute_reward(achieved_goal, desired_goal, info)`.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from optree import tree_map

from rlnb.adapters.copying import all_layers
from rlnb.backend.frameworks import Nest, Tensor, tf

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
REWARD, TERMINATED = "compute_reward", "compute_terminated"
_ROUNDING = 4 * float(np.finfo(np.float32).eps)  # of a goal, as it is stored in float32
_TOLERANCE = 1e-3  # of a reward that is worked out from such goals

Info = Mapping[str, Tensor]  # entries of a step's `info` as floats, with a row for each step


@dataclass(frozen=True, eq=False)
class GoalRules:
    """What playing a goal task has shown of its methods."""

    goal: np.ndarray  # one that was achieved, in the task's own dtype
    info: dict[str, np.ndarray]  # the entries that they read, as they were at that step
    has_terminated: bool  # whether it has `compute_terminated`
    is_sparse: bool  # whether the reward tells only if the goal is reached, and not how near it is
    takes_batches: tuple[str, ...]  # the methods that give the same for many steps at once
    success: str | None  # the entry of `info` that says whether the goal is reached


class Verdict(NamedTuple):
    """What the task says of some steps, each with a goal."""

    reward: Tensor
    ends: Tensor  # by `compute_terminated`
    reached: Tensor  # whether the reward is that of standing on the goal


Judge = Callable[[Tensor, Tensor, Info, Tensor], Verdict]  # achieved, desired, info, which rows


def owner_of(env: object, method: str) -> Any:
    """The wrapper or environment whose method of this name counts, or None if none has one."""
    owners = [layer for layer in all_layers(env) if callable(getattr(layer, method, None))]
    for layer in owners[:-1]:
        if inspect.getattr_static(layer, method, None):  # and does not just pass the name on
            return layer
    return owners[-1] if owners else None


class WatchedInfo(dict[str, Any]):
    """An `info` that calls `on_read` with each key that is asked for."""

    def __init__(self, entries: Mapping[str, Any], on_read: Callable[[str], object]) -> None:
        super().__init__(entries)
        self._on_read = on_read

    def __getitem__(self, key: str) -> Any:
        self._on_read(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._on_read(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._on_read(key)
        return super().get(key, default)


def kept_info(rules: GoalRules, entries: Mapping[str, Any]) -> WatchedInfo:
    """An `info` of stored entries. To read any other is an error, even with a default."""

    def require_kept(key: str) -> None:
        if key not in rules.info:
            raise ValueError(
                f"hindsight cannot give the task info[{key!r}]: it is not stored, as the task did "
                f"not read it when it was tried out. Have {REWARD} read it at every call."
            )

    return WatchedInfo(entries, require_kept)


def judge_in_tensors(
    env: object, rules: GoalRules, achieved: Tensor, desired: Tensor, info: Info, _: Tensor
) -> Verdict:
    """For a tensor environment, whose methods take every row at once."""

    def ask(method: str, achieved: Tensor, desired: Tensor, info: Info) -> Tensor:
        entries = {key: tf.cast(x, rules.info[key].dtype) for key, x in info.items()}
        goals = tf.convert_to_tensor(achieved), tf.convert_to_tensor(desired)
        return tf.cast(getattr(env, method)(*goals, kept_info(rules, entries)), tf.float32)

    return _verdict(ask, rules, achieved, desired, info)


def judge_in_python(
    env: object, rules: GoalRules, achieved: Tensor, desired: Tensor, info: Info, rows: Tensor
) -> Verdict:
    """For a Gymnasium environment. It is asked only about the `rows`, and the others are zero."""

    def one_info(info: Info, i: int) -> WatchedInfo:
        given = {key: x[i] for key, x in info.items() if not np.isnan(x[i]).all()}
        return kept_info(rules, {k: x.astype(rules.info[k].dtype) for k, x in given.items()})

    def ask(method: str, achieved: np.ndarray, desired: np.ndarray, info: Info) -> np.ndarray:
        compute = getattr(owner_of(env, method), method)
        achieved, desired = achieved.astype(rules.goal.dtype), desired.astype(rules.goal.dtype)
        if method in rules.takes_batches and len(achieved) > 1:
            answers = compute(achieved, desired, kept_info(rules, {}))
        else:
            steps = range(len(achieved))
            answers = [np.ravel(compute(achieved[i], desired[i], one_info(info, i))) for i in steps]
        return np.array(answers, np.float32).reshape(len(achieved))

    rows = np.asarray(rows)
    verdict = blank_verdict(len(rows))
    if rows.any():
        asked = tree_map(lambda x: np.asarray(x)[rows], (achieved, desired, info))
        for whole, part in zip(verdict, _verdict(ask, rules, *asked), strict=True):
            whole[rows] = part
    return verdict


def blank_verdict(n: int) -> Verdict:
    return Verdict(np.zeros(n, np.float32), np.zeros(n, bool), np.zeros(n, bool))


def _verdict(
    ask: Callable[..., Tensor], rules: GoalRules, achieved: Tensor, desired: Tensor, info: Info
) -> Verdict:
    def usual_info(n: int) -> Info:
        return {key: np.stack([x] * n).astype(np.float32) for key, x in rules.info.items()}

    n = achieved.shape[0]
    reward = ask(REWARD, achieved, desired, info)
    ends = np.zeros(n, bool)
    if rules.has_terminated:
        ends = ask(TERMINATED, achieved, desired, info) > 0
    # What `info` adds to a reward, such as an action's cost, says nothing of the goal.
    for_the_goal = ask(REWARD, achieved, desired, usual_info(n)) if rules.info else reward
    on_the_goal = ask(REWARD, rules.goal[None], rules.goal[None], usual_info(1))
    return Verdict(reward, ends, for_the_goal == on_the_goal)


# ---- Comparing the task's word with its real steps ----


class RealSteps(NamedTuple):
    """Steps that were taken, each field with a row for each."""

    observation: Nest
    next_observation: Nest
    reward: Tensor
    terminated: Tensor  # bools, as is `valid`
    valid: Tensor
    info: Info
    success: Tensor  # the task's own flag, or zeros


class Fault(NamedTuple):
    """How a real step disagrees with the task's methods."""

    kind: Tensor  # one of those below
    paid: Tensor
    computed: Tensor


NO_FAULT, OTHER_REWARD, NO_END, UNEXPLAINED_END = range(4)


def review(
    judge: Judge, rules: GoalRules, steps: RealSteps, clip: Tensor = np.inf
) -> tuple[Fault, Tensor]:
    """A fault in these steps, and what they show of whether reaching the goal ends an episode.

    That is 1 for each step that reached it and ended, and −1 for each that went on. `clip` is the
    limit that their rewards have been clipped to.
    """
    achieved, n = steps.next_observation[ACHIEVED], steps.reward.shape[0]
    goals = _possible_goals(steps)
    repeated = tree_map(
        lambda x: tf.concat([x] * len(goals), 0), (achieved, steps.info, steps.valid)
    )
    verdict = judge(repeated[0], tf.concat(goals, 0), *repeated[1:])
    reward, ends, reached = (tf.reshape(x, [len(goals), n]) for x in verdict)

    computed = tf.clip_by_value(reward, -clip, clip)
    fits = tf.abs(computed - steps.reward) <= _TOLERANCE * (1 + tf.abs(steps.reward))
    is_reached = tf.reduce_any(fits & reached, axis=0)
    has_other_end = steps.terminated & ~tf.reduce_any(fits & ends, axis=0)
    # A reward that falls off with distance does not tell how near is near enough.
    may_be_the_goals = steps.success > 0 if rules.has_terminated else True
    is_unclear = has_other_end & ~is_reached & may_be_the_goals & (not rules.is_sparse)

    kind = tf.where(is_unclear, UNEXPLAINED_END, NO_FAULT)
    kind = tf.where(tf.reduce_all(ends | ~fits, axis=0) & ~steps.terminated, NO_END, kind)
    kind = tf.where(tf.reduce_any(fits, axis=0), kind, OTHER_REWARD)
    kind = tf.where(steps.valid, kind, NO_FAULT)
    faults = Fault(tf.cast(kind, tf.float32), steps.reward, computed[0])
    worst = tf.argmax(faults.kind)  # as floats, since without XLA a GPU cannot search integers

    ended = tf.math.count_nonzero(steps.valid & is_reached & has_other_end)
    went_on = tf.math.count_nonzero(steps.valid & is_reached & ~steps.terminated)
    return tree_map(lambda x: tf.gather(x, worst), faults), ended - went_on


def _possible_goals(steps: RealSteps) -> list[Tensor]:
    """The goals that a step may have been paid for.

    A task may show its next goal as soon as one is reached. And rounding may have moved a goal to
    the other side of a threshold.
    """
    achieved = steps.next_observation[ACHIEVED]
    shown = steps.next_observation[DESIRED], steps.observation[DESIRED]
    goals = list(shown)
    for goal in shown if tf.as_dtype(achieved.dtype).is_floating else ():
        error = _ROUNDING * tf.maximum(tf.abs(goal), tf.abs(achieved)) * tf.sign(goal - achieved)
        goals += [goal - error, goal + error]
    return goals


def refuse(fault: Fault, task: str) -> None:
    """Raise an error that gives the cause, if there is a fault."""
    kind, paid, computed = (float(x) + 0 for x in fault)
    causes = {
        OTHER_REWARD: f"a step paid {paid:.6g}, but {REWARD} gives {computed:.6g} for its goals "
        f"and its info. The whole reward must come from {REWARD}, which must read no state of the "
        "episode. If step() or a wrapper adds to the reward, move that there, and pass what it "
        "needs in info.",
        NO_END: f"{TERMINATED} is true for a step after which the episode went on. It must agree "
        "with step(), and with any wrapper.",
        UNEXPLAINED_END: "an episode terminated, and the reward does not tell whether it would "
        f"have with another goal. Give the task a {TERMINATED}(achieved_goal, desired_goal, info) "
        "that says when a goal ends an episode.",
    }
    if kind:
        raise ValueError(f"hindsight cannot relabel the steps of {task}: {causes[int(kind)]}")
