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

# Each of these compiles programs of its own. Without them, `make test` fits in 20 minutes.
ONLY_IN_FULL = re.compile(
    r"""
      test_values\[(?!(DQN-hosted|A2C-hosted|A3C-auto|GA3C-auto)-Truncation)
    | test_recall_takes_memory\[(?!PPO-compiled)
    | test_tiger_is_learned_from_raw_hearings
    | test_observation_spaces\[(?!nested)
    | test_a_run_survives_saving_and_forking_bit_for_bit\[(?!PPO)
    | test_eager_matches_compiled
    | test_(recurrent_ppo_starts_each_update|dropout_and_batch_norm|resets_and_time_limits).*hosted
    | test_one_worker_a3c_makes_the_updates_of_a2c\[tensors
    | test_a_model_is_copied_and_never_trained_in_place\[<lambda>
    | test_acting_in_numpy_equals_acting_in_xla\[(mixed|masked|recurrent)
    | test_a_game_trains_on_stacked_bytes_and_reports_its_score\[(?!DQN)
    | test_a_planted_bug_is_named\[(termination-PPO|truncation-A3C|discount-A2C|sign-REINFORCE)
    | test_it_leaves_what_learn_would\[(REINFORCE|PPO|DQN.hosted)
    | test_examples_run\[(extending|tasks|agents|interface|navigation|rat|experiments)
    | test_endless_episodes_are_cut_and_say_so
    | test_(no_interrupt_is_lost|waiting_for_an_episode_warns_once_and_goes_on)\[asynchronous
    | test_train_shows_a_bar_and_nothing_else
    | test_(all_state_is_on_the_chosen_device|all_the_extensions_together|they_learn_the).*hosted
    | test_(reinforce_learns_from_whole_episodes|a_changed_attribute_takes_effect)\[compiled
    | test_(a_diverging_loss_keeps_finite_weights|asynchronous_agents_step_with_one_worker)\[GA3C
    | test_own_models_(share_a_program_only_if|with_and_without_an_lstm)
    | test_a_global_changed_during_compilation_is_not_lost
    | test_ga3c_adjusts_its_threads_and_plots_it
    | test_a_vector_of_processes_survives_evaluation
    | test_normalised_rewards_are_reported_and_valued_in_their_own_units
    | test_each_a3c_worker_has_its_own_curves
    | test_values_are_exact_in_each_autoreset_mode
    | test_reinforce_without_a_baseline
    | test_regularisers_count_and_frozen_layers_stay
    | test_a_healthy_run_gets_no_warning\[(a.sure|A3C)
    | test_replay_rebuilds_what_was_acted_on\[hosted
    | test_on_the_cliff_q_learning_takes_the_edge
    | test_a_history_solves_recall
    | test_an_agent_learns_a_small_kitchen
    | test_own_tasks_pass_gymnasiums_checker\[rlnb/Kitchen
    | test_accumulated_gradients_make_one_step_on_their_mean\[REINFORCE
    | test_a_forked_pool_does_not_hang
    | test_no_worker_outlives_a_sweep
    | test_a_dask_worker_is_killed_in_mid_sweep
    | test_tensorflow_gets_no_more_threads
    | test_a_healthy_run_gets_no_warning\[constant
    | test_every_actor_critic_learns_depth_only_when_asked
    | test_info_and_measures_stay_with_their_own_steps\[process
    """,
    re.VERBOSE,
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
