"""Settings work together, or are refused for a reason that names one of them."""

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, train
from hypothesis import given, settings
from hypothesis import strategies as st
from own_tasks import Game

import rlnb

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
}
TABULAR = "MonteCarlo ExpectedSARSA DoubleQLearning NStepSARSA SARSALambda DynaQ CountBonus"
PLACES = {
    rlnb.DQN: ["tensors", "masked", "nested"],
    rlnb.QLearning: ["masked", "rlnb/Gridworld-v0"],
    rlnb.SARSA: ["masked", "rlnb/Gridworld-v0"],
    **{getattr(rlnb, name): ["masked"] for name in TABULAR.split()},
    **{cls: ["masked", "nested"] for cls in (rlnb.QRDQN, rlnb.RND, rlnb.RLHF)},
    **{cls: ["masked", "continuous"] for cls in (rlnb.RewardModel, rlnb.DPO, rlnb.GRPO)},
    **{cls: ["continuous", "Pendulum-v1"] for cls in (rlnb.SAC, rlnb.TD3)},
    rlnb.Imitation: ["rlnb/ProAnti-v0"],
    rlnb.GA3C: ["tensors"],
    rlnb.A3C: ["tensors"],
    **dict.fromkeys([rlnb.REINFORCE, rlnb.A2C, rlnb.PPO], [*TASKS]),  # noqa: RUF024
}


@pytest.mark.parametrize("cls", PLACES, ids=lambda cls: cls.__name__)
@settings(max_examples=6)
@given(data=st.data())
def test_settings_combine(cls, data):
    known, task = cls.Settings.kinds(), data.draw(st.sampled_from(PLACES[cls]))
    names = st.sampled_from([name for name in OPTIONS if name in known])
    names = data.draw(st.lists(names, min_size=2, max_size=6, unique=True))
    chosen = {name: data.draw(st.sampled_from(OPTIONS[name]), label=name) for name in names}
    quick = {name: value for name, value in QUICK.items() if name in known}
    quick["n_envs"] += cls.group_size != 1
    try:
        agent = cls(TASKS.get(task, task), seed=0, **quick | chosen | {"eval_episodes": 1})
    except ValueError as refusal:
        blamed = [name for name in chosen if name in str(refusal)]
        if not blamed:
            raise
        return
    with train(agent, 16), agent.fork() as fork:
        loss = agent.history.updates["critic_loss" if hasattr(agent, "critics") else "loss"]
        assert np.isfinite(loss.dropna()).all()
        assert loss.notna().any()
        assert fork.evaluate(1).mean == agent.evaluate(1).mean


def test_imitation_learns_from_a_history():
    agent = train(rlnb.Imitation("rlnb/ProAnti-v0", seed=0, history_sizes=2), 2000)
    loss = agent.history.updates.loss
    assert loss.iloc[-1] < loss.iloc[0]


def test_a_table_refuses_a_history_of_actions_for_that_reason():
    with pytest.raises(ValueError, match="none for past actions"):
        rlnb.QLearning("rlnb/Gridworld-v0", history_sizes=(1, 1, 0))
