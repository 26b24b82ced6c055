"""Training, evaluation, forks and rewinds agree on the task, however the user changes it."""

import dataclasses
import itertools
import threading
import time

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import TransformReward
from helpers import Counting, TensorCounting, assert_identical, small_case, small_dqn, train

import rlnb
from rlnb.adapters.copying import true_copy
from rlnb.training import timeline

pytestmark = pytest.mark.filterwarnings("error:This run cannot")
LEVEL = 1


@pytest.fixture(autouse=True)
def _snapshots_only_after_changes(monkeypatch):
    for name in "_SECONDS", "_SHARE", "_AT_ONCE":
        monkeypatch.setattr(timeline, name, 1e9)


@dataclasses.dataclass
class Config:
    level: int = 1
    visits: int = 0


class Slotted:
    __slots__ = ("level",)


class Pay(Counting):
    """Each of its three steps pays 1, until any of its many kinds of parameter is changed."""

    def __init__(self, level=1):
        super().__init__()
        self.level, self.config, self.bonuses = level, Config(), set()
        self.frame = pd.DataFrame({"pay": [1.0, 1.0]}, index=[0, 0])
        self.grid, self.long_list = np.ones((128, 128)), [1] * 20_000
        self.deep = {"a": [{"b": [{"c": [1]}]}]}
        self.slotted = Slotted()
        self.slotted.level = 1
        self.rule = lambda: 1
        self.log = []

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.config.visits += 1
        self.log.append(action)
        factors = [self.level, self.config.level, 1 + len(self.bonuses), self.frame.iloc[0, 0]]
        factors += [self.grid[100, 100], self.long_list[-1], self.deep["a"][0]["b"][0]["c"][0]]
        factors += [self.slotted.level, self.rule(), getattr(self, "added", 1)]
        return observation, float(np.prod(factors)), *rest


DOUBLINGS = [
    "env.level = 2",
    "env.config.level = 2",
    "env.config = Config(level=2)",
    "env.frame.iloc[0, 0] = 2",
    "env.grid[100, 100] = 2",
    "env.long_list[-1] = 2",
    "env.bonuses.add('key')",
    "env.deep['a'][0]['b'][0]['c'][0] = 2",
    "env.slotted.level = 2",
    "env.rule = lambda env=env: env.count * 0 + 2",
    "env.added = 2",
]


def latest_pay(agent, steps=48):
    """For each step of the last episodes, of which every copy has had at least one."""
    return set(train(agent, steps).history.episodes.reward.tail(steps // 6) / 3)


@pytest.mark.parametrize("change", DOUBLINGS)
def test_a_change_of_any_kind_reaches_every_copy(change):
    agent = train(small_dqn(env := Pay(), n_envs=2), 48)
    before = agent.fork()
    exec(change, {"env": env, "Config": Config})
    assert agent.evaluate(2).mean == 6
    assert latest_pay(agent.fork()) == latest_pay(agent) == {2}
    assert latest_pay(before) == {1}


def test_a_callbacks_changes_keep_the_episodes_going():
    env = Pay()
    env.length = 30

    def curriculum(agent):
        env.log.clear()
        env.config.level = 2 if agent.steps >= 120 else 1

    agent = train(small_dqn(env, n_envs=2, callback_every=8), 240, callback=curriculum)
    assert agent.history.episodes.reward.tolist() == [30] * 4 + [60] * 4


@pytest.mark.thorough
def test_a_parameter_that_drifts_by_itself_is_set_in_every_copy():
    class Drifting(Pay):
        def step(self, action):
            self.level += 1e-6
            return super().step(action)

    agent = train(small_dqn(env := Drifting(), n_envs=2, callback_every=24), 48)
    env.level = 2
    assert {round(x) for x in latest_pay(agent)} == {2}
    train(agent, 72, callback=lambda _: setattr(env, "level", 3))
    assert set(agent.history.episodes.reward.tail(8).round()) == {9}


@pytest.mark.thorough
def test_a_callback_that_plays_the_environment_starts_new_episodes():
    env = Counting(5)

    def play(_):
        env.reset()
        env.step(0)

    agent = train(small_dqn(env, n_envs=2, callback_every=24), 96, callback=play)
    assert set(agent.history.episodes.reward) == {15}
    assert set(agent.history.episodes.length) == {5}


@pytest.mark.thorough
def test_each_copy_keeps_its_own_choice_among_shared_levels():
    class Levels(Counting):
        def __init__(self):
            super().__init__()
            self.levels = [Config(), Config()]

        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.which = seed % 2
            self.current = self.levels[self.which]
            return super().reset(seed=seed)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.current.level, *rest

    agent = train(small_dqn(env := Levels(), n_envs=2), 48)
    env.levels[env.which].level = 2
    assert latest_pay(agent) == {1, 2}


def test_what_a_wrappers_function_reads():
    scale = {"by": 1}
    agent = train(small_dqn(TransformReward(Pay(), lambda r: r * scale["by"]), n_envs=2), 48)
    scale["by"] = 2
    assert latest_pay(agent) == {2}


@pytest.mark.thorough
def test_a_change_from_another_thread_in_the_middle_of_a_call():
    class Slow(Pay):
        """It changes itself seldom, and that must not be taken for the user's doing."""

        started, go_on = threading.Event(), threading.Event()

        def reset(self, **keywords):
            self.has_key = False
            return super().reset(**keywords)

        def step(self, action):
            if self is Slow.users and self.total == 40:
                self.has_key = True
                self.started.set()
                self.go_on.wait(60)
            observation, reward, *rest = super().step(action)
            return observation, reward + 100 * (self.has_key and self is not Slow.users), *rest

    env = Slow.users = Slow()
    env.length = 6
    agent = small_dqn(env, n_envs=2, callback_every=88)
    thread = threading.Thread(target=lambda: train(agent, 240, callback=lambda _: None))
    thread.start()
    assert env.started.wait(120)
    env.config.level = 2
    env.go_on.set()
    thread.join()
    assert set(agent.history.episodes.reward.tail(8)) == {12}
    assert agent.history.episodes.reward.max() == 12


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["A3C", "GA3C"])
def test_a_callbacks_change_reaches_the_workers(name):
    env = Pay()
    settings = small_case(name)[1] | {"n_envs": 2, "callback_every": 60}
    with getattr(rlnb, name)(env, seed=0, **settings) as agent:
        train(agent, 240, callback=lambda _: setattr(env.config, "level", 2))
    assert set(agent.history.episodes.reward.tail(8)) == {6}


@pytest.mark.thorough
def test_set_attr_of_a_vector_in_other_processes_reaches_its_copies():
    envs = gym.vector.AsyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2, context="spawn")
    envs.set_attr("gravity", [1.0, 2.0])
    assert true_copy(envs).get_attr("gravity") == (1.0, 2.0)
    envs.close()


@pytest.mark.thorough
def test_a_tensor_environments_time_limit_and_inner_objects():
    class Inner(TensorCounting):
        def step(self, state, action, random):
            state, reward, ended = super().step(state, action, random)
            return state, reward * self.config.level, ended

    env = Inner()
    env.config = Config()
    agent = train(small_dqn(env), 24)
    fork = agent.fork()
    env.config.level, env.max_episode_steps = 2, 2
    assert agent.evaluate(1).mean == train(agent, 24).history.episodes.reward.iloc[-1] == 6
    assert agent.history.episodes.length.iloc[-1] == 2
    assert fork.evaluate(1).lengths.tolist() == [3]
    assert fork.evaluate(1).mean == 6


# ---- Functions and ids ----


def test_a_function_that_now_builds_another_task_is_refused(monkeypatch):
    def make():
        return Pay(LEVEL)

    agent = train(small_dqn(make, n_envs=2), 48)
    monkeypatch.setitem(globals(), "LEVEL", 2)
    for use in agent.evaluate, agent.fork:
        with pytest.raises(ValueError, match=r"make now builds another task.*level.*set_env"):
            use()
    assert latest_pay(agent) == {1}
    agent.set_env(make)
    assert latest_pay(agent) == {2}
    assert agent.evaluate(1).mean == 6


@pytest.mark.thorough
def test_a_function_may_vary_and_its_environments_may_share_their_options():
    shared, numbers = Config(), itertools.count()

    def make():
        env = Pay()
        env.config = shared
        env.colour = np.random.default_rng().integers(2)
        env.folder = f"videos/{next(numbers) // 30 > 0}"
        return env

    agent = train(small_dqn(make, n_envs=2), 48)
    assert {agent.evaluate(8).mean for _ in range(5)} == {3}
    shared.level = 2
    assert latest_pay(agent) == latest_pay(agent.fork()) == {2}
    assert agent.evaluate(8).mean == 6
    assert agent.rewind(24).evaluate(1).mean == 3


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_an_id_that_is_registered_again_stays_the_first_task():
    gym.register("Pay-v0", Pay, kwargs={"level": 1})
    agent = train(small_dqn("Pay-v0", n_envs=2), 48)
    gym.register("Pay-v0", Pay, kwargs={"level": 2})
    assert agent.evaluate(1).mean == 3
    assert latest_pay(agent.fork()) == {1}
    del gym.registry["Pay-v0"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["CartPole", "gymnasium.envs:CartPole-v1"])
def test_other_spellings_of_an_id(name):
    assert repr(small_dqn(name)) == repr(small_dqn("CartPole-v1"))


# ---- Rewinding ----


@pytest.mark.thorough
@pytest.mark.parametrize("n_envs", [1, 2])
def test_a_rewind_has_the_task_as_it_was_then(n_envs):
    def run(steps):
        env = Pay()
        agent = train(small_dqn(env, n_envs=n_envs), min(steps, 40))
        if steps > 40:
            env.config.level = 2
            train(agent, steps - 40)
        return agent, env

    agent, env = run(80)
    env.config.level = 3
    for step, level in (24, 1), (40, 1), (64, 2), (80, 2):
        past = agent.rewind(step)
        assert_identical(past, run(step)[0])
        assert past.evaluate(1).mean == 3 * level
        assert latest_pay(past.fork()) == latest_pay(past) == {level}
    assert latest_pay(agent) == {3}


@pytest.mark.thorough
def test_a_rewind_to_before_a_change_of_a_task_that_could_not_be_kept_is_refused():
    env = Pay()
    env.large = np.zeros(10**6)
    agent = train(small_dqn(env, rewind_megabytes=4), 40)
    env.level = 2
    with pytest.raises(ValueError, match="has been changed since that step"):
        train(agent, 40).rewind(20)


@pytest.mark.parametrize("after", [0, 70])
@pytest.mark.filterwarnings("ignore:.*training cannot repeat", "always:This run cannot")
def test_a_task_that_cannot_be_seeded_is_not_rewound_as_if_exactly(after):
    class Unseeded(Counting):
        def step(self, action):
            observation, _, *rest = super().step(action)
            noise = time.perf_counter_ns() % 997 / 997 * (self.total > after)
            return observation + np.float32(noise), 1.0, *rest

    agent = train(small_dqn(Unseeded(), log_every=1000), 120)
    with pytest.warns(UserWarning, match="cannot be replayed exactly.*does not repeat"):
        agent.rewind(100)


# ---- A task that is held out ----


def test_a_test_task_stays_held_out(tmp_path):
    test = Pay(100)
    agent = train(small_dqn(Pay(), eval_env=test), 40)
    agent.set_env(Pay(2))
    train(agent, 40).save(tmp_path / "agent")
    with pytest.raises(ValueError, match=r"needs eval_env= \(the test environment Pay\)"):
        rlnb.load(tmp_path / "agent", env=Pay(2))
    loaded = rlnb.load(tmp_path / "agent", env=Pay(2), eval_env=test)
    fork = agent.fork()
    for each in agent, loaded, fork, agent.rewind(20), agent.rewind(60):
        assert each.evaluate(1).mean == 300

    played = test.total
    test.level = 200
    assert fork.evaluate(1).mean == agent.rewind(60).evaluate(1).mean == 300
    assert test.total == played
    assert agent.evaluate(1).mean == 600


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_test_task_with_an_id_comes_back_by_itself(tmp_path):
    small_dqn(eval_env="CartPole-v1", env="CartPole-v0").save(tmp_path / "agent")
    assert rlnb.load(tmp_path / "agent")._run.eval_task.id == "CartPole-v1"


@pytest.mark.thorough
def test_a_test_task_that_wraps_the_training_one_does_not_step_it():
    env = Pay()
    agent = train(small_dqn(env, eval_env=TransformReward(env, lambda r: 10 * r)), 40)
    steps = env.total
    assert agent.evaluate(1).mean == 30
    assert env.total == steps


@pytest.mark.thorough
def test_a_number_set_in_a_training_wrapper_does_not_reach_the_test_task():
    class Shifted(gym.ObservationWrapper):
        shift = 0

        def __init__(self, env):
            super().__init__(env)
            self.shift = 0

        def observation(self, observation):
            return observation + self.shift

    env, test = Shifted(Pay()), Shifted(Pay())
    agent = train(small_dqn(env, eval_env=test), 24)
    env.shift = 5
    train(agent, 24).evaluate(1)
    assert test.shift == 0
