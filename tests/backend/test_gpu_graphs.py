"""Every program of every agent, traced as it would be for a GPU and checked by `gpu_rules.py`.

A second logical CPU stands in for the card. The agents are used as a user would use them, and
each program that they make for that device is inspected, and then run as a plain graph.
"""

import numpy as np
import pytest
from goal_tasks import Line, SmoothLine
from gpu_cases import CASES, small
from gpu_rules import faults_in_graph, faults_in_state
from helpers import Counting, small_case, train

import rlnb
from rlnb.backend.compiler import program
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import tf
from rlnb.loading import ALGORITHMS
from rlnb.populations.batch import Batch

CARD = "CPU:1"
pytestmark = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="this build of TensorFlow lists no GPU kernels"
)


def without_xla(library):
    """The same function under another name, to be run without the wait for compiling."""
    graph = tf.compat.v1.GraphDef.FromString(library)
    function = graph.library.function[-1]
    function.signature.name += "_plain"
    function.attr.pop("_XlaMustCompile", None)
    return graph.SerializeToString()


class Inspection:
    def __init__(self):
        self.faults = set()
        self.programs = set()  # the modules of their functions, and whether they are compiled

    def look_at(self, made, traced):
        variables = {path: made.variables[path] for path in traced.paths}
        captured = traced.concrete.captured_inputs if traced.concrete else []
        faults = [
            *faults_in_graph(traced.library, CARD, made._xla),
            *faults_in_state(variables, captured, CARD),
        ]
        function = getattr(made._function, "func", made._function)  # it may be a partial
        self.faults |= {f"{function.__name__}: {fault}" for fault in faults}
        self.programs.add((function.__module__.rpartition(".")[2], made._xla))

    def passes(self, module, xla=True):
        """Since it was last asked: it has seen a program from this module, and found no fault."""
        assert not self.faults, "\n".join(sorted(self.faults))
        assert (module, xla) in self.programs
        self.programs.clear()


@pytest.fixture
def inspection(monkeypatch):
    found = Inspection()
    shared, tracing = Program._shared, program.tracing

    def afresh(self, name, trace, load):
        """Nothing comes from the cache, or goes into it."""
        if self._device != CARD:
            return shared(self, name, trace, load)
        with monkeypatch.context() as patch, tf.device(CARD):
            patch.setattr(program, "tracing", lambda for_cpu: tracing(for_cpu=False))
            patch.setattr(Program, "_compile", inspect)
            return load(trace().value)

    def inspect(self, traced, arguments):
        found.look_at(self, traced)
        plain = traced._replace(library=without_xla(traced.library))
        return program._Compiled(plain, program.Packing(arguments))

    monkeypatch.setattr(Program, "_shared", afresh)
    monkeypatch.setattr(Program, "in_numpy", lambda *_, **__: None)  # as for a large network
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})  # it is slow
    yield found
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.mark.quick_cases("QLearning")
@pytest.mark.parametrize("case", CASES)
def test_an_agents_own_loop_is_fit_for_a_gpu(case, inspection):
    with train(CASES[case](device=CARD), 1) as agent:
        module = type(agent._run.loop).__module__.rpartition(".")[2]
    inspection.passes("compiled" if module == "self_play" else module)


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES)
def test_so_is_each_other_loop_that_it_can_run_in(case, inspection, tmp_path):
    with CASES[case](device=CARD, max_episode_steps=4) as agent:
        agent.evaluate(1)
        inspection.passes("asking")
        is_compiled, has_replay = agent.loop == "compiled", bool(agent._run.replays)
    if is_compiled:
        starts = {"learning_starts": 1} if has_replay else {}
        with train(CASES[case](device=CARD, loop="hosted", **starts), 8) as agent:
            inspection.passes("hosted")
            if has_replay:
                train(agent, 1, offline=True)
                inspection.passes("offline")
    if is_compiled and has_replay:
        with train(CASES[case](device=CARD, replay_path=tmp_path / "replay.h5"), 1):
            inspection.passes("hosted", xla=False)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["A3C", "GA3C"])
def test_so_are_asynchronous_agents_on_a_task_in_python(name, inspection):
    with train(small(name, Counting, device=CARD), 1):
        inspection.passes(name.lower())


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "task"), [("DQN", Line), ("SAC", SmoothLine)])
def test_so_is_hindsight_with_a_reward_from_python(name, task, inspection):
    """The replay is on the device, in a graph that XLA cannot compile."""
    train(small(name, task, hindsight=4, prioritized=True, td_steps=2, device=CARD), 1)
    inspection.passes("hosted", xla=False)


@pytest.mark.thorough
def test_so_is_each_population_that_trains_in_lockstep(inspection):
    batched = []
    for name, cls in ALGORITHMS.items():
        # Its members' loops differ in length, which XLA cannot batch on any device.
        if name != "NStepSARSA" and Batch.suits([small(name, seed=0), small(name, seed=1)], 16):
            env, settings = small_case(name)
            rlnb.population(cls, env, 16, device=CARD, **settings).learn(1, display=False)
            inspection.passes("lockstep")
            batched.append(name)
    assert "QLearning" in batched


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["QLearning", "QRDQN", "SAC", "recurrent-policy"])
def test_so_are_the_programs_that_look_into_an_agent(case, inspection):
    agent = CASES[case](device=CARD, health_every=1)
    agent.step()
    inspection.passes("stepping")
    observation = agent.observation_space.sample()
    agent.value(observation)
    agent.predict(observation, deterministic=False)
    inspection.passes("asking")


# ---- The checks can fail ----


def with_python(x, variable):
    return tf.reshape(tf.numpy_function(np.negative, [x], tf.float32), [])


def on_the_host(x, variable):
    with tf.device("CPU:0"):
        return x + 1


def as_text(x, variable):
    return tf.strings.to_number(tf.as_string(x))


def as_text_in_a_loop(x, variable):
    return tf.while_loop(lambda x: x < 0, lambda x: [as_text(x, variable)], [x])[0]


def convolving_integers(x, variable):
    """XLA has this operation, though not for that dtype."""
    ones = tf.ones([1, 1, 1, 1], tf.int32)
    return tf.nn.conv2d(ones, ones, 1, "SAME")


def writing_a_boolean(x, variable):
    variable.scatter_update(tf.IndexedSlices(x > 0, np.int64(0)))
    return x


@pytest.mark.parametrize(
    ("function", "xla", "words"),
    [
        (with_python, True, "XLA cannot compile PyFunc"),
        (on_the_host, True, "AddV2 of float32 is pinned to"),
        (lambda x, v: tf.random.uniform([]), True, "RandomUniform of float32, int32 does not do"),
        (writing_a_boolean, True, "Update of bool, int64 has no GPU kernel, and cannot leave"),
        (as_text, False, "AsString of float32 has no GPU kernel.* in each call"),
        (as_text_in_a_loop, False, "AsString of float32 has no GPU kernel.* in each pass"),
        (convolving_integers, True, "XLA cannot compile Conv2D of int32"),
    ],
)
def test_a_fault_in_a_graph_is_found(function, xla, words, inspection):
    with tf.device(CARD):
        variable = tf.Variable([True, False])
    made = Program(lambda v, x: function(x, v), variable, key=list, device=CARD, xla=xla)
    made.prepare(np.float32(1))
    with pytest.raises(AssertionError, match=words):
        inspection.passes("test_gpu_graphs", xla)


@pytest.mark.thorough
def test_variables_that_would_stay_on_the_host_are_found(inspection):
    with tf.device("CPU:0"):
        elsewhere = tf.Variable(1.0)

    class Own(rlnb.QLearning):
        def build(self):
            super().build()
            self.calls = tf.Variable(0, dtype=tf.int32)

        def update(self, rollout, random):
            self.calls.assign_add(1)
            return super().update(rollout, random) | {"other": elsewhere.read_value()}

    train(Own("rlnb/Gridworld-v0", device=CARD), 1)
    assert "train: 0/algorithm/calls would stay on the host, as it is int32" in inspection.faults
    assert any("on another device" in fault for fault in inspection.faults)
