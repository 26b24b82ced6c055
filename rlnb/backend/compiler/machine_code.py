"""Keeps what XLA has compiled in the cache, under a hash of the graph and of the machine.

XLA is given a folder in RAM to look in and to write to, and its files are carried between that
and the cache. On a real disk, it would fail the whole call for a damaged file or a lack of room.
"""

import functools
import hashlib
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

from rlnb.backend import cache
from rlnb.backend.cores import usable_cores
from rlnb.backend.frameworks import XLA_FOLDER, tf

_FLAGS = re.compile(r"(TF|XLA|ONEDNN|DNNL|NVIDIA|CUDA)_(?!CPP_|VISIBLE_)")
_compiled: set[str] = set()  # the keys of what XLA holds in this process


def ensure(
    library: bytes, variables: list[tf.Variable], device: str, run: Callable[[], object]
) -> None:
    """Have the library's function compiled for these variables. If need be, `run` runs it once."""
    shapes = [list(v.shape) for v in variables]  # which the graph may not show
    key = cache.digest([hashlib.blake2b(library).digest(), shapes, machine(device)])
    if key in _compiled:
        return
    _take_files()  # left by compiling of the user's own
    files = cache.read(key) or {}
    for name, content in files.items():
        with tf.io.gfile.GFile(name, "wb") as file:
            file.write(content)
    try:
        run()
    finally:
        found = _take_files()
    _compiled.add(key)
    if new := {name: found[name] for name in found.keys() - files.keys()}:
        cache.write(key, new)


def _take_files() -> dict[str, bytes]:
    files = {}
    for name in tf.io.gfile.glob(f"{XLA_FOLDER}/*.pb"):
        with tf.io.gfile.GFile(name, "rb") as file:
            files[name] = file.read()
        tf.io.gfile.remove(name)
    return files


def machine(device: str) -> list[object]:
    """All but the graph that machine code depends on. The number of threads changes rounding."""
    config, gpus = tf.config, tf.config.list_physical_devices("GPU")
    return [
        (tf.__version__, tf.version.GIT_VERSION, device, _processor(), usable_cores()),
        [config.experimental.get_device_details(gpu) for gpu in gpus],
        sorted(item for item in os.environ.items() if _FLAGS.match(item[0])),
        config.threading.get_intra_op_parallelism_threads(),
        config.experimental.tensor_float_32_execution_enabled(),
    ]


@functools.cache
def _processor() -> object:
    """Its make and its instructions, or where those are not listed, this very machine."""
    try:
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    except OSError:
        return tuple(platform.uname())
    wanted = "vendor_id", "cpu family", "model", "flags", "Features", "CPU "
    return platform.machine(), platform.libc_ver(), [x for x in lines if x.startswith(wanted)]
