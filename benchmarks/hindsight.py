"""Default settings with and without hindsight, on two goal tasks that have no preset.

    python benchmarks/hindsight.py

The defaults were not tuned on Puck. Crane showed that gamma had to be lower.
"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import rlnb

Place = np.ndarray
Seen = dict[str, Any]
Info = dict[str, Any]


class Crane(gym.Env):
    """Move a hook to one of 15³ places, which pays 1. Touching a wire costs 1, and ends it too."""

    action_space = Discrete(6)
    observation_space = Dict(
        {key: Box(0, 140, (3,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    moves = 10 * np.concatenate([np.eye(3), -np.eye(3)])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Seen, Info]:
        super().reset(seed=seed)
        self.place, self.goal, self.time = self.safe_place(), self.safe_place(), 0
        return self.seen(), {}

    def step(self, action: Any) -> tuple[Seen, float, bool, bool, Info]:
        self.place = np.clip(self.place + self.moves[action], 0, 140)
        self.time += 1
        arrived, shock = np.array_equal(self.place, self.goal), self.on_the_wire(self.place)
        info = {"shock": shock, "is_success": arrived}
        reward = self.compute_reward(self.place, self.goal, info)
        return self.seen(), reward, arrived or shock, self.time >= 50, info

    def compute_reward(self, achieved_goal: Place, desired_goal: Place, info: Info) -> float:
        return float(np.array_equal(achieved_goal, desired_goal)) - float(info["shock"])

    def on_the_wire(self, place: Place) -> bool:
        return place[0] == place[2] == 70

    def safe_place(self) -> Place:
        place = 10.0 * self.np_random.integers(15, size=3)
        return self.safe_place() if self.on_the_wire(place) else place

    def seen(self) -> Seen:
        place, goal = np.float32(self.place), np.float32(self.goal)
        return {"observation": place, "achieved_goal": place, "desired_goal": goal}


class Puck(gym.Env):
    """Steer a sliding puck to within 3 cm of a mark on a table of 2 m. Each step costs 1."""

    action_space = Box(-5, 5, (2,))
    observation_space = Dict(
        observation=Box(-200, 200, (4,)),
        achieved_goal=Box(0, 200, (2,)),
        desired_goal=Box(0, 200, (2,)),
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Seen, Info]:
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(0, 200, (2, 2))
        self.speed, self.time = np.zeros(2), 0
        return self.seen(), {}

    def step(self, action: Any) -> tuple[Seen, float, bool, bool, Info]:
        self.speed = 0.6 * self.speed + action
        self.place = np.clip(self.place + self.speed, 0, 200)
        self.time += 1
        seen = self.seen()
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, reward, reward == 0, self.time >= 40, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Place, desired_goal: Place, info: Info) -> float:
        return 0.0 if np.hypot(*(achieved_goal - desired_goal)) < 3 else -1.0

    def seen(self) -> Seen:
        return {
            "observation": np.array([*self.place, *self.speed], np.float32),
            "achieved_goal": np.float32(self.place),
            "desired_goal": np.float32(self.goal),
        }


if __name__ == "__main__":
    for cls, task, steps in (rlnb.DQN, Crane, 30_000), (rlnb.SAC, Puck, 10_000):
        for hindsight in 4, 0:
            started = time.process_time()
            agent = cls(task(), seed=0, hindsight=hindsight).learn(steps, display=False)
            seconds = time.process_time() - started
            print(f"{agent.title}, hindsight={hindsight}, {seconds:.0f} s: {agent.evaluate(100)}")
