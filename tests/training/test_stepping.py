"""`agent.step()`: it is one iteration of `learn`, and its numbers are that iteration's."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import LOOPS, Counting, TensorCounting, assert_identical, small_dqn, train, weights

import rlnb
from rlnb.backend.frameworks import tf

AGENTS = {
    "DQN compiled": lambda: small_dqn(),
    "DQN hosted": lambda: small_dqn(loop="hosted"),
    "PPO": lambda: rlnb.PPO("Pendulum-v1", seed=0, hidden=4, n_envs=2, n_steps=8, batch_size=4),
    "SARSA": lambda: rlnb.SARSA("rlnb/Gridworld-v0", seed=0),
    "REINFORCE": lambda: rlnb.REINFORCE("rlnb/ProbeRecall-v0", seed=0, hidden=4, history_sizes=2),
}


@pytest.mark.quick_cases("DQN compiled", "SARSA")
@pytest.mark.parametrize("name", AGENTS)
def test_it_leaves_what_learn_would(name):
    stepped = AGENTS[name]()
    records = [stepped.step(), train(stepped, 40).step(), stepped.step()]
    assert records[-1].steps == stepped.steps
    assert_identical(train(stepped, 20), train(AGENTS[name](), stepped.steps))
    assert all("1. Act" in record._repr_html_() for record in records)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_dqns_numbers_are_those_of_its_update(loop):
    agent = small_dqn(loop=loop, log_every=4, td_loss="squared", gamma=0.5, max_grad_norm=None)
    early = agent.step()
    assert (early.updates, early.batch, early.td_error) == (0, None, None)
    assert "learning_starts=20" in early._repr_html_()

    before = train(agent, 56).fork()
    step = agent.step()
    batch, rows = step.batch, np.arange(8)
    np.testing.assert_array_equal(step.rollout.observation[:, 0], agent.memory[-4:].observation)
    np.testing.assert_array_equal(batch.observation, agent.memory[batch.position].observation)
    np.testing.assert_allclose(step.q_before, before.q_values(batch.observation), atol=1e-5)
    np.testing.assert_allclose(step.q_after, agent.q_values(batch.observation), atol=1e-5)
    np.testing.assert_allclose(step.q, step.q_before[rows, batch.action], atol=1e-5)
    best = before.target_network(batch.next_observation).numpy().max(1)
    np.testing.assert_allclose(step.target, 1 + 0.5 * (1 - batch.terminated) * best, atol=1e-5)
    logged = agent.history.updates.iloc[-1]
    assert step.loss == pytest.approx(np.mean(step.td_error**2) / 2) == pytest.approx(logged.loss)
    assert np.linalg.norm(step.gradient_norms) == pytest.approx(logged.grad_norm, 1e-5)
    assert step.gradient_norms.index.tolist() == ["1. Dense (16)", "2. q_values (2)"]


def test_an_actor_critics_numbers_are_those_of_its_update():
    settings = {"n_envs": 2, "n_steps": 3, "gamma": 0.5, "normalize_rewards": False, "hidden": 4}
    agent = rlnb.A2C("CartPole-v1", seed=0, **settings)
    before, step = agent.fork(), agent.step()
    seen = step.rollout.observation.reshape(6, 4)
    np.testing.assert_allclose(step.values.ravel(), before.value(seen), atol=1e-5)
    np.testing.assert_allclose(step.returns[0], 1.75 + step.next_values[2] / 8, atol=1e-5)
    for chances, then in (step.probabilities_before, before), (step.probabilities_after, agent):
        np.testing.assert_allclose(
            chances.reshape(6, 2), then.action_probabilities(seen), atol=1e-6
        )
    terms = step.loss_terms
    assert terms["policy_loss"] == pytest.approx(-np.mean(step.advantages * step.log_prob_before))
    assert terms["value_loss"] == pytest.approx(np.mean(step.advantages**2))
    total = terms["policy_loss"] + 0.5 * terms["value_loss"] - 0.01 * terms["entropy"]
    assert step.loss == pytest.approx(total)


@pytest.mark.thorough
@pytest.mark.parametrize("settings", [{"eager": True}, {"memory": rlnb.ReplayMemory}], ids=str)
def test_an_override_shows_as_the_users_with_its_own_notes(settings):
    class Mine(rlnb.DQN):
        def td_target(self, batch):
            self.note(bonus=batch.reward * 6)
            return batch.reward * 7

        def loss(self, batch):
            return tf.reduce_sum(self.network(batch.observation))

    agent = small_dqn(cls=Mine, learning_starts=0, gradient_steps=2, prioritized=True, **settings)
    step = agent.step()
    assert (step.updates, len(agent.memory)) == (2, 4)
    assert (step.target.tolist(), step.notes["bonus"].tolist()) == ([7] * 8, [6] * 8)
    assert step.loss == pytest.approx(step.q_before.sum(), abs=1e-5)
    assert "your td_target() = 7" in step._repr_html_()


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["A3C", "GA3C"])
def test_asynchronous_agents_step_with_one_worker(name):
    agent = getattr(rlnb, name)("rlnb/ProbeTruncation-v0", seed=0, n_workers=1, hidden=4, n_steps=3)
    first = weights(agent)
    steps = [agent.step() for _ in range(4)]
    assert not np.array_equal(weights(agent), first)
    assert "advantage" in steps[-1]._repr_html_()
    assert agent.steps == (12 if name == "A3C" else 10)  # GA3C's rollouts end with their episodes
    train(agent, 30).step()
    assert set(agent.history.episodes.length) == {5}


@pytest.mark.thorough
def test_a_distribution_of_ones_own_keeps_the_policy_view():
    class Own(rlnb.A2C):
        def policy_and_value(self, steps, training=False):
            policy, value = super().policy_and_value(steps, training)
            return SimpleNamespace(log_prob=policy.log_prob, entropy=policy.entropy), value

    step = Own("CartPole-v1", seed=0, n_envs=1, n_steps=2, hidden=(), eager=True).step()
    assert step.probabilities_before is None
    assert step.log_prob_before.shape == (2, 1)


def on_paper(step):
    """Redo each sum from the text that a student sees. Returns the text, and results by name."""
    text = html.unescape(re.sub("<[^>]*>", "\n", step._repr_html_())).replace("−", "-")
    results = {}
    for name, filled, shown in re.findall(r"^(.*?) [=←] .*\n + = (.*)\n + = (.*)", text, re.M):
        redone = eval(filled.replace("^", "**").replace("×", "*"), {"clip": np.clip})
        largest = max(map(float, re.findall(r"\d[\d.]*(?:e[-+]\d+)?", filled)))
        assert redone == pytest.approx(float(shown), rel=2e-5, abs=2e-5 * largest), name
        results.setdefault(name, []).append(redone)
    return text, results


@pytest.mark.quick_cases("False")
@pytest.mark.parametrize("double", [False, True])
def test_dqns_update_can_be_redone_on_paper(double):
    agent = train(small_dqn(TensorCounting(50), td_steps=3, gamma=0.9, double=double), 100)
    before, step = agent.fork(), agent.step()
    text, results = on_paper(step)
    first = step.batch.observation[0, 0] + 1  # each step pays its number
    assert results["r"] == pytest.approx([first + 0.9 * (first + 1) + 0.81 * (first + 2)])
    assert "with γ = 0.9:" in text
    assert "\ns′\n" in text
    seen = step.batch.next_observation[:1]
    shown = {
        name: np.array(pair, float)
        for name, *pair in re.findall(r"^(\w+)\(s′, ·\) is 0: (.*), 1: (.*)", text, re.M)
    }
    assert shown["Q_target"] == pytest.approx(before.target_network(seen)[0].numpy(), abs=1e-4)
    value = shown["Q_target"][shown["Q" if double else "Q_target"].argmax()]
    assert results["target"] == pytest.approx([results["r"][0] + 0.9**3 * value], rel=1e-5)
    assert results["loss"] == pytest.approx([step.loss], rel=1e-5)


@pytest.mark.parametrize(("cls", "decay"), [(rlnb.QLearning, 0), (rlnb.SARSA, 0.5)])
def test_a_tables_update_can_be_redone_on_paper(cls, decay):
    agent = train(cls("rlnb/Gridworld-v0", seed=0, rate_decay=decay, learning_rate=0.3), 500)
    for _ in range(5):
        text, results = on_paper(step := agent.step())
        entry = agent.table[step.batch.observation[0], step.batch.action[0]]
        assert "Q(s, a) ← Q(s, a) + α δ" in text
        assert results["Q(s, a)"] == pytest.approx([entry], abs=1e-5)


@pytest.mark.quick_cases("PPO")
@pytest.mark.parametrize("name", ["PPO", "REINFORCE"])
def test_a_policys_update_can_be_redone_on_paper(name):
    made = AGENTS[name]()

    class Noting(type(made)):
        def policy_loss(self, log_prob, advantage, batch):
            losses, figures = super().policy_loss(log_prob, advantage, batch)
            self.note(truth=losses)
            return losses, figures

        policy_loss.__module__ = "rlnb.algorithms"

    agent = Noting(made._run.task.id, seed=0, **made.config.to_dict() | {"learning_rate": 0.05})
    _, results = on_paper(step := train(agent, 64).step())
    assert results["its loss"][0] == pytest.approx(step.notes["truth"][0, 0], rel=1e-4)
    assert results["A"][0] == pytest.approx(step.advantages[0, 0], abs=1e-4)
    if name == "PPO":
        ratios = np.exp(step.log_prob_after - step.log_prob_before)
        assert results["ρ"] == pytest.approx(
            [1, ratios.flat[np.abs(np.log(ratios)).argmax()]], 1e-4
        )


@pytest.mark.parametrize("steps", [30, 70, 400])
def test_the_rewards_of_several_steps_are_the_right_ones_after_the_memory_wraps(steps):
    class Rising(Counting):
        paid = 0.0

        def step(self, action):
            observation, _, *rest = super().step(action)
            self.paid += 1
            return observation, self.paid, *rest

    agent = train(small_dqn(Rising(length=1000), buffer_size=60, td_steps=3, gamma=0.5), steps)
    step = next(x for x in (agent.step() for _ in range(20)) if x.first_rewards is not None)
    discounts = 0.5 ** np.arange(len(step.first_rewards))
    assert step.first_rewards @ discounts == pytest.approx(step.batch.reward[0])
