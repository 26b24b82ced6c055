"""Tiger and RockSample."""

import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.envs.rock_sample import FIRST_CHECK, ROCKS, SAMPLE
from rlnb.maths.random import Random

N = 20_000
NORTH, SOUTH, EAST, WEST = range(4)


def run(env, actions, n=N):
    """The last state, and each step's rewards and terminations."""
    random = Random(0)
    state, rows = env.reset(n, random), []
    for action in actions:
        action = action(state) if callable(action) else tf.fill([n], np.int64(action))
        state, *row = env.step(state, action, random)
        rows.append(row)
    return state, *np.array(rows).swapaxes(0, 1)


def test_tigers_exact_solution():
    solution = rlnb.Tiger().solve()
    assert solution.value == pytest.approx(19.371, abs=5e-4)
    assert solution.lead == 2
    # A round of hearings ends at a lead of 2 after 2 / (p² + q²) of them, right in p² / (p² + q²).
    agree = 0.85**2 + 0.15**2
    by_hand = (10 * 0.85**2 / agree - 100 * 0.15**2 / agree - 2 / agree) / (2 / agree + 1)
    assert solution.reward_per_step == pytest.approx(by_hand) == pytest.approx(1.084, abs=5e-4)
    assert rlnb.Tiger(accuracy=0.999).solve().lead == 1


@pytest.mark.thorough
def test_the_optimal_policy_earns_its_value_in_the_task():
    def optimal(state):
        return tf.cast(
            tf.where(state["lead"] >= 2, 2, tf.where(state["lead"] <= -2, 1, 0)), "int64"
        )

    _, rewards, ended = run(rlnb.Tiger(), [optimal] * 100)
    assert (0.95 ** np.arange(100) @ rewards).mean() == pytest.approx(
        19.371 * (1 - 0.95**100), 0.03
    )
    assert not ended.any()


def test_hearings_and_beliefs():
    env = rlnb.Tiger(belief=True)
    state, *_ = run(env, [0, 0])
    assert np.mean(state["heard"] == state["tiger"]) == pytest.approx(0.85, abs=0.01)
    belief = env.observe(state).numpy()[:, 0]
    assert np.unique(belief) == pytest.approx([0.0302, 0.5, 0.9698], abs=1e-4)
    assert np.mean(state["tiger"].numpy()[belief > 0.9] == 1) == pytest.approx(0.97, abs=0.01)
    state, *_ = run(env, [0, 1])  # opening tells nothing, and places the tiger anew
    assert (env.observe(state).numpy() == 0.5).all()
    assert not rlnb.Tiger().observe(state).numpy().any()
    assert np.mean(state["met"] == state["tiger"]) == pytest.approx(0.5, abs=0.02)


def test_walls_and_the_exit():
    _, rewards, ended = run(rlnb.RockSample(), [WEST, SAMPLE] + [NORTH] * 4 + [EAST] * 7, 1)
    assert rewards.ravel().tolist() == [-100, -10, 0, 0, 0, -100] + [0] * 6 + [10]
    assert ended.ravel().tolist() == [0] * 12 + [1]


def test_checks_and_samples():
    env = rlnb.RockSample()
    state, *_ = run(env, [FIRST_CHECK + 3])
    accuracy = (1 + 2 ** (-np.hypot(*(ROCKS[3] - (0, 3))) / 20)) / 2
    says_good = env.observe(state).numpy()[:, 2] == 1
    assert np.mean(says_good == state["good"][:, 3].numpy()) == pytest.approx(accuracy, abs=0.01)
    assert state["belief"].numpy()[says_good][0] == pytest.approx([0.5, 0.5, 0.5, accuracy])

    walk = [EAST, NORTH, NORTH, FIRST_CHECK]  # onto the first rock, where a check is certain
    good = env.observe(run(env, walk)[0]).numpy()[:, 2] == 1
    _, rewards, _ = run(env, [*walk, SAMPLE, SAMPLE])
    np.testing.assert_array_equal(rewards[-2:], [np.where(good, 10, -10), np.full(N, -10)])
    assert good.mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("name", "action"), [("Tiger", 0), ("RockSample", FIRST_CHECK)])
def test_pictures_through_gymnasium(name, action):
    env = gym.make(f"rlnb/{name}-v0", render_mode="rgb_array", belief=True)
    assert env.observation_space == gym.make(f"rlnb/{name}Belief-v0").observation_space
    env.reset(seed=0)
    before = env.render()
    env.step(action)
    assert before.shape[2] == 3
    assert (before != env.render()).any()
