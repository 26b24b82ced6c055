import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import LOOPS, TAXI, Anything, train

import rlnb

WORLD = rlnb.Gridworld("S..\nX.G", step_reward=-0.1)


@pytest.mark.parametrize("cls", [rlnb.QLearning, rlnb.SARSA])
def test_each_step_is_the_textbooks_update(cls):
    agent = cls(WORLD, seed=0, gamma=0.9, learning_rate=0.5, epsilon=0.5)
    table, planned = np.zeros((6, 4)), None
    for _ in range(60):
        batch = agent.step().batch
        s, a, following = batch.observation[0], batch.action[0], table[batch.next_observation[0]]
        assert planned in (None, a)  # SARSA really takes the action that it bootstrapped from
        if cls is rlnb.SARSA:
            planned = None if batch.terminated[0] else batch.next_action[0]
        future = following.max() if cls is rlnb.QLearning else following[batch.next_action[0]]
        table[s, a] += 0.5 * (
            batch.reward[0] + 0.9 * (1 - batch.terminated[0]) * future - table[s, a]
        )
    np.testing.assert_allclose(agent.table, table, atol=1e-6)
    assert agent.visits.sum() == 60


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_they_learn_the_exact_values_of_the_best_and_of_their_own_policy(loop):
    settings = {"seed": 0, "gamma": 0.9, "epsilon": 1.0, "n_envs": 64, "loop": loop}
    rate, live = rlnb.linear(0.3, 0, 40_000), WORLD.find(".S")
    best = train(rlnb.QLearning(WORLD, learning_rate=rate, **settings), 40_000)
    np.testing.assert_allclose(best.table[live], WORLD.value_iteration(0.9).q[live], atol=1e-3)
    own = train(rlnb.SARSA(WORLD, learning_rate=rate, **settings), 40_000)
    random = WORLD.policy_values(np.full((6, 4), 0.25), 0.9)
    np.testing.assert_allclose(own.table.mean(1)[live], random[live], atol=0.04)


@pytest.mark.long
def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_earns_more():
    rate = rlnb.linear(0.5, 0, 50_000)
    edge, safe = (
        train(cls("rlnb/Cliff-v0", seed=0, learning_rate=rate), 50_000)
        for cls in (rlnb.QLearning, rlnb.SARSA)
    )
    assert edge.evaluate().mean == -13 > safe.evaluate().mean > -20
    assert safe.history.episodes.reward[-500:].mean() > edge.history.episodes.reward[-500:].mean()


def test_a_decaying_rate_gives_the_mean_and_ucb_tries_every_arm_first():
    agent, paid = rlnb.QLearning("rlnb/Bandit-v0", seed=0, exploration="ucb"), {}
    for t in range(60):
        batch = agent.step().batch
        paid.setdefault(batch.action[0], []).append(batch.reward[0])
        assert len(paid) == min(t + 1, 10)
    np.testing.assert_allclose(agent.table[0], [np.mean(paid[a]) for a in range(10)], atol=1e-5)
    bound = agent.table[0] + 2 * np.sqrt(np.log(61) / agent.visits[0])
    assert agent.step().batch.action[0] == bound.argmax()
    assert train(agent, 2000).visits.argmax() == rlnb.Bandit().means.argmax()


def test_tuples_of_discrete_observations_and_masks():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2, start=5)])
    agent = train(rlnb.QLearning(Anything(space, spaces.Discrete(2, start=7)), seed=0), 200)
    assert agent.table.shape == (3, 2, 2)
    np.testing.assert_array_equal(agent.q_values((1, 5)), agent.table[2, 0])
    values, _actions, _colour_bar = agent.plot_values().axes
    np.testing.assert_allclose(values.collections[0].get_array(), agent.table.max(-1).T)

    env = gym.make(TAXI)
    tried = train(rlnb.SARSA(env, seed=0, epsilon=0.5), 300).visits > 0
    assert not (tried & ~np.array([env.unwrapped.action_mask(s) for s in range(500)], bool)).any()


def test_what_a_table_cannot_hold_is_refused():
    with pytest.raises(ValueError, match=r"needs Discrete observations.*Use DQN"):
        rlnb.QLearning("CartPole-v1")
    with pytest.raises(ValueError, match="too large"):
        rlnb.SARSA("rlnb/FourRooms-v0", history_sizes=4)


def test_a_write_takes_effect_or_raises():
    agent = rlnb.QLearning("rlnb/Gridworld-v0")
    for copy in agent.table, agent.visits:
        with pytest.raises(ValueError, match="read-only"):
            copy[0, 0] = 5
    with pytest.raises(AttributeError, match=r"agent\.set\(gamma=0\.5\)"):
        agent.gamma = 0.5
    agent.table = agent.table + 5
    assert agent.q_values(0).tolist() == [5] * 4
