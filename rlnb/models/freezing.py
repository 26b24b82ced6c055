"""Which of a model's layers and weights are trainable, in forms that can be compared and stored."""

from rlnb.backend.frameworks import keras
from rlnb.models.copying import layers_in


def trainable_mask(model: keras.Model) -> bytes:
    """For each of `model.variables`: 1 if training is to change it, and otherwise 0."""
    whole = model.trainable
    return bytes([whole and variable.trainable for variable in model.variables])


def _holders(model: keras.Model) -> list[keras.Layer | keras.Variable]:
    """Everything that has a `trainable` which matters."""
    return [layer for layer in layers_in(model) if layer.weights] + model.variables


def trainable_flags(model: keras.Model) -> str:
    """A "1" or a "0" for the `trainable` of each layer that has weights, and of each variable."""
    return "".join("1" if holder.trainable else "0" for holder in _holders(model))


def set_trainable_flags(model: keras.Model, flags: str) -> None:
    for holder, flag in zip(_holders(model), flags, strict=True):
        vars(holder)["_trainable"] = flag == "1"  # a layer's setter would change all inside it


def thaw_as_if_rebuilt(layer: keras.Layer) -> None:
    """Lose the freezing that Keras loses when it makes each of its layers again from a config.

    That is of single weights, and of the layers that one such as `MultiHeadAttention` makes.
    """
    inner = layers_in(layer)[1:]
    if not inner:
        keras.Layer.trainable.fset(layer, layer.trainable)  # which passes it on to the weights
    elif not isinstance(layer, keras.Model) and type(layer).__module__.startswith("keras."):
        config = layer.get_config()
        is_wrapper = "layer" in config or "cell" in config  # and so has its inner layer's config
        for part in inner:
            part.trainable = part.trainable or not is_wrapper
    else:
        for part in vars(layer)["_layers"]:
            thaw_as_if_rebuilt(part)
