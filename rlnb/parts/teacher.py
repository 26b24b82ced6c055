"""The correct actions that a task gives in its `info`."""

import numpy as np

from rlnb.adapters.accuracy import Marked
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.interface import Envs
from rlnb.memory.rollout import Rollout
from rlnb.parts import settings
from rlnb.parts.context import TaskSpec
from rlnb.parts.part import Part
from rlnb.parts.settings import setting


class Teacher(Part):
    """With one, rollouts hold the correct actions, and evaluations measure the accuracy."""

    class Settings(settings.Settings):
        # fmt: off
        teacher_key = setting("correct_action", "The entry of a step's info that holds the action "
            "that was correct. NeuroGym's is 'gt'.", kind="fixed", tunable=False)
        # fmt: on

    def correct_actions(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Numbered from 0, and 1.0 where there is one: not on padding, nor outside the space."""
        correct, actions = rollout.next_info[self.config.teacher_key], self._context.task.actions
        if not len(actions.counts):
            return correct, rollout.valid
        parts = tf.reshape(correct, [*rollout.valid.shape, -1]) - actions.starts
        known = tf.reduce_all((parts >= 0) & (parts < actions.counts), axis=-1)
        correct = tf.reduce_sum(parts * actions.strides, -1) if actions.combined else parts
        correct = where_rows(known, tf.reshape(correct, rollout.action.shape), rollout.action)
        return correct, tf.where(known, rollout.valid, 0.0)

    def wanted_info(self, task: TaskSpec) -> dict[str, np.ndarray]:
        key = self.config.teacher_key
        if task.tensor_env is not None and key not in task.info_shapes:
            raise ValueError(
                f"{self._context.name} learns from info[{key!r}], and {task.name} gives "
                f"{[*task.info_shapes] or 'no info'}. Set teacher_key, or change the task."
            )
        dtype = np.int64 if len(task.actions.counts) else np.float32
        return {key: np.zeros(task.actions.space.shape, dtype)}

    def wanted_in_play(self, task: TaskSpec) -> dict[str, np.ndarray]:
        """What `marked` needs from the `info` of a task that is only played."""
        key, actions = self.config.teacher_key, task.actions
        if not len(actions.counts) or (task.only_tensors and key not in task.info_shapes):
            return {}
        return {key: (actions.starts - 1).reshape(actions.space.shape)}  # none is correct

    def marked(self, envs: Envs) -> Envs:
        actions = self._context.task.actions
        return Marked(envs, self.config.teacher_key, actions) if len(actions.counts) else envs
