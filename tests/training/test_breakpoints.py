"""`pause_when`: training stops just before the iteration that meets a condition."""

import pytest
from helpers import LOOPS, TensorCounting, assert_identical, small_case, small_dqn, train

import rlnb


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
