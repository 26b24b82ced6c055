"""The ring, in tensors and in NumPy, against a plain list of everything that was added."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from optree import tree_map

from rlnb.backend.frameworks import tf
from rlnb.maths.random import Random
from rlnb.memory import layout as layouts
from rlnb.memory.arrays import NUMPY, NumpyRandom
from rlnb.memory.layout import Layout
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Rollout
from rlnb.memory.sum_tree import SumTree, level_sizes
from rlnb.memory.window import Window

KINDS = ["tensors", "numpy"]


def fill(kind, capacity, n_envs, n_steps, rollouts, end_chance, sizes=(1, 0, 0), **options):
    """A ring, and everything that was added to it. Each observation is a unique number."""
    rng, length = np.random.default_rng(0), n_steps * rollouts
    ended = rng.random((length, n_envs)) < end_chance
    terminated = ended & (rng.random(ended.shape) < 0.5)
    seen = np.arange((length + 1.0) * n_envs).reshape(-1, n_envs)
    everything = Rollout(*[None] * len(Rollout._fields))._replace(
        observation=seen[:-1, :, None],
        next_observation=np.where(ended, -seen[1:], seen[1:])[..., None],
        reward=rng.normal(size=ended.shape),
        terminated=terminated,
        truncated=ended & ~terminated,
        valid=(np.arange(length) % 2 == 0)[:, None] | np.full(ended.shape, not options.get("gaps")),
        action=rng.integers(3, size=ended.shape),
    )
    window = Window(spaces.Box(-1e9, 1e9, (1,)), spaces.Discrete(3), sizes)
    layout = Layout(window, capacity, n_envs, **options)
    ring = Ring(layout, layout.build(lambda _, c: np.zeros(c.shape, c.dtype)), NUMPY)
    ring, convert = (
        (ring, np.asarray) if kind == "numpy" else (Ring.in_tensors(layout), tf.constant)
    )
    for t in range(0, length, n_steps):
        part = tree_map(lambda x, t=t: x[t : t + n_steps].astype("f4"), everything)
        ring.add(tree_map(convert, part._replace(action=part.action.astype("i8"))))
    return ring, everything


def read(ring, td_steps=1, gamma=1.0):
    positions = ring.oldest + ring.xp.arange(int(ring.newest - ring.oldest))
    return tree_map(np.asarray, ring.read(positions, td_steps, gamma))


def source(kind):
    return Random(0) if kind == "tensors" else NumpyRandom(np.random.default_rng(0))


@pytest.mark.parametrize("kind", KINDS)
@given(
    capacity=st.integers(9, 40),
    n_envs=st.integers(1, 3),
    n_steps=st.integers(1, 3),
    rollouts=st.integers(1, 20),
    end_chance=st.sampled_from([0, 0.3, 1]),
    td_steps=st.integers(1, 4),
    sizes=st.tuples(st.integers(2, 4), st.integers(1, 4), st.integers(1, 4)),
    few_ends=st.booleans(),  # as for large observations
)
def test_every_transition_equals_a_plain_list(
    kind, capacity, n_envs, n_steps, rollouts, end_chance, td_steps, sizes, few_ends
):
    with pytest.MonkeyPatch.context() as patch:
        if few_ends:
            patch.setattr(layouts.Layout, "end_slots", 2 * n_envs + 1)
        ring, data = fill(kind, capacity, n_envs, n_steps, rollouts, end_chance, sizes)
        batch = read(ring, td_steps, 0.5)
    assert batch.position[-1] + 1 == data.reward.size
    assert len(batch.position) >= (n_envs if few_ends else min(data.reward.size, capacity))

    ended = data.terminated | data.truncated
    for i, position in enumerate(batch.position):
        first, env = divmod(position, n_envs)
        start = last = first
        while start > 0 and not ended[start - 1, env]:
            start -= 1
        while last - first + 1 < td_steps and not ended[last, env] and last + 1 < len(ended):
            last += 1
        reward = sum(0.5 ** (t - first) * data.reward[t, env] for t in range(first, last + 1))
        assert batch.action[i] == data.action[first, env]
        assert batch.reward[i] == pytest.approx(reward, abs=1e-5)
        assert batch.steps[i] == last - first + 1
        assert batch.terminated[i] == data.terminated[last, env]
        assert batch.truncated[i] == data.truncated[last, env]

        seen = [*data.observation[start : last + 1, env, 0], data.next_observation[last, env, 0]]
        for history, end in (batch.observation, first), (batch.next_observation, last + 1):
            expected = ([seen[0]] * 4 + seen[: end - start + 1])[-sizes[0] :]
            assert history["observations"][i, :, 0].tolist() == expected
            actions = np.r_[np.zeros((4, 3)), np.eye(3)[data.action[start:end, env]]]
            np.testing.assert_array_equal(history["actions"][i], actions[-sizes[1] :])
            rewards = np.r_[np.zeros(4), data.reward[start:end, env]]
            np.testing.assert_allclose(history["rewards"][i], rewards[-sizes[2] :], atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
def test_sampling_is_uniform_over_what_is_held(kind, gaps, prioritized):
    ring, data = fill(kind, 8, 2, 1, 12, 0.3, gaps=gaps, prioritized=prioritized)
    held = np.flatnonzero(data.valid)[-(4 if gaps else 8) :]
    batch = ring.sample(source(kind), 8000, 1, 1.0, 1.0)
    positions, counts = np.unique(batch.position, return_counts=True)
    assert positions.tolist() == held.tolist()
    assert counts / 8000 == pytest.approx(1 / len(held), abs=0.02)
    assert np.all(batch.weight == 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rollouts", [4, 5, 7, 8])  # the stretch held lies across the seam, or not
def test_priorities_set_the_chances_and_weights_undo_them(kind, rollouts):
    ring, _ = fill(kind, 4, 1, 1, rollouts, 0, prioritized=True)
    held = np.arange(rollouts - 4, rollouts)
    ring.prioritize(held, np.array([np.nan, -4, 9, 16], "f4"), 0.5)  # priorities 1, 2, 3 and 4
    batch = tree_map(np.asarray, ring.sample(source(kind), 1000, 1, 1.0, 0.5))
    assert np.bincount(batch.position - held[0]) == pytest.approx([100, 200, 300, 400], abs=2)
    assert batch.weight == pytest.approx((batch.position - held[0] + 1) ** -0.5, abs=1e-3)
    assert float(ring.highest + 0) == pytest.approx(4, abs=1e-3)


@given(size=st.integers(1, 5000), seed=st.integers(0, 100))
def test_the_sum_tree_agrees_with_a_running_sum(size, seed):
    rng = np.random.default_rng(seed)
    priorities = rng.random(size) * (rng.random(size) < 0.5)
    priorities[rng.integers(size)] = 1
    tree = SumTree([np.zeros(n) for n in level_sizes(size)], NUMPY)
    tree.set(np.arange(size), priorities)
    running, mass = priorities.cumsum(), rng.random(50) * priorities.sum()
    np.testing.assert_allclose(tree.below(np.arange(size)), running - priorities, atol=1e-9)
    np.testing.assert_array_equal(tree.find(mass), np.searchsorted(running, mass, "right"))
    assert tree.find(running[-1:] + 1e-6) == np.flatnonzero(priorities)[-1]


@pytest.mark.parametrize("kind", KINDS)
def test_ending_the_episodes_keeps_their_last_observations(kind):
    ring, _ = fill(kind, 8, 1, 2, 1, 0)
    ring.end_episodes()
    ring.end_episodes()
    ring._put_seen(np.array([2]), (np.array([[77.0]], "f4"), None))
    assert read(ring).next_observation.tolist() == [[1], [2]]
    assert read(ring).truncated.tolist() == [0, 1]
