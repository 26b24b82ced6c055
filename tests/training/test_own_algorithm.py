"""Algorithms and loops that a user writes from the public names."""

import re
import signal

import board_helpers
import numpy as np
import pytest
from helpers import LOOPS, assert_identical, small_dqn, stored, train, weights
from optree import tree_map

import rlnb
from rlnb import core
from rlnb.backend.compiler.program import Program
from rlnb.core import tf
from rlnb.envs.probes import ConstantValue

ENDLESS = "rlnb/ProbeTruncation-v0"  # which pays 1 a step


class Counter(rlnb.Agent):
    """It has no parts at all."""

    class Settings(rlnb.Agent.Settings):
        weight = rlnb.setting(-2.0, "What a reward counts for.")
        first = rlnb.setting(0.0, "What it starts from.")
        n_steps = rlnb.setting(4, "The steps in a rollout.", low=1)

    def build(self):
        self.model = {"total": core.variable(self.config.first)}

    def act(self, percept, state, random, explore):
        return state["time"] % 2, {"time": state["time"] + 1}

    def initial_state(self, n):
        return {"time": tf.zeros([n], tf.int64)}

    def update(self, rollout, random):
        self.model["total"].assign_add(self.config.weight * tf.reduce_sum(rollout.reward))
        self.note(actions=rollout.action)
        return {"total": self.model["total"]}


class TwoTargets(rlnb.Agent):
    def build(self):
        self.x, self.y = core.variable(0.0), core.variable(0.0)
        self.x_descent, self.y_descent = rlnb.Descent(self, self.x), rlnb.Descent(self, self.y)

    def act(self, percept, state, random, explore):
        return random.integers(percept.reward.shape, 2)

    def loss(self):
        return ((self.x - 1) ** 2 + (self.y - 4) ** 2) / 2

    def update(self, rollout, random):
        figures = self.x_descent.step(self.loss)
        return figures | core.when(self.steps > 1, self.slowly)

    def slowly(self):
        return self.y_descent.step(self.loss, learning_rate=0.25)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_an_algorithm_with_no_parts_gets_every_tool(loop, tmp_path):
    agent = train(Counter(ENDLESS, first=100, loop=loop, log_every=4), 8)
    assert agent.history.updates["total"].tolist() == [92, 84]
    agent.set(weight=rlnb.linear(0, 4, 16))
    step = agent.step()
    assert (step.figures, step.notes["actions"].ravel().tolist()) == ({"total": 92}, [0, 1, 0, 1])
    assert "actions" in step._repr_html_()
    assert agent.panels == ("reward", "total")
    _, totals = agent.plot().axes
    assert list(totals.lines[0].get_ydata()) == list(agent.history.updates.total)
    assert agent.evaluate(2).mean == 5

    agent.save(tmp_path / "a.rlnb")
    with pytest.raises(ValueError, match="your class Counter"):
        rlnb.load(tmp_path / "a.rlnb")
    for copy in agent.fork(), rlnb.load(tmp_path / "a.rlnb", cls=Counter):
        assert train(copy, 4).model["total"].numpy() == 92 + 3 * 4
    assert agent.model["total"].numpy() == 92


def test_how_a_setting_is_used_decides_how_it_can_change():
    agent = Counter(ENDLESS)
    with pytest.raises(ValueError, match="Make a new agent"):
        agent.set(first=1.0)
    with pytest.raises(ValueError, match=r"fork\(n_steps=2\)"):
        agent.set(n_steps=2)
    with pytest.raises(ValueError, match="n_steps must be"):
        agent.fork(n_steps=0)
    assert agent.fork(n_steps=2).rollout_length == 2
    board = rlnb.dashboard(agent, threaded=False)
    assert {"weight", "first", "n_steps"} & board.controls.keys() == {"weight"}
    lowest, *_, highest = map(float, board_helpers.notches(board, "weight"))
    assert lowest < -2 < highest
    board.close()


def test_each_descent_moves_its_own_variables_and_reports_under_its_own_name():
    agent = TwoTargets(ENDLESS, optimizer="sgd", learning_rate=0.5)
    first, second = agent.step(), agent.step()
    assert (agent.x.numpy(), agent.y.numpy()) == (0.75, 1)
    assert (first.figures["x_loss"], second.figures["y_grad_norm"]) == (8.5, 4)
    assert first.gradient_norms.to_dict() == {"x variables": 1}
    assert second.gradient_norms.to_dict() == {"x variables": 0.5, "y variables": 4}


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"class Settings\(rlnb.DQN.Settings\)"):
        type("A", (rlnb.DQN,), {"Settings": type("Settings", (), {})})
    with pytest.raises(TypeError, match="belongs in the inner class"):
        type("A", (rlnb.DQN,), {"tau": rlnb.setting(0.1)})
    with pytest.raises(TypeError, match=r"Did you mean gamma.*rlnb.setting\(0.9"):
        type("Settings", (rlnb.Agent.Settings,), {"gama": 0.9})
    with pytest.raises(RuntimeError, match=r"in build\(\)"):
        rlnb.Network(Counter(ENDLESS), 2)
    with pytest.raises(ValueError, match="learns no value"):
        Counter(ENDLESS).value([0, 0])
    floats = type("A", (Counter,), {"act": lambda self, percept, *_: percept.reward})
    with pytest.raises(ValueError, match=r"whole numbers with shape \(1,\)"):
        train(floats(ENDLESS), 1)
    settings = {"Settings": rlnb.A3C.Settings, "loop_class": core.A3CLoop}
    with pytest.raises(ValueError, match="one Descent"):
        train(type("A", (TwoTargets,), settings)(ENDLESS), 1)


def test_mistakes_that_would_be_silent_are_not():
    class Frozen(Counter):
        def act(self, percept, state, random, explore):
            return tf.fill([1], np.random.default_rng().integers(2))

    class Rebinds(Counter):
        def build(self):
            self.count, self.replay = core.variable(0), rlnb.Replay(self)

        def update(self, rollout, random):
            self.count = self.count + self.steps

    class SameEachPass(Counter):
        def update(self, rollout, random):
            return core.repeat(3, lambda i: {"x": random.uniform([])})

    class Forgets(Rebinds):
        def update(self, rollout, random):
            return {}

    with pytest.raises(RuntimeError, match=r"act\(\) draws .* line \d+: return tf.fill"):
        train(Frozen(ENDLESS), 4)
    with pytest.raises(RuntimeError, match=r"(?s)changes self.count, at line.*core.variable"):
        train(Rebinds(ENDLESS), 4)
    with pytest.warns(UserWarning, match=r"self.replay.add\(rollout\)"):
        train(Forgets(ENDLESS), 4)
    with pytest.raises(ValueError, match=r"random.at\(i\)") as caught:
        train(SameEachPass(ENDLESS), 4)
    assert "eager" not in str(caught.value.__notes__)
    agent = Counter("Pendulum-v1")
    with pytest.raises(AttributeError, match="Did you mean weight"):
        print(agent.config.wieght)
    with pytest.raises(ValueError, match="needs Discrete actions"):
        print(agent.n_actions)


@pytest.mark.thorough
def test_any_parts_settings_can_be_inherited_and_variables_have_the_usual_types():
    bases = core.Network.Settings, core.QTable.Settings, core.Descent.Settings, rlnb.Agent.Settings
    assert type("Settings", bases, {}).kinds() == rlnb.Agent.Settings.kinds()
    kinds = [core.variable(x).dtype for x in (np.log(0.2), np.zeros(3), 0, False)]
    assert kinds == [tf.float32, tf.float32, tf.int64, tf.bool]


@pytest.mark.thorough
def test_diagnose_reads_any_algorithms_figures():
    class Reports(Counter):
        def act(self, percept, state, random, explore):
            return tf.zeros([1, 1])

        def update(self, rollout, random):
            return {"entropy": -9.0, "explained_variance": 0.0, "value_loss": 1.0}

    agent = train(Reports("Pendulum-v1", log_every=4), 400)
    assert "loss" not in agent.history.updates
    assert "collapsed entropy" not in rlnb.diagnose(agent).faults


@pytest.mark.thorough
def test_a_view_that_no_longer_fits_gives_way_to_the_plain_one():
    class OtherBatch(rlnb.QLearning):
        def update(self, rollout, random):
            return self.descent.step(lambda s: tf.reduce_sum(self.network(s)), rollout.observation)

    step = OtherBatch("rlnb/Bandit-v0").step()
    assert (type(step).__name__, step.updates) == ("Step", 1)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_the_two_halves_make_what_learn_does(loop):
    by_hand = small_dqn(loop=loop)
    while by_hand.steps < 200:
        figures = by_hand.learn_from(by_hand.collect())
    usual = train(small_dqn(loop=loop), 200)
    assert figures["updates"] > 0
    assert by_hand.history.episodes.equals(usual.history.episodes)
    np.testing.assert_allclose(weights(by_hand), weights(usual), atol=1e-5)


def test_rollouts_that_are_skipped_or_repeated_make_no_false_transition():
    agent = small_dqn()
    first, _, third = agent.collect(), agent.collect(), agent.collect()
    for rollout in first, third, first:
        agent.learn_from(rollout._replace(reward=rollout.reward.astype(float) * 3))
    held, taken = stored(agent), (first, third, first)
    assert agent.steps == 3 * first.valid.size
    assert (held.reward == 3).all()
    for name in "observation", "next_observation":
        expected = np.concatenate([getattr(x, name).reshape(-1, 4) for x in taken])
        np.testing.assert_array_equal(getattr(held, name), expected)
    with pytest.raises(ValueError, match="reward must have shape"):
        agent.learn_from(first._replace(reward=np.zeros(99)))
    with pytest.raises(ValueError, match="reward holds NaN"):
        agent.learn_from(first._replace(reward=first.reward * np.nan))


@pytest.mark.quick_cases("False")
@pytest.mark.parametrize("in_python", [False, True])
def test_offline_it_learns_the_exact_values_from_its_memory_alone(in_python):
    settings = {"learning_starts": 0, "td_loss": "squared", "gamma": 0.5, "hidden": ()}
    settings |= {"learning_rate": rlnb.linear(0.05, 0, 3000), "target_update_interval": 50}
    memory = rlnb.ReplayMemory if in_python else None
    agent = rlnb.DQN("rlnb/Bandit-v0", seed=0, memory=memory, **settings)
    with pytest.raises(ValueError, match="steps in it"):
        train(agent, 10, offline=True)
    for action in range(agent.n_actions):  # each pays a tenth of its number, and ends
        agent.memory.add(0, action, action / 10, 0, terminated=True)
    copy = train(train(agent.fork(), 1000, offline=True), 2000, offline=True)
    train(agent, 3000, offline=True)
    assert (agent.steps, len(agent.memory)) == (3000, agent.n_actions)
    assert agent.history.episodes.empty
    np.testing.assert_allclose(agent.q_values(0), np.arange(agent.n_actions) / 10, atol=0.01)
    if not in_python:
        assert_identical(agent, copy)


@pytest.mark.thorough
def test_adding_one_step_and_sampling_at_once_copies_no_column():
    agent = small_dqn(n_envs=1, train_freq=1, buffer_size=77_777)
    rollout, ring = tree_map(tf.constant, agent.collect()), agent.replay.ring

    @tf.function(jit_compile=True, autograph=False)
    def iteration(rollout):
        ring.add(rollout)
        return ring.sample(core.Random(ring.newest), 8, 1, 0.9, 1.0)

    code = iteration.experimental_get_compiler_ir(rollout)(stage="optimized_hlo")
    assert "[77778]" in code
    assert not re.findall(r"\[\d{5,}[\],].* copy\(", code)


@pytest.mark.thorough
def test_offline_a_rate_of_zero_holds_and_divergence_keeps_the_weights():
    agent = train(small_dqn(history_sizes=(2, 1, 1), normalize_observations=True), 200)
    before = weights(agent)
    agent.set(learning_rate=0.0)
    np.testing.assert_array_equal(weights(train(agent, 100, offline=True)), before)
    agent.set(learning_rate=1e30, optimizer="sgd")
    with pytest.raises(FloatingPointError, match="at step"):
        train(agent, 1000, offline=True)
    assert np.isfinite(weights(agent)).all()


@pytest.mark.thorough
def test_an_interrupt_offline_leaves_the_agent_whole(monkeypatch):
    agent, other = (train(train(small_dqn(), 200), 40, offline=True) for _ in range(2))
    original = Program.__call__

    def interrupted(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(Program, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(agent, 10**6, offline=True)
    train(agent, 40, offline=True)
    assert_identical(agent, train(other, agent.steps - other.steps, offline=True))


@pytest.mark.parametrize("loop", LOOPS)
def test_collect_refuses_a_nan_from_the_environment(loop):
    class Broken(ConstantValue):
        def reward(self, cue, time, action):
            return cue * np.nan

    agent = Counter(Broken(), loop=loop)
    with pytest.raises(FloatingPointError, match="reward"):
        agent.collect()
    assert agent.steps == 0


def test_shapes_cannot_broadcast_in_any_descents_loss():
    class Outer(TwoTargets):
        def loss(self):
            return tf.reduce_mean(self.x * tf.ones([3]) - tf.ones([3, 1]))

    with pytest.raises(ValueError, match=r"broadcast to \[3, 3\]"):
        train(Outer(ENDLESS), 1)
