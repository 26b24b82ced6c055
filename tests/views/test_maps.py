"""The pictures of what an agent has learned."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import TensorCounting, as_shown, small_dqn, train

import rlnb


def test_values_and_actions_over_two_dimensions():
    agent = train(small_dqn(), 200)
    figure = agent.plot_values(
        3, 2, at=[1, 0.5, 0, 0], ranges=((-1, 1), (0, 0.2)), labels=["$x^$", "y"]
    )
    values = figure.axes[0].collections[0].get_array()
    corners = agent.value([[1, 0.5, 0, -1], [1, 0.5, 0, 1], [1, 0.5, 0.2, -1]])
    np.testing.assert_allclose([values[0, 0], values[0, -1], values[-1, 0]], corners, atol=1e-5)
    assert figure._repr_png_()
    for panel in figure.axes[:2]:
        assert as_shown(panel.xaxis.label, panel.yaxis.label) == ["$x^$", "y"]
    legend, colours = figure.axes[1].get_legend(), figure.axes[1].collections[0].get_array()
    keys = dict(zip(as_shown(*legend.texts), legend.get_patches(), strict=True))
    for corner, observation in ((0, 0), [1, 0.5, 0, -1]), ((-1, -1), [1, 0.5, 0.2, 1]):
        name = ["push left", "push right"][agent.predict(observation)[0]]
        np.testing.assert_allclose(colours[corner], keys[name].get_facecolor())
    with pytest.raises(ValueError, match="y must be a whole number from 0 to 3"):
        agent.plot_values(0, 4)
    with pytest.raises(ValueError, match="two or more numbers"):
        small_dqn(TensorCounting()).plot_values()


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.array([True, True])


def test_values_are_those_of_the_allowed_actions():
    agent = small_dqn(Masked(gym.make("CartPole-v1")))
    with pytest.raises(ValueError, match=r"forbids some actions.*action_mask="):
        agent.plot_values()

    def inward(observation):
        return [observation[0] > 0, observation[0] <= 0]

    plane = {"at": [0, 0, 0, 0], "ranges": ((-1, 1), (-1, 1))}
    q = agent.q_values([[-1, -1, 0, 0], [1, -1, 0, 0]], action_mask=True)
    for mask, expected in (inward, [q[0, 1], q[1, 0]]), ([True, False], q[:, 0]):
        values = agent.plot_values(**plane, action_mask=mask).axes[0].collections[0].get_array()
        np.testing.assert_allclose([values[0, 0], values[0, -1]], expected, atol=1e-5)


def test_a_gridworlds_curves_hold_the_learned_and_the_exact_values():
    agent = rlnb.QLearning(rlnb.Gridworld("S.G"), gamma=0.5, initial_value=2)
    learned, exact = agent.plot().axes[2:]
    assert learned.get_title("left") == "Learned: off by 1.2"  # the mean of 1.5 and 1
    assert [t.get_text() for t in exact.texts] == ["0.50", "1.00", "G"]


def test_a_playback_holds_what_the_agent_thought_at_each_step():
    env = TensorCounting(length=4)
    env.action_names = "</script>", "$x^$"
    agent = rlnb.A2C(env, seed=0, recurrent=3, hidden=4)
    playback, state = agent.watch(), None
    assert playback.rewards.tolist() == [1, 2, 3, 4]
    for t in range(4):
        np.testing.assert_allclose(playback.scores[t], agent.action_probabilities([t], state), 1e-5)
        assert playback.values[t] == pytest.approx(agent.value([t], state), abs=1e-5)
        action, state = agent.predict([t], state)
        assert playback.actions[t] == action
        np.testing.assert_allclose(playback.states[t], state["lstm"][0][0, :3], atol=1e-6)
    assert playback._repr_html_().count("</script>") == 1
    figure = playback.plot()
    assert figure._repr_png_()
    values, scores, states = figure.axes
    np.testing.assert_array_equal(values.lines[0].get_ydata(), playback.values)
    np.testing.assert_array_equal([x.get_ydata() for x in scores.lines], playback.scores.T)
    assert as_shown(*scores.get_legend().texts) == ["</script>", "$x^$"]
    np.testing.assert_array_equal(states.images[0].get_array(), playback.states.T)


def test_values_that_differ_only_by_rounding_get_one_colour():
    world = rlnb.Gridworld("S..G")
    colours = rlnb.plot_grid(world, [2, 2 + 1e-6, 2 - 1e-6, 2]).axes[0].images[0].get_array()
    np.testing.assert_allclose(colours[0, :3], [colours[0, 0]] * 3, atol=0.01)
