import numpy as np
import pytest
from optree import tree_map

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.envs.navigation.floor_plan import _largest_part
from rlnb.maths.random import Random

FORWARD, BACK, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT = range(6)


def ring(goal=(3.5, 3.5), apple=(1.5, 3.5), n=1):
    """A corridor round one block, with the agent in its north-west corner, facing east."""
    env = rlnb.Maze(junctions=2, fruit=1, size=16)
    assert (env._blocks[0, 1:-1, 1:-1] > 0).sum() == 1
    others = [cell for cell in env._cells[0].tolist() if tuple(cell) not in (goal, apple)]
    place = {"cells": [goal, apple, *others], "position": (1.5, 1.5), "heading": 0.0}
    return env, env.reset(n, Random(0)) | {k: tf.constant([v] * n) for k, v in place.items()}


def take(env, state, *actions):
    rewards = []
    for i, action in enumerate(actions):
        action = tf.fill(state["goals"].shape, action)
        state, reward, terminated = env.step(state, action, Random(i))
        assert not terminated.numpy().any()
        rewards.append(float(reward[0]))
    return state, rewards


@pytest.mark.parametrize(
    ("actions", "position", "velocity"),
    [
        ([FORWARD], (1.75, 1.5), (0.5, 0, 0)),
        ([FORWARD, FORWARD], (2.125, 1.5), (0.75, 0, 0)),
        ([RIGHT], (1.5, 1.75), (0, 0.5, 0)),
        ([LEFT], (1.5, 1.25), (0, -0.5, 0)),
        ([BACK, BACK], (1.25, 1.5), (0, 0, 0)),  # into the wall
        ([TURN_LEFT], (1.5, 1.5), (0, 0, -1)),
        ([TURN_RIGHT] * 3 + [FORWARD], (1.5, 1.75), (0.5, 0, 0)),
        ([FORWARD, TURN_RIGHT], (1.875, 1.5), (3**0.5 / 8, -1 / 8, 1)),  # it glides on
    ],
)
def test_movement_by_hand(actions, position, velocity):
    env, state = ring()
    state, _ = take(env, state, *actions)
    np.testing.assert_allclose(state["position"][0], position, atol=1e-6)
    np.testing.assert_allclose(env.observe(state)["velocity"][0], velocity, atol=1e-6)


def test_fruit_pays_once_and_vanishes():
    env, start = ring(apple=(2.5, 1.5))
    state, rewards = take(env, start, FORWARD, FORWARD, FORWARD, BACK)
    assert rewards == [0, 1, 0, 0]
    assert env.measures(tree_map(lambda x: x[0].numpy(), state)) == {"goals": 0, "fruit": 1}
    depths = [env.view(start | {"eaten": s["eaten"]})[1][0, 9, 8] for s in (start, state)]
    np.testing.assert_allclose(depths, [1, 2.5], atol=0.01)


def test_the_goal_pays_and_sends_the_agent_elsewhere_in_the_same_maze():
    env, start = ring(goal=(2.5, 1.5), n=200)
    state, rewards = take(env, start, FORWARD, FORWARD)
    assert rewards == [0, 10]
    assert {*map(tuple, state["position"].numpy())} == {*map(tuple, start["cells"][0, 2:].numpy())}
    np.testing.assert_array_equal(state["cells"], start["cells"])


@pytest.mark.thorough
def test_no_walk_enters_a_wall():
    env, random = rlnb.Maze(10), np.random.default_rng(0)
    state = env.reset(300, Random(0))
    for i in range(40):
        state, *_ = env.step(state, random.choice(6, 300, p=[0.5] + [0.1] * 5), Random(i))
        x, y = state["position"].numpy().astype(int).T
        assert not env._blocks[state["layout"], y, x].any()


def test_layouts_are_seeded_connected_and_fixed_or_random():
    mazes = rlnb.Maze(20, seed=3, junctions=5)._blocks
    assert len(np.unique(mazes > 0, axis=0)) == 20
    assert all((_largest_part(maze == 0) == (maze == 0)).all() for maze in mazes)
    np.testing.assert_array_equal(rlnb.Maze(seed=3, junctions=5)._blocks, mazes[:1])

    def kinds(name, **options):
        return len(np.unique(rlnb.Maze(**options).reset(100, Random(0))[name], axis=0))

    assert [kinds("layout"), kinds("layout", layouts=5)] == [1, 5]
    assert [kinds("cells", shuffle=True), kinds("cells")] == [100, 1]


@pytest.mark.thorough
def test_the_two_arms_look_alike_until_the_agent_is_in_one():
    env = rlnb.TwoArmMaze(size=64)
    state = env.reset(200, Random(0))
    assert {tuple(x) for x in state["cells"][:, 0].numpy()} == {(1.5, 1.5), (7.5, 3.5)}
    assert {tuple(x) for x in state["position"].numpy()} == {(4.5, 2.5)}
    other = state | {"cells": tf.gather(env._cells, 1 - state["layout"])}
    np.testing.assert_array_equal(env.view(state)[0], env.view(other)[0])


@pytest.mark.thorough
def test_trips_are_timed_and_an_unfinished_one_counts():
    env = rlnb.TwoArmMaze()
    state = env.reset(1, Random(0))
    for wait in 5, 2, 1:
        state, _ = take(env, state, *[TURN_LEFT] * wait)
        state, rewards = take(env, state | {"position": state["cells"][:, 0]}, TURN_LEFT)
        assert rewards == [10]
    state, _ = take(env, state | {"heading": tf.zeros([1])}, *[FORWARD] * 15)
    assert 7.5 < state["position"][0, 0] <= 7.8  # the end of the corridor, in a maze that is oblong
    measures = env.measures(tree_map(lambda x: x[0].numpy(), state))
    assert measures == {"goals": 3, "first_trip": 6, "later_trip": (3 + 2 + 15) / 2}


@pytest.mark.long
def test_an_agent_with_lstms_returns_faster_than_it_searched():
    def saved(seed):
        agent = rlnb.PPO(rlnb.TwoArmMaze(), seed=seed).learn(display=False)
        trips = agent.evaluate(256, deterministic=False).measures
        return 1 - trips["later_trip"].mean() / trips["first_trip"].mean()

    assert sum(saved(seed) >= 0.3 for seed in range(5)) >= 4
