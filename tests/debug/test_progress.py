"""How `diagnose` judges rewards, on numbers for which the verdict is plain."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rlnb
from rlnb.debug.progress import lack_of_progress
from rlnb.debug.standing import Score, Standing

EPISODES = 1000
AGENT = SimpleNamespace(steps=100_000, config=rlnb.DQN.Settings())


def standing(curve, noise=1.0, now=None, threshold=None, seed=0):
    """Training that follows a curve through these points. Random actions earn 0."""
    generator = np.random.default_rng(seed)
    means = np.interp(np.arange(EPISODES), np.linspace(0, EPISODES, len(curve)), curve)
    rewards = generator.normal(means, noise)
    episodes = pd.DataFrame({"step": 100 * np.arange(1, EPISODES + 1), "reward": rewards})
    played = (generator.normal(x, noise, 32) for x in (curve[-1] if now is None else now, 0))
    evaluations = pd.DataFrame(columns=["step", "reward", "std", "episodes"])
    return Standing(*map(Score.of, played), None, episodes, evaluations, threshold)


def fault(*arguments, **keywords):
    finding = lack_of_progress(AGENT, standing(*arguments, **keywords))
    return finding and finding.fault


def test_a_score_by_hand():
    score = Score.of([1, 3, 5, 7])
    assert (score.mean, score.error) == pytest.approx((4, (20 / 3 / 4) ** 0.5))
    assert str(score) == "4 ± 1.3"
    assert score.beats(Score(0.7, 0, 4))
    assert not score.beats(Score(0.8, 0, 4))  # 2.5 errors are 3.23


@pytest.mark.parametrize(
    ("curve", "keywords", "expected"),
    [
        ([0, 10, 10], {}, None),
        ([0, 0], {}, "not learning"),
        ([0, -5], {}, "not learning"),
        ([0, 10, 10, 3, 3], {}, "forgetting"),
        ([0, 10, 10], {"now": 2}, "evaluation is worse than training"),
        ([0, 5, 5], {"threshold": 10}, "stalled"),
        ([0, 3], {"threshold": 10}, "learning slowly"),
        ([0, 7], {"threshold": 10}, None),
        ([10, 10], {}, None),  # it was good from the start
    ],
)
def test_the_verdict_on_a_curve(curve, keywords, expected):
    assert fault(curve, **keywords) == expected


def test_noise_seldom_changes_a_verdict():
    sound = [fault([0, 10, 10, 10], noise=8, seed=seed) for seed in range(40)]
    idle = [fault([0, 0], noise=8, seed=seed) for seed in range(40)]
    assert sound.count(None) >= 36
    assert idle.count("not learning") >= 36
