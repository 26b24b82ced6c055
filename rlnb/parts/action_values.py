"""Q(s, a) for each Discrete action, as a network."""

from typing import Any

from gymnasium import spaces

from rlnb.backend.frameworks import Nest, tf
from rlnb.envs.interface import Percept
from rlnb.maths.actions import masked
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import dueling_model, q_model
from rlnb.models.probing import ends_in_softmax, refuse_softmax
from rlnb.parts.context import Context, HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal, Part


def count_actions(context: Context) -> int:
    if not isinstance(space := context.task.action_space, spaces.Discrete):
        raise ValueError(
            f"{context.name} needs Discrete actions, and {context.task.name} has {space}. For "
            "continuous actions use SAC or PPO, or gymnasium.wrappers.DiscretizeAction."
        )
    return int(space.n)


class QNetwork(Network):
    """Gives [batch, actions]. With `dueling`, that is made of a value and advantages."""

    def __init__(
        self, agent: HasContext, *, dueling: bool = False, separate_streams: bool = True
    ) -> None:
        Part.__init__(self, agent)
        context, n = self._context, count_actions(self._context)
        space, own = context.window.space, context.models.claim()
        if own is not None:
            if context.settings.detect_softmax and any(ends_in_softmax(own, space)):
                raise refuse_softmax("the Q-values")
            streams: Any = {"an advantage for each action": n, "the value": 1}
            check_outputs(own, space, streams if dueling else {"a Q-value for each action": n})
        if dueling:
            model = dueling_model(space, n, context.layout, own, separate_streams)
            self._hold(model, ("dueling", separate_streams))
        else:
            self._hold(own or q_model(space, n, context.layout))

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        if so_far.q is not None:
            return so_far
        q = masked(self(self._input(percept, state)), percept.action_mask)
        return so_far._replace(value=tf.reduce_max(q, axis=1), q=q)

    def _input(self, percept: Percept, state: Nest) -> Nest:
        return percept.observation
