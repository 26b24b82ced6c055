"""The default networks, with no agent."""

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, small_dqn

import rlnb
from rlnb.backend.frameworks import keras
from rlnb.envs.spaces import stack

THREE = spaces.Discrete(3)
SPACES = {
    "box": spaces.Box(-1, 1, (4,)),
    "discrete": spaces.Discrete(3, start=-1),
    "picture": spaces.Box(0, 3, (2, 10, 10), np.uint8),
    "tuple": spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-1, 1, ())]),
    "dict": spaces.Dict(
        seen=spaces.Box(0, 255, (9, 9, 1), np.uint8),
        dials=spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]]),
        room=spaces.Discrete(3, start=2),
        speed=spaces.Box(-1, 1, ()),
    ),
}


def some(space, n=5):
    space.seed(0)
    return stack(space, [space.sample() for _ in range(n)])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.quick_cases("discrete")
@pytest.mark.parametrize("name", SPACES)
def test_a_q_network_is_the_agents_own_and_takes_raw_observations(name):
    space = SPACES[name]
    agent = small_dqn(lambda: Anything(space, THREE), dueling=False, eager=True)
    q = rlnb.q_network(space, THREE, hidden=16)
    q.set_weights(agent.model.get_weights())
    expected = agent.q_values(some(space))
    np.testing.assert_allclose(q(some(space)), expected, atol=1e-5)
    np.testing.assert_allclose(q.predict_on_batch(some(space)), expected, atol=1e-5)

    heir = small_dqn(lambda: Anything(space, THREE), model=q, seed=1, eager=True)
    np.testing.assert_allclose(heir.q_values(some(space)), expected, atol=1e-5)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("name", ["box", "dict"])
def test_they_can_be_fitted_and_saved_with_keras_alone(name, tmp_path):
    space, dials = SPACES[name], spaces.Box(np.float32([16, 0]), np.float32([28, 1]))
    seen, action = some(space), some(dials)
    value = rlnb.value_network(space, seed=0)
    value.compile(keras.optimizers.Adam(0.01), "mse")
    value.fit(seen, np.arange(5.0), epochs=1, verbose=0)
    for _ in range(200):
        value.train_on_batch(seen, np.arange(5.0))
    np.testing.assert_allclose(value(seen), np.arange(5.0), atol=0.2)

    for model, inputs in [
        (value, seen),
        (rlnb.q_network(space, THREE, dueling=True), seen),
        (rlnb.policy_network(space, dials), seen),
        (rlnb.q_network(space, dials), (seen, action)),
    ]:
        model.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras")
        assert "rlnb" not in loaded.to_json()
        np.testing.assert_array_equal(loaded(inputs), model(inputs))


def test_the_outputs_suit_the_actions():
    space, dials = SPACES["box"], spaces.MultiDiscrete([2, 3])
    seen = some(space)
    assert rlnb.q_network(space, dials)(seen).shape == (5, 6)
    assert rlnb.value_network(space)(seen).shape == (5,)
    np.testing.assert_allclose(rlnb.policy_network(space, dials)(seen), np.zeros((5, 5)), atol=0.1)

    thermostat = spaces.Box(16, 28, (1,))
    np.testing.assert_allclose(rlnb.policy_network(space, thermostat)(seen), [[22]] * 5, atol=0.5)
    critic = rlnb.q_network(space, thermostat, hidden=())
    critic.set_weights([np.float32([[0], [0], [0], [0], [1]]), np.zeros(1)])
    q = critic((seen[:3], np.float32([[16.0], [22.0], [28.0]])))
    np.testing.assert_allclose(q, [-1, 0, 1], atol=1e-6)


def test_a_seed_fixes_the_first_weights():
    def first(seed):
        return rlnb.q_network(SPACES["box"], THREE, hidden=(), seed=seed).get_weights()[0].tolist()

    assert first(1) == first(1) != first(2)
    assert first(None) != first(None)


def test_bad_arguments_are_named():
    box = SPACES["box"]
    with pytest.raises(TypeError, match="observation_space must be a Gymnasium space"):
        rlnb.value_network("CartPole-v1")
    with pytest.raises(TypeError, match="action_space must be a Gymnasium space"):
        rlnb.q_network(box, 2)
    with pytest.raises(ValueError, match="hidden"):
        rlnb.q_network(box, THREE, hidden=(0,))
    with pytest.raises(MemoryError, match="hidden"):
        rlnb.policy_network(box, THREE, hidden=10**6)
    with pytest.raises(ValueError, match="dueling"):
        rlnb.q_network(box, box, dueling=True)
