"""An agent's run: its task, its loop, its clock and its history. `building.py` fills one in."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlnb.adapters.lending import Lender, Lenders
from rlnb.adapters.task import Task
from rlnb.backend.compiler.fingerprint import Fingerprint
from rlnb.backend.frameworks import Nest, tf
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.backend.state import find, variables_of
from rlnb.maths.keras_optimizers import same_rule
from rlnb.maths.schedules import Linear
from rlnb.memory.storage import Storage
from rlnb.parts import model_state
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.parts.reward_weights import refuse_unknown_weights, spelt_out
from rlnb.parts.settings import Kind
from rlnb.records.families import FAMILY, WEIGHT
from rlnb.records.history import History
from rlnb.records.log import LoggedRun
from rlnb.records.runs import plain_value
from rlnb.records.save_dir import RunFiles
from rlnb.training.answers import Answers
from rlnb.training.loops.base import Loop
from rlnb.training.loops.learner import Learner
from rlnb.training.objective import tracked_info
from rlnb.training.owner import Blueprint, Owner
from rlnb.training.setting_uses import SettingUses
from rlnb.training.task_settings import TaskSettings
from rlnb.training.timeline import Change, Snapshot, Timeline


class Run:
    """All of an agent that is not its algorithm. The agent holds it, as `agent._run`.

    `agent` is the one way back, for the verbs. The parts and the loops never get the run: a part
    has the `context`, and a loop is handed the `learner`.
    """

    loop: Loop  # from `use_loop`, once the parts exist

    def __init__(self, agent: Owner, blueprint: Blueprint) -> None:
        self.agent = agent
        self.task = blueprint.task
        self.eval_task = blueprint.eval_task
        self.context = blueprint.context
        self.name = self.context.name
        self.device = self.context.device
        self.clock = self.context.clock
        self.learner = Learner(agent, self.context, self.task)
        self.task_settings = TaskSettings(self.task)
        self.setting_uses = SettingUses(self.context)
        self.set_before_build: set[str] = set()  # the attributes from a subclass's constructor
        self.answers = Answers(self.learner)
        self._lenders = Lenders()

        # What has been recorded.
        self.history = History()
        self.timeline = Timeline()
        self.files = RunFiles()
        self.best: Snapshot | None = None
        self.learned_digests: dict[str, np.ndarray] = {}  # see the function of that name
        self.spans_digested: list[tuple[int, int]] = []  # of the memories, when those were found
        self._logged = LoggedRun(self.name, self.task.name)

        # Where training stands.
        self.learning = False
        self.closed = False
        self.under_way = False  # whether the environments are in the middle of a `learn`
        self.unlearned: Nest = None  # what `collect` last observed, until it is learned from
        self.paused_by: str | None = None
        self.last_pause: tuple[int, object] | None = None  # its iteration's step, and its condition
        self.duties_done_at: dict[str, int] = {}

        # What the loop and the programs were made for.
        self._time_limit: int | None = None
        self._versions: list[int] = []
        self._programs_signature: object = None

    @staticmethod
    def of(agent: object) -> "Run":
        """The run that an agent holds, for the applications that are built on the engine."""
        run = getattr(agent, "_run", None)
        if not isinstance(run, Run):
            raise TypeError(f"This needs an agent, such as rlnb.DQN('CartPole-v1'); got {agent!r}.")
        return run

    # ---- What it shares with the parts ----

    @property
    def settings(self) -> CommonSettings:
        """As plain values and schedules. To change them in training, use `set` or `adopt`."""
        return self.context.settings

    @settings.setter
    def settings(self, settings: CommonSettings) -> None:
        self.context.settings = settings

    @property
    def seed(self) -> int:
        return self.context.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.context.seed = seed

    def seed_for(self, purpose: str) -> int:
        return self.context.seed_for(purpose)

    @property
    def steps(self) -> int:
        return self.context.steps

    @property
    def lock(self) -> "threading.RLock":
        return self.context.lock

    @property
    def why_python(self) -> str | None:
        """What, if anything, keeps the algorithm's `update` from XLA."""
        return self.context.why_python

    # ---- What it can tell of the agent ----

    @property
    def title(self) -> str:
        return f"{self.name} on {self.task.name}, {self.steps:,} steps"

    @property
    def replays(self) -> dict[str, Replay]:
        """The agent's replay memories, by their paths."""
        return find(self.agent, Replay)

    @property
    def network(self) -> Network:
        """The first network that the agent made."""
        for network in parts_in(self.agent, Network):
            return network
        raise AttributeError(f"{self.name} has no network, and so no model.")

    @property
    def own_model(self) -> Any:
        """The agent's copy of the Keras model that was given as `model=`, or None."""
        return self.context.models.own

    @property
    def model_hash(self) -> bytes | None:
        """A digest of what the user's model computes, or None if there is none."""
        return self.context.models.own_hash

    def signature(self) -> Fingerprint:
        """Equal for two agents only if their tensor methods would trace to the same graph."""
        return self.learner.signature()

    def logged(self) -> LoggedRun:
        """The run as a logger sees it, with its present settings."""
        settings = {"seed": self.seed} | self.settings.to_dict()
        del settings["logger"]
        self._logged.settings = {name: plain_value(x) for name, x in settings.items()}
        return self._logged

    def wanted_info(self) -> dict[str, np.ndarray] | None:
        """A blank for each entry of the task's `info` that rollouts are to hold."""
        wanted: dict[str, np.ndarray] = {}
        for part in parts_in(self.agent):
            wanted |= part.wanted_info(self.task)
        wanted |= tracked_info(self.task, self.settings)
        return wanted or None

    def lender_for(self, task: Task) -> Lender:
        """What decides whether the task's copies are stepped in other processes."""
        lender = self._lenders.of(task)
        lender.take_up(self.settings.env_workers, task.name, task.why_at_home)
        if not self.under_way:
            lender.check_again()
        return lender

    # ---- Exchanging its pieces ----

    def use_agent(self, agent: Owner) -> None:
        """For when another object has taken over the agent's attributes, and with them this run."""
        self.agent = agent
        self.learner.algorithm = agent

    def use_task(self, task: Task) -> None:
        """Train on this from now on. `use_loop` must follow, with a loop that was made for it."""
        self.task = task
        self.learner.task = task
        self.context.task = task
        self.task_settings = TaskSettings(task)

    def use_loop(self, loop: Loop) -> None:
        self.loop = loop
        self._time_limit = self.task.time_limit
        self._versions = self._task_versions()

    def close(self) -> None:
        self.closed = True  # ends a `learn` on another thread
        with self.lock:
            self.loop.close()
            self._lenders.close()
            self.learner.programs.clear()
            for replay in self.replays.values():
                if replay.owns_memory:
                    replay.memory.close()

    # ---- Changing the settings ----

    def kinds(self) -> dict[str, Kind]:
        """What it takes to change each setting."""
        return self.setting_uses.kinds(parts_in(self.agent))

    def set(self, changes: Mapping[str, Any]) -> None:
        with self.lock, deferred_interrupt():
            self.adopt(self.changed_settings(changes, forking=False))

    def changed_settings(self, changes: Mapping[str, Any], forking: bool) -> CommonSettings:
        """The settings with these changes. Raises if one takes a fork, or a new agent."""
        # Looking for edits hashes the task. A fork's history must have them, as its task does.
        if forking or any(name.startswith(FAMILY) for name in [*changes, *self.settings.kinds()]):
            self.follow_task()
        refuse_unknown_weights(changes, self.settings.reward_terms)
        changes = self.settings.checked(spelt_out(changes))
        kinds, present = self.kinds(), self.settings.to_dict()
        for name, value in changes.items():
            if name not in present or value == present[name]:
                continue
            if kinds[name] == "fixed":
                example = "..." if isinstance(value, Linear) else repr(value)
                raise ValueError(
                    f"{name} is built into this agent's state, so it cannot change. Make a new "
                    f"agent: {name_in_code(type(self.agent))}(env, {name}={example})."
                )
            if kinds[name] == "shape" and not forking:
                raise ValueError(
                    f"{name} fixes a shape of the compiled program, so set() cannot change it. "
                    f"Go on with a copy: agent = agent.fork({name}={value!r})."
                )
        settings = self.settings.replace(**changes).with_curves_placed("budget" not in changes)
        self.task_settings.check(settings, changes)
        for descent in self.learner.descents if "optimizer" in changes else ():
            descent.stepper_for(settings.optimizer)  # one that cannot be built is refused now
        return settings

    def adopt(self, settings: CommonSettings, noted: bool = True) -> None:
        """Go on with these settings. If `noted`, the history records each that differs."""
        old = self.settings
        self.task_settings.apply(settings, self.steps)
        self.settings = settings
        self.clock.scalars.assign(settings.scalar_table())
        self.timeline.changes.append(Change(self.steps, settings, noted))
        if self.loop.mid_rollout:  # a replay would not stop just there
            self.timeline.unbroken = False
        if noted:
            self.note_changes(old)

    def note_changes(self, old: CommonSettings) -> None:
        """Record each setting that differs from the old ones. A new optimiser starts afresh."""
        before, now = old.to_dict(), self.settings.to_dict()
        if newly_named := now.keys() - before.keys():
            before |= self.task_settings.own(newly_named)
        for name, value in now.items():
            if value != before[name]:
                self.history.record_change(self.steps, name, before[name], value)
        if not same_rule(self.settings.optimizer, old.optimizer):
            for descent in self.learner.descents:
                descent.reset()
        for replay in self.replays.values() if self.settings.reward_terms else ():
            replay.follow_weights(changed=self.settings.members(WEIGHT) != old.members(WEIGHT))

    def stretch_curves(self, last_step: int) -> None:
        """As in Stable-Baselines3, a function of the progress reaches 0 where `learn` ends."""
        with self.lock, deferred_interrupt():
            stretched = {
                name: dataclasses.replace(curve, steps=last_step)
                for name, curve in self.settings.curves().items()
                if curve.stretches
            }
            if stretched:
                self.adopt(self.settings.replace(**stretched), noted=False)

    # ---- Keeping up with what the user does between two calls of the loop ----

    @contextlib.contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Hold the lock, and drop the programs if anything that they bake in has changed."""
        with self.lock:
            self.task_settings.apply(self.settings, self.steps)
            model_state.follow_freezing(self.context, self.agent)
            if not self.learning:  # in `learn`, only a callback gives the user control
                self.learner.lease.expire()
            variables = variables_of(self.agent).values()
            baked: object
            if self.settings.eager:  # eager code bakes nothing in, so only the settings count
                baked = self.settings.to_dict("switch")
            else:
                task = self.task.baked(self.settings.n_envs, self.device)
                baked = self.learner.signature(variables), task
            signature = baked, [id(variable) for variable in variables]
            if signature != self._programs_signature:
                self.learner.programs.clear()
                self._programs_signature = signature
                self.timeline.unbroken = False
            yield

    def before_advancing(self) -> None:
        """Take the task over from the user, and give every copy of it their changes."""
        is_ready = self.task.training.make_ready(self.under_way)
        self.follow_task()
        self.task.lifting.note_training(self.task.tensor_env)
        if self.eval_task and not self.under_way:
            self.eval_task.training.look()
        if not is_ready or self.task.time_limit != self._time_limit:
            self._renew_environments()
        if self._task_versions() != self._versions:
            self._versions = self._task_versions()
            self.timeline.unbroken = False
        if self.loop.name == "hosted":
            self.task.training.lend_through(self.lender_for(self.task))
        self.under_way = True
        self.mind_gap()

    def follow_task(self) -> None:
        """Note what the user has assigned in the task by hand. A setting follows its parameter."""
        edits = self.task_settings.edits()
        if assigned := self.task_settings.assigned(edits):
            self.adopt(self.settings.replace(**assigned))
        if not self.steps:  # until it has been played, its state would count as edited too
            return
        for name, (old, new) in edits.items():
            if name not in assigned:
                self.history.record_change(self.steps, name, old, new)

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
        """Tell the algorithm and its parts that the next rollout will not follow from the last."""
        self.unlearned = None
        self.timeline.unbroken = False
        with tf.device(self.device):
            for part in parts_in(self.agent):
                part.on_restart()
            self.agent.on_restart()

    def restart_episodes(self) -> None:
        """Abandon the episodes in progress, in the history, the loop and the algorithm."""
        self.history.abandon_episodes()
        with self.task.training.in_use(), tf.device(self.device):
            self.loop.restart(self.learner, self.learner.environment_seed())
        self.break_sequence()

    def _renew_environments(self) -> None:
        """Copy the environments again from the user's own, and start new episodes."""
        self._time_limit = self.task.time_limit
        with tf.device(self.device):
            self.loop.renew(self.learner)
        self.restart_episodes()

    def _task_versions(self) -> list[int]:
        """Numbers that rise whenever the user changes the task or the test task."""
        return [task.training.version for task in (self.task, self.eval_task) if task]


def is_built_in(cls: type) -> bool:
    """Whether an algorithm is one of rlnb's own, and not a user's subclass or copy."""
    return cls.__module__.startswith("rlnb.")


def name_in_code(cls: type) -> str:
    """An algorithm's class as a user would write it: `rlnb.DQN`, or the name of their own."""
    if is_built_in(cls):
        return f"rlnb.{cls.__name__}"
    return cls.__name__
