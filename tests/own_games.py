"""Small games as users would write them, and an exhaustive search of tic-tac-toe."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

import rlnb
from rlnb.core import tf


class Nim(rlnb.TensorGame):
    """Take 1 or 2 of the stones. Whoever takes the last wins, so leave a multiple of 3."""

    observation_space = spaces.Discrete(8)
    action_space = spaces.Discrete(2)

    def __init__(self, stones=7):
        self.stones = stones

    def start(self, n, random):
        return tf.fill([n], np.int64(self.stones)), tf.zeros([n], tf.int64)

    def player(self, state):
        return state[1]

    def legal(self, state):
        return state[0][:, None] > [0, 1]

    def step(self, state, action, random):
        left, player = state[0] - action - 1, state[1]
        won = tf.cast(left == 0, tf.float32)[:, None]
        return (left, 1 - player), won * (2 * tf.one_hot(player, 2) - 1), left <= 0

    def observe(self, state, player):
        return tf.maximum(state[0], 0)


class TensorScript(rlnb.TensorGame):
    """Whatever is played, move t is by `movers[t]` and pays `rewards[t]`. It shows (t, seat)."""

    observation_space = spaces.MultiDiscrete([9, 2])
    action_space = spaces.Discrete(2)

    def __init__(self, movers, rewards):
        self.movers, self.rewards = movers, rewards

    def start(self, n, random):
        return tf.zeros([n], tf.int64)

    def player(self, t):
        return tf.gather(self.movers, tf.minimum(t, len(self.movers) - 1))

    def legal(self, t):
        return tf.ones([t.shape[0], 2], tf.bool)

    def step(self, t, action, random):
        rewards = tf.gather(np.float32(self.rewards), tf.minimum(t, len(self.movers) - 1))
        return t + 1, rewards, t + 1 >= len(self.movers)

    def observe(self, t, player):
        return tf.stack([t, player], axis=1)


class Script(AECEnv):
    """The same for PettingZoo. With `cut`, its end is a cut-off."""

    metadata: ClassVar = {"name": "script", "render_modes": []}
    render_mode = None

    def __init__(self, movers=(0, 1), rewards=((0, 0), (1, -1)), cut=False):
        self.movers, self.pay, self.cut = movers, rewards, cut
        self.possible_agents = ["a", "b"]

    def observation_space(self, agent):
        return TensorScript.observation_space

    def action_space(self, agent):
        return TensorScript.action_space

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = (dict.fromkeys("ab", False) for _ in range(2))
        self.infos = {"a": {}, "b": {}}
        self.agent_selection = "ab"[self.movers[0]]

    def observe(self, agent):
        return np.array([self.t, "ab".index(agent)])

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] = 0
        self.rewards = dict(zip("ab", self.pay[self.t], strict=True))
        self._accumulate_rewards()
        self.t += 1
        if self.t == len(self.movers):
            (self.truncations if self.cut else self.terminations).update(a=True, b=True)
        else:
            self.agent_selection = "ab"[self.movers[self.t]]
        return None

    def close(self):
        pass


def lost_lines(agent):
    """In how many last positions an agent has lost tic-tac-toe, over all replies and both seats."""
    lines = rlnb.TicTacToe().lines()
    lost = 0
    for seat in 0, 1:
        boards = np.zeros((1, 9), np.int8)  # +1 is the agent's piece
        for turn in range(9):
            if turn % 2 == seat:
                padded = np.resize(boards, (1024, 9))  # one size, so that it compiles once
                seen = np.stack([padded > 0, padded < 0], axis=-1).reshape(-1, 3, 3, 2)
                moves = agent.predict(seen, action_mask=padded == 0)[0][: len(boards)]
                boards = boards + np.eye(9, dtype=np.int8)[moves]
            else:
                rows, cells = np.nonzero(boards == 0)
                boards = np.unique(boards[rows] - np.eye(9, dtype=np.int8)[cells], axis=0)
            lost += int((boards @ lines == -3).any(axis=1).sum())
            boards = boards[(abs(boards @ lines) < 3).all(axis=1)]
            if not len(boards):
                break
    return lost
