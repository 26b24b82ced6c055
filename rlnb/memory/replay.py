"""Replay memory in tensors: a ring that stores each observation once, in its own dtype.

Step t of environment e has the position t × n_envs + e, and sits in the ring at that position
modulo the ring's size. Its next observation is the one stored n_envs places on, except at an
episode's end, where that place holds the next episode's first. Last observations are therefore
kept in a second, smaller ring after the first, and `following` says where to look.
"""

import math

import psutil
from gymnasium import Space
from optree import tree_map

from rlnb.envs.spaces import zeros
from rlnb.maths.random import Random
from rlnb.memory.rollout import Batch, Rollout, merge_time
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.state import Stateful, variable

# Large observations get room for one episode's end in this many steps. If episodes are shorter
# than that, the memory holds fewer steps than its capacity.
_STEPS_PER_END, _LARGE = 16, 1024


class Replay(Stateful):
    """The last `capacity` transitions of `n_envs` environments, added `n_steps` at a time.

    With `n_actions`, action masks are kept too. With `gaps`, rollouts may hold invalid steps.
    """

    def __init__(
        self,
        capacity: int,
        space: Space,
        n_envs: int = 1,
        n_steps: int = 1,
        n_actions: int | None = None,
        gaps: bool = False,
    ) -> None:
        self.n_envs, self.gaps = n_envs, gaps
        self.capacity = math.ceil(capacity / n_envs) * n_envs
        self.size = self.capacity + n_envs  # one more row, for the newest next observations
        seen = zeros(space), None if n_actions is None else tf.zeros(n_actions, tf.bool).numpy()
        seen_bytes = sum(x.nbytes for x in tf.nest.flatten(seen) if x is not None)
        self.end_slots = self.capacity + 1
        if seen_bytes > _LARGE:
            self.end_slots = max(self.capacity // _STEPS_PER_END, n_envs * n_steps) + 1
        rows = self.size + self.end_slots + 1  # the last row takes the writes nobody needs
        _check_fits(rows * seen_bytes + self.size * 23 + self.end_slots * 8, capacity)

        def column(dtype: tf.DType, length: int = self.size, shape: Nest = ()) -> tf.Variable:
            return variable(tf.zeros([length, *shape], dtype))

        self.observation, self.action_mask = tree_map(
            lambda x: column(x.dtype, rows, x.shape), seen
        )
        self.action, self.reward = column(tf.int64), column(tf.float32)
        self.terminated, self.valid = column(tf.bool), column(tf.bool)
        self.following = column(tf.int64)
        self.needed_until = column(tf.int64, self.end_slots + 1)  # the position after its user
        self.oldest, self.newest = (
            variable(0, tf.int64),
            variable(0, tf.int64),
        )  # oldest ≤ p < newest
        self.ends = variable(0, tf.int64)

    def add(self, rollout: Rollout) -> None:
        """Append steps that carry on from the last ones added."""
        newest_seen = tree_map(
            lambda x: x[-1], (rollout.next_observation, rollout.next_action_mask)
        )
        steps = merge_time(rollout)
        count = steps.reward.shape[0]
        positions = self.newest + tf.range(count + self.n_envs, dtype=tf.int64)
        seen = tree_map(
            lambda a, b: tf.concat([a, b], 0), (steps.observation, steps.action_mask), newest_seen
        )
        self._write_seen(positions % self.size, seen)

        positions, index = positions[:count], positions[:count] % self.size
        _write(self.action, index, steps.action)
        _write(self.reward, index, steps.reward)
        _write(self.terminated, index, steps.terminated > 0)
        _write(self.valid, index, steps.valid > 0)
        self.oldest.assign(tf.maximum(self.oldest, self.newest + count - self.capacity))
        self.newest.assign_add(count)
        ended = (steps.terminated + steps.truncated > 0) | (steps.valid == 0)
        self._link(positions, ended, (steps.next_observation, steps.next_action_mask))

    def end_episodes(self) -> None:
        """Treat the episodes in progress as truncated, because the environments start afresh."""
        positions = self.newest - self.n_envs + tf.range(self.n_envs, dtype=tf.int64)
        last = self._read_seen(tf.gather(self.following, positions % self.size))
        self._link(positions, positions >= self.oldest, last)

    def _link(self, positions: Tensor, ended: Tensor, next_seen: Nest) -> None:
        """Record where each step's next observation is, and keep the last ones of episodes."""
        number = self.ends + tf.cumsum(tf.cast(ended, tf.int64), exclusive=True)
        slot = tf.where(ended, number % self.end_slots, self.end_slots)
        self.ends.assign_add(tf.reduce_sum(tf.cast(ended, tf.int64)))
        _write(self.needed_until, slot, positions + 1)
        # Free the slot that is next in turn, by dropping the steps up to the one that needs it.
        # (Reading slots just before writing them would make XLA copy the whole column.)
        freed = tf.gather(self.needed_until, self.ends % self.end_slots)
        self.oldest.assign(tf.maximum(self.oldest, freed))
        self._write_seen(self.size + slot, next_seen)
        following = tf.where(ended, self.size + slot, (positions + self.n_envs) % self.size)
        _write(self.following, positions % self.size, following)

    def sample(self, random: Random, batch_size: int, td_steps: int, gamma: Tensor) -> Batch:
        """Transitions drawn uniformly, each up to `td_steps` steps long."""
        tries = 16 if self.gaps else 1  # at most every other step is a gap
        held = tf.maximum(self.newest - self.oldest, 1)
        positions = self.oldest + random.integers([batch_size, tries], held)
        if self.gaps:
            valid = tf.cast(tf.gather(self.valid, positions % self.size), tf.float32)
            return self.read(
                tf.gather(positions, tf.argmax(valid, 1), batch_dims=1), td_steps, gamma
            )
        return self.read(positions[:, 0], td_steps, gamma)

    def read(self, positions: Tensor, td_steps: int, gamma: Tensor) -> Batch:
        """The transitions that start at these positions."""
        index = last = positions % self.size
        reward = tf.gather(self.reward, index)
        steps = tf.ones_like(reward)
        if td_steps > 1:
            ahead = positions[:, None] + self.n_envs * tf.range(td_steps, dtype=tf.int64)
            # A transition stops at its episode's end, and at the newest step.
            stops = tf.gather(self.following, ahead % self.size) >= self.size
            stops |= ahead + self.n_envs >= self.newest
            k = tf.range(td_steps, dtype=tf.int64)
            extra = tf.reduce_min(tf.where(stops, k, td_steps - 1), axis=1)
            rewards = tf.gather(self.reward, ahead % self.size) * gamma ** tf.cast(k, tf.float32)
            reward = tf.reduce_sum(tf.where(k <= extra[:, None], rewards, 0.0), axis=1)
            steps, last = tf.cast(extra + 1, tf.float32), (index + extra * self.n_envs) % self.size

        following, terminated = tf.gather(self.following, last), tf.gather(self.terminated, last)
        next_observation, next_action_mask = self._read_seen(following)
        return Batch(
            observation=self._read_seen(index)[0],
            action=tf.gather(self.action, index),
            reward=reward,
            terminated=tf.cast(terminated, tf.float32),
            truncated=tf.cast((following >= self.size) & ~terminated, tf.float32),
            next_observation=next_observation,
            next_action_mask=next_action_mask,
            steps=steps,
            weight=tf.cast(tf.gather(self.valid, index), tf.float32),
        )

    def _read_seen(self, index: Tensor) -> Nest:
        return tree_map(lambda x: tf.gather(x, index), (self.observation, self.action_mask))

    def _write_seen(self, index: Tensor, seen: Nest) -> None:
        tree_map(lambda x, new: _write(x, index, new), (self.observation, self.action_mask), seen)


def _write(column: tf.Variable, index: Tensor, values: Tensor) -> None:
    column.scatter_update(tf.IndexedSlices(values, index))


def _check_fits(needed: int, capacity: int) -> None:
    free = psutil.virtual_memory().available
    if needed > free:
        raise MemoryError(
            f"Replay of {capacity:,} steps needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB "
            "of memory is free. Lower buffer_size."
        )
