"""The numbers that a user follows beside the reward, and the one by which agents are judged."""

import math
import warnings
from typing import Any

import numpy as np

from rlnb.adapters.gym_adapter import adds_nothing
from rlnb.adapters.task import Task
from rlnb.envs.reward_terms import TASK_REWARD
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.history import History
from rlnb.records.runs import Objective
from rlnb.records.task_identity import TaskIdentity


def tracked_info(task: Task, config: CommonSettings) -> dict[str, np.ndarray]:
    """A blank for each entry of `info` that `track` or `reward_terms` names."""
    tracked = [name for name, _ in config.track if name not in config.reward_terms]
    for name in tracked if task.tensor_env else ():
        if task.info_shapes.get(name) != ():
            raise ValueError(
                f"track names {name!r}, so {task.name}'s info must give one such number for each "
                f"copy. It gives {[*task.info_shapes] or 'nothing'}."
            )
    terms = {name: adds_nothing() for name in config.reward_terms if name != TASK_REWARD}
    return terms | {name: np.array(np.nan, np.float32) for name in tracked}


def warn_of_untracked(history: History, task: Task, config: CommonSettings) -> None:
    for name, _ in config.track if history.count_episodes() else ():
        if name not in history.info_seen:
            warnings.warn(
                f"track names {name!r}, and no step of {task.name} has given info[{name!r}] yet. "
                "Check the spelling.",
                stacklevel=4,
            )


def judged(
    history: History, config: CommonSettings, evaluation: dict[str, float]
) -> dict[str, float]:
    """The evaluation's row, with the algorithm's latest figure if that is what counts."""
    if (name := Objective.of(config.maximize, config.minimize).name) in evaluation:
        return evaluation
    latest = history.outline("updates", 1, most=1)
    if name not in latest and len(latest["step"]):
        known = [x for x in dict.fromkeys([*evaluation, *latest]) if x != "step"]
        raise ValueError(
            f"There is no number {name!r} to judge by; there are {known}. To use one from the "
            f"task's info, add track={{{name!r}: 'sum'}}."
        )
    return evaluation | {name: latest[name][-1] if len(latest["step"]) else math.nan}


def judged_since(best: dict[str, Any] | None, task: TaskIdentity | None, step: int) -> int:
    """The step of the first evaluation on this task. `best` is the best snapshot's header."""
    if best is None or task is None or "judged" not in best:
        return 0
    if task.differences(TaskIdentity.from_data(best["judged"]["task"])):
        return step
    return best["judged"]["since"]


def note_judging(best: dict[str, Any], task: TaskIdentity | None, since: int) -> None:
    """In the best snapshot's header, which forks and checkpoints keep."""
    if task is not None:
        best["judged"] = {"task": task.to_data(), "since": since}


def is_best(history: History, config: Any, objective: Objective, value: float, since: int) -> bool:
    """Among the evaluations since the task, what counts, or the way of evaluating last changed."""
    # `since` stands for the task's parameters, as those of a test task stay when training's move.
    last_change = history.last_change(["env", *config.with_role("objective", "evaluation")])
    earlier = history.evaluations
    earlier = earlier[(earlier["step"] > last_change) & (earlier["step"] >= since)]
    values = objective.sign * np.asarray(earlier.get(objective.name, []), float)
    return not math.isnan(value) and not (values >= objective.sign * value).any()
