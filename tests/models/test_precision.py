"""Keras's mixed precision: layers in 16 bits, and all else in 32."""

import numpy as np
import pytest
from helpers import all_variables, operations, small_case, train, weights

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.models.custom import in_precision

CHOICE = "rlnb/ProbeActionChoice-v0"


def products(agent):
    found = operations(*agent._run.learner.programs.values())
    return {tf.as_dtype(x.attr["T"].type).name for x in found if x.op == "MatMul"}


@pytest.mark.thorough
def test_the_global_policy_is_taken_up_and_stays_with_the_agent(tmp_path):
    settings = {"seed": 0, "hidden": 16, "learning_starts": 50, "learning_rate": 1e-2}
    with in_precision("mixed_float16"):
        agent = train(rlnb.DQN(CHOICE, **settings), 1500)
    plain = train(rlnb.DQN(CHOICE, **settings), 1500)
    assert (products(agent), products(plain)) == ({"float16", "float32"}, {"float32"})
    assert tf.float16 not in {v.dtype for v in all_variables(agent).values()}
    assert agent.evaluate(20).rewards.mean() == plain.evaluate(20).rewards.mean() > 0.9
    agent.save(tmp_path / "agent")
    copies = agent.fork(), rlnb.load(tmp_path / "agent")
    train(agent, 100)
    for copy in copies:
        np.testing.assert_array_equal(weights(train(copy, 100)), weights(agent))
    plain.save(tmp_path / "plain")
    with in_precision("mixed_float16"):
        assert rlnb.load(tmp_path / "plain").config.precision == "float32"


@pytest.mark.thorough
@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_pictures_and_lstms_learn(precision):
    env = rlnb.TwoArmMaze(size=8)
    agent = rlnb.PPO(env, seed=0, precision=precision, n_envs=4, n_steps=8, batch_size=16)
    updates = train(agent, 3000).history.updates
    assert precision.removeprefix("mixed_") in products(agent)
    assert agent.history.updates.depth_loss.iloc[-1] < np.log(8) - 0.3, updates


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["SAC", "A3C", "QLearning", "GRPO"])
def test_other_kinds_of_agent_train(name):
    env, settings = small_case(name)
    model = {"model": rlnb.transformer} if name == "GRPO" else {}
    with in_precision("mixed_float16"), getattr(rlnb, name)(env, seed=0, **settings, **model) as x:
        before = weights(x)
        assert np.isfinite(after := weights(train(x, 1000))).all()
    assert not np.array_equal(before, after)


def scaled_agent(factor):
    """Its loss is `factor` × a float16 layer's only weight."""

    class Scaled(rlnb.DQN):
        def loss(self, batch):
            return factor * tf.reduce_mean(self.network(tf.ones([1, 4]), training=True)[0, 0]), {}

    layer = keras.layers.Dense(2, use_bias=False, kernel_initializer="zeros", dtype="mixed_float16")
    model = keras.Sequential([keras.Input((4,)), layer])
    plain = {"optimizer": "sgd", "learning_rate": 1.0, "max_grad_norm": None}
    return Scaled("CartPole-v1", model=model, seed=0, **plain)


def descend(agent):
    with agent._run.learner.live():
        agent.descent.step(agent.loss, None)
    return float(agent.network.weights[0][0, 0])


def test_a_gradient_too_small_for_float16_is_not_lost():
    assert np.float16(2.0**-27) == 0
    assert descend(scaled_agent(2.0**-27)) == -(2.0**-27)


def test_an_overflow_skips_the_step_and_is_no_divergence():
    agent = scaled_agent(4.0)  # times 2¹⁵ and 2¹⁴, that is past float16's 65,504
    assert [descend(agent) for _ in range(3)] == [0, 0, -4]
    assert (agent.descent.count, agent.descent.diverged) == (1, False)


def test_a_loss_that_is_not_finite_still_stops_training():
    agent = scaled_agent(np.nan)
    assert descend(agent) == 0
    assert agent.descent.diverged


def test_other_policies_are_refused_by_name():
    with in_precision("float16"), pytest.raises(ValueError, match=r"precision.*mixed_float16"):
        rlnb.DQN("CartPole-v1")
