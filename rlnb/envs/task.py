"""Turns whatever was given as `env` into environments to train and evaluate on."""

import contextlib
import copy
import dataclasses
import difflib
import functools
import weakref
from collections.abc import Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlnb.envs.actions import Actions
from rlnb.envs.atari import is_atari, make_atari
from rlnb.envs.contract import MASK, OLD_GYM, Checked, called, checked_mask
from rlnb.envs.copying import (
    autoreset_mode,
    cannot_copy,
    copies_itself,
    copy_in_play,
    copy_of_part,
    true_copy,
)
from rlnb.envs.drawing import drawing, set_render_mode
from rlnb.envs.env_process import EnvProcess
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.gym_adapter import GymEnvs, GymVectorEnvs, ProcessEnvs, WithOwnChance
from rlnb.envs.interface import Envs
from rlnb.envs.registry import OWN, is_replaced, tensor_env_for
from rlnb.envs.spaces import layout, zeros
from rlnb.envs.tensor_batch import TensorBatch, TensorEnvs, check_tensor_env
from rlnb.envs.tensor_env import TensorEnv
from rlnb.envs.tracking import Changes, Numbers, Statistics, attributes
from rlnb.envs.trial import STEPS, Trial, try_out
from rlnb.runtime.chance import seeded
from rlnb.runtime.extras import missing_extra


class Task:
    """An id, a Gymnasium environment, a function returning one, a vector or a tensor environment.

    `given` is the user's own Gymnasium object, if there is one: it is trained on as it is, and
    never closed. `tensor_env` is the task's form that can be compiled, if it has one.
    `info_shapes` describes the first `info`. The algorithm sets `wanted` to a blank for each entry
    that training must carry. `trial` holds what `examine` has found. `action_space` is as the
    agent sees it, and `actions` converts to the environment's own.
    """

    name: str
    fps: float
    _spec: Any
    _learner: Statistics | EnvProcess | None  # whose wrappers speak for all

    def __init__(
        self,
        env: Any,
        max_episode_steps: int | None = None,
        seed: int = 0,
        any_mask: bool = True,
        in_parts: bool = True,
    ) -> None:
        self.source = env
        self.id = env if isinstance(env, str) else None
        self.given = env if isinstance(env, gym.Env | VectorEnv) else None
        self.tensor_env = tensor_env_for(env) if self.id and not is_replaced(env) else None
        self.is_atari = isinstance(env, str) and is_atari(env)
        self.limit, self._seed, self._any_mask = max_episode_steps, seed, any_mask
        self.wanted: dict[str, np.ndarray] | None = None
        self.trial, self._in_parts = Trial(), in_parts

        sample: Any = env
        with seeded(seed):
            if isinstance(env, str):
                sample = self.tensor_env if self.only_tensors else _make(env)
            elif callable(env) and not isinstance(env, gym.Env | VectorEnv | TensorEnv):
                sample = self._sample_from(env)
            if isinstance(sample, TensorEnv):
                self.tensor_env, self.source = sample, self.id or sample
                self.info_shapes = {k: np.shape(x)[1:] for k, x in check_tensor_env(sample).items()}
                shape = self.info_shapes.get(MASK)
                mask = shape and checked_mask(np.ones(shape), sample.action_space)
                self.name, limit = self.id or type(sample).__name__, sample.max_episode_steps
                self.fps = sample.render_fps
            else:
                limit, mask = self._describe_gym(sample)
        self.preset = getattr(self.tensor_env, "_preset", None) or self.name
        single = "single_" if isinstance(sample, VectorEnv) else ""
        self.observation_space: gym.Space = getattr(sample, f"{single}observation_space")
        self.has_mask, space = mask is not None, getattr(sample, f"{single}action_space")
        self.actions: Actions = Actions(space, in_parts, 0 if mask is None else len(mask))
        self.action_space: gym.Space = self.actions.view
        names = self.tensor_env.action_names if self.tensor_env else self._meanings
        self.action_names = self.actions.names() or (tuple(map(str, names)) if names else None)

        if self.given is not None and limit and max_episode_steps:
            max_episode_steps = min(limit, max_episode_steps)  # its own limit still applies
        self.time_limit: int | None = max_episode_steps or limit
        self._start_tracking()

    def _sample_from(self, function: Any) -> Any:
        if isinstance(sample := function(), gym.Env):
            if (second := function()).unwrapped is sample.unwrapped:  # as `lambda: env` does
                self.source = self.given = second
                return second
            second.close()
        return sample

    def _describe_gym(self, sample: Any) -> tuple[int | None, np.ndarray | None]:
        """Returns its time limit, and its first action mask."""
        if not isinstance(sample, gym.Env | VectorEnv):
            hint = f" {OLD_GYM}" if hasattr(sample, "step") else ""
            raise TypeError(
                "env must be an id, a gymnasium.Env, a function returning one, a Gymnasium vector "
                f"environment or an rlnb.TensorEnv; got {type(sample).__name__}.{hint}"
            )
        if vector := isinstance(sample, VectorEnv):
            self.given = sample
            if self.limit:
                raise ValueError(
                    "max_episode_steps cannot be imposed on a vector environment: "
                    "give it to gymnasium.make_vec instead."
                )
        for space in "observation_space", "action_space":
            if not isinstance(getattr(sample, space, None), gym.Space):
                name = type(sample.unwrapped).__name__
                raise TypeError(f"{name} needs a Gymnasium space as its `{space}` attribute.")
        # This refuses the spaces that cannot be held in arrays.
        zeros(getattr(sample, "single_observation_space" if vector else "observation_space"))
        _, info = called("reset", sample.reset, seed=self._seed)
        arrays = {k: x for k, x in info.items() if isinstance(x, np.ndarray)}
        self.info_shapes = {k: x.shape[vector:] for k, x in arrays.items()}
        self.actions = Actions(getattr(sample, "single_action_space" if vector else "action_space"))
        masks = self._batched([sample], None).reset(self._seed).action_mask
        self._meanings = sample.unwrapped.get_action_meanings() if self.is_atari else None  # type: ignore[union-attr]
        self.fps = sample.metadata.get("render_fps") or 10
        spec = self._spec = sample.spec
        self.name = spec.id if spec else type(sample.unwrapped).__name__
        if self.given is None:
            sample.close()
        return spec.max_episode_steps if spec else None, None if masks is None else masks[0]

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

    @property
    def only_tensors(self) -> bool:
        """False for the twins of Gymnasium's tasks, where Python steps the original."""
        return self.tensor_env is not None and (self.id is None or self.id in OWN)

    @property
    def is_built_in(self) -> bool:
        own = type(self.tensor_env).__module__.startswith("rlnb.")
        return own or self.is_atari

    @property
    def recipe(self) -> str:
        """Its name, or for a user's map the code that makes it."""
        if type(world := self.source) is not Gridworld:
            return self.name
        return f"rlnb.Gridworld({', '.join(f'{k}={x!r}' for k, x in world.arguments().items())})"

    def key(self) -> Hashable:
        """A fingerprint of the part of the task that gets compiled."""
        return self.tensor_env and self.batch(1).key()

    def batch(self, n: int) -> TensorBatch:
        assert self.tensor_env is not None
        return TensorBatch(self.tensor_env, n, self.time_limit, self.wanted, self.actions)

    def examine(self, steps: int = STEPS, with_original: bool = False) -> Trial:
        """Try it out. The user's own object is stepped only if its copies are in doubt."""
        original, before = None, self.given and attributes(self.given)
        if isinstance(self.given, gym.Env) and (with_original or copies_itself(self.given)):
            original = self._batched([self.given], None, owned=False)

        def make() -> Envs:
            if self.only_tensors:
                return TensorEnvs(self.batch(4), eager=True)
            return self._batched([self._new()], None)

        self.trial = Trial()
        steps = steps // 4 if self.only_tensors else steps
        trial = try_out(make, self.observation_space, self.actions, steps, original)
        if before and not original and before != attributes(self.given):
            trial.untrue_copy = "stepping a copy changes the original"
        self.trial = trial
        self.note_use()
        return trial

    # ---- Other tasks ----

    def sibling(self, env: Any, max_episode_steps: int | None = None) -> "Task":
        """Another task that the same agent can play."""
        other = Task(env, max_episode_steps, self._seed, self._any_mask, self._in_parts)
        if other.time_limit is None and self.limit and not other.is_vector:
            other.limit = other.time_limit = self.limit
        ours, theirs = (
            (
                layout(x.observation_space, x.actions.space, x.action_space),
                x.actions.starts.tolist(),
            )
            for x in (self, other)
        )
        if ours != theirs:
            raise ValueError(
                f"{other.name} has observations {other.observation_space} and actions "
                f"{other.actions.space}, but the agent was built for {self.observation_space} and "
                f"{self.actions.space}."
            )
        other.trial.draws_globally = self.trial.draws_globally
        return other

    def for_a_fork(self, max_episode_steps: int | None) -> "Task":
        """The same task for a second agent, so that the two never step the same object."""
        source = copy.copy(self.source) if isinstance(self.source, TensorEnv) else self.source
        source = self._new() if self.given is self.source else source
        fork = Task(source, max_episode_steps, self._seed, self._any_mask, self._in_parts)
        fork.trial = self.trial
        return fork

    def as_it_is(self) -> "Task":
        """To make forks from later, whatever is done to a tensor environment meanwhile."""
        then = copy.copy(self)
        if isinstance(self.source, TensorEnv):
            then.source = copy.copy(self.source)
            plain = {
                k: x for k, x in vars(self.source).items() if type(x) in (np.ndarray, list, dict)
            }
            vars(then.source).update(copy_of_part(plain, {}))
        return then

    # ---- Environments ----

    def open(self, n: int, *, eager: bool = False) -> Envs:
        """Environments to train on, stepped from Python. The first is the user's own, if any."""
        if self.given is None:
            return self.open_copies(n, eager=eager)
        envs = [self.given, *(self._new(i) for i in range(1, 1 if self.is_vector else n))]
        return self._for_training(envs, owned=self.given is not self.source)

    def open_copies(self, n: int, *, render: bool = False, eager: bool = False) -> Envs:
        """More environments to train on."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        return self._for_training([self._new(i, render) for i in range(1 if self.is_vector else n)])

    def single(self, render: bool = False) -> gym.Env:
        """A new Gymnasium environment, as it is: it does not start again by itself."""
        return self._limited(Checked(self._new(0, render), self._any_mask))

    def open_apart(self, n: int = 1, *, eager: bool = False) -> tuple[Envs, EnvProcess | None]:
        """Environments to train on, in a process of their own unless they are made of tensors."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager), None
        self.require_true_copies()
        recipe = self.source
        if self.is_atari:
            recipe = functools.partial(make_atari, recipe, self.time_limit)
        elif self.id is not None:  # the spec, because the id may have been registered in a cell
            recipe = dataclasses.replace(self._spec, max_episode_steps=self.time_limit)
        keys = [*(self.wanted or ())]
        process = EnvProcess(recipe, n, self.limit, keys, self._any_mask, self.statistics())
        self._learner = process
        return ProcessEnvs(process, self.observation_space, self.actions, self.wanted), process

    @contextlib.contextmanager
    def playing(
        self, n: int, trained: "Task", *, render: bool = False, eager: bool = False
    ) -> Iterator[Envs]:
        """Up to `n` environments that scale what they show as those of `trained` now do.

        They share nothing with those. An object given just for playing is used as it is.
        """
        if self.only_tensors:
            yield TensorEnvs(self.batch(n), eager)
            return
        with contextlib.ExitStack() as afterwards:
            if self.given is not None and self.given is not trained.given:
                envs = [afterwards.enter_context(drawing(self.given, render))]
            else:
                envs = [self._new(1000 + i, render) for i in range(1 if self.is_vector else n)]
                for env in envs:
                    afterwards.callback(env.close)
            learned = trained.statistics()
            for statistics in map(Statistics, envs):
                statistics.write(learned, only_observations=self is not trained)
                for wrapper in statistics.freeze() if learned else ():
                    afterwards.callback(setattr, wrapper, "update_running_mean", True)
            yield self._batched(envs, self.wanted)

    def paused(self, batch: Envs, most_bytes: float) -> tuple[Any, int] | None:
        """A copy of training environments in mid-episode and its size, if there can be one."""
        if isinstance(batch, TensorEnvs):
            return batch.position(), 0
        envs = [env for env, _ in self._in_training[batch]]
        if self.trial.untrue_copy or any(map(copies_itself, envs)):
            return None
        return copy_in_play((batch, envs), most_bytes)

    def resumed(self, batch: Envs, paused: Any) -> Envs:
        """Environments that go on from that copy, in place of `batch`."""
        if isinstance(batch, TensorEnvs):
            return batch.at(paused)
        batch.close()
        self._in_training.clear()
        batch, envs = copy_in_play(paused)[0]  # type: ignore[index]
        self._in_training[batch] = tracked = [(env, Statistics(env)) for env in envs]
        self._learner = tracked[0][1]
        return batch

    def require_true_copies(self) -> None:
        if self.trial.untrue_copy:
            raise cannot_copy(self.trial.untrue_copy)

    def _new(self, number: int = 0, render: bool = False) -> Any:
        """A new Gymnasium environment or vector environment."""
        draws = self.trial.draws_globally
        with seeded(self._seed + number) if draws else contextlib.nullcontext():
            if self.id is not None:
                drawn = {"render_mode": "rgb_array"} if render else {}
                return _make(self.id, max_episode_steps=self.limit, **drawn)
            self.require_true_copies()
            env = true_copy(self.given) if self.given is self.source else self.source()
        set_render_mode(env, render)
        return env

    def _batched(self, envs: list[Any], wanted: Any, owned: bool = True) -> Envs:
        batch: Envs
        if isinstance(envs[0], VectorEnv):
            batch = GymVectorEnvs(
                envs[0], self.actions, wanted, owned=owned, any_mask=self._any_mask
            )
        else:
            checked = [self._limited(Checked(env, self._any_mask)) for env in envs]
            batch = GymEnvs(checked, self.actions, wanted, owned=owned)
        return WithOwnChance(batch) if self.trial.draws_globally else batch

    def _limited(self, env: gym.Env) -> gym.Env:
        return gym.wrappers.TimeLimit(env, self.limit) if self.limit else env

    # ---- Keeping the environments in step ----

    def _start_tracking(self) -> None:
        self._changes = Changes(self.given) if isinstance(self.given, gym.Env) else None
        self._learned: Numbers = {}
        self._learner = None
        self._in_training: weakref.WeakKeyDictionary[Any, list[tuple[Any, Statistics]]]
        self._in_training = weakref.WeakKeyDictionary()

    def _for_training(self, envs: list[Any], owned: bool = True) -> Envs:
        learned, batch = self.statistics(), self._batched(envs, self.wanted, owned)
        tracked = [(env, Statistics(env)) for env in envs]
        if not self._in_training or envs[0] is self.given:
            self._learner = tracked[0][1]
        self._in_training[batch] = tracked
        self.adopt(learned, tracked)
        return batch

    def _tracked(self) -> list[tuple[Any, Statistics]]:
        return [pair for pairs in self._in_training.values() for pair in pairs]

    def statistics(self) -> Numbers:
        """What the wrappers of the training environments have learned."""
        return self._learned | (self._learner.read() if self._learner else {})

    def adopt(self, learned: Numbers, tracked: Any = None) -> None:
        """Have the training environments go on from these statistics."""
        self._learned = learned
        for _, statistics in tracked or self._tracked():
            statistics.write(learned)

    def note_use(self, stepped: bool = False) -> None:
        """Call this after using the environments."""
        if self._changes:
            self._changes.were_ours(stepped)

    def take_up_changes(self) -> bool:
        """Pass on what the user has set on their object since. True if they have played it."""
        copies = [env for env, _ in self._tracked() if env is not self.given]
        return self._changes is not None and self._changes.pass_on(copies)


def _make(env_id: str, **keywords: Any) -> gym.Env:
    try:
        if is_atari(env_id):
            return make_atari(env_id, **keywords)
        return gym.make(env_id, disable_env_checker=True, **keywords)
    except gym.error.DependencyNotInstalled as error:
        for extra in "box2d", "mujoco":
            if extra in str(error).lower():
                raise missing_extra(env_id, extra) from error
        raise ImportError(f"{env_id} needs a package that is missing. {error}") from error
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        ids = {name.lower(): name for name in gym.registry}
        close = [ids[name] for name in difflib.get_close_matches(env_id.lower(), ids)]
        hint = (
            f"Did you mean {' or '.join(close)}?" if close else "See gymnasium.pprint_registry()."
        )
        raise ValueError(
            f"There is no environment {env_id!r}. {hint} If it is a package's, import that first."
        ) from error
