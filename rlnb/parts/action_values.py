"""Q(s, a) for each Discrete action, as a network."""

from typing import Any

from gymnasium import spaces

from rlnb.backend.frameworks import Nest, tf
from rlnb.envs.interface import Percept
from rlnb.maths.actions import masked
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import dueling_model, q_model
from rlnb.models.probing import ends_in_softmax, refuse_softmax
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal, Part
from rlnb.parts.setup import Setup


def count_actions(setup: Setup) -> int:
    if not isinstance(space := setup.task.action_space, spaces.Discrete):
        raise ValueError(
            f"{setup.name} needs Discrete actions, and {setup.task.name} has {space}. For "
            "continuous actions use SAC or PPO, or gymnasium.wrappers.DiscretizeAction."
        )
    return int(space.n)


class QNetwork(Network):
    """Gives [batch, actions]. With `dueling`, that is made of a value and advantages."""

    def __init__(self, agent: Any, *, dueling: bool = False, separate_streams: bool = True) -> None:
        Part.__init__(self, agent)
        setup, n = self._setup, count_actions(self._setup)
        space, own = setup.window.space, setup.claim_model()
        if own is not None:
            if setup.settings.detect_softmax and any(ends_in_softmax(own, space)):
                raise refuse_softmax("the Q-values")
            streams: Any = {"an advantage for each action": n, "the value": 1}
            check_outputs(own, space, streams if dueling else {"a Q-value for each action": n})
        if dueling:
            model = dueling_model(space, n, setup.layout, own, separate_streams)
            self._hold(model, ("dueling", separate_streams))
        else:
            self._hold(own or q_model(space, n, setup.layout))

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        if so_far.q is not None:
            return so_far
        q = masked(self(percept.observation), percept.action_mask)
        return so_far._replace(value=tf.reduce_max(q, axis=1), q=q)
