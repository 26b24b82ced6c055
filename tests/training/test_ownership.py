"""Who knows what: an agent holds its run, and its parts and its loop know much less."""

import gc
import threading
import types
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rlnb
from rlnb import core
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import Stateful
from rlnb.parts import settings
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import Context
from rlnb.records.history import History
from rlnb.training import forking
from rlnb.training.loops.base import Goal
from rlnb.training.loops.compiled import CompiledLoop
from rlnb.training.loops.learner import Learner
from rlnb.training.run import Run

TASK = "rlnb/ProbeTruncation-v0"


class Meter(core.Part):
    """A user's own part."""

    class Settings(settings.Settings):
        gain = core.setting(1.0, "What each update adds.")
        offset = core.setting(0.0, "What it starts from.", kind="fixed")

    def __init__(self, agent, **given):
        super().__init__(agent, **given)
        self.total = core.variable(self.config.offset)


class Metered(rlnb.Agent):
    class Settings(rlnb.Agent.Settings):
        width = core.setting(2, "The size of a variable.")
        n_steps = core.setting(1, "The steps in a rollout.")
        mood = core.setting(1, "Read only in training.")

    def build(self):
        self.sized = core.variable([0.0] * self.config.width)
        self.plain = Meter(self)
        self.tuned = Meter(self, gain=rlnb.linear(0.0, 4.0, 4), offset=10.0)

    def act(self, percept, state, random, explore):
        return tf.zeros(percept.reward.shape, tf.int64)

    def update(self, rollout, random):
        for meter in self.plain, self.tuned:
            meter.total.assign_add(meter.config.gain * meter.config.gamma)


def test_config_is_of_the_agents_own_settings_class_wherever_it_is_read():
    seen = {}

    class Looking(Metered):
        def build(self):
            super().build()
            seen.update(build=self.config, part_in_build=self.tuned.config)

        def update(self, rollout, random):
            seen.update(update=self.config, part_in_update=self.tuned.config)

    agent = Looking(TASK, eager=True, gamma=0.5).learn(1, display=False)
    seen.update(outside=agent.config, part_outside=agent.tuned.config)
    assert len(seen) == 6
    for config in seen.values():
        assert issubclass(type(config), Metered.Settings)
        assert float(config.gamma) == 0.5
    assert repr(seen["build"]) == repr(agent.config)
    assert tf.is_tensor(seen["part_in_update"].gain)
    with pytest.raises(AttributeError, match="Did you mean gamma"):
        _ = agent.tuned.config.gama


def test_a_part_has_its_keyword_or_else_the_agents_setting_or_else_its_default():
    agent = Metered(TASK, eager=True, gamma=1.0).learn(2, display=False)
    assert (agent.plain.total.numpy(), agent.tuned.total.numpy()) == (2, 10 + 1 + 2)
    agent.set(gamma=0.5)
    agent.learn(1, display=False)
    assert (agent.plain.total.numpy(), agent.tuned.total.numpy()) == (2.5, 13 + 1.5)
    assert not hasattr(agent.config, "gain")


def test_how_a_setting_is_read_decides_what_it_takes_to_change_it():
    class Showing(Metered):
        def build(self):
            super().build()
            self.config.to_dict()  # as printing it does, which fixes nothing

    kinds = Run.of(Showing(TASK)).kinds()
    assert [kinds[name] for name in ("width", "n_steps", "mood")] == ["fixed", "shape", "switch"]


def reachable(start):
    """The ids of all that its attributes lead to, through rlnb's objects and containers."""
    found, waiting = set(), [start]
    while waiting:
        item = waiting.pop()
        is_ours = type(item).__module__.startswith(("rlnb.", __name__))
        is_searched = is_ours or type(item) in (dict, list, tuple, set, types.MethodType)
        if id(item) not in found and is_searched:
            found.add(id(item))
            waiting += gc.get_referents(item)
    return found


@pytest.mark.parametrize("loop", ["compiled", "hosted"])
def test_neither_a_part_nor_a_loop_leads_to_the_run(loop):
    agent = rlnb.DQN("CartPole-v1", hidden=(4,), buffer_size=100, batch_size=4, loop=loop)
    run = Run.of(agent)
    hidden = {id(agent), id(run), id(run.history)}
    assert hidden <= reachable(agent)
    for holder in agent.network, agent.replay, agent.explorer, agent.descent, run.loop:
        assert not hidden & reachable(holder)


def test_a_loop_drives_anything_that_fits_the_protocol():
    class Bare(Stateful):  # which is no agent, and has no run
        whole_episodes = learns_offline = False
        group_size, rollout_length = 1, 2

        def __init__(self):
            self.earned = core.variable(0.0)

        def initial_state(self, n):
            return {}

        def act(self, percept, state, random, explore):
            return tf.zeros(percept.reward.shape, tf.int64)

        def update(self, rollout, random):
            self.earned.assign_add(tf.reduce_sum(rollout.reward))

    task = Task("CartPole-v1")
    context = Context("Bare", task, CommonSettings(eager=True), 0, "CPU:0", threading.RLock())
    learner = Learner(Bare(), context, task)
    loop, history = CompiledLoop(learner, task.batch(1), seed=0), History()
    while learner.steps < 4:
        for progress in loop.advance(learner, Goal(4, 100), lambda: False):
            history.record(progress, 2)
    assert (learner.steps, learner.algorithm.earned.numpy()) == (4, 4)
    assert history.reward_range == [1, 1]


def test_a_part_needs_an_agent_that_is_being_built():
    class Early(Metered):
        def __init__(self):
            self.meter = Meter(self)

    for not_an_agent in 3, Metered:
        with pytest.raises(TypeError, match="must be the agent"):
            Meter(not_an_agent)
    for make in Early, lambda: Meter(Metered(TASK)):
        with pytest.raises(RuntimeError, match=r"in build\(\)"):
            make()


def test_after_a_reset_each_run_serves_the_agent_that_holds_it():
    agent = Metered(TASK, eager=True, gamma=1.0).learn(2, display=False)
    old = forking.reset(agent)
    for holder in agent, old:
        assert Run.of(holder).agent is Run.of(holder).learner.algorithm is holder
    agent.learn(1, display=False)
    assert (old.plain.total.numpy(), agent.plain.total.numpy()) == (2, 1)


class Huge(gym.Env):
    observation_space, action_space = Box(0, np.inf, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.float32([1e6]), {}

    def step(self, action):
        return np.float32([1e6]), 0.0, True, False, {}


def test_a_refused_task_leaves_the_run_the_parts_and_the_loop_with_the_old_one():
    agent = Metered(TASK, loop="compiled")
    run = Run.of(agent)
    task, loop = run.task, run.loop
    with pytest.raises(ValueError, match="needs a tensor environment"):
        agent.set_env(gym.make(TASK))
    assert run.task is run.learner.task is run.context.task is task
    assert run.loop is loop
    agent.set_env(TASK)
    assert run.task is run.learner.task is run.context.task is not task


def test_warnings_from_building_point_at_the_users_line():
    class Unseeded(Huge):
        observation_space = Box(0, 255, (40, 40, 1), np.uint8)

        def reset(self, *, seed=None, options=None):
            return np.random.default_rng().integers(0, 255, (40, 40, 1), np.uint8), {}

        def step(self, action):
            return self.reset()[0], 0.0, True, False, {}

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rlnb.DQN(Huge(), model=model, buffer_size=100)
        Metered(Unseeded(), seed=0)
    assert {w.filename for w in caught if str(w.message).startswith("Huge:")} == {__file__}
    assert {w.filename for w in caught if str(w.message).startswith("Unseeded:")} == {__file__}
