"""Turns whatever was given as `env` into environments to train and evaluate on."""

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlnb.adapters.atari import is_atari, make_atari
from rlnb.adapters.contents import Contents, Path, Summary, contents, differences
from rlnb.adapters.contract import MASK, OLD_GYM, Checked, called, checked_mask
from rlnb.adapters.copying import (
    CannotCopy,
    autoreset_mode,
    copies_itself,
    copy_in_play,
    copy_of_part,
    give_own_generators,
    true_copy,
)
from rlnb.adapters.drawing import drawing, set_render_mode
from rlnb.adapters.env_checker import STEPS, Trial, random_steps, same_episodes, try_out
from rlnb.adapters.env_process import EnvProcess
from rlnb.adapters.factory import Factory
from rlnb.adapters.gym_adapter import GymEnvs, GymVectorEnvs, ProcessEnvs, WithOwnChance
from rlnb.adapters.in_training import InTraining
from rlnb.adapters.making import make_by_id, plain_id
from rlnb.adapters.task_graphs import Lifting
from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs, check_tensor_env
from rlnb.adapters.tracking import Movement
from rlnb.adapters.wrapper_statistics import Statistics
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.global_rng import OwnChance, seeded
from rlnb.envs.actions import Actions
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.interface import Envs
from rlnb.envs.registry import OWN, is_replaced, tensor_env_for
from rlnb.envs.spaces import layout, zeros
from rlnb.envs.tensor_env import TensorEnv


class Task:
    """An id, a Gymnasium environment, a function returning one, a vector or a tensor environment.

    `given` is the user's own Gymnasium object, if there is one: it is trained on as it is, and
    never closed. `tensor_env` is the task's form that can be compiled, if it has one.
    `info_shapes` describes the first `info`. The algorithm sets `wanted` to a blank for each entry
    that training must carry. `trial` holds what `examine` has found. `action_space` is as the
    agent sees it, and `actions` converts to the environment's own. `training` keeps the
    environments that are being trained on alike.
    """

    name: str
    fps: float
    _spec: Any

    def __init__(
        self,
        env: Any,
        max_episode_steps: int | None = None,
        seed: int = 0,
        any_mask: bool = True,
        in_parts: bool = True,
    ) -> None:
        env = plain_id(env) if isinstance(env, str) else env
        self.source = env
        self.id = env if isinstance(env, str) else None
        self.given = env if isinstance(env, gym.Env | VectorEnv) else None
        self.tensor_env = tensor_env_for(env) if self.id and not is_replaced(env) else None
        self.is_atari = isinstance(env, str) and is_atari(env)
        self.limit, self._seed, self._any_mask = max_episode_steps, seed, any_mask
        self.wanted: dict[str, np.ndarray] | None = None
        self.trial, self._in_parts = Trial(), in_parts
        self.is_fork = False  # if it is, the user does not hold its environment
        self._factory: Factory | None = None
        self.set_by_reset: set[Path] = set()  # in the user's object, when it was first looked at

        sample: Any = env
        with seeded(seed):
            if isinstance(env, str):
                sample = self.tensor_env if self.only_tensors else make_by_id(env)
                # As it is registered now, whatever is registered under that id later.
                self._registration = copy.deepcopy(gym.registry.get(env))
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
        self._own_limit: int | None = limit
        self.lifting = Lifting(self.tensor_env)
        self.preset = getattr(self.tensor_env, "_preset", None) or self.name
        single = "single_" if isinstance(sample, VectorEnv) else ""
        self.observation_space: gym.Space = getattr(sample, f"{single}observation_space")
        self.has_mask, space = mask is not None, getattr(sample, f"{single}action_space")
        self.actions: Actions = Actions(space, in_parts, 0 if mask is None else len(mask))
        self.action_space: gym.Space = self.actions.view
        names = self.tensor_env.action_names if self.tensor_env else self._meanings
        self.action_names = self.actions.names() or (tuple(map(str, names)) if names else None)
        self.start_tracking()

    def _sample_from(self, function: Any) -> Any:
        sample = function()
        if not isinstance(sample, gym.Env):
            return sample
        second = function()
        if second.unwrapped is sample.unwrapped:  # as `lambda: env` does
            self.source = self.given = second
            return second
        self._factory = Factory(function, sample, second)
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
            self._check_limit()
        for space in "observation_space", "action_space":
            if not isinstance(getattr(sample, space, None), gym.Space):
                name = type(sample.unwrapped).__name__
                raise TypeError(f"{name} needs a Gymnasium space as its `{space}` attribute.")
        # This refuses the spaces that cannot be held in arrays.
        zeros(getattr(sample, "single_observation_space" if vector else "observation_space"))
        as_given = contents(self.given)
        _, info = called("reset", sample.reset, seed=self._seed)
        arrays = {k: x for k, x in info.items() if isinstance(x, np.ndarray)}
        self.info_shapes = {k: x.shape[vector:] for k, x in arrays.items()}
        self.actions = Actions(getattr(sample, "single_action_space" if vector else "action_space"))
        masks = self._batched([sample], None).reset(self._seed).action_mask
        self.set_by_reset = _episode_paths(as_given, contents(self.given))
        self._meanings = sample.unwrapped.get_action_meanings() if self.is_atari else None  # type: ignore[union-attr]
        self.fps = sample.metadata.get("render_fps") or 10
        spec = self._spec = sample.spec
        self.name = spec.id if spec else type(sample.unwrapped).__name__
        if self.given is None:
            sample.close()
        return spec.max_episode_steps if spec else None, None if masks is None else masks[0]

    def _check_limit(self) -> None:
        if self.is_vector and self.limit:
            raise ValueError(
                "max_episode_steps cannot be imposed on a vector environment: "
                "give it to gymnasium.make_vec instead."
            )

    @property
    def time_limit(self) -> int | None:
        """The step at which an episode is cut off."""
        own = self._own_limit
        if isinstance(self.source, TensorEnv):
            own = self.source.max_episode_steps  # which the user may change
        if self.given is not None and own and self.limit:
            return min(own, self.limit)  # an object's own limit still applies
        return self.limit or own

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
        """A fingerprint of the part of the task that gets compiled, with all its numbers."""
        return self.tensor_env and self.batch(1).key()

    def baked(self, n: int, device: str) -> Hashable:
        """The same, without the numbers that a program for `n` copies reads from variables."""
        graphs = self.tensor_env and self.lifting.graphs(self.tensor_env, n, self.actions, device)
        if not graphs:
            return self.key()
        # The class stays in, with the globals that it reads: `rewind` cannot take those back.
        facts = type(self.tensor_env), self.time_limit, self.wanted
        return graphs.structure, fingerprint(facts)

    def batch(self, n: int) -> TensorBatch:
        env = self.tensor_env
        assert env is not None
        return TensorBatch(env, n, self.time_limit, self.wanted, self.actions, self.lifting)

    def examine(self, steps: int = STEPS, with_original: bool = False) -> Trial:
        """Try it out. The user's own object is stepped only if its copies are in doubt."""
        original = None
        if isinstance(self.given, gym.Env) and (with_original or copies_itself(self.given)):
            original = self._batched([self.given], None, owned=False)

        def make() -> Envs:
            if self.only_tensors:
                return TensorEnvs(self.batch(4), eager=True)
            return self._batched([self._new()], None)

        self.trial = Trial()
        steps = steps // 4 if self.only_tensors else steps
        with self.training.in_use():
            before = contents(self.given)
            trial = try_out(make, self.observation_space, self.actions, steps, original)
            if not original and differences(before, contents(self.given)):
                trial.untrue_copy = "stepping a copy changes the original"
        self.trial = trial
        return trial

    # ---- Other tasks ----

    def sibling(self, env: Any, max_episode_steps: int | None = None) -> "Task":
        """Another task that the same agent can play."""
        if isinstance(env, Task):
            return env
        other = Task(env, max_episode_steps, self._seed, self._any_mask, self._in_parts)
        if other.time_limit is None and self.limit and not other.is_vector:
            other.limit = self.limit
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
        """The same task for a second agent. Later changes to either do not reach the other."""
        self._refuse_sharing()
        fork = copy.copy(self)
        fork.limit = max_episode_steps
        fork.is_fork = True
        if isinstance(self.source, TensorEnv):
            fork.become(_copy_of_tensor_env(self.source))
        elif self.given is not None and self.given is self.source:
            fork.become(self._new())
        elif self.given is not None:  # a vector environment that a function builds
            fork.become(self._new(), source=self.source)
        else:
            if self._factory and self.training.edited:
                self._new().close()  # which checks that the function still builds this task
            fork.start_tracking()
        fork.lifting = self.lifting.for_a_fork(fork.tensor_env)
        return fork

    def for_a_forks_evaluation(self) -> "Task":
        """The same, for a task that is only played. One that cannot be copied is shared."""
        try:
            return self.for_a_fork(self.limit)
        except CannotCopy:
            return self

    def become(self, env: gym.Env | VectorEnv | TensorEnv, source: object = None) -> None:
        """From now on this object is the task. Other environments are copies of it."""
        self.source = env if source is None else source
        if isinstance(env, TensorEnv):
            self.tensor_env = env
        else:
            self.given = env
        self._factory = None
        self._check_limit()
        self.start_tracking()

    # ---- Environments ----

    def open(self, n: int, *, eager: bool = False, anew: bool = False) -> Envs:
        """Environments to train on, stepped from Python. The first is the user's own, if any.

        With `anew`, they take the place of all earlier ones.
        """
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        envs = [self._new(0) if self.given is None else self.given]
        if n > 1 and not self.is_vector:
            self._refuse_sharing()
            envs += [self._new(i) for i in range(1, n)]
        if anew:
            self.training.forget_all()
        return self._for_training(envs, owned=self.given is not self.source)

    def open_copies(self, n: int, *, render: bool = False, eager: bool = False) -> Envs:
        """More environments to train on."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        self._refuse_sharing()
        return self._for_training([self._new(i, render) for i in range(1 if self.is_vector else n)])

    def single(self, render: bool = False) -> gym.Env:
        """A new Gymnasium environment, as it is: it does not start again by itself."""
        return self._limited(Checked(self._new(0, render), self._any_mask))

    def open_apart(self, n: int = 1, *, eager: bool = False) -> tuple[Envs, EnvProcess | None]:
        """Environments to train on, in a process of their own unless they are made of tensors."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager), None
        self.require_true_copies()
        if n > 1:
            self._refuse_sharing()
        if self._factory:
            self._new().close()  # which checks that the function still builds this task
        recipe = self.source
        if self.is_atari:
            recipe = functools.partial(make_atari, recipe, self.time_limit)
        elif self.id is not None:  # the spec, because the id may have been registered in a cell
            recipe = dataclasses.replace(self._spec, max_episode_steps=self.time_limit)
        keys = [*(self.wanted or ())]
        process = EnvProcess(
            recipe, n, self.limit, keys, self._any_mask, self.training.statistics()
        )
        self.training.add_process(process, recipe)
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
        if trained.trial.sharing:  # one episode at a time is right, but spoils that of training
            n = 1
            trained.training.spoil()
        with contextlib.ExitStack() as afterwards:
            afterwards.enter_context(trained.training.in_use())
            if self.given is not None and not _overlap(self.given, trained.given):
                afterwards.enter_context(self.training.in_use())
                envs = [afterwards.enter_context(drawing(self.given, render))]
            else:
                envs = [self._new(1000 + i, render) for i in range(1 if self.is_vector else n)]
                for env in envs:
                    afterwards.callback(env.close)
            learned = trained.training.statistics()
            for statistics in map(Statistics, envs):
                statistics.write(learned, only_observations=self is not trained)
                for wrapper in statistics.freeze() if learned else ():
                    afterwards.callback(setattr, wrapper, "update_running_mean", True)
            yield self._batched(envs, self.wanted)

    def paused(self, batch: Envs, most_bytes: float) -> tuple[Any, int] | None:
        """A copy of training environments in mid-episode and its size, if there can be one."""
        if isinstance(batch, TensorEnvs):
            return batch.position(), 0
        envs = self.training.envs_of(batch)
        if self.trial.untrue_copy or self.trial.sharing or any(map(copies_itself, envs)):
            return None
        return copy_in_play((batch, envs), most_bytes)

    def resumed(self, batch: Envs, paused: Any) -> Envs:
        """Environments that go on from that copy, in place of `batch`."""
        if isinstance(batch, TensorEnvs):
            return batch.at(paused)
        batch.close()
        learned = self.training.statistics()
        batch, envs = copy_in_play(paused)[0]  # type: ignore[index]
        if self.given is not None:  # so that evaluation too is of the task as it was then
            self.become(envs[0])
        else:
            self.start_tracking()
        self.training.add(batch, envs)
        self.training.remember(learned)
        self.training.start_from_here()
        return batch

    def require_true_copies(self) -> None:
        if self.trial.untrue_copy:
            raise CannotCopy(self.trial.untrue_copy)

    def _refuse_sharing(self) -> None:
        if self.trial.sharing:
            raise ValueError(f"{self.name}: {self.trial.sharing}")

    def _new(self, number: int = 0, render: bool = False) -> Any:
        """A new Gymnasium environment or vector environment."""
        draws = self.trial.draws_globally
        with seeded(self._seed + number) if draws else contextlib.nullcontext():
            if self.id is not None:
                drawn = {"render_mode": "rgb_array"} if render else {}
                registered = self.id if self.is_atari else self._registration or self.id
                env = make_by_id(registered, max_episode_steps=self.limit, **drawn)
                give_own_generators(env)
                return env
            self.require_true_copies()
            if self._factory:
                training = self.training
                env = self._factory.build(training.lead, training.edited, self._plays_as_before)
            else:
                env = true_copy(self.given) if self.given is self.source else self.source()
        give_own_generators(env)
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

    def _plays_as_before(self) -> bool:
        """Whether what the user's function builds now gives the episodes of the first trial."""
        if self.trial.seeding or not self.trial.run:
            return False
        envs = self._batched([self.source()], None)
        with contextlib.closing(envs), OwnChance(0):
            return same_episodes(self.trial.run, envs, self.actions)

    # ---- Keeping the environments in step ----

    def start_tracking(self) -> None:
        if isinstance(self.source, TensorEnv):
            self.training = InTraining(self.source, play=None, follows_first=False)
        else:
            self.training = InTraining(self.given, self._movement, self._factory is not None)

    def _for_training(self, envs: list[Any], owned: bool = True) -> Envs:
        learned = self.training.statistics()
        batch = self._batched(envs, self.wanted, owned)
        self.training.add(batch, envs)
        self.training.adopt(learned, only=batch)
        return batch

    def _movement(self) -> Movement | None:
        """What the environment changes by itself, or None if there is no copy to find out on."""
        try:
            env = self._new()
            with contextlib.closing(self._batched([env], None)) as envs:
                as_copied = contents(env)
                envs.reset(0)
                started = contents(env)
                for _ in itertools.islice(random_steps(envs, self.actions, 0), STEPS):
                    pass
                stepped = contents(env)
                envs.reset(1)
                in_resets = differences(as_copied, started) | differences(stepped, contents(env))
        except Exception:  # training will meet any error of the environment's own, and say more
            return None
        return Movement(differences(started, stepped), in_resets)


def _episode_paths(before: Contents, after: Contents) -> set[Path]:
    """What a reset has changed. Anything large that it has first made may be data that it loads."""
    return {
        path
        for path in differences(before, after)
        if before.get(path) is not None or not isinstance(after.get(path), Summary)
    }


def _copy_of_tensor_env(env: TensorEnv) -> TensorEnv:
    duplicate = copy.copy(env)
    memo: dict[int, Any] = {id(env): duplicate}
    for name, value in vars(env).items():
        vars(duplicate)[name] = copy_of_part(value, memo)
    return duplicate


def _overlap(ours: gym.Env | VectorEnv, theirs: gym.Env | VectorEnv | None) -> bool:
    """Whether stepping one would step the other, as when both wrap the same environment."""
    return theirs is not None and ours.unwrapped is theirs.unwrapped
