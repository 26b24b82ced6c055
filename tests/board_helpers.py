"""A dashboard without a browser: commands are sent, and parts are read, as its scripts do."""

import base64
import json
import time

import numpy as np
import pytest

from rlnb.lab import registry
from rlnb.lab.subjects import key_of


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    for board in list(registry.boards):
        board.close()


def wait_until(condition):
    deadline = time.perf_counter() + 120
    while not condition():
        assert time.perf_counter() < deadline
        time.sleep(0.01)


def post(board, command, **details):
    """Sends a command, and does not wait for it."""
    board.screen.channel._handle_custom_msg({"command": command, **details}, [])


def send(board, command, **details):
    """Returns the message that is shown once the command has been carried out."""
    post(board, command, **details)
    with board._my_turn():
        return message(board)


def shown(board, part):
    return json.loads(getattr(board.screen.channel, part))


def message(board):
    said = shown(board, "message")
    return said["html"] if said else ""


def enter(board, name, typed):
    """Types into a setting's box, and returns any refusal."""
    send(board, "set", name=name, value=typed)
    return shown(board, "values")[name]["refusal"]


def notches(board, name):
    return next(dial["notches"] for dial in shown(board, "dials") if dial["name"] == name)


def drop(board):
    return send(board, "drop", key=key_of(board.agent))


def in_tab(board, name, part):
    send(board, "tab", name=name)
    return shown(board, part)


def curve(board, line, panel):
    """The rows of one line's curve in one panel."""
    rows = shown(board, "curves")["lines"][line]["curves"][panel]
    return np.array([np.frombuffer(base64.b64decode(row), "<f8") for row in rows])


def timeline(board):
    """Each event as (step, agent's name, kind, words)."""
    names = {agent["key"]: agent["name"] for agent in shown(board, "agents")["agents"]}
    return [(x["step"], names[x["agent"]], x["kind"], x["words"]) for x in shown(board, "events")]
