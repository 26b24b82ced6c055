"""A task's identity follows its code and its parameters, and never its episode."""

import copy
import dataclasses
import gc
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv
from helpers import Counting
from own_tasks import Shop
from paying_tasks import Pay, TensorPay, learner
from scipy import sparse

import rlnb
from rlnb.adapters.identify import identify, play_at_random
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf
from rlnb.envs.registry import OWN
from rlnb.records.task_identity import TaskIdentity


def differences(one, other):
    return identify(Task(one)).differences(identify(Task(other)))


@dataclasses.dataclass
class Rules:
    level: int = 1


class Link:
    __slots__ = "following", "value"

    def __init__(self, value, following=None):
        self.value, self.following = value, following


def with_cell(array, value):
    array[-1, -1] = value
    return array


HOLDERS = {
    "dataclass": Rules,
    "slots": lambda x: Link(0, Link(0, Link(0, Link(x)))),
    "large array": lambda x: with_cell(np.zeros((128, 128)), x),
    "frame": lambda x: pd.DataFrame({"name": ["a", "b"], "price": [x, 0]}, index=[7, 7]),
    "frame of text": lambda x: pd.DataFrame({"name": ["a", str(x)]}),
    "set": lambda x: {"a", "b", x},
    "nested": lambda x: {1: [{"deep": ({"er": x},)}]},
    "sparse": lambda x: sparse.csr_matrix(with_cell(np.zeros((3, 3)), x)),
    "polynomial": lambda x: np.poly1d([x, 1]),
    "closure": lambda x: lambda: x,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_parameter_counts_wherever_it_is_kept(holder):
    one, same, other = (Pay(kept=HOLDERS[holder](x)) for x in (1, 1, 2))
    assert not differences(one, same)
    assert not differences(one, lambda: Pay(kept=HOLDERS[holder](1)))
    assert differences(one, other)[0].startswith("Pay.kept")


def test_code_wrappers_and_the_time_limit_count():
    def paying(bonus):
        class Own(Pay):
            def rarely(self):
                return bonus

        return Own()

    assert not differences(paying(1), paying(1))
    assert differences(paying(1), paying(2)) == ["Own.rarely.bonus is 1 in one and 2 in the other"]
    assert differences(Pay(), wrappers.ClipReward(Pay(), 0, 5))
    assert differences(wrappers.ClipReward(Pay(), 0, 4), wrappers.ClipReward(Pay(), 0, 5))
    assert differences("CartPole-v1", gym.make("CartPole-v1", max_episode_steps=9))
    assert differences(TensorPay(1.0), TensorPay(2.0))
    assert differences(SyncVectorEnv([Pay, Pay]), SyncVectorEnv([Pay, lambda: Pay(2)]))


def test_what_only_the_rewards_show_counts(tmp_path):
    class FromAFile(Pay):
        def pay(self, action):
            return float((tmp_path / "pay").read_text())

    found = []
    for text in "1", "2":
        (tmp_path / "pay").write_text(text)
        found.append(identify(Task(FromAFile)))
    assert found[0].differences(found[1]) == ["the same actions earn other rewards"]


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "rlnb/Gridworld-v0"])
def test_a_task_is_the_same_however_it_is_given(name):
    played = gym.make(name, render_mode="rgb_array")
    play_at_random(played)
    played.render()
    assert not differences(name, played)
    assert not differences(name, lambda: wrappers.RecordEpisodeStatistics(gym.make(name)))
    if name not in OWN:
        assert not differences(name, gym.make_vec(name, 2, "sync"))


def test_counters_statistics_and_generators_are_no_part_of_it():
    fresh, used = (wrappers.NormalizeObservation(Counting()) for _ in range(2))
    fresh.unwrapped.chance, used.unwrapped.chance = map(np.random.default_rng, (1, 2))
    play_at_random(used)
    total = used.unwrapped.total
    assert not differences(fresh, used)
    assert used.unwrapped.total == total  # only a copy was played


def test_state_that_seldom_changes_is_known_from_training_and_from_evaluating():
    results = []

    class Seldom(Pay):
        def pay(self, action):
            self.count += 1
            self.milestones += self.count == 90
            if self.count == 40:
                results.append(action)
            return 1.0

    long, short = (learner(Seldom(count=0, milestones=0), steps=n) for n in (100, 2))
    assert not long.evaluate().task.differences(short.evaluate().task)
    first, second = (short.evaluate(50, env=Seldom(count=0, milestones=0)) for _ in range(2))
    assert not first.task.differences(second.task)


def test_what_cannot_be_copied_or_is_very_deep_is_still_read():
    assert not differences(Pay(lock=threading.Lock()), Pay(lock=threading.Lock()))
    assert differences(Pay(1, lock=threading.Lock()), Pay(2, lock=threading.Lock()))

    def chained(last):
        link = Link(last)
        for _ in range(3000):
            link = Link(0, link)
        return lambda: Pay(chain=link)

    assert differences(chained(1), chained(2))


def test_text_is_stored_only_as_a_digest():
    assert "hunter2" not in json.dumps(identify(Task(Pay(password="hunter2"))).to_data())


@pytest.mark.thorough
def test_it_is_the_same_in_another_process():
    code = """
import json, rlnb
from paying_tasks import Pay
from rlnb.adapters.identify import identify
from rlnb.adapters.task import Task
envs = Pay(3, words={"a", "b", "c", "d"}), "FrozenLake-v1", rlnb.Gridworld("S.G")
print(json.dumps([identify(Task(env)).to_data() for env in envs]))
"""
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.getenv("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables)
    envs = Pay(3, words={"a", "b", "c", "d"}), "FrozenLake-v1", rlnb.Gridworld("S.G")
    here = [identify(Task(env)) for env in envs]
    assert [*map(TaskIdentity.from_data, json.loads(printed))] == here


def test_a_stored_identity_still_matches_its_task():
    header = json.loads((Path(__file__).parents[1] / "fixtures/sweep_v3/sweep.json").read_text())
    stored = TaskIdentity.from_data(header["tasks"]["training"])
    here = identify(Task(Shop))
    assert not here.differences(stored)
    assert here.rewards == stored.rewards


def test_playing_tells_what_steps_change_from_what_resets_do():
    env = Counting(100)
    names = "count", "total", "length"
    movement = play_at_random(env, lambda: {name: vars(env).get(name) for name in names})
    assert movement.in_steps == {"count", "total"}
    assert movement.in_resets == {"count"}
    assert np.ravel(movement.rewards).tolist() == [*range(1, 9)] * 2


def test_after_an_upgrade_the_parameters_still_count():
    here = identify(Task(Pay(1)))
    parts = {k: f"#other{x}" if "+" in x else x for k, x in here.parts.items()}
    parts["Pay.action_space._no_longer_there"] = "1"
    assert dataclasses.replace(here, parts=parts).differences(here)
    before = dataclasses.replace(here, parts=parts, python="2.7", releases="earlier")
    assert not before.differences(here)
    assert before.differences(identify(Task(Pay(2))))


def test_a_copy_of_a_compiled_task_is_its_own_and_leaves_tensorflow_whole():
    env = gym.make("rlnb/Gridworld-v0")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert [twin.step(1)[0] for _ in range(2)] == [env.step(1)[0] for _ in range(2)]
    twin.unwrapped.tensor_env.step_reward = -7.5
    twin.reset(seed=0), env.reset(seed=0)
    assert [twin.step(0)[1], env.step(0)[1]] == pytest.approx([-7.5, -0.04])
    del twin
    gc.collect()  # a copy of TensorFlow's context would take the real one's caches with it
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(x)
    assert tape.gradient(total, x).numpy().tolist() == [1, 1]
