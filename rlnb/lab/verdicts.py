"""Whether a player has won, and why. Only what the task itself declares counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlnb.adapters.copying import layers
from rlnb.adapters.digests import digest_of
from rlnb.adapters.gym_view import GymView
from rlnb.adapters.identify import ONLOOKERS
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.envs.registry import TWINS, tensor_env_for
from rlnb.envs.tensor_env import TensorEnv, Verdict


class Ending(NamedTuple):
    """What is known of an episode after its last step."""

    terminated: bool
    rewards: np.ndarray
    info: Mapping[str, Any]
    rules: TensorEnv | None  # the task as a tensor environment, if it has such a form
    state: Nest  # for those rules


def verdict_on(ending: Ending, task: Task, threshold: float | None) -> Verdict:
    """The task's own verdict, or else by `is_success`, or else by its reward threshold."""
    how = _how_it_ended(ending, task)
    if own := _own_verdict(ending):
        won, reason = own
    elif "is_success" in ending.info:
        won = bool(ending.info["is_success"])
        reason = f"{how} The task reports {'success' if won else 'no success'}."
    elif threshold is not None:
        won = bool(ending.rewards.sum() >= np.float32(threshold))
        compared = "reaches" if won else "is short of"
        reason = f"{how} Your reward {compared} {threshold:g}, at which the task counts as solved."
    else:
        won, reason = None, how
    if won is None:
        reason += " This task declares no winning or losing, so only the reward counts."
    return won, reason


def _how_it_ended(ending: Ending, task: Task) -> str:
    if ending.terminated:
        return "The episode reached a terminal state."
    if len(ending.rewards) == task.time_limit:
        return "The episode reached its time limit."
    return "The task cut the episode off."


def _own_verdict(ending: Ending) -> Verdict | None:
    rules = ending.rules
    if rules is None or _has_outgrown_its_verdict(rules):
        return None
    verdict: object = rules.verdict(ending.state, ending.terminated, ending.rewards)
    match verdict:
        case None:
            return None
        case (None, str(reason)):
            return None, reason
        case (bool() | np.bool_() as won, str(reason)):
            return bool(won), reason
    raise TypeError(
        f"{type(rules).__name__}.verdict() must return two things: True, False or None, and a "
        f"sentence that says why; got {verdict!r:.100}."
    )


def _has_outgrown_its_verdict(rules: TensorEnv) -> bool:
    """Whether a subclass has a `step` of its own, of which its base's `verdict` knows nothing."""
    members = next(vars(c) for c in type(rules).__mro__ if {"step", "verdict"} & vars(c).keys())
    return "verdict" not in members


# ---- What a Gymnasium environment declares ----


def rules_and_state(env: Any) -> tuple[TensorEnv | None, Nest]:
    """The tensor environment that it runs, or else its twin; and the state after its last step."""
    inner = env.unwrapped
    if not _keeps_the_rules(env):
        return None, None
    if isinstance(inner, GymView):
        return inner.tensor_env, inner.last_state()
    made_by = f"{type(inner).__module__}:{type(inner).__name__}"
    for env_id, (place, _) in TWINS.items():
        if made_by == f"gymnasium.envs.classic_control.{place}Env":
            twin = tensor_env_for(env_id)
            # A twin's parameters have Gymnasium's names, and the user may have changed them.
            vars(twin).update({name: x for name, x in vars(inner).items() if hasattr(twin, name)})
            return twin, np.array(inner.state)
    return None, None


def reward_threshold(task: Task, env: Any) -> float | None:
    """The one that Gymnasium has registered, if the task is as it was registered."""
    registered = gym.registry.get(task.name)
    if registered is None:
        return None
    if task.id is None:
        if env.spec is None or not _keeps_the_rules(env):
            return None
        undrawn = {"render_mode": None}
        ours, usual = (digest_of(spec.kwargs | undrawn) for spec in (env.spec, registered))
        if ours != usual or task.time_limit != registered.max_episode_steps:
            return None
    return registered.reward_threshold


def _keeps_the_rules(env: Any) -> bool:
    """Whether its wrappers leave the rewards and the terminal states as they are."""
    wrappers = layers(env)[:-1]
    return all(type(x) in ONLOOKERS or isinstance(x, gym.ObservationWrapper) for x in wrappers)
