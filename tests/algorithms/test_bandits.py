"""Contextual bandits from tables, LinUCB, Thompson sampling and the curve of regret."""

import math

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import Anything, assert_identical, train
from scipy.stats import norm

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.core import Percept, Random
from rlnb.maths.exploration import Options, thompson
from rlnb.training.run import Run


def patients(n=400, seed=0):
    """The drug follows from a text column and from pascals. The last column says nothing."""
    random = np.random.default_rng(seed)
    ward, pascals = random.choice(["east", "west"], n), random.normal(12_000, 900, n)
    drug = np.where(ward == "east", "rest", np.where(pascals > 12_000, "beta", "salt"))
    columns = {"ward": ward, "pascals": pascals, "drug": drug, "mole": random.normal(0, 1e-6, n)}
    return pd.DataFrame(columns)


def test_a_table_pays_for_the_label_of_the_row_that_it_shows():
    frame = pd.DataFrame({"x": [10.0, 20.0, 30.0], "kind": [7, 5, 7]})
    task = rlnb.ContextualBandit(frame, "kind")
    assert (task.action_space, task.action_names) == (spaces.Discrete(2), ["5", "7"])
    state = task.reset(600, Random(0))
    seen = task.observe(state).numpy()[:, 0]
    assert np.bincount(seen.astype(int))[[10, 20, 30]] == pytest.approx([200] * 3, abs=40)
    after, reward, ended = task.step(state, tf.zeros([600], tf.int64), Random(0))
    assert reward.numpy().tolist() == (seen == 20).tolist()
    assert task.info(after)["regret"].numpy().tolist() == (seen != 20).tolist()
    assert ended.numpy().all()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: rlnb.ContextualBandit(x), "label must name the one column"),
        (lambda x: rlnb.ContextualBandit(x, "drugs"), "drugs"),
        (lambda x: rlnb.ContextualBandit(x, "drug", ["ward", "drug"]), "named twice"),
        (lambda x: rlnb.ContextualBandit(x.assign(drug="rest"), "drug"), "two labels"),
        (lambda x: rlnb.ContextualBandit(x.assign(mole=np.nan), "drug"), "mole"),
        (lambda x: rlnb.ContextualBandit(x.to_numpy(), "drug"), "DataFrame"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(make, cause):
    with pytest.raises((TypeError, ValueError, KeyError), match=cause):
        make(patients(20))


def test_what_a_linear_model_cannot_take_is_refused():
    with pytest.raises(ValueError, match="needs Discrete actions"):
        rlnb.LinUCB("Pendulum-v1")
    with pytest.raises(ValueError, match="features are too many"):
        rlnb.LinUCB(Anything(spaces.Discrete(6000)))


def taught(cls, steps, **settings):
    """An agent that has been given these (x, action, reward), and nothing else."""
    env = Anything(spaces.Box(-9, 9, (1,)))
    agent = cls(env, seed=0, eager=True, normalize_observations=False, **settings)
    for x, action, reward in steps:
        seen, paid = np.float32([[[x]]]), np.float32([[reward]])
        step = {"observation": seen, "action": np.int64([[action]]), "reward": paid}
        agent.learn_from(agent.collect()._replace(**step))
    return agent


def chosen(agent, x, n=1):
    percept = Percept(tf.fill([n, 1], x), tf.ones([n], tf.bool), tf.zeros([n]), None)
    with Run.of(agent).learner.live():
        return agent.act(percept, {}, Random(0), explore=True).numpy()


TWO_STEPS = (1, 0, 5), (2, 1, 1)
# The rewards have m = 3 and σ = 2. For action 0, A = [[2, 1], [1, 2]] and θ = A⁻¹ 2 [1, 1] is
# [2, 2] / 3. For action 1, A = [[2, 2], [2, 5]] and θ = A⁻¹ (−2) [1, 2] is [−1, −2] / 3.
# At x = [1, −2], the estimates are 7/3 and 4, and xᵀ A⁻¹ x is 14/3 and 7/2.
GAP, VARIANCES = 4 - 7 / 3, np.array([14 / 3, 7 / 2])


def test_linucb_by_hand():
    agent = taught(rlnb.LinUCB, TWO_STEPS)
    assert agent.q_values([-2]) == pytest.approx([7 / 3, 4])
    assert agent.variances(tf.constant([[-2.0]])).numpy()[0] == pytest.approx(VARIANCES)
    tipping_point = GAP / (2 * math.sqrt(14 / 3) - 2 * math.sqrt(7 / 2))
    for share, action in (0.99, 1), (1.01, 0):
        agent.set(exploration_coef=share * tipping_point)
        assert chosen(agent, -2.0) == action
    assert agent.predict([-2])[0] == 1
    assert agent.predict([-2], action_mask=[True, False])[0] == 0


def test_linear_thompson_takes_an_action_with_the_chance_that_it_is_the_best():
    actions = chosen(taught(rlnb.LinearThompson, TWO_STEPS), -2.0, n=40_000)
    assert actions.mean() == pytest.approx(norm.cdf(GAP / (2 * VARIANCES.sum() ** 0.5)), abs=0.008)


def test_plain_thompson_does_too_and_tries_every_allowed_arm_first():
    def shares(q, visits):
        q, visits = (tf.tile(tf.constant([x], tf.float32), [40_000, 1]) for x in (q, visits))
        options = Options(q, *[None] * 6, visits=visits, thompson_std=2.0)
        return np.bincount(thompson(options, Random(0)), minlength=3) / 40_000

    best = norm.cdf(1 / math.sqrt(4 / 1 + 4 / 4))
    assert shares([0, 1, -1e30], [1, 4, 0]) == pytest.approx([1 - best, best, 0], abs=0.008)
    assert shares([9, 0, 0], [5, 0, 0]) == pytest.approx([0, 0.5, 0.5], abs=0.008)


@pytest.mark.thorough
@pytest.mark.parametrize("n_envs", [1, 8])
def test_its_estimates_are_those_of_ridge_regression(n_envs):
    task = rlnb.ContextualBandit(patients(), "drug")
    agent = rlnb.LinUCB(task, seed=0, ridge=3, n_envs=n_envs)
    rollouts = []
    for _ in range(160 // n_envs):
        rollouts.append(agent.collect())
        agent.learn_from(rollouts[-1])
    batches = [rollout.transitions() for rollout in rollouts]
    x = np.concatenate([agent.features(batch.observation) for batch in batches]).astype(float)
    action, reward = (
        np.concatenate([getattr(x, k) for x in batches]) for k in ("action", "reward")
    )
    for a, found in enumerate(agent.weights.numpy().T):
        own, paid = x[action == a], reward[action == a] - reward.mean()
        theta = np.linalg.solve(3 * np.eye(x.shape[1]) + own.T @ own, own.T @ paid)
        np.testing.assert_allclose(x @ found, reward.mean() + x @ theta, atol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.LinUCB, rlnb.LinearThompson])
def test_it_learns_a_table_and_answers_with_its_labels(cls, tmp_path):
    task, new = rlnb.ContextualBandit(patients(), "drug"), patients(seed=1)
    test = rlnb.ContextualBandit(new, columns=task.columns)
    agent = train(cls(task, seed=0, eval_env=test), 2000)
    answers = agent.predict(new[["mole", "pascals", "ward"]])[0]
    assert (answers == new.drug).mean() > 0.9
    assert agent.evaluate().mean == pytest.approx((answers == new.drug).mean(), abs=0.03)

    regret = agent.plot().axes[0].lines[0]
    misses = (1 - agent.history.episodes.reward).cumsum()
    assert regret.get_ydata().tolist() == misses[regret.get_xdata() - 1].tolist()
    assert regret.get_xdata()[-1] == 2000

    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent", env=task, eval_env=test)
    assert_identical(train(loaded, 50), train(agent.rewind(1000), 1050))
    agent.export(tmp_path / "policy.onnx")
    inputs = {name: new[name].to_numpy() for name in ("ward", "pascals", "mole")}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["drug"], inputs)
    assert exported.tolist() == agent.predict(new)[0].tolist()
    explanation = agent.explain({"ward": "east", "pascals": 12_000, "mole": 0})
    assert "ward" in repr(explanation)

    other = rlnb.ContextualBandit(new.replace("east", "north"), "drug")
    for use in agent.set_env, lambda env: agent.evaluate(env=env):
        with pytest.raises(ValueError, match=r"columns=agent\.columns"):
            use(other)
    with pytest.raises(ValueError, match="other columns"):
        rlnb.load(tmp_path / "agent", env=other, eval_env=other)


@pytest.mark.thorough
def test_two_tables_of_one_shape_are_two_tasks_and_any_agent_takes_them():
    frame = patients()
    turned = frame.assign(drug=frame.drug.map({"rest": "beta", "beta": "salt", "salt": "rest"}))
    tasks = [rlnb.ContextualBandit(x, "drug") for x in (frame, turned)]
    agents = [train(rlnb.LinUCB(task, seed=0), 1000) for task in tasks]
    assert [agent.predict(frame[frame.ward == "east"][:1])[0].item() for agent in agents] == [
        "rest",
        "beta",
    ]
    with pytest.raises(ValueError, match="task"):
        rlnb.compare(dict(zip("ab", agents, strict=True)))
    network = train(rlnb.DQN(tasks[0], seed=0), 4000)
    assert (network.predict(frame)[0] == frame.drug).mean() > 0.9
    assert network.plot().axes[0].get_title("left").startswith("Total regret")


class Shop(gym.Env):
    """Sees kelvin. Action 1 pays more above 300, and less below."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Discrete(2)

    def __init__(self, offset, unit):
        self.offset, self.unit = offset, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kelvin = self.np_random.normal(300, 5)
        return np.float32([self.kelvin]), {}

    def step(self, action):
        reward = action * (self.kelvin - 300) / 5 + self.np_random.normal(0, 0.3)
        return np.float32([self.kelvin]), self.offset + self.unit * reward, True, False, {}


@pytest.mark.thorough
@pytest.mark.parametrize(("offset", "unit"), [(1e5, 100), (-3, 1), (0, 1e-5)])
def test_the_units_of_a_python_tasks_rewards_do_not_matter(offset, unit):
    agent = train(rlnb.LinUCB(Shop(offset, unit), seed=0), 400)
    found = (agent.q_values([[295], [305]]) - offset) / unit
    assert found.argmax(1).tolist() == [0, 1]
    assert found.max(1) == pytest.approx([0, 1], abs=0.1)


@pytest.mark.thorough
def test_thompson_sampling_in_a_population_has_less_regret_than_epsilon_greedy():
    def total_regret(**settings):
        bandit, tracked = rlnb.Bandit(), {"regret": "sum"}
        crowd = rlnb.population(rlnb.QLearning, bandit, seeds=32, track=tracked, **settings)
        crowd.learn(1000, display=False)
        assert crowd.loop == "batched"
        assert set(crowd.histories[0].episodes.regret) <= set(np.float32(1.5 - bandit.means))
        return crowd.plot().axes[0].lines[0].get_ydata()[-1]

    assert 0 < total_regret(exploration="thompson") < 0.6 * total_regret(epsilon=0.1)
