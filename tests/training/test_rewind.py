"""`rewind`: the agent of an earlier step, bit for bit, or else the nearest and a warning."""

import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import LOOPS, Counting, TensorCounting, assert_identical, small_case, small_dqn, train

import rlnb
from rlnb.training import timeline

pytestmark = pytest.mark.filterwarnings("error:This run cannot", "ignore:With normalize_obs")
SCALE = 1.0


@pytest.fixture(autouse=True, params=[1e9])
def _seconds_between_snapshots(request, monkeypatch):
    monkeypatch.setattr(timeline, "_SECONDS", request.param)
    monkeypatch.setattr(timeline, "_SHARE", 1e9)
    monkeypatch.setattr(timeline, "_AT_ONCE", 1e9)


often = pytest.mark.parametrize("_seconds_between_snapshots", [0], indirect=True)
both = pytest.mark.parametrize("_seconds_between_snapshots", [0, 1e9], indirect=True)


def steered(agent, until):
    """The same changes at the same steps, from wherever the agent is."""
    changes = {100: {"gamma": 0.5}, 200: {"optimizer": rlnb.Adam()}, 300: {"log_every": 40}}
    for step in range(0, until, 4):
        if step >= agent.steps:
            agent.set(**changes.get(step, {}))
            train(agent, min(until, step // 100 * 100 + 100) - step)
    return agent


@pytest.mark.quick_cases("compiled-0", "hosted-1000000000.0")
@both
@pytest.mark.parametrize("loop", LOOPS)
def test_it_is_the_agent_of_that_step_and_goes_on_to_the_same_end(loop):
    agent = steered(small_dqn(loop=loop), 400)
    for step, end_of_iteration in (0, 0), (98, 100), (100, 100), (333, 336), (400, 400):
        past, then = agent.rewind(step), steered(small_dqn(loop=loop), end_of_iteration)
        assert_identical(past, then)
        assert past.config == then.config
        pd.testing.assert_frame_equal(past.history.changes, then.history.changes)
        assert_identical(steered(past, 400), agent)
    assert_identical(agent, steered(small_dqn(loop=loop), 400))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["PPO", "REINFORCE", "SAC", "SARSA", "CQL", "IQL"])
@often
def test_other_algorithms(name):
    env, settings = small_case(name)
    agent = train(getattr(rlnb, name)(env, seed=1, **settings), 100)
    then = train(agent.fork(), 50)
    assert_identical(train(agent, 200).rewind(then.steps), then)


def test_through_forks_rewinds_and_changes_by_hand():
    agent = train(small_dqn(env := TensorCounting()), 100)
    agent.model.set_weights([0 * w + 0.5 for w in agent.model.get_weights()])
    edited = train(agent, 40).fork()
    train(agent, 60)
    env.scale = 2.0
    scaled = train(agent, 40).fork()
    fork = train(train(agent, 60).fork(gamma=0.3), 100)
    env.scale = 3.0
    assert_identical(fork.rewind(140), edited)
    assert_identical(fork.rewind(240), scaled)
    assert_identical(fork.rewind(352).rewind(48), train(small_dqn(TensorCounting()), 48))
    assert fork.rewind(352).config.gamma == 0.3


def test_a_rewound_agent_forgets_the_changes_that_came_later():
    past = steered(small_dqn(), 400).rewind(48)
    assert_identical(train(past, 352).rewind(340), train(small_dqn(), 340))


def test_a_change_by_a_callback_and_a_loop_of_ones_own():
    def run(steps):
        def meddle(agent):
            if agent.steps == 40:
                agent.table = np.ones_like(agent.table)

        agent = rlnb.QLearning("rlnb/Gridworld-v0", seed=0, callback_every=20)
        return train(agent, steps, callback=meddle)

    agent = run(100)
    assert_identical(agent.rewind(70), run(70))
    for _ in range(3):
        agent.learn_from(agent.collect())
    assert_identical(agent.rewind(90), run(90))
    assert agent.rewind(101).steps == 101


@pytest.mark.thorough
def test_a_function_of_the_progress_and_learning_offline():
    def run(steps):
        agent = small_dqn(learning_rate=lambda left: 0.01 * left, callback_every=20)
        train(agent, 100, callback=lambda x: x.steps < steps)
        return train(agent, 100, offline=True, callback=lambda x: x.steps < steps)

    agent = run(200)
    assert_identical(agent.rewind(160), run(160))


def test_evaluations_come_back_and_nothing_is_written_again(tmp_path, capsys):
    settings = {"eval_every": 40, "eval_episodes": 2, "weights_every": 40, "print_every": 40}
    agent = train(small_dqn(save_dir=tmp_path, save_every=100, **settings), 200)
    files, _ = sorted(tmp_path.rglob("*")), capsys.readouterr()
    past = agent.rewind(120)
    assert (sorted(tmp_path.rglob("*")), capsys.readouterr().out) == (files, "")
    pd.testing.assert_frame_equal(past.history.evaluations, agent.history.evaluations[:3])
    assert list(past.history.weights) == [40, 80, 120]
    assert past.best().steps == past.history.evaluations.set_index("step").reward.idxmax()
    assert past.config.save_dir.startswith(str(tmp_path / "fork-"))


@often
def test_a_snapshot_brings_back_the_best_agent_so_far():
    agent = train(small_dqn(eval_every=40, eval_episodes=2), 100)
    best = agent.best()
    past = train(agent, 100).rewind(108)  # from a snapshot that follows both evaluations
    assert_identical(past.best(), best)


@pytest.mark.thorough
@often
def test_a_wrappers_statistics_and_a_change_in_mid_rollout():
    def make():
        return small_dqn(gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")))

    agent = train(train(make(), 100), 100)
    past, then = agent.rewind(152), train(make(), 152)
    assert_identical(past, then)
    assert past.evaluate().mean == then.evaluate().mean

    calls = iter([False, False, True])
    agent._run.loop.collect(agent._run.learner, lambda: next(calls))
    agent.set(epsilon=0.0)
    seen = []
    agent.set(callback_every=20)
    train(agent, 60, callback=lambda x: seen.append(x.history.episodes))
    pd.testing.assert_frame_equal(agent.rewind(240).history.episodes, seen[1])


class Connected(Counting):
    closed = 0

    def __del__(self):
        Connected.closed += 1


@pytest.mark.thorough
@often
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: small_dqn(Connected), "cannot be copied in mid-episode"),
        (lambda _: small_dqn("LunarLander-v3"), "cannot be copied in mid-episode"),
        (lambda path: small_dqn(replay_path=path / "a.h5"), "on disk.*an empty replay memory"),
        (lambda _: small_dqn(buffer_size=10**5, rewind_megabytes=5), "over half of rewind_meg"),
        (lambda _: rlnb.A3C(small_case("A3C")[0], **small_case("A3C")[1]), "workers race"),
    ],
)
def test_where_it_cannot_replay_it_gives_the_nearest_and_says_so(make, words, tmp_path):
    with make(tmp_path) as agent:
        step, weights = train(agent, 100).steps, agent.model.get_weights()
        closed = Connected.closed
        train(agent, 100)
        assert Connected.closed == closed
        with pytest.warns(UserWarning, match=words) as said:
            past = agent.rewind(step + 1)
        with past:
            assert f"of step {past.steps}" in str(said[0].message)
            assert abs(past.steps - step) <= 2
            assert past.steps != step or all(map(np.array_equal, past.model.get_weights(), weights))


def test_a_replay_that_goes_another_way_is_found_out(monkeypatch):
    class Scaled(rlnb.QLearning):
        def td_target(self, batch):
            return SCALE * super().td_target(batch)

    agent = train(Scaled("rlnb/Bandit-v0", seed=0, log_every=10), 100)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.warns(UserWarning, match="its code.* of step 0"):
        agent.rewind(40)


@often
def test_the_snapshots_keep_to_their_memory_and_every_step_stays_in_reach():
    agent = small_dqn(buffer_size=5000, rewind_megabytes=1, callback_every=40)
    sizes = []
    train(agent, 2000, callback=lambda x: sizes.append(x._run.timeline.nbytes))
    assert 0.7e6 < max(sizes) <= 1e6
    steps = [moment.step for moment in agent._run.timeline.moments]
    assert steps[0] == 0
    assert 3 <= len(steps) < 20
    for step in 4, steps[1] - 4, 1996:
        assert_identical(agent.rewind(step), train(small_dqn(buffer_size=5000), step))


@often
def test_a_change_by_hand_outlasts_the_thinning_of_snapshots():
    agent = train(small_dqn(buffer_size=5000, rewind_megabytes=1, callback_every=40), 4)
    agent.model.set_weights([np.full_like(w, 0.5) for w in agent.model.get_weights()])
    edited = train(agent, 8).fork()
    train(agent, 2000, callback=lambda _: None)
    assert len(agent._run.timeline.moments) < 20
    assert_identical(agent.rewind(12), edited)


def test_what_is_refused(tmp_path):
    agent = train(small_dqn(), 40)
    for step in -1, 41, 1.5, "last":
        with pytest.raises(ValueError, match="step must be a whole number from 0 to 40"):
            agent.rewind(step)
    agent.save(tmp_path / "a.rlnb")
    for other in (
        (loaded := rlnb.load(tmp_path / "a.rlnb")),
        train(small_dqn(rewind_megabytes=0), 40),
    ):
        with pytest.raises(ValueError, match="no snapshot"):
            other.rewind(8)
    with warnings.catch_warnings(record=True, action="always") as said:
        assert [train(loaded, 40).rewind(step).steps for step in (8, 60)] == [40, 60]
    assert ["start later" in str(x.message) for x in said] == [True]
