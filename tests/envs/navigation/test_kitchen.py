from collections import deque

import numpy as np
import pytest
from optree import tree_map

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.envs.navigation.floor_plan import FloorPlan
from rlnb.envs.navigation.kitchen import AHEAD, DONE, DOWN, LEFT, RIGHT, UP
from rlnb.maths.random import Random

EAST, SOUTH_EAST, WEST, LEVEL = 0, 1, 4, 1
HALL = """
###########
#........C#
#........A#
#M.......C#
#T.......C#
###########
"""


def at(env, poses, seed=0):
    """States in the first plan, from (row, column, heading, tilt)."""
    state, width = env.reset(len(poses), Random(seed)), env._rooms.blocks.shape[2]
    pose = tf.constant([(r * width + c, h, t) for r, c, h, t in poses], tf.int64)
    return state | {"pose": pose, "first_pose": pose}


def take(env, state, *actions):
    rewards = []
    for action in actions:
        action = tf.fill(state["plan"].shape, np.int64(action))
        state, reward, terminated = env.step(state, action, Random(0))
        rewards.append(reward.numpy())
    return state, np.sum(rewards, 0), terminated.numpy()


def first(state):
    return tree_map(lambda x: x[0].numpy(), state)


def test_the_six_actions():
    env = rlnb.Kitchen(HALL)
    for start, actions, end in [
        ((2, 2, EAST, LEVEL), [AHEAD, AHEAD], (2, 4, EAST, LEVEL)),
        ((2, 2, EAST, LEVEL), [RIGHT, AHEAD], (3, 3, SOUTH_EAST, LEVEL)),
        ((2, 2, EAST, LEVEL), [LEFT, UP, UP], (2, 2, 7, 2)),
        ((2, 2, EAST, LEVEL), [DOWN, DOWN], (2, 2, EAST, 0)),
        ((2, 8, EAST, LEVEL), [AHEAD], (2, 8, EAST, LEVEL)),  # into the counter
        ((2, 1, SOUTH_EAST, LEVEL), [AHEAD], (2, 1, SOUTH_EAST, LEVEL)),  # past the table's corner
    ]:
        state, reward, terminated = take(env, at(env, [start]), *actions)
        np.testing.assert_array_equal(state["pose"], at(env, [end])["pose"])
        assert (reward[0], terminated[0]) == (pytest.approx(-0.01 * len(actions)), False)


@pytest.mark.parametrize(
    ("plan", "wins"),
    [
        (HALL, {(2, 5, EAST, LEVEL): 1, (2, 4, EAST, LEVEL): 0, (2, 8, WEST, LEVEL): 0}),
        ("......\n....A.\n......", {(2, 2, EAST, 0): 1, (2, 2, EAST, LEVEL): 0}),
        (".....H\n.....A\n.....H", {(2, 3, EAST, 2): 1, (2, 3, EAST, LEVEL): 0}),
        ("......C\n....F.A\n......C", {(2, 4, EAST, LEVEL): 0, (2, 6, EAST, LEVEL): 1}),
    ],
    ids=["near and ahead", "look down", "look up", "behind the fridge"],
)
def test_done_pays_if_the_target_is_near_and_in_view(plan, wins):
    env = rlnb.Kitchen(plan)
    _, reward, terminated = take(env, at(env, list(wins)), DONE)
    np.testing.assert_allclose(reward, 5 * np.array([*wins.values()]) - 0.01, rtol=1e-6)
    assert terminated.all()


@pytest.mark.thorough
def test_whenever_done_would_pay_the_apple_is_in_the_picture():
    env = rlnb.Kitchen(["train", "test", *rlnb.Kitchen.generate(8, 0)], size=32, shuffle=True)
    state = env.reset(8000, Random(0))
    paying = tree_map(lambda x: x[take(env, state, DONE)[1] > 0], state)
    pictures = env.observe(paying).numpy()
    shown = ((pictures[..., 0] > 200) & (pictures[..., 1] < 60)).any((1, 2))
    assert len(shown) > 100
    assert shown.mean() > 0.98  # another object may stand in front of it


def test_spl_by_hand():
    env = rlnb.Kitchen(HALL)
    start = at(env, [(2, 3, EAST, LEVEL)])
    for actions, success, spl in [
        ([AHEAD, AHEAD, DONE], 1, 1),
        ([LEFT, RIGHT, AHEAD, AHEAD, AHEAD, DONE], 1, 3 / 6),
        ([AHEAD, DONE], 0, 0),
        ([AHEAD, AHEAD], 0, 0),
    ]:
        measures = env.measures(first(take(env, start, *actions)[0]))
        assert measures == {"success_rate": success, "spl": spl}


@pytest.mark.thorough
@pytest.mark.parametrize("targets", ["apple", ("apple", "mug")])
def test_shortest_paths_equal_a_search_through_the_task_itself(targets):
    env = rlnb.Kitchen(HALL, targets=targets)
    cells = np.argwhere(env._rooms.plans[0].walkable)
    poses = [(r, c, h, t) for r, c in cells for h in range(8) for t in range(3)]
    leads_to = {}
    for found in [[False]] if targets == "apple" else [[False] * 2, [True, False], [False, True]]:
        states = at(env, poses) | {"found": tf.constant([found] * len(poses))}
        for action in range(6):
            after, reward, ended = take(env, states, action)
            rows = states["pose"], after["pose"], after["found"], reward, ended
            for old, new, now, pays, over in zip(*map(np.array, rows), strict=True):
                if pays > 0 or not over:
                    leads_to.setdefault((*old, *found), []).append("won" if over else (*new, *now))

    places = frozenset(first(states)["places"][env._wanted()].tolist())
    for start in list(leads_to)[: len(poses) : 37]:
        steps, waiting = {start: 0}, deque([start])
        while "won" not in steps:
            for new in leads_to[old := waiting.popleft()]:
                waiting += [] if new in steps else [new]
                steps.setdefault(new, steps[old] + 1)
        assert env._rooms.actions_needed(0, places)[start[:3]] == steps["won"]


def test_two_targets_are_each_found_once():
    env = rlnb.Kitchen(HALL, targets=["Apple", "mug"])
    state, reward, terminated = take(env, start := at(env, [(2, 5, EAST, LEVEL)]), DONE)
    assert (reward[0], terminated[0]) == (pytest.approx(4.99), False)
    assert (env.observe(state) != env.observe(start)).numpy().any()  # the apple is gone
    assert take(env, state, DONE)[1:] == (pytest.approx(-0.01), True)
    state, reward, terminated = take(env, state, *[RIGHT] * 4, AHEAD, DONE)
    assert (reward[0], terminated[0]) == (pytest.approx(4.94), True)
    assert env.measures(first(state))["success_rate"] == 1


@pytest.mark.thorough
def test_starts_and_shuffles_cover_what_they_should():
    env = rlnb.Kitchen([HALL.replace("#T", "#?"), "galley"], shuffle=True)
    state = tree_map(np.array, env.reset(4000, Random(0)))
    hall, galley = (state["places"][state["plan"] == plan] for plan in (0, 1))
    assert {*map(tuple, hall[:, :2])} == {(a, b) for a in range(3) for b in range(3) if a != b}
    assert (hall[:, 2:] == -1).all()
    assert all(len({*row}) == 5 for row in galley)
    assert {*galley[:, 0]} == set(range(6))
    starts = state["pose"][state["plan"] == 0]
    assert [len({*column}) for column in starts.T] == [30, 8, 3]
    assert len(np.unique(rlnb.Kitchen("galley").reset(50, Random(0))["places"], axis=0)) == 1


def test_generated_plans_are_seeded_and_sound():
    plans = rlnb.Kitchen.generate(30, seed=5)
    assert plans[:3] == rlnb.Kitchen.generate(3, seed=5)
    assert len({*plans, *rlnb.Kitchen.generate(10, seed=6)}) == 40
    env = rlnb.Kitchen([*plans, "train", "test"], targets=["apple", "mug"], shuffle=True)
    assert len(env._rooms.plans) == 34
    assert all(75 <= plan.walkable.sum() <= 160 for plan in env._rooms.plans)
    heights = np.concatenate([plan.centres[:, 2] for plan in env._rooms.plans])
    assert len({*heights}) == 4  # floor, table, counter and shelf


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ("....\n\n..A\n", {}, "Line 3 of the plan has 3 cells, and the first has 4"),
        ("....\n.A.!\n", {}, "Line 2 of the plan has '!'"),
        ("\n....\n.M..\n", {}, "no target in lines 2 to 3 of the plan: put A"),
        ("....\n.A..\n", {"targets": ["apple", "mug"]}, "put M where the mug is"),
        ("A...\n.A..\n", {}, "Line 2 of the plan has a second apple"),
        ("....#..\n\n....#.A\n", {}, "Line 3 of the plan: the apple in column 7 is out of reach"),
        ("A....#.\n.....#?\n", {"shuffle": True}, "Line 2 .* spare place .* Shuffling"),
        ([HALL, "..\n...\n"], {}, "Line 2 of plan 2"),
        ("", {}, "no floor"),
        (("." * 41 + "\n") * 2, {}, "over 40 cells"),
        ("trian", {}, "no file 'trian'. The built-in plans: train, test"),
        (HALL, {"targets": "pear"}, "Each target must be one of 'apple'"),
        (HALL, {"size": 4}, "size must be a whole number from 8"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line_and_cause(plan, options, message):
    with pytest.raises(ValueError, match=message):
        rlnb.Kitchen(plan, **options)


def test_a_plan_from_a_spreadsheet_is_the_same_kitchen(tmp_path):
    path = tmp_path / "plan.csv"
    rows = (";".join(line.lower()) for line in HALL.splitlines())
    path.write_bytes("\ufeff".encode() + "\r\n\r\n".join(rows).encode())
    (saved,), clean = rlnb.Kitchen(path)._rooms.plans, FloorPlan(HALL, "")
    for name in "blocks", "centres", "sightings", "floor":
        np.testing.assert_array_equal(getattr(saved, name), getattr(clean, name))


@pytest.mark.thorough
def test_the_picture_says_whether_done_would_win():
    env = rlnb.Kitchen(HALL)
    for pose, words in {
        (2, 6, EAST, LEVEL): "Done wins",
        (2, 4, EAST, LEVEL): "Too far: the apple is 1.3 m away",
        (2, 6, WEST, LEVEL): "Near the apple: turn, or look up or down.",
    }.items():
        assert env.caption(first(state := at(env, [pose]))).startswith(words)
        assert (take(env, state, DONE)[1][0] > 0) == (words == "Done wins")
    assert env.caption(first(take(env, at(env, [(2, 6, EAST, LEVEL)]), DONE)[0])) == "Found."
