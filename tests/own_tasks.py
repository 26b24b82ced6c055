"""Tasks and models as users write them, and the agents on them that version 1 saved."""

import sys

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium import spaces
from helpers import Anything

from rlnb.backend.frameworks import keras

# As if they were defined in a cell, so that a worker need not import TensorFlow to have them.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Thermostat(gym.Env):
    """One step, which pays most for 24 degrees."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(16, 28, (1,))

    def __init__(self):
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.actions.append(float(action[0]))
        return np.ones(1, np.float32), -abs(action[0] - 24), True, False, {}


class Game(gym.Env):
    """Two of four moves are legal at a time. `told` says where the mask is to be found."""

    action_space = spaces.Discrete(4)

    def __init__(self, told="method", strict=True):
        self.told, self.strict, self.observation_space = told, strict, spaces.Discrete(4)
        if told == "observation":
            self.observation_space = spaces.Dict(
                turn=spaces.Discrete(4), action_mask=spaces.MultiBinary(4)
            )
        if told == "method":
            self.action_masks = self.legal

    def legal(self):
        return np.roll([1, 1, 0, 0], self.turn).astype(np.int8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moves = 0
        observation, info = self._next()
        return observation, {} if self.told == "step only" else info

    def step(self, action):
        assert self.legal()[action] or not self.strict, "an illegal move"
        self.moves += 1
        observation, info = self._next()
        return observation, float(action), self.moves == 6, False, info

    def _next(self):
        self.turn = int(self.np_random.integers(4))
        if self.told == "observation":
            return {"turn": self.turn, "action_mask": self.legal()}, {}
        return self.turn, {} if self.told == "method" else {"action_mask": self.legal()}


def two_heads(activation=None, inputs=4, actions=2):
    x = keras.Input((inputs,))
    return keras.Model(x, [keras.layers.Dense(actions, activation)(x), keras.layers.Dense(1)(x)])


def _pictures(shape, high=255):
    return lambda: Anything(spaces.Box(0, high, shape, np.uint8))


# By the name of the checkpoint: its environment, and its model if that was the user's own.
SAVED_BY_VERSION_1 = {
    "last_row": (_pictures((10, 10, 1)), None),
    "small_values": (_pictures((9, 9), 3), None),
    "channels_first": (_pictures((2, 12, 12)), None),
    "thermostat": (Thermostat, None),
    "large_numbers": (lambda: Anything(spaces.Box(0, 1e4, (2,))), None),
    "masked_by_method": (lambda: Game(strict=False), None),
    "softmax": (lambda: Anything(spaces.Box(-1, 1, (4,))), lambda *_: two_heads("softmax")),
}


class Dials(gym.Env):
    """One step, which pays 1 for each part of the action that is at its `best` value."""

    observation_space = spaces.Box(-1, 1, (1,))
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, action_space, best, mask=None, allowed=lambda action: True):
        self.action_space, self.best, self.allowed = action_space, np.array(best), allowed
        self.info = {"correct_action": self.best} | ({} if mask is None else {"action_mask": mask})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), self.info

    def step(self, action):
        assert self.action_space.contains(action), action
        assert self.allowed(action), action
        return np.ones(1, np.float32), float((action == self.best).sum()), True, False, self.info

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class Shop(gym.Env):
    """Three steps. Action 1 pays 1 and costs the step's number. Only the second step is late."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        info = {"cost": action * self.day, "day": self.day, "note": "text"}
        return (
            self.day,
            action,
            self.day == 3,
            False,
            info | ({"late": True} if self.day == 2 else {}),
        )
