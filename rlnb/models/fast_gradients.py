"""Gradients for dense layers and convolutions that stay fast inside a compiled loop on a CPU.

XLA's own are products with their axes in an unusual order, for which the CPU compiler has no fast
code: a convolution's takes over ten times as long. Here they are written as ordinary products. The
numbers are the same, within rounding.
"""

import functools
import math
from contextvars import ContextVar

from rlnb.backend.compiler.internals import barrier
from rlnb.backend.compiler.program import compiling_for_cpu
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.models.copying import layers_in

for_a_loss = ContextVar("for_a_loss", default=False)  # whether this call of a model needs gradients


def speed_up_gradients(model: keras.Model) -> None:
    for layer in layers_in(model):
        if "call" in vars(layer):  # it has been replaced already, perhaps by the user
            continue
        if type(layer) is keras.layers.Dense and not layer.lora_enabled:
            layer.call = functools.partial(_dense, layer)
        elif (
            type(layer) is keras.layers.Conv2D
            and (layer.groups, layer.dilation_rate, layer.data_format)
            == (1, (1, 1), "channels_last")
            and layer.strides[0] == layer.strides[1]
        ):
            layer.convolution_op = functools.partial(_convolve, layer.strides[0], layer.padding)


def _dense(layer: keras.Layer, inputs: Tensor, training: bool | None = None) -> Tensor:
    needs_gradients = training or for_a_loss.get()
    if not (compiling_for_cpu.get() and needs_gradients and len(inputs.shape) == 2):
        return keras.layers.Dense.call(layer, inputs)
    y = _multiply(inputs, tf.convert_to_tensor(layer.kernel))
    return layer.activation(y + layer.bias if layer.use_bias else y)


@tf.custom_gradient
def _multiply(x: Tensor, kernel: Tensor) -> Tensor:
    def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
        return tf.matmul(dy, kernel, transpose_b=True), _summed_over_rows(x, dy)

    return x @ kernel, gradient


def _summed_over_rows(x: Tensor, dy: Tensor) -> Tensor:
    """xᵀ dy, by transposing the smaller."""
    if dy.shape[1] < x.shape[1]:
        return tf.transpose(_summed_over_rows(dy, x))
    return _kept_apart(tf.transpose(x)) @ dy


@tf.custom_gradient  # for a loss that holds a gradient
def _kept_apart(x: Tensor) -> Tensor:
    """The same value, but XLA cannot fold a transpose through it."""
    return barrier(x)[0], lambda dy: dy


def _convolve(stride: int, padding: str, x: Tensor, kernel: Tensor) -> Tensor:
    if not compiling_for_cpu.get():
        return keras.ops.conv(x, kernel, stride, padding)
    if padding == "same":
        sides = zip(x.shape[1:3], kernel.shape, strict=False)
        extra = [max(k - (n % stride or stride), 0) for n, k in sides]
        x = tf.pad(x, [(0, 0), *[(e // 2, e - e // 2) for e in extra], (0, 0)])

    if kernel.shape[:2] == (stride, stride):
        return _on_patches(x, kernel)

    @tf.custom_gradient
    def convolve(x: Tensor, kernel: Tensor) -> Tensor:
        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            return _for_input(x, kernel, dy, stride), _for_kernel(x, kernel, dy, stride)

        return tf.nn.conv2d(x, kernel, stride, "VALID"), gradient

    return convolve(x, tf.convert_to_tensor(kernel))


def _on_patches(x: Tensor, kernel: Tensor) -> Tensor:
    """Patches that do not overlap need only a matrix product, which is several times faster."""
    size, _, channels, filters = kernel.shape
    rows, columns = x.shape[1] // size, x.shape[2] // size
    x = tf.reshape(x[:, : rows * size, : columns * size], [-1, size, columns, size * channels])
    patches = tf.concat(tf.unstack(x, axis=1), axis=-1)  # each patch's rows, end to end
    patches = _kept_apart(tf.reshape(patches, [-1, size * size * channels]))

    @tf.custom_gradient
    def multiply(x: Tensor, kernel: Tensor) -> Tensor:
        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            # A product for each picture fits the processor's cache, where one for all does not.
            a, b = (tf.reshape(z, [-1, rows * columns, z.shape[1]]) for z in (dy, x))
            for_kernel = tf.reduce_sum(tf.matmul(a, b, transpose_a=True), 0)
            return tf.matmul(dy, kernel, transpose_b=True), tf.transpose(for_kernel)

        return x @ kernel, gradient

    y = multiply(patches, tf.reshape(kernel, [-1, filters]))
    return tf.reshape(y, [-1, rows, columns, filters])


def _ordinary(x: Tensor, kernel: Tensor, dilation: int = 1) -> Tensor:
    """A convolution into which XLA cannot fold the transposes around it."""
    x, kernel = barrier(x, kernel)
    dilations = [1, dilation, dilation, 1]
    y = tf.raw_ops.Conv2D(
        input=x, filter=kernel, strides=[1] * 4, padding="VALID", dilations=dilations
    )
    return barrier(y)[0]


def _for_kernel(x: Tensor, kernel: Tensor, dy: Tensor, stride: int) -> Tensor:
    """Slide dy over the input, with the batch in the role of the channels."""
    moved = _ordinary(tf.transpose(x, [3, 1, 2, 0]), tf.transpose(dy, [1, 2, 0, 3]), stride)
    return tf.transpose(moved[:, : kernel.shape[0], : kernel.shape[1]], [1, 2, 0, 3])


def _for_input(x: Tensor, kernel: Tensor, dy: Tensor, stride: int) -> Tensor:
    """Slide the flipped kernel over dy, giving a stride × stride block of the input at a time."""
    height, width, channels, filters = kernel.shape
    rows, columns = math.ceil(height / stride), math.ceil(width / stride)
    kernel = tf.pad(
        kernel, [(0, rows * stride - height), (0, columns * stride - width), *[(0, 0)] * 2]
    )
    kernel = tf.reshape(kernel, [rows, stride, columns, stride * channels, filters])
    kernel = tf.transpose(kernel[::-1, :, ::-1], [0, 2, 4, 1, 3])
    below, right = (math.ceil(x.shape[i] / stride) - dy.shape[i] for i in (1, 2))
    dy = tf.pad(dy, [(0, 0), (rows - 1, below), (columns - 1, right), (0, 0)])
    blocks = _ordinary(dy, tf.reshape(kernel, [rows, columns, filters, -1]))
    dx = tf.nn.depth_to_space(blocks, stride) if stride > 1 else blocks
    return dx[:, : x.shape[1], : x.shape[2]]
