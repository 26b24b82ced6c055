"""The last few steps of each environment, for n-step methods."""

from typing import Any

from rlnb.backend.frameworks import Tensor, tf
from rlnb.memory.layout import Layout
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Batch, Rollout
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part


class RecentSteps(Part):
    """Holds `n` steps of each environment."""

    used_in_acting = False

    def __init__(self, agent: HasContext, n: int) -> None:
        super().__init__(agent)
        self._n = n
        context, n_envs = self._context, self.config.n_envs
        self._ring = Ring.in_tensors(
            Layout(context.window, (n + 1) * n_envs, n_envs, context.task.has_mask)
        )

    def add(self, rollout: Rollout) -> None:
        self._ring.add(rollout.unwindowed())

    def last(self, k: Tensor) -> Batch:
        """The last `k` steps as one transition. Its weight is 0 unless they are of one episode."""
        n_envs = self.config.n_envs
        start = self._ring.received() - k * n_envs + tf.range(n_envs, dtype=tf.int64)
        batch = self._ring.read(tf.maximum(start, 0), self._n, self.config.gamma)
        whole = (start >= 0) & (batch.steps == tf.cast(k, tf.float32))
        return batch._replace(weight=tf.where(whole, batch.weight, 0.0), position=None)

    def on_restart(self) -> None:
        self._ring.end_episodes()

    def traced_facts(self) -> Any:
        return super().traced_facts() | {"_ring": None}
