"""Draws an index in proportion to its priority, in time logarithmic in their number."""

import itertools
from typing import Any

from rlnb.backend.frameworks import Tensor
from rlnb.backend.state import Stateful

FAN = 16  # children of a node: a few wide steps are faster than many binary ones


def level_sizes(size: int) -> list[int]:
    """The lengths of the levels, from the leaves up."""
    sizes = [(size // FAN + 1) * FAN]
    return sizes if sizes[0] == FAN else sizes + level_sizes(sizes[0] // FAN - 1)


class SumTree(Stateful):
    """Level 0 holds the priorities, and each node above it the sum of its children."""

    def __init__(self, levels: list[Any], xp: Any) -> None:
        self.levels, self._xp = levels, xp

    def set(self, index: Tensor, priority: Tensor) -> None:
        xp = self._xp
        for level in self.levels:
            xp.put(level, index, priority)
            index = index // FAN
            # Summed afresh, not adjusted, so that rounding errors cannot pile up.
            priority = xp.sum(self._children(level, index), 1)

    def recount(self) -> None:
        """Make every sum anew from the priorities. For NumPy arrays only."""
        for children, level in itertools.pairwise(self.levels):
            level[: len(children) // FAN] = children.reshape(-1, FAN).sum(1)

    def below(self, index: Tensor) -> Tensor:
        """The sum of the priorities before each index."""
        xp, total = self._xp, 0.0
        for level in self.levels:
            earlier = xp.arange(FAN) < (index % FAN)[:, None]
            index = index // FAN
            total += xp.sum(self._children(level, index) * xp.cast(earlier, "float64"), 1)
        return total

    def find(self, mass: Tensor) -> Tensor:
        """The index at which the running sum of the priorities passes each `mass`."""
        xp = self._xp
        index = 0 * xp.arange(mass.shape[0])
        for level in reversed(self.levels):
            children = self._children(level, index)
            running = xp.cumsum(children, 1)
            # Rounding may leave a little too much mass: never go past the last child with any.
            passed = (running <= mass[:, None]) & (running < running[:, -1:])
            mass = mass - xp.sum(children * xp.cast(passed, "float64"), 1)
            index = index * FAN + xp.sum(xp.cast(passed, "int64"), 1)
        return index

    def _children(self, level: Any, parent: Tensor) -> Tensor:
        return self._xp.take(level, parent[:, None] * FAN + self._xp.arange(FAN))
