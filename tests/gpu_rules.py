"""Finds what would fail on a GPU, or fall back on the host, in a program's graph.

TensorFlow's build for Linux lists its GPU kernels, and XLA's, whether or not there is a card.
"""

import collections
import functools

from tensorflow.python.framework import kernels, op_def_registry

from rlnb.backend.frameworks import tf

CALLS_PYTHON = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
LOST_IN_XLA = {"Assert", "PrintV2"}  # which it drops in silence
LOOPS = {"While", "StatelessWhile"}


@functools.cache
def _registry():
    """Each operation's kernels, by "GPU" or "XLA" and its name."""
    with tf.device("CPU:0"):  # XLA lists its kernels once it has been used
        tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.zeros([]))
    kinds = {"GPU": "GPU", "DEFAULT": "GPU", "XLA_GPU_JIT": "XLA"}
    found = collections.defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type in kinds:
            found[kinds[kernel.device_type], kernel.op].append(kernel)
    return found


def _dtypes(node):
    """Its dtypes, by the name of the attribute. A graph may leave out those that are defaults."""
    found = {}
    for declared in op_def_registry.get(node.op).attr:
        value = node.attr.get(declared.name, declared.default_value)
        if declared.type in ("type", "list(type)"):
            found[declared.name] = {value.type} if declared.type == "type" else {*value.list.type}
    return found


def has_kernel(kind, op, dtypes):
    def suits(kernel):
        allowed = {x.name: set(x.allowed_values.list.type) for x in kernel.constraint}
        return all(dtypes[name] <= allowed[name] for name in allowed.keys() & dtypes.keys())

    return any(map(suits, _registry()[kind, op]))


def _nodes(library):
    """Each operation that the library's last function may run, and whether it is in a loop."""
    functions = tf.compat.v1.GraphDef.FromString(library).library.function
    by_name = {function.signature.name: function for function in functions}
    waiting, seen = [(functions[-1].signature.name, False)], set()
    while waiting:
        name, in_loop = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        for node in by_name[name].node_def:
            if node.op in by_name:
                waiting.append((node.op, in_loop))
                continue
            yield node, in_loop
            for value in node.attr.values():
                for called in [value.func] if value.HasField("func") else value.list.func:
                    waiting.append((called.name, in_loop or node.op in LOOPS))


def _uses_a_variable(node):
    resource = tf.resource.as_datatype_enum
    return any(x.type == resource for x in op_def_registry.get(node.op).input_arg)


def faults_in_graph(library, device, xla):
    """Without `xla` it is a plain graph, which is there to call Python, and may do so."""
    for node, in_loop in _nodes(library):
        dtypes = _dtypes(node)
        names = sorted({tf.as_dtype(x).name for each in dtypes.values() for x in each})
        what = f"{node.op} of {', '.join(names)}" if names else node.op
        if node.op in CALLS_PYTHON and not xla:
            continue
        on_gpu = has_kernel("GPU", node.op, dtypes)
        if node.device and not node.device.endswith(device):
            yield f"{what} is pinned to {node.device}"
        if node.op.startswith("Random") or (xla and node.op in LOST_IN_XLA):
            yield f"{what} does not do under XLA what it does in TensorFlow"
        if xla and not has_kernel("XLA", node.op, dtypes):
            yield f"XLA cannot compile {what} for a GPU"
        if _uses_a_variable(node) and not on_gpu:  # with eager=True, any program runs without XLA
            yield f"{what} has no GPU kernel, and cannot leave its variable's device"
        elif not (xla or on_gpu):
            where = "in each pass of a loop" if in_loop else "in each call"
            yield f"{what} has no GPU kernel, so its data goes to the host and back {where}"


def faults_in_state(variables, captured, device):
    """`captured` are the tensors that the graph holds on to, besides those that it is passed."""
    for path, variable in variables.items():
        dtypes = {"dtype": {variable.dtype.as_datatype_enum}}
        if not all(has_kernel("GPU", op, dtypes) for op in ("VarHandleOp", "AssignVariableOp")):
            yield f"{path} would stay on the host, as it is {variable.dtype.name}"
        if not variable.device.endswith(device):
            yield f"{path} is on another device, and is copied over for each call"
    for tensor in captured:
        if not tensor.device.endswith(device):
            yield f"a {tensor.dtype.name} tensor on another device is copied over for each call"
