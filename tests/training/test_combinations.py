"""Every agent with every feature. All must work together, but for the few in `REFUSED`."""

import random

import numpy as np
import pytest
from goal_tasks import Line, SmoothLine
from gymnasium import spaces
from helpers import Anything, small_case, train
from own_tasks import Game

import rlnb
from rlnb.loading import ALGORITHMS

TASKS = {
    "tensors": "CartPole-v1",
    "masked": Game,
    "continuous": lambda: Anything(spaces.Box(-1, 1, (2,)), spaces.Box(3, 9, (2,))),
    "nested": lambda: Anything(
        spaces.Dict(a=spaces.Box(0, 3, (2, 8, 8), np.uint8), b=spaces.Discrete(3, start=1))
    ),
}
QUICK = {
    "eager": True,
    "hidden": 4,
    "n_envs": 1,
    "max_episode_steps": 4,
    "n_steps": 4,
    "n_epochs": 1,
    "batch_size": 4,
    "buffer_size": 50,
    "learning_starts": 4,
    "train_freq": 4,
    "gradient_steps": 1,
    "n_workers": 1,
    "min_batch_size": 4,
    "log_every": 1,
    "group_size": 2,
    "planning_steps": 1,
    "horizon": 2,
    "candidates": 4,
    "search_rounds": 1,
    "ensemble_size": 2,
    "simulations": 2,
    "play_simulations": 2,
}
OPTIONS = {
    "history_sizes": [2, (2, 1, 0), (1, 0, 2)],
    "normalize_observations": [True],
    "n_envs": [2],
    "hidden": [()],
    "loop": ["hosted"],
    "optimizer": ["rmsprop", rlnb.SGD()],
    "clip_rewards": [0.5],
    "learning_rate": [rlnb.linear(0.01, 0, 100)],
    "eval_every": [8],
    "recurrent": [3, (3, 2)],
    "cell": ["elman"],
    "normalize_advantage": [True],
    "normalize_rewards": [False],
    "update_every": [2],
    "baseline": [False],
    "l2_coef": [0.1],
    "exploration": ["boltzmann"],
    "persistence": [0.5],
    "td_steps": [3],
    "prioritized": [True],
    "double": [True],
    "dueling": [True],
    "off_policy": [True],
    "first_visit": [True],
    "rate_decay": [0.5],
    "noise_correlation": [0.5],
    "online": [True],
    "particles": [2],
}
TABULAR = "MonteCarlo ExpectedSARSA DoubleQLearning NStepSARSA SARSALambda DynaQ CountBonus"
LINEAR = [rlnb.LinUCB, rlnb.LinearThompson]
PLACES = {
    rlnb.DQN: ["tensors", "masked", "nested"],
    rlnb.QLearning: ["masked", "rlnb/Gridworld-v0"],
    rlnb.SARSA: ["masked", "rlnb/Gridworld-v0"],
    **{getattr(rlnb, name): ["masked"] for name in TABULAR.split()},
    **{cls: ["masked", "nested"] for cls in (rlnb.QRDQN, rlnb.RND, rlnb.RLHF)},
    **{cls: ["masked", "continuous"] for cls in (rlnb.RewardModel, rlnb.DPO, rlnb.GRPO)},
    **{cls: ["continuous", "Pendulum-v1"] for cls in (rlnb.SAC, rlnb.TD3, rlnb.DDPG)},
    **{cls: ["logged"] for cls in (rlnb.BehaviorCloning, rlnb.CQL, rlnb.IQL)},
    **{cls: ["masked", "nested", "tensors"] for cls in LINEAR},
    rlnb.PETS: ["continuous", "tensors", "rlnb/Gridworld-v0"],
    rlnb.AlphaZero: ["rlnb/TicTacToe-v0"],
    rlnb.Imitation: ["rlnb/ProAnti-v0"],
    rlnb.GA3C: ["tensors"],
    rlnb.A3C: ["tensors"],
    **dict.fromkeys([rlnb.REINFORCE, rlnb.A2C, rlnb.PPO], [*TASKS]),  # noqa: RUF024
}
TABLES = [cls for cls in PLACES if issubclass(cls, rlnb.QLearning)]
# The agents, the setting and value that they refuse, and words that give the reason.
REFUSED = [
    (TABLES, "history_sizes", (2, 1, 0), "none for past actions"),
    (TABLES, "history_sizes", (1, 0, 2), "none for past actions"),
    ([rlnb.ExpectedSARSA, rlnb.MonteCarlo], "persistence", 0.5, "the chance of each action"),
    ([rlnb.RND], "recurrent", 3, "without its past"),
    ([rlnb.RND], "recurrent", (3, 2), "without its past"),
    ([rlnb.RewardModel], "normalize_observations", True, "is used alone"),
    ([rlnb.A3C, rlnb.GA3C], "loop", "hosted", "only on the asynchronous loop"),
    ([rlnb.BehaviorCloning, rlnb.CQL, rlnb.IQL], "n_envs", 2, "takes no steps"),
    *((LINEAR, "history_sizes", x, "one observation") for x in OPTIONS["history_sizes"]),
    *(([rlnb.PETS], "history_sizes", x, "last one alone") for x in OPTIONS["history_sizes"]),
    ([rlnb.PETS], "td_steps", 3, "one step at a time"),
    ([rlnb.PETS], "prioritized", True, "TD errors"),
    *(([rlnb.AlphaZero], "history_sizes", x, "position alone") for x in OPTIONS["history_sizes"]),
    ([rlnb.AlphaZero], "td_steps", 3, "no TD errors"),
    ([rlnb.AlphaZero], "prioritized", True, "no TD errors"),
]
CASES_PER_AGENT = 6


def make(cls, task, chosen):
    settings = {name: value for name, value in QUICK.items() if name in cls.Settings.kinds()}
    if cls.group_size != 1:
        settings["n_envs"] = 2
    env = TASKS.get(task, task)
    if task == "logged":
        env, logged = small_case(cls.__name__)
        settings["data"] = logged["data"]
        del settings["buffer_size"]
    return cls(env, seed=0, eval_episodes=1, **settings | chosen)


def features_of(cls):
    """Each setting and value in `OPTIONS` that this agent must accept."""
    refused = [(name, value) for agents, name, value, _ in REFUSED if cls in agents]
    offered = [(name, value) for name, values in OPTIONS.items() for value in values]
    return [x for x in offered if x[0] in cls.Settings.kinds() and x not in refused]


def cases_of(cls):
    """Its features are dealt out among the cases, and each case draws three more at random.

    One case, also drawn at random, is quick.
    """
    rng, features = random.Random(cls.__name__), features_of(cls)
    quick = rng.randrange(CASES_PER_AGENT)
    for i in range(CASES_PER_AGENT):
        task = PLACES[cls][i % len(PLACES[cls])]
        chosen = dict(rng.sample(features, 3) + features[i::CASES_PER_AGENT])
        marks = [] if i == quick else [pytest.mark.thorough]
        yield pytest.param(
            cls, task, chosen, marks=marks, id="-".join([cls.__name__, task, *chosen])
        )


CASES = [case for cls in PLACES for case in cases_of(cls)]


def test_the_cases_leave_out_no_agent_and_no_feature():
    assert set(PLACES) == set(ALGORITHMS.values())
    tried = {cls: [] for cls in PLACES}
    for case in CASES:
        cls, _, chosen = case.values
        tried[cls] += chosen.items()
    for cls in PLACES:
        assert [x for x in features_of(cls) if x not in tried[cls]] == []
    assert {name for features in tried.values() for name, _ in features} == set(OPTIONS)


@pytest.mark.parametrize(("cls", "task", "chosen"), CASES)
def test_settings_combine(cls, task, chosen):
    with train(make(cls, task, chosen), 16) as agent, agent.fork() as fork:
        loss = agent.history.updates["critic_loss" if hasattr(agent, "critics") else "loss"]
        assert np.isfinite(loss.dropna()).all()
        assert loss.notna().any()
        assert fork.evaluate(1).mean == agent.evaluate(1).mean


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.QRDQN])
@pytest.mark.parametrize("i", range(4))
def test_recurrent_layers_combine_with_each_feature_of_a_replay_agent(cls, i):
    chosen = {"recurrent": 3, "sequence_length": 3, "burn_in": i} | dict(features_of(cls)[i::4])
    test_settings_combine(cls, ["masked", "nested"][i % 2], chosen)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.QRDQN, rlnb.RND, rlnb.SAC, rlnb.TD3, rlnb.DDPG])
@pytest.mark.parametrize("i", range(3))
def test_hindsight_combines_with_each_feature_but_recurrent_layers(cls, i):
    chosen = {name: value for name, value in features_of(cls)[i::3] if name != "recurrent"}
    tasks = [Line, "rlnb/BitFlip-v0"] if issubclass(cls, rlnb.DQN) else [SmoothLine]
    test_settings_combine(cls, tasks[i % len(tasks)], chosen | {"hindsight": 4})


@pytest.mark.parametrize(("agents", "name", "value", "reason"), REFUSED)
def test_what_cannot_work_is_refused_with_the_setting_and_the_reason(agents, name, value, reason):
    for cls in agents:
        with pytest.raises(ValueError, match=reason) as refusal:
            make(cls, PLACES[cls][0], {name: value})
        assert name in str(refusal.value)


@pytest.mark.thorough
def test_imitation_learns_from_a_history():
    agent = train(rlnb.Imitation("rlnb/ProAnti-v0", seed=0, history_sizes=2), 2000)
    loss = agent.history.updates.loss
    assert loss.iloc[-1] < loss.iloc[0]


def test_a_table_refuses_a_history_of_actions_for_that_reason():
    with pytest.raises(ValueError, match="none for past actions"):
        rlnb.QLearning("rlnb/Gridworld-v0", history_sizes=(1, 1, 0))
