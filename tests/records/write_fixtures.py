"""Writes the checkpoint fixtures of a new format version: python tests/records/write_fixtures.py

Each `expected.json` holds what this release says of its agents, for later releases to agree with.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
from optree import tree_map

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from helpers import small_case, small_dqn, train  # noqa: E402
from own_tasks import two_heads  # noqa: E402

import rlnb  # noqa: E402
from rlnb.loading import ALGORITHMS  # noqa: E402
from rlnb.records import checkpoint  # noqa: E402

EVALUATED = {"eval_every": 40, "eval_episodes": 2}
MORE_SETTINGS = {
    "DQN": EVALUATED | {"eval_env": "rlnb/ProbeActionChoice-v0", "weights_every": 40},
    "QLearning": EVALUATED | {"eval_env": rlnb.Gridworld("S..G\n....\n....")},
    "PPO": EVALUATED,
}


def small_agent(name):
    env, settings = small_case(name)
    if isinstance(env, rlnb.Sorting):  # `load` can make a task only from its id
        env = "rlnb/Sorting-v0"
        if "data" in settings:
            data = rlnb.ReplayMemory.from_arrays(**rlnb.Sorting().demonstrations(5))
            settings = settings | {"data": data}
    settings = settings | {"log_every": 20, "eval_every": None} | MORE_SETTINGS.get(name, {})
    agent = train(ALGORITHMS[name](env, seed=0, **settings), 60)
    agent.set(learning_rate=rlnb.linear(0.01, 0.001, 200))
    return train(agent, 40)


def description(agent):
    history = agent.history
    agent.observation_space.seed(0)
    observation = tree_map(lambda x: np.asarray(x).tolist(), agent.observation_space.sample())
    loss_name = next(x for x in ("loss", "critic_loss", "policy_loss") if x in history.updates)
    facts = {
        "steps": agent.steps,
        "observation": observation,
        "rewards": history.episodes.reward.tolist(),
        "loss_name": loss_name,
        "losses": history.updates[loss_name].tolist(),
        "changes": history.changes.values.tolist(),
        "evaluations": len(history.evaluations),
        "weights": {step: float(sum(map(np.sum, x))) for step, x in history.weights.items()},
    }
    if len(history.evaluations):
        facts["best"] = agent.best().steps
    if agent._run.task.is_game:  # it needs a mask, so the observation carries one
        facts["observation"] = observation = {"observation": observation, "action_mask": [1] * 9}
    if agent.presets == "PETS":
        return facts | {"planned_return": agent.predict(observation)[1]["planned_return"].item()}
    if agent.presets in ("Imitation", "BehaviorCloning", "RewardModel", "DPO", "GRPO"):
        return facts | {"probabilities": agent.action_probabilities(observation).tolist()}
    return facts | {"value": float(agent.value(observation))}


def write(folder, makers):
    folder.mkdir()  # which fails if it exists: a fixture is never rewritten
    expected = {}
    with contextlib.chdir(folder):  # so that a replay file's path is a relative one
        for name, make in makers.items():
            with make(name) as agent:
                agent.save(f"{name}.rlnb")
                expected[name] = description(agent)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def with_own_model(_):
    model = two_heads("softmax")
    model.layers[-1].trainable = False
    return train(rlnb.A2C("CartPole-v1", seed=0, model=model, n_envs=2, log_every=20), 60)


def with_replay_file(_):
    return train(small_dqn(replay_path="steps.h5", buffer_size=100, log_every=20), 60)


def with_task_settings(_):
    task = {"env__length": rlnb.linear(0.5, 1.0, 120), "reward_terms": {"task_reward": 0.5}}
    agent = train(small_dqn(log_every=20, health_every=40, **task), 40)
    agent.set(env__gravity=5.0, reward__task_reward=2.0)
    return train(agent, 20)


def with_recurrent_layers(name):
    cls, task = ALGORITHMS[name], "rlnb/CartPoleNoVelocity-v0"
    settings = {"recurrent": 4, "buffer_size": 100, "log_every": 20}
    return train(small_dqn(task, cls, **settings), 60)


def with_hindsight(_):
    settings = {"hindsight": 4, "env__n_bits": 4, "buffer_size": 100, "log_every": 20}
    return train(small_dqn("rlnb/BitFlip-v0", **settings), 60)


def with_a_pool(_):
    settings = {"pool_every": 20, "pool_size": 2, "buffer_size": 100, "log_every": 20} | EVALUATED
    return train(small_dqn(rlnb.TicTacToe(), **settings), 60)


if __name__ == "__main__":
    folder = TESTS / "fixtures" / f"checkpoint_v{checkpoint.VERSION}"
    write(folder, dict.fromkeys(ALGORITHMS, small_agent))
    write(folder / "own_tasks", {"own_model": with_own_model, "replay_file": with_replay_file})
    write(folder / "task_settings", {"task_settings": with_task_settings})
    write(folder / "recurrent", dict.fromkeys(["DQN", "QRDQN"], with_recurrent_layers))
    write(folder / "hindsight", {"DQN": with_hindsight})
    write(folder.with_name(f"{folder.name}_self_play"), {"DQN": with_a_pool})
