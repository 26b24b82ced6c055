"""Reward normalisation."""

from typing import Any

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.maths.running import RunningMoments
from rlnb.memory.rollout import Rollout, merge_time
from rlnb.parts import settings
from rlnb.parts.context import HasContext
from rlnb.parts.part import Appraisal, Part
from rlnb.parts.settings import setting


class RewardScale(Part):
    """With `normalize_rewards`, `update` gets rewards that are divided by what calling this gives.

    Make it after the networks, so that it can put their values back in the task's own units.
    """

    class Settings(settings.Settings):
        # fmt: off
        normalize_rewards = setting(True,
            "Learn from rewards divided by the running spread of the discounted return.",
            kind="fixed")
        # fmt: on

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: the exact values are in the task's own units."""
            return super().probe_settings() | {"normalize_rewards": False}

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        self.moments = RunningMoments() if self.config.normalize_rewards else None

    def __call__(self) -> Tensor:
        if (moments := self.moments) is None:
            return 1.0
        # The floor is for tasks whose return never varies.
        return tf.maximum(moments.std(), tf.cast(tf.abs(moments.mean), tf.float32) / 4)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_return": tf.zeros([n])} if self.moments else {}  # the discounted reward so far

    def remember(self, percept: Percept, state: Nest) -> dict[str, Nest]:
        if "_return" not in state:
            return {}
        limit = self.config.clip_rewards
        reward = tf.clip_by_value(percept.reward, -limit, limit)
        so_far = self.config.gamma * state["_return"] + reward
        return {"_return": tf.where(percept.episode_start, 0.0, so_far)}

    def prepare(self, rollout: Rollout) -> Rollout:
        if not self.moments:
            return rollout
        # The clip is for the first reward of a task that gave none.
        return rollout._replace(reward=tf.clip_by_value(rollout.reward / self(), -10, 10))

    def track(self, rollout: Rollout) -> None:
        if self.moments:
            so_far = self.config.gamma * rollout.next_state["_return"] + rollout.reward
            self.moments.update(*merge_time((so_far, rollout.valid)))

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        value, q = (x if x is None else x * self() for x in (so_far.value, so_far.q))
        return so_far._replace(value=value, q=q)
