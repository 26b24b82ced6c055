"""Tries a task out for a few steps, and keeps what that shows as its `trial`."""

import contextlib
import itertools

import gymnasium as gym

from rlnb.adapters.contents import contents, differences
from rlnb.adapters.copying import copies_itself
from rlnb.adapters.env_checker import STEPS, Trial, random_steps, try_out
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.adapters.tripwire import Tripwire, Watched
from rlnb.backend.global_rng import seeded
from rlnb.envs.interface import Envs


def examine(task: Task, steps: int = STEPS, with_original: bool = False) -> Trial:
    """The user's own object is stepped only if its copies are in doubt."""
    original = None
    if isinstance(task.given, gym.Env) and (with_original or copies_itself(task.given)):
        original = task.batched([task.given], None, owned=False)

    tripwire = Tripwire(task.given)

    def make() -> Envs:
        if task.only_tensors:
            return TensorEnvs(task.batch(4), eager=True)
        return Watched(task.batched([task.new_env()], None), tripwire)

    task.trial = Trial()
    steps = steps // 4 if task.only_tensors else steps
    with task.training.in_use():
        before = contents(task.given)
        trial = try_out(make, task.observation_space, task.actions, steps, original)
        if not original and differences(before, contents(task.given)):
            trial.untrue_copy = "stepping a copy changes the original"
    trial.untrue_copy = tripwire.tripped or trial.untrue_copy
    trial.copies_checked = True
    task.trial = trial
    return trial


def check_copies(task: Task) -> None:
    """For a test task, which is not examined: see once whether its copies use the original."""
    if task.given is None or task.trial.copies_checked:
        return
    tripwire = Tripwire(task.given)
    # Evaluation will meet any error of the environment's own, and say more.
    with contextlib.suppress(Exception), seeded(0):
        envs = Watched(task.batched([task.new_env()], None), tripwire)
        with contextlib.closing(envs):
            list(itertools.islice(random_steps(envs, task.actions, 0), STEPS))
    task.trial.untrue_copy = tripwire.tripped
    task.trial.copies_checked = True
