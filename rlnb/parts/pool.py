"""An agent's earlier selves: some for it to train against, and some for it to be rated against."""

from collections.abc import Sequence

import numpy as np

from rlnb.backend.frameworks import tf
from rlnb.backend.state import value_of, variable
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part

Weights = list[tf.Variable]  # a copy of each variable that the agent acts with
_BYTES = 32e6  # fewer selves are kept where they would take more
_RATED = 2


class Pool(Part):
    """Every agent that trains on a game has one, as `agent.opponent_pool`.

    Attributes:
        facing: The self that is the opponent at the moment.
        selves: An even sample of all the copies that have been made, one every `pool_every` steps.
        rated: The selves of the last evaluations, and `ratings` theirs. The untrained agent has 0.
    """

    used_in_acting = False

    def __init__(self, agent: HasContext, live: Sequence[tf.Variable]) -> None:
        super().__init__(agent)
        self.live = list(live)
        size = sum(x.shape.num_elements() * x.dtype.size for x in live)
        room = max(1, int(_BYTES // max(size, 1)) // 2)
        self.facing = self._copy()
        self.selves = [self._copy() for _ in range(min(self.config.pool_size, room))]
        self.rated = [self._copy() for _ in range(min(_RATED, room))]
        self.ratings = variable(np.zeros(len(self.rated)))
        self._copies_made = variable(1, tf.int64)
        self._changed_at = variable(0, tf.int64)

    def next_change(self) -> int:
        """The step at which the opponent changes. Call `catch_up` first."""
        every = self.config.pool_every
        return (self._context.steps // every + 1) * every

    def catch_up(self) -> None:
        """If it is time, add the present agent, and draw the next opponent."""
        steps, every = self._context.steps, self.config.pool_every
        if steps // every <= value_of(self._changed_at) // every:
            return
        chance = np.random.default_rng(self._context.seed_for("pool", steps))
        made, size = int(value_of(self._copies_made)), len(self.selves)
        # Reservoir sampling: every copy so far is as likely as any other to be in the pool.
        place = made if made < size else chance.integers(made + 1)
        if place < size:
            _assign(self.selves[place], self.live)
        earlier = self.selves[chance.integers(min(made + 1, size))]
        is_latest = self.config.opponent == "self" or chance.random() < 0.5
        _assign(self.facing, self.live if is_latest else earlier)
        self._copies_made.assign(made + 1)
        self._changed_at.assign(steps)

    def add_rated(self, rating: float) -> None:
        """The present agent takes the place of the oldest."""
        for older, newer in zip(self.rated, [*self.rated[1:], self.live], strict=True):
            _assign(older, newer)
        self.ratings.assign([*value_of(self.ratings)[1:], rating])

    def _copy(self) -> Weights:
        return [variable(x.read_value()) for x in self.live]


def _assign(targets: Weights, sources: Weights) -> None:
    for target, source in zip(targets, sources, strict=True):
        # A deep copy, so that compiled code can go on updating the source in place.
        target.assign(tf.raw_ops.DeepCopy(x=source))
