"""The dashboard with a user's own settings, whatever their names, ranges and values."""

import math

import board_helpers
import pytest
from helpers import small_dqn
from hypothesis import given
from hypothesis import strategies as st

import rlnb
from rlnb.backend.checks import Number, text
from rlnb.backend.frameworks import keras
from rlnb.lab.slider_ranges import nearest, notches
from rlnb.lab.typed import read

BANDIT = "rlnb/Bandit-v0"
TEXTS = "cost(usd)", "<b>", "(1, 2)", "linear(1.0, 0.0, 5)", "<function f at 0x1>", "it's\n", "inf"


class Thermostat(rlnb.QLearning):
    class Settings(rlnb.QLearning.Settings):
        temperature = rlnb.setting(21.0, "The room's, in °C.", low=16, high=28)
        tau = rlnb.setting(300.0, "A time constant, in seconds.", low=60, high=3600)
        ent_coef = rlnb.setting(-2.0, "Any number.")
        n_epochs = rlnb.setting(50, "A count.", low=40, high=60, kind="scalar")
        label = rlnb.setting("plain", "Text.")
        extra = rlnb.setting(None, "Anything at all.")


def settings_in_code(board):
    code = board.code().removesuffix("agent.plot()")
    exec(code, names := {"Thermostat": Thermostat})
    return names["agent"].config


@pytest.fixture
def board():
    board = rlnb.dashboard(Thermostat(BANDIT, seed=0), threaded=False)
    yield board
    board.close()


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("temperature", (16, 28)),
        ("tau", (60, 3600)),
        ("ent_coef", (-10, 10)),
        ("n_epochs", (40, 60)),
    ],
)
def test_a_slider_spans_its_own_settings_range_whatever_its_name(board, name, ends):
    stops = board_helpers.notches(board, name)
    for stop, end in zip((stops[0], stops[-1]), ends, strict=True):
        board_helpers.enter(board, name, stop)
        assert getattr(board.agent.config, name) == end


def test_a_setting_may_declare_its_slider_and_a_new_default_keeps_that():
    class Own(rlnb.QLearning):
        class Settings(rlnb.QLearning.Settings):
            learning_rate = 0.5
            price = rlnb.setting(3.0, "In euros.", slider=(0.1, 10, "log"))

    board = rlnb.dashboard(Own(BANDIT), threaded=False)
    price, rate = (
        [*map(float, board_helpers.notches(board, name))] for name in ("price", "learning_rate")
    )
    assert (price[0], price[len(price) // 2], price[-1]) == (0.1, 1, 10)
    assert (rate[0], rate[-1]) == (1e-6, 1)
    board.close()


def test_each_slider_has_a_scale_that_suits_its_setting():
    board = rlnb.dashboard(rlnb.DQN("CartPole-v1", hidden=4), threaded=False)
    gamma, rate, count = (
        board_helpers.notches(board, name)
        for name in ("gamma", "learning_rate", "target_update_interval")
    )
    board.close()
    places = [gamma.index(x) for x in ("0.0", "0.9", "0.99", "0.999", "0.9999", "1.0")]
    assert places == [0, 12, 24, 36, 48, 49]
    assert [rate.index(x) for x in ("1e-05", "0.0001", "0.001")] == [12, 24, 36]
    assert count[:4] == ["1", "2", "3", "4"]
    assert all(x.isdigit() for x in count)


@pytest.mark.parametrize(
    "slider", [(0, 2), (1, 0), (0, 1, "log"), (0, 0.1, "near 1"), (0.1, 1, "exp"), (0,), 1, "ab"]
)
def test_a_slider_that_does_not_fit_its_setting_is_refused(slider):
    with pytest.raises(ValueError, match="slider must be"):
        rlnb.setting(0.5, high=1, slider=slider)


@given(
    numbers=st.lists(st.integers(-(10**6), 10**6), min_size=3, max_size=3).map(sorted),
    unit=st.sampled_from([1, 1e-9, 1e15]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_any_range_gives_a_slider_of_allowed_values(numbers, unit, flags):
    low, value, high = (number * unit for number in numbers)
    no_low, no_high, above, optional = flags
    low, high = -math.inf if no_low else low, math.inf if no_high else high
    check = Number(low, high, unit == 1, above and low < value, optional)
    found = notches(check, None, value)
    assert [check(notch) for notch in found] == found
    assert found[nearest(found, value)] is not None
    assert len(found) < 2100


def test_text_stays_text_in_the_code(board):
    agent = board.agent
    for words in TEXTS:
        agent.set(minimize=words, label=words, extra=words)
        assert settings_in_code(board) == agent.config

    for words in TEXTS:  # and when it was given at the start
        first = rlnb.dashboard(
            Thermostat(BANDIT, seed=0, minimize=words, extra=(words, 1)), threaded=False
        )
        assert settings_in_code(first) == first.agent.config
        first.close()


def test_objects_stay_objects_in_the_code_after_a_load(board, tmp_path):
    agent = board.agent
    agent.set(epsilon=rlnb.linear(1, 0, 5), optimizer=rlnb.TorchAdam())
    for value in {"Adam(": 1}, (rlnb.SGD(), math.inf), ("linear(", 2):
        agent.set(extra=value)
        assert settings_in_code(board) == agent.config
    agent.save(tmp_path / "agent")
    loaded = rlnb.dashboard(rlnb.load(tmp_path / "agent", cls=Thermostat), threaded=False)
    assert loaded.code() == board.code()
    loaded.close()


def test_a_keras_optimiser_in_the_code_does_not_bring_back_its_first_rate():
    first = keras.optimizers.Nadam(0.5, clipnorm=1.0)
    agent = small_dqn(optimizer=first, learning_rate=1e-3, max_grad_norm=10.0)
    board = rlnb.dashboard(agent, threaded=False)
    assert settings_in_code(board) == agent.config
    agent.set(optimizer=keras.optimizers.SGD(0.25), learning_rate=1e-3)
    assert settings_in_code(board) == agent.config
    board.close()


def test_the_code_keeps_a_task_that_was_held_out():
    agent = rlnb.QLearning(rlnb.Gridworld("S.G"), seed=0, eval_env=rlnb.Gridworld("G.S"))
    board = rlnb.dashboard(agent, threaded=False)
    assert "eval_env=rlnb.Gridworld(text='G.S'" in board.code()
    board.close()


@pytest.mark.parametrize("typed", ["2024", "1,000", "none", "True", "linear(1, 0, 5)", "cost(usd)"])
def test_what_is_typed_for_a_text_setting_stays_text(typed):
    assert read(typed, text) == typed
