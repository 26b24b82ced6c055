"""Reads a ring's steps in their order: one at a time, as sequences, or to their episode's end.

Each function works on tensors and on NumPy arrays, as its ring does.
"""

import math

from optree import tree_map

from rlnb.backend.frameworks import Tensor
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Batch, Sequences


def steps_at(ring: Ring, position: Tensor, windows: bool = False) -> Batch:
    """The single steps at these positions, which may have any shape."""
    xp, leading = ring.xp, tuple(position.shape)
    steps = ring.read(xp.reshape(position, [math.prod(leading)]), 1, 1.0, windows)
    return tree_map(lambda x: xp.reshape(x, [*leading, *x.shape[1:]]), steps)


def transitions_at(ring: Ring, position: Tensor, gamma: Tensor, td_steps: int) -> Batch:
    return ring.read(position, td_steps, gamma)


def last_in_episode(ring: Ring, position: Tensor) -> Tensor:
    """The position of the last step so far of each step's episode."""
    xp, n_envs = ring.xp, ring.layout.n_envs
    last = xp.take(ring.episode_last, xp.take(ring.episode, position % ring.layout.size))
    # A file's index may be a step ahead, if a process died as it added that step.
    newest = ring.newest - n_envs + position % n_envs
    return xp.maximum(xp.minimum(last, newest), position)


def later_in_episode(ring: Ring, position: Tensor, chance: Tensor) -> Tensor:
    """Any position from each step to its episode's last. `chance` is large random whole numbers."""
    n_envs = ring.layout.n_envs
    choices = (last_in_episode(ring, position) - position) // n_envs + 1
    return position + chance % choices * n_envs


def sequences_from(
    ring: Ring, position: Tensor, weight: Tensor, length: int, burn_in: int
) -> Sequences:
    """`length` steps from each position on, after the `burn_in` steps that led there."""
    return _around(ring, position, weight, burn_in, length, ring.oldest, windows=True)


def steps_behind(ring: Ring, position: Tensor, weight: Tensor, td_steps: int) -> Sequences:
    """All the steps that transitions are made of: those of their windows, and then their own."""
    # The ring has room for the windows of its oldest steps.
    return _around(ring, position, weight, ring.layout.window.reach, td_steps, 0, windows=False)


def _around(
    ring: Ring,
    position: Tensor,
    weight: Tensor,
    before: int,
    length: int,
    earliest: Tensor,
    windows: bool,
) -> Sequences:
    xp, n_envs, size = ring.xp, ring.layout.n_envs, ring.layout.size

    def leads_on(at: Tensor) -> Tensor:
        """Whether this step and the next are both stored, and are of one episode."""
        stored = (at >= earliest) & (at + n_envs < ring.newest)
        goes_on = xp.take(ring.following, at % size) < size
        return stored & goes_on & xp.take(ring.valid, (at + n_envs) % size)

    # How far back and ahead each sequence gets, before it meets a step that does not lead on.
    k = xp.arange(before + 1)[:, None]
    back = xp.min(xp.where(~leads_on(position - (k + 1) * n_envs), k, before), 0)
    k = xp.arange(length)[:, None]
    ahead = xp.min(xp.where(~leads_on(position + k * n_envs), k, length - 1), 0)

    time = xp.arange(before + length)[:, None] - before  # 0 at the step that was drawn
    nearest = xp.minimum(xp.maximum(time, -back), ahead)  # padding repeats the nearest real step
    steps = steps_at(ring, position + nearest * n_envs, windows)
    valid = xp.cast(time == nearest, "float32") * steps.weight

    previous = steps.position - n_envs
    starts = (previous < 0) | (xp.take(ring.following, previous % size) >= size)
    # If the burn-in is cut short because older steps were dropped, there is no past to recall.
    starts |= (nearest == -back) & (back < before)
    shared = {name: getattr(steps, name) for name in Sequences._fields if name in Batch._fields}
    shared["weight"] = valid * xp.cast(time >= 0, "float32") * weight
    return Sequences(**shared, episode_start=starts & (time <= ahead), valid=valid)
