"""Loads TensorFlow and Keras quietly. Import them from here."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, TypeAlias

from rlnb.backend import cache
from rlnb.backend.cores import limit_threads

Tensor: TypeAlias = Any  # TensorFlow ships no type information
Nest: TypeAlias = Any  # a tensor or an array, or tuples and dicts of them


@contextlib.contextmanager
def _hidden_stderr() -> Iterator[None]:
    """Hide what C++ code prints before its log level applies; show it if the block fails."""
    with tempfile.TemporaryFile() as captured:
        real = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            yield
        except Exception:
            captured.seek(0)
            os.write(real, captured.read())
            raise
        finally:
            os.dup2(real, 2)
            os.close(real)


@contextlib.contextmanager
def _one_garbage_collection() -> Iterator[None]:
    """Python would otherwise search a large import's objects many times, for about a second."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.collect()
            gc.enable()


# Level 3 asks for silence, and worker processes inherit it. With another, the user wants the logs.
_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3" and sys.__stderr__ is not None
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
limit_threads()

# See machine_code.py. TensorFlow reads this when it first computes. A folder of the user's stands.
XLA_FOLDER, _flag = "ram://rlnb", "--tf_xla_persistent_cache_directory="
if _flag not in (_flags := os.getenv("TF_XLA_FLAGS", "")) and cache.folder():
    # Not for a GPU: that is untested, and a program that XLA failed to store would not run at all.
    _only = "--tf_xla_persistent_cache_device_types=CPU,XLA_CPU_JIT"
    os.environ["TF_XLA_FLAGS"] = f"{_flags} {_flag}{XLA_FOLDER} {_only}".strip()

with _one_garbage_collection(), _hidden_stderr() if _quiet else contextlib.nullcontext():
    import keras
    import tensorflow as tf

    _gpus = tf.config.list_physical_devices("GPU")

LOADED_IN = os.getpid()  # in a fork of this process, TensorFlow hangs

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"rlnb needs Keras to run on TensorFlow, not {keras.backend.backend()}: "
        "set KERAS_BACKEND=tensorflow before Keras is imported."
    )

# Without growth, the first notebook takes all of a GPU's memory. TensorFlow refuses the change
# if the user has configured or used the GPUs already, and then their choice stands.
with contextlib.suppress(RuntimeError, ValueError):
    for _gpu in _gpus:
        tf.config.experimental.set_memory_growth(_gpu, True)


__all__ = ["LOADED_IN", "XLA_FOLDER", "Nest", "Tensor", "keras", "tf"]
