"""Takes out of a traced function the operations whose results nothing uses.

TensorFlow 2.21 refuses a function with an operation that XLA lacks, even if it would never run.
A task has such operations if its `info` holds text, which no compiled program reads.
"""

from rlnb.backend.compiler import internals
from rlnb.backend.frameworks import tf


def pruned(library: bytes) -> bytes:
    """A `canonical_library`, with only what its functions need for their results and effects."""
    definition = tf.compat.v1.GraphDef.FromString(library)
    for function in definition.library.function:
        nodes = function.node_def
        effects = [node.name for node in nodes if not internals.is_pure(node.op)]
        wanted = [*function.ret.values(), *function.control_ret.values(), *effects]
        needed = _reached(wanted, {node.name: list(node.input) for node in nodes})
        for i in reversed(range(len(nodes))):
            if nodes[i].name not in needed:
                del nodes[i]
    return definition.SerializeToString(deterministic=True)


def _reached(sources: list[str], inputs: dict[str, list[str]]) -> set[str]:
    """The names of the nodes that these sources are worked out from, their own included."""
    found: set[str] = set()
    waiting = list(sources)
    while waiting:
        name = waiting.pop().lstrip("^").partition(":")[0]  # it is "node:port" or "^node"
        if name not in found:
            found.add(name)
            waiting += inputs.get(name, [])  # an argument has none
    return found
