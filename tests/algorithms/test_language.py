"""The sorting task, the transformer, and the four ways of learning from whole answers."""

import math

import numpy as np
import pytest
from gymnasium import spaces
from helpers import LOOPS, Anything, assign, train
from own_tasks import Thermostat

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.maths.random import Random

COPY = rlnb.Sorting(1, 2)  # its text is the prompt, "=" and the answer
PLAIN = {"seed": 0, "hidden": (), "eager": True}


def test_sortings_rules():
    task = rlnb.Sorting(3, 4)
    text, paid = tf.constant([[3, 0, 3, 4, 5, 5, 5]] * 2, tf.int64), []
    for digits in [0, 3], [3, 0], [3, 3]:
        text, reward, ended = task.step(text, tf.constant(digits, tf.int64), Random(0))
        paid.append([*reward.numpy(), *ended.numpy()])
    assert np.ravel(paid) == pytest.approx([0] * 8 + [1, 1 / 3, 1, 1])
    assert task.text(text[0]) == "3 0 3 = 0 3 3"
    careful = task.demonstrations(20, lazy=0, slips=0)
    assert careful["reward"].tolist() == [0, 0, 1] * 20


def test_the_transformer_reads_no_further_than_the_text():
    def model(length):
        return rlnb.transformer(spaces.MultiDiscrete([4] * length), spaces.Discrete(2))

    short, long, random = model(3), model(5), np.random.default_rng(0)
    weights = [random.normal(size=w.shape) for w in long.get_weights()]
    long.set_weights(weights)
    short.set_weights([weights[0], weights[1][:3], *weights[2:]])

    def logits(model, *tokens):
        return model(np.eye(4)[[*tokens]].reshape(1, -1))[0].numpy()

    assert logits(long, 0, 1, 2, 3, 3) == pytest.approx(logits(short, 0, 1, 2), abs=1e-4)
    assert logits(short, 1, 0, 2) != pytest.approx(logits(short, 0, 1, 2), abs=1e-4)
    with pytest.raises(ValueError, match="a row of tokens"):
        rlnb.PPO("CartPole-v1", model=rlnb.transformer)


def constant(network, bias):
    """Its logits become these."""
    assign(network, *(bias if w.shape == (2,) else 0 for w in network.weights))


def answers(agent, actions, rewards):
    """A rollout in which each episode is one of these actions."""
    rollout = agent.collect()._replace(action=np.array([actions]), reward=np.float32([rewards]))
    return tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), rollout)


def test_the_reward_models_loss_by_hand():
    agent = rlnb.RewardModel(COPY, n_envs=6, **PLAIN)
    agent.scorer.model.set_weights([np.eye(12)[:, 9:10], np.zeros(1)])  # 1 for the answer "1"
    texts = tf.constant([[[0, 2, x] for x in (1, 0, 1, 0, 1, 0)]], tf.int64)
    rollout = answers(agent, [0] * 6, [1, 0, 0, 1, 1, 1])._replace(next_observation=texts)
    loss, figures = agent.loss(rollout)  # it is right by 1, wrong by 1, and the last is a tie
    assert np.array([loss, figures["agreement"]]) == pytest.approx([(0.313262 + 1.313262) / 2, 0.5])


def test_dpos_loss_by_hand():
    agent = rlnb.DPO(COPY, n_envs=2, kl_coef=0.5, **PLAIN)
    constant(agent.network, [math.log(4), 0]), constant(agent.reference, [0, 0])
    # The scores are ½ log(0.2 / 0.5) and ½ log(0.8 / 0.5), so the second leads by log 2.
    assert agent.loss(answers(agent, [1, 0], [0, 1]))[0].numpy() == pytest.approx(math.log(1.5))


def test_grpos_advantages_and_loss_by_hand():
    agent = rlnb.GRPO(COPY, n_envs=4, group_size=2, kl_coef=2.0, **PLAIN)
    advantages = agent.advantages(tf.constant([1.0, 5, 7, 7]))
    assert advantages.numpy() == pytest.approx([-1, 1, 0, 0], abs=1e-4)
    constant(agent.network, [math.log(4), 0])
    half = tf.math.log([[0.5] * 4])
    loss, _ = agent.loss(answers(agent, [1, 0, 0, 0], [0] * 4), advantages, half, half)
    # The ratios are 0.4 and 1.6, which are clipped to 0.8 and 1.2.
    kl = (2.5 + math.log(0.4) - 1) + 3 * (0.625 + math.log(1.6) - 1)
    assert loss.numpy() == pytest.approx((0.8 - 1.2 + 2 * kl) / 4, abs=1e-4)


@pytest.mark.thorough
def test_rlhf_pays_the_judges_score_less_the_penalty_and_reports_the_true_reward():
    judge = keras.Sequential([keras.Input((12,)), keras.layers.Dense(1)])
    judge.set_weights([np.zeros((12, 1)), np.array([7.0])])
    agent = rlnb.RLHF(COPY, reward_model=judge, kl_coef=0.5, n_envs=8, n_steps=1, **PLAIN)
    constant(agent.network, [math.log(4), 0]), constant(agent.reference, [0, 0])
    step = agent.step()
    exact = 7 - 0.5 * np.log(np.where(step.rollout.action[0], 0.4, 1.6))
    assert step.notes["penalized"] == pytest.approx(exact)
    assert step.figures["learned_reward"] == 7
    assert set(agent.history.episodes.reward) == {0, 1}


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_a_groups_episodes_start_alike_and_those_of_other_groups_do_not(loop):
    agent = rlnb.GRPO(
        "CartPole-v1", n_envs=6, group_size=3, max_episode_steps=3, loop=loop, **PLAIN
    )
    starts = np.concatenate([agent.collect().observation[0] for _ in range(3)]).reshape(6, 3, 4)
    assert (starts == starts[:, :1]).all()
    assert len(np.unique(starts[:, 0], axis=0)) == 6


@pytest.mark.thorough
def test_groups_of_a_users_own_task_start_alike():
    agent = rlnb.DPO(lambda: Anything(spaces.Box(0, 1, (1,))), n_envs=4, **PLAIN)
    a, b, c, d = agent.collect().observation[0].ravel()
    assert a == b != c == d


def test_groups_must_fill_the_environments():
    with pytest.raises(ValueError, match=r"n_envs.*6|6.*n_envs"):
        rlnb.GRPO(Thermostat, n_envs=6, group_size=4)


@pytest.mark.long
def test_without_the_kl_penalty_the_learned_reward_rises_and_the_true_one_falls():
    task, data = "rlnb/Sorting-v0", rlnb.ReplayMemory.from_arrays(**rlnb.Sorting().demonstrations())
    writer = train(rlnb.BehaviorCloning(task, data=data, model=rlnb.transformer, seed=0))
    judge = train(rlnb.RewardModel(task, model=writer.model, seed=0))
    agent = train(rlnb.RLHF(task, model=writer.model, reward_model=judge, seed=0))
    hacker = train(agent.fork(kl_coef=0), 60_000)
    first, held, free = (x.evaluate(500, deterministic=False).mean for x in (writer, agent, hacker))
    assert held > first + 0.1 > free + 0.1
    learned = [x.history.updates.learned_reward.tail(10).mean() for x in (agent, hacker)]
    assert learned[1] > learned[0] + 0.5
