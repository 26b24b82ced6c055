"""Every copy of a user's environment is that same task, and shares nothing with it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils import EzPickle
from gymnasium.wrappers import NormalizeObservation, TransformReward
from helpers import Counting, small_dqn, stored, train

import rlnb
from rlnb.adapters.copying import dumps, size_of, true_copy


class Rebuilt(Counting, EzPickle):
    """As with Box2D and MuJoCo, Python would copy it from its constructor's arguments."""

    def __init__(self):
        Counting.__init__(self, 3)
        EzPickle.__init__(self)


def changed_afterwards():
    env = Rebuilt()
    env.length = 4
    return env


def closed_over():
    env = Counting(4)
    return TransformReward(env, lambda _: env.count)


def read_as_a_global():
    cell = {"__name__": "__main__", "Counting": Counting, "TransformReward": TransformReward}
    exec("inner = Counting(4); env = TransformReward(inner, lambda _: inner.count)", cell)
    return cell["env"]


@pytest.mark.filterwarnings("ignore:Too few seeds")
@pytest.mark.parametrize("make", [changed_afterwards, closed_over, read_as_a_global])
def test_every_copy_is_the_same_task(make):
    env = make()
    agent, steps = small_dqn(env, n_envs=2), env.unwrapped.total
    assert agent.evaluate(2).rewards.tolist() == [10, 10]
    assert set(train(agent.fork(), 40).history.episodes.reward) == {10}
    assert env.unwrapped.total == steps
    with ThreadPoolExecutor(1) as pool:
        settings = agent.config.to_dict()
        sweep = rlnb.sweep(rlnb.DQN, env, None, 1, 40, None, pool, display=False, **settings)
    assert sweep.results.reward.tolist() == [10]
    assert set(train(agent, 40).history.episodes.reward) == {10}


@pytest.mark.thorough
def test_workers_get_the_same_task():
    env = TransformReward(inner := changed_afterwards(), lambda _: inner.count)
    with train(rlnb.A3C(env, seed=0, n_workers=1, n_envs=1, hidden=4), 40) as agent:
        assert set(agent.history.episodes.reward) == {10}


@pytest.mark.thorough
@pytest.mark.parametrize("copy", [true_copy, lambda env: pickle.loads(dumps(env))])
def test_lunar_landers_gravity_is_copied(copy):
    def fall(env):
        env.reset(seed=0)
        return [env.step(0)[0].tolist() for _ in range(5)]

    env = gym.make("LunarLander-v3")
    usual = fall(env)
    env.unwrapped.gravity = -2.0
    assert fall(copy(env)) == fall(env) != usual


def test_a_cells_class_still_reads_its_globals_after_a_job_on_a_thread():
    cell = {"__name__": "__main__", "PAY": 1}
    exec("class Paying:\n    def pay(self): return PAY", cell)
    pickle.loads(dumps(cell["Paying"]()))
    cell["PAY"] = 2
    assert cell["Paying"]().pay() == 2


def test_the_size_of_a_copy_counts_views_and_frames_once():
    for numbers in np.zeros(10**6).reshape(1000, -1), pd.DataFrame(np.zeros((10**6, 1))):
        env = Counting()
        env.numbers = numbers
        assert size_of(env) == pytest.approx(8e6, rel=0.01)


def test_a_change_between_two_runs_reaches_every_copy():
    env = Counting(3)
    agent = train(small_dqn(env, n_envs=2), 24)
    env.length = 4
    assert set(train(agent, 48).history.episodes.reward.tail(8)) == {10}
    assert agent.evaluate(1).mean == 10


def test_where_no_true_copy_can_be_made_it_asks_for_a_function():
    class Forgetful(Counting):
        def __deepcopy__(self, memo):
            return Forgetful()

    class ReadsTheOriginal(gym.RewardWrapper):
        def reward(self, _):
            return inner.count

    inner = Counting()
    for env in Forgetful(5), ReadsTheOriginal(inner):
        with pytest.raises(TypeError, match="a function that builds one"):
            small_dqn(env).evaluate()


def from_a_cell(code):
    cell = {"__name__": "__main__", "gym": gym, "inner": Counting(4)}
    exec(code, cell)
    return cell["env"]


INDIRECTLY = {
    "eval": "return eval('inner.count')",
    "globals": "return globals()['inner'].count",
    "class body": "class Seen: count = inner.count\n        return Seen.count",
}


@pytest.mark.parametrize("way", INDIRECTLY)
def test_a_function_that_names_the_original_indirectly_gets_the_copy(way):
    wrap = "env = gym.wrappers.TransformReward(inner, pay)"
    env = from_a_cell(f"def pay(_):\n        {INDIRECTLY[way]}\n{wrap}")
    assert small_dqn(env).evaluate(2).rewards.tolist() == [10, 10]
    assert env.unwrapped.total == 0


@pytest.mark.parametrize("way", INDIRECTLY)
def test_a_method_that_reaches_the_original_indirectly_is_refused(way):
    method = f"    def reward(self, _):\n        {INDIRECTLY[way]}"
    env = from_a_cell(f"class Pay(gym.RewardWrapper):\n{method}\nenv = Pay(inner)")
    agent = small_dqn(env)
    for copying in agent.evaluate, agent.fork:
        with pytest.raises(TypeError, match=r"in a copy, .* reads count of the original"):
            copying()
    assert type(env.unwrapped) is Counting
    assert set(train(agent, 40).history.episodes.reward) == {10}  # which needs no copy
    assert small_dqn(Counting(), eval_env=env).fork().evaluate(1).mean == 10  # nor does this


def test_with_state_kept_on_the_class_there_is_one_copy_at_a_time():
    class Shared(Counting):
        seen = []  # noqa: RUF012

        def reset(self, **keywords):
            self.seen.clear()
            return super().reset(**keywords)

        def step(self, action):
            self.seen.append(action)
            observation, _, *rest = super().step(action)
            return observation, len(self.seen), *rest

    agent = train(small_dqn(Shared), 40)
    assert agent.evaluate(4).rewards.tolist() == [6] * 4
    assert set(train(agent, 40).history.episodes.reward) == {6}
    for more_copies in agent.fork, lambda: small_dqn(Shared, n_envs=2):
        with pytest.raises(ValueError, match="disturb each other"):
            more_copies()


def test_copies_that_draw_from_their_classs_space_do_not_disturb_each_other():
    class Sampling(Counting):
        observation_space = gym.spaces.Box(0, 1, (1,))

        def step(self, action):
            return self.observation_space.sample(), *super().step(action)[1:]

    for env in Sampling, Sampling():
        agent = small_dqn(env, n_envs=2)
        assert (agent._run.task.trial.sharing, agent._run.task.trial.seeding) == ("", "")


class Shown(gym.ObservationWrapper):
    """Keeps what the last agent to play it was shown."""

    seen = []  # noqa: RUF012

    def observation(self, observation):
        self.seen.append(float(observation[0]))
        return observation


@pytest.mark.quick_cases("object", "loaded")
@pytest.mark.parametrize("given", ["object", "function", "vector", "loaded", "forked"])
def test_evaluation_sees_observations_scaled_as_in_training(given, tmp_path):
    def make():
        return Shown(NormalizeObservation(Counting(4)))

    env = {"object": make(), "vector": gym.vector.SyncVectorEnv([make])}.get(given, make)
    agent = train(small_dqn(env), 400)
    trained_on = np.sort(stored(agent).next_observation[-4:, 0])
    agent.save(tmp_path / "agent")
    if given in ("loaded", "forked"):
        agent = rlnb.load(tmp_path / "agent", env=make) if given == "loaded" else agent.fork()
    Shown.seen.clear()
    agent.evaluate(1)
    assert Shown.seen[1:5] == pytest.approx(trained_on, abs=0.02)
    assert trained_on == pytest.approx((np.arange(1, 5) - 2) / 2**0.5, abs=0.02)


class Viewing(gym.Env):
    """It writes through one view of an array and reads through another. An episode pays 6."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self):
        self.state = np.array([[0.0, 0.0], [0.0, 1.0]], order="F")
        self.position, self.speed = self.state[0, 1:], self.state[1, ::-1]

    def reset(self, *, seed=None, options=None):
        self.state[0] = self.t = 0
        return 0, {}

    def step(self, action):
        self.position += self.speed[0]
        self.t += 1
        return 0, self.state[0, 1], self.t == 3, False, {}


@pytest.mark.parametrize("copied", [true_copy, lambda env: pickle.loads(dumps(env))])
def test_a_view_of_an_array_stays_a_view_of_the_copys_own(copied):
    duplicate = copied(original := Viewing())
    duplicate.reset()
    assert [duplicate.step(0)[1] for _ in range(3)] == [1, 2, 3]
    assert original.position == 0


def test_a_slice_of_a_large_array_is_copied_without_the_rest():
    env = Counting(3)
    env.row = np.zeros((1000, 1000))[0]
    assert true_copy(env).row.base is None
    assert len(dumps(env)) < 50_000


@pytest.mark.thorough
def test_copies_that_hold_views_follow_an_edit():
    agent = train(rlnb.QLearning(env := Viewing(), n_envs=2, seed=0), 12)
    env.state[1, 1] = 2
    train(agent, 12)
    assert agent.history.episodes.reward.tolist() == [6] * 4 + [12] * 4
    assert agent.evaluate(2).mean == 12
