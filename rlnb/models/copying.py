"""Copies a Keras model attribute by attribute.

Keras's own `clone_model` and `deepcopy` make each layer again from its constructor's arguments.
That loses whatever came later or lies elsewhere: adapted statistics, frozen weights, a subclass's
`call`, and the sharing of a layer between two others. This file knows a little of Keras's private
bookkeeping, so `custom.private_copy` checks each copy against its original.
"""

import functools
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlnb.backend.frameworks import keras, tf

_CONTAINERS = OrderedDict, defaultdict, dict, list, set  # a subclass comes before its base
_NODE_LISTS = "_inbound_nodes", "_outbound_nodes"  # a layer's calls, in any model at all
_TRACED_FUNCTIONS = "train_function", "test_function", "predict_function"
_tracking = tf.__internal__.tracking  # how TensorFlow finds an object's variables, to save them


def layers_in(model: keras.Layer) -> list[keras.Layer]:
    """The model, and its layers at every depth."""
    return model._flatten_layers()  # noqa: SLF001


def copy_model(model: keras.Model) -> keras.Model:
    """The same model with layers and variables of its own, on the current device.

    Containers and arrays are copied too. Any other object of the user's is shared. Initialisers
    without a seed draw a new one, so layers that are not built yet follow the agent's seed.
    """
    return copy_together([model])(model)


def copy_together(models: Sequence[keras.Layer]) -> Callable[[Any], Any]:
    """Copies models so that the layers which they share stay shared.

    The result gives the copy of one of them or of their layers, or of a function that uses those.
    """
    copier = _Copier(models)
    copier.run()
    return copier.copy_of


def reseed(model: keras.Model) -> None:
    """Give new random streams to the layers, such as Dropout, that were not given a seed."""
    for layer in layers_in(model):
        for generator in layer._seed_generators:  # noqa: SLF001
            if generator.get_config()["seed"] is None:
                generator.state.assign(keras.random.SeedGenerator().state)


class _Copier:
    """Makes each object empty and fills it later, as a deep model would overflow the stack."""

    def __init__(self, models: Sequence[keras.Layer]) -> None:
        self._models = models
        self._parts = {id(part) for x in models for part in (*layers_in(x), *x.variables)}
        self._copies: dict[int, Any] = {}  # by the id of the original
        self._empty: deque[object] = deque()  # the originals whose copies are not filled yet
        self._filled: list[object] = []
        self._found_all_layers = False

    def run(self) -> None:
        for model in self._models:
            self._copy(model)
        self._fill_all()

        # The lists of calls lead to other models too, whose layers are left as they are.
        self._found_all_layers = True
        for operation in [x for x in self._filled if isinstance(x, keras.Operation)]:
            for name in _NODE_LISTS:
                vars(self._copy(operation))[name] = self._copy(vars(operation)[name])
        self._fill_all()

        for original in self._filled:
            self._update_ids(original)
        for original in self._filled:
            self._track(original)

    def copy_of(self, value: Any) -> Any:
        duplicate = self._copy(value)
        self._fill_all()
        return duplicate

    def _copy(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _new(self, value: Any) -> Any:
        if isinstance(value, keras.Operation) and self._found_all_layers:
            return value
        if isinstance(value, keras.Optimizer):  # of a compiled model; its moments are not needed
            return type(value).from_config(value.get_config())
        if isinstance(value, _tracking.Trackable) and isinstance(value, (tuple, *_CONTAINERS)):
            return self._copy(_unwrapped(value))  # `_track` wraps the copy
        if isinstance(value, tuple):
            items = [self._copy(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if isinstance(value, _CONTAINERS):
            return self._container(value)
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self._copy(value.__self__))
        if isinstance(value, functools.partial):
            arguments, keywords = self._copy(value.args), self._copy(value.keywords)
            return functools.partial(self._copy(value.func), *arguments, **keywords)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if _is_keras_object(value):
            self._empty.append(value)
            return object.__new__(type(value))
        return value

    def _container(self, value: Any) -> Any:
        """Keras's subclasses act on what is added to them, so their base class adds the items."""
        base: Any = next(cls for cls in _CONTAINERS if isinstance(value, cls))
        duplicate = self._copies[id(value)] = base.__new__(type(value))
        if base is list:
            list.extend(duplicate, map(self._copy, value))
        elif base is set:
            set.update(duplicate, map(self._copy, value))
        else:
            for key, item in value.items():
                base.__setitem__(duplicate, self._copy(key), self._copy(item))
        if base is defaultdict:
            duplicate.default_factory = value.default_factory
        if hasattr(value, "__dict__"):
            self._empty.append(value)
        return duplicate

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        """One that closes over parts of the model gets the copies of those, and shares the rest."""
        cells = function.__closure__ or ()
        if not any(map(self._holds_a_part, cells)):
            return function
        new_cells = [
            types.CellType(self._copy(cell.cell_contents)) if self._holds_a_part(cell) else cell
            for cell in cells
        ]
        duplicate = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, tuple(new_cells)
        )
        duplicate.__kwdefaults__ = function.__kwdefaults__
        self._empty.append(function)
        return duplicate

    def _holds_a_part(self, cell: types.CellType) -> bool:
        try:
            contents = cell.cell_contents
        except ValueError:  # not assigned yet
            return False
        if isinstance(contents, types.MethodType):
            contents = contents.__self__
        if isinstance(contents, dict):
            contents = list(contents.values())
        items = contents if isinstance(contents, list | tuple) else [contents]
        return any(id(item) in self._parts for item in items)

    def _fill_all(self) -> None:
        while self._empty:
            original = self._empty.popleft()
            attributes = vars(self._copies[id(original)])
            for name, value in vars(original).items():
                if not name.startswith("_self_"):  # TensorFlow's own, which `_track` makes anew
                    attributes[name] = self._attribute(original, name, value)
            self._filled.append(original)

    def _attribute(self, owner: object, name: str, value: Any) -> Any:
        if isinstance(owner, keras.Operation) and name in _NODE_LISTS:
            return None  # until all the layers are known
        if isinstance(owner, keras.Model) and name in _TRACED_FUNCTIONS:
            return None  # they run the original, and Keras makes them again
        if isinstance(owner, keras.Variable) and isinstance(value, tf.Variable):
            return tf.Variable(value.numpy(), dtype=value.dtype, trainable=value.trainable)
        if _is_unseeded_initializer(value):
            return type(value).from_config(value.get_config())
        return self._copy(value)

    def _update_ids(self, original: Any) -> None:
        """Keras notes the ids of a layer's parts, and of the calls that belong to a model."""
        duplicate = self._copies[id(original)]
        if isinstance(original, keras.Layer | keras.Metric):
            tracker = vars(duplicate)["_tracker"]
            for kind, (_, tracked) in tracker.config.items():
                tracker.stored_ids[kind] = {id(part) for part in tracked}
        if isinstance(original, keras.Function):
            calls = [key.split("_", 1) for key in vars(original)["_nodes"]]
            keys = {f"{id(self._copies[int(old_id)])}_{call}" for old_id, call in calls}
            vars(duplicate)["_nodes"] = keys

    def _track(self, original: object) -> None:
        """Tell TensorFlow of the copy's parts, as setting the original's attributes did."""
        if isinstance(original, _tracking.AutoTrackable):
            duplicate = self._copies[id(original)]
            attributes = vars(duplicate)
            for name, value in vars(original).items():
                if isinstance(value, _tracking.Trackable) and name in attributes:
                    track = _tracking.sticky_attribute_assignment
                    attributes[name] = track(duplicate, name, attributes[name])


def _unwrapped(wrapper: Any) -> object:
    """The list, tuple or dict inside TensorFlow's wrapper of it."""
    return vars(wrapper)["_storage"] if isinstance(wrapper, list) else wrapper.__wrapped__


def _is_keras_object(value: object) -> bool:
    """Whether it is of one of Keras's classes, or of a user's subclass of one."""
    packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    return "keras" in packages and hasattr(value, "__dict__")


def _is_unseeded_initializer(value: Any) -> bool:
    if not isinstance(value, keras.Initializer):
        return False
    is_keras_own = type(value).__module__.startswith("keras.")
    return is_keras_own and value.get_config().get("seed", "not random") is None
