import numpy as np
import pytest
from helpers import LOOPS, TensorCounting, small_dqn, stored, train

from rlnb.backend.frameworks import tf


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("limit", [None, 2])
def test_resets_and_time_limits(loop, limit):
    agent = train(small_dqn(TensorCounting(3), loop=loop, max_episode_steps=limit), 24)
    batch, length = stored(agent), limit or 3
    assert agent.loop == loop
    np.testing.assert_array_equal(batch.observation[:, 0], np.arange(24) % length)
    np.testing.assert_array_equal(batch.next_observation, batch.observation + 1)
    np.testing.assert_array_equal(batch.terminated, batch.reward == 3)
    np.testing.assert_array_equal(batch.truncated, batch.reward == limit)
    assert agent.history.episodes.step.tolist() == list(range(length, 25, length))
    assert set(agent.history.episodes.length) == {length}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_changed_attribute_takes_effect(loop):
    env = TensorCounting(4)
    agent = train(small_dqn(env, loop=loop), 4)
    env.scale = 2.0
    assert train(agent, 4).history.episodes.reward.tolist() == [10, 20]
    assert agent.evaluate(1).mean == 20


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("reset", lambda self, n, random: tf.zeros([1]), "state from reset"),
        ("step", lambda self, s, a, r: (s, s), "three things"),
        ("step", lambda self, s, a, r: (s, s[:, None], s > 0), r"reward must be .* \[3\]"),
        ("step", lambda self, s, a, r: (s, 1.0, s > 0), "reward must be a tensor"),
        ("step", lambda self, s, a, r: (s / 2, s, s > 0), "int32 state into float64"),
        ("observe", lambda self, s: s, r"observation must be .* \[3, 1\]"),
    ],
)
def test_mistakes_are_named_at_once(method, replacement, message):
    with pytest.raises(ValueError, match=message):
        small_dqn(type("Broken", (TensorCounting,), {method: replacement})())
