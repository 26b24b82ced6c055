import gymnasium as gym
import numpy as np
import pytest
from helpers import LOOPS, TAXI, Counting, small_dqn, stored, train, weights

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.memory.rollout import Batch


def hand_made(**settings):
    """Q(s) = (s, 2s) for the network, and (3s, s) for the target network."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, use_bias=False)])
    model.set_weights([np.array([[3.0, 1.0]])])
    agent = small_dqn(Counting(), model=model, gamma=0.5, **settings)
    agent.model.set_weights([np.array([[1.0, 2.0]])])
    return agent


BATCH = Batch(
    observation=tf.constant([[1.0], [1.0], [2.0]]),
    action=tf.constant([0, 1, 1], tf.int64),
    reward=tf.constant([1.0, 1.5, 1.0]),
    terminated=tf.constant([0.0, 1.0, 0.0]),
    truncated=tf.constant([1.0, 0.0, 0.0]),
    next_observation=tf.constant([[2.0], [2.0], [4.0]]),
    next_action_mask=None,
    steps=tf.constant([1.0, 1.0, 2.0]),
    weight=tf.ones(3),
)


def test_targets_and_losses_by_hand():
    assert hand_made().td_target(BATCH).numpy().tolist() == [1 + 6 / 2, 1.5, 1 + 12 / 4]
    assert hand_made(double=True).td_target(BATCH).numpy().tolist() == [1 + 2 / 2, 1.5, 1 + 4 / 4]
    second_only = BATCH._replace(next_action_mask=tf.constant([[False, True]] * 3))
    assert hand_made().td_target(second_only).numpy().tolist() == [2, 1.5, 2]
    # Q is 1, 2 and 4, so the errors are 3, −0.5 and 0.
    assert hand_made(td_loss="huber").loss(BATCH)[0].numpy() == pytest.approx((2.5 + 0.125) / 3)
    assert hand_made(td_loss="squared").loss(BATCH)[0].numpy() == pytest.approx((4.5 + 0.125) / 3)


@pytest.mark.parametrize("loop", LOOPS)
def test_the_target_network_is_copied_on_time(loop):
    agent = small_dqn(loop=loop, target_update_interval=100)

    def same():
        pairs = zip(agent.network.weights, agent.target_network.weights, strict=True)
        return all(np.array_equal(a, b) for a, b in pairs)

    assert [(train(agent, steps), same())[1] for steps in (96, 4, 4, 96)] == [
        False,
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("rate", [1e-2, rlnb.linear(1e-2, 1e-3, 1000)], ids=repr)
def test_a_learning_rate_of_zero_stops_the_weights(loop, rate):
    agent = train(small_dqn(loop=loop, learning_rate=rate), 100)
    agent.set(learning_rate=0)
    before = weights(agent)
    np.testing.assert_array_equal(weights(train(agent, 100)), before)
    assert agent.history.changes[["step", "setting", "new"]].values.tolist() == [
        [100, "learning_rate", 0]
    ]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    "change",
    [
        {"gamma": 0.1},
        {"epsilon": 0},
        {"max_grad_norm": 1e-6},
        {"clip_rewards": 0.1},
        {"learning_starts": 1000},
        {"gradient_steps": 3},
        {"target_update_interval": 1},
    ],
    ids=str,
)
def test_every_scalar_takes_effect_at_once(loop, change):
    changed, control = (train(small_dqn(loop=loop, td_loss="squared"), 100) for _ in range(2))
    changed.set(**change)
    assert not np.array_equal(weights(train(changed, 16)), weights(train(control, 16)))


@pytest.mark.parametrize("loop", LOOPS)
def test_epsilon_is_the_chance_of_a_random_action(loop):
    agent = train(small_dqn(loop=loop, learning_rate=0, learning_starts=0, epsilon=0.4), 500)
    batch = stored(agent)
    assert np.mean(batch.action != agent.predict(batch.observation)[0]) == pytest.approx(
        0.2, abs=0.06
    )


def test_schedules_run_in_absolute_steps():
    agent = small_dqn(epsilon=rlnb.linear(1, 0, 400), log_every=4)
    updates = train(train(agent, 200), 400).history.updates
    # An iteration uses the value at its first step.
    np.testing.assert_allclose(
        updates.epsilon, np.maximum(1 - (updates.step - 4) / 400, 0), atol=1e-6
    )


def test_swapping_the_optimiser_leaves_other_agents_alone():
    swapped, control, alone = (train(small_dqn(), 100) for _ in range(3))
    train(alone, 100)
    swapped.set(optimizer=rlnb.SGD(momentum=0.5))
    assert not any(v.numpy().any() for v in swapped.descent.own_variables())
    train(swapped, 100)
    np.testing.assert_array_equal(weights(train(control, 100)), weights(alone))
    assert not np.array_equal(weights(swapped), weights(alone))


def test_masked_actions_are_never_taken():
    env = gym.make(TAXI)
    agent = train(small_dqn(env), 300)
    batch = stored(agent)
    allowed = np.array([env.unwrapped.action_mask(state) for state in batch.observation], bool)
    assert allowed[np.arange(300), batch.action].all()
    following = [env.unwrapped.action_mask(state) for state in batch.next_observation]
    np.testing.assert_array_equal(batch.next_action_mask, following)
    assert (np.isfinite(agent.q_values(batch.observation, action_mask=allowed)) == allowed).all()
    assert agent.evaluate(2, epsilon=0.5).mean >= -200  # an illegal action would cost 10


def test_dueling_by_hand():
    inputs = keras.Input((1,))
    streams = keras.Model(inputs, [keras.layers.Dense(n, use_bias=False)(inputs) for n in (2, 1)])
    streams.set_weights([np.array([[1.0, 5.0]]), np.array([[10.0]])])
    agent = small_dqn(Counting(), model=streams, dueling=True)
    assert agent.q_values([1]).tolist() == [10 + 1 - 3, 10 + 5 - 3]


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_all_the_extensions_together_learn_exact_values(loop):
    extensions = {"double": True, "dueling": True, "td_steps": 2, "prioritized": True}
    rate = rlnb.linear(0.02, 0, 4000)
    agent = small_dqn(
        "rlnb/ProbeDiscounting-v0", loop=loop, gamma=0.5, learning_rate=rate, **extensions
    )
    values = train(agent, 4000).q_values([[1, 0], [1, 1], [1, 2]])
    np.testing.assert_allclose(values, [[0.25] * 2, [0.5] * 2, [1] * 2], atol=0.03)


def test_priorities_are_the_td_errors():
    agent = hand_made(prioritized=True, priority_alpha=1, learning_rate=0, buffer_size=24)
    agent.set(target_update_interval=10**6, gradient_steps=50)
    batch = stored(train(agent, 24))
    q = agent.q_values(batch.observation)[np.arange(24), batch.action]
    errors = abs(agent.td_target(batch) - q)
    np.testing.assert_allclose(agent.memory.to_frame().priority, errors, atol=1e-3)


@pytest.mark.thorough
def test_boltzmann_exploration():
    agent = hand_made(exploration="boltzmann", temperature=2, learning_rate=0, learning_starts=0)
    actions, _ = agent.predict(np.full((4000, 1), 2), deterministic=False)  # Q is 2 and 4
    assert actions.mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)


@pytest.mark.thorough
def test_a_rollout_policy_fills_the_memory_and_is_what_epsilon_explores_with():
    def always_0(percept, random):
        return tf.zeros_like(percept.reward, tf.int32)

    agent = hand_made(rollout_policy=always_0, epsilon=0, learning_rate=0)
    assert not stored(train(agent, 20)).action.any()
    agent.set(epsilon=0.25)
    assert agent.predict(np.ones((4000, 1)), deterministic=False)[0].mean() == pytest.approx(
        0.75, 0.03
    )
    agent.set(rollout_policy=lambda percept, random: percept.reward)
    with pytest.raises(ValueError, match="must return a whole number for each environment"):
        train(agent, 4)


@pytest.mark.thorough
def test_the_users_policy_cannot_take_a_masked_action():
    def pick_up(options, random):
        return 0 * options.rollout_action + 4

    batch = stored(train(small_dqn(TAXI, exploration=pick_up, learning_starts=0), 100))
    assert batch.action_mask[np.arange(100), batch.action].all()


@pytest.mark.thorough
def test_evaluations_checkpoints_plots_and_the_best_agent(tmp_path):
    periods = {"eval_every": 200, "save_every": 1000, "eval_episodes": 2}
    agent = small_dqn(save_dir=tmp_path, learning_rate=0.05, **periods)
    with pytest.raises(ValueError, match="set eval_every"):
        agent.best()
    evaluations = train(agent, 2000).history.evaluations
    top = evaluations.loc[evaluations.reward.idxmax()]
    assert top.step < 2000
    saved, last = (rlnb.load(tmp_path / f"{name}.rlnb") for name in ("best", "step_000002000"))
    for best in agent.best(), agent.fork().best(), last.best(), saved:
        assert (best.steps, best.evaluate(2).mean) == (top.step, top.reward)
    assert [ax.get_title("left") for ax in agent.plot().axes] == [
        "Reward per training episode",
        "Reward per evaluation episode",
        "Loss",
        "Mean Q of the actions taken",
    ]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
