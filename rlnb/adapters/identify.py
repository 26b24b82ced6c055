"""Finds out what a task is.

That is all that its environment holds, but for the episode's state, which `movement.py` finds.
"""

import contextlib
import dataclasses
import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlnb.adapters.contents import NOTED_OVERRIDES, Item, Path
from rlnb.adapters.contract import Checked
from rlnb.adapters.copying import CannotCopy, all_layers, by_class_name, layers, true_copy
from rlnb.adapters.digests import DEEPEST, Digests, digest_of, members_of, uncached_attributes
from rlnb.adapters.drawing import set_render_mode
from rlnb.adapters.gym_adapter import GymEnvs, GymVectorEnvs
from rlnb.adapters.gym_view import GymView
from rlnb.adapters.movement import Movement, play
from rlnb.adapters.overrides import Overrides
from rlnb.adapters.task import Task
from rlnb.backend.global_rng import OwnChance
from rlnb.envs.actions import Actions
from rlnb.envs.interface import Envs
from rlnb.envs.tensor_env import TensorEnv
from rlnb.records.task_identity import Parts, TaskIdentity, changed_paths, is_under

GymEnv: TypeAlias = gym.Env | VectorEnv
_STEPS = 8  # after each of two resets
_LIMIT = "the time limit"
_RECIPE = "the function that makes it"
# These change nothing that an agent meets, but for the time limit, which is a part by itself.
ONLOOKERS = {
    Checked,
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
    wrappers.vector.RecordEpisodeStatistics,
}
# Attributes in which Gymnasium and rlnb note how an environment was made, seeded or drawn.
_BOOKKEEPING = {
    *("spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_preset"),
    *("_np_random_seed", "metadata", "_metadata", "render_mode", "render_fps"),
    NOTED_OVERRIDES,
}


class _Reading(NamedTuple):
    """What can be told without playing. It has the episode's state too."""

    parts: Parts
    state: frozenset[str]  # as far as it shows already
    copy_bytes: int  # the memory that each further environment takes


class _Trial(NamedTuple):
    """What playing a copy has shown. It holds while these `parts` do, state apart."""

    parts: Parts
    state: frozenset[str] = frozenset()
    rewards: str | None = None


@dataclasses.dataclass
class _Known:
    """What is kept about a task, so that nothing is made or played again without need."""

    recipe: Parts | None = None
    samples: _Reading | None = None  # made by that recipe
    trial: _Trial | None = None
    state_in_play: frozenset[str] = frozenset()


_known: weakref.WeakKeyDictionary[Task, _Known] = weakref.WeakKeyDictionary()


def identify(task: Task, trained: Task | None = None) -> TaskIdentity:
    """What the task is at the moment. For a test task, also give the one that is `trained` on."""
    reading = _reading(task)
    return _identity(task, reading, _trial(task, trained or task, reading))


class Watch:
    """Notes what a task is as an evaluation starts. It plays nothing, as an environment may log."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._before = _reading(task)
        self.copy_bytes = self._before.copy_bytes

    def stop(self, trained: Task) -> Callable[[], TaskIdentity]:
        """Call this after playing. The function gives the task as it was, even at a later time."""
        task, before = self._task, self._before
        if not task.only_tensors:  # what evaluation has changed is state, such as a global log
            changed = changed_paths(before.parts, _reading(task).parts)
            _known.setdefault(task, _Known()).state_in_play |= frozenset(changed)
        if not _is_an_object(task) or task.given is not trained.given:
            identity = _identity(task, before, None)
            return lambda: identity

        # The object in training was read in mid-episode, and only a trial can tell its state.
        def with_a_trial() -> TaskIdentity:
            return _identity(task, before, _trial(task, trained, _reading(task)))

        return with_a_trial


def _identity(task: Task, reading: _Reading, trial: _Trial | None) -> TaskIdentity:
    state = reading.state | _known.get(task, _Known()).state_in_play
    rewards = None
    if trial is not None:
        # Training shows what changes too seldom for a few steps to, such as a count of wins.
        state |= trial.state | _as_parts(task, task.training.state, trial.state)
        if not changed_paths(reading.parts, trial.parts, trial.state):
            rewards = trial.rewards
    else:  # by chance, an evaluation may have left the episode's state as it found it
        state |= _as_parts(task, task.training.episode, state)
    parts = {path: value for path, value in reading.parts.items() if not is_under(path, state)}
    limit = task.time_limit if task.only_tensors else task.limit
    if limit:
        parts[_LIMIT] = str(min(limit, int(parts.get(_LIMIT, limit))))
    return TaskIdentity(task.name, parts, state, rewards)


def _is_an_object(task: Task) -> bool:
    """Whether it is a Gymnasium object that can be read, and no recipe for one."""
    return task.given is task.source and not isinstance(task.given, AsyncVectorEnv)


def _recipe(task: Task) -> object:
    if isinstance(task.given, AsyncVectorEnv):  # its environments are in other processes
        return task.given.env_fns
    recipe = task.source if task.id is None else gym.registry.get(task.id)
    return (recipe, dict(task.overrides.values)) if task.overrides.values else recipe


def _sample(task: Task, seed: int) -> GymEnv:
    """A new environment by the task's recipe."""
    with _own_chance(task, seed):
        if isinstance(task.given, AsyncVectorEnv):
            with contextlib.suppress(CannotCopy):  # a copy has what the user has set since
                return true_copy(task.given)
            return SyncVectorEnv(task.given.env_fns)
        env = task.source() if task.id is None else task.single()
        task.overrides.give_to(env)
        return env


def _reading(task: Task) -> _Reading:
    if task.only_tensors:  # which keep no state on themselves, and are never copied to play
        return _Reading(_read(task.tensor_env).parts, frozenset(), 0)
    if _is_an_object(task):
        contents = _read_object(task)
        return _Reading(contents.parts, frozenset(contents.drawing), sum(contents.sizes.values()))

    known = _known.setdefault(task, _Known())
    recipe = Digests()
    recipe.add("recipe", _recipe(task))
    if known.samples is None or known.recipe != recipe.parts or task.is_vector:
        if task.id is None and not task.is_vector:
            task.single().close()  # which checks that the function still builds this task
        known.samples = _read_samples(task)
        known.recipe = recipe.parts
    return known.samples


def _read_object(task: Task) -> Digests:
    """The user's object may hold the values of another agent's settings at the moment."""
    if Overrides.noted_in(task.given) is task.overrides:
        return _read(task.given)
    with task.spare_env() as env:
        return _read(env)


def _read_samples(task: Task) -> _Reading:
    """Two samples show what their making leaves to chance, and what memory they share."""
    with (
        contextlib.closing(_sample(task, 0)) as one,
        contextlib.closing(_sample(task, 1)) as another,
    ):
        first, second = _read(one), _read(another)
    by_chance = changed_paths(first.parts, second.parts)
    if by_chance:  # then only the recipe tells what they are drawn from
        first.parts[_RECIPE] = digest_of(_recipe(task))
    size = sum(size for key, size in second.sizes.items() if key not in first.sizes)
    return _Reading(first.parts, frozenset({*by_chance, *first.drawing}), size)


def _trial(task: Task, trained: Task, reading: _Reading) -> _Trial | None:
    """Plays a private copy. The user's own object is never stepped."""
    if task.only_tensors:
        return None
    known = _known.setdefault(task, _Known())
    if known.trial and not changed_paths(known.trial.parts, reading.parts, known.trial.state):
        return known.trial
    if not _is_an_object(task):
        env = _sample(task, 0)
    elif task.trial.untrue_copy or trained.trial.untrue_copy:
        return _Trial(reading.parts)
    else:
        try:
            env = true_copy(task.given)
        except CannotCopy:
            return _Trial(reading.parts)
    with contextlib.closing(env):
        first = _movement(task, env, read=lambda: _read(env).parts)
        second = _movement(task, env, read=dict)  # only to see whether the rewards repeat
        played = _read(env)
    state = {*changed_paths(reading.parts, played.parts, {_RECIPE}), *played.drawing}
    rewards = None
    if first is not None:
        state |= first.in_steps | first.in_resets
        rewards = digest_of(first.rewards)
    # Rewards that do not repeat, or that come from a map drawn by chance, tell nothing.
    if second is None or digest_of(second.rewards) != rewards or _RECIPE in reading.parts:
        rewards = None
    known.trial = _Trial(reading.parts, reading.state | state, rewards)
    return known.trial


def _as_parts(task: Task, changed: set[Path], found: frozenset[str]) -> frozenset[str]:
    """The parts that hold these paths of the user's object, beside the state already `found`."""
    if not isinstance(task.given, gym.Env):
        return frozenset()
    names = {id(layer): name for name, layer in _named_layers(task.given).items()}
    paths = set()
    for keys in changed:
        layer = task.given
        while keys[:1] == ("env",) and isinstance(layer, gym.Wrapper):
            layer, keys = layer.env, keys[1:]
        # Here a list, or whatever lies deeper than a part, has no paths inside it.
        inner = (key.key if isinstance(key, Item) else key for key in keys[:DEEPEST])
        named = [str(key) for key in itertools.takewhile(lambda key: type(key) is str, inner)]
        if named and id(layer) in names:
            paths.add(".".join([names[id(layer)], *named]))
    # Where state has been found inside an attribute, the rest of it may be parameters.
    return frozenset(path for path in paths if not any(is_under(x, {path}) for x in found))


# ---- Playing ----


def play_at_random(env: GymEnv, read: Callable[[], Parts] = dict) -> Movement[str]:
    """Take a few steps, and find which of the parts that `read` gives are changed by them."""
    space = env.single_action_space if isinstance(env, VectorEnv) else env.action_space

    def batch(actions: Actions) -> Envs:
        if isinstance(env, VectorEnv):
            return GymVectorEnvs(env, actions)
        return GymEnvs([Checked(env)], actions)

    mask = batch(Actions(space)).reset(0).action_mask
    actions = Actions(space, mask_size=0 if mask is None else mask.shape[1])
    return play(batch(actions), actions, _STEPS, read)


def _movement(task: Task, env: GymEnv, read: Callable[[], Parts]) -> Movement[str] | None:
    """None if the environment raises an error, which evaluation will meet and say more about."""
    set_render_mode(env, False)
    first, *others = env.envs if isinstance(env, SyncVectorEnv) else [env]
    with contextlib.suppress(Exception), _own_chance(task, 0):
        movement = play_at_random(first, read)
        for other in others:
            play_at_random(other)
        return movement
    return None


def _own_chance(task: Task, seed: int) -> contextlib.AbstractContextManager[None]:
    return OwnChance(seed) if task.trial.draws_globally else contextlib.nullcontext()


# ---- Reading ----


def _read(env: Any) -> Digests:
    """A vector environment is its first environment, and whatever the others have otherwise."""
    named = _named_layers(env)
    contents = Digests(owners=[*all_layers(env), *named.values()])
    contents.parts["the environment with its wrappers"] = " of ".join(named)
    own = {name: uncached_attributes(layer) for name, layer in named.items()}
    for name, layer in named.items():
        members = {k: x for k, x in members_of(type(layer)).items() if k not in own[name]}
        _add_all(contents, name, layer, members)
    contents.sizes.clear()  # copies share their classes, and the globals that those read
    for name, layer in named.items():
        _add_all(contents, name, layer, own[name])
    limits = [x for x in all_layers(env) if isinstance(x, wrappers.TimeLimit)]
    if limits:
        contents.parts[_LIMIT] = str(min(vars(limit)["_max_episode_steps"] for limit in limits))

    innermost = layers(env)[-1]
    if type(innermost) is SyncVectorEnv:
        first, *others = (_read(each).parts for each in innermost.envs)
        for number, other in enumerate(others, start=1):
            for path in changed_paths(first, other):
                contents.parts[f"{path}.in environment {number}"] = other.get(path, "")
    return contents


def _add_all(contents: Digests, name: str, layer: object, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        if key == "_ezpickle_kwargs":  # all that can be read of a simulator that is not Python
            value = {k: x for k, x in value.items() if k not in _BOOKKEEPING}
        is_the_limit = key == "max_episode_steps" and isinstance(layer, TensorEnv)
        if key not in _BOOKKEEPING and not is_the_limit:
            contents.add(f"{name}.{key}", value)


def _named_layers(env: Any) -> dict[str, Any]:
    """Those that make the task what it is, by the names of their classes."""
    counted = [x for x in all_layers(env) if type(x) not in {*ONLOOKERS, SyncVectorEnv}]
    return by_class_name(x.tensor_env if isinstance(x, GymView) else x for x in counted)
