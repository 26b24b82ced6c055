"""The Keras models of one agent: the one that the user gave, and the one of each network."""

import weakref
from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias

import numpy as np
from gymnasium import Space

from rlnb.backend.frameworks import keras, tf
from rlnb.models.custom import computation_hash, private_copy
from rlnb.models.encoding import encoded_zeros
from rlnb.models.freezing import set_trainable_flags, trainable_flags
from rlnb.models.raw_inputs import without_encoding

# What `model=` takes: a model, or a function of the observation space and the action space.
ModelSource: TypeAlias = keras.Model | Callable[..., keras.Model]


class HoldsModel(Protocol):
    """A `Network` or a `PlainModel`, as the registry sees it."""

    model: keras.Model

    def freezing_has_changed(self) -> bool: ...

    def follow_freezing(self) -> None: ...


class ModelRegistry:
    """Hands the user's model to the first network, and remembers how each model started."""

    def __init__(self) -> None:
        self.networks: list[HoldsModel] = []  # one for each model, so without target networks
        self.first_flags: dict[int, str] = {}  # by a model's id: its `trainable_flags` at first
        self.standalone: dict[int, keras.Model] = {}  # by its id: its `Network.standalone_model`
        self.own: keras.Model | None = None  # a copy of the user's `model=`
        self.own_hash: bytes | None = None  # of what that computes
        self.own_space: Space = Space()  # of what it takes
        self._unclaimed: keras.Model | None = None
        self._first_weights: list[np.ndarray] = []
        self._own_flags = ""
        self._originals = weakref.WeakValueDictionary[int, tf.Variable]()  # by their ids

    def add(self, network: HoldsModel) -> None:
        self.networks.append(network)
        self.first_flags[id(network.model)] = trainable_flags(network.model)

    def note_originals(self, variables: Iterable[tf.Variable]) -> None:
        """These belong to models of the user's, of which the agent trains copies."""
        self._originals.update({id(variable): variable for variable in variables})

    def refuse_originals(self, used: Iterable[tf.Variable]) -> None:
        """Raise if a loss has used one of those, and so would leave the copy untrained."""
        if any(id(variable) in self._originals for variable in used):
            raise ValueError(
                "The loss calls your own Keras model, but the agent trains a copy of it. Call it "
                "through the attribute that holds it, as in self.dynamics(x)."
            )

    def take_in(self, model: ModelSource, seen_space: Space, action_space: Space) -> None:
        """Keep a copy of the user's model. `seen_space` is what the networks see."""
        example = encoded_zeros(seen_space, 2)
        if callable(model) and not isinstance(model, keras.Layer):
            model = model(seen_space, action_space)
        own = private_copy(without_encoding(model), example)
        self.own = self._unclaimed = own
        self.own_space = seen_space
        self._first_weights = own.get_weights()
        self._own_flags = trainable_flags(own)
        self.own_hash = computation_hash(own, example)

    def claim(self) -> keras.Model | None:
        """The user's model for the first network that asks, and None for any other."""
        model = self._unclaimed
        self._unclaimed = None
        return model

    def untrained_copy(self) -> keras.Model | None:
        """The user's model with the weights that it came with, and frozen as it was then."""
        if self.own is None:
            return None
        model = private_copy(self.own, encoded_zeros(self.own_space, 2))
        model.set_weights(self._first_weights)
        set_trainable_flags(model, self._own_flags)
        return model
