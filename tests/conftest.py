import signal

import hypothesis
import pytest

from rlnb.runtime.backend import tf

# Two logical devices stand in for a machine with a GPU. This must precede any other use.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _interrupts_arrive():
    """A process started in the background inherits a deaf ear to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
