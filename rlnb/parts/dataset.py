"""A fixed set of transitions, for an algorithm that takes no steps of its own."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.backend.frameworks import Nest, tf
from rlnb.envs.spaces import layout
from rlnb.memory.extras import Declared, declared_extras, extras_as_arrays
from rlnb.memory.layout import room_for
from rlnb.memory.logged import check_actions, steps_in
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.rollout import Rollout, Terms
from rlnb.memory.storage import Storage
from rlnb.memory.tables.columns import Columns
from rlnb.parts import settings
from rlnb.parts.context import Context, HasContext
from rlnb.parts.replay import Replay, batch_that_fits
from rlnb.parts.settings import Values, setting

_EXAMINED = 1024  # rows of the data


@dataclass(frozen=True, eq=False, repr=False)
class _Logged:
    """A copy of a memory's steps. Unlike the memory, it can be sent to a sweep's workers."""

    spaces: str
    steps: Rollout
    terms: tuple[str, ...]  # the names of the reward's terms, if the steps have them
    columns: Columns | None  # of the table that they came from

    def __repr__(self) -> str:
        return f"<{len(self.steps.reward):,} steps of data>"


def _data(value: Any) -> _Logged | None:
    if isinstance(value, str | os.PathLike):
        with ReplayMemory.open(value) as memory:
            return _data(memory)
    if isinstance(value, _Logged | None):
        return value
    if not isinstance(value, ReplayMemory) or not len(value):
        raise ValueError(
            "a ReplayMemory with steps in it, or its file. For arrays, use ReplayMemory.from_arrays"
        )
    spaces = layout(value.observation_space, value.action_space)
    return _Logged(spaces, steps_in(Storage.of(value)), tuple(value.reward_terms), value.columns)


def logged_columns(config: settings.Settings) -> Columns | None:
    """Those of the table that the agent's `data` or `memory` came from, if either did."""
    for source in getattr(config, "data", None), getattr(config, "memory", None):
        if isinstance(source, _Logged | ReplayMemory):
            return source.columns
    return None


def logged_observations(config: settings.Settings) -> Nest:
    """Observations from all through the agent's `data`, to examine. None if it has none."""
    data = getattr(config, "data", None)
    if not isinstance(data, _Logged):
        return None
    count = len(data.steps.reward)
    rows = np.random.default_rng(0).choice(count, min(count, _EXAMINED), replace=False)
    return tree_map(lambda x: x[rows, 0], data.steps.observation)


class Dataset(Replay):
    """A replay that starts with a copy of the agent's `data`, and is saved with the agent."""

    class Settings(settings.Settings):
        # fmt: off
        data = setting(None, "The steps to learn from: a ReplayMemory, or its file.",
            check=_data, kind="fixed", role="source")
        batch_size = setting(128, "Transitions in each update.", low=1, kind="shape")
        buffer_size = setting(1, "The room for the data, which follows from its size.",
            low=1, kind="fixed", tunable=False)
        # fmt: on

        @classmethod
        def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
            """A batch is no larger than a small memory."""
            changes = super().adapt_preset(preset, given, python_task)
            changes["batch_size"] = batch_that_fits(preset, given)
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: its data is small."""
            return super().probe_settings() | {"batch_size": 64}

    def __init__(
        self, agent: HasContext, *, extras: Declared | None = None, index_episodes: bool = False
    ) -> None:
        context = Context.of(agent)
        steps = None
        if context.settings.n_envs != 1:
            raise ValueError(f"{context.name} takes no steps, so leave n_envs out.")
        if context.settings.data is not None:
            steps = _fitting_steps(context.settings.data, context)
            steps = steps._replace(extras=_extras_in_use(steps, extras))
            room = max(room_for(steps), context.settings.batch_size)
            context.settings = context.settings.replace(buffer_size=room)
        elif context.settings.buffer_size == 1:
            raise ValueError(f"{context.name} learns from stored steps alone: give them as data=.")
        super().__init__(agent, extras=extras, index_episodes=index_episodes)
        if steps is not None:
            self.ring.add(tree_map(tf.constant, steps))

    def why_not_clear(self) -> str:
        return (
            f"{self._context.name} learns from its data= alone, and could never fill its memory "
            "again. For other steps, make a new agent."
        )


def _fitting_steps(data: _Logged, context: Context) -> Rollout:
    task, steps = context.task, data.steps
    masks = steps.action_mask is not None
    if (ours := layout(task.observation_space, task.action_space)) != data.spaces:
        raise ValueError(f"The data is for the spaces {data.spaces}, but {task.name} has {ours}.")
    if masks != task.has_mask:
        has, lacks = ("The data", task.name) if masks else (task.name, "the data")
        raise ValueError(f"{has} has action masks, but {lacks} has none.")
    mask = None if steps.action_mask is None else steps.action_mask[:, 0]
    check_actions(task.action_space, steps.action[:, 0], mask)
    return steps._replace(terms=_terms_in_use(data, context.settings.reward_terms))


def _extras_in_use(steps: Rollout, declared: Declared | None) -> Nest:
    """Those of the data's extra fields that the algorithm has declared."""
    extras, held = declared_extras(declared), steps.extras or {}
    if missing := [extra.name for extra in extras if extra.name not in held]:
        raise ValueError(f"The algorithm needs the extra fields {missing}, which the data lacks.")
    given = {extra.name: held[extra.name][:, 0] for extra in extras}
    return tree_map(lambda x: x[:, None], extras_as_arrays(extras, given, len(steps.reward)))


def _terms_in_use(data: _Logged, names: tuple[str, ...]) -> Terms | None:
    """Those of the data's terms that the agent's reward has."""
    terms = data.steps.terms
    if not names:
        return None
    if terms is None or not set(names) <= set(data.terms):
        kept = f"the terms {[*data.terms]}" if data.terms else "whole rewards"
        raise ValueError(
            f"reward_terms names {[*names]}, but the data has only {kept}. Take it from an agent "
            "with those reward_terms, or give them to ReplayMemory.from_arrays."
        )
    return terms._replace(values=terms.values[..., [data.terms.index(name) for name in names]])
