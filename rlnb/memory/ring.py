"""The replay ring, which stores each observation once, in its own dtype.

Step t of environment e has the position t × n_envs + e, and sits in the ring at that position
modulo the ring's size. Its next observation is the one stored n_envs places on, except at an
episode's end, where that place holds the next episode's first. Last observations are therefore
kept in a second, smaller ring after the first, and `following` says where to look.

The steps held are those with oldest ≤ position < newest. A write raises `oldest` before it
overwrites anything, and `newest` last, so a ring in a file is whole whenever its process dies.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, variable
from rlnb.memory.arrays import NUMPY, TENSORS
from rlnb.memory.layout import Layout
from rlnb.memory.rollout import Batch, Rollout, weighted_sum
from rlnb.memory.sum_tree import SumTree

_LEAST_ERROR = 1e-4  # so that every transition keeps a chance


class Ring(Stateful):
    """`columns` are those of the layout: variables, or NumPy arrays if `xp` is NUMPY."""

    observation: Nest
    action_mask: Tensor
    action: Tensor
    reward: Tensor  # where there are terms: only what an algorithm has added to their sum
    terminated: Tensor
    valid: Tensor
    following: Tensor  # the row of the next observation
    needed_until: Tensor  # for each last observation, the position past the step that needs it
    oldest: Tensor
    newest: Tensor
    ends: Tensor  # how many last observations have ever been kept
    sums: list[Tensor]  # the levels of the priorities' sum tree
    highest: Tensor  # priority so far
    terms: Tensor  # of each step's reward, which is summed up only when it is read
    weights: Tensor  # of the terms, at present
    reward_limit: Tensor  # to which their sum is clipped
    extras: dict[str, Tensor] | None
    episode: Tensor  # for each step, its episode's row in `episode_last`
    episode_last: Tensor  # for each episode, the position of its last step so far
    episodes_ended: Tensor  # in each environment

    def __init__(self, layout: Layout, columns: dict[str, Nest], xp: Any) -> None:
        self.layout, self.xp = layout, xp
        vars(self).update(columns)

    @classmethod
    def in_tensors(cls, layout: Layout, device: str = "CPU:0") -> "Ring":
        if device.startswith("CPU"):  # which grants any amount, and fails only when it is used
            layout.check_fits()
        try:
            columns = layout.build(lambda _, c: variable(tf.zeros(c.shape, c.dtype)))
        except tf.errors.ResourceExhaustedError:
            raise layout.too_large(f"{device} has not that much free") from None
        return cls(layout, columns, TENSORS)

    def columns(self) -> dict[str, Nest]:
        return {name: getattr(self, name) for name in self.layout.columns()}

    def received(self) -> Tensor:
        """How many steps have ever been added."""
        return self.newest + 0

    # ---- Writing ----

    def add(self, rollout: Rollout) -> None:
        """Append steps that carry on from the last ones added."""
        most = (self.layout.end_slots - 1) // self.layout.n_envs  # each might end an episode
        rollout = rollout._replace(state=None, next_state=None)
        for t in range(0, rollout.reward.shape[0], most):
            self._append(tree_map(lambda x, t=t: x[t : t + most], rollout))

    def _append(self, rollout: Rollout) -> None:
        xp, n_envs, size = self.xp, self.layout.n_envs, self.layout.size
        steps = tree_map(lambda x: xp.reshape(x, [-1, *x.shape[2:]]), rollout)
        count, next_seen = steps.reward.shape[0], (steps.next_observation, steps.next_action_mask)
        newest, rows = self.newest + count, self.newest + xp.arange(count + n_envs)
        positions, index = rows[:count], rows[:count] % size

        xp.assign(self.oldest, xp.maximum(self.oldest, newest - self.layout.capacity))
        ended = (steps.terminated + steps.truncated > 0) | (steps.valid == 0)
        following = self._keep_ends(positions, ended, next_seen)
        seen = steps.observation, steps.action_mask
        self._put_seen(
            rows % size, tree_map(lambda a, b: xp.concat([a, b[-n_envs:]], 0), seen, next_seen)
        )
        xp.put(self.following, index, xp.where(ended, following, rows[n_envs:] % size))
        xp.put(self.action, index, steps.action)
        if self.layout.terms:
            xp.put(self.terms, index, steps.terms.values)
            xp.put(self.reward, index, steps.reward - steps.terms.total)
        else:
            xp.put(self.reward, index, steps.reward)
        xp.put(self.terminated, index, steps.terminated > 0)
        xp.put(self.valid, index, steps.valid > 0)
        for name, column in (self.extras or {}).items():
            xp.put(column, index, (steps.extras or {})[name])
        if self.layout.index_episodes:
            self._index_episodes(positions, ended, steps.valid > 0)
        if self.layout.prioritized:  # a new step is as urgent as any so far
            highest = self.highest + xp.cast(self.highest == 0, "float64")
            self._tree.set(index, highest * xp.cast(steps.valid, "float64"))
        xp.assign(self.newest, newest)

    def _index_episodes(self, positions: Tensor, ended: Tensor, valid: Tensor) -> None:
        """Note which episode each new step is in, and how far those episodes now reach."""
        xp, n_envs, size = self.xp, self.layout.n_envs, self.layout.size
        ends = xp.reshape(xp.cast(ended, "int64"), [-1, n_envs])
        number = self.episodes_ended + xp.cumsum(ends, 0) - ends
        # No more episodes than steps are held, so two of them never share a row.
        episode = xp.reshape(number * n_envs + xp.arange(n_envs), [-1]) % size
        xp.put(self.episode, positions % size, episode)
        next_is_valid = xp.concat([valid[n_envs:], valid[:n_envs] & False], 0)
        is_last = valid & (ended | ~next_is_valid)
        xp.put(self.episode_last, xp.where(is_last, episode, size), positions)
        xp.assign(self.episodes_ended, number[-1] + ends[-1])

    def end_episodes(self, which: Tensor = True) -> None:
        """Treat the episodes in progress as truncated, because what comes next starts afresh."""
        xp, n_envs = self.xp, self.layout.n_envs
        observation, mask, goes_on = self.latest()
        positions, ended = self.newest - n_envs + xp.arange(n_envs), goes_on & which
        kept, index = (
            self._keep_ends(positions, ended, (observation, mask)),
            positions % self.layout.size,
        )
        if self.layout.index_episodes:
            episode = xp.where(ended, xp.take(self.episode, index), self.layout.size)
            xp.put(self.episode_last, episode, positions)
            xp.assign(self.episodes_ended, self.episodes_ended + xp.cast(ended, "int64"))
        xp.put(self.following, index, xp.where(ended, kept, xp.take(self.following, index)))

    def _keep_ends(self, positions: Tensor, ended: Tensor, next_seen: Nest) -> Tensor:
        """Store the next observations of the steps that `ended`. Returns their rows."""
        xp, n_envs, slots = self.xp, self.layout.n_envs, self.layout.end_slots
        ones = xp.cast(ended, "int64")
        slot = xp.where(ended, (self.ends + xp.cumsum(ones, 0) - 1) % slots, slots)
        ends = self.ends + xp.sum(ones)
        xp.put(self.needed_until, slot, (positions // n_envs + 1) * n_envs)
        # Free the slot that is next in turn, by dropping the steps up to the one that needs it.
        # (Reading slots just before writing them would make XLA copy the whole column.)
        freed = xp.minimum(xp.take(self.needed_until, ends % slots), self.newest)
        xp.assign(self.oldest, xp.maximum(self.oldest, freed))
        xp.assign(self.ends, ends)
        self._put_seen(self.layout.size + slot, next_seen)
        return self.layout.size + slot

    def prioritize(self, positions: Tensor, errors: Tensor, alpha: Tensor) -> None:
        """priority = |error|^α (Schaul et al. 2016)."""
        xp, size = self.xp, abs(errors)
        size = xp.where(size < 1e30, size, 1.0)  # one NaN would spoil every sum above it
        priority = xp.cast((size + _LEAST_ERROR) ** alpha, "float64")
        self._tree.set(positions % self.layout.size, priority)
        xp.assign(self.highest, xp.maximum(self.highest, xp.max(priority)))

    def reweigh(self, weights: Tensor, limit: Tensor) -> None:
        """From now on, every step's reward is the sum of its terms with these weights."""
        self.xp.assign(self.weights, weights)
        self.xp.assign(self.reward_limit, limit)

    def level_priorities(self) -> None:
        """Make every step as urgent as a new one. Not for compiled code."""
        levels = [np.asarray(level).copy() for level in self.sums]
        levels[0] = np.where(levels[0] > 0, float(self.highest + 0) or 1.0, 0.0)
        SumTree(levels, NUMPY).recount()
        for level, values in zip(self.sums, levels, strict=True):
            self.xp.assign(level, values)

    def clear(self) -> None:
        """Start again from position 0. If that stops half way, `oldest` is past `newest`."""
        self.xp.assign(self.oldest, self.newest + 1)
        counts = self.newest, self.ends, self.needed_until, self.sums, self.highest
        for column in tree_leaves([counts, self.episode_last, self.episodes_ended, self.oldest]):
            self.xp.assign(column, np.zeros_like(np.asarray(column)))

    # ---- Reading ----

    def rewards(self, index: Tensor) -> Tensor:
        """The rewards of the steps in these rows."""
        reward = self.xp.take(self.reward, index)
        if not self.layout.terms:
            return reward
        terms = self.xp.take(self.terms, index)
        return reward + weighted_sum(terms, self.weights, self.reward_limit, self.xp)

    def sample(
        self, random: Any, batch_size: int, td_steps: int, gamma: Tensor, beta: Tensor
    ) -> Batch:
        """Transitions drawn uniformly, or in proportion to their priorities."""
        xp = self.xp
        if not self.layout.prioritized:
            return self.read(self._draw_uniformly(random, batch_size), td_steps, gamma)
        batch = self.read(self._draw_by_priority(random, batch_size), td_steps, gamma)
        # What is drawn more often counts for less; at β = 1 that undoes the bias exactly.
        priority = xp.take(self.sums[0], batch.position % self.layout.size)
        priority = xp.cast(priority, "float32") + (1 - batch.weight) * 1e30
        return batch._replace(weight=batch.weight * (xp.min(priority) / priority) ** beta)

    def _draw_uniformly(self, random: Any, batch_size: int) -> Tensor:
        xp, held = self.xp, self.xp.maximum(self.newest - self.oldest, 1)
        tries = 16 if self.layout.gaps else 1
        positions = self.oldest + random.integers([batch_size, tries], held)
        if tries == 1:
            return positions[:, 0]
        valid = xp.cast(xp.take(self.valid, positions % self.layout.size), "int64")
        first = xp.cast(xp.cumsum(valid, 1) == 1, "int64") * valid
        # Where every try meets a gap, that is drawn, and has no weight.
        return xp.where(xp.sum(first, 1) > 0, xp.sum(positions * first, 1), positions[:, 0])

    def _draw_by_priority(self, random: Any, batch_size: int) -> Tensor:
        xp, size, oldest, newest = self.xp, self.layout.size, self.oldest, self.newest
        # Dropped steps keep their priorities, so draw only from the stretch that is held.
        edges = xp.concat([xp.reshape(x, [1]) for x in (oldest % size, newest % size)], 0)
        below, total = self._tree.below(edges), xp.sum(self.sums[-1])
        held = below[1] - below[0] + total * xp.cast(edges[1] < edges[0], "float64")
        # One draw from each of batch_size equal shares.
        share = xp.cast(xp.arange(batch_size), "float64")
        share = (share + xp.cast(random.uniform([batch_size]), "float64")) / batch_size
        index = self._tree.find((below[0] + share * held) % total)
        return xp.minimum(oldest + (index - oldest) % size, newest - 1)

    def read(self, positions: Tensor, td_steps: int, gamma: Tensor, windows: bool = True) -> Batch:
        """The transitions that start at these positions, each up to `td_steps` steps long."""
        xp, n_envs, size = self.xp, self.layout.n_envs, self.layout.size
        index, last = positions % size, positions
        reward = self.rewards(index)
        if td_steps > 1:
            k = xp.arange(td_steps)
            ahead = positions[:, None] + n_envs * k
            # A transition stops at its episode's end, and at the newest step.
            stops = xp.take(self.following, ahead % size) >= size
            stops |= ahead + n_envs >= self.newest
            extra = xp.min(xp.where(stops, k, td_steps - 1), 1)
            rewards = self.rewards(ahead % size) * gamma ** xp.cast(k, "float32")
            reward = xp.sum(xp.where(k <= extra[:, None], rewards, 0.0), 1)
            last = positions + extra * n_envs

        following = xp.take(self.following, last % size)
        terminated = xp.take(self.terminated, last % size)
        masks = self.masks(positions, following)
        if windows and self.layout.window.reach:
            seen = self._view(index, positions - n_envs, goes_on=False)
            next_seen = self._view(following, last, goes_on=True)
        else:
            seen = tree_map(lambda x: xp.take(x, index), self.observation)
            next_seen = tree_map(lambda x: xp.take(x, following), self.observation)
        return Batch(
            observation=seen,
            action=xp.take(self.action, index),
            reward=reward,
            terminated=xp.cast(terminated, "float32"),
            truncated=xp.cast((following >= size) & ~terminated, "float32"),
            next_observation=next_seen,
            next_action_mask=masks and masks[1],
            steps=xp.cast((last - positions) // n_envs + 1, "float32"),
            weight=xp.cast(xp.take(self.valid, index), "float32"),
            position=positions,
            action_mask=masks and masks[0],
            extras=tree_map(lambda x: xp.take(x, index), self.extras),
        )

    def read_with(self, function: Callable[..., Nest], *arrays: Tensor, **options: int) -> Nest:
        """Call a function that reads a ring. A `Bridge` does the same for a ring in Python."""
        return function(self, *arrays, **options)

    def masks(self, positions: Tensor, following: Tensor = None) -> tuple[Tensor, Tensor] | None:
        """The action masks before and after these steps, if any are kept."""
        take, index = self.xp.take, positions % self.layout.size
        following = take(self.following, index) if following is None else following
        return tree_map(lambda x: (take(x, index), take(x, following)), self.action_mask)

    def latest(self) -> tuple[Nest, Tensor, Tensor]:
        """The observation and mask that each environment has got to, if its episode goes on."""
        xp, n_envs, size = self.xp, self.layout.n_envs, self.layout.size
        positions = self.newest - n_envs + xp.arange(n_envs)
        following = xp.take(self.following, positions % size)
        return *self._take_seen(following), (positions >= 0) & (following < size)

    def table(self, positions: Tensor, most_numbers: float) -> dict[str, Nest]:
        """The steps as they are stored, with their observations unless those are too large."""
        take, index = self.xp.take, positions % self.layout.size
        following = take(self.following, index)
        table = {"action": take(self.action, index), "reward": self.rewards(index)}
        table["terminated"] = take(self.terminated, index)
        table["truncated"] = (following >= self.layout.size) & ~table["terminated"]
        if sum(math.prod(x.shape[1:]) for x in tree_leaves(self.observation)) <= most_numbers:
            seen, next_seen = self._take_seen(index)[0], self._take_seen(following)[0]
            table = {"observation": seen, **table, "next_observation": next_seen}
        if self.layout.terms:
            table["terms"] = take(self.terms, index)
        if self.extras:
            table["extras"] = tree_map(lambda x: take(x, index), self.extras)
        if self.layout.prioritized:
            table["priority"] = take(self.sums[0], index)
        return table | {"valid": take(self.valid, index)}

    def _view(self, row: Tensor, previous: Tensor, goes_on: bool) -> Nest:
        """The window of the observation in `row`, whose step before is at position `previous`.

        With `goes_on`, the observation is that step's outcome, even if its episode ended there.
        """
        xp, n_envs, size, window = self.xp, self.layout.n_envs, self.layout.size, self.layout.window

        def rows(back: Tensor) -> Tensor:
            return (previous[:, None] - (back - 1) * n_envs) % size

        back = 1 + xp.arange(window.reach)
        foreign = xp.take(self.following, rows(back)) >= size
        foreign = (foreign & (back > goes_on + 0)) | (previous[:, None] < (back - 1) * n_envs)
        age = xp.min(xp.where(foreign, back - 1, window.reach), 1)[:, None]  # of the episode

        def recent(read: Callable[[Tensor], Tensor], count: int, nothing: Any) -> Tensor:
            back = count - xp.arange(count)
            values = read(rows(back))
            inside = xp.reshape(back <= age, [-1, count] + [1] * (len(values.shape) - 2))
            return xp.where(inside, values, nothing)

        back = xp.minimum(window.n_observations - 1 - xp.arange(window.n_observations), age)
        frames = xp.where(back == 0, row[:, None], rows(back))
        past = {"observations": tree_map(lambda x: xp.take(x, frames), self.observation)}
        if window.n_actions:
            actions = functools.partial(xp.take, self.action)
            past["actions"] = recent(actions, window.n_actions, window.no_action)
        if window.n_rewards:
            past["rewards"] = recent(self.rewards, window.n_rewards, 0.0)
        return window.view(past, xp)

    @property
    def _tree(self) -> SumTree:
        return SumTree(self.sums, self.xp)

    def _take_seen(self, index: Tensor) -> Nest:
        columns = self.observation, self.action_mask
        return tree_map(lambda x: self.xp.take(x, index), columns)

    def _put_seen(self, index: Tensor, seen: Nest) -> None:
        columns = self.observation, self.action_mask
        tree_map(lambda x, new: self.xp.put(x, index, new), columns, seen)
