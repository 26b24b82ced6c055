"""Tries a task out for a few steps, and keeps what that shows as its `trial`."""

import gymnasium as gym

from rlnb.adapters.contents import contents, differences
from rlnb.adapters.copying import copies_itself
from rlnb.adapters.env_checker import STEPS, Trial, try_out
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.envs.interface import Envs


def examine(task: Task, steps: int = STEPS, with_original: bool = False) -> Trial:
    """The user's own object is stepped only if its copies are in doubt."""
    original = None
    if isinstance(task.given, gym.Env) and (with_original or copies_itself(task.given)):
        original = task.batched([task.given], None, owned=False)

    def make() -> Envs:
        if task.only_tensors:
            return TensorEnvs(task.batch(4), eager=True)
        return task.batched([task.new_env()], None)

    task.trial = Trial()
    steps = steps // 4 if task.only_tensors else steps
    with task.training.in_use():
        before = contents(task.given)
        trial = try_out(make, task.observation_space, task.actions, steps, original)
        if not original and differences(before, contents(task.given)):
            trial.untrue_copy = "stepping a copy changes the original"
    task.trial = trial
    return trial
