"""`population`: an agent for each seed and each combination of settings."""

import functools
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rlnb.backend.checks import seed_list
from rlnb.backend.frameworks import keras
from rlnb.backend.state import variables_of
from rlnb.core import Agent
from rlnb.loading import load
from rlnb.memory.replay import ReplayMemory
from rlnb.populations.batch import Batch
from rlnb.populations.following import Following, object_behind
from rlnb.populations.grid import (
    Grid,
    as_grid,
    checked_choices,
    combinations,
    count_combinations,
    plain_values,
    refuse_overlap,
)
from rlnb.populations.members import Member
from rlnb.populations.population import Population
from rlnb.records import population_file
from rlnb.records.families import FAMILY
from rlnb.records.runs import label_of

MOST_MEMBERS = 100_000
_SNAPSHOT_MEGABYTES = 1024  # shared between the members
_LEAST_SNAPSHOT_MEGABYTES = 16  # for each


def population(
    agent: type[Agent],
    env: Any,
    seeds: int | Iterable[int] = 8,
    *,
    grid: Grid | None = None,
    **settings: Any,
) -> Population:
    """Agents that train together. Each is the same, bit for bit, as one trained alone.

    Args:
        seeds: A list or a range, or a count from 0. Each combination of settings gets them all.
        grid: Several values for some settings, as in `sweep`.
        **settings: As for one agent. A list that is no value of its setting is several values.
    """
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise TypeError(f"population takes a class, such as rlnb.PPO; got {agent!r}.")
    grid = as_grid(grid)
    if "seed" in settings or "seed" in grid:
        raise TypeError("A population takes seeds, such as seeds=range(16), and no seed.")
    if settings.get("replay_path") or isinstance(settings.get("memory"), ReplayMemory):
        raise ValueError(
            "The members cannot share one replay memory: leave out its path or object."
        )
    refuse_overlap(grid, settings)
    several = {name: x for name, x in settings.items() if _is_several(agent, name, x)}
    choices = checked_choices({**grid, **several}, functools.partial(_as_written, agent))
    n_groups = count_combinations(choices)
    seeds = seed_list(seeds, MOST_MEMBERS // n_groups)
    n_members = len(seeds) * n_groups
    share = max(_LEAST_SNAPSHOT_MEGABYTES, _SNAPSHOT_MEGABYTES // n_members)
    settings = {"rewind_megabytes": min(share, agent.Settings.rewind_megabytes)} | settings

    settings = _with_objects(settings | {"env": env})
    following = Following()
    members: list[Member] = []
    for number, combination in enumerate(combinations(choices)):
        label = label_of(plain_values(combination))
        folder = f"group-{number}-" if n_groups > 1 else ""
        make = functools.partial(_make, agent, following, folder, **settings | combination)
        pair = [make(seed) for seed in seeds[:2]]
        if len(pair) == 2 and Batch.suits(pair, len(seeds)):
            batch = Batch(make, seeds, pair)
            members += [Member(label, seed, batch, row) for row, seed in enumerate(seeds)]
        else:
            _check_room(pair[0], n_members)
            agents = pair + [make(seed) for seed in seeds[2:]]
            members += [Member(label, each.seed, each) for each in agents]
    return Population(members, following)


def load_population(path: str | os.PathLike[str], **keywords: Any) -> Population:
    """The population in a file written by its `save`. The keywords are those of `rlnb.load`."""
    following = Following()
    keywords = _with_objects(keywords)

    def load_member(file: str) -> Agent:
        return load(file, **{name: following.copy(x) for name, x in keywords.items()})

    found = population_file.read(path, load_member)
    return Population([Member(label, agent.seed, agent) for label, agent in found], following)


def _with_objects(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with the environment in place of a function that always returns that one.

    It can then be copied for each member, where the function would have had them all share it.
    """
    return {k: object_behind(x) if k in ("env", "eval_env") else x for k, x in keywords.items()}


def _make(
    cls: type[Agent], following: Following, prefix: str, seed: int, /, **settings: Any
) -> Agent:
    """One member, with its own copies of the environments and its own folder in `save_dir`."""
    keywords = {name: following.copy(value) for name, value in settings.items()}
    if folder := keywords.get("save_dir"):
        keywords["save_dir"] = Path(folder, f"{prefix}seed-{seed}")
    return cls(keywords.pop("env"), seed=seed, **keywords)


def _check_room(agent: Agent, count: int) -> None:
    size = sum(math.prod(v.shape) * v.dtype.size for v in variables_of(agent).values())
    there_is = psutil.virtual_memory().total
    if count * size > there_is:
        raise MemoryError(
            f"{count:,} such agents would need {count * size / 1e9:,.1f} GB of memory, and there "
            f"are {there_is / 1e9:,.0f}. Take fewer seeds, or a smaller buffer_size or hidden."
        )


def _is_several(cls: type[Agent], name: str, value: object) -> bool:
    """Whether a keyword holds values to try: it is a list that its setting does not take whole."""
    if not isinstance(value, list | range | np.ndarray) or not cls.Settings.declares(name):
        return False
    if cls.Settings.family_of(name) == FAMILY:  # for a parameter that is a list: a list of lists
        return True
    try:
        cls.Settings.checked({name: value})
    except (TypeError, ValueError):
        return True
    return False


def _as_written(cls: type[Agent], name: str, value: object) -> object:
    """Check a value of the grid, and return it unchanged, as labels show what the user wrote."""
    if cls.Settings.declares(name):  # any other keyword is checked as the members are made
        checked = cls.Settings.checked({name: value})
        if isinstance(value, keras.Optimizer):  # its own name, such as "adam_3", says nothing
            return checked[name]
    return value
