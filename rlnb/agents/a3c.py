"""Asynchronous advantage actor-critic (Mnih et al. 2016).

Each worker, on a thread of its own, repeats:
    copy the global weights to its local network
    take `n_steps` steps in its own environment
    compute A2C's gradient with the local network
    apply it to the global network through the shared optimiser, without waiting for the others

The maths is in `actor_critic.py`, and the workers in `loops/a3c.py`.
"""

from typing import Any

from rlnb.agents.a2c import A2CSettings
from rlnb.agents.asynchronous import AsynchronousAgent
from rlnb.loops.a3c import A3CLoop
from rlnb.loops.base import Loop
from rlnb.loops.settings import override, setting, settings_class
from rlnb.runtime.checks import COUNT
from rlnb.views.workers import plot_workers


@settings_class
class A3CSettings(A2CSettings):
    # fmt: off
    n_envs: int = setting(1, "fixed", COUNT, "The environments of each worker.")
    optimizer: Any = override(A2CSettings, "optimizer", "rmsprop")
    learning_rate: Any = override(A2CSettings, "learning_rate", 7e-4)
    n_workers: int = setting(4, "shape", COUNT, "Threads, each with a local network.")
    # fmt: on


class A3C(AsynchronousAgent):
    """A2C's update, made by several workers that do not wait for each other.

    Override `advantages` or `loss` to change the maths.
    """

    _name = "A3C"
    _settings_class = A3CSettings

    def plot_workers(self, *, ax: Any = None) -> Any:
        """Each worker's rewards, lengths, values, losses and entropy, and the weights' norm."""
        return plot_workers(self.history, self._title(), ax)

    def _asynchronous_loop(self) -> Loop:
        return A3CLoop()
