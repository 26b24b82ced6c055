import os
import sys

import pytest
from helpers import run_python, train

import rlnb
from rlnb.backend.cores import usable_cores
from rlnb.experiments.running import LocalProcesses
from rlnb.training.loops.adjustment import Adjuster, Counts

COUNT_THREADS = """
import psutil
from rlnb.backend.frameworks import tf
before = psutil.Process().num_threads()
tf.ones([300, 300]) @ tf.ones([300, 300])
print(psutil.Process().num_threads() - before)
"""


@pytest.mark.thorough
def test_tensorflow_gets_no_more_threads():
    def started(most):
        return int(run_python(COUNT_THREADS, env=os.environ | {"RLNB_CORES": most}).stdout)

    assert started("1") <= started("5") - 8  # in each of two pools


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="only there can a thread be kept to some cores")
@pytest.mark.skipif(usable_cores() < 2, reason="there is nothing to cap")
def test_xla_compiles_on_no_more_threads_and_none_is_left_tied_to_a_core():
    code = """
        import os, psutil, rlnb
        from rlnb.backend.frameworks import tf
        cores = os.sched_getaffinity(0)
        rlnb.QLearning("rlnb/Cliff-v0")

        def many_kernels(x):
            for i in range(60):
                x = tf.sin(x @ x + i) * tf.reduce_sum(x[: i % 9 + 1]) ** (i + 1)
            return x

        before = {thread.id: thread.user_time for thread in psutil.Process().threads()}
        tf.function(many_kernels, jit_compile=True, autograph=False)(tf.ones([9, 9]))
        others = [thread for thread in psutil.Process().threads() if thread.id != os.getpid()]
        assert all(os.sched_getaffinity(x) == cores for x in [0, *(x.id for x in others)])
        work = [thread.user_time - before.get(thread.id, 0) for thread in others]
        print(sum(x > max(work) / 5 for x in work))"""

    def compilers(most):
        return int(run_python(code, env=os.environ | {"RLNB_CORES": most, "XLA_FLAGS": ""}).stdout)

    assert (compilers("1"), compilers("2")) == (1, 2)


def test_a_sweeps_workers_share_the_cap(monkeypatch):
    monkeypatch.setenv("RLNB_CORES", "2")
    with LocalProcesses() as pool:
        assert pool.submit(os.getenv, "TF_NUM_INTRAOP_THREADS").result() == "1"


@pytest.mark.thorough
def test_a3c_gets_no_more_workers(monkeypatch):
    monkeypatch.setenv("RLNB_CORES", "2")
    agent = rlnb.A3C("CartPole-v1", seed=0, hidden=8, n_workers=5, n_steps=5)
    with agent, pytest.warns(UserWarning, match="n_workers is 5, but RLNB_CORES allows only 2"):
        train(agent, 500)
    assert set(agent.history.episodes.worker) <= {0, 1}


@pytest.mark.thorough
@pytest.mark.parametrize("most", [1, 3])
def test_ga3c_never_adjusts_past_it(most, monkeypatch):
    monkeypatch.setenv("RLNB_CORES", str(most))
    with pytest.warns(UserWarning, match="n_workers is 8"):
        adjuster = Adjuster(Counts(8, 1, 1), seed=0)
    for _ in range(200):
        adjuster.observe(1, sum(adjuster.counts), interval=1)
        assert max(adjuster.counts) <= most
    assert adjuster.counts == (most, most, most)


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5"])
def test_a_bad_value_is_named(text, monkeypatch):
    monkeypatch.setenv("RLNB_CORES", text)
    with pytest.raises(ValueError, match="RLNB_CORES must be a whole number"):
        LocalProcesses()
