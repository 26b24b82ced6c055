"""An action space as an agent sees it. Nothing here loads TensorFlow.

An action of whole numbers has *parts*, each with its own count of values. An agent either chooses
each part by itself, or numbers all the combinations and treats them as one Discrete action.
"""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

MOST_COMBINATIONS = 4096
MOST_VALUES = 32  # of a part of a Box. Beyond that, their order matters more than each one does.


def parts_of_action(space: Any) -> tuple[list[int], list[int]]:
    """Each part's count of values and its first value. There are none in a Box of floats."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)], [int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape), [0] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.dtype.kind != "f":
        lows, highs = ([*map(int, x.flat)] for x in (space.low, space.high))
        return [high - low + 1 for low, high in zip(lows, highs, strict=True)], lows
    return [], []


def mask_width(space: Space) -> int:
    return sum(parts_of_action(space)[0])


class Actions:
    """`space` is the environment's, and `view` the agent's: Discrete, MultiDiscrete or a float Box.

    `mask_size` is the number of entries in the task's action mask, or 0.
    """

    def __init__(self, space: Any, in_parts: bool = True, mask_size: int = 0) -> None:
        counts, starts = parts_of_action(space)
        if not counts and not isinstance(space, spaces.Box):
            raise ValueError(
                "Actions must be Discrete, MultiDiscrete, MultiBinary or a Box, and here they are "
                f"{space}. Convert them with gymnasium.wrappers.TransformAction."
            )
        self.space, self.view, self.mask_size = space, space, mask_size or sum(counts)
        self.combined = self.rounded = False
        self._spread = None  # [value of a part, combination]: whether the one is in the other
        if in_parts and isinstance(space, spaces.Box) and not mask_size:
            self.rounded = max(counts, default=0) > MOST_VALUES
        if self.rounded:
            low = np.where(space.bounded_below, space.low, -np.inf).astype(np.float32)
            high = np.where(space.bounded_above, space.high, np.inf).astype(np.float32)
            self.view, counts, starts = spaces.Box(low, high), [], []
        elif counts and not isinstance(space, spaces.Discrete):
            self.combined = not in_parts or self.mask_size != sum(counts)
            joint = math.prod(counts)
            if self.combined and joint > max(MOST_COMBINATIONS, mask_size):
                raise _too_many(space, joint)
            self.view = spaces.Discrete(joint) if self.combined else spaces.MultiDiscrete(counts)
        self.counts, self.starts = np.array(counts, np.int64), np.array(starts, np.int64)
        if self.combined:
            self.strides = self.view.n // np.cumprod(self.counts)  # the last part changes fastest
            if self.mask_size == sum(counts) and len(counts) > 1:
                numbers = np.arange(self.view.n)
                self._spread = np.zeros((self.mask_size, self.view.n), np.float32)
                self._spread[self._places(numbers), numbers[:, None]] = 1

    def viewed_mask(self, mask: Any, as_floats: Any = np.float32) -> Any:
        """The task's masks, [..., mask_size], for the `view`. They may be arrays or tensors."""
        if mask is None or self._spread is None:
            return mask
        return as_floats(mask) @ self._spread > len(self.counts) - 0.5

    def _parts(self, action: np.ndarray) -> np.ndarray:
        """[batch, part], each numbered from 0."""
        parts = action.reshape(len(action), -1)
        return parts // self.strides % self.counts if self.combined else parts

    def _places(self, action: np.ndarray) -> np.ndarray:
        return self._parts(action) + np.cumsum(self.counts) - self.counts

    def values(self, action: np.ndarray) -> np.ndarray:
        """A batch of the agent's actions in the environment's terms."""
        if not len(self.counts):
            action = np.clip(action, self.space.low, self.space.high)
            return np.round(action).astype(np.int64) if self.rounded else action.astype(np.float32)
        return (self._parts(action) + self.starts).reshape(len(action), *self.space.shape)

    def scored(self, action: np.ndarray) -> list[int]:
        """Where one of the environment's actions stands among the agent's Q-values or chances."""
        if not len(self.counts):
            return []
        parts = np.ravel(action) - self.starts
        return (
            [int(parts @ self.strides)] if self.combined else self._places(parts[None])[0].tolist()
        )

    def names(self) -> tuple[str, ...] | None:
        """For each of those, where a number would say too little."""
        if self.combined:
            return tuple(str(x.tolist()) for x in self.values(np.arange(self.view.n)))
        if isinstance(self.view, spaces.MultiDiscrete):
            parts = enumerate(zip(self.starts, self.counts, strict=True))
            return tuple(f"a[{i}] = {first + k}" for i, (first, n) in parts for k in range(n))
        return None


def _too_many(space: Space, n: int) -> ValueError:
    count = f"{n:,}" if n < 10**12 else "too many"
    return ValueError(
        f"The actions {space} have {count} combinations. This algorithm needs an output for each, "
        f"and takes at most {MOST_COMBINATIONS:,}. Use PPO, which chooses each part by itself."
    )
