"""What the renderer can show: blocks, floors and objects, each painted on small square tiles."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

TILE = 32  # texels along a side; a column of an object's outline then fits in 32 bits
Shape = tuple[str, str, *tuple[float, ...]]  # an ImageDraw method, a colour, and x, y from 0 to 1
_WHOLE: tuple[float, ...] = (0, 0, 1, 1)


class Block(NamedTuple):
    """Fills a cell up to `height`, in cells. A tile of its side spans the whole height."""

    height: float
    side: list[Shape]
    top: list[Shape]


def _box(colour: str, *corners: float) -> Shape:
    return "rectangle", colour, *(corners or _WHOLE)


def _oval(colour: str, *corners: float) -> Shape:
    return "ellipse", colour, *corners


def _wall(colour: str, *more: Shape) -> Block:
    return Block(10, [_box(colour), _box("#f4f1ea", 0, 0.95, 1, 1), *more], [_box(colour)])


def _cupboard(colour: str, *on_top: Shape) -> Block:
    door = [
        _box("#3c3835"),
        _box(colour, 0.03, 0.1, 0.97, 0.9),
        _box("#555", 0.35, 0.2, 0.65, 0.23),
    ]
    return Block(3.3, [*door, _box("#d8d6d0", 0, 0, 1, 0.07)], [_box("#d8d6d0"), *on_top])


def _bricks(colour: str) -> Block:
    mortar = [_box("#8a8378", 0, y / 4, 1, y / 4) for y in range(4)]
    joints = [(0.25 + y % 2 / 2, y / 4) for y in range(4)]
    mortar += [_box("#8a8378", x, y, x, y + 0.25) for x, y in joints]
    return Block(1, [_box(colour), *mortar], [_box(colour)])


def _chequers(light: str, dark: str) -> list[Shape]:
    return [_box(light), _box(dark, 0, 0, 0.49, 0.49), _box(dark, 0.5, 0.5, 1, 1)]


_PAINTS = "#e6dcc3", "#c5d8c8", "#c9d3e0", "#dccfd6"
_DOORS = "#a5835c", "#6f8f86", "#eceae4", "#737f94"
_PANES = _box("#fff", 0, 0.2, 1, 0.6), _box("#a8dcf7", 0.07, 0.23, 0.93, 0.57)
_BASIN = _box("#7d858c", 0.1, 0.1, 0.9, 0.9), _box("#a9b6bf", 0.18, 0.18, 0.82, 0.82)
_RINGS = [_oval("#777", x, y, x + 0.32, y + 0.32) for x in (0.09, 0.59) for y in (0.09, 0.59)]
_KNOBS = [_oval("#222", x, 0.06, x + 0.1, 0.12) for x in (0.15, 0.45, 0.75)]
_BOARDS = [_box("#d2b48c", 0, y, 1, y + 0.01) for y in (0.15, 0.35, 0.55, 0.75, 0.95)]
_BRICKS = "#b9a27a", "#7fa3c4", "#9db88a", "#b394bd", "#c9c9c0", "#6fb3ad"

# A name that ends in a number is one of several looks. Block 0 is no block.
BLOCKS = {
    "nothing": Block(0, [], []),
    **{f"wall {i}": _wall(paint) for i, paint in enumerate(_PAINTS)},
    **{f"window {i}": _wall(paint, *_PANES) for i, paint in enumerate(_PAINTS)},
    **{
        f"door {i}": _wall(
            paint, _box("#7a5a3c", 0, 0.2, 1, 1), _box("#8f6d4b", 0.2, 0.28, 0.8, 0.9)
        )
        for i, paint in enumerate(_PAINTS)
    },
    **{f"counter {i}": _cupboard(door) for i, door in enumerate(_DOORS)},
    **{
        f"sink {i}": _cupboard(door, *_BASIN, _oval("#333", 0.42, 0.42, 0.58, 0.58))
        for i, door in enumerate(_DOORS)
    },
    "oven": Block(
        3.3,
        [_box("#b8bcc0"), _box("#26282b", 0.1, 0.3, 0.9, 0.8), *_KNOBS],
        [_box("#222"), *_RINGS],
    ),
    "fridge": Block(
        7,
        [_box("#f2f5f7"), _box("#889", 0, 0.35, 1, 0.36), _box("#667", 0.12, 0.42, 0.17, 0.62)],
        [_box("#f2f5f7")],
    ),
    "table": Block(
        2.7,
        [_box("#4a4038"), _box("#b08a5a", 0, 0, 1, 0.14), _box("#b08a5a", 0, 0, 0.14, 1)],
        [_box("#c9a36f"), _box("#bb9562", 0, 0, 1, 0.02), _box("#bb9562", 0, 0.5, 1, 0.52)],
    ),
    "high shelf": Block(10, [_box("#66503a"), *_BOARDS], [_box("#66503a")]),
    **{f"bricks {i}": _bricks(colour) for i, colour in enumerate(_BRICKS)},
}
SHELF_HEIGHT = 8.5  # of the top board

PLANES = {
    "floor 0": _chequers("#b9b4aa", "#a29d94"),
    "floor 1": _chequers("#a8906f", "#9a8262"),
    "floor 2": _chequers("#93a3a8", "#85959b"),
    "floor 3": _chequers("#8f8d88", "#7c7a76"),
    "ceiling": [_box("#f7f7f4")],
    "sky": [_box("#cfe6f7")],
}

_STAR = [
    0.5 + (0.22 if i % 2 else 0.5) * f(i * np.pi / 5 - np.pi / 2)
    for i in range(10)
    for f in (np.cos, np.sin)
]
OBJECTS: dict[str, list[Shape]] = {
    "apple": [
        _box("#5a3a1a", 0.47, 0, 0.52, 0.3),
        _oval("#e0161b", 0.02, 0.14, 0.66, 0.98),
        _oval("#e0161b", 0.34, 0.14, 0.98, 0.98),
        _oval("#2f9e2f", 0.54, 0, 0.82, 0.14),
        _oval("#ff9a94", 0.18, 0.3, 0.28, 0.44),
    ],
    "mug": [
        _oval("#1f4fe0", 0.5, 0.3, 0.99, 0.85),
        _oval("#0000", 0.6, 0.43, 0.87, 0.72),
        _box("#1f4fe0", 0.02, 0.2, 0.68, 0.98),
        _oval("#35200f", 0.02, 0.1, 0.68, 0.3),
    ],
    "banana": [
        _oval("#ffd91a", 0, 0.1, 1, 0.98),
        _oval("#0000", -0.05, -0.2, 1.05, 0.64),
        _box("#5a3a1a", 0.9, 0.34, 0.97, 0.5),
    ],
    "loaf": [
        _oval("#c97b2a", 0, 0.35, 1, 0.9),
        _box("#c97b2a", 0.03, 0.64, 0.97, 0.98),
        *[_oval("#f5dba8", x, 0.42, x + 0.08, 0.62) for x in (0.24, 0.46, 0.68)],
    ],
    "plant": [
        _oval("#1e9c3a", 0.36, 0, 0.64, 0.65),
        _oval("#27b347", 0.02, 0.2, 0.5, 0.55),
        _oval("#27b347", 0.5, 0.2, 0.98, 0.55),
        ("polygon", "#6b4b8c", 0.22, 0.6, 0.78, 0.6, 0.68, 1, 0.32, 1),
    ],
    "goal": [("polygon", "#ffc400", *_STAR), _oval("#ff8a00", 0.38, 0.38, 0.62, 0.62)],
}


def _paint(shapes: list[Shape]) -> np.ndarray:
    image = Image.new("RGBA", (TILE, TILE))
    for method, colour, *points in shapes:
        getattr(ImageDraw.Draw(image), method)([round(p * (TILE - 1)) for p in points], colour)
    return np.asarray(image)


# Block b has its side on tile 2b and its top on tile 2b + 1. Planes and objects follow.
_FACES = [face for block in BLOCKS.values() for face in (block.side, block.top)]
TILES = np.array([_paint(shapes) for shapes in [*_FACES, *PLANES.values(), *OBJECTS.values()]])
TILE_OF = {name: i for i, name in enumerate([*PLANES, *OBJECTS], len(_FACES))}
BLOCK_OF = {name: i for i, name in enumerate(BLOCKS)}
HEIGHTS = np.array([block.height for block in BLOCKS.values()], np.float32)
