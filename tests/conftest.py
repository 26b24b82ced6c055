import os
import re
import signal

import hypothesis
import pytest

from rlnb.runtime.backend import tf

# Two logical devices stand in for a machine with a GPU. This must precede any other use.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

# Each of these compiles a program of its own, and has a sibling that always runs.
ONLY_IN_FULL = re.compile(
    r"""
      test_values\[(?!(DQN-hosted|A2C-hosted|A3C-auto|GA3C-auto)-Truncation)
    | test_recall_takes_memory\[(?!PPO-compiled|GA3C)
    | test_tiger_is_learned_from_raw_hearings
    | test_observation_spaces\[(?!nested|image)
    | test_a_run_survives_saving_and_forking_bit_for_bit\[(?!PPO)
    | test_eager_matches_compiled\[REINFORCE
    | test_(recurrent_ppo_starts_each_update|dropout_and_batch_norm|resets_and_time_limits).*hosted
    | test_one_worker_a3c_makes_the_updates_of_a2c\[tensors
    | test_a_model_is_copied_and_never_trained_in_place\[<lambda>
    | test_acting_in_numpy_equals_acting_in_xla\[mixed
    | test_a_game_trains_on_stacked_bytes_and_reports_its_score\[(PPO|A3C)
    | test_a_planted_bug_is_named\[(termination-PPO|truncation-A3C|discount-A2C|sign-REINFORCE)
    | test_it_leaves_what_learn_would\[REINFORCE
    """,
    re.VERBOSE,
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="every test, and the lessons in full")


def pytest_configure(config):
    # Nearly all the time goes to compiling, and a third of that to optimising the machine code.
    if not config.getoption("full"):
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if ONLY_IN_FULL.match(i.name)])
        items[:] = [item for item in items if not ONLY_IN_FULL.match(item.name)]


hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _interrupts_arrive():
    """A process started in the background inherits a deaf ear to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
