"""An algorithm's replay memory: in variables if it can be, or else behind a bridge to Python."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rlnb.backend.checks import check_argument, flag
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.maths.random import Random
from rlnb.maths.shapes import check_same_shape
from rlnb.memory import sequences
from rlnb.memory.arrays import TENSORS
from rlnb.memory.bridge import Bridge
from rlnb.memory.extras import Declared, as_declared, declared_extras, extras_as_tensors
from rlnb.memory.layout import Layout
from rlnb.memory.logged import check_held_actions
from rlnb.memory.relabelling import Change, relabelled
from rlnb.memory.replay import ReplayMemory, checked_lengths
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Batch, Recalled, Rollout, Sequences
from rlnb.memory.storage import Storage
from rlnb.parts import settings
from rlnb.parts.context import HasContext
from rlnb.parts.memory import Memory
from rlnb.parts.part import Part
from rlnb.parts.settings import Values, setting

_fields_read: ContextVar[set[str] | None] = ContextVar("fields_read", default=None)


@contextlib.contextmanager
def noting_fields() -> Iterator[set[str]]:
    """Gives a set, which notes how the code inside uses batches of several steps.

    It gets "drawn" for such a batch, and "steps" and "next_observation" if those are read.
    """
    read: set[str] = set()
    token = _fields_read.set(read)
    try:
        yield read
    finally:
        _fields_read.reset(token)


def _note(name: str) -> None:
    if (read := _fields_read.get()) is not None:
        read.add(name)


def _noted_field(name: str) -> Any:
    place = Batch._fields.index(name)

    def read(batch: Batch) -> Tensor:
        _note(name)
        return batch[place]

    return property(read)


class MultiStepBatch(Batch):
    """A batch whose transitions may each span several steps, which a target must allow for."""

    __slots__ = ()
    steps = _noted_field("steps")
    next_observation = _noted_field("next_observation")


def _memory(value: Any) -> Any:
    cls = value if isinstance(value, type) else type(value)
    if value is not None and not issubclass(cls, ReplayMemory):
        raise ValueError("an rlnb.ReplayMemory, a subclass of that, or None")
    return value


def batch_that_fits(preset: Values, given: Values) -> int:
    """The preset's batch_size, lowered toward a given buffer_size, but not below 64."""
    room = given.get("buffer_size", sys.maxsize)
    return min(preset["batch_size"], max(64, room))


class Replay(Memory):
    """The tensor methods are for `update`. `memory` is the same steps, for NumPy.

    Args:
        extras: More fields to keep with each step: by name, a shape and a dtype.
        index_episodes: Note where each episode ends, for `later_in_episode` and `last_in_episode`.
    """

    not_state = (*Part.not_state, "memory")

    class Settings(settings.Settings):
        # fmt: off
        batch_size = setting(64, "Transitions in each update.", low=1, kind="shape")
        buffer_size = setting(100_000, "Transitions that the memory holds.", low=1, kind="fixed")
        td_steps = setting(1, "Real rewards in a target before it bootstraps.",
            low=1, needs="batch.steps")
        prioritized = setting(False, "Replay transitions with large TD errors more often.",
            kind="fixed")
        priority_alpha = setting(0.6,
            "How much the TD error counts in that: 0 is uniform, and 1 in proportion.",
            high=1, in_use=lambda config: config.prioritized)
        priority_beta = setting(0.5,
            "How much of the resulting bias the loss's weights undo: 1 is all.",
            high=1, in_use=lambda config: config.prioritized)
        replay_path = setting(None,
            "An HDF5 file to keep the memory in. One that exists is reopened.",
            kind="fixed", role="resource", path="file", shared=False)
        memory = setting(None,
            "A ReplayMemory, or your subclass of it, to use in place of the built-in memory.",
            check=_memory, kind="fixed", role="source")
        # fmt: on

        @classmethod
        def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
            """A batch is no larger than a small memory."""
            changes = super().adapt_preset(preset, given, python_task)
            changes["batch_size"] = batch_that_fits(preset, given)
            return changes

    class PacedSettings(Settings):
        """Those, and the ones that `updates_due` reads."""

        # fmt: off
        learning_starts = setting(1000,
            "Steps of random actions that fill the memory before the first update.", kind="scalar",
            slider=(0, 20_000), advanced=True)
        train_freq = setting(4, "Steps of each environment in each iteration.", low=1, kind="shape")
        gradient_steps = setting(1, "Updates in each iteration. −1 makes one for each step taken.",
            low=-1, kind="scalar", slider=(0, 16))
        # fmt: on

        @classmethod
        def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
            """With another number of environments, keep the updates for each step."""
            changes = super().adapt_preset(preset, given, python_task)
            n_envs = given.get("n_envs", preset["n_envs"])
            changes["train_freq"] = max(1, preset["train_freq"] * preset["n_envs"] // n_envs)
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: it learns at every step."""
            every_step = {"learning_starts": 0, "train_freq": 1, "batch_size": 64}
            return super().probe_settings() | every_step

    def __init__(
        self,
        agent: HasContext,
        *,
        extras: Declared | None = None,
        index_episodes: bool = False,
        **given: Any,
    ) -> None:
        super().__init__(agent, **given)
        context, config = self._context, self.config
        task = context.task
        if given.get("memory") is not None or given.get("replay_path"):
            raise TypeError("memory and replay_path must be the agent's: inherit Replay.Settings.")
        steps = self._steps_each = agent.rollout_length * config.n_envs
        for name, size in ("batch_size", config.batch_size), ("An iteration's steps", steps):
            if size > config.buffer_size:
                raise ValueError(
                    f"{name} ({size}) is larger than buffer_size ({config.buffer_size}): "
                    "lower the one or raise the other."
                )
        self.why_python = None  # what, if anything, keeps `update` from XLA
        if config.memory is not None:
            self.why_python = "its memory is a Python object"
        elif config.replay_path:
            self.why_python = "its replay is on disk"
        if self.why_python and config.loop == "compiled":
            raise ValueError(
                f"loop='compiled' cannot be used, because {self.why_python}. Leave loop out."
            )
        context.why_python = context.why_python or self.why_python
        layout = Layout(
            context.window,
            config.buffer_size,
            config.n_envs,
            task.has_mask,
            config.prioritized,
            terms=config.reward_terms,
            extras=declared_extras(extras),
            index_episodes=check_argument("index_episodes", index_episodes, flag),
            ends=self.room_for_ends(),
        )
        self.owns_memory = not isinstance(config.memory, ReplayMemory)
        seed = context.seed_for("memory")
        self.ring: Ring | Bridge
        if self.why_python:
            self.memory = self._open(layout, seed)
            self.ring = Bridge(self.memory)
            self.ring.end_episodes()
        else:
            self.ring = Ring.in_tensors(layout._replace(gaps=task.has_gaps), context.device)
            self.memory = ReplayMemory.over(Storage(layout, None, self.ring, context.lock), seed)
        self.follow_weights(changed=False)

    def room_for_ends(self) -> int:
        """For a subclass that knows how many episodes it will hold."""
        return 0

    def prepare(self, rollout: Rollout) -> Rollout:
        if self.config.reward_terms:  # a weight may follow a schedule
            self.ring.reweigh(*self.weighting())
        return rollout

    def add(self, rollout: Rollout, extras: Mapping[str, Tensor] | None = None) -> None:
        """Store the rollout that `update` was given, with a value for each extra field."""
        if rollout.valid.shape[0]:  # it is empty when the agent learns offline
            fields = extras_as_tensors(self.ring.layout.extras, extras, rollout.valid.shape)
            self.ring.add(rollout.unwindowed()._replace(extras=fields))

    def sample(self, random: Random, batch_size: int | None = None) -> Batch:
        """Transitions drawn uniformly, or with `prioritized` in proportion to their priorities."""
        return self._watched(self.draw(random, batch_size or self.config.batch_size))

    def draw(self, random: Random, batch_size: int) -> Batch:
        """The batch that `sample` gives. A subclass may choose it in another way."""
        config = self.config
        horizon = config.td_steps, config.gamma
        return self.ring.sample(random, batch_size, *horizon, config.priority_beta)

    def sample_sequences(
        self, random: Random, length: int, burn_in: int = 0, batch_size: int | None = None
    ) -> Sequences:
        """Steps drawn as by `sample`, each with the rest of its sequence: [time, batch].

        The drawn step is at the time `burn_in`, and is the first of the `length` to learn from.
        """
        config, sizes = self.config, checked_lengths(length, burn_in)
        size = batch_size or config.batch_size
        drawn = self.ring.sample(random, size, 1, config.gamma, config.priority_beta)
        return self.ring.read_with(sequences.sequences_from, drawn.position, drawn.weight, **sizes)

    def steps_at(self, position: Tensor) -> Batch:
        """The single steps at these positions, with the task's own observations, not windows."""
        return self.ring.read_with(sequences.steps_at, position)

    def transitions_at(self, position: Tensor) -> Batch:
        """Those that start at a row of positions, with windows and `td_steps` as in `sample`."""
        gamma = tf.convert_to_tensor(self.config.gamma, tf.float32)
        td_steps = self.config.td_steps
        return self.ring.read_with(sequences.transitions_at, position, gamma, td_steps=td_steps)

    def stored_state(self, extras: Nest) -> dict[str, Nest]:
        """For a subclass that keeps entries of the agent's state as extra fields: those entries."""
        return {}

    def later_in_episode(self, position: Tensor, random: Random) -> Tensor:
        """For each position, one drawn uniformly from it to the last so far of its episode."""
        self.ring.layout.require_index("Replay")
        chance = random.integers(position.shape, 2**62)
        return self.ring.read_with(sequences.later_in_episode, position, chance)

    def last_in_episode(self, position: Tensor) -> Tensor:
        """For each position, that of the last step so far of its episode."""
        self.ring.layout.require_index("Replay")
        return self.ring.read_with(sequences.last_in_episode, position)

    def relabel(self, batch: Batch, change: Change) -> Batch:
        """The batch as it would be if `change(steps)` had been stored. The memory stays as it is.

        `steps` are all those that the batch is made of, as `Sequences`.
        """
        if not isinstance(batch, Batch) or batch.position is None:
            raise TypeError("relabel takes a batch that the replay's sample has drawn.")
        if isinstance(batch.observation, Recalled):
            raise ValueError(
                "A batch for recurrent layers cannot be relabelled, as its pasts stay."
            )
        config = self.config
        steps = self.ring.read_with(
            sequences.steps_behind, batch.position, batch.weight, td_steps=config.td_steps
        )
        window = self.ring.layout.window
        return self._watched(relabelled(steps, change, window, config.gamma, TENSORS))

    def prioritize(self, batch: Batch | Sequences, errors: Tensor) -> None:
        """Give each transition, or each sequence, the priority |error|^priority_alpha."""
        if not self.config.prioritized:
            raise ValueError("To set priorities, the replay needs prioritized=True.")
        position = batch.position
        if isinstance(batch, Sequences):  # whose priority is that of the first step to learn from
            position = tf.reduce_min(tf.where(batch.weight > 0, position, position[-1]), axis=0)
            check_same_shape(sequences=position, errors=errors)
        self.ring.prioritize(position, errors, self.config.priority_alpha)

    def received(self) -> Tensor:
        """How many steps have ever been added."""
        return self.ring.received()

    def updates_due(self) -> Tensor:
        """How many batches to learn from in this iteration: none until `learning_starts`."""
        config = self.config
        taken = tf.constant(self._steps_each, tf.int64)
        times = tf.where(config.gradient_steps < 0, taken, config.gradient_steps)
        return tf.where(self.received() >= config.learning_starts, times, 0)

    def held(self) -> int:
        return len(self.memory)

    def clear(self) -> None:
        storage = Storage.of(self.memory)
        with storage.lock:
            storage.ring().clear()

    def why_not_clear(self) -> str | None:
        if not self.owns_memory:
            whose = "The steps are in the object that you gave as memory="
        elif Storage.of(self.memory).inherited:
            whose = f"{self.memory.path} holds steps that were there before this agent"
        else:
            return None
        return (
            f"{whose}, and clearing would destroy them. A fork has a copy of its own: use "
            "agent = agent.fork(), and clear that."
        )

    def follow_weights(self, changed: bool) -> None:
        """Have `memory` give the rewards as they now are. `changed`: a weight has been set."""
        if not self.config.reward_terms:
            return
        storage = Storage.of(self.memory)
        with storage.lock:
            storage.ring().reweigh(*self.weighting())
            if changed and self.config.prioritized:  # the TD errors were those of another reward
                storage.ring().level_priorities()

    def on_restart(self) -> None:
        self.ring.end_episodes()

    def traced_facts(self) -> Any:
        # A program reaches any memory in the same way, and the ring follows from these facts.
        apart = {"memory": None, "owns_memory": None, "ring": None}
        given = self._given | {"memory": None, "replay_path": None}
        ours = {"why_python": bool(self.why_python), "_given": given}
        layout = self.ring.layout
        kept = {"extras": as_declared(layout.extras), "index_episodes": layout.index_episodes}
        return super().traced_facts() | apart | ours | kept

    def _watched(self, batch: Batch) -> Batch:
        """The batch, in a form that notes whether the update allows for several steps."""
        if self.config.td_steps == 1:
            return batch
        _note("drawn")
        return MultiStepBatch(*batch)

    def _open(self, layout: Layout, seed: int) -> ReplayMemory:
        config, task = self.config, self._context.task
        if self.owns_memory:
            weights = config.reward_weights(0)
            wanted = {
                "reward_terms": weights,
                "extras": as_declared(layout.extras),
                "index_episodes": layout.index_episodes,
            }
            # A subclass's constructor need take only the keywords that are in use.
            kept: dict[str, Any] = {name: value for name, value in wanted.items() if value}
            memory = (config.memory or ReplayMemory)(
                task.observation_space,
                task.action_space,
                config.buffer_size,
                history_sizes=config.history_sizes,
                prioritized=config.prioritized,
                path=config.replay_path,
                n_envs=config.n_envs,
                action_masks=task.has_mask,
                seed=seed,
                **kept,
            )
            Storage.of(memory).inherited = Storage.of(memory).span()[1] > 0
            return memory
        if wrong := Storage.of(config.memory).layout.differences(layout):
            raise ValueError(f"The memory does not fit this agent: it has {wrong}.")
        if config.replay_path and config.memory.path != Path(config.replay_path).resolve():
            raise ValueError("Give memory= or replay_path=, not both: a memory has its own path=.")
        check_held_actions(Storage.of(config.memory), task.action_space)
        return config.memory
