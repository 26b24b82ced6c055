"""Rebuilds a tensor function from Keras's own layers and operations, for any size of batch.

Such a model can be saved, and opened again without the code that it came from. The function is
traced for `_ROWS` rows. Whatever does not depend on its inputs is computed, and the rest is
translated one operation at a time.
"""

import functools
import inspect
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.backend.compiler.numpy_kernels import constant_index
from rlnb.backend.frameworks import Tensor, keras, tf

ops, layers = keras.ops, keras.layers
_ROWS = 1009  # a prime that no layer is likely to have: its multiples stand for the batch

_SAME = "Identity", "IdentityN", "StopGradient", "EnsureShape", "Cast"  # `_typed` does the cast
_NAMED_ALIKE = (
    "Abs Sign Square Sqrt Rsqrt Reciprocal Exp Log Log1p Sin Cos Erf Floor Ceil Round Minimum "
    "Maximum Equal Less Greater Tanh Sigmoid Relu Relu6 Elu Selu Softplus Softsign Softmax"
)
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Add", "AddV2", "BiasAdd"], ops.add),
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "RealDiv": ops.divide,
    "DivNoNan": ops.divide_no_nan,
    "FloorDiv": ops.floor_divide,
    "FloorMod": ops.mod,
    "Pow": ops.power,
    "Neg": ops.negative,
    "GreaterEqual": ops.greater_equal,
    "LessEqual": ops.less_equal,
    "NotEqual": ops.not_equal,
    "LogicalAnd": ops.logical_and,
    "LogicalOr": ops.logical_or,
    "LogicalNot": ops.logical_not,
    "SelectV2": ops.where,
    "SquaredDifference": lambda a, b: ops.square(ops.subtract(a, b)),
    "Atanh": ops.arctanh,
    "Erfc": lambda x: 1 - ops.erf(x),
    "LogSoftmax": ops.log_softmax,
    **{name: getattr(ops, name.lower()) for name in _NAMED_ALIKE.split()},
}
_REDUCTIONS = "Sum", "Mean", "Max", "Min", "Prod", "Any", "All"


def as_keras_model(
    function: Callable[[dict[str, Tensor]], dict[str, Tensor]], example: dict[str, np.ndarray]
) -> keras.Model:
    """Inputs that it does not use are left out. A single input or output is not in a dict."""
    specs = {k: tf.TensorSpec((_ROWS, *x.shape[1:]), x.dtype) for k, x in example.items()}
    concrete = tf.function(function, autograph=False).get_concrete_function(specs)
    translation = _Translation(concrete, example)
    results = tf.nest.pack_sequence_as(concrete.structured_outputs, concrete.outputs)
    outputs = {
        name: layers.Identity(name=name)(translation.in_full(x)) for name, x in results.items()
    }
    inputs = {name: translation.used[name] for name in example if name in translation.used}
    alone = (next(iter(side.values())) if len(side) == 1 else side for side in (inputs, outputs))
    return keras.Model(*alone, name="policy")


class _Translation:
    """A value is a NumPy array if it is constant, and otherwise a Keras tensor."""

    def __init__(self, concrete: Any, example: dict[str, np.ndarray]) -> None:
        self._example = example
        self.used: dict[str, Any] = {}  # the Keras inputs that have been needed, by name
        self._inputs = {x.name: k for k, x in zip(sorted(example), concrete.inputs, strict=False)}
        self._values: dict[str, Any] = {inner.name: x for x, inner in concrete.graph.captures}
        needed = {x.op for x in concrete.outputs}
        operations = concrete.graph.get_operations()
        for op in reversed(operations):
            if op in needed and op.type != "Shape":
                needed |= {x.op for x in op.inputs}
        for op in operations:
            if op in needed and op.outputs[0].name not in self._values:
                found = tf.nest.flatten(self._run(op))
                self._values |= {x.name: y for x, y in zip(op.outputs, found, strict=True)}

    def in_full(self, tensor: Tensor) -> Any:
        """Its value as a Keras tensor. A constant gets a row for each row of the batch."""
        if _varies(value := self._values[tensor.name]):
            return value
        any_input = self._input(next(iter(self.used or self._example)))
        size = int(np.prod(any_input.shape[1:]))
        zeros = ops.cast(ops.zeros_like(ops.reshape(any_input, (-1, size))[:, 0]), "float32")
        every_row = ops.equal(ops.reshape(zeros, (-1, *[1] * (value.ndim - 1))), 0)
        return _typed(ops.where(every_row, _one_row(value), _one_row(value)), tensor)

    def _input(self, name: str) -> Any:
        like = self._example[name]
        if name not in self.used:
            self.used[name] = keras.Input(like.shape[1:], dtype=like.dtype.name, name=name)
        return self.used[name]

    def _run(self, op: tf.Operation) -> Any:
        if op.type == "Placeholder":
            return self._input(self._inputs[op.outputs[0].name])
        if op.type == "Const":
            return tf.make_ndarray(op.get_attr("value"))
        if op.type == "Shape":
            return np.array(op.inputs[0].shape, op.outputs[0].dtype.as_numpy_dtype)
        values = [self._values[x.name] for x in op.inputs]
        if not any(map(_varies, values)):
            return _computed(op, values)
        if op.type in ("ConcatV2", "Pack"):
            parts = op.inputs[: op.get_attr("N")]
            values[: len(parts)] = map(self.in_full, parts)
        found = tf.nest.flatten(_translated(op, *values))
        return [_typed(y, x) if _varies(y) else y for x, y in zip(op.outputs, found, strict=True)]


def _varies(value: Any) -> bool:
    return isinstance(value, keras.KerasTensor)


def _typed(value: Any, like: Tensor) -> Any:
    return value if value.dtype == like.dtype.name else ops.cast(value, like.dtype.name)


def _is_batch(size: int) -> bool:
    return size > 0 and size % _ROWS == 0


def _one_row(value: Any) -> Any:
    """A constant that will be broadcast over the batch."""
    if _varies(value):
        return value
    value = np.asarray(value)
    row = value[tuple(slice(1 if _is_batch(n) else None) for n in value.shape)]
    if not np.array_equal(np.broadcast_to(row, value.shape), value, equal_nan=True):
        raise _refusal("numbers that differ by the row of the batch, such as random ones")
    return np.array(row)


def _refusal(what: str) -> ValueError:
    return ValueError(
        f"This policy cannot be exported, because its model or act() uses {what}. Write that "
        "part with other operations, or keep the agent whole with save()."
    )


def _computed(op: tf.Operation, values: list[Any]) -> Any:
    if op.type not in tf.raw_ops.__dict__ or any(x.type == "func" for x in op.op_def.attr):
        raise _refusal(f"the operation {op.type}")
    kernel = getattr(tf.raw_ops, op.type)
    remaining = iter(values)
    names = inspect.signature(kernel).parameters  # the inputs come first, under other names
    arguments = {x.name: op.get_attr(x.name) for x in op.op_def.attr if x.name in names}
    for name, x in zip(names, op.op_def.input_arg, strict=False):
        if x.number_attr or x.type_list_attr:
            count = op.get_attr(x.number_attr) if x.number_attr else len(values)
            arguments[name] = [tf.constant(next(remaining)) for _ in range(count)]
        else:
            arguments[name] = tf.convert_to_tensor(next(remaining))
    return [np.asarray(x) for x in tf.nest.flatten(kernel(**arguments))]


def _translated(op: tf.Operation, x: Any, *rest: Any) -> Any:
    """The outputs of an operation, at least one of whose inputs is a Keras tensor."""
    kind, attribute, shape = op.type, op.get_attr, op.outputs[0].shape
    if kind in _SAME:
        return [x, *rest]
    if kind in _ELEMENTWISE:
        return _ELEMENTWISE[kind](*map(_one_row, (x, *rest)))
    if kind in _REDUCTIONS:
        axes = tuple(np.ravel(rest[0]).tolist())
        return getattr(ops, kind.lower())(x, axis=axes, keepdims=attribute("keep_dims"))
    with_weights = bool(rest) and _varies(x) and not _varies(rest[0])
    padding = "padding" in op.node_def.attr and attribute("padding").decode().lower()
    match kind:
        case "Reshape" | "ExpandDims" | "Squeeze":
            return ops.reshape(x, tuple(-1 if _is_batch(n) else n for n in shape))
        case "BroadcastTo":
            return _broadcast(x, shape)
        case "Transpose":
            return ops.transpose(x, rest[0].tolist())
        case "StridedSlice" if index := constant_index(op):
            return x[index]
        case "ReverseV2":
            return functools.reduce(ops.flip, rest[0].tolist(), x)  # Keras 3.13 takes one axis
        case "ConcatV2":
            return ops.concatenate([x, *rest[:-1]], int(rest[-1]))
        case "Pack":
            return ops.stack([x, *rest], attribute("axis"))
        case "Unpack":
            return [ops.take(x, i, attribute("axis")) for i in range(attribute("num"))]
        case "Split" | "SplitV":
            whole, axis = (rest[0], int(x)) if kind == "Split" else (x, int(rest[1]))
            ends = np.cumsum([y.shape[axis] for y in op.outputs])[:-1].tolist()
            return ops.split(whole, ends, axis) if ends else whole
        case "Pad":
            return ops.pad(x, rest[0].tolist())
        case "ArgMax" | "ArgMin":
            return _first_highest(x if kind == "ArgMax" else -x, int(rest[0]) % len(x.shape))
        case "OneHot" if attribute("axis") == -1:
            chosen = ops.equal(ops.expand_dims(x, -1), np.arange(rest[0], dtype=x.dtype))
            return ops.where(chosen, rest[1], rest[2])
        case "GatherV2" if not _varies(x) and x.ndim == 2 and x.dtype == "f4" and rest[1] == 0:
            return _with_kernel(layers.Embedding(*x.shape), rest[0], x)  # such as a table of Q
        case "GatherV2" if not attribute("batch_dims"):
            return ops.take(x, rest[0], int(rest[1]))
        case "LeakyRelu":
            return ops.leaky_relu(x, attribute("alpha"))
        case "MatMul" if with_weights and not (
            attribute("transpose_a") or attribute("transpose_b")
        ):
            return _with_kernel(layers.Dense(shape[-1], use_bias=False), x, rest[0])
        case "BatchMatMulV2" if not (attribute("adj_x") or attribute("adj_y")):
            return ops.matmul(x, rest[0])
        case "Einsum":
            return ops.einsum(_in_lower_case(attribute("equation").decode()), x, *rest)
        case "Conv2D" if with_weights and attribute("data_format") == b"NHWC":
            look = rest[0].shape[:2], attribute("strides")[1:3], padding
            spread = {"dilation_rate": attribute("dilations")[1:3], "data_format": "channels_last"}
            return _with_kernel(
                layers.Conv2D(shape[-1], *look, use_bias=False, **spread), x, rest[0]
            )
        case "MaxPool" | "AvgPool" if attribute("data_format") == b"NHWC":
            pool = layers.MaxPooling2D if kind == "MaxPool" else layers.AveragePooling2D
            look = attribute("ksize")[1:3], attribute("strides")[1:3], padding
            return pool(*look, data_format="channels_last")(x)
    raise _refusal(f"the operation {kind}")


def _first_highest(x: Any, axis: int) -> Any:
    """Keras's own argmax looks at the bits of floats, which ONNX cannot."""
    n = x.shape[axis]
    later_axes = [1] * (x.ndim - axis - 1)
    places = np.arange(n, dtype="f4").reshape(-1, *later_axes)
    highest = ops.greater_equal(x, ops.max(x, axis, keepdims=True))
    return ops.min(ops.where(highest, places, np.float32(n - 1)), axis)


def _in_lower_case(equation: str) -> str:
    """An equivalent one for einsum, where Keras and ONNX take no capitals."""
    letters = "".join(dict.fromkeys(filter(str.isalpha, equation)))
    return equation.translate(str.maketrans(letters, string.ascii_lowercase[: len(letters)]))


def _broadcast(x: Any, shape: Any) -> Any:
    for _ in range(len(shape) - len(x.shape)):
        x = ops.expand_dims(x, 0)
    for axis, (have, want) in enumerate(zip(x.shape, shape, strict=True)):
        if have == 1 and want != 1:
            x = ops.repeat(x, want, axis)
    return x


def _with_kernel(layer: keras.Layer, x: Any, kernel: np.ndarray) -> Any:
    """Weights belong in layers, which a file stores far more compactly than constants."""
    y = layer(x)
    layer.set_weights([kernel])
    return y
