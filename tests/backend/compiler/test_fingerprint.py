import functools
import types

import numpy as np
import pytest

from rlnb.backend.compiler.fingerprint import fingerprint

SOURCE = """
import functools, types, numpy as np, settings
number, table, array = 1, {"a": [1]}, np.zeros(3)
options = types.SimpleNamespace(scale=1)
class Constants:
    scale = 1
def deep():
    return [number for _ in range(2)]
def read(default=table):
    return deep(), array, options.scale, Constants.scale, settings.scale, read
unread = 1
"""


@pytest.fixture
def cell(monkeypatch):
    """The globals of a notebook that has run `SOURCE`."""
    module = types.ModuleType("settings")
    module.scale = 1
    monkeypatch.setitem(__import__("sys").modules, "settings", module)
    exec(SOURCE, names := {"__name__": "__main__"})
    return names


@pytest.mark.parametrize(
    "change",
    [
        "number = 1.0",
        "table['a'].append(2)",
        "array[1] = 5",
        "options.scale = 2",
        "Constants.scale = 2",
        "settings.scale = 2",
        "def deep(): return 0",
    ],
)
def test_whatever_a_function_can_read_counts(cell, change):
    function = functools.partial(cell["read"])
    before = fingerprint(function)
    exec("unread = 2", cell)
    assert fingerprint(function) == before
    exec(change, cell)
    assert fingerprint(function) != before
    assert not before.doubtful


def test_closures_count():
    def make(value):
        return lambda: value

    assert fingerprint(make(np.ones(2))) == fingerprint(make(np.ones(2))) != fingerprint(make(1))
