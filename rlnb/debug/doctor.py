"""`rlnb doctor`: what this machine has, and how each of its devices trains."""

import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import psutil

from rlnb.backend import cache
from rlnb.backend.cores import usable_cores
from rlnb.backend.devices import choose_device, devices, driver_report, has_xla, why_no_gpu
from rlnb.backend.frameworks import tf
from rlnb.debug.trials import print_trials

_PACKAGES = "rlnb", "keras", "numpy", "gymnasium", "jupyterlab", "ipywidgets", "anywidget"
# Not every TF_ variable is TensorFlow's: Terraform keeps secrets in some.
_VARIABLES = re.compile(
    r"(RLNB|XLA|CUDA|KERAS|TF_(CPP|XLA|NUM|FORCE|ENABLE|GPU|CUDNN|USE))_|LD_LIBRARY_PATH"
)


def doctor(seconds: float = 3, work: Iterable[str] = ("DQN", "kitchen")) -> bool:
    """Prints the report, and returns whether every device trained and agreed with the CPU.

    `work` names the agents in `trials.WORK` to try, each for so many `seconds` on each device.
    """
    for name, value in _facts():
        print(f"{name + ':':10}", str(value).replace("\n", "\n" + " " * 11), flush=True)
    print()
    return print_trials(work, seconds)


def _facts() -> Iterator[tuple[str, Any]]:
    memory = psutil.virtual_memory().total / 1e9
    yield "System", f"{platform.platform()}, {usable_cores()} cores, {memory:.0f} GB"
    versions = {"Python": platform.python_version(), "TensorFlow": tf.__version__}
    versions |= {name: _version(name) or "missing" for name in _PACKAGES}
    yield "Versions", ", ".join(f"{name} {version}" for name, version in versions.items())
    yield "Devices", ", ".join(f"{x}{' (no XLA)' * (not has_xla(x))}" for x in devices())
    if report := driver_report()[1]:
        yield "NVIDIA", report
    if why := why_no_gpu():
        yield "Unused", f"{why}\n{_hidden_messages()}".strip()
    yield "In use", choose_device("auto")
    if folder := cache.folder():
        sizes = [path.stat().st_size for path in folder.glob("*.program")]
        yield "Cache", f"{folder}, {len(sizes)} entries, {sum(sizes) / 1e6:.0f} MB"
    else:
        yield "Cache", "off, or its folder is not private to you"
    yield "Extras", ", ".join(f"{x} {'yes' if there else 'no'}" for x, there in _extras().items())
    yield "Variables", "\n".join(f"{k}={x}" for k, x in os.environ.items() if _VARIABLES.match(k))


def _version(package: str) -> str | None:
    return next((x.version for x in importlib.metadata.distributions(name=package)), None)


def _extras() -> dict[str, bool]:
    telling = {"gymnasium": "mujoco", "tensorflow": "nvidia-cudnn-cu12"}  # of their own extras
    found: dict[str, bool] = {}
    for line in importlib.metadata.requires("rlnb") or ():
        if (match := re.match(r"([\w-]+).*extra == '(\w+)'", line)) and match[2] != "dev":
            there = bool(_version(telling.get(match[1], match[1])))
            found[match[2]] = found.get(match[2], True) and there
    return found


def _hidden_messages() -> str:
    """What TensorFlow says of CUDA when it is not kept quiet."""
    code = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
    loud = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    said = subprocess.run([sys.executable, "-c", code], env=loud, capture_output=True, text=True)
    lines = (line.partition("] ")[2] for line in said.stderr.splitlines())
    return "\n".join(dict.fromkeys(x for x in lines if re.search("(?i)cuda|gpu|dynamic lib", x)))
