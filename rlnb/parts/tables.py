"""Q(s, a) as a table or as tiles, and the parts that only such algorithms have."""

import math
from typing import Any, Self

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.backend import notes
from rlnb.backend.compiler.internals import barrier
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.read_only import read_only
from rlnb.backend.state import variable
from rlnb.envs.actions import mask_width
from rlnb.envs.spaces import map_space, zeros
from rlnb.maths.optimizers import clip_by_norm
from rlnb.maths.random import Random
from rlnb.memory.rollout import Batch, Terms, weighted_sum
from rlnb.models.table import active_rows, axes_of, look_up, table_model
from rlnb.parts.action_values import QNetwork, count_actions
from rlnb.parts.context import HasContext
from rlnb.parts.descent import Descent, Loss
from rlnb.parts.memory import Memory
from rlnb.parts.part import Part

_MOST_ENTRIES = 10**7


class QTable(QNetwork):
    """Has an entry for each observation and action, and counts the visits to each.

    With `tilings`, it also takes Box observations, and cuts each number's range into `tiles`.
    """

    def __init__(
        self, agent: HasContext, initial_value: float = 0.0, tilings: int = 0, tiles: int = 8
    ) -> None:
        Part.__init__(self, agent)
        context = self._context
        n = count_actions(context)
        name, space = context.name, context.window.space
        if context.models.own is not None:
            raise ValueError(f"{name} learns a table. To use a model, use DQN.")
        if any(context.settings.history_sizes[1:]):
            raise ValueError(
                f"{name}'s table has axes for a window of observations, but none for past "
                "actions or rewards. Give history_sizes one number, or use DQN."
            )
        if (axes := axes_of(space, tiles if tilings else 0)) is None:
            raise ValueError(
                f"{name} needs Discrete observations, or with tilings=8 a Box with finite bounds, "
                f"and here they are {space}. Use DQN, or give the space bounds with "
                "gymnasium.wrappers.TransformObservation."
            )
        self._axes = axes
        self.tilings = max(tilings, 1)
        self._n_actions = n
        by_tiling = [tilings] if tilings > 1 else []
        self._shape = (*by_tiling, *(axis.size for axis in axes), n)
        self.size = math.prod(self._shape)
        if self.size > _MOST_ENTRIES:
            smaller = "fewer tilings or tiles" if tilings else "a task with fewer states"
            raise ValueError(
                f"A table of {self.size // n:,} states and {n} actions is too large, as it may "
                f"have {_MOST_ENTRIES:,} entries. Use {smaller}, or DQN on observations of a few "
                "numbers."
            )
        # Rows can be updated alone. A Box of whole numbers may have more axes than a tensor can.
        self.in_rows = tilings > 1 or (not tilings and any(axis.tile_width for axis in axes))
        self._hold(table_model(space, axes, n, initial_value, self.tilings, self.in_rows))
        self.moments = map_space(lambda _: None, space)  # tiles follow the space's own bounds
        self._visits = variable(tf.zeros([self.size], tf.int64))

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        """What the model gives, found without encoding the observation."""
        first, like = (tree_leaves(x)[0] for x in (observation, zeros(self.space)))
        leading = list(np.shape(first))[: len(np.shape(first)) - like.ndim]
        return tf.reshape(look_up(self.weights[0], self.rows(observation)), [*leading, -1])

    def rows(self, observation: Nest) -> Tensor:
        """[batch, tilings]: the rows whose sum is Q. A plain table has one."""
        columns = map_space(
            lambda part, x: tf.reshape(x, [-1, math.prod(part.shape)]), self.space, observation
        )
        numbers = [x[:, i] for x in tf.nest.flatten(columns) for i in range(x.shape[1])]
        return active_rows(numbers, self._axes, self.tilings)

    def row(self, observation: Nest) -> Tensor:
        """A number for each observation, from 0 up."""
        return self.rows(observation)[:, 0]

    def entries(self, observation: Nest, action: Tensor) -> Tensor:
        """[batch, tilings]: the places in the flattened table whose sum is Q(s, a)."""
        return self.rows(observation) * self._n_actions + tf.reshape(action, [-1, 1])

    def add(self, observation: Nest, action: Tensor, amounts: Tensor) -> None:
        """Raise each Q(s, a) by its amount."""
        table, entries = self.weights[0], self.entries(observation, action)
        shares = tf.broadcast_to(amounts[:, None] / self.tilings, entries.shape)
        table.assign_add(
            tf.reshape(tf.scatter_nd(entries[..., None], shares, [self.size]), table.shape)
        )

    def visits_at(self, observation: Nest) -> Tensor:
        """How often each action has been counted here: [batch, actions]."""
        visits = look_up(tf.reshape(self._visits, [-1, self._n_actions]), self.rows(observation))
        return tf.cast(visits, tf.float32) / self.tilings

    def visit(self, observation: Nest, action: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Count these steps. For each: its entries' visits in all, and within this batch."""
        counts = self._count(self.entries(observation, action), tf.cast(valid > 0, tf.int64))
        return tuple(tf.cast(tf.maximum(x, 1), tf.float32) for x in counts)

    def visit_one_of_two(
        self, second: Self, observation: Nest, action: Tensor, valid: Tensor, is_first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As `visit`, where each step updates either this table or `second`, and counts for that.

        This table keeps the visits to both, which exploring reads. The second keeps how many more
        of them went to the first. So where only the total is known, each has had half.
        """
        entries = self.entries(observation, action)
        counted = tf.cast(valid > 0, tf.int64)
        sign = 2 * tf.cast(is_first, tf.int64) - 1
        totals = self._count(entries, counted)
        leads = second._count(entries, sign * counted)
        return tuple(
            tf.maximum(tf.cast(total + sign * lead, tf.float32) / 2, 1)
            for total, lead in zip(totals, leads, strict=True)
        )

    def _count(self, entries: Tensor, amounts: Tensor) -> tuple[Tensor, Tensor]:
        """Add to the counts of these entries. For each row: their new sum, and how much it rose."""
        amounts = tf.broadcast_to(amounts[:, None], entries.shape)
        # Reading must come first, or XLA would copy the whole table to read from.
        before, amounts = barrier(look_up(self._visits, entries), amounts)
        self._visits.scatter_add(
            tf.IndexedSlices(tf.reshape(amounts, [-1]), tf.reshape(entries, [-1]))
        )
        after = look_up(self._visits, entries)
        return after, after - before

    def counts(self) -> Tensor:
        """The visits to each place in the flattened table."""
        return tf.cast(self._visits, tf.float32)

    @property
    def values(self) -> np.ndarray:
        """A read-only copy. Its axes are any tilings, the observation's numbers, and the action."""
        return read_only(self.weights[0].numpy().reshape(self._shape))

    @values.setter
    def values(self, values: np.ndarray) -> None:
        if np.shape(values) != self._shape:
            raise ValueError(f"The table has shape {self._shape}, not {np.shape(values)}.")
        with self._context.lock:
            self.weights[0].assign(np.reshape(np.float32(values), self.weights[0].shape))

    @property
    def visits(self) -> np.ndarray:
        return read_only(self._visits.numpy().reshape(self._shape))


class TableDescent(Descent):
    """The same steps as a `Descent`. Plain ones on a table in rows touch only those used."""

    def step(self, loss: Loss, *arguments: Any, learning_rate: Tensor = None) -> Figures:
        in_rows = [getattr(table, "in_rows", False) for table in self.trained] == [True]
        if not in_rows or self.config.optimizer != "sgd" or notes.open_notebook() or self.prefix:
            return super().step(loss, *arguments, learning_rate=learning_rate)
        (gradient,), figures = self.gradients(loss, *arguments)
        if not isinstance(gradient, tf.IndexedSlices):
            return self.apply(tf.reshape(gradient, [-1]), figures, learning_rate)
        rate = self.learning_rate() if learning_rate is None else learning_rate
        rows, norm = clip_by_norm(gradient.values, self.config.max_grad_norm)
        finite = self.admit(figures["loss"], rate * norm)
        steps = tf.IndexedSlices(tf.where(finite, rate * rows, 0.0), gradient.indices)
        self.weights()[0].scatter_sub(steps)
        return {**figures, "grad_norm": norm, "learning_rate": rate}


class TableModel(Memory):
    """What each action last led to from each state of a `QTable`, to be replayed in planning."""

    def __init__(self, agent: HasContext, table: QTable) -> None:
        super().__init__(agent)
        task, self._table = self._context.task, table
        size = table.size // table.tilings + 1  # the last slot takes the writes that nobody needs
        seen, number = zeros(table.space, size), np.zeros(size, np.float32)
        action = np.zeros(size, np.int64)
        mask = np.zeros((size, mask_width(task.action_space)), bool) if task.has_mask else None
        blank = Batch(seen, action, number, number, number, seen, mask, number, number)
        if names := self.config.reward_terms:
            blank = blank._replace(terms=Terms(np.zeros((size, len(names)), np.float32), number))
        self._slots = [variable(tf.constant(x)) for x in tree_leaves(blank)]
        self._slot_of = variable(tf.fill([size], tf.constant(-1, tf.int64)))
        self._used = variable(0, tf.int64)

    def add(self, batch: Batch) -> None:
        spare, real = self._slot_of.shape[0] - 1, batch.weight > 0
        entry = tf.where(real, self._table.entries(batch.observation, batch.action)[:, 0], spare)
        # Of the environments that took the same step at once, the first speaks for all.
        first = real & (tf.argmax(entry[:, None] == entry, 1) == np.arange(entry.shape[0]))
        slot = tf.gather(self._slot_of, entry)
        new = tf.cast(first & (slot < 0), tf.int64)
        slot = tf.where(slot < 0, self._used + tf.cumsum(new) - 1, slot)
        entry, slot = tf.where(first, entry, spare), tf.where(first, slot, spare)
        self._used.assign_add(tf.reduce_sum(new))
        self._slot_of.scatter_nd_update(entry[:, None], slot)
        steps = batch._replace(weight=tf.ones_like(batch.weight))
        steps = steps._replace(position=None, action_mask=None, next_action=None)
        for kept, values in zip(self._slots, tree_leaves(steps), strict=True):
            kept.scatter_nd_update(slot[:, None], values)

    def sample(self, random: Random) -> Batch:
        """A step for each environment, drawn evenly from the pairs (s, a) that have been tried."""
        slot = random.integers([self.config.n_envs], tf.maximum(self._used, 1))
        values = (tf.gather(kept, slot) for kept in self._slots)
        seen, mask = zeros(self._table.space), 0 if self._context.task.has_mask else None
        terms = Terms(0, 0) if self.config.reward_terms else None
        like = Batch(seen, 0, 0, 0, 0, seen, mask, 0, 0, terms=terms)
        batch = tree_map(lambda _: next(values), like)
        if terms is None:
            return batch
        shaping = batch.reward - batch.terms.total
        total = weighted_sum(batch.terms.values, *self.weighting())
        return batch._replace(reward=total + shaping, terms=batch.terms._replace(total=total))

    def held(self) -> int:
        return int(self._used.numpy())

    def clear(self) -> None:
        for kept in *self._slots, self._used:
            kept.assign(tf.zeros_like(kept))
        self._slot_of.assign(tf.zeros_like(self._slot_of) - 1)
