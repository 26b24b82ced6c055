"""The parts of libraries that are known to give the same graph from the same arguments.

A program whose code uses anything else is traced again each time that the user has had control.
So leaving something out of this list costs a little time, and never a wrong result.
"""

import abc
import builtins
import collections
import enum
import functools
import itertools
import math
import operator
import types
import typing

import gymnasium as gym
import numpy as np
import optree

from rlnb.backend.frameworks import keras, tf

# Values that their `repr` describes in full.
SCALARS = (types.NoneType, bool, int, float, complex, str, bytes, range, slice, types.EllipsisType)
DESCRIBED = (np.generic, np.dtype, tf.DType, tf.TensorShape, optree.PyTreeSpec)
ANNOTATIONS = (types.GenericAlias, types.UnionType, typing.TypeVar)

# Containers that their items describe in full.
SEQUENCES = (list, tuple, collections.deque, bytearray)
MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)

# Objects that their attributes describe in full.
PLAIN_OBJECTS = (
    types.SimpleNamespace,
    keras.constraints.Constraint,
    keras.initializers.Initializer,
    keras.losses.Loss,
    keras.optimizers.schedules.LearningRateSchedule,
    keras.regularizers.Regularizer,
    keras.DTypePolicy,
)

_KERAS_CLASSES = keras.Layer, keras.Optimizer, *PLAIN_OBJECTS

# The special attributes that code may name. Others, such as `__dict__`, lead anywhere.
SPECIAL_NAMES = {"__init__", "__call__", "__class__", "__name__"}

# The folders of rlnb whose code may be traced. `own_code.py` notices any change to them.
_FOLDERS = "algorithms core training parts adapters memory models envs maths studies"
_TRACED = (*(f"rlnb.{name}." for name in _FOLDERS.split()), "rlnb.backend.flow.")
_HELPERS = "rlnb.backend.state", "rlnb.backend.checks"
_OWN_OBJECTS = (
    *(
        "rlnb.envs.",
        "rlnb.adapters.",
        "rlnb.maths.",
        "rlnb.models.",
        "rlnb.parts.",
        "rlnb.studies.",
    ),
    *("rlnb.core.step_views", "rlnb.memory.layout", "rlnb.memory.rollout", "rlnb.memory.window"),
    "rlnb.backend.checks",
)

_BY_NAME = {
    builtins: """
        abs all any bool bytes callable classmethod complex dict divmod enumerate filter float
        frozenset int isinstance issubclass iter len list map max min next object pow print property
        range reversed round set slice sorted staticmethod str sum super tuple type zip
        AssertionError AttributeError Exception IndexError KeyError NotImplementedError
        RuntimeError TypeError ValueError ZeroDivisionError""",
    abc: "ABC ABCMeta",
    collections: "Counter OrderedDict defaultdict deque",
    enum: "Enum EnumType IntEnum StrEnum",
    functools: "partial reduce",
    itertools: "accumulate chain combinations pairwise permutations product repeat",
    operator: "add itemgetter mul neg sub truediv",
    types: "SimpleNamespace",
    typing: "Any Generic",
    optree: "tree_leaves tree_map",
    gym.spaces: "Box Dict Discrete MultiBinary MultiDiscrete Space Tuple",
    np: """
        all any arange argmax argmin argsort array asarray bool_ broadcast_to clip concatenate
        cumprod cumsum diag dot expand_dims eye flatnonzero flip float16 float32 float64 full
        full_like int8 int16 int32 int64 isin linspace max mean min ndarray ones ones_like outer
        prod repeat reshape roll round shape sort squeeze stack std sum tile transpose tril triu
        uint8 where zeros zeros_like""",
    tf: """
        GradientTape Tensor TensorArray TensorShape argsort bitcast boolean_mask broadcast_to case
        cast clip_by_global_norm clip_by_norm clip_by_value concat cond constant convert_to_tensor
        custom_gradient einsum ensure_shape expand_dims eye fill gather gather_nd identity is_tensor
        linspace map_fn meshgrid one_hot ones ones_like pad print range rank repeat reshape reverse
        roll scan scatter_nd searchsorted sequence_mask shape size slice sort split squeeze stack
        stop_gradient switch_case tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min
        tensor_scatter_nd_sub tensor_scatter_nd_update tile transpose unstack where while_loop zeros
        zeros_like""",
}
_WHOLE = (
    *(math, tf.bitwise, tf.linalg, tf.math, tf.nest, tf.nn),
    *(keras.activations, keras.constraints, keras.losses, keras.ops, keras.regularizers),
)
_LOOK_UPS = {"deserialize", "get", "serialize"}  # in Keras, these use what the user has registered


@functools.cache
def may_be_traced(module: str) -> bool:
    """Whether it is one of those modules of rlnb's."""
    return f"{module}.".startswith(_TRACED) or module in _HELPERS


@functools.cache
def _listed() -> dict[int, tuple[str, object]]:
    """By id: the name, and the thing itself, which keeps that id in use."""
    names = {module: text.split() for module, text in _BY_NAME.items()}
    names[np] += [name for name, x in vars(np).items() if isinstance(x, np.ufunc)]
    for module in _WHOLE:
        names[module] = [x for x in dir(module) if not x.startswith("_") and x not in _LOOK_UPS]
    found = {}
    for module, listed in names.items():
        for name in listed:
            if callable(thing := getattr(module, name)):
                found[id(thing)] = f"{module.__name__}.{name}", thing
    return found


def name_of(thing: object) -> str | None:
    """The full name of a library's function or class, if it is safe."""
    if isinstance(thing, type | types.FunctionType):
        module = str(thing.__module__)
        is_of_a_model = isinstance(thing, type) and issubclass(thing, _KERAS_CLASSES)
        if may_be_traced(module) or (is_of_a_model and module.startswith("keras.")):
            return f"{module}.{thing.__qualname__}"
    name, _ = _listed().get(id(thing), (None, None))
    return name


def has_plain_objects(cls: type) -> bool:
    """Whether the attributes of an object of this library's class say all about it."""
    return issubclass(cls, PLAIN_OBJECTS) or str(cls.__module__).startswith(_OWN_OBJECTS)
