"""Holding a small program on one core."""

import os
import sys
import threading

import psutil
import pytest
from helpers import assert_identical, small_dqn, train

from rlnb.backend import pinning
from rlnb.backend.cores import one_of_many

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


def affinities():
    return {frozenset(os.sched_getaffinity(thread.id)) for thread in psutil.Process().threads()}


@pytest.fixture
def other_thread(monkeypatch):
    """It stands in for XLA's, and every call counts as quick."""
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    monkeypatch.setattr(pinning, "_woken", [{thread.native_id}] * pinning._LOOKS)
    monkeypatch.setattr(pinning, "_SMALL_SECONDS", 1e9)
    monkeypatch.setattr(threading, "main_thread", threading.current_thread)
    yield thread.native_id
    done.set()
    thread.join()


def in_its_second_stretch(device="CPU:0"):
    pin = pinning.Pinning()
    for _ in range(pinning._FEWEST_CALLS):
        pin.call(int)
    pin.begin(device)
    return pin


def test_the_threads_share_a_core_only_for_a_call_and_are_let_go_after_an_error(other_thread):
    every_core = os.sched_getaffinity(0)
    pin = in_its_second_stretch()
    core = pin.call(os.sched_getaffinity, 0)
    assert len(core) == 1
    assert os.sched_getaffinity(other_thread) == core
    assert os.sched_getaffinity(0) == every_core
    with pytest.raises(ZeroDivisionError):
        pin.call(divmod, 1, 0)
    pin.end()
    assert affinities() == {frozenset(every_core)}


def test_a_slow_program_a_gpu_and_one_job_of_many_keep_every_core(other_thread, monkeypatch):
    def cores_in_a_call(device="CPU:0"):
        return len(in_its_second_stretch(device).call(os.sched_getaffinity, 0))

    assert cores_in_a_call("GPU:0") > 1
    assert one_of_many()(cores_in_a_call)() > 1
    monkeypatch.setattr(pinning, "_SMALL_SECONDS", 0)
    assert cores_in_a_call() > 1


@pytest.mark.thorough
def test_xlas_threads_are_found_and_the_result_is_the_same(monkeypatch):
    monkeypatch.setattr(pinning, "_woken", [])
    monkeypatch.setattr(pinning, "_SMALL_SECONDS", 0)
    free = train(small_dqn(loop="hosted"), 3000)
    monkeypatch.setattr(pinning, "_SMALL_SECONDS", 1e9)
    monkeypatch.setattr(pinning, "_FEWEST_CALLS", 1)
    assert_identical(train(small_dqn(loop="hosted"), 3000), free)
    assert pinning._xla_threads()
    assert len(affinities()) == 1
