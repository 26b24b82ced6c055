"""What goes into a model, what comes out, and who applies the last activation."""

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, small_dqn, train
from own_models import adapted, tanh_actor

import rlnb
from rlnb.backend.frameworks import keras

layers = keras.layers
SEEN = np.float32([[0.6, 0.8, -2], [1, 0, 3]])
ENDINGS = {  # the last layers, and the action on Pendulum for an output y
    "none": (list, lambda y: 2 * np.tanh(y)),
    "tanh": (lambda: [layers.Activation("tanh")], lambda y: 2 * y),
    "tanh by hand": (
        lambda: [layers.Lambda(lambda x: 2 * keras.ops.sigmoid(x) - 1)],
        lambda y: 2 * y,
    ),
    "tanh times the bound": (lambda: [layers.Activation("tanh"), layers.Rescaling(2)], lambda y: y),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("cls", "width"), [(rlnb.TD3, 1), (rlnb.SAC, 2)])
def test_an_actors_output_is_bounded_once(cls, width, ending):
    last, action = ENDINGS[ending]
    model = keras.Sequential(
        [keras.Input((3,)), layers.Dense(4, "relu"), layers.Dense(width), *last()]
    )
    agent = cls("Pendulum-v1", model=model, hidden=2, buffer_size=500, eager=True)
    np.testing.assert_allclose(agent.predict(SEEN)[0], action(model(SEEN)[:, :1]), atol=1e-4)


def test_an_actor_of_another_range_must_say_what_it_means():
    model = keras.Sequential([keras.Input((3,)), layers.Dense(1, "sigmoid")])
    with pytest.raises(ValueError, match=r"only from \[0.\] to \[1.\].*actor_outputs"):
        rlnb.TD3("Pendulum-v1", model=model)
    agent = rlnb.TD3("Pendulum-v1", model=model, actor_outputs="actions", eager=True)
    np.testing.assert_allclose(agent.predict(SEEN)[0], model(SEEN), atol=1e-4)


class Pushing(Anything):
    """One step, which pays the action."""

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (3,)), spaces.Box(-2, 2, (1,)))

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), True, False, {}


@pytest.mark.thorough
def test_td3_with_a_tanh_actor_reaches_the_bound(tmp_path):
    settings = {"hidden": 8, "learning_starts": 50, "learning_rate": 0.02, "batch_size": 16}
    agent = train(rlnb.TD3(Pushing, model=tanh_actor, seed=0, **settings), 800)
    assert agent.evaluate(10).mean > 1.9
    agent.export(tmp_path / "policy.onnx")  # which checks the file against the agent


def test_a_policy_that_ends_in_tanh_spans_the_actions():
    model = tanh_actor()
    agent = rlnb.REINFORCE("Pendulum-v1", model=model, baseline=False, eager=True)
    np.testing.assert_allclose(agent.predict(SEEN)[0], 2 * model(SEEN), atol=1e-5)


def test_a_policy_whose_first_means_are_in_the_tasks_units_is_not_scaled():
    env = Anything(spaces.Box(49_999, 50_001, (3,)), spaces.Box(16, 28, (1,)))
    last = layers.Dense(
        1, kernel_initializer="ones", bias_initializer=keras.initializers.Constant(22)
    )
    model = keras.Sequential([adapted(50_000, 3), last])
    assert rlnb.REINFORCE(env, model=model, baseline=False, seed=0).config.scale_actions is False


def test_how_the_means_are_read_is_kept_by_an_agent_with_no_setting_for_it(tmp_path):
    def make(first_mean):
        start = keras.initializers.Constant(first_mean)
        return keras.Sequential([layers.Dense(1, bias_initializer=start)])

    env = Anything(spaces.Box(-1, 1, (3,)), spaces.Box(16, 28, (1,)))
    agent = rlnb.DPO(env, model=make(22), n_envs=2, eager=True)
    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent", env=env, model=make(0))
    assert loaded.predict([0, 0, 0])[0] == agent.predict([0, 0, 0])[0] == 22


def test_a_softmax_for_each_part_of_an_action_gives_probabilities():
    x = keras.Input((3,))
    model = keras.Model(x, layers.Concatenate()([layers.Dense(n, "softmax")(x) for n in (2, 3)]))
    env = Anything(spaces.Box(-3, 3, (3,)), spaces.MultiDiscrete([2, 3]))
    agent = rlnb.REINFORCE(env, model=model, baseline=False, eager=True)
    np.testing.assert_allclose(agent.fork().action_probabilities(SEEN), model(SEEN), atol=1e-5)


def test_a_policy_that_ends_in_sigmoid_gives_probabilities_in_proportion():
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, "sigmoid")])
    agent = rlnb.REINFORCE(
        Anything(spaces.Box(-3, 3, (3,))), model=model, baseline=False, eager=True
    )
    shares = model(SEEN) / np.sum(model(SEEN), axis=1, keepdims=True)
    np.testing.assert_allclose(agent.fork().action_probabilities(SEEN), shares, atol=1e-5)


def test_softmax_is_found_whatever_makes_it():
    by_hand = layers.Lambda(lambda x: keras.ops.exp(x - keras.ops.logsumexp(x, 1, True)))
    with pytest.raises(ValueError, match="ends in softmax"):
        small_dqn(model=keras.Sequential([layers.Dense(2), by_hand]))
    faint = [layers.Dense(2, use_bias=False) for _ in range(5)]  # with small weights it gives ½, ½
    assert small_dqn(model=keras.Sequential([*faint, layers.Activation("sigmoid")]))


def test_the_model_of_one_agent_acts_alike_in_another():
    small = {"seed": 0, "n_envs": 1, "n_steps": 8, "hidden": 4, "eager": True}
    first = train(rlnb.A2C("Pendulum-v1", normalize_observations=True, **small), 16)
    second = rlnb.A2C("Pendulum-v1", model=first.model, learning_rate=0, **small)
    np.testing.assert_allclose(train(second, 8).predict(SEEN)[0], first.predict(SEEN)[0], 1e-3)


def test_a_preset_does_not_standardise_for_ones_own_model():
    model = keras.Sequential([layers.Dense(3)])
    assert rlnb.DQN("MountainCar-v0").config.normalize_observations
    assert not rlnb.DQN("MountainCar-v0", model=model).config.normalize_observations


UNEVEN = spaces.Dict(
    far=spaces.Box(np.float32([[4e4, 0], [7, -1]]), np.float32([[6e4, 1e-4], [7, 1]])),
    kind=spaces.Discrete(3),
)


@pytest.mark.filterwarnings("error::UserWarning:rlnb", "error:.*normalize_observations")
def test_the_model_alone_acts_as_the_agent_does(tmp_path):
    agent = small_dqn(Anything(UNEVEN), eager=True, weights_every=12)
    assert agent.config.normalize_observations
    model = agent.model  # it follows the training from here
    train(agent, 24)
    seen = UNEVEN.sample()
    inputs = {"far": seen["far"][None], "kind": np.eye(3, dtype="f4")[[seen["kind"]]]}
    model.save(tmp_path / "model.keras")
    for alone in model, keras.saving.load_model(tmp_path / "model.keras"):
        np.testing.assert_allclose(alone(inputs)[0], agent.q_values(seen), atol=1e-4)

    other = small_dqn(Anything(UNEVEN), eager=True, seed=1)
    other.model.set_weights(agent.history.weights[24])
    np.testing.assert_array_equal(other.q_values(seen), agent.q_values(seen))


def test_a_recurrent_model_alone_takes_raw_observations():
    small = {"seed": 0, "n_envs": 1, "n_steps": 8, "hidden": 4, "eager": True}
    agent = train(rlnb.A2C("Pendulum-v1", recurrent=2, normalize_observations=True, **small), 8)
    means, _, _ = agent.model((SEEN, np.ones((2, 1)), [np.zeros((2, 4))]))
    np.testing.assert_allclose(2 * means, agent.predict(SEEN)[0], atol=1e-6)


@pytest.mark.filterwarnings("error:.*normalize_observations")
@pytest.mark.parametrize(
    "first",
    [
        lambda: [layers.Embedding(1000, 2), layers.Flatten()],
        lambda: [adapted(500, 2, 300)],
        lambda: [layers.Rescaling(1e-3)],
        lambda: [layers.BatchNormalization()],
    ],
    ids=["Embedding", "Normalization", "Rescaling", "BatchNormalization"],
)
def test_standardising_is_not_advised_for_a_model_that_sees_to_the_scale(first):
    env = Anything(spaces.Box(0, 999, (2,), np.int64))
    agent = small_dqn(env, model=keras.Sequential([*first(), layers.Dense(2)]))
    assert not agent.config.normalize_observations


def test_sb3s_log_std_init_is_in_the_actions_own_units():
    def spread(**settings):
        return np.exp(rlnb.PPO("Pendulum-v1", **settings).fork().network.log_std)

    assert spread(policy_kwargs={"log_std_init": 0}) == pytest.approx(1)
    assert spread() == pytest.approx(2)
