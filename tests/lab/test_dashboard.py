"""The dashboard without a browser: its verbs, and the commands that the page sends."""

import gc
import itertools
import threading
import time
from collections import deque
from types import SimpleNamespace

import ipywidgets
import numpy as np
import pytest
from board_helpers import (
    closed_afterwards,  # noqa: F401
    curve,
    drop,
    enter,
    in_tab,
    message,
    notches,
    post,
    send,
    shown,
    timeline,
    wait_until,
)
from helpers import (
    Counting,
    TensorCounting,
    assert_identical,
    small_case,
    small_dqn,
    train,
    weights,
)
from hypothesis import given
from hypothesis import strategies as st

import rlnb
from rlnb.backend.compiler import reuse
from rlnb.backend.frameworks import keras
from rlnb.lab import registry
from rlnb.lab.subjects import key_of
from rlnb.loading import ALGORITHMS
from rlnb.views import cells


def train_on(board, steps=500):
    goals = [(agent, agent.steps + steps) for agent in board.agents]
    wait_until(lambda: all(agent.steps >= goal for agent, goal in goals))


def test_a_hand_tuned_run_compiles_nothing_and_its_code_repeats_it(monkeypatch):
    agent = train(small_dqn(), 4)
    board, graphs = rlnb.dashboard(agent, speed=10_000), dict(reuse._settled)
    send(board, "start")
    for name, value in ("gamma", 0.9), ("learning_rate", 0.01), ("target_update_interval", 123):
        train_on(board)
        board.controls[name].value = value
        wait_until(lambda name=name, value=value: getattr(agent.config, name) == value)
    send(board, "fork")
    board.controls["epsilon"].value = 0.5
    board.agent.set(epsilon=rlnb.linear(1, 0, 10**5), optimizer=rlnb.Adam())
    board.agent.set(optimizer="adam")
    train_on(board)
    board.pause()

    assert agent.history.changes.setting.tolist() == [
        "gamma",
        "learning_rate",
        "target_update_interval",
    ]
    trainers = [key for key in reuse._settled if key not in graphs and ".train'" in repr(key[0])]
    assert len(trainers) <= 1  # at most for the optimiser
    for each in board.agents:
        board.select(each)
        exec(board.code(), names := {})
        assert_identical(names["agent"], each)
    assert "agent.set(gamma=0.9)" in in_tab(board, "code", "code")


def test_a_fork_goes_on_from_the_same_point_and_only_it_is_changed():
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    board.run(400)
    same, changed = board.fork(), board.fork()
    board.controls["learning_rate"].value = 0.02
    board.run(400)
    assert [a.steps for a in board.agents] == [800] * 3
    assert_identical(agent, same)
    assert not np.array_equal(weights(agent), weights(changed))
    send(board, "select", key=key_of(agent))
    assert board.agent is agent
    assert board.controls["learning_rate"].value == agent.config.learning_rate(800)
    drop(board)
    assert board.agents == [same, changed]


@pytest.mark.thorough
def test_step_reset_and_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
    agent = small_dqn(TensorCounting(), model=model)
    first, board = weights(agent), rlnb.dashboard(agent)
    board.run(100)
    send(board, "step")
    assert (shown(board, "tab"), "step 100 → 104" in shown(board, "step")) == ("step", True)
    send(board, "save")
    assert "104-2.rlnb" in send(board, "save")
    assert len(list(tmp_path.iterdir())) == 2

    board.controls["gamma"].value = 0.5
    send(board, "reset")
    assert (agent.steps, len(agent.memory), agent.config.gamma) == (0, 0, 0.5)
    np.testing.assert_array_equal(weights(agent), first)
    assert (board.earlier[0].steps, len(board.earlier[0].memory)) == (104, 104)
    board.run(100)
    assert_identical(agent, train(small_dqn(TensorCounting(), model=model, gamma=0.5), 100))
    assert shown(board, "clip")["gif"].startswith("R0lGOD")  # "GIF" in base64


def test_errors_show_as_text_and_training_can_go_on():
    class Failing(Counting):
        def step(self, action):
            if self.total == 30:
                self.total += 1
                raise OSError("<b>the robot is unplugged")
            return super().step(action)

    board = rlnb.dashboard(agent := small_dqn(Failing()))
    board.start()
    wait_until(lambda: board.error)
    assert "&lt;b&gt;the robot is unplugged" in send(board, "pause")
    assert (board.running, agent.steps) == (False, 28)
    assert "eval_every must be a whole number" in enter(board, "eval_every", "soon")
    board.start()
    train_on(board, 40)
    board.pause()
    assert board.error is None
    wait_until(lambda: "Nothing to watch" in shown(board, "clip")["caption"])


def test_without_a_thread_the_browsers_ticks_train():
    board = rlnb.dashboard(agent := train(small_dqn(), 4), threaded=False)
    board.start()
    assert agent.steps == 4
    assert shown(board, "toolbar")["ticks"]
    send(board, "tick")
    assert agent.steps > 4
    assert "rlnb dashboard" not in [thread.name for thread in threading.enumerate()]
    send(board, "pause")
    assert not board.running
    assert agent.step().updates == 1


@pytest.mark.e2e
def test_making_it_again_leaves_one_trainer_and_no_widgets():
    def counts():
        gc.collect()
        live = sum(isinstance(x, ipywidgets.Widget) for x in gc.get_objects())
        return len(registry.boards), live, threading.active_count()

    agent, seen = train(small_dqn(), 4), []
    for _ in range(4):
        board = rlnb.dashboard(agent)
        board.start()
        train_on(board, 4)
        seen.append(counts())
    assert seen[1] == seen[3]
    other = rlnb.dashboard(small_dqn())
    other.start()
    assert not board.running


@pytest.mark.quick_cases("DQN", "PPO", "QLearning")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_changeable_setting_has_a_control_that_works(name):
    task, settings = (rlnb.Maze(size=8), {}) if name == "A2C" else small_case(name)
    agent = ALGORITHMS[name](task, seed=0, max_grad_norm=5000.0, **settings)
    board = rlnb.dashboard(agent, threaded=False)
    of_the_agent = board.controls.keys() - agent.task_parameters.keys()
    assert of_the_agent == set(agent.config.to_dict("scalar", "host", "switch"))
    assert board.controls["max_grad_norm"].value == 5000  # which is off the slider
    assert agent.history.changes.empty
    for setting in agent.config.to_dict("scalar"):
        if setting == "depth_coef" and name != "A2C":  # only a navigator takes it
            assert not shown(board, "values")[setting]["inUse"]
            continue
        stops = notches(board, setting)
        for position in 1, 0, len(stops) - 1:
            assert enter(board, setting, stops[position]) == ""
            assert str(getattr(agent.config, setting)) == stops[position]
            assert shown(board, "values")[setting]["position"] == position
    board.controls["optimizer"].value = "adadelta"
    board.controls["log_every"].value = "7"
    config = agent.config
    assert (config.max_grad_norm, config.optimizer, config.log_every) == (None, "adadelta", 7)
    assert board.error is None


@pytest.fixture(scope="module")
def ppo():
    return rlnb.PPO("CartPole-v1", seed=0, hidden=4)


def test_what_is_typed_is_set_exactly(ppo):
    board = rlnb.dashboard(ppo, threaded=False)
    for name, typed, value in [
        ("gamma", "0.9995", 0.9995),
        ("learning_rate", "0.0003", 0.0003),
        ("learning_rate", "0", 0),
        ("learning_rate", " 3e-4 ", 0.0003),
        ("ent_coef", ".0001", 0.0001),
        ("ent_coef", "0.5", 0.5),
        ("ent_coef", "linear(0.1, 0, 10_000)", rlnb.linear(0.1, 0, 10_000)),
        ("ent_coef", "0.1", 0.1),  # which is where the schedule stood
        ("clip_range", "rlnb.linear(1, end=0, steps=1e3)", rlnb.linear(1, 0, 1000)),
        ("n_epochs", "123", 123),
        ("budget", "1e6", 1_000_000),
        ("clip_rewards", "12345.678", 12345.678),
        ("clip_rewards", "None", None),
        ("eval_every", "7", 7),
        ("eval_every", "none", None),
        ("save_dir", "2024", "2024"),
        ("save_dir", "'<b>, old'", "<b>, old"),
        ("optimizer", "Adam(beta_1=0.8)", rlnb.Adam(beta_1=0.8)),
        ("optimizer", "SGD", "sgd"),
    ]:
        assert "Not set" not in enter(board, name, typed)
        assert getattr(ppo.config, name) == value
    values = shown(board, "values")
    assert (values["gamma"]["text"], values["save_dir"]["text"]) == ("0.9995", "<b>, old")
    enter(board, "optimizer", values["optimizer"]["menu"][-1])
    assert ppo.config.optimizer == rlnb.Adam(beta_1=0.8)

    @given(st.floats(0, 1e30))
    def any_number(number):
        enter(board, "vf_coef", repr(number))
        board.controls["ent_coef"].value = number
        assert ppo.config.vf_coef == ppo.config.ent_coef == number

    any_number()
    assert board.error is None


def test_what_cannot_be_set_is_refused_in_words(ppo):
    board, config = rlnb.dashboard(ppo, threaded=False), ppo.config
    for name, typed, words in [
        ("gamma", "0,95", "without commas"),
        ("budget", "1,000", "without commas"),
        ("gamma", "1.5", "from 0 to 1; got 1.5"),
        ("gamma", "0.9x", "from 0 to 1"),
        ("gamma", "None", "from 0 to 1"),
        ("gamma", "<b>", "<b>"),
        ("gamma", "float(1)", "from 0 to 1"),
        ("gamma", "linear(1, 2, 3)", "Each end of the schedule"),
        ("gamma", "linear(1, 0)", "steps"),
        ("learning_rate", "-1e-3", "at least 0"),
        ("learning_rate", "1e999", "at least 0"),
        ("n_epochs", "2.5", "whole number"),
        ("log_every", "linear(1, 2, 3)", "cannot follow a schedule"),
        ("stop_accuracy", "0.9", "set eval_every too"),
        ("optimizer", "Adam(beta_1=2)", "below 1"),
    ]:
        assert words in enter(board, name, typed)
        assert ppo.config is config
    board.controls["gamma"].value = 1.5
    assert (board.controls["gamma"].value, ppo.config) == (config.gamma, config)
    assert "Not set" not in enter(board, "gamma", "0.5")


def test_a_control_follows_a_schedule_a_fork_and_a_cell_and_changes_nothing_by_that():
    board = rlnb.dashboard(agent := small_dqn(epsilon=rlnb.linear(1, 0, 400)), threaded=False)
    control = board.controls["epsilon"]
    assert isinstance(control, ipywidgets.DOMWidget)
    board.run(200)
    position = shown(board, "values")["epsilon"]["position"]
    assert (control.value, notches(board, "epsilon")[position]) == (0.5, "0.5")
    board.fork(epsilon=0.25).set(epsilon=0.125)
    board.pause()
    assert control.value == 0.125
    assert agent.history.changes.empty


def test_a_value_goes_to_the_agent_that_was_chosen_just_before():
    board = rlnb.dashboard(agent := train(small_dqn(gamma=0.9), 4))
    twin = board.fork(gamma=0.8)
    board.start()
    with board._turns.mine():  # as when the agents are busy
        for chosen, typed in (agent, "0.8"), (twin, "0.7"):
            post(board, "select", key=key_of(chosen))
            post(board, "set", name="gamma", value=typed)
    board.pause()
    assert (agent.config.gamma, twin.config.gamma, board.agent) == (0.8, 0.7, twin)


@pytest.mark.parametrize("threaded", [True, False])
def test_training_waits_while_no_page_shows_it(threaded):
    def views(count):
        return lambda: board.widget.set_state({"_view_count": count})

    def running_after(act):
        act()
        with board._my_turn():
            return board.running

    board = rlnb.dashboard(train(small_dqn(), 4), threaded=threaded)
    assert not running_after(views(1))
    for hide in board.widget.get_state, views(0):  # a reload; a cleared output
        assert running_after(board.start)
        assert not running_after(hide)
        assert running_after(views(1))
    assert not running_after(views(0))
    board.pause()
    assert not running_after(views(1))


def test_running_the_cell_again_loses_no_agent(monkeypatch):
    shell, runs = SimpleNamespace(), itertools.count()
    monkeypatch.setattr(cells, "ipython_shell", lambda: shell)

    def run_cell(agent):
        shell.parent_header = {"metadata": {"cellId": "a"}, "header": {"msg_id": next(runs)}}
        return rlnb.dashboard(agent, threaded=False)

    board = run_cell(agent := train(small_dqn(), 4))
    forks = [board.fork(gamma=gamma) for gamma in (0.7, 0.6, 0.5)]
    board = run_cell(agent)
    assert (board.agents, shown(board, "agents")["shown"]["key"]) == (
        [agent, *forks],
        key_of(forks[2]),
    )
    assert board.controls["gamma"].value == 0.5
    board.run(4)
    assert [each.steps for each in board.agents] == [8] * 4
    for _ in range(2):  # a cell that also makes the agent
        assert run_cell(small_dqn()).earlier == [agent, *forks]
    with pytest.raises(ValueError, match="another kind"):
        run_cell(rlnb.A2C("CartPole-v1", hidden=4)).rewind(0, agent)
    assert run_cell(small_dqn(TensorCounting())).earlier == []


@pytest.mark.thorough
def test_an_asynchronous_agent_on_a_gridworld():
    board = rlnb.dashboard(agent := rlnb.A3C("rlnb/Gridworld-v0", seed=0, n_workers=2, hidden=4))
    board.start()
    train_on(board, 100)
    board.pause()
    wait_until(lambda: board._turns.thread is None)
    assert board.error is None
    assert "Learned: off by" in next(iter(shown(board, "map")["grids"]))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rlnb work")]
    assert "may not repeat exactly" in board.code()
    assert agent.steps >= 100


@pytest.mark.thorough
def test_a_click_goes_back_to_watch_step_and_branch():
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    board.run(400)
    send(board, "rewind", key=key_of(agent), step=199)
    assert shown(board, "toolbar")["past"] == {"name": "original", "step": 200}
    assert "Greedy, at step 200:" in shown(board, "clip")["caption"]
    send(board, "step_there")
    assert "step 200 → 204" in shown(board, "step")
    board.controls["gamma"].value = 0.5  # which branches
    branch, alone = board.agent, train(small_dqn(), 204)
    assert (board.agents, board.past, agent.config.gamma) == ([agent, branch], None, 0.99)
    board.run(100)
    alone.set(gamma=0.5)
    assert_identical(branch, train(alone, 100))
    assert_identical(agent, train(small_dqn(), 400))
    exec(board.code(), names := {})
    assert_identical(names["agent"], branch)
    assert "First go back" in send(board, "branch")


@pytest.mark.thorough
def test_a_breakpoint_pauses_once_and_selects_the_agent_that_met_it():
    board = rlnb.dashboard(rlnb.QLearning("rlnb/FourRooms-v0", seed=0), threaded=False)
    send(board, "breakpoint", name="first_reward")
    board.run(10**6)
    assert "a step pays 1" in message(board)
    assert [(step, kind) for step, _, kind, _ in timeline(board)] == [(board.agent.steps, "pause")]
    assert (shown(board, "toolbar")["breakpoint"], board.step().rollout.reward.item()) == ("", 1)

    fork = board.fork(learning_rate=0.75)
    board.select(board.agents[0])
    board.pause_when(lambda figures: figures["learning_rate"] > 0.7)
    board.run(1000)
    assert board.agent is fork
    before = fork.steps
    board.run(10)
    assert fork.steps == before + 10


def test_stop_at_pauses_and_is_no_error():
    board = rlnb.dashboard(small_dqn(eval_every=40, eval_episodes=1, stop_at=1), threaded=False)
    board.run(1000)
    assert (board.agent.steps, board.error) == (40, None)
    assert "stop_at" in message(board)


def test_forks_have_their_own_marks_legends_files_and_speeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    board = rlnb.dashboard(agent := small_dqn(), threaded=False, panels=["grad_norm"])
    board.controls["tau"].value = 0.5
    board.run(100)
    for gamma in 0.5, 0.25:
        board.select(agent)
        board.fork(gamma=gamma)
    names = [(each["name"], each["differences"]) for each in shown(board, "agents")["agents"]]
    assert names == [("original", ""), ("fork 1", "gamma=0.5"), ("fork 2", "gamma=0.25")]
    assert timeline(board) == [
        (0, "original", "change", "tau=0.5"),
        (100, "fork 1", "fork", "forked from original"),
        (100, "fork 1", "change", "gamma=0.5"),
        (100, "fork 2", "fork", "forked from original"),
        (100, "fork 2", "change", "gamma=0.25"),
    ]
    assert board.save().name == "DQN-CartPole-v1-fork-2-100.rlnb"
    send(board, "panels", names=["length", "mean_q"])
    assert curve(board, 0, 1)[1].tolist() == agent.history.updates.mean_q.tolist()
    with pytest.raises(ValueError, match="no curve 'rewards'"):
        rlnb.dashboard(agent, panels=["rewards"])

    now = time.perf_counter()
    board._trainer._marks = {x: deque([(now - 1, 0), (now, 100)]) for x in board.agents}
    assert board._trainer.activity(agent) == "100 steps/s"


def test_reset_and_drop_can_be_undone():
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    board.run(100)
    fork = board.fork(gamma=0.5)
    drop(board)
    send(board, "reset")
    board.run(40)
    for _ in range(2):
        send(board, "undo")
    assert (board.agents, board.agent, [x.steps for x in board.earlier]) == (
        [agent, fork],
        fork,
        [40],
    )
    board.run(100)
    assert_identical(agent, train(small_dqn(), 200))
    assert agent.rewind(48).steps == 48
    assert "no reset or drop" in send(board, "undo")


def test_nothing_shown_goes_stale():
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    assert "cannot be dropped" in drop(board)
    board.controls["gamma"].value = 0.5
    assert message(board) == ""
    send(board, "tab", name="code")
    board.run(40)
    assert "agent.learn(40," in shown(board, "code")
    train(agent, 60).set(gamma=0.25)
    registry.catch_up_all()  # as at the end of a cell
    assert "100 steps" in shown(board, "status")["facts"]
    assert "gamma=0.25" in shown(board, "code")
    assert board.controls["gamma"].value == 0.25


@pytest.mark.thorough
def test_painting_a_map_compiles_nothing_and_the_values_flow_round_it(tmp_path):
    world = rlnb.Gridworld("S..G\n....", step_reward=-1, goal_reward=0)
    agent = rlnb.QLearning(world, seed=0, gamma=0.5, epsilon=1.0, learning_rate=1.0)
    board = rlnb.dashboard(agent, threaded=False)
    board.run(3000)
    assert agent.value(0) == -1.5
    graphs = set(reuse._settled)
    send(board, "paint", row=0, column=1, letter="#")
    board.run(3000)
    assert agent.value(0) == -1.875
    assert (set(reuse._settled), world.cells[0, 1]) == (graphs, ".")
    assert shown(board, "map")["grids"]["Learned: off by 0"][0][0] == "↓"
    assert "only start" in send(board, "paint", row=0, column=0, letter="X")

    assert agent.rewind(2900).evaluate(1).mean == -2
    exec(board.code(), names := {})
    for copy in names["agent"], rlnb.load(board.save(tmp_path / "a.rlnb")):
        assert_identical(copy, agent)


@pytest.mark.thorough
def test_a_population_is_steered_as_one():
    population = rlnb.population(rlnb.QLearning, "rlnb/Cliff-v0", 16, learning_rate=[0.3, 0.5])
    board = rlnb.dashboard(population, threaded=False)
    board.run(5000)
    fork = board.fork()
    assert "no clear difference. Reward +0," in shown(board, "status")["notices"][0]
    board.controls["epsilon"].value = 0.6
    board.run(3000)
    assert "Fork 1 against original: worse." in shown(board, "status")["notices"][0]
    assert {history.changes.new.item() for history in fork.histories} == {0.6}
    line = shown(board, "curves")["lines"][3]
    assert (line["name"], line["label"], line["tag"]) == ("fork 1", "learning_rate=0.5", "1b")
    _, median, low, high = curve(board, 0, 0)
    assert (low <= median).all()
    assert (median <= high).all()
    send(board, "step")
    assert "step 8,000 → 8,001" in shown(board, "step")
    exec(board.code(), names := {})
    assert_identical(names["agent"][20], fork[20])

    send(board, "reset")
    assert (fork.steps, fork.config.epsilon) == (0, 0.6)
    send(board, "undo")
    assert board.rewind(100).steps == 100
    assert (fork.steps, board.error) == (8001, None)
