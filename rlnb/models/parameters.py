"""Names for a model's weights, so that each can have its own initialiser and optimiser."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.maths.optimizers import Moments, Optimizer
from rlnb.models.custom import owners

Choices = Sequence[tuple[str, str]]  # (which weights, what for them)


def parameter_names(model: keras.Model) -> list[str]:
    """Such as "elman/kernel", for each trainable weight. Layers of one name are numbered from 1."""
    labels, seen, names = {}, Counter[str](), []
    for weight, layer in zip(model.trainable_variables, owners(model), strict=True):
        if id(layer) not in labels:
            name = re.sub(r"^episodic_|_\d+$", "", layer.name)  # Keras's numbers vary by process
            seen[name] += 1
            labels[id(layer)] = name if seen[name] == 1 else f"{name}_{seen[name]}"
        names.append(f"{labels[id(layer)]}/{weight.name}")
    return names


def chosen_for(model: keras.Model, setting: str, choices: Choices) -> list[str | None]:
    """The choice for each weight, by its full name, or else its layer's, or else its own."""
    names, table = parameter_names(model), dict(choices)
    keys = [(name, *name.split("/", 1)) for name in names]
    for unknown in table.keys() - {key for options in keys for key in options}:
        raise ValueError(f"{setting} names {unknown!r}, but the parameters are {', '.join(names)}.")
    return [next((table[key] for key in options if key in table), None) for options in keys]


def initialize(model: keras.Model, choices: Choices) -> None:
    names, chosen = parameter_names(model), chosen_for(model, "initializers", choices)
    for weight, name, choice in zip(model.trainable_variables, names, chosen, strict=True):
        try:
            if choice is not None:
                weight.assign(keras.initializers.get(choice)(weight.shape))
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{name} cannot start as {choice!r}. Name a Keras initialiser that suits "
                f"its shape, {tuple(weight.shape)}, such as 'glorot_uniform' or 'zeros'."
            ) from error


@dataclass(frozen=True)
class Mixed(Optimizer):
    """An optimiser for each weight, whose part of the flat gradient has this size."""

    optimizers: Sequence[Optimizer]
    sizes: Sequence[int]

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        parts = zip(
            self.optimizers, *(tf.split(x, self.sizes) for x in (gradient, *moments)), strict=True
        )
        results = [optimizer.direction(g, (a, b), count) for optimizer, g, a, b in parts]
        return tf.nest.map_structure(lambda *xs: tf.concat(xs, axis=0), *results)
