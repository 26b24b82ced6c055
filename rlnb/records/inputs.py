"""Divides what a decision depends on into named inputs: numbers, patches of pictures, and more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import Space
from optree import tree_flatten_with_path, tree_leaves, tree_map, tree_structure

from rlnb.backend.frameworks import Nest
from rlnb.envs.spaces import bounds, parts_of, picture_axes, zeros

_PATCHES_ACROSS = 10  # a picture's longer side, by default


class Named(NamedTuple):
    """A row of an explanation: one input, or all the patches of a picture."""

    name: str
    inputs: np.ndarray  # their numbers
    value: float = math.nan  # if it is a single number


class Picture(NamedTuple):
    image: np.ndarray  # [height, width] or [height, width, 3], from 0 to 1
    patches: np.ndarray  # [height, width]: the number of the input that each pixel belongs to


class Inputs:
    """Numbers the inputs of one decision.

    `past` has "observations", and may have "actions" and "rewards", each [steps, ...] with the
    newest last. It may also have a "memory". `owners` has the same arrays' shapes, and says which
    input each of their entries belongs to. `labels` names each number that is not in a picture.
    """

    def __init__(self, space: Space, past: Nest, labels: Sequence[str], patch: int | None) -> None:
        self.count = 0
        self.rows: list[Named] = []
        self.pictures: dict[str, Picture] = {}

        observations, unused_labels = past["observations"], iter(labels)
        owners = []
        for name, part, steps in zip(*_parts(space), tree_leaves(observations), strict=True):
            if picture_axes(part):
                owners.append(self._add_picture(name, part, steps, patch))
            else:
                names = [next(unused_labels) for _ in range(steps[0].size)]
                owners.append(self._add_numbers(names, steps))
        self.owners = {"observations": tree_structure(observations).unflatten(owners)}

        if "actions" in past:
            self.owners["actions"] = self._add_actions(past["actions"])
        if "rewards" in past:
            self.owners["rewards"] = self._add_numbers(["reward"], past["rewards"], newest=1)
        if "memory" in past:
            memory = self._add("memory")
            self.owners["memory"] = tree_map(lambda x: np.full(x.shape, memory), past["memory"])

    def _add(self, name: str, value: float = math.nan) -> int:
        self.rows.append(Named(name, np.array([self.count]), value))
        self.count += 1
        return self.count - 1

    def _add_numbers(self, names: list[str], steps: np.ndarray, newest: int = 0) -> np.ndarray:
        """An input for each number at each step. The last step was `newest` steps ago."""
        owners = [
            self._add(_dated(name, ago), float(value))
            for ago, values in enumerate(steps[::-1], newest)
            for name, value in zip(names, np.ravel(values), strict=True)
        ]
        return np.reshape(owners, steps.shape)[::-1]

    def _add_actions(self, steps: np.ndarray) -> np.ndarray:
        """An input for each past action, however many parts it has."""
        owners = np.empty(steps.shape, int)
        for ago in range(1, len(steps) + 1):
            owners[-ago] = self._add(_dated("action", ago))
        return owners

    def _add_picture(
        self, name: str, part: Space, steps: np.ndarray, patch: int | None
    ) -> np.ndarray:
        """An input for each square patch, through all the channels and frames."""
        axes = picture_axes(part)
        assert axes is not None
        height, width = (steps[0].shape[axis] for axis in axes)
        side = patch or math.ceil(max(height, width) / _PATCHES_ACROSS)
        rows, columns = np.indices((height, width)) // side
        patches = self.count + rows * math.ceil(width / side) + columns
        self.count = int(patches.max()) + 1
        self.rows.append(Named(name, np.unique(patches)))
        self.pictures[name] = Picture(_image(part, steps[-1], axes), patches)
        channels = [axis for axis in range(steps[0].ndim) if axis not in axes]
        return np.broadcast_to(np.expand_dims(patches, channels), steps.shape)


def default_labels(space: Space) -> list[str]:
    """A name for each number of an observation that is not in a picture, such as "speed[1]"."""
    return [
        f"{name}{list(index) or ''}" if math.prod(part.shape or ()) > 1 else name
        for name, part in zip(*_parts(space), strict=True)
        if not picture_axes(part)
        for index in np.ndindex(part.shape or ())
    ]


def _parts(space: Space) -> tuple[list[str], list[Space]]:
    """The names of a space's simple parts, and the parts. A Dict's are named by their keys."""
    names = []
    for path in tree_flatten_with_path(zeros(space))[0]:
        first, *rest = path if path and isinstance(path[0], str) else ("observation", *path)
        names.append(first + "".join(f"[{key}]" for key in rest))
    return names, [part for _, part in parts_of(space)]


def _dated(name: str, steps_ago: int) -> str:
    if steps_ago == 0:
        return name
    return f"{name}, 1 step ago" if steps_ago == 1 else f"{name}, {steps_ago} steps ago"


def _image(part: Space, picture: np.ndarray, axes: tuple[int, int]) -> np.ndarray:
    """To draw: the last of any stack of colour frames, or else the mean of the channels."""
    image = np.moveaxis(picture.astype(float), axes, (0, 1))
    if image.ndim > 2 and image.shape[-1] == 3:
        image = image.reshape(*image.shape[:2], -1, 3)[:, :, -1]
    else:
        image = image.reshape(*image.shape[:2], -1).mean(axis=2)
    low, high = bounds(part)[0].min(), bounds(part)[1].max()  # type: ignore[arg-type]
    if not np.isfinite(high - low):
        low, high = image.min(), image.max()
    return np.clip((image - low) / (high - low or 1), 0, 1)
