"""DQN and QR-DQN with recurrent layers."""

import keras
import numpy as np
import pytest
from gymnasium import spaces
from helpers import SMALL, Anything, Counting, assert_identical, small_dqn, train
from optree import tree_map

import rlnb
from rlnb import core
from rlnb.core import Random, tf
from rlnb.training.loops.samples import SAMPLE_SIZE

BLIND = "rlnb/CartPoleNoVelocity-v0"
SHORT = {"recurrent": 4, "sequence_length": 4, "burn_in": 2, "td_steps": 2}


def small(env=BLIND, cls=None, **settings):
    return small_dqn(env, cls, **SHORT | settings)


def draw(agent, size, seed=0):
    with agent._run.learner.live():
        return agent.replay.sample(Random(seed), size)


def q_in_acting(agent, rollouts):
    """By position: Q at each step, and at the observation that it led to, as `predict` goes."""
    steps = tree_map(lambda *x: np.concatenate(x), *rollouts)
    state, last_reward, now, then = None, 0.0, [], []
    for t in range(len(steps.reward)):
        step = tree_map(lambda x, t=t: x[t], steps)
        start = step.episode_start
        if state is not None:  # `q_values` has no episode_start, so such rows are asked apart
            going_on = agent.q_values(step.observation, state=state, reward=last_reward)
        fresh = agent.q_values(step.observation)
        now.append(fresh if state is None else np.where(start[:, None], fresh, going_on))
        _, state = agent.predict(step.observation, state, start, reward=last_reward)
        then.append(agent.q_values(step.next_observation, state=state, reward=step.reward))
        last_reward = step.reward
    return np.concatenate(now), np.concatenate(then)


@pytest.mark.quick_cases("disk")
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="plain"),
        pytest.param({"recurrent": (4, 3), "burn_in": 0, "dueling": True}, id="stacked"),
        pytest.param({"cell": "elman", "history_sizes": (2, 0, 1), "td_steps": 1}, id="window"),
        pytest.param({"replay_path": "steps.h5", "sequence_length": 20}, id="disk"),
    ],
)
def test_q_in_training_is_q_in_acting(settings, tmp_path, monkeypatch):
    """The ring has wrapped, some episodes terminate, and others are truncated."""
    monkeypatch.chdir(tmp_path)
    still = {"n_envs": 2, "buffer_size": 50, "max_episode_steps": 13, "gradient_steps": 0}
    with small(epsilon=1, normalize_observations=False, **still | settings) as agent:
        rollouts = []
        for _ in range(9):
            agent.learn_from(rollout := agent.collect())
            rollouts.append(rollout)
        now, then = q_in_acting(agent, rollouts)
        batch = draw(agent, 1000)
        position, steps = batch.position.numpy(), batch.steps.numpy().astype(int)
        assert set(position) == set(range(22, 72))
        assert batch.truncated.numpy().any()
        np.testing.assert_allclose(agent.network(batch.observation), now[position], atol=1e-6)
        next_q = agent.target_network(batch.next_observation)
        np.testing.assert_allclose(next_q, then[position + 2 * (steps - 1)], atol=1e-6)
        plain = agent.memory.get(position - 22, td_steps=agent.config.td_steps, gamma=0.99)
        np.testing.assert_allclose(batch.reward, plain.reward, rtol=1e-6)


def test_each_stored_step_is_as_likely_to_be_a_row_whatever_its_episodes_length():
    agent = small(Counting(), n_envs=1, eager=True)
    for length in 1, 2, 9, 3:
        for t in range(length):
            agent.memory.add([t], 0, 0, [t + 1], t == length - 1, extras={"state": np.zeros(8)})
    shares = np.bincount(draw(agent, 60_000).position) / 60_000
    assert shares == pytest.approx([1 / 15] * 15, abs=0.005)


def test_the_gradient_reaches_back_through_the_past_but_not_into_another_episode():
    agent = small(Counting(), n_envs=1, eager=True, burn_in=4, activation="tanh")
    for t in [0, 1, 2] * 2:
        agent.memory.add([t], 0, 0, [t + 1], t == 2, extras={"state": np.zeros(8)})
    batch = draw(agent, 64)
    row = np.flatnonzero(batch.position == 5)[0]
    with tf.GradientTape() as tape:
        tape.watch(past := batch.observation.past)
        q = agent.network(batch.observation)[row]
    counted = tape.gradient(q, past).numpy() != 0
    assert past.numpy()[counted].tolist() == [0, 1, 2]


@pytest.mark.thorough
def test_it_is_saved_forked_and_rewound(tmp_path):
    agent = train(small(health_every=100), 100)
    agent.save(tmp_path / "agent.rlnb")
    copies = [agent.fork(), rlnb.load(tmp_path / "agent.rlnb")]
    train(agent, 100)
    for other in *copies, agent.rewind(100):
        assert_identical(train(other, 100), agent)
    assert agent.history.health[["td_error", "weight_size"]].notna().all(axis=None)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.QRDQN])
def test_it_has_the_tools_of_any_agent(cls, tmp_path):
    agent = train(small(cls=cls, normalize_observations=True, prioritized=True), 100)
    step = agent.step()
    page = step._repr_html_()
    assert "s′" in page
    assert "The code computed" not in page
    if cls is rlnb.DQN:
        assert step.batch.observation.shape == (8, 2)
        np.testing.assert_allclose(step.q, step.q_before[np.arange(8), step.batch.action], 1e-5)

    seen = np.float32([[0.5, 0.1], [-0.5, 0.0]])
    _, state = agent.predict(seen[0])
    assert not np.allclose(agent.q_values(seen[1], state=state), agent.q_values(seen[1]))
    assert "memory" in repr(agent.explain(seen[1], state=state))
    assert np.shape(agent.watch().states)[-1] == 4

    agent.export(tmp_path / "policy.keras")
    inputs = {"observation": seen[1:], "episode_start": np.array([False])}
    exported = keras.saving.load_model(tmp_path / "policy.keras")
    outputs = exported(inputs | {"state_lstm_0": state["lstm"][0]})
    action, state = agent.predict(seen[1], state)
    assert outputs["action"][0] == action
    np.testing.assert_allclose(outputs["next_state_lstm_0"], state["lstm"][0], atol=1e-5)

    updates = len(agent.history.updates)
    assert len(train(agent, 200, offline=True).history.updates) > updates
    board, before = rlnb.dashboard(agent, threaded=False), agent.steps
    board.run(20)
    board.close()
    assert board.error is None
    assert agent.steps > before


@pytest.mark.thorough
def test_the_health_curves_td_error_is_found_with_the_stored_states():
    still = {"gradient_steps": 0, "normalize_observations": False}
    agent = small(Counting(), health_every=100, epsilon=0, learning_starts=0, **still)
    train(agent, 100)
    state, errors = None, []
    for t in range(3):
        q = agent.q_values([t], state=state)
        _, state = agent.predict([t], state)
        errors.append(t + 1 + 0.99 * (t < 2) * agent.value([t + 1], state=state) - q.max())
    drawn = agent.memory[np.random.default_rng(0).integers(100, size=SAMPLE_SIZE)]
    expected = np.abs(errors)[drawn.observation[:, 0].astype(int)].mean()
    assert agent.history.health["td_error"].iloc[-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.thorough
def test_a_pasted_copy_and_a_population_train_as_the_built_in_does():
    cell = {"__name__": "__main__"}
    exec(rlnb.source(rlnb.RecurrentReplay), cell)
    exec(rlnb.source(rlnb.DQN).replace("rlnb.RecurrentReplay", "RecurrentReplay"), cell)
    built_in = train(small(), 100)
    assert_identical(train(small(cls=cell["DQN"]), 100), built_in)
    population = rlnb.population(rlnb.DQN, BLIND, seeds=2, **SMALL | SHORT)
    assert_identical(train(population, 100)[0], built_in)


@pytest.mark.thorough
def test_it_learns_the_exact_values_of_the_probes_and_recalls_a_cue():
    assert (report := rlnb.check(rlnb.DQN, recurrent=8, sequence_length=4, burn_in=2)).passed, (
        report
    )
    agent = small("rlnb/ProbeRecall-v0", recurrent=8, batch_size=32, learning_rate=0.01)
    assert train(agent, 3000).evaluate(50).mean == 1


def test_a_users_target_works_unchanged_and_a_plain_network_sees_the_observation_alone():
    class Averaging(rlnb.DQN):
        def build(self):
            super().build()
            self.plain = core.Network(self, 1)

        def td_target(self, batch):
            return batch.reward + tf.reduce_mean(self.target_network(batch.next_observation), 1)

    agent = small(Counting(), Averaging, eager=True, normalize_observations=False, td_steps=1)
    agent.memory.add([0], 0, 5, [1], extras={"state": np.zeros(8)})
    batch = draw(agent, 1)
    next_q = agent.q_values([1], state=agent.predict([0])[1])
    assert agent.td_target(batch).numpy() == pytest.approx([5 + next_q.mean()])
    assert agent.plain(batch.next_observation) == agent.plain(tf.constant([[1.0]]))


def test_only_a_recurrent_agent_gets_the_recurrent_presets():
    assert rlnb.DQN(BLIND, buffer_size=500).config.n_envs == 1
    assert rlnb.DQN(BLIND, buffer_size=500, recurrent=4).config.n_envs == 8
    tiger = rlnb.DQN("rlnb/Tiger-v0", buffer_size=500, recurrent=4)
    assert tiger.config.history_sizes == (1, 0, 0)


def test_a_users_model_gives_the_features():
    def ending_in(width):
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(width)])

    model = ending_in(5)
    weights = small(model=model).model.get_weights()
    np.testing.assert_array_equal(weights[0], model.get_weights()[0])
    assert weights[2].shape == (5, 16)
    with pytest.raises(ValueError, match="Leave its last layer out"):
        small(model=ending_in(2))


def test_what_cannot_work_is_refused_with_the_cause():
    class OwnAct(rlnb.DQN):
        def act(self, percept, state, random, explore):
            return tf.argmax(self.network(percept.observation), axis=1)

    class OwnNetwork(rlnb.DQN):
        def build(self):
            super().build()
            self.network = core.QNetwork(self)

    with pytest.raises(TypeError, match=r"self.network.recall\(percept, state\)"):
        small(cls=OwnAct, eager=True).predict([0, 0])
    with pytest.raises(ValueError, match="without recurrent layers"):
        small(cls=OwnNetwork, eager=True).predict([0, 0])
    with pytest.raises(ValueError, match="more than buffer_size"):
        small(burn_in=10**9)
    env = Anything(spaces.Discrete(2))
    plain = rlnb.ReplayMemory(env.observation_space, env.action_space, 500)
    with pytest.raises(ValueError, match=r"extras \{\}, not \{'state'"):
        small(env, memory=plain)
    with pytest.raises(TypeError, match="recurrent"):
        rlnb.CQL(env, recurrent=4)
