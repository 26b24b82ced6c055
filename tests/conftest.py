import gc
import hashlib
import os
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

from rlnb.backend import cache
from rlnb.backend.cores import usable_cores
from rlnb.backend.worker_pool import end_idle_workers
from rlnb.course.exercises import declared

ROOT = Path(__file__).parents[1]
# Not the user's own cache. This one serves all the tests' processes, and the next run.
os.environ.setdefault("RLNB_CACHE", str(ROOT / ".pytest_cache/rlnb"))

from rlnb.backend.frameworks import tf  # noqa: E402

tf_stack = sys.modules["tensorflow.python.util.tf_stack"]

# Two logical devices stand in for a machine with a GPU. This must precede any other use.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

QUICK_COMPILING = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,xla_cpu_optimize_for_size,"
    "xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also the long learning runs")
    parser.addoption("--resume", action="store_true", help="skip what has passed on these files")
    parser.addoption("--part", default="1/1", help="such as 2/4: only the second quarter")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(usable_cores(), 4)  # each needs several gigabytes


def pytest_configure(config):
    # These flags more than halve the compiling, at some cost in speed. Level 0 would halve it
    # again, but lose as much in running, and round in its own way in a population's batch.
    if not config.getoption("full"):
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
    if config.getoption("resume"):
        config.pluginmanager.register(Resume(config))


class Resume:
    """Notes each test as it passes, so that a run that was stopped need not start again."""

    def __init__(self, config):
        folders = "rlnb", "tests", "data", "notebooks", "docs", "solutions", "benchmarks"
        files = [*ROOT.glob("*.md"), *(path for x in folders for path in (ROOT / x).rglob("*.*"))]
        state = hashlib.blake2b(repr((sys.prefix, cache.releases())).encode(), digest_size=8)
        for path in sorted(path for path in files if path.suffix != ".pyc" and path.is_file()):
            state.update(path.read_bytes())
        self.file = config.cache.mkdir("passed") / state.hexdigest()
        self.file.touch()

    def pytest_collection_modifyitems(self, items):
        passed = set(self.file.read_text().splitlines())
        for item in items:
            if item.nodeid in passed:
                item.add_marker(pytest.mark.skip(reason="it has passed already"))

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            with self.file.open("a") as file:
                print(report.nodeid, file=file)


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("not on Windows")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """Marks as `thorough` each case of a test that its `quick_cases` does not name."""
    cases = yield
    marker = cases[0].get_closest_marker("quick_cases") if isinstance(cases, list) else None
    if marker:
        by_id = {case.callspec.id: case for case in cases}
        if unknown := set(marker.args) - set(by_id):
            name = cases[0].originalname
            raise ValueError(f"{name} has no cases {sorted(unknown)}. It has {list(by_id)}.")
        for case_id in set(by_id) - set(marker.args):
            by_id[case_id].add_marker(pytest.mark.thorough)
    return cases


@pytest.hookimpl(trylast=True)  # after -m, so that the parts are of equal size
def pytest_collection_modifyitems(config, items):
    wanted = [x for x in items if config.getoption("full") or not x.get_closest_marker("long")]
    part, parts = map(int, config.getoption("part").split("/"))
    wanted = wanted[len(wanted) * (part - 1) // parts : len(wanted) * part // parts]
    config.hook.pytest_deselected(items=list(set(items) - set(wanted)))
    items[:] = wanted


def pytest_sessionfinish(session, exitstatus):
    """A few tests, as `-k` may choose, leave some of the parts empty. That is no failure."""
    is_a_part = session.config.getoption("part") != "1/1"
    if is_a_part and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _interrupts_arrive():
    """A process started in the background inherits a deaf ear to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_exercise_is_declared():
    """They last as long as the process, and win over the lessons' own of the same name."""
    declared.clear()


@pytest.fixture(autouse=True)
def _no_idle_worker_is_left():
    """It would hold a gigabyte, and end in the middle of a test that counts processes."""
    yield
    end_idle_workers()


def pytest_collection_finish():
    """Tracing is slowed by the garbage collector, and by a Python stack for each operation."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    stack = tf_stack.extract_stack()
    tf_stack.extract_stack = lambda stacklevel=1: stack
