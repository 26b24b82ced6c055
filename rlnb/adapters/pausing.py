"""Copies the training environments in mid-episode, so that `rewind` can go on from there."""

from typing import Any

from rlnb.adapters.copying import copies_itself, copy_in_play
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.envs.interface import Envs


def paused(task: Task, batch: Envs, most_bytes: float) -> tuple[Any, int] | None:
    """A copy of the batch, and its size. None if it would be too large, or might be untrue."""
    if isinstance(batch, TensorEnvs):
        return batch.position(), 0
    envs = task.training.envs_of(batch)
    if task.trial.untrue_copy or task.trial.sharing or any(map(copies_itself, envs)):
        return None
    return copy_in_play((batch, envs), most_bytes)


def resumed(task: Task, batch: Envs, copy: Any) -> Envs:
    """Environments that go on from a copy that `paused` has made, in place of `batch`."""
    if isinstance(batch, TensorEnvs):
        return batch.at(copy)
    batch.close()
    learned = task.training.statistics()
    copied_again = copy_in_play(copy)  # so that the first copy can serve another rewind
    assert copied_again is not None
    (batch, envs), _ = copied_again
    for env in envs:
        task.overrides.give_to(env)
    if task.given is not None:  # so that evaluation too is of the task as it was then
        task.become(envs[0])
    else:
        task.start_tracking()
    task.training.add(batch, envs)
    task.training.remember(learned)
    task.training.start_from_here()
    return batch
