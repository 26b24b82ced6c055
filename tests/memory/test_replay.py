import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, small_dqn
from hypothesis import given
from hypothesis import strategies as st

from rlnb.maths.random import Random
from rlnb.memory.replay import Replay
from rlnb.memory.rollout import Rollout
from rlnb.runtime.backend import tf


def fill(capacity, n_envs, n_steps, rollouts, end_chance, width=1, gaps=False):
    """A memory, and everything that was added to it. Each observation is a unique number."""
    rng, length = np.random.default_rng(0), n_steps * rollouts
    ended = rng.random((length, n_envs)) < end_chance
    terminated = ended & (rng.random(ended.shape) < 0.5)
    seen = np.arange((length + 1.0) * n_envs).reshape(-1, n_envs)
    everything = Rollout(*[None] * len(Rollout._fields))._replace(
        observation=seen[:-1, :, None].repeat(width, 2),
        next_observation=np.where(ended, -seen[1:], seen[1:])[..., None].repeat(width, 2),
        reward=rng.normal(size=ended.shape),
        terminated=terminated,
        truncated=ended & ~terminated,
        valid=(np.arange(length) % 2 == 0)[:, None] | np.full(ended.shape, not gaps),
        action=seen[:-1],
    )
    memory = Replay(capacity, spaces.Box(-1e9, 1e9, (width,)), n_envs, n_steps, gaps=gaps)
    for t in range(0, length, n_steps):
        part = [x if x is None else tf.cast(x[t : t + n_steps], "float32") for x in everything]
        memory.add(Rollout(*part)._replace(action=tf.cast(part[1], tf.int64)))
    return memory, everything


@given(
    capacity=st.integers(9, 40),
    n_envs=st.integers(1, 3),
    n_steps=st.integers(1, 3),
    rollouts=st.integers(1, 20),
    end_chance=st.sampled_from([0, 0.3, 1]),
    td_steps=st.integers(1, 4),
    width=st.sampled_from([1, 300]),  # large observations have less room for episodes' ends
)
def test_every_transition_equals_a_plain_list(
    capacity, n_envs, n_steps, rollouts, end_chance, td_steps, width
):
    memory, data = fill(capacity, n_envs, n_steps, rollouts, end_chance, width)
    oldest, newest = int(memory.oldest), int(memory.newest)
    assert newest == data.reward.size
    assert newest - oldest >= (min(newest, capacity) if width == 1 else n_envs * n_steps)

    batch = memory.read(tf.range(oldest, newest, dtype=tf.int64), td_steps, 0.5)
    ended = data.terminated | data.truncated
    for i, position in enumerate(range(oldest, newest)):
        first, env = divmod(position, n_envs)
        last = first
        while last - first + 1 < td_steps and not ended[last, env] and last + 1 < len(ended):
            last += 1
        reward = sum(0.5 ** (t - first) * data.reward[t, env] for t in range(first, last + 1))
        assert batch.observation.numpy()[i, -1] == batch.action.numpy()[i] == position
        assert batch.reward.numpy()[i] == pytest.approx(reward, abs=1e-5)
        assert batch.steps.numpy()[i] == last - first + 1
        assert batch.next_observation.numpy()[i, -1] == data.next_observation[last, env, 0]
        assert batch.terminated.numpy()[i] == data.terminated[last, env]
        assert batch.truncated.numpy()[i] == data.truncated[last, env]


@pytest.mark.parametrize("gaps", [False, True])
def test_sampling_is_uniform_over_what_is_held(gaps):
    memory, data = fill(8, 2, 1, 10, 0.3, gaps=gaps)
    held = np.flatnonzero(data.valid)[-(4 if gaps else 8) :]
    positions, counts = np.unique(memory.sample(Random(0), 8000, 1, 1.0).action, return_counts=True)
    assert positions.tolist() == held.tolist()
    assert counts / 8000 == pytest.approx(1 / len(held), abs=0.02)


def test_ending_the_episodes_keeps_their_last_observations():
    memory, _ = fill(8, 1, 2, 1, 0)
    memory.end_episodes()
    memory._write_seen(tf.constant([2], tf.int64), (tf.constant([[77.0]]), None))
    batch = memory.read(tf.range(2, dtype=tf.int64), 1, 1.0)
    assert batch.next_observation.numpy().tolist() == [[1], [2]]
    assert batch.truncated.numpy().tolist() == [0, 1]


def test_frames_stay_bytes_and_too_many_are_refused():
    env = Anything(spaces.Box(0, 255, (84, 84, 1), np.uint8))
    assert small_dqn(env).memory.observation.dtype == tf.uint8
    with pytest.raises(MemoryError, match=r"needs 7,5\d\d\.\d GB.*buffer_size"):
        small_dqn(env, buffer_size=10**9)
