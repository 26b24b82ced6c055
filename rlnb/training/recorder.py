"""Writes down the steps that a batch of environments takes in evaluation."""

import functools
import operator
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from optree import tree_leaves

from rlnb.adapters.tap import Options, Tap
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.spaces import keyed_parts
from rlnb.parts.part import Appraisal
from rlnb.records.columns import SparseColumns, apart_from, as_rows, is_large, names_for
from rlnb.records.families import WEIGHT
from rlnb.records.steps import Steps

# No observation or `info` takes these names, whether or not the agent gives such a column.
_RESERVED = "action", "action_name", "value", "next_value", "drop"


@dataclass
class Round:
    """Episodes that were played side by side, with all that it takes to play them again."""

    first: int  # the number of its first episode
    seed: int
    width: int
    actions: list[np.ndarray] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)  # of what each step led to


class Recorder:
    """Stands between the player and the environments. Recording changes nothing that passes.

    Open the environments with its `tap`, and play what `around` gives. `weights` are those of the
    reward's terms. Without `keeps_steps`, it only adds up each episode's terms. With `per_round`,
    only so many of the environments count.
    """

    def __init__(
        self,
        task: Task,
        keeps_steps: bool,
        options: Sequence[Options] = (),
        weights: Mapping[str, float] | None = None,
        per_round: int | None = None,
    ) -> None:
        self.task = task
        self.keeps_steps = keeps_steps
        self.options = options
        self.weights = dict(weights or {})
        self.tap = Tap(options, self._hear if keeps_steps else None, one_episode=True)
        self._per_round = per_round
        self.rounds: list[Round] = []
        self._started = 0  # episodes
        self._term_sums: list[np.ndarray] = []  # for each round: [episode, term]
        self._blocks: dict[tuple[str, str], list[np.ndarray]] = {}  # by kind and name, step by step
        self._observation_keys = [keys for keys, _ in keyed_parts(task.observation_space)]
        self._rows = 0
        self._info = SparseColumns()

    # ---- As environments ----

    def around(self, envs: Envs) -> Envs:
        self._envs = envs
        self.n = envs.n
        return self

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        if self.options and self.rounds:
            # Each episode then has the same seed, however many are played side by side.
            seed = self.rounds[0].seed + self._started
        counted = self._per_round or self.n
        self.rounds.append(Round(self._started, seed, self.n))
        self._term_sums.append(np.zeros((counted, len(self.weights))))
        self._started += counted
        self._playing = np.arange(counted)  # the environments that are in their first episode
        self._percept = self._envs.reset(seed, group_size)
        return self._percept

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        outcome, percept = self._envs.step(action)
        if self.weights:
            self._term_sums[-1][self._playing] += self._terms(outcome)[self._playing]
        if self.keeps_steps:
            self._keep(self._percept.observation, action, outcome)
        ended = outcome.terminated | outcome.truncated
        self._playing = self._playing[~ended[self._playing]]
        self._percept = percept
        return outcome, percept

    def measures(self, i: int) -> dict[str, float]:
        return self._envs.measures(i)

    def render(self) -> np.ndarray | None:
        return self._envs.render()

    def close(self) -> None:
        self._envs.close()

    # ---- Writing down ----

    def note(self, appraisal: Appraisal) -> None:
        """What the agent thinks before the step that it is about to take."""
        if not self.keeps_steps:
            return
        value, q, probabilities = appraisal
        if value is not None:
            self._add("value", value)
        if q is not None and not is_large(q.shape[1:]):
            self._add("q", np.where(q <= -1e29, -np.inf, q))  # a forbidden action's
        if probabilities is not None and not is_large(probabilities.shape[1:]):
            self._add("probability", probabilities)

    def finish(self) -> None:
        """Call this after playing. It raises if the task has ignored an option."""
        del self._envs  # which may be large
        self.tap.require_options_read(self.task.name)

    def _hear(self, infos: Sequence[Mapping[str, Any]]) -> None:
        for row, i in enumerate(self._playing.tolist(), self._rows):
            self._info.add(row, infos[i])

    def _terms(self, outcome: Outcome) -> np.ndarray:
        """[environment, term]. Where the reward has terms, an outcome's `next_info` holds them."""
        terms = [weight * outcome.next_info[name] for name, weight in self.weights.items()]
        return np.stack(terms, axis=1, dtype=float)

    def _keep(self, observation: Nest, action: np.ndarray, outcome: Outcome) -> None:
        now = self.rounds[-1]
        self._add("episode", now.first + np.arange(self.n))
        self._add("step", np.full(self.n, len(now.actions)))
        for i, keys in enumerate(self._observation_keys):
            part = functools.reduce(operator.getitem, keys, observation)
            self._add("observation", part, str(i))
        self._add("action", action)
        self._add("reward", outcome.reward.astype(float))
        if self.weights:
            for name, term in zip(self.weights, self._terms(outcome).T, strict=True):
                self._add("term", term, name)
        self._add("terminated", outcome.terminated)
        self._add("truncated", outcome.truncated)
        self._rows += len(self._playing)
        now.actions.append(np.array(action))
        now.checksums.append(checksum(outcome, bool(self.weights)))

    def _add(self, kind: str, batch: np.ndarray, name: str = "") -> None:
        self._blocks.setdefault((kind, name), []).append(as_rows(batch[self._playing]))

    # ---- The tables ----

    def term_sums(self, episodes: int) -> dict[str, np.ndarray]:
        """Each term of the reward, summed over each of the first episodes."""
        sums = np.concatenate(self._term_sums)[:episodes]
        return dict(zip(self._term_columns(), sums.T, strict=True))

    def steps(self, episodes: int) -> Steps:
        """Those of the first episodes. Any others were only played to fill a round."""
        numbers = self._columns("episode") | self._columns("step")
        actions = self._columns("action", names_for("action", self.task.actions.space.shape))
        reward = self._columns("reward")
        terms = dict(zip(self._term_columns(), self._stacked("term"), strict=True))
        ends = self._columns("terminated") | self._columns("truncated")
        q = self._scores("q")
        probabilities = self._scores("probability")
        after = actions | self._named_action() | reward | terms | ends
        after |= self._columns("value") | q | probabilities

        taken = {*_RESERVED, *numbers, *after}
        seen = dict(zip(observation_columns(self.task), self._stacked("observation"), strict=True))
        seen = apart_from(taken, seen, "observation")
        info = apart_from({*taken, *seen}, self._info.filled(self._rows), "info")
        table = pd.DataFrame(numbers | seen | after | info)
        table = table[table["episode"] < episodes]
        table = table.sort_values(["episode", "step"], ignore_index=True)
        return Steps(table, [*seen], [*actions], [*terms], [*q], [*probabilities])

    def _stacked(self, kind: str) -> list[np.ndarray]:
        """Every column of one kind."""
        blocks = [steps for (its_kind, _), steps in self._blocks.items() if its_kind == kind]
        return [column for steps in blocks for column in np.concatenate(steps).T]

    def _columns(self, kind: str, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
        columns = self._stacked(kind)
        return dict(zip(names or [kind], columns, strict=True)) if columns else {}

    def _term_columns(self) -> list[str]:
        return [WEIGHT + name for name in self.weights]

    def _scores(self, kind: str) -> dict[str, np.ndarray]:
        """Q or the probability, in a column for each action."""
        columns = self._stacked(kind)
        names: Sequence[object] = self.task.action_names or ()
        if not len(names) == len(set(names)) == len(columns):
            space = self.task.action_space
            first = int(space.start) if isinstance(space, spaces.Discrete) else 0
            names = range(first, first + len(columns))
        return {f"{kind}__{name}": column for name, column in zip(names, columns, strict=True)}

    def _named_action(self) -> dict[str, np.ndarray]:
        actions, names = self.task.actions, self.task.action_names
        if names is None or actions.space.shape or len(names) != sum(actions.counts):
            return {}
        (taken,) = self._stacked("action")
        return {"action_name": np.array(names)[taken - actions.starts[0]]}


def checksum(outcome: Outcome, has_terms: bool) -> int:
    """Tells one step from another. A reward made of terms is left out, as its weights may move."""
    arrays = tree_leaves((outcome.next_observation, None if has_terms else outcome.reward))
    return zlib.crc32(b"".join(x.tobytes() for x in arrays))


def observation_columns(task: Task) -> list[str]:
    """The names of the observation's columns: as the task declares, or else by key and number."""
    columns = []
    for keys, part in keyed_parts(task.observation_space):
        name = "__".join(map(str, keys))
        if not keys or isinstance(keys[0], int):  # no Dict gives it a name
            name = "_".join(["observation", *map(str, keys)])
        columns += names_for(name, part.shape)

    declared = task.observation_names
    if declared is not None:
        if isinstance(declared, Sequence | np.ndarray) and not isinstance(declared, str):
            names = [str(name) for name in declared]
            if len(set(names)) == len(names) == len(columns):
                return names
        warnings.warn(
            f"{task.name}'s observation_names are not used. They must be {len(columns)} different "
            f"names, one for each of {columns!r:.200}; got {declared!r:.200}.",
            stacklevel=6,
        )
    if len(set(columns)) < len(columns):  # as with a vector "x" beside a number "x_0"
        return [
            f"{name}__{i}" if columns.count(name) > 1 else name for i, name in enumerate(columns)
        ]
    return columns
