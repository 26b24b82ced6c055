"""The shapes of a replay memory's columns, and the room that they take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest
from rlnb.backend.state import paths_of
from rlnb.envs.actions import mask_width
from rlnb.envs.spaces import layout, zeros
from rlnb.memory.extras import Extra, as_declared
from rlnb.memory.sum_tree import level_sizes
from rlnb.memory.window import Window

# Large observations get room for one episode's end in this many steps. If episodes are shorter
# than that, the memory holds fewer steps than its capacity, unless it has been given more `ends`.
_STEPS_PER_END, _LARGE, _FEWEST_ENDS = 16, 1024, 1024


def _is_large(observation: Nest) -> bool:
    return sum(x.nbytes for x in tree_leaves(observation)) > _LARGE


def room_for_ends(steps: Any) -> int:
    """A layout's `ends` for the whole of a rollout of one environment. It is 0 if any would do."""
    ends = int(np.count_nonzero(steps.terminated + steps.truncated))
    crowded = ends > _FEWEST_ENDS and _is_large(tree_map(lambda x: x[0, 0], steps.observation))
    return ends if crowded else 0


@dataclass(frozen=True)
class Column:
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Layout(NamedTuple):
    """With `gaps`, rollouts may hold steps that are no transitions."""

    window: Window
    wanted: int  # the capacity, before it is rounded up to a step of every environment
    n_envs: int = 1
    masks: bool = False
    prioritized: bool = False
    gaps: bool = False
    terms: tuple[str, ...] = ()  # the names of the reward's terms, if it keeps them
    extras: tuple[Extra, ...] = ()
    index_episodes: bool = False  # whether it notes where each step's episode ends
    ends: int = 0  # how many episodes' last observations it has room for, at the least

    @property
    def capacity(self) -> int:
        return math.ceil(self.wanted / self.n_envs) * self.n_envs

    @property
    def size(self) -> int:
        """Rows of the ring: also the newest next observations, and the oldest windows."""
        return self.capacity + self.n_envs * (1 + self.window.reach)

    @property
    def end_slots(self) -> int:
        """Rows after the ring, for the last observations of episodes."""
        if not _is_large(zeros(self.window.observation_space)):
            return self.capacity + 1
        some = max(
            self.capacity // _STEPS_PER_END, min(self.capacity, max(self.ends, _FEWEST_ENDS))
        )
        return math.ceil(some / self.n_envs) * self.n_envs + 1

    def columns(self) -> dict[str, Nest]:
        def column(length: int | None, example: Any) -> Column:
            example = np.asarray(example)
            return Column(() if length is None else (length, *example.shape), example.dtype)

        window, size, whole = self.window, self.size, np.int64(0)
        rows = size + self.end_slots + 1  # the last row takes the writes that nobody needs
        mask = np.zeros(mask_width(window.action_space), np.bool_) if self.masks else None
        terms = np.zeros(len(self.terms), np.float32)
        seen = {"observation": zeros(window.observation_space), "action_mask": mask}
        extras = {x.name: column(size, np.zeros(x.shape, x.dtype)) for x in self.extras}
        indexed = self.index_episodes
        return tree_map(lambda x: column(rows, x), seen) | {
            "action": column(size, zeros(window.action_space)),
            "reward": column(size, np.float32(0)),
            "terminated": column(size, False),
            "valid": column(size, False),
            "following": column(size, whole),
            "needed_until": column(self.end_slots + 1, whole),
            **dict.fromkeys(["oldest", "newest", "ends"], column(None, whole)),
            "sums": [column(n, 0.0) for n in level_sizes(size)] if self.prioritized else None,
            "highest": column(None, 0.0) if self.prioritized else None,
            "terms": column(size, terms) if self.terms else None,
            "weights": column(len(terms), np.float32(0)) if self.terms else None,
            "reward_limit": column(None, np.float32(0)) if self.terms else None,
            "extras": extras or None,
            "episode": column(size, whole) if indexed else None,
            "episode_last": column(size + 1, whole) if indexed else None,
            "episodes_ended": column(self.n_envs, whole) if indexed else None,
        }

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in tree_leaves(self.columns()))

    def build(self, make: Callable[[str, Column], Any]) -> dict[str, Nest]:
        """`make(path, column)` for each column, in their structure."""
        columns = self.columns()
        return tree_map(lambda column, path: make(path, column), columns, paths_of(columns))

    def settings(self) -> dict[str, Any]:
        """The settings of an agent whose memory this is."""
        return {
            "buffer_size": self.wanted,
            "n_envs": self.n_envs,
            "history_sizes": self.window.sizes,
            "prioritized": self.prioritized,
        }

    def differences(self, other: "Layout") -> str:
        """As text, which is empty if there are none."""

        def facts(x: Layout) -> dict[str, Any]:
            spaces = layout(x.window.observation_space, x.window.action_space)
            kept = {"extras": as_declared(x.extras), "index_episodes": x.index_episodes}
            return {"spaces": spaces, "action_masks": x.masks, **x.settings(), **kept}

        ours, theirs = facts(self), facts(other)
        found = [f"{k} {v}, not {theirs[k]}" for k, v in ours.items() if v != theirs[k]]
        if self.terms != other.terms:
            kept = f"the reward_terms {[*self.terms]}" if self.terms else "only whole rewards"
            wanted = f"the reward_terms {[*other.terms]}" if other.terms else "whole ones"
            found.append(f"{kept}, not {wanted}")
        return "; ".join(found)

    def require_index(self, maker: str) -> None:
        if not self.index_episodes:
            raise ValueError(
                f"To find the later steps of an episode, make the {maker} with index_episodes=True."
            )

    def check_fits(self) -> None:
        free = psutil.virtual_memory().available
        if self.nbytes > free:
            raise self.too_large(f"{free / 1e9:,.1f} GB of memory is free")

    def too_large(self, room: str) -> MemoryError:
        return MemoryError(
            f"Replay of {self.wanted:,} steps needs {self.nbytes / 1e9:,.1f} GB, and {room}. "
            "Lower buffer_size, or keep it on disk with replay_path='replay.h5'."
        )
