"""`RLNB_CORES`: on a shared server, the most threads or workers of any one kind."""

import os
import warnings

import psutil

THREAD_POOLS = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"


def cap() -> int | None:
    text = os.getenv("RLNB_CORES", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"RLNB_CORES must be a whole number of at least 1; got {text!r}.")
    return int(text) if text else None


def usable_cores() -> int:
    """Those that this process may run on, or the cap if that is fewer."""
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    cores = len(affinity()) if affinity else os.cpu_count() or 1
    return min(cores, cap() or cores)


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
