"""An episode in progress that can be copied, so that a planner can try out what might happen."""

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from optree import tree_leaves, tree_map

from rlnb.adapters.contract import MASK, checked_mask
from rlnb.adapters.copying import true_copy
from rlnb.adapters.gym_adapter import measures_in
from rlnb.adapters.tensor_batch import Running, TensorBatch, infos_of
from rlnb.backend.compiler.program import Program
from rlnb.backend.flow import scan, where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.actions import Actions
from rlnb.envs.spaces import to_env_action
from rlnb.maths.actions import random_action
from rlnb.maths.random import Random


class Simulator(ABC):
    """Actions are numbered from 0."""

    observation: Nest
    ended = False
    terminated = False  # if it has ended and not terminated, it was cut off
    _actions: Actions
    _mask: np.ndarray | None
    _random: np.random.Generator

    @abstractmethod
    def copy(self) -> "Simulator":
        """The same situation, with chance of its own: it cannot foresee the original's."""

    @abstractmethod
    def step(self, action: int) -> float:
        """Take an action, and return its reward."""

    @abstractmethod
    def render(self) -> Any: ...

    @abstractmethod
    def info(self) -> dict[str, Any]:
        """What the last step gave beside the observation."""

    @abstractmethod
    def measures(self) -> dict[str, float]:
        """The task's own measures of the episode, once it has ended."""

    @property
    def allowed(self) -> np.ndarray:
        every = np.arange(self._actions.view.n)
        return every if self._mask is None or not self._mask.any() else every[self._mask]

    @property
    def key(self) -> Hashable:
        """Equal for equal observations."""
        return tuple(np.asarray(x).tobytes() for x in tree_leaves(self.observation))

    def play_at_random(self, steps: int, gamma: float) -> float:
        """The discounted return of random actions, to the episode's end or for so many steps."""
        total = 0.0
        for t in range(steps):
            if self.ended:
                break
            allowed = self.allowed
            total += gamma**t * self.step(allowed[self._random.integers(len(allowed))])
        return total


class GymSimulator(Simulator):
    """With `registered`, it is one of Gymnasium's ids, which holds nothing of a notebook's.

    The `keywords` are for `reset`.
    """

    def __init__(
        self, env: gym.Env, actions: Actions, seed: int, registered: bool, **keywords: Any
    ) -> None:
        self._env, self._actions, self._registered = env, actions, registered
        self._values = actions.values(np.arange(actions.view.n)).astype(actions.space.dtype)
        self._random, self._copier = np.random.default_rng([seed, 1]), None
        self._see(*env.reset(seed=seed, **keywords))

    def _see(self, observation: Nest, info: dict[str, Any]) -> None:
        self.observation, self._mask, self._copier = observation, None, None
        self._info = info
        if MASK in info:
            self._mask = self._actions.viewed_mask(checked_mask(info[MASK], self._actions.space))

    def twin(self) -> "GymSimulator":
        """A copy that will have the same luck too."""
        self._copier = self._copier or _copier(self._env, self._registered)
        other = copy.copy(self)
        vars(other).update(_env=self._copier(), _copier=None)
        return other

    def copy(self) -> Simulator:
        other = self.twin()
        vars(other)["_env"].unwrapped.np_random = self._random
        return other

    def step(self, action: int) -> float:
        value = self._values[action]
        observation, reward, terminated, truncated, info = self._env.step(
            value if value.ndim else int(value)
        )
        self._see(observation, info)
        self.terminated = bool(terminated)
        self.ended = bool(terminated or truncated)
        return float(reward)

    def render(self) -> Any:
        if self._env.render_mode != "rgb_array":
            return None
        return true_copy(self._env).render()  # drawing leaves things behind that cannot be copied

    def info(self) -> dict[str, Any]:
        return self._info

    def measures(self) -> dict[str, float]:
        return measures_in(self._info)


def _copier(env: gym.Env, registered: bool) -> Any:
    if registered and type(env.unwrapped).__module__.startswith("gymnasium."):
        frozen = pickle.dumps(env)  # unpickling is many times as quick as a true copy
        return lambda: pickle.loads(frozen)
    return lambda: true_copy(env)


def _start(batch: TensorBatch, key: Tensor) -> Nest:
    percept = batch.percept(running := batch.start(Random(key)))
    return running, percept.observation, percept.action_mask


def _step(batch: TensorBatch, running: Running, action: Tensor, key: Tensor) -> Nest:
    after, outcome = batch.advance(running, to_env_action(batch.actions, action), Random(key))
    seen = after, outcome.next_observation, outcome.next_action_mask
    return seen, outcome.reward[0], outcome.terminated[0], outcome.truncated[0]


def _play(
    batch: TensorBatch, running: Running, steps: Tensor, gamma: Tensor, key: Tensor
) -> Tensor:
    def step(carry: Nest, t: Tensor) -> Nest:
        running, total, _ = carry
        random, mask = Random(key).at(t), batch.percept(running).action_mask
        action = random_action(random, 1, int(batch.actions.view.n), mask)
        after, outcome = batch.advance(running, to_env_action(batch.actions, action), random)
        total += gamma ** tf.cast(t, tf.float32) * outcome.reward[0]
        ended = outcome.terminated | outcome.truncated
        return (where_rows(ended, running, after), total, ended[0]), ()

    start = running, tf.constant(0.0), tf.constant(False)
    return scan(step, start, 10**6, lambda carry, t: ~carry[2] & (t < steps))[0][1]


class TensorSimulator(Simulator):
    def __init__(self, batch: TensorBatch, seed: int) -> None:
        self._batch, self._actions, self._random = batch, batch.actions, np.random.default_rng(seed)
        self._programs: dict[Callable[..., Nest], Program] = {
            f: Program(f, batch, key=batch.key, device="CPU:0", eager=False)
            for f in (_start, _step, _play)
        }
        self._see(*self._call(_start))

    def _call(self, function: Callable[..., Nest], *arguments: Any) -> Nest:
        return self._programs[function](*arguments, self._random.integers(2**63))

    def _see(self, running: Running, *seen: Nest) -> None:
        self._running, (self.observation, self._mask) = running, tree_map(lambda x: x[0], seen)

    def copy(self) -> Simulator:
        return copy.copy(self)  # a state is never changed in place

    def step(self, action: int) -> float:
        actions = np.array([action], np.int64)
        seen, reward, terminated, truncated = self._call(_step, self._running, actions)
        self._see(*seen)
        self.terminated = bool(terminated)
        self.ended = bool(terminated or truncated)
        return float(reward)

    def play_at_random(self, steps: int, gamma: float) -> float:
        if self.ended:
            return 0.0
        return float(self._call(_play, self._running, np.int64(steps), np.float32(gamma)))

    def render(self) -> Any:
        return self._batch.env.render(tree_map(lambda x: x[0], self._running.state))

    def info(self) -> dict[str, Any]:
        return infos_of(self._batch.env, self._running.state, 1)[0]

    def measures(self) -> dict[str, float]:
        return self._batch.env.measures(tree_map(lambda x: x[0], self._running.state))
