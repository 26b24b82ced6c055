"""An algorithm of one's own that uses sequences, extra fields and relabelling, on every loop."""

import numpy as np
import pytest
from helpers import Counting, TensorCounting, assert_identical, train

import rlnb
from rlnb import core
from rlnb.core import tf

EXTRAS = {"luck": ((), "float32"), "doubled": ((1,), "float32")}
SETTINGS = {"seed": 0, "n_envs": 2, "batch_size": 16, "buffer_size": 30, "td_steps": 2}


class Keeper(rlnb.Agent):
    """Keeps what it draws in variables, for the tests to look at."""

    rollout_length = 2

    class Settings(rlnb.Replay.Settings, rlnb.Agent.Settings):
        gamma = 0.5

    def build(self):
        self.replay = rlnb.Replay(self, extras=EXTRAS, index_episodes=True)
        self.sequences = core.variable(np.zeros((4, 4, 16)))
        self.relabelled = core.variable(np.zeros((5, 16)))

    def initial_state(self, n):
        return {"luck": tf.zeros([n])}

    def act(self, percept, state, random, explore):
        luck = random.uniform(percept.reward.shape)
        return tf.cast(luck > 0.5, tf.int64), {"luck": luck}

    def update(self, rollout, random):
        extras = {"luck": rollout.next_state["luck"], "doubled": 2 * rollout.observation}
        self.replay.add(rollout, extras)
        steps = self.replay.sample_sequences(random, 3, burn_in=1)
        counts = steps.observation[..., 0], steps.extras["doubled"][..., 0]
        self.sequences.assign([*counts, steps.valid, steps.weight])
        if self.config.prioritized:
            self.replay.prioritize(steps, 1 + steps.observation[1, :, 0])

        batch = self.replay.sample(random)
        later = self.replay.later_in_episode(batch.position, random)
        goal = self.replay.steps_at(later).next_observation[:, 0]

        def until_the_goal(steps):
            reached = steps.next_observation[..., 0] == goal
            return steps._replace(reward=tf.where(reached, 8.0, 0.0), terminated=reached)

        batch = self.replay.relabel(batch, until_the_goal)
        self.relabelled.assign(
            [batch.observation[:, 0], goal, batch.reward, batch.steps, batch.terminated]
        )


def make(where, tmp_path, **settings):
    own = {"disk": {"replay_path": tmp_path / "replay.h5"}, "own": {"memory": rlnb.ReplayMemory}}
    env = Counting(4) if where == "hosted" else TensorCounting(4)
    return Keeper(env, **SETTINGS | own.get(where, {}) | settings)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("where", ["compiled", "hosted", "disk", "own"])
def test_what_is_drawn_is_right(where, tmp_path):
    agent = train(make(where, tmp_path), 100)
    count, doubled, valid, weight = agent.sequences.numpy()
    wanted = count[1] + np.arange(-1, 3)[:, None]
    real = valid > 0
    np.testing.assert_array_equal(count[real], wanted[real])
    np.testing.assert_array_equal(doubled, 2 * count)
    assert not real[(wanted < 0) | (wanted > 3)].any()
    assert real.sum() > 32
    np.testing.assert_array_equal(weight, valid * [[0], [1], [1], [1]])

    start, goal, reward, steps, terminated = agent.relabelled.numpy()
    assert set(goal - start) >= {1, 2}
    np.testing.assert_array_equal(steps, np.minimum(goal - start, 2))
    np.testing.assert_array_equal(terminated, goal - start <= 2)
    np.testing.assert_array_equal(reward, terminated * 8 * 0.5 ** (steps - 1))

    held = agent.replay.memory[:]
    np.testing.assert_array_equal(held.action, held.extras["luck"] > 0.5)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("where", ["compiled", "disk"])
def test_it_is_saved_forked_and_rewound(where, tmp_path):
    agent = train(make(where, tmp_path), 44)
    agent.save(tmp_path / "agent.rlnb", replay=True)
    then = agent.replay.memory[:]
    last = agent.replay.memory.last_in_episode(then.position)
    loaded = rlnb.load(tmp_path / "agent.rlnb", env=TensorCounting(4), cls=Keeper)
    copies = [agent.fork(), loaded]
    train(agent, 40)
    if where == "compiled":
        copies.append(agent.rewind(44))
    for other in copies:
        np.testing.assert_equal(other.replay.memory[:].extras, then.extras)
        np.testing.assert_equal(other.replay.memory.last_in_episode(then.position), last)
        if where == "compiled":
            assert_identical(train(other, 40), agent)


@pytest.mark.thorough
def test_a_sequences_priority_goes_to_the_step_that_was_drawn(tmp_path):
    agent = train(make("compiled", tmp_path, prioritized=True, priority_alpha=1), 100)
    table = agent.replay.memory.to_frame()[:12]
    np.testing.assert_allclose(table["priority"], 1 + table["observation"], atol=1e-3)


def test_a_memory_that_lacks_them_is_refused():
    plain = rlnb.ReplayMemory(Counting.observation_space, Counting.action_space, 30, n_envs=2)
    with pytest.raises(ValueError, match=r"extras \{\}, not .*index_episodes False, not True"):
        Keeper(Counting(), memory=plain, batch_size=16)


def test_a_field_of_the_wrong_shape_is_named():
    class Careless(Keeper):
        def update(self, rollout, random):
            self.replay.add(rollout, {"luck": rollout.reward, "doubled": rollout.reward})

    with pytest.raises(ValueError, match=r"extras\['doubled'\] must be float32 .*\(2, 2, 1\)"):
        train(Careless(Counting(), eager=True, **SETTINGS), 4)


def test_a_dataset_gives_the_logged_fields_and_sequences():
    class Reader(rlnb.CQL):
        def build(self):
            self.replay = core.Dataset(self, extras={"t": ((), "float32")}, index_episodes=True)

    count = np.array([[0.0], [1], [0], [1], [2]])
    data = rlnb.ReplayMemory.from_arrays(
        Counting.observation_space,
        Counting.action_space,
        observation=count,
        action=[0] * 5,
        reward=[0] * 5,
        next_observation=count + 1,
        terminated=False,
        extras={"t": count[:, 0], "unused": count},
    )
    memory = Reader(Counting(), data=data).replay.memory
    assert memory.last_in_episode(np.arange(5)).tolist() == [1, 1, 4, 4, 4]
    steps = memory.sample_sequences(8, 3)
    np.testing.assert_equal(steps.extras, {"t": steps.observation[..., 0]})
