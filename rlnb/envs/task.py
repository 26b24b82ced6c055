"""Turns whatever was given as `env` into environments to train and evaluate on."""

import contextlib
import copy
import dataclasses
import difflib
import functools
import inspect
from collections.abc import Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from rlnb.envs.atari import is_atari, make_atari
from rlnb.envs.env_process import EnvProcess
from rlnb.envs.gym_adapter import OLD_GYM, GymEnvs, GymVectorEnvs, autoreset_mode, checked_reset
from rlnb.envs.interface import Envs
from rlnb.envs.registry import OWN, tensor_env_for
from rlnb.envs.spaces import layout, zeros
from rlnb.envs.tensor_batch import TensorBatch, TensorEnvs, check_tensor_env
from rlnb.envs.tensor_env import TensorEnv
from rlnb.runtime.extras import missing_extra


class Task:
    """An id, a Gymnasium environment, a function returning one, a vector or a tensor environment.

    `given` is the user's own Gymnasium object, if there is one: it is trained on as it is, and
    never closed. `tensor_env` is the task's form that can be compiled, if it has one.
    `info_shapes` describes the first `info`. The algorithm sets `wanted` to a blank for each entry
    that training must carry.
    """

    name: str
    has_mask: bool
    fps: float
    _spec: Any

    def __init__(self, env: Any, max_episode_steps: int | None = None) -> None:
        self.source = env
        self.id = env if isinstance(env, str) else None
        self.given = env if isinstance(env, gym.Env | VectorEnv) else None
        self.tensor_env = tensor_env_for(env) if isinstance(env, str) else None
        self.is_atari = isinstance(env, str) and is_atari(env)
        self._limit = max_episode_steps
        self.wanted: dict[str, np.ndarray] | None = None

        sample: Any
        if isinstance(env, str):
            sample = self.tensor_env if env in OWN else _make(env)
        elif callable(env) and not isinstance(env, gym.Env | VectorEnv | TensorEnv):
            sample = env()
        else:
            sample = env
        if isinstance(sample, TensorEnv):
            self.tensor_env, self.source = sample, self.id or sample
            self.info_shapes = {k: np.shape(x)[1:] for k, x in check_tensor_env(sample).items()}
            self.has_mask = "action_mask" in self.info_shapes
            self.name, limit = self.id or type(sample).__name__, sample.max_episode_steps
            self.fps = sample.render_fps
        else:
            limit = self._describe_gym(sample)
        self.preset = getattr(self.tensor_env, "_preset", None) or self.name
        names = self.tensor_env.action_names if self.tensor_env else self._meanings
        self.action_names = tuple(map(str, names)) if names else None
        single = "single_" if isinstance(sample, VectorEnv) else ""
        self.observation_space: gym.Space = getattr(sample, f"{single}observation_space")
        self.action_space: gym.Space = getattr(sample, f"{single}action_space")
        zeros(self.observation_space)  # refuses the spaces that cannot be held in arrays

        if self.given is not None and limit and max_episode_steps:
            max_episode_steps = min(limit, max_episode_steps)  # its own limit still applies
        self.time_limit: int | None = max_episode_steps or limit

    def _describe_gym(self, sample: Any) -> int | None:
        if not isinstance(sample, gym.Env | VectorEnv):
            hint = f" {OLD_GYM}" if hasattr(sample, "step") else ""
            raise TypeError(
                "env must be an id, a gymnasium.Env, a function returning one, a Gymnasium vector "
                f"environment or an rlnb.TensorEnv; got {type(sample).__name__}.{hint}"
            )
        if isinstance(sample, VectorEnv):
            self.given = sample
            if self._limit:
                raise ValueError(
                    "max_episode_steps cannot be imposed on a vector environment: "
                    "give it to gymnasium.make_vec instead."
                )
        _, info = checked_reset(sample)
        arrays = {k: x for k, x in info.items() if isinstance(x, np.ndarray)}
        self.info_shapes = {k: x.shape[isinstance(sample, VectorEnv) :] for k, x in arrays.items()}
        actions = (
            sample.single_action_space if isinstance(sample, VectorEnv) else sample.action_space
        )
        self.has_mask = "action_mask" in info and isinstance(actions, gym.spaces.Discrete)
        self._meanings = sample.unwrapped.get_action_meanings() if self.is_atari else None  # type: ignore[union-attr]
        self.fps = sample.metadata.get("render_fps") or 10
        spec = self._spec = sample.spec
        self.name = spec.id if spec else type(sample.unwrapped).__name__
        if self.given is None:
            sample.close()
        return spec.max_episode_steps if spec else None

    @property
    def n_envs(self) -> int | None:
        """How many environments the user's object holds."""
        return None if self.given is None else getattr(self.given, "num_envs", 1)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.given, VectorEnv)

    @property
    def has_gaps(self) -> bool:
        """Whether some steps are only resets, and no transitions."""
        envs = self.given
        return isinstance(envs, VectorEnv) and autoreset_mode(envs) == AutoresetMode.NEXT_STEP

    def sibling(self, env: Any) -> "Task":
        """Another task that the same agent can play."""
        other = Task(env)
        if other.time_limit is None and self._limit and not other.is_vector:
            other = Task(env, self._limit)
        if layout(other.observation_space, other.action_space) != layout(
            self.observation_space, self.action_space
        ):
            raise ValueError(
                f"{other.name} has observations {other.observation_space} and actions "
                f"{other.action_space}, but the agent was built for {self.observation_space} and "
                f"{self.action_space}."
            )
        return other

    def key(self) -> Hashable:
        """A fingerprint of the part of the task that gets compiled."""
        return self.tensor_env and self.batch(1).key()

    def batch(self, n: int) -> TensorBatch:
        assert self.tensor_env is not None
        return TensorBatch(self.tensor_env, n, self.time_limit, self.wanted)

    def open(self, n: int, *, eager: bool = False) -> Envs:
        """Environments to train on, stepped from Python."""
        if isinstance(self.given, VectorEnv):
            return GymVectorEnvs(self.given, self.wanted, owned=self.given is not self.source)
        if self.given is not None:
            copies = [self.make_one() for _ in range(n - 1)]
            return GymEnvs([self._limited(self.given), *copies], self.wanted, owned=False)
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        return GymEnvs([self.make_one() for _ in range(n)], self.wanted)

    def open_copies(self, n: int, *, render: bool = False, eager: bool = False) -> Envs:
        """Up to `n` environments that share nothing with those used for training."""
        if isinstance(self.given, VectorEnv):
            envs = _copy(self.given) if self.given is self.source else self.source()
            if render:
                for env in getattr(envs.unwrapped, "envs", []):
                    _set_render_mode(env, True)
                _set_render_mode(envs, True)
            return GymVectorEnvs(envs, self.wanted)
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        return GymEnvs([self.make_one(render) for _ in range(n)], self.wanted)

    def open_apart(self, *, eager: bool = False) -> tuple[Envs, EnvProcess | None]:
        """One environment, in a process of its own unless it is made of tensors."""
        if self.only_tensors:
            return TensorEnvs(self.batch(1), eager), None
        recipe = self.source
        if self.is_atari:
            recipe = functools.partial(make_atari, recipe, self.time_limit)
        elif self.id is not None:  # the spec, because the id may have been registered in a cell
            recipe = dataclasses.replace(self._spec, max_episode_steps=self.time_limit)
        process = EnvProcess(
            recipe, self.observation_space, self.action_space, [*(self.wanted or ())]
        )
        return GymEnvs([self._limited(process)], self.wanted), process

    @contextlib.contextmanager
    def drawing(self, render: bool) -> Iterator[None]:
        """With `render`, have the user's own object draw into arrays for the time being."""
        inner: Any = self.given.unwrapped  # type: ignore[union-attr]
        before = inner.render_mode
        if render:
            _set_render_mode(inner, True)
        try:
            yield
        finally:
            if inner.render_mode != before:
                inner.render_mode = before

    def make_one(self, render: bool = False) -> gym.Env:
        """A new Gymnasium environment."""
        if self.id is not None:
            drawn = {"render_mode": "rgb_array"} if render else {}
            return _make(self.id, max_episode_steps=self._limit, **drawn)
        env = self.source() if self.given is None else _copy(self.given)
        _set_render_mode(env, render)
        return self._limited(env)

    def independent_source(self) -> Any:
        """What to give a second agent, so that the two never step the same object."""
        if self.given is self.source:
            return _copy(self.given)
        return copy.copy(self.source) if isinstance(self.source, TensorEnv) else self.source

    @property
    def only_tensors(self) -> bool:
        """False for the twins of Gymnasium's tasks, where Python steps the original."""
        return self.tensor_env is not None and (self.id is None or self.id in OWN)

    def _limited(self, env: gym.Env) -> gym.Env:
        return gym.wrappers.TimeLimit(env, self._limit) if self._limit else env


def _make(env_id: str, **keywords: Any) -> gym.Env:
    try:
        if is_atari(env_id):
            return make_atari(env_id, **keywords)
        return gym.make(env_id, disable_env_checker=True, **keywords)
    except gym.error.DependencyNotInstalled as error:
        if "Box2D" in str(error):
            raise missing_extra(env_id, "box2d") from error
        raise ImportError(f"{env_id} needs a package that is missing. {error}") from error
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        ids = {name.lower(): name for name in gym.registry}
        close = [ids[name] for name in difflib.get_close_matches(env_id.lower(), ids)]
        hint = (
            f"Did you mean {' or '.join(close)}?" if close else "See gymnasium.pprint_registry()."
        )
        raise ValueError(f"There is no environment {env_id!r}. {hint}") from error


def _copy(env: Any) -> Any:
    try:
        if isinstance(
            env.unwrapped, AsyncVectorEnv
        ):  # a deep copy would share, then close, its pipes
            if env is not env.unwrapped:
                raise TypeError("it is a wrapper around other processes")
            return SyncVectorEnv(env.env_fns, autoreset_mode=autoreset_mode(env))
        return copy.deepcopy(env)
    except Exception as error:
        raise TypeError(
            f"This needs a copy of the environment, and it cannot be copied ({error}). Give the "
            "agent a function that makes one, or a second one to evaluate on with eval_env=."
        ) from error


def _set_render_mode(env: Any, render: bool) -> None:
    """Make a private copy draw into arrays, or not at all, so that it never opens a window."""
    inner = env.unwrapped
    if not isinstance(inspect.getattr_static(inner, "render_mode", None), property):
        can_draw = "rgb_array" in inner.metadata.get("render_modes", ())
        if render and can_draw:
            inner.render_mode = "rgb_array"
        elif inner.render_mode == "human":
            inner.render_mode = None
