"""A Keras model that an algorithm holds and calls itself, as a `Descent` sees it."""

import contextlib
from collections.abc import Iterator, Sequence

from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.models.copying import layers_in
from rlnb.models.freezing import trainable_mask


class PlainModel:
    """It has those of a `Network`'s methods that a descent needs.

    Unlike a network's, the model's variables are not passed to a program, which holds on to them.
    """

    def __init__(self, model: keras.Layer) -> None:
        self.model = model
        self.follow_freezing()

    def freezing_has_changed(self) -> bool:
        return trainable_mask(self.model) != self._trainable

    def follow_freezing(self) -> None:
        """From here on, train the weights that the model says are trainable."""
        self._trainable = trainable_mask(self.model)

    def keras_weights(self) -> list[keras.Variable]:
        pairs = zip(self.model.variables, self._trainable, strict=False)
        return [weight for weight, trainable in pairs if trainable]

    def trained_weights(self) -> list[tf.Variable]:
        return [weight.value for weight in self.keras_weights()]

    def weight_paths(self) -> list[str]:
        return [weight.path for weight in self.keras_weights()]


def _weights_of(models: Sequence[PlainModel]) -> list[keras.Variable]:
    """Each once, though two models may share a layer."""
    return list({id(w): w for model in models for w in model.keras_weights()}.values())


@contextlib.contextmanager
def in_a_loss(models: Sequence[PlainModel]) -> Iterator[list[Tensor]]:
    """After the block, the list holds the models' penalties, from regularisers and `add_loss`.

    If the block leaves a statistic, such as BatchNormalization's, not finite, that is put back.
    """
    layers = {id(layer): layer for x in models for layer in layers_in(x.model)}.values()
    added = [vars(layer)["_losses"] for layer in layers]  # `model.losses` repeats a shared layer's
    for losses in added:
        losses.clear()  # of an earlier call, in case the block makes none
    others = [w.value for x in models for w in x.model.non_trainable_weights]
    statistics = [(x, x.read_value()) for x in others if x.dtype.is_floating]

    penalties: list[Tensor] = []
    yield penalties

    found = [loss for losses in added for loss in losses]
    found += [w.regularizer(w) for w in _weights_of(models) if w.regularizer is not None]
    penalties += [tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in found]
    for kept, before in statistics:
        kept.assign(tf.where(tf.math.is_finite(kept), kept, before))


def apply_constraints(models: Sequence[PlainModel]) -> None:
    """What a Keras optimiser does after each step, for `kernel_constraint` and the like."""
    for weight in _weights_of(models):
        if weight.constraint is not None:
            weight.assign(weight.constraint(weight))
