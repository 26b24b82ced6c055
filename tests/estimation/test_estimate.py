"""Estimates for plain functions, on logs whose true values are worked out by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import rlnb


def offers(n=1500, seed=0, probability=True, explore=0.5):
    """A call pays 1 from a member and 0 from a guest. A letter pays 0.3. Half are members."""
    random = np.random.default_rng(seed)
    member = random.random(n) < 0.5
    chance = np.where(member, 1 - explore, explore * 0.6)
    call = random.random(n) < chance
    frame = pd.DataFrame(
        {
            "kind": np.where(member, "member", "guest"),
            "rate": random.choice([0.1, 0.2], n),
            "offer": np.where(call, "call", "<b>$letter$"),
            "paid": np.where(call, member, 0.3) + random.normal(0, 0.1, n),
            "chance": np.where(call, chance, 1 - chance),
        }
    )
    given = {"probability": "chance"} if probability else {}
    return rlnb.ReplayMemory.from_frame(
        frame, observation=["kind", "rate"], action="offer", reward="paid", **given
    )


def best(row):
    return "call" if row["kind"] == "member" else "<b>$letter$"


def walks(episodes=300, length=20, cut_chance=0.0, ends=False, seed=0):
    """The action, 0 or 1 by a coin, is the next state, and a step from state 1 pays 1."""
    random = np.random.default_rng(seed)
    action = random.integers(2, size=(episodes, length))
    state = np.hstack([np.zeros((episodes, 1), int), action[:, :-1]])
    last = (random.random(action.shape) < cut_chance) | (np.arange(length) == length - 1)
    kept = np.cumsum(last, axis=1) - last == 0
    return rlnb.ReplayMemory.from_arrays(
        spaces.Discrete(2),
        spaces.Discrete(2),
        observation=state[kept],
        action=action[kept],
        reward=(state + random.normal(0, 0.2, state.shape))[kept],
        next_observation=action[kept],
        terminated=last[kept] & ends,
        truncated=last[kept] & (not ends),
        probability=np.full(kept.sum(), 0.5),
    )


def single_steps(observation, action, reward, actions=None, **others):
    return rlnb.ReplayMemory.from_arrays(
        spaces.Box(-np.inf, np.inf, observation.shape[1:]),
        actions or spaces.Discrete(2),
        observation=observation,
        action=action,
        reward=reward,
        next_observation=observation,
        terminated=True,
        **others,
    )


def assert_holds(result, truth, within):
    """To three standard errors. How often the interval itself holds is for the benchmark."""
    spare = (result.high - result.low) / 4
    assert result.low - spare < truth < result.high + spare, result
    assert result.high - result.low < 2 * within, result


def assert_refused(result, cause):
    assert cause in result.refusal
    assert math.isnan(result.value)
    assert (result.low, result.high) == (-math.inf, math.inf)
    assert (result.difference.low, result.difference.high) == (-math.inf, math.inf)
    assert "cannot answer" in repr(result)
    assert "cannot answer" in result._repr_html_()


@pytest.fixture(scope="module")
def result():
    return rlnb.estimate(best, offers())


def test_a_rule_on_a_table_is_told_from_the_logging_policy(result):
    logging = (0.5 * 1 + 0.5 * 0.3 + 0.7 * 0.3) / 2
    assert_holds(result, 0.65, within=0.04)
    assert_holds(result.logging, logging, within=0.04)
    assert_holds(result.difference, 0.65 - logging, within=0.04)
    assert result.table["value"].to_numpy() == pytest.approx([0.65] * 3, abs=0.04)
    assert result.method == "doubly robust"
    assert result.agreement == pytest.approx(0.6, abs=0.04)
    assert result.effective_episodes == pytest.approx(1500 / (1 + 1 / 1.4), rel=0.06)
    assert "It beats the logging policy" in repr(result)
    assert "cannot be checked" in result.notes[0]


def test_the_plot_shows_each_interval(result):
    intervals, weights = result.plot().axes
    drawn = [tuple(line.get_xdata()) for line in intervals.lines]
    assert (result.low, result.high) in drawn
    assert (result.logging.low, result.logging.high) in drawn
    assert "doubly robust: the answer" in [text.get_text() for text in intervals.texts]
    share, held = weights.lines[0].get_data()
    assert share[np.argmax(held > 99.99)] == pytest.approx(100 * result.agreement, abs=0.3)


def test_too_few_episodes_are_refused_and_a_name_stays_text():
    def rule(row):
        return "call"

    rule.__name__ = "<i>$x^$"
    result = rlnb.estimate(rule, offers(n=29))
    assert_refused(result, "at least 30 episodes, and there are 29")
    assert "<i>" not in result._repr_html_()
    assert result.plot()._repr_png_()


@pytest.mark.parametrize("ends", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_long_episodes_get_marginal_weights_and_count_the_time_that_is_left(ends):
    result = rlnb.estimate(lambda state: 1, walks(ends=ends))
    assert_holds(result, 19, within=0.8)
    assert result.method == "doubly robust, marginal weights"
    assert result.table.loc["fitted Q evaluation", "value"] == pytest.approx(19, abs=0.5)
    assert result.table.loc["weighted importance sampling", "high"] == math.inf


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("visit", "'visit', which is none of the actions"),
        (0, "0, which is none of the actions"),
        (None, "None, which is none of the actions"),
        ([0.5, 0.6], "add up to 1"),
        ([np.nan, 1], "add up to 1"),
        ({"call": 2, "<b>$letter$": -1}, "add up to 1"),
        ({"call": "often"}, "numbers were wanted"),
    ],
)
def test_a_bad_answer_is_named(answer, message):
    with pytest.raises(ValueError, match=message):
        rlnb.estimate(lambda row: answer, offers(n=20))


def test_bad_arguments_are_refused():
    data = walks(episodes=5, length=3)
    with pytest.raises(TypeError, match="from_frame"):
        rlnb.estimate(best, pd.DataFrame())
    with pytest.raises(TypeError, match="must be an agent, or a function"):
        rlnb.estimate("call", data)
    with pytest.raises(TypeError, match="for an agent"):
        rlnb.estimate(best, data, epsilon=0.1)
    with pytest.raises(ValueError, match="gamma"):
        rlnb.estimate(best, data, gamma=1.5)
    with pytest.raises(ValueError, match="no episode beyond 3 steps"):
        rlnb.estimate(best, data, horizon=4)
    with pytest.raises(ValueError, match="cannot read pictures"):
        rlnb.estimate(best, single_steps(np.zeros((2, 40, 40, 1)), [0, 1], [0, 1]))


def test_a_row_has_the_users_own_values():
    rows = []
    rlnb.estimate(lambda row: rows.append((row.kind, row["rate"])) or "call", offers(n=20))
    assert set(rows) == {(kind, rate) for kind in ("member", "guest") for rate in (0.1, 0.2)}


@pytest.mark.thorough
class TestWhatItAnswers:
    def test_a_seed_repeats_and_a_file_is_as_its_memory(self, tmp_path):
        random = np.random.default_rng(0)
        arrays = random.normal(size=(300, 2)), random.integers(2, size=300), random.random(300)
        with single_steps(*arrays, path=tmp_path / "logs.h5") as data:
            first = rlnb.estimate(lambda x: x[0] > 0, data)
        again = rlnb.estimate(lambda x: x[0] > 0, tmp_path / "logs.h5")
        pd.testing.assert_frame_equal(first.table, again.table)

    @pytest.mark.parametrize("answer", [[0.25, 0.75], {"call": 0.75, "<b>$letter$": 0.25}])
    def test_probabilities_as_an_answer(self, answer):
        result = rlnb.estimate(lambda row: answer, offers())
        assert_holds(result, 0.75 * 0.5 + 0.25 * 0.3, within=0.04)

    def test_a_fitted_logging_policy_undoes_the_logs_own_bias(self):
        # Calls pay 0.85 in these logs, as they go mostly to members.
        result = rlnb.estimate(lambda row: "call", offers(3000, probability=False, explore=0.25))
        assert_holds(result, 0.5, within=0.05)
        assert "the logging policy was fitted" in result.notes[1]

    def test_discount_and_horizon(self):
        assert_holds(rlnb.estimate(lambda state: 1, walks(), gamma=0.5), 1.0, within=0.15)
        assert_holds(rlnb.estimate(lambda state: 1, walks(), horizon=3), 2.0, within=0.3)
        assert_holds(rlnb.estimate(lambda state: 1, walks(), gamma=0), 0.0, within=0.1)

    def test_episodes_that_are_cut_are_not_taken_to_have_ended(self):
        result = rlnb.estimate(lambda state: 1, walks(2000, length=6, cut_chance=0.2))
        assert_holds(result, 5, within=0.4)
        assert_holds(result.logging, 2.5, within=0.2)

    def test_an_episode_whose_start_was_dropped_does_not_count(self):
        memory = rlnb.ReplayMemory(spaces.Discrete(3), spaces.Discrete(2), 100)
        for step in range(300):
            memory.add(step % 3, step % 2, step % 3 == 0, (step + 1) % 3, step % 3 == 2)
        assert len(memory) % 3
        assert rlnb.estimate(lambda state: [0.5, 0.5], memory).logging == pytest.approx((1, 1, 1))

    @pytest.mark.parametrize("with_density", [True, False])
    def test_continuous_actions(self, with_density):
        random = np.random.default_rng(0)
        state, noise = random.normal(size=(2, 3000, 1))
        action = 50 + 10 * noise
        reward = np.cos((action - 50) / 10 - state / 2)[:, 0] + random.normal(0, 0.2, 3000)
        density = np.exp(-(noise[:, 0] ** 2) / 2) / (10 * np.sqrt(2 * np.pi))
        given = {"probability": density} if with_density else {}
        data = single_steps(state, action, reward, spaces.Box(0, 100, (1,)), **given)
        assert_holds(rlnb.estimate(lambda x: 50 + 5 * x, data), 1.0, within=0.1)
        assert_refused(rlnb.estimate(lambda x: 99, data), "never try")
        with pytest.raises(ValueError, match="101, which is not in Box"):
            rlnb.estimate(lambda x: 101, data)

    def test_a_table_with_several_columns_of_actions(self):
        random = np.random.default_rng(0)
        frame = pd.DataFrame(random.uniform(0, 1, (3000, 3)), columns=["x", "heat", "fan"])
        frame = frame.assign(size=random.choice(["S", "L"], 3000), gift=frame["fan"] > 0.5)
        frame["paid"] = frame["heat"] - frame["fan"] + (frame["size"] == "L")
        given = {"observation": ["x"], "reward": "paid"}
        amounts = rlnb.ReplayMemory.from_frame(frame, action=["heat", "fan"], **given)
        assert_holds(rlnb.estimate(lambda row: {"fan": 0.3, "heat": 0.7}, amounts), 0.9, 0.2)
        amount = rlnb.ReplayMemory.from_frame(frame, action="heat", **given)
        assert_holds(rlnb.estimate(lambda row: 0.7, amount), 0.7, 0.15)
        labels = rlnb.ReplayMemory.from_frame(frame, action=["size", "gift"], **given)
        assert_holds(rlnb.estimate(lambda row: ("L", False), labels), 1.25, 0.1)

    def test_masks_are_given_and_must_be_kept_to(self):
        random = np.random.default_rng(0)
        mask = np.column_stack([np.ones(1000), random.random(1000) < 0.5]) > 0
        action = mask[:, 1] & (random.random(1000) < 0.5)
        masks = {"action_mask": mask, "next_action_mask": mask}
        data = single_steps(np.zeros((1000, 1)), action, action, **masks)
        assert_holds(rlnb.estimate(lambda x, action_mask: action_mask[1], data), 0.5, within=0.05)
        with pytest.raises(ValueError, match="forbids that"):
            rlnb.estimate(lambda x: 1, data)


@pytest.mark.thorough
class TestWhatItRefuses:
    @pytest.mark.parametrize("probability", [True, False])
    def test_logs_that_never_vary_tell_only_of_their_own_rule(self, probability):
        data = offers(probability=probability, explore=0.0)
        assert_refused(rlnb.estimate(lambda row: "call", data), "never try")
        assert_holds(rlnb.estimate(best, data), 0.65, within=0.04)

    def test_a_small_gap_in_the_logs_widens_the_interval(self):
        random = np.random.default_rng(0)
        state = random.random((4000, 3))
        action = (random.random(4000) < 0.5) & (state[:, 0] < 0.9)
        result = rlnb.estimate(lambda x: 1, single_steps(state, action, action))
        assert result.untried == pytest.approx(0.1, abs=0.02)
        assert 0.85 < result.low < 0.9  # which is its value if it pays nothing in the gap
        assert "never try" in result.notes[-1]

    def test_weights_that_collapse(self):
        random = np.random.default_rng(0)
        action = random.integers(10, size=150)
        arrays = random.random((150, 1)), action, random.random(150), spaces.Discrete(10)
        result = rlnb.estimate(lambda x: 3, single_steps(*arrays, probability=np.full(150, 0.1)))
        assert_refused(result, "collapse")

    def test_probabilities_that_cannot_be_right(self):
        random = np.random.default_rng(0)
        arrays = random.random((500, 1)), random.integers(2, size=500), random.random(500)
        result = rlnb.estimate(lambda x: 1, single_steps(*arrays, probability=np.full(500, 0.2)))
        assert_refused(result, "not those of the actions taken")

    def test_logs_with_no_reward(self):
        random = np.random.default_rng(0)
        data = single_steps(random.random((200, 1)), random.integers(2, size=200), np.zeros(200))
        assert_refused(rlnb.estimate(lambda x: 1, data), "the same return")

    def test_a_policy_that_would_outlast_the_logs_needs_a_horizon(self):
        ends = np.append(np.random.default_rng(0).random(3000) < 0.3, True)
        state = np.zeros(len(ends), int)
        data = rlnb.ReplayMemory.from_arrays(
            spaces.Discrete(1),
            spaces.Discrete(2),
            observation=state,
            action=ends,
            reward=state + 1,
            next_observation=state,
            terminated=ends,
        )
        assert_refused(rlnb.estimate(lambda state: 0, data), "horizon=")
        assert rlnb.estimate(lambda state: 0, data, horizon=5).value == pytest.approx(5, abs=0.05)
