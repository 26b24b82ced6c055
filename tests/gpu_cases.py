"""The small agents on which the GPU's path is checked: every algorithm, and then each feature.

Each is a function that takes further settings. `benchmarks/hlo_export.py --every` uses them too.
"""

from functools import partial

from helpers import small_case

import rlnb
from rlnb.backend.frameworks import keras
from rlnb.loading import ALGORITHMS


def small(name, env=None, /, **settings):
    usual_env, usual = small_case(name)
    return ALGORITHMS[name](env or usual_env, **{"seed": 0} | usual | settings)


FEATURES = {
    "prioritized": partial(small, "DQN", "CartPole-v1", prioritized=True, td_steps=3, dueling=True),
    "recurrent-replay": partial(small, "DQN", "CartPole-v1", recurrent=4, sequence_length=4),
    "recurrent-policy": partial(small, "PPO", "CartPole-v1", recurrent=4),
    "hindsight": partial(small, "DQN", "rlnb/BitFlip-v0", hindsight=4),
    "window": partial(small, "DQN", "Acrobot-v1", history_sizes=(2, 1, 1), exploration="boltzmann"),
    "normalized": partial(small, "PPO", "Pendulum-v1", normalize_observations=True),
    "particles": partial(small, "PETS", "CartPole-v1", particles=2),
    "self-play": partial(small, "DQN", "rlnb/TicTacToe-v0", eval_every=None),
    "ucb": partial(small, "QLearning", "rlnb/Bandit-v0", exploration="ucb"),
    "tiles": partial(small, "SARSA", "MountainCar-v0"),
    "keras-optimizer": lambda **more: small("A2C", optimizer=keras.optimizers.AdamW(), **more),
    "float16": partial(small, "A2C", "CartPole-v1", precision="mixed_float16"),
    "bfloat16": partial(small, "A2C", "CartPole-v1", precision="mixed_bfloat16"),
    "pictures": lambda **more: small("A2C", rlnb.Kitchen(size=24), **more),
    "navigator": lambda **more: small("A2C", rlnb.Maze(size=24), **more),
}
CASES = {name: partial(small, name) for name in ALGORITHMS} | FEATURES
