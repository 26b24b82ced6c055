import numpy as np
import pytest
from gymnasium import spaces
from helpers import TAXI, Anything, small_dqn, train
from optree import tree_map

import rlnb
from rlnb.loops.policy import bits_for, fetch, policy_variables
from rlnb.runtime.backend import tf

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


@pytest.mark.parametrize("name", AGENTS)
def test_acting_in_numpy_equals_acting_in_xla(name):
    agent = train(AGENTS[name](), 100)
    policy, collector, rng = agent._run.loop._policy, agent._run.loop._collector, np.random.PCG64(0)
    for _ in range(10):
        train(agent, 1)
        policy.bind(fetch(policy_variables(agent._run.learner)))
        arguments = collector._percept, collector._state, rng.random_raw(bits_for(5))
        ours, theirs = policy.quick(*arguments), policy.program(*arguments)
        tree_map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, strict=True), ours, theirs
        )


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
