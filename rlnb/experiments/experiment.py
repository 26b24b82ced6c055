"""What the runs of a sweep or a tuning share: checks it, keeps it, and does the runs."""

import contextlib
import dataclasses
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from rlnb.compiler.fingerprint import lasting_digest
from rlnb.core.agent import Agent
from rlnb.envs.copying import dumps
from rlnb.envs.task import Task
from rlnb.envs.tensor_env import TensorEnv
from rlnb.experiments.comparison import require_number
from rlnb.experiments.running import do_job, opened
from rlnb.records.runs import Objective, RunFolder, RunRecord, plain_value
from rlnb.run.presets import global_precision, tuned_for
from rlnb.runtime.backend import keras
from rlnb.runtime.checks import OPTIONAL_COUNT, check_argument
from rlnb.runtime.interrupts import remembered_interrupt

Job = tuple[dict[str, Any], int]  # the settings that vary, and a seed
_DIGEST_METHOD = 3  # raise it whenever `lasting_digest` changes
_PLACES = "save_dir", "tensorboard_log", "replay_path"  # each run needs its own


class Experiment:
    def __init__(
        self,
        cls: type[Agent],
        env: Any,
        varied: Sequence[str],
        steps: int | None,
        path: str | os.PathLike[str] | None,
        settings: dict[str, Any],
    ) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Agent)):
            raise TypeError(f"This takes an agent's class, such as rlnb.PPO; got {cls!r}.")
        if "seed" in (*varied, *settings):
            raise ValueError("Seeds are given as seeds=, either a count or a list.")
        for name in set(varied) & set(settings):
            raise ValueError(f"{name} is both varied and fixed: leave one out.")
        self._cls, self._env, self._task = cls, env, Task(env, in_parts=cls.actions_in_parts)
        if self._task.given is not None:  # each run gets a copy
            self._task.examine()
            self._task.require_true_copies()
        self._steps = check_argument("steps", steps, OPTIONAL_COUNT)
        usual = {} if "precision" in varied else global_precision()  # which workers do not inherit
        self._settings = self.checked(usual | settings)
        if {"maximize", "minimize"} & {*varied}:
            raise ValueError(
                "All the runs are judged by one number: maximize and minimize cannot vary."
            )
        goal = {
            name: settings.get(name, getattr(cls.Settings, name))
            for name in ("maximize", "minimize")
        }
        self.objective = Objective.of(**goal)
        self.folder = None if path is None else RunFolder(path)
        self.runs: dict[str, RunRecord] = {}
        self._unstored: list[RunRecord] = []
        fixed = {name: x for name, x in self._settings.items() if name != "logger"}
        self._code = {"the class": cls, "env": env, **fixed}
        self.header: dict[str, Any] = {
            "agent": cls.__name__,
            "env": self._task.name,
            "steps": self._steps,
            "varied": list(varied),
            "objective": list(self.objective),
            "fixed": {name: plain_value(x) for name, x in fixed.items()},
        }

    def checked(self, settings: dict[str, Any]) -> dict[str, Any]:
        """In their standard forms. A subclass with its own constructor may take others too."""
        known = self._cls.Settings
        own = self._cls.__init__ is not Agent.__init__
        others = {
            name: value
            for name, value in settings.items()
            if name in ("model", "eval_env") or (own and name not in known.kinds())
        }
        checked = known.checked({k: v for k, v in settings.items() if k not in others})
        return {name: checked.get(name, value) for name, value in settings.items()}

    def open(self, choices: dict[str, list[Any]], **more: Any) -> None:
        """Take up what the folder holds, unless that came from something else."""
        if self.folder is None:
            return
        code = self._code | {f"{k}={plain_value(x)}": x for k, xs in choices.items() for x in xs}
        code = {
            k: x for k, x in code.items() if plain_value(x) is not x and not isinstance(x, tuple)
        }
        stored = self.folder.header()
        if stored and (conventions := stored.get("conventions", 1)) != Agent.Settings.conventions:
            self._settings.setdefault("conventions", conventions)  # as for the runs that are there
        header = json.loads(json.dumps(self.header | more))
        header |= {"python": "{}.{}".format(*sys.version_info), "presets": self._presets()}
        header |= {"digest_method": _DIGEST_METHOD, "conventions": Agent.Settings.conventions}
        header["digests"] = {name: _digest(value) for name, value in code.items()}
        if stored is None:
            stored = header
        elif conflicts := _conflicts(stored, header):
            raise ValueError(
                f"{self.folder.path} holds runs of something else: {'; '.join(conflicts)}. "
                "Give another path, or change that back."
            )
        elif _digests_compare(stored, header):
            stored["digests"] |= header["digests"]
        self.header, self.runs = stored, self.folder.runs()
        self.folder.write_header(stored)

    def blank(self, job: Job) -> RunRecord:
        return RunRecord({name: plain_value(value) for name, value in job[0].items()}, job[1])

    def is_done(self, job: Job) -> bool:
        """A run that diverged is a result. One that failed or was lost is tried again."""
        run = self.runs.get(self.blank(job).key)
        return run is not None and run.status in ("done", "diverged")

    @contextlib.contextmanager
    def running(self, executor: Any, one_thread: bool = False) -> Iterator[Executor]:
        """The block in which to call `do`, with the executor to give it."""
        chosen = self._settings.get("device", "auto") != "auto" or "device" in self.header["varied"]
        with (
            remembered_interrupt() as self._check_interrupt,
            opened(executor, one_thread, share_gpus=not chosen) as pool,
        ):
            yield pool

    def do(self, jobs: Sequence[Job], executor: Executor) -> Iterator[RunRecord]:
        """Do those that are missing, and yield each as soon as it is stored."""
        waiting: dict[Future, RunRecord] = {}
        try:
            for job in jobs:
                if not self.is_done(job):
                    blank = self.blank(job)
                    waiting[executor.submit(do_job, blank, self._pickled(job))] = blank
            while waiting:
                self._check_interrupt()
                for future in wait(waiting, 0.1, FIRST_COMPLETED).done:
                    blank = waiting.pop(future)
                    try:
                        run = future.result()
                    except Exception as error:
                        cause = f"{type(error).__name__}: {error}"
                        run = dataclasses.replace(blank, status="lost", error=cause)
                    self.runs[run.key] = run
                    if self.folder:
                        self._store(run, self.folder)
                    if not run.error:  # stop at the first, and not after hours
                        require_number([run], self.objective.name)
                    yield run
        finally:
            for future in waiting:
                future.cancel()

    def _store(self, run: RunRecord, folder: RunFolder) -> None:
        """A full disk must not cost the results: they are tried again with the next."""
        self._unstored.append(run)
        try:
            while self._unstored:
                folder.add(self._unstored[-1])
                self._unstored.pop()
        except OSError as error:
            warnings.warn(
                f"Runs cannot be stored in {folder.path} ({error.strerror or error}). They are "
                "still in the result, and are stored if there is room when a later run ends.",
                stacklevel=4,
            )

    def _pickled(self, job: Job) -> bytes:
        settings, env = self._settings | job[0], self._env
        for name in _PLACES:
            if settings.get(name):
                path, own = Path(settings[name]), f"{lasting_digest(self.blank(job).key)}-{job[1]}"
                is_file = name == "replay_path" and path.suffix
                settings[name] = path.with_stem(f"{path.stem}-{own}") if is_file else path / own
        # The worker may not know an id that was registered in a cell.
        if isinstance(env, str) and self._task.tensor_env is None and not self._task.is_atari:
            env = _Registered(gym.spec(env))
        try:
            return dumps((self._cls, env, settings, self._steps))
        except Exception as error:
            raise TypeError(
                f"The class, environment or a setting cannot be sent to a worker ({error}). "
                "For an environment or a model, give a function that makes one."
            ) from error

    def _presets(self) -> dict[str, str]:
        """What the preset says, so that a later release's does not get mixed in."""
        values = tuned_for(self._cls, self._task, self._settings, "model" in self._settings)
        given = *self._settings, *self.header["varied"]
        return {name: repr(value) for name, value in values.items() if name not in given}


class _Registered:
    """Unpickles as the spec's id, having registered it."""

    def __init__(self, spec: gym.envs.registration.EnvSpec) -> None:
        self._spec = spec

    def __reduce__(self) -> Any:
        return _register, (self._spec,)


def _register(spec: gym.envs.registration.EnvSpec) -> str:
    gym.registry[spec.id] = spec
    return spec.id


def _digest(value: Any) -> str:
    if isinstance(value, gym.Env | VectorEnv):  # not its state, which changes
        value = type(value.unwrapped), str(value), value.spec and value.spec.kwargs
    elif isinstance(value, TensorEnv):
        value = type(value), vars(value)
    elif isinstance(value, keras.Model):
        value = type(value), value.get_weights()
    return lasting_digest(value)


def _digests_compare(stored: dict[str, Any], new: dict[str, Any]) -> bool:
    """Byte code differs between versions of Python, and what a digest covers between methods."""
    return all(stored.get(key, 1) == new[key] for key in ("python", "digest_method"))


def _conflicts(stored: dict[str, Any], new: dict[str, Any]) -> list[str]:
    def flat(header: dict[str, Any]) -> dict[str, Any]:
        named = {name: header.get(name) for name in ("agent", "env", "steps", "tuning")}
        presets = {f"the preset's {k}": x for k, x in header["presets"].items()}
        return named | {"what varies": sorted(header["varied"])} | header["fixed"] | presets

    there, here = flat(stored), flat(new)
    found = [
        f"{name} was {there.get(name, 'left out')}, and is now {here.get(name, 'left out')}"
        for name in there | here
        if there.get(name, ...) != here.get(name, ...)
    ]
    if _digests_compare(stored, new):
        changed = (k for k, x in new["digests"].items() if stored["digests"].get(k, x) != x)
        found += [f"the code or options of {name} have changed" for name in changed]
    return found[:4]
