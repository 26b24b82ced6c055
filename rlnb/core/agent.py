"""The base of every algorithm: the methods that one defines, and the verbs that it gets for it."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Never, Self, cast

import numpy as np
import pandas as pd
from gymnasium import Space
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rlnb.adapters.tap import Options
from rlnb.backend import notes
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, keras
from rlnb.backend.state import Stateful
from rlnb.core import sb3_compat
from rlnb.core.step_views import StepView
from rlnb.envs.interface import Percept
from rlnb.maths.random import Random
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.rollout import Rollout
from rlnb.memory.tables.columns import Columns
from rlnb.parts.action_values import count_actions
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import Context
from rlnb.parts.model_registry import ModelSource
from rlnb.parts.part import Appraisal, parts_in
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.training import (
    asking,
    building,
    by_columns,
    clearing,
    evaluation,
    explaining,
    exporting,
    forking,
    inspecting,
    learning,
    manual_loop,
    rewinding,
    saving,
    stepping,
    task_change,
)
from rlnb.training.breakpoints import Condition
from rlnb.training.episodes import Episodes
from rlnb.training.loops.worker_threads import AsynchronousLoop
from rlnb.training.options import GivenOptions
from rlnb.training.owner import Blueprint, EnvSource
from rlnb.training.rules import Rule
from rlnb.training.run import Run, is_built_in, name_in_code
from rlnb.views.explanation import Explanation
from rlnb.views.playback import Playback


class _Replaceable:
    """Like `property`, but an algorithm may put an attribute of its own in its place."""

    def __init__(self, get: Callable[["Agent"], object]) -> None:
        self._get = get
        self.__doc__ = get.__doc__

    def __get__(self, agent: "Agent | None", cls: type) -> object:
        return self if agent is None else self._get(agent)


_default: Callable[[Callable[["Agent"], object]], Any] = _Replaceable
_FROM_THE_RUN = "_run", "seed", "device", "history"  # the attributes that `start_run` sets


class Agent(Stateful, sb3_compat.Habits, ABC):
    """An algorithm together with everything it has learned on one task.

    Args:
        env: An id, a Gymnasium environment or vector environment, a function that returns one,
            an `rlnb.TensorEnv`, or a game: an `rlnb.TensorGame` or one of PettingZoo's. For an
            agent that learns offline, it may be the data alone.
        seed: Fixes the whole run. With none, one is drawn and kept in `agent.seed`.
        model: A Keras model, which is copied, or a function of `(observation_space, action_space)`.
        eval_env: A test task to evaluate and watch on, in place of a copy of `env`.
        **settings: Override the task's preset. `agent.config` lists and explains them.
    """

    Settings: ClassVar[Any] = CommonSettings
    presets: ClassVar[str | None] = None  # the built-in algorithm whose tuned settings it takes
    whole_episodes = False  # whether each rollout is one episode from each environment
    group_size = 1  # with those: how many neighbouring environments start each episode alike
    learns_offline = False  # whether it takes no steps, and learns from a `Dataset` alone
    actions_in_parts = False  # if not, an action's parts are combined into one Discrete action
    acts_by_search = False  # whether each action takes a search, which is dear, and a loop
    plays_both_seats = False  # in a game: whether a rollout has both players' moves, in turn
    model_is_dynamics = False  # whether `model=` is for a `Dynamics`, and so takes an action too
    loop_class: ClassVar[type[AsynchronousLoop] | None] = None  # in place of the usual loops

    seed: int
    device: str
    history: History
    _run: Run

    def __init__(
        self,
        env: EnvSource | ReplayMemory,
        *,
        seed: int | None = None,
        model: ModelSource | None = None,
        eval_env: EnvSource | None = None,
        **settings: Any,
    ) -> None:
        self.start_run(building.plan(type(self), env, seed, model, eval_env, settings))

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        parent = next(base for base in cls.__mro__[1:] if issubclass(base, Agent))
        if not (isinstance(cls.Settings, type) and issubclass(cls.Settings, CommonSettings)):
            name = name_in_code(parent)
            raise TypeError(f"Write class Settings({name}.Settings), to keep its settings too.")
        for name, value in vars(cls).items():
            if isinstance(value, dataclasses.Field):
                raise TypeError(f"{name} = setting(...) belongs in the inner class Settings.")

    # ---- For the engine. These have no docstrings, which keeps them out of the manual ----

    def start_run(self, blueprint: Blueprint) -> None:
        # The constructor calls this. So does a fork, which passes by a subclass's constructor.
        self._run = Run(self, blueprint)
        # Not by assignment, which refuses `device` as the name of a setting.
        vars(self).update(seed=self._run.seed, device=self._run.device, history=self._run.history)
        building.build(self._run, blueprint)

    def context_for_parts(self) -> Context:
        if "_run" not in vars(self):
            raise RuntimeError("Make the parts in build(), so that forks have them.")
        return self._run.context

    def own_attributes(self) -> dict[str, object]:
        # What `build`, or the user, has put on it. The copy is in case another thread adds more.
        return {name: x for name, x in vars(self).copy().items() if name not in _FROM_THE_RUN}

    def traced_facts(self) -> None:
        return None  # code that reads another agent is traced again

    # ---- What an algorithm defines ----

    def build(self) -> None:
        """Make the parts and variables, as attributes. They are saved and forked with the agent."""

    @abstractmethod
    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        """An action for each environment, or (that, the state for the next step)."""

    @abstractmethod
    def update(self, rollout: Rollout, random: Random) -> Figures | None:
        """Learn from the latest steps. The figures become columns of `history.updates`."""

    def appraise(self, percept: Percept, state: Nest) -> Appraisal:
        """V, Q and π, for `value`, the pictures and `check`. By default, what the parts tell."""
        appraisal = Appraisal()
        for part in parts_in(self):
            appraisal = part.appraise(percept, state, appraisal)
        return appraisal

    def appraise_returns(self, percept: Percept, state: Nest) -> Nest:
        """Equally likely returns for each action, [n, actions, k], if it learns their spread."""
        return None

    def initial_state(self, n: int) -> dict[str, Nest]:
        """Entries for the state that `act` carries from step to step, with `n` rows each.

        Those whose names start with an underscore are present only in training.
        """
        return {}

    def on_restart(self) -> None:
        """Runs when the next rollout will not follow on from the last."""

    @_default
    def rollout_length(self) -> int:
        """The steps that each environment takes between updates: `n_steps`, if there is one."""
        longest = self._run.task.time_limit or 1000
        return getattr(self.config, "n_steps", None) or (longest if self.whole_episodes else 1)

    @_default
    def panels(self) -> tuple[str, ...]:
        """The curves that `plot` and the dashboard show: the reward, and the first figures."""
        dull = "grad_norm", "learning_rate"
        names = [name for name in self.history.figure_names() if not name.endswith(dull)]
        return "reward", *(names[:3] if self.steps and names else ["length"])

    @_default
    def step_view(self) -> StepView:
        return StepView()

    # ---- What it can use ----

    @property
    def config(self) -> CommonSettings:
        """The settings. In `act` and `update` each scalar is a tensor of its current value."""
        return self._run.context.config

    @property
    def steps(self) -> int | Tensor:
        """The environment steps trained so far. In `act` and `update` it is a tensor."""
        return self._run.steps

    @_default
    def observation_space(self) -> Space:
        """The task's space of observations."""
        return self._run.task.observation_space

    @_default
    def action_space(self) -> Space:
        """The task's space of actions."""
        return self._run.task.actions.space

    @_default
    def n_actions(self) -> int:
        """If the actions are not Discrete, this raises an error that says so."""
        return count_actions(self._run.context)

    @_default
    def columns(self) -> Columns | None:
        """How the table that it learns from was read, or None if it has no table."""
        return self._run.context.columns

    def note(self, **values: Nest) -> None:
        """Put these tensors in the `notes` of `agent.step()`. In `learn` it does nothing."""
        notes.note(**values)

    # ---- Training ----

    def learn(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        callback: Callable[[Self], bool | None] | None = None,
        display: bool = True,
        offline: bool = False,
        pause_when: str | Condition | None = None,
        **others: Never,
    ) -> Self:
        """Train for `steps` more environment steps, or until `episodes` more have ended.

        With neither, it trains for `config.budget` steps. Steps round up to whole iterations.
        `callback(agent)` runs every `callback_every` steps, and stops training by returning False.
        After an interrupt or an error the agent is whole, and `learn` goes on from there.
        With `offline`, it makes that many steps' updates from its replay memory, and takes none.

        `pause_when` is "loss_jump", "q_too_large", "first_reward", or a function of an iteration's
        figures. Training stops just before the first iteration for which it holds, so that `step`
        shows that one, and `paused_by` says why.
        """
        sb3_compat.refuse("learn", others)
        learning.learn(self._run, steps, episodes, callback, display, offline, pause_when)
        return self

    def step(self) -> Step:
        """One iteration of `learn`. The record shows its numbers, and holds them as arrays."""
        return stepping.step(self._run)

    def collect(self) -> Rollout:
        """The first half of an iteration: act, and return the steps as NumPy arrays."""
        return manual_loop.collect(self._run)

    def learn_from(self, rollout: Rollout) -> dict[str, float]:
        """The second half: one `update` on this rollout. Returns its figures."""
        return manual_loop.learn_from(self._run, rollout)

    def set(self, **settings: Any) -> None:
        """Change settings, from the next iteration on. A number replaces any schedule."""
        self._run.set(settings)

    def set_env(self, env: EnvSource, *, eval_env: EnvSource | None = None) -> None:
        """Go on in another task with the same spaces, such as the next stage of a curriculum.

        Any test task stays the one to evaluate on, unless `eval_env` gives another.
        """
        task_change.set_env(self._run, env, eval_env)

    def clear_memory(self) -> None:
        """Forget the stored steps, when a change of the task has made them wrong.

        The weights stay and the episodes restart. Updates wait for `learning_starts` new steps.
        """
        clearing.clear_memory(self._run)

    def fork(self, **settings: Any) -> Self:
        """An independent copy of the whole training state, with these settings changed."""
        return cast(Self, forking.fork(self._run, settings))

    def rewind(self, step: int) -> Self:
        """A copy of the agent as it was on reaching this step, or the end of its iteration.

        Where the run cannot be replayed exactly, it is the nearest snapshot, with a warning.
        """
        return cast(Self, rewinding.rewind(self._run, step))

    def best(self) -> Self:
        """A copy of the agent as it was at its best evaluation by `eval_every`, without replay."""
        return cast(Self, forking.best(self._run))

    # ---- Using what was learned ----

    def predict(
        self,
        observation: Nest,
        state: Nest = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        reward: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
    ) -> tuple[Any, Nest]:
        """The action for an observation, or a batch of them, and the state to pass in next time.

        The state is None unless the agent has a window, an LSTM or a plan. `episode_start` clears
        it. An agent that has learned from a table also takes a frame, or one row as a Series or a
        dict, and answers with the table's own labels.
        """
        asked = by_columns.asked(self._run, observation)
        action, state = asking.predict(
            self._run, asked.observation, state, episode_start, deterministic, reward, action_mask
        )
        return asked.actions(action), state

    def value(
        self,
        observation: Nest,
        state: Nest = None,
        *,
        reward: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """V for an observation or a batch, in the task's own units of reward."""
        asked = by_columns.asked(self._run, observation)
        values = asking.appraise(self._run, "value", asked.observation, state, reward, action_mask)
        return asked.values(values)

    def q_values(
        self,
        observation: Nest,
        state: Nest = None,
        *,
        reward: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """Q for each action, for an observation or a batch. A masked action has −∞."""
        asked = by_columns.asked(self._run, observation)
        q = asking.appraise(self._run, "q", asked.observation, state, reward, action_mask)
        return asked.for_each_action(q)

    def action_probabilities(
        self,
        observation: Nest,
        state: Nest = None,
        *,
        reward: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """π for each action, for an observation or a batch."""
        run, asked = self._run, by_columns.asked(self._run, observation)
        pi = asking.appraise(run, "probabilities", asked.observation, state, reward, action_mask)
        return asked.for_each_action(pi)

    def return_quantiles(
        self, observation: Nest, state: Nest = None, *, reward: ArrayLike | None = None
    ) -> np.ndarray:
        """Equally likely returns, [action, quantile], for an observation or each of a batch."""
        observation = by_columns.asked(self._run, observation).observation
        return asking.return_quantiles(self._run, observation, state, reward)

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        steps: int | None = None,
        deterministic: bool | None = None,
        epsilon: float | None = None,
        seed: int | None = None,
        env: EnvSource | None = None,
        policy: Rule | None = None,
        record: bool = False,
        options: GivenOptions = None,
    ) -> Episodes:
        """Play whole episodes on a separate environment. Training is not affected.

        `episodes`, `deterministic` and `epsilon` are by default as the `eval_` settings say.
        With `steps`, it plays episodes until they add up to that many steps. `epsilon` is the
        chance of a random action. With no `seed`, every call meets the same starting states.
        `policy(observation)` gives actions in place of the agent, such as by a hand-made rule.

        `record` keeps every step, as the result's `.steps`. `options` is a list of dicts, and one
        episode is played for each, from `reset(options=)`.
        """
        return evaluation.evaluate(
            self._run, episodes, steps, deterministic, epsilon, seed, env, policy, record, options
        )

    def watch(
        self,
        *,
        deterministic: bool = True,
        seed: int | None = None,
        env: EnvSource | None = None,
        options: Options | None = None,
    ) -> Playback:
        """One episode, as an animation that plays inline, or as curves if the task draws nothing.

        `options` are for the task's `reset(options=)`.
        """
        return evaluation.watch(self._run, deterministic, seed, env, options)

    def plot(self, *panels: str, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """The learning curves. Name panels to choose them: `plot("reward", "grad_norm")`."""
        return inspecting.plot(self._run, panels, ax)

    def plot_values(
        self,
        x: int | str = 0,
        y: int | str = 1,
        *,
        at: Nest = None,
        ranges: inspecting.Ranges | None = None,
        labels: Sequence[str] | None = None,
        action_mask: inspecting.Masks | None = None,
        ax: Sequence[Axes] | None = None,
    ) -> Figure:
        """The value and the greedy action over two dimensions of the observation, by place or name.

        The others are as in the observation `at`. `ranges` is ((low, high), (low, high)). Both are
        otherwise taken from some episodes. On a gridworld, it shows the learned and exact values.
        A task with masks needs `action_mask`: one mask, or a function that gives an observation's.
        """
        return inspecting.plot_values(self._run, x, y, at, ranges, labels, action_mask, ax)

    def explain(
        self,
        observation: Nest,
        state: Nest = None,
        *,
        reward: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
        labels: Sequence[str] | None = None,
        background: Nest = None,
        patch: int | None = None,
    ) -> Explanation:
        """Which inputs moved the greedy decision for one observation, and how far.

        Each input is compared with its values in `background`, a batch of observations, which is
        by default taken from a few episodes. `labels` names the observation's numbers. A picture
        is cut into squares of `patch` pixels a side. The other arguments are those of `predict`.
        """
        return explaining.explain(
            self._run, observation, state, reward, action_mask, labels, background, patch
        )

    def running_reward(self) -> pd.Series:
        """After each episode, by step: 0.9 × what it was + 0.1 × that episode's reward."""
        rewards = self.history.episodes.set_index("step")["reward"]
        return rewards.ewm(alpha=0.1, adjust=False).mean()

    @_default
    def task_parameters(self) -> dict[str, object]:
        """Each `env__` setting that the task has, with its present value."""
        run = self._run
        with run.lock:
            run.follow_task()
            return run.task_settings.present(run.settings, run.steps)

    @_default
    def title(self) -> str:
        """The algorithm, the task and the steps, as a heading for a picture."""
        return self._run.title

    @_default
    def paused_by(self) -> str | None:
        """If a breakpoint ended the last `learn`, a sentence that says where and why."""
        return self._run.paused_by

    @_default
    def model(self) -> keras.Model:
        """The first network's Keras model, whose weights are the ones being trained.

        With `normalize_observations` it starts with the standardising, so it takes raw values.
        """
        return self._run.network.standalone_model()

    @property
    def loop(self) -> str:
        """Which loop trains this agent: "compiled", "hosted", "asynchronous" or "offline"."""
        return self._run.loop.name

    # ---- Keeping and releasing ----

    def save(self, path: str | os.PathLike[str], *, replay: bool | None = None) -> None:
        """Write the whole training state to one file, for `rlnb.load`.

        By default that includes the replay memory, unless it is in a file of its own.
        """
        saving.save(self._run, path, replay)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the greedy policy as an .onnx or a .keras file, which runs without rlnb."""
        exporting.export(self._run, path)

    def close(self) -> None:
        """Release the environments. The agent can still predict, be evaluated and be saved."""
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass may use such a name for its own ends, but nothing of ours would read it.
        if is_built_in(type(self)) and "_run" in vars(self) and name in self.config.kinds():
            raise AttributeError(f"{name} is a setting: use agent.set({name}={value!r}).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        run = self._run
        eager = ", eager" if run.settings.eager else ""
        why = f", because {run.why_python}" if run.why_python else ""
        return (
            f"<{run.name} on {run.task.name}, seed {run.seed}: {run.steps:,} steps, "
            f"{run.history.count_episodes():,} episodes; "
            f"{run.loop.name} loop{eager} on {run.device}{why}>"
        )
