"""The Keras models used when the user gives none."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space

from rlnb.backend.code import is_library
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.spaces import bounds, is_image, map_space, parts_of, picture_axes
from rlnb.models.background import SubtractBackground
from rlnb.models.encoding import encoded_zeros
from rlnb.models.recurrent import CELLS

layers = keras.layers

# Convolutions as (filters, kernel size, stride).
NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
SMALL_IMAGE = ((16, 4, 2), (32, 3, 2))  # for pictures too small for the above


class Layout(NamedTuple):
    """The settings that describe a default model."""

    convolutions: Sequence[tuple[int, ...]] | None
    hidden: Sequence[int]
    activation: str
    center_pictures: bool
    pad_pictures: bool = True
    subtract_background: bool = False
    picture_format: str = "auto"
    picture_scale: str = "bounds"

    @classmethod
    def of(cls, settings: object) -> Self:
        """From an agent's settings, which have the same names."""
        return cls(*(getattr(settings, name) for name in cls._fields))

    def picture_axes(self, part: Space) -> tuple[int, int] | None:
        """The axes of height and width, or None if this part of a space is not a picture."""
        if self.picture_format == "auto":
            return picture_axes(part)
        if self.picture_format == "board":
            return (0, 1) if len(part.shape or ()) == 3 else None
        return (0, 1) if is_image(part) else None

    def split(self, count: int) -> tuple["Layout", "Layout"]:
        """One without the last `count` hidden layers, and one with only those."""
        fork = len(self.hidden) - count
        return self._replace(hidden=self.hidden[:fork]), self._replace(hidden=self.hidden[fork:])


def inputs_for(space: Space) -> Nest:
    """Keras inputs for the encoded observations of a space."""
    return tf.nest.map_structure(lambda x: keras.Input(x.shape[1:]), encoded_zeros(space, 1))


def features(space: Space, inputs: Nest, layout: Layout) -> Tensor:
    """One vector for each observation: pictures through convolutions, the rest flattened."""

    def of_part(part: Space, x: Tensor) -> Tensor:
        if axes := layout.picture_axes(part):
            x = _convolved(_channels_last(_scaled(x, part, layout), axes), layout, part)
        return layers.Flatten()(x) if len(x.shape) > 2 else x

    parts = tf.nest.flatten(map_space(of_part, space, inputs))
    return parts[0] if len(parts) == 1 else layers.Concatenate()(parts)


def _scaled(x: Tensor, part: Any, layout: Layout) -> Tensor:
    """From the space's bounds to 0 and 1, unless they are of about that size already."""
    low, high = bounds(part)[0].min(), bounds(part)[1].max()
    if layout.picture_scale == "bytes":
        low, high = (0, 255) if part.dtype == np.uint8 else (0, 1)
    if layout.subtract_background:  # what is left is faint, so it is scaled as when centred
        scale = 255 / 50 / (high - low if 0 < high - low < np.inf else 255 / 50)
        return layers.Rescaling(float(scale))(SubtractBackground()(x))
    if not 0 < high - low < np.inf or (low >= -1 and high <= 1 and high - low >= 1):
        return x
    scale, offset = (255 / 50, -3) if layout.center_pictures else (1, 0)
    return layers.Rescaling(
        float(scale / (high - low)), float(offset - low * scale / (high - low))
    )(x)


def _channels_last(x: Tensor, axes: tuple[int, int]) -> Tensor:
    """[batch, height, width, channels], where any other axes, such as stacked frames, are those."""
    order = [*axes, *(i for i in range(len(x.shape) - 1) if i not in axes)]
    x = x if order == sorted(order) else layers.Permute([i + 1 for i in order])(x)
    return x if len(order) == 3 else layers.Reshape((*x.shape[1:3], math.prod(x.shape[3:])))(x)


def _convolved(x: Tensor, layout: Layout, part: Space) -> Tensor:
    usual = NATURE if min(x.shape[1:3]) >= 36 else SMALL_IMAGE
    convolutions = usual if layout.convolutions is None else layout.convolutions
    for filters, size, stride, *pool in convolutions:
        if min(x.shape[1:3]) < size + stride * (max(pool, default=1) - 1):
            raise ValueError(
                f"The convolutions shrink a picture of {part.shape} to nothing: use fewer or "
                "smaller ones, or larger pictures."
            )
        extra = [(size - side) % stride for side in x.shape[1:3]]
        if layout.pad_pictures and any(extra):
            x = layers.ZeroPadding2D([(0, n) for n in extra])(x)
        x = layers.Conv2D(filters, size, stride, activation="relu")(x)
        if pool:
            x = layers.MaxPooling2D(pool[0], padding="same" if layout.pad_pictures else "valid")(x)
    return x


def dense_stack(x: Tensor, layout: Layout, gain: float | None = None) -> Tensor:
    """The hidden layers. With a `gain`, their weights start orthogonal."""
    for size in layout.hidden:
        start = "glorot_uniform" if gain is None else keras.initializers.Orthogonal(gain)
        x = layers.Dense(size, layout.activation, kernel_initializer=start)(x)
    return x


def output_layer(width: int, name: str, start: Any = "glorot_uniform") -> keras.Layer:
    """In float32 at any precision: float16 cannot tell a value of 100 from one of 100.03."""
    return layers.Dense(width, kernel_initializer=start, name=name, dtype="float32")


def model_of(inputs: Nest, outputs: Nest, name: str) -> keras.Model:
    with warnings.catch_warnings():  # inputs are matched by their place, so need no names
        warnings.filterwarnings("ignore", "When providing `inputs` as a dict")
        return keras.Model(inputs, outputs, name=name)


def plain_model(space: Space, width: int, layout: Layout, action_width: int) -> keras.Model:
    """Observation → `width` numbers. With an `action_width`, it takes (observation, action)."""
    inputs = inputs_for(space)
    x = features(space, inputs, layout)
    if action_width:
        inputs = inputs, keras.Input((action_width,))
        x = layers.Concatenate()([x, inputs[1]])
    return model_of(inputs, output_layer(width, "outputs")(dense_stack(x, layout)), "network")


def q_model(space: Space, n_actions: int, layout: Layout) -> keras.Model:
    """Observation → one value for each action."""
    inputs = inputs_for(space)
    x = dense_stack(features(space, inputs, layout), layout)
    return model_of(inputs, output_layer(n_actions, "q_values")(x), "q_network")


def dueling_model(
    space: Space, n_actions: int, layout: Layout, streams: keras.Model | None, separate: bool = True
) -> keras.Model:
    """Q = V + A − mean A (Wang et al. 2016), so each update teaches V something for all actions.

    If `separate`, A and V have a last hidden layer each. Or they are the two outputs of `streams`.
    """
    inputs = inputs_for(space)
    if streams is None:
        q = dueling_head(features(space, inputs, layout), n_actions, layout, separate)
    else:
        q = _dueling_sum(*tf.nest.flatten(streams(inputs)))
    return model_of(inputs, q, "dueling_q_network")


def dueling_head(x: Tensor, n_actions: int, layout: Layout, separate: bool) -> Tensor:
    """Q from features, through the layout's hidden layers and two streams."""
    shared, own = layout.split(separate)
    x = dense_stack(x, shared)
    advantage = output_layer(n_actions, "advantages")(dense_stack(x, own))
    return _dueling_sum(advantage, output_layer(1, "value")(dense_stack(x, own)))


def _dueling_sum(advantage: Tensor, value: Tensor) -> Tensor:
    return value + advantage - keras.ops.mean(advantage, axis=1, keepdims=True)


def recurrent_stack(
    x: Tensor, sizes: Sequence[int], cell: str
) -> tuple[Tensor, tuple[Tensor, list[Tensor]], list[Tensor]]:
    """The last layer's output; the inputs (episode_start, states) that they need; their states."""
    episode_start = keras.Input((1,))
    states = [keras.Input((CELLS[cell].parts * units,)) for units in sizes]
    next_states = []
    for units, state in zip(sizes, states, strict=True):
        x, next_state = CELLS[cell](units)(x, episode_start, state)
        next_states.append(next_state)
    return x, (episode_start, states), next_states


def recurrent_model(
    space: Space,
    layout: Layout,
    encoder: keras.Model | None,
    sizes: Sequence[int],
    cell: str,
    head: Callable[[Tensor, Layout], Tensor],
) -> keras.Model:
    """(observation, episode_start, states) → (the head's outputs, states).

    The head gets the last hidden layer: recurrent units stay within ±1, and would saturate if they
    had to make large values by themselves. `encoder` may replace the layers before them.
    """
    inputs = inputs_for(space)
    first, last = layout.split(1)
    x = dense_stack(features(space, inputs, layout), first) if encoder is None else encoder(inputs)
    x, more_inputs, next_states = recurrent_stack(x, sizes, cell)
    return model_of((inputs, *more_inputs), (head(x, last), next_states), "recurrent_network")


def actor_critic_model(
    space: Space,
    width: int,
    layout: Layout,
    recurrent: Sequence[int],
    encoder: keras.Model | None,
    cell: str = "lstm",
    value_hidden: Sequence[int] | None = None,
) -> keras.Model:
    """Observation → (policy, value). The policy is `width` logits, or means of a Gaussian.

    With `recurrent` it is (observation, episode_start, states) → (policy, value, states), and
    `encoder` may replace the layers before them.
    """
    inputs = inputs_for(space)
    x = features(space, inputs, layout) if encoder is None else encoder(inputs)
    # Orthogonal weights, and a policy that starts near uniform (Andrychowicz et al. 2021).
    for_policy = for_value = x if encoder is not None else dense_stack(x, layout, gain=2**0.5)
    if value_hidden is not None:
        for_value = dense_stack(x, layout._replace(hidden=value_hidden), gain=2**0.5)
    elif not recurrent and not any(layout.picture_axes(part) for _, part in parts_of(space)):
        # Separate layers are cheap here, and keep large value errors from swamping the policy.
        for_value = dense_stack(x, layout, gain=2**0.5)

    xavier = cell == "elman"
    if not recurrent:
        return model_of(inputs, heads(width, for_policy, for_value, xavier), "actor_critic")
    x, more_inputs, next_states = recurrent_stack(for_policy, recurrent, cell)
    outputs = *heads(width, x, x, xavier), next_states
    return model_of((inputs, *more_inputs), outputs, "actor_critic")


def heads(
    width: int, for_policy: Tensor, for_value: Tensor, xavier: bool = False
) -> tuple[Tensor, Tensor]:
    orthogonal = keras.initializers.Orthogonal
    start = "glorot_uniform" if xavier else orthogonal(0.01)
    policy = output_layer(width, "policy", start)(for_policy)
    return policy, output_layer(1, "value", orthogonal(1.0))(for_value)


def with_standardizers(
    model: keras.Model, space: Space, standardizers: Nest, other_inputs: Sequence[Nest]
) -> keras.Model:
    """The same layers, after a model for each part of the observation that is to have one."""
    inputs = inputs_for(space)
    seen = tf.nest.map_structure(lambda x, f: x if f is None else f(x), inputs, standardizers)
    if other_inputs:
        inputs, seen = (inputs, *other_inputs), (seen, *other_inputs)
    # A plain graph of layers is taken in layer by layer, so that `get_layer` still finds them.
    is_plain = isinstance(model, keras.Function) and is_library(type(model).__module__)
    outputs = model.call(seen) if is_plain else model(seen)
    return model_of(inputs, outputs, f"standardized_{model.name}")


def with_value_output(model: keras.Model, space: Space) -> keras.Model:
    """A model that gives only a policy, with a value of 0 beside it. Any other is left alone."""
    inputs = inputs_for(space)
    policy, *others = tf.nest.flatten(model(inputs))
    return model if others else model_of(inputs, (policy, 0 * policy[:, :1]), "policy_only")
