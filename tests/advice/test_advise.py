"""`advise` on real agents. The time that it is given is ample, so its trials run out first."""

import gc
import pickle
import signal
import threading
import time
import weakref

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from helpers import SMALL, assert_identical, small_case, small_dqn, train

import rlnb
from rlnb.advice import lanes, search, trials
from rlnb.advice.next_step import next_line
from rlnb.backend.frameworks import keras, tf
from rlnb.training import forking

AMPLE = 10_000


@pytest.fixture(autouse=True)
def few_seeds(monkeypatch):
    monkeypatch.setattr(search, "_MOST_SEEDS_TO_SCREEN", 1)
    monkeypatch.setattr(search, "_MOST_SEEDS_TO_CONFIRM", 3)
    monkeypatch.setattr(search, "_SEEDS_FOR_A_START", 1)
    monkeypatch.setattr(lanes, "_SECONDS_FOR_PROCESSES", 2 * AMPLE)


class Saving(rlnb.TensorEnv):
    """Take 1 now, or wait a step and take 3. With γ under ⅓, taking 1 seems the better."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)
    max_episode_steps = 2

    def reset(self, n, random):
        return tf.zeros([n], tf.int64)

    def step(self, state, action, random):
        waits = (state == 0) & (action == 1)
        reward = tf.where(state == 1, 3.0, tf.where(waits, 0.0, 1.0))
        return tf.cast(waits, tf.int64), reward, ~waits


class PythonSaving(gym.Env):
    """The same. It reports the time spent waiting, and counts its steps."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self, prize=3.0, pause=0.0):
        self.prize, self.pause, self.total = prize, pause, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waited = False
        return 0, {}

    def step(self, action):
        self.total += 1
        time.sleep(self.pause)
        if self.waited:
            return 1, self.prize, True, False, {"wait": 0}
        self.waited = action == 1
        return int(self.waited), float(not self.waited), not self.waited, False, {"wait": action}


def saver(env=None, cls=rlnb.QLearning, **settings):
    return cls(env or Saving(), seed=0, **{"epsilon": 0.5, "max_episode_steps": 2} | settings)


def advise(agent, settings, seconds=AMPLE, **keywords):
    return rlnb.advise(agent, seconds, settings=settings, display=False, **keywords)


def follow(advice, agent, **names):
    """The agent that the advice's line of code gives."""
    names = {"rlnb": rlnb, "agent": agent, **names}
    exec(advice.code, names)
    return names["agent"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_names_the_cure_with_its_exact_gain_and_leaves_all_as_it_was(tmp_path):
    logged = []
    agent = train(saver(gamma=0.2, save_dir=tmp_path, print_every=10**6), 300)
    twin, files, threads = train(saver(gamma=0.2), 300), files_in(tmp_path), threading.enumerate()
    agent.set(logger=lambda *row: logged.append(row))
    advice = advise(agent, {"learning_rate": [0.5], "gamma": [0.9]})
    agent.set(logger=None)

    assert advice.best == {"gamma": 0.9}
    assert advice.gain == (2, 2, 2)
    assert advice.table[["setting", "value", "gain", "stage"]].to_numpy().tolist() == [
        ["gamma", 0.9, 2, "confirmation"],
        ["learning_rate", 0.5, 0, "search"],
    ]
    assert (advice.action, advice.step) == ("go on", 300)
    assert advice.code == "agent = agent.fork(gamma=0.9).learn(300)"
    for report in repr(advice), advice._repr_html_():
        assert "Change gamma from 0.2 to 0.9" in report
        assert "from 1 to 3, a gain of 2" in report
        assert advice.code in report
    [ax] = advice.plot().axes
    assert [x.get_text() for x in ax.get_yticklabels()] == ["gamma=0.9", "learning_rate=0.5"]
    assert [line.get_xdata()[0] for line in ax.lines[:2]] == [2, 0]

    assert (files_in(tmp_path), logged) == (files, [])
    assert set(threading.enumerate()) <= set(threads)
    assert_identical(train(agent, 100), train(twin, 100))
    assert follow(advice, agent).evaluate().mean == 3


def test_a_sound_run_gets_no_change():
    advice = advise(train(saver(), 300), {"gamma": [0.2, 0.9]})
    assert (advice.best, advice.gain, advice.code) == ({}, None, "agent.learn(300)")
    assert "No change that was tried beat the noise" in repr(advice)


@pytest.mark.posix
def test_an_interrupt_gives_what_it_has(monkeypatch):
    record, threads = search.Search._record, threading.enumerate()

    def record_and_interrupt(self, job, *rest):
        record(self, job, *rest)
        if job.arm is not None:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(search.Search, "_record", record_and_interrupt)
    advice = advise(train(saver(gamma=0.2), 300), {"gamma": [0.9]})
    assert (advice.interrupted, advice.best, advice.table["gain"].tolist()) == (True, {}, [2])
    assert "So far gamma=0.9 leads, which may be luck" in repr(advice)
    assert not [x for x in set(threading.enumerate()) - set(threads) if "advice" in x.name]


@pytest.mark.thorough
def test_a_setting_that_is_built_in_takes_a_new_agent_with_the_users_other_settings():
    # So short a run does not get over its pessimism, and waiting is the slower to show its worth.
    agent = train(saver(initial_value=-1000.0, epsilon=1.0, learning_rate=0.02), 300)
    advice = advise(agent, {"initial_value": [3.0]})
    assert (advice.best, advice.action) == ({"initial_value": 3.0}, "start again")
    new = follow(advice, agent, env=Saving())
    assert new.config == agent.config.replace(initial_value=3.0)
    assert new.evaluate().mean == 3


class Ageing(rlnb.QLearning):
    """From step 1,000 on it takes the first action, whatever its settings."""

    def act(self, percept, state, random, explore):
        action, state = super().act(percept, state, random, explore)
        return tf.where(self.steps >= 1000, tf.zeros_like(action), action), state


@pytest.mark.thorough
def test_it_rewinds_a_run_that_cannot_recover():
    agent = train(saver(cls=Ageing), 2000)
    advice = advise(agent, {"gamma": [0.9]}, steps=50)
    assert advice.starts.set_index("action")["score"][["go on", "rewind"]].tolist() == [1, 3]
    assert (advice.best, advice.action) == ({}, "rewind")
    assert follow(advice, agent).evaluate().mean == 3


@pytest.mark.thorough
def test_an_earlier_value_of_a_setting_is_tried():
    agent = train(saver(gamma=0.77), 300)
    agent.set(gamma=0.1)
    assert 0.77 in advise(train(agent, 300), "gamma").table["value"].tolist()


@pytest.mark.thorough
def test_it_helps_with_a_users_own_setting_whose_default_is_the_trouble():
    class Impatient(rlnb.QLearning):
        class Settings(rlnb.QLearning.Settings):
            toll = rlnb.setting(5.0, "What each step is taken to cost.")

        def update(self, rollout, random):
            return super().update(
                rollout._replace(reward=rollout.reward - self.config.toll), random
            )

    advice = advise(saver(cls=Impatient, budget=300), "toll")  # which has not trained at all
    assert (advice.best, advice.gain.value) == ({"toll": 0.5}, 2)
    assert follow(advice, None, Impatient=Impatient, env=Saving()).evaluate().mean == 3


@pytest.mark.thorough
def test_it_heeds_minimize_and_the_test_task_and_touches_neither_task():
    env, test = PythonSaving(), PythonSaving(prize=7.0)
    agent = train(saver(env, eval_env=test, gamma=0.2), 300)
    before = pickle.dumps((vars(env), vars(test)))
    assert advise(agent, {"gamma": [0.9]}).gain.value == 6
    assert pickle.dumps((vars(env), vars(test))) == before

    hasty = train(saver(PythonSaving(), track={"wait": "sum"}, minimize="wait"), 300)
    advice = advise(hasty, {"gamma": [0.2]})
    assert (advice.best, advice.gain.value) == ({"gamma": 0.2}, 1)
    assert "took the wait after 300 steps from 1 to 0" in repr(advice)


@pytest.mark.thorough
def test_trials_keep_the_tasks_parameters_and_the_rewards_weights():
    agent = train(saver(PythonSaving(), gamma=0.2, env__prize=4.0), 300)
    with pytest.raises(ValueError, match="env__prize: it defines the problem"):
        advise(agent, ["env__prize"])
    advice = advise(agent, {"gamma": [0.9]})
    assert advice.gain.value == 3
    assert follow(advice, agent).evaluate().mean == 4

    untrained = saver(PythonSaving(), gamma=0.2, env__prize=4.0, budget=300)
    advice = advise(untrained, {"gamma": [0.9]})
    assert follow(advice, None, env=PythonSaving()).evaluate().mean == 4

    class Itemised(PythonSaving):
        def step(self, action):
            observation, reward, *ends, _ = super().step(action)
            return observation, reward, *ends, {"pay": reward}

    doubled = saver(Itemised(), gamma=0.2, reward_terms={"pay": 1.0}, budget=300)
    doubled.set(reward__pay=2.0)
    advice = advise(doubled, {"gamma": [0.9]})
    assert advice.gain.value == 4
    assert follow(advice, None, env=Itemised()).evaluate().mean == 6


@pytest.mark.thorough
def test_a_slow_task_gets_the_time_that_it_needs():
    advice = advise(saver(PythonSaving(pause=0.01), budget=10_000), None, seconds=20)
    assert (advice.best, advice.action, len(advice.table)) == ({}, None, 0)
    assert advice.seconds_needed > 500  # as each trial sleeps for 100 s
    assert f"Give it seconds={advice.seconds_needed}" in repr(advice)
    assert advice.plot().axes[0].texts[0].get_text() == "nothing yet"


@pytest.mark.thorough
@pytest.mark.parametrize("arrives_whole", [True, False])
def test_processes_are_used_only_if_they_repeat_a_trial(monkeypatch, arrives_whole):
    class Local(PythonSaving):
        home, is_portable = psutil.Process().pid, arrives_whole

        def step(self, action):
            self.prize = 3.0 if self.is_portable or psutil.Process().pid == self.home else 0.0
            return super().step(action)

    monkeypatch.setattr(lanes, "_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(lanes, "usable_cores", lambda: 2)
    submit, sent = lanes.Lanes.submit, []

    def submit_after_the_check(self, trial, most_seconds):
        if self._repeat is not None:
            assert self._repeat.result().status == "done"
        job = submit(self, trial, most_seconds)
        sent.append(job not in self._here)
        return job

    monkeypatch.setattr(lanes.Lanes, "submit", submit_after_the_check)
    children = psutil.Process().children()
    advice = advise(train(saver(Local(), gamma=0.2), 300), {"gamma": [0.9]})
    assert (advice.gain, any(sent)) == ((2, 2, 2), arrives_whole)
    (kept,) = set(psutil.Process().children()) - set(children)
    again = advise(train(saver(Local(), gamma=0.2), 300), {"gamma": [0.9]})
    assert (again.gain, kept.is_running()) == ((2, 2, 2), True)
    rlnb.end_idle_workers()
    assert psutil.Process().children() == children


def with_own_model():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    return small_dqn(model=model, learning_rate=lambda left: 1e-3 * left)


def offline():
    with train(small_dqn(replay_path="data.h5"), 200) as teacher:
        data = teacher.memory
    return rlnb.CQL(data, hidden=SMALL["hidden"], batch_size=8, minimize="loss", seed=0)


def loaded_offline():
    offline().save("agent")
    return rlnb.load("agent")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "make",
    [
        with_own_model,
        offline,
        lambda: small_dqn(replay_path="replay.h5"),
        lambda: rlnb.A3C("CartPole-v1", n_workers=2, hidden=(16,), seed=0),
        lambda: rlnb.GA3C("CartPole-v1", seed=0, **small_case("GA3C")[1]),
        lambda: rlnb.A2C("CartPole-v1", hidden=8, recurrent=4, n_envs=2, n_steps=4, seed=0),
        loaded_offline,
    ],
    ids=["own model", "offline", "on disk", "A3C", "GA3C", "recurrent", "loaded offline"],
)
def test_other_kinds_of_agent_are_tried_and_nothing_is_left_over(make, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    copy_for, copies = trials.Trainer._copy_for, []

    def noting(self, trial):
        run = copy_for(self, trial)
        copies.append(weakref.ref(run))
        return run

    monkeypatch.setattr(trials.Trainer, "_copy_for", noting)
    with train(make(), 200) as agent:
        names = sorted(tmp_path.iterdir())
        advice = advise(agent, {"learning_rate": [0.01]})
        assert sorted(tmp_path.iterdir()) == names
    assert np.isfinite(advice.table["gain"]).tolist() == [True]
    assert advice.action is not None
    gc.collect()
    assert [copy for copy in copies if copy() is not None] == []


@pytest.mark.thorough
def test_it_shows_progress(capsys):
    rlnb.advise(train(saver(), 300), AMPLE, settings={"gamma": [0.9]})
    assert "100/100" in capsys.readouterr().err


def add_steps(memory):
    for _ in range(30):
        memory.add(np.zeros(4), 0, 7.0, np.zeros(4), True)
    return memory


def given_a_memory():
    env = gym.make("CartPole-v1")
    memory = rlnb.ReplayMemory(env.observation_space, env.action_space, SMALL["buffer_size"])
    return small_dqn(memory=add_steps(memory))


def filled_by_hand():
    agent = small_dqn()
    add_steps(agent.memory)
    return agent


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("make", "held"),
    [(given_a_memory, 30), (filled_by_hand, 30), (lambda: train(small_dqn(), 40), 0)],
)
def test_a_new_agent_in_a_trial_starts_with_the_steps_that_the_user_gave(make, held, monkeypatch):
    train_trial, rewards = trials.Trainer._train, []

    def noting(self, run, *arguments):
        if not run.steps:
            rewards.append(run.agent.memory[:].reward.tolist() if len(run.agent.memory) else [])
        return train_trial(self, run, *arguments)

    monkeypatch.setattr(trials.Trainer, "_train", noting)
    agent = make()
    before = len(agent.memory)
    advise(agent, {"gamma": [0.5]}, steps=40)
    assert {tuple(x) for x in rewards} == {(7.0,) * held}
    assert len(agent.memory) == before


@pytest.mark.thorough
def test_an_untrained_agent_is_called_so():
    advice = advise(saver(), {"gamma": [0.9]}, steps=300)
    assert repr(advice).startswith("Advice for QLearning on Saving, untrained")
    figure = advice.plot()
    titles = figure.get_suptitle(), figure.axes[0].get_title("left"), figure.axes[0].get_title()
    assert "QLearning on Saving, untrained" in titles


@pytest.mark.thorough
def test_the_line_for_a_new_start_keeps_the_users_steps(monkeypatch, tmp_path):
    def held(agent):
        return sum(replay.held() for replay in agent._run.replays.values())

    monkeypatch.chdir(tmp_path)
    for agent in filled_by_hand(), train(loaded_offline(), 8):
        line = next_line(agent, agent.config, {"gamma": 0.5}, start=0, steps=0)
        cell = {"rlnb": rlnb, "agent": agent, "env": gym.make("CartPole-v1")}
        exec(line, cell)
        assert (cell["agent"].steps, cell["agent"].config.gamma) == (0, 0.5)
        assert held(cell["agent"]) == held(agent) > 0
    forking.reset(agent)
    assert (agent.steps, held(agent)) == (0, 200)
