"""A descent's own Keras optimiser, which steps on whichever variables a program is given."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlnb.backend.compiler.rebinding import call_rebound
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.maths.keras_optimizers import KerasOptimizer, Rate
from rlnb.maths.schedules import KerasSchedule


class KerasStepper:
    """Makes the optimiser that a setting describes, and builds it for these weights.

    `paths` are what it sees as their names, such as "dense/kernel".
    """

    def __init__(
        self, setting: KerasOptimizer, weights: Sequence[tf.Variable], paths: Sequence[str]
    ) -> None:
        self.paths = list(paths)
        self.variables: list[tf.Variable] = []  # all the optimiser's own
        self._first_rate = setting.rate
        self._weights = [_as_keras(*pair) for pair in zip(weights, paths, strict=True)]
        self._rates: list[tuple[keras.Optimizer, Rate | None]] = []
        with tf.variable_creator_scope(self._keep):
            self.optimizer = setting.recipe.make(lambda *pair: self._rates.append(pair))
            self.optimizer.build(self._weights)
        self.optimizer.built = True  # as `apply` would have it

    def _keep(self, create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        made = create(**arguments)
        if made.dtype == tf.int32:  # it would stay on the host, and break compilation for a GPU
            made = create(**arguments | {"initial_value": np.int64(made), "dtype": tf.int64})
        self.variables.append(made)
        return made

    def apply(
        self,
        gradients: Sequence[Tensor],
        weights: Sequence[tf.Variable],
        variables: Sequence[tf.Variable],
        rate: Tensor,
        updates: Tensor,
    ) -> None:
        """Keras's `apply`, on these weights and these stand-ins for the optimiser's variables."""
        own = [*(weight.value for weight in self._weights), *self.variables]
        call_rebound(self._apply, own, [*weights, *variables], list(gradients), rate, updates)

    def _apply(self, gradients: list[Tensor], rate: Tensor, updates: Tensor) -> None:
        for optimizer, own_rate in reversed(self._rates):  # an outer one may pass its rate on
            if own_rate is not None:  # an inner optimiser's keeps its proportion to the agent's
                first = _value_of(self._first_rate, updates)
                share = tf.where(first > 0, rate / first, 1.0)
                optimizer.learning_rate.assign(share * _value_of(own_rate, updates))
            elif hasattr(optimizer, "learning_rate"):  # a MultiOptimizer has none
                optimizer.learning_rate.assign(rate)
        with tf.variable_creator_scope(_refuse_a_variable):
            scaled = [self.optimizer.scale_loss(gradient) for gradient in gradients]
            self.optimizer.apply(scaled, self._weights)


def _as_keras(weight: tf.Variable, path: str) -> keras.Variable:
    """The very same variable, under this name."""
    wrapped = keras.Variable(weight, name=path.rpartition("/")[2])
    vars(wrapped)["_path"] = path
    vars(weight)["_handle_name"] = f"{path}:0"  # as Keras unwraps it again for `update_step`
    return wrapped


def _value_of(rate: Rate | None, updates: Tensor) -> Tensor:
    return rate.after(updates) if isinstance(rate, KerasSchedule) else tf.constant(rate or 0.0)


def _refuse_a_variable(_: object, **arguments: Any) -> tf.Variable:
    raise ValueError(
        f"The optimiser makes a variable, {arguments.get('name')!r}, as it takes a step, which "
        "could not be saved or forked. Make it, and build any inner optimiser, in build()."
    )
