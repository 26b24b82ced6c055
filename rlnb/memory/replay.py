"""The replay memory as users meet it: NumPy arrays in and out, in RAM or in a file."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from optree import tree_leaves, tree_map

from rlnb.backend import checks
from rlnb.backend.checks import COUNT, FRACTION, Named, Number, check_argument, flag
from rlnb.backend.frameworks import Nest, tf
from rlnb.backend.read_only import read_only
from rlnb.envs.reward_terms import TASK_REWARD
from rlnb.envs.spaces import as_batch
from rlnb.memory import disk, published, sequences
from rlnb.memory.arrays import NUMPY, NumpyRandom
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.extras import Declared, as_declared, declared_extras, extras_as_arrays
from rlnb.memory.layout import Layout, room_for_ends
from rlnb.memory.logged import PROBABILITY, checked_probabilities, checked_steps, checked_terms
from rlnb.memory.relabelling import Change, relabelled
from rlnb.memory.rollout import Batch, Rollout, Sequences, Terms
from rlnb.memory.storage import Storage
from rlnb.memory.table_steps import Roles, steps_of_table
from rlnb.memory.tables.cells import Name
from rlnb.memory.tables.columns import Columns
from rlnb.memory.tables.kinds import Categorical, Kinds, Names
from rlnb.memory.window import Window

if TYPE_CHECKING:
    from minari import MinariDataset

_WEIGHTS = Named(Number(-math.inf), "{'sales': 1.0, 'waste': -0.2}, with a number for each")


class ReplayMemory:
    """The last `capacity` transitions. Each observation is stored once, in its own dtype.

    Args:
        history_sizes: How many observations, actions and rewards make a sampled observation.
        prioritized: Draw in proportion to the priorities that `prioritize` sets.
        path: An HDF5 file to keep it in. One that exists is reopened, with what it holds.
        n_envs: With more than one, each argument of `add` has a row for each environment.
        action_masks: Whether to keep them.
        reward_terms: The terms of the reward to keep from each step's `info`, with their weights.
        extras: More fields to keep with each step: by name, a shape and a dtype.
        index_episodes: Note where each episode ends, for `later_in_episode` and `last_in_episode`.
        ends: With large observations and short episodes: the episodes to make room for.
        columns: Those of the table that its steps come from, as another memory's `columns`.
        seed: For sampling.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        capacity: int,
        *,
        history_sizes: int | tuple[int, int, int] = 1,
        prioritized: bool = False,
        path: str | os.PathLike[str] | None = None,
        n_envs: int = 1,
        action_masks: bool = False,
        reward_terms: Mapping[str, float] | None = None,
        extras: Declared | None = None,
        index_episodes: bool = False,
        ends: int = 0,
        columns: Columns | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(observation_space, Space):
            raise TypeError(f"observation_space must be a Gymnasium space: {observation_space!r}.")
        if not isinstance(action_space, spaces.Discrete if action_masks else _ACTIONS):
            raise TypeError(
                f"action_space must be Discrete, or with no masks a Box: {action_space}. For "
                "actions with several parts, DQN's is Discrete(the number of combinations)."
            )
        sizes = check_argument("history_sizes", history_sizes, checks.history_sizes)
        weights = dict(check_argument("reward_terms", reward_terms, _WEIGHTS))
        layout = Layout(
            Window(observation_space, action_space, sizes),
            check_argument("capacity", capacity, COUNT),
            check_argument("n_envs", n_envs, COUNT),
            check_argument("action_masks", action_masks, flag),
            check_argument("prioritized", prioritized, flag),
            terms=tuple(weights),
            extras=declared_extras(extras),
            index_episodes=check_argument("index_episodes", index_episodes, flag),
            ends=check_argument("ends", ends, Number(whole=True)),
        )
        if columns is not None:
            columns.check_fit(observation_space, action_space)
        self._storage = Storage(layout, path, columns=columns)
        self._random = np.random.default_rng(seed)
        if weights:
            self._storage.ring().reweigh([*weights.values()], np.inf)

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, seed: int | None = None) -> Self:
        """The memory in a file, whose spaces and sizes the file gives."""
        return cls.over(Storage(None, path), seed)

    @classmethod
    def from_arrays(
        cls,
        observation_space: Space,
        action_space: Space,
        *,
        observation: Nest,
        action: Any,
        reward: Any,
        next_observation: Nest,
        terminated: Any,
        truncated: Any = False,
        action_mask: Any = None,
        next_action_mask: Any = None,
        probability: ArrayLike | None = None,
        reward_terms: Mapping[str, float] | None = None,
        info: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        index_episodes: bool = False,
        columns: Columns | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A memory of just these steps. Each array has a row for each, in the task's own terms.

        Where a step does not start where the last one led, a new episode begins.
        With `reward_terms`, `info` has an array for each term, and `reward` is the task's own.
        `extras` has an array for each extra field, which is kept in that array's dtype.
        `probability` is the chance with which each action was taken, or for a Box its density.
        """
        given = {k: x for k, x in locals().items() if k in Rollout._fields}
        kept: dict[str, Any] = {"action_masks": action_mask is not None}
        if reward_terms:
            kept["reward_terms"] = reward_terms
        if probability is not None:
            extras = {
                **(extras or {}),
                PROBABILITY: checked_probabilities(action_space, probability),
            }
        if columns is not None:
            kept["columns"] = columns
        if extras:
            arrays = {name: np.asarray(x) for name, x in extras.items()}
            kept["extras"] = {name: (x.shape[1:], x.dtype) for name, x in arrays.items()}
        if index_episodes:
            kept["index_episodes"] = index_episodes
        trial = cls(observation_space, action_space, 1, **kept)  # which checks the spaces
        if path is not None and Path(path).expanduser().exists():
            raise FileExistsError(f"{path} exists already. Choose another path, or remove it.")
        steps = checked_steps(observation_space, action_space, **given)
        if names := trial._names_of_terms(info):
            values = checked_terms(names, info or {}, steps.reward[:, 0])
            steps = steps._replace(terms=Terms(values[:, None], steps.reward))
        fields = extras_as_arrays(Storage.of(trial).layout.extras, extras, len(steps.reward))
        steps = steps._replace(extras=tree_map(lambda x: x[:, None], fields))
        if ends := room_for_ends(steps):
            kept["ends"] = ends
        memory = cls(observation_space, action_space, len(steps.reward), path=path, **kept)
        Storage.of(memory).ring().add(steps)
        return memory

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        observation: Names | None = None,
        action: Names | None = None,
        *,
        reward: Name,
        episode: Names | None = None,
        order: Names | None = None,
        probability: Name | None = None,
        terminated: Name | bool | None = None,
        truncated: Name | bool | None = None,
        next_observation: Names | None = None,
        categorical: Categorical | None = None,
        continuous: Names | None = None,
        columns: Columns | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A memory of the decisions in a table, which has a row for each. Columns go by name.

        Args:
            observation: The columns that were known when the decision was made.
            action: The column, or the columns, of what was decided.
            reward: The column of what that decision earned.
            episode: Rows that agree in this are one episode. With none, each row is its own.
            order: Numbers or dates, which order an episode's rows. By default, the frame does.
            probability: The chance with which the action was taken, or if continuous its density.
            terminated: A column that marks the episodes that really ended. Others were cut off.
            truncated: A column that marks those that were cut off, or True for all. The last row
                of one only gives the next observation of the row before, and is no step itself.
            next_observation: A column for each of the observation's. Then every row is a step.
            categorical: Columns that hold labels, whatever they look like. A dict also lists them.
            continuous: Columns that hold amounts, such as an action of a few whole numbers.
            columns: Another memory's or an agent's, to read this table just as theirs was read.
            path: A new file to keep the memory in.
        """
        if columns is not None:
            if any(x is not None for x in (observation, action, categorical, continuous)):
                raise ValueError(
                    "columns= takes the place of observation, action, categorical and continuous: "
                    "leave those out."
                )
            observation, action = columns.observation_names, columns.action_names
        ends = terminated, truncated, next_observation
        roles = Roles(observation, action, reward, episode, order, probability, *ends)
        columns, steps = steps_of_table(frame, roles, Kinds(categorical, continuous), columns)
        both = columns.observation_space, columns.action_space
        return cls.from_arrays(*both, **steps, columns=columns, path=path)

    @classmethod
    def from_minari(
        cls,
        dataset: "MinariDataset | str | os.PathLike[str]",
        *,
        observation: Sequence[str] | None = None,
        clip_actions: bool = False,
        path: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A memory of a Minari data set, which may be given by its id or its folder.

        Nothing is downloaded. `observation` lists the parts of a Dict to keep. With `clip_actions`,
        an action outside its bounds is clipped, and not refused.
        """
        steps = published.read_minari(dataset, observation)
        return cls.from_arrays(**published.clipped(steps) if clip_actions else steps, path=path)

    @classmethod
    def from_d4rl(
        cls,
        data: Mapping[str, ArrayLike] | str | os.PathLike[str],
        observation_space: Space | None = None,
        action_space: Space | None = None,
        *,
        max_episode_steps: int | None = None,
        clip_actions: bool = False,
        path: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A memory of an HDF5 file in D4RL's form, or of a dict of the same arrays.

        The spaces follow from the arrays unless they are given. Data with neither `timeouts` nor
        `next_observations` needs the task's time limit, `max_episode_steps`. With `clip_actions`,
        an action outside its bounds is clipped, and not refused.
        """
        steps = published.read_d4rl(data, observation_space, action_space, max_episode_steps)
        return cls.from_arrays(**published.clipped(steps) if clip_actions else steps, path=path)

    def select_episodes(self, which: ArrayLike) -> Self:
        """A new memory in RAM of some episodes: give their numbers, from 0, or a flag for each."""
        episodes = LoggedEpisodes.of(self)
        if not (rows := episodes.rows_of(which)).any():
            raise ValueError("Select at least one episode.")
        steps = tree_map(lambda x: x[rows, None], episodes.steps)
        layout = self._layout._replace(
            wanted=len(steps.reward), ends=room_for_ends(steps), n_envs=1
        )
        new = self.over(Storage(layout, None, columns=self.columns))
        if weights := self.reward_terms:
            Storage.of(new).ring().reweigh(
                [*weights.values()], self._storage.ring().reward_limit + 0
            )
        Storage.of(new).ring().add(steps)
        return new

    @classmethod
    def over(cls, storage: Storage, seed: int | None = None) -> Self:
        memory = cls.__new__(cls)
        vars(memory).update(_storage=storage, _random=np.random.default_rng(seed))
        return memory

    def empty_copy(self, path: Path | None = None) -> Self:
        """A memory of this class and shape, with copies of a subclass's own attributes."""
        new = self.over(Storage(self._layout, path, columns=self.columns))
        vars(new).update(copy.deepcopy({k: x for k, x in vars(self).items() if k != "_storage"}))
        return new

    # ---- Adding ----

    def add(
        self,
        observation: Nest,
        action: Any,
        reward: Any,
        next_observation: Nest,
        terminated: Any = False,
        truncated: Any = False,
        *,
        action_mask: Any = None,
        next_action_mask: Any = None,
        valid: Any = True,
        info: Mapping[str, Any] | None = None,
        shaping: Any = 0.0,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Store a step. If it does not start where the last one led, it starts a new episode.

        Discrete actions are numbered from 0. `valid=False` marks a step that is no transition.
        With `reward_terms`, the terms come from `info`, `reward` is the task's own, and `shaping`
        is added to the weighted sum. `extras` has a value for each extra field.
        """
        layout, n = self._layout, self._layout.n_envs
        if not layout.masks and (action_mask is not None or next_action_mask is not None):
            raise ValueError("To keep action masks, make the memory with action_masks=True.")
        width = getattr(self.action_space, "n", 0)

        def masks(name: str, mask: Any) -> np.ndarray | None:
            return (
                _rows(name, True if mask is None else mask, bool, n, width)
                if layout.masks
                else None
            )

        step = Rollout(
            observation=self._observations(observation),
            action=self._actions(action),
            reward=_rows("reward", reward, np.float32, n),
            terminated=_rows("terminated", terminated, np.float32, n),
            truncated=_rows("truncated", truncated, np.float32, n),
            next_observation=self._observations(next_observation),
            episode_start=None,
            valid=_rows("valid", valid, np.float32, n),
            action_mask=masks("action_mask", action_mask),
            next_action_mask=masks("next_action_mask", next_action_mask),
            state=None,
            next_state=None,
            extras=extras_as_arrays(layout.extras, extras, n),
        )
        if names := self._names_of_terms(info):
            given = {**(info or {}), TASK_REWARD: reward}
            terms = [_rows(f"info[{k!r}]", given.get(k, 0), np.float32, n) for k in names]
            shaped = step.reward + _rows("shaping", shaping, np.float32, n)
            step = step._replace(reward=shaped, terms=Terms(np.stack(terms, -1), step.reward))
        with self._storage.lock:
            ring = self._storage.ring()
            if self._storage.inherited and self.path:
                disk.keep_as_earlier(self.path)
                self._storage.inherited = False
            expected, mask, goes_on = _out(ring.latest())
            differs = tree_map(lambda a, b: (a != b).reshape(n, -1), expected, step.observation)
            if (jumped := np.concatenate(tree_leaves(differs), axis=1).any(1) & goes_on).any():
                ring.end_episodes(jumped)
            if mask is not None and action_mask is None:  # the last step has given it
                step = step._replace(action_mask=mask | (jumped | ~goes_on)[:, None])
            ring.add(self._in(tree_map(lambda x: x[None], step)))
            self._storage.added = True

    def end_episodes(self, which: ArrayLike = True) -> None:
        """Treat the episodes in progress as truncated: all, or those of the environments marked.

        Call it after an early reset, which `add` cannot see if the observation stays the same.
        """
        ending = _rows("which", which, bool, self._layout.n_envs)
        with self._storage.lock:
            if len(self):
                self._storage.ring().end_episodes(ending)

    def prioritize(self, positions: Any, errors: Any, alpha: float = 0.6) -> None:
        """Give the transitions at a batch's positions the priorities |errors|^alpha."""
        if not self._layout.prioritized:
            raise ValueError("To set priorities, make the memory with prioritized=True.")
        alpha, positions = check_argument("alpha", alpha, FRACTION), np.ravel(positions)
        errors = _rows("errors", errors, np.float32, len(positions), finite=False)
        with self._storage.lock:
            held = (positions >= self._storage.span()[0]) & (positions < self._storage.span()[1])
            if held.any():  # the others have been dropped since they were drawn
                positions, errors = self._in((positions[held].astype("i8"), errors[held]))
                self._storage.ring().prioritize(positions, errors, alpha)

    # ---- Reading ----

    def sample(
        self,
        batch_size: int,
        *,
        td_steps: int = 1,
        gamma: float = 1.0,
        beta: float = 1.0,
        random: np.random.Generator | None = None,
    ) -> Batch:
        """Transitions drawn with replacement, each up to `td_steps` long and discounted by `gamma`.

        If they are drawn by priority, their `weight`s undo the share `beta` of that bias.
        """
        batch_size = check_argument("batch_size", batch_size, COUNT)
        beta = check_argument("beta", beta, FRACTION)
        with self._storage.lock:
            if not len(self):
                raise ValueError("The memory is empty: add steps before you sample.")
            source = NumpyRandom(random or self._random)
            return _out(
                self._storage.ring().sample(source, batch_size, *_horizon(td_steps, gamma), beta)
            )

    def get(self, index: Any, *, td_steps: int = 1, gamma: float = 1.0) -> Batch:
        """One transition, or a batch for a slice or a list. 0 is the oldest and −1 the newest."""
        with self._storage.lock:
            oldest, newest = self._storage.span()
            if isinstance(index, slice):
                index = np.arange(*index.indices(newest - oldest))
            index = np.asarray(index)
            if index.size and index.dtype.kind not in "iu":
                raise TypeError(f"Transitions are found by whole numbers; got {index!r}.")
            if np.any((index < oldest - newest) | (index >= newest - oldest)):
                raise IndexError(f"The memory holds {newest - oldest} transitions; got {index}.")
            positions = (np.where(index < 0, newest, oldest) + index).astype("i8").ravel()
            batch = _out(self._storage.ring().read(self._in(positions), *_horizon(td_steps, gamma)))
        return batch if index.ndim else tree_map(lambda x: x[0], batch)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        burn_in: int = 0,
        beta: float = 1.0,
        random: np.random.Generator | None = None,
    ) -> Sequences:
        """Steps drawn as by `sample`, each with the rest of its sequence: [time, batch].

        The drawn step is at the time `burn_in`, and is the first of the `length` to learn from.
        """
        sizes = checked_lengths(length, burn_in)
        random = random or self._random
        with self._storage.lock:
            drawn = self.sample(batch_size, td_steps=1, gamma=1.0, beta=beta, random=random)
            return self._read(sequences.sequences_from, drawn.position, drawn.weight, **sizes)

    def steps_at(self, position: Any) -> Batch:
        """The single steps at these positions, with the task's own observations, not windows."""
        return self._read(sequences.steps_at, position)

    def later_in_episode(self, position: Any, *, random: np.random.Generator | None = None) -> Any:
        """For each position, one drawn uniformly from it to the last so far of its episode."""
        self._layout.require_index("ReplayMemory")
        chance = (random or self._random).integers(2**62, size=np.shape(position))
        return self._read(sequences.later_in_episode, position, chance)

    def last_in_episode(self, position: Any) -> Any:
        """For each position, that of the last step so far of its episode."""
        self._layout.require_index("ReplayMemory")
        return self._read(sequences.last_in_episode, position)

    def relabel(
        self, batch: Batch, change: Change, *, td_steps: int = 1, gamma: float = 1.0
    ) -> Batch:
        """The batch as it would be if `change(steps)` had been stored. The memory stays as it is.

        `steps` are all those that the batch is made of, as `Sequences`. Give the `td_steps` and
        `gamma` that it was drawn with.
        """
        td_steps, gamma = _horizon(td_steps, gamma)
        if np.ndim(batch.position) != 1:
            raise ValueError("relabel takes a batch: for one transition, use memory[[i]].")
        if np.any(batch.steps > td_steps):
            raise ValueError(
                f"The batch has transitions of {int(np.max(batch.steps))} steps: give relabel the "
                "td_steps and gamma that it was drawn with."
            )
        steps = self._read(sequences.steps_behind, batch.position, batch.weight, td_steps=td_steps)
        return relabelled(steps, change, self._layout.window, gamma, NUMPY)

    def __getitem__(self, index: Any) -> Batch:
        """As `get`, but read-only: a write to it could not reach the memory."""
        return tree_map(read_only, self.get(index))

    def __len__(self) -> int:
        oldest, newest = self._storage.span()
        return newest - oldest

    def to_frame(self, rows: slice = slice(None)) -> pd.DataFrame:
        """A table of the steps held, by position. Observations of up to 16 numbers are in it."""
        with self._storage.lock:
            ring, layout = self._storage.ring(), self._layout
            positions = np.arange(*self._storage.span())[rows]
            table = _out(ring.table(self._in(positions), most_numbers=16))
        valid, extras = table.pop("valid"), table.pop("extras", {})
        for name in "observation", "action", "next_observation":
            if name in table:
                parts = [x.reshape(len(x), x[:1].size) for x in tree_leaves(table[name])]
                numbers = np.concatenate(parts, axis=1)
                table[name] = numbers[:, 0] if numbers.shape[1] == 1 else list(numbers)
        if layout.terms:
            columns = zip(layout.terms, table.pop("terms").T, strict=True)
            table |= {
                f"info[{name}]" if name in {*table, "env"} else name: x for name, x in columns
            }
        for name, x in extras.items():
            table[f"extras[{name}]" if name in {*table, "env"} else name] = list(x)
        index = pd.Index(positions, name="position")
        return pd.DataFrame({"env": positions % layout.n_envs, **table}, index)[valid]

    @property
    def observation_space(self) -> Space:
        return self._layout.window.observation_space

    @property
    def action_space(self) -> Space:
        return self._layout.window.action_space

    @property
    def reward_terms(self) -> dict[str, float]:
        """The terms that it keeps, with the weights that its rewards now have. It is a copy."""
        if not self._layout.terms:
            return {}
        with self._storage.lock:
            weights = np.asarray(self._storage.ring().weights)
        # By way of text, so that a 32-bit 0.2 stays 0.2.
        return {name: float(str(x)) for name, x in zip(self._layout.terms, weights, strict=True)}

    @property
    def extras(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and the dtype of each extra field that it keeps."""
        return as_declared(self._layout.extras)

    @property
    def columns(self) -> Columns | None:
        """How the table that it came from was read, or None if it came from no table."""
        return self._storage.columns

    @property
    def path(self) -> Path | None:
        return self._storage.path

    @property
    def capacity(self) -> int:
        return self._layout.capacity

    @property
    def nbytes(self) -> int:
        """The room that it takes when full, in RAM or in its file."""
        return self._layout.nbytes

    def close(self) -> None:
        """Release the file, if there is one. Using the memory again reopens it."""
        self._storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        held = "closed, for" if self._storage.open_ring is None else f"{len(self):,} of"
        how = ", prioritized" if self._layout.prioritized else ""
        return (
            f"<{type(self).__name__}: {held} {self.capacity:,} steps{how}; "
            f"{self.nbytes / 1e6:,.1f} MB in {self.path or 'RAM'}>"
        )

    # ---- Internals ----

    @property
    def _layout(self) -> Layout:
        return self._storage.layout

    def _names_of_terms(self, info: Mapping[str, Any] | None) -> tuple[str, ...]:
        """Those that it keeps. New steps must come with an `info` just if that has any of them."""
        names = self._layout.terms
        if info is None and set(names) - {TASK_REWARD}:
            raise ValueError(
                f"This memory keeps the reward's terms {[*names]}: give them as info=."
            )
        if info is not None and not names:
            raise ValueError("To keep terms from info, make the memory with reward_terms={...}.")
        return names

    def _read(
        self, function: Callable[..., Nest], position: Any, *arrays: np.ndarray, **options: int
    ) -> Nest:
        """Call a function that reads the ring at these positions, if their steps are held."""
        position = np.asarray(position)
        if position.size and position.dtype.kind not in "iu":
            raise TypeError(f"Positions are whole numbers; got {position!r}.")
        with self._storage.lock:
            oldest, newest = self._storage.span()
            if (absent := position[(position < oldest) | (position >= newest)]).size:
                raise IndexError(
                    f"The memory holds the positions from {oldest} to {newest - 1}, and not "
                    f"{absent[0]}. Use a batch before its steps are dropped."
                )
            given = self._in((position.astype("i8"), *arrays))
            return _out(function(self._storage.ring(), *given, **options))

    def _in(self, arrays: Nest) -> Nest:
        return arrays if self._storage.ring().xp is NUMPY else tree_map(tf.constant, arrays)

    def _observations(self, observation: Nest) -> Nest:
        batch, n = as_batch(self.observation_space, observation)[0], self._layout.n_envs
        if (found := len(tree_leaves(batch)[0])) != n:
            raise ValueError(f"add() takes one step of n_envs={n}; got {found} observation(s).")
        return batch

    def _actions(self, action: Any) -> np.ndarray:
        space, n = self.action_space, self._layout.n_envs
        numbers = _rows("action", action, np.float32, n, *space.shape or ())
        if not isinstance(space, spaces.Discrete):
            return numbers
        if np.any((numbers < 0) | (numbers >= space.n) | (numbers % 1 != 0)):
            raise ValueError(f"action must be from 0 to {space.n - 1}; got {action!r}.")
        return numbers.astype(np.int64)


_ACTIONS = spaces.Discrete, spaces.Box


def _rows(name: str, value: Any, dtype: type, *shape: int, finite: bool = True) -> np.ndarray:
    try:
        array: np.ndarray = np.broadcast_to(np.asarray(value, dtype), shape)
    except (ValueError, TypeError):
        raise ValueError(f"{name} must be numbers of shape {shape}; got {value!r}.") from None
    if finite and not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; got {value!r}.")
    return array


def _horizon(td_steps: int, gamma: float) -> tuple[int, float]:
    return check_argument("td_steps", td_steps, COUNT), check_argument("gamma", gamma, FRACTION)


def checked_lengths(length: int, burn_in: int) -> dict[str, int]:
    """The sizes of a sequence, by name."""
    return {
        "length": check_argument("length", length, COUNT),
        "burn_in": check_argument("burn_in", burn_in, Number(whole=True)),
    }


def _out(nest: Nest) -> Nest:
    return tree_map(np.asarray, nest)
