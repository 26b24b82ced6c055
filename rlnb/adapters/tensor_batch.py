"""Runs a tensor environment: time limits and resets, inside a compiled loop or from Python."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from optree import tree_map

from rlnb.adapters.tap import Tap
from rlnb.adapters.task_graphs import GraphEnv, Lifting, TaskGraphs
from rlnb.backend.compiler.fingerprint import Fingerprint, fingerprint
from rlnb.backend.compiler.program import Program
from rlnb.backend.compiler.reuse import Lease
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, Store
from rlnb.envs.actions import Actions
from rlnb.envs.interface import Outcome, Percept
from rlnb.envs.spaces import Stray, check_inside, dtype_of, map_space, to_agent_mask, zeros
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class Running(NamedTuple):
    """Episodes in progress."""

    state: Nest
    elapsed: Tensor
    last_reward: Tensor


class TensorBatch(Stateful):
    """`n` copies of a tensor environment, as pure functions of `Running`."""

    not_state = "env", "lifting", "graphs"  # they are the task's, and not the agent's to save

    def __init__(
        self,
        env: TensorEnv,
        n: int,
        time_limit: int | None,
        wanted: Nest = None,
        actions: Actions | None = None,
        lifting: Lifting | None = None,
    ) -> None:
        self.env, self.n, self.time_limit, self.wanted = env, n, time_limit, wanted
        self.actions = actions or Actions(env.action_space)
        self.lifting = lifting or Lifting(None)
        self.graphs: TaskGraphs | None = None
        self.constants: Store | None = None  # those of the graphs

    def take_up(self, device: str) -> None:
        """Give the programs the task's numbers as they are now. Any other change alters `key`."""
        old, new = self.graphs, self.lifting.graphs(self.env, self.n, self.actions, device)
        if new is old:
            return
        with tf.device(device):
            if self.constants and old and new and new.structure == old.structure:
                self.constants.write(new.arrays)
            else:
                self.constants = Store(tree_map(tf.constant, new.arrays)) if new else None
        self.graphs = new

    def key(self) -> Fingerprint:
        task = (self.graphs.structure, self.env.observation_space) if self.graphs else self.env
        return fingerprint((task, self.n, self.time_limit, self.wanted, self.actions.view))

    def _methods(self) -> TensorEnv:
        if self.graphs and self.constants and not tf.executing_eagerly():
            return GraphEnv(self.graphs, self.constants)
        return self.env

    def start(self, random: Random, after: Running | None = None, group_size: int = 1) -> Running:
        env = self._methods()
        state = (
            env.reset(self.n, random) if after is None else env.next_episode(after.state, random)
        )
        if group_size > 1:
            leader = np.arange(self.n) // group_size * group_size
            state = tf.nest.map_structure(lambda x: tf.gather(x, leader), state)
        return Running(state, tf.zeros([self.n], tf.int64), tf.zeros([self.n]))

    def percept(self, running: Running) -> Percept:
        env = self._methods()
        observation = map_space(
            lambda part, x: tf.cast(x, dtype_of(part)),
            self.env.observation_space,
            env.observe(running.state),
        )
        info = env.info(running.state)
        mask = info.get("action_mask")
        mask = None if mask is None else to_agent_mask(self.actions, tf.convert_to_tensor(mask))
        info = self.wanted and {k: tf.cast(info[k], x.dtype) for k, x in self.wanted.items()}
        return Percept(observation, running.elapsed == 0, running.last_reward, mask, info)

    def advance(self, running: Running, action: Tensor, random: Random) -> tuple[Running, Outcome]:
        """One step, with no reset."""
        state, reward, terminated = self._methods().step(running.state, action, random)
        after = Running(state, running.elapsed + 1, tf.cast(reward, tf.float32))
        seen = self.percept(after)
        truncated = after.elapsed >= (self.time_limit or np.iinfo(np.int64).max)
        return after, Outcome(
            reward=after.last_reward,
            terminated=tf.cast(terminated, tf.bool),
            truncated=truncated,
            next_observation=seen.observation,
            next_action_mask=seen.action_mask,
            valid=tf.ones([self.n], tf.bool),
            next_info=seen.info,
        )

    def step(self, running: Running, action: Tensor, random: Random) -> tuple[Running, Outcome]:
        """One step, and a new episode wherever one has ended."""
        after, outcome = self.advance(running, action, random)
        return self.restart(after, outcome, random), outcome

    def restart(self, running: Running, outcome: Outcome, random: Random) -> Running:
        return where_rows(
            outcome.terminated | outcome.truncated, self.start(random, running), running
        )


def expect_shape(name: str, n: int, what: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    """`what` is something that the task or game called `name` has given for `n` copies."""
    if not tf.is_tensor(tensor) or tuple(tensor.shape) != shape:
        found = f"shape {list(tensor.shape)}" if tf.is_tensor(tensor) else repr(tensor)
        raise ValueError(
            f"{name}: for {n} copies, {what} must be a tensor of shape {list(shape)}; got {found}."
        )


def check_tensor_env(env: TensorEnv) -> dict[str, Tensor]:
    """Try one step, to name any mistake plainly. Returns the `info` of a few first states."""
    name, n = type(env).__name__, 3
    for space in "observation_space", "action_space":
        if not hasattr(env, space):
            raise TypeError(f"{name} needs a Gymnasium space as its `{space}` attribute.")

    expect = functools.partial(expect_shape, name, n)
    state = env.reset(n, Random(0))
    for part in tf.nest.flatten(state):
        expect("the state from reset()", part, (n, *np.shape(part)[1:]))
    actions = Actions(env.action_space)
    action = tf.constant(actions.values(zeros(actions.view, n)))
    result = env.step(state, action, Random(0))
    if not isinstance(result, tuple) or len(result) != 3:
        raise ValueError(f"{name}.step() must return three things: state, reward, terminated.")
    for old, new in zip(tf.nest.flatten(state), tf.nest.flatten(result[0]), strict=True):
        expect("the state from step()", new, tuple(old.shape))
        if old.dtype != new.dtype:
            raise ValueError(
                f"{name}: step() turns a {old.dtype.name} state into {new.dtype.name}."
            )
    expect("the reward", result[1], (n,))
    expect("terminated", result[2], (n,))
    map_space(
        lambda part, x: expect("the observation", x, (n, *part.shape)),
        env.observation_space,
        env.observe(state),
    )
    return env.info(state)


def infos_of(env: TensorEnv, state: Nest, n: int) -> list[dict[str, Any]]:
    """Each copy's `info` as NumPy values, from a state of NumPy values."""

    def as_array(x: Tensor) -> np.ndarray:
        array = np.asarray(x)
        if array.dtype == object:  # text, which TensorFlow holds as bytes
            array = np.char.decode(array.astype(bytes), "utf-8")
        return array if array.ndim else np.full(n, array)

    with tf.device("CPU:0"):
        info = tree_map(as_array, env.info(tf.nest.map_structure(tf.constant, state)))
    return [tree_map(operator.itemgetter(i), info) for i in range(n)]


def _start(batch: TensorBatch, key: Tensor, after: Running | None) -> tuple[Running, Percept]:
    running = batch.start(Random(key), after)
    return running, batch.percept(running)


def _step(batch: TensorBatch, running: Running, action: Tensor, key: Tensor) -> Nest:
    random = Random(key)
    after, outcome = batch.advance(running, action, random)
    running = batch.restart(after, outcome, random)
    return running, outcome, batch.percept(running), after.state


def _advance(batch: TensorBatch, running: Running, action: Tensor, key: Tensor) -> Nest:
    running, outcome = batch.advance(running, action, Random(key))
    return running, outcome, batch.percept(running), running.state


class TensorEnvs:
    """A tensor environment stepped from Python, as evaluation and the hosted loop need."""

    def __init__(
        self,
        batch: TensorBatch,
        eager: bool = False,
        auto_reset: bool = True,
        tap: Tap | None = None,
    ) -> None:
        self._tap = tap or Tap()
        self.n = batch.n
        self._stepping = _step if auto_reset else _advance
        self._batch, self._eager = batch, eager
        self.lease = Lease()  # an agent that trains on these puts its own here, before any reset
        self._key: Fingerprint | None = None
        self._running: Any = None

    def refresh(self) -> None:
        """Take up any change that the user has made to the environment."""
        if not self._eager:
            self._batch.take_up("CPU:0")
        if (key := self._batch.key()) != self._key:
            self._key = key
            self._start = self._program(_start)
            self._step = self._program(self._stepping)

    def _program(self, function: Callable[..., Nest]) -> Program:
        batch, eager = self._batch, self._eager
        return Program(
            function, batch, key=batch.key, device="CPU:0", eager=eager, lease=self.lease
        )

    def reset(self, seed: int, group_size: int = 1, run_on: bool = False) -> Percept:
        self.refresh()
        self._keys, self._steps = np.random.default_rng(seed), 0
        self._running, percept = self._start(
            self._keys.integers(2**63), self._running if run_on else None
        )
        if group_size > 1:
            leader = np.arange(self.n) // group_size * group_size
            self._running, percept = tree_map(lambda x: x[leader], (self._running, percept))
        self._check(percept.observation)
        return percept

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        self._running, outcome, percept, self._last = self._step(
            self._running, action, self._keys.integers(2**63)
        )
        self._steps += 1
        self._check(outcome.next_observation)
        if (outcome.terminated | outcome.truncated).any():
            self._check(percept.observation)
        if self._tap.listener:
            self._tap.listener(infos_of(self._batch.env, self._last, self.n))
        return outcome, percept

    def position(self) -> Nest:
        return self._running, self._keys.bit_generator.state, self._steps

    def at(self, position: Nest) -> Self:
        self._running, self._keys.bit_generator.state, self._steps = position
        return self

    def _check(self, observation: Nest) -> None:
        try:
            check_inside(self._batch.env.observation_space, observation)
        except Stray as stray:
            raise stray.at(f"at step {self._steps} after a reset") from None

    def measures(self, i: int) -> dict[str, float]:
        return self._batch.env.measures(self.last_state(i))

    def last_state(self, i: int) -> Nest:
        """The state that the last step led to in environment `i`, before any reset."""
        return tf.nest.map_structure(lambda x: x[i], self._last)

    def render(self) -> np.ndarray | None:
        state = tf.nest.map_structure(lambda x: x[self._tap.shown], self._running.state)
        return self._batch.env.render(state)

    def close(self) -> None:
        pass
