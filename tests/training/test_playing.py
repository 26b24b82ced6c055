import gymnasium as gym
import numpy as np
import pytest
from helpers import Counting, TensorCounting, small_dqn, train
from PIL import Image


def test_predict_takes_one_observation_or_a_batch():
    agent = train(small_dqn(epsilon=1.0), 100)
    observations = np.random.default_rng(0).normal(size=(7, 4))
    q = agent.model(observations).numpy()
    np.testing.assert_allclose(agent.q_values(observations), q, atol=1e-5)
    np.testing.assert_allclose(agent.value(observations), q.max(1), atol=1e-5)
    actions, state = agent.predict(observations)
    assert (actions.tolist(), state) == (q.argmax(1).tolist(), None)
    action, _ = agent.predict(observations[0].tolist())
    assert action.shape == ()
    assert action == actions[0]
    assert {agent.predict(observations[0], deterministic=False)[0] for _ in range(30)} == {0, 1}


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros(3), r"shape is \(3,\)"),
        ([0, 0, np.nan, 0], "NaN"),
        ((np.zeros(4), {}), "pass only the first"),
    ],
)
def test_predict_names_a_bad_observation(observation, message):
    with pytest.raises(ValueError, match=message):
        small_dqn().predict(observation)


def test_evaluation_reports_true_rewards_and_how_it_played():
    agent = small_dqn(Counting(4), clip_rewards=1)
    result = agent.evaluate(20)
    assert (result.mean, result.std, result.lengths.tolist()) == (10, 0, [4] * 20)
    assert "greedy" in repr(result)
    assert "sampled, ε = 0.1" in repr(agent.evaluate(1, deterministic=False, epsilon=0.1))
    by_steps = agent.evaluate(steps=21)
    assert (by_steps.lengths.sum(), by_steps.reward_per_step) == (24, 2.5)
    assert train(agent, 4).history.episodes.reward.tolist() == [10]


def test_evaluation_does_not_favour_short_episodes():
    class ShortOrLong(Counting):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            self.length = self.np_random.choice([1, 30])
            return result

    lengths = small_dqn(ShortOrLong).evaluate(400).lengths
    assert np.mean(lengths == 30) == pytest.approx(0.5, abs=0.08)


def test_evaluation_seeds():
    agent = small_dqn()
    first, again, other = (agent.evaluate(8, epsilon=1, seed=seed).rewards for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    with pytest.raises(ValueError, match="built for"):
        agent.evaluate(env="Acrobot-v1")


@pytest.mark.e2e
def test_endless_episodes_are_cut_and_say_so():
    agent = small_dqn("CliffWalking-v1")
    agent.model.set_weights([0 * w for w in agent.model.get_weights()])  # always up, into the wall
    with pytest.warns(UserWarning, match="10,000 steps"):
        result = agent.evaluate(2)
    assert result.lengths.tolist() == [10_000] * 2
    assert "cut off" in repr(result)
    with pytest.warns(UserWarning, match="10,000 steps"):
        playback = agent.watch()
    assert playback.length == 10_000
    assert len(playback.frames) <= 300
    assert "cut off" in repr(playback)


@pytest.mark.parametrize(
    "env",
    ["CartPole-v1", lambda: gym.make("CartPole-v1"), gym.make("CartPole-v1"), TensorCounting(9)],
)
def test_watch_needs_no_screen(env, tmp_path, capfd):
    playback = small_dqn(env).watch()
    assert "data:image/gif" in playback._repr_html_()
    assert not np.array_equal(playback.frames[0], playback.frames[-1])
    playback.save(tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as image:
        assert image.n_frames > 1
    assert capfd.readouterr().err == ""
