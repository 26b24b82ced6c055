"""A Keras optimiser as a setting: a recipe from which each `Descent` makes its own.

The user's object is only read. A recipe is plain data and the user's classes, so it can be
compared, sent to a worker and, for Keras's own optimisers, stored.
"""

import copy
import functools
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlnb.backend.compiler.fingerprint import lasting_digest
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import Stateful, find
from rlnb.maths.schedules import KerasSchedule

Rate = float | KerasSchedule
OnMade = Callable[[keras.Optimizer, Rate | None], None]
_CLIPPING = "clipnorm", "global_clipnorm", "clipvalue"
_VARIABLES = keras.Variable, tf.Variable
# Keras has no public way to read these.
_RATE = "_learning_rate"
_UNDECAYED_NAMES = "_exclude_from_weight_decay_pattern"
_UNDECAYED_VARIABLES = "_exclude_from_weight_decay"


@dataclass(frozen=True, repr=False)
class Recipe:
    """How to make an optimiser, or an object inside one, as it was before its first step."""

    maker: Any  # a class
    arguments: dict[str, Any]  # for its constructor, or for a subclass those of Keras's base
    attributes: dict[str, Any] | None = None  # a subclass's own, as it need not have `get_config`
    rate: Rate | None = None  # of an inner optimiser
    undecayed: str | None = None  # a pattern for the names of the weights that do not decay

    def make(self, on_made: OnMade) -> Any:
        """A new object. Each optimiser is given to `on_made`, the outermost last."""
        arguments = _made(self.arguments, on_made)
        if not issubclass(self.maker, keras.Optimizer):
            return self.maker(**arguments)
        if self.attributes is None:
            optimizer = self.maker(**arguments)
        else:
            optimizer = object.__new__(self.maker)
            keras.Optimizer.__init__(optimizer, learning_rate=0.0, **arguments)
            for name, value in _made(self.attributes, on_made).items():
                setattr(optimizer, name, value)
        if self.undecayed:
            optimizer.exclude_from_weight_decay(var_names=[self.undecayed])
        on_made(optimizer, self.rate)
        return optimizer

    def __repr__(self) -> str:
        """The call that makes it. What no call can make is in angle brackets."""
        keywords = {} if self.rate is None else {"learning_rate": self.rate}
        name = f"keras.optimizers.{self.maker.__name__}"
        if self.attributes is not None:
            name = self.maker.__name__
            takes = inspect.signature(self.maker).parameters
            keywords |= {key: x for key, x in self.attributes.items() if key in takes}
        listed = ", ".join(f"{key}={x!r}" for key, x in (keywords | self.arguments).items())
        call = re.sub(r" at 0x\w+", "", f"{name}({listed})")
        return f"<{call}, with no decay for {self.undecayed!r}>" if self.undecayed else call


@dataclass(frozen=True, repr=False)
class KerasOptimizer(Stateful):
    """What the `optimizer` setting holds in place of the Keras optimiser that it was given."""

    recipe: Recipe = field(compare=False)
    rule: str  # the same for two that differ at most in `rate`
    rate: Rate | None  # what it came with. The `learning_rate` setting has the present one.
    classes: tuple[type, ...] = ()  # those in it that are the user's

    @classmethod
    def of(cls, optimizer: keras.Optimizer) -> "KerasOptimizer":
        if type(optimizer) is keras.optimizers.LossScaleOptimizer:
            optimizer = optimizer.inner_optimizer  # a `Descent` scales a float16 loss itself
        return cls.from_recipe(_recipe(optimizer, _leader(optimizer)), _rate(_leader(optimizer)))

    @classmethod
    def from_recipe(cls, recipe: Recipe, rate: Rate | None) -> "KerasOptimizer":
        own = [x for x in _recipes_in(recipe) if x.attributes is not None]
        rule = repr(recipe)
        if own:
            rule += f" {lasting_digest([_without_classes(x.attributes) for x in own])}"
        return cls(recipe, rule, rate, tuple(x.maker for x in own))

    def settings(self) -> dict[str, Rate | None]:
        """Those that it brings: its rate, and its clipping in place of the agent's."""
        brought: dict[str, Rate | None] = {} if self.rate is None else {"learning_rate": self.rate}
        if any(x.arguments.get(name) for x in _recipes_in(self.recipe) for name in _CLIPPING):
            brought["max_grad_norm"] = None
        return brought

    def is_storable(self) -> bool:
        """Whether it has nothing of the user's code, apart from any schedule that is its `rate`."""
        rates = [x.rate for x in _recipes_in(self.recipe)]
        return not self.classes and not any(getattr(rate, "own", None) for rate in rates)

    def traced_facts(self) -> Any:
        recipes = _recipes_in(self.recipe)
        code = [(x.rate, _without_classes(x.attributes)) for x in recipes]
        has_other_rates = any(x.rate is not None for x in recipes)
        return self.rule, self.classes, code, self.rate if has_other_rates else None

    def __repr__(self) -> str:
        return repr(_with_rate(self.recipe, self.rate))


def same_rule(first: object, second: object) -> bool:
    """Whether two values of the `optimizer` setting differ at most in the rate that they bring."""
    if isinstance(first, KerasOptimizer) and isinstance(second, KerasOptimizer):
        return (first.rule, first.classes) == (second.rule, second.classes)
    return first == second


def with_what_it_brings(values: dict[str, Any]) -> dict[str, Any]:
    """Settings, with those that a Keras optimiser among them brings, unless they are given too."""
    optimizer = values.get("optimizer")
    if isinstance(optimizer, keras.Optimizer):
        optimizer = KerasOptimizer.of(optimizer)
    if not isinstance(optimizer, KerasOptimizer):
        return values
    return optimizer.settings() | values | {"optimizer": optimizer}


def keras_class(name: object) -> type | None:
    """Keras's own class of this name, if it is an optimiser or a map of them."""
    found = vars(keras.optimizers).get(str(name))
    is_optimizer = isinstance(found, type) and issubclass(found, keras.Optimizer)
    return found if is_optimizer or name == "OptimizerMap" else None


# ---- Reading the user's object ----


def _is_keras_own(value: object) -> bool:
    return type(value) is keras_class(type(value).__name__)


def _is_multi(optimizer: object) -> bool:
    return _is_keras_own(optimizer) and type(optimizer).__name__ == "MultiOptimizer"


def _leader(optimizer: keras.Optimizer) -> keras.Optimizer:
    """The optimiser whose rate is the agent's. A `MultiOptimizer` has none of its own."""
    if not _is_multi(optimizer):
        return optimizer
    choice = vars(optimizer)["_optimizer_map"]
    if not _is_keras_own(choice):
        raise TypeError(
            "Each agent makes its own copy of the optimiser, and cannot copy those that a function "
            "returns. Give MultiOptimizer a keras.optimizers.OptimizerMap."
        )
    return choice.default_optimizer


def _rate(optimizer: keras.Optimizer) -> Rate:
    given = vars(optimizer)[_RATE]
    if isinstance(given, keras.optimizers.schedules.LearningRateSchedule):
        return KerasSchedule.of(given)
    if callable(given):
        raise TypeError(
            "Compiled code would call the optimiser's learning_rate function only once. Give it "
            "a number or a LearningRateSchedule, and change it with agent.set(learning_rate=...)."
        )
    return float(str(np.float32(optimizer.learning_rate)))  # 0.001, not 0.0010000000474974513


def _recipe(optimizer: keras.Optimizer, leader: keras.Optimizer) -> Recipe:
    cls = type(optimizer)
    if cls in (keras.Optimizer, keras.optimizers.LossScaleOptimizer):
        raise TypeError(f"A {cls.__name__} is of no use here. Give one such as Adam.")
    if vars(optimizer).get(_UNDECAYED_VARIABLES):
        raise ValueError(
            "An agent trains a copy of your model, which has other variables than those in "
            "var_list. Name them instead: exclude_from_weight_decay(var_names=['bias'])."
        )
    if _is_multi(optimizer):
        choice = vars(optimizer)["_optimizer_map"]
        inner = {"default_optimizer": choice.default_optimizer, "optimizer_map": dict(choice)}
        return Recipe(cls, {"optimizer_map": Recipe(type(choice), _described(inner, leader))})

    rate = None if optimizer is leader else _rate(optimizer)
    if _is_keras_own(optimizer):
        return Recipe(cls, _arguments(optimizer, cls), None, rate, _undecayed(optimizer))
    own = {
        name: _emptied(value) if optimizer.built else value
        for name, value in vars(optimizer).items()
        if name not in _kept_by_keras() and not name.startswith("_self_")  # TensorFlow's own
    }
    arguments = _arguments(optimizer, keras.Optimizer)
    return Recipe(cls, arguments, _described(own, leader), rate, _undecayed(optimizer))


def _arguments(optimizer: keras.Optimizer, cls: type) -> dict[str, Any]:
    """The entries of this class's config that are not as its constructor would have them."""
    if cls is keras.Optimizer:
        usual = cls(learning_rate=0.0).get_config()
        config = {name: getattr(optimizer, name) for name in usual if name != "learning_rate"}
    else:
        usual = cls().get_config()
        stand_in: Any = object.__new__(cls)
        vars(stand_in).update(vars(optimizer) | {_RATE: None})  # a schedule may have no config
        config = stand_in.get_config()
    # The loss is scaled by the `Descent`, if at all.
    left_out = "name", "learning_rate", "loss_scale_factor"
    changed = {k: _plain(k, x) for k, x in config.items() if k not in left_out}
    return {name: x for name, x in changed.items() if x != usual.get(name)}


def _plain(name: str, value: object) -> Any:
    try:
        return json.loads(json.dumps(value, default=lambda x: x.item()))
    except AttributeError:
        raise TypeError(f"The optimiser's {name} must be a plain number; got {value!r}.") from None


def _undecayed(optimizer: keras.Optimizer) -> str | None:
    pattern = vars(optimizer).get(_UNDECAYED_NAMES)
    if pattern is None or re.search(r"[(\[\\]", pattern.pattern):
        return pattern and pattern.pattern
    return "|".join(sorted(pattern.pattern.split("|")))  # Keras's order varies by process


@functools.cache
def _kept_by_keras() -> set[str]:
    """The attributes of Keras's base class, before and after it is built."""
    optimizer = keras.Optimizer(learning_rate=0.0, use_ema=True, gradient_accumulation_steps=2)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer.build([keras.Variable(0.0)])
    return set(vars(optimizer))


def _emptied(value: Any) -> Any:
    """A built optimiser's attribute, without the moments that `build` has put in it."""
    if isinstance(value, list | dict) and _holds_variables(value):
        return [] if isinstance(value, list) else {}
    return value


def _holds_variables(value: Any) -> bool:
    return any(isinstance(x, _VARIABLES) for x in tf.nest.flatten(value))


def _described(value: Any, leader: keras.Optimizer) -> Any:
    """A copy, with a recipe in the place of whatever has state."""
    if isinstance(value, keras.Optimizer):
        return _recipe(value, leader)
    if isinstance(value, keras.Variable):
        return Recipe(keras.Variable, {"initializer": value.numpy(), "trainable": False})
    if isinstance(value, tf.Variable):
        return Recipe(tf.Variable, {"initial_value": value.numpy(), "trainable": False})
    if isinstance(value, keras.random.SeedGenerator):
        return Recipe(type(value), value.get_config())
    if isinstance(value, dict | list | tuple):
        return _map(lambda x: _described(x, leader), value)
    if find(value, tf.Variable):
        raise TypeError(
            f"The optimiser holds a {type(value).__name__} with variables, which two agents would "
            "share. Make it in the optimiser's build()."
        )
    return copy.deepcopy(value)


# ---- Walking a recipe ----


def _map(change: Callable[[Any], Any], container: Any) -> Any:
    """As a plain dict, list or tuple: Keras and TensorFlow wrap those in an optimiser."""
    if isinstance(container, dict):
        return {key: change(x) for key, x in container.items()}
    items = [change(x) for x in container]
    if hasattr(container, "_make"):  # a named tuple
        return container._make(items)
    return items if isinstance(container, list) else tuple(items)


def _replaced(value: Any, change: Callable[[Recipe], Any]) -> Any:
    """A copy, with `change(recipe)` for each outermost recipe in it."""
    if isinstance(value, Recipe):
        return change(value)
    if isinstance(value, dict | list | tuple):
        return _map(lambda x: _replaced(x, change), value)
    return value


def _made(value: Any, on_made: OnMade) -> Any:
    return _replaced(value, lambda recipe: recipe.make(on_made))


def _without_classes(value: Any) -> Any:
    """With each recipe as plain data, which leaves out the code of its class."""
    return _replaced(value, lambda x: (x.maker.__name__, _without_classes(x.arguments)))


def _recipes_in(recipe: Recipe) -> list[Recipe]:
    """It, and those at any depth inside it."""
    found = [recipe]
    _replaced([recipe.arguments, recipe.attributes], lambda x: found.extend(_recipes_in(x)))
    return found


def _with_rate(recipe: Recipe, rate: Rate | None) -> Recipe:
    """With the leading optimiser's rate put back in."""
    if recipe.maker.__name__ in ("MultiOptimizer", "OptimizerMap") and recipe.attributes is None:
        arguments = _replaced(recipe.arguments, lambda x: _with_rate(x, rate))
        return Recipe(recipe.maker, arguments)
    if recipe.rate is not None:
        return recipe
    return Recipe(recipe.maker, recipe.arguments, recipe.attributes, rate, recipe.undecayed)
