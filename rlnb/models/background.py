"""A layer that takes away what never changes in a picture."""

from typing import Any

from rlnb.backend.frameworks import Tensor, keras, tf


@keras.saving.register_keras_serializable("rlnb")
class SubtractBackground(keras.Layer):
    """Each pixel less its mean over training, so that only what moves is not 0.

    A ball of four pixels is otherwise a tiny change to features that the background decides.
    """

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords | {"dtype": "float32"})

    def build(self, shape: Any) -> None:
        self.mean = self.add_weight(shape[1:], "zeros", trainable=False, name="mean")
        self.count = self.add_weight((), "zeros", trainable=False, name="count")

    def call(self, pictures: Tensor, training: bool = False) -> Tensor:
        difference = pictures - tf.convert_to_tensor(self.mean)
        if training:  # one picture of each batch is sample enough
            self.count.assign_add(1.0)
            self.mean.assign_add(difference[0] / self.count)
        return difference

    def compute_output_shape(self, shape: Any) -> Any:
        return shape
