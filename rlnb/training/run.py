"""An agent's run: its task, settings, loop and history, and how they are put together."""

import contextlib
import dataclasses
import secrets
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument
from rlnb.backend.compiler.fingerprint import Fingerprint, IfRead, fingerprint
from rlnb.backend.devices import choose_device
from rlnb.backend.frameworks import tf
from rlnb.backend.global_rng import seeded
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.backend.state import find, variables_of
from rlnb.backend.tracing import LockOutsideTracing
from rlnb.envs.actions import mask_width
from rlnb.envs.no_task import Data
from rlnb.maths.schedules import Linear
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.memory.window import Window
from rlnb.models.custom import in_precision
from rlnb.parts import model_state
from rlnb.parts.dataset import logged_observations
from rlnb.parts.descent import Descent
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.parts.settings import Kind
from rlnb.parts.setup import Clock, Setup
from rlnb.records.history import History
from rlnb.records.log import LoggedRun
from rlnb.records.runs import plain_value
from rlnb.records.save_dir import RunFiles
from rlnb.training import model_advice, validation
from rlnb.training.loops.base import Loop
from rlnb.training.loops.compiled import CompiledLoop
from rlnb.training.loops.hosted import HostedLoop
from rlnb.training.loops.learner import OUTSIDE_THE_AGENT, Learner
from rlnb.training.loops.offline import OfflineLoop
from rlnb.training.objective import tracked_info
from rlnb.training.preset_checks import without_unusable
from rlnb.training.presets import complete
from rlnb.training.timeline import Change, Timeline

_SHOWN = "_run", "seed", "device", "history", "observation_space", "action_space"


class Run(Setup):
    lock = LockOutsideTracing(
        "Compiled code cannot use an agent's verbs, such as predict, value, set or save. Call "
        "its network, as in self.network(observation), or use them in a callback."
    )

    def __init__(
        self, agent: Any, env: Any, seed: Any, model: Any, eval_env: Any, settings: Any, lock: Any
    ) -> None:
        cls, self.name, self.lock = type(agent), type(agent).__name__, lock or threading.RLock()
        if isinstance(env, ReplayMemory):
            env, settings = _without_a_task(cls, env, eval_env, settings)
        settings = cls.Settings.checked(settings)
        seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
        self.seed = secrets.randbelow(2**31) if seed is None else seed
        limit, any_mask = settings.get("max_episode_steps"), settings.get("mask_source") != "info"
        is_fork = isinstance(env, Task)
        if not is_fork:
            env = Task(env, limit, self.seed_for("task"), any_mask, cls.actions_in_parts)
        self.task = task = env
        task.training.take_over()
        self.eval_task = None if eval_env is None else task.sibling(eval_env)
        self.check_task(cls)
        self.settings = config = complete(cls, task, settings, model is not None)
        if model is not None and "normalize_observations" not in settings:  # whatever a preset says
            self.settings = config = config.replace(normalize_observations=False)
        self.device, self.history = choose_device(config.device), History()
        vars(agent).update(_run=self, seed=self.seed, device=self.device, history=self.history)
        self.show_spaces(agent)

        self.learning = self.closed = False
        self.under_way = False  # whether the environments are in the middle of a `learn`
        self.unlearned: Any = None  # what `collect` last observed, until it is learned from
        self.best: Any = None  # a snapshot
        self.timeline = Timeline()
        self.files = RunFiles()
        self.paused_by: str | None = None
        self.duties_done_at: dict[str, int] = {}
        self._logged = LoggedRun(self.name, task.name)
        self.predict_keys = np.random.default_rng(self.seed_for("predict"))
        self._programs_signature: object = None
        self._shaping, self._fixing = _Watched(self), _Watched(self)

        with self.giving(self._shaping):
            validation.check_room(config, task.observation_space, agent.rollout_length, bool(model))
        config.check()
        if not is_fork:  # a fork's task and class have been examined
            chosen = "normalize_observations" in settings or config.normalize_observations
            ours = model is None and config.adapt_to_task
            scaled = chosen or ours or model is not None  # a user's model gets its own advice
            validation.examine(task, seed is not None, scaled, logged_observations(config))
            if task.trial.scale and ours and not chosen:
                self.settings = config.replace(normalize_observations=True)
        self.window = Window(task.observation_space, task.action_space, config.history_sizes)
        with tf.device(self.device), seeded(self.seed_for("model")):
            self.clock = Clock(self.seed_for("training"), self.settings)
            self.learner = Learner(agent, self)
            with in_precision(config.precision):
                self._build(model)
            self.settings = without_unusable(self.learner, given=settings)
            self.loop = self.make_loop()
            if not is_fork and not chosen:
                model_advice.warn_of_scale(self)
        task.training.hand_over()

    @property
    def agent(self) -> Any:
        return self.learner.agent

    @property
    def title(self) -> str:
        return f"{self.name} on {self.task.name}, {self.steps:,} steps"

    @property
    def replays(self) -> dict[str, Replay]:
        return find(self.agent, Replay)

    @property
    def network(self) -> Network:
        """The first that the agent made."""
        for network in parts_in(self.agent, Network):
            return network
        raise AttributeError(f"{self.name} has no network, and so no model.")

    def logged(self) -> LoggedRun:
        settings = {"seed": self.seed} | self.settings.to_dict()
        self._logged.settings = {k: plain_value(x) for k, x in settings.items() if k != "logger"}
        return self._logged

    def attributes(self) -> dict[str, Any]:
        """The agent's own: what `build`, or the user, has put on it."""
        return {k: v for k, v in [*vars(self.agent).items()] if k not in _SHOWN}

    # ---- Construction ----

    def check_task(self, cls: Any) -> None:
        if self.task.is_vector and not (cls.loop_class or Loop).takes_vectors:
            raise ValueError(
                f"{self.name} puts its environments in processes of its own, so it cannot take a "
                "vector environment. Give it an id, or a function that makes one environment."
            )

    def show_spaces(self, agent: Any) -> None:
        seen, actions = self.task.observation_space, self.task.actions.space
        vars(agent).update(observation_space=seen, action_space=actions)

    def _build(self, model: Any) -> None:
        if model is not None:
            self.take_in_model(model)
        self.given, self.building = {*self.attributes()}, True  # by a subclass's constructor
        with self.giving(self._fixing):
            self.agent.build()
        self.built, self.building = {*self.attributes()} - self.given, False
        if self.claim_model() is not None:
            raise ValueError(f"{self.name} has no network, so it cannot take model=.")
        if len(descents := find(self.agent, Descent)) > 1:
            for path, descent in descents.items():
                words = path.replace("/", "_").split("_")
                descent.prefix = "".join(f"{w}_" for w in words if not w.startswith("descent"))
        self.task.wanted = self.wanted_info()

    def wanted_info(self) -> dict[str, np.ndarray] | None:
        wanted = [part.wanted_info(self.task) for part in parts_in(self.agent)]
        wanted.append(tracked_info(self.task, self.settings))
        return {name: blank for entries in wanted for name, blank in entries.items()} or None

    def make_loop(self) -> Loop:
        task, config, learner = self.task, self.settings, self.learner
        self._time_limit = task.time_limit
        self._versions = self._task_versions()
        if self.agent.loop_class is not None:
            return self.agent.loop_class(learner)
        if self.agent.learns_offline:
            return OfflineLoop(learner)
        if config.n_envs % self.agent.group_size:
            raise ValueError(
                f"{self.name} starts its episodes in groups of {self.agent.group_size}, so n_envs "
                f"must be a multiple of that, not {config.n_envs}."
            )
        if config.loop == "asynchronous":
            raise ValueError(f"{self.name} has no asynchronous loop: that is A3C's and GA3C's.")
        seed = learner.environment_seed()
        if task.tensor_env is not None and config.loop != "hosted" and not self.why_python:
            return CompiledLoop(learner, task.batch(config.n_envs), seed)
        if config.loop == "compiled":
            raise ValueError(
                f"loop='compiled' needs a tensor environment or the id of one, and {task.name} as "
                "given runs in Python. Leave loop out, or write the task as an rlnb.TensorEnv."
            )
        return HostedLoop(learner, task.open(config.n_envs, eager=config.eager), seed)

    def close(self) -> None:
        self.closed = True  # ends a `learn` on another thread
        with self.lock:
            self.loop.close()
            self.learner.programs.clear()
            for replay in self.replays.values():
                if replay.owns_memory:
                    replay.memory.close()

    # ---- Settings ----

    def kinds(self) -> dict[str, Kind]:
        """What it takes to change each setting. A guess gives way to how the setting is used."""
        used: dict[str, Kind] = {}
        for part in parts_in(self.agent):
            used |= {k: x for k, x in part.Settings.kinds().items() if x in ("shape", "fixed")}
        used |= dict.fromkeys(self._shaping.names, "shape")
        used |= dict.fromkeys(self._fixing.names, "fixed")
        fields = self.settings.__dataclass_fields__
        return {
            name: used.get(name, kind) if fields[name].metadata["guessed"] else kind
            for name, kind in self.settings.kinds().items()
        }

    def set(self, settings: dict[str, Any]) -> None:
        with self.lock, deferred_interrupt():
            self.adopt(self.changed_settings(settings, forking=False))

    def adopt(self, settings: Any, noted: bool = True) -> None:
        old, self.settings = self.settings, settings
        self.clock.scalars.assign(settings.scalar_table())
        self.timeline.changes.append(Change(self.steps, settings, noted))
        self.timeline.unbroken &= not self.loop.mid_rollout  # a replay would not stop just there
        if noted:
            self.note_changes(old)

    def stretch_curves(self, last_step: int) -> None:
        """As in Stable-Baselines3, a function of the progress reaches 0 where `learn` ends."""
        with self.lock, deferred_interrupt():
            loose = {k: x for k, x in self.settings.curves().items() if x.stretches}
            if ends := {k: dataclasses.replace(x, steps=last_step) for k, x in loose.items()}:
                self.adopt(self.settings.replace(**ends), noted=False)

    def changed_settings(self, settings: dict[str, Any], forking: bool) -> Any:
        kinds = self.kinds()
        for name, value in (settings := self.settings.checked(settings)).items():
            if value == getattr(self.settings, name):
                continue
            if kinds[name] == "fixed":
                example = "..." if isinstance(value, Linear) else repr(value)
                ours = "rlnb." * type(self.agent).__module__.startswith("rlnb.")
                raise ValueError(
                    f"{name} is built into this agent's state, so it cannot change. Make a new "
                    f"agent: {ours}{self.name}(env, {name}={example})."
                )
            if kinds[name] == "shape" and not forking:
                raise ValueError(
                    f"{name} fixes a shape of the compiled program, so set() cannot change it. "
                    f"Go on with a copy: agent = agent.fork({name}={value!r})."
                )
        return self.settings.replace(**settings).with_curves_placed("budget" not in settings)

    def note_changes(self, old: Any) -> None:
        for name, value in self.settings.to_dict().items():
            if value != getattr(old, name):
                self.history.record_change(self.steps, name, getattr(old, name), value)
        if self.settings.optimizer != old.optimizer:
            for descent in self.learner.descents:
                descent.reset()

    # ---- Keeping up with what the user does between two calls of the loop ----

    def before_advancing(self) -> None:
        is_ready = self.task.training.make_ready(self.under_way)
        if self.eval_task and not self.under_way:
            self.eval_task.training.look()
        if not is_ready or self.task.time_limit != self._time_limit:
            self._renew_environments()
        if self._task_versions() != self._versions:
            self._versions = self._task_versions()
            self.timeline.unbroken = False
        self.under_way = True
        self.mind_gap()

    def _task_versions(self) -> list[int]:
        return [task.training.version for task in (self.task, self.eval_task) if task]

    def _renew_environments(self) -> None:
        """Copy them again from the user's own, and start new episodes."""
        self._time_limit = self.task.time_limit
        with tf.device(self.device):
            self.loop.renew(self.learner)
        self.restart_episodes()

    def hand_over_task(self) -> None:
        """Call this before the user's code runs, which may change their environment."""
        with self.lock:
            self.task.training.hand_over(while_stepping=not self.loop.is_idle)

    def mind_gap(self) -> None:
        """Steps that the user has added, or a skipped rollout, do not lead to the agent's next."""
        for replay in self.replays.values():
            storage = Storage.of(replay.memory)
            if storage.added and not replay.why_python:
                replay.on_restart()
                storage.added = False
        if self.unlearned is not None:
            self.break_sequence()

    def break_sequence(self) -> None:
        self.unlearned, self.timeline.unbroken = None, False
        with tf.device(self.device):
            for owner in *parts_in(self.agent), self.agent:
                owner.on_restart()

    def restart_episodes(self) -> None:
        self.history.abandon_episodes()
        with self.task.training.in_use(), tf.device(self.device):
            self.loop.restart(self.learner, self.learner.environment_seed())
        self.break_sequence()

    def signature(self, variables: Any = None) -> Fingerprint:
        attributes, config, task = self.attributes(), self.settings, self.task
        baked = config.to_dict("switch", "shape", "fixed")
        for held in config.with_role("source"):
            baked[held] = None
        if self.why_python:  # the program reaches any such memory by its number
            baked |= {"memory": None, "replay_path": None}
        settings = (
            baked,
            [*config.to_dict("scalar")],
            {name: curve.knots for name, curve in config.curves().items()},
            IfRead(config.to_dict("host"), seed=self.seed),
        )
        shapes = task.observation_space, task.action_space, task.has_mask, task.has_gaps
        shapes += task.actions.space, task.wanted, self.agent.rollout_length  # type: ignore[assignment]
        shapes += (self.agent.group_size,)  # type: ignore[assignment]
        # The variables are arguments of the program; whatever lies beside them is not.
        return fingerprint(
            (type(self.agent), attributes, settings, self.model_hash, shapes, OUTSIDE_THE_AGENT),
            passed=variables or variables_of(self.agent).values(),
        )

    @contextlib.contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Hold the lock, and drop the programs if anything that they bake in has changed."""
        with self.lock:
            model_state.follow_freezing(self, self.agent)
            if not self.learning:  # in `learn`, only a callback gives the user control
                self.learner.lease.expire()
            config = self.settings  # eager code bakes nothing in, so only the settings count
            variables = variables_of(self.agent).values()
            baked = config.to_dict("switch") if config.eager else self.signature(variables)
            signature = baked, config.eager or self.task.key(), [*map(id, variables)]
            if signature != self._programs_signature:
                self.learner.programs.clear()
                self._programs_signature, self.timeline.unbroken = signature, False
            yield


def _without_a_task(cls: Any, data: ReplayMemory, eval_env: Any, settings: Any) -> tuple[Any, Any]:
    if not cls.learns_offline:
        raise TypeError(
            f"{cls.__name__} needs an environment. To learn from data alone, use CQL or "
            "BehaviorCloning. To start from these steps, give them as memory=."
        )
    masks = mask_width(data.action_space) * Storage.of(data).layout.masks
    unplayed = {"eval_every": None} if eval_env is None else {}
    return Data(data.observation_space, data.action_space, masks), unplayed | settings | {
        "data": data
    }


class _Watched:
    """Stands in for the settings, and notes which of them are read."""

    def __init__(self, run: Run) -> None:
        self._run, self.names = run, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.names.add(name)
        return getattr(self._run.settings, name)
