import os
import signal
from pathlib import Path

import hypothesis
import pytest

# Not the user's own. Its programs serve all the tests' processes, and the next run.
os.environ.setdefault("RLNB_CACHE", str(Path(__file__).parents[1] / ".pytest_cache/rlnb"))

from rlnb.runtime.backend import tf

# Two logical devices stand in for a machine with a GPU. This must precede any other use.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

QUICK_COMPILING = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,"
    "xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="every test, and the lessons in full")


def pytest_configure(config):
    # Nearly all the time goes to compiling, which these flags halve at some cost in speed.
    if not config.getoption("full"):
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _interrupts_arrive():
    """A process started in the background inherits a deaf ear to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
