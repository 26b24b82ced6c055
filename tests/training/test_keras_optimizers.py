"""Keras's optimisers, and subclasses of them, as the `optimizer` setting."""

import json
import sys

import cloudpickle
import numpy as np
import pytest
from helpers import (
    all_variables,
    assert_identical,
    run_python,
    small_case,
    small_dqn,
    train,
    weights,
)

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.records import checkpoint

optimizers, schedules = keras.optimizers, keras.optimizers.schedules
X = np.random.default_rng(0).normal(size=(5, 4)).astype("f4")
Y = np.random.default_rng(1).normal(size=(5, 2)).astype("f4")


class PowerSign(keras.Optimizer):
    """A user's own, with moments and an int32 counter, and no `get_config`."""

    def __init__(self, learning_rate=0.01, power=2.0, **others):
        super().__init__(learning_rate, **others)
        self.power = power
        self.means = []

    def build(self, variables):
        super().build(variables)
        self.calls = self.add_variable((), dtype="int32")
        for variable in variables:
            self.means.append(self.add_variable_from_reference(variable))

    def update_step(self, gradient, variable, learning_rate):
        mean = self.means[self._get_variable_index(variable)]
        self.calls.assign_add(1)
        self.assign(mean, 0.9 * mean + 0.1 * gradient)
        boost = self.power ** tf.tanh(gradient * mean) + 1 / keras.ops.cast(self.calls, "float32")
        self.assign_sub(variable, learning_rate * boost * gradient)


class Doubling(keras.Optimizer):
    """A user's wrapper of another optimiser."""

    def __init__(self, inner):
        super().__init__(0.5)
        self.inner = inner

    @property
    def learning_rate(self):
        return self.inner.learning_rate

    def build(self, variables):
        super().build(variables)
        self.inner.build(variables)

    def apply(self, grads, trainable_variables=None):
        self.inner.apply([2 * g for g in grads], trainable_variables)


class KernelsOnly(keras.Optimizer):
    """A user's own, which tells the weights apart by name as it steps."""

    def update_step(self, gradient, variable, learning_rate):
        if "bias" not in variable.name:
            self.assign_sub(variable, learning_rate * gradient)


class Halving(schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.05 * 0.5 ** tf.cast(step, tf.float32)


def fit_loss(outputs):
    return tf.reduce_mean((outputs - Y) ** 2)


class Fit(rlnb.A2C):
    """Fits fixed data whatever it sees, so that its steps can be taken again outside it."""

    def build(self):
        self.network = rlnb.Network(self, 2)
        self.descent = rlnb.Descent(self, self.network)
        if self.loop_class is None:  # for learning offline
            self.replay = rlnb.Replay(self, buffer_size=100)

    def act(self, percept, state, random, explore):
        return tf.zeros_like(percept.reward, tf.int64)

    def update(self, rollout, random):
        if self.loop_class is None:
            self.replay.add(rollout)
        return self.descent.step(lambda: fit_loss(self.network(tf.constant(X), training=True)))


class AsynchronousFit(Fit, rlnb.A3C):
    Settings = rlnb.A3C.Settings


def model():
    start = keras.initializers.GlorotUniform(0)
    first = keras.layers.Dense(3, "tanh", kernel_initializer=start, name="first")
    last = keras.layers.Dense(2, kernel_initializer=start, name="last")
    return keras.Sequential([keras.Input((4,)), first, last], name="fit")


def fit(optimizer, cls=Fit, **settings):
    usual = {"n_envs": 1, "n_steps": 1, "max_grad_norm": None, "log_every": 1}
    return cls("CartPole-v1", seed=0, model=model(), optimizer=optimizer, **usual | settings)


def by_keras(optimizer, updates, clip=None):
    """The weights after so many calls of Keras's own `apply`."""
    reference = model()
    optimizer.build(reference.trainable_variables)
    for _ in range(updates):
        with tf.GradientTape() as tape:
            loss = optimizer.scale_loss(fit_loss(reference(X)))
        gradients = tape.gradient(loss, reference.trainable_variables)
        if clip:
            gradients, _ = tf.clip_by_global_norm(gradients, clip)
        optimizer.apply(gradients, reference.trainable_variables)
    return np.concatenate([w.ravel() for w in reference.get_weights()])


def assert_as_keras(agent, optimizer, **keywords):
    updates = int(agent.descent.count)
    assert updates >= 6
    expected = by_keras(optimizer, updates, **keywords)
    np.testing.assert_allclose(weights(agent), expected, rtol=1e-4, atol=2e-6)


def decaying():
    return schedules.ExponentialDecay(0.05, 3, 0.5)


def nadam():
    return optimizers.Nadam(decaying(), weight_decay=0.3, clipnorm=0.2)


def undecayed():
    optimizer = optimizers.AdamW(0.05, weight_decay=2.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma"])
    return optimizer


def multi():
    others = {".*first/.*": optimizers.SGD(decaying(), momentum=0.5)}
    return optimizers.MultiOptimizer(optimizers.OptimizerMap(optimizers.Adam(0.02), others))


WARM_UP = {"warmup_target": 0.1, "warmup_steps": 3}
WRAPPERS = {"Optimizer", "LossScaleOptimizer", "MultiOptimizer"}
CASES = {
    name: lambda cls=cls: cls(decaying(), weight_decay=0.3, clipnorm=0.2)
    for name, cls in vars(optimizers).items()
    if isinstance(cls, type) and issubclass(cls, keras.Optimizer) and name not in WRAPPERS
}
CASES |= {
    "subclass": lambda: PowerSign(Halving(), power=3.0, weight_decay=0.3, global_clipnorm=0.5),
    "wrapper": lambda: Doubling(optimizers.Adam(decaying(), epsilon=0.1)),
    "clipvalue": lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True, clipvalue=0.05),
    "ema": lambda: optimizers.Adam(0.05, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=3),
    "accumulation": lambda: optimizers.Adam(decaying(), gradient_accumulation_steps=3),
    "warm_up": lambda: optimizers.Adam(schedules.CosineDecay(0.0, 9, **WARM_UP)),
    "loss_scale": lambda: optimizers.LossScaleOptimizer(optimizers.RMSprop(0.02, centered=True)),
    "loss_scale_factor": lambda: optimizers.SGD(0.1, loss_scale_factor=128.0),
    "muon_layers": lambda: optimizers.Muon(0.05, exclude_layers=["last"]),
    "undecayed": undecayed,
    "by_name": lambda: KernelsOnly(0.1),
}
USERS_OWN = {"subclass", "wrapper", "by_name"}
MUON_WORKS = not keras.__version__.startswith("3.12.")  # there it fails in Keras's own `fit` too
if not MUON_WORKS:
    del CASES["Muon"], CASES["muon_layers"]
if hasattr(optimizers, "MultiOptimizer"):
    CASES["multi"] = multi


@pytest.mark.quick_cases("Nadam")
@pytest.mark.parametrize("case", CASES)
def test_compiled_steps_are_those_of_keras_and_a_rate_of_0_stops_them(case, tmp_path):
    given = CASES[case]()
    agent = train(fit(given), 7)
    assert agent.loop == "compiled"
    assert not given.built
    assert_as_keras(agent, given)
    assert tf.int32 not in {v.dtype for v in all_variables(agent).values()}

    agent.save(tmp_path / "agent")
    own = {"optimizer": CASES[case]()} if case in USERS_OWN else {}
    loaded = rlnb.load(tmp_path / "agent", cls=Fit, model=model(), **own)
    assert_identical(train(loaded, 3), train(agent, 3))

    before = weights(agent)
    agent.set(learning_rate=0)
    np.testing.assert_array_equal(weights(train(agent, 7)), before)


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["Nadam", "subclass"])
@pytest.mark.parametrize("way", ["hosted", "offline", "asynchronous", "step", "eager"])
def test_every_loop_takes_the_steps_of_keras(way, case):
    settings = {
        "hosted": {"loop": "hosted"},
        "asynchronous": {"cls": AsynchronousFit, "n_workers": 1},
        "eager": {"eager": True},
    }
    agent = fit(CASES[case](), **settings.get(way, {}))
    if way == "step":
        assert all(agent.step().updates == 1 for _ in range(6))
    else:
        train(train(agent, 2), 5, offline=way == "offline")
    assert agent.loop == (way if way in ("hosted", "asynchronous") else "compiled")
    assert_as_keras(agent, CASES[case]())


def test_it_brings_its_rate_and_its_clipping_unless_those_are_given():
    def brought(settings):
        return settings.learning_rate, settings.max_grad_norm

    plain, clipping = optimizers.Nadam(3e-4), optimizers.Nadam(2e-4, clipvalue=1.0)
    agent = small_dqn(optimizer=plain)
    assert brought(agent.config) == (3e-4, 10)
    agent.set(optimizer=clipping)
    assert brought(agent.config) == (2e-4, None)
    agent.set(optimizer=plain, learning_rate=0.5, max_grad_norm=2)
    agent.set(gamma=0.5)
    assert brought(agent.config) == (0.5, 2)

    class Mine(rlnb.DQN):
        class Settings(rlnb.DQN.Settings):
            optimizer = clipping

    assert brought(small_dqn(cls=Mine).config) == (2e-4, None)


@pytest.mark.thorough
def test_max_grad_norm_acts_before_the_optimisers_own_clipping():
    agent = train(fit(nadam(), max_grad_norm=0.25), 7)
    assert_as_keras(agent, nadam(), clip=0.25)


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["Nadam", "subclass"])
def test_a_used_optimiser_starts_afresh_and_is_left_as_it_was(case):
    used = CASES[case]()
    by_keras(used, 2)
    before = [v.numpy() for v in used.variables]
    first, second = fit(used), fit(used)
    for agent in first, second:
        assert_as_keras(train(agent, 7), CASES[case]())
    for variable, value in zip(used.variables, before, strict=True):
        np.testing.assert_array_equal(variable.numpy(), value)


@pytest.mark.thorough
def test_swapping_optimisers_forking_and_rewinding():
    agent = train(fit("adam", learning_rate=0), 3)
    agent.set(optimizer=nadam())
    train(agent, 4)
    earlier = agent.fork()
    assert_as_keras(train(agent, 3), nadam())
    assert_identical(agent.rewind(7), earlier)
    assert_identical(train(earlier, 3), agent)

    for other in "sgd", optimizers.Lion(0.01):
        fork = agent.fork(optimizer=other, learning_rate=0.01)
        assert int(fork.descent.count) == 0
        agent.set(optimizer=other, learning_rate=0.01)
        assert_identical(train(fork, 3), train(agent, 3))
    agent.set(optimizer=optimizers.Lion(0.02))  # only the rate is new
    assert (int(agent.descent.count), agent.config.learning_rate) == (3, 0.02)


@pytest.mark.thorough
def test_an_asynchronous_agent_can_swap_its_optimiser():
    with train(fit("adam", AsynchronousFit, n_workers=1, learning_rate=0), 3) as agent:
        agent.set(optimizer=nadam())
        assert_as_keras(train(agent, 7), nadam())


@pytest.mark.thorough
def test_agents_share_a_program_whatever_the_rate(monkeypatch):
    train(small_dqn(optimizer=optimizers.Nadam(1e-3)), 40)
    monkeypatch.setattr(rlnb.backend.compiler.program.Program, "_trace", None)
    other = train(small_dqn(seed=1, optimizer=optimizers.Nadam(2e-3)), 40)
    assert int(train(other.fork(), 40).descent.count) > int(other.descent.count) > 0


@pytest.mark.thorough
def test_each_descent_has_its_own():
    env, settings = small_case("TD3")
    agent = train(rlnb.TD3(env, seed=0, optimizer=optimizers.AdamW(1e-3), **settings), 100)
    critics, actors = (int(x.optimizer().iterations) for x in agent._run.learner.descents)
    assert critics == int(agent.critic_descent.count) > 10
    assert actors == critics // 2


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["SAC", "PPO", "REINFORCE", "GA3C", "CQL", "SARSALambda"])
def test_built_in_agents_take_one(name):
    env, settings = small_case(name)
    optimizer = optimizers.Muon(0.01) if MUON_WORKS else optimizers.Lion(0.01)
    with getattr(rlnb, name)(env, seed=0, optimizer=optimizer, **settings) as agent:
        before = weights(agent)
        assert np.abs(weights(train(agent, 200)) - before).max() > 1e-3


@pytest.mark.thorough
def test_a_step_that_is_not_finite_is_refused():
    class Broken(keras.Optimizer):
        def update_step(self, gradient, variable, learning_rate):
            self.assign_sub(variable, gradient / tf.cast(self.iterations < 2, tf.float32))

    agent = train(fit(Broken(0.1)), 2)
    before = weights(agent)
    with pytest.raises(FloatingPointError):
        train(agent, 2)
    np.testing.assert_array_equal(weights(agent), before)
    assert int(agent.descent.count) == int(agent.descent.optimizer().iterations) == 2


@pytest.mark.thorough
def test_freezing_a_layer_and_taking_the_moving_average(tmp_path):
    agent = train(fit(optimizers.Adam(0.05, use_ema=True)), 3)
    agent.model.layers[0].trainable = False
    before = weights(agent)
    moved = weights(train(agent, 3)) != before
    assert moved.tolist() == [False] * 15 + [True] * 8
    assert_identical(train(agent.fork(), 2), train(agent, 2))
    latest = weights(agent)
    agent.descent.optimizer().finalize_variable_values(agent.model.trainable_variables)
    assert (weights(agent) != latest).tolist() == moved.tolist()


def test_a_subclass_is_asked_for_and_the_saved_rate_stands(tmp_path):
    agent = small_dqn(optimizer=PowerSign(0.01, power=3.0))
    agent.set(learning_rate=0.002)
    agent.descent.count.assign(5)
    agent.save(path := tmp_path / "agent")
    with pytest.raises(ValueError, match="its own PowerSign: pass it to load as optimizer="):
        rlnb.load(path)

    def loaded(optimizer):
        new = rlnb.load(path, optimizer=optimizer)
        return int(new.descent.count), new.config.learning_rate

    assert loaded(PowerSign(0.01, power=3.0)) == (5, 0.002)
    assert loaded(PowerSign(0.03, power=3.0)) == (5, 0.03)
    assert loaded(PowerSign(0.01, power=4.0)) == (0, 0.01)
    assert loaded("adam") == (0, 0.002)


@pytest.mark.parametrize("name", ["get", "deserialize", "planted.Thing", "schedules"])
def test_loading_runs_no_code_that_a_file_names(name, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(tmp_path)
    small_dqn(optimizer=optimizers.Nadam()).save(tmp_path / "agent")
    header, arrays = checkpoint.read(tmp_path / "agent")
    header = json.loads(json.dumps(header).replace('"Nadam"', f'"{name}"'))
    checkpoint.write(tmp_path / "edited", header, arrays)
    with pytest.raises(ValueError, match="no optimiser"):
        rlnb.load(tmp_path / "edited")
    assert "planted" not in sys.modules


@pytest.mark.parametrize("case", sorted(CASES.keys() - USERS_OWN - {"undecayed"}))
def test_the_repr_is_code_that_makes_it(case):
    setting = rlnb.DQN.Settings(optimizer=CASES[case]()).optimizer
    again = rlnb.DQN.Settings(optimizer=eval(repr(setting), {"keras": keras})).optimizer
    assert again == setting == cloudpickle.loads(cloudpickle.dumps(setting))


def test_what_cannot_work_is_refused_and_changes_nothing():
    class Unbuildable(keras.Optimizer):
        def build(self, variables):
            raise ValueError("not for these weights")

    by_variable = optimizers.AdamW()
    by_variable.exclude_from_weight_decay(var_list=model().weights)
    agent = small_dqn()
    for optimizer, words in [
        (by_variable, "var_names"),
        (optimizers.Adam(lambda: 0.1), "only once"),
        (optimizers.Adam, "keras.optimizers.Nadam"),
        (Unbuildable(0.1), "not for these"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            agent.set(optimizer=optimizer)
    assert agent.config == small_dqn().config
    with pytest.raises(ValueError, match="MultiOptimizer"):
        rlnb.REINFORCE("CartPole-v1", optimizer=optimizers.Adam(), optimizers={"bias": "sgd"})


@pytest.mark.thorough
def test_it_resumes_in_another_process(tmp_path):
    agent = train(small_dqn(optimizer=nadam()), 100)
    agent.save(tmp_path / "half")
    result = run_python(f"""
        import rlnb
        agent = rlnb.load({str(tmp_path / "half")!r})
        agent.learn(100, display=False).save({str(tmp_path / "whole")!r})
    """)
    assert result.returncode == 0, result.stderr
    assert_identical(rlnb.load(tmp_path / "whole"), train(agent, 100))


@pytest.mark.thorough
def test_a_population_of_tables_trains_as_its_members_would():
    env, settings = "rlnb/Gridworld-v0", {"optimizer": optimizers.Nadam(0.05)}
    population = train(rlnb.population(rlnb.QLearning, env, seeds=range(16), **settings), 200)
    alone = train(rlnb.QLearning(env, seed=3, **settings), 200)
    np.testing.assert_allclose(population[3].table, alone.table, atol=1e-5)
    assert np.abs(alone.table).max() > 0.01


@pytest.mark.thorough
def test_a_population_names_its_groups_by_their_optimisers():
    grid = {"optimizer": [optimizers.SGD(0.5), PowerSign(0.1, power=3.0)]}
    population = rlnb.population(rlnb.QLearning, "rlnb/Gridworld-v0", seeds=1, grid=grid)
    assert list(population.labels) == [
        "optimizer=keras.optimizers.SGD(learning_rate=0.5)",
        "optimizer=PowerSign(learning_rate=0.1, power=3.0)",
    ]
    assert [member.config.learning_rate for member in population] == [0.5, 0.1]
    assert population[1].descent.optimizer().power == 3


@pytest.mark.thorough
def test_a_sweep_sends_them_to_its_workers():
    class Sign(keras.Optimizer):  # as in a cell, it can be sent only by value
        def update_step(self, gradient, variable, learning_rate):
            self.assign_sub(variable, learning_rate * tf.sign(gradient))

    grid = {"optimizer": [optimizers.SGD(0.0), optimizers.SGD(0.5), Sign(0.1)]}
    how = {"grid": grid, "seeds": [0], "steps": 300, "log_every": 10, "display": False}
    runs = rlnb.sweep(rlnb.QLearning, "rlnb/Gridworld-v0", **how).records
    rates = {run.settings["optimizer"]: run.late["learning_rate"] for run in runs}
    assert rates == pytest.approx(
        {
            "keras.optimizers.SGD(learning_rate=0.0)": 0,
            "keras.optimizers.SGD(learning_rate=0.5)": 0.5,
            "Sign(learning_rate=0.1)": 0.1,
        }
    )
