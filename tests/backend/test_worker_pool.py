"""Most of these jobs need no TensorFlow, so their workers start in a moment."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest
from board_helpers import wait_until
from gymnasium.envs.registration import EnvSpec
from helpers import SMALL

import rlnb
from rlnb.adapters.copying import dumps
from rlnb.backend import leftovers, worker_pool
from rlnb.experiments.running import LocalProcesses


@pytest.fixture(autouse=True)
def _memory_is_ample(monkeypatch):
    """No worker is kept where memory is short, as it may be on the machine that runs the tests."""
    total = psutil.virtual_memory().total
    memory = SimpleNamespace(available=total, total=total)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)


def call(code="", answer="None"):
    """A call with one job. Returns its worker's id, and the value of `answer` after the `code`."""
    job = f"exec({code!r}) or (__import__('os').getpid(), {answer})"
    with LocalProcesses() as pool:
        return pool.submit(eval, job, {}).result()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write(path, text):
    """With a time of its own, as Python knows a module's source by its size and its second."""
    then = path.stat().st_mtime if path.exists() else time.time() - 100
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (then + 2, then + 2))


def test_one_worker_serves_twenty_calls_until_it_is_ended():
    threads = threading.active_count()
    (pid,) = {call()[0] for _ in range(20)}
    wait_until(lambda: threading.active_count() <= threads + 1)  # its timer
    rlnb.end_idle_workers()
    assert is_gone(pid)
    wait_until(lambda: threading.active_count() <= threads)


def test_a_users_module_starts_anew_in_each_call(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    use = "import my_tasks.pay as pay; pay.log.append(1)", "pay.PRIZE, pay.log"
    write(tmp_path / "my_tasks/pay.py", "PRIZE = 1; log = []")
    pid, *found = call(*use)
    assert found == [1, [1]]
    assert call(*use) == (pid, 1, [1])
    write(tmp_path / "my_tasks/pay.py", "PRIZE = 2; log = []")
    assert call(*use) == (pid, 2, [1])


@pytest.mark.thorough
def test_a_cells_class_keeps_nothing_of_its_earlier_self():
    class Base:
        def pay(self):
            return 1

    class Task(Base):
        def pay(self):
            return 2

    def pay():  # rlnb's caches keep the class alive in the worker, as they do an agent's
        code = f"import pickle, rlnb.backend.code as c; x = pickle.loads({dumps(Task)!r})()"
        return call(f"{code}; c.attributes_of(x)", "x.pay()")

    pid, first = pay()
    del Task.pay
    assert (first, pay()) == (2, (pid, 1))


@pytest.mark.thorough
def test_ids_and_global_generators_are_as_in_a_new_worker():
    code = """import gymnasium as gym, random, numpy as np
gym.register("Mine-v0", "mine:Mine")
gym.spec("CartPole-v1").max_episode_steps = 5
gym.spec("FrozenLake-v1").kwargs["map_name"] = "8x8"
random.seed(0); np.random.seed(0)"""
    pid, _ = call(code)
    imports = code.partition("\n")[0]
    specs = "'Mine-v0' in gym.registry, gym.spec('CartPole-v1'), gym.spec('FrozenLake-v1')"
    assert call(imports, specs) == (pid, False, gym.spec("CartPole-v1"), gym.spec("FrozenLake-v1"))
    call(code)
    _, python, numpy = call(imports, "random.random(), np.random.rand()")
    assert python != random.Random(0).random()
    assert numpy != np.random.RandomState(0).rand()


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An installed package, which registers an id and sets a variable when it is imported."""
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    code = "import gymnasium, os; gymnasium.register('Theirs-v0', 'x:X'); os.environ['X'] = '1'"
    write(path := tmp_path / "site-packages/theirs.py", f"{code}; _made = 0; PRIZE = 1")
    return path


@pytest.mark.thorough
def test_a_library_stays_loaded_until_it_is_edited(library):
    use = "import theirs, gymnasium as gym", "'Theirs-v0' in gym.registry, theirs.PRIZE"
    pid, *_ = call(*use)
    assert call(*use) == (pid, True, 1)
    write(library, library.read_text().replace("PRIZE = 1", "PRIZE = 2"))
    assert call(*use)[1:] == (True, 2)
    assert is_gone(pid)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param("import gymnasium as gym; gym.Env.reset = lambda self: 0", id="method"),
        "import gymnasium as gym; gym.Wrapper.__init__ = print",
        "import gymnasium as gym; gym.Env.metadata['render_fps'] = 1",
        "import gymnasium.envs.toy_text.frozen_lake as lake; lake.MAPS['4x4'] = ['SG']",
        "import rlnb.backend.cache as cache; cache.LIMIT = 1",
        "import theirs; theirs._made += 1",
        "import builtins; builtins.prize = 2",
        "import os; os.environ['PRIZE'] = '2'; import theirs",
        "import sys; sys.path.append('elsewhere'); import theirs",
        "import numpy as np; np.seterr(all='raise')",
        "import warnings; warnings.simplefilter('error')",
        "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()",
        "import rlnb.backend.leftovers as x; x._MOST_BYTES = 1",
        "import theirs, os; os.utime(theirs.__file__)",
    ],
)
@pytest.mark.quick_cases("method")
def test_a_worker_ends_if_a_call_leaves_what_cannot_be_undone(code, library):
    pid, _ = call(code)
    wait_until(lambda: is_gone(pid))


@pytest.mark.thorough
def test_a_worker_is_started_as_the_kernel_now_is(tmp_path, monkeypatch):
    def look():
        return call("import os, sys", "os.getcwd(), os.getenv('PRIZE'), sys.path[0]")

    pids = [look()[0]]
    monkeypatch.chdir(tmp_path)
    pids.append((found := look())[0])
    assert found[1] == str(tmp_path.resolve())
    assert look() == found
    monkeypatch.setenv("PRIZE", "2")
    pids.append((found := look())[0])
    assert found[2] == "2"
    monkeypatch.syspath_prepend(tmp_path)
    pids.append((found := look())[0])
    assert found[3] == str(tmp_path)

    monkeypatch.setattr(worker_pool, "DATA", tmp_path)  # rlnb's own files
    write(tmp_path / "presets.toml", "")
    pids.append(look()[0])
    write(tmp_path / "presets.toml", "")
    pids.append(look()[0])
    assert [is_gone(pid) for pid in pids] == [True] * 5 + [False]


@pytest.mark.thorough
def test_a_worker_that_died_or_raised_is_replaced():
    first, _ = call()
    wait_until(lambda: psutil.Process(first).cwd() != os.getcwd())  # it has tidied up
    psutil.Process(first).kill()
    second, _ = call()
    with pytest.raises(ChildProcessError, match="ZeroDivisionError"):
        call("1 / 0")
    assert is_gone(second)
    assert len({first, second, call()[0]}) == 3


@pytest.mark.thorough
def test_a_worker_that_is_stuck_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(worker_pool, "_SECONDS_TO_TIDY", 0.1)
    imports = "import time; from rlnb.backend.leftovers import end_of_call"
    pid, _ = call(f"{imports}; end_of_call.callback(time.sleep, 99)")
    assert call()[0] != pid
    assert is_gone(pid)


@pytest.mark.thorough
def test_an_interrupt_ends_the_worker_that_is_at_work(tmp_path):
    pid, _ = call()
    job = f"import time; open({str(tmp_path / 'begun')!r}, 'w').close(); time.sleep(99)"
    with pytest.raises(KeyboardInterrupt), LocalProcesses() as pool:  # noqa: PT012
        pool.submit(exec, job, {})
        wait_until((tmp_path / "begun").exists)
        raise KeyboardInterrupt
    assert is_gone(pid)
    assert call(answer="1 + 1")[1] == 2


@pytest.mark.thorough
def test_calls_at_once_have_their_own_workers_and_no_more_are_kept_than_cores(
    tmp_path, monkeypatch
):
    def meet(name):
        return call(f"""import os, time
os.mkdir({str(tmp_path / name)!r})
while len(os.listdir({str(tmp_path)!r})) < 2: time.sleep(0.01)""")[0]

    monkeypatch.setenv("RLNB_CORES", "1")
    kept, _ = call()
    with ThreadPoolExecutor(2) as threads:
        pids = set(threads.map(meet, "ab"))
    assert kept in pids
    assert sorted(map(is_gone, pids)) == [False, True]


@pytest.mark.thorough
def test_a_worker_ends_when_it_has_been_idle_or_memory_is_short(monkeypatch):
    pid, _ = call()
    worker_pool.free_memory(1)
    assert not is_gone(pid)
    worker_pool.free_memory(1e18)
    assert is_gone(pid)

    monkeypatch.setattr(worker_pool, "IDLE_SECONDS", 0.5)
    pid, _ = call()
    wait_until(lambda: is_gone(pid))

    monkeypatch.setattr(worker_pool, "IDLE_SECONDS", 300)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1, total=10))
    assert is_gone(call()[0])


def test_a_worker_that_holds_much_of_a_gpu_is_a_burden(monkeypatch):
    config = rlnb.backend.frameworks.tf.config
    monkeypatch.setattr(config, "list_logical_devices", lambda _: [SimpleNamespace(name="GPU:0")])
    for peak, is_too_much in (1e6, False), (1e9, True):
        monkeypatch.setattr(config.experimental, "get_memory_info", lambda _, x=peak: {"peak": x})
        assert ("its memory on a GPU" in leftovers._burdens()) == is_too_much


SCRIPT = """
import os, sys
from rlnb.backend import worker_pool
worker = worker_pool.take({}, False)
worker.begin("os")
worker_pool.keep([worker])
if not (child := os.fork()):
    sys.exit()  # a fork leaves its parent's workers alone
os.waitpid(child, 0)
again = worker_pool.take({}, False)
assert again is worker and again.begin("os")
worker_pool.keep([worker])
print(worker.process.pid, flush=True)
input()
"""


@pytest.mark.thorough
@pytest.mark.posix
@pytest.mark.parametrize("is_killed", [False, True])
def test_no_idle_worker_outlives_the_kernel(is_killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], **pipes) as kernel:
        pid = int(kernel.stdout.readline())
        if is_killed:
            kernel.kill()
        kernel.communicate(b"\n", timeout=60)
    assert kernel.returncode == (-signal.SIGKILL if is_killed else 0)
    wait_until(lambda: is_gone(pid))


TASK = """
import gymnasium as gym
class Paid(gym.Wrapper):
    metadata = {"render_modes": []}  # Gymnasium 1.2 reads it from the class
    def __init__(self):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=20))
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, PRIZE * reward, *rest
PRIZE = 1
"""


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Too few seeds")
def test_a_sweep_in_a_kept_worker_is_that_of_a_new_one(tmp_path, monkeypatch):
    def sweep(scale, after=lambda: None):
        class Own(rlnb.DQN):  # as in a cell that is edited and run again
            def loss(self, batch):
                return super().loss(batch._replace(reward=scale * batch.reward))

            def close(self):
                super().close()
                after()

        options = SMALL | {"eval_episodes": 2, "display": False}
        (run,) = rlnb.sweep(Own, "Paid-v0", seeds=1, steps=100, **options).records
        assert run.status == "done"
        return repr((run.reward, run.curves))

    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "paid_task.py", TASK)
    monkeypatch.setitem(gym.registry, "Paid-v0", EnvSpec("Paid-v0", "paid_task:Paid"))
    first = sweep(1)
    (worker,) = worker_pool._idle
    other_class = sweep(2)
    write(tmp_path / "paid_task.py", TASK.replace("PRIZE = 1", "PRIZE = 3"))
    other_task = sweep(2)
    assert len({first, other_class, other_task}) == 3
    assert list(worker_pool._idle) == [worker]

    assert sweep(2, after=lambda: __import__("keras").config.set_epsilon(0.1)) == other_task
    wait_until(lambda: is_gone(worker.process.pid))
    assert sweep(2) == other_task
