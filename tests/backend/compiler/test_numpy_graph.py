import copy

import numpy as np
import pytest
from gymnasium import spaces
from helpers import TAXI, Anything, small_dqn, train
from optree import tree_map

import rlnb
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import tf
from rlnb.training.loops.policy import Bits, fetch, policy_variables

MIXED = spaces.Tuple([spaces.Box(-1, 1, (3,)), spaces.Discrete(4, start=2)])
AGENTS = {
    "recurrent": lambda: rlnb.A2C(
        "CartPole-v1", seed=0, loop="hosted", n_envs=5, n_steps=2, recurrent=(8, 4)
    ),
    "gaussian": lambda: rlnb.A2C("Pendulum-v1", seed=0, loop="hosted", n_envs=5, n_steps=2),
    "mixed": lambda: small_dqn(
        lambda: Anything(MIXED), n_envs=5, normalize_observations=True, epsilon=0.5
    ),
    "history": lambda: small_dqn(
        lambda: Anything(MIXED), n_envs=5, history_sizes=(3, 2, 2), dueling=True, epsilon=0.5
    ),
    "masked": lambda: small_dqn(TAXI, n_envs=5, activation="tanh", epsilon=0.5),
}


@pytest.mark.quick_cases("masked", "gaussian")
@pytest.mark.parametrize("name", AGENTS)
def test_acting_in_numpy_equals_acting_in_xla(name):
    agent = train(AGENTS[name](), 100)
    policy, collector, bits = agent._run.loop._policy, agent._run.loop._collector, Bits([0], 5)
    assert policy.quick
    for _ in range(10):
        train(agent, 1)
        policy.bind(fetch(policy_variables(agent._run.learner)))
        for _ in range(50):  # so that some later rows, and new blocks of them, have their turn
            bits.next()
        seen, words = (collector._percept, collector._state), copy.deepcopy(bits).next()
        ours, theirs = policy(*seen, bits), policy.program(*seen, words)
        tree_map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, strict=True), ours, theirs
        )


@pytest.mark.thorough
@pytest.mark.parametrize("translatable", [True, False])
def test_an_override_of_act_applies_either_way(translatable):
    class AlwaysOne(rlnb.DQN):
        def act(self, percept, state, random, explore):
            action, state = super().act(percept, state, random, explore)
            return (action if translatable else tf.cumsum(action)) * 0 + 1, state

    env = Anything(spaces.Discrete(2))
    agent = train(small_dqn(env, cls=AlwaysOne), 40)
    assert set(env.actions) == {1}
    assert (agent._run.loop._policy.quick is not None) == translatable


def test_bits_are_one_stream_however_many_are_drawn_at_a_time():
    bits = Bits([3], 100)
    drawn = np.concatenate([bits.next() for _ in range(25)])
    np.testing.assert_array_equal(drawn, np.random.PCG64([3]).random_raw(25 * 801))


def test_random_numbers_that_are_broadcast_keep_to_their_own_step():
    def function(x, noise):
        one = tf.reshape(tf.slice(noise, [1], [1]), [])
        return x + one * tf.constant([1.0, 10.0]), tf.exp(one), tf.reduce_sum(noise)

    x, rows = np.float32([5, 7]), np.float32([[1, 0, 2], [3, 1, 4]])
    quick = Program(function, key=lambda: 0, device="CPU:0").in_numpy(x, rows[0], ahead=True)
    quick.look_ahead(rows)
    assert np.hstack(quick(x, 0)).tolist() == [5, 7, 1, 3]
    assert np.hstack(quick(x, 1)).tolist() == pytest.approx([6, 17, np.e, 8])


def test_a_shape_that_depends_on_a_value_is_left_to_xla():
    def function(x, shape):
        return tf.reshape(tf.nn.relu(tf.reshape(x, shape) + tf.constant([1.0, 2.0])), [2, 2])

    program = Program(function, key=lambda: 0, device="CPU:0")
    arguments = np.float32([-3, 7]), np.int32([2, 1])
    assert program.in_numpy(*arguments) is None
    assert program(*arguments).tolist() == [[0, 0], [8, 9]]
