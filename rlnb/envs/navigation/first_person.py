"""What the kitchen and the maze share: pictures, depth, and the map that `watch` shows."""

import itertools
from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces
from optree import tree_map
from PIL import Image, ImageDraw, ImageFont

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.navigation.renderer import Camera, Scene, pixel_centres, render
from rlnb.envs.navigation.scenery import TILES
from rlnb.envs.tensor_env import TensorEnv

_SIZE = Number(8, 512, whole=True)
_PANEL = 252  # pixels along each side of the view and of the map
_TRAIL = 100  # how many steps of the path the map shows


class FirstPerson(TensorEnv):
    """Its state is a dict, whose "trail" holds the latest positions, [n, steps, 2]."""

    cell_metres: float

    def __init__(self, size: int) -> None:
        self.size = check_argument("size", size, _SIZE)
        self._pictures = spaces.Box(0, 255, (self.size, self.size, 3), np.uint8)

    @abstractmethod
    def _scene(self, state: Nest) -> tuple[Scene, Camera]: ...

    def view(self, state: Nest, size: int | None = None) -> tuple[Tensor, Tensor]:
        """RGB bytes, [n, size, size, 3], and depth in metres ahead, [n, size, size]."""
        centres = pixel_centres(self.size if size is None else check_argument("size", size, _SIZE))
        picture, depth = render(*self._scene(state), -centres, centres)
        return picture, depth * self.cell_metres

    def info(self, state: Nest) -> dict[str, Tensor]:
        """For depth prediction: 4 × 16 depths in metres, from a band across the view's middle."""
        _, depth = render(*self._scene(state), -pixel_centres(4) / 4, pixel_centres(16))
        return {"depth": depth * self.cell_metres}

    def render(self, state: Nest) -> np.ndarray:
        """What the agent sees, beside a map with its path."""
        batch = tree_map(lambda x: tf.constant(x)[None], state)
        seen = Image.fromarray(self.view(batch)[0][0].numpy())
        overhead = _map(*self._scene(batch), state["trail"])
        frame = Image.new("RGB", (2 * _PANEL + 8, _PANEL), "white")
        frame.paste(seen.resize((_PANEL, _PANEL), Image.Resampling.NEAREST))
        scale = _PANEL / max(overhead.size)
        size = round(scale * overhead.width), round(scale * overhead.height)
        frame.paste(overhead.resize(size, Image.Resampling.BOX), (_PANEL + 8, 0))
        if caption := self.caption(state):
            draw, font = ImageDraw.Draw(frame), ImageFont.load_default(14)
            if (width := draw.textlength(caption, font)) > _PANEL - 4:
                font = ImageFont.load_default(int(14 * (_PANEL - 4) / width))
            draw.rectangle((_PANEL + 8, 0, frame.width, 19), "white")
            draw.text((_PANEL + 10, 1), caption, "black", font)
        return np.asarray(frame)

    def caption(self, state: Nest) -> str:
        """A line over the map, for the person who watches."""
        return ""


def new_trail(position: Tensor) -> Tensor:
    return tf.repeat(position[:, None], _TRAIL, axis=1)


def extended(trail: Tensor, position: Tensor) -> Tensor:
    return tf.concat([trail[:, 1:], position[:, None]], axis=1)


def _map(scene: Scene, camera: Camera, trail: np.ndarray) -> Image.Image:
    """The first scene from above: blocks, objects, the path, and a wedge for the field of view."""
    side, blocks = 48, scene.blocks[0].numpy()
    colours = TILES[2 * blocks + 1, ..., :3].mean((2, 3)) * 0.8
    cells = np.where(blocks[..., None] > 0, colours, 250).astype(np.uint8)
    image = Image.fromarray(cells.repeat(side, 0).repeat(side, 1))
    draw = ImageDraw.Draw(image, "RGBA")

    def points(*places: Any) -> list[float]:
        return (side * np.ravel(places)).tolist()

    for before, after in itertools.pairwise(trail):
        if np.abs(after - before).max() <= 1:  # further is a jump to a new start
            draw.line(points(before, after), "#ff7f0e", side // 6)
    x, y, _, cos, sin, _ = (float(field[0]) for field in camera)
    here, heading = np.array([x, y]), np.degrees(np.arctan2(sin, cos))
    draw.pieslice(points(here - 1.5, here + 1.5), heading - 45, heading + 45, "#1f77b460")
    draw.ellipse(points(here - 0.25, here + 0.25), "#1f77b4")
    for tile, centre, size in zip(scene.objects, scene.centres[0], scene.sizes[0], strict=True):
        if size > 0:
            width = round(side * max(float(size), 0.6))
            icon = Image.fromarray(TILES[tile]).resize((width, width))
            left, top = (round(p - width / 2) for p in points(centre[:2]))
            image.paste(icon, (left, top), icon)
    return image
