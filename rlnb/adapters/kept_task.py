"""A task as it was at some moment, for `rewind`, whatever the user does to it afterwards."""

import copy
from typing import NamedTuple

from rlnb.adapters.copying import copy_in_play, size_of
from rlnb.adapters.task import Task
from rlnb.envs.tensor_env import TensorEnv


class Kept(NamedTuple):
    """A task as it was at some moment."""

    task: Task  # which the user may since have changed
    version: int
    then: Task | None  # a copy that nobody changes, if there could be one
    nbytes: int

    def recalled(self) -> Task:
        """The task to make forks from, so that they have what it held at that moment."""
        self.task.training.look()
        if self.task.training.version == self.version:
            return self.task
        if self.then is None:
            raise ValueError(
                f"{self.task.name} has been changed since that step, and no copy of it as it was "
                "could be kept. If it is only large, raise rewind_megabytes. Otherwise change "
                "tasks with set_env, which leaves the earlier one as it is."
            )
        return self.then


def keep(task: Task, most_bytes: float, earlier: Kept | None) -> Kept:
    """The task as it is now. If it has not changed since `earlier`, that serves again."""
    task.training.look()
    version = task.training.version
    if earlier and earlier.task is task and earlier.version == version:
        return earlier
    then, nbytes = _frozen_copy(task, most_bytes) or (None, 0)
    return Kept(task, version, then, nbytes)


def _frozen_copy(task: Task, most_bytes: float) -> tuple[Task, int] | None:
    """A copy and its size. None if it would be too large or untrue, or an id leaves no need."""
    if isinstance(task.source, TensorEnv):
        size = size_of(task.source)
        return None if size > most_bytes else (task.for_a_fork(task.limit), size)
    if task.training.lead is None or task.trial.untrue_copy:
        return None
    copied = copy_in_play(task.training.lead, most_bytes)
    if copied is None:
        return None
    env, size = copied
    then = copy.copy(task)
    then.become(env)
    return then, size
