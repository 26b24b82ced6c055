"""Passes what the user changes in their environment object on to the copies that members have."""

import contextlib
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from rlnb.adapters.copying import true_copy
from rlnb.adapters.identify import GymEnv, identify
from rlnb.adapters.task import Task
from rlnb.adapters.tracking import Changes
from rlnb.backend.global_rng import seeded
from rlnb.envs.tensor_env import TensorEnv
from rlnb.training.run import Run


class _Original:
    """One environment of the user's, and the copies that follow it."""

    def __init__(self, env: GymEnv) -> None:
        self.env = env
        self.changes = Changes(env)
        self._copies: weakref.WeakValueDictionary[int, GymEnv] = weakref.WeakValueDictionary()

    def lead(self, copy: GymEnv) -> GymEnv:
        self._copies[id(copy)] = copy
        return copy

    def leads(self, task: Task | None) -> bool:
        return task is not None and id(task.given) in self._copies

    def pass_on(self, runs: Sequence[Run]) -> None:
        """Make the user's changes to each member's copy, as if the user had changed that too."""
        tasks = []
        for run in runs:
            run.hand_over_task()
            tasks += [x for x in (run.task, run.eval_task) if x is not None and self.leads(x)]
        # If the user has played their object, its wrappers have learned what no member should.
        learned = [task.training.statistics() for task in tasks]
        if not self.changes.pass_on([task.given for task in tasks]):
            for task in tasks:
                task.become(self.lead(true_copy(self.env)))
                task.training.spoil()
        for task, statistics in zip(tasks, learned, strict=True):
            task.training.adopt(statistics)


class Following:
    """The user's environment objects, of which each member of a population has copies."""

    def __init__(self) -> None:
        self._originals: dict[int, _Original] = {}

    def copy(self, value: Any) -> Any:
        """One member's copy of a Gymnasium object. Anything else has no state, and is shared."""
        if not isinstance(value, gym.Env | VectorEnv):
            return value
        if id(value) not in self._originals:
            self._originals[id(value)] = _Original(value)
        return self._originals[id(value)].lead(true_copy(value))

    def take_up_changes(self, members: Iterable[Run]) -> None:
        """Give the members any changes that the user has made to the originals.

        Each member then passes them on to its further copies, as an agent does alone.
        """
        for original in self._originals.values():
            original.changes.were_the_users()
        changed = [x for x in self._originals.values() if x.changes.has_pending]
        if not changed:
            return
        with contextlib.ExitStack() as locks:
            runs = list(members)
            for run in runs:
                locks.enter_context(run.lock)
            for original in changed:
                original.pass_on(runs)

    def hand_over(self, old: Run, new: Run) -> None:
        """A fork that takes a member's place on the same task follows what that member did."""
        for ours, theirs in (old.task, new.task), (old.eval_task, new.eval_task):
            if ours is None or theirs is None or not theirs.is_fork:
                continue
            if identify(ours, old.task).differences(identify(theirs, new.task)):
                continue
            share_attributes(ours, theirs)
            for original in self._originals.values():
                if original.leads(ours) and theirs.given is not None:
                    original.lead(theirs.given)


def share_attributes(task: Task, fork: Task) -> None:
    """Have a fork's copy of a tensor environment show every later change to the original."""
    if isinstance(task.source, TensorEnv) and isinstance(fork.source, TensorEnv):
        fork.source.__dict__ = task.source.__dict__


def object_behind(env: Any) -> Any:
    """The object that a function such as `lambda: env` always returns, or else `env` as given."""
    if not callable(env) or isinstance(env, gym.Env | VectorEnv | TensorEnv):
        return env
    with seeded(0):
        first = env()
        second = env()
    if not isinstance(first, gym.Env | VectorEnv):
        return env
    if first.unwrapped is second.unwrapped:
        return second
    first.close()
    second.close()
    return env
