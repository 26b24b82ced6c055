"""The numbers that a user follows beside the reward, and the one by which agents are judged."""

import math
import warnings
from typing import Any

import numpy as np

from rlnb.envs.task import Task
from rlnb.records.history import History
from rlnb.records.runs import Objective


def tracked_info(task: Task, config: Any) -> dict[str, np.ndarray]:
    """A blank for each entry of `info` that the `track` setting names."""
    for name, _ in config.track if task.tensor_env else ():
        if task.info_shapes.get(name) != ():
            raise ValueError(
                f"track names {name!r}, so {task.name}'s info must give one such number for each "
                f"copy. It gives {[*task.info_shapes] or 'nothing'}."
            )
    return {name: np.array(np.nan, np.float32) for name, _ in config.track}


def warn_of_untracked(history: History, task: Task, config: Any) -> None:
    for name, _ in config.track if history.count_episodes() else ():
        if name not in history.info_seen:
            warnings.warn(
                f"track names {name!r}, and no step of {task.name} has given info[{name!r}] yet. "
                "Check the spelling.",
                stacklevel=4,
            )


def judged(history: History, config: Any, evaluation: dict[str, float]) -> dict[str, float]:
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


def is_best(history: History, objective: Objective, value: float) -> bool:
    """Among the evaluations since the task, or what counts, last changed."""
    earlier, changes = history.evaluations, history.changes
    afresh = changes["setting"].isin(["env", "maximize", "minimize", "track"])
    earlier = earlier[earlier["step"] > max(changes["step"][afresh], default=-1)]
    values = objective.sign * np.asarray(earlier.get(objective.name, []), float)
    return not math.isnan(value) and not (values >= objective.sign * value).any()
