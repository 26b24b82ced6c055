"""`RLNB_CORES`: on a shared server, the most threads or workers of any one kind."""

import os
import warnings

import psutil

THREAD_POOLS = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"
_COMPILER_FLAGS = "xla_cpu_parallel_codegen_split_count", "xla_gpu_force_compilation_parallelism"


def cap() -> int | None:
    text = os.getenv("RLNB_CORES", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"RLNB_CORES must be a whole number of at least 1; got {text!r}.")
    return int(text) if text else None


def usable_cores() -> int:
    """Those that this process may run on, or the cap if that is fewer."""
    return min(_own_cores(), cap() or _own_cores())


def _own_cores() -> int:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    return len(affinity()) if affinity else os.cpu_count() or 1


def allowed(setting: str, count: int) -> int:
    """The count, or with a warning the cap."""
    if (most := cap()) is None or count <= most:
        return count
    warnings.warn(f"{setting} is {count}, but RLNB_CORES allows only {most}.", stacklevel=2)
    return most


def limit_threads() -> None:
    """TensorFlow reads these when it first computes. A value that the user has set stands."""
    if most := cap():
        for pool in THREAD_POOLS:
            os.environ.setdefault(pool, str(most))
    if most and most < _own_cores():
        # XLA compiles either on a thread for each core, or on one. It has nothing in between.
        flags = os.getenv("XLA_FLAGS", "")
        ours = [f"--{name}=1" for name in _COMPILER_FLAGS if name not in flags]
        os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()
