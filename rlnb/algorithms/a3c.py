"""Asynchronous advantage actor-critic (Mnih et al. 2016).

Each worker, on a thread of its own, repeats:
    copy the global weights to its local network
    take `n_steps` steps in its own environment
    compute A2C's gradient with the local network
    apply it to the global network through the shared optimiser, without waiting for the others
"""

from typing import Any

import rlnb
from rlnb import core
from rlnb.core import setting


class A3C(rlnb.A2C):
    """A2C's update, made by workers that race each other, so two runs with one seed differ."""

    presets = "A3C"
    loop_class = core.A3CLoop

    class Settings(rlnb.A2C.Settings):
        learning_rate = 7e-4
        optimizer = "rmsprop"
        health_every = 10_000
        n_envs = setting(1, "The environments of each worker.", low=1, kind="fixed")
        n_workers = setting(4, "Threads, each with a local network.", low=1, kind="shape")

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`, whose learning rates are chosen for Adam."""
            return super().probe_settings() | {"optimizer": "adam"}

    def plot_workers(self, *, ax: Any = None) -> Any:
        """Each worker's rewards, lengths, values, losses and entropy, and the weights' norm."""
        return core.plot_workers(self.history, self.title, ax)

    def plot_throughput(self, *, ax: Any = None) -> Any:
        """Throughput and policy lag over time."""
        return core.plot_throughput(self.history, self.title, ax)
