"""A kitchen's floor plan: what stands where, where one can walk, and what is seen from there."""

import zlib
from typing import Any

import numpy as np

from rlnb.envs.navigation.renderer import Camera, project
from rlnb.envs.navigation.scenery import BLOCK_OF, HEIGHTS, SHELF_HEIGHT, TILE_OF
from rlnb.envs.text_maps import read_cells

FURNITURE = {
    "#": "wall",
    "W": "window",
    "D": "door",
    "C": "counter",
    "S": "sink",
    "O": "oven",
    "F": "fridge",
    "T": "table",
    "H": "high shelf",
}
OBJECTS = {"A": "apple", "M": "mug", "B": "banana", "L": "loaf", "P": "plant"}
LEGEND = {".": "floor", **FURNITURE, **OBJECTS, "?": "spare place"}
_STANDS = {"H": "H", "T": "T", "C": "C", "S": "C", "O": "C"}  # for an object beside each
_SIDES = (0, -1), (0, 1), (-1, 0), (1, 0)

# In cells of 0.25 m.
EYE, OBJECT_SIZE, NEAR, LARGEST = 4.8, 1.3, 4, 40
HEADINGS, TILTS = np.arange(8) * np.pi / 4, np.tan(np.radians([-30, 0, 30]))


class FloorPlan:
    """Its arrays of cells are [row, column]. `places` are where objects are, or may be put."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        letters, self._lines = read_cells(text, LEGEND, name)
        if "." not in letters:
            raise ValueError(f"There is no floor in {name}: mark it with dots.")
        if max(letters.shape) > LARGEST:
            raise ValueError(f"There are over {LARGEST} cells along a side of {name}.")
        edge = np.concatenate([letters[0], letters[-1], letters[:, 0], letters[:, -1]])
        self._margin = int(not np.isin(edge, [*"#WD"]).all())  # a wall is added if there is none
        self.letters = letters = np.pad(letters, self._margin, constant_values="#")

        self.places = np.argwhere(np.isin(letters, [*OBJECTS, "?"]))
        self.place_of: dict[str, int] = {}
        for place, cell in enumerate(self.places):
            if (found := OBJECTS.get(letters[*cell])) in self.place_of:
                raise ValueError(f"{self.where(place)} has a second {found}: keep one.")
            self.place_of |= {found: place} if found else {}

        self.walkable = _largest_part(letters == ".")
        self._furnish()
        self.sightings = self._sightings()

    def where(self, place: int) -> str:
        return f"Line {self._lines[self.places[place, 0] - self._margin]} of {self.name}"

    def check(self, targets: tuple[str, ...], shuffle: bool) -> None:
        """Refuse a plan in which an episode could not be won."""
        for target in targets:
            if target not in self.place_of:
                letter = next(k for k, name in OBJECTS.items() if name == target)
                raise ValueError(
                    f"There is no target in lines {self._lines[0]} to {self._lines[-1]} of "
                    f"{self.name}: put {letter} where the {target} is."
                )
        for place in range(len(self.places)) if shuffle else map(self.place_of.get, targets):
            assert place is not None
            if not self.sightings[place].any():
                what = LEGEND[self.letters[*self.places[place]]]
                why = " Shuffling could put a target there." if what not in targets else ""
                raise ValueError(
                    f"{self.where(place)}: the {what} in column "
                    f"{self.places[place, 1] + 1 - self._margin} is out of reach. No cell of the "
                    f"main floor is within {NEAR} cells and has a view of it.{why}"
                )

    def _furnish(self) -> None:
        """Stand each object on the furniture beside it, or on the floor, and choose the colours."""
        under, centres = self.letters.copy(), []
        for cell in self.places:
            beside = [self.letters[*cell + side] for side in _SIDES]
            under[*cell] = stand = next((_STANDS[k] for k in _STANDS if k in beside), ".")
            y, x, z = *cell + 0.5, HEIGHTS[_block(stand, 0)]
            if stand == "H":  # at the front of the top board
                front = next((side for side in _SIDES if self.walkable[*cell + side]), (0, 0))
                y, x, z = y + 0.6 * front[0], x + 0.6 * front[1], SHELF_HEIGHT
            centres.append((x, y, z + OBJECT_SIZE / 2))
        self.centres = np.array(centres, np.float32).reshape(-1, 3)

        walls, cupboards, floor = (
            zlib.crc32(self.letters.astype("S").tobytes()) >> i & 3 for i in (0, 2, 4)
        )
        self.floor, self.blocks = TILE_OF[f"floor {floor}"], np.zeros(under.shape, np.int32)
        for letter in FURNITURE:
            self.blocks[under == letter] = _block(letter, cupboards if letter in "CS" else walls)

    def _sightings(self) -> np.ndarray:
        """[place, row, column]: a bit for each heading and tilt that has it near and in view."""
        rows, columns = np.indices(self.walkable.shape) + 0.5
        x, y, z = self.centres.T[..., None, None]
        near = self.walkable & (np.hypot(x - columns, y - rows) <= NEAR)
        place, row, column = np.nonzero(near)
        centres = self.centres[place]
        eyes = np.stack([column + 0.5, row + 0.5, np.full(len(row), EYE)], 1)

        x, y, z = np.linspace(eyes, centres, 33).T  # points along each line of sight
        clear = (HEIGHTS[self.blocks[y.astype(int), x.astype(int)]] < z).all(1)
        headings, tilts = np.repeat(HEADINGS, 3), np.tile(TILTS, 8)
        camera = Camera(*eyes.T[..., None], np.cos(headings), np.sin(headings), tilts)  # type: ignore[call-arg]
        with np.errstate(all="ignore"):
            ahead, right, up = project(camera, *centres.T[..., None])
        framed = (ahead > 0.1) & (np.maximum(abs(right), abs(up)) < 0.98)
        bits = np.zeros(near.shape, np.int32)
        bits[near] = clear * (framed << np.arange(24)).sum(1)
        return bits


def moves(walkable: np.ndarray) -> np.ndarray:
    """[cell, heading]: where a step ahead leads. It cannot cut a corner."""
    here, width = np.arange(walkable.size)[:, None], walkable.shape[1]
    east, south = np.rint([np.cos(HEADINGS), np.sin(HEADINGS)]).astype(int)
    passed = (here + step for step in (east, south * width, east + south * width))
    free = np.all([walkable.take(cells, mode="clip") for cells in passed], axis=0)
    return np.where(free, here + east + south * width, here)


def _block(letter: str, look: int) -> int:
    name = FURNITURE.get(letter, "nothing")
    return BLOCK_OF.get(f"{name} {look}") or BLOCK_OF[name]


def _largest_part(floor: np.ndarray) -> np.ndarray:
    """The biggest connected area. Floor that is shut off from it is never stood on."""
    labels: Any = floor * np.arange(floor.size).reshape(floor.shape)
    while True:  # the highest number spreads through each area
        spread = floor * np.max([labels, *(np.roll(labels, side, (0, 1)) for side in _SIDES)], 0)
        if (spread == labels).all():
            return labels == np.bincount(labels[floor]).argmax()
        labels = spread
