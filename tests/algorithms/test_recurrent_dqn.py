"""DQN and QR-DQN with recurrent layers."""

import keras
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, Counting, assert_identical, small_dqn, train
from optree import tree_map

import rlnb
from rlnb import core
from rlnb.core import Random, tf

BLIND = "rlnb/CartPoleNoVelocity-v0"
SHORT = {"recurrent": 4, "sequence_length": 4, "burn_in": 2, "td_steps": 2}


def small(env=BLIND, cls=None, **settings):
    return small_dqn(env, cls, **SHORT | settings)


def draw(agent, size, seed=0):
    with agent._run.learner.live():
        return agent.replay.sample(Random(seed), size)


def q_in_acting(agent, rollouts):
    """By position: Q at each step, and at the observation that it led to, as `predict` goes."""
    steps = tree_map(lambda *x: np.concatenate(x), *rollouts)
    state, last_reward, now, then = None, 0.0, [], []
    for t in range(len(steps.reward)):
        step = tree_map(lambda x, t=t: x[t], steps)
        start = step.episode_start
        if state is not None:  # `q_values` has no episode_start, so such rows are asked apart
            going_on = agent.q_values(step.observation, state=state, reward=last_reward)
        fresh = agent.q_values(step.observation)
        now.append(fresh if state is None else np.where(start[:, None], fresh, going_on))
        _, state = agent.predict(step.observation, state, start, reward=last_reward)
        then.append(agent.q_values(step.next_observation, state=state, reward=step.reward))
        last_reward = step.reward
    return np.concatenate(now), np.concatenate(then)


@pytest.mark.quick_cases("plain")
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="plain"),
        pytest.param({"recurrent": (4, 3), "burn_in": 0, "dueling": True}, id="stacked"),
        pytest.param({"cell": "elman", "history_sizes": (2, 0, 1), "td_steps": 1}, id="window"),
        pytest.param({"replay_path": "steps.h5", "sequence_length": 20}, id="disk"),
    ],
)
def test_q_in_training_is_q_in_acting(settings, tmp_path, monkeypatch):
    """The ring has wrapped, some episodes terminate, and others are truncated."""
    monkeypatch.chdir(tmp_path)
    still = {"n_envs": 2, "buffer_size": 50, "max_episode_steps": 13, "gradient_steps": 0}
    with small(epsilon=1, **still | settings) as agent:
        rollouts = []
        for _ in range(9):
            agent.learn_from(rollout := agent.collect())
            rollouts.append(rollout)
        now, then = q_in_acting(agent, rollouts)
        batch = draw(agent, 1000)
        position, steps = batch.position.numpy(), batch.steps.numpy().astype(int)
        assert set(position) == set(range(22, 72))
        assert batch.truncated.numpy().any()
        np.testing.assert_allclose(agent.network(batch.observation), now[position], atol=1e-6)
        next_q = agent.target_network(batch.next_observation)
        np.testing.assert_allclose(next_q, then[position + 2 * (steps - 1)], atol=1e-6)
        plain = agent.memory.get(position - 22, td_steps=agent.config.td_steps, gamma=0.99)
        np.testing.assert_allclose(batch.reward, plain.reward, rtol=1e-6)
