"""SAC, TD3 and DDPG."""

import math

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, assign, train
from own_tasks import Thermostat

import rlnb
from rlnb import maths
from rlnb.backend.frameworks import tf
from rlnb.memory.rollout import Batch

TASK = Anything(spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,)))
BATCH = Batch(
    observation=tf.ones([2, 1]),
    action=tf.constant([[0.5], [-1.0]]),
    reward=tf.constant([1.0, 2.0]),
    terminated=tf.constant([0.0, 1.0]),
    truncated=tf.constant([1.0, 0.0]),
    next_observation=tf.ones([2, 1]),
    next_action_mask=None,
    steps=tf.constant([2.0, 1.0]),
    weight=tf.ones(2),
)


class Draws:
    def __init__(self, value):
        self.normal = lambda shape: tf.fill(shape, value)


def hand_made(cls, **settings):
    """Every actor gives 0. The critics give 1 + a and 3 + a, and their targets 6 + a and 4 + a."""
    agent = cls(TASK, seed=0, hidden=(), gamma=0.5, eager=True, **settings)
    for actor in agent.actor, getattr(agent, "target_actor", agent.actor):
        assign(actor, 0, 0)
    for critic, bias in zip(agent.critics + agent.target_critics, (1, 3, 6, 4), strict=True):
        assign(critic, [[0], [1]], bias)
    return agent


def test_a_squashed_gaussians_density_by_hand_and_far_out():
    action, log_prob = maths.squashed_gaussian(
        tf.constant([[0.5], [40.0]]), tf.math.log([[2.0], [1.0]]), tf.constant([[0.25], [0.0]])
    )
    assert action.numpy().ravel() == pytest.approx([0.761594, 1])
    # The Gaussian's density is 0.193334 and 0.398942; tanh's slope 0.419974 and 4 exp(−80).
    exact = math.log(0.193334 / 0.419974), math.log(0.398942 / 4) + 80
    assert log_prob.numpy() == pytest.approx(exact, rel=1e-5)


def test_sacs_target_and_losses_by_hand():
    agent, log_prob = hand_made(rlnb.SAC, temperature=2.0), -0.918939  # of the mean, where σ is 1
    target = agent.td_target(BATCH, Draws(0.0)).numpy()
    assert target == pytest.approx([1 + (4 - 2 * log_prob) / 4, 2])
    # Q is 1.5 and 0 by the first critic, and 3.5 and 2 by the second.
    loss, _ = agent.critic_loss(BATCH, tf.constant([2.5, 2.0]))
    assert loss.numpy() == pytest.approx((0.5 + 0.5 + 2 + 0) / 2)
    assert agent.actor_loss(BATCH, Draws(0.0))[0].numpy() == pytest.approx(2 * log_prob - 1)


def test_td3s_ideas_switch_off_one_by_one():
    def target(cls=rlnb.TD3, draw=1.0, **settings):
        return hand_made(cls, **settings).td_target(BATCH, Draws(draw)).numpy()

    assert target() == pytest.approx([1 + 4.2 / 4, 2])
    assert target(draw=-9.0) == pytest.approx([1 + 3.5 / 4, 2])  # the noise is clipped to 0.5
    assert target(target_policy_noise=0) == pytest.approx([1 + 4 / 4, 2])
    assert target(twin_critics=False) == pytest.approx([1 + 6.2 / 4, 2])
    assert target(rlnb.DDPG) == pytest.approx([1 + 6 / 4, 2])

    agent = train(hand_made(rlnb.TD3, policy_delay=3, learning_starts=0, batch_size=2), 7)
    assert (agent.critic_descent.count.numpy(), agent.actor_descent.count.numpy()) == (7, 2)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.SAC, rlnb.TD3])
def test_on_a_python_task_it_finds_the_best_action_in_the_tasks_units(cls):
    env, rate = Thermostat(), rlnb.linear(1e-2, 1e-3, 1500)
    small = {"hidden": 32, "batch_size": 32, "learning_starts": 200, "learning_rate": rate}
    agent = train(cls(env, seed=0, **small), 1500)
    assert agent.loop == "hosted"
    assert agent.predict([1.0])[0] == pytest.approx([24], abs=0.5)
    assert 16 <= min(env.actions) < 17 < 27 < max(env.actions) <= 28
    if cls is rlnb.SAC:
        assert agent.history.updates.entropy.iloc[-1] == pytest.approx(-1, abs=0.25)


@pytest.mark.thorough
def test_correlated_noise_keeps_its_spread():
    agent = rlnb.TD3("Pendulum-v1", seed=0, n_envs=2000, noise_correlation=0.9, eager=True)
    agent.set(learning_starts=10_000)  # until when an action is the noise alone
    first, second = (np.arctanh(agent.collect().action.ravel() / 2) for _ in range(2))
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.9, abs=0.02)
    assert (first.std(), second.std()) == pytest.approx((1, 1), abs=0.05)


@pytest.mark.parametrize("cls", [rlnb.SAC, rlnb.TD3])
def test_other_actions_are_refused_with_the_cause(cls):
    with pytest.raises(ValueError, match=r"needs continuous actions.*use DQN or PPO"):
        cls("CartPole-v1")
    with pytest.raises(ValueError, match="two bounds for every action"):
        cls(Anything(TASK.observation_space, spaces.Box(0, np.inf, (1,))))
