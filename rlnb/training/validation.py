"""Fits a new agent to a task that rlnb has not met, and warns of what it cannot put right."""

import itertools
import math
import warnings
from typing import Any

import psutil
from gymnasium import spaces

from rlnb.adapters import examining
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.envs.no_task import Data
from rlnb.envs.spaces import parts_of, picture_axes
from rlnb.parts.explorer import TableExplorer

LARGEST = 2**18  # units in a layer, or environments
_COPIES_OF_WEIGHTS = 6  # with the gradient, the optimiser's moments and a target network


def examine(
    task: Task, seeded: bool, scaled: bool, logged: Nest = None, stacklevel: int = 4
) -> None:
    """Try out a user's task. `scaled` says that the scale of its observations is taken care of.

    `logged` is a batch of observations from the agent's data, which are examined in the same way.
    """
    only_data = isinstance(task.tensor_env, Data)
    if task.is_built_in and not only_data:
        return
    trial = task.trial if only_data else examining.examine(task)
    if logged is not None:
        trial.look_at(task.observation_space, logged)
    faults = [trial.pictures]
    if seeded:
        faults.append(trial.seeding)
    if trial.scale and not scaled:
        mend = "Set normalize_observations=True, or False to go on without this warning."
        faults.append(f"{trial.scale} {mend}")
    for fault in filter(None, faults):
        warnings.warn(f"{task.name}: {fault}", stacklevel=stacklevel)


def check_room(config: Any, space: spaces.Space, rollout_length: int, own_model: bool) -> None:
    """Refuse sizes that cannot fit in memory, by a rough estimate, before anything is allocated."""
    tabular = isinstance(config, TableExplorer.Settings)  # a table checks its own size
    numbers = features = states = 0
    for _, part in parts_of(space):
        count: Any = getattr(part, "nvec", getattr(part, "n", None))
        one_hot = isinstance(part, spaces.Discrete | spaces.MultiDiscrete) and not tabular
        size = sum(map(int, count.flat)) if one_hot else math.prod(part.shape)
        states += size if one_hot else 0
        numbers += size * config.history_sizes[0]
        features += size // 8 if picture_axes(part) else size * config.history_sizes[0]
    recurrent = getattr(config, "recurrent", ())
    hidden = () if own_model or tabular else config.hidden
    filters = [layer[0] for layer in config.convolutions or ()]
    widths = [features + sum(config.history_sizes[1:]), *hidden, *(4 * n for n in recurrent)]
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    weights += sum(4 * n * n for n in recurrent) + sum(9 * n * n for n in filters[1:])
    rows = max(rollout_length * config.n_envs, getattr(config, "batch_size", 0))
    need = 4 * (_COPIES_OF_WEIGHTS * weights + rows * (numbers + 3 * sum(widths[1:])))

    sizes = config.with_role("layers") | {
        "hidden": hidden,
        "convolutions": filters,
        "history_sizes": config.history_sizes,
        "n_envs": [config.n_envs],
    }
    beyond = [name for name, values in sizes.items() if max(values or [0]) > LARGEST]
    there_is = psutil.virtual_memory().total
    if beyond or need > there_is:
        limit = f"there are {there_is / 1e9:,.0f}"
        if beyond:
            limit = f"{beyond[0]} may be at most {LARGEST:,}"
        mend = "Lower hidden, n_envs, or the steps in a rollout or a batch."
        if states > LARGEST and not beyond:
            mend = (
                f"It has an input for each of the observation's {states:,} values. Use a smaller "
                "task, or observations of a few numbers, such as a row and a column."
            )
        raise MemoryError(
            f"A network of {weights:,} weights that learns from {rows:,} steps at once would need "
            f"about {need / 1e9:,.1f} GB of memory, and {limit}. {mend}"
        )
