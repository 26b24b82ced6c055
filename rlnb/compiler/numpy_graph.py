"""Runs a small traced graph in NumPy.

Entering TensorFlow costs about 0.3 ms, many times what a small network needs to choose an action.
Because the graph is translated, and not the source, a user's model and overrides still apply. A
graph with any operation that is not listed here stays with XLA.
"""

import enum
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import optree

from rlnb.runtime.backend import Nest, tf

Kernel = Callable[..., Any]


def _same(x: Any) -> Any:
    return x


_ELEMENTWISE: dict[str, Kernel] = {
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
    **_ELEMENTWISE,
    **dict.fromkeys(["Identity", "ReadVariableOp", "StopGradient"], _same),
    "LogSoftmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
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
        return np.ndarray.dot
    if op.type == "Relu":
        zeros = np.zeros(op.outputs[0].shape, op.outputs[0].dtype.as_numpy_dtype)
        return functools.partial(np.maximum, zeros)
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


def _kernel_for_rows(op: tf.Operation) -> Kernel | None:
    """The same, where the first input has one more axis in front, as has the result."""
    shape = op.outputs[0].shape.as_list()
    if op.type == "Reshape":
        return lambda x, _: x.reshape(len(x), *shape)
    if op.type == "Slice" and len(shape) == 1:
        return lambda x, begin, _: x[:, begin[0] : begin[0] + shape[0]]
    return _kernel(op, 0) if op.type in (*_ELEMENTWISE, "Cast") else None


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


class Stage(enum.IntEnum):
    """When a value is computed: as seldom as it can be."""

    ONCE = 0
    BIND = 1
    AHEAD = 2
    CALL = 3


class NumpyGraph:
    """The steps that compute a graph's outputs from its arguments and from variables.

    With `ahead`, the last argument is known for many calls in advance, as random numbers are.
    Whatever depends on it alone is computed for all of them at once.
    """

    @classmethod
    def of(cls, function: Portable, example: Nest, paths: list[str], ahead: bool) -> Self | None:
        """Translate a function of arguments like these and the variables at `paths`, if it can."""
        try:
            return cls(function, example, paths, ahead)
        except (NotImplementedError, RecursionError):
            return None

    def __init__(self, function: Portable, example: Nest, paths: list[str], ahead: bool) -> None:
        with tf.Graph().as_default() as graph:
            definition = tf.compat.v1.GraphDef.FromString(function.graph)
            tf.graph_util.import_graph_def(definition, name="")
        self.values: list[Any] = []  # a slot for each tensor; constants filled
        self._stages: list[Stage] = []
        self._steps: list[list[tuple[Kernel, list[int], int]]] = [[] for _ in Stage]
        self.arguments, self.rows = self._add(Stage.CALL), self._add(Stage.AHEAD)
        places = optree.tree_paths(example)
        self._places = dict(zip(function.inputs, places, strict=False))
        self._slots = {function.inputs[len(places) - 1]: self.rows} if ahead else {}
        self.variables = {}
        for name, path in zip(function.inputs[len(places) :], paths, strict=True):
            if graph.get_tensor_by_name(name).consumers():
                self.variables[path] = self._slots[name] = self._add(Stage.BIND)
        outputs = map(graph.get_tensor_by_name, function.outputs)
        self.results = [self._for_one_call(self._slot(x)) for x in outputs]
        self.structure = function.structure
        self.run = [_as_function(steps) for steps in self._steps]
        self.run[Stage.ONCE](self.values)

    def _slot(self, tensor: tf.Tensor) -> int:
        """Where the tensor's value will be, after planning the steps that compute it."""
        if tensor.name not in self._slots:
            self._slots[tensor.name] = self._plan(tensor.op, tensor)
        return self._slots[tensor.name]

    def _plan(self, op: tf.Operation, tensor: tf.Tensor) -> int:
        if tensor.name in self._places:
            return self._argument(self._places[tensor.name])
        if op.type == "Const":
            return self._add(Stage.ONCE, value=tf.make_ndarray(op.get_attr("value")))
        if (kernel := _kernel(op, tensor.value_index)) is None:
            raise NotImplementedError(op.type)
        if kernel is _same or (op.type == "Reshape" and op.inputs[0].shape == tensor.shape):
            return self._slot(op.inputs[0])
        inputs = [self._slot(x) for x in op.inputs]
        stages = [self._stages[i] for i in inputs]
        if set(stages) - {Stage.ONCE} == {Stage.AHEAD} and (for_rows := _kernel_for_rows(op)):
            varying = [x for x, stage in zip(op.inputs, stages, strict=True) if stage]
            if op.type in _ELEMENTWISE:  # broadcasting must not move the axis of the rows
                fits = all(x.shape.rank == tensor.shape.rank for x in varying)
            else:
                fits = not any(stages[1:])
            if fits:
                return self._add(Stage.AHEAD, for_rows, inputs)
        inputs = [self._for_one_call(i) for i in inputs]
        stage = max(self._stages[i] for i in inputs)
        if op.type in _ELEMENTWISE and stage == Stage.CALL:
            inputs = [self._spread(i, x, tensor) for i, x in zip(inputs, op.inputs, strict=True)]
        return self._add(stage, kernel, inputs)

    def _argument(self, place: tuple[Any, ...]) -> int:
        slot = self.arguments
        for key in place:
            slot = self._add(Stage.CALL, operator.itemgetter(key), [slot])
        return slot

    def _spread(self, slot: int, tensor: tf.Tensor, result: tf.Tensor) -> int:
        """NumPy takes twice as long where it must broadcast, so a bias is repeated beforehand."""
        shape, stage = tuple(result.shape), self._stages[slot]
        if stage == Stage.CALL or not tensor.shape.rank or tensor.shape == shape:
            return slot
        if tensor.shape.num_elements() == result.shape.num_elements():
            return self._add(stage, operator.methodcaller("reshape", shape), [slot])
        return self._add(stage, lambda x: np.full(shape, x), [slot])

    def _for_one_call(self, slot: int) -> int:
        if self._stages[slot] != Stage.AHEAD:
            return slot
        return self._add(Stage.CALL, operator.getitem, [slot, self._argument((-1,))])

    def _add(
        self, stage: Stage, kernel: Kernel | None = None, inputs: Any = (), value: Any = None
    ) -> int:
        if kernel:
            self._steps[stage].append((kernel, inputs, len(self.values)))
        self.values.append(value)
        self._stages.append(stage)
        return len(self.values) - 1


class NumpyFunction:
    """One user of a graph. It works on the copies of the variables last given to `bind`."""

    def __init__(self, graph: NumpyGraph) -> None:
        self.paths = set(graph.variables)
        self._graph, self._values = graph, list(graph.values)
        self._run, self._build = graph.run[Stage.CALL], graph.structure.unflatten

    def bind(self, variables: Mapping[str, np.ndarray]) -> None:
        for path, slot in self._graph.variables.items():
            self._values[slot] = variables[path]
        self._graph.run[Stage.BIND](self._values)

    def look_ahead(self, rows: np.ndarray) -> None:
        """Give the last argument for many calls. Each then passes the number of its row instead."""
        self._values[self._graph.rows] = rows
        self._graph.run[Stage.AHEAD](self._values)

    def __call__(self, *arguments: Nest) -> Nest:
        graph, values = self._graph, self._values
        values[graph.arguments] = arguments
        self._run(values)
        return self._build([values[slot] for slot in graph.results])
