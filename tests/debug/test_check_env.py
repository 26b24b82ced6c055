import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from helpers import TAXI, Counting, TensorCounting, small_dqn, train
from own_tasks import Game, Thermostat

import rlnb


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        gym.make(TAXI),
        gym.make_vec("Pendulum-v1", 2),
        Game,
        Thermostat(),
        TensorCounting(),
    ],
    ids=lambda env: type(env).__name__,
)
def test_a_sound_environment_passes(env):
    report = rlnb.check(env)
    assert report.results.passed.tolist() == [True] * 6, report


def seeing(function, high=1e9):
    return TransformObservation(Counting(), function, spaces.Box(0, high, (1,)))


class Forgetful(Counting):
    def __deepcopy__(self, memo):
        return Forgetful()


class MaskOnlyAtFirst(Game):
    def step(self, action):
        return *super().step(action)[:4], {}


@pytest.mark.parametrize(
    ("env", "idea", "evidence"),
    [
        (seeing(lambda x: x * np.nan), "contract", "NaN"),
        (seeing(lambda x: x, high=2), "contract", r"observation\[0\] was 3, outside"),
        (seeing(lambda x: [1, 2]), "contract", r"shape \(2,\)"),
        (TransformReward(Counting(), lambda _: 1 / 0), "contract", "ZeroDivisionError"),
        (seeing(lambda x: x + 1e6), "scales", r"observation\[0\] runs from 1e\+06"),
        (TransformReward(Counting(), lambda r: r * 1e5), "scales", "by about 1e-05"),
        (seeing(lambda x: x + random.SystemRandom().random()), "seeding", "np_random"),
        (
            TransformObservation(
                Counting(), lambda x: np.full((9, 9), x[0]), spaces.Box(0, 255, (9, 9), np.uint8)
            ),
            "scales",
            "values up to 3, but its space says 0 to 255",
        ),
        (Forgetful(5), "copies", "function that builds one"),
        (MaskOnlyAtFirst("info", strict=False), "masks", "return it from both"),
        (TransformReward(Game(), abs), None, ""),
        ("CliffWalking-v9", "contract", "Did you mean"),
    ],
)
def test_a_fault_is_named(env, idea, evidence):
    report = rlnb.check(env)
    assert report.idea == idea, report
    assert report.results.evidence.str.contains(evidence)[idea or "masks"]


class Endless(Thermostat):
    def step(self, action):
        return *super().step(action)[:2], False, False, {}


def test_episodes_must_end():
    assert rlnb.check(Endless).idea == "episodes"
    assert rlnb.check(Endless, max_episode_steps=20)


@pytest.mark.thorough
def test_diagnose_blames_the_task_after_a_poor_run():
    env = TransformReward(seeing(lambda x: x + 1e6), lambda r: r * 1e5)
    agent = train(small_dqn(env, normalize_observations=False), 100)
    assert rlnb.diagnose(agent).faults[:2] == ["unscaled observations", "unscaled rewards"]
