"""The stacked-LSTM network for navigation (Mirowski et al. 2017).

    picture ──▶ encoder ──▶ first LSTM ──▶ second LSTM ──▶ policy, value
                            + reward       + encoder, velocity, action

The first LSTM can tie rewards to what was seen, and hand that on. The encoder and the second LSTM
each also guess the depth of some pixels, which teaches them something at every step, rewarded or
not.
"""

import math
from collections.abc import Sequence

from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.envs.spaces import map_space
from rlnb.maths.losses import DEPTH_BINS
from rlnb.models.defaults import Layout, dense_stack, features, heads, inputs_for, layers, model_of
from rlnb.models.recurrent import EpisodicLSTM


def navigator_model(
    space: spaces.Dict,
    width: int,
    layout: Layout,
    recurrent: Sequence[int],
    encoder: keras.Model | None,
    depth_shape: tuple[int, ...] | None,
) -> keras.Model:
    """(window, episode_start, states) → (policy, value, states, logits of each head's depths)."""
    inputs = inputs_for(space)
    parts = tf.nest.flatten(map_space(_Part, space["observations"], inputs["observations"]))
    if encoder is not None:
        seen = encoder(inputs)
    else:
        pictures = [
            features(p.space, p.input, layout) for p in parts if layout.picture_axes(p.space)
        ]
        seen = dense_stack(_joined(*pictures), layout, gain=2**0.5)
    velocity = [p.input for p in parts if not layout.picture_axes(p.space)]

    episode_start, states = keras.Input((1,)), [keras.Input((2 * units,)) for units in recurrent]
    lower, upper = (EpisodicLSTM(units) for units in recurrent)
    x, lower_state = lower(_joined(seen, inputs["rewards"]), episode_start, states[0])
    x = _joined(x, seen, *velocity, inputs["actions"])
    x, upper_state = upper(x, episode_start, states[1])

    depths = [_depth_head(source, depth_shape) for source in (seen, x)] if depth_shape else []
    outputs = *heads(width, x, x), [lower_state, upper_state], *depths
    return model_of((inputs, episode_start, states), outputs, "navigator")


class _Part:
    def __init__(self, space: spaces.Space, input: Tensor) -> None:
        self.space, self.input = space, input


def _joined(*parts: Tensor) -> Tensor:
    return keras.ops.concatenate([layers.Flatten()(x) for x in parts], axis=1)


def _depth_head(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    logits = layers.Dense(math.prod(shape) * DEPTH_BINS)(layers.Dense(128, "relu")(x))
    return layers.Reshape((*shape, DEPTH_BINS))(logits)
