"""Summarises everything that tracing would bake into a program.

Tracing freezes each Python value that the code reads. A fingerprint holds the user's code and all
that it can reach (globals, closures, attributes) as plain values, which are the same in another
process. Whatever is neither the user's own nor on the `safe_list` is noted as a *doubt*: the
fingerprint may stay the same when such a thing changes.
"""

import abc
import collections
import dataclasses
import enum
import functools
import hashlib
import sys
import types
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.backend.code import attributes_of, code_digest, is_library, module_of, nested_code
from rlnb.backend.compiler import safe_list
from rlnb.backend.compiler.references import references, values_named
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import OWNERS, Stateful

UNKNOWN = object()  # stands for something that may change at any time
_SCALARS = set(safe_list.SCALARS)
_DESCRIBED = safe_list.DESCRIBED + safe_list.ANNOTATIONS
_VARIABLES = tf.Variable, keras.Variable
_SPACE_FIELDS = "shape", "low", "high", "n", "nvec", "start", "spaces"
_NO_OBJECT = types.ModuleType, types.NoneType  # what a plain built-in function is bound to
_NAMED = type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType
_REMEMBERING = type(functools.cache(abs))
_WRAPPED = "__wrapped__", "_python_function", "env"  # where libraries keep what they were given

# What Python itself puts in a class, and the modules that write methods for one.
_BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__slots__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__orig_bases__"),
    *("__parameters__", "__firstlineno__", "__static_attributes__", "__match_args__"),
    *("__abstractmethods__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__"),
    *("__declared__", "__families__"),
}
_WRITERS = "collections", "dataclasses", "namedtuple_", "reprlib"
_FIELD_READERS = types.MemberDescriptorType, type(collections.namedtuple("Pair", "x").x)  # type: ignore[attr-defined]


class IfRead(dict[str, Any]):
    """Values that count only if the user's code has their names in it."""


class Identity:
    """Equal only for the same object, which it keeps alive so that its id cannot be reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


Reader = types.CodeType | None  # the user's function that reaches something, or None for any code


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Two that differ may trace to different programs. `reuse.py` says when equal ones cannot."""

    contents: Hashable  # plain values
    variables: tuple[Identity, ...]  # those that a program would hold on to, and read on each run
    doubtful: tuple[Identity, ...]
    doubts: dict[Reader, list[object]] = dataclasses.field(compare=False)
    code: set[types.CodeType] = dataclasses.field(compare=False)  # all of the user's
    classes: set[type] = dataclasses.field(compare=False)  # of the user's objects


def fingerprint(value: object, passed: Collection[tf.Variable] = ()) -> Fingerprint:
    """The variables in `passed` are arguments of the program, so only their places count."""
    return _Walk(passed).over(value)


def lasting_digest(value: object) -> str:
    """A short name for a value, which is the same in another process of this Python version.

    Of a doubtful object it has the class, and the attributes that the user's code names.
    """
    contents = _TableWalk(()).over(value).contents
    return hashlib.blake2b(repr(contents).encode(), digest_size=8).hexdigest()


def sources_of(facts: Callable[[], object], passed: Collection[tf.Variable]) -> list[object]:
    """The objects that `fingerprint(facts(), passed)` reads, and that a user could change.

    Doubts are left out: a program that reads one is provisional, whatever its fingerprint.
    """
    # Much of what a walk meets was made just for that walk. What two walks meet is lasting.
    first, second = _NotingWalk(passed), _NotingWalk(passed)
    first.over(facts())
    doubtful = {id(identity.value) for identity in second.over(facts()).doubtful}
    lasting = first.met.keys() - doubtful
    return [x for number, x in second.met.items() if number in lasting and _may_change(x)]


def _may_change(value: object) -> bool:
    """The libraries' own code is taken to stay as it is, and variables are read as they are."""
    if isinstance(value, type):
        return not _is_librarys(value) or str(value.__module__).startswith("rlnb.")
    if isinstance(value, types.FunctionType):
        return _is_users(value)
    return not isinstance(value, (*_VARIABLES, *_DESCRIBED, tf.Tensor))


def _is_users(function: types.FunctionType) -> bool:
    return not is_library(function.__globals__.get("__name__", ""))


def _is_librarys(cls: type) -> bool:
    """An agent's class that is made by `type(name, bases, members)` says that it is from `abc`."""
    if cls.__module__ == "abc":
        return getattr(abc, cls.__name__, None) is cls
    return is_library(str(cls.__module__))


def _written_by_python(member: object) -> bool:
    """Whether it is one of the methods or fields that make a namedtuple or a dataclass."""
    function = getattr(member, "__func__", member)
    if isinstance(function, types.FunctionType):
        return function.__globals__.get("__name__", "").startswith(_WRITERS)
    return isinstance(member, _FIELD_READERS)


def _users_members(cls: type) -> list[tuple[str, object]]:
    """What the user has put in a class: all of their own, and their patches to one of rlnb's."""
    members = list(vars(cls).items())
    if str(cls.__module__).startswith("rlnb."):
        functions = [(k, x) for k, x in members if type(x) is types.FunctionType]
        return [(k, x) for k, x in functions if _is_users(x)]
    if _is_librarys(cls):
        return []
    if issubclass(cls, enum.Enum):  # its tables only repeat its members
        members = [(k, x) for k, x in members if k[0] != "_" or isinstance(x, types.FunctionType)]
        members = [(k, x) for k, x in members if getattr(x, "__module__", "") != "enum"]
    return [(k, x) for k, x in members if k not in _BOOKKEEPING and not _written_by_python(x)]


class _Walk:
    """Each of the user's functions is walked by itself, to tell which doubts are whose."""

    def __init__(self, passed: Collection[tf.Variable]) -> None:
        self.passed = {id(variable): i for i, variable in enumerate(passed)}
        self.functions: dict[types.FunctionType, int] = {}
        self.variables: dict[Identity, int] = {}
        self.doubtful: dict[Identity, int] = {}
        self.doubts: dict[Reader, list[object]] = {}
        self.code: set[types.CodeType] = set()
        self.classes: set[type] = set()
        self.if_read: list[dict[str, Any]] = []
        self.arrays: dict[int, tuple[object, Hashable]] = {}  # so that each is hashed once
        self.doubts_here = self.doubts.setdefault(None, [])  # those of what is being visited
        self.seen: dict[int, tuple[int, object]] = {}  # by id: a number, and the object

    def over(self, value: object) -> Fingerprint:
        contents = self.visit(value)
        if self.functions:
            contents = contents, self.reached_by_code()
        identities = tuple(self.variables), tuple(self.doubtful)
        return Fingerprint(contents, *identities, self.doubts, self.code, self.classes)

    def reached_by_code(self) -> Hashable:
        """Visiting a function may turn up more functions, and with them more names."""
        bodies: list[Hashable] = []
        named: dict[tuple[int, str], Hashable] = {}
        doubts_by_name: dict[tuple[int, str], list[object]] = {}
        readers: dict[str, list[Reader]] = {}
        while True:
            while len(bodies) < len(self.functions):
                for function in list(self.functions)[len(bodies) :]:
                    bodies.append(self.body(function))
                    for name in references(function.__code__).names:
                        readers.setdefault(name, []).append(function.__code__)
            places = [(i, name) for i, values in enumerate(self.if_read) for name in values]
            unread = [(i, name) for i, name in places if name in readers and (i, name) not in named]
            if not unread:
                break
            for i, name in unread:
                self.start(doubts_by_name.setdefault((i, name), []))
                named[i, name] = self.visit(self.if_read[i][name])

        for (_, name), doubts in doubts_by_name.items():
            for reader in readers[name]:
                self.doubts.setdefault(reader, []).extend(doubts)
        return tuple(bodies), tuple((name, value) for (_, name), value in named.items())

    def start(self, doubts: list[object]) -> None:
        """Visit everything afresh, and add the doubts to this list."""
        self.seen = {}
        self.doubts_here = doubts

    def body(self, function: types.FunctionType) -> Hashable:
        code = function.__code__
        self.start(self.doubts.setdefault(code, []))
        self.code.update(nested_code(code))
        found = references(code)
        self.doubts_here += [name for name in found.special if name not in safe_list.SPECIAL_NAMES]
        self.doubts_here += found.imports
        imported = [sys.modules.get(name) for name in found.imports if not is_library(name)]
        defaults = function.__defaults__, function.__kwdefaults__
        return code_digest(code), self.each([*defaults, *values_named(function), *imported])

    def each(self, values: Iterable[object]) -> Hashable:
        return tuple([repr(x) if type(x) in _SCALARS else self.visit(x) for x in values])

    def visit(self, value: Any) -> Hashable:
        cls = type(value)
        if cls in _SCALARS:
            return repr(value)
        if cls is tuple:
            return "tuple", self.each(value)
        if id(value) in self.passed:
            return "passed", self.passed[id(value)]
        if id(value) in self.seen:
            return self.seen[id(value)][0]
        if cls is np.ndarray:
            return self.array(value)
        self.seen[id(value)] = len(self.seen), value
        if cls is dict:
            entries = value.copy()  # other threads may add more
            return "dict", self.each(entries), self.each(entries.values())
        if cls is list:
            return "list", self.each(value.copy())
        if isinstance(value, type):
            return self.class_(value)
        if isinstance(value, Stateful):
            facts = value.traced_facts()
            return self.doubt(value) if facts is None else self.each([cls, facts])
        return (callable(value) and self.callable_(value)) or self.object_(value)

    def array(self, value: Any) -> Hashable:
        if isinstance(value, tf.Tensor) and not hasattr(value, "numpy"):
            return None  # left over from an earlier trace: no program can read it
        array = np.asarray(value)
        if array.dtype == object:
            return array.shape, self.each(array.flat)
        if id(value) not in self.arrays:
            self.arrays[id(value)] = value, hashlib.blake2b(array.tobytes()).digest()
        kind = array.dtype.descr if array.dtype.names else array.dtype.str
        return isinstance(value, tf.Tensor), str(kind), array.shape, self.arrays[id(value)][1]

    def class_(self, cls: type) -> Hashable:
        if not _is_librarys(cls):
            bases = self.each([type(cls), *cls.__bases__])
            return cls.__qualname__, bases, self.each(_users_members(cls))
        name = safe_list.name_of(cls) or self.doubt(cls)
        if not str(cls.__module__).startswith("rlnb."):
            return name
        patches = _users_members(cls)
        own_bases = [base for base in cls.__bases__ if base.__module__.startswith("rlnb.")]
        return name, self.each([*own_bases, *patches])

    def callable_(self, value: Any) -> Hashable:
        """None unless it is some kind of function."""
        cls = type(value)
        if cls is types.FunctionType and _is_users(value):
            number = self.functions.setdefault(value, len(self.functions))
            return "function", number, self.visit(vars(value) or None)
        if name := safe_list.name_of(value):
            if not name.startswith("rlnb."):
                return name
            cells = value.__closure__ or ()  # one of rlnb's may have been made around anything
            contents = self.each(cell.cell_contents for cell in cells)
            return name, code_digest(value.__code__), contents
        if cls is types.MethodType:
            return "method", self.each([value.__func__, value.__self__])
        if cls is types.BuiltinMethodType and not isinstance(value.__self__, _NO_OBJECT):
            return value.__qualname__, self.visit(value.__self__)  # such as a dict's `get`
        if cls is functools.partial:
            return "partial", self.each([value.func, value.args, value.keywords])
        if cls is _REMEMBERING and str(value.__module__).startswith("rlnb."):
            return "remembered", value.__qualname__
        return None

    def object_(self, value: Any) -> Hashable:
        cls = type(value)
        if cls is Fingerprint:
            return self.included(value)
        if cls is IfRead:
            self.if_read.append(value)
            return "if read"
        if isinstance(value, _DESCRIBED):
            del self.seen[id(value)]  # whether two equal ones are one object makes no difference
            return repr(value)
        if isinstance(value, _VARIABLES):
            return "variable", self.variables.setdefault(Identity(value), len(self.variables))
        if isinstance(value, tf.Tensor):
            return self.array(value)
        if cls in (staticmethod, classmethod):
            return cls.__name__, self.visit(value.__func__)
        if cls is property:
            return "property", self.each([value.fget, value.fset])
        if isinstance(value, gym.Space) and is_library(module_of(value)):
            fields = self.each([getattr(value, name, None) for name in _SPACE_FIELDS])
            return cls.__name__, getattr(value.dtype, "char", None), fields
        if isinstance(value, enum.Enum) and not is_library(module_of(value)):
            own = {name: x for name, x in vars(value).items() if not name.startswith("_")}
            return self.each([cls, value.name, value.value, own])
        if module_of(value) == "keras.src.utils.tracking":  # a layer's own list, dict or set
            return self.items(value)
        if cls in (set, frozenset, *safe_list.SEQUENCES, *safe_list.MAPPINGS):
            return cls.__name__, self.items(value)
        if isinstance(value, (*OWNERS, gym.Env, types.ModuleType)):
            return self.doubt(value)
        if is_library(module_of(value)) and not safe_list.has_plain_objects(cls):
            return self.doubt(value)
        self.classes.add(cls)
        return self.each([cls, attributes_of(value)]), self.items(value)

    def items(self, value: Any) -> Hashable:
        """What it holds as a container or a number, if it is one."""
        if isinstance(value, safe_list.MAPPINGS):
            return self.each([*value.items(), getattr(value, "default_factory", None)])
        if isinstance(value, set | frozenset):
            return self.each(sorted(value, key=repr))
        if isinstance(value, safe_list.SEQUENCES):
            return self.each(list(value))
        for kind in int, float, str:
            if isinstance(value, kind):
                return kind.__repr__(value)
        return None

    def doubt(self, value: Any) -> Hashable:
        """Note a doubt. What can be seen of the thing counts too, so that most changes show."""
        self.doubts_here.append(value)
        named: Any = value if isinstance(value, _NAMED) else type(value)
        name = getattr(named, "__qualname__", named.__name__)
        if Identity(value) in self.doubtful:
            return name
        self.doubtful[Identity(value)] = len(self.doubtful)
        is_module = isinstance(value, types.ModuleType)
        if isinstance(value, type) or (is_module and is_library(value.__name__)):
            return name

        attributes = attributes_of(value)
        attributes |= attributes.get("_trait_values", {})  # a widget's, such as a slider's `value`
        self.if_read.append({key.lstrip("_"): x for key, x in attributes.items()} | attributes)
        inside = [attributes.get(key) for key in _WRAPPED]
        if not is_library(module_of(value)):
            inside.append(type(value))
        return name, self.each(inside)

    def included(self, other: Fingerprint) -> Hashable:
        for variable in other.variables:
            self.variables.setdefault(variable, len(self.variables))
        for thing in other.doubtful:
            self.doubtful.setdefault(thing, len(self.doubtful))
        for reader, doubts in other.doubts.items():
            self.doubts.setdefault(reader, []).extend(doubts)
        self.code |= other.code
        self.classes |= other.classes
        return other.contents, tuple(self.variables[x] for x in other.variables)


class _TableWalk(_Walk):
    """Also reads pandas's tables, which would take too long before each call of a program."""

    def doubt(self, value: Any) -> Hashable:
        if module_of(value).startswith("pandas") and hasattr(value, "to_csv"):
            return hashlib.blake2b(value.to_csv().encode()).digest()
        return super().doubt(value)


class _NotingWalk(_Walk):
    """Also keeps every object that it meets, by its id."""

    def __init__(self, passed: Collection[tf.Variable]) -> None:
        super().__init__(passed)
        self.met: dict[int, object] = {}

    def visit(self, value: Any) -> Hashable:
        self.met[id(value)] = value
        return super().visit(value)
