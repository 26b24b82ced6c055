"""What A3C and GA3C share as agents."""

from abc import abstractmethod
from typing import Any

from rlnb.agents.actor_critic import ActorCritic
from rlnb.loops.algorithm import Figures
from rlnb.loops.base import Loop
from rlnb.memory.rollout import Rollout
from rlnb.runtime.backend import Tensor
from rlnb.views.workers import plot_throughput


class AsynchronousAgent(ActorCritic):
    """Its workers race each other, so two runs with one seed differ."""

    def plot_throughput(self, *, ax: Any = None) -> Any:
        """Throughput and policy lag over time; for GA3C also the queues and each adjustment."""
        return plot_throughput(self.history, self._title(), ax)

    def _rollout_gradient(self, rollout: Rollout) -> tuple[Tensor, Figures]:
        batch = self.experience(rollout)
        gradient, figures = self.gradient(batch)
        return gradient, figures | self._describe(batch)

    @abstractmethod
    def _asynchronous_loop(self) -> Loop: ...

    def _make_loop(self) -> Loop:
        if self.config.loop not in ("auto", "asynchronous"):
            raise ValueError(
                f"{self._name} runs only on the asynchronous loop. For loop={self.config.loop!r} "
                "use A2C, which makes the same update."
            )
        return self._asynchronous_loop()
