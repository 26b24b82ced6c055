"""SARSA(λ) (Sutton and Barto 2018, section 12.7).

Each entry of the table has an *eligibility trace* z, which says how recently it was used. Repeat:
    take an action a in state s, see r and s', and choose a'
    δ = r + γ Q(s', a') − Q(s, a)
    every z fades by γ λ, and z(s, a) rises by 1
    every Q ← Q + α δ z
The traces are cleared when an episode starts. λ = 0 is SARSA, and λ = 1 is close to Monte Carlo.
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Random, Rollout, setting, tf


class SARSALambda(rlnb.QLearning):
    """Passes each surprise back to all the recent steps, the most to the latest."""

    presets = "SARSALambda"
    panels = ("reward", "loss", "mean_q", "epsilon")
    step_view: Nest = core.Equations(
        """
        The TD error δ is SARSA's
            td_error = reward + gamma * (1 - terminated) * next_value - q
        Every trace fades, and that of this step rises by 1, or with replacing traces to 1
            trace = min(gamma * trace_decay * old_trace + 1, highest_trace)
        Every entry moves by δ times its trace. This is the entry of this step
            q_after = q + learning_rate * step_size * td_error * trace
        """
    )

    class Settings(rlnb.QLearning.Settings):
        trace_decay = setting(0.8, "λ: what a trace keeps at each step, beside γ.", high=1)
        traces = setting(
            "replacing",
            "'accumulating' adds 1 at each visit. 'replacing' goes up to 1, which is steadier.",
            choices=("replacing", "accumulating"),
        )

    def build(self) -> None:
        super().build()
        self.explorer = self.sarsa = core.SarsaExplorer(self, self.network)
        self.z = core.variable(tf.zeros([self.config.n_envs, self.network.size]))

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config, table, batch = self.config, self.network, rollout.transitions()
        next_action = self.sarsa.choose_next(rollout, random)
        next_value = maths.pick(table(batch.next_observation), next_action)
        q = maths.pick(table(batch.observation), batch.action)
        td_error = batch.reward + config.gamma * (1 - batch.terminated) * next_value - q

        entries = table.entries(batch.observation, batch.action)
        used = tf.reduce_sum(tf.one_hot(entries, table.size), axis=1) * batch.weight[:, None]
        old = tf.where(rollout.episode_start[0][:, None], 0.0, self.z)
        highest = 1.0 if config.traces == "replacing" else float("inf")
        z = tf.minimum(config.gamma * config.trace_decay * old + used, highest)
        self.z.assign(z)

        table.visit(batch.observation, batch.action, batch.weight)
        # Environments with a trace on the same entry share one step, so that it cannot overshoot.
        sharing = tf.maximum(tf.reduce_sum(tf.minimum(z, 1), axis=0), 1)
        size = tf.maximum(table.counts(), 1) ** -config.rate_decay / sharing
        change = size * tf.reduce_sum((batch.weight * td_error)[:, None] * z, axis=0)
        loss = tf.reduce_sum(batch.weight * maths.squared(td_error))
        figures = self.descent.apply(-change / table.tilings, {"loss": loss})

        def here(x: Nest) -> Nest:
            return tf.reduce_sum(used * x, axis=1) / table.tilings

        self.note(batch=batch, next_value=next_value, q=q, td_error=td_error, step_size=here(size))
        self.note(old_trace=here(old), trace=here(z), highest_trace=highest)
        self.note(q_after=maths.pick(table(batch.observation), batch.action))
        return figures | {"mean_q": q, "epsilon": config.epsilon}
