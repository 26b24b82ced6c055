"""Takes the constants out of a traced graph, so that it can be run with other values.

The code is traced with its plain Python values, so it means just what it always did. If two traces
have the same `structure`, they differ in nothing but their `constants`, and one compiled program
serves both.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from rlnb.backend.compiler.canonical import canonical_library
from rlnb.backend.frameworks import Nest, Tensor, tf

# The inputs that XLA is known to take at run time. It may need any other as it compiles, as it
# does a shape or an axis.
_ANY_INPUT = """
    Abs Add AddN AddV2 Atan Atan2 BatchMatMulV2 Cast Ceil ClipByValue Cos Div DivNoNan Einsum Equal
    Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity Less LessEqual Log Log1p
    LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul Maximum Minimum Mul Neg NotEqual OnesLike Pack
    Pow RealDiv Reciprocal Relu Round Rsqrt Select SelectV2 Sigmoid Sign Sin Softmax Softplus Sqrt
    Square SquaredDifference Sub Tan Tanh TensorScatterAdd TensorScatterUpdate Unpack ZerosLike
"""
_FIRST_INPUT = """
    All Any ArgMax ArgMin BroadcastTo Cumsum ExpandDims Max Mean Min Prod Reshape Slice Squeeze
    StridedSlice Sum Tile Transpose
"""
_AT_RUN_TIME = {
    **dict.fromkeys(_ANY_INPUT.split(), slice(None)),
    **dict.fromkeys(_FIRST_INPUT.split(), slice(1)),
    **dict.fromkeys(["ConcatV2", "GatherV2"], slice(-1)),  # the last is the axis
    "Fill": slice(1, None),
    "GatherNd": slice(None),
    "OneHot": slice(2, None),
}
_FROM_SHAPES = "Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"


class CannotLift(Exception):
    """The graph does more than compute its results from its arguments."""


class Lifted:
    """`function`, traced for arguments of these specs, with its constants as further arguments."""

    def __init__(self, function: Callable[..., Nest], *specs: Nest) -> None:
        concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
        graph = concrete.graph
        if any(op.op_def.is_stateful for op in graph.get_operations()):
            raise CannotLift
        lifted = _liftable(graph)
        # A tensor that was made beforehand is an input of the graph already.
        captured = [x.numpy() for x in concrete.captured_inputs]
        written = [tf.make_ndarray(op.get_attr("value")) for op in lifted]
        self.constants: list[np.ndarray] = captured + written
        self.results = tf.nest.map_structure(_spec, concrete.structured_outputs)

        inputs = [*graph.inputs, *(op.outputs[0] for op in lifted)]
        self._inputs = [x.name for x in inputs]
        self._outputs = [x.name for x in graph.outputs]
        self._graph = _without(graph, {x.op.name for x in inputs})
        library = canonical_library(concrete, blank={op.name for op in lifted})
        shapes = [*map(_spec, inputs)], self.results
        self.structure = hashlib.blake2b(library + repr(shapes).encode()).hexdigest()

    def __call__(self, constants: Sequence[Tensor], *arguments: Nest) -> Nest:
        """Add its operations to the graph that is being traced."""
        given = map(tf.identity, [*tf.nest.flatten(arguments), *constants])  # into this graph
        inputs = dict(zip(self._inputs, given, strict=True))
        outputs = tf.graph_util.import_graph_def(self._graph, inputs, self._outputs)
        for output, spec in zip(outputs, tf.nest.flatten(self.results), strict=True):
            output.set_shape(spec.shape)
        return tf.nest.pack_sequence_as(self.results, outputs)


def _spec(x: Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(x.shape, x.dtype)


def _liftable(graph: tf.Graph) -> list[tf.Operation]:
    """The constants that hold numbers, and from which nothing is worked out that XLA must know."""
    operations = graph.get_operations()  # each comes after those that it reads
    varying = {x.op for x in graph.inputs}
    for op in operations:
        if op.type not in _FROM_SHAPES and any(x.op in varying for x in op.inputs):
            varying.add(op)

    needed: set[tf.Operation] = set()
    for op in reversed(operations):
        places = range(len(op.inputs))
        free = () if op in needed else places[_AT_RUN_TIME.get(op.type, slice(0))]
        if op.type == "Pow" and np.all(tf.get_static_value(op.inputs[1]) == 2):
            free = free[:1]  # a square is much quicker than a power
        needed |= {op.inputs[i].op for i in places if i not in free} - varying
    constants = [op for op in operations if op.type == "Const" and op not in needed]
    return [op for op in constants if _holds_numbers(op.outputs[0].dtype)]


def _holds_numbers(dtype: tf.DType) -> bool:
    """`Random` alone works in uint64, and its constants never change."""
    return (dtype.is_floating or dtype.is_integer or dtype.is_bool) and dtype != tf.uint64


def _without(graph: tf.Graph, names: set[str]) -> tf.compat.v1.GraphDef:
    """Its definition, with a zero for each of these operations, whose readers get other inputs."""
    definition = graph.as_graph_def()
    for node in definition.node:
        if node.name in names:
            dtype = node.attr["dtype"].type
            node.op = "Const"
            node.ClearField("attr")
            node.attr["dtype"].type = node.attr["value"].tensor.dtype = dtype
    return definition
