"""Writes a traced function so that the same computation always gives the same bytes.

TensorFlow puts counters into the names of functions and operations, so they depend on what else has
been traced. Here operations are numbered in order, and a function is named by a hash of its body.
"""

import copy
import hashlib
from collections.abc import Collection
from typing import Any

from rlnb.backend.frameworks import tf

_LABELS = (  # attributes that hold a name, and play no part in running
    "_gradient_op_type",
    "_user_specified_name",
    "forward_function_name",
    "backward_function_name",
)


def canonical_library(concrete: Any, blank: Collection[str] = ()) -> bytes:
    """A `GraphDef` whose library has the function last, and before it all those that it calls.

    The function's own constants that are named in `blank` are written without their values.
    """
    given = {f.signature.name: f for f in concrete.graph.as_graph_def().library.function}
    result = tf.compat.v1.GraphDef()
    names: dict[str, str] = {}  # each function's new one, by its old one

    def add(original: Any, blank: Collection[str] = ()) -> str:
        if (old := original.signature.name) not in names:
            function = copy.deepcopy(original)
            for node in function.node_def:
                if node.name in blank:
                    del node.attr["value"]
                node.op = add(given[node.op]) if node.op in given else node.op
                for _, value in sorted(node.attr.items()):
                    for called in [value.func] if value.HasField("func") else value.list.func:
                        called.name = add(given[called.name])
            _number_the_parts(function)
            body = function.SerializeToString(deterministic=True)
            function.signature.name = f"rlnb_{hashlib.blake2b(body, digest_size=16).hexdigest()}"
            if function.signature.name not in names.values():
                result.library.function.append(function)
            names[old] = function.signature.name
        return names[old]

    add(concrete.function_def, blank)
    return result.SerializeToString(deterministic=True)


def _number_the_parts(function: Any) -> None:
    signature = function.signature
    signature.name = ""
    names = {}
    for i, part in enumerate([*signature.input_arg, *function.node_def]):
        names[part.name] = f"n{i:06}"
        part.name = names[part.name]

    def renamed(source: str) -> str:
        name, colon, port = source.lstrip("^").partition(":")
        mark = "^" if source.startswith("^") else ""  # of an input that only fixes the order
        return mark + names[name] + colon + port

    for node in function.node_def:
        data = [renamed(x) for x in node.input if not x.startswith("^")]
        node.input[:] = data + sorted(renamed(x) for x in node.input if x.startswith("^"))
        node.ClearField("experimental_debug_info")
    for part in function, *function.node_def, *function.arg_attr.values():
        for label in _LABELS:
            if label in part.attr:
                del part.attr[label]

    results = {f"r{i}": renamed(function.ret[x.name]) for i, x in enumerate(signature.output_arg)}
    for output, name in zip(signature.output_arg, results, strict=True):
        output.name = name
    effects = sorted(map(renamed, function.control_ret.values()))
    signature.control_output[:] = effects
    function.ret.clear()
    function.ret.update(results)
    function.control_ret.clear()
    function.control_ret.update({name: name for name in effects})
