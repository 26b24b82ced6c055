"""Stable-Baselines3's keywords: those that are translated, and what to write for the others."""

from collections.abc import Mapping
from typing import Any

_EPSILON = "epsilon=rlnb.linear(1.0, 0.05, 10_000): the first ε, the last, and the steps between"
_GAUSSIAN = "nothing: a Box action's noise is drawn afresh at each step, sized by log_std_init="
_MODEL = "model=, a Keras model of your own"
_NOTHING = "nothing: leave it out"

# By keyword, what ends the sentence "Here, write ...".
INSTEAD = {
    "policy": "nothing: the network follows from the observation space",
    "verbose": "print_every=10_000 for log lines, or learn(display=False) for silence",
    "stats_window_size": "agent.history.episodes.reward.rolling(100).mean()",
    "_init_setup_model": _NOTHING,
    **dict.fromkeys(["use_sde", "sde_sample_freq", "use_sde_at_warmup"], _GAUSSIAN),
    **dict.fromkeys(["rollout_buffer_class", "rollout_buffer_kwargs"], "your own experience()"),
    **dict.fromkeys(["replay_buffer_class", "replay_buffer_kwargs"], "memory=, a ReplayMemory"),
    "optimize_memory_usage": "nothing: each observation is always stored once",
    "n_steps": "td_steps=, for targets with several rewards",
    "exploration_fraction": _EPSILON,
    "exploration_initial_eps": _EPSILON,
    "exploration_final_eps": _EPSILON,
    "target_entropy": "entropy_per_action=-1.0, which is 'auto': the target for each part",
    "n_critics": "twin_critics=True or False, for TD3",
    "use_rms_prop": "optimizer='rmsprop' or optimizer='adam'",
    "rms_prop_eps": "optimizer=rlnb.RMSprop(epsilon=1e-5)",
    # In policy_kwargs.
    "net_arch": "hidden=(64, 64), or policy_kwargs={'net_arch': [64, 64]}",
    "activation_fn": "activation='relu', 'tanh', 'elu' or 'silu'",
    **dict.fromkeys(["features_extractor_class", "features_extractor_kwargs"], _MODEL),
    **dict.fromkeys(["share_features_extractor", "ortho_init"], _MODEL),
    **dict.fromkeys(["full_std", "use_expln", "squash_output"], _GAUSSIAN),
    **dict.fromkeys(["optimizer_class", "optimizer_kwargs"], "optimizer=rlnb.Adam(epsilon=1e-5)"),
    **dict.fromkeys(["lstm_hidden_size", "n_lstm_layers"], "recurrent=(256,), a size for each"),
    "normalize_images": "nothing: pictures are scaled by the bounds of their space",
    # Of learn and load.
    "total_timesteps": "learn(100_000), or learn(steps=100_000)",
    "log_interval": "print_every=10_000, in steps, when you make the agent",
    "tb_log_name": "tensorboard_log='logs/name' when you make the agent",
    "reset_num_timesteps": "nothing: learn always goes on from where it was",
    "progress_bar": "display=True or display=False",
    "custom_objects": "the settings themselves, as in load(path, learning_rate=1e-4)",
    **dict.fromkeys(["print_system_info", "force_reset"], _NOTHING),
}


def instead(keyword: str) -> str:
    return f"{keyword} is Stable-Baselines3's. Here, write {INSTEAD[keyword]}."


def translated(settings: Mapping[str, Any], names: Any) -> dict[str, Any]:
    """The settings in rlnb's terms. `names` are those that the algorithm has."""
    settings = dict(settings)
    match settings.get("train_freq"):
        case (steps, "step"):
            settings["train_freq"] = steps
        case (_, "episode"):
            raise ValueError("train_freq counts steps here: write about an episode's length.")
    if "ent_coef" in settings and "learn_temperature" in names:  # 0.1, "auto" or "auto_0.1"
        given = settings.pop("ent_coef")
        learned = settings["learn_temperature"] = str(given).startswith("auto")
        if given != "auto":
            settings["temperature"] = float(given.removeprefix("auto_")) if learned else given
    if "policy_kwargs" in settings and "policy_kwargs" not in names:
        for name, value in _of_policy(settings.pop("policy_kwargs") or {}).items():
            if name in settings:
                raise ValueError(f"policy_kwargs sets {name}, which is given too: leave one out.")
            settings[name] = value
    return settings


def _of_policy(keywords: Any) -> dict[str, Any]:
    if not isinstance(keywords, Mapping):
        raise TypeError(f"policy_kwargs must be a dict, such as net_arch=[64]; got {keywords!r}.")
    settings: dict[str, Any] = {}
    for name, value in keywords.items():
        match name, value:
            case "net_arch", ({"pi": policy, "vf": critic} | [{"pi": policy, "vf": critic}]):
                settings |= {"hidden": policy, "value_hidden": critic}
            case "net_arch", [*sizes]:
                settings["hidden"] = sizes
            case "activation_fn", _:  # a class of PyTorch's, such as ReLU
                settings["activation"] = getattr(value, "__name__", value)
            case "log_std_init", _:
                settings |= {"log_std_init": value, "log_std_units": "actions"}
            case "n_quantiles", _:
                settings[name] = value
            case "net_arch", _:
                raise ValueError(f"net_arch must be a list, or a dict of pi and vf; got {value!r}.")
            case _ if name in INSTEAD:
                raise TypeError(instead(name))
            case _:
                raise TypeError(f"policy_kwargs cannot hold {name!r}. Here, write {_MODEL}.")
    return settings
