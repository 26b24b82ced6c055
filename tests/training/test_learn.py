import contextlib
import os
import signal
import sys
import threading
import time
import warnings

import numpy as np
import pytest
from helpers import (
    LOOPS,
    Counting,
    TensorCounting,
    assert_identical,
    small_dqn,
    stored,
    swallowed_interrupt,
    train,
    weights,
)

import rlnb
from rlnb.backend.compiler.program import Program
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.records.history import History
from rlnb.training import endless
from rlnb.training.loops.learner import Learner
from rlnb.views.progress import Monitor


@pytest.mark.parametrize("loop", LOOPS)
def test_steps_and_episodes(loop):
    agent = small_dqn(TensorCounting(3), loop=loop, budget=40)
    assert [train(agent, n).steps for n in (0, 1, 4, 5, None)] == [0, 4, 8, 16, 56]
    assert agent.history.episodes.iloc[0].tolist() == [3, 6, 3]
    assert train(agent, episodes=2).steps == 60
    assert train(agent, 1000, episodes=4).steps == 72
    assert f"72 steps, 24 episodes; {loop} loop on " in repr(agent)


@pytest.mark.parametrize("loop", LOOPS)
def test_callbacks_fall_on_fixed_steps_and_can_stop(loop):
    seen = []
    agent = small_dqn(loop=loop, callback_every=50)
    train(agent, 1000, callback=lambda a: seen.append(a.steps) or len(seen) < 4)
    assert seen == [52, 100, 152, 200]
    assert agent.steps == 200


@pytest.mark.parametrize(
    "arguments", [{"steps": -1}, {"steps": 1.5}, {"episodes": "3"}, {"callback": 3}]
)
def test_bad_arguments(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        small_dqn().learn(**arguments)


def test_periodic_evaluations_checkpoints_and_log_lines(tmp_path, capsys):
    settings = {"eval_every": 100, "eval_episodes": 2, "save_every": 200, "print_every": 200}
    agent = train(small_dqn(save_dir=tmp_path, **settings), 400)
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()] == [
        ["step", "200", "reward"],
        ["step", "400", "reward"],
    ]
    assert {"step_000000200.rlnb", "step_000000400.rlnb", "updates.csv"} < set(os.listdir(tmp_path))
    evaluations = agent.history.evaluations
    best = rlnb.load(tmp_path / "best.rlnb")
    assert best.steps == evaluations.step[evaluations.reward.idxmax()]
    assert best.evaluate(2).mean == evaluations.reward.max()
    assert agent.fork().config.save_dir != agent.config.save_dir


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (Learner, "program"),
        (Program, "__call__"),
        (History, "record"),
        (History, "_record_updates"),
    ],
)
@pytest.mark.parametrize("loop", LOOPS)
def test_an_interrupt_leaves_the_agent_whole(loop, owner, method, monkeypatch):
    agent, original = train(small_dqn(loop=loop), 100), getattr(owner, method)

    def interrupted(*arguments, **keywords):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(agent, 20_000)
    total = agent.steps + 100
    assert_identical(train(agent, 100), train(small_dqn(loop=loop), total))


def caught_interrupt():
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def interrupt_turned_into_an_error():
    caught_interrupt()
    raise ValueError("as compiled extensions do")


def interrupt_held_while_an_error_is_raised():
    with contextlib.suppress(ValueError), deferred_interrupt():
        signal.raise_signal(signal.SIGINT)
        raise ValueError("as a refused agent.set does")


def on_loop(loop, env="CartPole-v1", **settings):
    if loop == "asynchronous":
        return rlnb.A3C(env, n_workers=2, **settings)
    return small_dqn(env, loop=loop, **settings)


@pytest.mark.parametrize(
    "lose",
    [
        swallowed_interrupt,
        caught_interrupt,
        interrupt_turned_into_an_error,
        interrupt_held_while_an_error_is_raised,
    ],
)
@pytest.mark.parametrize("method", ["update", "close"])
@pytest.mark.parametrize("loop", [*LOOPS, "asynchronous"])
def test_no_interrupt_is_lost(loop, method, lose, monkeypatch):
    agent, steps, ignored = on_loop(loop, callback_every=20), [], []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    monkeypatch.setattr(Monitor, method, lambda *_: steps.append(agent.steps) or lose())
    with pytest.raises(KeyboardInterrupt):
        train(agent, 100, callback=lambda _: True)
    assert (steps, ignored) == ([agent.steps], [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    monkeypatch.undo()
    assert train(agent, 20).steps >= steps[0] + 20


@pytest.mark.parametrize("loop", [*LOOPS, "asynchronous"])
def test_waiting_for_an_episode_warns_once_and_goes_on(loop, monkeypatch):
    monkeypatch.setattr(endless, "ENDLESS", 100)
    agent = on_loop(loop, TensorCounting(900), callback_every=20)
    with pytest.warns(UserWarning, match="ended for 100 steps.*max_episode_steps") as caught:
        train(agent, episodes=1, callback=lambda _: True)
    assert len(caught) == 1
    assert agent.history.episodes.length[0] == 900


@pytest.mark.thorough
def test_a_slow_task_is_not_waited_for_in_silence(monkeypatch):
    monkeypatch.setattr(endless, "_SECONDS", 0)
    with pytest.warns(UserWarning, match="No episode has ended for 0 seconds"):
        train(small_dqn(Counting(-1)), episodes=3, callback=lambda _: False)


@pytest.mark.thorough
def test_a_call_that_is_sure_to_end_or_keeps_ending_episodes_gets_no_warning(monkeypatch):
    monkeypatch.setattr(endless, "ENDLESS", 20)
    often = {"callback": lambda _: True}
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert train(small_dqn(Counting(-1), callback_every=4), 80, **often).steps == 80
        assert train(small_dqn(Counting(16), callback_every=4), episodes=5, **often).steps == 80
        limited = small_dqn(lambda: Counting(-1), callback_every=4, max_episode_steps=80)
        assert train(limited, episodes=1, **often).steps == 80


def test_an_interrupt_does_not_wait_for_a_long_rollout():
    class Interrupting(Counting):
        def step(self, action):
            if self.total == self.interrupt_at:
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

        interrupt_at = None

    env = Interrupting()
    agent = small_dqn(env, train_freq=100)
    env.interrupt_at = 10
    with pytest.raises(KeyboardInterrupt):
        train(agent, 100)
    assert env.total == 11
    assert train(agent, 100).steps == env.total == 100


@pytest.mark.thorough
@pytest.mark.posix
def test_an_interrupt_does_not_wait_for_the_compiler():
    release, main = threading.Event(), threading.main_thread().ident

    class Slow(rlnb.DQN):
        def td_target(self, batch):
            if not release.is_set():
                signal.pthread_kill(main, signal.SIGINT)
                assert release.wait(60)
            return super().td_target(batch)

    agent = small_dqn(cls=Slow)
    with pytest.raises(KeyboardInterrupt):
        train(agent, 100)
    release.set()
    np.testing.assert_array_equal(weights(train(agent, 100)), weights(train(small_dqn(), 100)))


@pytest.mark.parametrize("source", ["observation", "reward"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_nan_from_the_environment_loses_nothing(loop, source):
    env = TensorCounting(1000, poison=source, poison_at=50)
    agent = small_dqn(env, loop=loop)
    with pytest.raises(FloatingPointError, match=f"{source} (at step 50|just after step 48)"):
        train(agent, 1000)
    assert agent.steps == agent.history.updates.step.iloc[-1] == len(stored(agent).reward) == 48
    assert np.isfinite(weights(train(agent, 40))).all()
    np.testing.assert_array_equal(stored(agent).next_observation, stored(agent).observation + 1)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_diverging_loss_keeps_the_last_finite_weights(loop):
    agent = train(small_dqn(loop=loop, td_loss="squared"), 200)
    agent.set(learning_rate=1e12, max_grad_norm=None)
    with pytest.raises(FloatingPointError, match=r"loss.*at step 2\d\d.*learning_rate"):
        train(agent, 1000)
    assert np.isfinite(weights(agent)).all()
    assert np.isfinite(agent.history.updates.loss).all()
    assert len(agent.history.episodes) > 3


def test_an_error_in_the_environment_keeps_what_came_before():
    class Failing(Counting):
        def step(self, action):
            if self.total == 42:
                self.total += 1
                raise OSError("unplugged")
            return super().step(action)

    agent = small_dqn(Failing())
    with pytest.raises(OSError, match="unplugged"):
        train(agent, 100)
    assert (agent.steps, len(agent.history.episodes)) == (40, 13)
    assert set(train(agent, 40).history.episodes.reward) == {6}


def test_an_agent_can_be_used_while_another_thread_trains_it(tmp_path):
    agent = small_dqn()
    thread = threading.Thread(target=train, args=(agent, 10**9))
    thread.start()
    while agent.steps == 0:
        time.sleep(0.01)
    try:
        with pytest.raises(RuntimeError, match="already learning"):
            train(agent, 10)
        agent.evaluate(1)
        agent.plot()
        agent.save(tmp_path / "agent")
    finally:
        agent.close()
        thread.join()
    saved = rlnb.load(tmp_path / "agent")
    assert_identical(saved, train(small_dqn(), saved.steps))
    with pytest.raises(RuntimeError, match="closed"):
        train(agent, 10)


@pytest.mark.thorough
def test_one_call_may_fill_the_compiled_loops_buffers_several_times():
    def hasty(env):
        agent = small_dqn(env)
        agent._run.loop._pace = np.array([10**6] * 2)
        return agent

    agent = train(hasty(TensorCounting(3)), episodes=1400)
    assert agent.steps == 4200  # 1,050 iterations
    assert agent.history.episodes.step.tolist() == list(range(3, 4201, 3))

    agent = hasty(TensorCounting(10**6, 1e-4, poison="reward", poison_at=2049))
    with pytest.raises(FloatingPointError, match="reward just after step 2,048"):
        train(agent, 5000)
    assert agent.history.updates.step.iloc[-1] >= 2000
