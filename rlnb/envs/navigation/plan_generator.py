"""Makes up floor plans for kitchens."""

import numpy as np

from rlnb.envs.navigation.floor_plan import OBJECTS, FloorPlan

_FEWEST_CELLS, _MOST_CELLS = 75, 160


def generate_plan(random: np.random.Generator) -> str:
    """A plan with 75 to 160 reachable cells, where every place can be seen from close by."""
    while True:
        text = "\n".join(map("".join, _draft(random))) + "\n"
        plan = FloorPlan(text, "a draft")
        roomy = _FEWEST_CELLS <= plan.walkable.sum() <= _MOST_CELLS
        if roomy and len(plan.place_of) == len(OBJECTS) and plan.sightings.any((1, 2)).all():
            return text


def _draft(random: np.random.Generator) -> np.ndarray:
    cells = np.pad(np.full(random.integers(10, 14, 2), "."), 1, constant_values="#")
    places: list[np.ndarray] = []  # views of single cells, which stay right as the plan turns

    def put(line: np.ndarray, letters: str) -> np.ndarray:
        start = random.integers(1, len(line) - len(letters))
        line[start : start + len(letters)] = list(letters)
        return line[start : start + len(letters)]

    def some(count: int, row: np.ndarray) -> list[np.ndarray]:
        return [row[i : i + 1] for i in random.choice(len(row), count, replace=False)]

    # Each wall in turn is made the top one, and furnished.
    for side in random.permutation(["cooking", "washing", "shelves", "door"]):
        cells = np.rot90(cells)
        counter = "C" * random.integers(2, 4)
        if side == "cooking":
            places += some(2, put(cells[1], f"{counter}OO{counter}FF")[:-2])
        elif side == "washing":
            put(cells[0], "WWWW")
            places += some(1, put(cells[1], f"{counter}SSCC"))
        elif side == "shelves":
            places += some(1, put(cells[1], "HHHH"))
        else:
            put(cells[0], "DDD")
            if random.random() < 0.3:  # a stub of wall to look behind
                cells[1 : random.integers(3, 6), random.integers(4, cells.shape[1] - 4)] = "#"

    rows, columns = random.integers(2, 4), random.integers(2, 5)
    top, left = random.integers(4, np.subtract(cells.shape, (rows + 3, columns + 3)), endpoint=True)
    island = cells[top : top + rows, left : left + columns]
    island[...] = random.choice(["T", "T", "C"])
    places += some(1, island[0]) + some(1, island[-1])
    places += some(1, cells[random.integers(2, len(cells) - 2), 2:-2])  # on the floor, mostly
    for place, letter in zip(places, random.permutation([*OBJECTS, "?", "?"]), strict=True):
        place[0] = letter
    return cells
