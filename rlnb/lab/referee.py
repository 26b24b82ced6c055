"""Steps a task for a person who plays it, and keeps what its next episode would wipe out."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rlnb.adapters.copying import autoreset_mode
from rlnb.adapters.tap import Tap
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Envs
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.lab.verdicts import Ending, reward_threshold, rules_and_state, verdict_on
from rlnb.views.playback import no_screen


class Referee:
    """One episode at a time. `frame` is the picture of its newest state, be that the last."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._threshold: float | None = None
        self._info: Mapping[str, Any] = {}
        self._rules: TensorEnv | None = None
        self._state: Nest = None
        self.envs: Envs
        if task.only_tensors:
            self.envs = TensorEnvs(task.batch(1), auto_reset=False)
            return
        with no_screen():
            self._env = task.new_env(render=True)
        self._threshold = reward_threshold(task, self._env)
        self.envs = task.batched([self._env], None, tap=Tap(listener=self._before_any_reset))

    def reset(self, seed: int) -> None:
        self.rewards: list[float] = []
        self.over = self._terminated = False
        with no_screen():
            self.mask = self.envs.reset(seed).action_mask
            self.frame = copy.copy(self.envs.render())

    def step(self, action: int) -> None:
        task, earlier = self._task, self.frame
        with no_screen():
            outcome, percept = self.envs.step(task.actions.values(np.full(self.envs.n, action)))
        self.mask = percept.action_mask
        self.rewards.append(float(outcome.reward[0]))
        self._terminated = bool(outcome.terminated[0])
        self.over = self._terminated or bool(outcome.truncated[0])
        if isinstance(self.envs, TensorEnvs):
            self._rules, self._state = task.tensor_env, self.envs.last_state(0)
            self.frame = self.envs.render()
        elif self.over and task.is_vector and autoreset_mode(self._env) == AutoresetMode.SAME_STEP:
            self.frame = earlier  # as it has drawn its next episode already

    def verdict(self) -> Verdict:
        """On an episode that is over."""
        rewards = np.array(self.rewards, np.float32)
        ending = Ending(self._terminated, rewards, self._info, self._rules, self._state)
        return verdict_on(ending, self._task, self._threshold)

    def _before_any_reset(self, infos: Sequence[Mapping[str, Any]]) -> None:
        self._info = dict(infos[0])
        self._rules, self._state = rules_and_state(self._env)
        self.frame = copy.copy(self.envs.render())  # a task may draw on the same array again
