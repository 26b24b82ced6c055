"""Imitation, and what it shares with REINFORCE."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Counting, assert_identical, train, weights

import rlnb
from rlnb.scripting import script

TASK = "rlnb/ProAnti-v0"


class Taught(gym.Env):
    """Like a NeuroGym task: endless, and a step's "gt" is for the action just taken."""

    observation_space = gym.spaces.Discrete(3)
    action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = 0
        return self.cue, {}

    def step(self, action):
        correct, self.cue = [6, 5, -1][self.cue], int(self.np_random.integers(3))
        return self.cue, 0.0, False, False, {"gt": correct}


class Untaught(Taught):
    def step(self, action):
        return *super().step(action)[:4], {}


def test_the_loss_is_that_of_an_elman_network_worked_in_numpy():
    agent = rlnb.Imitation(TASK, seed=0)
    w, step = agent.parameters(), agent.step()
    assert [x.shape for x in w.values()] == [(5, 20), (20, 20), (20,), (20, 3), (3,)]
    for name, fans in ("elman/recurrent_kernel", 40), ("policy/kernel", 23):  # Xavier's limit
        assert 0.9 < abs(w[name]).max() / (6 / fans) ** 0.5 <= 1

    h, loss = np.zeros(20), 0.5 * (0.1 / 150) * sum((x**2).sum() for x in w.values())
    for x, correct in zip(step.rollout.observation[:, 0], step.correct_actions[:, 0], strict=True):
        h = np.tanh(x @ w["elman/kernel"] + h @ w["elman/recurrent_kernel"] + w["elman/bias"])
        odds = np.exp(h @ w["policy/kernel"] + w["policy/bias"])
        loss -= np.log(odds[correct] / odds.sum())
    assert (step.steps, step.loss) == (150, pytest.approx(loss, rel=1e-5))
    assert step.log_prob_after.sum() > step.log_prob_before.sum()
    assert "−log π(correct|s)" in step._repr_html_()


@pytest.mark.thorough
def test_it_stops_at_an_accuracy_and_keeps_its_best_and_earlier_weights(tmp_path):
    settings = {"eval_every": 15_000, "stop_accuracy": 0.95, "weights_every": 15_000}
    agent = train(rlnb.Imitation(TASK, seed=0, **settings), 10**6)
    lowest = agent.history.evaluations[["accuracy_pro", "accuracy_anti"]].min(axis=1)
    assert (lowest >= 0.95).tolist() == [False] * (len(lowest) - 1) + [True]
    assert agent.steps == 15_000 * len(lowest) == agent.best().steps

    rewards, running = agent.history.episodes["reward"], agent.running_reward().to_numpy()
    np.testing.assert_allclose(running[1:], 0.9 * running[:-1] + 0.1 * rewards[1:])

    agent.save(tmp_path / "rat.rlnb")
    loaded = rlnb.load(tmp_path / "rat.rlnb")
    assert list(loaded.history.weights) == agent.history.evaluations["step"].tolist()
    other = rlnb.REINFORCE(TASK, seed=1)
    other.model.set_weights(loaded.history.weights[15_000])
    early = train(rlnb.Imitation(TASK, seed=0), 15_000)
    np.testing.assert_array_equal(weights(other), weights(early))
    assert_identical(train(agent, 1500), train(loaded, 1500))


@pytest.mark.thorough
def test_the_schedule_runs_on_in_training():
    agent = rlnb.Imitation(TASK, seed=3)
    cues = np.concatenate([agent.step().rollout.observation[1::5, 0, 1] for _ in range(12)])
    assert abs(np.diff(np.flatnonzero(np.diff(cues))) - 30).max() <= 4


@pytest.mark.thorough
def test_a_gymnasium_teacher_under_another_key():
    settings = {"teacher_key": "gt", "n_steps": 20, "n_envs": 2, "max_episode_steps": 20}
    agent = rlnb.Imitation(Taught, seed=0, hidden=(), learning_rate=0.1, **settings)
    assert agent.evaluate(epsilon=1).accuracy == pytest.approx(0.5, abs=0.15)
    train(agent, 2000)
    assert agent.evaluate().accuracy == agent.evaluate(env=Taught).accuracy == 1
    assert agent.evaluate(env=Untaught).measures == {}
    assert rlnb.Imitation(Taught, eval_env=Untaught, **settings).evaluate().measures == {}
    # No action is correct for the third cue, so only the shared bias has moved it.
    first = rlnb.Imitation(Taught, seed=0, hidden=(), **settings).parameters()["policy/kernel"]
    assert (agent.parameters()["policy/kernel"] == first).all(1).tolist() == [False, False, True]

    with pytest.raises(ValueError, match=r"info\['gt'\], and step\(\) gave none"):
        train(rlnb.Imitation(Counting, hidden=(), **settings), 10)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.Imitation, rlnb.REINFORCE])
def test_accumulated_gradients_make_one_step_on_their_mean(cls):
    settings = {"optimizer": "sgd", "max_grad_norm": None, "recurrent": (), "n_envs": 1}
    env, gradients = rlnb.ProAnti(trials=1), []
    for episode in range(3):  # the gradient of each episode, at the first weights
        single = train(cls(env, seed=0, learning_rate=0, **settings), episodes=episode)
        start = weights(single)
        single.set(learning_rate=1)
        gradients.append(start - weights(train(single, episodes=1)))

    agent = cls(env, seed=0, learning_rate=1, update_every=3, **settings)
    np.testing.assert_array_equal(weights(train(agent, episodes=2)), start)
    for each in agent.fork(), agent:  # the sum so far is part of the state
        moved = start - weights(train(each, episodes=1))
        np.testing.assert_allclose(moved, np.mean(gradients, 0), atol=1e-6)
    assert abs(moved).max() > 0.01


@pytest.mark.thorough
def test_each_parameter_has_its_own_initialiser_and_optimiser(tmp_path):
    agent = rlnb.Imitation(
        rlnb.ProAnti(trials=2),
        seed=0,
        initializers={"recurrent_kernel": "identity", "bias": "ones", "policy/bias": "zeros"},
        optimizers={"policy": "sgd"},
        learning_rate=0.01,
    )
    before = agent.parameters()
    np.testing.assert_array_equal(before["elman/recurrent_kernel"], np.eye(20))
    assert (before["elman/bias"].min(), before["policy/bias"].max()) == (1, 0)
    step = agent.step()
    moved = {name: x - before[name] for name, x in agent.parameters().items()}
    np.testing.assert_allclose(abs(moved["elman/bias"]), 0.01, rtol=0.05)  # Adam's first step
    length = np.linalg.norm([*moved["policy/kernel"].flat, *moved["policy/bias"]])
    assert length == pytest.approx(0.01 * step.gradient_norms.iloc[-1], rel=1e-3)
    agent.save(tmp_path / "a.rlnb")
    assert rlnb.load(tmp_path / "a.rlnb", env=rlnb.ProAnti(trials=2)).config == agent.config


@pytest.mark.thorough
def test_a_curriculum_carries_the_agent_on():
    agent = train(rlnb.Imitation(rlnb.ProAnti("target", trials=1), seed=0), episodes=40)
    before, moments = weights(agent), agent.descent.moments[0].numpy()
    for wrong, message in ("CartPole-v1", "was built for"), (NoTeacher(), "gives no info"):
        with pytest.raises(ValueError, match=message):
            agent.set_env(wrong)
    assert train(agent.fork(), episodes=1).steps == 205

    agent.set_env(TASK)
    np.testing.assert_array_equal(weights(agent), before)
    np.testing.assert_array_equal(agent.descent.moments[0], moments)
    assert train(agent, episodes=2).history.episodes["length"].tolist() == [5] * 40 + [150] * 2
    assert agent.history.changes.values.tolist() == [[200, "env", "ProAnti", TASK]]
    assert f"learn(200, display=False)\nagent.set_env('{TASK}')\nagent.learn(300" in script(agent)


class NoTeacher(rlnb.ProAnti):
    def info(self, state):
        return {}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {}, r"learns from info\['correct_action'\]"),
        (TASK, {"initializers": {"kernal": "zeros"}}, "'kernal', but the parameters are elman/"),
        (TASK, {"initializers": {"bias": "xavier"}}, "elman/bias cannot start as 'xavier'"),
        (TASK, {"optimizers": {"bias": "adamw"}}, "optimizers must be a dict"),
        (TASK, {"stop_accuracy": 0.9}, "set eval_every too"),
    ],
)
def test_bad_settings_are_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        rlnb.Imitation(env, **settings)


class Shown(gym.Env):
    """The correct action is always the same. With Discrete actions, the first is masked."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, action_space, correct):
        self.action_space, self.info = action_space, {"correct_action": correct}
        if isinstance(action_space, gym.spaces.Discrete):
            self.info["action_mask"] = np.array([0, 1, 1], np.int8)

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        assert "action_mask" not in self.info or action != -1
        return 0, 0.0, True, False, self.info


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("space", "correct"),
    [(gym.spaces.Box(-1, 1, (2,)), [0.5, -0.25]), (gym.spaces.Discrete(3, start=-1), 1)],
    ids=["box", "masked"],
)
def test_imitation_stays_in_its_space(space, correct):
    settings = {"hidden": (), "n_steps": 1, "learning_rate": rlnb.linear(0.05, 0, 300), "n_envs": 1}
    agent = train(rlnb.Imitation(lambda: Shown(space, correct), seed=0, **settings), 300)
    mask = Shown(space, correct).info.get("action_mask")
    np.testing.assert_allclose(agent.predict(0, action_mask=mask)[0], correct, atol=0.05)
