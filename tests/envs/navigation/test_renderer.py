import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlnb.backend.frameworks import tf
from rlnb.envs.navigation.renderer import Camera, Scene, pixel_centres, project, render
from rlnb.envs.navigation.scenery import BLOCK_OF, HEIGHTS, TILE_OF

WALL, TABLE = BLOCK_OF["wall 0"], BLOCK_OF["table"]
ROOM = np.pad(np.zeros((8, 10), np.int32), 1, constant_values=WALL)


def shot(blocks, x, y, heading=0.0, pitch=0.0, up=None, right=None, apple=(0, 0, 0), size=0.0):
    angles = np.cos(heading), np.sin(heading), np.tan(pitch)
    camera = Camera(*(tf.constant([v], tf.float32) for v in (x, y, 5.0, *angles)))
    floor, things = tf.constant([TILE_OF["floor 0"]]), [TILE_OF["apple"]]
    where, sizes = tf.constant([[apple]], tf.float32), tf.constant([[size]])
    scene = Scene(tf.constant([blocks]), floor, TILE_OF["ceiling"], 10.0, 2.0, things, where, sizes)
    up, right = (pixel_centres(32) if v is None else np.float32(v) for v in (up, right))
    picture, depth = render(scene, camera, up, right)
    return picture[0].numpy(), depth[0].numpy()


def test_depths_worked_by_hand():
    blocks = ROOM.copy()
    blocks[4, 5:7] = TABLE  # 2.7 high, from 3.5 to 5.5 cells ahead
    _, depth = shot(blocks, 1.5, 4.5, up=[0.9, 0.1, -0.5, -0.9, -2], right=[0])
    # The ceiling, the far wall, the table's top, its side, and the floor.
    np.testing.assert_allclose(depth[:, 0], [5 / 0.9, 9.5, 2.3 / 0.5, 3.5, 5 / 2], atol=0.01)
    # Facing south, the left edge of the view is 45° to the east, and the right meets the west wall.
    _, depth = shot(ROOM, 3.5, 2.5, np.pi / 2, up=[0], right=[-0.9, 0, 1])
    np.testing.assert_allclose(depth[0], [6.5, 6.5, 2.5], atol=0.01)


@pytest.mark.parametrize("degrees", [-30, 30])
def test_the_middle_of_the_view_follows_the_pitch(degrees):
    _, depth = shot(ROOM, 1.5, 4.5, pitch=np.radians(degrees), up=[0], right=[0])
    assert depth.item() == pytest.approx(5 * 3**0.5, abs=0.01)


@given(st.integers(0, 10**6))
def test_depth_equals_that_of_small_steps_along_each_ray(seed):
    random = np.random.default_rng(seed)
    blocks = np.maximum(ROOM, random.integers(len(HEIGHTS), size=ROOM.shape) * (ROOM == 0))
    blocks[(random.random(ROOM.shape) < 0.8) & (ROOM == 0)] = blocks[4, 5] = 0
    x, y, heading = 5 + random.random(), 4 + random.random(), random.uniform(0, 7)
    _, depth = shot(blocks, x, y, heading, up=pixel_centres(8), right=pixel_centres(8))

    t, right, up = (
        np.arange(0, 16, 0.002)[:, None, None],
        pixel_centres(8),
        pixel_centres(8)[:, None],
    )
    column = np.clip(x + t * (np.cos(heading) - right * np.sin(heading)), 0, 11).astype(int)
    row = np.clip(y + t * (np.sin(heading) + right * np.cos(heading)), 0, 9).astype(int)
    z = 5 + t * up
    marched = 0.002 * ((z <= HEIGHTS[blocks[row, column]]) | (z >= 10)).argmax(0)
    assert (abs(depth - marched) < 0.01).mean() >= 7 / 8  # one column may graze a corner


def test_an_object_is_drawn_where_it_is_unless_hidden():
    def red(blocks, apple):
        picture, depth = shot(blocks, 1.5, 4.5, up=-pixel_centres(32), apple=apple, size=1.0)
        found = (picture[..., 0] > 200) & (picture[..., 1] < 60)
        return np.argwhere(found), depth[found]

    assert project(Camera(1.5, 4.5, 5, 1, 0, 0), 5.5, 6.5, 6) == (4, 0.5, 0.25)
    pixels, depths = red(ROOM, (5.5, 6.5, 6))
    np.testing.assert_allclose(pixels.mean(0), [11.5, 23.5], atol=0.6)
    assert set(depths) == {4}
    screened = ROOM.copy()
    screened[5, 3] = screened[6, 4] = screened[5, 4] = WALL
    assert len(red(screened, (5.5, 6.5, 6))[0]) == len(red(ROOM, (0.5, 4.5, 5))[0]) == 0
