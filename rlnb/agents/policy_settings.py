"""The settings that the actor-critics share."""

from typing import Any

from rlnb.loops.settings import Settings, override, setting, settings_class
from rlnb.runtime.checks import COUNT, FRACTION, Number, flag, sizes


@settings_class
class PolicySettings(Settings):
    # fmt: off
    activation: str = override(Settings, "activation", "tanh")
    max_grad_norm: Any = override(Settings, "max_grad_norm", 0.5)
    n_envs: int = override(Settings, "n_envs", 8)
    ent_coef: Any = setting(0.0, "scalar", Number(),
        "The reward for keeping the policy random, which keeps it exploring.")
    vf_coef: Any = setting(0.5, "scalar", Number(), "The weight of the value loss.")
    normalize_advantage: bool = setting(False, "switch", flag,
        "Standardise the advantages in each batch.")
    normalize_rewards: bool = setting(False, "fixed", flag,
        "Learn from rewards divided by the running spread of the discounted return.")
    recurrent: tuple[int, ...] = setting((), "fixed", sizes,
        "The sizes of stacked LSTMs after the other layers; one number for one.")
    log_std_init: float = setting(0.0, "fixed", Number(-10, 10),
        "For Box actions, the log of the policy's first standard deviation.")
    # fmt: on


@settings_class
class ActorCriticSettings(PolicySettings):
    # fmt: off
    n_steps: int = setting(5, "shape", COUNT, "Steps of each environment in each rollout (t_max).")
    gae_lambda: Any = setting(1.0, "scalar", FRACTION,
        "0 trusts the value after one step; 1 uses all the rollout's real rewards.")
    # fmt: on
