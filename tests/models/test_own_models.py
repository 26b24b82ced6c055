import random

import numpy as np
import pytest
from helpers import LOOPS, assert_identical, small_dqn, train, weights
from own_tasks import two_heads

import rlnb
from rlnb.backend.frameworks import keras
from rlnb.models.custom import call_with

layers = keras.layers


def stochastic(observation_space, action_space):
    middle = [layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((4,)), *middle, layers.Dense(action_space.n)])


class Subclassed(keras.Model):
    def __init__(self, width, **keywords):
        super().__init__(**keywords)
        self.first, self.last = layers.Dense(width, "tanh"), layers.Dense(2)

    def call(self, x):
        return self.last(self.first(x))


def functional():
    x = keras.Input((4,))
    hidden = layers.Dense(8, activation=lambda y: y * y)(layers.Lambda(lambda y: 2 * y)(x))
    return keras.Model(x, layers.Dense(2)(keras.ops.tanh(hidden)))


@pytest.mark.quick_cases("functional")
@pytest.mark.parametrize(
    "make", [functional, lambda: Subclassed(8), lambda: keras.Sequential([layers.Dense(2)])]
)
def test_a_model_is_copied_and_never_trained_in_place(make):
    model, x = make(), np.ones((1, 4), "f4")
    before = model(x).numpy()
    agent = small_dqn(model=model)
    np.testing.assert_allclose(agent.q_values(x), before, atol=1e-5)
    assert not np.allclose(train(agent, 100).fork().q_values(x), before)
    np.testing.assert_array_equal(model(x), before)


def test_training_reaches_the_layers_of_a_model_that_does_not_pass_it_on():
    model, x = Subclassed(8), np.ones((3, 4), "f4")
    model.first = layers.BatchNormalization(momentum=0.5)
    model(x)
    for training, mean in (False, 0.0), (True, 0.5):
        _, _, new_mean, *_ = call_with(model, model.variables, x, training).values[-4:]
        np.testing.assert_allclose(new_mean, np.full(4, mean))
    assert not model.first.moving_mean.numpy().any()


def test_a_function_runs_under_the_seed_and_leaves_global_streams_alone():
    state = random.getstate()
    first, again, other = (weights(small_dqn(model=stochastic, seed=seed)) for seed in (1, 1, 2))
    assert random.getstate() == state
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_dropout_and_batch_normalization(loop, tmp_path):
    agent = train(small_dqn(model=stochastic, loop=loop), 200)
    assert agent.model.layers[1].moving_mean.numpy().any()
    assert agent.model.layers[2].seed_generator.state.numpy()[1] == 46  # a new mask each update
    np.testing.assert_array_equal(agent.q_values(np.ones(4)), agent.q_values(np.ones(4)))
    if loop == "compiled":
        agent.save(tmp_path / "agent")
        assert_identical(
            train(rlnb.load(tmp_path / "agent", model=stochastic), 100), train(agent, 100)
        )


@pytest.mark.thorough
def test_regularisers_count_and_frozen_layers_stay():
    frozen, last = (
        layers.Dense(8, trainable=False),
        layers.Dense(2, kernel_regularizer=keras.regularizers.L2(1e3)),
    )
    model = keras.Sequential([keras.Input((4,)), frozen, last])
    agent = train(small_dqn(model=model, learning_rate=0.01), 1000)
    np.testing.assert_array_equal(agent.model.layers[0].kernel, frozen.kernel)
    assert np.abs(agent.model.layers[1].kernel).max() < 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: keras.Sequential([keras.Input((4,)), layers.Dense(3)]),
            r"\(None, 2\).*\(None, 3\)",
        ),
        (lambda: keras.Sequential([keras.Input((5,)), layers.Dense(2)]), r"shape \(None, 4\)"),
        (lambda: "MlpPolicy", "must be a keras.Model"),
    ],
)
def test_a_model_that_does_not_fit(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small_dqn(model=make())


@pytest.mark.parametrize("last", ["activation", "layer"])
def test_a_policy_that_ends_in_softmax_gives_probabilities(last):
    model = two_heads("softmax" if last == "activation" else None)
    if last == "layer":
        model = keras.Model(model.input, [keras.layers.Softmax()(model.output[0]), model.output[1]])
    observation = np.float32([[3, -2, 1, 4]])
    found = rlnb.A2C("CartPole-v1", model=model, eager=True).action_probabilities(observation)
    np.testing.assert_allclose(found, model(observation)[0], rtol=1e-5)


def test_softmax_is_refused_where_it_cannot_be_probabilities():
    with pytest.raises(ValueError, match="Q-values ends in softmax"):
        small_dqn(model=keras.Sequential([keras.layers.Dense(2, "softmax")]))


def test_a_layer_shared_between_nested_models_stays_one(tmp_path):
    def make(*_):
        shared, x = keras.layers.Dense(4), keras.Input((4,))
        towers = [keras.Sequential([shared, keras.layers.Dense(1)]) for _ in range(2)]
        return keras.Model(x, keras.layers.Concatenate()([tower(x) for tower in towers]))

    agent = train(small_dqn(model=make()), 60)
    agent.save(tmp_path / "agent")
    for other in agent, agent.fork(), rlnb.load(tmp_path / "agent", model=make):
        first, second = (x for x in other.model.layers if isinstance(x, keras.Sequential))
        assert first.layers[0] is second.layers[0]
        np.testing.assert_array_equal(other.q_values([1] * 4), agent.q_values([1] * 4))
