"""A key for a traced graph that is the same in another process.

A wrong hit would train on the wrong maths in silence. So there is a key only if all that the
tracing can read is accounted for. Otherwise the code is traced again, which takes a second or two,
and its machine code is still found by the graph.
"""

import dis
import functools
import sys
import types
from collections.abc import Hashable
from typing import Any

import numpy as np
import optree

from rlnb.compiler.fingerprint import Identity, fingerprint
from rlnb.compiler.machine_code import machine
from rlnb.runtime.backend import keras, tf
from rlnb.runtime.cache import digest, releases
from rlnb.runtime.code import is_library, module_of, names_in

# Packages whose versions are in the key, and whose results depend only on their arguments...
_PURE = {"rlnb", "tensorflow", "keras", "numpy", "gymnasium", "optree", "math", "builtins", "abc"}
_PURE |= {"functools", "itertools", "operator", "collections", "_collections", "types", "typing"}
# ...but for these, which reach chance, files, or objects by other means than their names.
_IMPURE = {
    *("random", "get_seed", "initializers", "layers", "history", "sample", "make", "DATA"),
    *("open", "input", "load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "io"),
    *("lib", "utils", "saving", "models", "saved_model", "datasets", "datetime64", "timestamp"),
    *("eval", "exec", "globals", "vars", "id", "hash", "__import__", "__dict__", "__globals__"),
}
_PLAIN = str, bytes, int, float, complex, types.NoneType, types.EllipsisType
_SHOWN_WHOLE = np.dtype, tf.DType, tf.TensorShape
_FOLDERS = "algorithms core run loops parts memory models envs maths studies"
_TRACED = *(f"rlnb.{name}." for name in _FOLDERS.split()), "rlnb.runtime.flow", "rlnb.compat"
_NOTES = {"__file__", "__cached__", "__doc__"}


class Doubt(Exception):
    """Tracing could read something that a key would not cover."""


def lasting_key(key: Hashable, device: str) -> str:
    options = [
        (keras.config.floatx(), keras.config.epsilon(), keras.config.image_data_format()),
        (keras.config.dtype_policy().name, tf.config.functions_run_eagerly()),
        hasattr(tf.Tensor, "astype"),  # NumPy's rules for types are on
    ]
    return digest([_Lasting().of(key), releases(), machine(device), options])


class _Lasting:
    """Writes a fingerprint as plain values, in place of the objects of this process."""

    def __init__(self) -> None:
        self._opened: dict[Identity, int] = {}

    def of(self, part: Any) -> Any:
        if isinstance(part, _PLAIN) and part not in _IMPURE:  # a built-in function goes by its name
            return part
        if isinstance(part, tuple):
            return [self.of(x) for x in part]
        if isinstance(part, Identity):
            return self._object(part)
        if isinstance(part, types.CodeType):
            return _code(part, users=True)
        if isinstance(part, functools.partial):
            return self.of(fingerprint(part))
        if isinstance(part, types.ModuleType):
            return _vouched(part.__name__)
        if isinstance(part, type):
            return [(_vouched(cls.__module__), cls.__qualname__) for cls in part.__mro__]
        if isinstance(part, types.FunctionType):  # a library's: it must be the one of that name
            found: Any = sys.modules.get(part.__module__)
            for name in part.__qualname__.split("."):
                found = getattr(found, name, None)
            if getattr(found, "__func__", found) is part and part.__name__ not in _IMPURE:
                return _vouched(part.__module__), part.__qualname__
        if isinstance(part, (optree.PyTreeSpec, *_SHOWN_WHOLE)):
            return repr(part)
        raise Doubt(part)

    def _object(self, known: Identity) -> Any:
        value: Any = known.value
        if isinstance(value, _SHOWN_WHOLE) or type(value).__name__ == "_tuplegetter":
            return repr(value)
        if getattr(value, "__module__", "").startswith("rlnb.") and hasattr(value, "cache_info"):
            return None  # a function that remembers its results; the fingerprint has the function
        if not module_of(value).startswith("rlnb.") or not hasattr(value, "__dict__"):
            raise Doubt(value)
        if known not in self._opened:
            self._opened[known] = len(self._opened)
            return self.of(fingerprint(vars(value)))
        return self._opened[known]


def _vouched(module: str) -> str:
    package, *inner = module.split(".")
    impure = package not in _PURE or (package != "rlnb" and {"random", "io"} & {*inner})
    unread = not (getattr(sys.modules.get(module), "__file__", None) or ".py").endswith(".py")
    if impure if is_library(module) else unread and package != "__main__":
        raise Doubt(module)
    return module


@functools.lru_cache(8192)
def _code(code: types.CodeType, users: bool) -> str:
    if users:
        imported = [i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME"]
        names = set(names_in(code))
        if (
            "random" in code.co_varnames + code.co_freevars
            and "space" not in "".join(names).lower()
        ):
            names.discard("sample")  # a replay's or a policy's, which is handed its random numbers
        if doubts := _IMPURE & names or {x.partition(".")[0] for x in imported} - _PURE:
            raise Doubt(doubts)
    constants = [
        _code(x, users) if isinstance(x, types.CodeType) else _ordered(x) for x in code.co_consts
    ]
    used = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return digest([code.co_code, code.co_exceptiontable, constants, used, shape])


def _ordered(value: Any) -> Any:
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value


def own_modules() -> dict[str, str]:
    """A digest of each of rlnb's loaded modules. A reader may patch one, or edit its file."""

    def held(x: Any, name: str, module: str) -> Any:
        if isinstance(x, property | staticmethod | classmethod):
            x = x.fget if isinstance(x, property) else x.__func__
        if isinstance(x, types.FunctionType):
            if not is_library(x.__globals__.get("__name__", "")):
                raise Doubt(x)
            return x.__qualname__, _code(x.__code__, users=False)
        if isinstance(x, type):
            if not is_library(x.__module__):
                raise Doubt(x)
            return members(x, module) if x.__module__ == module else x.__qualname__
        if isinstance(x, dict) and name.isupper():
            return [(held(k, name, module), held(v, name, module)) for k, v in [*x.items()]]
        if isinstance(x, tuple):
            return [held(part, name, module) for part in x]
        return x if isinstance(x, _PLAIN) else x.tobytes() if isinstance(x, np.ndarray) else None

    def members(owner: Any, module: str) -> list[Any]:
        found = [(k, held(x, k, module)) for k, x in [*vars(owner).items()] if k not in _NOTES]
        return [pair for pair in found if pair[1] is not None]

    return {
        name: digest(members(module, name))
        for name, module in [*sys.modules.items()]
        if name.startswith(_TRACED) and name != "rlnb.run.training"  # which only calls programs
        if not getattr(module.__spec__, "_initializing", False)
    }
