"""The correct actions that a task gives in its `info`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.gym_adapter import IfGiven
from rlnb.envs.interface import Envs
from rlnb.envs.marking import Marked
from rlnb.envs.spaces import zeros
from rlnb.envs.task import Task
from rlnb.memory.rollout import Rollout
from rlnb.parts import settings
from rlnb.parts.part import Part
from rlnb.parts.settings import setting
from rlnb.runtime.backend import Tensor, tf


class Teacher(Part):
    """With one, rollouts hold the correct actions, and evaluations measure the accuracy."""

    class Settings(settings.Settings):
        # fmt: off
        teacher_key = setting("correct_action", "The entry of a step's info that holds the action "
            "that was correct. NeuroGym's is 'gt'.", kind="fixed")
        # fmt: on

    def __init__(self, agent: Any, **given: Any) -> None:
        super().__init__(agent, **given)
        self.action_space = agent.action_space

    def correct_actions(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Numbered from 0, and 1.0 where there is one: not on padding, nor outside the space."""
        correct, space = rollout.next_info[self.config.teacher_key], self.action_space
        if not isinstance(space, spaces.Discrete):
            return correct, rollout.valid
        correct -= int(space.start)
        known = (correct >= 0) & (correct < int(space.n))
        return tf.where(known, correct, rollout.action), tf.where(known, rollout.valid, 0.0)

    def wanted_info(self, task: Task) -> dict[str, np.ndarray]:
        key = self.config.teacher_key
        if task.tensor_env is not None and key not in task.info_shapes:
            raise ValueError(
                f"{self._setup.name} learns from info[{key!r}], and {task.name} gives "
                f"{[*task.info_shapes] or 'no info'}. Set teacher_key, or change the task."
            )
        return {key: zeros(self.action_space)}

    def wanted_in_play(self, task: Task) -> dict[str, np.ndarray] | None:
        """What `marked` needs from the `info` of a task that is only played."""
        key, space = self.config.teacher_key, self.action_space
        if not isinstance(space, spaces.Discrete):
            return None
        none_correct = {key: np.full_like(zeros(space), space.start - 1)}
        if task.only_tensors:
            return none_correct if key in task.info_shapes else None
        return IfGiven(none_correct)

    def marked(self, envs: Envs) -> Envs:
        if not isinstance(self.action_space, spaces.Discrete):
            return envs
        return Marked(envs, self.config.teacher_key, self.action_space)
