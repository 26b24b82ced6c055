"""Actions with several parts: MultiDiscrete, MultiBinary and Boxes of whole numbers."""

import functools
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import train
from own_tasks import Dials

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.envs.actions import Actions
from rlnb.envs.spaces import to_env_action
from rlnb.maths import MultiCategorical
from rlnb.maths.random import Random

DIALS = spaces.MultiDiscrete([3, 2, 4], start=[-1, 0, 5])
SPACES = {
    "MultiDiscrete": (DIALS, [1, 0, 7]),
    "MultiBinary": (spaces.MultiBinary((2, 2)), [[1, 0], [0, 1]]),
    "Box": (spaces.Box(np.array([2, -3]), np.array([5, -1]), dtype=np.int32), [4, -3]),
}
QUICK = {
    rlnb.PPO: {"n_steps": 16, "batch_size": 64, "learning_rate": 0.01, "hidden": ()},
    rlnb.DQN: {"learning_starts": 100, "learning_rate": 0.02, "hidden": (), "epsilon": 1.0},
}
BY_PART = [True, True, False], [True, True], [True, True, False, True]  # the best 1 and 7 are out


def by_part(action):
    return action[0] != 1 and action[2] != 7


def test_the_distribution_by_hand():
    logits = tf.math.log([[1.0, 3.0, 1.0, 1.0, 2.0]])
    policy = MultiCategorical(logits, [2, 3])
    np.testing.assert_allclose(policy.probabilities(), [[0.25, 0.75, 0.25, 0.25, 0.5]], 1e-6)
    assert policy.log_prob(tf.constant([[1, 2]], tf.int64)).numpy() == pytest.approx(np.log(0.375))
    first = -0.25 * np.log(0.25) - 0.75 * np.log(0.75)
    assert policy.entropy().numpy() == pytest.approx(first + 1.5 * np.log(2))
    assert policy.mode().numpy().tolist() == [[1, 2]]

    # A part that allows nothing may take any of its own values, but never the padding.
    mask = np.tile([False, False, True, True, False], (2000, 1))
    drawn = MultiCategorical(tf.tile(logits, [2000, 1]), [2, 3], mask).sample(Random(0)).numpy()
    assert (set(drawn[:, 0]), set(drawn[:, 1])) == ({0, 1}, {0, 1})
    assert drawn.mean(0) == pytest.approx([0.75, 0.5], abs=0.04)


@pytest.mark.parametrize("name", SPACES)
def test_combinations_are_numbered_with_the_last_part_fastest(name):
    actions = Actions(space := SPACES[name][0], in_parts=False)
    numbers = np.arange(actions.view.n)
    values = actions.values(numbers)
    ranges = (range(a, a + n) for a, n in zip(actions.starts, actions.counts, strict=True))
    assert [tuple(x.flat) for x in values] == list(itertools.product(*ranges))
    assert all(space.contains(x.astype(space.dtype)) for x in values)
    assert [actions.scored(x) for x in values] == numbers[:, None].tolist()
    np.testing.assert_array_equal(to_env_action(actions, tf.constant(numbers)), values)


@pytest.mark.quick_cases("MultiDiscrete-DQN")
@pytest.mark.parametrize("cls", QUICK)
@pytest.mark.parametrize("name", SPACES)
def test_it_learns_the_best_action_and_keeps_it(cls, name, tmp_path):
    space, best = SPACES[name]
    agent = train(cls(env := lambda: Dials(space, best), seed=0, **QUICK[cls]), 3000)
    agent.save(tmp_path / "agent")
    action, _ = rlnb.load(tmp_path / "agent", env=env).predict([1.0])
    assert (action.tolist(), action.dtype, agent.action_space) == (best, space.dtype, space)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.A2C, rlnb.REINFORCE, rlnb.Imitation, rlnb.A3C, rlnb.GA3C])
def test_the_other_policy_gradient_agents(cls):
    settings = {"learning_rate": 0.03, "hidden": ()} | ({"n_workers": 2} if cls.loop_class else {})
    env = functools.partial(Dials, DIALS, [0, 1, 8], BY_PART, lambda a: a[0] != 1 and a[2] != 7)
    with cls(env, seed=0, **settings) as agent:
        result = train(agent, 1500).evaluate(2)
    assert result.mean == 3
    assert cls is not rlnb.Imitation or result.accuracy == 1


def test_a_table_has_an_entry_for_each_combination():
    env = gym.wrappers.TransformObservation(Dials(DIALS, [1, 0, 7]), int_, spaces.Discrete(1))
    agent = train(rlnb.QLearning(env, seed=0, epsilon=1.0, learning_rate=1.0), 400)
    table = agent.table.reshape(3, 2, 4)
    assert (table[2, 0, 2], table[0, 1, 0], table[2, 1, 2]) == (3, 0, 2)


def int_(_):
    return 0


@pytest.mark.quick_cases("tuple-PPO")
@pytest.mark.parametrize("cls", QUICK)
@pytest.mark.parametrize("form", ["tuple", "flat", "joint", "vector"])
def test_no_forbidden_action_is_taken(cls, form):
    mask, allowed = np.concatenate(BY_PART) if form == "flat" else BY_PART, by_part
    if form == "joint":  # only that one combination is out
        mask, allowed = np.ones((3, 2, 4), bool), lambda action: action.tolist() != [1, 0, 7]
        mask[2, 0, 2] = False
    env = functools.partial(Dials, DIALS, [1, 0, 7], mask, allowed)
    env = gym.vector.SyncVectorEnv([env] * 8) if form == "vector" else env
    agent = train(cls(env, seed=0, **QUICK[cls]), 2000)
    assert agent.evaluate(2).mean == (2 if form == "joint" else 1)
    assert agent.evaluate(40, epsilon=1).mean < 2
    actions, _ = agent.predict(np.ones((30, 1)), deterministic=False, action_mask=mask)
    assert all(map(allowed, actions))


class TensorDials(rlnb.TensorEnv):
    observation_space, action_space = spaces.Box(-1, 1, (1,)), DIALS

    def reset(self, n, random):
        return tf.ones([n, 1])

    def step(self, state, action, random):
        reward = tf.reduce_sum(tf.cast(action == [1, 0, 7], tf.float32), axis=1)
        return state, reward, reward >= 0

    def info(self, state):
        return {"action_mask": state * np.concatenate(BY_PART)}


@pytest.mark.thorough
@pytest.mark.parametrize("cls", QUICK)
def test_the_compiled_loop_with_a_window_of_actions(cls):
    agent = train(cls(TensorDials(), seed=0, history_sizes=(1, 2, 0), **QUICK[cls]), 2000)
    assert (agent.loop, agent.history.episodes.reward.max()) == ("compiled", 1)
    assert agent.evaluate().mean == 1


@pytest.mark.thorough
def test_a_wide_range_is_learned_as_a_number_and_rounded():
    class Order(Dials):
        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, -abs(int(action[0]) - 700) / 100, *rest

    env = Order(spaces.Box(0, 1000, (1,), np.uint16), [700])
    action, _ = train(rlnb.PPO(env, seed=0, n_envs=8, **QUICK[rlnb.PPO]), 8000).predict([1.0])
    assert action.dtype == np.uint16
    assert int(action[0]) == pytest.approx(700, abs=40)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", QUICK)
def test_step_and_watch_show_the_environments_own_values(cls):
    only = [False, False, True], [True, False], [False, False, True, False]
    agent = cls(lambda: Dials(DIALS, [1, 0, 7], only), seed=0, **QUICK[cls])
    assert ">[1, 0, 7]<" in agent.step()._repr_html_()
    playback = agent.watch()
    assert playback.actions.tolist() == [[1, 0, 7]]
    shown = {rlnb.PPO: ('"a[2] = 7"', "[[2.0,3.0,7.0]]"), rlnb.DQN: ('"[1, 0, 7]"', "[[18.0]]")}
    assert shown[cls][0] in playback._repr_html_()
    assert f'"scored":{shown[cls][1]}' in playback._repr_html_()


def test_what_does_not_fit_is_refused_with_the_mend():
    with pytest.raises(ValueError, match=r"1,048,576 combinations.*Use PPO"):
        rlnb.DQN(Dials(spaces.MultiBinary(20), 0))
    with pytest.raises(ValueError, match="9 values of the parts, or for each combination"):
        rlnb.PPO(Dials(DIALS, 0, [True] * 3))
    with pytest.raises(ValueError, match="TransformAction"):
        rlnb.PPO(Dials(spaces.Dict(a=DIALS), 0))
    agent = rlnb.PPO(Dials(spaces.Box(0, 3, (1,), int), 0))
    with pytest.raises(ValueError, match="was built for"):
        agent.evaluate(env=Dials(spaces.Box(1, 4, (1,), int), 0))
    assert rlnb.check(Dials(DIALS, 0, BY_PART, by_part)).idea is None
