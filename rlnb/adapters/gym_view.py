"""A tensor environment as a Gymnasium one, so that other libraries can run on rlnb's tasks."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from optree import tree_map

from rlnb.adapters.task_graphs import Lifting
from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs
from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.envs.registry import tensor_env_for
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class GymView(gym.Env):
    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, task: str, render_mode: str | None = None, **options: Any) -> None:
        env = tensor_env_for(task, **options)
        assert env is not None
        self.tensor_env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata = self.metadata | {"render_fps": env.render_fps}
        self.render_mode = render_mode
        # Gymnasium's own wrapper keeps the time limit, and the caller does the resets.
        facts = {k: np.asarray(x)[0] for k, x in env.info(env.reset(1, Random(0))).items()}
        self._batch = TensorBatch(env, 1, None, facts, lifting=Lifting(env))
        self._envs = TensorEnvs(self._batch, auto_reset=False)

    action_names = property(lambda self: self.tensor_env.action_names)
    observation_names = property(lambda self: self.tensor_env.observation_names)
    # Those of a goal task. For any other, these raise an AttributeError, as if they were not here.
    compute_reward = property(lambda self: _in_numpy(self.tensor_env.compute_reward))
    compute_terminated = property(lambda self: _in_numpy(self.tensor_env.compute_terminated))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._follow_task()
        # Only a task that lets something run on needs the program for that.
        run_on = seed is None and type(self.tensor_env).next_episode is not TensorEnv.next_episode
        return _seen(self._envs.reset(int(self.np_random.integers(2**63)), run_on=run_on))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._follow_task()
        outcome, percept = self._envs.step(np.asarray(action, self.action_space.dtype)[None])
        observation, info = _seen(percept)
        if measures := self._envs.measures(0):  # as they would be if the episode ended here
            info["measures"] = measures
        return observation, float(outcome.reward[0]), bool(outcome.terminated[0]), False, info

    def _follow_task(self) -> None:
        """A setting puts a changed copy in the place of `tensor_env`."""
        if self._batch.env is not self.tensor_env:
            self._batch.env = self.tensor_env
            self._envs.refresh()

    def last_state(self) -> Any:
        """The tensor environment's state after the last step, as NumPy values."""
        return self._envs.last_state(0)

    def render(self) -> Any:
        return self._envs.render() if self.render_mode else None


def _in_numpy(method: Callable[..., Tensor]) -> Callable[..., Any]:
    def compute(achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return method(tf.constant(achieved_goal), tf.constant(desired_goal), info).numpy()

    return compute


def _seen(percept: Percept) -> tuple[Any, dict[str, Any]]:
    observation, info = tree_map(lambda x: x[0], (percept.observation, percept.info))
    if percept.action_mask is not None:
        info["action_mask"] = percept.action_mask[0].astype(np.int8)
    return observation, info
