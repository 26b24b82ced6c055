"""A Keras model as a compiled program sees it: a function of weights that are passed in."""

from collections.abc import Callable

from gymnasium import Space, spaces

from rlnb.envs.spaces import map_space
from rlnb.maths.running import RunningMoments
from rlnb.models.encoding import encode
from rlnb.models.fast_gradients import speed_up_gradients
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.state import Stateful


class Network(Stateful):
    """Call it on a batch of observations. A `clone` of it shares the model but not the weights."""

    def __init__(
        self, model: keras.Model, space: Space, normalized: Callable[[Space], bool]
    ) -> None:
        """`normalized` says which Box parts of the observation to standardise."""
        self.model, self.space = model, space
        speed_up_gradients(model)
        self.weights = [v.value for v in model.trainable_variables]
        # BatchNormalization's statistics, Dropout's random state, and frozen weights.
        self.others = [v.value for v in model.non_trainable_variables]
        self.log_std: Tensor = None  # of a Gaussian policy
        self.penalties: list[Tensor] = []  # the layers' regularisers, from calls in training

        def moments_for(part: Space) -> RunningMoments | None:
            wanted = isinstance(part, spaces.Box) and normalized(part)
            return RunningMoments(part.shape or (1,), weight=1e-30) if wanted else None

        self.moments = map_space(moments_for, space)

    def __call__(self, observation: Nest, *more_inputs: Nest, training: bool = False) -> Nest:
        inputs = tf.nest.map_structure(
            lambda x, moments: x if moments is None else moments.standardize(x),
            encode(self.space, observation),
            self.moments,
        )
        others = [v.read_value() for v in self.others]
        outputs, updated, penalties = self.model.stateless_call(
            [v.read_value() for v in self.weights],
            others,
            (inputs, *more_inputs) if more_inputs else inputs,
            training=training,
            return_losses=True,
        )
        if training:
            self.penalties = list(penalties)
            for kept, old, new in zip(self.others, others, updated, strict=True):
                if new is not old:
                    finite = tf.math.is_finite(tf.cast(new, tf.float32))
                    kept.assign(tf.where(finite, new, old))
        return outputs

    def observe(self, observation: Nest, valid: Tensor) -> None:
        """Add a batch to the statistics that normalise observations."""
        encoded = tf.nest.flatten(encode(self.space, observation))
        for x, moments in zip(encoded, tf.nest.flatten(self.moments), strict=True):
            if moments is not None:
                moments.update(x, valid)
