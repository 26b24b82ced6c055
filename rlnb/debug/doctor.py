"""`rlnb doctor`: what this machine has, and how fast each of its devices trains."""

import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

import rlnb
from rlnb.backend import cache
from rlnb.backend.cores import usable_cores
from rlnb.backend.devices import choose_device, devices, driver_report, has_xla, why_no_gpu
from rlnb.backend.frameworks import tf
from rlnb.core import Agent

_PACKAGES = "rlnb", "keras", "numpy", "gymnasium", "jupyterlab", "ipywidgets", "anywidget"
# Not every TF_ variable is TensorFlow's: Terraform keeps secrets in some.
_VARIABLES = re.compile(
    r"(RLNB|XLA|CUDA|KERAS|TF_(CPP|XLA|NUM|FORCE|ENABLE|GPU|CUDNN|USE))_|LD_LIBRARY_PATH"
)
TRIALS: dict[str, Callable[..., Any]] = {
    "a small network": lambda **where: rlnb.A2C("CartPole-v1", **where),
    "pictures": lambda **where: rlnb.A2C(rlnb.Kitchen(size=48), n_envs=64, **where),
}


def doctor(seconds: float = 3) -> bool:
    """Prints the report, and returns whether every device could train."""
    for name, value in _facts():
        print(f"{name + ':':10}", str(value).replace("\n", "\n" + " " * 11), flush=True)
    well = True
    for work, make in TRIALS.items():
        print(f"Steps a second of A2C, with {work}:", flush=True)
        speeds: dict[str, float] = {}
        for device in devices():
            try:
                with make(device=device, seed=0) as agent:
                    speed = speeds[device] = steps_a_second(agent, seconds)
                result = f"{speed:,.0f}, {speed / speeds.get('CPU:0', speed):.2f} times the CPU's"
            except Exception as error:  # it belongs in the report
                well, result = False, f"failed. {type(error).__name__}: {error}"
            print(f"  {device}: {result}", flush=True)
    return well


def steps_a_second(agent: Agent, seconds: float) -> float:
    """Compiling is left out."""
    first, started = agent.learn(1, display=False).steps, time.perf_counter()
    agent.learn(10**12, callback=lambda _: time.perf_counter() < started + seconds, display=False)
    return (agent.steps - first) / (time.perf_counter() - started)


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
