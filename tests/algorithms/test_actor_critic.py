import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import (
    LOOPS,
    TAXI,
    Anything,
    Counting,
    TensorCounting,
    assert_identical,
    train,
    weights,
)
from optree import tree_map

import rlnb
from rlnb.backend.compiler.program import pad_rows
from rlnb.backend.frameworks import keras, tf
from rlnb.memory.rollout import Experience
from rlnb.training.loops.collectors import HostedCollector
from rlnb.training.loops.ga3c import join_rollouts
from rlnb.training.loops.gradients import compute_gradient
from rlnb.training.loops.policy import HostedPolicy, fetch, policy_variables

SMALL = {
    "hidden": 8,
    "n_envs": 2,
    "n_steps": 8,
    "log_every": 1,
    "normalize_observations": True,
    "normalize_rewards": True,
}


def small(cls, env="CartPole-v1", **settings):
    extra = {"batch_size": 6, "n_epochs": 2} if issubclass(cls, rlnb.PPO) else {}
    return cls(env, seed=0, **SMALL | extra | settings)


def rollouts(agent, count, env):
    """Real rollouts of a policy that does not change."""
    collector, policy = (
        HostedCollector(agent._run.learner, agent._run.task.sibling(env).open(2), 0),
        HostedPolicy(agent._run.learner, 2),
    )
    policy.bind(fetch(policy_variables(agent._run.learner)))
    return [collector.collect(policy, lambda: False, {}) for _ in range(count)]


def tensors(nest):
    return tree_map(tf.constant, nest)


def test_the_loss_by_hand():
    x = keras.Input((1,))
    model = keras.Model(x, [keras.layers.Dense(n, use_bias=False)(x) for n in (2, 1)])
    model.set_weights([np.log([[1, 3]]), np.array([[2.0]])])  # at s = 1, π = (¼, ¾) and V = 2
    one = tf.ones([2, 1])
    batch = Experience(
        observation=one[..., None],
        action=tf.constant([[0], [1]], tf.int64),
        action_mask=None,
        episode_start=one < 0,
        state={},
        reward=one,
        advantage=tf.constant([[-1.0], [2.0]]),
        returns=tf.constant([[1.0], [5.0]]),
        old_log_prob=tf.math.log(0.5 * one),
        old_value=one,
        valid=one,
    )
    settings = {"model": model, "vf_coef": 0.1, "ent_coef": 0.2, "normalize_advantage": False}
    rest = 0.1 * (1 + 9) / 2 + 0.2 * (0.25 * np.log(0.25) + 0.75 * np.log(0.75))
    plain = (np.log(0.25) - 2 * np.log(0.75)) / 2
    expected = {
        rlnb.A2C: plain + rest,
        rlnb.PPO: (0.8 - 2 * 1.2) / 2 + rest,
        rlnb.GA3C: 2 * (plain + rest),
    }
    for cls, loss in expected.items():
        assert cls(Counting(), **settings).loss(batch)[0].numpy() == pytest.approx(loss, abs=1e-6)


def test_training_sees_what_a_recurrent_policy_saw_while_acting():
    agent = small(
        rlnb.A2C, lambda: Counting(5, truncate=True), recurrent=(8, 4), normalize_rewards=False
    )
    agent.model.set_weights([3 * w for w in agent.model.get_weights()])
    seen = []
    agent.advantages = lambda rollout, value, next_value: seen.append(next_value) or value

    # What acting gives at each step of an episode, and at its real last observation.
    state, probabilities, values = None, [], []
    for count in range(6):
        probabilities.append(agent.action_probabilities([count], state))
        values.append(agent.value([count], state))
        _, state = agent.predict([count], state)

    for rollout in rollouts(agent, 3, lambda: Counting(5, truncate=True)):
        batch, count = agent.experience(tensors(rollout)), rollout.observation[..., 0].astype(int)
        expected = np.log(probabilities)[count, rollout.action]
        np.testing.assert_allclose(batch.old_log_prob, expected, atol=1e-5)
        np.testing.assert_allclose(batch.old_value, np.array(values)[count], atol=1e-5)
        np.testing.assert_allclose(seen[-1], np.array(values)[count + 1], atol=1e-5)
    assert (
        agent.predict([0], state, episode_start=True)[1]["lstm"][0].tolist()
        == agent.predict([0])[1]["lstm"][0].tolist()
    )


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_recurrent_ppo_starts_each_update_at_a_ratio_of_one(loop):
    agent = train(small(rlnb.PPO, loop=loop, recurrent=8, learning_rate=0), 400)
    assert agent.history.updates.approx_kl.max() < 1e-6


def test_padding_changes_no_gradient_and_no_dtype():
    agent = rlnb.GA3C(Counting(3), seed=0, recurrent=(8, 4), normalize_advantage=True, n_steps=3)
    (short,) = rollouts(agent, 1, lambda: Counting(3))
    padded = join_rollouts([pad_rows(short, 5)], 3)
    assert tree_map(lambda x: x.dtype, padded) == tree_map(lambda x: x.dtype, short)
    (ours, our_figures), (theirs, figures) = (
        compute_gradient(agent._run.learner, tensors(r)) for r in (padded, short)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    np.testing.assert_allclose(list(our_figures.values()), list(figures.values()), atol=1e-5)


@pytest.mark.parametrize("length", [1, 3, 5])
def test_an_epoch_holds_every_step_once_and_in_order(length):
    steps = tf.reshape(tf.range(10), [5, 2])
    experience = Experience(*[None] * len(Experience._fields))._replace(
        action=steps, valid=tf.ones([5, 2])
    )
    batch = experience.sequences(tf.range(-(-5 // length) * 2 + 1), length)
    action, valid = batch.action.numpy(), batch.valid.numpy() > 0
    assert sorted(action[valid]) == list(range(10))
    assert (np.diff(action, axis=0)[valid[1:]] == 2).all()


@pytest.mark.quick_cases("PPO-settings0")
@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (rlnb.PPO, {"recurrent": 8}),
        (rlnb.A2C, {"env": "Pendulum-v1"}),
        (rlnb.REINFORCE, {"n_steps": 30}),
    ],
)
def test_a_run_survives_saving_and_forking_bit_for_bit(cls, settings, tmp_path):
    train(small(cls, **settings), 300).save(tmp_path / "agent")
    split = train(rlnb.load(tmp_path / "agent"), 100)
    split.evaluate(1, deterministic=False)
    split = train(split.fork(), 200)
    assert_identical(split, train(small(cls, **settings), split.steps))


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.PPO, rlnb.REINFORCE])
def test_eager_matches_compiled(cls):
    eager, fast = (train(small(cls, eager=eager, optimizer="sgd"), 48) for eager in (True, False))
    np.testing.assert_allclose(weights(eager), weights(fast), atol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_reinforce_learns_from_whole_episodes(loop):
    class Checking(rlnb.REINFORCE):
        def loss(self, batch):
            first = {"first_return": batch.returns[0], "first_seen": batch.observation[0]}
            return super().loss(batch)[0], first

    settings = {"loop": loop, "gamma": 0.5, "baseline": False, "normalize_rewards": False}
    for length, expected in (3, 1 + 2 / 2 + 3 / 4), (99, sum((t + 1) / 2**t for t in range(8))):
        agent = train(small(Checking, TensorCounting(length), **settings), episodes=6)
        assert agent.history.episodes.length.tolist() == [min(length, 8)] * 6
        assert agent.steps == 6 * min(length, 8)
        assert agent.history.updates.first_return.tolist() == pytest.approx([expected] * 3)
        assert not agent.history.updates.first_seen.any()


@pytest.mark.quick_cases("AutoresetMode.NEXT_STEP")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_values_are_exact_in_each_autoreset_mode(mode):
    envs = SyncVectorEnv([lambda: Counting(3)] * 2, autoreset_mode=mode)
    agent = train(small(rlnb.A2C, envs, gamma=0.5, learning_rate=rlnb.linear(0.03, 0, 3000)), 3000)
    np.testing.assert_allclose(agent.value([[0], [1], [2]]), [2.75, 3.5, 3], atol=0.05)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "space", [spaces.Discrete(3, start=-1), spaces.Box(-0.1, 0.3, (2, 2), np.float64)], ids=str
)
def test_actions_stay_in_their_space(space):
    env = Anything(spaces.Discrete(3, start=5), space)  # it checks each action
    agent = train(small(rlnb.PPO, env, n_envs=1), 40)
    assert len(np.unique(env.actions)) > 2
    assert agent.evaluate(2, deterministic=False, epsilon=0.5).mean == 5
    assert space.contains(agent.predict(6, deterministic=False)[0])
    assert agent.predict(6)[1] is None


@pytest.mark.thorough
def test_masked_actions_are_never_taken():
    agent = train(small(rlnb.PPO, TAXI), 800)
    assert agent.history.episodes.reward.min() >= -200  # an illegal action would cost 10
    assert agent.action_probabilities(0, action_mask=[0, 0, 1, 0, 0, 0])[2] == 1


@pytest.mark.thorough
def test_normalised_rewards_are_reported_and_valued_in_their_own_units():
    agent = small(
        rlnb.A2C, TensorCounting(3, scale=1000), gamma=0.5, learning_rate=rlnb.linear(0.03, 0, 3000)
    )
    assert set(train(agent, 3000).history.episodes.reward) == {6000}
    np.testing.assert_allclose(agent.value([[0], [1], [2]]), [2750, 3500, 3000], rtol=0.03)
    assert agent.reward_scale.moments.std().numpy() == pytest.approx(
        np.std([1000, 2500, 4250]), rel=0.01
    )


@pytest.mark.thorough
def test_own_models_with_and_without_an_lstm():
    def encoder(*_):
        return keras.Sequential([keras.layers.Dense(5), keras.layers.BatchNormalization()])

    agent = train(small(rlnb.A2C, model=encoder, recurrent=4), 32)
    np.testing.assert_array_equal(agent.fork().value(np.ones(4)), agent.value(np.ones(4)))
    with pytest.raises(ValueError, match=r"logit.*\(None, 2\), then the value.*\(None, 5\)"):
        small(rlnb.A2C, model=encoder)


@pytest.mark.thorough
def test_overriding_advantages():
    class Column(rlnb.A2C):
        def advantages(self, rollout, value, next_value):
            return value[..., None]

    with pytest.raises(ValueError, match=r"advantages has shape \[8, 2, 1\]"):
        train(small(Column), 16)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small(rlnb.PPO, batch_size=17), "larger than a rollout"),
        (
            lambda: rlnb.PPO(Anything(spaces.Discrete(2), spaces.Text(2))),
            "MultiBinary or a Box",
        ),
        (lambda: rlnb.A3C("CartPole-v1", loop="compiled"), "use A2C"),
        (lambda: rlnb.GA3C(gym.make_vec("CartPole-v1", 2)), "vector"),
        (lambda: small(rlnb.A2C, "Pendulum-v1").action_probabilities([0, 0, 0]), "density"),
        (lambda: small(rlnb.A2C, recurrent=4).predict(np.ones(4), {"lstm": 0}), "state must be"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_preset_keeps_its_rollout_when_given_one_environment():
    usual, single = rlnb.PPO("CartPole-v1").config, rlnb.PPO(gym.make("CartPole-v1")).config
    assert (single.n_envs, single.n_steps) == (1, usual.n_envs * usual.n_steps)
    assert rlnb.PPO("CartPole-v1", n_envs=1, n_steps=10).config.batch_size == 10


@pytest.mark.thorough
def test_reinforce_without_a_baseline_takes_a_policy_alone():
    agent = small(rlnb.REINFORCE, baseline=False, model=keras.Sequential([keras.layers.Dense(2)]))
    before = weights(agent)
    assert not np.array_equal(weights(train(agent, 16).fork()), before)
