"""The settings that the agents with a policy network share."""

from typing import Any

from rlnb.loops.settings import Settings, override, setting, settings_class
from rlnb.runtime.checks import COUNT, FRACTION, Number, flag, one_of, sizes


@settings_class
class NetworkSettings(Settings):
    # fmt: off
    activation: str = override(Settings, "activation", "tanh")
    max_grad_norm: Any = override(Settings, "max_grad_norm", 0.5)
    n_envs: int = override(Settings, "n_envs", 8)
    recurrent: tuple[int, ...] = setting((), "fixed", sizes,
        "The sizes of stacked recurrent layers after the others; one number for one.")
    cell: str = setting("lstm", "fixed", one_of("lstm", "elman"),
        "Their kind: 'lstm', or 'elman' for plain tanh units with Xavier's first weights.")
    log_std_init: float = setting(0.0, "fixed", Number(-10, 10),
        "For Box actions, the log of the policy's first standard deviation, in half-ranges.")
    scale_actions: bool | None = setting(None, "fixed", lambda x: x if x is None else flag(x),
        "For Box actions, whether a model's means of −1 and 1 stand for the bounds. Left out, they "
        "do, unless your own model's first means lie within the bounds already.")
    # fmt: on


@settings_class
class PolicySettings(NetworkSettings):
    # fmt: off
    ent_coef: Any = setting(0.0, "scalar", Number(),
        "The reward for keeping the policy random, which keeps it exploring.")
    vf_coef: Any = setting(0.5, "scalar", Number(), "The weight of the value loss.")
    normalize_advantage: bool = setting(False, "switch", flag,
        "Standardise the advantages in each batch.")
    normalize_rewards: bool = setting(False, "fixed", flag,
        "Learn from rewards divided by the running spread of the discounted return.")
    architecture: str = setting("chain", "fixed", one_of("chain", "navigator"),
        "'navigator' gives the last reward to the first of two LSTMs, and the features, velocity "
        "and last action to the second. It has heads that predict the task's info['depth'].")
    depth_coef: Any = setting(0.0, "scalar", Number(), "The weight of a navigator's depth loss.")
    # fmt: on

    def check(self) -> None:
        super().check()
        if self.architecture != "navigator":
            if self.depth_coef:
                raise ValueError("depth_coef needs architecture='navigator', which predicts depth.")
        elif len(self.recurrent) != 2 or self.cell != "lstm" or not all(self.history_sizes):
            raise ValueError(
                "architecture='navigator' needs two LSTMs and the last action and reward, as with "
                "recurrent=(64, 256), history_sizes=(1, 1, 1)."
            )


@settings_class
class ActorCriticSettings(PolicySettings):
    # fmt: off
    n_steps: int = setting(5, "shape", COUNT, "Steps of each environment in each rollout (t_max).")
    gae_lambda: Any = setting(1.0, "scalar", FRACTION,
        "0 trusts the value after one step; 1 uses all the rollout's real rewards.")
    # fmt: on
