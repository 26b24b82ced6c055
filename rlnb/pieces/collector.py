"""`Collector`: plays a user's policy in a batch of environments, with no agent."""

import contextlib
import secrets
import warnings
import weakref
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from gymnasium import Space, spaces
from optree import tree_leaves, tree_map

from rlnb.adapters.examining import examine
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.backend.checks import COUNT, OPTIONAL_COUNT, SEED, Number, check_argument, flag
from rlnb.backend.frameworks import Nest
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.envs.interface import Envs, Percept
from rlnb.envs.spaces import layout, to_env_action
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.rollout import Rollout
from rlnb.memory.storage import Storage
from rlnb.pieces.choosing import Chooser, PolicySource
from rlnb.records.history import History
from rlnb.training.loops.base import progress_of, summary
from rlnb.training.loops.collectors import one_step
from rlnb.training.owner import EnvSource
from rlnb.training.validation import LARGEST


class Finished(NamedTuple):
    """Some finished episodes. Each field is an array with a number for each."""

    step: np.ndarray  # `collector.steps` when it ended
    reward: np.ndarray  # its total
    length: np.ndarray


class Collector:
    """Plays a policy in some environments, each of which starts again when its episode ends.

    Args:
        env: A Gymnasium id, an environment, a function that makes one, a vector environment, or
            an `rlnb.TensorEnv`.
        n_envs: How many copies of it play at once. Left out, it is 1, or one for each worker.
        workers: How many processes share the copies. With 0 they are stepped in this one.
        seed: Fixes the episodes and the collector's own random choices.
        max_episode_steps: A time limit, at which an episode is truncated.
        actions_in_parts: Whether an action with several parts is given part by part. Otherwise it
            is one Discrete choice among their combinations, as `ReplayMemory` needs.

    Attributes:
        observation_space: That of one environment.
        action_space: The actions as a policy gives them. Whole numbers count from 0.
        has_masks: Whether the task says which actions are allowed.
        steps: The steps taken so far, in all the environments together.
        finished: The `step`, `reward` and `length` of the episodes that the last `collect` ended.
    """

    def __init__(
        self,
        env: EnvSource,
        n_envs: int | None = None,
        *,
        workers: int = 0,
        seed: int | None = None,
        max_episode_steps: int | None = None,
        actions_in_parts: bool = False,
    ) -> None:
        n_envs = check_argument("n_envs", n_envs, Number(1, LARGEST, whole=True, optional=True))
        self._workers: int = check_argument("workers", workers, Number(0, whole=True))
        given_seed = check_argument("seed", seed, SEED)
        self.seed: int = secrets.randbelow(2**31) if given_seed is None else given_seed
        limit = check_argument("max_episode_steps", max_episode_steps, OPTIONAL_COUNT)
        in_parts = check_argument("actions_in_parts", actions_in_parts, flag)

        self._task = task = Task(env, limit, self.seed, in_parts=in_parts)
        self.n_envs = _count_of_envs(task, n_envs, self._workers)
        self.observation_space = task.observation_space
        self.action_space = _from_zero(task.action_space)
        self.has_masks = task.has_mask
        self.steps = 0
        self._history = History()
        self.finished = self._finished_since(0)

        # Apart, so that a change of policy or of ε does not change where episodes start.
        self._starts, self._choices = np.random.default_rng(self.seed).spawn(2)
        self._percept: Percept  # what the policy is to act on next
        self._closed = False
        with task.training.in_use():
            _examine(task, is_seeded=given_seed is not None)
            self._open()
            self._restart()

    def collect(
        self,
        policy: PolicySource,
        n_steps: int,
        *,
        outputs: str = "actions",
        epsilon: float = 0.0,
        memory: ReplayMemory | None = None,
    ) -> Rollout:
        """Take `n_steps` in each environment, and return them as arrays of [time, environment].

        Episodes carry on from one call to the next, even after an interrupt.

        Args:
            policy: A Keras model or a function, which takes a batch of observations; or None for
                random actions. A function also gets `action_mask` and `episode_start` if it has
                parameters of those names.
            outputs: What the policy gives: "actions"; "q_values", of which the highest allowed
                is taken; or "logits" or "probabilities", by which an allowed action is drawn.
            epsilon: The chance of a random allowed action in place of the policy's.
            memory: A replay memory to add each step to.
        """
        n_steps = check_argument("n_steps", n_steps, COUNT)
        choose = Chooser(policy, outputs, epsilon, self.action_space, self._choices)
        if memory is not None:
            self._check_fits(memory)
        rows: list[Rollout] = []
        with self._in_use():
            try:
                for _ in range(n_steps):
                    action = choose(self._percept)
                    with deferred_interrupt():  # a step is taken and kept, or neither
                        rows.append(self._step(action))
                        if memory is not None:
                            _add(memory, rows[-1])
            finally:  # the steps before a fault or an interrupt count too
                with deferred_interrupt():
                    rollout = self._record(rows)
        assert rollout is not None
        return rollout

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode that has finished, with its `step`, `reward` and `length`."""
        return self._history.episodes

    def reset(self) -> None:
        """Abandon the episodes in progress, and start new ones."""
        with self._in_use():
            self._restart()

    def close(self) -> None:
        """End the workers, and close the environments that it made."""
        self._closed = True
        self._close_envs()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        workers = f", workers={self._workers}" if self._workers else ""
        closed = ", closed" if self._closed else ""
        return (
            f"<Collector of {self._task.name}, n_envs={self.n_envs}{workers}: "
            f"{self.steps:,} steps, {self._history.count_episodes():,} episodes{closed}>"
        )

    # ---- Stepping ----

    def _step(self, action: np.ndarray) -> Rollout:
        percept = self._percept
        with self._moving_the_envs():
            env_action = np.array(to_env_action(self._task.actions, action))
            outcome, self._percept = self._envs.step(env_action)
            self._check_finite("reward", outcome.reward)
            self._check_finite("observation", (outcome.next_observation, self._percept.observation))
        row = one_step(percept, None, action, outcome, None)
        self.steps += int(np.count_nonzero(row.valid))
        return row

    def _check_finite(self, source: str, values: Nest) -> None:
        if not all(np.isfinite(x).all() for x in tree_leaves(values) if x.dtype.kind == "f"):
            raise FloatingPointError(
                f"The environment gave a NaN or infinite {source} after {self.steps:,} steps. "
                "That step is left out, and the episodes in progress are abandoned."
            )

    def _record(self, rows: list[Rollout]) -> Rollout | None:
        """Note the episodes that these steps ended. Returns the steps as one rollout, if any."""
        before = self._history.count_episodes()
        rollout = None
        if rows:
            rollout = tree_map(lambda *x: np.array(x), *rows)
            first_step = self.steps - int(np.count_nonzero(rollout.valid))
            self._history.record(progress_of(first_step, [summary(rollout)], [{}]), log_every=1)
        self.finished = self._finished_since(before)
        return rollout

    def _finished_since(self, episode: int) -> Finished:
        table = self._history.tables["episodes"].arrays(first=episode)
        return Finished(table["step"].astype(int), table["reward"], table["length"].astype(int))

    def _check_fits(self, memory: ReplayMemory) -> None:
        if not isinstance(memory, ReplayMemory):
            raise TypeError(f"memory must be an rlnb.ReplayMemory; got {memory!r}.")
        kept = Storage.of(memory).layout
        theirs = layout(memory.observation_space, _from_zero(memory.action_space))
        ours = layout(self.observation_space, self.action_space)
        if theirs != ours:
            raise ValueError(f"The memory is for steps of {theirs}, and these are of {ours}.")
        if kept.n_envs != self.n_envs:
            raise ValueError(f"Make the memory with n_envs={self.n_envs}, as the collector has.")
        if self.has_masks and not kept.masks:
            raise ValueError("The task has action masks: make the memory with action_masks=True.")
        if memory.reward_terms:
            raise ValueError("A collector keeps no info: make the memory without reward_terms.")

    # ---- Keeping the environments ready ----

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        """Give every copy what the user has changed in the task, and recover from any fault."""
        if self._closed:
            raise RuntimeError("This collector is closed. Make a new one.")
        task = self._task
        try:
            is_ready = task.training.make_ready(under_way=True)
            is_ready = is_ready and self._time_limit == task.time_limit
            if (not is_ready and not task.is_vector) or not self._close_envs.alive:
                self._close_envs()
                self._open()
            if isinstance(self._envs, TensorEnvs):
                self._envs.lease.expire()
                self._envs.refresh()
            if self._is_disturbed or not is_ready:
                self._restart()
            yield
        finally:
            task.training.hand_over()

    @contextlib.contextmanager
    def _moving_the_envs(self) -> Iterator[None]:
        """If the block fails, no one knows where they stand, so the next call starts afresh."""
        self._is_disturbed = True
        try:
            yield
        except BaseException:
            if self._workers:  # one may be dead, or in the middle of an answer
                self._close_envs()
            raise
        self._is_disturbed = False

    def _open(self) -> None:
        self._is_disturbed = True
        self._time_limit = self._task.time_limit
        self._envs: Envs
        if self._workers:
            self._envs = self._task.open_in_processes(self.n_envs, self._workers)
        else:
            self._envs = self._task.open(self.n_envs, anew=True)
        # This also runs when the collector is dropped, as it is when its cell is run again.
        self._close_envs = weakref.finalize(self, self._envs.close)

    def _restart(self) -> None:
        self._history.abandon_episodes()
        with self._moving_the_envs():
            self._percept = self._envs.reset(int(self._starts.integers(2**31)))
            self._check_finite("observation", self._percept.observation)


def _count_of_envs(task: Task, n_envs: int | None, workers: int) -> int:
    if workers and (task.is_vector or task.only_tensors):
        kind = "a vector environment" if task.is_vector else "written in tensors"
        raise ValueError(
            f"{task.name} is {kind}, and steps all its copies in one call: leave workers out."
        )
    if task.is_vector and task.n_envs:
        if n_envs not in (None, task.n_envs):
            raise ValueError(f"The vector environment holds {task.n_envs}, so leave n_envs out.")
        return task.n_envs
    n_envs = n_envs or workers or 1
    if workers > n_envs:
        raise ValueError(f"workers={workers} is more than n_envs={n_envs}, and each needs one.")
    return n_envs


def _examine(task: Task, is_seeded: bool) -> None:
    """Try out a user's task as an agent would, and warn of what that finds."""
    if task.is_built_in:
        return
    trial = examine(task)
    scale = trial.scale and f"{trial.scale} gymnasium.wrappers.NormalizeObservation scales them."
    for fault in filter(None, [trial.pictures, scale, is_seeded and trial.seeding]):
        warnings.warn(f"{task.name}: {fault}", stacklevel=3)


def _from_zero(space: Space) -> Space:
    return spaces.Discrete(space.n) if isinstance(space, spaces.Discrete) else space


def _add(memory: ReplayMemory, row: Rollout) -> None:
    if row.episode_start.any():  # after a reset or a fault, the memory has seen no end
        memory.end_episodes(row.episode_start > 0)
    memory.add(
        row.observation,
        row.action,
        row.reward,
        row.next_observation,
        row.terminated,
        row.truncated,
        action_mask=row.action_mask,
        next_action_mask=row.next_action_mask,
        valid=row.valid,
    )
