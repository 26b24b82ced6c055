"""QR-DQN, and the two exploration bonuses."""

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Counting, assign, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.memory.rollout import Batch


def test_the_quantile_loss_by_hand():
    agent = rlnb.QRDQN(Counting(), hidden=(), n_quantiles=2, gamma=0.5, dueling=False, double=False)
    for network, bias in (agent.network, [0, 4, 9, 9]), (agent.target_network, [0, 7, 2, 6]):
        assign(network, 0, bias)
    one, seen = tf.ones(1), tf.ones([1, 1])
    batch = Batch(seen, tf.zeros(1, tf.int64), one, 0 * one, one, seen, None, one, one)
    # The second action has the higher mean, though not the highest quantile.
    assert agent.td_target(batch).numpy().tolist() == [[2, 4]]
    # τ is ¼ for the quantile 0, whose errors are 2 and 4; and ¾ for 4, whose errors are −2 and 0.
    agent.set(td_loss="absolute")
    assert agent.loss(batch)[0].numpy() == pytest.approx((2 + 4) / 4 / 2 + 2 / 4 / 2)
    agent.set(td_loss="huber")
    assert agent.loss(batch)[0].numpy() == pytest.approx((1.5 + 3.5) / 4 / 2 + 1.5 / 4 / 2)


class Gamble(rlnb.TensorEnv):
    """The first action pays 1. The second pays evenly between 0 and 4."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, n, random):
        return tf.zeros([n], tf.int64)

    def step(self, state, action, random):
        return state, tf.where(action == 0, 1.0, 4 * random.uniform(state.shape)), state == 0

    def render(self, state):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.mark.thorough
def test_it_learns_the_exact_quantiles_and_watch_shows_them():
    settings = {"n_quantiles": 4, "td_loss": "absolute", "hidden": (), "dueling": False}
    rate = rlnb.linear(0.03, 0, 12_000)
    agent = train(rlnb.QRDQN(Gamble(), seed=0, epsilon=1, learning_rate=rate, **settings), 12_000)
    exact = [[1, 1, 1, 1], [0.5, 1.5, 2.5, 3.5]]
    np.testing.assert_allclose(agent.return_quantiles(0), exact, atol=0.1)
    assert agent.q_values(0) == pytest.approx([1, 2], abs=0.1)
    np.testing.assert_allclose(agent.watch().quantiles[0], exact, atol=0.1)


def test_an_agent_without_quantiles_says_so():
    with pytest.raises(ValueError, match="QRDQN"):
        rlnb.DQN("CartPole-v1").return_quantiles([0, 0, 0, 0])


def test_deep_seas_rules():
    sea = rlnb.DeepSea(4, layout=3)
    agent = rlnb.QLearning(sea, eager=True)
    right = agent.evaluate(1, policy=lambda cell: sea.means_right[cell])
    late = agent.evaluate(1, policy=lambda cell: sea.means_right[cell] ^ (cell == 0))
    assert (right.mean, late.mean) == pytest.approx((0.99, -0.0075))
    assert right.lengths.tolist() == [4]


@pytest.mark.thorough
def test_counts_solve_a_sea_in_which_random_actions_find_nothing():
    curious = train(rlnb.CountBonus("rlnb/DeepSea-v0", seed=0))
    plain = train(rlnb.QLearning("rlnb/DeepSea-v0", seed=0, n_envs=100), 10 * curious.steps)
    assert curious.evaluate(1).mean == pytest.approx(0.99)
    assert curious.value(0) == pytest.approx(0.99**19, abs=0.01)  # the bonus has not leaked in
    assert plain.history.episodes.reward.max() <= 0
