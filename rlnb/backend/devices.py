"""Chooses the device that an agent runs on, and says why a graphics card goes unused."""

import contextlib
import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

from rlnb.backend.cores import is_capped, seeing_only_usable_cores
from rlnb.backend.extras import install_command
from rlnb.backend.frameworks import tf

_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"  # a vendor, and a class of device


def devices(kind: str | None = None) -> list[str]:
    """The names of the logical devices, such as "CPU:0"."""
    return [d.name.removeprefix("/device:") for d in tf.config.list_logical_devices(kind)]


def has_xla(device: str) -> bool:
    """A GPU that comes from a plug-in, as Apple's Metal does, runs graphs but cannot compile."""
    return device.startswith("CPU") or tf.test.is_built_with_gpu_support()


def asked_for(setting: str) -> str:
    """`RLNB_DEVICE` answers for the agents that leave the choice open."""
    if setting != "auto":
        return setting
    return os.getenv("RLNB_DEVICE", "").strip().lower() or "auto"


def automatic_gpus(setting: str = "auto") -> list[str]:
    """The GPUs that rlnb may choose among: none, if the user has made the choice."""
    return [gpu for gpu in devices("GPU") if has_xla(gpu) and asked_for(setting) == "auto"]


def choose_device(setting: str) -> str:
    """Turn "auto", "cpu", "gpu:1" and the like into the name of a device that exists."""
    _limit_compiler()
    if (wanted := asked_for(setting)) == "auto":
        _warn_once()
        return (automatic_gpus() or devices("CPU"))[0]
    name = wanted.upper().removeprefix("/").removeprefix("DEVICE:").replace("CUDA", "GPU")
    name = name if ":" in name else f"{name}:0"
    if name not in devices():
        source = "device" if wanted is setting else "RLNB_DEVICE"
        message = f"{source}={wanted!r} is not present; choose from {devices()}."
        if "GPU" in name and not devices("GPU"):
            hint = why_no_gpu() or f"For an NVIDIA GPU, run: {install_command('gpu')}"
            message += f" {hint}"
        raise ValueError(message)
    return name


def share_of_gpus(worker: int) -> dict[str, str]:
    """The environment in which a new process sees only its own GPU, as they are dealt in turn."""
    if not (gpus := automatic_gpus()):
        return {"RLNB_DEVICE": choose_device("auto")}  # any warning is given here, and not by each
    physical = tf.config.list_physical_devices("GPU")
    every_card = ",".join(map(str, range(len(physical))))
    names = os.getenv("CUDA_VISIBLE_DEVICES", every_card).split(",")
    usable = [physical.index(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    card = names[usable[worker % len(gpus) % len(usable)]].strip()
    return {"CUDA_VISIBLE_DEVICES": card, "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


@functools.cache
def _limit_compiler() -> None:
    """No flag limits XLA's compiler on a CPU. It counts the cores once, for its first program."""
    if is_capped():
        with tf.device("CPU:0"), seeing_only_usable_cores():
            tf.function(lambda x: tf.sin(x), jit_compile=True, autograph=False)(tf.ones([2]))


@functools.cache
def _warn_once() -> None:
    if not _hidden() and (why := why_no_gpu()):
        warnings.warn(
            f"An NVIDIA card is present, but rlnb is using the CPU. {why} `rlnb doctor` says more, "
            "and device='cpu' goes on without this warning.",
            stacklevel=5,
        )


def _hidden() -> bool:
    return os.getenv("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def why_no_gpu() -> str:
    """The cause and the mend, if the machine has an NVIDIA card and TensorFlow finds none."""
    if tf.config.list_physical_devices("GPU"):
        return ""
    works, report = driver_report()
    if not (works or _on_the_bus()):
        return ""
    if _hidden():
        return "CUDA_VISIBLE_DEVICES hides it: unset that before Python starts."
    if sys.platform == "win32":
        return "TensorFlow cannot use a GPU on Windows itself: install rlnb in WSL2."
    if not works:
        cause = f"nvidia-smi says: {report}" if report else "there is no nvidia-smi"
        return f"Its driver is not working ({cause}). Install NVIDIA's driver, and restart."
    if not tf.test.is_built_with_cuda():
        return (
            "This TensorFlow is built without CUDA. Uninstall it, and then run: "
            f"{install_command('gpu')}"
        )
    if missing := _missing_libraries():
        return f"CUDA's libraries are missing, such as {missing[0]}. Run: {install_command('gpu')}"
    if chosen := os.getenv("CUDA_VISIBLE_DEVICES"):
        return f"Check that CUDA_VISIBLE_DEVICES={chosen} names a card that `nvidia-smi -L` lists."
    return (
        "TensorFlow could not load CUDA. Update the driver, and take any other CUDA out of "
        "LD_LIBRARY_PATH."
    )


def driver_report() -> tuple[bool, str]:
    """Whether NVIDIA's driver finds a card, and a line for each, or else its complaint."""
    if (program := shutil.which("nvidia-smi")) is None:
        return False, ""
    query = "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"
    try:
        done = subprocess.run([program, *query], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, (done.stdout or done.stderr).strip()


def _on_the_bus() -> bool:
    """Linux lists a card even when it has no driver."""
    with contextlib.suppress(OSError):
        return any(
            (x / "vendor").read_text().startswith(_NVIDIA)
            and (x / "class").read_text().startswith(_DISPLAY)
            for x in _PCI.iterdir()
        )
    return False


def _missing_libraries() -> list[str]:
    have = {re.sub(r"[_.]", "-", x.name or "") for x in importlib.metadata.distributions()}
    needs = importlib.metadata.requires("tensorflow") if "tensorflow" in have else None
    names = (re.split(r"[^\w-]", x)[0] for x in needs or () if "and-cuda" in x)
    return [name for name in names if name not in have]
