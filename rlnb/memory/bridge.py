"""A `ReplayMemory` in Python behind the tensor methods of a `Ring`, so `update` serves both."""

from collections.abc import Callable
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.host import call_python, register
from rlnb.backend.state import Stateful, variable
from rlnb.envs.reward_terms import TASK_REWARD
from rlnb.maths.random import Random
from rlnb.memory.arrays import NUMPY
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Batch, Rollout
from rlnb.memory.storage import Storage


class Bridge(Stateful):
    def __init__(self, memory: ReplayMemory) -> None:
        self.layout = Storage.of(memory).layout
        self.number = variable(register(memory), tf.int64)

    def received(self) -> Tensor:
        return call_python(
            lambda memory: Storage.of(memory).span()[1], self.number, like=np.int64(0)
        )

    def add(self, rollout: Rollout) -> None:
        steps = rollout._asdict()
        for unstored in "episode_start", "state", "next_state", "info", "next_info", "raw":
            del steps[unstored]
        if steps["extras"] is None:  # so a subclass's `add` need not know of them
            del steps["extras"]
        if terms := steps.pop("terms"):
            info = dict(zip(self.layout.terms, tf.unstack(terms.values, axis=-1), strict=True))
            steps["shaping"] = rollout.reward - terms.total
            steps["reward"] = info.get(TASK_REWARD, rollout.reward)
            steps["info"] = info
        call_python(_add, self.number, steps, like=None)

    def end_episodes(self) -> None:
        call_python(lambda memory: Storage.of(memory).ring().end_episodes(), self.number, like=None)

    def reweigh(self, weights: Tensor, limit: Tensor) -> None:
        call_python(_reweigh, self.number, weights, limit, like=None)

    def prioritize(self, positions: Tensor, errors: Tensor, alpha: Tensor) -> None:
        call_python(_prioritize, self.number, positions, errors, alpha, like=None)

    def sample(
        self, random: Random, batch_size: int, td_steps: int, gamma: Tensor, beta: Tensor
    ) -> Batch:
        like = self._blank_ring().read(np.zeros(batch_size, np.int64), 1, 1.0)
        wanted = _shapes(like)

        def draw(memory: ReplayMemory, seed: Any, gamma: Any, beta: Any) -> Batch:
            keywords: Any = {"td_steps": td_steps, "gamma": float(gamma), "beta": float(beta)}
            batch = memory.sample(batch_size, **keywords, random=np.random.default_rng(int(seed)))
            if not isinstance(batch, Batch) or _shapes(batch) != wanted:
                raise ValueError(
                    f"{type(memory).__name__}.sample() must return {batch_size} transitions, as "
                    "get() does when it is given that many indices."
                )
            return batch

        return call_python(draw, self.number, random.integers([], 2**62), gamma, beta, like=like)

    def read_with(self, function: Callable[..., Nest], *arrays: Tensor, **options: int) -> Nest:
        """`function(the memory's ring, *arrays, **options)`, on NumPy arrays."""

        def read(memory: ReplayMemory, *values: np.ndarray) -> Nest:
            storage = Storage.of(memory)
            with storage.lock:
                return function(storage.ring(), *values, **options)

        blanks = [np.zeros(x.shape, x.dtype.as_numpy_dtype) for x in arrays]
        like = function(self._blank_ring(), *blanks, **options)
        return call_python(read, self.number, *arrays, like=like)

    def _blank_ring(self) -> Ring:
        """A tiny ring of zeros, whose results have the shapes and dtypes of the memory's."""
        layout = self.layout._replace(wanted=1)
        return Ring(layout, layout.build(lambda _, c: np.zeros(c.shape, c.dtype)), NUMPY)


def _add(memory: ReplayMemory, steps: dict[str, Any]) -> None:
    envs = 0 if Storage.of(memory).layout.n_envs == 1 else slice(None)
    for t in range(len(steps["reward"])):
        memory.add(**tree_map(lambda x, t=t: x[t, envs], steps))


def _reweigh(memory: ReplayMemory, weights: np.ndarray, limit: np.ndarray) -> None:
    Storage.of(memory).ring().reweigh(weights, limit)


def _prioritize(memory: ReplayMemory, positions: Any, errors: Any, alpha: Any) -> None:
    memory.prioritize(positions, errors, float(alpha))


def _shapes(batch: Batch) -> Batch:
    return tree_map(np.shape, batch)
