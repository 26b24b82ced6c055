"""The first-person tasks with the agents: the navigator, depth prediction, measures and views."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Telling, train

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf
from rlnb.maths.losses import depth_loss
from rlnb.models.encoding import encoded_zeros

TINY = {"convolutions": [(4, 4, 4)], "hidden": 8, "recurrent": (4, 8), "n_steps": 8}


def test_the_depth_loss_by_hand():
    depth = tf.constant([[[0.1, 0.5]], [[9.0, 0.31]], [[1.0, 1.0]]])  # bins 0, 2; 7, 1; padding
    sure = 50 * np.eye(8, dtype="f4")[[[0, 2], [7, 1], [0, 0]]]
    weights, unsure = tf.constant([[1.0], [1.0], [0.0]]), np.zeros_like(sure)
    assert float(depth_loss([sure], depth, weights)) == pytest.approx(0)
    assert float(depth_loss([sure, unsure], depth, weights)) == pytest.approx(np.log(8) / 2)


def test_each_input_of_the_navigator_reaches_the_layers_that_it_should():
    agent = rlnb.A2C(rlnb.Maze(size=16), seed=0)
    assert agent.config.recurrent == (64, 256)

    def outputs(*path):
        inputs = part = encoded_zeros(agent._run.context.window.space, 1)
        if path:
            part = inputs["observations"] if len(path) == 2 else inputs
            part[path[-1]] += 100
        states = agent.network.initial_state(1)["lstm"]
        _, _, states, *depths = agent.model((inputs, tf.zeros([1, 1]), states))
        assert [x.shape for x in depths] == [(1, 4, 16, 8)] * 2
        return depths[0], *states, depths[1]

    def reached(*path):
        return [bool(np.any(a != b)) for a, b in zip(outputs(), outputs(*path), strict=True)]

    # The encoder's depth head, the first LSTM, the second, and its depth head.
    assert reached("observations", "picture") == [True] * 4
    assert reached("rewards") == [False, True, True, True]
    assert reached("actions") == reached("observations", "velocity") == [False, False, True, True]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["A2C", "PPO", "A3C", "GA3C"])
def test_every_actor_critic_learns_depth_only_when_asked(name):
    own = {"A3C": {"n_workers": 1}, "GA3C": {"n_workers": 1, "min_batch_size": 8}}.get(name, {})
    settings = TINY | own | {"depth_coef": 0, "learning_rate": 0.01, "log_every": 100}
    with getattr(rlnb, name)(rlnb.Maze(size=8, fruit=1), seed=0, n_envs=1, **settings) as agent:
        before = train(agent, 300).history.updates["depth_loss"].iloc[-1]
        agent.set(depth_coef=1)
        after = train(agent, 1500).history.updates["depth_loss"].iloc[-3:].mean()
    assert after < 0.9 * np.log(8) < before


def test_the_original_network_can_be_built():
    pooled = [(32, 5, 1, 2), (32, 5, 1, 2), (64, 4, 1, 2), (64, 3, 1, 2)]
    agent = rlnb.A2C(
        "rlnb/Kitchen-v0",
        convolutions=pooled,
        pad_pictures=False,
        hidden=(),
        recurrent=512,
        n_envs=1,
    )
    convolutions = 32 * 76 + 32 * 801 + 64 * 513 + 64 * 577
    assert agent.model.count_params() == convolutions + 4 * 512 * (2 * 2 * 64 + 513) + 7 * 513


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {"depth_coef": 1}, "needs architecture='navigator'"),
        ("CartPole-v1", {"architecture": "navigator"}, "needs pictures"),
        (rlnb.Maze(size=8), {"recurrent": 8}, "needs two LSTMs"),
        (rlnb.Kitchen(size=8), {"convolutions": [(4, 8, 1, 2)]}, "shrink a picture"),
    ],
)
def test_settings_that_do_not_fit_are_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        rlnb.A2C(env, **settings)


@pytest.mark.thorough
def test_an_agent_learns_a_small_kitchen_and_is_measured_and_watched():
    plan = "CAC\n...\n...\n..."
    env = rlnb.Kitchen(plan, size=12)
    settings = {"hidden": 16, "recurrent": 8, "learning_rate": 5e-3, "eval_every": 80_000}
    agent = train(rlnb.A2C(env, seed=0, eval_episodes=64, **settings), 80_000)
    result, random = agent.evaluate(64, deterministic=False), agent.evaluate(64, epsilon=1)
    assert random.success_rate < 0.4 < 0.9 < result.success_rate
    assert 2 * random.spl < result.spl <= result.success_rate
    np.testing.assert_array_equal(result.measures["success_rate"], result.rewards > 0)
    assert f"success rate {result.success_rate:.3g}, spl {result.spl:.3g}" in repr(result)
    assert agent.history.evaluations["spl"].iloc[-1] == agent.evaluate(64).spl
    with pytest.raises(AttributeError, match=r"measures: \['success_rate', 'spl'\]"):
        _ = result.goals

    playback = agent.watch()
    assert playback.frames[0].shape == (252, 512, 3)
    np.testing.assert_allclose(playback.scores.sum(1), np.ones(playback.length), rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("mode", [*AutoresetMode, "single", "process"])
def test_info_and_measures_stay_with_their_own_steps(mode):
    makers = [lambda: Telling(2), lambda: Telling(3)]
    task = Task(makers[1] if isinstance(mode, str) else SyncVectorEnv(makers, autoreset_mode=mode))
    task.wanted = {"count": np.zeros(1, np.float32)}
    envs, process = task.open_apart() if mode == "process" else (task.open(1), None)
    envs.reset(0)
    for _ in range(8):
        outcome, percept = envs.step(np.zeros(envs.n, int))
        np.testing.assert_array_equal(percept.info["count"], percept.observation)
        np.testing.assert_array_equal(outcome.next_info["count"], outcome.next_observation)
        for i in np.flatnonzero(outcome.terminated) if process is None else ():
            assert envs.measures(i) == {"success_rate": outcome.reward[i] == 3}
    if process:
        process.process.kill()


@pytest.mark.thorough
def test_the_kitchen_through_gymnasium_gives_depth_and_measures():
    env = gym.make("rlnb/Kitchen-v0", size=8, plans="test")
    picture, info = env.reset(seed=0)
    assert (picture.shape, picture.dtype, info["depth"].shape) == ((8, 8, 3), np.uint8, (4, 16))
    *_, terminated, _, info = env.step(5)
    assert (terminated, info["measures"]) == (True, {"success_rate": 0, "spl": 0})


def test_the_recorded_runs_meet_their_targets():
    runs = [json.loads(path.read_text()) for path in (rlnb.DATA / "navigation").glob("*.json")]

    def scores(name, where, policy, minutes):
        chosen = [run for run in runs if run["run"] == name and run["minutes"] <= minutes]
        return [s for run in chosen for s in run["scores"] if [*s.values()][:2] == [where, policy]]

    small = scores("kitchens", "seen", "greedy", 5)
    assert sum(s["success_rate"] >= 0.95 and s["spl"] >= 0.6 for s in small) >= 4
    assert scores("kitchens-84", "seen", "greedy", 60)[0]["success_rate"] >= 0.9
    assert scores("many-lstm", "unseen", "greedy", 30)[0]["success_rate"] >= 0.7
    ours, random = (scores("maze-depth", "seen", policy, 60) for policy in ("sampled", "random"))
    assert [a["reward"] >= 3 * b["reward"] for a, b in zip(ours, random, strict=True)] == [True] * 3
