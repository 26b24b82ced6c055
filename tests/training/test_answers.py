"""`predict` and `value` skip most of their work if nothing has changed, but are never stale."""

import threading

import numpy as np
import pytest
from gymnasium import spaces
from helpers import TAXI, Anything, small_dqn, train
from optree import tree_map

import rlnb
from rlnb.backend.compiler import internals, numpy_kernels
from rlnb.backend.compiler.numpy_graph import NumpyFunction
from rlnb.backend.frameworks import keras, tf
from rlnb.training import answers

layers = keras.layers
SEEN = np.float32([0.1, -0.4, 0.05, 0.7])
BONUS = 0.0


def settled_q(agent):
    """Ask until the quickest way is in use."""
    for _ in range(4):
        q = agent.q_values(SEEN)
    assert agent._run.answers._watch.sees_no_change()
    return q


def in_numpy(agent):
    return all(x.quick for x in agent._run.answers._answerers.values())


def assert_answers_as_its_model(agent):
    q = np.asarray(agent.model(SEEN[None]))[0]
    np.testing.assert_allclose(agent.q_values(SEEN), q, atol=1e-5)
    assert agent.predict(SEEN)[0] == q.argmax()


def assign(agent):
    agent.model.weights[-1].assign([3.0, -3.0])


def set_weights(agent):
    agent.model.set_weights([w + 0.1 for w in agent.model.get_weights()])


def scatter(agent):  # from then on, TensorFlow writes to this variable in place
    agent.model.weights[-1].value.scatter_nd_add([[1]], [2.0])


def fit(agent):
    agent.model.compile("sgd", "mse")
    agent.model.train_on_batch(SEEN[None], np.float32([[5, -5]]))


def learn(agent):
    train(agent, 40)


def another_activation(agent):
    hidden = next(x for x in agent.model.layers if isinstance(x, layers.Dense))
    hidden.activation = keras.activations.tanh


@pytest.mark.quick_cases("assign", "set_weights", "scatter", "learn")
@pytest.mark.parametrize("change", [assign, set_weights, scatter, fit, learn, another_activation])
def test_the_answer_is_the_models_straight_after_a_change(change):
    agent = small_dqn()
    before = settled_q(agent)
    change(agent)
    assert not np.allclose(agent.q_values(SEEN), before)
    assert_answers_as_its_model(agent)
    settled_q(agent)
    change(agent)
    assert_answers_as_its_model(agent)
    assert in_numpy(agent)


def test_the_public_way_to_read_variables_gives_the_same(monkeypatch):
    variables = [tf.Variable([1.0, 2.0]), tf.Variable(3, dtype=tf.int64)]
    wanted = np.float32([1, 2]).tobytes() + np.int64(3).tobytes()
    assert b"".join(internals.reader(variables)()) == wanted
    monkeypatch.setattr(internals, "AVAILABLE", False)
    assert b"".join(internals.reader(variables)()) == wanted


def test_a_new_epsilon_counts_at_once():
    agent = small_dqn(epsilon=0.0, learning_starts=0)

    def actions():
        return {agent.predict(SEEN, deterministic=False)[0] for _ in range(100)}

    assert actions() == {agent.predict(SEEN)[0]}
    agent.set(epsilon=1.0)
    assert actions() == {0, 1}


def test_an_answer_is_the_users_to_overwrite():
    agent = small_dqn()
    q = settled_q(agent)
    agent.q_values(SEEN)[:] = 0
    np.testing.assert_array_equal(agent.q_values(SEEN), q)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(SEEN * np.nan, "NaN"), (SEEN[None] * np.inf, "infinity"), (SEEN[:3], "its shape is")],
)
def test_a_bad_observation_is_refused_however_many_good_ones_came_before(bad, cause):
    agent = small_dqn()
    settled_q(agent)
    with pytest.raises(ValueError, match=cause):
        agent.predict(bad)


def test_a_translation_that_disagrees_with_the_model_is_not_used(monkeypatch):
    monkeypatch.setattr(NumpyFunction, "bind", bind_doubled(NumpyFunction.bind))
    agent = small_dqn(hidden=(7,))  # a graph that no other test has verified
    q = np.asarray(agent.model(SEEN[None]))[0]
    np.testing.assert_allclose(agent.q_values(SEEN), q, atol=1e-5)
    assert not in_numpy(agent)


def bind_doubled(bind):
    return lambda function, values: bind(function, {path: 2 * x for path, x in values.items()})


class Knob:
    __slots__ = ("value",)


@pytest.mark.thorough
def test_each_kind_of_edit_to_a_users_code_counts_at_once(monkeypatch):
    closed = 0.0
    table, array, knob = {"a": [0.0]}, np.zeros(1, np.float32), Knob()
    knob.value = 0.0

    class Shifted(rlnb.DQN):
        of_class = 0.0

        def build(self):
            super().build()
            self.own = 0.0

        def shift(self, default=0.0):
            outside = BONUS + closed + sum(table.get("a", [1.0])) + array[0] + knob.value
            return outside + self.own + self.of_class + default

        def appraise(self, percept, state):
            found = super().appraise(percept, state)
            return found._replace(q=found.q + self.shift())

    def rebind():
        nonlocal closed
        closed = 1.0

    agent = small_dqn(cls=Shifted)
    edits = [
        (1, lambda: monkeypatch.setitem(globals(), "BONUS", 1.0)),
        (1, rebind),
        (0, lambda: table.update(a=[0.0])),  # an equal list, which is then changed
        (2, lambda: table["a"].append(2.0)),
        (-1, lambda: table.update(b=table.pop("a"))),
        (1, lambda: array.fill(1)),
        (1, lambda: setattr(knob, "value", 1.0)),
        (1, lambda: setattr(Shifted, "of_class", 1.0)),
        (1, lambda: setattr(Shifted.shift, "__defaults__", (1.0,))),
        (0, lambda: setattr(agent, "own", tf.Variable(0.0))),
        (1, lambda: agent.own.assign(1.0)),
    ]
    for rise, edit in edits:
        before = settled_q(agent)
        assert in_numpy(agent)
        edit()
        np.testing.assert_allclose(agent.q_values(SEEN), before + rise, atol=1e-5)


@pytest.mark.thorough
def test_a_patch_to_one_of_rlnbs_classes_counts_at_once(monkeypatch):
    agent = small_dqn()
    other = 1 - int(settled_q(agent).argmax())
    for _ in range(4):
        assert agent.predict(SEEN)[0] != other
    monkeypatch.setattr(rlnb.DQN, "act", lambda *_: tf.constant([other]))
    assert agent.predict(SEEN)[0] == other


@pytest.mark.thorough
def test_code_that_reads_a_file_reads_it_for_every_answer(tmp_path):
    file = tmp_path / "action.txt"

    class Told(rlnb.DQN):
        def act(self, percept, state, random, explore):
            return tf.fill(percept.reward.shape, int(file.read_text()))

    file.write_text("0")
    agent = small_dqn(cls=Told)
    for action in 0, 0, 0, 0, 1, 0, 1:
        file.write_text(str(action))
        assert agent.predict(SEEN)[0] == action


class Divided(keras.Model):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.blocks = [layers.Dense(4, "tanh"), layers.Dense(4)]
        self.divisor, self.last = 100.0, layers.Dense(2)

    def call(self, x):
        for block in self.blocks:
            x = block(x)
        return self.last(x) / self.divisor


@pytest.mark.thorough
def test_a_subclassed_model_keeps_its_own_call_and_attributes():
    agent = small_dqn(model=Divided())
    before = settled_q(agent)
    agent.model.divisor = 1.0
    np.testing.assert_allclose(settled_q(agent), 100 * before, rtol=1e-4)
    agent.model.blocks.reverse()
    assert not np.allclose(agent.q_values(SEEN), 100 * before, rtol=1e-2)
    assert_answers_as_its_model(agent)
    assert in_numpy(agent)


MIDDLES = {
    "normalising": lambda: [
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.LayerNormalization(),
    ],
    "activations": lambda: [
        *(layers.Dense(8, name) for name in ("elu", "selu", "softplus", "relu6", "silu", "gelu")),
        layers.LeakyReLU(0.3),
        layers.Softmax(),
    ],
    "untranslatable": lambda: [layers.Lambda(lambda x: tf.cumsum(x, 1))],
}


@pytest.mark.thorough
@pytest.mark.parametrize("middle", MIDDLES)
def test_any_keras_model_gives_its_own_answer(middle):
    stack = [keras.Input([4]), layers.Dense(8), *MIDDLES[middle](), layers.Dense(2)]
    agent = small_dqn(model=keras.Sequential(stack))
    settled_q(agent)
    set_weights(agent)  # and so BatchNormalization's statistics
    assert_answers_as_its_model(agent)
    assert in_numpy(agent) == (middle != "untranslatable")


@pytest.mark.parametrize("name", sorted(numpy_kernels.ONLY_FOR_ASKING - {"IdentityN", "Squeeze"}))
def test_a_kernel_gives_what_tensorflow_does(name):
    def apply(x):
        operation = getattr(tf.raw_ops, name)
        takes = [x, x[::-1]][: 2 if name in ("SquaredDifference", "LessEqual", "NotEqual") else 1]
        return operation(**dict(zip(operation.__signature__.parameters, takes, strict=False)))

    x = np.float32([-30, -0.5, 0, 0.25, 7])
    op = tf.function(apply, autograph=False).get_concrete_function(x).outputs[0].op.inputs[0].op
    with np.errstate(all="ignore"):
        ours = numpy_kernels.kernel_for(op, 0)(*[x, x[::-1]][: len(op.inputs)])
    np.testing.assert_allclose(ours, apply(x).numpy(), rtol=1e-5, atol=1e-7, strict=True)


PARTS = spaces.Dict(speed=spaces.Box(-1, 1, (3,)), gear=spaces.Discrete(4, start=2))
AGENTS = {
    "recurrent": lambda: rlnb.A2C("CartPole-v1", seed=0, n_envs=2, n_steps=2, recurrent=(8,)),
    "window": lambda: small_dqn(Anything(PARTS), history_sizes=(3, 2, 2), learning_starts=0),
    "masked": lambda: small_dqn(TAXI, epsilon=0.5, learning_starts=0),
    "squashed": lambda: rlnb.SAC("Pendulum-v1", seed=0, hidden=(8,), learning_starts=0),
    "table": lambda: rlnb.QLearning("FrozenLake-v1", seed=0),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", AGENTS)
def test_numpy_draws_the_same_actions_as_xla_from_step_to_step(name, monkeypatch):
    def play(agent):
        space, state, results = agent.observation_space, None, []
        space.seed(0)
        mask = np.arange(6) % 2 == 0 if name == "masked" else None
        for step in range(150):  # more than one block of random words
            start, greedy = step % 7 == 0, step % 5 == 0
            observation = tree_map(lambda x: np.clip(x, -9, 9), space.sample())
            action, state = agent.predict(
                observation, state, start, greedy, reward=0.5, action_mask=mask
            )
            results.append((action, state))
        return results

    quick = AGENTS[name]()
    ours = play(quick)
    assert in_numpy(quick)
    monkeypatch.setattr(answers, "_MOST_ROWS", 0)
    theirs = play(AGENTS[name]())
    tree_map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, strict=True), ours, theirs)


@pytest.mark.thorough
def test_answers_follow_the_weights_and_statistics_of_training_on_another_thread():
    agent = small_dqn(normalize_observations=True)
    before = settled_q(agent)
    thread = threading.Thread(target=train, args=(agent, 3000))
    thread.start()
    while thread.is_alive():
        with agent._run.lock:  # so that the model holds still for the comparison
            assert_answers_as_its_model(agent)
        thread.join(0.05)
    assert not np.allclose(agent.q_values(SEEN), before)
    assert_answers_as_its_model(agent)
