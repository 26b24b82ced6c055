"""The network sees the same histories in acting and in learning."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import LOOPS, Counting, TensorCounting, small_dqn, stored, train

import rlnb
from rlnb.backend.frameworks import tf

SIZES = 3, 2, 1
ENVS = {
    "compiled": TensorCounting(length=5),
    "hosted": lambda: Counting(length=5),
    "vector": lambda: gym.vector.SyncVectorEnv([lambda: Counting(length=5)] * 2),
}


def checksum(seen):
    """An action that depends on every part of a history."""
    total = 0.0
    for x in tf.nest.flatten(seen):
        flat = tf.reshape(x, [x.shape[0], -1])
        total += tf.reduce_sum(flat * tf.range(1.0, 1 + flat.shape[1]) ** 3, axis=1)
    return tf.cast(total, tf.int64) % 7 % 2


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", ENVS)
def test_replay_rebuilds_what_was_acted_on(loop):
    def by_checksum(options, random):
        return checksum(options.observation)

    settings = {"history_sizes": SIZES, "buffer_size": 22, "learning_starts": 0, "n_envs": 2}
    agent = small_dqn(ENVS[loop], exploration=by_checksum, clip_rewards=3, **settings)
    batch = stored(train(agent, 100))  # several times round the ring
    np.testing.assert_array_equal(checksum(batch.observation), batch.action)
    assert set(batch.action) == {0, 1}
    count = batch.observation["observations"][:, -1, 0]
    expected = np.maximum(count[:, None] + [-2, -1, 0], 0)
    np.testing.assert_array_equal(batch.observation["observations"][..., 0], expected)
    np.testing.assert_array_equal(batch.next_observation["rewards"][:, 0], np.minimum(count + 1, 3))


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_an_actor_critic_learns_from_what_it_acted_on(loop):
    gaps = []

    class Checking(rlnb.A2C):
        def act(self, percept, state, random, explore):
            return checksum(percept.observation), super().act(percept, state, random, explore)[1]

        def advantages(self, rollout, value, next_value):
            gaps.append(abs(next_value[:-1] - value[1:]) * (1 - rollout.terminated[:-1]))
            return super().advantages(rollout, value, next_value)

        def loss(self, batch):
            flat = tf.nest.map_structure(lambda x: x[:, 0], batch.observation)
            wrong = checksum(flat) != batch.action[:, 0]
            return super().loss(batch)[0], {"wrong": wrong, "gap": gaps.pop()}

    agent = Checking(ENVS[loop], seed=0, history_sizes=SIZES, n_envs=2, n_steps=7, hidden=4)
    assert train(agent, 140).history.updates[["wrong", "gap"]].abs().max(axis=None) < 1e-6


def test_predict_carries_the_history():
    agent = train(small_dqn(TensorCounting(length=5), history_sizes=SIZES), 20)
    agent.set(epsilon=0, learning_rate=0)
    batch, state = train(agent, 20).memory[-5:], None
    for t in range(5):
        seen = tf.nest.map_structure(lambda x, t=t: x[t : t + 1], batch.observation)
        q = agent.q_values([t], state, reward=t)
        np.testing.assert_allclose(q, agent.network(seen)[0], atol=1e-5)
        action, state = agent.predict([t], state, reward=t)
        assert action == batch.action[t]
    fresh = agent.predict([0], state, episode_start=True)[1]
    assert fresh["input_window"]["observations"].ravel().tolist() == [0, 0, 0]


@pytest.mark.thorough
def test_a_history_solves_recall():
    rate = rlnb.linear(0.01, 0, 4000)
    agent = small_dqn("rlnb/ProbeRecall-v0", history_sizes=4, learning_rate=rate, train_freq=1)
    assert train(agent, 4000).evaluate(32).mean == 1


@pytest.mark.long
def test_tiger_is_learned_from_raw_hearings():
    agent = train(rlnb.DQN("rlnb/Tiger-v0", seed=0))
    assert agent.evaluate(steps=100_000).reward_per_step >= 0.95
