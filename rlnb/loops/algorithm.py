"""What the loops need of an algorithm: tensor methods that never call an environment."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from gymnasium import Space
from optree import tree_map

from rlnb.envs.interface import Percept
from rlnb.envs.task import Task
from rlnb.loops.settings import Settings
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.maths.random import Random
from rlnb.maths.shapes import no_outer_broadcast
from rlnb.memory.rollout import Rollout, merge_time
from rlnb.memory.window import Window
from rlnb.models.descent import Descent, flatten
from rlnb.models.network import Network
from rlnb.runtime import notes
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.program import Program
from rlnb.runtime.state import Stateful, variable

Figures = dict[str, Tensor]  # scalars for the history, by name

# While an algorithm's tensor code runs: that algorithm, and its settings as tensors.
_running: ContextVar[tuple[object, Any]] = ContextVar("running", default=(None, None))


class Clock(Stateful):
    """How far training has come, and with it the schedules and the random numbers."""

    def __init__(self, key: int, settings: Settings) -> None:
        self.key = variable(key, tf.int64)
        self.steps = variable(0, tf.int64)
        self.iterations = variable(0, tf.int64)
        self.scalars = variable(settings.scalar_table())

    def random(self, purpose: Tensor) -> Random:
        """This iteration's stream for one purpose: 0 is the update, and 1 + i is actor i."""
        return Random(self.key).at(self.iterations).at(purpose)

    def tick(self, valid: Tensor, real: Tensor = True) -> None:
        """Count an iteration with these steps, if it is `real`."""
        count = tf.cast(real, tf.int64)
        self.steps.assign_add(count * tf.math.count_nonzero(valid))
        self.iterations.assign_add(count)


class Algorithm(Stateful, ABC):
    """One iteration is `rollout_length` calls of `act`, then one of `update`."""

    whole_episodes = False  # whether each rollout is one episode from each environment

    seed: int
    observation_space: Space
    action_space: Space
    _task: Task
    _window: Window
    network: Network
    device: str
    _config: Settings
    _clock: Clock
    _descent: Descent
    _programs: dict[Hashable, Program]

    # ---- What an algorithm defines ----

    @property
    @abstractmethod
    def rollout_length(self) -> int:
        """The steps that each environment takes between updates."""

    @abstractmethod
    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        """An action for each environment, and what to remember for the next step."""

    @abstractmethod
    def update(self, rollout: Rollout, random: Random) -> Figures:
        """Learn from the latest steps."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor | tuple[Tensor, Figures]:
        """The scalar to minimise, optionally with figures for the history."""

    def initial_state(self, n: int) -> dict[str, Nest]:
        """What the agent remembers of `n` episodes before they start.

        Entries whose names start with an underscore are present only in training.
        """
        return {}

    def on_restart(self) -> None:
        """Runs when the episodes in progress are abandoned."""

    # ---- What it can use ----

    @property
    def config(self) -> Any:
        """The settings. In tensor methods each scalar is a tensor that holds its current value."""
        running, tensors = _running.get()
        return tensors if running is self else self._config

    @property
    def steps(self) -> Any:
        """The environment steps trained so far. In tensor methods it is a tensor."""
        steps = self._clock.steps
        return steps.read_value() if _running.get()[0] is self else int(steps.numpy())

    def minimize(self, batch: Any) -> Figures:
        """One step down the gradient of `loss(batch)`."""
        if notes.notes_are_wanted():
            return self._minimize_with_notes(batch)
        return self.descend(*self.gradient(batch))

    def note(self, **values: Nest) -> None:
        """Put these tensors in the `notes` of `agent.step()`. In `learn` it does nothing."""
        notes.note(**values)

    def gradient(self, batch: Any) -> tuple[Tensor, Figures]:
        """The gradient of `loss(batch)` as one long vector, and the loss's figures."""
        weights = self.trained_weights()
        with tf.GradientTape() as tape, no_outer_broadcast():
            result = self.loss(batch)
            loss, figures = result if isinstance(result, tuple) else (result, {})
            if not tf.is_tensor(loss) or loss.shape.rank != 0:
                raise ValueError(
                    f"loss() must return a scalar tensor, such as a mean; got {loss!r}."
                )
            loss, self.network.penalties = sum(self.network.penalties, loss), []
        gradients = tape.gradient(loss, weights)
        if all(g is None for g in gradients):
            raise ValueError(
                "The loss does not depend on the weights: compute it from self.network."
            )
        dense = [
            tf.zeros_like(w) if g is None else tf.convert_to_tensor(g)
            for g, w in zip(gradients, weights, strict=True)
        ]
        figures = {name: tf.reduce_mean(tf.cast(x, tf.float32)) for name, x in figures.items()}
        return flatten(dense), {"loss": loss, **figures}

    def descend(self, gradient: Tensor, figures: Figures) -> Figures:
        """Apply a gradient with the optimiser."""
        config = self.config
        norm = self._descent.apply(
            self.trained_weights(),
            figures["loss"],
            gradient,
            self._optimizer(),
            config.learning_rate,
            config.max_grad_norm,
        )
        return {**figures, "grad_norm": norm, "learning_rate": config.learning_rate}

    def trained_weights(self) -> list[tf.Variable]:
        return self.network.weights

    # ---- What the loops call ----

    @contextlib.contextmanager
    def _live(self) -> Iterator[None]:
        """Make `config` and `steps` give tensors, so that no program bakes their values in."""
        token = _running.set(
            (self, self._config.as_tensors(self._clock.scalars, self._clock.steps))
        )
        try:
            yield
        finally:
            _running.reset(token)

    def _optimizer(self) -> Optimizer:
        rule = self.config.optimizer
        return OPTIMIZERS[rule]() if isinstance(rule, str) else rule

    def _blank_state(self, n: int) -> dict[str, Nest]:
        """`initial_state`, with an empty history if the network sees one."""
        return self.initial_state(n) | self._window.blank(n)

    def _perceive(self, percept: Percept, state: Nest) -> tuple[Percept, Nest]:
        """Add a percept to the history, and make that the observation."""
        if not self._window.reach:
            return percept, state
        reward = self._clipped(percept.reward)
        past = self._window.push(state, percept.observation, reward, percept.episode_start)
        return percept._replace(observation=self._window.view(past)), state | {"history": past}

    def _act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        """`act`, on what the network sees of an environment's own percept."""
        percept, state = self._perceive(percept, state)
        action, next_state = self.act(percept, state, random, explore)
        if self._window.reach:
            next_state = next_state | {"history": state["history"]}
        return action, self._window.acted(next_state, action)

    def _with_histories(self, rollout: Rollout) -> Rollout:
        """The rollout with its observations as the network sees them."""
        if not self._window.reach:
            return rollout
        steps, leading = merge_time(rollout), rollout.reward.shape
        goes_on, reward = tf.zeros_like(steps.episode_start), self._clipped(steps.reward)
        after = self._window.push(steps.next_state, steps.next_observation, reward, goes_on)
        seen, next_seen = tf.nest.map_structure(
            lambda x: tf.reshape(x, [*leading, *x.shape[1:]]),
            (self._window.view(steps.next_state["history"]), self._window.view(after)),
        )
        return rollout._replace(observation=seen, next_observation=next_seen)

    def _prepared(self, rollout: Rollout) -> Rollout:
        """The rollout as the algorithm learns from it."""
        return rollout._replace(reward=self._clipped(rollout.reward))

    def _clipped(self, reward: Tensor) -> Tensor:
        return tf.clip_by_value(reward, -self.config.clip_rewards, self.config.clip_rewards)

    def _track(self, rollout: Rollout) -> None:
        """Update running statistics. It follows learning, so acting and learning see the same."""
        if self._config.normalize_observations:
            seen = self._with_histories(rollout).observation
            self.network.observe(*merge_time((seen, rollout.valid)))

    def _learn_from(self, rollout: Rollout) -> Figures:
        """The second half of an iteration. "updates" counts the gradient steps it took."""
        random, before = self._clock.random(0), self._descent.count.read_value()
        self._clock.tick(rollout.valid)
        figures = self.update(self._prepared(rollout), random)
        self._track(rollout)
        return {**figures, "updates": tf.cast(self._descent.count - before, tf.float32)}

    def _minimize_with_notes(self, batch: Any) -> Figures:
        with notes.taking_notes() as noted:
            before = self._batch_outputs(batch)
            gradient, figures = self.gradient(batch)
        sizes = [w.shape.num_elements() for w in self.trained_weights()]
        norms = tf.stack([tf.norm(part) for part in tf.split(gradient, sizes)])
        result = self.descend(gradient, figures)
        first = {"notes": noted, "figures": figures, "gradient_norms": norms, "before": before}
        first["after"] = self._batch_outputs(batch)
        return result | {notes.FIRST: tree_map(tf.convert_to_tensor, first)}

    def _outputs(self, rollout: Rollout) -> Nest:
        """For `step()`: what to compare before and after the whole update."""

    def _batch_outputs(self, batch: Any) -> Nest:
        """For `step()`: what to compare before and after its first gradient step."""

    def _rollout_gradient(self, rollout: Rollout) -> tuple[Tensor, Figures]:
        """For the asynchronous loops: the gradient that `update` would apply."""
        raise NotImplementedError

    def _seed_for(self, purpose: str, number: int = 0) -> int:
        """Independent seeds from the agent's own, so that no two uses share a random stream."""
        entropy = [self.seed, int.from_bytes(purpose.encode()), number]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2

    def _environment_seed(self) -> int:
        return self._seed_for("environments", self.steps)

    @abstractmethod
    def _restart_episodes(self) -> None:
        """Abandon the episodes in progress, in the loop, the history and the algorithm."""

    @abstractmethod
    def _signature(self) -> Hashable:
        """Equal for two agents exactly when their tensor methods trace to the same graph."""

    def _why_python(self) -> str | None:
        """What, if anything, makes `update` call Python, and so keeps it from XLA."""
        return None

    def _program(self, function: Callable[..., Nest], *parts: Any, xla: bool = True) -> Program:
        """`function(self, *parts, *arguments)`, compiled. Parts may add their own `key()`."""
        name = function, *map(id, parts)
        if name not in self._programs:
            self._programs[name] = Program(
                function,
                self,
                *parts,
                key=lambda: (self._signature(), *(p.key() for p in parts if hasattr(p, "key"))),
                device=self.device,
                eager=self._config.eager,
                xla=xla,
            )
        return self._programs[name]
