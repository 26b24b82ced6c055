"""Moving the numbers of a tensor environment gives the right results, and compiles nothing."""

import dataclasses
import types

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_identical, train

import rlnb
from rlnb.adapters.task_graphs import Lifting, TaskGraphs
from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs
from rlnb.backend.compiler import reuse
from rlnb.backend.frameworks import tf
from rlnb.envs.actions import Actions
from rlnb.envs.registry import TWINS, tensor_env_for
from rlnb.training.run import Run


@dataclasses.dataclass
class Config:
    level: int = 1


class Mixed(rlnb.TensorEnv):
    """Uses numbers of every kind, as tensors and in Python."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)
    max_episode_steps = 3
    tax = 0.5

    def __init__(self):
        self.price, self.variance, self.noise, self.repeats, self.bonus = 1, 4.0, 0.0, 2, None
        self.prices, self.costs = np.array([1.0, 2.0]), [0.1, 0.2]
        self.table = tf.range(200.0)
        self.cfg, self.rates, self.rest = Config(), {"drift": 0.1}, types.SimpleNamespace(high=5)
        self.width = 3

    def reset(self, n, random):
        wealth = tf.cast(random.normal([n]) * np.sqrt(self.variance), tf.float64)
        return {"wealth": wealth, "stock": random.integers([n], self.rest.high)}

    def step(self, state, action, random):
        wealth = state["wealth"]
        for _ in range(self.repeats):
            wealth += self.rates["drift"]
        reward = tf.gather(tf.constant(self.prices, tf.float32), action) * self.price
        reward -= tf.gather(self.costs, action) + self.tax + tf.gather(self.table, state["stock"])
        reward += tf.reduce_sum(tf.one_hot(state["stock"], self.width), 1)
        reward += tf.cond(action[0] > 0, lambda: reward, lambda: 2 * reward)
        reward += random.at(7).uniform(action.shape)
        if self.noise > 0:
            reward += self.noise * random.normal(action.shape)
        if self.bonus is not None:
            reward += self.bonus if isinstance(self.bonus, float) else 100
        return {"wealth": wealth, "stock": state["stock"] + self.cfg.level}, reward, wealth > 2

    def observe(self, state):
        return tf.stack([state["wealth"], tf.cast(state["stock"], tf.float64)], 1)


class Shop(rlnb.TensorEnv):
    """Every step pays price / 3. XLA rounds its divisions differently if it knows the divisor."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(2)
    max_episode_steps = 2

    def __init__(self, price=3, noise=0.0):
        self.price, self.noise = price, noise

    def reset(self, n, random):
        return random.integers([n], 2)

    def step(self, state, action, random):
        reward = (self.price + self.noise * random.normal(action.shape)) / 3
        return action, reward, tf.zeros_like(action, tf.bool)


@pytest.fixture
def traces(monkeypatch):
    """A description of each program that has been traced."""
    made, trace = [], reuse._trace
    monkeypatch.setattr(reuse, "_trace", lambda *a: made.append(repr(a[1].contents)) or trace(*a))
    return made


def lifted(env, n=4):
    lifting = Lifting(env)
    lifting.on = True
    return TensorEnvs(TensorBatch(env, n, env.max_episode_steps, lifting=lifting))


def assert_plays_as_python(envs, env, steps=5):
    plain = TensorEnvs(TensorBatch(env, envs.n, env.max_episode_steps), eager=True)
    actions = Actions(env.action_space)
    actions.view.seed(0)
    seen = [[x.reset(0)] for x in (envs, plain)]
    for _ in range(steps):
        action = actions.values(np.array([actions.view.sample() for _ in range(envs.n)]))
        for results, x in zip(seen, (envs, plain), strict=True):
            results.append(x.step(action))
    for ours, theirs in zip(*map(tf.nest.flatten, seen), strict=True):
        if ours is not None:
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_numbers_of_every_kind_move_in_one_program(traces):
    env = Mixed()
    envs = lifted(env)
    assert_plays_as_python(envs, env)
    traces.clear()
    env.price, env.variance, env.tax, env.table = 2.5, 9.0, 0.25, env.table * 2
    env.prices[1], env.costs[0] = 7.0, 3.0
    env.cfg.level, env.rates["drift"], env.rest.high = 2, 0.3, 9
    assert_plays_as_python(envs, env)
    assert not traces


@pytest.mark.thorough
def test_a_value_that_python_decides_by_has_its_effect():
    env = Mixed()
    envs = lifted(env)
    changes = [("noise", 1.0), ("repeats", 3), ("width", 2), ("bonus", 1.0), ("bonus", 1)]
    for name, value in changes:
        setattr(env, name, value)
        assert_plays_as_python(envs, env)
        assert envs._batch.graphs


def test_a_task_that_reads_a_file_is_not_lifted(tmp_path):
    class Reads(Shop):
        def step(self, state, action, random):
            state, reward, ended = super().step(state, action, random)
            return state, reward * float(self.path.read_text()), ended

    env = Reads()
    env.path = tmp_path / "rate"
    env.path.write_text("2")
    envs = lifted(env)
    envs.refresh()
    assert envs._batch.graphs is None


@pytest.mark.thorough
@pytest.mark.parametrize(
    "env_id", [*TWINS, "rlnb/TigerBelief-v0", "rlnb/ProAnti-v0", "rlnb/Sorting-v0", "rlnb/Cliff-v0"]
)
def test_a_built_in_task_plays_the_same_when_lifted(env_id):
    env = tensor_env_for(env_id)
    envs = lifted(env)
    assert_plays_as_python(envs, env)
    assert envs._batch.graphs


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("env_id", "changes"),
    [
        ("rlnb/Gridworld-v0", {"slip": 0, "step_reward": -1, "goal_reward": 2.5}),
        ("rlnb/Bandit-v0", {"means": [*range(10)], "std": 2}),
        ("rlnb/TigerBelief-v0", {"accuracy": 0.7, "tiger_reward": -20}),
        ("rlnb/RockSample-v0", {"good_reward": 3, "half_distance": 5}),
        ("rlnb/DeepSea-v0", {"layout": 1}),
        ("rlnb/ProAnti-v0", {"block_length": 10}),
        ("rlnb/Kitchen-v0", {"step_reward": 0}),
        ("rlnb/Maze-v0", {"seed": 1, "fruit_reward": 2}),
        ("rlnb/TwoArmMaze-v0", {"goal_reward": 1}),
    ],
)
def test_a_built_in_tasks_parameters_change_only_constants(env_id, changes):
    env = tensor_env_for(env_id)
    actions = Actions(env.action_space)
    before = TaskGraphs(env, 2, actions)
    for name, value in changes.items():
        assert hasattr(env, name)
        setattr(env, name, value)
        after = TaskGraphs(env, 2, actions)
        assert after.structure == before.structure
        assert any((after.arrays[k] != x).any() for k, x in before.arrays.items())
        before = after


SMALL = {"seed": 0, "hidden": (4,)}
AGENTS = {
    "compiled": lambda env: rlnb.QLearning(env, seed=0),
    "hosted": lambda env: rlnb.QLearning(env, seed=0, loop="hosted"),
    "A3C": lambda env: rlnb.A3C(env, n_workers=2, **SMALL),
    "GA3C": lambda env: rlnb.GA3C(env, n_workers=2, **SMALL),
}


@pytest.mark.thorough
@pytest.mark.parametrize("loop", AGENTS)
def test_after_the_first_change_training_and_evaluation_compile_nothing(loop, traces):
    env = Shop()
    agent = train(AGENTS[loop](env), 100)
    env.price = 6
    assert train(agent, 1000).evaluate(2).mean == pytest.approx(4)
    agent.set(callback_every=500, health_every=None)  # which has a program of its own
    train(agent.fork(), 10)  # a fork starts its episodes in a program of its own
    traces.clear()
    programs = dict(Run.of(agent).learner.programs)

    def raise_price(agent):
        env.price = 7.5

    agent.learn(3000, display=False, callback=raise_price)
    assert agent.history.episodes["reward"].iloc[-1] == pytest.approx(5)
    assert agent.evaluate(2).mean == pytest.approx(5)
    assert all(Run.of(agent).learner.programs[k] is x for k, x in programs.items())
    fork = agent.fork()
    Run.of(fork).task.tensor_env.price = 9
    assert train(fork, 500).evaluate(2).mean == pytest.approx(6)
    assert agent.evaluate(2).mean == pytest.approx(5)
    assert not [x for x in traces if loop != "GA3C" or "tensor_batch" in x]  # its batches vary


@pytest.mark.thorough
def test_a_changed_run_goes_on_exactly_when_loaded_forked_or_rewound(tmp_path):
    env = Shop(noise=1.0)
    agent = train(rlnb.QLearning(env, seed=0), 200)
    early = agent.fork()
    agent.save(before := tmp_path / "before.rlnb")
    env.price = 4.0
    agent.evaluate(1)
    env.price = 3  # taken back before any training, so the numbers stay built in
    assert_identical(train(agent, 200), train(early, 200))

    env.price = 4.0
    middle = train(agent, 200).fork()
    agent.save(after := tmp_path / "after.rlnb")
    train(agent, 200)
    assert_identical(agent.rewind(600), middle)
    assert_identical(agent.rewind(400), early)
    assert_identical(train(middle, 200), agent)
    assert_identical(train(rlnb.load(after, env=Shop(4.0, 1.0)), 200), agent)

    loaded = train(rlnb.load(before, env=(own := Shop(noise=1.0))), 200)
    own.price = 4.0
    assert_identical(train(loaded, 400), agent)


@pytest.mark.thorough
def test_a_batched_population_follows_changes_in_one_program(traces):
    env = Shop()
    population = rlnb.population(rlnb.QLearning, env, 16).learn(100, display=False)
    env.price = 6
    population.learn(100, display=False)
    traces.clear()
    env.price = 9
    population.learn(100, display=False)
    assert not traces
    assert population.loop == "batched"
    assert population[5].history.episodes["reward"].iloc[-1] == pytest.approx(6)


def test_a_gridworlds_arguments_and_exact_values_follow_an_assignment():
    world = rlnb.Gridworld("S.G")
    world.step_reward, world.goal_reward = -1, 4
    assert world.value_iteration(0.5).values[0] == -1 + 0.5 * 4
    world.slip = 0.2
    assert rlnb.Gridworld(**world.arguments()).slip == 0.2
