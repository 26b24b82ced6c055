"""No program is stale, whatever its code reads, and safe code is traced only once."""

import sys
import types

import numpy as np
import pytest
from helpers import TensorCounting, small_dqn, train

import rlnb
from rlnb.backend.compiler import reuse
from rlnb.backend.compiler.fingerprint import sources_of
from rlnb.backend.compiler.program import Program
from rlnb.backend.compiler.watch import Watch
from rlnb.backend.frameworks import tf
from rlnb.training.loops import compiled

ENDLESS = "rlnb/ProbeTruncation-v0"
IMPORTS = "import dataclasses, enum, functools, typing, keras, numpy as np, pandas as pd, pays"

# What `read()` is made of, which gives 1; and an edit after which it gives 2.
EDITS = {
    "a helper's constructor": (
        "class Pay:\n def __init__(self): self.x = 1\ndef read(): return Pay().x",
        "class Pay:\n def __init__(self): self.x = 2",
    ),
    "a dataclass's default": (
        "@dataclasses.dataclass\nclass Pay:\n x: int = 1\ndef read(): return Pay().x",
        "@dataclasses.dataclass\nclass Pay:\n x: int = 2",
    ),
    "a namedtuple's default": (
        "class Pay(typing.NamedTuple):\n x: int = 1\ndef read(): return Pay().x",
        "class Pay(typing.NamedTuple):\n x: int = 2",
    ),
    "a namedtuple's order": (
        "class Pay(typing.NamedTuple):\n x: int\n y: int\ndef read(): return Pay(1, 2).x",
        "class Pay(typing.NamedTuple):\n y: int\n x: int",
    ),
    "an enum": (
        "class Pay(enum.Enum):\n LOW = 1\ndef read(): return Pay.LOW.value",
        "class Pay(enum.Enum):\n LOW = 2",
    ),
    "repeated labels": (
        "frame = pd.DataFrame({'x': [1, 5]}, index=[0, 0])\ndef read(): return frame.iloc[0, 0]",
        "frame.iloc[0, 0] = 2",
    ),
    "a computed name": (
        "level = 1\ndef read(): return getattr(pays, f'pay_{level}')",
        "pays.pay_1 = 2",
    ),
    "a file": (
        "path.write_text('1')\nname = str(path)\ndef read(): return open(name).read()",
        "path.write_text('2')",
    ),
    "a Keras loss": (
        "huber = keras.losses.Huber()\nhuber.delta = 1.0\ndef read(): return huber.delta",
        "huber.delta = 2.0",
    ),
    "a sparse cell": (
        "import scipy.sparse\nm = scipy.sparse.csr_array([[1]])\ndef read(): return m[0, 0]",
        "m[0, 0] = 2",
    ),
    "a masked array": (
        "m = np.ma.array([1, 1], mask=[0, 1])\ndef read(): return m.sum()",
        "m.mask = False",
    ),
    "a polynomial": ("p = np.poly1d([1])\ndef read(): return p(0)", "p[0] = 2"),
    "vectorize": ("X = 1\nf = np.vectorize(lambda _: X)\ndef read(): return f(0)", "X = 2"),
    "cached_property": (
        "X = 1\nclass Pay:\n x = functools.cached_property(lambda _: X)\n"
        "def read(): return Pay().x",
        "X = 2",
    ),
    "singledispatch": (
        "X = 1\nf = functools.singledispatch(lambda _: 0)\nf.register(int, lambda _: X)\n"
        "def read(): return f(0)",
        "X = 2",
    ),
    "a list's own attribute": (
        "class Pays(list): pass\npay = Pays()\npay.x = 1\ndef read(): return pay.x",
        "pay.x = 2",
    ),
    "a class's __getattr__": (
        "X = 1\nclass Pay:\n def __getattr__(self, name): return X\npay = Pay()\n"
        "def read(): return pay.x",
        "X = 2",
    ),
}


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with each trace."""
    made, trace = [], reuse._trace
    monkeypatch.setattr(reuse, "_trace", lambda *a: made.append(1) or trace(*a))
    return made


@pytest.mark.parametrize("case", EDITS)
def test_an_edit_is_seen_by_an_old_program_and_a_new_one(case, tmp_path, monkeypatch):
    module = types.ModuleType("pays")
    module.pay_1 = 1
    monkeypatch.setitem(sys.modules, "pays", module)
    source, edit = EDITS[case]
    cell = {"__name__": "__main__", "path": tmp_path / "pay.txt"}
    exec(f"{IMPORTS}\n{source}\ndef paid(one): return one * float(read())", cell)

    def program():
        return Program(cell["paid"], key=lambda: 0, device="CPU:0")

    old, one, watch = program(), np.float32(1), Watch()
    assert old(one) == 1
    for thing in sources_of(lambda: cell["paid"], ()):
        watch.add(thing)
    assert watch.sees_no_change()
    exec(edit, cell)
    assert old.provisional or not watch.sees_no_change()
    assert program()(one) == 2
    reuse._settled.clear()  # as after a restart, when only the disk is left
    assert program()(one) == 2
    if old.provisional:  # of any other edit, its owner learns from the fingerprint
        old.lease.expire()
        assert old(one) == 2


class Reads(rlnb.Agent):
    """It acts by the number in a file, and reports that number."""

    def number(self):
        return int(self.path.read_text())

    def act(self, percept, state, random, explore):
        return tf.fill(percept.reward.shape, self.number())

    def update(self, rollout, random):
        return {"number": self.number(), "action": rollout.action}


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", ["compiled", "hosted"])
def test_unsafe_code_is_traced_when_the_user_has_had_control(loop, tmp_path, traces, monkeypatch):
    def last():
        return agent.history.updates[["number", "action"]].iloc[-1].tolist()

    monkeypatch.setattr(compiled, "CALL_SECONDS", 1e-9)
    agent = Reads(TensorCounting(), loop=loop, log_every=1, callback_every=4, print_every=2)
    agent.path = tmp_path / "number"
    agent.path.write_text("0")
    train(agent, 2)
    assert last() == [0, 0]

    agent.path.write_text("1")
    traces.clear()
    train(agent, 10)  # in many calls of the loop
    assert last() == [1, 1]
    assert len(traces) == {"compiled": 1, "hosted": 2}[loop]  # which traces `act` apart

    train(agent, 6, callback=lambda _: agent.path.write_text("0"))
    assert agent.history.updates.number.tolist()[-6:] == [1, 1, 1, 1, 0, 0]
    assert last() == [0, 0]


def test_predict_follows_unsafe_code_without_tracing_each_time(tmp_path, traces):
    agent = Reads(TensorCounting())
    agent.path = tmp_path / "number"
    for number in 0, 1, 0, 1:
        agent.path.write_text(str(number))
        assert agent.predict([0.0])[0] == number
    assert len(traces) == 1


@pytest.mark.thorough
def test_a_task_that_reads_a_file_is_evaluated_and_trained_on_as_it_is(tmp_path):
    class Pays(TensorCounting):
        def step(self, state, action, random):
            state, reward, ended = super().step(state, action, random)
            return state, 0 * reward + float(path.read_text()), ended

    class Idle(rlnb.Agent):
        def act(self, percept, state, random, explore):
            return tf.zeros(percept.reward.shape, tf.int64)

        def update(self, rollout, random):
            return {}

    path = tmp_path / "pay"
    path.write_text("1")
    agent = Idle(Pays(length=1), loop="hosted")
    for pay in 1, 2:
        path.write_text(str(pay))
        assert train(agent, 2).history.episodes.reward.iloc[-1] == pay
        assert agent.evaluate(1).mean == pay


SCALE = tf.Variable(1.0)


def test_safe_code_is_traced_once_whatever_its_untraced_methods_do(traces):
    class Safe(rlnb.Agent):
        def act(self, percept, state, random, explore):
            return random.integers(percept.reward.shape, 2)

        def update(self, rollout, random):
            return {"x": SCALE * tf.math.log(np.exp(np.float32(2)))}

        def report(self):
            return open(self.history.episodes)

    agent = train(Safe(ENDLESS, log_every=1, callback_every=1), 2)
    traces.clear()
    SCALE.assign(3.0)
    train(agent, 2, callback=lambda _: None)
    train(Safe(ENDLESS), 2)
    assert agent.history.updates.x.iloc[-1] == pytest.approx(6)
    assert not traces


@pytest.mark.thorough
def test_code_that_reads_the_history_gets_the_present_one():
    class Looks(rlnb.Agent):
        def act(self, percept, state, random, explore):
            return tf.zeros(percept.reward.shape, tf.int64)

        def update(self, rollout, random):
            return {"episodes": len(self.history.episodes)}

    agent = train(train(Looks(TensorCounting(length=1), log_every=1), 3), 1)
    assert agent.history.updates.episodes.tolist() == [0, 0, 0, 3]


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda agent: agent.replay.memory.get([0]), "self.replay.sample"),
        (lambda agent: len(agent.memory), "self.replay.received"),
        (lambda agent: agent.q_values(np.zeros(4)), "self.network"),
        (lambda agent: agent.set(gamma=0.5), "callback"),
    ],
)
def test_what_needs_the_agents_lock_is_an_error_and_no_hang(use, advice):
    class Peeks(rlnb.DQN):
        def update(self, rollout, random):
            use(self)

    with pytest.raises(RuntimeError, match=rf"(?s){advice}.*at line \d+"):
        train(small_dqn(cls=Peeks), 4)


@pytest.mark.thorough
def test_an_asynchronous_agent_is_traced_again_and_keeps_its_workers(tmp_path):
    class Reports(rlnb.A3C):
        def loss(self, batch):
            return super().loss(batch)[0], {"number": float(path.read_text())}

    path = tmp_path / "number"
    path.write_text("1")
    with Reports(TensorCounting(), n_workers=1, hidden=(), n_steps=2, log_every=2) as agent:
        workers = list(train(agent, 4)._run.loop._workers)
        path.write_text("2")
        numbers = train(agent, 8).history.updates.number
        assert (numbers.iloc[0], numbers.iloc[-1]) == (1, 2)
        assert agent._run.loop._workers == workers
