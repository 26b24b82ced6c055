"""Freezing, constraints, regularisers, schedules and the two modes mean what they do in Keras."""

import numpy as np
import pytest
from helpers import assert_identical, small_dqn, train
from optree import tree_map
from own_models import frozen_attention
from own_tasks import two_heads

import rlnb
from rlnb.backend.frameworks import keras, tf

layers, schedules = keras.layers, keras.optimizers.schedules
PPO = {"seed": 0, "n_envs": 2, "n_steps": 8, "batch_size": 8, "n_epochs": 2}


def moved(agent, steps):
    """The paths of the weights that this much training changes."""
    before = agent.model.get_weights()
    pairs = zip(train(agent, steps).model.weights, before, strict=True)
    return {"/".join(w.path.split("/")[-2:]) for w, old in pairs if (w.numpy() != old).any()}


def test_what_is_frozen_stays_at_any_depth():
    agent = small_dqn(model=frozen_attention, eager=True)
    assert moved(agent, 28) == {"head/bias"}
    assert moved(agent.fork(), 8) == {"head/bias"}


def with_encoder(*_):
    encoder = keras.Sequential([layers.Dense(4, name="inner")], name="encoder")
    model = keras.Sequential([keras.Input((4,)), encoder, layers.Dense(2, name="head")])
    encoder.trainable = False
    return model


HEAD, INNER = {"head/kernel", "head/bias"}, {"inner/kernel", "inner/bias"}


def test_a_layer_thawed_in_mid_run_trains_and_stays_thawed(tmp_path):
    agent = small_dqn(model=with_encoder)
    assert moved(agent, 40) == HEAD
    agent.model.get_layer("encoder").trainable = True
    agent.save(tmp_path / "agent")
    copies = agent.fork(), rlnb.load(tmp_path / "agent", model=with_encoder)
    assert moved(agent, 40) == HEAD | INNER
    for copy in copies:
        assert_identical(train(copy, 40), agent)
    assert moved(agent.rewind(28), 8) == HEAD


@pytest.mark.thorough
def test_freezing_in_a_callback_and_in_the_model_given_to_load(tmp_path):
    small = {"seed": 0, "n_envs": 1, "n_steps": 4, "hidden": 2, "eager": True}
    agent = train(rlnb.REINFORCE("CartPole-v1", update_every=2, callback_every=1, **small), 8)
    train(agent, 4, callback=lambda x: setattr(x.model.get_layer("policy"), "trainable", False))
    changed = moved(agent, 8)
    assert "value/bias" in changed
    assert "policy/bias" not in changed

    small_dqn(model=with_encoder, eager=True).save(tmp_path / "agent")
    model = with_encoder()
    model.get_layer("head").bias.trainable = False
    assert moved(rlnb.load(tmp_path / "agent", model=model), 28) == {"head/kernel"}


def test_constraints_are_applied_after_each_step():
    def norms(limit):
        last = layers.Dense(2, kernel_constraint=keras.constraints.MaxNorm(limit))
        agent = train(small_dqn(model=keras.Sequential([last])), 40)
        return np.linalg.norm(agent.model.layers[0].kernel, axis=0)

    assert norms(0.01) == pytest.approx([0.01] * 2, rel=0.05)
    assert norms(0.1) == pytest.approx([0.1] * 2, rel=0.05)  # it does not take the first's program


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("cls", "settings", "steps"), [(rlnb.A2C, {}, 1), (rlnb.GA3C, {"v_trace": False}, 5)]
)
def test_a_regulariser_has_the_same_weight_beside_a_summed_loss(cls, settings, steps):
    def loss(l2):
        model = two_heads()
        model.set_weights([np.full_like(w, 0.5) for w in model.get_weights()])
        model.layers[1].kernel.regularizer = keras.regularizers.L2(l2)
        agent = cls("CartPole-v1", model=model, seed=0, eager=True, **settings)
        with agent, agent._run.learner.live():
            return float(agent.descent.gradient(agent.loss, agent.experience(rollout))[1]["loss"])

    source = rlnb.A2C("CartPole-v1", seed=0, n_envs=1, n_steps=5, eager=True)
    rollout = tree_map(tf.constant, source.collect())
    assert loss(1.0) - loss(0.0) == pytest.approx(steps * 8 * 0.5**2, rel=1e-3)


def test_a_keras_schedule_counts_updates_and_is_saved(tmp_path):
    schedule = schedules.ExponentialDecay(1e-3, 10, 0.5)
    agent = train(small_dqn(learning_rate=schedule, gradient_steps=1, log_every=4), 60)
    agent.save(tmp_path / "agent")
    rates = train(agent, 60).history.updates["learning_rate"]
    np.testing.assert_allclose(rates, 1e-3 * 0.5 ** (np.arange(26) / 10), rtol=1e-5)
    assert_identical(train(rlnb.load(tmp_path / "agent"), 60), agent)
    agent.set(learning_rate=schedules.ExponentialDecay(1e-3, 26, 0.5))
    assert train(agent, 4).history.updates["learning_rate"].iloc[-1] == pytest.approx(5e-4)


def test_a_schedule_of_ones_own(tmp_path):
    class Warming(schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1e-4 * tf.cast(step, tf.float32)

    agent = train(small_dqn(learning_rate=Warming(), eager=True, log_every=4), 28)
    assert agent.history.updates["learning_rate"].tolist() == pytest.approx([0, 1e-4, 2e-4])
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="its own Warming"):
        rlnb.load(tmp_path / "agent")
    loaded = train(rlnb.load(tmp_path / "agent", learning_rate=Warming()), 4)
    assert loaded.history.updates["learning_rate"].iloc[-1] == pytest.approx(3e-4)


def test_a_keras_schedule_is_refused_where_there_are_no_updates_to_count():
    schedule = schedules.ExponentialDecay(0.5, 10, 0.5)
    with pytest.raises(ValueError, match="only for learning_rate"):
        small_dqn(epsilon=schedule)

    class Direct(rlnb.DQN):
        def update(self, rollout, random):
            return {"change": tf.ones([]) * self.config.learning_rate}

    with pytest.raises(TypeError, match="only a Descent can follow"):
        train(small_dqn(cls=Direct, learning_rate=schedule), 4)


def with_two_modes(space, actions):
    x = keras.Input(space.shape)
    y = layers.Dropout(0.5)(layers.BatchNormalization(momentum=0.5, name="bn")(x))
    return keras.Model(x, [layers.Dense(int(actions.n))(y), layers.Dense(1)(y)])


def test_ppo_learns_with_the_policy_that_acted():
    agent = rlnb.PPO("CartPole-v1", model=with_two_modes, learning_rate=0, **PPO)
    rollout = agent.collect()
    figures = agent.learn_from(rollout)
    assert (figures["approx_kl"], figures["clip_fraction"]) == pytest.approx((0, 0), abs=1e-6)
    wanted = 0.75 * rollout.observation.mean((0, 1))  # two epochs at a momentum of a half
    np.testing.assert_allclose(agent.model.get_layer("bn").moving_mean, wanted, atol=1e-6)


@pytest.mark.thorough
def test_padding_is_no_part_of_a_batchs_statistics():
    agent = rlnb.REINFORCE("CartPole-v1", model=with_two_modes, seed=0, n_envs=1, eager=True)
    rollout = agent.collect()
    assert rollout.valid.mean() < 0.5
    agent.learn_from(rollout._replace(observation=7 * np.ones(4) * rollout.valid[..., None]))
    np.testing.assert_allclose(agent.model.get_layer("bn").moving_mean, 3.5, rtol=1e-5)


@pytest.mark.thorough
def test_a3c_keeps_the_statistics_until_their_layer_is_frozen():
    with rlnb.A3C("CartPole-v1", model=with_two_modes, seed=0, n_workers=1) as agent:
        assert {"bn/moving_mean", "bn/gamma"} < moved(agent, 40)
        agent.model.get_layer("bn").trainable = False
        assert {path.split("/")[1] for path in moved(agent, 40)} == {"kernel", "bias"}


def test_noise_that_would_never_change_is_refused():
    class Noisy(keras.Layer):
        def call(self, x):
            return x + keras.random.normal(keras.ops.shape(x))

    with pytest.raises(ValueError, match="SeedGenerator"):
        train(small_dqn(model=keras.Sequential([Noisy(), layers.Dense(2)]), eager=True), 24)


def test_a_policy_that_is_not_trained_keeps_its_statistics():
    task = rlnb.Sorting(2, 3)

    def model(space, actions):
        return keras.Sequential([layers.BatchNormalization(), layers.Dense(int(actions.n))])

    agent = rlnb.RewardModel(task, model=model, seed=0, n_envs=2, eager=True)
    assert not moved(agent, 4)
