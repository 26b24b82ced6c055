"""A fixed set of transitions, for an algorithm that takes no steps of its own."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.backend.checks import Number
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.spaces import layout
from rlnb.maths.random import Random
from rlnb.memory.extras import Declared, declared_extras, extras_as_arrays
from rlnb.memory.layout import room_for_ends
from rlnb.memory.logged import check_actions, steps_in
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Batch, Rollout, Terms
from rlnb.memory.storage import Storage
from rlnb.memory.tables.columns import Columns
from rlnb.parts import settings
from rlnb.parts.context import Context, HasContext
from rlnb.parts.network import only_measuring
from rlnb.parts.replay import Replay, batch_that_fits
from rlnb.parts.settings import Values, setting
from rlnb.records.families import HELD_OUT

_EXAMINED = 1024  # rows of the data
# The default budget, in updates.
_PASSES = 30  # through the data
_FOR_EACH_STEP_AHEAD = 100  # for a value to travel back by one step
_FEWEST, _MOST = 1000, 100_000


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
    """A replay that starts with a copy of the agent's `data`, and is saved with the agent.

    With `held_out`, some whole episodes are kept apart, where only `on_held_out` reads them.
    """

    held_out_ring: Ring | None = None

    class Settings(settings.Settings):
        # fmt: off
        data = setting(None, "The steps to learn from: a ReplayMemory, or its file.",
            check=_data, kind="fixed", role="source")
        buffer_ends = setting(0,
            "Any more room that short episodes need, which follows from the data.",
            kind="fixed", tunable=False)
        batch_size = setting(128, "Transitions in each update.", low=1, kind="shape")
        buffer_size = setting(1, "The room for the data, which follows from its size.",
            low=1, kind="fixed", tunable=False)
        held_out = setting(0.0,
            "The share of the data's episodes that it never learns from, and only measures its "
            "losses on.", check=Number(0, 0.5), kind="fixed", tunable=False)
        # fmt: on

        @classmethod
        def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
            """A batch is no larger than a small memory, and the budget suits the data."""
            changes = super().adapt_preset(preset, given, python_task)
            changes["batch_size"] = batch_that_fits(preset, given)
            is_tuned = preset["budget"] != cls.budget  # type: ignore[attr-defined]
            if given.get("data") is not None and not is_tuned:
                changes["budget"] = _budget_for(given["data"].steps, preset | changes | given)
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: its data is small."""
            return super().probe_settings() | {"batch_size": 64, "held_out": 0.0}

    def __init__(
        self, agent: HasContext, *, extras: Declared | None = None, index_episodes: bool = False
    ) -> None:
        context = Context.of(agent)
        steps = apart = None
        if context.settings.n_envs != 1:
            raise ValueError(f"{context.name} takes no steps, so leave n_envs out.")
        if context.settings.data is not None:
            steps = _fitting_steps(context.settings.data, context)
            steps = steps._replace(extras=_extras_in_use(steps, extras))
            room = max(len(steps.reward), context.settings.batch_size)
            context.settle(buffer_size=room, buffer_ends=room_for_ends(steps))
            steps, apart = _split(steps, context.settings.held_out)
            if apart is None:  # there may be too few episodes
                context.settle(held_out=0.0)
        elif context.settings.buffer_size == 1:
            raise ValueError(f"{context.name} learns from stored steps alone: give them as data=.")
        super().__init__(agent, extras=extras, index_episodes=index_episodes)
        if steps is not None:
            self.ring.add(tree_map(tf.constant, steps))
        if share := context.settings.held_out:
            room = math.ceil(share * context.settings.buffer_size)
            smaller = self.ring.layout._replace(wanted=room, prioritized=False)
            self.held_out_ring = Ring.in_tensors(smaller, context.device)
            if apart is not None:
                self.held_out_ring.add(tree_map(tf.constant, apart))

    def on_held_out(self, random: Random, **losses: Callable[[Batch], Any]) -> Figures:
        """Each loss on a small batch of held-out steps, as a figure such as `held_out_loss`.

        Nothing is learned from them. Without `held_out`, there are no figures.
        """
        if self.held_out_ring is None:
            return {}
        config = self.config
        if config.reward_terms:
            self.held_out_ring.reweigh(*self.weighting())
        size = math.ceil(config.batch_size / 4)  # which is enough, as the history takes means
        batch = self.held_out_ring.sample(random, size, config.td_steps, config.gamma, 1.0)
        with only_measuring():
            return {HELD_OUT + name: _total(loss(batch)) for name, loss in losses.items()}

    def traced_facts(self) -> Any:
        return super().traced_facts() | {"held_out_ring": None}  # which follows from the settings

    def why_not_clear(self) -> str:
        return (
            f"{self._context.name} learns from its data= alone, and could never fill its memory "
            "again. For other steps, make a new agent."
        )

    def room_for_ends(self) -> int:
        return self.config.buffer_ends


def _total(loss: Tensor | tuple[Tensor, Figures]) -> Tensor:
    return loss[0] if isinstance(loss, tuple) else loss


def _episode_numbers(steps: Rollout) -> np.ndarray:
    """For each step, how many episodes have ended before it."""
    ends = (steps.terminated + steps.truncated)[:, 0] > 0
    return np.cumsum(ends) - ends


def _split(steps: Rollout, share: float) -> tuple[Rollout, Rollout | None]:
    """The steps to learn from, and whole episodes with at most this share of them, if any fit.

    The choice is random, but the same for every seed, so that all runs are measured alike.
    """
    episode = _episode_numbers(steps)
    lengths = np.bincount(episode)
    drawn = np.random.default_rng(0).permutation(len(lengths))[: int(share * len(lengths))]
    drawn = drawn[np.cumsum(lengths[drawn]) <= share * len(episode)]
    if not len(drawn):
        return steps, None
    is_held = np.isin(episode, drawn)
    return tree_map(lambda x: x[~is_held], steps), tree_map(lambda x: x[is_held], steps)


def _budget_for(steps: Rollout, config: Values) -> int:
    """Updates for some passes through the data, and for values to travel back along episodes."""
    count = len(steps.reward)
    mean_length = count / (_episode_numbers(steps)[-1] + 1)
    steps_ahead = min(mean_length, 100)  # with the usual γ, later rewards count for little
    updates = _PASSES * count / config["batch_size"] + _FOR_EACH_STEP_AHEAD * steps_ahead
    return int(np.clip(round(updates, -3), _FEWEST, _MOST))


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
