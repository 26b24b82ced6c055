"""The agent starts with exactly the model that it was given, or says why it cannot."""

from pathlib import Path

import numpy as np
import pytest
from helpers import small_dqn
from own_models import adapted, frozen_attention, tanh_actor

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.models.copying import layers_in
from rlnb.models.custom import private_copy

layers = keras.layers
WIDTH = 4
EXAMPLE = tf.zeros([2, WIDTH])
X = np.random.default_rng(0).normal(size=(5, WIDTH)).astype("f4")
FIXTURES = Path(__file__).parents[1] / "fixtures/checkpoint_v2/own_tasks"


class Hundredths(keras.Sequential):
    def call(self, x):
        return super().call(x / 100)


class Residual(keras.Model):
    """It holds its layers in containers, and reaches one through a closure."""

    def __init__(self, inner):
        super().__init__()
        self.parts = {"inner": [inner], "pair": (layers.Dense(WIDTH), 2.0)}
        self.gate = self.add_weight((WIDTH,), "random_normal")
        self.finish = lambda x: self.gate * self.parts["pair"][0](x)

    def call(self, x):
        return x + self.parts["pair"][1] * self.finish(self.parts["inner"][0](x))


class FunctionalSubclass(keras.Model):
    def __init__(self, inner):
        x = keras.Input((WIDTH,))
        super().__init__(x, keras.ops.sin(inner(x)))


def over_tokens(apply):
    x = keras.Input((WIDTH,))
    return keras.Model(x, layers.Flatten()(apply(layers.Reshape((2, 2))(x))))


def random_block(random, depth, made):
    """From WIDTH numbers to as many. It may be one of those that have been `made` before."""

    def inner():
        return random_block(random, depth - 1, made)

    def two_branches():
        x = keras.Input((WIDTH,))
        return keras.Model(x, inner()(x) * inner()(x))

    def shared_with_a_wrapper(x):
        dense = layers.Dense(2)
        return dense(layers.TimeDistributed(dense)(x))

    def changed_afterwards():
        layer = layers.Rescaling(1.0)
        layer.scale = 3.0
        return layer

    leaves = [
        lambda: layers.Dense(WIDTH, "tanh", kernel_regularizer="l2"),
        lambda: adapted(random.normal(size=WIDTH), spread=2),
        lambda: layers.BatchNormalization(moving_mean_initializer="ones"),
        lambda: layers.Dropout(0.3, seed=1),
        lambda: layers.Lambda(lambda x: 2 * x),
        lambda: over_tokens(lambda x: layers.MultiHeadAttention(1, 2)(x, x)),
        lambda: over_tokens(
            layers.Bidirectional(layers.GRU(1, return_sequences=True, unroll=True))
        ),
        lambda: over_tokens(shared_with_a_wrapper),
        changed_afterwards,
    ]
    nests = [
        lambda: keras.Sequential([inner(), layers.PReLU()]),
        lambda: Hundredths([inner()]),
        lambda: Residual(inner()),
        lambda: FunctionalSubclass(inner()),
        two_branches,
    ]
    if made and random.random() < 0.2:
        return made[random.integers(len(made))]
    made.append(random.choice(nests if depth else leaves)())
    return made[-1]


def random_model(seed):
    random, made = np.random.default_rng(seed), []
    x = y = keras.Input((WIDTH,))
    for _ in range(2):
        y = random_block(random, random.integers(1, 3), made)(y)
    model = keras.Model(x, layers.Dense(2)(y))
    model(X)
    for part in *layers_in(model)[1:], *model.trainable_variables:
        if random.random() < 0.15:
            part.trainable = False
    return model


@pytest.mark.parametrize("seed", range(12))
def test_a_copy_of_any_model_is_true_and_independent(seed):
    model = random_model(seed)
    before = model(X).numpy()
    duplicate = private_copy(private_copy(model, EXAMPLE), EXAMPLE)  # as a fork has
    np.testing.assert_allclose(duplicate(X), before, atol=1e-6)
    for ours, theirs in (
        (layers_in(duplicate), layers_in(model)),
        (duplicate.weights, model.weights),
    ):
        assert [(type(x), x.trainable) for x in ours] == [(type(x), x.trainable) for x in theirs]
        assert not {*map(id, ours)} & {*map(id, theirs)}

    first_weights = model.get_weights()
    duplicate.set_weights([w + 1 for w in first_weights])
    np.testing.assert_array_equal(model(X), before)
    duplicate.set_weights(first_weights)
    np.testing.assert_allclose(duplicate(X, training=True), model(X, training=True), atol=1e-5)
    model.set_weights([w + 1 for w in first_weights])
    duplicate.set_weights(first_weights)
    np.testing.assert_allclose(duplicate(X), before, atol=1e-6)


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("kind", ["adapted", "a Sequential's subclass"])
def test_the_agent_starts_with_the_models_own_outputs(kind, built):
    last = layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=1))
    model = keras.Sequential([adapted(50_000), last]) if kind == "adapted" else Hundredths([last])
    if built:
        model(X)
    agent = small_dqn(model=model, eager=True)
    assert model.built == built
    for each in agent, agent.fork():
        np.testing.assert_allclose(each.q_values(X + 50_000), model(X + 50_000), rtol=1e-4)


def test_what_has_no_seed_of_its_own_follows_the_agents():
    def first_values(seed):
        model = keras.Sequential([layers.Dropout(0.5), layers.Dense(2)])
        return [v.numpy().tolist() for v in small_dqn(model=model, seed=seed).model.variables[:2]]

    first, again, other = map(first_values, (1, 1, 2))
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))


def test_the_copy_of_a_fitted_model_can_do_what_any_keras_model_can(tmp_path):
    x = keras.Input((WIDTH,))
    code = layers.Dense(2)(adapted(1.0)(x))
    keras.Model(x, layers.Dense(WIDTH)(code))  # another model that uses the same layers
    model = keras.Model(x, code)
    model.compile("adam", "mse", jit_compile=False)
    model.fit(X, X[:, :2], verbose=0)
    before = model.predict(X, verbose=0)

    duplicate = private_copy(model, EXAMPLE)
    duplicate.layers[-1].bias.assign_add(np.ones(2))
    np.testing.assert_allclose(duplicate.predict(X, verbose=0), before + 1, atol=1e-5)
    duplicate.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(X), before + 1, atol=1e-5)
    duplicate.export(tmp_path / "exported", verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    np.testing.assert_allclose(exported.serve(X), before + 1, atol=1e-5)


OUTSIDE = {}


class Roundabout(keras.Model):
    def __init__(self):
        super().__init__()
        self.last = OUTSIDE["last"] = layers.Dense(2)

    def call(self, x):
        return OUTSIDE["last"](x)


class Traced(Roundabout):
    @tf.function
    def call(self, x):
        return self.last(x)


def stale_normalization():
    model = keras.Sequential([keras.Input((WIDTH,)), adapted(0.0), layers.Dense(2)])
    model.set_weights([w + 1 for w in model.get_weights()])
    return model


@pytest.mark.parametrize(
    ("make", "built", "cause"),
    [
        (Roundabout, False, "through a global variable"),
        (Roundabout, True, "through a global variable"),
        (Traced, True, "Take @tf.function off"),
        (stale_normalization, True, "finalize_state"),
    ],
)
def test_a_model_with_no_true_copy_is_refused_with_the_cause(make, cause, built):
    model = make()
    if built:
        model(X)
    with pytest.raises(TypeError, match=cause):
        small_dqn(model=model)


def test_adapted_statistics_come_from_the_checkpoint(tmp_path):
    def make(first):
        return keras.Sequential([keras.Input((WIDTH,)), first, layers.Dense(2)])

    agent = small_dqn(model=make(adapted(5.0)))
    agent.model.layers[0].adapt(X + 9)
    wanted = agent.model(X)
    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent", model=make(layers.Normalization()))
    for each in agent, agent.fork(), loaded:
        np.testing.assert_allclose(each.q_values(X), wanted, rtol=1e-5)
    np.testing.assert_allclose(wanted, agent.model.layers[1]((X - X.mean(0) - 9) / X.std(0)), 1e-3)


def test_load_refuses_a_model_whose_constants_differ(tmp_path):
    def make(mean):
        return keras.Sequential([layers.Normalization(mean=mean, variance=1), layers.Dense(2)])

    small_dqn(model=make(5)).save(tmp_path / "agent")
    assert rlnb.load(tmp_path / "agent", model=make(5)).steps == 0
    with pytest.raises(ValueError, match="other outputs than the saved agent's"):
        rlnb.load(tmp_path / "agent", model=make(0))


def test_a_checkpoint_of_version_2_acts_as_it_did():
    """Its release thawed the attention, dropped the adapted mean, and applied tanh twice."""
    agent = rlnb.load(FIXTURES / "frozen_attention.rlnb", model=frozen_attention, eager=True)
    assert [v.name for v in agent.model.trainable_variables] == ["bias"]
    for each in agent, agent.fork():
        assert each.q_values([1, 2, 3, 4]) == pytest.approx([4.423585, 3.798458], rel=1e-5)
    agent = rlnb.load(FIXTURES / "tanh_actor.rlnb", model=tanh_actor, eager=True)
    for each in agent, agent.fork():
        assert each.predict([1, 0, 3])[0] == pytest.approx([-1.399730], rel=1e-5)


def test_an_earlier_checkpoint_of_a_sequential_subclass_acts_as_it_did():
    model = Hundredths([keras.Input((4,)), layers.Dense(2)])
    agent = rlnb.load(FIXTURES / "sequential_subclass.rlnb", model=model)
    assert agent.q_values([1.0, 2, 3, 4]) == pytest.approx([-2.8894503, 0.17266536], abs=1e-5)
