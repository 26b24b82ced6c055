"""How an agent is put together: `plan` checks its arguments, and `build` makes all its state."""

import secrets
import threading
from collections.abc import Mapping
from typing import Any, cast

import pandas as pd

from rlnb.adapters.info_keys import require_terms
from rlnb.adapters.task import Task
from rlnb.backend.checks import SEED, check_argument
from rlnb.backend.devices import choose_device
from rlnb.backend.frameworks import tf
from rlnb.backend.global_rng import seeded
from rlnb.backend.state import find
from rlnb.envs.actions import mask_width
from rlnb.envs.names import REGRET
from rlnb.envs.no_task import Data
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.models.custom import in_precision
from rlnb.parts import dynamics
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import Context, HasContext, derive_seed
from rlnb.parts.dataset import logged_columns, logged_observations
from rlnb.parts.descent import Descent
from rlnb.parts.memory import Memory
from rlnb.parts.model_registry import ModelSource
from rlnb.parts.part import parts_in
from rlnb.parts.pool import Pool
from rlnb.parts.reward_scale import RewardScale
from rlnb.parts.reward_weights import spelt_out
from rlnb.training import by_columns, model_advice, plain_models, validation
from rlnb.training.loop_choice import check_task, make_loop
from rlnb.training.loops.selves import acting_weights
from rlnb.training.owner import Blueprint, EnvSource, Owner
from rlnb.training.preset_checks import without_unusable
from rlnb.training.presets import complete
from rlnb.training.run import Run
from rlnb.training.task_settings import TaskSettings

_EVALUATIONS = 10  # in the budget, on a test task or in a game, unless `eval_every` says otherwise
_USERS_LINE = 6  # for a warning: up from `build`'s steps to where the agent is being made


def plan(
    cls: type[Owner],
    env: EnvSource | ReplayMemory | Task,
    seed: int | None,
    model: ModelSource | None,
    eval_env: EnvSource | Task | None,
    settings: Mapping[str, Any],
    lock: "threading.RLock | None" = None,
) -> Blueprint:
    """Make the task and complete the settings. A fork gives tasks that are made already."""
    if isinstance(env, pd.DataFrame):
        raise TypeError("To learn from a table, first read it with rlnb.ReplayMemory.from_frame.")
    if isinstance(env, ReplayMemory):
        env, settings = _without_a_task(cls, env, eval_env, settings)
    given = cls.Settings.checked(spelt_out(settings))
    given_seed = check_argument("seed", seed, SEED)
    seed = secrets.randbelow(2**31) if given_seed is None else int(given_seed)

    task = env if isinstance(env, Task) else _make_task(cls, env, seed, given)
    task.training.take_over()  # until `build` hands it back, no change in it is the user's
    eval_task = None if eval_env is None else task.sibling(eval_env)
    check_task(cls, task)

    config = _complete_settings(cls, task, given, has_own_model=model is not None)
    if (eval_task or task.is_game) and config.eval_every is None and "eval_every" not in given:
        config = config.replace(eval_every=max(1, config.budget // _EVALUATIONS))
    device = choose_device(config.device)
    return Blueprint(
        task=task,
        eval_task=eval_task,
        context=Context(cls.__name__, task, config, seed, device, lock or threading.RLock()),
        model=model,
        given=given,
        seed_was_given=given_seed is not None,
        is_fork=isinstance(env, Task),
    )


def build(run: Run, blueprint: Blueprint) -> None:
    """Give a new run its parts and its loop. The agent must hold the run, for `self.config`."""
    _check_sizes(run, blueprint)
    run.task_settings.apply(run.settings, 0)  # a fork's task comes with the original's values
    if not blueprint.is_fork:
        _examine_task(run, blueprint)
    with tf.device(run.device), seeded(run.seed_for("model")):
        with in_precision(run.settings.precision):
            _make_parts(run, blueprint.model)
        by_columns.remember(run, logged_columns(run.settings))
        by_columns.remember(run, run.task.columns)
        run.settings = without_unusable(run.learner, given=blueprint.given)
        run.use_loop(make_loop(type(run.agent), run.learner))
        if not blueprint.is_fork:
            _examine_model(run, blueprint)
    run.task.training.hand_over()


# ---- The steps of `plan` ----


def _without_a_task(
    cls: type[Owner],
    data: ReplayMemory,
    eval_env: EnvSource | Task | None,
    settings: Mapping[str, Any],
) -> tuple[Data, dict[str, Any]]:
    """For an agent that was given data in place of an environment: a task, and its settings."""
    if not cls.learns_offline:
        raise TypeError(
            f"{cls.__name__} needs an environment. To learn from data alone, use IQL, CQL or "
            "BehaviorCloning. To start from these steps, give them as memory=."
        )
    mask_size = mask_width(data.action_space) if Storage.of(data).layout.masks else 0
    settings = {**settings, "data": data}
    if eval_env is None:
        settings.setdefault("eval_every", None)  # there is nothing to play in
    return Data(data.observation_space, data.action_space, mask_size), settings


def _make_task(cls: type[Owner], env: EnvSource, seed: int, given: dict[str, Any]) -> Task:
    time_limit = given.get("max_episode_steps")
    any_mask = given.get("mask_source") != "info"
    task = Task(env, time_limit, derive_seed(seed, "task"), any_mask, cls.actions_in_parts)
    return TaskSettings(task).for_a_new_agent(given)


def _complete_settings(
    cls: type[Owner], task: Task, given: dict[str, Any], has_own_model: bool
) -> CommonSettings:
    """The settings that were given, then the task's preset, then the defaults."""
    config = complete(cls, task, given, has_own_model)
    if task.columns is not None and "track" not in given:
        config = config.replace(track=dict(config.track) | {REGRET: "sum"})
    if task.is_game and config.opponent is None and not cls.plays_both_seats:
        config = config.replace(opponent="pool")
    takes_observations = has_own_model and not cls.model_is_dynamics
    if takes_observations and "normalize_observations" not in given:  # whatever a preset says
        return config.replace(normalize_observations=False)
    return config


# ---- The steps of `build` ----


def _check_sizes(run: Run, blueprint: Blueprint) -> None:
    """Refuse settings that cannot fit in memory or do not go together, before allocating."""
    with run.setting_uses.noting("shape"):
        rollout_length = run.agent.rollout_length
    has_own_model = blueprint.model is not None
    validation.check_room(run.settings, run.task.observation_space, rollout_length, has_own_model)
    run.settings.check()


def _examine_task(run: Run, blueprint: Blueprint) -> None:
    """Try out a user's task. Normalise its observations if the default model would need that."""
    config = run.settings
    is_chosen = _scaling_is_chosen(run, blueprint)
    we_may_scale = blueprint.model is None and config.adapt_to_task
    # A user's model gets advice of its own, from `_examine_model`.
    is_scaled = is_chosen or we_may_scale or blueprint.model is not None
    logged = logged_observations(config)
    validation.examine(run.task, blueprint.seed_was_given, is_scaled, logged, _USERS_LINE)
    for task in filter(None, [run.task, run.eval_task]):
        require_terms(task, config.reward_terms)
    if run.task.trial.scale and we_may_scale and not is_chosen:
        run.settings = config.replace(normalize_observations=True)


def _make_parts(run: Run, model: ModelSource | None) -> None:
    """Run the algorithm's own `build`."""
    agent, context = run.agent, run.context
    with plain_models.noting_variables() as made:
        if model is not None:
            _take_in_model(run, model)
        run.set_before_build = set(agent.own_attributes())
        context.building = True
        with run.setting_uses.noting("fixed"):
            agent.build()
        if run.task.is_game:
            pool = Pool(cast(HasContext, agent), acting_weights(run.learner))
            vars(agent)["opponent_pool"] = pool
    context.building = False
    if context.models.claim() is not None:
        raise ValueError(f"{run.name} has no network, so it cannot take model=.")
    run.settings.check_parts(parts_in(agent))
    _name_descents(agent)
    _check_terms_can_be_kept(run)
    run.task.wanted = run.wanted_info()
    plain_models.take_in(run.learner, made)


def _take_in_model(run: Run, model: ModelSource) -> None:
    context, actions = run.context, run.task.action_space
    if not run.agent.model_is_dynamics:
        context.models.take_in(model, context.window.space, actions)
        return
    try:
        context.models.take_in(model, dynamics.input_space(context), actions)
    except ValueError as error:
        error.add_note(f"{run.name}'s model takes one vector: the observation, then the action.")
        raise


def _name_descents(agent: Owner) -> None:
    """Where there are several, the one called `critic_descent` reports `critic_loss`."""
    descents: dict[str, Descent] = find(agent, Descent)
    if len(descents) < 2:
        return
    for path, descent in descents.items():
        words = path.replace("/", "_").split("_")
        descent.prefix = "".join(f"{word}_" for word in words if not word.startswith("descent"))


def _check_terms_can_be_kept(run: Run) -> None:
    """A memory weighs the terms anew, and cannot know by what each reward was once divided."""
    normalizes = any(scale.moments for scale in parts_in(run.agent, RewardScale))
    if run.settings.reward_terms and normalizes and parts_in(run.agent, Memory):
        raise ValueError(
            f"{run.name} would store normalised rewards, to which a new weight of reward_terms "
            "could not be applied. Set normalize_rewards=False."
        )


def _examine_model(run: Run, blueprint: Blueprint) -> None:
    """Warn if the user's model takes in observations that are far from 1 in size."""
    if not _scaling_is_chosen(run, blueprint):
        model_advice.warn_of_scale(run.context, _USERS_LINE)


def _scaling_is_chosen(run: Run, blueprint: Blueprint) -> bool:
    """Whether the user or a preset has decided on `normalize_observations`."""
    return "normalize_observations" in blueprint.given or run.settings.normalize_observations
