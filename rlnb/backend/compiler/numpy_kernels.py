"""The NumPy function that does the work of each of TensorFlow's common operations."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from rlnb.backend.frameworks import tf

Kernel = Callable[..., Any]


def same(x: Any) -> Any:
    return x


def _softmax(x: np.ndarray) -> np.ndarray:
    shares = np.exp(x - x.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def _elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.where(x > 0, x, alpha * np.expm1(x))


_OF_OTHER_LAYERS: dict[str, Kernel] = {
    "Square": np.square,
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": _elu,
    "Selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "Erf": scipy.special.erf,
    "Erfc": scipy.special.erfc,
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Sin": np.sin,
    "Log1p": np.log1p,
    "Sign": np.sign,
    "LessEqual": np.less_equal,
    "NotEqual": np.not_equal,
}
# NumPy rounds differently from XLA. Training and evaluation leave a graph with one of these to XLA,
# so that a seeded run stays what it was before they had kernels.
ONLY_FOR_ASKING = {*_OF_OTHER_LAYERS, "IdentityN", "LeakyRelu", "Softmax", "Squeeze"}

ELEMENTWISE: dict[str, Kernel] = {
    **_OF_OTHER_LAYERS,
    **dict.fromkeys(["AddV2", "BiasAdd"], np.add),
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "FloorMod": np.mod,
    "FloorDiv": np.floor_divide,
    "Round": np.rint,
    "Floor": np.floor,
    "Abs": np.abs,
    "Pow": np.power,
    "Neg": np.negative,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Cos": np.cos,
    "Tanh": np.tanh,
    "Atanh": np.arctanh,
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "Minimum": np.minimum,
    "Maximum": np.maximum,
    "Less": np.less,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Equal": np.equal,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "LogicalOr": np.logical_or,
    "BitwiseXor": np.bitwise_xor,
    "RightShift": np.right_shift,
    "SelectV2": np.where,
}
_PLAIN: dict[str, Kernel] = {
    **ELEMENTWISE,
    **dict.fromkeys(["Identity", "ReadVariableOp", "StopGradient"], same),
    "LogSoftmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
    "Softmax": _softmax,
    "Reshape": lambda x, shape: x.reshape(shape),
    "ExpandDims": lambda x, axis: np.expand_dims(x, int(axis)),
    "BroadcastTo": np.broadcast_to,
    "Fill": np.full,
    "Range": lambda start, stop, step: np.arange(start, stop, step, dtype=start.dtype),
    "ArgMax": lambda x, axis: x.argmax(axis),
    "ConcatV2": lambda *parts: np.concatenate(parts[:-1], parts[-1]),
}


def kernel_for(op: tf.Operation, port: int) -> Kernel | None:
    """The NumPy function that gives one output of an operation."""
    if op.type == "Cast":
        dtype = op.get_attr("DstT").as_numpy_dtype
        return operator.methodcaller("astype", dtype)
    if op.type == "MatMul" and not (op.get_attr("transpose_a") or op.get_attr("transpose_b")):
        return np.ndarray.dot
    if op.type == "Relu":
        zeros = np.zeros(op.outputs[0].shape, op.outputs[0].dtype.as_numpy_dtype)
        return functools.partial(np.maximum, zeros)
    if op.type == "LeakyRelu":
        slope = op.get_attr("alpha")
        return lambda x: np.where(x > 0, x, slope * x)
    if op.type == "Squeeze":
        return operator.methodcaller("reshape", tuple(op.outputs[0].shape))
    if op.type == "Unpack" and op.get_attr("axis") == 0:
        return operator.itemgetter(port)
    if op.type == "Slice" and op.inputs[0].shape.rank == 1:
        length = op.outputs[0].shape[0]
        return lambda x, begin, _: x[begin[0] : begin[0] + length]
    if op.type == "StridedSlice":
        index = constant_index(op)
        return index and (lambda x, *_: x[index])
    if op.type == "Pack":
        axis = op.get_attr("axis")
        return lambda *parts: np.stack(parts, axis)
    if op.type == "Split":
        count = op.get_attr("num_split")
        return lambda axis, x: np.split(x, count, axis)[port]
    if op.type in ("Any", "Mean", "Sum", "Max"):
        reduce, keep = getattr(np.ndarray, op.type.lower()), op.get_attr("keep_dims")
        return lambda x, axis: reduce(x, tuple(axis.flat), keepdims=keep)
    if op.type == "GatherV2" and not op.get_attr("batch_dims"):
        return lambda x, places, axis: x.take(places, axis, mode="clip")  # as XLA does
    if op.type == "OneHot" and op.get_attr("axis") == -1:
        return lambda x, depth, on, off: np.where(x[..., None] == np.arange(depth), on, off)
    return _PLAIN.get(op.type)


def kernel_for_rows(op: tf.Operation) -> Kernel | None:
    """The same, where the first input has one more axis in front, as has the result."""
    shape = op.outputs[0].shape.as_list()
    if op.type == "Reshape":
        return lambda x, _: x.reshape(len(x), *shape)
    if op.type == "Slice" and len(shape) == 1:
        return lambda x, begin, _: x[:, begin[0] : begin[0] + shape[0]]
    return kernel_for(op, 0) if op.type in (*ELEMENTWISE, "Cast") else None


def constant_index(op: tf.Operation) -> Any:
    """What stood between the brackets of `x[...]`, unless it depends on a tensor."""
    limits = [tf.get_static_value(x) for x in op.inputs[1:]]
    if any(x is None for x in limits):
        return None

    def part(i: int, begin: int, end: int, stride: int) -> Any:
        def has(mask: str) -> int:
            return op.get_attr(f"{mask}_mask") >> i & 1

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return begin
        return slice(None if has("begin") else begin, None if has("end") else end, stride)

    return tuple(
        part(i, *row) for i, row in enumerate(zip(*(x.tolist() for x in limits), strict=True))
    )
