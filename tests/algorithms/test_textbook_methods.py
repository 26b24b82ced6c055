"""Each tabular method beside the book's rule in plain Python, on the very same steps."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, train

import rlnb

WORLD = rlnb.Gridworld("S..\nX.G", step_reward=-0.1)
GAMMA, ALPHA = 0.9, 0.5
SETTINGS = {"seed": 0, "gamma": GAMMA, "epsilon": 0.6, "max_episode_steps": 7, "eager": True}


def steps_of(agent, n=40):
    """(s, a, r, s', terminated, ended) of n steps."""
    steps = []
    for _ in range(n):
        agent.learn_from(x := agent.collect())
        ended = x.terminated + x.truncated
        fields = x.observation, x.action, x.reward, x.next_observation, x.terminated, ended
        steps.append([field.item() for field in fields])
        yield steps[-1]
    assert any(step[4] for step in steps)


def epsilon_greedy(q, epsilon=0.6):
    best = np.isclose(q, q.max(), atol=1e-7)
    return epsilon / len(q) + (1 - epsilon) * best / best.sum()


def test_expected_sarsa():
    agent, q = rlnb.ExpectedSARSA(WORLD, learning_rate=ALPHA, **SETTINGS), np.zeros((6, 4))
    for s, a, r, then, terminated, _ in steps_of(agent):
        later = epsilon_greedy(q[then]) @ q[then]
        q[s, a] += ALPHA * (r + GAMMA * (1 - terminated) * later - q[s, a])
    np.testing.assert_allclose(agent.table, q, atol=1e-6)


def test_double_q_moves_one_table_toward_the_others_value():
    agent, moved = rlnb.DoubleQLearning(WORLD, learning_rate=ALPHA, **SETTINGS), []
    tables = np.random.default_rng(0).normal(size=(2, 6, 4))
    agent.network.values, agent.second.values = tables
    for s, a, r, then, terminated, _ in steps_of(agent):
        now = np.array([agent.network.values, agent.second.values])
        (i,) = np.flatnonzero(abs(now - tables)[:, s, a] > 1e-5)
        later = tables[1 - i, then, tables[i, then].argmax()]
        tables[i, s, a] += ALPHA * (r + GAMMA * (1 - terminated) * later - tables[i, s, a])
        np.testing.assert_allclose(now, tables, atol=1e-5)
        moved.append(i)
    assert 10 < sum(moved) < 30


@pytest.mark.quick_cases("1")
@pytest.mark.parametrize("n_envs", [1, 4])
def test_each_of_double_qs_tables_averages_over_its_own_steps(n_envs):
    settings = {"seed": 0, "learning_rate": 1, "rate_decay": 1, "epsilon": 1.0, "n_envs": n_envs}
    agent = train(rlnb.DoubleQLearning(rlnb.Bandit([10, 10], std=0), **settings), 40)
    np.testing.assert_allclose([agent.network.values, agent.second.values], 10, rtol=1e-6)
    assert agent.visits.sum() == 40


def test_double_q_from_a_release_with_one_count_gives_each_table_half_of_it():
    path = Path(__file__).parents[1] / "fixtures/checkpoint_v2_more/DoubleQLearning.rlnb"
    agent = rlnb.load(path)
    cell, action = np.unravel_index(agent.visits.argmax(), agent.visits.shape)
    half = agent.visits.max() / 2
    steps = np.array([cell] * 2), np.array([action] * 2), np.ones(2), np.array([True, False])
    visits, _ = agent.network.visit_one_of_two(agent.second, *steps)
    assert half > 1
    assert visits.numpy().tolist() == [half + 1] * 2


def with_next_actions(agent):
    planned = None
    for step in steps_of(agent):
        assert planned in (None, step[1])  # it takes the action that it bootstrapped from
        chosen = agent.sarsa._chosen.numpy()[0]
        planned = None if step[5] else chosen
        yield *step, chosen


def test_n_step_sarsa():
    agent = rlnb.NStepSARSA(WORLD, learning_rate=ALPHA, td_steps=3, **SETTINGS)
    q, waiting = np.zeros((6, 4)), []
    for s, a, r, then, terminated, ended, next_action in with_next_actions(agent):
        waiting.append((s, a, r))
        while len(waiting) == 3 or (waiting and ended):
            target = sum(GAMMA**i * step[2] for i, step in enumerate(waiting))
            target += GAMMA ** len(waiting) * (1 - terminated) * q[then, next_action]
            entry = waiting.pop(0)[:2]
            q[entry] += ALPHA * (target - q[entry])
    np.testing.assert_allclose(agent.table, q, atol=1e-6)


@pytest.mark.parametrize(("traces", "highest"), [("replacing", 1), ("accumulating", np.inf)])
def test_sarsa_lambda(traces, highest):
    agent = rlnb.SARSALambda(WORLD, learning_rate=ALPHA, trace_decay=0.8, traces=traces, **SETTINGS)
    q, z = np.zeros((2, 6, 4))
    for s, a, r, then, terminated, ended, next_action in with_next_actions(agent):
        z[s, a] = min(z[s, a] + 1, highest)
        q += ALPHA * (r + GAMMA * (1 - terminated) * q[then, next_action] - q[s, a]) * z
        z *= GAMMA * 0.8 * (1 - ended)
    np.testing.assert_allclose(agent.table, q, atol=1e-6)


@pytest.mark.parametrize("first_visit", [False, True])
def test_monte_carlo_takes_the_mean_of_the_returns(first_visit):
    settings = SETTINGS | {"max_episode_steps": 60, "epsilon": 1.0, "eager": False}
    agent, returns = rlnb.MonteCarlo(WORLD, first_visit=first_visit, **settings), {}
    for _ in range(12):
        agent.learn_from(x := agent.collect())
        assert x.terminated.any()
        s, a, r = (field[x.valid > 0] for field in (x.observation, x.action, x.reward))
        entries = [*zip(s, a, strict=True)]
        for t, entry in enumerate(entries):
            if not (first_visit and entry in entries[:t]):
                returns.setdefault(entry, []).append(r[t:] @ GAMMA ** np.arange(len(r) - t))
    for entry, found in returns.items():
        assert agent.table[entry] == pytest.approx(np.mean(found), abs=1e-5)


@pytest.mark.thorough
def test_importance_sampling_learns_the_best_policys_values_from_random_play():
    settings = {"seed": 0, "gamma": GAMMA, "epsilon": 1.0, "n_envs": 8, "max_episode_steps": 30}
    agent, live = (
        train(rlnb.MonteCarlo(WORLD, off_policy=True, **settings), 60_000),
        WORLD.find(".S"),
    )
    np.testing.assert_allclose(agent.table[live], WORLD.value_iteration(GAMMA).q[live], atol=0.05)


@pytest.mark.thorough
def test_dyna_finds_the_exact_values_from_few_steps():
    settings = SETTINGS | {"epsilon": 1.0, "eager": False, "learning_rate": ALPHA}
    agent, live = train(rlnb.DynaQ(WORLD, planning_steps=50, **settings), 300), WORLD.find(".S")
    exact = WORLD.value_iteration(GAMMA).q[live]
    np.testing.assert_allclose(agent.table[live], exact, atol=1e-3)
    unplanned = train(rlnb.DynaQ(WORLD, planning_steps=0, **settings), 300)
    assert abs(unplanned.table[live] - exact).max() > 0.05


def test_tiles_share_a_step_with_near_observations_only():
    task = Anything(spaces.Box(0, 1, (1,)))
    agent = rlnb.QLearning(
        task, seed=0, tilings=4, tiles=2, learning_rate=0.8, n_envs=1, eager=True
    )
    rollout = agent.collect()
    agent.learn_from(rollout._replace(observation=np.float32([[[0.01]]])))
    # The reward is 1. The four tiles that hold 0.01 end at ½, ⅜, ¼ and ⅛.
    places = np.float32([[0.01], [0.2], [0.3], [0.45], [0.6]])
    for q in agent.q_values(places), agent.model(places).numpy():
        assert q[:, rollout.action.item()] == pytest.approx([0.8, 0.6, 0.4, 0.2, 0])
    with pytest.raises(ValueError, match="finite bounds"):
        rlnb.SARSA("CartPole-v1", tilings=8)
