"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016).

Repeat:
    take a few steps in each environment
    A = the rewards of those steps + the value where they stopped − V(s)
    take one gradient step on them all

That is the family's shared update with nothing added, so the code is in `actor_critic.py`.
"""

from typing import Any

from rlnb.agents.actor_critic import ActorCritic
from rlnb.agents.policy_settings import ActorCriticSettings
from rlnb.loops.settings import override, settings_class


@settings_class
class A2CSettings(ActorCriticSettings):
    ent_coef: Any = override(ActorCriticSettings, "ent_coef", 0.01)
    normalize_rewards: bool = override(ActorCriticSettings, "normalize_rewards", True)


class A2C(ActorCritic):
    """Learns a policy and a value from short rollouts, one gradient step for each.

    Override `advantages` or `loss` to change the maths.
    """

    _name = "A2C"
    _settings_class = A2CSettings
