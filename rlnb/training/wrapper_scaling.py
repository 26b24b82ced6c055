"""What an environment's wrappers have learned about observations, for an exported policy."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from optree import tree_leaves

from rlnb.adapters.copying import layers, true_copy
from rlnb.adapters.task import Task
from rlnb.adapters.wrapper_statistics import Numbers, Statistics
from rlnb.backend.global_rng import seeded

Env = gym.Env | VectorEnv
Normalizer = gym.wrappers.NormalizeObservation | gym.wrappers.vector.NormalizeObservation
_NORMALIZERS = gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation
_UNDERSTOOD = "NormalizeObservation", "NormalizeReward"
_MEND = "Train with normalize_observations=True in its place, or keep the agent whole with save()."


class Scaling(NamedTuple):
    """The agent sees (observation − mean) / std."""

    mean: np.ndarray
    std: np.ndarray


def learned_scaling(task: Task) -> Scaling | None:
    """That of Gymnasium's `NormalizeObservation`. Raises if a file cannot hold what is learned."""
    if task.only_tensors:
        return None
    learned = task.training.statistics()
    for name in {path.partition("/")[0] for path in learned}:
        if _shapes_observations(task, learned, name):
            raise ValueError(
                "This policy cannot be exported: its observations depend on what the wrapper "
                f"{name.rstrip('0123456789')} has learned, which a file cannot hold. {_MEND}"
            )
    if task.given is not None and not _normalizers(task.given):
        return None
    with _copy(task, learned) as env:
        if not (found := _normalizers(env)):
            return None
        wrapper = found[0]
        scaling = Scaling(wrapper.obs_rms.mean, np.sqrt(wrapper.obs_rms.var + wrapper.epsilon))
        if len(found) > 1 or type(wrapper) not in _NORMALIZERS or not _comes_last(wrapper, env):
            raise ValueError(
                "This policy cannot be exported with the statistics of NormalizeObservation, "
                f"because a subclass or another wrapper changes what that gives. {_MEND}"
            )
    return scaling


def _normalizers(env: Env) -> list[Normalizer]:
    """In a vector environment, the first one's wrappers speak for all."""
    inner = getattr(env.unwrapped, "envs", [])[:1]
    found = [wrapper for each in (env, *inner) for wrapper in layers(each)]
    return [wrapper for wrapper in found if isinstance(wrapper, _NORMALIZERS)]


@contextlib.contextmanager
def _copy(task: Task, learned: Numbers) -> Iterator[Env]:
    """A new environment whose wrappers hold these numbers, and learn no more if they can stop."""
    with contextlib.closing(true_copy(task.given) if task.is_vector else task.single()) as env:
        statistics = Statistics(env)
        statistics.write(learned)
        statistics.freeze()
        yield env


def _first_observation(env: Env) -> list[np.ndarray]:
    with seeded(0):
        observation, _ = env.reset(seed=0)
    return tree_leaves(observation)


def _shapes_observations(task: Task, learned: Numbers, name: str) -> bool:
    """Whether the observations change when the real numbers that this wrapper holds do."""
    if name.rstrip("0123456789") in _UNDERSTOOD:
        return False
    own = {path: x for path, x in learned.items() if path.startswith(f"{name}/")}
    altered = {path: np.asarray(2 * x + 1) for path, x in own.items() if x.dtype.kind == "f"}
    if not altered:
        return False
    with _copy(task, learned) as env, _copy(task, learned | altered) as other:
        pairs = zip(_first_observation(env), _first_observation(other), strict=True)
    return not all(np.array_equal(a, b) for a, b in pairs)


def _comes_last(wrapper: Normalizer, env: Env) -> bool:
    """Whether what the wrapper gives, even if far larger than usual, is what the agent sees."""
    shape = wrapper.obs_rms.mean.shape
    marked = np.random.default_rng(0).normal(0, 1000, shape).astype(np.float32)
    vars(wrapper)["observation"] = lambda _: marked
    vars(wrapper)["observations"] = lambda batch: np.stack([marked] * len(batch))
    for sign in 1, -1:
        marked = sign * marked
        seen, _ = env.reset(seed=0)
        if isinstance(env, VectorEnv) and isinstance(seen, np.ndarray):
            seen = seen[0]
        if not np.array_equal(seen, marked):
            return False
    return True
