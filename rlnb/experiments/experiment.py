"""What the runs of a sweep or a tuning share: checks it, keeps it, and does the runs."""

import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv
from optree import tree_leaves

from rlnb.adapters.copying import dumps
from rlnb.adapters.digests import digest_of
from rlnb.adapters.examining import examine
from rlnb.adapters.identify import identify
from rlnb.adapters.task import Task
from rlnb.backend.checks import OPTIONAL_COUNT, check_argument
from rlnb.backend.compiler.fingerprint import lasting_digest
from rlnb.backend.frameworks import keras
from rlnb.backend.interrupts import remembered_interrupt
from rlnb.core.agent import Agent
from rlnb.envs.tensor_env import TensorEnv
from rlnb.experiments.comparison import require_number
from rlnb.experiments.running import do_job, opened
from rlnb.memory.replay import ReplayMemory
from rlnb.parts.reward_weights import refuse_unknown_weights
from rlnb.populations.grid import Choices, Combination, plain_values, refuse_overlap
from rlnb.records.families import FAMILY, WEIGHT
from rlnb.records.runs import Objective, RunFolder, RunRecord, Tasks, plain_value
from rlnb.records.task_identity import TaskIdentity
from rlnb.training.migrations import upgraded_sweep
from rlnb.training.presets import global_precision, tuned_for
from rlnb.training.task_settings import TaskSettings

Job = tuple[Combination, int]  # the settings that vary, and a seed
_DIGEST_METHOD = 3  # raise it whenever `lasting_digest` changes
_ROWS_AT_ONCE = 4096  # so that a digest of data in a file takes little memory


class Experiment:
    """The class, task and fixed settings of a sweep or a tuning, and the runs done so far."""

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
        if cls.learns_offline and (env is None or isinstance(env, ReplayMemory)):
            raise ValueError(
                "Runs are ranked by playing them, and data alone has no environment to play in. "
                "Give one as env, and the steps as data=. If there is none, train an agent for "
                "each choice of settings, and judge each with rlnb.estimate(agent, data)."
            )
        if "seed" in (*varied, *settings):
            raise ValueError("Seeds are given as seeds=, either a count or a list.")
        refuse_overlap(varied, settings)
        if "eval_env" in varied:
            raise ValueError(
                "eval_env cannot vary, as scores from different tasks are not ranked together. "
                "Make a sweep for each."
            )
        self._cls = cls
        self._env = env
        limit = check_argument(
            "max_episode_steps", settings.get("max_episode_steps"), OPTIONAL_COUNT
        )
        self._task = Task(env, limit, in_parts=cls.actions_in_parts)
        if self._task.given is not None:  # each run gets a copy
            examine(self._task)
            self._task.require_true_copies()
        self._as_given = self._task
        self._task = self._task_with(settings)
        eval_env = settings.get("eval_env")
        self._eval_task = None if eval_env is None else self._task.sibling(eval_env)
        if "max_episode_steps" in varied and not (self._eval_task and self._eval_task.time_limit):
            raise ValueError(
                "With max_episode_steps varied, the runs would be scored on episodes of different "
                "lengths. Give an eval_env that has a time limit, to score them all on."
            )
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
        self._choices: Choices = {}
        roles = cls.Settings.including(varied).declared_with("role")
        self.moves_the_task = [name for name in varied if roles.get(name) == "task"]
        # A test task keeps its own parameters, but pays the agent's reward.
        if any(eval_env is None or not name.startswith(FAMILY) for name in self.moves_the_task):
            self.header["each_on_its_own_task"] = True
        self._weights: dict[str, float] = {}
        if "reward_terms" not in varied:
            self._weights = self._fixed_weights(varied)

    def _fixed_weights(self, varied: Sequence[str]) -> dict[str, float]:
        """Those of the reward's terms, at the end of a run. A misspelt one is refused."""
        is_of_the_reward = "reward_terms", WEIGHT
        given = {k: x for k, x in self._settings.items() if k.startswith(is_of_the_reward)}
        config = self._cls.Settings(**given)
        refuse_unknown_weights(varied, config.reward_terms)
        weights: dict[str, float] = config.reward_weights(self._steps or config.budget)
        return weights

    def _task_with(self, settings: dict[str, Any]) -> Task:
        """The task with these values of its parameters, if it can take them."""
        named = {name: x for name, x in settings.items() if name.startswith(FAMILY)}
        if not named:
            return self._as_given
        copy = self._as_given.for_a_fork(self._as_given.limit)  # the user's object stays as it is
        return TaskSettings(copy).for_a_new_agent(self._cls.Settings.checked(named))

    def standard_form(self, name: str, value: Any) -> Any:
        """A setting's value as an agent would hold it. Stored runs are named after this form."""
        self._task_with({name: value})  # so that a misspelt parameter starts no run
        return self.checked({name: value})[name]

    def checked(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings in their standard forms. Keywords of a user's own constructor pass."""
        known = self._cls.Settings
        own = self._cls.__init__ is not Agent.__init__
        others = {
            name: value
            for name, value in settings.items()
            if name in ("model", "eval_env") or (own and not known.declares(name))
        }
        checked = known.checked({k: v for k, v in settings.items() if k not in others})
        return {name: checked.get(name, value) for name, value in settings.items()}

    def open(self, choices: dict[str, list[Any]], **more: Any) -> None:
        """Take up what the folder holds, unless that came from something else."""
        stored = self.folder.header() if self.folder else None
        if stored:
            stored = upgraded_sweep(stored, self._cls.Settings.kinds())
            self._settings = stored.get("implied", {}) | self._settings
        self._choices = choices
        self.header = json.loads(json.dumps(self.header | more))
        if self.folder is None:
            return
        if self._task.given is None and not self._task.is_built_in:
            examine(self._task)  # to know whether it draws from the global generators
        tasks = identify(self._task), identify(self._eval_task or self._task, self._task)
        self._note_tasks(*(task.paying(self._weights) for task in tasks))
        header = self._whole_header()
        if stored is None:
            stored = header
        else:
            self._refuse_greedy_scores(stored, header)
            if conflicts := _conflicts(stored, header):
                raise ValueError(
                    f"{self.folder.path} holds runs of something else: {'; '.join(conflicts)}. "
                    "Give another path, or change that back."
                )
            if _digests_compare(stored, header):
                stored["digests"] |= header["digests"]
            stored.setdefault("tasks", header["tasks"])
            stored["contents"] = header["contents"] | stored.get("contents", {})
        self.header = stored
        self.runs = self.folder.runs()
        self.folder.write_header(stored)

    def _note_tasks(self, training: TaskIdentity, evaluation: TaskIdentity) -> None:
        self.header["tasks"] = {"training": training.to_data(), "evaluation": evaluation.to_data()}

    def _whole_header(self) -> dict[str, Any]:
        """The header, with the digests that tell whether a later call asks for the same runs."""
        choices = {f"{k}={plain_value(x)}": x for k, xs in self._choices.items() for x in xs}
        objects = {
            name: value
            for name, value in (self._code | choices).items()
            if plain_value(value) is not value and not isinstance(value, tuple)
        }
        return self.header | {
            "python": "{}.{}".format(*sys.version_info),
            "presets": self._presets(),
            "digest_method": _DIGEST_METHOD,
            "digests": {name: _digest(value) for name, value in objects.items()},
            "contents": {
                name: _digest_of_contents(value)
                for name, value in objects.items()
                if isinstance(value, ReplayMemory | Agent)
            },
        }

    def _refuse_greedy_scores(self, stored: dict[str, Any], header: dict[str, Any]) -> None:
        """Before version 3 every run was scored greedily, whatever its settings said."""
        if stored["version"] >= 3:
            return
        name = "eval_deterministic"
        asked_for = self._choices.get(name, [self._settings.get(name)])
        if asked_for == [True] and name not in stored["varied"]:  # which is what was done
            stored["fixed"][name] = True
            stored["presets"].pop(name, None)
            return
        default = self._preset_values().get(name, self._cls.Settings.eval_deterministic)
        if not all(default if value is None else value for value in asked_for):
            raise ValueError(
                f"The stored runs of {header['agent']} were scored greedily, and new ones would be "
                "scored by sampling. Give another path, or go on with eval_deterministic=True."
            )

    def blank(self, job: Job) -> RunRecord:
        """The record of a job before it has any result. Its `key` names the stored run."""
        combination, seed = job
        return RunRecord(plain_values(combination), seed)

    def is_done(self, job: Job) -> bool:
        """Whether a job has its result. Diverging is a result, but failing or being lost is not."""
        run = self.runs.get(self.blank(job).key)
        return run is not None and run.status in ("done", "diverged")

    @contextlib.contextmanager
    def running(self, executor: Any, one_thread: bool = False) -> Iterator[Executor]:
        """The block in which to call `do`, with the executor to give it."""
        chosen = self._settings.get("device", "auto") != "auto" or "device" in self.header["varied"]
        try:
            with (
                remembered_interrupt() as self._check_interrupt,
                opened(executor, one_thread, share_gpus=not chosen) as pool,
            ):
                yield pool
        except BaseException as error:
            if self.folder is None and self.runs:
                with contextlib.suppress(OSError):  # the first error is still the one to report
                    error.add_note(self._rescue())
            raise

    def _rescue(self) -> str:
        """Store the runs of a call that has no folder and was cut short, and say where."""
        folder = RunFolder(tempfile.mkdtemp(prefix="rlnb-sweep-"))
        folder.write_header(self._whole_header())
        for run in self.runs.values():
            folder.add(run)
        return (
            f"The {len(self.runs)} run(s) that had ended are kept. To go on from them, make the "
            f"same call with path={str(folder.path)!r}."
        )

    def do(self, jobs: Sequence[Job], executor: Executor) -> Iterator[RunRecord]:
        """Do the jobs that have no result yet, and yield each run as soon as it is stored."""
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
                    # With no folder to check, a task that may crash is played only in the workers.
                    if "tasks" not in self.header and run.tasks.training and run.tasks.final:
                        self._note_tasks(run.tasks.training, run.tasks.final)
                    if self.folder:
                        self._store(run, self.folder)
                    if not run.error:  # stop at the first, and not after hours
                        require_number([run], self.objective.name)
                    yield run
        finally:
            for future in waiting:
                future.cancel()

    def _store(self, run: RunRecord, folder: RunFolder) -> None:
        """Write a run to the folder. If the disk is full, it is tried again with the next run."""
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
        settings = self._settings | job[0]
        label = f"{lasting_digest(self.blank(job).key)}-{job[1]}"
        settings |= self._cls.Settings.own_paths(settings, label)
        if self._eval_task is not None:
            settings["eval_env"] = for_a_worker(settings["eval_env"], self._eval_task)
        env = for_a_worker(self._env, self._task)
        try:
            return dumps((self._cls, env, settings, self._steps))
        except Exception as error:
            raise TypeError(
                f"The class, environment or a setting cannot be sent to a worker ({error}). "
                "For an environment or a model, give a function that makes one."
            ) from error

    def _presets(self) -> dict[str, str]:
        """What the preset says, so that a later release's does not get mixed in."""
        values = self._preset_values()
        given = *self._settings, *self.header["varied"]
        return {name: repr(value) for name, value in values.items() if name not in given}

    def _preset_values(self) -> dict[str, Any]:
        return tuned_for(self._cls, self._task, self._settings, "model" in self._settings)


def for_a_worker(env: Any, task: Task) -> Any:
    """The task as it is sent to a worker, which may not know an id registered in a cell."""
    if isinstance(env, str) and task.tensor_env is None and not task.is_atari:
        return _Registered(gym.spec(env))
    return env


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


def _digest_of_contents(value: ReplayMemory | Agent) -> str:
    """A digest of data to learn from, or of an agent's weights, such as a reward model's."""
    if isinstance(value, Agent):
        return digest_of(value)
    starts = range(0, len(value), _ROWS_AT_ONCE)
    return digest_of([digest_of(tree_leaves(value[i : i + _ROWS_AT_ONCE])) for i in starts])


def _digests_compare(stored: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether two headers' digests can be compared: they depend on the Python and the method."""
    return all(stored.get(key, 1) == new[key] for key in ("python", "digest_method"))


def _conflicts(stored: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The first few ways in which a new header differs from the stored one, in words."""

    def flat(header: dict[str, Any]) -> dict[str, Any]:
        named = {name: header.get(name) for name in ("agent", "env", "steps", "tuning")}
        presets = {f"the preset's {k}": x for k, x in header["presets"].items()}
        return named | {"what varies": sorted(header["varied"])} | header["fixed"] | presets

    there = flat(stored)
    here = flat(new)
    found = [
        f"{name} was {there.get(name, 'left out')}, and is now {here.get(name, 'left out')}"
        for name in there | here
        if there.get(name, ...) != here.get(name, ...)
    ]
    if "tasks" in stored:
        before = Tasks.of_sweep(stored)
        now = Tasks.of_sweep(new)
        for old, task in (before.training, now.training), (before.final, now.final):
            differences = old.differences(task) if old and task else []
            if differences:
                found.append(f"they are of another task, in that {differences[0]}")
                break
    contents = stored.get("contents", {})
    for name, digest in new["contents"].items():
        if contents.get(name, digest) != digest:
            found.append(f"what {name} holds has changed")
    if _digests_compare(stored, new):
        changed = (k for k, x in new["digests"].items() if stored["digests"].get(k, x) != x)
        found += [f"the code or options of {name} have changed" for name in changed]
    return found[:4]
