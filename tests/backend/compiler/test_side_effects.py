"""What would happen only once, while the code is traced, is an error that names the line."""

import random as python_random
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import TensorCounting, small_dqn, train
from numpy.random import randint

import rlnb
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import keras, tf

# ruff: noqa: NPY002
ENDLESS = "rlnb/ProbeTruncation-v0"
HELD = SimpleNamespace(generators={"new": np.random.default_rng(0), "own": python_random.Random(0)})
DRAWS = {
    "global": lambda agent: np.random.rand() < 1e-9,
    "imported": lambda agent: randint(2),
    "normal": lambda agent: np.random.normal(),
    "python": lambda agent: python_random.random(),
    "generator": lambda agent: HELD.generators["new"].integers(2),
    "python object": lambda agent: HELD.generators["own"].choice([0, 1]),
    "attribute": lambda agent: agent.generator.random(),
    "unseeded": lambda agent: np.random.default_rng().random(),
    "unseeded python": lambda agent: python_random.Random().random(),
    "space": lambda agent: agent.action_space.sample(),
}


class Idle(rlnb.Agent):
    def act(self, percept, state, random, explore):
        return tf.zeros(percept.reward.shape, tf.int64)

    def update(self, rollout, random):
        return {}


@pytest.mark.parametrize("name", DRAWS)
def test_any_draw_is_named(name):
    draw = DRAWS[name]

    class Draws(Idle):
        def act(self, percept, state, random, explore):
            return tf.fill(percept.reward.shape, int(draw(self)) % 2)

    agent = Draws(ENDLESS)
    if name == "attribute":
        agent.generator = np.random.RandomState(0)
    with pytest.raises(RuntimeError, match=rf'draws from .* line \d+: "{name}": lambda'):
        agent.evaluate(1)


def test_a_draw_is_named_in_exploration_a_task_and_a_model():
    def explore(options, random):
        return tf.fill([1], np.random.randint(2))

    class Scattered(TensorCounting):
        def reset(self, n, random):
            return tf.constant(np.random.randint(2, size=n), tf.int32)

    class Noisy(keras.layers.Layer):
        def call(self, x):
            return x + np.random.normal()

    def model(*_):
        return keras.Sequential([keras.Input([4]), Noisy(), keras.layers.Dense(2)])

    with pytest.raises(RuntimeError, match=r"explore\(\) draws"):
        small_dqn(exploration=explore).predict(np.zeros(4), deterministic=False)
    with pytest.raises(RuntimeError, match=r"reset\(\) draws .*: return tf.constant"):
        train(Idle(Scattered()), 1)
    with pytest.raises(RuntimeError, match=r"call\(\) draws"):
        small_dqn(model=model).predict(np.zeros(4))


@pytest.mark.thorough
def test_another_threads_draws_are_not_blamed_and_hide_none():
    def waits(x):
        time.sleep(0.005)  # in which the other thread is sure to draw
        return x + np.random.default_rng(0).integers(1)  # a seeded generator gives a constant

    def draws(x):
        time.sleep(0.005)
        return x + np.random.rand()

    def keep_drawing():
        while not done.wait(0.0002):
            np.random.rand(), python_random.random()

    done = threading.Event()
    thread = threading.Thread(target=keep_drawing)
    thread.start()
    try:
        assert Program(waits, key=lambda: 0, device="CPU:0")(np.float32(1)) == 1
        with pytest.raises(RuntimeError, match=r"(?s)draws\(\) draws .*np.random.rand\(\)"):
            Program(draws, key=lambda: 0, device="CPU:0")(np.float32(1))
    finally:
        done.set()
        thread.join()


class Tally:
    def __init__(self):
        self.count = 0

    def add(self):
        self.count += 1


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("self.count += 1", "self.count"),
        ("self.last = rollout.reward", "self.last"),
        ("self.seen.append(rollout.reward)", "self.seen"),
        ("self.visits[0] += 1", "self.visits"),
        ("self.tally.count += 1", "self.tally"),
        ("self.tally.add()", "self.count"),
    ],
)
def test_an_assignment_to_self_is_named(line, name):
    exec(f"def update(self, rollout, random):\n    {line}", cell := {"__name__": "__main__"})
    agent = type("Assigns", (Idle,), {"update": cell["update"]})(ENDLESS)
    vars(agent).update(count=0, seen=[], visits=np.zeros(2), tally=Tally())
    with pytest.raises(RuntimeError, match=rf"(?s)changes {name}, at line \d+.*variable"):
        train(agent, 1)
    assert agent.steps == 0
    agent.set(eager=True)
    assert train(agent, 1).steps == 1


def test_a_task_and_a_layer_may_not_assign_but_a_new_helper_may():
    class Keeps(TensorCounting):
        def step(self, state, action, random):
            self.scale *= 0.5
            return super().step(state, action, random)

    class Anneals(keras.layers.Layer):
        scale = 1.0

        def call(self, x):
            self.scale *= 0.5
            return x * self.scale

    class Helped(Idle):
        def update(self, rollout, random):
            tally = Tally()
            tally.add()
            return {"count": tally.count + self.tally.count}

    def model(*_):
        return keras.Sequential([keras.Input([4]), Anneals(), keras.layers.Dense(2)])

    with pytest.raises(RuntimeError, match=r"step\(\) changes self.scale.*: self.scale \*= 0.5"):
        train(Idle(Keeps()), 1)
    with pytest.raises(RuntimeError, match=r"call\(\) changes self.scale"):
        small_dqn(model=model).predict(np.zeros(4))
    agent = Helped(ENDLESS, log_every=1)
    agent.tally = Tally()
    assert train(agent, 1).history.updates["count"].tolist() == [1]


def test_a_task_that_draws_from_tf_random_is_refused():
    class Noisy(TensorCounting):
        def step(self, state, action, random):
            state, reward, ended = super().step(state, action, random)
            return state, reward + tf.random.normal(reward.shape), ended

    with pytest.raises(RuntimeError, match=r"step\(\) draws from tf.random, at line.*\n.*seed"):
        Idle(Noisy()).evaluate(1)
