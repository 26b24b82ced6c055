"""What the parts that keep old steps to learn from have in common."""

from abc import ABC, abstractmethod

from rlnb.backend.frameworks import Tensor, tf
from rlnb.parts.part import Part
from rlnb.records.families import WEIGHT


class Memory(Part, ABC):
    """A replay, or a learned model. An agent that has one can learn offline, and can clear it."""

    used_in_acting = False

    @abstractmethod
    def held(self) -> int:
        """How many steps it holds."""

    @abstractmethod
    def clear(self) -> None:
        """Forget them all."""

    def why_not_clear(self) -> str | None:
        """If the steps are the user's own, a sentence that says so."""
        return None

    def weighting(self) -> tuple[Tensor, Tensor]:
        """The present weights of the reward's terms, and the limit that their sum is clipped to."""
        context = self._context
        config = context.config
        if context.live_clock is None:
            config = config.as_tensors(context.clock.scalars, context.clock.steps)
        weights = [getattr(config, WEIGHT + name) for name in config.reward_terms]
        return tf.stack(weights), config.clip_rewards
