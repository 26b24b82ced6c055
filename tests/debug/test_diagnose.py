"""`rlnb.diagnose` on runs that really have each fault, and on healthy ones."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import TensorCounting, assert_identical, assign, small_case, small_dqn, train

import rlnb


def diverging():
    return train(small_dqn(target_update_interval=1, td_loss="huber", learning_rate=0.01), 30_000)


def unrewarded():
    return train(rlnb.QLearning(rlnb.Gridworld("S" + "." * 150 + "G"), seed=0), 5000)


def a2c(steps=60_000, **settings):
    return train(rlnb.A2C("CartPole-v1", seed=0, **settings), steps)


def lagging():
    counts = {"n_workers": 48, "n_predictors": 1, "n_trainers": 1, "adjust_every": None}
    agent = rlnb.GA3C(
        "rlnb/ProbeTruncation-v0", seed=0, hidden=4, n_steps=1, min_batch_size=1, **counts
    )
    return train(agent, 1500)


FAULTS = {
    "diverging Q": (diverging, "beyond ±100"),
    "no reward seen": (unrewarded, "All 5,000 steps paid 0"),
    "collapsed entropy": (lambda: a2c(learning_rate=0.5), "fallen from 0.69"),
    "critic explains nothing": (lambda: a2c(vf_coef=0), "V explained"),
    "high policy lag": (lagging, "updates between"),
}


@pytest.mark.quick_cases("no reward seen")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_with_its_evidence(fault):
    run, evidence = FAULTS[fault]
    diagnosis = rlnb.diagnose(run())
    assert not diagnosis.healthy
    assert diagnosis.faults[0] == fault
    assert evidence in diagnosis.findings[0].evidence
    assert "Try: " in diagnosis._repr_html_()


HEALTHY = {
    "DQN": lambda: train(rlnb.DQN("CartPole-v1", seed=0)),
    "A2C": lambda: a2c(400_000),
    "a sure policy": lambda: train(rlnb.PPO("rlnb/Gridworld-v0", seed=0, learning_rate=3e-3)),
    "constant costs": lambda: train(
        rlnb.QLearning(rlnb.Gridworld("S..G", step_reward=-1, goal_reward=-1))
    ),
    "noisy rewards": lambda: train(rlnb.QLearning("rlnb/Bandit-v0", seed=0), 5000),
    "luck decides": lambda: train(
        rlnb.QLearning(gym.make("FrozenLake-v1"), seed=0, epsilon=0.5, loop="hosted"), 30_000
    ),
    "nothing to learn": lambda: train(small_dqn(TensorCounting(scale=0.1)), 1000),
    "A3C": lambda: train(rlnb.A3C("CartPole-v1", seed=0), 20_000),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_gets_no_warning(name):
    diagnosis = rlnb.diagnose(HEALTHY[name]())
    assert diagnosis.healthy, diagnosis
    assert "None of the usual faults" in str(diagnosis)


def test_an_untrained_agent_is_not_called_healthy_too_soon():
    diagnosis = rlnb.diagnose(small_dqn())
    assert not diagnosis.healthy
    assert "too little history" in str(diagnosis)


def test_a_dead_network_is_found_and_the_agent_is_left_as_it_was():
    agents = [small_dqn(health_every=300) for _ in range(2)]
    for agent in agents:
        assign(agent.network, 0, -1, 0, 0)
        train(agent, 1000)
    diagnosis = rlnb.diagnose(agents[0])
    assert diagnosis.faults[0] == "dead units"
    assert diagnosis.findings[0].evidence.startswith("100% of the hidden units")
    assert "rlnb.advise(agent)" in str(diagnosis)
    assert_identical(*(train(agent, 100) for agent in agents))


@pytest.mark.parametrize("at_once", [True, False])
def test_over_half_the_units_dead_is_a_fault_only_if_they_died_at_once(at_once):
    agent = small_dqn(health_every=300, learning_rate=0)
    units = agent.network.weights[1].shape[0]
    biases = np.where(np.arange(units) < 0.6 * units, -100, 100)
    assign(agent.network, 1, 100 if at_once else biases, 0, 0)
    train(agent, 700)
    assign(agent.network, 1, biases, 0, 0)
    train(agent, 1000)
    assert 0.5 < agent.history.health.dead_units.iloc[-1] < 0.75
    assert ("dead units" in rlnb.diagnose(agent).faults) == at_once


@pytest.mark.thorough
def test_a_lucky_start_is_not_taken_for_learning():
    agent = small_dqn(epsilon=1.0, learning_rate=0, max_episode_steps=100)
    balancing = np.zeros((4, 16))
    balancing[2:, 0], balancing[2:, 1] = -1, 1  # it pushes toward where the pole is falling
    assign(agent.network, balancing, 0, np.eye(16, 2), 0)
    given = small_dqn(epsilon=1.0, learning_rate=0, max_episode_steps=100, model=agent.model)
    assert "untrained" in rlnb.diagnose(train(given, 1000)).findings[-1].evidence


@pytest.mark.thorough
def test_forgetting_names_the_step_to_go_back_to():
    agent = train(rlnb.QLearning("rlnb/Gridworld-v0", seed=0), 10_000)
    assert rlnb.diagnose(agent).healthy
    agent.set(learning_rate=0)
    agent.table = -agent.table
    (finding,) = rlnb.diagnose(train(agent, 10_000)).findings
    assert finding.fault == "forgetting"
    assert "agent.rewind(" in finding.advice


@pytest.mark.thorough
def test_a_harder_task_is_not_taken_for_forgetting():
    agent = train(rlnb.QLearning(rlnb.Gridworld("S..G", goal_reward=10, step_reward=-0.1)), 4000)
    agent.set_env(rlnb.Gridworld("S..G", goal_reward=1, step_reward=-0.1))
    assert rlnb.diagnose(train(agent, 4000)).healthy


@pytest.mark.thorough
def test_an_agent_that_is_not_judged_by_its_reward_says_so():
    env, settings = small_case("RewardModel")
    diagnosis = rlnb.diagnose(train(rlnb.RewardModel(env, seed=0, **settings), 5000))
    assert "not been judged, because it is judged by agreement" in diagnosis.summary


@pytest.mark.thorough
def test_it_does_not_advise_going_on_beneath_a_finding_that_takes_a_new_agent():
    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: 1e4 * x, None)
    agent = small_dqn(env, normalize_observations=False, learning_rate=0, log_every=20)
    for steps, outcome in (8, "too short to judge"), (300, "not learning"):
        diagnosis = rlnb.diagnose(train(agent, steps))
        assert (diagnosis.faults[0], diagnosis.faults[-1]) == ("unscaled observations", outcome)
        assert "for longer" not in repr(diagnosis)
