"""The base of an algorithm that learns nothing, and chooses each action by looking ahead."""

import contextlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from gymnasium import spaces

from rlnb.envs.simulators import GymSimulator, Simulator, TensorSimulator
from rlnb.envs.task import Task
from rlnb.loops.evaluation import ENDLESS, Evaluation, warn_of_cut
from rlnb.parts import settings
from rlnb.parts.settings import setting
from rlnb.runtime.checks import COUNT, OPTIONAL_COUNT, Number, check_argument
from rlnb.views.playback import Playback, drawn, no_screen

_SEED = Number(0, whole=True, optional=True)


class Planner(ABC):
    """It takes any `env` that an agent takes, if that can be copied in mid-episode."""

    class _Settings(settings.Settings):
        gamma = setting(0.99, "What a reward one step later is worth now.", high=1)
        max_episode_steps = setting(
            None, "Cut episodes at this length, in place of the task's limit.", check=OPTIONAL_COUNT
        )

    Settings: ClassVar[Any] = _Settings

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        self.config, seed = self.Settings().replace(**settings), check_argument("seed", seed, _SEED)
        self.seed = secrets.randbelow(2**31) if seed is None else seed
        self._task = task = Task(env, self.config.max_episode_steps, self.seed, in_parts=False)
        if task.is_vector or not isinstance(task.action_space, spaces.Discrete):
            raise ValueError(
                f"{type(self).__name__} needs one environment, with actions that are chosen from a "
                "list. For continuous ones, use gymnasium.wrappers.DiscretizeAction."
            )
        if not task.only_tensors:
            self._require_copies()
        self._episodes, self._world = np.random.default_rng([self.seed, 0]), None

    @abstractmethod
    def search(self, world: Simulator, random: np.random.Generator) -> pd.DataFrame:
        """A row for each allowed action, by its number and best first, with a "value" column.

        `world` is the real episode: step only copies of it.
        """

    def set(self, **settings: Any) -> None:
        if "max_episode_steps" in settings:
            raise ValueError("max_episode_steps is part of the task: make a new planner.")
        self.config = self.config.replace(**settings)

    def step(self) -> pd.DataFrame:
        """Search once and take the best action. Returns the search's numbers."""
        world: Any = self._world
        if world is None or world.ended:
            world = self._world = self._start(int(self._episodes.integers(2**31)))
        table = self.search(world, self._episodes)
        world.step(table.index[0])
        names = self._task.action_names
        return table.rename(index=dict(enumerate(names))) if names else table

    def evaluate(self, episodes: int = 10, *, seed: int | None = None) -> Evaluation:
        """Play whole episodes. With no `seed`, every call meets the same starting states."""
        random, results = self._random(seed), []
        for _ in range(check_argument("episodes", episodes, COUNT)):
            world = self._start(int(random.integers(2**31)))
            rewards = [world.step(table.index[0]) for table in self._searches(world, random)]
            results.append((sum(rewards), len(rewards), not world.ended))
        rewards, lengths, cut = map(np.array, zip(*results, strict=True))  # type: ignore[assignment]
        if cut.any():
            warn_of_cut(cut.sum())
        return Evaluation(np.asarray(rewards), lengths, True, 0.0, int(cut.sum()))

    def watch(self, *, seed: int | None = None) -> Playback:
        """One episode, with the value that the search found for each action."""
        task, random = self._task, self._random(seed)
        playback = Playback(task.fps, task.action_names)
        world = self._start(int(random.integers(2**31)), render=True)
        with no_screen():
            for table in self._searches(world, random):
                action = int(table.index[0])
                q = table["value"].reindex(range(task.actions.view.n)).fillna(-np.inf).to_numpy()
                playback.add_step(action, [action], (q[action], q, None), None, [])
                playback.capture(lambda: drawn(world.render(), task.name))
                playback.add_reward(world.step(action))
        playback.cut = not world.ended
        return playback

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._task.name}, seed {self.seed}>"

    def _random(self, seed: int | None) -> np.random.Generator:
        seed = check_argument("seed", seed, _SEED)
        return np.random.default_rng([self.seed, 1] if seed is None else seed)

    def _searches(self, world: Simulator, random: np.random.Generator) -> Iterator[pd.DataFrame]:
        for _ in range(self._task.time_limit or ENDLESS):
            if not world.ended:
                yield self.search(world, random)

    def _start(self, seed: int, render: bool = False) -> Any:
        if (task := self._task).only_tensors:
            return TensorSimulator(task.batch(1), seed)
        return GymSimulator(task.single(render), task.actions, seed, task.id is not None)

    def _require_copies(self) -> None:
        """A copy that has lost part of the state would plan for another situation."""
        world, same = self._start(self.seed), False
        with contextlib.suppress(Exception):  # a copy that was never reset may raise anything
            for _ in range(5):
                same, twin, action = False, world.twin(), world.allowed[-1]
                rewards = twin.step(action), world.step(action)
                same = rewards[0] == rewards[1] and twin.key == world.key
                if world.ended or not same:
                    break
        if not same and not self._task.examine().draws_globally:
            raise TypeError(
                f"{self._task.name} cannot be copied in mid-episode: a copy does not go on as the "
                "original does. That is so for Box2D, MuJoCo and Atari. Use an agent that learns."
            )
