"""Minari's data sets and D4RL's files, as the arguments of `ReplayMemory.from_arrays`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.backend.checks import OPTIONAL_COUNT, check_argument
from rlnb.backend.extras import missing_extra
from rlnb.envs.spaces import parts_of
from rlnb.memory.logged import linked

if TYPE_CHECKING:
    from minari import EpisodeData, MinariDataset

Arguments = dict[str, Any]
_NEEDED = "observations", "actions", "rewards", "terminals"
_OPTIONAL = "timeouts", "next_observations"


def clipped(arguments: Arguments) -> Arguments:
    """With each continuous action moved inside its bounds."""
    space = arguments["action_space"]
    if not isinstance(space, spaces.Box):
        return arguments
    return arguments | {"action": np.clip(arguments["action"], space.low, space.high)}


# ---- Minari: each episode has one more observation than it has steps ----


def read_minari(
    source: "MinariDataset | str | os.PathLike[str]", parts: Sequence[str] | None
) -> Arguments:
    dataset = _opened(source)
    space = _with_only(dataset.observation_space, parts)
    episodes = [_steps_of(x, parts) for x in dataset.iterate_episodes() if len(x.rewards)]
    if not episodes:
        raise ValueError(f"The data set {dataset.id} has no steps.")
    shared = set.intersection(*map(set, episodes))  # masks count if every episode has them
    episodes = [{name: episode[name] for name in shared} for episode in episodes]
    steps = tree_map(lambda *pieces: np.concatenate(pieces), *episodes)
    return {"observation_space": space, "action_space": dataset.action_space, **steps}


def _opened(source: "MinariDataset | str | os.PathLike[str]") -> "MinariDataset":
    try:
        import minari
    except ImportError:
        raise missing_extra("A Minari data set", "minari") from None
    if isinstance(source, minari.MinariDataset):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Give a Minari data set, its id or its folder; got {source!r:.100}.")
    folder = Path(source).expanduser()
    for data in folder / "data", folder:
        if (data / "metadata.json").is_file():
            return minari.MinariDataset(data)
    try:
        return minari.load_dataset(os.fspath(source), download=False)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{source} is neither a data set's folder nor the id of one on this computer. rlnb "
            f"downloads nothing: for an id, first call minari.download_dataset({str(source)!r})."
        ) from None


def _with_only(space: Space, parts: Sequence[str] | None) -> Space:
    if parts is not None:
        if not isinstance(space, spaces.Dict) or not parts or not set(parts) <= set(space.keys()):
            raise ValueError(f"observation must list some keys of {space}; got {parts!r}.")
        space = spaces.Dict({name: space[name] for name in parts})
    try:
        parts_of(space)
    except TypeError:
        raise TypeError(
            f"A network cannot take all of {space}. Of a Dict, list the parts that hold numbers, "
            "as observation=[...]."
        ) from None
    return space


def _steps_of(episode: "EpisodeData", parts: Sequence[str] | None) -> Arguments:
    seen, count = episode.observations, len(episode.rewards)
    if parts is not None:
        seen = {name: seen[name] for name in parts}
    steps = {
        "observation": tree_map(lambda x: x[:-1], seen),
        "next_observation": tree_map(lambda x: x[1:], seen),
        "action": episode.actions,
        "reward": episode.rewards,
        "terminated": episode.terminations,
        "truncated": np.append(episode.truncations[:-1], True),  # if only as the logging stopped
    }
    mask = (episode.infos or {}).get("action_mask")
    if isinstance(mask, np.ndarray) and len(mask) == count + 1:
        steps |= {"action_mask": mask[:-1], "next_action_mask": mask[1:]}
    return steps


# ---- D4RL: flat arrays, in which flags end the episodes ----


def read_d4rl(
    source: Mapping[str, ArrayLike] | str | os.PathLike[str],
    observation_space: Space | None,
    action_space: Space | None,
    max_episode_steps: int | None,
) -> Arguments:
    arrays = _arrays_in(source)
    seen, action = arrays["observations"], arrays["actions"]
    terminated, cut_off = _ends(arrays, max_episode_steps)
    if "next_observations" in arrays:
        rows, truncated = np.arange(len(seen)), cut_off
        led_to = arrays["next_observations"]
    else:
        rows, following, truncated = linked(terminated, cut_off)
        led_to = seen[following]
    return {
        "observation_space": observation_space or _observation_space(seen),
        "action_space": action_space or _action_space(action),
        "observation": seen[rows],
        "action": action[rows],
        "reward": arrays["rewards"][rows],
        "next_observation": led_to,
        "terminated": terminated[rows],
        "truncated": truncated,
    }


def _arrays_in(source: Mapping[str, ArrayLike] | str | os.PathLike[str]) -> dict[str, np.ndarray]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        if not h5py.is_hdf5(path):
            raise ValueError(f"{path} is not an HDF5 file, as D4RL's are.")
        with h5py.File(path, "r") as file:
            return _arrays_in(file)

    if absent := [name for name in _NEEDED if name not in source]:
        raise ValueError(f"D4RL's data has {absent}, and this has only {[*source]!r:.300}.")
    arrays = {name: np.asarray(source[name]) for name in _NEEDED + _OPTIONAL if name in source}
    rows = arrays["rewards"].size
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.shape[:1] != (rows,) or not rows:
            raise ValueError(
                f"{name} must be numbers, with a row for each of the {rows:,} rewards; got "
                f"{array.dtype} with shape {array.shape}."
            )
        # Before any row is left out, so that the number is the file's.
        wrong, rule = ~np.isfinite(array), "be finite"
        if name in ("terminals", "timeouts"):
            wrong, rule = ~np.isin(array, (0, 1)), "be true or false"
        for row in np.argwhere(wrong)[:1, 0]:
            raise ValueError(f"{name} must {rule}, and row {row} has {array[row]}.")
    return arrays


def _ends(arrays: dict[str, np.ndarray], limit: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Where episodes terminate, and where they are cut off. A time-out is never a terminal."""
    limit = check_argument("max_episode_steps", limit, OPTIONAL_COUNT)
    terminals, rows = arrays["terminals"].reshape(-1) > 0, np.arange(len(arrays["terminals"]))
    if "timeouts" in arrays:
        timeouts = arrays["timeouts"].reshape(-1) > 0
    elif limit is not None:
        after_a_terminal = np.append(True, terminals[:-1])
        since = rows - np.maximum.accumulate(np.where(after_a_terminal, rows, 0))
        timeouts = (since + 1) % limit == 0
    elif "next_observations" in arrays:  # which show where an episode breaks off
        timeouts = np.zeros_like(terminals)
    else:
        raise ValueError(
            "The data has no timeouts, so it does not show where its episodes were cut off. Give "
            "the task's time limit as max_episode_steps=, or a very large number if it has none."
        )
    terminated = terminals & ~timeouts
    return terminated, (timeouts | (rows == rows[-1])) & ~terminated


def _observation_space(seen: np.ndarray) -> Space:
    if seen.dtype == np.uint8 and seen.ndim > 2:
        return spaces.Box(0, 255, seen.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, seen.shape[1:])


def _action_space(action: np.ndarray) -> Space:
    """D4RL's continuous tasks take actions from −1 to 1. Those of others may reach further."""
    if action.dtype.kind != "f" and action.size == len(action):
        first = min(0, int(action.min()))
        return spaces.Discrete(int(action.max()) + 1 - first, start=first)
    action = action.reshape(len(action), -1).astype(np.float32)
    if np.abs(action).max() <= 1:
        return spaces.Box(-1, 1, action.shape[1:])
    return spaces.Box(action.min(0), action.max(0))
