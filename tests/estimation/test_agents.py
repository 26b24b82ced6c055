"""Estimates for agents: how they are asked, and that they cannot flatter themselves."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rlnb
from rlnb.estimation import reading
from rlnb.estimation.agent_choices import Acting, agent_choices
from rlnb.estimation.unseen import judge_fairly, were_learned
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.training.run import Run


def digests(*numbers):
    return np.array(numbers, np.uint64)


def test_of_episodes_that_are_alike_as_many_are_left_out_as_were_learned():
    learned = were_learned(digests(7, 7, 8, 7, 9), digests(7, 7, 9))
    assert learned.tolist() == [True, True, False, False, True]


def test_logs_that_overlap_in_part_lose_that_part():
    assert were_learned(digests(3, 4, 5), digests(1, 2, 3)).tolist() == [True, False, False]


@pytest.mark.parametrize("kinds", [5, 500, 5000])
def test_new_logs_lose_nothing_for_being_like_the_old_by_chance(kinds):
    old, new = np.random.default_rng(0).integers(kinds, size=(2, 1000), dtype=np.uint64)
    assert not were_learned(new, old).any()


def lottery(n=600, seed=0):
    """No offer is better than another: each pays 1 half of the time."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 12))).add_prefix("x")
    return frame.assign(offer=random.choice(["a", "b"], n), paid=random.integers(2, size=n), p=0.5)


def read(frame, **others):
    given = {"observation": [*frame.filter(like="x")], "action": "offer", "probability": "p"}
    return rlnb.ReplayMemory.from_frame(frame, reward="paid", **given | others)


def choices_of(agent, data, deterministic=True, epsilon=0.0):
    random = np.random.default_rng(0)
    logs, seen = reading.read_logs(data, LoggedEpisodes.of(data), None, None, random)
    return agent_choices(Run.of(agent), data, logs, seen, Acting(deterministic, epsilon), random)


def random_logs(agent, episodes=40, length=3):
    n = episodes * length
    agent.observation_space.seed(0)
    agent.action_space.seed(0)
    seen = np.array([agent.observation_space.sample() for _ in range(n + 1)])
    return rlnb.ReplayMemory.from_arrays(
        agent.observation_space,
        agent.action_space,
        observation=seen[:-1],
        action=[agent.action_space.sample() for _ in range(n)],
        reward=np.random.default_rng(0).random(n),
        next_observation=seen[1:],
        terminated=np.arange(n) % length == length - 1,
    )


@pytest.fixture(scope="module")
def crammer():
    """It has learned its rows by heart."""
    return rlnb.IQL(read(lottery()), seed=0, held_out=0.25).learn(2000, display=False)


@pytest.mark.thorough
class TestFairness:
    def test_an_agent_is_judged_on_its_held_out_episodes(self, crammer, tmp_path):
        frame = lottery()
        assert (crammer.predict(frame)[0] == frame["offer"]).mean() > 0.8

        result = rlnb.estimate(crammer, read(frame), retrain=False)
        assert result.episodes == 150
        assert result.low < 0.5 < result.high < 0.75
        assert result.agreement == pytest.approx(0.5, abs=0.12)
        assert "learned from 450 of the 600" in result.notes[0]
        assert "IQL (greedy)" in repr(result)

        unweighed = rlnb.estimate(crammer, read(frame, probability=None), retrain=False)
        assert unweighed.low < 0.5 < unweighed.high
        assert unweighed.effective_episodes < 100

        crammer.save(tmp_path / "agent.rlnb", replay=False)
        shuffled = read(frame.sample(frac=1, random_state=0).iloc[:, ::-1])
        loaded = rlnb.load(tmp_path / "agent.rlnb")
        assert rlnb.estimate(loaded, shuffled, retrain=False).episodes == 150

    def test_where_those_tell_too_little_copies_are_judged_on_all(self, crammer):
        result = rlnb.estimate(crammer, read(lottery()))
        assert (result.episodes, crammer.steps) == (600, 2000)
        assert result.low < 0.5 < result.high < 0.62
        assert "Estimate for copies of IQL" in repr(result)
        assert "The 150 episodes that the agent has not learned from" in result.notes[0]

    def test_enough_held_out_episodes_need_no_training(self):
        data = read(lottery(2000))
        agent = rlnb.IQL(data, seed=0, held_out=0.25).learn(100, display=False)
        assert rlnb.estimate(agent, data).episodes == 500

    def test_new_logs_count_in_full(self, crammer):
        assert rlnb.estimate(crammer, read(lottery(seed=1))).episodes == 600

    def test_a_few_of_its_own_rows_are_refused(self, crammer):
        with pytest.raises(ValueError, match="would flatter itself"):
            rlnb.estimate(crammer, read(lottery()[:50]))
        with pytest.raises(TypeError, match="Give the agent itself"):
            rlnb.estimate(crammer.predict, read(lottery()))

    def test_labels_are_matched_by_name(self, crammer):
        frame = lottery(seed=1)
        other = read(frame, categorical={"offer": ["c", "b", "a"]})
        chosen = np.array(other.columns.labels)[choices_of(crammer, other).argmax(1)]
        assert chosen.tolist() == crammer.predict(frame)[0].tolist()

    def test_an_agent_that_has_seen_everything_is_trained_afresh(self):
        data = read(lottery())
        agent = rlnb.CQL(data, seed=0, cql_coef=0).learn(2000, display=False)
        with pytest.raises(ValueError, match="would flatter itself"):
            rlnb.estimate(agent, data, retrain=False)
        result = rlnb.estimate(agent, data)
        frame = lottery()
        assert frame["paid"][agent.predict(frame)[0] == frame["offer"]].mean() > 0.65  # by heart
        assert result.value == pytest.approx(0.5, abs=0.1)
        assert (result.episodes, agent.steps) == (600, 2000)
        assert "trained afresh" in result.notes[0]

    def test_an_online_agent_is_refused_its_own_replay(self):
        agent = rlnb.DQN("CartPole-v1", seed=0).learn(1200, display=False)
        with pytest.raises(ValueError, match="play it with evaluate"):
            rlnb.estimate(agent, agent.memory)


@pytest.mark.thorough
class TestAsking:
    def test_a_tabular_agent_is_estimated_as_it_evaluates(self):
        agent = rlnb.QLearning("FrozenLake-v1", seed=0).learn(30_000, display=False)
        random, rows = np.random.default_rng(0), []
        actions = agent.predict(np.arange(16))[0]
        env = gymnasium.make("FrozenLake-v1")
        for episode in range(1500):
            (state, _), over = env.reset(seed=episode), False
            while not over:
                action = random.integers(4) if random.random() < 0.2 else actions[state]
                following, reward, terminated, truncated, _ = env.step(action)
                rows.append((state, action, reward, following, terminated, truncated))
                state, over = following, terminated or truncated
        names = "observation", "action", "reward", "next_observation", "terminated", "truncated"
        arrays = dict(zip(names, zip(*rows, strict=True), strict=True))
        data = rlnb.ReplayMemory.from_arrays(env.observation_space, env.action_space, **arrays)

        result, truth = rlnb.estimate(agent, data), agent.evaluate(2000).mean
        assert result.low - 0.03 < truth < result.high + 0.03, result
        assert result.difference.low > 0, result
        sampled = choices_of(agent, data, deterministic=False)
        assert 0.5 < sampled.max(1).mean() < 1

    def test_greedy_sampled_and_epsilon(self):
        agent = rlnb.PPO("CartPole-v1", seed=0)
        data = random_logs(agent)
        seen = data[:].observation.clip(-2, 2)
        data = rlnb.ReplayMemory.from_arrays(
            agent.observation_space,
            agent.action_space,
            observation=seen,
            action=data[:].action,
            reward=data[:].reward,
            next_observation=seen,
            terminated=True,
        )
        greedy = np.eye(2)[agent.predict(seen)[0]]
        assert choices_of(agent, data) == pytest.approx(greedy)
        assert choices_of(agent, data, epsilon=0.2) == pytest.approx(0.8 * greedy + 0.1)
        probabilities = agent.action_probabilities(seen)
        assert choices_of(agent, data, False) == pytest.approx(probabilities, abs=1e-5)
        with pytest.raises(ValueError, match="The data is for the spaces"):
            rlnb.estimate(agent, read(lottery()))

    def test_continuous_actions_are_those_that_the_task_would_get(self):
        agent = rlnb.PPO("Pendulum-v1", seed=0)
        data = random_logs(agent)
        own = agent.predict(data[:].observation)[0]
        assert choices_of(agent, data)[:, 0] == pytest.approx(own, abs=1e-5)
        draws = choices_of(agent, data, deterministic=False)
        assert np.abs(draws).max() == 2
        assert draws.std(1).min() > 0
        assert "PPO (sampled)" in repr(rlnb.estimate(agent, data, deterministic=False))

    def test_a_window_holds_the_logged_actions_and_rewards(self):
        agent = rlnb.DQN("FrozenLake-v1", seed=0, history_sizes=(2, 1, 1))
        data = random_logs(agent)
        steps, state, expected = data[:], None, []
        for t in range(3):
            reward = steps.reward[t - 1 :: 3] if t else None
            action, state = agent.predict(steps.observation[t::3], state, reward=reward)
            state = state | {"last_action": steps.action[t::3]}
            expected.append(action)
        assert len(np.unique(expected)) > 1
        assert choices_of(agent, data).argmax(1).tolist() == np.ravel(expected, "F").tolist()
        assert "doubly robust, marginal weights" not in rlnb.estimate(agent, data).table.index


@pytest.mark.parametrize("anew", ["first rows", "single rows"])
def test_a_table_that_is_cut_anew_is_still_known(anew):
    frame = lottery().assign(person=np.arange(600) // 3)
    agent = rlnb.BehaviorCloning(read(frame, episode="person"), seed=0, held_out=0.25)
    agent.learn(1, display=False)
    if anew == "first rows":
        data, held_out = read(frame.groupby("person").head(2), episode="person"), 50
    else:
        data, held_out = read(frame), 150
    assert judge_fairly(Run.of(agent), LoggedEpisodes.of(data), False).counted.sum() == held_out


def test_an_action_that_a_small_category_never_gets_is_untried():
    random = np.random.default_rng(0)
    frame = lottery(1500)[["offer", "paid"]].assign(x=random.integers(60, size=1500).astype(str))
    frame["x"] = "village " + frame["x"]
    left_out = frame["x"].isin(frame["x"].value_counts().index[:3])
    frame.loc[left_out, "offer"] = "a"
    data = read(frame, probability=None)
    assert rlnb.estimate(lambda row: "b", data).untried >= 0.8 * left_out.mean()
    assert rlnb.estimate(lambda row: "a", data).untried < 0.01


def test_slips_with_a_table_name_the_mend():
    with pytest.raises(TypeError, match="from_frame"):
        rlnb.IQL(lottery())
    with pytest.raises(KeyError, match="only the observation's columns"):
        rlnb.estimate(lambda row: row["paid"], read(lottery()))


def test_a_few_chance_repeats_in_a_large_log_are_not_taken_for_learned():
    learned = np.arange(5000, dtype=np.uint64)  # no two alike, which does not rule chance out
    new = np.arange(4995, 24_995, dtype=np.uint64)
    assert not were_learned(new, learned).any()
    assert were_learned(new - np.uint64(95), learned).sum() == 100
    assert were_learned(new[:100], learned).sum() == 5
