"""Five tiny tasks with exact answers, as one environment, so that they share a compiled program."""

from gymnasium import spaces

from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random
from rlnb.runtime.backend import Tensor, tf

GAMMA, TIME_LIMIT = 0.8, 4

# For each state: the rewards of actions 0 and 1, the next state, and whether the episode ends.
RULES = {
    "win": (1, 1, "after", True),
    "lose": (-1, -1, "after", True),
    "after": (0, 0, "after", True),  # only ever an episode's last observation
    "trap": (0, 0, "win", True),  # its last observation looks valuable, but the episode is over
    "far": (0, 0, "near", False),
    "near": (0, 0, "win", False),
    "endless": (1, 1, "endless", False),
    "take 0": (1, -1, "after", True),
    "take 1": (-1, 1, "after", True),
}
NUMBER = {name: i for i, name in enumerate(RULES)}


class Probes(TensorEnv):
    """Observes its state. Episodes start in one of two states, which `start_in` chooses."""

    observation_space = spaces.Discrete(len(RULES))
    action_space = spaces.Discrete(2)
    max_episode_steps = TIME_LIMIT

    def __init__(self) -> None:
        self._starts = tf.Variable([0, 0], dtype=tf.int64)  # a variable, so nothing recompiles

    def start_in(self, first: str, second: str) -> None:
        self._starts.assign([NUMBER[first], NUMBER[second]])

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.gather(self._starts.read_value(), random.integers([n], 2))

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        first, second, following, ends = zip(*RULES.values(), strict=True)
        reward = tf.where(action == 0, tf.gather(first, state), tf.gather(second, state))
        following_numbers = tf.constant([NUMBER[name] for name in following], tf.int64)
        return tf.gather(following_numbers, state), reward, tf.gather(ends, state)
