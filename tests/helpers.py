"""Small tasks and comparisons that many tests share."""

import contextlib
import functools
import signal
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest
from gymnasium import spaces

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.backend.state import variables_of

# One shape for most tests, so that they share one compiled program.
SMALL = {
    "hidden": (16,),
    "batch_size": 8,
    "buffer_size": 500,
    "learning_starts": 20,
    "train_freq": 4,
    "n_envs": 1,
    "td_steps": 1,
    "double": False,
    "target_update_interval": 50,
    "log_every": 100,
}
SMALL_TREE = {"simulations": 3, "play_simulations": 3, "train_freq": 4, "gradient_steps": 1}
SMALL_TREE |= {"batch_size": 8, "eval_every": None, "eval_episodes": 2}
SMALL_SEARCH = {"horizon": 3, "candidates": 6, "search_rounds": 2, "ensemble_size": 2}
LOOPS = ["compiled", "hosted"]
TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"


def small_dqn(env="CartPole-v1", cls=None, seed=0, **settings):
    return (cls or rlnb.DQN)(env, seed=seed, **SMALL | settings)


def train(agent, steps=None, **keywords):
    return agent.learn(steps, display=False, **keywords)


def weights(agent):
    return np.concatenate([w.ravel() for w in agent._run.network.model.get_weights()])


def all_variables(agent):
    """Without the task's constants, which are made only when a program needs them."""
    run = variables_of({"clock": agent._run.clock, "loop": agent._run.loop})
    return variables_of(agent) | {k: x for k, x in run.items() if "/batch/constants/" not in k}


def assert_identical(a, b):
    """Every variable and every row of the history, bit for bit."""
    ours, theirs = all_variables(a), all_variables(b)
    assert ours.keys() == theirs.keys()
    for path in ours:
        np.testing.assert_array_equal(ours[path].numpy(), theirs[path].numpy(), err_msg=path)
    for name in "episodes", "updates":
        frames = getattr(a.history, name), getattr(b.history, name)
        pd.testing.assert_frame_equal(*frames, check_exact=True)


def stored(agent):
    """Every transition in a DQN's memory, oldest first, as NumPy arrays."""
    batch = agent.memory[:]
    return tf.nest.map_structure(lambda x: None if x is None else x[batch.weight > 0], batch)


def run_python(code, **keywords):
    """Run code in a new process, which can import these helpers."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)


class Counting(gym.Env):
    """Observes its step count, and pays it. The episode ends after `length` steps."""

    observation_space = spaces.Box(0, 1000, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, truncate=False):
        self.length, self.truncate, self.total = length, truncate, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        self.total += 1
        ended = self.count == self.length
        observation = np.array([self.count], np.float32)
        return observation, self.count, ended and not self.truncate, ended and self.truncate, {}


class Telling(Counting):
    """Gives its count in `info` too, and says whether the episode ended in success."""

    def reset(self, **keywords):
        return super().reset(**keywords)[0], {"count": np.zeros(1)}

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"count": rest[0], "is_success": self.count == 3}


class TensorCounting(rlnb.TensorEnv):
    """The same as a tensor environment. From step `poison_at` on, `poison` is NaN."""

    observation_space = Counting.observation_space
    action_space = Counting.action_space

    def __init__(self, length=3, scale=1.0, poison=None, poison_at=10**9):
        self.length, self.scale, self.poison, self.poison_at = length, scale, poison, poison_at

    def reset(self, n, random):
        return tf.zeros([n], tf.int32)

    def step(self, state, action, random):
        return state + 1, self.scale * self._value(state + 1, "reward"), state + 1 == self.length

    def observe(self, state):
        return self._value(state, "observation")[:, None]

    def _value(self, state, what):
        poisoned = (state >= self.poison_at) & (self.poison == what)
        return tf.where(poisoned, np.nan, tf.cast(state, tf.float32))

    def render(self, state):
        return np.full((8, 8, 3), 50 * state % 256, np.uint8)


class Anything(gym.Env):
    """Random observations from any space. Checks every action that it is given."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(2)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        self.count += 1
        return self.observation_space.sample(), 1.0, self.count == 5, False, {}


@contextlib.contextmanager
def full_disk(room=0):
    """The operating system refuses to write past this many bytes of any file."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def swallowed_interrupt():
    """Ctrl-C arrives in a weak reference's callback, from which Python lets no error out."""
    doomed = set()
    reference = weakref.ref(doomed, lambda _: signal.raise_signal(signal.SIGINT))
    del doomed
    assert reference() is None


def operations(*programs):
    """Every node of the graphs that these programs have compiled."""
    for program in programs:
        for compiled, _ in program._ready.values():
            for function in tf.compat.v1.GraphDef.FromString(
                compiled.traced.library
            ).library.function:
                yield from function.node_def


@functools.cache
def small_case(name):
    """A task and settings on which the built-in agent of this name learns within 200 steps."""
    choice, grid, words = "rlnb/ProbeActionChoice-v0", "rlnb/Gridworld-v0", rlnb.Sorting(2, 3)
    small = {"hidden": (8,), "n_envs": 2}
    replay = small | {"learning_starts": 16, "buffer_size": 500}
    ppo = small | {"n_steps": 8, "batch_size": 8, "n_epochs": 2}
    if name in ("BehaviorCloning", "CQL", "IQL"):
        data = rlnb.ReplayMemory.from_arrays(**words.demonstrations(20))
        return words, {"hidden": (8,), "data": data, "batch_size": 8}
    cases = {
        "DQN QRDQN RND": (choice, replay),
        "SAC TD3 DDPG": ("Pendulum-v1", replay | {"batch_size": 8, "max_episode_steps": 20}),
        "PETS": ("Pendulum-v1", replay | SMALL_SEARCH | {"batch_size": 8, "max_episode_steps": 20}),
        "AlphaZero": ("rlnb/TicTacToe-v0", replay | SMALL_TREE),
        "LinUCB LinearThompson": (choice, {"n_envs": 2}),
        "REINFORCE": (choice, small),
        "A2C": (choice, small | {"n_steps": 4}),
        "PPO": (choice, ppo),
        "Imitation": ("rlnb/ProAnti-v0", {"n_steps": 20}),
        "A3C": (choice, small | {"n_workers": 1}),
        "GA3C": ("CartPole-v1", {"hidden": (8,), "n_workers": 1, "min_batch_size": 5}),
        "RewardModel DPO GRPO": (words, small | {"n_envs": 8}),
        "RLHF": (words, ppo),
    }
    return next((x for names, x in cases.items() if name in names.split()), (grid, {}))


def as_shown(*texts):
    """What a reader sees of Matplotlib's texts. None of them may be set as mathematics."""
    shown = []
    for text in texts:
        words = text.get_text()
        if text.get_parse_math():
            assert "$" not in words.replace(r"\$", ""), words
            words = words.replace(r"\$", "$")
        shown.append(words.strip())
    return shown


def assign(network, *values):
    for weight, value in zip(network.weights, values, strict=True):
        weight.assign(np.broadcast_to(np.float32(value), weight.shape))


def kill_with_children(server):
    """Asked to stop, JupyterLab can wait for ever on a kernel that has already gone."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
