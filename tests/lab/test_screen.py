"""What is on the dashboard's screen is true, and is what its buttons act on."""

import random
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from board_helpers import (
    closed_afterwards,  # noqa: F401
    curve,
    drop,
    enter,
    in_tab,
    post,
    send,
    shown,
    timeline,
)
from helpers import SMALL, assert_identical, small_dqn, train

import rlnb
from rlnb.lab import adviser
from rlnb.lab.subjects import key_of
from rlnb.scripting import script


def on_a_map(**settings):
    return rlnb.QLearning(rlnb.Gridworld("S..G\n...."), seed=0, max_episode_steps=3, **settings)


def colours(board):
    return [agent["lines"][0]["colour"] for agent in shown(board, "agents")["agents"]]


def test_in_the_past_save_and_code_are_of_that_moment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    board.run(100)
    board.controls["gamma"].value = 0.5
    board.run(100)
    send(board, "rewind", key=key_of(agent), step=48)

    assert "48 steps" in shown(board, "status")["facts"]
    assert "Saved original at step 48" in send(board, "save")
    assert_identical(rlnb.load("DQN-CartPole-v1-48.rlnb"), train(small_dqn(), 48))
    assert in_tab(board, "code", "code") == board.code()
    assert "agent.learn(48," in board.code()
    assert "0.5" not in board.code()

    send(board, "now")
    assert "agent.set(gamma=0.5)" in shown(board, "code")


def test_painting_the_past_branches_from_its_map():
    board = rlnb.dashboard(agent := on_a_map(), threaded=False)
    board.run(100)
    board.paint(0, 1, "#")
    board.run(100)
    board.rewind(50)
    assert shown(board, "map")["letters"] == "S..G...."
    assert "only start" in send(board, "paint", row=0, column=0, letter="X")
    assert (board.agents, board.past.steps) == ([agent], 50)

    send(board, "paint", row=1, column=1, letter="X")
    assert (len(board.agents), board.agent.steps) == (2, 50)
    assert shown(board, "map")["letters"] == "S..G.X.."
    board.select(agent)
    assert shown(board, "map")["letters"] == "S#.G...."
    assert timeline(board) == [
        (50, "fork 1", "fork", "forked from original"),
        (50, "fork 1", "task", "pit at row 1, column 1"),
        (100, "original", "task", "wall at row 0, column 1"),
    ]
    assert in_tab(board, "agents", "differences")["settings"] == ["the task"]


def test_a_click_on_another_agents_curve_selects_that_agent():
    board = rlnb.dashboard(agent := on_a_map(), threaded=False)
    board.fork(gamma=0.5)
    board.run(100)
    send(board, "rewind", key=key_of(agent), step=40)
    assert (board.agent, shown(board, "values")["gamma"]["text"]) == (agent, "0.99")
    send(board, "rewind", key=key_of(agent), step=100)  # the timeline's end is the present
    assert board.past is None


def test_undo_puts_back_the_order_the_colours_the_events_and_the_earlier_runs():
    board = rlnb.dashboard(agent := on_a_map(), threaded=False)
    board.controls["epsilon"].value = 0.5
    for gamma in 0.9, 0.8, 0.7, 0.6, 0.5:
        board.run(20)
        board.fork(gamma=gamma)
    for _ in range(3):
        drop(board)
    board.select(agent)
    parts = "agents", "curves", "events"
    before = [shown(board, part) for part in parts], list(board.earlier)

    drop(board)
    assert shown(board, "agents")["agents"][1]["differences"] == "gamma=0.8"
    assert (0, "fork 1", "change", "epsilon=0.5") in timeline(board)  # which it has inherited
    assert shown(board, "toolbar")["undoable"] == "the drop of the original"
    send(board, "undo")
    assert ([shown(board, part) for part in parts], board.earlier) == before

    board.select(board.agents[1])
    before = [shown(board, part) for part in parts], list(board.earlier)
    send(board, "reset")
    send(board, "undo")
    assert ([shown(board, part) for part in parts], board.earlier) == before


def test_two_clicks_on_drop_before_the_page_hears_of_the_first_take_off_one_agent():
    board = rlnb.dashboard(on_a_map(), threaded=False)
    first, second = board.fork(), board.fork()
    for _ in range(2):
        post(board, "drop", key=key_of(second))
    assert board.agents[1:] == [first]


def test_no_two_agents_share_a_colour_however_many_have_come_and_gone():
    board = rlnb.dashboard(on_a_map(), threaded=False)
    for _ in range(12):
        board.fork()
        board.drop()
    board.fork()
    board.undo()
    assert len(set(colours(board))) == 3
    assert [line["colour"] for line in shown(board, "curves")["lines"][-3:]] == colours(board)


def test_the_table_has_a_column_for_each_setting_that_differs():
    board = rlnb.dashboard(on_a_map(gamma=0.9), threaded=False)
    board.fork(gamma=0.9000001)
    board.fork(gamma=0.9, env__slip=0.25)
    table = in_tab(board, "agents", "differences")
    assert table["settings"] == ["gamma", "env__slip"]
    assert [row["settings"] for row in table["rows"]] == [
        ["0.9", "0.0"],
        ["0.9000001", "0.0"],
        ["0.9", "0.25"],
    ]
    assert timeline(board)[-1] == (0, "fork 2", "task", "env__slip=0.25")


def test_each_group_of_a_population_shows_its_own_present_settings():
    world = rlnb.Gridworld("S..G\n....")
    grid = {"epsilon": [0.05, 0.5], "gamma": [0.8, 0.9]}
    crowd = rlnb.population(rlnb.QLearning, world, 1, grid=grid, max_episode_steps=3)
    board = rlnb.dashboard(crowd, threaded=False)
    assert shown(board, "values")["epsilon"]["text"] == "varies"
    assert "grid={'epsilon': [0.05, 0.5], 'gamma': [0.8, 0.9]}" in board.code()

    board.fork(epsilon=0.05)
    assert shown(board, "values")["epsilon"]["text"] == "0.05"
    assert shown(board, "agents")["agents"][1]["differences"] == "epsilon=0.05"
    table = in_tab(board, "agents", "differences")
    assert table["settings"] == ["gamma", "epsilon"]
    assert [row["settings"][1] for row in table["rows"]] == ["0.05"] * 2 + ["0.5"] * 2 + [
        "0.05"
    ] * 4
    lines = shown(board, "curves")["lines"]
    assert [(x["tag"], x["label"], x["pattern"]) for x in lines[3::4]] == [
        ("0d", "gamma=0.9, epsilon=0.5", 0),
        ("1d", "gamma=0.9", 1),
    ]
    assert lines[3]["colour"] == lines[7]["colour"]


def test_every_one_of_many_close_changes_is_on_the_timeline():
    board = rlnb.dashboard(agent := on_a_map(), threaded=False)
    for i in range(300):
        agent.set(epsilon=(i + 1) / 1000 + 0.5)
    board.pause()
    assert [event["words"] for event in shown(board, "events")] == [
        f"epsilon={(i + 1) / 1000 + 0.5}" for i in range(300)
    ]


def test_the_worst_episodes_are_listed_first_and_can_each_be_watched():
    board = rlnb.dashboard(agent := train(small_dqn(), 4), threaded=False)
    played = board.worst_episodes(6)
    listed = shown(board, "episodes")
    assert [float(row[1]) for row in listed["rows"]] == sorted(agent.evaluate(6).rewards)
    assert listed["shown"] == np.argmin(played.rewards)
    send(board, "episode", episode=listed["numbers"][-1])
    assert shown(board, "episodes")["plot"] != listed["plot"]
    board.fork()  # whose episodes those are not
    assert shown(board, "episodes") is None


def test_the_screen_agrees_with_the_agents_all_through_a_long_sitting():
    board = rlnb.dashboard(on_a_map(log_every=10), threaded=False)
    chance = random.Random(0)
    send(board, "tab", name="code")
    board.run(10)

    def rewind():
        agent = chance.choice(board.agents)
        send(board, "rewind", key=key_of(agent), step=chance.randint(0, agent.steps))

    moves = [
        lambda: board.run(chance.randint(1, 60)),
        lambda: enter(board, "gamma", f"0.{chance.randint(1, 99)}"),
        lambda: enter(board, "epsilon", f"0.{chance.randint(1, 99)}"),
        lambda: send(board, "select", key=key_of(chance.choice(board.agents))),
        lambda: send(board, "branch" if board.past else "fork"),
        lambda: send(board, "reset"),
        lambda: send(board, "undo"),
        lambda: drop(board),
        rewind,
    ]
    for _ in range(60):
        chance.choice(moves)()
        seen = board.past or board.agent
        assert f" {seen.steps:,} steps" in shown(board, "status")["facts"]
        assert shown(board, "values")["gamma"]["text"] == str(seen.config.gamma)
        assert shown(board, "code") == script(seen)
        assert f"at step {seen.steps:,}:" in shown(board, "clip")["caption"]
        assert len(set(colours(board))) == len(board.agents)
        events = {(step, words) for step, _, _, words in timeline(board)}
        for i, agent in enumerate(board.agents, len(board.earlier)):
            changes = agent.history.changes.itertuples()
            assert {(x.step, f"{x.setting}={x.new}") for x in changes} <= events
            assert curve(board, i, 1)[1].tolist() == agent.history.updates.loss.tolist()
    assert isinstance(board.error, ValueError | None)  # such as nothing to undo


@pytest.mark.thorough
@pytest.mark.parametrize("threaded", [True, False])
def test_advice_is_ranked_and_a_change_is_tried_as_a_fork(threaded):
    agent = rlnb.QLearning("rlnb/Cliff-v0", seed=0, learning_rate=1e-4)
    board = rlnb.dashboard(agent, threaded=threaded)
    board.run(10_000)
    advice = board.advise(30)
    found = shown(board, "advice")
    assert found["verdict"] == advice.verdict()
    assert [row["interval"][1] for row in found["rows"]] == advice.table.gain.head(10).tolist()

    board.controls["epsilon"].value = 0.3  # since the advice, so no part of what is tried
    send(board, "try_advice", row=0)
    setting, value = advice.table.iloc[0][["setting", "value"]]
    fork = board.agents[1]
    assert (board.agent, fork.steps) == (fork, found["rows"][0]["start"])
    assert fork.config == agent.config.replace(epsilon=0.1).replace(**{setting: value})


def with_steps_of_the_users(is_given):
    """They are put in an untrained agent's memory, or in a memory that the agent is given."""
    agent = small_dqn()
    spaces = agent.observation_space, agent.action_space
    memory = rlnb.ReplayMemory(*spaces, SMALL["buffer_size"]) if is_given else agent.memory
    for _ in range(30):
        memory.add(np.zeros(4), 0, 7.0, np.zeros(4), True)
    return train(small_dqn(memory=memory), 8) if is_given else agent


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("make", "held"),
    [
        (lambda: with_steps_of_the_users(is_given=False), 30),
        (lambda: with_steps_of_the_users(is_given=True), 30),
        (lambda: train(small_dqn(), 40), 0),
    ],
)
def test_advice_tried_from_the_start_has_the_steps_that_the_user_gave(make, held, monkeypatch):
    def search(origin, *arguments):
        assert arguments[-1] == bool(held)  # its trials are given them too
        return SimpleNamespace(table=pd.DataFrame({"setting": ["gamma"], "value": [0.5]}), step=0)

    monkeypatch.setattr(adviser, "search_for_advice", search)
    monkeypatch.setattr(adviser.Adviser, "_show_advice", lambda *_: None)
    board = rlnb.dashboard(make(), threaded=False)
    board.advise(30)
    new = board.try_advice()
    rewards = new.memory[:].reward.tolist() if len(new.memory) else []
    assert (new.steps, new.config.gamma, rewards.count(7.0)) == (0, 0.5, held)
    assert bool(rewards) == bool(held)


@pytest.mark.thorough
def test_the_axis_says_when_steps_were_offline():
    def unit(agent):
        return shown(rlnb.dashboard(agent, threaded=False), "curves")["unit"]

    online = train(small_dqn(), 40)
    assert unit(online.fork()) == "steps"
    assert unit(train(online, 40, offline=True)) == "steps, some offline"
    assert unit(train(with_steps_of_the_users(False), 40, offline=True)) == "offline steps"


@pytest.mark.parametrize("threaded", [True, False])
def test_pause_stops_advice_and_no_thread_is_left(threaded):
    board = rlnb.dashboard(on_a_map(), threaded=threaded)
    assert "First ask for advice" in send(board, "try_advice", row=0)
    send(board, "advise", seconds=20, steps=200)
    assert (shown(board, "tab"), shown(board, "toolbar")["advising"]) == ("advice", True)
    board.pause()
    assert "interrupted" in shown(board, "advice")["verdict"]
    assert not shown(board, "toolbar")["advising"]
    assert not [x for x in threading.enumerate() if x.name.startswith("rlnb advi")]
