"""Asks an agent about many observations at once, for the pictures of what it has learned."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from optree import tree_flatten, tree_leaves

from rlnb.agents import playing
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import as_batch, has_image, map_space, zeros
from rlnb.maths.random import Random
from rlnb.runtime.backend import Nest
from rlnb.runtime.checks import Number, check_argument
from rlnb.runtime.fingerprint import fingerprint
from rlnb.views.figure import axes_for
from rlnb.views.maps import plot_grid, plot_plane

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

GRID_PANELS = "values", "exact_values"
_POINTS = 64  # along a continuous dimension
_solutions: dict[Any, Any] = {}  # the last few, as a live plot asks again and again


def _value_and_action(agent: "Agent", percept: Percept, state: Nest) -> Nest:
    return agent._appraise(percept, state)[0], agent.act(percept, state, Random(0), False)[0]


def gridworld_of(agent: "Agent") -> Gridworld | None:
    return env if isinstance(env := agent._task.tensor_env, Gridworld) else None


def maps(agent: "Agent", panels: Sequence[str]) -> dict[str, Callable[[Axes], Any]]:
    """For a gridworld: functions that draw the learned and exact values, on one colour scale."""
    if (world := gridworld_of(agent)) is None or not set(panels) & set(GRID_PANELS):
        return {}
    gamma = min(agent._config.at(agent.steps)["gamma"], 0.999)  # so that there is a solution
    if (key := (fingerprint(world), gamma)) not in _solutions:
        if len(_solutions) > 8:
            _solutions.clear()
        _solutions[key] = world.policy_iteration(gamma)
    exact, live = _solutions[key], world.find(".S")
    values, policy = playing.ask(agent, _value_and_action, np.arange(world.cells.size))
    error = np.abs(values - exact.values)[live].mean()
    draw = functools.partial(plot_grid, limits=(exact.values[live].min(), exact.values[live].max()))
    return {
        "values": lambda ax: draw(
            world, values, policy, title=f"Learned: off by {error:.2g}", ax=ax
        ),
        "exact_values": lambda ax: draw(world, exact.values, exact.policy, title="Exact", ax=ax),
    }


def plot_values(
    agent: "Agent", x: Any, y: Any, at: Nest, ranges: Any, labels: Any, ax: Any
) -> Figure:
    if drawers := maps(agent, GRID_PANELS):
        axes = axes_for(2, agent._title(), ax)
        return [draw(panel) for draw, panel in zip(drawers.values(), axes, strict=True)][-1]

    space = agent.observation_space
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

    seen = _flat(playing.visited(agent))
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
    value, action = playing.ask(agent, _value_and_action, batch)

    names = None
    if isinstance(agent.action_space, spaces.Discrete):
        names = agent._task.action_names or [f"action {a}" for a in range(agent.action_space.n)]
    else:  # the first part, as the environment would get it
        box: Any = agent.action_space
        action = np.clip(action, box.low, box.high).reshape(len(rows), -1)[:, 0]
    labels = labels or (f"observation[{x}]", f"observation[{y}]")
    value, action = value.reshape(len(ys), -1), action.reshape(len(ys), -1)
    return plot_plane(xs, ys, value, action, names, labels, agent._title(), ax)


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
