"""Inside a kept worker: sees that one call leaves nothing behind that could change the next.

What the user's code usually leaves is undone: its modules, its classes, its Gymnasium ids and the
state of the global generators. The rest is compared with how it was, and a worker that finds a
difference is not used again. Nothing here loads TensorFlow.
"""

import contextlib
import dataclasses
import functools
import gc
import importlib
import linecache
import os
import random
import site
import sys
import threading
import time
import types
import warnings
from collections.abc import Iterator
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import psutil
from gymnasium.envs.registration import EnvSpec

from rlnb.backend.code import is_library
from rlnb.backend.libraries import Libraries, around_imports, package_of

_MOST_BYTES = 2e9  # for an idle worker to hold. A new one has about half of that.
_MOST_GPU_BYTES = 250e6  # TensorFlow gives a GPU's memory back only when its process ends
_STARTED = time.time()
_FIRST_THREADS = threading.enumerate()

end_of_call = contextlib.ExitStack()  # a job may put here what must not outlast its call


def begin_call(module: str, folder: str) -> bool:
    """Get ready for jobs from this module, in this working directory. False if code has changed."""
    os.chdir(folder)
    importlib.invalidate_caches()
    return _baseline().begin(module)


def end_call() -> list[str]:
    """Undo what can be undone. Returns the reasons, if any, not to use this process again."""
    end_of_call.close()
    sys.stdout.flush()  # or what this call printed would appear during a later one
    reasons = _baseline().restore()
    os.chdir(Path.cwd().anchor)  # Windows cannot delete a folder that a process is in
    gc.collect()
    return reasons + _burdens()


class _Baseline:
    """This process as it was before it ran any code of the user's."""

    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}  # of the files of code that stays loaded
        around_imports(self._importing)
        self._take()

    def _take(self) -> None:
        caches = [sys.modules, sys.path_importer_cache, linecache.cache]
        self._libraries = Libraries(unwatched=[*caches, gym.registry, warnings.filters])
        self._specs = _copies(gym.registry)
        self._variables = dict(os.environ)
        self._options = _options()
        gc.freeze()  # all this stays, so later collections need not search it

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        """A library stays loaded, so it joins the baseline, with what it sets and registers."""
        specs = dict(gym.registry)
        had_same_variables = self._variables == os.environ
        with self._libraries.accepting_entries():
            yield
        if had_same_variables:
            self._variables = dict(os.environ)
        self._specs |= _copies({k: x for k, x in gym.registry.items() if x is not specs.get(k)})
        self._libraries.note(self._new_modules() - self._users_modules())

    def begin(self, module: str) -> bool:
        if any(_stamp(file) != then for file, then in self._stamps.items()):
            return False
        if module not in sys.modules and is_library(module):
            importlib.import_module(module)
            self._take()  # as libraries adjust each other while they load
        return True

    def restore(self) -> list[str]:
        reasons = self._forget_users_code()
        gym.registry.clear()
        gym.registry.update(_copies(self._specs))
        random.seed()
        np.random.set_bit_generator(np.random.MT19937())  # type: ignore[attr-defined]

        reasons += self._libraries.changes()
        reasons += [name for name, x in _options().items() if x != self._options.get(name)]
        if self._variables != os.environ:
            reasons.append("the environment variables")
        return reasons + self._stamp_files()

    def _new_modules(self) -> set[str]:
        return sys.modules.keys() - self._libraries.modules

    def _users_modules(self) -> set[str]:
        new = self._new_modules()
        installed = {package_of(name) for name in self._libraries.modules}
        installed |= {package_of(name) for name in new if is_library(name)}
        others = {name for name in new if package_of(name) not in installed}
        return {name for name in others if not _is_made_up(sys.modules[name])}

    def _forget_users_code(self) -> list[str]:
        """So that the next call imports it anew. Returns the modules for which that cannot be."""
        files = [_file_of(sys.modules.pop(name)) for name in self._users_modules()]
        # Or a cell's class would be poured into its earlier self, with all that this still has.
        cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()  # noqa: SLF001
        return [file for file in files if file and not file.endswith(".py")]

    def _stamp_files(self) -> list[str]:
        """Returns those that may have been edited since they were read."""
        files = {_file_of(module) for module in list(sys.modules.values())}
        files |= {*site.getsitepackages(), site.getusersitepackages()}  # which `pip` changes
        new = {file: _stamp(file) for file in files - self._stamps.keys() if file}
        self._stamps |= new
        return [file for file, stamp in new.items() if stamp and stamp.changed > _STARTED]


_baseline = functools.cache(_Baseline)


@dataclasses.dataclass
class _Stamp:
    changed: float
    size: int


def _stamp(file: str) -> _Stamp | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return _Stamp(max(status.st_mtime, status.st_ctime), status.st_size)


def _is_made_up(module: object) -> bool:
    """Compiled libraries list modules of their own, which no import could bring back."""
    return isinstance(module, types.ModuleType) and module.__spec__ is None


def _file_of(module: object) -> str | None:
    try:
        return object.__getattribute__(module, "__file__")  # which wakes no lazy module
    except AttributeError:
        return None


def _copies(specs: dict[str, EnvSpec]) -> dict[str, EnvSpec]:
    return {name: dataclasses.replace(x, kwargs=dict(x.kwargs)) for name, x in specs.items()}


def _options() -> dict[str, object]:
    """The global settings that are not kept under a library's public names."""
    found: dict[str, object] = {
        "the warnings that are errors": [x for x in warnings.filters if x[0] == "error"],
        "NumPy's handling of errors": np.geterr(),
    }
    if "rlnb.backend.frameworks" in sys.modules:
        from rlnb.backend.compiler.reuse import global_options
        from rlnb.backend.frameworks import tf

        found["Keras's options"] = global_options()
        found["TensorFlow's seed"] = tf.compat.v1.random.get_seed(None)[0]
        found["TensorFloat-32"] = tf.config.experimental.tensor_float_32_execution_enabled()
        found["TensorFlow's threads"] = tf.config.threading.get_intra_op_parallelism_threads()
        found["the visible devices"] = tf.config.get_visible_devices()
    return found


def _burdens() -> list[str]:
    """What this process would keep running, or keep from others, while it waits."""
    process = psutil.Process()
    threads = [x.name for x in threading.enumerate() if x not in _FIRST_THREADS]
    found = [f"the thread {name}" for name in threads if not name.startswith("rlnb")]
    found += [f"the process {child.pid}" for child in process.children()]
    if process.memory_info().rss > _MOST_BYTES:
        found.append("its memory")
    if _gpu_bytes() > _MOST_GPU_BYTES:
        found.append("its memory on a GPU")
    return found


def _gpu_bytes() -> int:
    if "rlnb.backend.frameworks" not in sys.modules:
        return 0
    from rlnb.backend.frameworks import tf

    gpus = tf.config.list_logical_devices("GPU")
    return sum(tf.config.experimental.get_memory_info(gpu.name)["peak"] for gpu in gpus)
