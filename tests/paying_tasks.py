"""Tasks whose reward says which task was played."""

import gymnasium as gym
from gymnasium import spaces

import rlnb
from rlnb.backend.frameworks import tf

TABLE = {"n_envs": 1, "eval_episodes": 2}  # one shape, so that tests share a compiled program


class Pay(gym.Env):
    """One step, which pays `amount` for either action."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self, amount=1, **more):
        self.amount = amount
        vars(self).update(more)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2))
        return self.place, {}

    def step(self, action):
        self.last_action = action
        return self.place, self.pay(action), True, False, {}

    def pay(self, action):
        return float(self.amount)


class PayForOne(Pay):
    def pay(self, action):
        return float(self.amount * action)


class TensorPay(rlnb.TensorEnv):
    observation_space = Pay.observation_space
    action_space = Pay.action_space

    def __init__(self, amount=1.0):
        self.amount = amount

    def reset(self, n, random):
        return tf.zeros([n], tf.int64)

    def step(self, state, action, random):
        return state, tf.fill(state.shape, self.amount), state == 0


def learner(env, seed=0, steps=20, **settings):
    return rlnb.QLearning(env, seed=seed, **TABLE | settings).learn(steps, display=False)
