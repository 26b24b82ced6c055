"""Behaviour cloning and CQL, and the data that they take."""

import math
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Anything, assign, small_case, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.parts.data_values import typical_step

SPACES = spaces.Discrete(3), spaces.Discrete(2, start=5)
STEPS = {
    "observation": [0, 1, 0, 0, 0],
    "action": [5, 6, 5, 5, 6],
    "reward": [0, 1, 0, 0, 0.25],
    "next_observation": [1, 2, 1, 1, 2],
    "terminated": [0, 1, 0, 0, 1],
}


def data(**changes):
    return rlnb.ReplayMemory.from_arrays(*SPACES, **STEPS | changes)


def test_arrays_come_back_whole_and_a_jump_ends_an_episode():
    batch = data()[:]
    assert (batch.action + 5).tolist() == STEPS["action"]
    for name in STEPS.keys() - {"action"}:
        assert getattr(batch, name).tolist() == STEPS[name]
    assert batch.truncated[[0, 2, 3]].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"action": [5, 6, 5, 0, 6]}, "action must be in.*row 3 has 0"),
        ({"action": [5, 6, 5, 5.5, 6]}, "row 3 has 5.5"),
        ({"reward": [0, 1, np.nan, 0, 0]}, "reward must be finite, and row 2"),
        ({"reward": [0, 1]}, r"reward must have shape \(5,\)"),
        ({"reward": list("abcde")}, "reward must hold only numbers"),
        ({"terminated": [0, 2, 0, 0, 0]}, "terminated must be true or false"),
        ({"next_observation": [1, 2, 1]}, "5 rows, but next_observation has 3"),
        ({"observation": [0, 1, 0, 0, 7]}, "In observation, row 4"),
        ({"next_observation": [1, np.nan, 1, 1, 2]}, "In next_observation, row 1"),
        ({"reward": [0, 1e300, 0, 0, 0]}, "reward must be finite, and row 1"),
        (
            {"action_mask": [[1, 0]] * 5, "next_action_mask": np.ones((5, 2))},
            "action_mask allows, and row 1 has 6",
        ),
        ({"action_mask": np.ones((5, 2))}, "both action_mask and next_action_mask"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        data(**changes)


def valve(space, action):
    rows = {"observation": [0] * 3, "next_observation": [0] * 3, "reward": [0] * 3}
    return rlnb.ReplayMemory.from_arrays(SPACES[0], space, action=action, terminated=True, **rows)


def test_actions_outside_their_box_are_refused_with_the_row():
    narrow, wide = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 100, (1,))
    with pytest.raises(ValueError, match=r"row 1 has \[10.\].* from 0.5 to 90"):
        valve(narrow, [0.5, 10, 90])
    assert len(valve(narrow, [-1, 1 + 1e-7, 0])) == 3
    with pytest.raises(ValueError, match=r"must be in Box\(-1.0, 1.0.* row 2 has \[90.\]"):
        rlnb.BehaviorCloning(Anything(SPACES[0], narrow), data=valve(wide, [0, 1, 90]))

    by_hand = rlnb.ReplayMemory(SPACES[0], narrow, 500)
    for action in 0, -10:
        by_hand.add(0, action, 0, 0)
    with pytest.raises(ValueError, match="row 1"):
        rlnb.BehaviorCloning(by_hand)
    with pytest.raises(ValueError, match="row 1"):
        rlnb.SAC(Anything(SPACES[0], narrow), memory=by_hand)


def boiler(n=2000):
    """Kelvin and pascals. The right action is 1 above 300 K."""
    random = np.random.default_rng(0)
    seen = random.normal([300, 101_325], [5, 800], (n, 2))
    return seen, (seen[:, 0] > 300).astype(int), spaces.Box(-np.inf, np.inf, (2,))


def one_step_episodes(space, seen, action, reward):
    rows = {"observation": seen, "next_observation": seen, "action": action, "reward": reward}
    return rlnb.ReplayMemory.from_arrays(space, spaces.Discrete(2), terminated=True, **rows)


@pytest.mark.parametrize("name", ["BehaviorCloning", "CQL"])
def test_data_in_kelvin_and_pascals_is_scaled(name, tmp_path):
    seen, right, space = boiler()
    action = right if name == "BehaviorCloning" else np.arange(len(seen)) % 2
    logged = one_step_episodes(space, seen, action, action == right)
    agent = train(getattr(rlnb, name)(logged, seed=0, hidden=(16,)), 1000)
    assert np.mean(agent.predict(seen)[0] == right) > 0.95
    agent.save(tmp_path / "agent")
    assert (rlnb.load(tmp_path / "agent").predict(seen)[0] == agent.predict(seen)[0]).all()


def test_data_is_examined_as_an_environments_observations_are():
    def normalizes(*arguments, **settings):
        return rlnb.CQL(*arguments, hidden=(), **settings).config.normalize_observations

    seen, right, space = boiler(200)
    logged = one_step_episodes(space, seen, right, right)
    assert normalizes(Anything(space), data=logged)  # whose own first steps are near 0
    assert not normalizes(logged, normalize_observations=False)
    assert not normalizes(one_step_episodes(space, seen - seen.mean(0) > 0, right, right))
    faint = one_step_episodes(
        spaces.Box(0, 255, (8, 8), np.uint8), np.ones((200, 8, 8)), right, right
    )
    with pytest.warns(UserWarning, match="picture with values up to 1"):
        normalizes(faint)


@pytest.mark.parametrize("unit", [1, 0.01])
def test_cqls_loss_by_hand(unit):
    agent = rlnb.CQL(data(), hidden=(), gamma=0.5, cql_coef=2, value_mean=0, value_std=unit)
    for network, q in (agent.network, [0, math.log(3)]), (agent.target_network, [4, 2]):
        assign(network, 0, q)
    batch = tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), data()[:1])
    # In units, Q(s, a) is 0, its target is 0 + 4 / 2, and the penalty is log(1 + 3) − 0.
    assert agent.loss(batch)[0].numpy() == pytest.approx(2 + 2 * math.log(4))


def test_cqls_unit_by_hand():
    last = np.ones(4, bool)
    assert typical_step(np.array([500.0, 500, 504, 504]), last, 0.9) == (502, 2)
    assert typical_step(np.full(4, -0.01), ~last, 0.9) == (0, 0.01)
    assert typical_step(np.zeros(4), last, 0.9) == (0, 1)


@pytest.mark.thorough
@pytest.mark.parametrize(("offset", "size"), [(0, 0.01), (0, 1), (0, 10_000), (500, 2)])
def test_cql_finds_the_better_action_in_any_units(offset, size, tmp_path):
    random = np.random.default_rng(0)
    seen = random.normal(size=(2000, 1)).astype(np.float32)
    best, is_right = seen[:, 0] > 0, random.random(2000) < 0.4  # so cloning would be wrong
    logged = rlnb.ReplayMemory.from_arrays(
        gym.spaces.Box(-9, 9, (1,)),
        gym.spaces.Discrete(2),
        observation=seen,
        action=(best == is_right).astype(int),
        reward=offset + size * is_right,
        next_observation=seen,
        terminated=True,
    )
    agent = train(rlnb.CQL(logged, seed=0), 1000)
    assert (agent.predict(seen)[0] == best).mean() > 0.95
    assert 0.5 < (agent.value(seen).mean() - offset) / size < 1.1
    agent.save(tmp_path / "agent.rlnb")
    again = rlnb.load(tmp_path / "agent.rlnb")
    np.testing.assert_array_equal(again.q_values(seen[:5]), agent.q_values(seen[:5]))


@pytest.mark.thorough
def test_what_needs_an_environment_points_to_estimate():
    agent = rlnb.CQL(data(), hidden=(), seed=0)
    for call in (
        lambda: rlnb.sweep(rlnb.CQL, data(), {"tau": [0.1, 0.2]}),
        lambda: rlnb.sweep(rlnb.CQL, None, data=data()),
        lambda: rlnb.tune(rlnb.CQL, data(), {"tau": (0.1, 0.2)}),
        lambda: rlnb.advise(agent),
        lambda: rlnb.compare(agent),
        lambda: rlnb.compare(agent, score="training"),
        lambda: rlnb.population(rlnb.CQL, data(), 2, hidden=()).evaluate(),
    ):
        with pytest.raises(ValueError, match=r"rlnb\.estimate\(agent, data\)"):
            call()


@pytest.mark.thorough
def test_its_progress_says_nothing_of_episodes(capsys):
    rlnb.CQL(data(), hidden=(), eager=True).learn(2)
    shown = "".join(capsys.readouterr())
    assert "2/2" in shown
    assert "episode" not in shown


def test_cloning_a_file_learns_the_datas_own_frequencies_with_no_task(tmp_path):
    data(path=tmp_path / "steps.h5").close()
    with rlnb.ReplayMemory.open(tmp_path / "steps.h5") as memory:
        agent = rlnb.BehaviorCloning(memory, seed=0, hidden=(), learning_rate=0.03)
    train(agent, 300).set(learning_rate=0.002)
    agent.save(tmp_path / "agent.rlnb")
    again, agent = (train(x, 600) for x in (rlnb.load(tmp_path / "agent.rlnb"), agent))
    chances = agent.action_probabilities([0, 1])
    np.testing.assert_allclose(chances, [[0.75, 0.25], [0, 1]], atol=0.03)
    np.testing.assert_array_equal(again.action_probabilities([0, 1]), chances)
    assert agent.predict(1)[0] == 6
    assert agent.history.episodes.empty
    with pytest.raises(ValueError, match="eval_env"):
        agent.evaluate()


def test_data_that_is_missing_or_of_another_task_is_refused():
    with pytest.raises(ValueError, match="give them as data="):
        rlnb.CQL("CartPole-v1")
    with pytest.raises(ValueError, match="The data is for the spaces"):
        rlnb.CQL("CartPole-v1", data=data())
    with pytest.raises(ValueError, match="from_arrays"):
        rlnb.CQL("CartPole-v1", data=STEPS)
    with pytest.raises(TypeError, match="use IQL, CQL or BehaviorCloning"):
        rlnb.DQN(data())


@pytest.mark.thorough
def test_cql_balances_the_pole_from_data_on_which_dqns_values_run_away():
    env, random, steps = gym.make("CartPole-v1"), np.random.default_rng(0), []
    seen, _ = env.reset(seed=0)
    for _ in range(3000):  # by a rule, with one action in five at random
        action = int(seen @ [0.1, 0.5, 10, 2] > 0) if random.random() > 0.2 else random.integers(2)
        then, reward, terminated, truncated, _ = env.step(action)
        steps.append((seen, action, reward, then, terminated))
        seen = env.reset()[0] if terminated or truncated else then
    columns = dict(zip(STEPS, map(np.array, zip(*steps, strict=True)), strict=True))
    logged = rlnb.ReplayMemory.from_arrays(env.observation_space, env.action_space, **columns)
    careful, plain = (
        train(rlnb.CQL("CartPole-v1", data=logged, seed=0, cql_coef=x), 4000) for x in (1, 0)
    )
    assert careful.evaluate().mean > 475 > 50 > plain.evaluate().mean
    # No true value is above 1 / (1 − γ), which is 100.
    assert careful.history.updates.mean_q.max() < 120 < 1000 < plain.history.updates.mean_q.max()
    assert len({panel.get_title("left") for panel in careful.plot().axes}) == 4
    assert "diverging Q" in rlnb.diagnose(plain).faults


@pytest.mark.thorough
def test_a_sweeps_workers_share_a_file_and_other_data_does_not_resume_it(tmp_path):
    steps = rlnb.Sorting(2, 3).demonstrations(20)
    rlnb.ReplayMemory.from_arrays(**steps, path=tmp_path / "steps.h5").close()

    def sweep(data):
        task, how = rlnb.Sorting(2, 3), {"executor": ThreadPoolExecutor(2), "display": False}
        settings = {"data": data, "eager": True, "path": tmp_path / "runs"}
        return rlnb.sweep(rlnb.CQL, task, None, 2, 3, **how, **settings)

    assert sweep(tmp_path / "steps.h5").results["status"].tolist() == ["done"] * 2
    with pytest.raises(ValueError, match="runs of something else"):
        sweep(rlnb.ReplayMemory.from_arrays(**steps | {"reward": 1 - steps["reward"]}))


def test_its_curves_are_drawn_against_updates():
    env, settings = small_case("BehaviorCloning")
    figure = train(rlnb.BehaviorCloning(env, seed=0, **settings), 20).plot()
    assert {ax.get_xlabel() for ax in figure.axes} == {"updates"}
