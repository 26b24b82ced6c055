"""Lets the numbers of a tensor environment move without anything being compiled again.

The task's methods are traced apart from the agent, and programs read their constants from
variables. After a change only those methods are traced again, in about a tenth of a second. If
their graphs differ in nothing but constants, the variables take the new values.

A built-in task has its numbers built into the program, which is quickest, until it is changed.
"""

import collections
import hashlib
import threading
import weakref
from collections.abc import Callable, Hashable
from types import CodeType
from typing import NamedTuple

import numpy as np

from rlnb.adapters.contextual_bandit import columns_of
from rlnb.backend.compiler.fingerprint import Fingerprint, fingerprint
from rlnb.backend.compiler.lifting import Lifted
from rlnb.backend.compiler.own_code import own_code
from rlnb.backend.compiler.program import tracing
from rlnb.backend.compiler.reuse import accounts_for
from rlnb.backend.compiler.side_effects import run_watched
from rlnb.backend.devices import has_xla
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Store
from rlnb.envs.actions import Actions
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.spaces import zeros
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random, Resumed

_SMALL = 16  # numbers. Such constants share a variable, as each variable slows a program's calls.


class _Place(NamedTuple):
    """Where a constant lies among the arrays."""

    array: str
    start: int
    shape: tuple[int, ...]

    def read(self, arrays: dict[str, Tensor]) -> Tensor:
        end = self.start + int(np.prod(self.shape))
        return tf.reshape(arrays[self.array][self.start : end], self.shape)


class TaskGraphs:
    """The methods of a tensor environment, traced for `n` copies, and their constants' `arrays`."""

    def __init__(self, env: TensorEnv, n: int, actions: Actions) -> None:
        self._methods: dict[str, Lifted] = {}
        self._draws: dict[str, int] = {}  # how many numbers each takes from its `random`
        example = actions.values(zeros(actions.view, n))
        self.action = tf.TensorSpec(example.shape, example.dtype)

        self._trace_drawing("reset", lambda random: env.reset(n, random))
        state = self._methods["reset"].results
        self._trace_drawing("next_episode", env.next_episode, state)
        self._trace_drawing("step", env.step, state, self.action)
        self._methods["observe"] = Lifted(lambda state: env.observe(state), state)
        self._methods["info"] = Lifted(lambda state: env.info(state), state)

        structures = [method.structure for method in self._methods.values()], self._draws
        self.structure = hashlib.blake2b(repr(structures).encode()).hexdigest()
        self._pack()

    def _trace_drawing(self, name: str, method: Callable[..., Nest], *specs: Nest) -> None:
        def with_a_stream(position: tuple[Tensor, Tensor], *arguments: Nest) -> Nest:
            random = Resumed(*position)
            results = method(*arguments, random)
            self._draws[name] = random.drawn
            return results

        position = tf.TensorSpec([], tf.uint64), tf.TensorSpec([], tf.int64)
        self._methods[name] = Lifted(with_a_stream, position, *specs)

    def _pack(self) -> None:
        pieces = collections.defaultdict[str, list[np.ndarray]](list)
        self._places: dict[str, list[_Place]] = {name: [] for name in self._methods}
        for name, method in self._methods.items():
            for i, constant in enumerate(method.constants):
                array = constant.dtype.name if constant.size <= _SMALL else f"{name} {i}"
                start = sum(map(len, pieces[array]))
                self._places[name].append(_Place(array, start, constant.shape))
                pieces[array].append(constant.ravel())
        self.arrays = {array: np.concatenate(parts) for array, parts in pieces.items()}

    def call(self, name: str, store: Store, *arguments: Nest, random: Random | None = None) -> Nest:
        """One of the methods, in the graph that is being traced. `store` holds the `arrays`."""
        arrays = store.read()
        constants = [place.read(arrays) for place in self._places[name]]
        if random is not None:
            arguments = random.lend(self._draws[name]), *arguments
        return self._methods[name](constants, *arguments)


class GraphEnv(TensorEnv):
    """The task as a program sees it: the same methods, which read their constants from `store`."""

    def __init__(self, graphs: TaskGraphs, store: Store) -> None:
        self._graphs, self._store = graphs, store

    def reset(self, n: int, random: Random) -> Nest:
        return self._graphs.call("reset", self._store, random=random)

    def next_episode(self, state: Nest, random: Random) -> Nest:
        return self._graphs.call("next_episode", self._store, state, random=random)

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        action = tf.cast(action, self._graphs.action.dtype)
        return self._graphs.call("step", self._store, state, action, random=random)

    def observe(self, state: Nest) -> Nest:
        return self._graphs.call("observe", self._store, state)

    def info(self, state: Nest) -> dict[str, Tensor]:
        return self._graphs.call("info", self._store, state)


class Lifting:
    """Whether one task's constants are read from variables, and its latest graphs if they are.

    XLA may round differently when it knows a number, as by multiplying with a reciprocal. So this
    is part of a run's state, and is kept in its snapshots. Set `on` if changes are sure to come.
    """

    def __init__(self, env: TensorEnv | None) -> None:
        is_users = env is not None and not type(env).__module__.startswith("rlnb.")
        is_users |= columns_of(env) is not None  # a table is too large to build into a program
        self.on = is_users or type(env) is Gridworld  # whose map is there to be painted
        self._first: Hashable = None  # what the task was when training began
        self._latest: dict[int, _Traced] = {}  # by the number of copies

    def applies_to(self, env: TensorEnv | None) -> bool:
        """A change that is taken back before any training leaves the run as it was."""
        return self.on or (self._first is not None and self._first != fingerprint(env).contents)

    def note_training(self, env: TensorEnv | None) -> None:
        """Call this before the agent trains on the task."""
        self.on = self.applies_to(env)
        if self._first is None and not self.on and env is not None:
            self._first = fingerprint(env).contents

    def restore(self, env: TensorEnv | None, on: bool, trained: bool) -> None:
        """Go on from a snapshot."""
        self.on = on or Lifting(env).on
        if trained:
            self.note_training(env)

    def for_a_fork(self, env: TensorEnv | None) -> "Lifting":
        """The same, for the fork's own `env`."""
        new = Lifting(env)
        new.on = self.on
        if self._first is not None:
            new.note_training(env)
        return new

    def graphs(self, env: TensorEnv, n: int, actions: Actions, device: str) -> TaskGraphs | None:
        """Those of the task as it is now, or None if a program must trace the task itself."""
        if not self.applies_to(env):
            return None
        with _lock:  # members of a population, on their threads, then trace a change only once
            found = self._latest[n] = _find_or_trace(env, n, actions, device)
        return found.graphs


class _Traced:
    def __init__(self, graphs: TaskGraphs | None) -> None:
        self.graphs = graphs
        self.own_code = own_code().digests


_lock = threading.Lock()
_in_use = weakref.WeakValueDictionary[Hashable, _Traced]()
_recent = collections.deque[_Traced](maxlen=8)  # keeps these for the next agent on the same task
_ran: dict[Hashable, set[CodeType]] = {}  # by structure and code: the user's functions that ran


def _find_or_trace(env: TensorEnv, n: int, actions: Actions, device: str) -> _Traced:
    for_cpu = has_xla(device) and device.startswith("CPU")
    facts = env, n, actions.view, for_cpu
    known = fingerprint(facts)
    found = _in_use.get(known)
    if found is not None and own_code().agrees_with(found.own_code):
        return found

    def trace() -> TaskGraphs:
        with tracing(for_cpu):
            return TaskGraphs(env, n, actions)

    try:
        graphs = _settled(trace, known)
    except Exception:  # if the mistake is the user's, the program will meet it too, and say more
        graphs = None
    after = fingerprint(facts)  # the traced code may have changed something itself
    found = _in_use[after] = _Traced(graphs if after == known else None)
    _recent.append(found)
    return found


def _settled(trace: Callable[[], TaskGraphs], known: Fingerprint) -> TaskGraphs | None:
    """The graphs, unless the code reads something that could change unnoticed, such as a file."""
    graphs = trace()
    if not (known.code or known.doubtful or own_code().has_users_code):
        return graphs
    # Watching more than doubles the time, so it is left out while the structure stays the same.
    key = graphs.structure, frozenset(known.code)
    if key not in _ran:
        _, _ran[key] = run_watched(trace, known, lambda graphs: graphs.structure)
    return graphs if accounts_for(known, _ran[key]) else None
