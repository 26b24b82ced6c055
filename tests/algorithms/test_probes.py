"""Every agent, in each of its loops, against the exact answers of the probe tasks."""

import numpy as np
import pytest
from helpers import train

import rlnb

GAMMA = 0.9
SETTINGS = {
    "DQN": {
        "learning_starts": 100,
        "target_update_interval": 32,
        "train_freq": 1,
        "n_envs": 8,
        "td_loss": "squared",
        "epsilon": 0.5,
    },
    "REINFORCE": {"n_envs": 4},
    "A2C": {"n_envs": 4, "n_steps": 4},
    "PPO": {"n_envs": 8, "n_steps": 8, "batch_size": 32, "n_epochs": 2},
    "A3C": {"n_workers": 2, "n_envs": 4, "n_steps": 4, "optimizer": "adam"},
    "GA3C": {
        "n_workers": 4,
        "n_steps": 5,
        "min_batch_size": 8,
        "n_trainers": 1,
        "n_predictors": 1,
        "adjust_every": None,
    },
}
RUNS = [
    (name, loop)
    for name in SETTINGS
    for loop in (["auto"] if "3" in name else ["compiled", "hosted"])
]

# For each probe: observations (cue, time), their values, and the steps that it takes.
VALUES = {
    "ConstantValue": ([[1, 0], [-1, 0]], [1, 1], 1500),
    "ObservedValue": ([[1, 0], [-1, 0]], [1, -1], 1500),
    "Discounting": ([[1, 0], [1, 1], [1, 2]], [GAMMA**2, GAMMA, 1], 4000),
    "ActionChoice": ([[1, 0], [-1, 0]], [1, 1], 2500),
    "Truncation": ([[1, 0], [-1, 0]], [10, 10], 6000),
}


def trained(name, loop, probe, steps, first_rate=0.03, **settings):
    if name == "GA3C" and probe != "Discounting":  # whose tolerance leaves no room for policy lag
        steps //= 2  # it makes twice the updates for each step
    rate = rlnb.linear(first_rate, 0, steps)
    settings = {"gamma": GAMMA, "hidden": 16, "learning_rate": rate, **SETTINGS[name], **settings}
    return train(getattr(rlnb, name)(f"rlnb/Probe{probe}-v0", seed=0, loop=loop, **settings), steps)


@pytest.mark.quick_cases(
    "DQN-compiled-Truncation",
    "DQN-hosted-Truncation",
    "A2C-compiled-Truncation",
    "PPO-hosted-Truncation",
    "REINFORCE-compiled-Discounting",
    "A3C-auto-ActionChoice",
)
@pytest.mark.parametrize("probe", VALUES)
@pytest.mark.parametrize(("name", "loop"), RUNS)
def test_values(name, loop, probe):
    observations, values, steps = VALUES[probe]
    agent = trained(name, loop, probe, steps)
    # Tight enough to tell γ² from γ, and 10 from the 2.6 of treating truncation as an end.
    tolerance = {"Truncation": 0.5, "ActionChoice": 0.1}.get(probe, 0.04)
    np.testing.assert_allclose(agent.value(observations), values, atol=tolerance)
    if probe == "ActionChoice":
        assert agent.predict(observations)[0].tolist() == [1, 0]


@pytest.mark.thorough
@pytest.mark.parametrize("n_envs", [1, 2], ids=["padded", "across episodes"])
def test_v_trace_bootstraps_at_a_truncation(n_envs):
    observations, values, steps = VALUES["Truncation"]
    settings = {"v_trace": True, "n_envs": n_envs, "n_steps": 4}  # an episode has 5 steps
    with trained("GA3C", "auto", "Truncation", 2 * steps, **settings) as agent:
        np.testing.assert_allclose(agent.value(observations), values, atol=0.5)


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "loop"), RUNS)
def test_recall_takes_memory(name, loop):
    if name == "DQN":  # it has none, and must know that it can only guess
        assert trained(name, loop, "Recall", 4000).value([0, 3]) == pytest.approx(0, abs=0.2)
        return
    # With gradients that come late, a high rate now and then wrecks the LSTM.
    rate = 0.01 if loop == "auto" else 0.03
    agent = trained(name, loop, "Recall", 12_000, rate, recurrent=16, hidden=())
    assert agent.evaluate(32).mean == 1
    for cue in -1, 1:
        state = None
        for observation in [cue, 0], [0, 1], [0, 2], [0, 3]:
            action, state = agent.predict(observation, state)
        assert action == (cue > 0)


@pytest.mark.thorough
def test_reinforce_without_a_baseline():
    agent = trained("REINFORCE", "compiled", "ActionChoice", 2500, baseline=False)
    np.testing.assert_allclose(
        agent.action_probabilities([[1, 0], [-1, 0]]), [[0, 1], [1, 0]], atol=0.05
    )
    assert "value_loss" not in agent.history.updates
    with pytest.raises(ValueError, match="no value"):
        agent.value([1, 0])
