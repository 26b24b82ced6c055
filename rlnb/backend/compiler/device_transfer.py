"""XLA can use only the variables on its own device. One from elsewhere is stood in for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.backend.compiler.internals import DirectCall, dtype_held
from rlnb.backend.frameworks import Tensor, tf


def visiting(call: DirectCall, tensors: list[Tensor], device: str) -> Callable[[list[Any]], Any]:
    """The call on these tensors. Any variable from elsewhere is copied in, and back if written."""

    def read(handle: Tensor) -> np.ndarray:
        with tf.device(handle.device):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype_held(handle)).numpy()

    far = {i: x for i, x in enumerate(tensors) if not x.device.endswith(device) and dtype_held(x)}
    if not far:
        return lambda arrays: call(arrays, tensors)
    with tf.device(device):
        near = {i: tf.Variable(read(handle)) for i, handle in far.items()}
    tensors = [near[i].handle if i in near else x for i, x in enumerate(tensors)]

    def with_copies(arrays: list[Any]) -> Any:
        given = {i: read(handle) for i, handle in far.items()}
        for i, value in given.items():
            near[i].assign(value)
        results = call(arrays, tensors)
        for i, handle in far.items():
            if not np.array_equal(value := near[i].numpy(), given[i]):
                with tf.device(handle.device):
                    tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        return results

    return with_copies
