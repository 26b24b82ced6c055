"""A population follows the user's environment object as one agent does."""

import contextlib
import itertools

import gymnasium as gym
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import assert_identical, train
from paying_tasks import TABLE, Pay, TensorPay

import rlnb
from rlnb.adapters.identify import play_at_random
from rlnb.populations import rounds
from rlnb.views.progress import Monitor


def crowd_on(env, seeds=2, **settings):
    return train(rlnb.population(rlnb.QLearning, env, seeds, **TABLE | settings), 8)


def latest_rewards(crowd):
    return {x for history in crowd.histories for x in history.episodes.reward[-4:]}


@pytest.mark.parametrize("as_function", [False, True])
def test_a_change_reaches_every_copy_of_every_member(as_function):
    env, own = Pay(1), Pay(1)
    crowd = crowd_on((lambda: env) if as_function else env, n_envs=4)
    alone = train(rlnb.QLearning(own, seed=1, n_envs=4), 8)
    env.amount = own.amount = 2
    assert crowd.evaluate().rewards.tolist() == [2, 2]
    assert latest_rewards(train(crowd, 8)) == {2}
    assert_identical(crowd[1], train(alone, 8))


@pytest.mark.thorough
def test_a_change_between_two_rounds_reaches_the_members():
    crowd = crowd_on(env := Pay(1), n_envs=4)
    with contextlib.closing(rounds.iterate(crowd, crowd.members, None, Monitor(), 1)) as calls:
        next(calls)
        calls.send(8)
        env.amount = 2
        calls.send(8)
    assert latest_rewards(crowd) == {2}


@pytest.mark.thorough
def test_a_change_that_takes_new_copies_reaches_the_members():
    crowd = crowd_on(env := Pay(1), n_envs=4)
    env.pay = lambda action: 5.0 * env.amount
    assert latest_rewards(train(crowd, 8)) == {5}
    env.amount = 2
    assert latest_rewards(train(crowd, 8)) == {10}


@pytest.mark.thorough
def test_a_change_reaches_the_copies_of_a_vector_environment():
    crowd = crowd_on(envs := SyncVectorEnv([Pay]))
    envs.set_attr("amount", 2)
    assert latest_rewards(train(crowd, 16)) == {2}


@pytest.mark.thorough
def test_playing_the_users_object_leaves_the_members_as_they_are():
    env = gym.wrappers.NormalizeReward(Pay(1))
    crowd = crowd_on(env)
    learned = crowd[0]._run.task.given.return_rms.count
    play_at_random(env)
    assert crowd[0]._run.task.given.return_rms.count == learned


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [Pay, TensorPay])
def test_a_fork_that_takes_a_members_place_follows_too(cls):
    crowd = crowd_on(env := cls(1.0))
    crowd[0] = crowd[1].fork(gamma=0.5)
    crowd[1] = crowd[0].fork()
    apart = crowd.fork()
    env.amount = 2.0
    assert latest_rewards(train(crowd, 8)) == {2}
    assert apart.evaluate().rewards.tolist() == [1, 1]


def test_a_member_on_another_task_is_left_on_it_and_is_not_ranked():
    crowd = crowd_on(env := Pay(1))
    crowd[1] = rlnb.QLearning(other := Pay(1), seed=1, **TABLE)
    env.amount = 2
    with pytest.raises(ValueError, match="member 0 and member 1 are on different tasks"):
        crowd.evaluate()
    assert other.amount == 1
    assert crowd.evaluate(env=Pay(7)).rewards.tolist() == [7, 7]


def test_an_episodes_state_never_makes_one_test_task_seem_two():
    agents = [rlnb.QLearning(Pay(), seed=seed, **TABLE) for seed in range(12)]
    for pair in itertools.pairwise(agents):
        first, second = (agent.evaluate(env=Pay(7)).task for agent in pair)
        assert first.differences(second) == []
    assert first.differences(agents[0].evaluate(env=Pay(8)).task)


@pytest.mark.thorough
def test_a_batch_and_those_taken_out_of_it_follow_and_rewind():
    crowd = crowd_on(env := TensorPay(1.0), 16)
    assert crowd[3].steps == 8
    env.amount = 2.0
    assert latest_rewards(train(crowd, 8)) == {2}
    env.amount = 3.0
    assert train(crowd, 8).loop == "batched"
    for step, amount in (4, 1), (12, 2):
        past = crowd[5].rewind(step)
        assert (past.history.episodes.reward.iloc[-1], past.evaluate().mean) == (amount, amount)

    whole = crowd_on(env, 16)
    env.amount = 1.0
    past = train(whole, 8).rewind(6)
    assert (past.loop, latest_rewards(past), {*past.evaluate().rewards}) == ("batched", {3}, {3})


@pytest.mark.thorough
def test_a_test_task_stays_held_out(tmp_path):
    crowd = crowd_on(Pay(1), eval_env=(test := Pay(50)))
    crowd[0] = crowd[1].fork()
    test.amount = 60
    assert crowd.evaluate().rewards.tolist() == crowd.fork().evaluate().rewards.tolist() == [60] * 2

    crowd.set_env(Pay(8))
    test.amount = 61
    assert crowd.evaluate().rewards.tolist() == [61] * 2
    test.amount = 60

    crowd.set_env(second := Pay(2), eval_env=Pay(70))
    second.amount = 3
    assert (latest_rewards(train(crowd, 8)), {*crowd.evaluate().rewards}) == ({3}, {70})

    crowd.save(tmp_path / "crowd.rlnb")
    with pytest.raises(ValueError, match="needs eval_env="):
        rlnb.load_population(tmp_path / "crowd.rlnb", env=second)
    loaded = rlnb.load_population(tmp_path / "crowd.rlnb", env=second, eval_env=test)
    second.amount = 4
    assert (latest_rewards(train(loaded, 8)), {*loaded.evaluate().rewards}) == ({4}, {60})
