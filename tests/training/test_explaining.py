"""`agent.explain`, on agents for which the true answer is known."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import (
    Anything,
    as_shown,
    assert_identical,
    assign,
    small_case,
    small_dqn,
    train,
)

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.maths.shapley import draw_turns, shapley_values
from rlnb.records.inputs import Inputs, default_labels

BOX = spaces.Box(-10, 10, (3,))
BACKGROUND = [[0, 0, 0], [2, 0, -4]]  # whose mean is 1, 0, −2


def linear(observation_space=BOX, action_space=None, cls=rlnb.DQN, **settings):
    env = Anything(observation_space, action_space or spaces.Discrete(3))
    return cls(env, seed=0, hidden=(), adapt_to_task=False, **settings)


def linear_dqn():
    agent = linear()
    assign(agent.network, [[3, 1, -1], [0, 2, 0], [5, 5, 5]], 0)
    return agent


def test_shapley_values_of_a_product_by_hand():
    # f = a b + c, from (1, 1, 0) to (3, 5, 7). a adds 2 if it goes before b, and 10 if after.
    turns = draw_turns(np.random.default_rng(0), 1, 3)
    a, b, c = np.where(turns[:, None] < np.arange(4)[:, None], [3, 5, 7], [1, 1, 0]).T
    values = shapley_values((a * b + c).T[..., None], turns)
    np.testing.assert_allclose(values[:, 0], [6, 8, 7])


def test_a_linear_network_by_hand():
    # Action 0's weights less the mean of the others' are 3, −1 and 0.
    explanation = linear_dqn().explain([3, 1, 7], background=BACKGROUND)
    assert explanation.action == 0
    effects = explanation.effects["advantage of action 0"]
    assert list(effects.index) == ["observation[0]", "observation[1]", "observation[2]"]
    np.testing.assert_allclose(effects, [3 * (3 - 1), -1 * (1 - 0), 0], atol=1e-5)
    np.testing.assert_allclose([*explanation.scores, *explanation.usual_scores], [8, 3])


def test_the_bars_are_in_order_and_their_names_stay_text():
    labels = ["a", "$x^$", "<b>"]
    explanation = linear_dqn().explain([1.5, -4, 7], background=BACKGROUND, labels=labels)
    (ax,) = explanation.plot().axes
    assert as_shown(*ax.get_yticklabels()) == ["$x^$ = -4", "a = 1.5", "<b> = 7"]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [4, 1.5, 0], atol=1e-5)
    assert "+4  $x^$" in repr(explanation)
    assert explanation._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("observation", "keywords", "message"),
    [
        ([1, 2], {}, "does not fit"),
        ([1, None, 3], {}, "something other than numbers"),
        (BACKGROUND, {}, "one observation; got a batch of 2"),
        ([1, 2, 3], {"labels": ["a", "b"]}, "labels must be 3 different names"),
        ([1, 2, 3], {"labels": "abc"}, "labels must be 3 different names"),
        ([1, 2, 3], {"patch": 0}, "patch"),
        ([1, 2, 3], {"background": np.zeros((0, 3))}, "at least one observation"),
    ],
)
def test_bad_input_is_refused(observation, keywords, message):
    with pytest.raises(ValueError, match=message):
        linear_dqn().explain(observation, **keywords)


def test_it_takes_a_row_of_a_frame_whose_columns_differ_in_type():
    row = pd.DataFrame({"a": [1.5], "b": [-4], "c": [7.0], "note": ["text"]}).loc[0]
    agent = linear_dqn()
    of_row = agent.explain(row[["a", "b", "c"]], background=BACKGROUND)
    assert of_row.effects.equals(agent.explain([1.5, -4, 7], background=BACKGROUND).effects)


def test_it_leaves_the_agent_as_it_was():
    asked, other = (train(small_dqn(), 100) for _ in range(2))
    observation = [0, 0.5, 0.1, 0]
    explanation = asked.explain(observation)
    assert explanation.effects.equals(asked.explain(observation).effects)
    gap = explanation.scores - explanation.usual_scores
    np.testing.assert_allclose(explanation.effects.sum(), gap)
    assert asked._run.answers.keys.next() == other._run.answers.keys.next()
    assert explanation.action == asked.predict(observation)[0]
    assert_identical(train(asked, 100), train(other, 100))


def test_the_inputs_of_a_mixed_dict_with_a_window():
    frames = spaces.Box(0, 255, (4, 8, 10), np.uint8)  # channels first
    space = spaces.Dict(view=frames, door=spaces.Discrete(3), at=spaces.Box(0, 1, (2,)))
    observations = {"view": np.zeros((2, 4, 8, 10)), "door": np.array([1, 2]), "at": np.eye(2)}
    past = {"observations": observations, "actions": np.zeros(1), "rewards": np.array([5.0])}
    inputs = Inputs(space, past, default_labels(space), patch=4)
    assert [row.name for row in inputs.rows] == [
        *("at[0]", "at[1]", "at[0], 1 step ago", "at[1], 1 step ago", "door", "door, 1 step ago"),
        *("view", "action, 1 step ago", "reward, 1 step ago"),
    ]
    assert [row.value for row in inputs.rows[:6]] == [0, 1, 1, 0, 2, 1]
    np.testing.assert_array_equal(inputs.owners["observations"]["at"], [[2, 3], [0, 1]])
    patches = inputs.owners["observations"]["view"][1, 3]
    np.testing.assert_array_equal(patches[::4, ::4], [[6, 7, 8], [9, 10, 11]])


@pytest.mark.thorough
def test_a_forbidden_action_is_neither_chosen_nor_a_rival():
    mask = [False, True, True]
    explanation = linear_dqn().explain([3, 1, 7], action_mask=mask, background=BACKGROUND)
    np.testing.assert_allclose(explanation.effects["advantage of action 1"], [4, 2, 0], atol=1e-5)


@pytest.mark.thorough
def test_each_continuous_action_by_hand():
    agent = linear(action_space=spaces.Box(-10, 10, (2,)), cls=rlnb.PPO)
    policy = agent.model.get_layer("policy")
    policy.kernel.assign([[0.1, 0], [0, 0.2], [0, -0.01]])  # in half ranges, which are 10
    effects = agent.explain([3, 1, 7], background=BACKGROUND).effects
    assert list(effects) == ["action[0]", "action[1]"]
    np.testing.assert_allclose(effects, [[2, 0], [0, 2], [0, -0.9]], atol=1e-5)


@pytest.mark.thorough
def test_each_part_of_a_multidiscrete_action_by_hand():
    agent = linear(action_space=spaces.MultiDiscrete([2, 2]), cls=rlnb.PPO)
    agent.model.get_layer("policy").kernel.assign([[1, 0, 0, 0], [0, 0, 0, 3], [0, 0, 0, 0]])
    effects = agent.explain([3, 1, 7], background=BACKGROUND).effects
    assert list(effects) == ["log odds of a[0] = 0", "log odds of a[1] = 1"]
    np.testing.assert_allclose(effects, [[2, 0], [0, 3], [0, 0]], atol=1e-4)


@pytest.mark.thorough
def test_a_table_by_hand():
    agent = rlnb.QLearning(Anything(spaces.MultiDiscrete([2, 3], start=[0, -1])), seed=0)
    table = np.zeros((2, 3, 2))
    table[1, 2, 1] = 4  # it takes both numbers, so they share the credit
    agent.table = table
    effects = agent.explain([1, 1], background=[[0, -1]]).effects
    np.testing.assert_allclose(effects["advantage of action 1"], [2, 2])


@pytest.mark.thorough
def test_a_window_by_hand():
    agent = linear(spaces.Box(-10, 10, (1,)), spaces.Discrete(2), history_sizes=2)
    assign(agent.network, [[0, 5], [0, 1]], 0)  # the older observation comes first
    _, state = agent.predict([2.0])
    effects = agent.explain([3.0], state, background=[[0.0]]).effects["advantage of action 1"]
    assert effects.to_dict() == {"observation": 3, "observation, 1 step ago": 10}


class Cued(gym.Env):
    """One step, which pays if the action is the one that `cue` reads in the observation."""

    action_space = spaces.Discrete(2)

    def __init__(self, observation_space, cue):
        self.observation_space, self.cue = observation_space, cue

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.cue(self.seen)), True, False, {}


def share_of(name, explanation):
    sizes = explanation.effects.iloc[:, 0].abs()
    return sizes[name] / sizes.sum()


@pytest.mark.thorough
def test_the_one_input_that_matters_is_found_though_it_is_the_smallest():
    high = np.float32([1e6, 1e-3, 100])
    agent = train(rlnb.PPO(Cued(spaces.Box(-high, high), lambda x: x[1] > 0), seed=0), 4000)
    assert agent.config.normalize_observations
    assert share_of("observation[1]", agent.explain([8e5, 8e-4, -80])) > 0.8


@pytest.mark.thorough
def test_tile_coding():
    env = Cued(spaces.Box(-1, 1, (2,)), lambda x: x[0] > 0)
    agent = train(rlnb.QLearning(env, seed=0, tilings=4, tiles=2, epsilon=1.0), 3000)
    assert share_of("observation[0]", agent.explain([0.7, 0.7])) > 0.8


class Lamp(Cued):
    """A lamp in one corner of channels-first frames tells the action. Another is a decoy."""

    def __init__(self):
        frames = spaces.Box(0, 255, (2, 12, 16), np.uint8)
        space = spaces.Dict(frames=frames, noise=spaces.Box(-1, 1, (2,)))
        super().__init__(space, lambda x: x["frames"][0, 0, -1] > 0)

    def reset(self, **keywords):
        seen, info = super().reset(**keywords)
        seen["frames"][:] = 0
        seen["frames"][:, :4, -4:], seen["frames"][:, -4:, :4] = 255 * self.np_random.integers(
            2, size=2
        )
        return seen, info


@pytest.mark.thorough
def test_the_one_patch_that_matters_is_found():
    quick = {"learning_starts": 100, "learning_rate": 1e-3, "buffer_size": 2000, "hidden": 16}
    agent = train(rlnb.DQN(Lamp(), seed=0, **quick), 3000)
    assert agent.evaluate(20).mean == 1
    lit = {"frames": np.full((2, 12, 16), 0, np.uint8), "noise": [0.9, -0.9]}
    lit["frames"][:, :4, -4:] = lit["frames"][:, -4:, :4] = 255
    explanation = agent.explain(lit)
    (pixels,) = explanation.maps["frames"]
    assert pixels[:4, -4:].sum() > 0.8 * np.abs(pixels).sum()
    assert pixels.sum() == pytest.approx(explanation.effects.iloc[:, 0]["frames"])
    assert share_of("frames", explanation) > 0.8
    bars, overlay, _ = explanation.plot().axes
    assert len(bars.patches) == 3
    assert [image.get_array().shape for image in overlay.images] == [(12, 16)] * 2


@pytest.mark.thorough
def test_a_decision_from_memory_is_credited_to_the_memory():
    agent = train(rlnb.PPO("rlnb/ProbeRecall-v0", seed=0, recurrent=8, hidden=8), 10_000)
    env = gym.make("rlnb/ProbeRecall-v0")
    cue, _ = env.reset(seed=0)
    assert "memory" not in agent.explain(cue).effects.index
    action, state = agent.predict(cue)
    blank, *_ = env.step(action)
    assert agent.explain(blank, state).effects.iloc[:, 0].idxmax() == "memory"


@pytest.mark.thorough
def test_an_algorithm_with_no_values_is_explained_by_its_choices():
    class Rule(rlnb.Agent):
        def act(self, percept, state, random, explore):
            return tf.cast(percept.observation[:, 2] > -1, tf.int64)

        def update(self, rollout, random):
            return {}

    effects = Rule(Anything(BOX)).explain([3, 1, 7], background=BACKGROUND).effects
    np.testing.assert_allclose(effects["chance of action 1"], [0, 0, 0.5])


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["SAC", "QRDQN", "BehaviorCloning", "GRPO", "QLearning"])
def test_it_explains_the_action_that_predict_gives(name):
    env, settings = small_case(name)
    if name == "BehaviorCloning":
        env = settings["data"]  # with no task to play in
        settings = {"hidden": (8,)}
    agent = getattr(rlnb, name)(env, seed=0, **settings)
    agent.observation_space.seed(0)
    observation = agent.observation_space.sample()
    explanation = agent.explain(observation)
    assert not explanation.scores.index[0].startswith("chance")
    if name != "QLearning":  # whose new table ties
        np.testing.assert_allclose(explanation.action, agent.predict(observation)[0], atol=1e-5)
