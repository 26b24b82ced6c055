"""A fixed set of transitions, for an algorithm that takes no steps of its own."""

import os
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.envs.spaces import layout
from rlnb.memory.layout import room_for
from rlnb.memory.logged import steps_in
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.parts import settings
from rlnb.parts.replay import Replay
from rlnb.parts.settings import setting
from rlnb.parts.setup import Setup
from rlnb.runtime.backend import tf


def _data(value: Any) -> Any:
    if not isinstance(value, ReplayMemory | str | os.PathLike | None):
        raise ValueError("a ReplayMemory, or its file. For arrays, use ReplayMemory.from_arrays")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Dataset(Replay):
    """A replay that starts with a copy of the agent's `data`, and is saved with the agent."""

    class Settings(settings.Settings):
        # fmt: off
        data = setting(None, "The steps to learn from: a ReplayMemory, or its file.",
            check=_data, kind="fixed")
        batch_size = setting(128, "Transitions in each update.", low=1, kind="shape")
        buffer_size = setting(1, "The room for the data, which follows from its size.",
            low=1, kind="fixed")
        # fmt: on

    def __init__(self, agent: Any) -> None:
        setup, steps = Setup.of(agent), None
        if setup.settings.n_envs != 1:
            raise ValueError(f"{setup.name} takes no steps, so leave n_envs out.")
        if isinstance(data := setup.settings.data, str):
            with ReplayMemory.open(data) as memory:
                steps = _fitting_steps(memory, setup)
        elif data is not None:
            steps = _fitting_steps(data, setup)
        if steps is not None:
            room = max(room_for(steps), setup.settings.batch_size)
            setup.settings = setup.settings.replace(buffer_size=room)
        elif setup.settings.buffer_size == 1:
            raise ValueError(f"{setup.name} learns from stored steps alone: give them as data=.")
        super().__init__(agent)
        if steps is not None:
            self.ring.add(tree_map(tf.constant, steps))


def _fitting_steps(memory: ReplayMemory, setup: Setup) -> Any:
    task, masks = setup.task, Storage.of(memory).layout.masks
    ours, theirs = (layout(x.observation_space, x.action_space) for x in (task, memory))
    if ours != theirs:
        raise ValueError(f"The data is for the spaces {theirs}, but {task.name} has {ours}.")
    if not len(memory):
        raise ValueError("The data holds no steps.")
    if masks != task.has_mask:
        has, lacks = ("The data", task.name) if masks else (task.name, "the data")
        raise ValueError(f"{has} has action masks, but {lacks} has none.")
    steps = steps_in(Storage.of(memory))
    low, high = (getattr(task.action_space, end, None) for end in ("low", "high"))
    if low is not None:  # a task clips what it is given, so that is the action that was taken
        steps = steps._replace(action=np.clip(steps.action, low, high).astype(np.float32))
    return steps
