"""Episodes as data: what is recorded, the options of `reset`, and showing an episode again."""

import dataclasses
import pickle
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Anything, Counting, TensorCounting, as_shown, small_case, small_dqn, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.records.columns import cells
from rlnb.records.steps import Steps


class Stall(Counting):
    """Counts up from a start that is drawn, or given as an option, and sells 2 for a waste of 1."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_names = ("stock",)
    action_names = "wait", "$order$"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = (options or {}).get("start", int(self.np_random.integers(100)))
        self.length = (options or {}).get("length", 3)
        return np.array([self.start], np.float32), {}

    def step(self, action):
        observation, _, ended, cut, _ = super().step(action)
        info = {"sales": 2 * self.start, "waste": self.count}
        return observation + self.start, 2 * self.start - 0.5 * self.count, ended, cut, info

    def render(self):
        return np.full((8, 8, 3), self.start + self.count, np.uint8)


class Drawn(TensorCounting):
    """The same start by chance, as tensors."""

    def reset(self, n, random):
        return tf.cast(random.integers([n], 50), tf.int32) * 4

    def step(self, state, action, random):
        return state + 1, tf.cast(state, tf.float32), state % 4 == 2

    def info(self, state):
        return {"count": state % 4, "word": tf.where(state % 4 == 3, "über", "on")}

    def render(self, state):
        return np.full((8, 8, 3), state, np.uint8)


def vector(mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([Stall] * 3, autoreset_mode=mode)


def shades(playback):
    return [int(frame[0, 0, 0]) for frame in playback.frames]


def assert_recording_changes_nothing(agent, episodes=3, **keywords):
    plain = agent.evaluate(episodes, **keywords)
    result = agent.evaluate(episodes, record=True, **keywords)
    pd.testing.assert_frame_equal(result.episodes, plain.episodes, check_exact=True)
    rewards = result.steps.groupby("episode")["reward"]
    np.testing.assert_allclose(rewards.sum(), plain.rewards, 1e-9)
    assert rewards.size().tolist() == plain.lengths.tolist()
    return result


@pytest.fixture(scope="module")
def agent():
    return small_dqn(Stall)


def test_the_steps_are_what_happened(agent):
    result = agent.evaluate(record=True, options=[{"start": 10, "length": 2}, {"start": 20}])
    steps = result.steps
    assert [*steps] == [
        *("episode", "step", "stock", "action", "action_name", "reward", "terminated"),
        *("truncated", "value", "q__wait", "q__$order$", "sales", "waste"),
    ]
    assert steps.episode.tolist() == [0, 0, 1, 1, 1]
    assert steps.step.tolist() == [0, 1, 0, 1, 2]
    assert steps.stock.tolist() == [10, 11, 20, 21, 22]
    assert steps.reward.tolist() == [19.5, 19, 39.5, 39, 38.5]
    assert steps.waste.tolist() == [1, 2, 1, 2, 3]
    assert steps.terminated.tolist() == [False, True, False, False, True]
    q = agent.q_values(steps[["stock"]].to_numpy())
    np.testing.assert_allclose(steps[["q__wait", "q__$order$"]], q, 1e-5)
    assert steps.action_name.tolist() == [Stall.action_names[a] for a in q.argmax(1)]
    expected = {"episode": [0, 1], "start": [10, 20], "options__length": [2, np.nan]}
    expected |= {"reward": [38.5, 117], "length": [2, 3]}
    pd.testing.assert_frame_equal(result.episodes, pd.DataFrame(expected))


@pytest.mark.parametrize("env", [Stall, Drawn(), *map(vector, AutoresetMode)])
def test_recording_changes_nothing_and_a_replay_is_that_very_episode(agent, env):
    result = assert_recording_changes_nothing(agent, 17, env=env, epsilon=0.5)
    steps = result.steps
    assert steps["count" if isinstance(env, Drawn) else "waste"].tolist() == [1, 2, 3] * 17
    for episode in 1, 16:
        playback, own = result.watch(episode), steps[steps.episode == episode]
        assert shades(playback) == own.iloc[:, 2].tolist()
        assert playback.actions.tolist() == own.action.tolist()
        assert playback.reward == result.rewards[episode]
        assert "data:image/gif" in playback._repr_html_()
    if isinstance(env, Drawn):
        assert steps.word[:3].tolist() == ["on", "on", "über"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["SAC", "PPO", "QRDQN", "QLearning", "Imitation", "GRPO", "A3C"])
def test_any_agent_is_recorded(name):
    env, settings = small_case(name)
    with getattr(rlnb, name)(env, seed=0, **settings) as agent:
        result = assert_recording_changes_nothing(agent, deterministic=False)
        assert result.plot()._repr_png_()
        assert result.watch()._repr_html_()


@pytest.mark.thorough
@pytest.mark.parametrize("settings", [{"recurrent": 3}, {"history_sizes": (3, 1, 1)}])
def test_values_are_those_of_an_agent_with_a_memory(settings):
    agent = rlnb.A2C(TensorCounting(length=4), seed=0, hidden=4, **settings)
    steps, state, reward = assert_recording_changes_nothing(agent).steps, None, 0
    for t in range(4):
        chances = agent.action_probabilities([t], state, reward=reward)
        np.testing.assert_allclose(steps.filter(like="probability").iloc[t], chances, 1e-4)
        _, state = agent.predict([t], state, reward=reward)
        reward = t + 1


@pytest.mark.thorough
def test_a_forbidden_action_has_no_q():
    class Masked(Counting):
        def action_masks(self):
            return [self.count == 1, self.count != 1]

    steps = assert_recording_changes_nothing(small_dqn(Masked), epsilon=0.5).steps[:3]
    assert steps.action.tolist() == [1, 0, 1]
    assert np.isneginf(steps.q__0).tolist() == [True, False, True]


def test_a_rule_is_recorded_without_the_agents_values(agent):
    result = assert_recording_changes_nothing(agent, policy=lambda x: int(x[0]) % 2)
    assert result.steps.action.tolist() == (result.steps.stock % 2).tolist()
    with pytest.raises(ValueError, match="no values"):
        result.value_drops()


def test_without_record_there_are_episodes_and_no_steps(agent):
    result = agent.evaluate(4)
    assert result.episodes.reward.tolist() == result.rewards.tolist()
    assert result.worst(2).reward.tolist() == sorted(result.rewards)[:2]
    for ask in lambda: result.steps, result.plot, result.watch, result.value_drops:
        with pytest.raises(ValueError, match=r"record=True"):
            ask()


def test_any_info_becomes_columns(agent):
    class Chatty(Stall):
        def reset(self, **keywords):
            vars(self).setdefault("info", {}).clear()  # the dict of the last step
            return super().reset(**keywords)

        def step(self, action):
            *rest, _ = super().step(action)
            self.info.update(reward=7, stock="low", value=1, frame=np.ones((64, 64)))
            if self.count == 3:
                self.info.update(late=True, sold={"milk": [1, 2]})
            return *rest, self.info

    steps = agent.evaluate(1, env=Chatty, record=True).steps
    assert steps[steps.late].step.tolist() == [2]
    assert steps.iloc[2, 11:].to_dict() == {
        **{"info__reward": 7, "info__stock": "low", "info__value": 1},
        **{"frame_mean": 1, "frame_min": 1, "frame_max": 1},
        **{"late": True, "sold__milk_0": 1, "sold__milk_1": 2},
    }


def test_a_cell_is_small_whatever_it_is_given():
    order = dataclasses.make_dataclass("Order", ["size"])(3)
    loop = {}
    loop["a"] = loop
    given = {
        "order": order,
        "tags": ["a", "b"],
        "none": [],
        "big": ["a"] * 99,
        "loop": loop,
        1: None,
    }
    assert dict(cells(given)) == {
        **{"order__size": 3, "tags": ("a", "b"), "none": (), "big": "<list>"},
        **{"loop__a__a__a": "<dict>", "1": None},
    }


def recorded(env):
    action = env.action_space.sample()
    result = rlnb.compare(lambda _: action, env=env, episodes=1, record=True)
    return result.evaluations["<lambda>"][0]


def observation_columns(env):
    columns = [*recorded(env).steps]
    return columns[2 : next(i for i, x in enumerate(columns) if x.startswith("action"))]


def test_the_observations_parts_are_named():
    parts = [("step", spaces.Discrete(3)), ("place", spaces.Box(0, 1, (2,)))]
    parts += [("view", spaces.Box(0, 255, (32, 32, 3), np.uint8))]
    assert observation_columns(Anything(spaces.Dict(parts))) == [
        *("observation__step", "place_0", "place_1", "view_mean", "view_min", "view_max")
    ]
    pole = gym.make("CartPole-v1")
    assert observation_columns(pole) == ["position", "velocity", "angle", "angular_velocity"]
    assert observation_columns(gym.wrappers.TimeAwareObservation(pole))[4] == "observation_4"
    misnamed = Stall()
    misnamed.observation_names = "a", "b"
    with pytest.warns(UserWarning, match="must be 1 different names"):
        assert observation_columns(misnamed) == ["observation"]


def test_a_long_observation_and_many_actions_are_drawn():
    result = recorded(Anything(spaces.Box(0, 1, (30,)), spaces.Box(-1, 1, (2,))))
    observation, action, _ = result.plot().axes
    assert observation.images[0].get_array().shape == (30, 5)
    assert as_shown(*action.get_legend().texts) == ["action_0", "action_1"]


def test_the_terms_add_up_to_the_reward():
    agent = small_dqn(Stall, reward_terms={"sales": 1.0, "waste": -0.5})
    result = assert_recording_changes_nothing(agent, 2, options=[{"start": 1}, {"start": 2}])
    steps = result.steps
    assert (steps.reward__sales + steps.reward__waste).tolist() == steps.reward.tolist()
    assert result.episodes.reward__sales.tolist() == [6, 12]
    assert result.episodes.reward__waste.tolist() == [-3, -3]
    panel = agent.watch(options={"start": 1}).plot_steps().axes[2]
    assert as_shown(*panel.get_legend().texts) == ["reward", "sales", "waste"]
    assert panel.lines[2].get_ydata().tolist() == [-0.5, -1, -1.5]


@pytest.mark.parametrize("env", [Stall, Stall(), vector()])
def test_each_option_plays_one_episode(agent, env):
    options = pd.DataFrame({"start": range(17)})
    result = agent.evaluate(env=env, options=options, record=True)
    assert result.rewards.tolist() == [6 * start - 3 for start in range(17)]
    assert result.steps.stock[::3].tolist() == [*range(17)]
    assert shades(result.watch(15)) == [15, 16, 17]
    assert shades(agent.watch(env=env, options={"start": 7})) == [7, 8, 9]
    assert agent.evaluate(2, env=env, options={"start": 1}).rewards.tolist() == [3, 3]


def test_a_vector_environments_other_members_may_play_on(agent):
    env = SyncVectorEnv([lambda: Counting(2), lambda: Counting(5)])
    assert agent.evaluate(env=env, options=[{}, {}], record=True).steps.step.tolist() == [0, 1] * 2


def test_a_twin_takes_the_options_of_gymnasiums_original():
    steps = small_dqn().evaluate(options=[{"low": 0.1, "high": 0.1}], record=True).steps
    assert steps.angle[0] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": [{"start": 1}], "env": TensorCounting()}, "takes no options"),
        ({"options": [{"start": 1}], "env": Counting}, r"never read the options \['start'\]"),
        ({"options": [{"start": 1, "strat": 1}]}, r"never read the options \['strat'\]"),
        ({"options": [{"start": 1}], "episodes": 2}, "1 options for 2 episodes"),
        ({"options": [{"start": 1}], "steps": 2}, "leave steps out"),
        ({"options": []}, "empty"),
        ({"options": [3]}, "must be a dict"),
    ],
)
def test_options_that_cannot_work_are_refused(agent, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        agent.evaluate(**keywords)


@pytest.mark.parametrize("read", [dict, lambda x: {**x}, lambda x: {} | x, lambda x: x.copy()])
def test_a_task_may_read_its_options_in_any_way(agent, read):
    class Copying(Stall):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options=options and read(options))

    assert agent.evaluate(env=Copying, options=[{"start": 1}]).mean == 3


def test_value_drops_by_hand():
    table = {"episode": [0, 0, 0, 1, 1], "step": [0, 1, 2, 0, 1], "value": [10, 8, 3, 4, 9.0]}
    table |= {"reward": [6, 1, 1, 0, 0], "terminated": [False, False, True, False, False]}
    drops = Steps(pd.DataFrame(table), [], [], [], [], []).value_drops(0.5)
    # 10 = 6 + 8/2 is as expected. 8 − (1 + 3/2) = 5.5, and 3 − 1 = 2. The last was cut off.
    assert drops[["episode", "step", "drop"]].to_numpy().tolist() == [[0, 1, 5.5], [0, 2, 2]]


def test_a_task_that_draws_nothing_is_shown_as_curves(tmp_path):
    playback = small_dqn(Counting()).watch()
    assert playback.frames == []
    assert "data:image/png" in playback._repr_html_()
    observation, _, reward, value, _ = playback.plot_steps().axes
    assert observation.lines[0].get_ydata().tolist() == [0, 1, 2]
    assert reward.lines[0].get_ydata().tolist() == [1, 2, 3]
    np.testing.assert_array_equal(value.lines[0].get_ydata(), playback.values)
    with pytest.raises(ValueError, match="draws nothing"):
        playback.save(tmp_path / "episode.gif")
    assert not [*tmp_path.iterdir()]


@pytest.mark.thorough
def test_an_episode_stays_what_it_was():
    agent = small_dqn(env := Stall())
    result = agent.evaluate(3, record=True)
    worst = result.steps[result.steps.episode == result.rewards.argmin()]
    train(agent, 40)
    assert shades(result.watch()) == worst.stock.tolist()
    assert pickle.loads(pickle.dumps(result)).watch().reward == result.rewards.min()
    with pytest.raises(ValueError, match="episode"):
        result.plot(3)
    env.__class__ = type("Dearer", (Stall,), {"step": lambda x, a: Counting.step(x, a)})
    with pytest.warns(UserWarning, match="did not go as it had gone"):
        assert result.watch().frames == []


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:.*global")
def test_a_task_that_draws_from_the_global_generator_is_replayed():
    class Global(Stall):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"start": random.randrange(100)})

    result = assert_recording_changes_nothing(small_dqn(Global))
    assert shades(result.watch(2)) == result.steps.stock[6:].tolist()


def test_a_planners_episodes_are_data_too():
    planner = rlnb.MCTS(Stall, seed=0, simulations=2)
    result = assert_recording_changes_nothing(planner, 2, options=[{"start": 1}, {"start": 5}])
    assert result.steps.sales.tolist() == [2, 2, 2, 10, 10, 10]
    assert shades(result.watch(1)) == [5, 6, 7]
    assert planner.evaluate(1, epsilon=1, record=True).steps.q__wait.isna().all()  # no search
    assert rlnb.MCTS(Counting, simulations=2).watch().steps.reward.tolist() == [1, 2, 3]
