"""Runs a small traced graph in NumPy.

Entering TensorFlow costs about 0.3 ms, many times what a small network needs to choose an action.
Because the graph is translated, and not the source, a user's model and overrides still apply. A
graph with any operation that is not listed here stays with XLA.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import optree

from rlnb.runtime.backend import Nest, tf

Kernel = Callable[..., Any]


def _same(x: Any) -> Any:
    return x


_PLAIN: dict[str, Kernel] = {
    **dict.fromkeys(["Identity", "ReadVariableOp", "StopGradient"], _same),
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
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "LogSoftmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
    "Relu": lambda x: np.maximum(x, 0),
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
    "Reshape": lambda x, shape: x.reshape(shape),
    "ExpandDims": lambda x, axis: np.expand_dims(x, int(axis)),
    "BroadcastTo": np.broadcast_to,
    "Fill": np.full,
    "Range": lambda start, stop, step: np.arange(start, stop, step, dtype=start.dtype),
    "ArgMax": lambda x, axis: x.argmax(axis),
    "ConcatV2": lambda *parts: np.concatenate(parts[:-1], parts[-1]),
}


def _kernel(op: tf.Operation, port: int) -> Kernel | None:
    """The NumPy function that gives one output of an operation."""
    if op.type == "Cast":
        dtype = op.get_attr("DstT").as_numpy_dtype
        return operator.methodcaller("astype", dtype)
    if op.type == "MatMul" and not (op.get_attr("transpose_a") or op.get_attr("transpose_b")):
        return np.dot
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


def _as_function(steps: list[tuple[Kernel, list[int], int]]) -> Callable[[list[Any]], None]:
    """The steps as lines of Python, which run in two thirds of the time that a loop takes."""
    lines = [
        f"v[{slot}] = kernel{slot}({', '.join(f'v[{i}]' for i in inputs)})"
        for _, inputs, slot in steps
    ]
    names: dict[str, Any] = {f"kernel{slot}": kernel for kernel, _, slot in steps}
    exec(f"def run(v): {'; '.join(lines) or 'pass'}", names)
    return np.errstate(all="ignore")(names["run"])  # as in TensorFlow; the loops look for NaN


class Portable(NamedTuple):
    """A traced function that only reads, as data."""

    graph: bytes
    inputs: list[str]
    outputs: list[str]
    structure: Any

    @classmethod
    def of(cls, concrete: Any) -> "Portable | None":
        effects = {op.type for op in concrete.graph.get_operations() if op.op_def.is_stateful}
        if concrete.captured_inputs or effects - {"ReadVariableOp"}:
            return None
        graph = concrete.graph.as_graph_def(add_shapes=True).SerializeToString()
        inputs, outputs = ([x.name for x in side] for side in (concrete.inputs, concrete.outputs))
        return cls(graph, inputs, outputs, optree.tree_structure(concrete.structured_outputs))


class NumpyGraph:
    """The steps that compute a graph's outputs from its arguments and from variables."""

    @classmethod
    def of(cls, function: Portable, paths: list[str]) -> "NumpyGraph | None":
        """Translate a function whose last inputs are the variables at `paths`, if possible."""
        try:
            return cls(function, paths)
        except (NotImplementedError, RecursionError):
            return None

    def __init__(self, function: Portable, paths: list[str]) -> None:
        with tf.Graph().as_default() as graph:
            definition = tf.compat.v1.GraphDef.FromString(function.graph)
            tf.graph_util.import_graph_def(definition, name="")
        inputs = [graph.get_tensor_by_name(name) for name in function.inputs]
        self.n_arguments = len(inputs) - len(paths)
        self.values: list[Any] = [None] * len(inputs)  # a slot for each tensor; constants filled
        self._slots = {x.name: i for i, x in enumerate(inputs)}
        # Each value is computed as seldom as it can be: 0 once, 1 on `bind`, 2 on every call.
        self._stages = [2] * self.n_arguments + [1] * len(paths)
        self._steps: list[list[tuple[Kernel, list[int], int]]] = [[], [], []]
        self.results = [self._slot(graph.get_tensor_by_name(name)) for name in function.outputs]
        self.structure = function.structure
        slots = enumerate(paths, self.n_arguments)
        self.variables = {path: slot for slot, path in slots if inputs[slot].consumers()}
        self.run = [_as_function(steps) for steps in self._steps]
        self.run[0](self.values)

    def _slot(self, tensor: tf.Tensor) -> int:
        """Where the tensor's value will be, after planning the steps that compute it."""
        if tensor.name in self._slots:
            return self._slots[tensor.name]
        op, value, stage = tensor.op, None, 0
        if op.type == "Const":
            value = tf.make_ndarray(op.get_attr("value"))
        elif (kernel := _kernel(op, tensor.value_index)) is None:
            raise NotImplementedError(op.type)
        elif kernel is _same or (op.type == "Reshape" and op.inputs[0].shape == tensor.shape):
            return self._slot(op.inputs[0])
        else:
            inputs = [self._slot(x) for x in op.inputs]
            stage = max(self._stages[i] for i in inputs)
            self._steps[stage].append((kernel, inputs, len(self.values)))
        self._slots[tensor.name] = len(self.values)
        self.values.append(value)
        self._stages.append(stage)
        return self._slots[tensor.name]


class NumpyFunction:
    """One user of a graph. It works on the copies of the variables last given to `bind`."""

    def __init__(self, graph: NumpyGraph) -> None:
        self.paths = set(graph.variables)
        self._graph, self._values = graph, list(graph.values)

    def bind(self, variables: Mapping[str, np.ndarray]) -> None:
        for path, slot in self._graph.variables.items():
            self._values[slot] = variables[path]
        self._graph.run[1](self._values)

    def __call__(self, *arguments: Nest) -> Nest:
        graph, values = self._graph, self._values
        values[: graph.n_arguments] = optree.tree_leaves(arguments)
        graph.run[2](values)
        return graph.structure.unflatten([values[slot] for slot in graph.results])
