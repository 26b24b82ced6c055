"""A learned reward in place of the task's own."""

from typing import Any

from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.memory.rollout import Rollout
from rlnb.models.custom import check_outputs
from rlnb.parts import settings
from rlnb.parts.context import HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Part
from rlnb.parts.settings import setting


def _reward_model(value: Any) -> Any:
    model = getattr(getattr(value, "scorer", None), "model", value)
    if not isinstance(model, keras.Model | None):
        raise ValueError("a trained rlnb.RewardModel, a Keras model with one output, or None")
    return model


class Judge(Part):
    """Call it on a rollout for the rewards to learn from. The history keeps the task's own."""

    used_in_acting = False

    class Settings(settings.Settings):
        # fmt: off
        reward_model = setting(None,
            "Scores an episode's last observation, in place of all the task's rewards: a trained "
            "RewardModel, or a Keras model.", check=_reward_model, kind="fixed", role="source")
        # fmt: on

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        self.scorer = None
        if (model := self.config.reward_model) is not None:
            self.scorer = Network(agent, model)
            check_outputs(self.scorer.model, self.scorer.space, {"the score": 1})
            # It learned on observations as they are, whatever this agent does with them.
            self.scorer.moments = tf.nest.map_structure(lambda _: None, self.scorer.moments)
            self.scorer.used_in_acting = False

    def __call__(self, rollout: Rollout) -> Tensor:
        if self.scorer is None:
            return rollout.reward * rollout.valid
        ended = (rollout.terminated + rollout.truncated) * rollout.valid
        return ended * self.scorer(rollout.next_observation)[..., 0]
