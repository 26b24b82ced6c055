"""`rlnb.diagnose` on runs that really have each fault, and on healthy ones."""

import pytest
from helpers import small_dqn, train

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
    "A3C": lambda: train(rlnb.A3C("CartPole-v1", seed=0), 20_000),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_gets_no_warning(name):
    diagnosis = rlnb.diagnose(HEALTHY[name]())
    assert diagnosis.healthy, diagnosis
    assert "None of the usual faults" in str(diagnosis)


def test_an_untrained_agent_is_not_called_healthy_too_soon():
    assert "too little history" in str(rlnb.diagnose(small_dqn()))
