"""What users of Stable-Baselines3 paste in."""

import numpy as np
import pytest
from helpers import assert_identical, small_dqn, train, weights
from optree import tree_map

import rlnb
from rlnb.runtime.backend import tf

PPO = {"seed": 0, "n_envs": 2, "n_steps": 16, "batch_size": 8, "n_epochs": 3, "hidden": 8}


def test_tau_moves_the_target_part_of_the_way():
    agent = train(small_dqn(learning_rate=0.01, tau=0.25, target_update_interval=4), 40)
    before = np.concatenate([w.numpy().ravel() for w in agent.target_network.weights])
    train(agent, 4)
    after = np.concatenate([w.numpy().ravel() for w in agent.target_network.weights])
    assert abs(weights(agent) - before).max() > 0.01
    np.testing.assert_allclose(after, 0.75 * before + 0.25 * weights(agent), atol=1e-6)


def test_gradient_steps_of_minus_one_is_one_for_each_step():
    agent = train(small_dqn(gradient_steps=-1, n_envs=2, train_freq=(3, "step")), 60)
    assert agent.step().updates == 6


@pytest.mark.parametrize("eager", [False, True])
def test_target_kl_ends_an_update_early(eager):
    agent = rlnb.PPO("CartPole-v1", learning_rate=0.01, eager=eager, **PPO)
    assert agent.step().updates == 12
    agent.set(target_kl=1e-9)  # the first minibatch has not moved yet, and the second has
    step = agent.step()
    assert step.updates == 2
    assert step.figures["learning_rate"] == pytest.approx(0.01)


def test_clip_range_vf_stops_the_push_on_the_value():
    agent = rlnb.PPO("CartPole-v1", clip_range_vf=0.5, eager=True, **PPO)
    rollout = tree_map(tf.constant, agent.collect())
    with agent._run.learner.live():
        batch = agent.experience(rollout)
        # V has gone up by 2 since, which counts as 0.5, and the returns are 3 above the old V.
        batch = batch._replace(old_value=batch.old_value - 2, returns=batch.old_value + 1)
        assert float(agent.loss(batch)[1]["value_loss"]) == pytest.approx(2.5**2)


def test_policy_kwargs():
    class ReLU:
        pass

    def widths(agent):
        return sorted(layer.units for layer in agent.model.layers[1:])

    assert widths(rlnb.DQN("CartPole-v1", policy_kwargs={"net_arch": [5, 7]})) == [2, 5, 7]
    keywords = {"net_arch": {"pi": [5], "vf": [7, 9]}, "activation_fn": ReLU}
    agent = rlnb.PPO("CartPole-v1", policy_kwargs=keywords)
    assert (widths(agent), agent.config.activation) == ([1, 2, 5, 7, 9], "relu")


def test_a_function_gets_the_progress_that_remains_in_this_call_of_learn():
    agent = small_dqn(learning_rate=lambda left: 0.01 * left**2, log_every=4)
    updates = train(agent, 200).history.updates
    left = 1 - (updates["step"] - 4) / 200  # at the start of each iteration
    np.testing.assert_allclose(updates["learning_rate"], 0.01 * left**2, rtol=1e-4)
    assert train(agent, 200).history.updates["learning_rate"][len(updates)] == pytest.approx(0.0025)


def test_with_a_budget_it_spans_that_and_is_saved(tmp_path):
    def make():
        return small_dqn(learning_rate=lambda left: 0.01 * left**2, budget=200)

    train(make(), 100).save(tmp_path / "agent")
    assert_identical(train(rlnb.DQN.load(tmp_path / "agent"), 100), train(make(), 200))


def test_load_is_for_the_class(tmp_path):
    (agent := small_dqn()).save(path := tmp_path / "agent")
    assert rlnb.DQN.load(path, "CartPole-v1", gamma=0.5).config.gamma == 0.5
    with pytest.raises(TypeError, match=r"Write agent = rlnb.DQN.load\(path\)"):
        agent.load(path)
    with pytest.raises(TypeError, match="The file holds a DQN"):
        rlnb.PPO.load(path)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: rlnb.PPO("MlpPolicy", "CartPole-v1"), r"write rlnb.PPO\(env\)"),
        (lambda: rlnb.PPO("MlpPolicy", env="CartPole-v1"), r"write rlnb.PPO\(env\)"),
        (lambda: rlnb.PPO("CartPole-v1", verbose=1), "write print_every="),
        (lambda: rlnb.A2C("CartPole-v1", use_rms_prop=True), "optimizer='rmsprop'"),
        (lambda: small_dqn(n_steps=3), "write td_steps="),
        (lambda: small_dqn(exploration_fraction=0.1), "write epsilon=rlnb.linear"),
        (lambda: small_dqn(train_freq=(1, "episode")), "counts steps"),
        (lambda: small_dqn(policy_kwargs={"net_arch": [4]}), "leave one out"),
        (lambda: small_dqn(policy_kwargs={"optimizer_class": 0}), "write optimizer="),
        (lambda: small_dqn(learning_rate=lambda: 0), "share of training that remains"),
        (lambda: small_dqn(learning_rate=lambda left: left - 0.5), "Each value of learning_rate"),
        (lambda: small_dqn().learn(total_timesteps=10), r"write learn\(100_000\)"),
        (lambda: small_dqn().learn(10, step=1), "unexpected keyword argument 'step'"),
    ],
)
def test_anything_else_says_what_to_write(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()
