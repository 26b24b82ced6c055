"""Environments of a task to evaluate and watch on."""

import contextlib
from collections.abc import Iterator

import gymnasium as gym
from gymnasium.vector import VectorEnv

from rlnb.adapters.drawing import drawing
from rlnb.adapters.examining import check_copies
from rlnb.adapters.lending import Lender
from rlnb.adapters.spread_envs import LendingEnvs
from rlnb.adapters.tap import Tap
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.adapters.wrapper_statistics import frozen_at
from rlnb.envs.interface import Envs

_FIRST_FOR_PLAYING = 1000  # the number of the first such environment, to seed it unlike training's


@contextlib.contextmanager
def playing(
    task: Task,
    n: int,
    trained: Task,
    *,
    render: bool = False,
    eager: bool = False,
    tap: Tap | None = None,
    lender: Lender | None = None,
) -> Iterator[Envs]:
    """Up to `n` environments that scale what they show as those of `trained` now do.

    They share nothing with those. An object given just for playing is used as it is. With a
    `lender`, some of a slow task's copies are stepped in other processes.
    """
    if task.only_tensors:
        yield TensorEnvs(task.batch(n), eager, tap=tap)
        return
    if trained.trial.sharing:  # one episode at a time is right, but spoils that of training
        n = 1
        trained.training.spoil()
    with contextlib.ExitStack() as afterwards:
        afterwards.enter_context(trained.training.in_use())
        if task.given is not None and not _overlap(task.given, trained.given):
            task.reclaim()
            afterwards.enter_context(task.training.in_use())
            envs = [afterwards.enter_context(drawing(task.given, render))]
        else:
            check_copies(task)
            count = 1 if task.is_vector else n
            envs = [task.new_env(_FIRST_FOR_PLAYING + i, render) for i in range(count)]
            for env in envs:
                afterwards.callback(env.close)
        learned = trained.training.statistics()
        for env in envs:
            frozen = frozen_at(env, learned, only_observations=task is not trained)
            afterwards.enter_context(frozen)
        batch = task.batched(envs, task.wanted, tap=tap)
        if lender and isinstance(batch, LendingEnvs):
            trained.training.recall()  # which frees the workers
            batch.lend_through(lender)
            afterwards.callback(batch.recall)
        yield batch


def _overlap(ours: gym.Env | VectorEnv, theirs: gym.Env | VectorEnv | None) -> bool:
    """Whether stepping one would step the other, as when both wrap the same environment."""
    return theirs is not None and ours.unwrapped is theirs.unwrapped
