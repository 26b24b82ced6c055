"""The default networks fit whatever spaces they are given."""

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, train
from hypothesis import given
from hypothesis import strategies as st
from own_tasks import Thermostat

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.models.background import SubtractBackground
from rlnb.models.defaults import Layout, features, inputs_for


def encoder(space, convolutions=None):
    inputs = inputs_for(space)
    return keras.Model(inputs, features(space, inputs, Layout(convolutions, (), "relu", False)))


@given(
    st.integers(8, 90),
    st.integers(8, 90),
    st.sampled_from(["hw", "hwc", "chw", "fhwc"]),
    st.sampled_from([None, ((2, 3, 2),), ((2, 3, 1, 2),)]),
)
def test_every_pixel_can_change_the_output(height, width, order, convolutions):
    shape = tuple({"h": height, "w": width, "c": 3, "f": 2}[axis] for axis in order)
    model = encoder(spaces.Box(0, 255, shape, np.uint8), convolutions)
    assert any(isinstance(layer, keras.layers.Conv2D) for layer in model.layers)
    model.set_weights([np.full_like(w, 0.1) for w in model.get_weights()])
    # Pooling passes on its largest input: light rows, then columns, in turn, so each has a go.
    rows, columns = np.indices((height, width))
    lit = np.stack([(rows % 4 == i) & (columns % 4 == j) for i in range(4) for j in range(4)])
    lit = lit.reshape(16, *(n if axis in "hw" else 1 for axis, n in zip(order, shape, strict=True)))
    pictures = tf.constant(1 + lit * np.ones(shape), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(pictures)
        output = model(pictures)
    assert (tape.gradient(output, pictures).numpy().sum(0) > 0).all()


@given(st.sampled_from([np.uint8, np.int32, np.float32]), st.integers(0, 9), st.integers(2, 240))
def test_a_picture_is_scaled_by_its_bounds(dtype, low, span):
    space = spaces.Box(low, low + span, (8, 8, 1), dtype)
    scaled = encoder(space, ())(np.stack([space.low, space.high]).astype(np.float32)).numpy()
    assert scaled == pytest.approx(np.repeat([[0], [1]], 64, 1), abs=1e-5)


def test_a_stack_of_frames_gets_the_network_of_a_picture():
    sizes = [
        rlnb.A2C(Anything(spaces.Box(0, 255, shape, np.uint8))).model.count_params()
        for shape in [(4, 84, 84), (84, 84, 4)]
    ]
    assert sizes[0] == sizes[1] < 2_000_000


def test_a_thermostat_is_explored_over_its_range_and_learned():
    env = Thermostat()
    agent = train(rlnb.A2C(env, seed=0, n_envs=1, n_steps=20, learning_rate=0.01, hidden=()), 4000)
    assert np.histogram(env.actions[:100], 4, (16, 28))[0].min() >= 8
    assert agent.predict([1])[0] == pytest.approx([24], abs=1)


@given(st.floats(-1e4, 1e4), st.floats(1e-2, 1e3))
def test_a_new_policy_is_centred_on_any_range_and_spans_it(low, width):
    space = spaces.Box(np.float32([low, -1, 0]), np.float32([low + width, 1, np.inf]))
    agent = rlnb.A2C(Anything(spaces.Box(-1, 1, (1,)), space), n_envs=1, hidden=(), eager=True)
    span = space.high[0] - space.low[0]
    assert agent.predict([0])[0] == pytest.approx([space.low[0] + span / 2, 0, 1], rel=1e-5)
    assert np.exp(agent.network.log_std) == pytest.approx([span / 2, 1, 1], rel=1e-4)


class Signal(Anything):
    """The third number says which action pays. The others are large and mean nothing."""

    def __init__(self):
        super().__init__(spaces.Box(-np.inf, np.inf, (3,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1, 1])
        noise = self.np_random.normal([1e6, 150], [1e3, 5])
        return np.float32([*noise, self.sign]), {}

    def step(self, action):
        return np.float32([1e6, 150, 0]), float(action == (self.sign > 0)), True, False, {}


@pytest.mark.quick_cases("PPO")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.PPO])
def test_large_observations_are_learned_by_default(cls):
    assert train(cls(Signal, seed=0), 4000).evaluate(50).mean == 1


def test_large_observations_are_warned_of_for_an_own_model():
    model = keras.Sequential([keras.layers.Dense(2)])
    with pytest.warns(UserWarning, match=r"observation\[0\] runs from.*normalize_observations"):
        rlnb.DQN(Signal, model=model)
    assert not rlnb.DQN(Signal, normalize_observations=False).config.normalize_observations


def test_the_background_is_the_mean_of_the_pictures_trained_on():
    layer, pictures = SubtractBackground(), np.float32([[[[10], [20]]], [[[30], [20]]]])
    layer(pictures, training=True), layer(pictures[::-1], training=True)
    for _ in range(2):  # acting does not move it
        assert np.ravel(layer(pictures)).tolist() == [-10, 0, 10, 0]


@pytest.mark.thorough
def test_an_agent_learns_the_background_and_its_model_carries_it():
    env = Anything(spaces.Box(0, 255, (8, 8), np.uint8))
    settings = {"subtract_background": True, "learning_starts": 40, "hidden": 8, "batch_size": 4}
    agent = train(rlnb.DQN(env, seed=0, train_freq=1, **settings), 400)
    (layer,) = (x for x in agent.model.layers if isinstance(x, SubtractBackground))
    assert np.mean(layer.mean.numpy()) == pytest.approx(127.5, abs=5)
    other = rlnb.DQN(env, seed=1, train_freq=1, **settings)
    other.model.set_weights(agent.model.get_weights())
    picture = env.observation_space.sample()
    np.testing.assert_array_equal(other.q_values(picture), agent.q_values(picture))


@pytest.mark.parametrize(("separate", "hidden_layers"), [(True, 3), (False, 2)])
def test_dueling_streams_may_share_their_last_hidden_layer(separate, hidden_layers):
    model = rlnb.DQN("CartPole-v1", hidden=(8, 8), dueling=True, separate_streams=separate).model
    assert sum(getattr(x, "units", 0) == 8 for x in model.layers) == hidden_layers
