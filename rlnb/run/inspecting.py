"""Asks an agent about many observations at once, for the pictures of what it has learned."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from optree import tree_flatten, tree_leaves

from rlnb.compiler.fingerprint import fingerprint
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import as_batch, has_image, map_space, zeros
from rlnb.loops.learner import Learner
from rlnb.maths.random import Random
from rlnb.run import playing
from rlnb.run.run import Run
from rlnb.runtime.backend import Nest
from rlnb.runtime.checks import Number, check_argument
from rlnb.views.curves import plot_history
from rlnb.views.figure import axes_for
from rlnb.views.maps import plot_grid, plot_plane

GRID_PANELS = "values", "exact_values"
_POINTS = 64  # along a continuous dimension
_solutions: dict[Any, Any] = {}  # the last few, as a live plot asks again and again


def _value_and_action(learner: Learner, percept: Percept, state: Nest) -> Nest:
    value = learner.agent.appraise(percept, state).value
    action, _ = learner.choose(percept, state, Random(0), False)
    return np.nan * percept.reward if value is None else value, action


def gridworld_of(run: Run) -> Gridworld | None:
    return env if isinstance(env := run.task.tensor_env, Gridworld) else None


def grid_values(run: Run) -> tuple[dict[str, Any], tuple[float, float]]:
    """For a gridworld: the learned and the exact values and policy by title, and their scale."""
    world = gridworld_of(run)
    assert world is not None
    gamma = min(run.settings.at(run.steps)["gamma"], 0.999)  # so that there is a solution
    if (key := (fingerprint(world), gamma)) not in _solutions:
        if len(_solutions) > 8:
            _solutions.clear()
        _solutions[key] = world.policy_iteration(gamma)
    exact, live = _solutions[key], world.find(".S")
    values, policy = playing.ask(run, _value_and_action, np.arange(world.cells.size))
    error = np.abs(values - exact.values)[live].mean()
    grids = {
        f"Learned: off by {error:.2g}": (values, policy),
        "Exact": (exact.values, exact.policy),
    }
    return grids, (exact.values[live].min(), exact.values[live].max())


def maps(run: Run, panels: Sequence[str]) -> dict[str, Callable[[Axes], Any]]:
    """Functions that draw those, if they are among the panels."""
    if (world := gridworld_of(run)) is None or not set(panels) & set(GRID_PANELS):
        return {}
    grids, limits = grid_values(run)

    def drawer(title: str) -> Callable[[Axes], Any]:
        return lambda ax: plot_grid(world, *grids[title], title=title, limits=limits, ax=ax)

    return dict(zip(GRID_PANELS, map(drawer, grids), strict=True))


def own_numbers(run: Run) -> list[str]:
    """The one that the agent is judged by, and the others that the user tracks."""
    config = run.settings
    names = config.maximize, config.minimize, *dict(config.track)
    return [name for name in dict.fromkeys(names) if name not in (None, "reward")]


def default_panels(run: Run) -> tuple[str, ...]:
    first, *rest = run.agent.panels
    if tracked := own_numbers(run):
        return first, *[*tracked, *rest][: max(3, len(tracked) | 1)]
    if gridworld_of(run):
        return first, *rest[:1], *GRID_PANELS
    adds = run.settings.eval_every and "evaluation" not in (first, *rest)
    return (first, "evaluation", *rest[:2]) if adds else (first, *rest)


def curve_names(run: Run) -> list[str]:
    """All that a live chart can show."""
    history, evaluated = run.history, ["evaluation"] * bool(run.settings.eval_every)
    names = [*live_panels(run), "reward", "length", *evaluated, *history.tracked_names()]
    return [*dict.fromkeys([*names, *run.agent.panels, *history.figure_names()])]


def live_panels(run: Run) -> tuple[str, ...]:
    first, *rest = (name for name in run.agent.panels if name != "epsilon")
    own = own_numbers(run)
    return tuple(dict.fromkeys([first, *own, *rest]))[: 4 if own else 3]


def plot(run: Run, panels: Sequence[str], ax: Any) -> Figure:
    known = ["reward", "length", "evaluation", *run.agent.panels, *run.history.figure_names()]
    measures = [
        *own_numbers(run),
        *run.history.tracked_names(),
        *run.history.evaluations.columns[5:],
    ]
    known += measures
    known += GRID_PANELS if gridworld_of(run) else ()
    for name in panels:
        if name not in known and name not in [
            f"evaluation/{x}" for x in ("reward", "length", *measures)
        ]:
            raise ValueError(f"There is no curve {name!r}; there are {[*dict.fromkeys(known)]}.")
    panels = panels or (("reward",) if isinstance(ax, Axes) else default_panels(run))
    xlabel = "updates" if run.agent.learns_offline else "environment steps"
    return plot_history(run.history, panels, run.title, ax, maps(run, panels), xlabel)


def plot_values(run: Run, x: Any, y: Any, at: Nest, ranges: Any, labels: Any, ax: Any) -> Figure:
    if drawers := maps(run, GRID_PANELS):
        axes = axes_for(2, run.title, ax)
        return [draw(panel) for draw, panel in zip(drawers.values(), axes, strict=True)][-1]

    space = run.task.observation_space
    parts, structure = tree_flatten(zeros(space))
    kinds = [k for part in tree_leaves(map_space(_Dimensions, space)) for k in part.choices]
    if has_image(space) or len(kinds) < 2:
        raise ValueError(f"plot_values needs observations of two or more numbers, not {space}.")
    x, y = (
        check_argument(name, value, Number(0, len(kinds) - 1, whole=True))
        for name, value in (("x", x), ("y", y))
    )
    if x == y:
        raise ValueError("x and y must be different dimensions of the observation.")
    if ranges is not None and np.shape(ranges) != (2, 2):
        raise ValueError(f"ranges must be ((low, high), (low, high)); got {ranges!r}.")

    seen = _flat(playing.visited(run))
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
    value, action = playing.ask(run, _value_and_action, batch)

    names = None
    if isinstance(choices := run.task.action_space, spaces.Discrete):
        names = run.task.action_names or [f"action {a}" for a in range(choices.n)]
    else:  # the first part, as the environment would get it
        action = run.task.actions.values(action).reshape(len(rows), -1)[:, 0]
    labels = labels or (f"observation[{x}]", f"observation[{y}]")
    value, action = value.reshape(len(ys), -1), action.reshape(len(ys), -1)
    return plot_plane(xs, ys, value, action, names, labels, run.title, ax)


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
