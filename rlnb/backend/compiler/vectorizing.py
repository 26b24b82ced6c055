"""Runs code that was written for one set of variables on many sets at once.

`tf.vectorized_map` gives each operation one more axis, but it cannot handle variables. So the code
is traced, and its graph is made again with a tensor in the place of each variable.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optree import tree_structure

from rlnb.backend.compiler import internals
from rlnb.backend.frameworks import Nest, Tensor, tf


class _Cell:
    """What stands for a variable's handle."""

    def __init__(self, value: Tensor) -> None:
        self.value = value


def vectorized(
    function: Callable[[], Nest],
    variables: Mapping[str, tf.Variable],
    own: Mapping[str, Tensor],
    shared: Mapping[str, Tensor],
) -> tuple[dict[str, Tensor], Nest]:
    """Call the function once for each row of `own`, and give the variables' values and the results.

    `own` and `shared` hold values for the variables, by name. What is returned has a row for each
    call. The variables themselves do not change.
    """
    traced = tf.function(function, autograph=False).get_concrete_function()
    names = {id(variable.handle): name for name, variable in variables.items()}

    def for_one(values: dict[str, Tensor]) -> Nest:
        cells = {name: _Cell(tf.identity(x)) for name, x in {**values, **shared}.items()}
        inputs = [cells[names[id(x)]] if id(x) in names else x for x in traced.captured_inputs]
        results = _run(traced.graph, inputs)
        return {name: cell.value for name, cell in cells.items()}, results

    values, results = tf.vectorized_map(for_one, dict(own), fallback_to_while_loop=False)
    return values, tree_structure(traced.structured_outputs).unflatten(results)


def _run(graph: tf.Graph, inputs: Sequence[Any]) -> list[Any]:
    """Make the graph's operations again, in the order in which the code made them."""
    known = {x.name: value for x, value in zip(graph.inputs, inputs, strict=True)}
    for op in graph.get_operations():
        if op.type not in ("Placeholder", "NoOp"):
            results = _RULES.get(op.type, _copy)(op, *(known[x.name] for x in op.inputs))
            results = results if isinstance(results, list | tuple) else [results]
            known |= {x.name: value for x, value in zip(op.outputs, results, strict=False)}
    return [known[x.name] for x in graph.outputs]


def _copy(op: tf.Operation, *inputs: Any) -> list[Tensor]:
    if op.op_def.is_stateful or any(isinstance(x, _Cell) for x in inputs):
        raise NotImplementedError(f"The operation {op.type} cannot be vectorised.")
    types = [x.dtype for x in op.outputs]
    graph = tf.compat.v1.get_default_graph()
    made = graph.create_op(op.type, list(inputs), types, attrs=dict(op.node_def.attr)).outputs
    for new, old in zip(made, op.outputs, strict=True):
        new.set_shape(old.shape)
    return list(made)


def _if(op: tf.Operation, condition: Tensor, *inputs: Any) -> list[Tensor]:
    """Each row may take either branch of an `If`, so both are computed."""
    cells = [x for x in inputs if isinstance(x, _Cell)]
    branches = []
    before = [cell.value for cell in cells]
    for name in "then_branch", "else_branch":
        results = _run(internals.graph_called(op, name), inputs)
        branches.append([*(cell.value for cell in cells), *results])
        _fill(cells, before)
    chosen = [a if a is b else tf.where(condition, a, b) for a, b in zip(*branches, strict=True)]
    _fill(cells, chosen)
    return chosen[len(cells) :]


def _while(op: tf.Operation, *inputs: Any) -> list[Any]:
    def read(items: Sequence[Any]) -> list[Tensor]:
        return [x.value if isinstance(x, _Cell) else x for x in items]

    def call(name: str, values: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(inputs, values, strict=True)
        items = [_Cell(x) if isinstance(like, _Cell) else x for like, x in pairs]
        return read(_run(internals.graph_called(op, name), items))

    ends = tf.while_loop(lambda *x: call("cond", x)[0], lambda *x: call("body", x), read(inputs))
    for item, end in zip(inputs, ends, strict=True):
        if isinstance(item, _Cell):
            item.value = end
    return [x if isinstance(x, _Cell) else end for x, end in zip(inputs, ends, strict=True)]


def _fill(cells: Sequence[_Cell], values: Sequence[Tensor]) -> None:
    for cell, value in zip(cells, values, strict=False):
        cell.value = value


def _assigning(new: Callable[..., Tensor]) -> Callable[..., None]:
    return lambda op, cell, *given: _fill([cell], [new(cell.value, *given)])


def _scattered(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """`tf.scatter_nd`, which `vectorized_map` does not know."""
    axes = list(shape)[: indices.shape[-1]]
    strides = [math.prod(axes[i + 1 :]) for i in range(len(axes))]
    places = tf.reduce_sum(indices * strides, -1)
    return tf.reshape(tf.math.unsorted_segment_sum(updates, places, math.prod(axes)), shape)


def _updated(old: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return tf.tensor_scatter_nd_update(old, tf.cast(indices, tf.int32), updates)


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Identity", "XlaOptimizationBarrier"], lambda op, *same: same),
    **dict.fromkeys(["If", "StatelessIf"], _if),
    **dict.fromkeys(["While", "StatelessWhile"], _while),
    **dict.fromkeys(
        ["PartitionedCall", "StatefulPartitionedCall"],
        lambda op, *inputs: _run(internals.graph_called(op, "f"), inputs),
    ),
    "ScatterNd": lambda op, where, what, _: _scattered(where, what, op.outputs[0].shape),
    "ReadVariableOp": lambda op, cell: cell.value,
    "VariableShape": lambda op, cell: tf.constant(cell.value.shape, op.outputs[0].dtype),
    "ResourceGather": lambda op, cell, rows: tf.gather(cell.value, rows),
    "AssignVariableOp": _assigning(lambda old, new: new),
    "AssignAddVariableOp": _assigning(tf.add),
    "AssignSubVariableOp": _assigning(tf.subtract),
    "ResourceScatterAdd": _assigning(lambda x, i, y: x + _scattered(i[..., None], y, x.shape)),
    "ResourceScatterSub": _assigning(lambda x, i, y: x - _scattered(i[..., None], y, x.shape)),
    "ResourceScatterNdAdd": _assigning(lambda x, i, y: x + _scattered(i, y, x.shape)),
    "ResourceScatterUpdate": _assigning(lambda x, i, y: _updated(x, i[..., None], y)),
    "ResourceScatterNdUpdate": _assigning(_updated),
}
