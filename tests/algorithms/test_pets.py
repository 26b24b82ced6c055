"""PETS: its loss and its search by hand, what it learns, and the tools that it has."""

import math
import warnings

import gymnasium as gym
import keras
import numpy as np
import pytest
from gymnasium import spaces
from helpers import SMALL_SEARCH, Anything, assert_identical, small_case, train
from numpy.testing import assert_allclose, assert_array_equal
from own_tasks import Game

import rlnb
from rlnb import core
from rlnb.core import Random, tf

LINE = spaces.Box(-10, 10, (1,))
TINY = SMALL_SEARCH | {"hidden": 4, "buffer_size": 100, "batch_size": 4, "learning_starts": 4}
TINY |= {"gradient_steps": 1, "eager": True}


def small_pets(**changes):
    env, settings = small_case("PETS")
    return rlnb.PETS(env, seed=1, **settings | changes)


class Walker(rlnb.PETS):
    """It knows that x moves by the action less 22, and that a step pays −|x′ − 5|."""

    def imagine(self, observation, action, random):
        after = observation + action - 22
        return core.Imagined(
            after, -tf.abs(after[:, 0] - 5), 0.5 * tf.cast(after[:, 0] < 0, "float32")
        )


def on_observations_alone(observation_space, action_space):
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(10)])


def walker(**settings):
    return Walker(Anything(LINE, spaces.Box(20, 24, (1,))), seed=0, **TINY | settings)


def test_the_loss_by_hand():
    agent = rlnb.PETS(Anything(LINE), seed=0, **TINY)
    for weight in agent.dynamics.weights:  # so the mean is 0, log σ is −2, and an end has chance ½
        weight.assign(0 * weight)
    ones, column = tf.ones([2]), tf.constant([[1.0], [5.0]])
    batch = core.Batch(
        *(column, tf.constant([0, 1], tf.int64), tf.constant([10.0, 30.0])),
        *(tf.constant([0.0, 1.0]), 0 * ones, 2 * column, None, ones, ones),
    )
    agent.dynamics.rescale(batch)
    numbers, choices = agent.dynamics.targets(batch)
    assert_allclose(numbers, [[-1, -1], [1, 1]])  # changes of 3 ± 2, and rewards of 20 ± 10
    assert_array_equal(choices, [[0], [1]])
    std = math.exp(-2)
    assert float(agent.loss(batch)[0]) == pytest.approx(2 * std * (0.5 / std**2 - 2) + math.log(2))


def test_a_return_by_hand():
    """From 0, the plans go to 2, 4 and 6, and to −2, −1 and 0. Each step below 0 may end it."""
    plans = tf.constant([[1.0, 1.0, 1.0], [-1.0, 0.5, 0.5]])[None, :, :, None]
    returns = walker(gamma=0.5).returns(tf.zeros([1, 1]), plans, Random(0))
    assert_allclose(returns, [[-3 - 0.5 * 1 - 0.25 * 1, -7 - 0.25 * 6 - 0.0625 * 5]])


def test_the_search_finds_the_best_plan_for_each_observation_alone():
    agent = walker(gamma=1.0, candidates=200, search_rounds=6, plan_correlation=0.0)
    actions, state = agent.predict([[0.0], [6.0]])
    assert_allclose(actions, [[24], [21]], atol=0.05)
    assert_allclose(state["planned_return"], [-3 - 1 - 0, 0], atol=0.15)
    assert_allclose(state["plan"][0, :3, 0], [1, 0.5, 0], atol=0.05)  # what is left of it
    assert_allclose(agent.predict([6.0])[0], actions[1], atol=1e-4)


def test_the_plan_is_carried_within_an_episode_and_no_further():
    agent = walker()
    fresh, state = agent.predict([4.0])
    _, stale = agent.predict([-9.0])
    action, restarted = agent.predict([4.0], stale, episode_start=True)
    assert_array_equal(action, fresh)
    assert_array_equal(restarted["plan"], state["plan"])
    assert agent.predict([4.0], stale)[0] != fresh


@pytest.mark.thorough
def test_an_imagined_observation_is_one_of_its_space():
    space = spaces.Dict(
        speed=spaces.Box(-np.inf, np.inf, (2, 2)),
        stock=spaces.Box(0, 3, (), np.int64),
        mode=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    )
    agent = rlnb.PETS(Anything(space, spaces.MultiDiscrete([2, 3])), seed=0, particles=2, **TINY)
    imagined = train(agent, 4).step().imagined.next_observation
    for place in np.ndindex(3, 4):
        one = tf.nest.map_structure(lambda x, place=place: np.asarray(x[place]), imagined)
        assert space.contains(one), one
    titles = [ax.get_title("left") for ax in agent.plot_imagined(steps=2).axes]
    assert len(titles) >= 8 + 1


def test_the_plot_shows_a_real_episode_and_each_model():
    agent = walker(horizon=2)
    steps = agent.evaluate(1, seed=3, record=True).steps
    position, reward, _ = agent.plot_imagined(start=1, steps=9, seed=3).axes
    real, first, second, horizon = position.lines
    assert_array_equal(real.get_xdata(), [1, 2, 3, 4, 5])
    assert_allclose(real.get_ydata()[:-1], steps["observation"][1:])
    imagined = steps["observation"][1] + np.cumsum([0, *(steps["action"][1:] - 22)])
    assert_allclose([first.get_ydata(), second.get_ydata()], [imagined] * 2, atol=1e-4)
    assert horizon.get_xdata()[0] == 3
    assert_array_equal(reward.lines[0].get_ydata(), [1] * 4)
    assert_allclose(reward.lines[1].get_ydata(), -abs(imagined[1:] - 5), atol=1e-4)
    assert len(agent.plot_imagined("reward").axes) == 1
    with pytest.raises(ValueError, match="no column 'speed'"):
        agent.plot_imagined("speed")
    with pytest.raises(ValueError, match="lasts 5 step"):
        agent.plot_imagined(start=5)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        (Anything(spaces.Box(0, 255, (9, 9, 3), np.uint8)), {}, "every pixel"),
        (Game, {}, "action mask"),
        (Anything(LINE, spaces.Box(-np.inf, np.inf, (1,))), {}, "two bounds"),
        ("Pendulum-v1", {"recurrent": 8}, "recurrent"),
        ("Pendulum-v1", {"candidates": 10_000, "particles": 100}, "4,000,000 futures"),
        ("Pendulum-v1", {"model": keras.Sequential([keras.layers.Dense(3)])}, r"\(None, 10\)"),
        ("Pendulum-v1", {"model": on_observations_alone}, "then the action"),
    ],
)
def test_what_it_cannot_plan_for_is_refused(env, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        rlnb.PETS(env, **settings)


def test_what_it_does_not_have_is_refused(tmp_path):
    agent = rlnb.PETS(Anything(LINE), **TINY)
    with pytest.raises(ValueError, match="learns no value"):
        agent.value([0.0])
    with pytest.raises(ValueError, match="no action_mask"):
        agent.predict([0.0], action_mask=[True, False])
    with pytest.raises(ValueError, match="searches for each action"):
        agent.export(tmp_path / "policy.keras")
    assert not list(tmp_path.iterdir())


@pytest.mark.thorough
def test_each_member_is_a_copy_of_the_users_model(tmp_path):
    layers = [keras.layers.Dense(5, trainable=False), keras.layers.Dense(10)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    agent = rlnb.PETS("Pendulum-v1", seed=0, model=model, **TINY)
    frozen, _, kernel, _, other_frozen, _, other_kernel, _ = agent.model.get_weights()
    assert agent.config.normalize_observations
    assert_array_equal(kernel, model.get_weights()[2])
    assert_array_equal(frozen, other_frozen)
    assert not np.allclose(kernel, other_kernel)

    train(agent, 8).save(tmp_path / "own.rlnb")
    for copy in agent.fork(), rlnb.load(tmp_path / "own.rlnb", model=model):
        assert_identical(train(copy, 8), train(agent.fork(), 8))
    assert not np.allclose(agent.model.get_weights()[6], other_kernel)


@pytest.mark.thorough
@pytest.mark.parametrize("loop", ["compiled", "hosted"])
def test_step_shows_the_search_that_chose_the_action(loop):
    step = train(small_pets(epsilon=0.0, loop=loop), 24).step()
    assert_allclose(step.plan[0], step.rollout.action[0, 0], atol=1e-4)
    best = step.search.returns.max(axis=1)
    assert best[-1] == pytest.approx(step.rollout.next_state["planned_return"][0, 0], rel=1e-4)
    assert best[1] >= best[0] - 1e-4
    shown = step._repr_html_()
    assert "It took this plan&#x27;s first action" in shown
    assert "The code computed" not in shown


@pytest.mark.thorough
def test_the_search_can_change_in_mid_run_and_be_rewound():
    agent = train(small_pets(), 40)
    agent.set(horizon=5, candidates=8, search_rounds=1, particles=2, elite_share=0.5)
    then = train(agent, 16).fork()
    plan = train(agent, 16).collect().next_state["plan"]
    assert plan[:, :, 3].all()
    assert not plan[:, :, 4:].any()
    assert_identical(agent.rewind(56), then)


@pytest.mark.thorough
def test_it_works_with_populations_and_the_tools_that_examine_a_run():
    env, settings = small_case("PETS")
    members = rlnb.population(rlnb.PETS, env, seeds=[1, 2], **settings)
    members.learn(40, display=False)
    assert_identical(members[0], train(agent := small_pets(), 40))
    assert len(agent.explain([1.0, 0.0, 0.5]).effects) == 3
    assert "too little history" in repr(rlnb.diagnose(agent))


@pytest.mark.thorough
def test_check_finds_a_planner_that_ignores_the_end():
    class Endless(rlnb.PETS):
        def imagine(self, observation, action, random):
            imagined = super().imagine(observation, action, random)
            return imagined._replace(end=0 * imagined.end)

    assert not rlnb.check(Endless).passed


class Drift(gym.Env):
    """Its numbers are huge and tiny. The action moves one, and past 3 the episode ends."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(16, 28, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 2)
        return self._seen(), {}

    def step(self, action):
        self.x += (float(action[0]) - 22) / 6
        terms = {"high": -1000 * abs(self.x - 1), "low": -1000 * abs(self.x + 1), "alive": 4000}
        return self._seen(), 0.0, abs(self.x) > 3, False, terms

    def _seen(self):
        return np.float32([1e-7 * self.x, 1e5])


@pytest.mark.thorough
def test_it_learns_a_task_in_odd_units_and_follows_a_new_reward():
    terms = {"high": 1.0, "low": 0.0, "alive": 1.0}
    settings = {"horizon": 5, "ensemble_size": 2, "hidden": (32, 32), "max_episode_steps": 20}
    with warnings.catch_warnings(action="error", category=UserWarning):
        agent = train(rlnb.PETS(Drift, seed=0, reward_terms=terms, **settings), 800)

    def resting_place():
        steps = agent.evaluate(4, record=True).steps
        assert not steps["terminated"].any()
        return 1e7 * steps["observation_0"][steps["step"] > 10].mean()

    assert resting_place() == pytest.approx(1, abs=0.3)
    agent.set(reward__high=0.0, reward__low=1.0)
    train(agent, 1200, offline=True)  # the stored steps are enough
    assert resting_place() == pytest.approx(-1, abs=0.3)
    assert agent.step().updates
