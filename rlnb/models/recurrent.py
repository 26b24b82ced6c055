"""An LSTM whose memory is cleared where an episode starts."""

from typing import Any

from rlnb.runtime.backend import Tensor, keras, tf


class EpisodicLSTM(keras.Layer):
    """(x, episode_start, state) → (h, the state after the last step).

    `state` is [batch, 2 × units]: h and then c. The other inputs have a row for each step of each
    sequence, [time × batch, ...], so the layers around this one need not know about time. The
    weights are laid out as in `keras.layers.LSTM`, which cannot clear its state mid-sequence.
    """

    def __init__(self, units: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.units = units

    def build(self, x_shape: Any, episode_start_shape: Any, state_shape: Any) -> None:
        units = self.units
        self.kernel = self.add_weight(shape=(x_shape[-1], 4 * units), initializer="glorot_uniform")
        self.recurrent_kernel = self.add_weight(shape=(units, 4 * units), initializer="orthogonal")
        self.bias = self.add_weight(shape=(4 * units,), initializer="zeros")
        self.bias.assign(tf.repeat([0.0, 1.0, 0.0, 0.0], units))  # start out forgetting little

    def compute_output_shape(self, x_shape: Any, episode_start_shape: Any, state_shape: Any) -> Any:
        return (x_shape[0], self.units), state_shape

    def call(self, x: Tensor, episode_start: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        recurrent_kernel = tf.convert_to_tensor(self.recurrent_kernel)

        def step(memory: list[Tensor], inputs: tuple[Tensor, Tensor]) -> list[Tensor]:
            drive, keep = inputs
            h, c = memory[0] * keep, memory[1] * keep
            write, forget, new, show = tf.split(drive + h @ recurrent_kernel, 4, axis=1)
            c = tf.sigmoid(forget) * c + tf.sigmoid(write) * tf.tanh(new)
            return [tf.sigmoid(show) * tf.tanh(c), c]

        # What does not depend on the previous step is computed for all steps at once.
        drive = tf.matmul(x, self.kernel) + self.bias
        keep, memory = 1 - episode_start, tf.split(state, 2, axis=1)
        batch = state.shape[0]
        if x.shape[0] == batch:
            h, c = step(memory, (drive, keep))
            return h, tf.concat([h, c], axis=1)
        sequences = tf.reshape(drive, [-1, batch, 4 * self.units]), tf.reshape(keep, [-1, batch, 1])
        h, c = tf.scan(step, sequences, memory)
        return tf.reshape(h, [-1, self.units]), tf.concat([h[-1], c[-1]], axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
