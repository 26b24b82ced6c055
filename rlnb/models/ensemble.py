"""Several models of one design, side by side. Where they disagree, the data has not decided."""

import numpy as np

from rlnb.backend.frameworks import keras
from rlnb.models.copying import copy_model, reseed


def ensemble_of(first: keras.Model, size: int, width: int, seed: int) -> keras.Model:
    """A model that takes a vector of this `width` for each member, and gives each one's output.

    The members are `first`, and copies of it that start from other weights.
    """
    generator = np.random.default_rng(seed)
    copies = [_shuffled_copy(first, f"member_{i}", generator) for i in range(1, size)]
    inputs = [keras.Input((width,)) for _ in range(size)]
    outputs = [member(x) for member, x in zip([first, *copies], inputs, strict=True)]
    return keras.Model(inputs, outputs, name="ensemble")


def _shuffled_copy(model: keras.Model, name: str, generator: np.random.Generator) -> keras.Model:
    """Shuffling a weight's entries is as good as drawing them again, whatever the layer is."""
    member = copy_model(model)
    member.name = f"{model.name}_{name}"
    reseed(member)
    for weight in member.trainable_variables:
        weight.assign(generator.permuted(weight.numpy()))
    return member
