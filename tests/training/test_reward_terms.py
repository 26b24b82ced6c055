"""The reward as a weighted sum of numbers in `info`, whose weights are settings."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Counting, TensorCounting, assert_identical, small_dqn, stored, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.task_identity import DifferentTasks

TERMS = {"sales": 1.0, "waste": -0.5}
thorough = pytest.mark.thorough


class Shop(Counting):
    """Sells 10, 20 and 30 in its three steps, and wastes 4 at the last. Its own reward is 1, 2, 3.

    With `TERMS` the rewards are 10, 20 and 28. What `reset` gives belongs to no step.
    """

    def reset(self, **keywords):
        return super().reset(**keywords)[0], {"sales": 1000.0}

    def step(self, action):
        *rest, _ = super().step(action)
        waste = {"waste": 4.0} if self.count == 3 else {}
        return *rest, {"sales": 10.0 * self.count, **waste}


class TensorShop(TensorCounting):
    def info(self, state):
        return {"sales": 10 * state, "waste": tf.where(state == 3, 4.0, 0.0)}


class Fork(gym.Env):
    """Two choices. The first leads on; the second sells 1 if cautious, or 3 and wastes 2."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        Fork.steps_taken += 1
        if self.place == 0:
            self.place = 1
            return 1, 0.0, False, False, {"sales": 1.0}
        return 0, 0.0, True, False, {"sales": 1.0 + 2 * action, "waste": 2.0 * action}

    steps_taken = 0


def shop(env=None, **settings):
    given = {"reward_terms": TERMS, "adapt_to_task": False} | settings
    return small_dqn(Shop() if env is None else env, **given)


# ---- The settings ----


def test_each_weight_is_a_setting_and_the_config_keeps_only_the_names():
    config = CommonSettings(reward_terms={"waste": -0.2, "sales": 1, "cost ($)": 3})
    assert config.reward_terms == ("cost ($)", "sales", "waste")
    assert config.replace(reward__waste=-1).reward_weights(0)["waste"] == -1
    assert config.replace(reward_terms=dict.fromkeys(config.reward_terms, 7)).reward__sales == 7
    assert CommonSettings(reward_terms=TERMS, reward__waste=2).reward__waste == 2
    assert CommonSettings(reward_terms=["sales"]).reward_weights(0) == {"sales": 1}
    assert CommonSettings().reward_weights(0) == {}
    scheduled = CommonSettings(reward_terms={"waste": rlnb.linear(0, -2, 100)})
    assert scheduled.reward_weights(25) == {"waste": -0.5}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward__wast": 1}, "no setting 'reward__wast'.*reward__sales, reward__waste"),
        ({"reward_terms": {}, "reward__waste": 1}, "made with reward_terms"),
        ({"reward_terms": {"waste": "high"}}, "reward__waste must be a number"),
        ({"reward_terms": {"waste": np.nan}}, "reward__waste must be a number"),
        ({"reward_terms": "waste"}, "reward_terms must be a dict"),
        ({"reward_terms": {"reward": 1}}, "cannot name 'reward'.*'task_reward'"),
        ({"reward_terms": {"wastage": 1}}, r"'wastage'.*\['sales', 'waste'\].*reset\(\)"),
        ({"eval_env": Counting()}, "'sales', which the info of Counting did not give"),
        ({"env": TensorCounting()}, "'sales'.*It gave nothing"),
    ],
)
def test_a_wrong_term_or_weight_is_refused_at_once(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        shop(**settings)


def test_a_subclass_may_have_terms_by_default():
    class Thrifty(CommonSettings):
        reward_terms = TERMS

    assert Thrifty().reward_weights(0) == TERMS
    assert Thrifty(reward__sales=3).reward_weights(0) == TERMS | {"sales": 3}


def test_a_wrong_change_is_refused_and_changes_nothing():
    agent = shop()
    with pytest.raises(TypeError, match="reward__sales, reward__waste"):
        agent.set(reward__sales=2, reward__wast=1)
    with pytest.raises(ValueError, match="Make a new agent"):
        agent.fork(reward_terms={"sales": 2})
    with pytest.raises(AttributeError, match=r"agent\.set"):
        agent.reward__sales = 2
    for call in agent.set_env, lambda env: agent.evaluate(env=env):
        with pytest.raises(ValueError, match="did not give"):
            call(Counting())
    assert agent.config.reward_weights(0) == TERMS


# ---- Who sees the weighted reward ----


@pytest.mark.parametrize(
    ("env", "loop"),
    [
        (Shop, "hosted"),
        pytest.param(TensorShop, "compiled", marks=thorough),
        pytest.param(TensorShop, "hosted", marks=thorough),
    ],
)
def test_training_evaluation_and_replay_follow_a_weight(env, loop):
    agent = train(shop(env(), loop=loop), 12)
    assert agent.history.episodes[["reward", "sales", "waste"]].values.tolist() == [[58, 60, 4]] * 4
    assert stored(agent).reward.tolist() == [10, 20, 28] * 4
    before = agent.evaluate(2)
    assert (before.mean, before.sales, before.waste) == (58, 60, 4)

    programs = dict(agent._run.learner.programs)
    agent.set(reward__waste=-5)
    assert stored(agent).reward.tolist() == [10, 20, 10] * 4
    assert agent.memory.get(1, td_steps=3, gamma=0.5).reward == 20 + 0.5 * 10
    assert train(agent, 12).history.episodes.reward.tolist() == [58] * 4 + [40] * 4
    assert programs.items() <= agent._run.learner.programs.items()
    assert agent.history.changes.values.tolist() == [[12, "reward__waste", -0.5, -5]]
    after = agent.evaluate(2)
    assert after.mean == 40
    assert after.task.differences(before.task) == [
        "reward__waste is -5.0 in one and -0.5 in the other"
    ]


@thorough
def test_watch_step_and_plot_show_it():
    agent = train(shop(TensorShop()), 24)
    assert agent.watch().reward == 58
    assert agent.step().rollout.reward[:, 0].tolist() == [10, 20, 28, 10]
    titles = [ax.get_title() or ax.get_title("left") for ax in agent.plot().axes]
    assert titles[1:3] == ["Sales per training episode", "Waste per training episode"]


@thorough
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_last_step_keeps_its_terms_under_each_autoreset_mode(mode):
    agent = train(shop(SyncVectorEnv([Shop] * 2, autoreset_mode=mode), n_envs=2), 24)
    assert set(agent.history.episodes.reward) == {58}
    assert stored(agent).reward[:12:2].tolist() == [10, 20, 28] * 2
    assert agent.evaluate(2).mean == 58


@thorough
@pytest.mark.parametrize("env", [Shop, TensorShop])
@pytest.mark.parametrize("name", ["PPO", "REINFORCE", "A3C", "GA3C"])
def test_agents_without_replay_learn_from_it(name, env):
    more = {"n_workers": 1} if "3C" in name else {"n_envs": 2}
    more |= {"n_steps": 6, "batch_size": 6} if name == "PPO" else {}
    terms = TERMS | {"task_reward": 2}
    limited = {"max_episode_steps": 5, "hidden": (8,), "seed": 0}
    with getattr(rlnb, name)(env(), reward_terms=terms, **limited, **more) as agent:
        episodes = train(agent, 60).history.episodes
        assert set(episodes.reward) == {58 + 2 * 6}
        assert set(episodes.task_reward) == {6}
        agent.set(reward__sales=0)
        assert train(agent, 120).history.episodes.reward.iloc[-1] == 10


@thorough
@pytest.mark.parametrize("env", [Shop, TensorShop])
def test_windows_and_clipping_apply_to_the_sum_in_acting_and_in_replay(env):
    agent = train(shop(env(), history_sizes=(1, 0, 1), clip_rewards=25), 12)
    assert agent.history.episodes.reward.tolist() == [58] * 4
    assert stored(agent).reward[:3].tolist() == [10, 20, 25]
    agent.set(reward__sales=2)
    assert stored(agent).next_observation["rewards"][:3, 0].tolist() == [20, 25, 25]
    acted_on = agent.collect().next_state["input_window"]["rewards"]
    assert acted_on[:3].ravel().tolist() == [0, 20, 25]


@thorough
@pytest.mark.parametrize("env", [Shop, TensorShop])
def test_a_weight_follows_a_schedule_alike_in_both_loops(env):
    agent = train(shop(env(), reward__sales=rlnb.linear(0, 1, 8), reward__waste=0), 12)
    # Each iteration of four steps has the weight of its start: 0, then 0.5, then 1.
    assert agent.history.episodes.reward.tolist() == [0, 25, 45, 60]
    assert stored(agent).reward.tolist() == [10, 20, 30] * 4


def test_a_term_that_is_nan_stops_training():
    class Spoilt(Shop):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, info | {"sales": np.nan}

    with pytest.raises(FloatingPointError, match="NaN or infinite reward"):
        train(shop(Spoilt()), 4)


@thorough
def test_a_batched_population_follows_a_weight():
    class Cells(TensorShop):
        observation_space = spaces.Discrete(4)

        def observe(self, state):
            return state

    group = rlnb.population(rlnb.DynaQ, Cells(), seeds=16, reward_terms=TERMS, n_envs=1)
    train(group, 6).set(reward__waste=-5)
    train(group, 6)
    assert not isinstance(group.members[5].holder, rlnb.Agent)
    assert group.members[5].history.episodes.reward.tolist() == [58, 58, 40, 40]


@thorough
def test_scores_under_other_weights_are_not_ranked_together():
    agent = train(shop(eval_every=12, eval_episodes=1), 24)
    assert agent.best().steps == 12
    other = agent.fork(reward__waste=-5)
    assert train(other, 24).best().steps == 36  # though it scores less than before
    for score in "evaluation", "training":
        with pytest.raises(DifferentTasks, match="reward__waste"):
            rlnb.compare([agent, other], score=score)

    # A term is counted without its weight, so its curves can be drawn together.
    by_waste = rlnb.compare({"mild": agent, "strict": other}, minimize="waste")
    assert len(by_waste.plot("waste").axes[0].lines) >= 2
    with pytest.raises(DifferentTasks, match="reward__waste"):
        by_waste.plot("reward")


@thorough
@pytest.mark.filterwarnings("ignore:Too few seeds")
def test_forks_checkpoints_and_rewinding_keep_the_weights(tmp_path):
    agent = train(shop(TensorShop(), prioritized=True), 40)
    agent.set(reward__waste=-5)
    halfway = train(agent, 20).fork()
    agent.save(tmp_path / "agent.rlnb")
    train(agent, 20)
    assert_identical(agent.rewind(60), halfway)
    assert agent.rewind(20).memory.reward_terms == TERMS
    assert_identical(train(rlnb.load(tmp_path / "agent.rlnb", env=TensorShop()), 20), agent)

    for given in {"reward__sales": 0}, {"reward_terms": {"sales": 0, "waste": -5}}:
        loaded = rlnb.load(tmp_path / "agent.rlnb", env=TensorShop(), **given)
        assert stored(loaded).reward[:3].tolist() == [0, 0, -20]
    with pytest.raises(ValueError, match="for other terms, make a new agent"):
        rlnb.load(tmp_path / "agent.rlnb", env=TensorShop(), reward_terms={"sales": 1})


# ---- Replay ----


def logged(**keywords):
    count = np.array([[0], [1], [2]], np.float32)
    steps = {"observation": count, "next_observation": count + 1, "action": [0, 1, 0]}
    steps |= {"reward": [1, 2, 3], "terminated": [0, 0, 1]}
    return rlnb.ReplayMemory.from_arrays(
        Shop.observation_space, Shop.action_space, **steps, **keywords
    )


def test_a_memory_on_its_own_keeps_the_terms_and_the_weights(tmp_path):
    info = {"sales": [10, 20, 30], "waste": [0, 0, 4], "other": "ignored"}
    logged(reward_terms=TERMS | {"task_reward": 0.1}, info=info, path=tmp_path / "a.h5").close()
    with rlnb.ReplayMemory.open(tmp_path / "a.h5") as memory:
        assert memory.reward_terms == TERMS | {"task_reward": 0.1}
        memory.add([0], 1, 50, [1], info={"waste": 2}, shaping=100)
        frame = memory.to_frame()
        assert frame.reward.tolist() == pytest.approx([20.2, 28.3, 104])
        assert frame.waste.tolist() == [0, 4, 2]
        with pytest.raises(ValueError, match="give them as info="):
            memory.add([1], 1, 0, [2])
    with pytest.raises(ValueError, match="names 'waste', and info has only"):
        logged(reward_terms=TERMS, info={"sales": [1, 2, 3]})
    with pytest.raises(ValueError, match="must be finite, and row 1"):
        logged(reward_terms={"sales": 1}, info={"sales": [1, np.nan, 3]})
    with pytest.raises(ValueError, match="make the memory with reward_terms"):
        logged(info=info)


def test_a_memory_that_lacks_the_terms_is_refused(tmp_path):
    plain = rlnb.ReplayMemory(Shop.observation_space, Shop.action_space, 500, path=tmp_path / "a")
    with pytest.raises(ValueError, match=r"only whole rewards, not the reward_terms \['sales'"):
        shop(memory=plain)
    plain.close()
    with pytest.raises(ValueError, match="only whole rewards"):
        shop(replay_path=tmp_path / "a")
    with pytest.raises(ValueError, match="the data has only whole rewards"):
        rlnb.CQL(logged(), reward_terms=TERMS)


@thorough
@pytest.mark.parametrize("where", ["tensors", "numpy", "disk"])
def test_what_an_update_adds_stays_and_priorities_start_again(where, tmp_path):
    class Shaped(rlnb.DQN):
        def update(self, rollout, random):
            return super().update(rollout._replace(reward=rollout.reward + 100), random)

    kept = {"numpy": {"memory": rlnb.ReplayMemory}, "disk": {"replay_path": tmp_path / "a.h5"}}
    agent = train(shop(cls=Shaped, prioritized=True, **kept.get(where, {})), 60)
    priorities = agent.memory.to_frame().priority
    agent.set(learning_rate=0.01)
    assert agent.memory.to_frame().priority.equals(priorities)
    assert priorities.nunique() > 1

    agent.set(reward__waste=-5)
    assert stored(agent).reward[:3].tolist() == [110, 120, 110]
    (level,) = set(agent.memory.to_frame().priority)
    assert level >= priorities.max()
    assert set(agent.memory.sample(600).position) == set(range(60))


EXACT = {-0.5: [[2.0, 2.0], [1.0, 2.0]], -2.0: [[1.5, 1.5], [1.0, -1.0]]}  # Q, with γ = 0.5


@thorough
@pytest.mark.parametrize("case", ["DQN", "two steps", "on disk", "QRDQN", "DynaQ"])
def test_learning_offline_finds_the_exact_values_of_a_new_reward(case, tmp_path):
    given = {"reward_terms": TERMS, "gamma": 0.5, "epsilon": 1.0, "seed": 0}
    if case == "DynaQ":
        agent = rlnb.DynaQ(Fork(), n_envs=1, **given)
    else:
        given |= {"two steps": {"td_steps": 2}, "on disk": {"replay_path": tmp_path / "a"}}.get(
            case, {}
        )
        given |= {"cls": rlnb.QRDQN} if case == "QRDQN" else {}
        agent = small_dqn(Fork(), learning_rate=0.01, adapt_to_task=False, **given)
    assert train(agent, 1200).predict(1)[0] == 1
    taken = Fork.steps_taken

    agent.set(reward__waste=-2, learning_rate=agent.config.learning_rate / 2)
    q = train(agent, 2400, offline=True).q_values([0, 1])
    assert Fork.steps_taken == taken
    assert q[1] == pytest.approx(EXACT[-2.0][1], abs=0.05)
    if case == "two steps":  # its two real rewards are those of random actions: 1 + 0.5 × 0
        assert q[0] == pytest.approx([1, 1], abs=0.25)
    else:
        assert q[0] == pytest.approx(EXACT[-2.0][0], abs=0.05)


@thorough
def test_cql_weighs_the_terms_of_its_data():
    data = train(small_dqn(Fork(), reward_terms=TERMS, epsilon=1.0, adapt_to_task=False), 200)
    given = {"gamma": 0.5, "cql_coef": 0, "hidden": (16,), "learning_rate": 0.01, "seed": 0}
    agent = train(rlnb.CQL(data.memory, reward_terms=TERMS, **given), 800)
    assert agent.q_values([0, 1]) == pytest.approx(np.array(EXACT[-0.5]), abs=0.05)
    agent.set(reward__waste=-2)
    assert train(agent, 800).q_values([0, 1]) == pytest.approx(np.array(EXACT[-2.0]), abs=0.05)
    assert agent.evaluate(1, env=Fork()).mean == 2
    assert data.memory.reward_terms == TERMS

    only_waste = rlnb.CQL(data.memory, reward_terms={"waste": 3}, **given)
    assert set(only_waste.replay.memory[:].reward) == {0, 6}


@thorough
@pytest.mark.parametrize("name", ["SAC", "TD3", "DDPG", "RND"])
def test_every_replay_keeps_the_terms(name):
    env = Shop()
    if name != "RND":
        env.action_space = spaces.Box(-1, 1, (1,))
    small = {"hidden": (8,), "learning_starts": 6, "batch_size": 4, "buffer_size": 100}
    agent = train(getattr(rlnb, name)(env, reward_terms=TERMS, seed=0, **small), 12)
    agent.set(reward__waste=-5)
    assert stored(agent).reward[:3].tolist() == [10, 20, 10]


# ---- Wrappers and vector environments ----


class Wasting(Shop):
    def __init__(self, waste):
        super().__init__()
        self.waste = waste

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"waste": self.waste}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_whole_number_from_one_environment_does_not_cut_anothers_term(mode):
    envs = SyncVectorEnv([lambda: Wasting(0), lambda: Wasting(0.5)], autoreset_mode=mode)
    assert sorted(shop(envs, n_envs=2).evaluate(2).rewards) == [60 - 0.5 * 3 * 0.5, 60]


class Doubling(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, 2 * reward, *rest


class Reporting(gym.Wrapper):
    """Gives the reward beneath it as the term "sales", and pays something else itself."""

    def step(self, action):
        observation, reward, *ends, info = self.env.step(action)
        return observation, 0.0, *ends, info | {"sales": reward}


@pytest.mark.parametrize(
    ("make", "wrapper"),
    [
        (lambda: gym.wrappers.ClipReward(Shop(), -100, 100), "ClipReward"),
        (lambda: Doubling(Shop()), "Doubling"),
        (lambda: SyncVectorEnv([lambda: Doubling(Shop())]), "Doubling"),
        (lambda: gym.wrappers.vector.NormalizeReward(SyncVectorEnv([Shop])), "NormalizeReward"),
    ],
)
def test_a_reward_wrapper_that_would_have_no_effect_is_refused(make, wrapper):
    with pytest.raises(ValueError, match=f"{wrapper} changes the reward.*no effect"):
        shop(make())


def test_a_reward_wrapper_is_kept_if_a_term_depends_on_it():
    own = shop(Doubling(Shop()), reward_terms={"task_reward": 1, "sales": 1})
    assert own.evaluate(1).mean == 12 + 60
    assert shop(Reporting(Doubling(Shop()))).evaluate(1).mean == 12 - 2


@thorough
def test_the_same_holds_for_environments_in_other_processes():
    def in_processes(*makers):
        return lambda: gym.vector.AsyncVectorEnv(makers)

    agent = shop(in_processes(lambda: Wasting(0), lambda: Wasting(0.5)), n_envs=2)
    assert sorted(agent.evaluate(2).rewards) == [60 - 0.5 * 3 * 0.5, 60]
    with pytest.raises(ValueError, match="Doubling changes the reward"):
        shop(in_processes(lambda: Doubling(Shop())))
