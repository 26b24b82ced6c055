"""The base of every agent: joins an algorithm to its task, loop, history and views."""

import contextlib
import dataclasses
import os
import secrets
import threading
import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.agents import fitting, forking, inspecting, playing, saving, stepping, training
from rlnb.agents.presets import preset
from rlnb.envs.interface import Envs, Percept
from rlnb.envs.task import Task
from rlnb.loops.algorithm import Algorithm, Clock
from rlnb.loops.base import Loop
from rlnb.loops.compiled import CompiledLoop
from rlnb.loops.evaluation import Evaluation
from rlnb.loops.hosted import HostedLoop
from rlnb.loops.settings import Settings
from rlnb.memory.window import Window
from rlnb.models.custom import computation_hash, private_copy, user_code_in
from rlnb.models.defaults import Layout
from rlnb.models.descent import Descent
from rlnb.models.encoding import encoded_zeros
from rlnb.models.network import Network
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.runtime.backend import Nest, Tensor, choose_device, keras, tf
from rlnb.runtime.chance import seeded
from rlnb.runtime.checks import Number, check_argument
from rlnb.runtime.fingerprint import IfRead, fingerprint
from rlnb.runtime.interrupts import deferred_interrupt
from rlnb.runtime.state import variables_of
from rlnb.views.curves import plot_history
from rlnb.views.playback import Playback


class Agent(Algorithm):
    """An algorithm together with everything it has learned on one task.

    Args:
        env: An id, a Gymnasium environment or vector environment, a function that returns one,
            or an `rlnb.TensorEnv`.
        seed: Fixes the whole run. With none, one is drawn and kept in `agent.seed`.
        model: A Keras model, which is copied, or a function of `(observation_space, action_space)`.
        eval_env: What to evaluate and watch on, where `env` cannot be copied.
        **settings: Override the task's preset. `agent.config` lists and explains them.
    """

    _name: ClassVar[str]  # the built-in algorithm that this is, or derives from
    _settings_class: ClassVar[type[Settings]]
    _panels: ClassVar[tuple[str, ...]]
    _scores_are: ClassVar[str]  # what `_appraise` gives for each action

    def __init__(
        self,
        env: Any,
        *,
        seed: int | None = None,
        model: keras.Model | Callable[..., keras.Model] | None = None,
        eval_env: Any = None,
        **settings: Any,
    ) -> None:
        self._lock: Any = vars(self).get("_lock") or threading.RLock()  # guards the whole state
        users_attributes = set(vars(self)) - {"_lock"}
        settings = self._settings_class.checked(settings)
        seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
        self.seed = secrets.randbelow(2**31) if seed is None else seed
        self._task = task = env if isinstance(env, Task) else self._new_task(env, settings)
        self._eval_task = None if eval_env is None else task.sibling(eval_env)
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self._check_task()
        self._config = self._complete(settings)
        fitting.check_room(self._config, self.observation_space, self.rollout_length, bool(model))
        self._config.check()
        if task is not env:  # a fork's has been examined
            chosen = "normalize_observations" in settings or self._config.normalize_observations
            ours = model is None and self._config.conventions > 1
            fitting.examine(task, seeded=seed is not None, scaled=chosen or ours)
            if task.trial.scale and ours and not chosen:
                self._config = self._config.replace(normalize_observations=True)
        if self._config.loop == "compiled" and (why := self._why_python()):
            raise ValueError(f"loop='compiled' cannot be used, because {why}. Leave loop out.")
        task.wanted = self._wanted_info() or None
        self._window = Window(task.observation_space, task.action_space, self._config.history_sizes)
        self.device = choose_device(self._config.device)
        self.history = History()

        self._learning = self._closed = self._warned_of_model = False
        self._under_way = self._warned_of_mask = False
        self._programs = {}
        self._programs_signature: object = None
        self._best: saving.Snapshot | None = None
        self._duties_done_at: dict[str, int] = {}
        self._predict_keys = np.random.default_rng(self._seed_for("predict"))

        with tf.device(self.device), seeded(self._seed_for("model")):
            self._clock = Clock(self._seed_for("training"), self._config)
            self._build_network(model)
            self._build()
            self._descent = Descent(self.trained_weights())
            self._loop = self._make_loop()
        task.note_use()
        self._own_attributes = {*vars(self), "_own_attributes"} - users_attributes

    # ---- Training ----

    def learn(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        callback: Callable[[Self], bool | None] | None = None,
        display: bool = True,
    ) -> Self:
        """Train for `steps` more environment steps, or until `episodes` more have ended.

        With neither, it trains for `config.budget` steps. Steps round up to whole iterations.
        `callback(agent)` runs every `callback_every` steps, and stops training by returning False.
        After an interrupt or an error the agent is whole, and `learn` goes on from there.
        """
        training.learn(self, steps, episodes, callback, display)
        return self

    def step(self) -> Step:
        """One iteration of `learn`. The record shows its numbers, and holds them as arrays."""
        return stepping.step(self)

    def set(self, **settings: Any) -> None:
        """Change settings, from the next iteration on. A number replaces any schedule."""
        with self._lock, deferred_interrupt():
            old, new = self._config, self._changed_config(settings, forking=False)
            self._config = new
            self._clock.scalars.assign(new.scalar_table())
            self._note_changes(old)

    def set_env(self, env: Any, *, eval_env: Any = None) -> None:
        """Go on in another task with the same spaces, such as the next stage of a curriculum."""
        forking.move(self, env, eval_env)

    def fork(self, **settings: Any) -> Self:
        """An independent copy of the whole training state, with these settings changed."""
        return forking.fork(self, settings)

    def best(self) -> Self:
        """A copy of the agent as it was at its best evaluation by `eval_every`, without replay."""
        return forking.best(self)

    # ---- Using what was learned ----

    def predict(
        self,
        observation: Nest,
        state: Nest = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        reward: Any = None,
        action_mask: Any = None,
    ) -> tuple[Any, Nest]:
        """The action for an observation, or a batch of them, and the state to pass in next time.

        The state is None unless the agent has a memory, which `episode_start` clears.
        """
        return playing.predict(
            self, observation, state, episode_start, deterministic, reward, action_mask
        )

    def evaluate(
        self,
        episodes: int = 10,
        *,
        steps: int | None = None,
        deterministic: bool = True,
        epsilon: float = 0.0,
        seed: int | None = None,
        env: Any = None,
    ) -> Evaluation:
        """Play whole episodes on a separate environment. Training is not affected.

        With `steps`, it plays episodes until they add up to that many steps. `epsilon` is the
        chance of a random action. With no `seed`, every call meets the same starting states.
        """
        return playing.evaluate(self, episodes, steps, deterministic, epsilon, seed, env)

    def watch(
        self, *, deterministic: bool = True, seed: int | None = None, env: Any = None
    ) -> Playback:
        """One episode, as an animation that plays inline."""
        return playing.watch(self, deterministic, seed, env)

    def plot(self, *panels: str, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """The learning curves. Name panels to choose them: `plot("reward", "grad_norm")`."""
        known = ["reward", "length", "evaluation", *self._panels, *self.history._figure_names()]
        known += inspecting.GRID_PANELS if inspecting.gridworld_of(self) else ()
        for name in panels:
            if name not in known:
                raise ValueError(
                    f"There is no curve {name!r}; there are {[*dict.fromkeys(known)]}."
                )
        panels = panels or (("reward",) if isinstance(ax, Axes) else self._default_panels())
        return plot_history(self.history, panels, self._title(), ax, inspecting.maps(self, panels))

    def plot_values(
        self,
        x: int = 0,
        y: int = 1,
        *,
        at: Nest = None,
        ranges: Any = None,
        labels: Sequence[str] | None = None,
        ax: Sequence[Axes] | None = None,
    ) -> Figure:
        """The value and the greedy action over two dimensions of the observation.

        The others are as in the observation `at`. `ranges` is ((low, high), (low, high)). Both are
        otherwise taken from some episodes. On a gridworld, it shows the learned and exact values.
        """
        return inspecting.plot_values(self, x, y, at, ranges, labels, ax)

    @property
    def model(self) -> keras.Model:
        """The Keras model, whose weights are the ones being trained."""
        if any(tf.nest.flatten(self.network.moments)) and not self._warned_of_model:
            self._warned_of_model = True
            warnings.warn(
                "With normalize_observations, agent.model takes observations standardised by "
                "running means and variances, which it does not hold. Called or saved alone, it "
                "will not act as the agent does: use agent.predict, or agent.save and rlnb.load.",
                stacklevel=2,
            )
        return self.network.model

    @property
    def loop(self) -> str:
        """Which loop trains this agent: "compiled", "hosted" or "asynchronous"."""
        return self._loop.name

    # ---- Keeping and releasing ----

    def save(self, path: str | os.PathLike[str], *, replay: bool | None = None) -> None:
        """Write the whole training state to one file, for `rlnb.load`.

        By default that includes the replay memory, unless it is in a file of its own.
        """
        saving.save(self, path, not self._replay_on_disk() if replay is None else replay)

    def close(self) -> None:
        """Release the environments. The agent can still predict, be evaluated and be saved."""
        self._closed = True  # ends a `learn` on another thread
        with self._lock:
            self._loop.close()
            self._programs.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass may use such a name for its own ends, but nothing of ours would read it.
        ours = type(self).__module__.startswith("rlnb.") and "_own_attributes" in vars(self)
        if ours and name in self._settings_class.kinds():
            raise AttributeError(f"{name} is a setting: use agent.set({name}={value!r}).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        eager = ", eager" if self._config.eager else ""
        why = f", because {self._why_python()}" if self._why_python() else ""
        return (
            f"<{type(self).__name__} on {self._task.name}, seed {self.seed}: {self.steps:,} steps, "
            f"{self.history._count_episodes():,} episodes; "
            f"{self.loop} loop{eager} on {self.device}{why}>"
        )

    # ---- What each algorithm adds to the construction ----

    @abstractmethod
    def _check_task(self) -> None:
        """Refuse a task that the algorithm cannot learn."""

    @abstractmethod
    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        """The default model, or the user's after checking its outputs."""

    @abstractmethod
    def _step_record(self, seen: Nest, fields: dict[str, Any]) -> Step:
        """The record of `step`, from the stepped loop's values and the fields of every agent."""

    @abstractmethod
    def _appraise(self, percept: Percept, state: Nest) -> tuple[Tensor, Tensor | None]:
        """For the views: each state's value, and Q or π for each Discrete action."""

    def _build(self) -> None:
        """Create any further state, such as a target network."""

    def _for_evaluation(self, envs: Envs) -> Envs:
        """The environments, with any measures that the algorithm adds."""
        return envs

    def _wanted_in_play(self, task: Task) -> dict[str, np.ndarray] | None:
        """What those measures need from the `info` of a task that is only played."""
        return None

    def _wanted_info(self) -> dict[str, np.ndarray]:
        """A blank for each entry of the task's `info` that the algorithm learns from."""
        return {}

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Adjust a preset to the settings that the user gave."""
        return values

    # ---- What an agent with replay adds ----

    def _before_advancing(self) -> None:
        """Take up what the user has done since the loop last ran."""
        # If they have played its episode between two calls of `learn`, the agent's is gone.
        if self._loop.is_idle and self._task.take_up_changes() and not self._under_way:
            self._restart_episodes()
        self._under_way = True

    def _replay_on_disk(self) -> bool:
        return False

    def _holds_replay(self) -> bool:
        return False

    def _stored_state(self, replay: bool) -> dict[str, Any]:
        """The variables and arrays that make up the training state, by path."""
        # The table of scalars follows from the settings, and a later release may have more.
        skipped = ("clock/scalars",) if replay else ("clock/scalars", "memory/")
        return {path: v for path, v in variables_of(self).items() if not path.startswith(skipped)}

    @classmethod
    def _settings_to_load(
        cls, saved: dict[str, Any], file: Path, has_replay: bool
    ) -> dict[str, Any]:
        return saved

    # ---- Internals ----

    def _title(self) -> str:
        return f"{type(self).__name__} on {self._task.name}, {self.steps:,} steps"

    def _default_panels(self) -> tuple[str, ...]:
        first, *rest = self._panels
        if inspecting.gridworld_of(self):
            return first, rest[0], *inspecting.GRID_PANELS
        return (first, "evaluation", *rest[:-1]) if self._config.eval_every else self._panels

    def _layout(self) -> Layout:
        return Layout(*(getattr(self._config, name) for name in Layout._fields))

    def _new_task(self, env: Any, settings: dict[str, Any]) -> Task:
        limit, any_mask = settings.get("max_episode_steps"), settings.get("conventions") != 1
        return Task(env, limit, self._seed_for("task"), any_mask)

    def _complete(self, given: dict[str, Any]) -> Settings:
        task, given = self._task, dict(given)
        if task.n_envs is not None:
            given.setdefault("n_envs", task.n_envs)
            if task.is_vector and given["n_envs"] != task.n_envs:
                raise ValueError(
                    f"n_envs is {given['n_envs']}, but the vector environment holds {task.n_envs}: "
                    "leave n_envs out."
                )
        defaults = self._settings_class()
        values = self._fit_preset(
            defaults.to_dict() | preset(self._name, task, bool(given.get("recurrent"))), given
        )
        return dataclasses.replace(defaults, **defaults.checked(values | given))

    def _build_network(self, model: Any) -> None:
        example = encoded_zeros(self._window.space, 2)
        self._custom_model = self._model_hash = None
        if model is not None:
            if callable(model) and not isinstance(model, keras.Layer):
                model = model(self._window.space, self.action_space)
            self._custom_model = private_copy(model, example)
            self._first_weights = self._custom_model.get_weights()
            self._model_hash = computation_hash(self._custom_model, example)
        self.network = Network(
            self._make_model(self._custom_model),
            self._window.space,
            lambda x: self._config.normalize_observations and not self._layout().picture_axes(x),
        )

    def _make_loop(self) -> Loop:
        task, config, seed = self._task, self._config, self._environment_seed()
        if config.loop == "asynchronous":
            raise ValueError(f"{self._name} has no asynchronous loop: that is A3C's and GA3C's.")
        if task.tensor_env is not None and config.loop != "hosted" and not self._why_python():
            return CompiledLoop(self, task.batch(config.n_envs), seed)
        if config.loop == "compiled":
            raise ValueError(
                f"loop='compiled' needs a tensor environment or the id of one, and {task.name} as "
                "given runs in Python. Leave loop out, or write the task as an rlnb.TensorEnv."
            )
        return HostedLoop(self, task.open(config.n_envs, eager=config.eager), seed)

    def _twin(self, config: Settings, lock: Any = None) -> Self:
        return forking.untrained_twin(self, config, lock, Agent.__init__)

    def _changed_config(self, settings: dict[str, Any], forking: bool) -> Settings:
        kinds = self._config.kinds()
        for name, value in self._config.checked(settings).items():
            if value == getattr(self._config, name):
                continue
            if kinds[name] == "fixed":
                raise ValueError(
                    f"{name} is built into this agent's state, so it cannot change. Make a new "
                    f"agent: rlnb.{self._name}(env, {name}={value!r})."
                )
            if kinds[name] == "shape" and not forking:
                raise ValueError(
                    f"{name} fixes a shape of the compiled program, so set() cannot change it. "
                    f"Go on with a copy: agent = agent.fork({name}={value!r})."
                )
        return self._config.replace(**settings)

    def _note_changes(self, old: Settings) -> None:
        for name, value in self._config.to_dict().items():
            if value != getattr(old, name):
                self.history._record_change(self.steps, name, getattr(old, name), value)
        if self._config.optimizer != old.optimizer:
            self._descent.reset()

    def _restart_episodes(self) -> None:
        self.history._abandon_episodes()
        with tf.device(self.device):
            self._loop.restart(self, self._environment_seed())
            self.on_restart()
        self._task.note_use()

    def _users_attributes(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in self._own_attributes}

    def _signature(self) -> Hashable:
        if len(self.network.model.trainable_variables) != len(self.network.weights):
            raise ValueError(
                "Layers cannot be frozen or thawed in an existing agent. Do it on a model, and "
                "give that to a new one as model=."
            )
        attributes = self._users_attributes()
        model = self._model_hash, user_code_in(self.network.model)
        task = (
            self.observation_space,
            self.action_space,
            self._task.has_mask,
            self._task.has_gaps,
            self._task.wanted,
        )
        settings = self._traced_settings(), IfRead(self._config.to_dict("host"), seed=self.seed)
        # The user's variables are arguments of the program; whatever lies beside them is not.
        return fingerprint(
            (type(self), attributes, settings, model, task, self.rollout_length),
            passed=variables_of(attributes).values(),
        )

    def _traced_settings(self) -> dict[str, Any]:
        return self._config.to_dict("switch", "shape", "fixed")

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """Hold the lock, and drop the programs if anything that they bake in has changed."""
        with self._lock:
            config = self._config  # eager code bakes nothing in, so only the settings count
            signature = (
                config.to_dict("switch") if config.eager else (self._signature(), self._task.key()),
                [id(v) for v in variables_of(self._users_attributes()).values()],
            )
            if signature != self._programs_signature:
                self._programs.clear()
                self._programs_signature = signature
            yield
