"""`population`: an agent for each seed and each combination of settings."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rlnb.backend.checks import seed_list
from rlnb.backend.state import variables_of
from rlnb.core import Agent
from rlnb.loading import load
from rlnb.memory.replay import ReplayMemory
from rlnb.populations.batch import Batch
from rlnb.populations.following import Following, object_behind
from rlnb.populations.members import Member
from rlnb.populations.population import Population
from rlnb.records import population_file
from rlnb.records.runs import label_of, plain_value

MOST_MEMBERS = 100_000
_MEGABYTES, _AT_LEAST = 1024, 16  # for the snapshots of all members, and of each


def population(
    agent: type[Agent],
    env: Any,
    seeds: int | Iterable[int] = 8,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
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
    if "seed" in settings:
        raise TypeError("A population takes seeds, such as seeds=range(16), and no seed.")
    if settings.get("replay_path") or isinstance(settings.get("memory"), ReplayMemory):
        raise ValueError(
            "The members cannot share one replay memory: leave out its path or object."
        )
    several = {k: x for k, x in settings.items() if _is_several(agent, k, x)}
    choices = {name: _choices(agent, name, x) for name, x in {**(grid or {}), **several}.items()}
    for name in (grid or {}).keys() & settings.keys():
        raise TypeError(f"{name} is given twice: in the grid, and by itself.")
    seeds = seed_list(seeds, MOST_MEMBERS // max(1, math.prod(map(len, choices.values()))))
    combinations = [
        dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())
    ]
    share = max(_AT_LEAST, _MEGABYTES // (len(seeds) * len(combinations)))
    settings = {"rewind_megabytes": min(share, agent.Settings.rewind_megabytes)} | settings

    settings = _with_objects(settings | {"env": env})
    following = Following()
    members: list[Member] = []
    for number, own in enumerate(combinations):
        label = label_of({name: plain_value(x) for name, x in own.items()})
        folder = f"group-{number}-" if len(combinations) > 1 else ""
        make = functools.partial(_make, agent, following, folder, **settings | own)
        pair = [make(seed) for seed in seeds[:2]]
        if len(pair) == 2 and Batch.suits(pair, len(seeds)):
            batch = Batch(make, seeds, pair)
            members += [Member(label, seed, batch, row) for row, seed in enumerate(seeds)]
        else:
            _check_room(pair[0], len(seeds) * len(combinations))
            members += [Member(label, x.seed, x) for x in (*pair, *map(make, seeds[2:]))]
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
    """Members must not share the one environment that a function may always return."""
    return {k: object_behind(x) if k in ("env", "eval_env") else x for k, x in keywords.items()}


def _make(cls: Any, following: Following, prefix: str, seed: int, /, **settings: Any) -> Agent:
    keywords = {name: following.copy(value) for name, value in settings.items()}
    if folder := keywords.get("save_dir"):
        keywords["save_dir"] = Path(folder, f"{prefix}seed-{seed}")
    return cls(keywords.pop("env"), seed=seed, **keywords)


def _check_room(agent: Agent, count: int) -> None:
    size = sum(math.prod(v.shape) * v.dtype.size for v in variables_of(agent).values())
    if count * size > (there_is := psutil.virtual_memory().total):
        raise MemoryError(
            f"{count:,} such agents would need {count * size / 1e9:,.1f} GB of memory, and there "
            f"are {there_is / 1e9:,.0f}. Take fewer seeds, or a smaller buffer_size or hidden."
        )


def _is_several(cls: Any, name: str, value: Any) -> bool:
    if not isinstance(value, list | range | np.ndarray) or name not in cls.Settings.kinds():
        return False
    with contextlib.suppress(TypeError, ValueError):
        cls.Settings.checked({name: value})
        return False
    return True


def _choices(cls: Any, name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"The values to try for {name} must be a list; got {values!r}.")
    values = list(values)
    for value in values if name in cls.Settings.kinds() else ():
        cls.Settings.checked({name: value})
    if not values or len(set(labels := [*map(plain_value, values)])) < len(labels):
        raise ValueError(f"{name} needs one or more values that differ in name; got {values}.")
    return values
