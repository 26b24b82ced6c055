"""A tiny language model: the transformer of Vaswani et al. (2017), as GPT uses it."""

from typing import Any

from gymnasium import Space, spaces

from rlnb.backend.checks import COUNT, check_argument
from rlnb.backend.frameworks import keras

layers, ops = keras.layers, keras.ops


def transformer(
    observation_space: Space, action_space: Any, *, width: int = 32, depth: int = 2, heads: int = 2
) -> keras.Model:
    """Text → (a logit for each next token, a value). Give it to an agent as `model=`.

    The observation is a row of tokens. The last token of the vocabulary is a blank, which fills
    the row after the text so far.
    """
    counts: Any = getattr(observation_space, "nvec", None)
    if (
        counts is None
        or counts.ndim != 1
        or len(set(counts)) > 1
        or not isinstance(action_space, spaces.Discrete)
    ):
        raise ValueError(
            "A transformer takes a row of tokens, MultiDiscrete([vocabulary] * length), and "
            f"chooses from Discrete actions. This task has {observation_space} and {action_space}."
        )
    for name, value in ("width", width), ("depth", depth), ("heads", heads):
        check_argument(name, value, COUNT)
    length, vocabulary = len(counts), int(counts[0])
    one_hots = keras.Input((length * vocabulary,))
    tokens = layers.Reshape((length, vocabulary))(one_hots)

    # The kernel has a vector for each token, and the bias one for each position.
    small = keras.initializers.RandomNormal(stddev=0.3)
    starts = {
        "kernel_initializer": small,
        "bias_initializer": keras.initializers.RandomNormal(stddev=0.3),
    }
    x = layers.EinsumDense(
        "btv,vw->btw", (length, width), bias_axes="tw", name="embedding", **starts
    )(tokens)
    for _ in range(depth):
        # Each position gathers from those before it, and then thinks by itself.
        y = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(heads, max(1, width // heads))
        x = layers.Add()([x, attention(y, y, use_causal_mask=True)])
        y = layers.Dense(2 * width, "relu")(layers.LayerNormalization()(x))
        x = layers.Add()([x, layers.Dense(width)(y)])

    # The next token is read at the last position that is not blank.
    written = 1 - tokens[:, :, -1:]
    last = written - ops.pad(written[:, 1:], [[0, 0], [0, 1], [0, 0]])
    x = layers.LayerNormalization()(ops.sum(x * last, axis=1))
    logits = layers.Dense(int(action_space.n), kernel_initializer="zeros", name="policy")(x)
    value = layers.Dense(1, kernel_initializer="zeros", name="value")(x)
    return keras.Model(one_hots, (logits, value), name="transformer")
