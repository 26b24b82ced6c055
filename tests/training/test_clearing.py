"""`clear_memory`: old steps go, what was learned stays, and a user's own data is safe."""

import board_helpers
import numpy as np
import pytest
from helpers import Counting, assert_identical, small_case, small_dqn, stored, train, weights

import rlnb
from rlnb.memory.storage import Storage


def test_it_refills_the_memory_before_it_learns_again():
    agent = train(small_dqn(), 100)
    learned = weights(agent)
    agent.clear_memory()
    assert len(agent.memory) == 0
    assert agent.history.changes.values.tolist() == [[100, "clear_memory", 100, 0]]
    with pytest.raises(ValueError, match="needs a replay memory with steps in it"):
        train(agent, 4, offline=True)

    assert len(train(agent, 16).memory) == 16
    np.testing.assert_array_equal(weights(agent), learned)
    assert not np.array_equal(weights(train(agent, 4)), learned)  # learning_starts is 20


def test_forks_rewinding_and_the_dashboards_code_repeat_it():
    agent = small_dqn()
    board = rlnb.dashboard(agent, threaded=False)
    before = train(agent, 60).fork()
    board_helpers.send(board, "clear_memory")
    fork = agent.fork()
    halfway = train(agent, 40).fork()
    train(agent, 40)
    assert len(agent.memory) == 80
    assert len(before.memory) == 60
    assert_identical(train(fork, 80), agent)
    assert_identical(agent.rewind(60), before)
    assert_identical(agent.rewind(100), halfway)

    repeated = {}
    exec(board.code().removesuffix("agent.plot()"), repeated)
    board.close()
    assert_identical(repeated["agent"], agent)


def test_a_callback_may_clear_it():
    agent = train(small_dqn(callback_every=40), 80, callback=lambda agent: agent.clear_memory())
    assert agent.history.changes.old.tolist() == [40, 40]


def test_an_agent_without_a_memory_has_no_button():
    agent = rlnb.QLearning("rlnb/Gridworld-v0")
    with pytest.raises(ValueError, match="no memory to clear"):
        agent.clear_memory()
    board = rlnb.dashboard(agent, threaded=False)
    assert not board_helpers.shown(board, "toolbar")["hasMemory"]
    board.close()


def test_the_users_own_steps_are_never_cleared(tmp_path):
    path = tmp_path / "steps.h5"
    memory = rlnb.ReplayMemory(Counting.observation_space, Counting.action_space, 500, path=path)
    memory.add([0], 0, 1, [1])
    with pytest.raises(ValueError, match="that you gave as memory="):
        small_dqn(Counting(), memory=memory).clear_memory()
    memory.close()

    with small_dqn(Counting(), replay_path=path) as agent:
        with pytest.raises(ValueError, match="were there before this agent"):
            agent.clear_memory()
        with agent.fork() as fork:
            fork.clear_memory()
            assert (len(agent.memory), len(fork.memory)) == (1, 0)

    env, settings = small_case("CQL")
    with pytest.raises(ValueError, match="data= alone"):
        rlnb.CQL(env, **settings).clear_memory()


def test_a_file_that_was_left_half_cleared_opens_empty(tmp_path):
    path = tmp_path / "steps.h5"
    with rlnb.ReplayMemory(Counting.observation_space, Counting.action_space, 9, path=path) as old:
        old.add([0], 0, 1, [1])
        Storage.of(old).ring().oldest[...] = 2  # the first thing that clearing does
    with rlnb.ReplayMemory.open(path) as memory:
        memory.add([5], 1, 7, [6])
        assert memory[:].reward.tolist() == [7]


@pytest.mark.thorough
@pytest.mark.parametrize("on_disk", [False, True])
def test_no_old_step_reaches_a_window_or_a_draw(on_disk, tmp_path):
    env = Counting(length=5)
    kept = {"replay_path": tmp_path / "steps.h5"} if on_disk else {}
    agent = small_dqn(env, history_sizes=(2, 0, 1), prioritized=True, buffer_size=30, **kept)
    train(agent, 48).clear_memory()
    env.length = 2
    steps = stored(train(agent, 4))
    assert steps.observation["observations"][..., 0].tolist() == [[0, 0], [0, 1]] * 2
    assert steps.observation["rewards"][:, 0].tolist() == [0, 1] * 2
    assert set(agent.memory.sample(100).position) == {0, 1, 2, 3}


@pytest.mark.thorough
def test_dyna_forgets_its_model_and_keeps_its_table():
    agent = train(rlnb.DynaQ(rlnb.Gridworld("S..G"), seed=0), 200)
    table = agent.table
    agent.clear_memory()
    np.testing.assert_array_equal(agent.table, table)
    visits = agent.visits
    assert np.count_nonzero(train(agent, 1).visits - visits) == 1  # it plans with that step alone
