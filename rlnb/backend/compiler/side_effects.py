"""Watches the user's code while it is traced, for what would happen only that once.

Traced code runs in Python a single time. A draw from NumPy's or Python's generator would stand for
ever, and an assignment to `self` would never be repeated. Both are found by their effect: the
generators' states and the objects' attributes are compared before and after each line. A draw
from `tf.random`, whose seed XLA ignores, is refused too.
"""

import collections
import functools
import itertools
import linecache
import pickle
import random
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlnb.backend.code import attributes_of, is_library, module_of
from rlnb.backend.compiler.fingerprint import Fingerprint, Identity
from rlnb.backend.frameworks import keras
from rlnb.backend.state import Stateful

T = TypeVar("T")
Tracer = Callable[[types.FrameType, str, Any], Any]  # as `sys.settrace` takes

_GENERATORS = np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random
_GRAPH_BUILDERS = "rlnb.", "tensorflow.", "keras."  # time spent in these is not the user's
_ENTROPY = {"getrandbits", "random", "randbytes"}  # the methods of `random.SystemRandom`
_TF_RANDOM = "tensorflow.python.ops.gen_random_ops"  # the module of its draws that keep a state
_TRACES = 6  # at most, to tell the code's own draws from another thread's
_CHECKS_OF_A_LINE = 20  # so that a long Python loop is not slowed much
_MOST_ITEMS, _MOST_NUMBERS = 200, 100_000  # that are compared in one container, and in one array
_ONLY_ONCE = "Compiled code runs in Python only once"
_HOW_TO_DRAW = (
    "Draw from the `random` that act, update, exploration and a TensorEnv's methods are given. In "
    "a model, use keras.random with a SeedGenerator."
)


class Effect(NamedTuple):
    code: types.CodeType
    line: int
    assigned: str | None  # such as "self.count"; None for a draw
    in_tensorflow: bool = False  # whether the draw is one of `tf.random`

    def place(self) -> str:
        return f"line {self.line}: {linecache.getline(self.code.co_filename, self.line).strip()}"

    def error(self) -> RuntimeError:
        if self.assigned:
            what = f"changes {self.assigned}"
            why = (
                f"{_ONLY_ONCE}, so that would not happen at each step or update. Keep what changes "
                "in a variable: an agent makes one with core.variable in build(), and changes it "
                "with assign. A TensorEnv keeps it in its state. For a passing value, use a local "
                "name."
            )
        elif self.in_tensorflow:
            what = "draws from tf.random"
            why = f"Compiled, that ignores every seed, so no run could be repeated. {_HOW_TO_DRAW}"
        else:
            what = "draws from NumPy's or Python's generator"
            why = f"{_ONLY_ONCE}, so that one draw would stand for ever. {_HOW_TO_DRAW}"
        return RuntimeError(f"{self.code.co_name}() {what}, at {self.place()}\n{why}")


def run_watched(
    trace: Callable[[], T], known: Fingerprint, graph_of: Callable[[T], str]
) -> tuple[T, set[types.CodeType]]:
    """The result of `trace()`, and the user's code that ran. It raises for a draw or an assignment.

    Another thread may draw or assign meanwhile, so a line is blamed only if it has the same effect
    in a second trace. If that thread draws all the time, the graphs must differ too.
    """
    ran: set[types.CodeType] = set()
    suspects: list[Effect] = []
    graphs: set[str] = set()
    in_doubt: set[Effect] = set()
    for attempt in range(_TRACES):
        watch = _Watch(known)
        result = watch.run(trace)
        ran |= watch.ran
        in_doubt |= watch.in_doubt()
        suspects = [x for x in suspects if x in watch.effects] if attempt else list(watch.effects)
        if not suspects:
            return result, ran
        if attempt and (certain := [x for x in suspects if x not in in_doubt]):
            raise certain[0].error()
        graphs.add(graph_of(result))
    if len(graphs) > 1:
        error = suspects[-1].error()
        for other in suspects[:-1]:
            error.add_note(f"As another thread drew too, it may instead be at {other.place()}")
        raise error
    return result, ran


class _Call:
    """One of the user's functions, while it runs."""

    def __init__(self, frame: types.FrameType, objects: dict[str, object]) -> None:
        self.code, self.line = frame.f_code, frame.f_lineno
        self.objects = objects  # by local name: those that it must leave as they are
        self.attributes: dict[str, Hashable] = {}

    def changed_attributes(self) -> list[str]:
        """Since the last time that this was called."""
        before, now = self.attributes, {}
        for name, owner in self.objects.items():
            for key, value in _lasting_attributes(owner).items():
                now[f"{name}.{key}"] = _summary(value, depth=2)
        self.attributes = now
        return [name for name in before | now if before.get(name) != now.get(name)]


class _Watch:
    def __init__(self, known: Fingerprint) -> None:
        self.ran: set[types.CodeType] = set()
        self.effects: dict[Effect, set[int]] = {}  # with the ids of the generators that moved
        self._known = known
        self._calls: list[_Call | None] = [None]  # None while the graph's builders are at work
        self._made: set[Identity] = set()  # objects that the traced code has made for itself
        self._checks = collections.Counter[tuple[types.CodeType, int]]()
        self._generators: dict[int, tuple[object, object]] = {}  # by id, each with its state
        self._disturbed: set[int] = set()  # those that moved while no code of the user's ran
        self._follow(random, np.random, *(thing.value for thing in known.doubtful))

    def run(self, trace: Callable[[], T]) -> T:
        previous = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return trace()
        except Exception as error:
            if certain := [x for x in self.effects if x not in self.in_doubt()]:
                error.add_note(str(certain[0].error()))  # it is likely to be the cause
            raise
        finally:
            sys.settrace(previous)
            self._check()

    def in_doubt(self) -> set[Effect]:
        """The draws that may have been another thread's."""
        return {x for x, moved in self.effects.items() if moved and moved <= self._disturbed}

    def _follow(self, *things: object) -> None:
        for thing in things:
            is_generator = isinstance(thing, _GENERATORS) or thing is random or thing is np.random
            if is_generator and not isinstance(thing, random.SystemRandom):
                self._generators.setdefault(id(thing), (thing, _state(thing)))

    # ---- What Python reports ----

    def _on_call(self, frame: types.FrameType, event: str, _: object) -> Tracer | None:
        module = frame.f_globals.get("__name__", "")
        if not is_library(module):
            return self._enter_users(frame)
        if module == _TF_RANDOM:
            self._note_tf_random()
        call = self._calls[-1]
        if call is None:
            return None
        if not module.startswith(_GRAPH_BUILDERS):
            self._enter_library(frame, module, call)
            return None
        if _is_part_of_assignment(frame, call):
            return None
        self._check()
        self._calls.append(None)
        frame.f_trace_lines = False
        return self._on_event

    def _note_tf_random(self) -> None:
        """The innermost of the user's functions has asked for it, through any of TensorFlow's."""
        if call := next(filter(None, reversed(self._calls)), None):
            self.effects.setdefault(Effect(call.code, call.line, None, in_tensorflow=True), set())

    def _enter_users(self, frame: types.FrameType) -> Tracer | None:
        code = frame.f_code
        caller = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
        if caller.startswith("tensorflow.") and code not in self._known.code:
            return None  # a hook in TensorFlow, such as a profiler's
        self._check()
        self.ran.add(code)
        names = dict(frame.f_locals)
        if code.co_name == "__init__" and code.co_argcount:
            self._made.add(Identity(names[code.co_varnames[0]]))
        call = _Call(frame, {name: x for name, x in names.items() if self._lasts(x)})
        call.changed_attributes()
        self._calls.append(call)
        return self._on_event

    def _enter_library(self, frame: types.FrameType, module: str, call: _Call) -> None:
        """A library may draw from a generator of its own, or seed a new one from the system."""
        code = frame.f_code
        if not code.co_argcount:
            return
        names = frame.f_locals
        owner = names.get(code.co_varnames[0])
        if module == "random":
            from_system = type(owner) is random.SystemRandom and code.co_name in _ENTROPY
            if from_system or (code.co_name == "seed" and names.get("a") is None):
                self.effects.setdefault(Effect(call.code, call.line, None), set())
        elif frame.f_back is not None and frame.f_back.f_code is call.code:
            self._follow(*attributes_of(owner).values())

    def _on_event(self, frame: types.FrameType, event: str, _: object) -> Tracer:
        call = self._calls[-1]
        if event == "line" and call is not None:
            self._checks[call.code, call.line] += 1
            if self._checks[call.code, call.line] <= _CHECKS_OF_A_LINE:
                self._check()
            call.line = frame.f_lineno
        elif event == "return":
            self._check()
            self._calls.pop()
            if (resumed := self._calls[-1]) is not None:
                resumed.changed_attributes()  # any change was the callee's
        return self._on_event

    # ---- Comparing ----

    def _check(self) -> None:
        """Put whatever has changed since the last check down to the line that was running."""
        call = self._calls[-1]
        for number, (generator, before) in self._generators.items():
            if (now := _state(generator)) == before:
                continue
            self._generators[number] = generator, now
            if call is None:
                self._disturbed.add(number)
            else:
                self.effects.setdefault(Effect(call.code, call.line, None), set()).add(number)
        if call is not None:
            for name in call.changed_attributes():
                self.effects.setdefault(Effect(call.code, call.line, name), set())

    def _lasts(self, value: object) -> bool:
        """Whether it is an object of the user's that will outlast this trace."""
        if Identity(value) in self._made:
            return False
        is_users = not is_library(module_of(value))
        if isinstance(value, keras.Layer):
            return is_users and value.built
        return isinstance(value, Stateful) or (is_users and type(value) in self._known.classes)


def _is_part_of_assignment(frame: types.FrameType | None, call: _Call) -> bool:
    """An agent and a Keras layer each have a `__setattr__`, and what that does is the user's."""
    while frame is not None and frame.f_code is not call.code:
        if frame.f_code.co_name in ("__setattr__", "__delattr__"):
            return True
        frame = frame.f_back
    return False


def _state(generator: Any) -> object:
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(getattr(generator, "bit_generator", generator).state)


def _lasting_attributes(owner: object) -> dict[str, object]:
    """All but the values that a `cached_property` keeps."""
    return {
        name: value
        for name, value in attributes_of(owner).items()
        if not isinstance(getattr(type(owner), name, None), functools.cached_property)
    }


def _summary(value: object, depth: int) -> Hashable:
    """Changes if the value is replaced, or if what it holds is, down to this depth."""
    inside: list[object] = []
    content: object = None
    if isinstance(value, np.ndarray) and value.size <= _MOST_NUMBERS:
        content = value.tobytes()
    elif isinstance(value, dict | list | set | collections.deque):
        content = len(value)
        items = value.values() if isinstance(value, dict) else value
        inside = list(itertools.islice(items, _MOST_ITEMS))
    elif isinstance(value, types.SimpleNamespace) or not is_library(module_of(value)):
        inside = list(_lasting_attributes(value).values())
    parts = tuple(_summary(part, depth - 1) for part in inside) if depth else ()
    return Identity(value), content, parts
