"""Goal tasks in Python, written as users write them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Line(gym.Env):
    """A walk of whole steps along a line. Its `compute_reward` takes one step at a time.

    With `ends`, reaching the goal ends the episode. Stepping on `pit` always does.
    """

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        observation=spaces.Box(0, 100, (1,)),
        achieved_goal=spaces.Box(-100, 100, (1,), np.float64),
        desired_goal=spaces.Box(-100, 100, (1,), np.float64),
    )

    def __init__(self, ends=False, pit=None, goals=(-2, 2), cost=1.0):
        self.ends, self.pit, self.goals, self.cost = ends, pit, goals, cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = 0.0, 0
        self.goal = float(self.np_random.choice(self.goals))
        return self.seen(), {}

    def step(self, action):
        self.place += 1 if np.ravel(action)[0] > 0 else -1
        self.time += 1
        seen, info = self.seen(), self.info(action)
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        terminated = (self.ends and self.place == self.goal) or self.place == self.pit
        return seen, reward, terminated, self.time == 6, info

    def seen(self):
        return {
            "observation": np.array([self.time], np.float32),
            "achieved_goal": np.array([self.place]),
            "desired_goal": np.array([self.goal]),
        }

    def info(self, action):
        return {"is_success": self.place == self.goal, "mood": "fine"}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if np.linalg.norm(achieved_goal - desired_goal) < 0.5 else -self.cost


class SmoothLine(Line):
    """For SAC and TD3. It has all of the convention's methods, and they take batches too."""

    action_space = spaces.Box(-1, 1, (1,))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -self.cost * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.5)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return self.ends & (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.5)
