"""The task's parameters as settings. Most tasks here pay one, so a reward shows its value."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import SMALL, TensorCounting, assert_identical, small_dqn, train

import rlnb
from rlnb.adapters.task import Task
from rlnb.training.task_settings import TaskSettings


@dataclasses.dataclass
class Config:
    level: int = 1


class Paying(gym.Env):
    """Each episode is one step. It has CartPole's spaces, and so shares its programs."""

    observation_space = gym.make("CartPole-v1").observation_space
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sold = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.sold += 1
        return np.zeros(4, np.float32), self.pay(), True, False, {}


class Shop(Paying):
    def __init__(self, price=1.0, cfg=None):
        self.price = price
        self.cfg = cfg or Config()

    def pay(self):
        return self.price * self.cfg.level


class Tipping(gym.RewardWrapper):
    def __init__(self, env, tip=0.0):
        super().__init__(env)
        self.tip = tip

    def reward(self, reward):
        return reward + self.tip


def paid(agent, steps=8):
    """The rewards of some more steps of training, from all the copies."""
    before = agent.history.count_episodes()
    train(agent, steps)
    return set(agent.history.episodes["reward"][before:])


def pay_of(env, **settings):
    """What a new copy of the task pays with these settings. No agent is needed for that."""
    copy = TaskSettings(Task(env)).for_a_new_agent(settings).single()
    copy.reset(seed=0)
    return copy.step(copy.action_space.sample())[1]


def changes(agent):
    return agent.history.changes.to_numpy().tolist()


gym.register("Shop-v0", Shop)
SOURCES = {
    "object": Shop,
    "wrapped": lambda: Tipping(gym.wrappers.TimeLimit(Shop(), 5)),
    "function": lambda: Shop,
    "id": lambda: "Shop-v0",
    "vector": lambda: gym.vector.SyncVectorEnv([Shop] * 2, autoreset_mode="SameStep"),
    "processes": lambda: gym.vector.AsyncVectorEnv(
        [Shop] * 2, autoreset_mode="SameStep", context="fork"
    ),
}


@pytest.mark.quick_cases("object", "id")
@pytest.mark.parametrize("source", SOURCES)
def test_a_change_reaches_every_copy_and_is_kept_and_undone(source, tmp_path):
    agent = small_dqn(SOURCES[source](), n_envs=2, env__price=2)
    assert paid(agent) == {2}
    agent.set(env__price=3, env__cfg__level=10)
    assert paid(agent) == {30}
    assert agent.evaluate(3).mean == 30
    assert changes(agent) == [[8, "env__cfg__level", 1, 10], [8, "env__price", 2, 3]]

    fork = agent.fork(env__price=4)
    assert (paid(fork), fork.evaluate(1).mean, paid(agent)) == ({40}, 40, {30})

    agent.save(tmp_path / "agent.rlnb")
    loaded = rlnb.load(tmp_path / "agent.rlnb", env=SOURCES[source]())
    assert (paid(loaded), loaded.config.env__price) == ({30}, 3)

    if source != "processes":
        past = agent.rewind(8)
        assert (paid(past), past.evaluate(1).mean) == ({2}, 2)
        assert "env__cfg__level" not in past.config.to_dict()
        assert paid(agent.rewind(16)) == {30}


def test_a_schedule_is_a_curriculum_however_the_calls_are_split(tmp_path):
    def make():
        return small_dqn(Shop(), env__price=rlnb.linear(0, 10, 40), env__cfg__level=lambda _: 1.4)

    whole = train(make(), 48)
    # The price is set before each iteration of 4 steps. The level is whole, and stays so.
    assert list(whole.history.episodes["reward"][::4]) == [*range(11), 10]
    train(make(), 20).save(tmp_path / "half.rlnb")
    resumed = rlnb.load(tmp_path / "half.rlnb", env=Shop())
    assert resumed.evaluate(1).mean == 5
    assert list(train(resumed, 28).history.episodes["reward"][::4]) == [*range(11), 10]
    assert_identical(whole.rewind(24), train(make(), 24))
    assert changes(whole) == []


def test_the_values_are_the_agents_own_though_the_object_is_shared():
    options = Config()
    env = Shop(cfg=options)
    dear = small_dqn(env, env__price=3, env__cfg__level=2, eval_env=Shop(cfg=options))
    assert (env.price, env.cfg.level, options.level) == (3, 2, 1)
    plain = small_dqn(env)
    assert (paid(plain), paid(dear), paid(plain), paid(dear)) == ({1}, {6}, {1}, {6})
    assert [agent.evaluate(1).mean for agent in (dear, plain, plain.fork())] == [1, 1, 1]
    assert changes(plain) == changes(dear) == []


def test_the_same_object_as_eval_env_keeps_its_own_values():
    env = Shop()
    agent = small_dqn(env, eval_env=env, eval_every=4, eval_episodes=1, env__price=3)
    assert paid(agent) == {3}
    assert list(agent.history.evaluations["reward"]) == [1, 1]


def test_an_assignment_by_hand_is_a_change_too_and_a_setting_follows_it():
    env = Shop()
    agent = train(small_dqn(env, n_envs=2, env__price=2), 8)
    env.price = 5.0
    env.cfg.level = 3
    assert paid(agent) == {15}
    assert agent.config.env__price == 5
    assert sorted(changes(agent)) == [[8, "env__cfg__level", 1, 3], [8, "env__price", 2, 5]]


def test_a_new_task_comes_with_its_own_values(tmp_path):
    agent = train(small_dqn(Shop(), env__price=3), 8)
    agent.save(tmp_path / "agent.rlnb")
    assert paid(rlnb.load(tmp_path / "agent.rlnb", env=Margin(price=9.0))) == {8}
    agent.set_env(Shop(price=7.0))
    assert paid(agent) == {7}
    assert paid(agent.rewind(4)) == {3}


def test_the_best_agent_has_the_values_of_its_time():
    agent = train(small_dqn(Shop(), eval_env=Shop(), eval_every=8, eval_episodes=1), 8)
    agent.set(env__price=3)
    assert paid(agent.best()) == {1}


def test_scores_on_other_values_are_not_ranked_together():
    agents = [small_dqn("Shop-v0", env__price=price) for price in (2.0, 3.0)]
    with pytest.raises(ValueError, match=r"price is 2 in one and 3 in the other"):
        rlnb.compare(agents)
    made_so = small_dqn(Shop(price=2.0), env__price=2.0).evaluate(1).task
    assert not made_so.differences(small_dqn(Shop(), env__price=2.0).evaluate(1).task)


def test_a_wrappers_parameter_is_a_setting_and_is_not_taken_as_learned(tmp_path):
    agent = train(small_dqn(Tipping(Shop()), eval_env=Tipping(Shop())), 8)
    agent.set(env__tip=0.5)
    assert (paid(agent), agent.evaluate(1).mean) == ({1.5}, 1)
    assert paid(agent.fork(env__tip=0.25)) == {1.25}


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["A3C", "GA3C"])
def test_a_change_reaches_workers_and_their_processes(name):
    class Own(gym.Env):  # a process gets it by value, and need not import this file
        observation_space = spaces.Box(0, 1, (1,))
        action_space = spaces.Discrete(2)
        price = 1.0

        def reset(self, *, seed=None, options=None):
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), self.price, True, False, {}

    def change(agent):
        if agent.steps < 600:
            agent.set(env__price=3)

    settings = {"hidden": (8,), "n_workers": 2, "env__price": 2, "callback_every": 300}
    with getattr(rlnb, name)(Own(), seed=0, **settings) as agent:
        rewards = train(agent, 900, callback=change).history.episodes["reward"]
        assert (set(rewards[:250]), set(rewards[-250:])) == ({2}, {3})


# ---- Tensor tasks ----


def test_a_tensor_task_takes_values_and_is_itself_left_as_it_is():
    env = TensorCounting(length=1)
    agent = small_dqn(env, env__scale=2)
    other = small_dqn(env)
    assert (paid(agent), paid(other)) == ({2}, {1})
    programs = dict(other._run.learner.programs)
    other.set(env__scale=5)
    assert (paid(other), other._run.learner.programs) == ({5}, programs)
    agent.set(env__scale=3)
    assert (paid(agent), agent.evaluate(1).mean, env.scale) == ({3}, 3, 1)
    env.length = 2  # which pays 1 + 2
    assert paid(agent) == {9}
    assert paid(agent.rewind(4)) == {2}


@pytest.mark.thorough
def test_cartpoles_twin_and_original_both_take_what_follows_from_a_mass():
    agent = small_dqn("CartPole-v1")
    fork = agent.fork(env__masspole=0.5)
    for env in fork._run.task.tensor_env, fork._run.task.single().unwrapped:
        assert (env.masspole, env.total_mass, env.polemass_length) == (0.5, 1.5, 0.25)
    assert agent._run.task.tensor_env.total_mass == 1.1
    with pytest.raises(ValueError, match=r"twin lacks it\. Give the agent gymnasium\.make"):
        agent.set(env__sutton_barto_reward=True)


# ---- What the constructor works out ----


class Margin(Paying):
    def __init__(self, price=2.0, cost=1.0):
        self.price = price
        self.cost = cost
        self.margin = price - cost

    def pay(self):
        return self.margin


class FixedCost(Margin):
    def __init__(self):
        super().__init__(cost=0.5)


class Renamed(Paying):
    def __init__(self, p=1.0, other=1.0):
        self.price = p
        self.double = 2 * p + other

    def pay(self):
        return self.price + self.double


class Local(Paying):
    def __init__(self):
        start = 2.0
        self.price = start
        self.double = 2 * start

    def pay(self):
        return self.double


def edited_by_hand():
    env = Margin()
    env.price = 5.0
    return env


class Unkept(Paying):
    def __init__(self, price=2.0):
        self.cents = 100 * price

    def pay(self):
        return self.cents


class OnTheClass(Paying):
    price = 2.0
    cfg = Config()

    def __init__(self):
        self.total = self.price * self.cfg.level

    def pay(self):
        return self.total


class Enclosed(Paying):
    def __init__(self, price=2.0):
        self.price = price
        self.pay = lambda: 2 * price


class Choosing(Paying):
    def __init__(self, hard=False):
        self.hard = hard
        self.pay = self.little if hard else self.much

    def little(self):
        return self.sold

    def much(self):
        return 9


class Battery:
    def __init__(self, capacity):
        self.capacity = capacity
        self.half = capacity / 2


class Pair(NamedTuple):
    a: float
    b: float


@dataclasses.dataclass(frozen=True)
class Frozen:
    rate: float = 1.0


class Nested(Paying):
    def __init__(self):
        self.battery = Battery(10)
        self.options = {"big box": 1.0}
        self.prices = np.array([1.0, 2.0], np.float32)
        self.pair = Pair(0.0, 0.0)
        self.frozen = Frozen()

    def pay(self):
        total = self.battery.half + self.options["big box"] + self.prices.sum() + self.pair.b
        return total * self.frozen.rate


class FromData(Paying):
    """It cannot be made again, as it does not keep its data."""

    def __init__(self, data, price=2.0, tax=0.5):
        self.mean = np.mean(data) * tax
        self.price, self.tax = price, tax

    def pay(self):
        return self.mean * self.price


@pytest.mark.parametrize(
    ("make", "settings", "pay"),
    [
        (lambda: Margin(cost=0.5), {"env__price": 5}, 4.5),
        (Margin, {"env__price": 5, "env__cost": 3}, 2),
        (FixedCost, {"env__price": 5}, 4.5),
        (FixedCost, {"env__cost": 2}, 0),
        (lambda: Renamed(4.0), {"env__price": 3}, 10),
        (Unkept, {"env__price": 3}, 300),
        (OnTheClass, {"env__price": 3, "env__cfg__level": 2}, 6),
        (Enclosed, {"env__price": 3}, 6),
        (Choosing, {"env__hard": True}, 1),
        (Nested, {"env__battery__capacity": 20}, 14),
        (Nested, {"env__options__big box": 11.0, "env__pair__b": 1.0}, 20),
        (Nested, {"env__prices": (0, 4), "env__frozen__rate": 2}, 20),
    ],
)
def test_what_follows_from_a_parameter_follows(make, settings, pay):
    env = make()
    as_made = pay_of(make())
    assert pay_of(env, **settings) == pay
    assert pay_of(make, **settings) == pay
    assert pay_of(env) == pay_of(make()) == as_made


def test_an_argument_of_gymnasiums_task_is_a_setting():
    task = TaskSettings(Task("FrozenLake-v1")).for_a_new_agent({"env__is_slippery": False})
    assert task.single().unwrapped.P == gym.make("FrozenLake-v1", is_slippery=False).unwrapped.P


def test_an_argument_is_not_masked_by_what_the_constructor_made_of_it():
    task = TaskSettings(Task("FrozenLake-v1")).for_a_new_agent({"env__map_name": "8x8"})
    assert (task.observation_space.n, task.single().unwrapped.desc.shape) == (64, (8, 8))


def test_a_tensor_tasks_constructor_is_run_again_too():
    task = TaskSettings(Task("rlnb/DeepSea-v0")).for_a_new_agent({"env__size": 8})
    assert (task.observation_space.n, task.time_limit) == (64, 8)
    with pytest.raises(ValueError, match="slip must be a number from 0 to 1"):
        TaskSettings(Task("rlnb/Cliff-v0")).for_a_new_agent({"env__slip": 3})


@pytest.mark.thorough
def test_a_tensor_task_in_gymnasiums_form_takes_values():
    assert pay_of(gym.make("rlnb/FourRooms-v0"), env__step_reward=-7) == -7


class Lazy(Paying):
    def __init__(self, price=2.0):
        self.price, self.table = price, None

    def pay(self):
        self.table = self.table or [self.price]
        return self.table[0]


class Overwriting(Shop):
    def reset(self, **keywords):
        self.price = 1.0
        return super().reset(**keywords)


class Drawn(Paying):
    def __init__(self, rate=2.0):
        self.rate = rate
        self.demand = np.random.default_rng().normal(rate, 1, 10)

    def pay(self):
        return self.demand[0]


class Picky(Shop):
    def pay(self):
        return [1, 2][self.cfg.level]


class Sized(Paying):
    def __init__(self, size=2):
        self.size = size
        self.action_space = spaces.Discrete(size)

    def pay(self):
        return self.size


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (
            Shop,
            {"env__prise": 2},
            r"mean env__price\? It has env__cfg__level, env__price\.",
        ),
        (Shop, {"env__cfg": 2}, "no parameter for env__cfg"),
        (Shop, {"env__price": "3"}, "env__price must be a number; got '3'"),
        (Shop, {"env__sold": 2}, "sets it by itself"),
        (Overwriting, {"env__price": 2}, "sets it by itself"),
        (lambda: FromData([2, 4]), {"env__tax": 1}, "read when the task is made, and not when"),
        (lambda: FromData([2, 4]), {"env__price": 4}, "Keep that as self.data"),
        (Drawn, {"env__rate": 5}, "read when the task is made, and not when"),
        (lambda: Unkept(3.0), {"env__price": 2}, "does not give the cents that the task has now"),
        (Local, {"env__price": 3}, "read when the task is made, and not when"),
        (edited_by_hand, {"env__price": 5}, "An assignment by hand may have left that behind"),
        (Lazy, {"env__price": 3}, "has worked something out from it already"),
        (Picky, {"env__cfg__level": 2}, "does not work with env__cfg__level=2.*IndexError"),
        (Picky, {"env__cfg__level": rlnb.linear(0, 2, 100)}, "does not work with"),
        (Sized, {"env__size": 3}, "changes the task's spaces"),
    ],
)
def test_what_would_not_take_effect_is_refused_and_changes_nothing(make, settings, message):
    agent = small_dqn(make())
    before = agent.config, agent.evaluate(1).mean
    with pytest.raises((TypeError, ValueError), match=message):
        agent.set(gamma=0.5, **settings)
    assert (agent.config, agent.evaluate(1).mean) == before
    assert changes(agent) == []


def test_an_agent_lists_its_tasks_parameters():
    agent = small_dqn(Shop(), env__price=3)
    assert agent.task_parameters == {"env__price": 3, "env__cfg__level": 1}
    with pytest.raises(AttributeError, match=r"has not been set\. See agent\.task_parameters"):
        agent.config.env__cfg__level  # noqa: B018


def test_an_object_meets_the_same_episodes_as_its_copies():
    class Dice(Paying):
        def pay(self):
            return self.np_random.random()

    agent = small_dqn(Dice())
    copies, one = (agent.evaluate(20, seed=1, env=env).rewards for env in (Dice, Dice()))
    assert list(copies) == list(one)
    assert len(set(one)) == 20


def test_a_new_agent_may_have_other_spaces():
    agent = rlnb.DQN(Sized(), env__size=3)
    assert agent.n_actions == 3


# ---- The applications ----


def test_a_population_has_a_group_for_each_value():
    env = Shop()
    members = rlnb.population(rlnb.DQN, env, 2, env__price=[1, 2], **SMALL)
    assert members.labels == ["env__price=1"] * 2 + ["env__price=2"] * 2
    results = members.evaluate(1)
    assert list(results.rewards) == [1, 1, 2, 2]
    assert "each group on its own task" in repr(results)
    members.set(env__cfg__level=3)
    assert list(members.evaluate(1).rewards) == [3, 3, 6, 6]
    assert (env.price, env.cfg.level) == (1, 1)


@pytest.mark.thorough
def test_a_batched_population_takes_values_and_schedules():
    members = rlnb.population(rlnb.QLearning, "rlnb/Cliff-v0", 16, env__slip=[0.0, 0.5])
    train(members, 200).set(env__slip=0.25)
    train(members, 200)
    assert members.loop == "batched"
    members.set(env__slip=rlnb.linear(0, 1, 20_000))
    train(members, 200)
    alone = train(rlnb.QLearning("rlnb/Cliff-v0", seed=15, env__slip=0.5), 200)
    train(alone.set(env__slip=0.25) or alone, 200).set(env__slip=rlnb.linear(0, 1, 20_000))
    assert_identical(members[31], train(alone, 200))


def on_threads(call, *arguments, **keywords):
    with ThreadPoolExecutor(1) as pool:
        keywords |= {"steps": 8, "executor": pool, "display": False, "eval_episodes": 1}
        return call(rlnb.DQN, *arguments, **keywords, **SMALL)


def test_a_sweep_varies_the_task(tmp_path):
    env, grid = Shop(), {"env__price": [1, 2]}
    swept = on_threads(rlnb.sweep, env, grid, seeds=1, env__cfg__level=3, path=tmp_path)
    assert list(swept.results["reward"]) == [3, 6]
    assert "each group on its own variant of the task" in repr(rlnb.load_sweep(tmp_path))
    assert (env.price, env.cfg.level) == (1, 1)
    held_out = on_threads(rlnb.sweep, env, grid, seeds=1, eval_env=Shop(7.0))
    assert list(held_out.results["reward"]) == [7, 7]
    with pytest.raises(TypeError, match="Did you mean env__price"):
        on_threads(rlnb.sweep, env, {"env__prise": [1, 2]})


@pytest.mark.thorough
def test_tuning_a_parameter_says_that_the_tasks_differ():
    space = {"env__price": [1.0, 2.0]}
    found = on_threads(rlnb.tune, Shop(), space, trials=4, seeds=1, fresh_seeds=1)
    assert (found.best, found.fresh_score) == ({"env__price": 2.0}, 2)
    assert "may only be the easiest task" in repr(found)


def test_the_dashboard_has_the_tasks_parameters_and_its_code_repeats_them():
    agent = small_dqn(Shop(), env__price=2.0)
    board = rlnb.dashboard(agent, threaded=False)
    assert (board.controls["env__price"].value, board.controls["env__cfg__level"].value) == (2, 1)
    board.run(8)
    board.controls["env__cfg__level"].value = "3"
    board.run(8)
    agent.set_env(Shop(5.0))
    agent.set(env__cfg__level=2)
    board.run(8)
    code = board.code()
    board.close()
    assert list(agent.history.episodes["reward"][::8]) == [2, 6, 10]
    names = {"env": Shop(), "next_env": Shop(5.0)}
    exec(code, names)
    assert_identical(names["agent"], agent)


class Telling(Shop):
    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"sales": self.price, "waste": 1.0}


TERMS = {"reward_terms": {"sales": 1.0, "waste": -1.0}}


@pytest.mark.thorough
def test_the_rewards_weights_work_in_each_application_too():
    members = rlnb.population(rlnb.DQN, Telling(), 1, reward__waste=[-2, -3], **TERMS, **SMALL)
    assert list(members.evaluate(1).rewards) == [-1, -2]

    grid = {"reward__waste": [-2, -3]}
    swept = on_threads(rlnb.sweep, Telling(), grid, seeds=1, env__price=5, **TERMS)
    assert list(swept.results["reward"]) == [3, 2]
    assert "beat the best" not in repr(swept)
    with pytest.raises(ValueError, match="Judge them by a number that no weight changes"):
        rlnb.compare(*members, env=Telling())
    assert list(rlnb.compare(*members, env=Telling(), maximize="sales").summary["mean"]) == [1, 1]
    with pytest.raises(TypeError, match="The weights are reward__sales, reward__waste"):
        on_threads(rlnb.sweep, Telling(), {"reward__wast": [1]}, **TERMS)
    with pytest.raises(ValueError, match="would only find the largest weight"):
        on_threads(rlnb.tune, Telling(), grid, **TERMS)

    agent = small_dqn(Telling(), **TERMS)
    board = rlnb.dashboard(agent, threaded=False)
    board.run(8)
    board.controls["reward__waste"].value = "-4"
    board.clear_memory()
    board.run(8)
    names = {"env": Telling()}
    exec(board.code(), names)
    board.close()
    assert list(agent.history.episodes["reward"][::8]) == [0, -3]
    assert_identical(names["agent"], agent)


class Bulk(Paying):
    """It keeps both of its arguments, but one under another name."""

    def __init__(self, n, price=1.0):
        self.size = n
        self.price = price
        self.total = n * price

    def pay(self):
        return self.price + self.total


class Forgets(Bulk):
    def __init__(self, sizes):
        self.price = 1.0
        self.total = sum(sizes) * self.price


class ForgetsAnOption(Bulk):
    def __init__(self, share=0.0):
        self.price = 1.0
        self.total = share * self.price


class DrawsFromIt(Bulk):
    def __init__(self, price=1.0, tip=0.0):
        self.price, self.tip = price, tip
        self.total = np.random.default_rng().normal(price, 1e-9)

    def pay(self):
        return super().pay() + self.tip


def test_an_argument_that_is_kept_under_another_name_is_found():
    assert pay_of(Bulk(10), env__price=2) == 2 + 10 * 2


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Forgets([4, 6]), "does not keep its argument sizes"),
        (ForgetsAnOption(10), "does not keep its argument share"),
        (DrawsFromIt(), "gives another total each time"),
    ],
)
def test_a_parameter_is_refused_if_what_follows_from_it_cannot_be_found(env, cause):
    with pytest.raises(ValueError, match=cause):
        pay_of(env, env__price=2)
    assert pay_of(env, env__price=1) == pytest.approx(env.pay())  # its own value changes nothing


def test_a_constructor_that_only_keeps_a_parameter_may_draw_at_random():
    assert pay_of(DrawsFromIt(), env__tip=5) == pytest.approx(7)


def test_setting_something_else_does_not_look_through_the_task(monkeypatch):
    env = Shop()
    agent = train(small_dqn(env), 8)
    env.price = 2.0
    with monkeypatch.context() as patch:
        patch.delattr("rlnb.adapters.tracking.contents")
        agent.set(gamma=0.5)
    assert paid(agent) == {2}
    assert changes(agent)[1:] == [[8, "env__price", 1, 2]]
