"""A gridworld's learned and exact values, as the page draws them."""

import numpy as np

from rlnb.envs.gridworld import Gridworld
from rlnb.training import inspecting
from rlnb.training.run import Run
from rlnb.views.maps import MOST_DETAILED_CELLS, cell_colours, cell_labels
from rlnb.views.markup import encoded
from rlnb.views.playback import png

BRUSHES = {"#": "wall", "X": "pit", "G": "goal", "C": "cliff", ".": "floor"}
_ARROWS = "↑→↓←"


def grid_map(run: Run) -> dict[str, object] | None:
    """A small map is a list of its cells, and a large one a picture with a pixel for each."""
    world = inspecting.gridworld_of(run)
    if world is None:
        return None
    grids, limits = inspecting.grid_values(run)
    height, width = world.cells.shape
    is_large = world.cells.size > MOST_DETAILED_CELLS
    drawn: dict[str, object] = {}
    for title, (values, policy) in grids.items():
        colours = (255 * cell_colours(world, values, limits)).round().astype(np.uint8)
        if is_large:
            drawn[title] = encoded(png(colours.reshape(height, width, 3)))
        else:
            drawn[title] = _cells(world, values, policy, colours)
    return {
        "width": width,
        "height": height,
        "letters": world.text().replace("\n", ""),
        "isLarge": is_large,
        "grids": drawn,
        "brushes": BRUSHES,
    }


def _cells(
    world: Gridworld, values: np.ndarray, policy: np.ndarray, colours: np.ndarray
) -> list[tuple[str, str, list[int]]]:
    """The arrow, the value and the colour of each cell."""
    live = np.isin(world.cells.ravel(), [*".S"])
    arrows = [_ARROWS[a] if is_live else "" for a, is_live in zip(policy, live, strict=True)]
    return list(zip(arrows, cell_labels(world, values), colours.tolist(), strict=True))
