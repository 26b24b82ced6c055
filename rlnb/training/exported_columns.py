"""Puts a table's columns round an exported policy, which then goes from raw values to labels.

Each column is an input or an output under its own name. An input is text or float64.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.backend.frameworks import Tensor, keras
from rlnb.memory.tables.columns import Columns
from rlnb.memory.tables.fields import Category, Field, Quantity
from rlnb.models.defaults import model_of

ops, layers = keras.ops, keras.layers
_INSIDE = "policy/"  # before each name in an ONNX graph that is not an input's or an output's


def _parts(columns: Columns) -> dict[str, list[Field]]:
    """The columns that make each of the policy's own inputs, by its name."""
    parts = columns.parts()
    return {f"observation_{k}" if len(parts) > 1 else "observation": x for k, x in parts.items()}


def _check_names(columns: Columns, others: Iterable[str]) -> None:
    names = [*map(str, columns.observation_names + columns.action_names), *others]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"The file would have two values called {name!r}: rename the column.")


def _is_text(field: Field) -> bool:
    """Whether it has labels that are given as text: also numbers, if float64 cannot hold them."""
    labels = field.labels if isinstance(field, Category) else ()
    return any(isinstance(x, str) or float(x) != x for x in labels)


def _labels(field: Category) -> np.ndarray:
    if _is_text(field):
        return np.array([*map(str, field.labels)], object)
    return np.array(field.labels)


def _places(columns: Columns) -> list[np.ndarray]:
    """For each of the action's columns: its label's place by action, or its places in a Box."""
    if columns.choices:
        return [*np.array(columns.choices).T]
    ends = np.cumsum([field.size for field in columns.action])
    pieces = zip(columns.action, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
    return [places.reshape(field.shape) for field, places in pieces]


# ---- Keras ----


def keras_with_columns(policy: keras.Model, columns: Columns) -> keras.Model:
    """It takes a dict of columns, and gives a dict."""
    parts, inputs, given = _parts(columns), {}, {}
    for x in policy.inputs:
        if x.name not in parts:
            inputs[x.name] = given[x.name] = keras.Input(x.shape[1:], dtype=x.dtype, name=x.name)
    carried = policy.output.keys() - {"action"} if isinstance(policy.output, dict) else ()
    _check_names(columns, [*inputs, *carried])
    for field in columns.observation:
        dtype = "string" if _is_text(field) else "float64"
        name = str(field.name)
        inputs[name] = keras.Input(field.shape, dtype=dtype, name=name.replace("/", "\\"))
    for x in policy.inputs:
        if x.name in parts:
            pieces = [_keras_encoded(field, inputs[str(field.name)]) for field in parts[x.name]]
            joined = ops.cast(ops.concatenate(pieces, axis=1), x.dtype)
            given[x.name] = ops.reshape(joined, (-1, *x.shape[1:]))

    results = policy(tree_map(lambda x: given[x.name], policy.input))
    outputs = dict(results) if isinstance(results, dict) else {"action": results}
    action = outputs.pop("action")
    for field, places in zip(columns.action, _places(columns), strict=True):
        outputs[str(field.name)] = _keras_decoded(field, places, action)
    return model_of(inputs, outputs, "policy_with_columns")


def _keras_encoded(field: Field, column: Tensor) -> Tensor:
    """[batch, number]. A lookup with no index for unknown values raises an error for them."""
    if isinstance(field, Quantity):
        return ops.reshape((column - field.shift) / field.scale, (-1, field.size))
    column = ops.expand_dims(column, 1)
    if _is_text(field):
        return layers.StringLookup(num_oov_indices=0, vocabulary=[*_labels(field)])(column)
    is_label = ops.equal(column, _labels(field).astype(float))
    numbers = np.arange(1, len(field.labels) + 1)  # so that 0 means none of them
    number = ops.sum(ops.cast(is_label, "int64") * numbers, axis=1, keepdims=True)
    return layers.IntegerLookup(num_oov_indices=0, vocabulary=numbers.tolist())(number)


def _keras_decoded(field: Field, places: np.ndarray, action: Tensor) -> Tensor:
    if isinstance(field, Quantity):
        flat = ops.reshape(action, (-1, int(np.prod(action.shape[1:]))))
        amount = ops.take(flat, places, axis=1)
        return ops.cast(ops.round(amount), "int64") if field.is_whole else amount
    if not _is_text(field):
        return ops.take(_labels(field)[places], action)
    lookup = layers.StringLookup(num_oov_indices=0, vocabulary=[*_labels(field)], invert=True)
    return lookup(ops.take(places, action))


# ---- ONNX ----


def onnx_with_columns(contents: bytes, columns: Columns) -> bytes:
    """From the file of the policy alone."""
    import onnx

    model = onnx.compose.add_prefix(onnx.load_from_string(contents), _INSIDE)
    graph, parts = model.graph, _parts(columns)
    before, after = _Nodes("in"), _Nodes("out")
    inputs = [before.declare(x.name, x.shape, _onnx_type(x)) for x in columns.observation]
    outputs = []
    for field, places in zip(columns.action, _places(columns), strict=True):
        outputs.append(_onnx_decoded(after, field, places))

    for value in graph.input:
        name, tensor = value.name.removeprefix(_INSIDE), value.type.tensor_type
        if name in parts:
            pieces = [_onnx_encoded(before, field) for field in parts[name]]
            joined = before.add("Cast", before.add("Concat", *pieces, axis=1), to=tensor.elem_type)
            shape = np.array([-1, *(size.dim_value for size in tensor.shape.dim[1:])])
            before.add("Reshape", joined, shape, output=value.name)
        else:
            before.add("Identity", name, output=value.name)
            inputs.append(onnx.helper.make_value_info(name, value.type))
    for value in graph.output:
        if (name := value.name.removeprefix(_INSIDE)) != "action":
            after.add("Identity", value.name, output=name)
            outputs.append(onnx.helper.make_value_info(name, value.type))
    others = inputs[len(columns.observation) :] + outputs[len(columns.action) :]
    _check_names(columns, [value.name for value in others])

    nodes = [*before.nodes, *graph.node, *after.nodes]
    graph.CopyFrom(onnx.helper.make_graph(nodes, "policy", inputs, outputs, graph.initializer))
    if "ai.onnx.ml" not in [opset.domain for opset in model.opset_import]:
        model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 2))
    return model.SerializeToString()


class _Nodes:
    """Some nodes of an ONNX graph. A value is known by its name, and an array is a constant."""

    def __init__(self, prefix: str) -> None:
        import onnx

        self.nodes: list[onnx.NodeProto] = []
        self._onnx, self._prefix = onnx, f"{_INSIDE}{prefix}/"

    def add(self, kind: str, *inputs: str | np.ndarray, output: str = "", **options: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(self._onnx.helper.make_node(kind, names, [output], **options))
        return output

    def cast(self, value: str, dtype: type) -> str:
        return self.add("Cast", value, to=self._type(dtype))

    def declare(self, name: str | int, shape: Sequence[int], dtype: Any) -> Any:
        """An input or an output of the graph."""
        helper = self._onnx.helper
        return helper.make_tensor_value_info(str(name), self._type(dtype), ["batch", *shape])

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _constant(self, array: np.ndarray) -> str:
        return self.add("Constant", value=self._onnx.numpy_helper.from_array(array))


def _onnx_type(field: Field) -> type:
    return object if _is_text(field) else np.float64


def _onnx_encoded(nodes: _Nodes, field: Field) -> str:
    """[batch, number]"""
    column = nodes.add("Reshape", str(field.name), np.array([-1, field.size]))
    if isinstance(field, Quantity):
        return nodes.add(
            "Div", nodes.add("Sub", column, np.array(field.shift)), np.array(field.scale)
        )
    count = len(field.labels)
    if _is_text(field):
        place = nodes.add(
            "LabelEncoder",
            column,
            domain="ai.onnx.ml",
            keys_strings=[*_labels(field)],
            values_int64s=[*range(count)],
            default_int64=count,
        )
    else:
        is_label = nodes.cast(nodes.add("Equal", column, _labels(field).astype(float)), np.int64)
        # count − place for the label that matches, and 0 if none does
        from_end = nodes.add("Mul", is_label, count - np.arange(count))
        place = nodes.add("Sub", np.array(count), nodes.add("ReduceSum", from_end, np.array([1])))
    # An unknown value's place is past the end. So this fails, and the error has the node's name.
    return nodes.add("Gather", np.arange(count), place, name=f"unknown value in {field.name}")


def _onnx_decoded(nodes: _Nodes, field: Field, places: np.ndarray) -> Any:
    name, action = str(field.name), f"{_INSIDE}action"
    if isinstance(field, Category):
        nodes.add("Gather", _labels(field)[places], action, output=name)
        return nodes.declare(name, (), _labels(field).dtype)
    amount = nodes.add("Gather", nodes.add("Flatten", action), places, axis=1)
    if field.is_whole:
        amount = nodes.cast(nodes.add("Round", amount), np.int64)
    nodes.add("Identity", amount, output=name)
    return nodes.declare(name, field.shape, np.int64 if field.is_whole else np.float32)
