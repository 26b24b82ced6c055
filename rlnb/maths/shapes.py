"""Guards against the classic silent bug: [B] and [B, 1] broadcasting to [B, B]."""

import contextlib
from collections.abc import Iterator

from rlnb.backend.frameworks import Tensor, tf

_ARITHMETIC = {"AddV2", "Sub", "Mul", "RealDiv", "SquaredDifference", "Minimum", "Maximum"}
_MEND = "Drop the extra axis, for example with tf.squeeze(x, -1)."


def check_same_shape(**tensors: Tensor) -> None:
    """Raise unless all the tensors have one shape."""
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    if len({tuple(shape) for shape in shapes.values()}) > 1:
        listed = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"Shapes must match, or they broadcast: {listed}. {_MEND}")


@contextlib.contextmanager
def no_outer_broadcast() -> Iterator[None]:
    """Raise if the code traced in this block combines shapes [..., B] and [..., B, 1]."""
    if tf.executing_eagerly():
        yield
        return
    graph = tf.compat.v1.get_default_graph()
    before = len(graph.get_operations())
    yield
    for operation in graph.get_operations()[before:]:
        if operation.type not in _ARITHMETIC or not operation.inputs[0].dtype.is_floating:
            continue
        if all(x.shape.is_fully_defined() for x in operation.inputs):
            short, long = sorted((list(x.shape) for x in operation.inputs), key=len)
            if short and short[-1] > 1 and long == [*short, 1]:
                raise ValueError(
                    f"In the loss, shapes {short} and {long} meet in {operation.type} and "
                    f"broadcast to {list(operation.outputs[0].shape)}. {_MEND}"
                )
