"""`pause_when`: training stops just before the iteration that meets a condition."""

import numpy as np
import pytest
from helpers import LOOPS, TensorCounting, assert_identical, small_case, small_dqn, train

import rlnb
from rlnb.records.history import History
from rlnb.records.progress import Progress
from rlnb.training.breakpoints import Breakpoint


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_it_stops_before_the_first_such_update_and_changes_nothing(loop, capsys):
    plain = train(small_dqn(loop=loop, log_every=4), 400)
    updates = plain.history.updates
    worst = updates.loc[updates.grad_norm[:60].idxmax()]

    agent = small_dqn(loop=loop, log_every=4)
    agent.learn(400, pause_when=lambda figures: figures["grad_norm"] >= worst.grad_norm)
    assert agent.steps == worst.step - 4
    assert agent.paused_by == capsys.readouterr().out.strip()
    assert agent.paused_by.endswith("In the next iteration, your condition holds.")
    assert_identical(agent, train(small_dqn(loop=loop, log_every=4), agent.steps))
    assert agent.step().figures["grad_norm"] == pytest.approx(worst.grad_norm)
    assert_identical(train(agent, 400 - agent.steps, pause_when=lambda _: False), plain)
    assert agent.paused_by is None


def test_the_first_reward():
    agent = train(rlnb.QLearning("rlnb/FourRooms-v0", seed=0), 10**5, pause_when="first_reward")
    assert agent.history.reward_range[1] < 0
    assert agent.paused_by.endswith("a step pays 1.")
    assert agent.step().rollout.reward.tolist() == [[1]]


@pytest.mark.thorough
def test_a_jump_of_the_loss():
    agent = small_dqn(TensorCounting(), td_loss="squared", log_every=4, callback_every=200)
    train(agent, 10**4, pause_when="loss_jump", callback=lambda x: x.set(learning_rate=30))
    assert agent.steps == 204  # the update after the one that did the harm is the first to show it
    assert agent.step().loss > 5 * agent.history.updates.loss[:-1].max()


def before_the_harm(loop="compiled", **keywords):
    """One row of its updates is the mean of 25 iterations."""
    agent = small_dqn(loop=loop, log_every=100)
    return train(agent, 600, **keywords)


def spoilt(agent):
    agent.set(learning_rate=30)
    return train(agent, 400, pause_when="loss_jump")


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_a_jump_is_seen_as_by_a_breakpoint_that_was_set_long_before(loop, tmp_path):
    def spoil(agent):
        agent.set(learning_rate=30)

    early = small_dqn(loop=loop, log_every=100, callback_every=600)
    train(early, 1000, pause_when="loss_jump", callback=spoil)
    assert 600 < early.steps < 600 + 20 * 4

    late = before_the_harm(loop)
    others = [before_the_harm(loop, pause_when="loss_jump")]
    others.append(train(before_the_harm(loop), 100).rewind(600))
    if loop == "compiled":  # a hosted fork or checkpoint starts new episodes
        late.save(tmp_path / "a.rlnb")
        others += [late.fork(), rlnb.load(tmp_path / "a.rlnb")]
    for agent in late, *others:
        assert spoilt(agent).paused_by == early.paused_by


def test_set_again_it_lets_that_iteration_through_but_another_condition_does_not():
    agent = spoilt(before_the_harm())
    first = agent.steps
    assert train(agent.fork(), 400, pause_when="loss_jump").steps == first
    assert train(agent, 400, pause_when="loss_jump").steps > first

    now = train(agent, 400, pause_when=lambda _: True).steps
    assert train(agent, 400, pause_when="first_reward").steps == now
    assert train(agent, 400, pause_when="first_reward").steps == now + 4


def test_a_breakpoint_that_stays_set_counts_the_iterations_that_it_did_not_see():
    agent = small_dqn()
    pause = Breakpoint(agent._run, "loss_jump")
    assert not pause(4, [1.0], {"updates": 1, "loss": 1e-9})
    highest = max(train(agent, 600).history.recent_losses["loss"])
    assert not pause(604, [1.0], {"updates": 1, "loss": 4.9 * highest})
    assert pause(608, [1.0], {"updates": 1, "loss": 25 * highest})


def test_the_history_keeps_the_last_100_losses_one_by_one():
    history, count = History(), np.arange(300.0)
    figures = {"updates": count % 2, "actor_loss": -count, "critic_loss": count, "entropy": count}
    for rows in np.split(np.arange(300), [7, 250, 299]):
        some = {name: x[rows] for name, x in figures.items()}
        history.record(Progress.of_updates(rows[0], some, 1), log_every=70)
    kept = count[101::2]
    assert history.recent_losses == {"actor_loss": [*-kept], "critic_loss": [*kept]}
    assert history.copy().recent_losses == history.recent_losses

    data, arrays = history.export()
    del data["recent_losses"]  # as in an earlier checkpoint
    earlier = History()
    earlier.restore(data, arrays)
    assert earlier.recent_losses["critic_loss"] == [*count[281::2]]


@pytest.mark.thorough
def test_q_beyond_what_the_rewards_allow():
    class Greedy(rlnb.QLearning):
        def td_target(self, batch):
            return 2 * super().td_target(batch)

    settings = {"seed": 0, "gamma": 0.5, "log_every": 1, "pause_when": "q_too_large"}
    pause = {"pause_when": settings.pop("pause_when")}
    assert train(rlnb.QLearning("rlnb/Cliff-v0", **settings), 2000, **pause).paused_by is None
    agent = train(Greedy("rlnb/Cliff-v0", **settings), 10**5, **pause)
    bound = 2 * max(map(abs, agent.history.reward_range))
    assert agent.paused_by.endswith(f"the rewards allow ±{bound:g}.")
    assert agent.history.updates.mean_q.abs().max() <= 1.1 * bound < abs(agent.step().q[0])


@pytest.mark.thorough
def test_offline_and_where_an_update_cannot_be_taken_back(tmp_path):
    env, settings = small_case("CQL")
    cql = train(rlnb.CQL(env, seed=1, **settings), 1000, pause_when=lambda x: x["step"] > 100)
    assert cql.steps <= 100 < cql.step().steps
    env, settings = small_case("A3C")
    for agent in small_dqn(replay_path=tmp_path / "a.h5"), rlnb.A3C(env, **settings):
        with agent:
            train(agent, 10**6, pause_when=lambda figures: figures["step"] >= 40)
            assert 40 <= agent.steps < 10**6
            assert agent.paused_by.endswith("cannot be taken back.")


def test_mistakes_are_named_and_leave_the_agent_whole():
    agent = small_dqn()
    with pytest.raises(ValueError, match=r"one of .'loss_jump'"):
        train(agent, 100, pause_when="loss")
    with pytest.raises(ValueError, match="needs the figure mean_q"):
        train(rlnb.PPO("CartPole-v1", hidden=4), 100, pause_when="q_too_large")
    with pytest.raises(KeyError, match=r"no figure 'los'; there are .*'loss'"):
        train(agent, 100, pause_when=lambda figures: figures["los"] > 1)
    assert_identical(train(agent, 100 - agent.steps), train(small_dqn(), 100))
