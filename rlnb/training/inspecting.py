"""Asks an agent about many observations at once, for the pictures of what it has learned."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from optree import tree_flatten, tree_leaves, tree_map

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.frameworks import Nest
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.interface import Percept
from rlnb.envs.names import REGRET
from rlnb.envs.no_task import Data
from rlnb.envs.spaces import as_batch, has_image, map_space, zeros
from rlnb.maths.random import Random
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.tables import QTable
from rlnb.records.families import HELD_OUT
from rlnb.training import asking, evaluation, health
from rlnb.training.loops.learner import Learner
from rlnb.training.recorder import observation_columns
from rlnb.training.run import Run
from rlnb.views.curves import plot_history
from rlnb.views.figure import axes_for
from rlnb.views.history_curves import TOTAL_REGRET
from rlnb.views.maps import plot_grid, plot_plane

GRID_PANELS = "values", "exact_values"
STRENGTH_PANELS = "wins", "draws", "losses", "rating"
_POINTS = 64  # along a continuous dimension
_MOST_INPUTS = 2**25  # the numbers that a network is given at once
_MOST_ROWS = 4**8  # the cells that an agent is asked about at once
_KEPT_SOLUTIONS = 8  # as a live plot asks again and again

Ranges = Sequence[Sequence[float]]  # ((low, high), (low, high))
Masks = ArrayLike | Callable[[Nest], ArrayLike]  # one for all observations, or each one's
Grid = tuple[np.ndarray, np.ndarray]  # a value and an action for each cell
_solutions: dict[Hashable, Grid] = {}


def _value_and_action(learner: Learner, percept: Percept, state: Nest) -> Nest:
    value = learner.algorithm.appraise(percept, state).value
    action, _ = learner.choose(percept, state, Random(0), False)
    return np.nan * percept.reward if value is None else value, action


def gridworld_of(run: Run) -> Gridworld | None:
    return env if isinstance(env := run.task.tensor_env, Gridworld) else None


def grid_panels(run: Run) -> tuple[str, ...]:
    """The names of the maps that can be drawn for this run."""
    world = gridworld_of(run)
    if world is None:
        return ()
    return GRID_PANELS if _can_be_solved(run, world) else GRID_PANELS[:1]


def _can_be_solved(run: Run, world: Gridworld) -> bool:
    """A world's own solution is for its own reward."""
    return world.has_model and not run.settings.reward_terms


def grid_values(run: Run) -> tuple[dict[str, Grid], tuple[float, float]]:
    """For a gridworld: the learned and the exact values and policy by title, and their scale."""
    world = gridworld_of(run)
    assert world is not None
    live = world.find(".S")
    values, policy = _learned(run, world.cells.size)
    if not _can_be_solved(run, world):
        return {"Learned": (values, policy)}, (values[live].min(), values[live].max())
    gamma = min(run.settings.at(run.steps)["gamma"], 0.999)  # so that there is a solution
    exact, best_policy = _exact(world, gamma)
    error = np.abs(values - exact)[live].mean()
    grids = {f"Learned: off by {error:.2g}": (values, policy), "Exact": (exact, best_policy)}
    return grids, (exact[live].min(), exact[live].max())


def _exact(world: Gridworld, gamma: float) -> Grid:
    key = fingerprint(world), gamma
    if key not in _solutions:
        if len(_solutions) >= _KEPT_SOLUTIONS:
            _solutions.clear()
        q = world.best_q(gamma)
        _solutions[key] = q.max(1), q.argmax(1)
    return _solutions[key]


def _learned(run: Run, n_cells: int) -> Grid:
    """In batches, because a network sees each cell as a row with a number for every cell."""
    rows = _MOST_ROWS
    if not all(isinstance(network, QTable) for network in parts_in(run.agent, Network)):
        width = n_cells * run.settings.history_sizes[0]
        while rows > 1 and rows * width > _MOST_INPUTS:
            rows //= 4  # batches are padded to a power of 4
    rows = min(rows, n_cells)
    # The last batch is filled up with repeats, as each new size would be compiled.
    batches = np.resize(np.arange(n_cells), (math.ceil(n_cells / rows), rows))
    answers = [asking.ask(run, _value_and_action, cells) for cells in batches]
    values, actions = (np.concatenate(parts)[:n_cells] for parts in zip(*answers, strict=True))
    return values, actions


def maps(run: Run, panels: Sequence[str]) -> dict[str, Callable[[Axes], Any]]:
    """By name, functions that draw a gridworld's maps of values, if one is among the panels."""
    if (world := gridworld_of(run)) is None or not set(panels) & set(GRID_PANELS):
        return {}
    grids, limits = grid_values(run)

    def drawer(title: str) -> Callable[[Axes], Any]:
        return lambda ax: plot_grid(world, *grids[title], title=title, limits=limits, ax=ax)

    return dict(zip(grid_panels(run), map(drawer, grids), strict=True))


def own_numbers(run: Run) -> list[str]:
    """The name of the number that the agent is judged by, and of those that the user tracks."""
    config = run.settings
    names = config.maximize, config.minimize, *dict(config.tracked)
    return [name for name in dict.fromkeys(names) if name not in (None, "reward")]


def _own_curves(run: Run) -> list[str]:
    """Those numbers, but for the regret, whose total has a panel."""
    return [name for name in own_numbers(run) if not (name == REGRET and _regret_panel(run))]


def _own_panels(run: Run) -> list[str]:
    """The algorithm's, after any regret. An agent with no task to play in has no evaluations."""
    if run.task.is_game and run.settings.eval_every:  # against itself, its reward says nothing
        return [*STRENGTH_PANELS, *run.agent.panels[1:]]
    has_only_data = isinstance((run.eval_task or run.task).tensor_env, Data)
    panels = [name for name in run.agent.panels if not (has_only_data and name == "evaluation")]
    return [*_regret_panel(run), *(panels or run.agent.panels)]


def _regret_panel(run: Run) -> list[str]:
    return [TOTAL_REGRET] if REGRET in dict(run.settings.track) else []


def default_panels(run: Run) -> tuple[str, ...]:
    first, *rest = _own_panels(run)
    if tracked := _own_curves(run):
        return first, *[*tracked, *rest][: max(3, len(tracked) | 1)]
    if gridworld_of(run):
        return first, *rest[:1], *grid_panels(run)
    if first in STRENGTH_PANELS:
        return STRENGTH_PANELS
    adds = run.settings.eval_every and "evaluation" not in (first, *rest)
    return (first, "evaluation", *rest[:2]) if adds else (first, *rest)


def curve_names(run: Run) -> list[str]:
    """All that a live chart can show."""
    history = run.history
    evaluated = ["evaluation"] if run.settings.eval_every else []
    names = [*live_panels(run), "reward", "length", *evaluated, *history.tracked_names()]
    names += [*run.agent.panels, *history.figure_names(), *health.curve_names(run)]
    return [*dict.fromkeys(names)]


def live_panels(run: Run) -> tuple[str, ...]:
    first, *rest = (name for name in _own_panels(run) if name != "epsilon")
    own, figures = _own_curves(run), run.history.figure_names()
    shown = tuple(dict.fromkeys([first, *own, *rest]))[
        : 4 if own or first in STRENGTH_PANELS else 3
    ]
    held_out = [HELD_OUT + name for name in (first, *rest) if HELD_OUT + name in figures]
    return (*shown, *held_out[:1])[:4]


def plot(run: Run, panels: Sequence[str], ax: Axes | Sequence[Axes] | None) -> Figure:
    known = ["reward", "length", "evaluation", *run.agent.panels, *run.history.figure_names()]
    measures = [
        *own_numbers(run),
        *run.history.tracked_names(),
        *run.history.evaluations.columns[5:],
    ]
    known += measures
    known += [*_own_panels(run), *grid_panels(run)]
    known += health.curve_names(run)
    for name in panels:
        if name not in known and name not in [
            f"evaluation/{x}" for x in ("reward", "length", *measures)
        ]:
            raise ValueError(f"There is no curve {name!r}; there are {[*dict.fromkeys(known)]}.")
    panels = panels or (("reward",) if isinstance(ax, Axes) else default_panels(run))
    return plot_history(run.history, panels, run.title, ax, maps(run, panels), _steps_label(run))


def _steps_label(run: Run) -> str:
    """What the run's steps count. `learn(offline=True)` counts some that were never taken."""
    offline = run.history.offline_steps
    if run.agent.learns_offline:
        return "updates"
    if not offline:
        return "environment steps"
    return "offline steps" if offline >= run.steps else f"steps, of which {offline:,} offline"


def plot_values(
    run: Run,
    x: int | str,
    y: int | str,
    at: Nest,
    ranges: Ranges | None,
    labels: Sequence[str] | None,
    action_mask: Masks | None,
    ax: Sequence[Axes] | None,
) -> Figure:
    if drawers := maps(run, GRID_PANELS):
        axes = axes_for(len(drawers), run.title, ax)
        return [draw(panel) for draw, panel in zip(drawers.values(), axes, strict=True)][-1]

    space = run.task.observation_space
    parts, structure = tree_flatten(zeros(space))
    kinds = [k for part in tree_leaves(map_space(_Dimensions, space)) for k in part.choices]
    if has_image(space) or len(kinds) < 2:
        raise ValueError(f"plot_values needs observations of two or more numbers, not {space}.")
    columns_named = observation_columns(run.task)
    x, y = _dimension("x", x, columns_named), _dimension("y", y, columns_named)
    if x == y:
        raise ValueError("x and y must be different dimensions of the observation.")
    if ranges is not None and np.shape(ranges) != (2, 2):
        raise ValueError(f"ranges must be ((low, high), (low, high)); got {ranges!r}.")

    seen = _flat(evaluation.visited(run))
    centre = (
        np.quantile(seen, 0.5, 0, method="lower")
        if at is None
        else _flat(as_batch(space, at)[0])[0]
    )

    def axis(i: int, dimension: int) -> np.ndarray:
        if kinds[dimension] is not None:
            return kinds[dimension]
        low, high = seen[:, dimension].min(), seen[:, dimension].max()
        margin = 0.1 * (high - low) or 1
        low, high = (low - margin, high + margin) if ranges is None else ranges[i]
        return np.linspace(low, high, _POINTS)

    xs, ys = axis(0, x), axis(1, y)
    rows = np.tile(centre, (len(ys) * len(xs), 1))
    rows[:, x], rows[:, y] = (grid.ravel() for grid in np.meshgrid(xs, ys))
    columns = np.split(rows, np.cumsum([part.size for part in parts])[:-1], axis=1)
    batch = structure.unflatten(
        c.reshape(-1, *p.shape) for c, p in zip(columns, parts, strict=True)
    )
    if callable(action_mask):
        action_mask = _masks_of(action_mask, as_batch(space, batch)[0], len(rows))
    asking.require_mask(run, batch, action_mask)
    value, action = asking.ask(run, _value_and_action, batch, mask=action_mask)

    names = None
    if isinstance(choices := run.task.action_space, spaces.Discrete):
        names = run.task.action_names or [f"action {a}" for a in range(choices.n)]
    else:  # the first part, as the environment would get it
        action = run.task.actions.values(action).reshape(len(rows), -1)[:, 0]
    if labels is None and run.task.observation_names:
        labels = columns_named[x], columns_named[y]
    labels = labels or (f"observation[{x}]", f"observation[{y}]")
    value, action = value.reshape(len(ys), -1), action.reshape(len(ys), -1)
    return plot_plane(xs, ys, value, action, names, labels, run.title, ax)


def _masks_of(function: Callable[[Nest], Any], batch: Nest, count: int) -> np.ndarray:
    """A row for each observation. A mask may come in parts, one for each part of the action."""
    observations = (tree_map(operator.itemgetter(i), batch) for i in range(count))
    return np.array([np.hstack(function(observation)) for observation in observations])


def _dimension(argument: str, given: int | str, names: list[str]) -> int:
    """A number of the observation, by its place or its name."""
    if not isinstance(given, str):
        return int(check_argument(argument, given, Number(0, len(names) - 1, whole=True)))
    if given not in names:
        raise ValueError(f"The observation has no {given!r}; it has {names}.")
    return names.index(given)


class _Dimensions:
    """For each number of a space: the values that it can take, or None if it is continuous."""

    def __init__(self, part: Any) -> None:
        self.choices: list[Any] = [None] * math.prod(part.shape)
        if isinstance(part, spaces.MultiBinary):
            self.choices = [np.arange(2)] * len(self.choices)
        elif not isinstance(part, spaces.Box):
            counts = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec)
            self.choices = [
                s + np.arange(n) for s, n in zip(np.ravel(part.start), counts, strict=True)
            ]


def _flat(observations: Nest) -> np.ndarray:
    parts = [x.reshape(len(x), -1) for x in tree_leaves(observations)]
    return np.concatenate(parts, axis=1).astype(float)
