"""Copies of a task that other processes step give what they would have given in this one."""

import contextlib
import functools
import gc
import logging
import os
import signal
import sys
import threading
import time
import types
import warnings

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from optree import tree_leaves

import rlnb
from rlnb.adapters import lending
from rlnb.adapters.contract import Checked
from rlnb.adapters.gym_adapter import GymEnvs
from rlnb.adapters.lending import Lenders, shares_of
from rlnb.adapters.loan import Loan
from rlnb.adapters.spread_envs import LendingEnvs
from rlnb.adapters.tap import Tap
from rlnb.backend.cores import one_of_many
from rlnb.backend.frameworks import keras, tf
from rlnb.envs.actions import Actions
from tests.helpers import assert_identical, run_python, small_dqn, train

N = 4
LATE = 20  # a step that comes after a loan's trial
SEEN = {"ends": 0}
TOTAL = 0


class Walk(gym.Env):
    """Episodes of different lengths, with a mask, a cost and a measure. `late` is a hook."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = spaces.Discrete(2)
    count = 0

    def __init__(self, late=None, pay=1.0):
        self.late, self.pay, self.age = late, pay, 0
        self.state = np.zeros(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = self.np_random.normal(size=4)
        return self.state.astype(np.float32), {"action_mask": [True, True], "cost": 0.0}

    def step(self, action):
        self.age += 1
        self.state[:2] += action - 0.5 + self.np_random.normal(size=2)
        extra = self.late(self) if self.late and self.age >= LATE else None
        info = {"action_mask": [True, self.age % 5 > 0], "cost": abs(self.state[0])}
        info["measures"] = {"age": self.age % 2}
        ends = bool(self.np_random.random() < 0.15)
        reward = self.pay * self.state[0] + (extra or 0)
        return self.state.astype(np.float32), reward, ends, False, info


class Viewed(Walk):
    """Reads its state through a view, which must stay one."""

    def __init__(self):
        super().__init__(lambda env: env.back.sum())
        self.back = self.state[1::-1]


@pytest.fixture(scope="module", autouse=True)
def lenders():
    """Keeps the hosts alive from test to test."""
    with contextlib.closing(Lenders()) as lenders:
        yield lenders
    gc.collect()  # the agents, which keep them alive too


@pytest.fixture
def away(monkeypatch):
    """Has an entry for each request that hosts have answered."""
    answered, do = [], Loan.do

    def counted(loan, request):
        results = do(loan, request)
        answered.extend([] if loan.fault else [request.method])
        return results

    monkeypatch.setattr(Loan, "do", counted)
    return answered


def batch_of(make, lenders=None, workers=1, **keywords):
    envs = [Checked(make()) for _ in range(N)]
    actions = Actions(envs[0].action_space)
    if lenders is None:
        return GymEnvs(envs, actions, **keywords)
    batch = LendingEnvs(envs, actions, **keywords)
    lender = lenders.of(batch)
    lender.take_up(workers, "It", "")
    batch.lend_through(lender)
    return batch


def played(batch, steps=2 * LATE, at=lambda step: None):
    """The bytes of all that some steps give."""
    rows, chance = [batch.reset(3)], np.random.default_rng(0)
    space = batch._action_space
    for step in range(steps):
        at(step)
        rows.append(batch.step(chance.integers(2, size=(N, *space.shape))))
    return [x.tobytes() for x in tree_leaves(rows)]


def test_shares_are_even_and_the_first_is_never_the_smaller():
    assert shares_of(8, 2) == [range(4), range(4, 8)]
    assert [len(x) for x in shares_of(7, 3)] == [3, 2, 2]


@pytest.mark.quick_cases("plain")
@pytest.mark.parametrize(
    "make",
    [
        Viewed,
        lambda: gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Walk())),
        lambda: gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(Walk(), 3)),
        lambda: gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=15)),
        lambda: gym.make("FrozenLake-v1"),
    ],
    ids=["plain", "statistics", "stack", "box", "id"],
)
def test_lent_environments_play_as_they_would_at_home(make, lenders, away):
    with contextlib.closing(batch_of(make, lenders)) as batch:
        inner = [env.unwrapped for env in batch._envs]
        results = played(batch, at=lambda step: step == 25 and batch.recall())
    assert results == played(batch_of(make))
    assert away.count("step") == 2 * LATE - 8  # all but the trial
    assert [env.unwrapped for env in batch._envs] == inner


def test_those_still_playing_are_shared_out_again_as_episodes_end(lenders, away, monkeypatch):
    def play(*how):
        limits = iter([11, 12, 30, 35])
        tap = Tap(one_episode=True)

        def make():
            return gym.make("Pendulum-v1", max_episode_steps=next(limits))

        with contextlib.closing(batch_of(make, *how, tap=tap, independent=True)) as batch:
            return played(batch, 35, at=lambda _: lent.append(getattr(batch, "_lent", None)))

    monkeypatch.setattr("rlnb.adapters.spread_envs._REVIEW_SECONDS", 0)
    lent = []
    assert play(lenders) == play()
    assert [lent[step] and lent[step].loan._lent for step in (10, 20, 33)] == [{2, 3}, {3}, None]


def _in_a_dict(env):
    SEEN["ends"] += 1
    return SEEN["ends"]


def _in_a_global(env):
    global TOTAL
    TOTAL += 1
    return TOTAL


def _on_the_class(env):
    Walk.count += 1
    return Walk.count


def _only_the_first(env):
    """It is the copy at home that changes what the others read."""
    SEEN["ends"] += env.np_random_seed == 3
    return SEEN["ends"]


def _in_a_closure():
    log = []
    return lambda env: log.append(env.age) or len(log)


def _in_a_shared_object():
    return functools.partial(lambda rng, env: rng.random(), np.random.default_rng(0))


def _in_a_shared_array():
    def add(totals, env):
        totals += 1
        return totals[0]

    return functools.partial(add, np.zeros(3))


SHARING = {
    "dict": (lambda: _in_a_dict, "does not hold alone"),
    "global": (lambda: _in_a_global, "does not hold alone"),
    "class": (lambda: _on_the_class, "does not hold alone"),
    "first": (lambda: _only_the_first, "does not hold alone"),
    "closure": (_in_a_closure, "does not hold alone"),
    "object": (_in_a_shared_object, "does not hold alone"),
    "array": (_in_a_shared_array, "does not hold alone"),
    "numpy": (lambda: lambda env: np.random.rand(), "global generator"),  # noqa: NPY002
    "tensorflow": (lambda: lambda env: float(tf.constant(1.0)), "uses tensorflow"),
}


@pytest.mark.parametrize("case", SHARING)
def test_a_task_comes_home_at_the_step_at_which_it_reaches_outside_itself(case, lenders, away):
    hook, reason = SHARING[case]

    def play(*how):
        global TOTAL
        TOTAL = SEEN["ends"] = Walk.count = 0
        np.random.seed(0)  # noqa: NPY002
        with contextlib.closing(batch_of(functools.partial(Walk, hook()), *how)) as batch:
            return played(batch), TOTAL, SEEN["ends"], Walk.count

    with pytest.warns(UserWarning, match=f"It is stepped in this process, because .*{reason}"):
        results = play(lenders)
    assert results == play()
    assert away.count("step") == LATE - 1 - 8


@pytest.mark.filterwarnings("ignore:env_workers is")
def test_a_list_that_the_user_holds_for_each_copy_is_filled(lenders):
    logs = []

    def make():
        logs.append([])
        env = Walk(lambda env: env.log.append(env.age))
        env.log = logs[-1]
        return env

    with contextlib.closing(batch_of(make, lenders)) as batch:
        played(batch)
    assert logs == [list(range(LATE, 2 * LATE + 1))] * N


@pytest.mark.filterwarnings("ignore:env_workers is")
def test_files_and_logs_are_written_once_and_in_order(lenders, tmp_path, caplog):
    def write(env):
        with open(path, "a") as file:
            file.write(f"{env.np_random_seed} ")

    path = str(tmp_path / "log")
    for hook in write, lambda env: logging.getLogger("task").warning("%s", env.np_random_seed):
        with contextlib.closing(batch_of(functools.partial(Walk, hook), lenders)) as batch:
            played(batch, LATE + 1)
    assert (tmp_path / "log").read_text().split() == caplog.messages == [*"34563456"]


def test_prints_and_warnings_come_out_here_in_order(lenders, away, capsys):
    def tell(env):
        print(env.np_random_seed)
        if env.np_random_seed == 6:
            warnings.warn("from the last", stacklevel=1)

    batch = batch_of(functools.partial(Walk, tell), lenders)
    with contextlib.closing(batch), pytest.warns(UserWarning, match="from the last"):
        played(batch, LATE + 1)
    assert capsys.readouterr().out.split() == [*"34563456"]
    assert away.count("step") == LATE + 1 - 8


@pytest.mark.parametrize("seed", [3, 6])
def test_an_error_is_raised_here_as_itself(seed, lenders):
    def fail(env):
        if env.np_random_seed == seed:
            raise KeyError("no such level")

    with contextlib.closing(batch_of(functools.partial(Walk, fail), lenders)) as batch:
        with pytest.raises(KeyError, match="no such level") as raised:
            played(batch)
        assert raised.traceback[-1].name == "fail"
        ages = [env.unwrapped.age for env in batch._envs]
    assert ages == [LATE if i <= seed - 3 else LATE - 1 for i in range(N)]


class Forgetful:
    def __getstate__(self):
        return {}


@pytest.mark.parametrize(
    ("held", "reason"),
    [
        (threading.Lock, "cannot be pickled"),
        (lambda: sys.__stderr__, "lives in this process"),
        (lambda: {1, 2}.copy(), "a set"),
        (Forgetful, "decides for itself"),
        (lambda: np.zeros(2_000_000), "too large"),
        (lambda: keras.layers.Dense(1), "a Dense"),
    ],
    ids=["lock", "file", "set", "getstate", "large", "model"],
)
def test_a_task_that_cannot_be_sent_whole_stays(held, reason, lenders, away):
    def make():
        env = Walk()
        env.held = held()
        return env

    with pytest.warns(UserWarning, match=reason):
        assert played(batch_of(make, lenders)) == played(batch_of(Walk))
    assert not away


def test_a_task_that_plays_differently_there_stays(lenders, away):
    def make():
        return gym.wrappers.TransformReward(Walk(), lambda reward: os.getpid())

    with pytest.warns(UserWarning, match="not give the same results"):
        assert played(batch_of(make, lenders)) == played(batch_of(make))
    assert not away


@pytest.mark.thorough
def test_a_simulator_that_pickle_would_lose_stays(lenders, away):
    pytest.importorskip("Box2D")
    make = functools.partial(gym.make, "LunarLander-v3")
    with pytest.warns(UserWarning, match="stepped in this process"):
        assert played(batch_of(make, lenders)) == played(batch_of(make))
    assert not away


def test_a_users_module_goes_as_it_is_now(lenders, away, monkeypatch, tmp_path):
    module = types.ModuleType("my_levels")
    module.__file__, module.level = str(tmp_path / "my_levels.py"), 7
    monkeypatch.setitem(sys.modules, "my_levels", module)
    make = functools.partial(Walk, lambda env: module.level)
    with contextlib.closing(batch_of(make, lenders)) as batch:
        assert played(batch) == played(batch_of(make))
    assert away.count("step") == 2 * LATE - 8


@pytest.mark.thorough
def test_a_killed_host_changes_no_result(lenders):
    def kill(step):
        if step == LATE:
            batch._lent.loan._shares[0].host.process.kill()

    batch = batch_of(Walk, lenders, workers=2)
    with contextlib.closing(batch), pytest.warns(UserWarning, match="killed or crashed"):
        assert played(batch, at=kill) == played(batch_of(Walk))


@pytest.mark.posix
@pytest.mark.thorough
def test_an_interrupt_gets_out_of_a_host_that_hangs(lenders):
    home = os.getpid()
    make = functools.partial(Walk, lambda env: os.getpid() != home and time.sleep(600))

    def interrupt(step):
        if step == LATE - 1:
            hosts.append(batch._lent.loan._shares[0].host)
            threading.Timer(0.5, os.kill, [home, signal.SIGINT]).start()

    hosts = []
    with contextlib.closing(batch_of(make, lenders)) as batch:
        with pytest.raises(KeyboardInterrupt):
            played(batch, at=interrupt)
        assert hosts[0].process.poll() is not None
        assert played(batch, 3) is not None


def test_the_count_of_hosts_follows_the_cost_of_a_step_and_the_cores(monkeypatch):
    def wanted(seconds, cores=4, steps=1000):
        monkeypatch.setattr("rlnb.backend.cores._own_cores", lambda: cores)
        lender = lending.Lender(None)
        lender.take_up(None, "It", "")
        for _ in range(steps):
            lender.stepped(8 * seconds, at_home=8)
        return lender.hosts_wanted(8)

    monkeypatch.delenv("RLNB_CORES", raising=False)
    assert [wanted(2e-3, cores) for cores in (1, 2, 4, 64)] == [0, 1, 3, 7]
    assert wanted(5e-5) == 0
    assert wanted(2e-3, steps=5) == 0  # a short run starts no process
    with one_of_many():
        assert wanted(2e-3) == 0
    monkeypatch.setenv("RLNB_CORES", "2")
    assert wanted(2e-3) == 1


# ---- With an agent ----


def scaled():
    return gym.wrappers.NormalizeObservation(Walk())


def pair(**settings):
    return [small_dqn(scaled(), n_envs=N, env_workers=k, **settings) for k in (0, 1)]


@pytest.mark.thorough
def test_an_agent_trains_and_scores_the_same_through_changes_forks_and_files(away, tmp_path):
    def story(agent):
        env = agent._run.task.given.unwrapped
        train(agent, 400)
        agent.set(env__pay=2.0)
        train(agent, 400, callback=lambda _: setattr(env, "unused", agent.steps))
        scores = agent.evaluate(20, deterministic=False, record=True)
        agent.step()
        agent.save(tmp_path / "agent.rlnb")
        loaded = rlnb.load(tmp_path / "agent.rlnb", env=scaled())
        others = [agent.fork(), loaded]
        agent.set_env(lambda: gym.wrappers.NormalizeObservation(Walk(pay=3.0)))
        return [train(x, 200) for x in (agent, *others)], scores

    settings = {"track": {"cost": "sum"}, "callback_every": 160, "eval_every": 320}
    (here, ours), (there, theirs) = map(story, pair(**settings))
    assert away.count("step") > 300
    for a, b in zip(here, there, strict=True):
        assert_identical(a, b)
        assert a.history.evaluations.equals(b.history.evaluations)
    assert ours.steps.equals(theirs.steps)
    assert ours.means == theirs.means


@pytest.mark.thorough
@pytest.mark.filterwarnings("error:This run cannot be replayed")
def test_a_run_rewinds_to_a_snapshot_that_was_taken_during_a_loan(away, monkeypatch):
    def is_due(timeline):
        return len(away) >= 20 * len(timeline.moments)

    monkeypatch.setattr("rlnb.training.timeline.Timeline.is_due", is_due)
    here, there = pair(weights_every=80)
    train(there, 400)
    assert away.count("step") > 80
    assert 0 < there._run.timeline.moments[1].step < 320
    assert_identical(train(there.rewind(320), 80), train(here, 400))


@pytest.mark.thorough
def test_hosts_end_with_the_last_agent_or_the_kernel():
    code = """
        import gc, os, threading, time, gymnasium as gym, psutil, rlnb
        from helpers import small_dqn, train

        class Slow(gym.Wrapper):  # as in a cell
            def step(self, action):
                time.sleep(0.002)
                return self.env.step(action)

        def trained():
            agent = small_dqn(lambda: Slow(gym.make("CartPole-v1")), n_envs=4)
            return train(agent, 400)

        def left():
            threads = [x for x in threading.enumerate() if x.name == "rlnb host"]
            return psutil.Process().children() + threads

        rlnb.backend.cores._own_cores = lambda: 2
        first, second = trained(), trained()
        assert len(psutil.Process().children()) == 1
        first.close()
        assert left()
        del second
        gc.collect()
        assert not left()
        third = trained()
        print(psutil.Process().children()[0].pid, flush=True)
        os._exit(0)
    """
    result = run_python(code, env=os.environ | {"RLNB_CORES": ""})
    assert result.stdout, result.stderr
    with contextlib.suppress(psutil.NoSuchProcess):
        host = psutil.Process(int(result.stdout))
        for _ in range(100):
            if host.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        assert host.status() == psutil.STATUS_ZOMBIE


def test_evaluation_does_not_step_an_episode_that_has_ended():
    made = []
    agent = small_dqn(lambda: made.append(Walk()) or made[-1])
    agent.evaluate(1)
    before = sum(env.age for env in made)
    lengths = agent.evaluate(16).lengths
    assert len(set(lengths)) > 1
    assert sum(env.age for env in made) - before == lengths.sum()
