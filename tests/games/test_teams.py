from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from helpers import assert_identical, train, weights
from pettingzoo import ParallelEnv

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf
from rlnb.envs.errors import BrokenContract
from rlnb.memory.rollout import Rollout

SMALL = {"hidden": (8,), "batch_size": 8, "buffer_size": 500, "learning_starts": 8, "seed": 0}
# For each agent: when it joins, when it leaves, and whether it is cut off then.
SHIFTS = {"early": (0, 1, False), "cut": (0, 2, True), "late": (2, 4, False), "all": (0, 4, True)}


class Shifts(ParallelEnv):
    """Agent number i sees 10 i + the time, and is paid that for the step that led there."""

    metadata: ClassVar = {"name": "shifts", "render_modes": ["rgb_array"]}
    render_mode = None

    def __init__(self, shifts=SHIFTS):
        self.shifts = shifts
        self.possible_agents = list(shifts)

    def observation_space(self, agent):
        return spaces.Discrete(50)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time = 0
        self.agents = self.at_work()
        return self.views(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        self.agents = self.at_work()
        everyone = list(dict.fromkeys([*actions, *self.agents]))
        left = {x: x not in self.agents for x in everyone}
        terminations = {x: left[x] and not self.shifts[x][2] for x in everyone}
        truncations = {x: left[x] and self.shifts[x][2] for x in everyone}
        observations, infos = self.views(everyone)
        return observations, {x: self.number(x) for x in everyone}, terminations, truncations, infos

    def at_work(self):
        return [x for x, (start, end, _) in self.shifts.items() if start <= self.time < end]

    def number(self, agent):
        return 10 * self.possible_agents.index(agent) + self.time

    def views(self, agents):
        return {x: self.number(x) for x in agents}, {x: {} for x in agents}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((8, 8, 3), self.time, np.uint8)


class Masked(Shifts):
    """Only one action is allowed, and none to an agent that leaves."""

    def __init__(self, in_info):
        super().__init__()
        self.in_info = in_info

    def observation_space(self, agent):
        seen = super().observation_space(agent)
        both = spaces.Dict(observation=seen, action_mask=spaces.MultiBinary(3))
        return seen if self.in_info else both

    def step(self, actions):
        assert actions == {x: self.number(x) % 3 for x in self.agents}
        return super().step(actions)

    def views(self, agents):
        observations, infos = super().views(agents)
        for x in agents:
            allowed = (np.arange(3) == self.number(x) % 3) & (x in self.agents)
            mask = {"action_mask": allowed.astype(np.int8)}
            if self.in_info:
                infos[x] = mask
            else:
                observations[x] = {"observation": observations[x]} | mask
        return observations, infos


class Doors(ParallelEnv):
    """Each agent sees which door is its own, gets 1 for taking it, and leaves at a wrong one."""

    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        return self.deal(), {}

    def deal(self):
        self.doors = {x: self.rng.integers(2) for x in self.agents}
        return self.doors

    def step(self, actions):
        self.time += 1
        wrong = {x: self.choice(actions[x]) != self.doors[x] for x in self.agents}
        late = dict.fromkeys(self.agents, self.time == 5)
        observations = self.deal()
        self.agents = [x for x in self.agents if not wrong[x] and not late[x]]
        return observations, {x: float(not wrong[x]) for x in wrong}, wrong, late, {}

    def choice(self, action):
        return action


class Levers(Doors):
    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def choice(self, action):
        assert action.shape == (1,)
        return int(action[0] > 0)


def steps_of(env, count):
    envs = Task(env).open(1)
    percept, rows = envs.reset(0), []
    for _ in range(count):
        allowed = np.ones((envs.n, 1)) if percept.action_mask is None else percept.action_mask
        outcome, after = envs.step(allowed.argmax(axis=1))
        rows.append((percept, outcome))
        percept = after
    return rows


def spoilt(change, shifts=SHIFTS):
    """`change(env, observations, rewards, terminations, truncations)` edits each step's results."""

    class Spoilt(Shifts):
        def step(self, actions):
            results = super().step(actions)
            change(self, *results[:4])
            return results

    return Spoilt(shifts)


@pytest.fixture(scope="module")
def twice_through():
    agent = rlnb.DQN(Shifts, **SMALL, train_freq=1, td_steps=1)
    train(agent, 18)  # 1 + 2 + 2 + 4 steps each time
    return agent


# ---- Credit ----


def test_a_row_gives_steps_only_while_its_agent_takes_part():
    rows = steps_of(Shifts, 10)
    valid = np.array([outcome.valid for _, outcome in rows])
    once = [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [1, 1, 1, 1, 0]]
    assert valid.T.tolist() == [row * 2 for row in once]
    firsts = [x.observation[x.episode_start & outcome.valid].tolist() for x, outcome in rows]
    assert firsts == [[0, 10, 30], [], [22], [], []] * 2
    assert not any(outcome.reward[~outcome.valid].any() for _, outcome in rows)


def test_replay_holds_each_agents_own_steps_and_ends(twice_through):
    columns = ["observation", "reward", "next_observation", "terminated", "truncated"]
    held = twice_through.replay.memory.to_frame()[columns].to_numpy(float).tolist()
    once = [
        [0, 1, 1, True, False],
        [10, 11, 11, False, False],
        [30, 31, 31, False, False],
        [11, 12, 12, False, True],
        [31, 32, 32, False, False],
        [22, 23, 23, False, False],
        [32, 33, 33, False, False],
        [23, 24, 24, True, False],
        [33, 34, 34, False, True],
    ]
    assert held == once * 2


def test_the_history_has_one_episode_for_each_stay(twice_through):
    episodes = twice_through.history.episodes
    assert twice_through.steps == 18
    assert episodes.reward.tolist() == [1, 11 + 12, 23 + 24, 31 + 32 + 33 + 34] * 2
    assert episodes.length.tolist() == [1, 2, 2, 4] * 2


def test_an_evaluation_scores_each_agents_episode(twice_through):
    assert twice_through.evaluate(8).rewards.tolist() == [1, 23, 47, 130] * 2


def test_an_agent_that_comes_back_starts_a_new_episode():
    class Lunch(Shifts):
        def at_work(self):
            return [x for x in super().at_work() if (x, self.time) != ("a", 1)]

    rows = steps_of(Lunch({"a": (0, 3, False), "b": (0, 3, False)}), 3)
    assert [outcome.valid[0] for _, outcome in rows] == [True, False, True]
    assert [outcome.terminated[0] for _, outcome in rows] == [True, False, True]
    assert rows[2][0].episode_start.tolist() == [True, False]


def test_a_task_may_keep_its_list_of_agents_when_all_have_finished():
    def keep(env, *_):
        env.agents = ["a"]

    rows = steps_of(spoilt(keep, {"a": (0, 1, False)}), 3)
    assert [outcome.valid[0] for _, outcome in rows] == [True, False, True]


def test_a_terminated_agent_needs_no_last_observation():
    env = spoilt(lambda _, observations, *rest: observations.clear(), {"a": (0, 1, False)})
    _, outcome = steps_of(env, 1)[0]
    assert (outcome.reward[0], outcome.terminated[0]) == (1, True)


@pytest.mark.parametrize("in_info", [True, False])
def test_each_agent_gets_its_own_mask(in_info):
    rows = steps_of(Masked(in_info), 5)
    allowed = [x.action_mask[outcome.valid].nonzero()[1].tolist() for x, outcome in rows]
    assert allowed == [[0, 1, 0], [2, 1], [1, 2], [2, 0], []]


def test_later_starts_follow_from_the_seed():
    first, second = ([x.observation.tolist() for x, _ in steps_of(Doors, 40)] for _ in range(2))
    assert first == second


# ---- What is refused ----


@pytest.mark.parametrize("kind", ["observation_space", "action_space"])
def test_unlike_spaces_are_refused(kind):
    env = Shifts()
    setattr(env, kind, lambda agent: spaces.Discrete(60 if agent == "late" else 50))
    with pytest.raises(ValueError, match=rf"same {kind}.*'late' has Discrete\(60\).*Pad them"):
        rlnb.PPO(env)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda env, *_: env.agents.clear(), "dropped 'cut'.*terminations.*truncations"),
        (lambda env, *_: env.agents.append("early"), "'early' while others go on"),
        (lambda env, *_: env.agents.append("guest"), "'guest'.*possible_agents"),
        (lambda env, seen, *_: seen.pop("cut"), "no observation for 'cut'"),
        (lambda env, seen, paid, *_: paid.update(early=5), "pays 5 to 'early'"),
    ],
)
def test_a_step_whose_credit_is_unclear_is_refused(change, words):
    with pytest.raises(BrokenContract, match=words):
        steps_of(spoilt(change), 4)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("possible_agents", [], "needs `possible_agents`"),
        ("reset", lambda seed: {"early": 0}, r"must return \(observations, infos\)"),
        ("action_masks", lambda: None, "in its observation or its info"),
    ],
)
def test_a_task_that_cannot_be_read_is_refused(name, value, words):
    env = Shifts()
    setattr(env, name, value)
    with pytest.raises((ValueError, BrokenContract), match=words):
        Task(env)


def test_agents_cannot_be_a_group_of_episodes():
    with pytest.raises(ValueError, match="share one world"):
        Task(Doors).open(1).reset(0, group_size=3)


# ---- The agent's verbs ----


def test_a_picture_shows_the_whole_task_and_leaves_the_original_alone():
    env = Shifts()
    task = Task(env)
    envs = task.batched([task.new_env(render=True)], None)
    envs.reset(0)
    envs.step(np.zeros(4, int))
    np.testing.assert_array_equal(envs.render(), np.ones((8, 8, 3)))
    assert (env.time, env.render_mode) == (0, None)


def test_a_function_that_returns_one_object_is_taken_as_that_object():
    env = Shifts()
    assert Task(lambda: env).new_env().env is not env


def test_ppo_learns_a_task_whose_agents_leave_early():
    agent = rlnb.PPO(Doors, hidden=(16,), n_steps=32, learning_rate=0.01, seed=0)
    train(agent, 2000)
    assert agent.evaluate(30).mean == 5  # random play gets 31 / 32
    assert [agent.predict(door)[0] for door in (0, 1)] == [0, 1]


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "env"), [("DQN", Doors), ("SAC", Levers), ("REINFORCE", Doors)])
def test_other_agents_learn_it_too(name, env):
    agent = getattr(rlnb, name)(env(), hidden=(32,), learning_rate=0.003, seed=0)
    train(agent, 5000)
    assert agent.evaluate(30).mean == 5


@pytest.mark.thorough
@pytest.mark.parametrize("in_info", [True, False])
def test_no_forbidden_action_is_taken(in_info):
    agent = rlnb.DQN(Masked(in_info), **SMALL)
    train(agent, 100)
    agent.evaluate(4)
    assert agent.predict({"observation": 11, "action_mask": np.array([0, 0, 1])})[0] == 2


@pytest.mark.thorough
@pytest.mark.parametrize("make", [Doors, lambda: Doors], ids=["object", "function"])
def test_a_loaded_agent_and_a_fork_go_on_alike(make, tmp_path):
    agent = rlnb.DQN(make(), **SMALL)
    train(agent, 50)
    agent.save(tmp_path / "team.rlnb")
    loaded, fork = rlnb.load(tmp_path / "team.rlnb", env=make()), agent.fork()
    np.testing.assert_array_equal(weights(loaded), weights(agent))
    for each in loaded, fork:  # as on any task in Python, their episodes start again
        train(each, 50)
    assert loaded.steps >= 100
    assert_identical(loaded, fork)


@pytest.mark.thorough
@pytest.mark.parametrize("as_eval_env", [True, False])
def test_training_is_not_confused_by_other_use_of_the_users_object(as_eval_env):
    env = Shifts()
    agent = rlnb.DQN(env, **SMALL, train_freq=1, td_steps=1)
    train(agent, 5)
    if as_eval_env:
        agent.evaluate(4, env=env)
    else:
        env.reset()
    train(agent, 20)
    held = agent.replay.memory.to_frame()
    assert (held.next_observation == held.observation + 1).all()


# ---- Rows that wait for long ----


def test_an_evaluation_counts_no_waiting(twice_through):
    assert twice_through.evaluate(4).lengths.tolist() == [1, 2, 2, 4]
    result = twice_through.evaluate(6, env=Shifts(SHIFTS | {"cut": (9, 9, True)}))
    assert result.rewards.tolist() == [1, 47, 130] * 2
    assert result.cut == 0


def test_replay_draws_evenly_when_most_rows_wait():
    shifts = {"a": (0, 9, False)} | dict.fromkeys("bcde", (9, 9, False))
    agent = rlnb.DQN(Shifts(shifts), **SMALL, train_freq=1, td_steps=1)
    train(agent, 90)
    batch = agent.memory.sample(20_000)
    counts = np.unique(np.asarray(batch.position)[np.asarray(batch.weight) > 0], return_counts=True)
    assert counts[1].max() < 1.5 * counts[1].mean()


def test_waiting_is_no_first_visit():
    agent = rlnb.MonteCarlo(Shifts, seed=0)
    steps = Rollout(*[None] * len(Rollout._fields))._replace(
        observation=tf.constant([[7], [7], [7]], tf.int64),
        action=tf.zeros([3, 1], tf.int64),
        reward=tf.zeros([3, 1]),
        valid=tf.constant([[0.0], [1.0], [1.0]]),
    )
    assert agent.is_first_visit(steps).numpy()[:, 0].tolist() == [0, 1, 0]
