"""`RLNB_CORES`: on a shared server, the most threads or workers of any one kind."""

import contextlib
import contextvars
import os
import sys
import warnings
from collections.abc import Iterator

import psutil

THREAD_POOLS = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"
_GPU_COMPILER = "xla_gpu_force_compilation_parallelism"
_is_one_of_many = contextvars.ContextVar("is_one_of_many", default=False)


def cap() -> int | None:
    text = os.getenv("RLNB_CORES", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"RLNB_CORES must be a whole number of at least 1; got {text!r}.")
    return int(text) if text else None


def usable_cores() -> int:
    """How many cores this process may run on, or `RLNB_CORES` if that is fewer."""
    return min(_own_cores(), cap() or _own_cores())


def _own_cores() -> int:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    return len(affinity()) if affinity else os.cpu_count() or 1


@contextlib.contextmanager
def one_of_many() -> Iterator[None]:
    """Marks a job that runs beside others, which have the other cores. It can be a decorator."""
    token = _is_one_of_many.set(True)
    try:
        yield
    finally:
        _is_one_of_many.reset(token)


def spare_cores() -> int:
    """How many processes this thread's job may keep busy, beside itself."""
    return 0 if _is_one_of_many.get() else usable_cores() - 1


def allowed(setting: str, count: int) -> int:
    """A setting's count of workers, cut down with a warning if it is over `RLNB_CORES`."""
    if (most := cap()) is None or count <= most:
        return count
    warnings.warn(f"{setting} is {count}, but RLNB_CORES allows only {most}.", stacklevel=2)
    return most


def limit_threads() -> None:
    """Set the sizes of TensorFlow's thread pools, before it computes, unless the user has."""
    if most := cap():
        for pool in THREAD_POOLS:
            os.environ.setdefault(pool, str(most))
        if is_capped() and _GPU_COMPILER not in (flags := os.getenv("XLA_FLAGS", "")):
            os.environ["XLA_FLAGS"] = f"{flags} --{_GPU_COMPILER}={most}".strip()


def is_capped() -> bool:
    return usable_cores() < _own_cores()


@contextlib.contextmanager
def seeing_only_usable_cores() -> Iterator[None]:
    """For starting a pool that takes a thread for each core that it sees. Only Linux has a way."""
    if sys.platform != "linux":
        yield
        return
    cores = os.sched_getaffinity(0)
    process = psutil.Process()
    before = {thread.id for thread in process.threads()}
    os.sched_setaffinity(0, sorted(cores)[: usable_cores()])
    try:
        yield
    finally:
        # New threads inherit the restriction, which would crowd a whole class onto the same cores.
        for thread in {0} | {thread.id for thread in process.threads()} - before:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)
