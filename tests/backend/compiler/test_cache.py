"""Compiled programs on disk: they hit when they may, miss when they must, and never break a run."""

import json
import os
import stat
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import full_disk, run_python, small_case, small_dqn

import rlnb
from rlnb.backend import cache
from rlnb.backend.compiler import machine_code
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.compiler.own_code import own_code
from rlnb.backend.compiler.program import Program
from rlnb.backend.compiler.reuse import lasting_key
from rlnb.backend.frameworks import keras, tf
from rlnb.course import warming
from rlnb.envs.registry import tensor_env_for
from rlnb.loading import ALGORITHMS
from rlnb.training import asking
from rlnb.training.loops import compiled
from rlnb.training.loops.learner import OUTSIDE_THE_AGENT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RLNB_CACHE", str(tmp_path / "cache"))
    return cache.folder()


RUN = """
import hashlib, json, rlnb
from rlnb.backend import cache
from rlnb.backend.compiler import reuse
made, trace, write = [], reuse._trace, cache.write
reuse._trace = lambda *a: made.append("trace") or trace(*a)
cache.write = lambda *a: made.append("write") or write(*a)

class Halved(rlnb.QLearning):
    def td_target(self, batch):
        return super().td_target(batch) * HALF

HALF, found = 0.5, {}
agents = {
    "from a cell": lambda: Halved("rlnb/Gridworld-v0", seed=0),
    "hosted": lambda: rlnb.QLearning("FrozenLake-v1", seed=0, initial_value=1),
}
for name in list(agents)[::ORDER]:
    agent = agents[name]().learn(300, display=False)
    played = agent.evaluate(2).rewards.tolist(), float(agent.value(0))
    found[name] = hashlib.md5(agent.table).hexdigest(), played
print(json.dumps([found, sorted(set(made))]))
"""


def run(order=1, prelude="", **variables):
    result = run_python(f"{prelude}\nORDER = {order}{RUN}", env=os.environ | variables)
    assert result.returncode == 0, result.stderr
    return *json.loads(result.stdout), result.stderr


@pytest.mark.e2e
def test_a_new_process_makes_nothing_again_and_learns_the_same(folder):
    weights, made, _ = run()
    assert made == ["trace", "write"]
    assert run(-1) == (weights, [], "")
    machine_codes = [
        x for x in map(cache.read, (p.stem for p in folder.iterdir())) if type(x) is dict
    ]
    assert len(machine_codes) >= 2  # at least one for each agent

    for i, path in enumerate(folder.iterdir()):
        content = path.read_bytes()
        path.write_bytes([b"", content[:-9], content[:99] + b"?" + content[100:]][i % 3])
    assert run(-1) == (weights, ["trace", "write"], "")

    # Without TensorFlow's private modules there is no cache, and no machine code is handed over.
    hide = """
from rlnb.backend.frameworks import tf
sys.modules["tensorflow.python.eager.execute"] = None"""
    slow, made, said = run(prelude=hide, RLNB_CACHE="off")
    assert slow == weights
    assert "lacks a private module" in said


# ---- The key ----

CELL = """
import numpy as np, tensorflow as tf, rlnb
SCALE, OPTIONS = 1.0, {"w": [np.ones(3)]}
def outer(shift):
    return lambda x: x + shift
shifted = outer(0.0)
class Own(rlnb.DQN):
    factor = 1
    def td_target(self, batch):
        return shifted(batch.reward) * SCALE * self.factor * OPTIONS["w"][0][1] * self.own
def model(*_):
    return tf.keras.Sequential([tf.keras.layers.Dense(3, activation), tf.keras.layers.Dense(2)])
activation, env, settings, own, afterwards = "relu", "CartPole-v1", {}, 1, lambda agent: None
"""


def key_after(change=""):
    exec(f"{CELL}\n{change}", cell := {"__name__": "__main__"})
    agent = small_dqn(cell["env"], cell["Own"], **cell["settings"])
    agent.own = cell["own"]
    cell["afterwards"](agent)
    agent._run.loop.collector.take_up(agent._run.learner)
    program = agent._run.learner.program(compiled.train, agent._run.loop.collector)
    return lasting_key(program._fingerprint(None), agent.device)


@pytest.mark.parametrize(
    "change",
    [
        "SCALE = 1",
        "OPTIONS['w'][0][1] = 2",
        "shifted = outer(1.0)",
        "shifted = lambda x: x - 0.0",
        "Own.factor = 2",
        "Own.loss = lambda self, batch: 0",
        "own = 2",
        "settings = {'double': True}",
        "settings = {'activation': 'tanh'}",
        "settings = {'optimizer': rlnb.Adam(beta_1=0.5)}",
        "settings = {'device': 'cpu:1'}",
        "settings = {'model': model}",
        "settings = {'max_episode_steps': 9}",
        "env = 'Acrobot-v1'",
        "afterwards = lambda a: setattr(a.model.layers[1], 'activation', tf.keras.activations.elu)",
    ],
)
def test_the_key_changes_with_whatever_the_program_depends_on(change):
    assert key_after(change) != key_after()


def test_the_key_tells_models_and_tasks_apart_and_ignores_what_is_passed_in():
    assert key_after("settings = {'seed': 3, 'gamma': 0.5, 'log_every': 7}") == key_after()
    models = [f"settings = {{'model': model}}; activation = {x!r}" for x in ("elu", "elu", "tanh")]
    worlds = [f"env = rlnb.Gridworld({x!r})" for x in ("S.G", "SG.", "S..G")]  # cells are passed in
    for changes in models, worlds:
        first, same, other = map(key_after, changes)
        assert first == same != other
    for text, shortest in ("S.G", 2), ("SG.", 1):
        agent = rlnb.QLearning(rlnb.Gridworld(text), seed=0).learn(300, display=False)
        assert agent.history.episodes.length.min() == shortest


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(tf, "__version__", "9"),
        lambda patch: patch.setattr(cache, "releases", lambda: ["another"]),
        lambda patch: patch.setattr(machine_code, "_processor", lambda: "another"),
        lambda patch: patch.setattr(machine_code, "usable_cores", lambda: 99),
        lambda patch: patch.setattr(keras.config, "floatx", lambda: "float64"),
        lambda patch: patch.setenv("XLA_FLAGS", "--another"),
        lambda patch: patch.setenv("TF_NUM_INTRAOP_THREADS", "7"),
    ],
)
def test_the_key_changes_with_the_versions_the_processor_and_the_flags(change, monkeypatch):
    before = lasting_key(fingerprint(()), "CPU:0")
    change(monkeypatch)
    assert lasting_key(fingerprint(()), "CPU:0") != before


def test_machine_code_serves_only_the_same_graph_shapes_and_machine(folder, monkeypatch):
    def is_compiled_anew(library=b"a graph", size=2):
        runs = []
        machine_code.ensure(library, [tf.Variable([0.0] * size)], "CPU:0", lambda: runs.append(1))
        return bool(runs)

    monkeypatch.setattr(machine_code, "_compiled", set())
    assert is_compiled_anew()
    assert not is_compiled_anew()
    assert is_compiled_anew(library=b"another graph")
    assert is_compiled_anew(size=3)
    monkeypatch.setattr(machine_code, "_processor", lambda: "another")
    assert is_compiled_anew()


def test_an_edit_to_rlnbs_own_files_counts_as_another_release(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "backend/cache.py"))
    releases = []
    for source in "scale = 1", "scale = 1", "scale = 2":
        (tmp_path / "losses.py").write_text(source)
        releases.append(cache.releases.__wrapped__())
    assert releases[0] == releases[1] != releases[2]


def test_the_releases_are_those_installed():
    assert {rlnb.__version__, keras.__version__, np.__version__} < {*cache.releases()}


@pytest.mark.parametrize(
    "code",
    [
        "def f(): return float(open('scale.txt').read())",
        "import numpy as np\ndef f(): return np.loadtxt('scale.txt')",
        "from numpy import fromfile as g\ndef f(): return g('scale')",
        "from numpy import loadtxt as g\ndef f(): return g('scale')",
        "import numpy as np\ndef f(): return np.random.rand()",
        "from numpy.random import rand\ndef f(): return rand()",
        "import time\ndef f(): return time.time()",
        "from time import time as now\ndef f(): return now()",
        "def f():\n import scipy\n return scipy.pi",
        "from pathlib import Path\np = Path('x')\ndef f(): return p.read_text()",
        "def f(self): return getattr(self, 'scale')",
        "def f(self): return self.__dict__",
        "import numpy as np\ndef f(): return g(np)",
        "import os\ndef f(): return os.environ['SCALE']",
        "def f(self): return len(self.history.episodes)",
        "import functools, time\nf = functools.partial(lambda g: g(), time.time)",
    ],
)
def test_what_is_not_known_to_be_safe_is_a_doubt(code):
    exec(code, cell := {"__name__": "__main__"})
    assert any(fingerprint((cell["f"], OUTSIDE_THE_AGENT)).doubts.values())


def test_the_key_tells_partial_functions_apart():
    keys = [fingerprint(partial(asking._choose, x)).contents for x in (True, True, False)]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.quick_cases("DQN", "PPO", "QLearning")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_pasted_into_a_cell_has_one_key_and_no_doubt_in_its_maths(name):
    def signature():
        exec(rlnb.source(ALGORITHMS[name]), cell := {"__name__": "__main__"})
        env, settings = small_case(name)
        return cell[name](env, seed=0, **settings)._run.signature()

    first, second = signature(), signature()
    assert lasting_key(first, "CPU:0") == lasting_key(second, "CPU:0")
    doubted = {getattr(code, "co_name", "any") for code, doubts in first.doubts.items() if doubts}
    assert doubted <= {"plot_workers", "plot_throughput"}  # which are never traced


@pytest.mark.parametrize("name", [name for name in gym.registry if name.startswith("rlnb/")])
def test_a_built_in_task_leaves_no_doubt(name):
    assert not fingerprint(tensor_env_for(name)).doubtful


def test_a_patch_to_rlnb_neither_hits_nor_spoils_an_entry(folder, monkeypatch):
    def result():
        program = Program(lambda x: rlnb.maths.losses.huber(x), key=lambda: 0, device="CPU:0")
        return program(np.float32(3))

    def entries():
        return {path: path.stat().st_ino for path in folder.iterdir()}

    assert result() == 2.5
    before = entries()
    scale = [2.0]
    with monkeypatch.context() as patch:
        patch.setattr(rlnb.maths.losses, "huber", lambda error: scale[0] * error)
        assert result() == 6
    assert result() == 2.5
    assert before.items() <= entries().items()


def test_a_patch_to_what_rlnb_itself_calls_is_seen_with_all_that_it_reads(monkeypatch):
    def chosen():
        program = Program(rlnb.maths.actions.greedy, key=lambda: 0, device="CPU:0")
        return program(np.float32([[1, 2]]))[0]

    sign = [-1.0]
    assert chosen() == 1
    with monkeypatch.context() as patch:
        patch.setattr(rlnb.maths.actions, "masked", lambda values, mask: sign[0] * values)
        assert chosen() == 0
        sign[0] = 1.0
        assert chosen() == 1
    before = own_code()
    monkeypatch.setattr(compiled, "_MAX_STEPS_PER_CALL", 3)
    assert not own_code().agrees_with(before.digests)


def test_what_changed_during_tracing_is_not_kept(folder):
    calls = []

    def counted(x):
        calls.append(1)
        return x * len(calls)

    program = Program(counted, key=lambda: 0, device="CPU:0")
    assert program(np.float32(1)) == len(calls)
    assert program.provisional
    assert all(type(cache.read(path.stem)) is dict for path in folder.iterdir())  # machine code


# ---- The folder ----


@pytest.mark.posix
def test_it_is_private_and_never_beside_the_notebook(folder, tmp_path, monkeypatch):
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    cache.write("key", 1)
    folder.chmod(0o777)
    assert cache.read("key") is None
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for value, place in ("", ".cache/rlnb/programs"), ("here", "here/programs"), ("OFF", None):
        monkeypatch.setenv("RLNB_CACHE", value)
        assert cache.folder() == (place and tmp_path / place)


@pytest.mark.posix
def test_a_folder_of_another_users_is_not_read(folder, monkeypatch):
    cache.write("key", 1)
    assert cache.read("key") == 1
    monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    assert cache.read("key") is None


def test_an_entry_is_read_only_under_its_own_key(folder):
    cache.write("key", 1)
    (folder / "other.program").write_bytes((folder / "key.program").read_bytes())
    assert (cache.read("key"), cache.read("other")) == (1, None)


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 3500)
    for i, key in enumerate("abc"):
        cache.write(key, os.urandom(1000))
        os.utime(folder / f"{key}.program", (i, i))
    cache.read("a")
    cache.write("d", os.urandom(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d"]


def test_a_full_or_unwritable_disk_costs_only_the_entry(folder, monkeypatch):
    with full_disk():
        cache.write("key", 1)
    assert not list(folder.iterdir())
    (folder / "file").touch()
    monkeypatch.setenv("RLNB_CACHE", str(folder / "file"))
    cache.write("key", 1)
    assert cache.read("key") is None


@pytest.mark.thorough
@pytest.mark.posix
def test_thirty_writers_leave_whole_entries(folder):
    code = """
import multiprocessing
from rlnb.backend import cache
cache.LIMIT = 3000
def work(i):
    for k in range(20):
        cache.write(str(k % 5), bytes([i]) * 10**5)
        assert len(set(cache.read(str(k % 3)) or [0])) == 1
with multiprocessing.get_context("fork").Pool(30) as pool:
    pool.map(work, range(30), 1)"""
    assert run_python(code).stderr == ""
    assert {len(cache.read(path.stem)) for path in folder.iterdir()} == {10**5}


@pytest.mark.thorough
def test_warming_serves_a_lesson_and_is_done_once(folder, monkeypatch):
    warming.warm("02_*")
    entries = {path: path.stat().st_ino for path in folder.iterdir()}
    code = "import rlnb; rlnb.QLearning(rlnb.Bandit(), seed=5).learn(50, display=False)"
    assert run_python(code).returncode == 0
    monkeypatch.setattr(warming, "Worker", None)
    warming.warm("02_*")
    assert {path: path.stat().st_ino for path in folder.iterdir()} == entries


def test_a_class_made_by_calling_type_is_known_by_its_members():
    one, same, other = (
        fingerprint(type("Scaled", (rlnb.QLearning,), {"scale": scale})) for scale in (1, 1, 2)
    )
    assert one == same != other
    assert not any(one.doubts.values())


def test_every_member_of_an_agent_is_accounted_for_in_traced_code():
    """A new one that reads the run belongs in `OUTSIDE_THE_AGENT`, or its value would go stale."""
    in_the_fingerprint = """Settings presets whole_episodes group_size learns_offline
        actions_in_parts loop_class build act update appraise appraise_returns initial_state
        on_restart rollout_length step_view config steps observation_space action_space n_actions
        acts_by_search plays_both_seats model_is_dynamics
        note model own_attributes traced_facts not_state lends_variables loop"""
    no_use_in_a_trace = """learn step collect learn_from set set_env fork rewind best predict value
        clear_memory
        q_values action_probabilities return_quantiles evaluate watch plot plot_values save export
        close load start_run explain"""
    public = {name for name in dir(rlnb.Agent) if not name.startswith("_")}
    harmless = {*in_the_fingerprint.split(), *no_use_in_a_trace.split()}
    assert public - harmless - set(OUTSIDE_THE_AGENT) == set()
