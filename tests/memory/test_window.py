import numpy as np
import pytest
from gymnasium import spaces
from optree import tree_map

from rlnb.backend.frameworks import tf
from rlnb.envs.spaces import has_image, stack
from rlnb.memory.window import Window


def seen_after(window, observations, actions, rewards):
    state = window.blank(1)
    for t, observation in enumerate(observations):
        row = tree_map(tf.constant, stack(window.observation_space, [observation]))
        past = window.push(state, row, tf.constant([rewards[t]]), tf.constant([t == 0]))
        state = window.acted(state | {"input_window": past}, tf.constant(np.array([actions[t]])))
    return tree_map(lambda x: x.numpy()[0], window.view(past))


def test_a_short_history_by_hand():
    window = Window(spaces.Discrete(9, start=1), spaces.Discrete(2), (3, 2, 3))
    seen = seen_after(window, [5, 6], [1, 0], [9.0, 7.0])
    assert seen["observations"].tolist() == [5, 5, 6]
    assert seen["actions"].tolist() == [[0, 0], [0, 1]]
    assert seen["rewards"].tolist() == [0, 0, 7]


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3)])
def test_pictures_become_channels(shape):
    space = spaces.Box(0, 255, shape, np.uint8, seed=0)
    frames = [space.sample() for _ in range(3)]
    seen = seen_after(Window(space, spaces.Discrete(2), (2, 0, 0)), frames, [0] * 3, [0.0] * 3)
    np.testing.assert_array_equal(seen, np.dstack(frames[1:]), strict=True)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (128,), np.uint8),
        spaces.Box(np.float32([0, 5]), np.float32([1, 6])),
        spaces.Box(0, 1, ()),
        spaces.MultiDiscrete([2, 5], start=[3, -1]),
        spaces.Dict(a=spaces.MultiBinary(3), b=spaces.Tuple([spaces.Discrete(2)])),
    ],
    ids=str,
)
def test_what_is_seen_lies_in_the_windows_space(space):
    window = Window(space, spaces.Box(-1, 1, (2,)), (8, 1, 0))
    seen = seen_after(window, [space.sample() for _ in range(3)], np.ones((3, 2), "f4"), [0.0] * 3)
    assert window.space.contains(seen)
    assert not has_image(window.space)
