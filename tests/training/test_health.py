"""`history.health`: dead and saturated units, weight size and TD error."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import (
    LOOPS,
    Anything,
    Counting,
    TensorCounting,
    assert_identical,
    assign,
    small_case,
    small_dqn,
    train,
)

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.models.units import dead_share, recording_units, saturated_share
from rlnb.training.inspecting import curve_names

layers = keras.layers
INPUTS = np.float32([[1], [2], [3]])


def shares(*stack, kernel, inputs=INPUTS):
    model = keras.Sequential([keras.Input(inputs.shape[1:]), *stack])
    model.weights[0].assign(np.reshape(kernel, model.weights[0].shape))
    with recording_units([model]) as units:
        model(inputs)
    assert not any("call" in vars(layer) for layer in model.layers)
    units = [type(x)(*(y if y is None else y.numpy() for y in x)) for x in units]
    return (dead_share(units), saturated_share(units)) if units else None


def test_a_dead_unit_gives_the_same_for_every_observation():
    kernel = [1, -1, -2, 0.5]  # the second and third never rise above 0
    assert shares(layers.Dense(4, "relu"), layers.Dense(2), kernel=kernel) == (0.5, None)
    assert shares(layers.Dense(4), layers.ReLU(), layers.Dropout(0.5), kernel=kernel) == (0.5, None)
    assert shares(layers.Dense(4), layers.LeakyReLU(), kernel=kernel) == (0, None)


def test_a_saturated_unit_is_at_a_limit_whatever_the_activation():
    # tanh(2.7) = 0.991, and tanh(2.6) = 0.989.
    assert shares(layers.Dense(4, "tanh"), kernel=[2.7, -2.7, 2.6, 0.1]) == (0, 0.5)
    own = layers.Lambda(lambda x: tf.clip_by_value(x, 0, 5))
    assert shares(layers.Dense(4), own, kernel=[6, 1, 1, 2]) == (0.25, 0.25)


def test_a_filter_is_dead_only_if_it_is_so_everywhere():
    pictures = np.zeros((2, 3, 3, 1), np.float32)
    pictures[1, 2, 2] = 1
    convolution = layers.Conv2D(2, 1, activation="relu")
    assert shares(convolution, kernel=[1, -1], inputs=pictures) == (0.5, None)


def test_what_prepares_the_input_or_ends_the_model_is_no_unit():
    stack = layers.Activation("tanh"), layers.Dense(2), layers.Softmax()
    assert shares(*stack, kernel=[1, 2]) is None


def test_weight_size_and_td_error_by_hand():
    # Each episode is one step, which pays 3 and is cut off. Q is 2 everywhere.
    env = TensorCounting(length=5, scale=3.0)
    settings = {"learning_rate": 0, "gamma": 0.25, "dueling": False, "health_every": 40}
    agent = small_dqn(env, max_episode_steps=1, **settings)
    assign(agent.network, 0, -1, 0, 2)
    row = train(agent, 40).history.health.iloc[0]
    assert row["td_error"] == pytest.approx(3 + 0.25 * 2 - 2)
    assert row["weight_size"] == pytest.approx(np.sqrt((16 * 1 + 2 * 4) / (16 + 16 + 32 + 2)))
    assert list(row.index) == ["step", "weight_size", "td_error"]  # the observation never varied


def test_a_short_run_has_a_curve_too():
    agent = train(small_dqn(health_every=4000), 4000)
    assert list(agent.history.health["step"]) == [1000, 2000, 4000]
    assert rlnb.A2C(Counting()).config.health_every == rlnb.A2C.Settings.health_every // 5


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_it_changes_no_result_and_falls_on_fixed_steps(loop):
    whole = train(small_dqn(loop=loop, health_every=100), 400)
    assert_identical(whole, train(small_dqn(loop=loop, health_every=None), 400))
    split = small_dqn(loop=loop, health_every=100)
    for steps in 96, 4, 104, 196:
        train(split, steps)
    assert list(whole.history.health["step"]) == [100, 200, 300, 400]
    assert list(whole.history.health) == ["step", "weight_size", "dead_units", "td_error"]
    pd.testing.assert_frame_equal(split.history.health, whole.history.health, check_exact=True)


def test_it_survives_a_fork_a_rewind_and_files(tmp_path):
    agent = train(small_dqn(health_every=100), 250)
    agent.save(tmp_path / "agent.rlnb")
    copies = [agent.fork(), rlnb.load(tmp_path / "agent.rlnb"), agent.rewind(150)]
    assert list(copies[-1].history.health["step"]) == [100]
    expected = train(agent, 400 - agent.steps).history.health
    for copy in copies:
        found = train(copy, 400 - copy.steps).history.health
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    agent.history.to_csv(tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "health.csv"), expected)


def test_the_curves_can_be_drawn_but_are_not_by_default():
    agent = small_dqn(health_every=100)
    assert "dead_units" in curve_names(agent._run)
    assign(agent.network, 0, -1, 0, 0)
    (line,) = train(agent, 200).plot("dead_units").axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), [[100, 1], [200, 1]])
    assert len(agent.plot().axes) == len(agent.panels)
    with pytest.raises(ValueError, match="no curve 'saturated_units'"):
        agent.plot("saturated_units")


ALL = {"weight_size", "dead_units", "saturated_units", "td_error"}
CASES = {
    "PPO": ALL,
    "A3C": ALL,
    "GA3C": ALL,
    "SAC": ALL - {"saturated_units"},
    "QRDQN": ALL - {"saturated_units"},
    "CQL": ALL - {"saturated_units"},
    "IQL": ALL - {"saturated_units"},
    "BehaviorCloning": {"weight_size", "dead_units"},
    "GRPO": ALL - {"td_error"},
    "QLearning": set(),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_agent_has_the_curves_that_it_can(name):
    env, settings = small_case(name)
    agent = getattr(rlnb, name)(env, seed=0, health_every=100, **settings)
    health = train(agent, 300).history.health.set_index("step")
    assert set(health) == CASES[name]
    assert np.isfinite(health.to_numpy()).all()


@pytest.mark.thorough
def test_a_recurrent_agent_with_a_window_repeats_and_keeps_its_training():
    def make(every):
        sizes = {"hidden": 8, "recurrent": 4, "history_sizes": (2, 1, 1), "n_steps": 32}
        return rlnb.A2C("CartPole-v1", seed=0, health_every=every, **sizes)

    agent = train(make(512), 1024)
    assert set(agent.history.health) == {"step", *ALL}
    assert_identical(agent, train(make(None), 1024))
    assert train(train(make(512), 256), 768).history.health.equals(agent.history.health)


@pytest.mark.thorough
def test_a_users_own_model_of_pictures():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.filters = layers.Conv2D(4, 3, bias_initializer="zeros", use_bias=False)
            self.rectify, self.out = layers.ReLU(), layers.Dense(2)

        def call(self, x):
            return self.out(tf.reduce_mean(self.rectify(self.filters(x)), [1, 2]))

    env = Anything(spaces.Box(0, 1, (8, 8, 1)))
    agent = rlnb.DQN(env, model=Model(), learning_starts=20, learning_rate=0, health_every=40)
    agent.model.filters.kernel.assign(np.broadcast_to([1.0, 1, 1, -1], (3, 3, 1, 4)))
    assert list(train(agent, 40).history.health["dead_units"]) == [0.25]


class Bare(rlnb.Agent):
    """Has a network, and tells nothing of its values."""

    rollout_length = 20

    def build(self):
        self.network = rlnb.Network(self, 2)

    def act(self, percept, state, random, explore):
        return tf.argmax(self.network(percept.observation), 1)

    def update(self, rollout, random):
        return {}


@pytest.mark.thorough
def test_a_users_own_algorithm_gets_what_can_be_had():
    class Broken(Bare):
        def appraise(self, percept, state):
            raise NotImplementedError

    bare, broken = (train(cls("CartPole-v1", health_every=40), 80) for cls in (Bare, Broken))
    assert list(bare.history.health) == ["step", "weight_size", "dead_units"]
    assert list(broken.history.health) == ["step", "weight_size"]


@pytest.mark.thorough
def test_a_loop_of_ones_own_and_single_steps_are_measured_too():
    agent = small_dqn(health_every=40)
    for _ in range(10):
        agent.learn_from(agent.collect())
    for _ in range(10):
        agent.step()
    assert list(agent.history.health["step"]) == [40, 80]
