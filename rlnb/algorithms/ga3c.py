"""GA3C (Babaeizadeh et al. 2017): A3C rearranged so that one network works on batches.

workers: queue a state and wait for an action; every `n_steps` steps, queue a rollout
predictors: answer all the waiting states with one call of the network
trainers: take rollouts until they have `min_batch_size` steps, then make A2C's update

The weights move on while a rollout is played and waits. V-trace corrects for that lag.
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Experience, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class GA3C(rlnb.A2C):
    """A2C's update, fed through queues by workers that hold no network."""

    presets = "GA3C"
    loop_class = core.GA3CLoop

    class Settings(rlnb.A2C.Settings):
        max_grad_norm = 40.0
        health_every = 10_000
        n_envs = setting(1, "The environments of each worker.", low=1, kind="fixed")
        n_workers = setting(8, "Processes with `n_envs` environments each.", low=1, kind="host")
        n_predictors = setting(2, "Threads that answer the workers' states.", low=1, kind="host")
        n_trainers = setting(
            2, "Threads that learn from the workers' rollouts.", low=1, kind="host"
        )
        prediction_batch_size = setting(
            128, "The most states answered at once.", low=1, kind="host"
        )
        min_batch_size = setting(40, "The fewest steps in an update.", low=1)
        queue_size = setting(100, "The most items that wait in each queue.", low=1)
        adjust_every = setting(
            5.0,
            "Seconds between random changes to the three numbers of threads. None keeps them.",
            check=core.Number(above=True, optional=True),
            kind="host",
        )
        training = setting(True, "False only plays, and leaves the weights alone.", kind="host")
        v_trace = setting(
            False, "Correct the advantages for policy lag.", kind="shape", needs="log_prob"
        )

        @classmethod
        def adapt_preset(
            cls, preset: dict[str, Any], given: dict[str, Any], python_task: bool
        ) -> dict[str, Any]:
            """Unlike A2C's, its rollouts keep their length: min_batch_size fills an update."""
            changes = super().adapt_preset(preset, given, python_task)
            del changes["n_steps"]
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`, which runs it without workers: one long rollout at a time."""
            return super().probe_settings() | {"n_steps": 32, "n_envs": 1}

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_log_prob": tf.zeros([n])} if self.config.v_trace else {}

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        """For V-trace, it also notes how likely the action was to the policy that took it."""
        if "_log_prob" not in state:
            return super().act(percept, state, random, explore)
        policy, _, state = self.network.step(percept, state)
        action = policy.sample(random) if explore else policy.mode()
        return action, state | {"_log_prob": policy.log_prob(action)}

    def advantages(self, rollout: Rollout, value: Tensor, next_value: Tensor) -> Tensor:
        if not (config := self.config).v_trace:
            return super().advantages(rollout, value, next_value)
        policy, _ = self.policy_and_value(rollout)
        ratio = tf.exp(policy.log_prob(rollout.action) - rollout.next_state["_log_prob"])
        ends = rollout.terminated, rollout.truncated
        return maths.v_trace(
            rollout.reward, value, next_value, *ends, config.gamma, config.gae_lambda, ratio
        )

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        """Summed, not averaged: batches differ in size, and each step should count the same."""
        loss, figures = super().loss(batch)
        steps = tf.reduce_sum(batch.valid)
        extra_losses, extra_figures = self.network.auxiliary
        self.network.auxiliary = [x * steps for x in extra_losses], extra_figures
        self.network.penalties = [x * steps for x in self.network.penalties]
        return loss * steps, figures

    def plot_throughput(self, *, ax: Any = None) -> Any:
        """Throughput, policy lag and the queues over time, and each adjustment."""
        return core.plot_throughput(self.history, self.title, ax)
