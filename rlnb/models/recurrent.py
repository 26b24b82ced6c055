"""Recurrent layers whose state is cleared where an episode starts."""

from typing import Any

from rlnb.backend.frameworks import Tensor, keras, tf


class EpisodicLayer(keras.Layer):
    """(x, episode_start, state) → (h, the state after the last step).

    `state` is [batch, parts × units], with h first. The other inputs have a row for each step of
    each sequence, [time × batch, ...], so the layers around this one need not know about time.
    Keras's own recurrent layers cannot clear their state in mid-sequence.
    """

    parts: int  # of the state
    first_biases: tuple[float, ...]  # for each gate
    first_recurrence: str  # an initialiser

    def __init__(self, units: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.units = units

    def cell(self, drive: Tensor, carried: list[Tensor]) -> list[Tensor]:
        """The next state, where drive = x W + h U + b."""
        raise NotImplementedError

    def build(self, x_shape: Any, episode_start_shape: Any, state_shape: Any) -> None:
        width = len(self.first_biases) * self.units
        self.kernel = self.add_weight((x_shape[-1], width), "glorot_uniform", name="kernel")
        self.recurrent_kernel = self.add_weight(
            (self.units, width), self.first_recurrence, name="recurrent_kernel"
        )
        self.bias = self.add_weight((width,), "zeros", name="bias")
        self.bias.assign(tf.repeat(self.first_biases, self.units))

    def compute_output_shape(self, x_shape: Any, episode_start_shape: Any, state_shape: Any) -> Any:
        return (x_shape[0], self.units), state_shape

    def call(self, x: Tensor, episode_start: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        recurrent_kernel = tf.convert_to_tensor(self.recurrent_kernel)

        def step(carried: list[Tensor], inputs: tuple[Tensor, Tensor]) -> list[Tensor]:
            drive, keep = inputs
            carried = [part * keep for part in carried]
            return self.cell(drive + carried[0] @ recurrent_kernel, carried)

        # What does not depend on the previous step is computed for all steps at once.
        drive = tf.matmul(x, self.kernel) + self.bias
        keep, carried = 1 - episode_start, tf.split(state, self.parts, axis=1)
        batch = state.shape[0]
        if x.shape[0] == batch:
            carried = step(carried, (drive, keep))
            return carried[0], tf.concat(carried, axis=1)
        sequences = tf.reshape(drive, [-1, batch, drive.shape[1]]), tf.reshape(keep, [-1, batch, 1])
        cells = tf.scan(step, sequences, carried)
        last = tf.concat([part[-1] for part in cells], axis=1)
        return tf.reshape(cells[0], [-1, self.units]), last

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


class Elman(EpisodicLayer):
    """h ← tanh(x W + h U + b) (Elman 1990)."""

    parts, first_biases, first_recurrence = 1, (0.0,), "glorot_uniform"

    def cell(self, drive: Tensor, carried: list[Tensor]) -> list[Tensor]:
        return [tf.tanh(drive)]


class EpisodicLSTM(EpisodicLayer):
    """Its state is h and c, and its weights are laid out as in `keras.layers.LSTM`."""

    parts, first_biases = 2, (0.0, 1.0, 0.0, 0.0)  # it starts out forgetting little
    first_recurrence = "orthogonal"

    def cell(self, drive: Tensor, carried: list[Tensor]) -> list[Tensor]:
        write, forget, new, show = tf.split(drive, 4, axis=1)
        c = tf.sigmoid(forget) * carried[1] + tf.sigmoid(write) * tf.tanh(new)
        return [tf.sigmoid(show) * tf.tanh(c), c]


CELLS: dict[str, type[EpisodicLayer]] = {"lstm": EpisodicLSTM, "elman": Elman}
