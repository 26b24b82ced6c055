"""Keras models that an algorithm holds itself, and hands to a `Descent`."""

import numpy as np
import pytest
from helpers import assert_identical, run_python, small_dqn, train

import rlnb
from rlnb.backend.frameworks import keras, tf

layers = keras.layers
X = np.random.default_rng(0).normal(size=(6, 4)).astype("f4")


def sequential():
    """Without an Input, so it has no weights yet."""
    return keras.Sequential([layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.3)])


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.encode = layers.Dense(3, "tanh")
        self.noise = layers.Dropout(0.3)

    def build(self, shape):
        self.decode = layers.Dense(shape[-1])

    def call(self, x, training=False):
        return self.decode(self.noise(self.encode(x), training=training))


class WithDynamics(rlnb.DQN):
    make = staticmethod(sequential)

    def build(self):
        super().build()
        self.dynamics = self.make()
        self.dynamics_descent = rlnb.Descent(self, self.dynamics)

    def dynamics_loss(self, batch):
        predicted = self.dynamics(batch.observation, training=True)
        return tf.reduce_mean((predicted[:, :3] - batch.next_observation[:, :3]) ** 2)

    def update(self, rollout, random):
        figures = super().update(rollout, random)
        return figures | self.dynamics_descent.step(self.dynamics_loss, rollout.transitions())


class WithSubclassed(WithDynamics):
    make = Subclassed


class Given(WithDynamics):
    def __init__(self, env, dynamics=None, **settings):
        self.dynamics = dynamics or sequential()
        super().__init__(env, **settings)

    def make(self):
        return self.dynamics


def values(model):
    return np.concatenate([w.ravel() for w in model.get_weights()])


def two_models():
    """They share a layer. The second has two inputs and two outputs."""
    start = keras.initializers.GlorotUniform(0)
    shared = layers.Dense(3, kernel_initializer=start, kernel_regularizer="l2")
    last = layers.Dense(
        2,
        kernel_initializer=start,
        activity_regularizer="l1",
        kernel_constraint=keras.constraints.MinMaxNorm(0, 0.1, rate=0.5),
    )
    a, b, c = (keras.Input((4,)) for _ in range(3))
    joined = layers.BatchNormalization()(shared(b) * shared(c))
    return keras.Model(a, shared(a)), keras.Model([b, c], [last(joined), joined])


def joint_loss(encoder, pair):
    first, second = pair([X, 2 * X], training=True)
    return tf.reduce_mean(encoder(X) ** 2) + tf.reduce_mean((first - 1) ** 2 + second[:, 1:] ** 3)


class Joint(rlnb.A2C):
    models = staticmethod(two_models)

    def build(self):
        self.encoder, self.pair = self.models()
        self.descent = rlnb.Descent(self, self.encoder, self.pair)

    def act(self, percept, state, random, explore):
        return tf.argmax(self.encoder(percept.observation)[:, :2], axis=1)

    def update(self, rollout, random):
        return self.descent.step(lambda: joint_loss(self.encoder, self.pair))


class AsynchronousJoint(Joint, rlnb.A3C):
    Settings = rlnb.A3C.Settings


def joint(cls=Joint, **settings):
    usual = {"n_envs": 1, "n_steps": 2, "max_grad_norm": None, "optimizer": "sgd"}
    return cls("CartPole-v1", seed=0, learning_rate=0.1, **usual | settings)


def assert_as_keras(agent):
    encoder, pair = two_models()
    optimizer = keras.optimizers.SGD(0.1)
    assert int(agent.descent.count) >= 3
    for _ in range(int(agent.descent.count)):
        with tf.GradientTape() as tape:
            loss = joint_loss(encoder, pair) + sum(pair.losses)  # which has the shared layer's
        optimizer.apply(tape.gradient(loss, pair.trainable_weights), pair.trainable_weights)
    np.testing.assert_allclose(values(agent.pair), values(pair), rtol=1e-4, atol=1e-6)
    assert agent.encoder.layers[1] is agent.pair.layers[2]


WAYS = {
    "compiled": {},
    "hosted": {"loop": "hosted"},
    "asynchronous": {"cls": AsynchronousJoint, "n_workers": 1},
    "eager": {"eager": True},
    "keras_optimizer": {"optimizer": keras.optimizers.SGD()},
}


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("way", WAYS)
def test_shared_layers_penalties_constraints_and_statistics_are_as_in_keras(way):
    with joint(**WAYS[way]) as agent:
        assert_as_keras(train(agent, 8))


@pytest.mark.thorough
def test_stepping_predicting_and_exporting(tmp_path):
    agent = joint()
    steps = [agent.step() for _ in range(3)]
    assert_as_keras(agent)
    kinds = [label.split()[1] for label in steps[0].gradient_norms.index]
    assert kinds == ["Dense", "BatchNormalization", "Dense"]
    best = np.argmax(agent.encoder(X)[:, :2], axis=1)
    np.testing.assert_array_equal(agent.predict(X)[0], best)
    agent.export(tmp_path / "policy.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "policy.keras")(X), best)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [WithDynamics, WithSubclassed, Given])
def test_it_is_built_trained_forked_rewound_and_saved(cls, tmp_path):
    agent = small_dqn(cls=cls)
    first = values(agent.dynamics)
    earlier = train(agent, 40).fork()
    agent.save(tmp_path / "agent")
    assert (values(agent.dynamics) != first).mean() > 0.5
    train(agent, 40)
    assert (values(agent.dynamics) != values(earlier.dynamics)).mean() > 0.5
    assert_identical(agent.rewind(40), earlier)
    assert_identical(train(earlier, 40), agent)
    assert_identical(train(rlnb.load(tmp_path / "agent", cls=cls), 40), agent)


@pytest.mark.thorough
def test_it_resumes_in_another_process(tmp_path):
    agent = train(small_dqn(cls=WithSubclassed), 40)
    agent.save(tmp_path / "half")
    result = run_python(f"""
        from models.test_plain_models import WithSubclassed, rlnb
        agent = rlnb.load({str(tmp_path / "half")!r}, cls=WithSubclassed)
        agent.learn(40, display=False).save({str(tmp_path / "whole")!r})
    """)
    assert result.returncode == 0, result.stderr
    assert_identical(rlnb.load(tmp_path / "whole", cls=WithSubclassed), train(agent, 40))


@pytest.mark.thorough
def test_models_from_outside_are_copied_and_still_share_their_layers():
    mine = two_models()
    before = values(mine[1])

    class Outside(Joint):
        def models(self):
            return mine

    agent = train(joint(Outside), 6)
    fork = train(agent.fork(), 2)
    assert_as_keras(agent)
    assert_as_keras(fork)
    np.testing.assert_array_equal(values(mine[1]), before)

    class Bypassing(Outside):
        def update(self, rollout, random):
            return self.descent.step(lambda: joint_loss(mine[0], self.pair))

    with pytest.raises(ValueError, match="trains a copy"):
        train(joint(Bypassing), 2)


@pytest.mark.thorough
def test_a_second_critic_with_a_target_that_nothing_has_called(tmp_path):
    class TwoCritics(rlnb.DQN):
        def build(self):
            super().build()
            self.critics = {name: keras.Sequential([layers.Dense(2)]) for name in ("new", "old")}
            self.descent = rlnb.Descent(self, self.network, self.critics["new"])

        def loss(self, batch):
            loss, _ = super().loss(batch)
            target = batch.reward[:, None] + 0.5 * self.critics["old"](batch.next_observation)
            return loss + tf.reduce_mean((self.critics["new"](batch.observation) - target) ** 2)

        def update(self, rollout, random):
            for new, old in zip(*(x.weights for x in self.critics.values()), strict=False):
                old.assign(0.9 * old + 0.1 * new)
            return super().update(rollout, random)

    agent = small_dqn(cls=TwoCritics, optimizer=keras.optimizers.AdamW(0.01))
    first = values(agent.critics["old"])
    train(agent, 40).save(tmp_path / "agent")
    assert (values(agent.critics["old"]) != first).all()
    assert_identical(train(rlnb.load(tmp_path / "agent", cls=TwoCritics), 8), train(agent, 8))


@pytest.mark.thorough
def test_freezing_and_adapting_carry_over_to_a_fork():
    given = keras.Sequential([keras.Input((4,)), layers.Normalization(), *sequential().layers])
    agent = train(small_dqn(cls=Given, dynamics=given), 8)
    agent.dynamics.layers[0].adapt(50 + X)
    agent.dynamics.layers[1].trainable = False
    frozen, rest = (values(layer) for layer in agent.dynamics.layers[1:3])
    fork = agent.fork()
    assert_identical(train(fork, 8), train(agent, 8))
    np.testing.assert_array_equal(values(fork.dynamics.layers[1]), frozen)
    assert (values(fork.dynamics.layers[2]) != rest).all()
    np.testing.assert_allclose(fork.dynamics.layers[0](50 + X).numpy().mean(), 0, atol=1e-4)


@pytest.mark.thorough
def test_a_loss_that_diverges_leaves_the_statistics_finite():
    class Poisoned(WithDynamics):
        def dynamics_loss(self, batch):
            return super().dynamics_loss(batch._replace(observation=batch.observation * np.nan))

    agent = small_dqn(cls=Poisoned)
    before = values(agent.dynamics)
    with pytest.raises(FloatingPointError):
        train(agent, 8)
    np.testing.assert_array_equal(values(agent.dynamics), before)


def test_a_model_that_could_not_be_saved_or_built_is_refused():
    class NotKept(Joint):
        def build(self):
            self.descent = rlnb.Descent(self, two_models()[0])

    class NeverCalled(Joint):
        def build(self):
            super().build()
            self.idle = sequential()
            self.descent = rlnb.Descent(self, self.idle)

        def update(self, rollout, random):
            return {}

    with pytest.raises(ValueError, match="in an attribute"):
        joint(NotKept)
    with pytest.raises(ValueError, match="no weights"):
        joint(NeverCalled)
