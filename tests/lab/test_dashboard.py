"""The dashboard without a browser: its widgets are moved and clicked from Python."""

import gc
import threading
import time

import ipywidgets
import numpy as np
import pytest
from helpers import Counting, TensorCounting, assert_identical, small_dqn, train, weights

import rlnb
from rlnb.agents.loading import ALGORITHMS
from rlnb.lab import dashboard as module
from rlnb.runtime import program
from rlnb.runtime.backend import keras


@pytest.fixture(autouse=True)
def _closed_afterwards():
    yield
    for board in list(module._open):
        board.close()


def wait_until(condition):
    deadline = time.perf_counter() + 120
    while not condition():
        assert time.perf_counter() < deadline
        time.sleep(0.01)


def click(board, name):
    board._panel.buttons[name].click()
    wait_until(lambda: not board._jobs)
    with board._my_turn():
        return board._panel.message.value


def train_on(board, steps=500):
    goals = [(agent, agent.steps + steps) for agent in board.agents]
    wait_until(lambda: all(agent.steps >= goal for agent, goal in goals))


def test_a_hand_tuned_run_compiles_nothing_and_its_code_repeats_it(monkeypatch):
    agent = train(small_dqn(), 4)
    board, graphs = rlnb.dashboard(agent, speed=10_000), dict(program._compiled)
    click(board, "start")
    for name, value in ("gamma", 0.9), ("learning_rate", 0.01), ("target_update_interval", 123.4):
        train_on(board)
        board.controls[name].value = value
        wait_until(
            lambda name=name, value=value: getattr(agent.config, name) == pytest.approx(value, 0.01)
        )
    click(board, "fork")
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
    trainers = [key for key in program._compiled if key not in graphs and "_train" in repr(key[0])]
    assert len(trainers) <= 1  # at most for the optimiser
    for each in board.agents:
        board.select(each)
        exec(board.code(), names := {})
        assert_identical(names["agent"], each)
    assert "agent.set(gamma=0.9)" in click(board, "code")


def test_a_fork_goes_on_from_the_same_point_and_only_it_is_changed():
    board = rlnb.dashboard(agent := small_dqn(), threaded=False)
    board.run(400)
    same, changed = board.fork(), board.fork()
    board.controls["learning_rate"].value = 0.02
    board.run(400)
    assert [a.steps for a in board.agents] == [800] * 3
    assert_identical(agent, same)
    assert not np.array_equal(weights(agent), weights(changed))
    board._panel.chooser.value = "original"
    assert board.agent is agent
    assert board.controls["learning_rate"].value == pytest.approx(3e-3, 0.01)
    click(board, "drop")
    assert board.agents == [same, changed]


def test_step_reset_and_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
    agent = small_dqn(TensorCounting(), model=model)
    first, board = weights(agent), rlnb.dashboard(agent)
    board.run(100)
    assert "step 100 → 104" in click(board, "step")
    click(board, "save")
    assert "104-2.rlnb" in click(board, "save")
    assert len(list(tmp_path.iterdir())) == 2

    board.controls["gamma"].value = 0.5
    click(board, "reset")
    assert (agent.steps, len(agent.memory), agent.config.gamma) == (0, 0, 0.5)
    np.testing.assert_array_equal(weights(agent), first)
    assert (board.earlier[0].steps, len(board.earlier[0].memory)) == (104, 104)
    board.run(100)
    assert_identical(agent, train(small_dqn(TensorCounting(), model=model, gamma=0.5), 100))
    assert bytes(board._screen.policy.value).startswith(b"GIF")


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
    assert "&lt;b&gt;the robot is unplugged" in click(board, "pause")
    assert (board.running, agent.steps) == (False, 28)
    board.controls["eval_every"].value = "soon"
    assert "eval_every must be a whole number" in click(board, "pause")
    board.start()
    train_on(board, 40)
    board.pause()
    assert board.error is None
    wait_until(lambda: "Nothing to watch" in board._screen.caption.value)


def test_without_a_thread_the_browsers_ticks_train():
    board = rlnb.dashboard(agent := train(small_dqn(), 4), threaded=False)
    board.start()
    assert agent.steps == 4
    board._panel.ticker.value += 1
    assert agent.steps > 4
    assert "rlnb dashboard" not in [thread.name for thread in threading.enumerate()]
    setattr(board._panel.ticker, board._panel.playing, False)
    assert not board.running
    assert agent.step().updates == 1


def test_making_it_again_leaves_one_trainer_and_no_widgets():
    def counts():
        gc.collect()
        live = sum(isinstance(x, ipywidgets.Widget) for x in gc.get_objects())
        return len(module._open), live, threading.active_count()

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


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_changeable_setting_has_a_control_that_works(name):
    task = "rlnb/ProAnti-v0" if name == "Imitation" else "rlnb/Gridworld-v0"
    agent = ALGORITHMS[name](
        rlnb.Maze(size=8) if name == "A2C" else task, seed=0, max_grad_norm=5000.0
    )
    board = rlnb.dashboard(agent, threaded=False)
    assert set(board.controls) == set(agent.config.to_dict("scalar", "host", "switch"))
    assert isinstance(board.controls["learning_rate"], ipywidgets.FloatLogSlider)
    assert board.controls["max_grad_norm"].value == 5000  # its range has made room
    assert agent.history.changes.empty
    for setting in agent.config.to_dict("scalar"):
        slider = board.controls[setting]
        if setting == "depth_coef" and name != "A2C":  # only a navigator takes it
            assert board._controls[setting].box.layout.display == "none"
            continue
        for end in slider.min, slider.max:
            slider.value = 10**end if isinstance(slider, ipywidgets.FloatLogSlider) else end
        assert getattr(agent.config, setting) == pytest.approx(slider.value, 0.01)
    board._controls["max_grad_norm"]._on.value = False
    board.controls["optimizer"].value = "adadelta"
    board.controls["log_every"].value = "7"
    config = agent.config
    assert (config.max_grad_norm, config.optimizer, config.log_every) == (None, "adadelta", 7)
    assert board.error is None


def test_an_asynchronous_agent_on_a_gridworld():
    board = rlnb.dashboard(agent := rlnb.A3C("rlnb/Gridworld-v0", seed=0, n_workers=2, hidden=4))
    board.start()
    train_on(board, 100)
    board.pause()
    wait_until(lambda: board._turns.thread is None)
    assert board.error is None
    assert bytes(board._screen.values.value).startswith(b"\x89PNG")
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rlnb work")]
    assert "may not repeat exactly" in board.code()
    assert agent.steps >= 100
