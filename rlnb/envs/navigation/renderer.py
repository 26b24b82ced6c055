"""First-person pictures of a batch of grid worlds, by ray casting.

Lengths are in cells: x runs east along a row, y south, and z up. All the pixels of a picture's
column look the same way on the map, so that way is followed across the grid just once. A pixel
then shows the nearest block on it that is tall enough for the pixel's slope.
"""

from typing import NamedTuple

import numpy as np

from rlnb.backend.compiler.program import computed_once
from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.navigation.scenery import HEIGHTS, TILE, TILES

FURTHEST = 63  # cells
_MISS = 2**31 - 1
_COLOURS = TILES[..., :3].reshape(-1, 3)
# For each column of each tile, a bit for each texel that is not see-through.
_OUTLINES = ((TILES[..., 3] > 0) << np.arange(TILE)[:, None]).sum(1).astype(np.int32).ravel()


class Camera(NamedTuple):
    """Sees 90° across and 90° up and down. Each field is [n], or broadcasts with the others."""

    x: Tensor
    y: Tensor
    z: Tensor
    cos: Tensor  # of the heading, which turns from east to south
    sin: Tensor
    tilt: Tensor  # the tangent of the pitch; up is positive


class Scene(NamedTuple):
    blocks: Tensor  # [n, rows, columns]: numbers from `BLOCK_OF`, with tall ones round the edge
    floor: Tensor  # [n]: a tile
    ceiling: int  # a tile
    ceiling_height: float
    tile_width: float  # how many cells a tile of a block or a plane spans
    objects: Tensor  # [objects]: their tiles. They are flat, and always face the camera.
    centres: Tensor  # [n, objects, 3]
    sizes: Tensor  # [n, objects]; 0 for one that is not there


def project(camera: Camera, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How far ahead a point is, and how far right and up in the picture, whose edges are at ±1.

    It is plain arithmetic, so it takes arrays as well as tensors.
    """
    x, y, z = x - camera.x, y - camera.y, z - camera.z
    ahead, right = x * camera.cos + y * camera.sin, y * camera.cos - x * camera.sin
    return ahead, right / ahead, (z - camera.tilt * ahead) / (ahead + camera.tilt * z)


def pixel_centres(count: int) -> np.ndarray:
    return ((2 * np.arange(count) + 1) / count - 1).astype(np.float32)


def render(
    scene: Scene, camera: Camera, up: np.ndarray, right: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Bytes [n, rows, columns, 3], and how far ahead each pixel's surface is, [n, rows, columns].

    `up` and `right` place the rows and the columns in the field of view, from −1 to 1.
    """
    eye = Camera(*(field[:, None, None] for field in camera))
    dx, dy = eye.cos - right * eye.sin, eye.sin + right * eye.cos  # for each cell ahead
    slope = (up[:, None] + eye.tilt) / (1 - up[:, None] * eye.tilt)
    slope = tf.where(tf.abs(slope) < 1e-6, 1e-6, slope)

    # A ray meets a block's side, or sinks on to its top, unless the floor or ceiling comes first.
    to_side, face = _nearest(_block_hits(scene.blocks, eye, dx, dy, slope))
    block, faces_north = face // 2, face % 2 == 1
    height = tf.gather(HEIGHTS, block)
    to_top = (height - eye.z) / slope
    on_top = (slope < 0) & (to_top > to_side)
    to_block = tf.where(on_top, to_top, to_side)
    to_plane = tf.where(slope < 0, -eye.z, scene.ceiling_height - eye.z) / slope
    on_plane = to_plane < to_block
    depth = tf.minimum(to_plane, to_block)

    # Which texel is there, and how brightly it is lit.
    x, y = (eye.x + depth * dx) / scene.tile_width, (eye.y + depth * dy) / scene.tile_width
    level = on_plane | on_top
    plane = tf.where(slope < 0, scene.floor[:, None, None], scene.ceiling)
    tile = tf.where(on_plane, plane, 2 * block + tf.cast(on_top, tf.int32))
    across = tf.where(level | faces_north, x, y)
    down = tf.where(level, y - tf.floor(y), 1 - (eye.z + depth * slope) / height)
    texel = (tile * TILE + _texel(down)) * TILE + _texel(across - tf.floor(across))
    light = tf.where(level, 1.0, tf.where(faces_north, 0.92, 0.8))

    to_object, object_texel = _nearest(_object_hits(scene, eye, up, right))
    on_object = to_object - 0.2 * scene.tile_width < depth  # its front is nearer than its centre
    texel, light = tf.where(on_object, object_texel, texel), tf.where(on_object, 1.0, light)
    texel, light = computed_once(texel, light)
    colour = tf.cast(tf.gather(_COLOURS, texel), tf.float32) * light[..., None]
    return tf.cast(colour, tf.uint8), tf.where(on_object, to_object, depth)


def _block_hits(blocks: Tensor, eye: Camera, dx: Tensor, dy: Tensor, slope: Tensor) -> Tensor:
    """[n, crossings, rows, columns]: the cells that each ray enters, wherever they stop it."""
    n, rows, columns = blocks.shape
    blocks, eye, dx, dy = computed_once(blocks, eye, dx, dy)
    dx, dy = (tf.where(tf.abs(d) < 1e-6, 1e-6, d) for d in (dx, dy))

    def to_edge(cell: Tensor, start: Tensor, direction: Tensor) -> Tensor:
        return (cell + tf.cast(direction > 0, tf.float32) - start) / direction

    def crossings(start: Tensor, direction: Tensor, count: int) -> Tensor:
        later = np.arange(count, dtype=np.float32)[:, None] / tf.abs(direction)
        return to_edge(tf.floor(start), start, direction) + later

    enters = tf.concat([crossings(eye.x, dx, columns - 2), crossings(eye.y, dy, rows - 2)], 1)
    faces_north = np.repeat(np.arange(2, dtype="i4"), [columns - 2, rows - 2])[:, None]
    # A little past the line, to be inside the cell.
    x = tf.floor(eye.x + enters * dx + 1e-4 * tf.sign(dx))
    y = tf.floor(eye.y + enters * dy + 1e-4 * tf.sign(dy))
    leaves = tf.minimum(to_edge(x, eye.x, dx), to_edge(y, eye.y, dy))
    cell = tf.clip_by_value(y, 0, rows - 1) * columns + tf.clip_by_value(x, 0, columns - 1)
    first = tf.range(n)[:, None, None] * (rows * columns)
    block = tf.gather(tf.reshape(blocks, [-1]), first + tf.cast(cell, tf.int32))

    rise = tf.gather(HEIGHTS, block) - eye.z
    steepest = tf.where(block > 0, tf.maximum(rise / enters, rise / leaves), -np.inf)
    hits, steepest, slope = computed_once(_hit(enters, 2 * block + faces_north), steepest, slope)
    return tf.where(slope[:, None] <= steepest[:, :, None], hits[:, :, None], _MISS)


def _object_hits(scene: Scene, eye: Camera, up: np.ndarray, right: np.ndarray) -> Tensor:
    """[n, objects, rows, columns]: the texel of each object that each pixel sees, if any."""
    x, y, z = (scene.centres[:, :, i, None] for i in range(3))
    ahead, centre_right, centre_up = project(eye, x, y, z)
    along_gaze = (ahead + eye.tilt * (z - eye.z)) * tf.math.rsqrt(1 + eye.tilt**2)
    present = (ahead > 0.1) & (along_gaze > 0.1) & (scene.sizes[..., None] > 0)
    shrink = along_gaze / scene.sizes[..., None]
    across = tf.where(present, 0.5 + (right - centre_right) * shrink, -1.0)
    down = tf.where(present, 0.5 - (up - centre_up) * shrink, -1.0)

    tile, column, row = np.array(scene.objects, "i4")[:, None], _texel(across), _texel(down)
    outline = tf.where((across >= 0) & (across < 1), tf.gather(_OUTLINES, tile * TILE + column), 0)
    bit = tf.where((down >= 0) & (down < 1), tf.bitwise.left_shift(1, row), 0)
    hits = _hit(ahead, tile * TILE**2 + column)
    outline, bit, hits, row = computed_once(outline, bit, hits, TILE * row)
    solid = tf.bitwise.bitwise_and(outline[:, :, None], bit[..., None]) != 0
    hits = hits[:, :, None] + row[..., None]
    return tf.where(solid, hits, _MISS)


def _texel(fraction: Tensor) -> Tensor:
    return tf.cast(tf.clip_by_value(fraction * TILE, 0, TILE - 1), tf.int32)


def _hit(distance: Tensor, what: Tensor) -> Tensor:
    """A distance and a number in one integer. A minimum then finds both, far faster than argmin."""
    return tf.cast(tf.clip_by_value(distance, 0, FURTHEST) * 2**8, tf.int32) * 2**17 + what


def _nearest(hits: Tensor) -> tuple[Tensor, Tensor]:
    nearest = tf.reduce_min(hits, axis=1)
    distance = tf.cast(tf.bitwise.right_shift(nearest, 17), tf.float32) / 2**8
    what = tf.where(nearest == _MISS, 0, tf.bitwise.bitwise_and(nearest, 2**17 - 1))
    return tf.where(nearest == _MISS, 1e9, distance), what
