"""Implicit Q-learning, and what all agents that learn from data share: held-out episodes."""

import math

import keras
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, assign, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.parts.data_values import typical_return
from rlnb.training import forking, inspecting
from rlnb.training.learned_episodes import learned_digests
from rlnb.training.run import Run

LINE = spaces.Box(-np.inf, np.inf, (1,))


def decisions(seen, action, reward, actions=None, **more):
    """Each row is an episode of its own."""
    seen = np.reshape(seen, (-1, 1))
    rows = {"observation": seen, "next_observation": seen, "action": action, "reward": reward}
    actions = actions or spaces.Discrete(2)
    return rlnb.ReplayMemory.from_arrays(LINE, actions, terminated=True, **rows, **more)


def episodes(count, length=3, first=0):
    """Each step observes and pays its own number."""
    numbers = first + np.arange(count * length)
    return rlnb.ReplayMemory.from_arrays(
        LINE,
        spaces.Discrete(2),
        observation=numbers[:, None],
        next_observation=numbers[:, None] + 1,
        action=numbers % 2,
        reward=numbers,
        terminated=(numbers - first) % length == length - 1,
    )


def as_tensors(batch):
    return tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), batch)


def learned(agent):
    return learned_digests(Run.of(agent))["episodes"].tolist()


def test_its_three_losses_by_hand():
    data = episodes(1, 2)  # the actions 0 and 1 pay 0 and 1, and the second ends the episode
    units = {"value_mean": 10, "value_std": 2, "normalize_observations": False}
    agent = rlnb.IQL(data, hidden=(), gamma=0.5, expectile=0.75, beta=math.log(2), **units)
    assign(agent.value_network, 0, -1)  # V is 10 − 2 = 8
    targets, critics = [[-2, 5], [0, 1]], [[-3, -4.5], [-2, -3.5]]
    for network, q in zip(agent.target_critics + agent.critics, targets + critics, strict=True):
        assign(network, 0, q)
    assign(agent.network, 0, [0, math.log(3)])  # π is 1/4 and 3/4
    batch = as_tensors(data[:])

    # The lower targets are 6 and 12, so the advantages are −2 and 4.
    assert agent.value_loss(batch).numpy() == pytest.approx((0.25 * 1 + 0.75 * 4) / 2)
    # Their deviation is 3, so the weights are 2^(−2/3) and 2^(4/3), which are as 1 to 4.
    expected = 0.2 * math.log(4) + 0.8 * math.log(4 / 3)
    assert agent.actor_loss(batch)[0].numpy() == pytest.approx(expected, rel=1e-4)
    # The TD targets are 0 + 8 / 2 and 1. One critic gives just those, and the other 2 more.
    assert agent.critic_loss(batch)[0].numpy() == pytest.approx(0.5)


def test_the_typical_return_by_hand():
    reward = np.array([1.0, 5.0])
    assert typical_return(reward, np.ones(2), 0.9) == (3, 2)
    assert typical_return(reward, np.zeros(2), 0.6) == pytest.approx((3 / 0.4, 2 / 0.8))
    assert typical_return(np.zeros(2), np.zeros(2), 1.0) == (0, 1)
    assert typical_return(np.ones(2), np.zeros(2), 0.9) == pytest.approx((10, 10))


def test_the_budget_follows_the_data_unless_it_is_given_or_tuned():
    def budget(*arguments, **settings):
        return rlnb.CQL(*arguments, hidden=(), **settings).config.budget

    assert budget(episodes(20)) == 1000
    long = episodes(100, 128)
    assert budget(long) == 30 * 100 + 100 * 100  # 30 passes of 100 batches, and 100 steps ahead
    assert budget(long, budget=7) == 7
    sorting = rlnb.ReplayMemory.from_arrays(**rlnb.Sorting().demonstrations(5))
    assert rlnb.BehaviorCloning("rlnb/Sorting-v0", data=sorting).config.budget == 1500


def test_whole_episodes_are_held_out_and_the_same_for_every_seed():
    agents = [rlnb.CQL(episodes(20), hidden=(), held_out=0.25, seed=seed) for seed in (0, 1)]
    kept, again = (agent.replay.memory[:].reward for agent in agents)
    apart = agents[0].replay.held_out_ring.reward.numpy()[:15]
    assert kept.tolist() == again.tolist()
    assert sorted([*kept, *apart]) == list(range(60))
    assert set(np.bincount(apart.astype(int) // 3)) == {0, 3}
    assert rlnb.IQL(episodes(9), hidden=()).config.held_out == 0  # a tenth is no whole episode


def test_nothing_is_learned_from_held_out_episodes_and_their_loss_is_exact():
    model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(2)])
    settings = {"model": model, "held_out": 0.5, "eager": True, "normalize_observations": True}
    data = decisions([1, 2], [0, 1], [0, 0])
    agents = [rlnb.BehaviorCloning(data, seed=0, batch_size=4, **settings) for _ in range(2)]
    (seen,) = {1, 2} - {agents[0].replay.memory[0].observation.item()}
    ring = agents[1].replay.held_out_ring
    ring.observation.assign(ring.observation + 100)
    for agent in agents:
        train(agent, 1)
    for ours, theirs in zip(*(agent.model.get_weights() for agent in agents), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    chance = agents[0].action_probabilities([seen])[seen - 1]
    assert agents[0].history.updates.held_out_loss[0] == pytest.approx(-np.log(chance), rel=1e-3)


def test_it_knows_the_episodes_that_it_has_learned_from_wherever_it_goes(tmp_path):
    data, other = episodes(20), episodes(20, first=100)
    agent = rlnb.BehaviorCloning(data, seed=0, hidden=(), held_out=0.1, eager=True)
    assert learned(agent) == []
    kept = np.unique(agent.replay.memory[:].reward.astype(int) // 3)
    expected = sorted(LoggedEpisodes.of(data).digests()[kept].tolist())
    assert len(expected) == 18
    train(agent, 2).save(tmp_path / "bare", replay=False)
    for copy in agent, agent.fork(), agent.rewind(1), rlnb.load(tmp_path / "bare").fork():
        assert learned(copy) == expected
    both = learned(train(rlnb.load(tmp_path / "bare", data=other), 1))
    assert len(both) == 36
    assert set(expected) < set(both)
    forking.reset(agent)
    assert learned(agent) == []


@pytest.mark.thorough
def test_episodes_that_are_alike_each_count_and_a_replay_counts_too():
    alike = decisions([0] * 10, [1] * 10, [0] * 10)
    agent = train(rlnb.BehaviorCloning(alike, hidden=(), held_out=0.2, eager=True), 1)
    assert learned(agent) == LoggedEpisodes.of(alike).digests()[:8].tolist()
    online = train(rlnb.DQN("CartPole-v1", eager=True, hidden=()), 40)
    assert learned(online) == sorted(LoggedEpisodes.of(online.memory).digests().tolist())


def dosing(n=2000):
    """The right action is 1 above 300 K. The logs take the wrong one four times in five."""
    random = np.random.default_rng(0)
    kelvin = random.normal(300, 5, n)
    right = (kelvin > 300).astype(int)
    return kelvin, right, np.where(random.random(n) < 0.8, 1 - right, right)


@pytest.mark.thorough
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 50), (0, 1e-6)])
def test_it_learns_decisions_in_any_units_where_cloning_copies_the_mistake(offset, unit, tmp_path):
    kelvin, right, action = dosing()
    data = decisions(kelvin, action, offset + unit * (action == right))
    agent = train(rlnb.IQL(data, seed=0))
    assert np.mean(agent.predict(kelvin[:, None])[0] == right) > 0.95
    found = (agent.q_values([[293], [307]]) - offset) / unit
    np.testing.assert_allclose(found, [[1, 0], [0, 1]], atol=0.1)
    # The 0.7 expectile of a reward that is 1 in one case of five, and else 0.
    exact = 0.7 * 0.2 / (0.7 * 0.2 + 0.3 * 0.8)
    assert (agent.value([[293], [307]]) - offset) / unit == pytest.approx([exact] * 2, abs=0.12)
    if unit == 1:
        clone = train(rlnb.BehaviorCloning(data, seed=0))
        assert np.mean(clone.predict(kelvin[:, None])[0] == right) < 0.1

    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent")
    assert train(loaded, 10).value([300]) == train(agent, 10).value([300])
    forking.reset(loaded)
    assert loaded.value_network.mean.numpy() == agent.value_network.mean.numpy()


@pytest.mark.thorough
def test_it_finds_the_best_continuous_action_and_never_a_forbidden_one():
    random = np.random.default_rng(0)
    seen, dose = random.uniform(-1, 1, 3000), random.uniform(100, 900, 3000)
    reward = -(((dose - 500 - 200 * seen) / 100) ** 2)
    agent = train(rlnb.IQL(decisions(seen, dose, reward, spaces.Box(100, 900, (1,))), seed=0))
    np.testing.assert_allclose(agent.predict([[-0.7], [0.7]])[0][:, 0], [360, 640], atol=40)

    mask = np.stack([seen > -2, seen > -2, seen > 0], axis=1)
    action = random.integers(mask.sum(1))
    masks = {"action_mask": mask, "next_action_mask": mask}
    agent = train(rlnb.IQL(decisions(seen, action, action, spaces.Discrete(3), **masks), seed=0))
    allowed = [[1, 1, 0], [1, 1, 1], [1, 0, 0]]
    assert agent.predict([[-0.5], [0.5], [0.5]], action_mask=allowed)[0].tolist() == [1, 2, 0]


@pytest.mark.thorough
def test_its_curves_show_held_out_episodes_and_no_evaluation_without_a_task():
    agent = train(rlnb.IQL(episodes(20), seed=0, hidden=(), eager=True, log_every=1), 3)
    mean_q, critic, actor = agent.plot().axes
    assert len(mean_q.lines) == 1
    for panel, name in (critic, "critic_loss"), (actor, "actor_loss"):
        assert [line.get_label() for line in panel.lines] == ["training", "held out"]
        assert [*panel.lines[1].get_ydata()] == [*agent.history.updates[f"held_out_{name}"]]
    assert inspecting.live_panels(Run.of(agent))[-1] == "held_out_critic_loss"
    assert set(agent.history.recent_losses) == {"actor_loss", "critic_loss", "value_loss"}
    with_task = rlnb.IQL(Anything(LINE), data=episodes(20), hidden=())
    assert inspecting.default_panels(Run.of(with_task))[0] == "evaluation"
