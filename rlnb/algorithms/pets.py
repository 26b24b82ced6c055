"""Probabilistic ensembles with trajectory sampling (Chua et al. 2018).

It learns no policy and no value, but models of the task, and plans each action through them.

Repeat:
    act, by the cross-entropy method. For a few rounds:
        draw candidate plans, each a sequence of actions, at first around the last step's plan
        imagine each plan through every model, and average the rewards that it earns
        fit the distribution of plans to the best few, the *elites*
    take the best plan's first action, and keep the transition in the replay memory
    draw a batch for each model, and make what really happened more likely under that model

The models agree where there is data. Elsewhere they differ, and averaging blunts their errors.
"""

from typing import Any

from optree import tree_map

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class PETS(rlnb.Agent):
    """Learns what each action leads to, and searches for the actions that earn the most."""

    presets = "PETS"
    panels = ("reward", "model_error", "planned_return", "loss")
    acts_by_search = True
    model_is_dynamics = True
    plot_imagined = core.plot_imagined
    step_view = core.SearchView(
        """
        Each model gives a Gaussian for the change in each number and for the reward, standardised
            gaussian_losses = sum(std * (0.5 * ((target - predicted) / std)**2 + log(std)))
        It also gives a chance to each discrete outcome, such as whether the episode ended
            losses = gaussian_losses - log_chance
        """
    )

    class Settings(
        core.Plan.Settings, core.Dynamics.Settings, core.Replay.PacedSettings, rlnb.Agent.Settings
    ):
        budget = 3000
        learning_starts = 200
        gradient_steps = 8
        batch_size = 32
        learning_rate = 3e-3
        normalize_observations = True
        log_every = 50
        callback_every = 200
        health_every = 1000
        search_rounds = setting(3, "Rounds of the search for each action.", low=1, high=100)
        elite_share = setting(0.15, "The share of the candidates that are the elites.", high=1)
        refit_rate = setting(0.8, "How far the plans' distribution moves to the elites.", high=1)
        epsilon = setting(0.05, "The chance of a random action.", high=1, explores=True)

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: a small search, through models that have a hidden layer."""
            search = {"horizon": 16, "candidates": 8, "search_rounds": 2, "ensemble_size": 2}
            return super().probe_settings() | search | {"hidden": (32,), "gradient_steps": 1}

    def build(self) -> None:
        self.dynamics = core.Dynamics(self)
        self.plan = core.Plan(self)
        self.replay = core.Replay(self)
        self.descent = core.Descent(self, self.dynamics)

    def imagine(self, observation: Nest, action: Tensor, random: Random) -> core.Imagined:
        """One step through the models. Override it to put in a reward or an end that you know."""
        return self.dynamics.imagine(observation, action, random)

    def returns(self, observation: Nest, candidates: Tensor, random: Random) -> Tensor:
        """The discounted reward of each candidate plan, as a mean over imagined futures."""
        n, count, horizon, width = candidates.shape
        futures, rows = self.dynamics.futures, n * count

        def step(carry: Nest, t: Tensor) -> Nest:
            observation, discount, total = carry
            planned = tf.reshape(tf.gather(candidates, t, axis=2), [rows, width])
            action = self.plan.actions(tf.tile(planned, [futures, 1]))
            after, reward, end = self.imagine(observation, action, random.at(t))
            maths.check_same_shape(reward=reward, end=end, total=total)
            total += discount * reward
            return (after, discount * self.config.gamma * (1 - end), total), ()

        # There is a row for each future of each observation's each candidate.
        start = tree_map(lambda x: tf.concat([tf.repeat(x, count, 0)] * futures, 0), observation)
        discount, total = tf.ones([futures * rows]), tf.zeros([futures * rows])
        (_, _, total), _ = core.scan(step, (start, discount, total), horizon)
        return tf.reduce_mean(tf.reshape(total, [futures, n, count]), axis=0)

    def search(self, percept: Percept, state: Nest, key: Tensor) -> core.Search:
        """The cross-entropy method. The same key gives the same search."""
        config = self.config
        luck, draws = Random(key), Random(key + 1)  # for the futures, and for the candidates

        def one_round(carry: Nest, i: Tensor) -> Nest:
            plans, best = carry
            candidates = self.plan.candidates(plans, best, draws.at(i))
            returns = self.returns(percept.observation, candidates, luck)
            weights = maths.elite_weights(returns, config.elite_share)
            winner = tf.argmax(maths.elite_weights(returns, share=0.0), axis=1)  # the one elite
            tried = returns, weights, self.plan.actions(candidates[:, :, 0])
            plans = plans.refit(candidates, weights, config.refit_rate)
            return (plans, maths.pick(candidates, winner)), tried

        last = self.plan.carried(percept, state)
        start = self.plan.around(last), last
        (_, best), tried = core.scan(one_round, start, config.search_rounds)
        return core.Search(best, *tried)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"planned_return": tf.zeros([n]), "_search_key": tf.zeros([n], tf.int64)}

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        n = percept.reward.shape[0]
        key = random.integers([], 2**62) if explore else 0  # a greedy action always repeats
        search = self.search(percept, state, key)
        action = self.plan.actions(search.plan[:, 0])
        kept = self.plan.keep(search.plan)
        kept["planned_return"] = tf.reduce_max(search.returns[-1], axis=1)
        if "_search_key" not in state:  # outside training
            return action, kept
        filling = self.steps < self.config.learning_starts
        at_random = filling | (random.uniform([n]) < self.config.epsilon)
        action = core.where_rows(at_random, self.plan.random_actions(n, random), action)
        return action, kept | {"_search_key": tf.fill([n], key)}

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        numbers, choices = self.dynamics(batch.observation, batch.action, training=True)
        target, happened = self.dynamics.targets(batch)
        error, std = target - numbers.mean, tf.exp(numbers.log_std)
        surprise = maths.squared(error / std) + numbers.log_std  # −log likelihood
        # Unweighted, what it knows best would have the largest gradient, and drown out the rest.
        gaussian_losses = tf.reduce_sum(tf.stop_gradient(std) * surprise, axis=1)
        log_chance = choices.log_prob(happened)
        losses = gaussian_losses - log_chance
        self.note(batch=batch, target=target, predicted=numbers.mean, std=std)
        self.note(gaussian_losses=gaussian_losses, log_chance=log_chance, losses=losses)
        return tf.reduce_mean(batch.weight * losses), {"model_error": tf.abs(error)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        self.replay.add(rollout)

        def learn_from_a_batch(i: Tensor) -> Figures:
            rows = self.config.ensemble_size * self.config.batch_size
            batch = self.replay.sample(random.at(i), rows)
            self.dynamics.rescale(batch)
            return self.descent.step(self.loss, batch)

        figures = core.repeat(self.replay.updates_due(), learn_from_a_batch)
        if rollout.valid.shape[0]:  # it is empty when the agent learns offline
            figures["planned_return"] = rollout.next_state["planned_return"]
        return figures

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    @property
    def memory(self) -> rlnb.ReplayMemory:
        return self.replay.memory
