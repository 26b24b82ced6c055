"""AlphaZero (Silver et al. 2018), with Gumbel search (Danihelka et al. 2022).

One network gives a prior π(a|s) for each move, and a value V(s) for the player whose turn it is.

Repeat, for both players:
    search: grow a small tree of moves, in which π says what to try and V judges the leaves
    make the move that the search likes best
    keep the position, with the search's improved policy π′ and the return that followed
    draw a batch, and move π toward π′, and V toward that return

Searching plays better than the network does, so the network always has something to learn. And a
better network makes a better search.
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class AlphaZero(rlnb.Agent):
    """Learns a game for two players by searching ahead, and by copying what it finds."""

    presets = "AlphaZero"
    panels = ("reward", "policy_loss", "value_loss")
    acts_by_search = True
    plays_both_seats = True
    step_view = core.TreeView(
        """
        The prior learns the search's policy, and the value learns the return
            policy_losses = -sum(search_policy * log_prior)
            value_losses = 0.5 * (returns - value)**2
            losses = policy_losses + vf_coef * value_losses
        """
    )

    class Settings(core.Replay.PacedSettings, rlnb.Agent.Settings):
        gamma = 1.0
        hidden = (128, 128)
        n_envs = 64
        train_freq = 16
        gradient_steps = 16
        batch_size = 256
        buffer_size = 50_000
        learning_rate = 2e-3
        log_every = 2000
        simulations = setting(16, "Simulations for each move in training.", low=1, high=10_000)
        play_simulations = setting(
            128, "The same outside training. 0 plays from the network alone.", high=10_000
        )
        considered = setting(16, "The most moves that a search tries at its root.", low=1)
        q_weight = setting(0.05, "How far the search's Q may overrule the prior.", slider=(0, 1))
        prior_weight = setting(0.8, "Below 1, it keeps the prior from growing too sure.", high=1)
        epsilon = setting(0.1, "The chance of a random move in training.", high=1, explores=True)
        td_lambda = setting(
            0.8, "V learns from the game's result at 1, and from the search's own Q at 0.", high=1
        )
        vf_coef = setting(2.0, "The weight of the value's loss.", slider=(0, 10))

        def check(self) -> None:
            super().check()
            if self.history_sizes != (1, 0, 0):
                raise ValueError("A search judges each position alone: leave history_sizes out.")
            if self.td_steps != 1 or self.prioritized:
                raise ValueError("It replays no TD errors: leave td_steps and prioritized out.")

    def build(self) -> None:
        self.rules = core.Rules(self)
        self.network = core.Network(self, self.n_actions + 1)  # a logit for each move, and V
        extras = {"search_policy": ((self.n_actions,), "float32"), "returns": ((), "float32")}
        self.replay = core.Replay(self, extras=extras)
        self.descent = core.Descent(self, self.network)

    def judge(self, observation: Nest, legal: Tensor, training: bool = False) -> Nest:
        """The prior's logits, and V."""
        outputs = self.network(observation, training=training)
        return maths.masked(outputs[:, :-1], legal), outputs[:, -1]

    def node(self, position: Nest) -> maths.Node:
        observation, legal = self.rules.look(position)
        return maths.Node(position, legal, *self.judge(observation, legal))

    def improved(self, moves: maths.Moves) -> Tensor:
        """The logits of π′."""
        q_weight = self.config.q_weight / self.rules.stakes
        return maths.improved_logits(moves, q_weight, self.config.prior_weight)

    def search(self, position: Nest, noise: Tensor, simulations: int) -> maths.Tree:
        """`noise` decides which moves the root considers. With zeros, they are the likeliest."""

        def expand(position: Nest, move: Tensor, i: Tensor) -> Nest:
            position, reward, sign = self.rules.step(position, move)
            return self.node(position), reward, self.config.gamma * sign

        def at_root(moves: maths.Moves, i: Tensor) -> Tensor:
            scores = noise + self.improved(moves)
            return maths.halving_move(moves, scores, i, simulations, self.config.considered)

        def below(moves: maths.Moves, i: Tensor) -> Tensor:
            return maths.most_owed(moves, self.improved(moves))

        return maths.grow_tree(self.node(position), expand, at_root, below, simulations)

    def initial_state(self, n: int) -> dict[str, Nest]:
        for_each_move, number = tf.zeros([n, self.n_actions]), tf.zeros([n])
        return {"_noise": for_each_move, "_policy": for_each_move, "_q": number, "_best": number}

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        config = self.config
        legal: Tensor = percept.action_mask
        in_training = "_policy" in state
        simulations = config.simulations if in_training else config.play_simulations
        noise = maths.gumbel_noise(random, legal.shape) if explore else tf.zeros(legal.shape)
        position = self.rules.position(percept, state)
        if position is None or not simulations:
            return maths.greedy(noise + self.judge(percept.observation, legal)[0], legal)

        moves = self.search(position, noise, simulations).moves()
        best = maths.halving_winner(moves, noise + self.improved(moves))
        if not in_training:
            return best
        at_random = random.uniform(best.shape) < config.epsilon
        other = maths.random_action(random, best.shape[0], self.n_actions, legal)
        move = tf.where(at_random, other, best)
        return move, self.rules.played(percept, position, move) | {
            "_noise": noise,
            "_policy": tf.nn.softmax(self.improved(moves)),
            "_q": maths.pick(moves.q, best),
            "_best": tf.cast(move == best, tf.float32),
        }

    def returns(self, rollout: Rollout) -> Tensor:
        """G = (1 − λ) Q + λ (r ± γ G′), with a minus where G′ is the other player's.

        Q stands in for all of it after a random move, and where the moves run out before the game.
        """
        found = rollout.next_state
        runs_out = tf.concat([rollout.truncated[:-1], 1 - rollout.terminated[-1:]], axis=0)
        trust = self.config.td_lambda * found["_best"] * (1 - runs_out)
        now = (1 - trust) * found["_q"] + trust * rollout.reward
        return maths.discounted_sum(now, trust * self.config.gamma * found["_sign"])

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        found: Nest = batch.extras  # by the search, when the move was made
        logits, value = self.judge(batch.observation, batch.action_mask, training=True)
        log_prior = tf.where(batch.action_mask, tf.nn.log_softmax(logits), 0.0)
        policy_losses = -tf.reduce_sum(found["search_policy"] * log_prior, axis=1)
        value_losses = maths.squared(found["returns"] - value)
        losses = policy_losses + self.config.vf_coef * value_losses
        self.note(batch=batch, log_prior=log_prior, value=value, **found)
        self.note(policy_losses=policy_losses, value_losses=value_losses, losses=losses)
        figures = {"policy_loss": policy_losses, "value_loss": value_losses}
        return tf.reduce_mean(batch.weight * losses), figures

    def update(self, rollout: Rollout, random: Random) -> Figures:
        if rollout.valid.shape[0]:  # it is empty when the agent learns offline
            policy = rollout.next_state["_policy"]
            self.replay.add(rollout, {"search_policy": policy, "returns": self.returns(rollout)})

        def learn_from_a_batch(i: Tensor) -> Figures:
            return self.descent.step(self.loss, self.replay.sample(random.at(i)))

        return core.repeat(self.replay.updates_due(), learn_from_a_batch)

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        """The network's own opinion, with no search."""
        logits, value = self.judge(percept.observation, percept.action_mask)
        return core.Appraisal(value=value, probabilities=tf.nn.softmax(logits))

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    @property
    def memory(self) -> rlnb.ReplayMemory:
        return self.replay.memory
