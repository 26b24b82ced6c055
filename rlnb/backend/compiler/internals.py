"""All use of TensorFlow's private modules. If a release moves one, rlnb takes the public way."""

import contextlib
import types
import warnings
from collections.abc import Callable
from typing import Any

from rlnb.backend.frameworks import Tensor, tf

try:
    from tensorflow.compiler.tf2xla.python.xla import optimization_barrier
    from tensorflow.python.eager.context import Context, context, executor_scope
    from tensorflow.python.eager.execute import quick_execute
    from tensorflow.python.eager.executor import new_executor
    from tensorflow.python.framework import op_def_registry
    from tensorflow.python.framework.ops import EagerTensor
    from tensorflow.python.ops.control_flow_util_v2 import get_func_graph

    AVAILABLE = bool(
        EagerTensor._numpy and Context.add_function_def and Context.function_call_options
    )
except (ImportError, AttributeError):
    AVAILABLE = False

if not AVAILABLE:
    warnings.warn(
        f"TensorFlow {tf.__version__} lacks a private module that rlnb uses for speed. Training "
        "will be slower, and compiled programs are not kept on disk. Upgrading rlnb may mend that.",
        stacklevel=2,
    )


def barrier(*tensors: Tensor) -> list[Tensor]:
    """The same values, but XLA cannot move any work across them."""
    return optimization_barrier(*tensors) if AVAILABLE else list(tensors)


def is_pure(op_type: str) -> bool:
    """Whether this kind of operation is known to do nothing but compute its results."""
    definition = op_def_registry.get(op_type) if AVAILABLE else None
    return definition is not None and not definition.is_stateful


def dtype_held(tensor: Tensor) -> tf.DType | None:
    """The dtype of the variable whose handle this is, or None for any other tensor."""
    if tensor.dtype != tf.resource:
        return None
    held = getattr(tensor._handle_data, "shape_and_type", ())
    return tf.as_dtype(held[0].dtype) if held else None


def graph_called(op: tf.Operation, attribute: str) -> tf.Graph:
    """The graph of a function that the operation calls, such as a loop's body."""
    inputs = op.inputs[1:] if op.type.endswith("If") else op.inputs  # without the condition
    # A handle's own shape is [], which a scatter would take for the shape of its variable.
    shapes = [None if x.dtype == tf.resource else x.shape for x in inputs]
    return get_func_graph(op, shapes, op.get_attr(attribute).name)


def reader(variables: list[tf.Variable]) -> Callable[[], list[Tensor]]:
    """A function that gives the present values of these variables, all in one operation."""
    if not (AVAILABLE and variables and op_def_registry.get("_ReadVariablesOp")):
        return lambda: [v.read_value() for v in variables]
    handles = [v.handle for v in variables]
    options = "N", len(variables), "dtypes", [v.dtype.as_datatype_enum for v in variables]
    return lambda: quick_execute(b"_ReadVariablesOp", len(handles), handles, options, context())


class DirectCall:
    """Runs the last function of a library, in a fraction of the time that the public way takes.

    It runs on the device that is current when it is made, as entering a scope takes time too.
    """

    def __init__(self, library: bytes) -> None:
        functions = tf.compat.v1.GraphDef.FromString(library).library.function
        for function in functions:
            context().add_function_def(function)
        self._name = functions[-1].signature.name
        self._count = len(functions[-1].ret)  # of its results
        now = context()
        self._options = "config_proto", now.function_call_options.config_proto_serialized
        self._context = types.SimpleNamespace(  # all that `quick_execute` reads of one
            device_name=now.device_name,
            ensure_initialized=now.ensure_initialized,
            _handle=now._handle,
        )

    def __deepcopy__(self, memo: dict[int, object]) -> "DirectCall":
        """It never changes. And a copy of the context, once freed, would break every gradient."""
        return self

    def __call__(self, arrays: list[Any], tensors: list[Tensor]) -> list[Tensor]:
        """The arrays come first among its inputs."""
        inputs = [EagerTensor(x, self._context.device_name) for x in arrays] + tensors
        return quick_execute(self._name, self._count, inputs, self._options, self._context)


def as_arrays(tensors: list[Tensor]) -> list[Any]:
    """Their values, sooner than by `numpy()`."""
    return [x._numpy().copy() if AVAILABLE else x.numpy() for x in tensors]


class Background:
    """One of TensorFlow's own threads. A Python thread would wait for the interpreter's lock."""

    def __init__(self) -> None:
        self._executor = new_executor(enable_async=True) if AVAILABLE else None

    def taking_over(self) -> contextlib.AbstractContextManager[None]:
        """Inside, an operation is only started, and returns tensors that have no values yet."""
        return executor_scope(self._executor) if self._executor else contextlib.nullcontext()

    def wait(self) -> None:
        """Return when all that was started is done, or raise its error."""
        if self._executor:
            try:
                self._executor.wait()
            finally:
                self._executor.clear_error()
