"""Turns whatever was given as `env` into environments to train and evaluate on."""

import contextlib
import copy
import dataclasses
import functools
import weakref
from collections.abc import Collection, Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlnb.adapters.atari import is_atari, make_atari
from rlnb.adapters.contents import Path, contents
from rlnb.adapters.contextual_bandit import columns_of
from rlnb.adapters.contract import Checked
from rlnb.adapters.copying import (
    CannotCopy,
    autoreset_mode,
    copy_part_by_part,
    give_own_generators,
    true_copy,
)
from rlnb.adapters.description import Description, describe_gym, describe_tensor_env, require_gym
from rlnb.adapters.drawing import set_render_mode
from rlnb.adapters.env_checker import STEPS, Trial, same_episodes
from rlnb.adapters.env_process import EnvProcess
from rlnb.adapters.factory import Factory
from rlnb.adapters.games.boards import Boards, MatchBoards, TensorBoards
from rlnb.adapters.games.recognising import Making, as_task
from rlnb.adapters.games.team import Team
from rlnb.adapters.games.versus_env import VersusEnv
from rlnb.adapters.gym_adapter import GymEnvs, GymVectorEnvs, WithOwnChance
from rlnb.adapters.in_training import InTraining
from rlnb.adapters.lending import shares_of
from rlnb.adapters.making import make_by_id, plain_id
from rlnb.adapters.movement import Movement, episode_paths, play
from rlnb.adapters.overrides import NONE, Overrides
from rlnb.adapters.spread_envs import LendingEnvs, ProcessEnvs
from rlnb.adapters.tap import Tap
from rlnb.adapters.task_graphs import Lifting
from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.global_rng import OwnChance, seeded
from rlnb.envs.actions import Actions
from rlnb.envs.games.versus import Versus
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.interface import Envs
from rlnb.envs.registry import OWN, is_replaced, tensor_env_for
from rlnb.envs.spaces import layout
from rlnb.envs.tensor_env import TensorEnv
from rlnb.memory.tables.columns import Columns


class Task:
    """An id, a Gymnasium environment, a function returning one, a vector or a tensor environment.

    Attributes:
        source: What other environments are made from: the id, the function or the object.
        given: The user's own Gymnasium object, if any. It is trained on as it is, and never closed.
        tensor_env: The task's form that can be compiled, if it has one.
        overrides: The values that the agent's settings give its parameters, in every environment.
        limit: The time limit that the agent's settings impose, if any.
        action_space: The actions as the agent sees them. `actions` converts to the task's own.
        info_shapes: The shape of each array in the first `info`.
        wanted: The algorithm sets this to a blank for each entry of `info` that it needs.
        trial: What `examining.py` has found.
        training: Keeps the environments that are being trained on alike.
    """

    def __init__(
        self,
        env: Any,
        max_episode_steps: int | None = None,
        seed: int = 0,
        any_mask: bool = True,
        in_parts: bool = True,
        overrides: Overrides = NONE,
    ) -> None:
        env = plain_id(env) if isinstance(env, str) else as_task(env)
        self.source = env
        self.id = env if isinstance(env, str) else None
        self.given = env if isinstance(env, gym.Env | VectorEnv) else None
        self.tensor_env = tensor_env_for(env) if self.id and not is_replaced(env) else None
        self.is_atari = isinstance(env, str) and is_atari(env)
        self.limit = max_episode_steps
        self.overrides = overrides
        self._seed = seed
        self._any_mask = any_mask
        self._in_parts = in_parts
        self.wanted: dict[str, np.ndarray] | None = None
        self.trial = Trial()
        self.is_fork = False  # if it is, the user does not hold its environment
        self._factory: Factory | None = None

        with seeded(seed):
            found, episode = self._first_look(self._sample(env))
        self.name: str = found.name
        self.lifting = Lifting(self.tensor_env)
        self.preset = getattr(self.tensor_env, "_preset", None) or self.name
        self.fps = found.fps
        self.info_shapes = found.info_shapes
        self._spec: Any = found.spec
        self._own_limit = found.time_limit
        self.observation_space: gym.Space = found.observation_space
        self.observation_names = found.observation_names
        self.has_mask = found.mask_size > 0
        self.actions: Actions = Actions(found.action_space, in_parts, found.mask_size)
        self.action_space: gym.Space = self.actions.view
        names = self.tensor_env.action_names if self.tensor_env else found.action_names
        self.action_names = self.actions.names() or (tuple(map(str, names)) if names else None)
        self.start_tracking(episode)

    # ---- A first look ----

    def _sample(self, env: Any) -> object:
        """An environment to look at."""
        if isinstance(env, str):
            sample = self.tensor_env if self.only_tensors else make_by_id(env)
            # As it is registered now, whatever is registered under that id later.
            self._registration = copy.deepcopy(gym.registry.get(env))
            return sample
        if callable(env) and not isinstance(env, gym.Env | VectorEnv | TensorEnv):
            return self._sample_from(env)
        return env

    def _sample_from(self, function: Any) -> object:
        made = function()
        sample = as_task(made)
        if isinstance(sample, str):  # a built-in game
            sample = tensor_env_for(sample)
        elif sample is not made and not isinstance(sample, TensorEnv):
            self.source = function = Making(function, sample)
        if not isinstance(sample, gym.Env | Team):
            return sample
        second = function()
        if _innermost(second) is _innermost(sample):  # as `lambda: env` does
            self.source = self.given = second
            return second
        if isinstance(sample, gym.Env):
            self._factory = Factory(function, sample, second)
        second.close()
        return sample

    def _first_look(self, sample: Any) -> tuple[Description, set[Path]]:
        """Its description, and the paths in the user's object that hold the episode."""
        self.is_game = isinstance(sample, Versus | VersusEnv)
        if isinstance(sample, TensorEnv):
            self.source = self.id or sample
            self._use_tensor_env(sample)
            return describe_tensor_env(self.overrides.in_a_copy_of(sample), self.id), set()

        self._use_tensor_env(self.tensor_env)
        if isinstance(sample, VectorEnv):
            self.given = sample
            self._check_limit()
        require_gym(sample)
        self.overrides.give_to(sample)

        def batch(actions: Actions) -> Envs:
            self.actions = actions
            return self.batched([sample], None)

        as_given = contents(self.given)
        description = describe_gym(sample, self._seed, batch, self.is_atari)
        if self.given is None:
            sample.close()
        return description, episode_paths(as_given, contents(self.given))

    def _check_limit(self) -> None:
        if self.is_vector and self.limit:
            raise ValueError(
                "max_episode_steps cannot be imposed on a vector environment: "
                "give it to gymnasium.make_vec instead, or to a parallel task as its max_cycles."
            )

    # ---- What it is ----

    @property
    def time_limit(self) -> int | None:
        """The step at which an episode is cut off."""
        own = self._own_limit
        if self.tensor_env is not None and self.only_tensors:
            own = self.tensor_env.max_episode_steps  # which the user may change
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
        """Whether tensors are its only form. A twin also has Gymnasium's own, in Python."""
        return self.tensor_env is not None and (self.id is None or self.id in OWN)

    @property
    def is_built_in(self) -> bool:
        is_rlnbs = type(self.tensor_env).__module__.startswith("rlnb.")
        return (is_rlnbs and self.columns is None) or self.is_atari

    @property
    def columns(self) -> Columns | None:
        """Those of the user's table, if it was made from one."""
        return columns_of(self.tensor_env)

    @property
    def why_at_home(self) -> str:
        """What its trial has shown that keeps all its copies in one process, or else nothing."""
        if self.trial.draws_globally:
            return "it draws from a global generator, and not from self.np_random"
        return "it does not repeat, even with the same seed" if self.trial.seeding else ""

    @property
    def recipe(self) -> str:
        """Its name, or for a user's map the code that makes it."""
        if type(self.source) is not Gridworld:
            return self.name
        arguments = [f"{name}={value!r}" for name, value in self.source.arguments().items()]
        return f"rlnb.Gridworld({', '.join(arguments)})"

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
        batch = TensorBatch(env, n, self.time_limit, self.wanted, self.actions, self.lifting)
        self._batches.add(batch)
        return batch

    # ---- The values of its parameters ----

    def use_overrides(self, overrides: Overrides) -> None:
        """Give these to every environment of the task, and to all that are made from now on."""
        self.overrides = overrides
        if not self.only_tensors:
            self.training.give(overrides)
        if self._own_tensor_env is not None:
            self.tensor_env = overrides.in_a_copy_of(self._own_tensor_env)
            for batch in list(self._batches):
                batch.env = self.tensor_env

    def reclaim(self) -> None:
        """If another agent has given the user's object its own values, put this task's back."""
        if self.given is not None and Overrides.noted_in(self.given) is not self.overrides:
            self.use_overrides(self.overrides)

    def with_overrides(self, overrides: Overrides) -> "Task":
        """In place of this task, which is not in use yet. They may give it other spaces."""
        new = Task(self.source, self.limit, self._seed, self._any_mask, self._in_parts, overrides)
        new.start_tracking(new.training.episode | self.training.episode)
        return new

    def _use_tensor_env(self, env: TensorEnv | None) -> None:
        self._own_tensor_env = env
        self.tensor_env = env and self.overrides.in_a_copy_of(env)

    @contextlib.contextmanager
    def spare_env(self) -> Iterator[object]:
        """A new environment to experiment on."""
        if self.only_tensors:
            yield copy_part_by_part(self._own_tensor_env)
            return
        with contextlib.closing(self.new_env()) as env:
            yield env

    # ---- Other tasks ----

    def sibling(self, env: Any, max_episode_steps: int | None = None) -> "Task":
        """Another task that the same agent can play."""
        if isinstance(env, Task):
            return env
        other = Task(env, max_episode_steps, self._seed, self._any_mask, self._in_parts)
        if other.time_limit is None and self.limit and not other.is_vector:
            other.limit = self.limit
        if self.columns and other.columns not in (None, self.columns):
            raise ValueError(
                f"The agent's table has these columns:\n{self.columns}\nThis one's differ. To read "
                "it in the same way, use ContextualBandit(frame, columns=agent.columns)."
            )
        if _spaces(other) != _spaces(self):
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
            fork.become(copy_part_by_part(self.source))
        elif self.given is not None and self.given is self.source:
            fork.become(self.new_env())
        elif self.given is not None:  # a vector environment that a function builds
            fork.become(self.new_env(), source=self.source)
        else:
            if self._factory and self.training.edited:
                self.new_env().close()  # which checks that the function still builds this task
            fork.start_tracking()
        fork.lifting = self.lifting.for_a_fork(fork.tensor_env)
        return fork

    def for_a_forks_evaluation(self) -> "Task":
        """A test task for a second agent: a copy of this one, or else this one itself."""
        try:
            return self.for_a_fork(self.limit)
        except CannotCopy:
            return self

    def become(self, env: gym.Env | VectorEnv | TensorEnv, source: object = None) -> None:
        """From now on this object is the task. Other environments are copies of it."""
        self.source = env if source is None else source
        if isinstance(env, TensorEnv):
            self._use_tensor_env(env)
        else:
            self.given = env
        self._factory = None
        self._check_limit()
        self.start_tracking(self.training.episode)

    # ---- Environments ----

    def open(self, n: int, *, eager: bool = False, anew: bool = False) -> Envs:
        """Environments to train on, stepped from Python. The first is the user's own, if any.

        With `anew`, they take the place of all earlier ones.
        """
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        envs = [self.new_env(0) if self.given is None else self.given]
        if n > 1 and not self.is_vector:
            self._refuse_sharing()
            envs += [self.new_env(i) for i in range(1, n)]
        if anew:
            self.training.forget_all()
        return self._for_training(envs, owned=self.given is not self.source)

    def open_copies(self, n: int, *, render: bool = False, eager: bool = False) -> Envs:
        """More environments to train on."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager)
        self._refuse_sharing()
        count = 1 if self.is_vector else n
        return self._for_training([self.new_env(i, render) for i in range(count)])

    def boards(self, n: int, eager: bool = False) -> Boards:
        """New copies of a game, on which the caller moves for both players."""
        if not self.is_game:
            raise ValueError(f"{self.name} is not a game for two players.")
        if isinstance(self.tensor_env, Versus):
            return TensorBoards(self.tensor_env.game, n, eager)
        return MatchBoards([self.new_env(i).match for i in range(n)])

    def single(self, render: bool = False) -> gym.Env:
        """A new Gymnasium environment, as it is: it does not start again by itself."""
        return self.checked(self.new_env(0, render))

    def open_apart(self, n: int = 1, *, eager: bool = False) -> tuple[Envs, EnvProcess | None]:
        """Environments to train on, in a process of their own unless they are made of tensors."""
        if self.only_tensors:
            return TensorEnvs(self.batch(n), eager), None
        envs = self.open_in_processes(n, workers=1)
        return envs, envs.processes[0]

    def open_in_processes(self, n: int, workers: int) -> ProcessEnvs:
        """Environments to train on, which are made in so many other processes and stay there."""
        self.require_true_copies()
        if n > 1:
            self._refuse_sharing()
        if self._factory:
            self.new_env().close()  # which checks that the function still builds this task
        recipe = self.source
        if self.is_atari:
            recipe = functools.partial(make_atari, recipe, self.time_limit)
        elif self.id is not None:  # the spec, because the id may have been registered in a cell
            recipe = dataclasses.replace(self._spec, max_episode_steps=self.time_limit)
        keys = [*(self.wanted or ())]
        learned = self.training.statistics()
        facts = self.limit, keys, self._any_mask, learned, self.overrides
        processes = [EnvProcess(recipe, len(share), *facts) for share in shares_of(n, workers)]
        for process in processes:
            self.training.add_process(process, recipe)
        return ProcessEnvs(processes, self.observation_space, self.actions, self.wanted)

    def require_true_copies(self) -> None:
        if self.trial.untrue_copy:
            raise CannotCopy(self.trial.untrue_copy)

    def _refuse_sharing(self) -> None:
        if self.trial.sharing:
            raise ValueError(f"{self.name}: {self.trial.sharing}")

    def new_env(self, number: int = 0, render: bool = False) -> Any:
        """A new Gymnasium environment or vector environment."""
        draws = self.trial.draws_globally
        with seeded(self._seed + number) if draws else contextlib.nullcontext():
            if self.id is not None:
                drawn = {"render_mode": "rgb_array"} if render else {}
                registered = self.id if self.is_atari else self._registration or self.id
                env = make_by_id(registered, max_episode_steps=self.limit, **drawn)
                self.overrides.give_to(env)
                give_own_generators(env)
                return env
            self.require_true_copies()
            if self._factory:
                training = self.training
                env = self._factory.build(training.lead, training.edited, self._plays_as_before)
            else:
                env = true_copy(self.given) if self.given is self.source else self.source()
        self.overrides.give_to(env)
        give_own_generators(env)
        set_render_mode(env, render)
        return env

    def batched(
        self, envs: list[Any], wanted: Any, owned: bool = True, tap: Tap | None = None
    ) -> Envs:
        """The environments as one batch. If they are `owned`, closing it closes them."""
        batch: Envs
        if isinstance(envs[0], VectorEnv):
            batch = GymVectorEnvs(
                envs[0], self.actions, wanted, owned=owned, any_mask=self._any_mask, tap=tap
            )
        else:
            checked = [self.checked(env) for env in envs]
            independent = not (self.trial.draws_globally or self.trial.sharing)
            kind = LendingEnvs if independent and len(envs) > 1 and not self.is_atari else GymEnvs
            batch = kind(
                checked, self.actions, wanted, owned=owned, tap=tap, independent=independent
            )
        return WithOwnChance(batch) if self.trial.draws_globally else batch

    def checked(self, env: gym.Env) -> gym.Env:
        """One of its environments, held to Gymnasium's contract and to the time limit."""
        env = Checked(env, self._any_mask)
        return gym.wrappers.TimeLimit(env, self.limit) if self.limit else env

    def _plays_as_before(self) -> bool:
        """Whether what the user's function builds now gives the episodes of the first trial."""
        if self.trial.seeding or not self.trial.run:
            return False
        envs = self.batched([self.source()], None)
        with contextlib.closing(envs), OwnChance(0):
            return same_episodes(self.trial.run, envs, self.actions)

    # ---- Keeping the environments in step ----

    def start_tracking(self, episode: Collection[Path] = ()) -> None:
        """`episode` has the paths in the user's object that a reset is known to change."""
        self._batches = weakref.WeakSet[TensorBatch]()
        if isinstance(self.source, TensorEnv):
            self.training = InTraining(self.source, play=None, follows_first=False)
        else:
            follows_first = self._factory is not None
            self.training = InTraining(self.given, self._movement, follows_first, episode)

    def _for_training(self, envs: list[Any], owned: bool = True) -> Envs:
        learned = self.training.statistics()
        batch = self.batched(envs, self.wanted, owned)
        self.training.add(batch, envs)
        self.training.adopt(learned, only=batch)
        return batch

    def _movement(self) -> Movement[Path] | None:
        """What the environment changes by itself, or None if there is no copy to find out on."""
        try:
            env = self.new_env()
            with contextlib.closing(self.batched([env], None)) as envs:
                return play(envs, self.actions, STEPS, read=lambda: contents(env))
        except Exception:  # training will meet any error of the environment's own, and say more
            return None


def _innermost(env: gym.Env | Team) -> object:
    if isinstance(env, Team):
        return env.env.unwrapped
    return env.game.unwrapped if isinstance(env, VersusEnv) else env.unwrapped


def _spaces(task: Task) -> object:
    """What two tasks must have in common for one agent to play both."""
    shapes = layout(task.observation_space, task.actions.space, task.action_space)
    return shapes, task.actions.starts.tolist()
