"""Runs a small traced graph in NumPy.

Entering TensorFlow costs about 0.3 ms, many times what a small network needs to choose an action.
Because the graph is translated, and not the source, a user's model and overrides still apply. A
graph with any operation that has no kernel, or whose shape is not fixed, stays with XLA.
"""

import enum
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import optree

from rlnb.backend.compiler.numpy_kernels import (
    ELEMENTWISE,
    Kernel,
    kernel_for,
    kernel_for_rows,
    same,
)
from rlnb.backend.frameworks import Nest, tf

_MOST_AHEAD = 256  # numbers in a row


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
        inputs = [x.name for x in concrete.inputs]
        outputs = [x.name for x in concrete.outputs]
        return cls(graph, inputs, outputs, optree.tree_structure(concrete.structured_outputs))


class Stage(enum.IntEnum):
    """When a value is computed: as seldom as it can be."""

    ONCE = 0  # it depends on constants alone
    BIND = 1  # whenever the variables get new values
    AHEAD = 2  # for many calls at once, in `look_ahead`
    CALL = 3  # in every call


def _fits_ahead(op: tf.Operation, stages: list[Stage]) -> bool:
    """Not if it would spread one number over so many that all the rows took much memory."""
    shape = op.outputs[0].shape
    varying = [x for x, stage in zip(op.inputs, stages, strict=True) if stage]
    return shape.num_elements() <= _MOST_AHEAD or all(x.shape.rank == shape.rank for x in varying)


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
        self.operations: set[str] = set()  # the types of those that it uses
        self.dtypes: set[tf.DType] = set()  # of their results
        self.verified = False  # whether it has been seen to give what TensorFlow does
        self.values: list[Any] = []  # a slot for each tensor; constants filled
        self._stages: list[Stage] = []
        self._steps: list[list[tuple[Kernel, list[int], int]]] = [[] for _ in Stage]
        self.arguments = self._add(Stage.CALL)
        self.rows = self._add(Stage.AHEAD)
        places = optree.tree_paths(example)
        self._places = dict(zip(function.inputs, places, strict=False))
        self._slots = {function.inputs[len(places) - 1]: self.rows} if ahead else {}
        slots = {}
        for name, path in zip(function.inputs[len(places) :], paths, strict=True):
            if graph.get_tensor_by_name(name).consumers():
                slots[path] = self._slots[name] = self._add(Stage.BIND)
        outputs = map(graph.get_tensor_by_name, function.outputs)
        self.results = [self._for_one_call(self._slot(x)) for x in outputs]
        self.paths = set(slots)  # of the variables that the traced code read
        used = {i for steps in self._steps for _, inputs, _ in steps for i in inputs}
        used.update(self.results)
        self.variables = {path: slot for path, slot in slots.items() if slot in used}
        self.structure = function.structure
        self.run = [_as_function(steps) for steps in self._steps]
        self.run[Stage.ONCE](self.values)

    def _slot(self, tensor: tf.Tensor) -> int:
        """Where the tensor's value will be, after planning the steps that compute it."""
        if tensor.name not in self._slots:
            self._slots[tensor.name] = self._plan(tensor.op, tensor)
        return self._slots[tensor.name]

    def _plan(self, op: tf.Operation, tensor: tf.Tensor) -> int:
        if op.type == "IdentityN":  # which marks a function that has its own gradient
            self.operations.add(op.type)
            return self._slot(op.inputs[tensor.value_index])
        if tensor.name in self._places:
            return self._argument(self._places[tensor.name])
        if op.type == "Const":
            return self._add(Stage.ONCE, value=tf.make_ndarray(op.get_attr("value")))
        kernel = tensor.shape.is_fully_defined() and kernel_for(op, tensor.value_index)
        if not kernel:
            raise NotImplementedError(op.type)
        self.operations.add(op.type)
        self.dtypes.add(tensor.dtype)
        if kernel is same or (op.type == "Reshape" and op.inputs[0].shape == tensor.shape):
            return self._slot(op.inputs[0])
        inputs = [self._slot(x) for x in op.inputs]
        stages = [self._stages[i] for i in inputs]
        if set(stages) - {Stage.ONCE} == {Stage.AHEAD} and (for_rows := kernel_for_rows(op)):
            if op.type not in ELEMENTWISE and not any(stages[1:]):
                return self._add(Stage.AHEAD, for_rows, inputs)
            if op.type in ELEMENTWISE and _fits_ahead(op, stages):
                pairs = zip(inputs, op.inputs, strict=True)
                return self._add(Stage.AHEAD, for_rows, [self._align(*x, tensor) for x in pairs])
        inputs = [self._for_one_call(i) for i in inputs]
        stage = max(self._stages[i] for i in inputs)
        if op.type in ELEMENTWISE and stage == Stage.CALL:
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

    def _align(self, slot: int, tensor: tf.Tensor, result: tf.Tensor) -> int:
        """Give it as many axes as the result, so that broadcasting leaves the rows in front."""
        missing = result.shape.rank - tensor.shape.rank
        if self._stages[slot] != Stage.AHEAD or not missing:
            return slot
        shape = -1, *[1] * missing, *tensor.shape
        return self._add(Stage.AHEAD, operator.methodcaller("reshape", shape), [slot])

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
        self.graph = graph
        self._values = list(graph.values)
        self._rows: np.ndarray | None = None
        self._run = graph.run[Stage.CALL]
        self._build = graph.structure.unflatten

    def bind(self, variables: Mapping[str, np.ndarray]) -> None:
        for path, slot in self.graph.variables.items():
            self._values[slot] = variables[path]
        self.graph.run[Stage.BIND](self._values)

    def look_ahead(self, rows: np.ndarray) -> None:
        """Give the last argument for many calls. Each then passes the number of its row instead."""
        if rows is not self._rows:
            self._values[self.graph.rows] = rows
            self.graph.run[Stage.AHEAD](self._values)
            self._rows = rows  # last, in case of an interrupt

    def __call__(self, *arguments: Nest) -> Nest:
        graph, values = self.graph, self._values
        values[graph.arguments] = arguments
        self._run(values)
        return self._build([values[slot] for slot in graph.results])
