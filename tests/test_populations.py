"""Populations: each member is what it would be alone, on threads and in a batch."""

import signal
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, TensorCounting, assert_identical, full_disk, small_dqn, train, weights

import rlnb
from rlnb.backend.compiler import reuse
from rlnb.backend.frameworks import tf

GRID = "rlnb/Gridworld-v0"


def dqns(env="CartPole-v1", seeds=3, **settings):
    return rlnb.population(rlnb.DQN, env, seeds, **SMALL | settings)


def tables(cls=rlnb.QLearning, env=GRID, **settings):
    return rlnb.population(cls, env, range(10, 30), **{"log_every": 100} | settings)


def table(seed, cls=rlnb.QLearning, env=GRID, **settings):
    return cls(env, seed=seed, **{"log_every": 100} | settings)


@pytest.mark.filterwarnings("ignore:Too few seeds")
def test_members_are_as_they_would_be_alone_and_compile_nothing_more():
    alone = [train(small_dqn(seed=seed, gamma=g), 200) for g in (0.5, 0.9) for seed in (7, 3)]
    graphs = set(reuse._settled)
    population = train(train(dqns(seeds=[7, 3], gamma=[0.5, 0.9]), 120), 80)
    assert set(reuse._settled) == graphs
    assert population.labels == ["gamma=0.5"] * 2 + ["gamma=0.9"] * 2
    assert (len(population), population.steps, population.seeds) == (4, 200, [7, 3, 7, 3])
    for member, agent in zip(population, alone, strict=True):
        assert_identical(member, agent)

    results = population.evaluate(3)
    assert results.rewards.tolist() == [agent.evaluate(3).mean for agent in alone]
    assert results.summary.loc["gamma=0.9", "mean"] == results.rewards[2:].mean()
    assert list(rlnb.compare(population).scores) == ["DQN, gamma=0.5", "DQN, gamma=0.9"]


@pytest.mark.thorough
def test_members_share_no_python_environment():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    population = train(dqns(env), 100)
    assert env.obs_rms.count < 1
    assert_identical(population[2], train(small_dqn(env, seed=2), 100))


@pytest.mark.quick_cases("QLearning-rlnb/Gridworld-v0")
@pytest.mark.parametrize(
    ("cls", "env"), [(rlnb.QLearning, GRID), (rlnb.QLearning, "rlnb/Bandit-v0"), (rlnb.DynaQ, GRID)]
)
def test_a_batch_is_the_same_as_its_members_alone(cls, env):
    def steered(x):
        train(x, 1300).set(epsilon=0.5)
        return train(train(x, 100).fork(learning_rate=0.05), 100)

    population = steered(tables(cls, env))
    assert population.loop == "batched"
    rewards = population.evaluate(2).rewards
    for i in 1, 19:
        agent = steered(table(10 + i, cls, env))
        assert_identical(population[i], agent)
        pd.testing.assert_frame_equal(population[i].history.changes, agent.history.changes)
        assert rewards[i] == agent.evaluate(2).mean
    assert population[19] is population[-1]
    assert_identical(train(population, 50)[19], train(agent, 50))
    assert population.loop == "batched"


@pytest.mark.thorough
def test_rewinding_a_batch_and_a_member_of_one():
    population, then = train(tables(), 200), train(table(15), 200)
    for each in population, then:
        each.set(gamma=0.5)
        train(each, 100)
    past = train(population, 100).rewind(300)
    assert (past.loop, past.steps) == ("batched", 300)
    assert_identical(past[5], then)
    assert_identical(train(population[5], 50).rewind(300), then)
    assert_identical(train(dqns(), 100).rewind(48)[1], train(small_dqn(seed=1), 48))


class Rounding(rlnb.QLearning):
    """Stands for a program that rounds in another way."""

    def td_target(self, batch):
        return super().td_target(batch) + float(Rounding.traces(self))

    @staticmethod
    def traces(agent):
        import inspect

        return 1e-3 * any(frame.function == "vectorized" for frame in inspect.stack(0))


class Unusual(rlnb.QLearning):
    def td_target(self, batch):
        return super().td_target(batch) + tf.math.cumulative_logsumexp(batch.reward)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("cls", "change"), [(Rounding, {}), (Unusual, {}), (rlnb.QLearning, {"eval_every": 50})]
)
def test_what_a_batch_cannot_do_exactly_is_done_by_ordinary_agents(cls, change):
    population, agent = tables(cls), table(17, cls)
    assert population.loop == "batched"
    for each in population, agent:
        each.set(**change)
        train(each, 100)
    assert population.loop == "compiled"
    assert_identical(population[7], agent)


def test_a_member_that_diverges_stops_and_the_others_go_on():
    with pytest.warns(UserWarning, match="2 of 4 members stopped. Member 2: The loss"):
        population = train(dqns(seeds=2, learning_rate=[1e-3, 1e30], td_loss="squared"), 100)
    assert (list(population.errors), population.steps) == ([2, 3], 100)
    assert np.isfinite(weights(population[3])).all()

    env = TensorCounting(poison="reward", poison_at=2)
    env.observation_space, env.observe = gym.spaces.Discrete(4), lambda state: state
    with pytest.warns(UserWarning, match="20 of 20.*NaN or infinite reward"):
        train(tables(env=env), 100)


@pytest.mark.thorough
def test_set_is_all_or_nothing_and_a_place_takes_another_agent():
    population = train(dqns(eval_every=[None, 1000]), 40)
    with pytest.raises(ValueError, match="set eval_every too"):
        population.set(gamma=0.5, stop_at=100)
    assert {member.config.gamma for member in population} == {0.99}
    population[0] = population[1].fork(gamma=0.5)
    with pytest.raises(TypeError, match="fork"):
        population[0] = population[1]
    assert [x.steps for x in train(population, 20)] == [60] * 6
    assert (population.seeds[0], population[0].config.gamma) == (1, 0.5)


def test_the_band_by_hand():
    population = dqns(TensorCounting())
    for i, scale in enumerate([1.0, 2.0, 6.0]):  # an episode pays 6 × scale
        population[i].set_env(TensorCounting(scale=scale))
    ax = train(population, 24).plot("reward").axes[0]
    assert set(ax.lines[0].get_ydata()) == {12}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {9, 24}


def test_the_gain_by_hand():
    low, high = train(dqns(epsilon=0.0), 100), train(dqns(epsilon=1.0), 100)
    ours, theirs = ([h.episodes.reward.mean() for h in x.histories] for x in (high, low))
    gains = np.subtract(ours, theirs)
    margin = 4.303 * gains.std(ddof=1) / 3**0.5  # Student's t for two degrees of freedom
    before, mean = high.gain_over(low), gains.mean()
    assert margin > 1
    assert before == pytest.approx((mean, mean - margin, mean + margin), abs=0.01)
    high.set(epsilon=0.0)
    high.set_env(gym.make("CartPole-v1", max_episode_steps=5))
    assert train(high, 100).gain_over(low) == before  # as far as both have come
    with pytest.raises(ValueError, match="different tasks: the time limit is 5 in one and 500"):
        high.gain_over(train(low, 100))


@pytest.mark.thorough
def test_an_interrupt_leaves_every_member_whole():
    class Interrupting(rlnb.DQN):
        def evaluate(self, *arguments, **keywords):
            if (self.seed, self.steps) == (1, 100):
                signal.raise_signal(signal.SIGINT)
            return super().evaluate(1)

    population = rlnb.population(Interrupting, "CartPole-v1", 3, **SMALL, eval_every=100)
    with pytest.raises(KeyboardInterrupt):
        train(population, 10**8)
    population.set(eval_every=None)
    member = train(population, 20)[1]
    assert_identical(member, train(small_dqn(seed=1), member.steps))


def test_it_is_saved_whole(tmp_path):
    path = tmp_path / "all.rlnb"
    for population in train(dqns(gamma=[0.5, 0.9], seeds=1), 60), train(tables(), 60):
        population.save(path)
        loaded = rlnb.load_population(path)
        assert (loaded.labels, loaded.seeds) == (population.labels, population.seeds)
        assert_identical(train(loaded, 20)[-1], train(population, 20)[-1])
    with full_disk(1000), pytest.raises(OSError, match="too large"):
        population.save(path)
    assert rlnb.load_population(path).steps == 60

    with pytest.raises(ValueError, match="load_population"):
        rlnb.load(path)
    population[0].save(one := tmp_path / "one.rlnb")
    path.write_bytes(path.read_bytes()[:-100])
    for wrong in one, path:
        with pytest.raises(ValueError, match="not an rlnb population, or it is damaged"):
            rlnb.load_population(wrong)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("population.json", '{"format":"rlnb population","version":9,"labels":[1]}')
    with pytest.raises(ValueError, match="newer rlnb"):
        rlnb.load_population(path)


def test_lists_folders_and_refusals(tmp_path):
    assert dqns(seeds=1, hidden=[4, 4]).labels == [""]
    assert dqns(seeds=1, hidden=[(4,), (8,)]).labels == ["hidden=(4,)", "hidden=(8,)"]
    assert len({x.config.save_dir for x in dqns(seeds=2, gamma=[0.1, 0.2], save_dir=tmp_path)}) == 4
    for settings, words in [
        ({"gamma": [0.5, 1.5]}, "from 0 to 1; got 1.5"),
        ({"gamma": [0.5, 0.5]}, "values that differ"),
        ({"gama": [0.5, 0.9]}, "Did you mean gamma"),
        ({"grid": {"gamma": 0.5}}, "must be a list"),
        ({"grid": {"n_envs": [1, 2]}}, "given twice"),
        ({"seed": 1}, "takes seeds"),
        ({"seeds": [1, 1]}, "no seed twice"),
        ({"seeds": range(10**12)}, "at most 100,000"),
        ({"seeds": 10**5, "buffer_size": 10**6}, "GB of memory"),
        ({"replay_path": tmp_path / "a.h5"}, "cannot share"),
    ]:
        with pytest.raises((TypeError, ValueError, MemoryError), match=words):
            dqns(**settings)
