import numpy as np
import pytest
from helpers import operations

from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import keras, tf
from rlnb.models.fast_gradients import speed_up_gradients


@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [(8, 4, "valid"), (3, 2, "valid"), ((3, 2), 1, "same"), (4, 3, "same"), (2, 3, "valid")],
)
def test_values_and_gradients_equal_tensorflows(size, stride, padding):
    layer = keras.layers.Conv2D(4, size, stride, padding)
    model = keras.Sequential([keras.Input((14, 17, 3)), layer])
    x = np.random.default_rng(0).normal(size=(2, 14, 17, 3)).astype("f4")

    def gradients(x, kernel):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            y = layer.convolution_op(x, kernel)
            loss = tf.reduce_sum(tf.sin(y))
        return y, *tape.gradient(loss, [x, kernel])

    expected = gradients(tf.constant(x), tf.constant(layer.kernel.numpy()))
    speed_up_gradients(model)
    program = Program(gradients, key=lambda: None, device="CPU:0")
    for ours, theirs in zip(program(x, layer.kernel.numpy()), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4, strict=True)
    kinds = {node.op for node in operations(program)}
    assert "Cos" in kinds  # the slope of the sine, so this is the graph of the gradient
    assert "Conv2DBackpropFilter" not in kinds


@pytest.mark.parametrize(("units", "bias"), [(2, True), (9, False)])
def test_a_dense_layers_gradients_equal_tensorflows(units, bias):
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(units, "tanh", bias)])
    x, weights = np.random.default_rng(0).normal(size=(7, 5)).astype("f4"), model.get_weights()

    def gradients(x, weights):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            loss = tf.reduce_sum(tf.sin(model.stateless_call(weights, [], x, training=True)[0]))
        return loss, *tape.gradient(loss, [x, *weights])

    expected = gradients(tf.constant(x), [*map(tf.constant, weights)])
    speed_up_gradients(model)
    program = Program(gradients, key=lambda: None, device="CPU:0")
    for ours, theirs in zip(program(x, weights), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
    products = [node for node in operations(program) if node.op == "MatMul"]
    assert [node.attr["transpose_a"].b for node in products] == [False] * 3


def test_a_loss_may_hold_a_gradient():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "tanh", False)])
    x, (kernel,) = np.random.default_rng(0).normal(size=(4, 3)).astype("f4"), model.get_weights()

    def second_gradient(x, kernel):
        with tf.GradientTape() as outer:
            outer.watch([x, kernel])
            with tf.GradientTape() as inner:
                inner.watch(kernel)
                y = model.stateless_call([kernel], [], x, training=True)[0]
            penalty = tf.reduce_sum(inner.gradient(y, kernel) ** 2)
        return outer.gradient(penalty, [x, kernel])

    expected = second_gradient(tf.constant(x), tf.constant(kernel))
    speed_up_gradients(model)
    program = Program(second_gradient, key=lambda: None, device="CPU:0")
    for ours, theirs in zip(program(x, kernel), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
