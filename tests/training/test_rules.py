"""The three rules: state is passed in, time never changes a result, eager is for looking."""

import gc
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import LOOPS, assert_identical, run_python, small_dqn, train, weights

import rlnb
from rlnb.backend.compiler.numpy_graph import NumpyGraph
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import keras, tf
from rlnb.training.loops import compiled


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with each graph that is traced, or fetched from the disk."""
    made, compile_it, translate = [], Program._compile, NumpyGraph.of
    monkeypatch.setattr(Program, "_compile", lambda *a: made.append(1) or compile_it(*a))
    monkeypatch.setattr(NumpyGraph, "of", lambda *a: made.append(1) or translate(*a))
    return made


def own_model(observation_space, action_space, activation="relu"):
    layers = [keras.layers.Dense(8, activation), keras.layers.Dense(action_space.n)]
    return keras.Sequential([keras.Input(observation_space.shape), *layers])


@pytest.mark.parametrize("loop", LOOPS)
def test_seeds_forks_loads_and_scalars_compile_nothing(loop, traces, tmp_path):
    first = train(small_dqn(loop=loop, health_every=4), 100)  # so that its measuring is compiled
    first.set(health_every=10_000)
    traces.clear()
    train(small_dqn(loop=loop, seed=1, gamma=0.5), 100)
    train(first.fork(learning_rate=rlnb.linear(1e-3, 0, 500)), 100)
    first.set(epsilon=0.3, gradient_steps=2, max_grad_norm=None, log_every=10)
    first.save(tmp_path / "agent")
    train(rlnb.load(tmp_path / "agent"), 100)
    train(first, 100_000 if loop == "compiled" else 1000)
    assert not traces


@pytest.mark.e2e
def test_memory_stays_flat_over_100_000_changing_steps():
    # In a process of its own: one that has run other tests holds gigabytes, which drift.
    code = """
        import psutil, rlnb
        from helpers import small_dqn, train
        from rlnb.backend.compiler.program import Program

        often = {"log_every": 1000, "health_every": 1000}
        agent = train(small_dqn(epsilon=rlnb.linear(1, 0, 120_000), **often), 20_000)
        traces, kept = [], Program._compile
        Program._compile = lambda *a: traces.append(1) or kept(*a)
        before = psutil.Process().memory_info().rss
        for _ in range(100):
            train(agent, 1000)
        growth = psutil.Process().memory_info().rss - before
        assert growth < 10e6, growth
        assert agent.history.episodes.length.nunique() > 20
        assert not traces
    """
    result = run_python(code)
    assert result.returncode == 0, result.stderr


@pytest.mark.thorough
def test_own_models_share_a_program_only_if_they_compute_the_same(traces):
    train(small_dqn(model=own_model), 40)
    traces.clear()
    train(small_dqn(model=own_model, seed=1), 40)
    assert not traces
    train(small_dqn(model=lambda *spaces: own_model(*spaces, "tanh")), 40)
    assert traces


@pytest.mark.thorough
def test_a_shared_program_keeps_no_agent_alive():
    agent = train(small_dqn(buffer_size=501), 40)  # a shape of its own, so this agent compiles
    references = weakref.ref(agent), weakref.ref(agent.replay.ring.observation.handle)
    del agent
    gc.collect()
    assert [reference() for reference in references] == [None, None]


TARGET = 1.0


def helper():
    return TARGET


@pytest.mark.thorough
def test_overrides_and_what_they_read_never_go_stale(traces, monkeypatch):
    class Fixed(rlnb.DQN):
        extra = 0.0

        def td_target(self, batch):
            return 0 * batch.reward + helper() + self.extra + self.config.gamma

    agent = small_dqn(cls=Fixed, gamma=0, learning_rate=0.03, td_loss="squared", health_every=None)

    def learned():
        return train(agent, 2000).history.updates.mean_q.iloc[-1]

    assert learned() == pytest.approx(1, abs=0.1)
    agent.set(gamma=1)
    assert learned() == pytest.approx(2, abs=0.1)
    assert len(traces) == 1
    monkeypatch.setitem(globals(), "TARGET", 2.0)
    assert learned() == pytest.approx(3, abs=0.1)
    agent.extra = 1.0
    assert learned() == pytest.approx(4, abs=0.1)
    Fixed.td_target = lambda self, batch: 0 * batch.reward
    assert learned() == pytest.approx(0, abs=0.1)


def test_a_run_is_the_same_however_it_is_split(monkeypatch, tmp_path):
    whole = train(small_dqn(), 3000)

    monkeypatch.setattr(compiled, "CALL_SECONDS", 1e-4)
    split = small_dqn(eval_every=700, eval_episodes=1, callback_every=333)
    train(split, 4)
    train(split, 1001, callback=lambda _: time.sleep(0.01))
    split.evaluate(2, deterministic=False)
    split.predict(np.zeros(4), deterministic=False)
    train(small_dqn(seed=5), 100)  # another agent on the same program
    train(split, episodes=3).save(tmp_path / "agent")
    split = train(rlnb.load(tmp_path / "agent"), 200).fork()
    assert_identical(whole, train(split, 3000 - split.steps))
    assert split.history.evaluations.step.tolist() == [700, 1400, 2100, 2800]
    assert not np.array_equal(weights(whole), weights(train(small_dqn(seed=1), 3000)))


@pytest.mark.e2e
def test_a_run_goes_on_in_a_new_process(tmp_path):
    train(small_dqn(), 1000).save(tmp_path / "half")
    code = "import rlnb; rlnb.load('half').learn(1000, display=False).save('whole')"
    assert run_python(code, cwd=tmp_path).returncode == 0
    assert_identical(rlnb.load(tmp_path / "whole"), train(small_dqn(), 2000))


def test_hosted_runs_repeat_too():
    split = train(train(small_dqn(loop="hosted"), 200), 200)
    assert_identical(split, train(small_dqn(loop="hosted"), 400))


class Printing(rlnb.DQN):
    def td_target(self, batch):
        print("largest reward", batch.reward.numpy().max())
        return super().td_target(batch)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_eager_allows_print_and_matches_compiled(loop, capsys):
    eager = train(small_dqn(cls=Printing, eager=True, loop=loop), 80)
    assert capsys.readouterr().out.count("largest reward 1.0\n") == 16
    fast = train(small_dqn(loop=loop), 80)
    np.testing.assert_allclose(weights(eager), weights(fast), atol=1e-5)
    assert eager.history.episodes.equals(fast.history.episodes)
    np.testing.assert_allclose(eager.history.updates, fast.history.updates, rtol=1e-4)


def test_code_that_cannot_be_compiled_is_pointed_at():
    agent = small_dqn(cls=Printing)
    with pytest.raises(
        AttributeError, match=r"(?s)td_target\(\), at line \d+: print\(.*eager=True"
    ):
        train(agent, 40)
    agent.set(eager=True)
    assert train(agent, 24).steps == 24


@pytest.mark.parametrize("where", ["td_target", "loss"])
def test_shapes_that_would_broadcast_are_refused(where):
    def td_target(self, batch):
        return batch.reward[:, None]

    def loss(self, batch):
        q = tf.reduce_max(self.network(batch.observation), axis=1, keepdims=True)
        return tf.reduce_mean((batch.reward - q) ** 2)

    cls = type("Broken", (rlnb.DQN,), {where: locals()[where]})
    with pytest.raises(ValueError, match=r"\[8\].*\[8, 1\]"):
        train(small_dqn(cls=cls), 40)


@pytest.mark.thorough
def test_a_global_changed_during_compilation_is_not_lost():
    target, read, changed = [1.0], threading.Event(), threading.Event()

    class Fixed(rlnb.DQN):
        def td_target(self, batch):
            value = target[0]
            read.set()
            changed.wait()
            return 0 * batch.reward + value

    agent = small_dqn(cls=Fixed, learning_rate=0.03, td_loss="squared")
    thread = threading.Thread(target=train, args=(agent, 2000))
    thread.start()
    read.wait()
    target[0] = 3.0
    changed.set()
    thread.join()
    assert agent.history.updates.mean_q.iloc[-1] == pytest.approx(3, abs=0.1)


@pytest.mark.quick_cases("dict")
@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda w: {"w": w, "scale": [1.0]}, lambda extra: extra["scale"]),
        (lambda w: [{"w": w}, ([1.0],)], lambda extra: extra[1][0]),
        (lambda w: {"a": SimpleNamespace(w=w, scale=[1.0])}, lambda extra: extra["a"].scale),
    ],
    ids=["dict", "list", "object"],
)
def test_a_number_beside_a_variable_is_seen_to_change(make, read):
    class Scaled(rlnb.DQN):
        def td_target(self, batch):
            return batch.reward * 0 + read(self.extra)[0]

        def loss(self, batch):
            return super().loss(batch)[0], {"target": self.td_target(batch)}

    agent = small_dqn(cls=Scaled)
    agent.extra = make(tf.Variable(1.0))
    assert train(agent, 100).history.updates.target.iloc[-1] == 1
    read(agent.extra)[0] = 3.0
    assert train(agent, 200).history.updates.target.iloc[-1] == 3
