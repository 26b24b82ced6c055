"""Stable-Baselines3's keywords: those that are translated, and what to write for the others."""

from collections.abc import Callable, Mapping
from dataclasses import Field
from typing import Any

from rlnb.backend.checks import Number, check_argument, flag
from rlnb.maths.optimizers import TorchAdam, TorchRMSprop

_EPSILON = "epsilon=rlnb.linear(1.0, 0.05, 10_000): the first ε, the last, and the steps between"
_GAUSSIAN = "nothing: a Box action's noise is drawn afresh at each step, sized by log_std_init="
_MODEL = "model=, a Keras model of your own"
_NOTHING = "nothing: leave it out"
_OPTIMIZER = "optimizer=rlnb.TorchAdam(epsilon=1e-5) or optimizer=rlnb.TorchRMSprop(epsilon=1e-5)"
_REPLAY = (
    "hindsight=4 in place of HerReplayBuffer and its n_sampled_goal, with hindsight_goal='future' "
    "or 'final'; or for another buffer memory=, a ReplayMemory"
)
_OPTIMIZER_EPSILON = 1e-5  # what Stable-Baselines3's A2C gives to either

# By keyword, what ends the sentence "Here, write ...".
INSTEAD = {
    "policy": "nothing: the network follows from the observation space",
    "verbose": "print_every=10_000 for log lines, or learn(display=False) for silence",
    "stats_window_size": "agent.history.episodes.reward.rolling(100).mean()",
    "_init_setup_model": _NOTHING,
    **dict.fromkeys(["use_sde", "sde_sample_freq", "use_sde_at_warmup"], _GAUSSIAN),
    **dict.fromkeys(["rollout_buffer_class", "rollout_buffer_kwargs"], "your own experience()"),
    **dict.fromkeys(["replay_buffer_class", "replay_buffer_kwargs"], _REPLAY),
    "n_sampled_goal": "hindsight=4, for DQN, SAC or TD3",
    "goal_selection_strategy": "hindsight=4, with hindsight_goal='future' or 'final'",
    "copy_info_dict": "nothing: hindsight stores whatever compute_reward reads of info",
    "optimize_memory_usage": "nothing: each observation is always stored once",
    "n_steps": "td_steps=, for targets with several rewards",
    "exploration_fraction": _EPSILON,
    "exploration_initial_eps": _EPSILON,
    "exploration_final_eps": _EPSILON,
    "target_entropy": "entropy_per_action=, the target ÷ the numbers in an action; 'auto' is -1.0",
    "action_noise": "nothing: only TD3 and DDPG add noise to their actions",
    "n_critics": "twin_critics=True or False, for TD3",
    # In policy_kwargs.
    "net_arch": "hidden=(64, 64), or policy_kwargs={'net_arch': [64, 64]}",
    "activation_fn": "activation='relu', 'tanh', 'elu' or 'silu'",
    **dict.fromkeys(["features_extractor_class", "features_extractor_kwargs"], _MODEL),
    **dict.fromkeys(["share_features_extractor", "ortho_init"], _MODEL),
    **dict.fromkeys(["full_std", "use_expln", "squash_output", "clip_mean"], _GAUSSIAN),
    **dict.fromkeys(["optimizer_class", "optimizer_kwargs"], _OPTIMIZER),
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


Fields = Mapping[str, Field]  # the settings that an algorithm declares


def translated(settings: Mapping[str, Any], fields: Fields) -> dict[str, Any]:
    """The settings in rlnb's terms. A keyword that the algorithm itself declares keeps its name."""
    settings = dict(settings)
    match settings.get("train_freq"):
        case (steps, "step"):
            settings["train_freq"] = steps
        case (_, "episode"):
            raise ValueError("train_freq counts steps here: write about an episode's length.")
    if "action_noise" in settings and settings["action_noise"] is None:
        if "action_noise" not in fields:
            del settings["action_noise"]
        elif _needs_a_number(fields["action_noise"]):
            settings["action_noise"] = 0.0

    def translate(keywords: list[str], meaning: Callable[..., dict[str, Any]]) -> None:
        given = {k: settings.pop(k) for k in keywords if k in settings and k not in fields}
        if not given:
            return
        for name, value in meaning(**given).items():
            if name in settings:
                raise ValueError(
                    f"{next(iter(given))} sets {name}, which is given too: leave one out."
                )
            settings[name] = value

    if "learn_temperature" in fields:
        translate(["ent_coef"], _of_ent_coef)
    translate(["use_rms_prop", "rms_prop_eps"], _of_rms_prop)
    translate(["policy_kwargs"], lambda policy_kwargs: _of_policy(policy_kwargs or {}, fields))
    return settings


def _needs_a_number(field: Field) -> bool:
    check = field.metadata["check"]
    return isinstance(check, Number) and not check.optional


def _of_ent_coef(ent_coef: float | str) -> dict[str, Any]:
    """SAC's is a number that stays as it is, or "auto" or "auto_0.1" for one that is learned."""
    if not isinstance(ent_coef, str):
        return {"temperature": ent_coef, "learn_temperature": False}
    start = "1.0" if ent_coef == "auto" else ent_coef.removeprefix("auto_")
    try:
        return {"temperature": float(start), "learn_temperature": ent_coef.startswith("auto")}
    except ValueError:
        raise ValueError(
            f"ent_coef must be a number, 'auto', or such as 'auto_0.1'; got {ent_coef!r}."
        ) from None


def _of_rms_prop(
    use_rms_prop: bool = True, rms_prop_eps: float = _OPTIMIZER_EPSILON
) -> dict[str, Any]:
    if not check_argument("use_rms_prop", use_rms_prop, flag):
        return {"optimizer": TorchAdam(epsilon=_OPTIMIZER_EPSILON)}
    epsilon = check_argument("rms_prop_eps", rms_prop_eps, Number())
    return {"optimizer": TorchRMSprop(epsilon=epsilon)}


def _of_policy(keywords: object, fields: Fields) -> dict[str, Any]:
    if not isinstance(keywords, Mapping):
        raise TypeError(f"policy_kwargs must be a dict, such as net_arch=[64]; got {keywords!r}.")
    settings: dict[str, Any] = {}
    for name, value in keywords.items():
        if name == "net_arch":
            settings |= _of_net_arch(value, fields)
        elif name == "activation_fn":  # a class of PyTorch's, such as ReLU
            settings["activation"] = getattr(value, "__name__", value)
        elif name == "log_std_init":
            settings |= {"log_std_init": value, "log_std_units": "actions"}
        elif name == "n_quantiles":
            settings["n_quantiles"] = value
        elif name in INSTEAD:
            raise TypeError(instead(name))
        else:
            raise TypeError(f"policy_kwargs cannot hold {name!r}. Here, write {_MODEL}.")
    return settings


def _of_net_arch(net_arch: object, fields: Fields) -> dict[str, Any]:
    match net_arch:
        case None:
            return {}
        case [{**parts}]:  # the form of Stable-Baselines3's older releases
            return _of_net_arch(parts, fields)
        case [*sizes]:
            return {"hidden": sizes}
        case {"pi": actor, "qf": critic} if "critic_hidden" in fields:
            return {"hidden": actor, "critic_hidden": critic}
        case {**parts} if "value_hidden" in fields and parts.keys() <= {"pi", "vf"}:
            # A part that is left out has no hidden layer.
            return {"hidden": parts.get("pi", ()), "value_hidden": parts.get("vf", ())}
    wanted = "a list of sizes"
    if "critic_hidden" in fields:
        wanted += ", or a dict of pi and qf"
    elif "value_hidden" in fields:
        wanted += ", or a dict of pi and vf"
    raise ValueError(f"For this algorithm, net_arch must be {wanted}; got {net_arch!r}.")
