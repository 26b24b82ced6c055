import numpy as np
import pytest

from rlnb.maths import off_policy
from rlnb.maths.off_policy import Steps


def steps_of(*lengths, cut=()):
    time = np.concatenate([np.arange(n) for n in lengths])
    return Steps(np.cumsum(time == 0) - 1, time, np.isin(np.arange(len(time)), cut))


STEPS = steps_of(2, 1, 2)
RATIOS = np.array([2.0, 2.0, 1.0, 3.0, 0.5])


def test_products_are_divided_by_their_mean_and_an_ended_episode_keeps_its_weight():
    # At time 0 the products are 2, 1 and 3, with mean 2. At time 1: 4, 1 and 1.5, with mean 13/6.
    weights = off_policy.product_weights(STEPS, RATIOS, gamma=0.5)
    assert weights.step == pytest.approx([1, 0.5 * 24 / 13, 0.5, 1.5, 0.5 * 9 / 13])
    assert weights.state == pytest.approx([1, 0.5 * 1, 1, 1, 0.5 * 1.5])
    assert weights.going == pytest.approx([1, 2.5 / 3])
    assert weights.lost == 0


def test_weighted_importance_sampling_by_hand():
    rewards = np.array([1.0, 13.0, 4.0, 2.0, 0.0])
    weights = off_policy.product_weights(STEPS, RATIOS, gamma=1.0)
    parts = off_policy.normalised_sums(STEPS, weights, rewards, gamma=1.0)
    # The means are (1 + 2 + 3) / 3 = 2 at time 0, and 24 / 3 = 8 at time 1.
    deviations = [
        1 * (1 - 2) + 24 / 13 * (13 - 8),
        0.5 * (4 - 2) + 0.5 * (0 - 8),
        1.5 * (2 - 2) + 9 / 13 * (0 - 8),
    ]
    assert parts.mean() == pytest.approx(10)
    assert parts - parts.mean() == pytest.approx(deviations - np.mean(deviations))


def test_with_ratios_of_one_the_parts_are_the_returns():
    weights = off_policy.product_weights(STEPS, np.ones(5), gamma=0.5)
    parts = off_policy.normalised_sums(STEPS, weights, np.array([1.0, 2, 3, 4, 6]), gamma=0.5)
    assert parts == pytest.approx([2, 3, 7])
    assert off_policy.effective_episodes(STEPS, weights, gamma=0.5) == pytest.approx(3)


def test_episodes_that_go_on_stand_in_for_one_that_is_cut():
    steps = steps_of(2, 1, 1, cut=[2])  # the third has ended, and so needs no stand-in
    weights = off_policy.product_weights(steps, np.ones(4), gamma=1.0)
    assert weights.step == pytest.approx([1, 2, 1, 1])


def test_when_no_episode_follows_the_policy_all_is_lost():
    weights = off_policy.product_weights(steps_of(2, 2), np.array([2.0, 0, 0, 2]), gamma=0.9)
    assert weights.step == pytest.approx([2, 0, 0, 0])
    assert weights.lost == pytest.approx(0.9)


def test_effective_episodes_of_single_steps_are_kishs():
    steps = steps_of(1, 1, 1, 1)
    weights = off_policy.product_weights(steps, np.array([3.0, 1, 0, 0]), gamma=1.0)
    assert off_policy.effective_episodes(steps, weights, gamma=1.0) == pytest.approx(16 / 10)


def test_marginal_weights_forget_how_a_state_was_reached():
    # Two episodes go from state 0 to 1, and one to 2. The policy makes only the first one's move.
    steps, ratios = steps_of(2, 2, 2), np.array([3.0, 1, 0, 1, 0, 1])
    state, next_state = np.array([0, 1, 0, 1, 0, 2]), np.array([1, -1, 1, -1, 2, -1])
    weights = off_policy.marginal_weights(steps, ratios, 0.5, state, next_state)
    assert weights.step == pytest.approx([3, 0.5 * 1.5, 0, 0.5 * 1.5, 0, 0])
    assert (weights.going.tolist(), weights.lost) == ([1, 1], 0)
    assert off_policy.sharpened(steps, weights, ratios).step == pytest.approx([3, 1.5, 0, 0, 0, 0])


def test_marginal_weights_lose_what_reaches_a_state_with_no_step_of_the_policys():
    steps, ratios = steps_of(2, 2), np.array([1.5, 1, 0.5, 0])
    state, next_state = np.array([0, 1, 0, 2]), np.array([1, -1, 2, -1])
    assert off_policy.marginal_weights(steps, ratios, 1.0, state, next_state).lost == 0.25


def test_the_interval_is_students_unless_a_few_parts_make_the_variance():
    # s = 1.1547 and t(3) = 3.1824.
    assert off_policy.mean_interval(np.array([1.0, 1, 3, 3])) == pytest.approx(
        (2, 0.1626, 3.8374), abs=1e-4
    )
    # One part in 1,000 is not 0. The standard error is 1, and there are about 2 degrees of freedom.
    value, _, high = off_policy.mean_interval(np.append(np.zeros(999), 1000))
    assert (value, high) == pytest.approx((1, 1 + 4.30), abs=0.02)


def test_untried_steps_are_the_unfamiliar_ones_before_the_ratios_recover():
    ratios, familiarity = np.array([2.0, 0, 0, 0, 2, 0]), np.array([3, 0, 4, 1, 5, 2])
    assert np.flatnonzero(off_policy.untried_steps(ratios, familiarity)).tolist() == [1, 3, 5]
    assert not off_policy.untried_steps(np.ones(6), familiarity).any()
