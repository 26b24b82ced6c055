"""GA3C (Babaeizadeh et al. 2017): A3C rearranged so that one network works on batches.

workers: queue a state and wait for an action; every `n_steps` steps, queue a rollout
predictors: answer all the waiting states with one call of the network
trainers: take rollouts until they have `min_batch_size` steps, then make A2C's update

The maths is in `actor_critic.py`, and the threads and queues in `loops/ga3c.py`.
"""

from typing import Any

from rlnb.agents.a2c import A2CSettings
from rlnb.agents.asynchronous import AsynchronousAgent
from rlnb.loops.algorithm import Figures
from rlnb.loops.base import Loop
from rlnb.loops.ga3c import GA3CLoop
from rlnb.loops.settings import override, setting, settings_class
from rlnb.memory.rollout import Experience
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.checks import COUNT, Number, flag


@settings_class
class GA3CSettings(A2CSettings):
    # fmt: off
    n_envs: int = setting(1, "fixed", Number(1, 1, whole=True), "Each worker has one environment.")
    max_grad_norm: Any = override(A2CSettings, "max_grad_norm", 40.0)
    n_workers: int = setting(8, "host", COUNT, "Processes that each hold an environment.")
    n_predictors: int = setting(2, "host", COUNT, "Threads that answer the workers' states.")
    n_trainers: int = setting(2, "host", COUNT, "Threads that learn from the workers' rollouts.")
    prediction_batch_size: int = setting(128, "host", COUNT, "The most states answered at once.")
    min_batch_size: int = setting(40, "switch", COUNT, "The fewest steps in an update.")
    queue_size: int = setting(100, "switch", COUNT, "The most items that wait in each queue.")
    adjust_every: float | None = setting(5.0, "host", Number(above=True, optional=True),
        "Seconds between random changes to the three numbers of threads. None keeps them.")
    training: bool = setting(True, "host", flag, "False only plays, and leaves the weights alone.")
    # fmt: on


class GA3C(AsynchronousAgent):
    """A2C's update, fed through queues by workers that hold no network.

    Override `advantages` or `loss` to change the maths.
    """

    _name = "GA3C"
    _settings_class = GA3CSettings

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        """Summed, not averaged: batches differ in size, and each step should count the same."""
        loss, figures = super().loss(batch)
        return loss * tf.reduce_sum(batch.valid), figures

    def _check_task(self) -> None:
        super()._check_task()
        if self._task.is_vector:
            raise ValueError(
                "GA3C puts each environment in a process of its own, so it cannot take a vector "
                "environment. Give it an id, or a function that makes one environment."
            )

    def _asynchronous_loop(self) -> Loop:
        return GA3CLoop()
