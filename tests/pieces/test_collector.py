"""The collector of experience, with no agent."""

import gc
import signal

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Anything, Counting, TensorCounting
from optree import tree_leaves
from own_tasks import Dials, Game, Thermostat

import rlnb
from rlnb import maths
from rlnb.backend.frameworks import keras


def memory_for(collector):
    return rlnb.ReplayMemory(
        collector.observation_space,
        collector.action_space,
        1000,
        n_envs=collector.n_envs,
        action_masks=collector.has_masks,
    )


def first(observation):
    return np.zeros(len(observation), int)


def same(a, b):
    return all(np.array_equal(x, y) for x, y in zip(tree_leaves(a), tree_leaves(b), strict=True))


def vector(mode, truncate):
    return SyncVectorEnv([lambda: Counting(3, truncate)] * 2, autoreset_mode=mode)


SOURCES = {
    "object": lambda truncate: Counting(3, truncate),
    "function": lambda truncate: lambda: Counting(3, truncate),
    "tensors": lambda truncate: TensorCounting(100 if truncate else 3),
    **{mode.name: lambda truncate, mode=mode: vector(mode, truncate) for mode in AutoresetMode},
}


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_each_step_stays_in_its_episode_and_reaches_the_memory(source, truncate):
    limit = 3 if source == "tensors" and truncate else None
    collector = rlnb.Collector(SOURCES[source](truncate), 2, max_episode_steps=limit)
    memory = memory_for(collector)
    collector.collect(first, 2, memory=memory)
    assert not len(collector.finished.reward)
    rollout = collector.collect(first, 5, memory=memory)
    assert rollout.observation.shape == (5, 2, 1)
    assert collector.finished.reward.tolist() == [6] * 4
    assert collector.episodes.to_numpy().tolist() == [[6, 6, 3]] * 2 + [[12, 6, 3]] * 2

    steps = memory.to_frame().query("env == 1")[:6]
    assert steps["observation"].tolist() == [0, 1, 2] * 2
    assert steps["next_observation"].tolist() == steps["reward"].tolist() == [1, 2, 3] * 2
    assert steps["terminated"].tolist() == [0, 0, not truncate] * 2
    assert steps["truncated"].tolist() == [0, 0, truncate] * 2
    assert collector.steps == len(memory.to_frame())


def test_a_rollout_gives_an_on_policy_loop_its_returns():
    rollout = rlnb.Collector(Counting(2, truncate=True)).collect(None, 3)
    next_value = 10 * rollout.next_observation[..., 0]
    flags = rollout.terminated, rollout.truncated
    returns = maths.n_step_returns(rollout.reward, next_value, *flags, 0.5)
    assert returns.numpy().ravel().tolist() == [1 + 0.5 * 12, 2 + 0.5 * 20, 1 + 0.5 * 10]
    assert rollout.episode_start.ravel().tolist() == [True, False, True]
    assert rollout.transitions().reward.shape == (3,)


def test_a_seed_fixes_the_steps_however_they_are_split():
    def episodes(seed, *lengths):
        collector = rlnb.Collector("CartPole-v1", 3, seed=seed)
        for n_steps in lengths:
            collector.collect(first, n_steps, epsilon=0.5)
        return collector.episodes.to_numpy().tolist()

    assert episodes(0, 60) == episodes(0, 1, 39, 20) != episodes(1, 60)


def test_actions_count_from_zero_and_reach_the_task_in_its_own_terms():
    env = Anything(spaces.Discrete(3, start=-1), spaces.Discrete(3, start=-1))
    collector = rlnb.Collector(env)
    memory = memory_for(collector)
    rollout = collector.collect(lambda seen: seen + 1, 10, memory=memory)
    assert collector.action_space == spaces.Discrete(3)
    assert env.actions == rollout.observation.ravel().tolist() == (memory[:].action - 1).tolist()

    env = Thermostat()
    rollout = rlnb.Collector(env).collect(lambda seen: [[99.0]], 1)
    assert (env.actions, rollout.action.tolist()) == ([28], [[[99]]])
    tried = rlnb.Collector(Thermostat(), seed=0).collect(None, 100).action
    assert 16 <= tried.min() < 17 < 27 < tried.max() <= 28

    dials = Dials(spaces.MultiDiscrete([2, 3], start=[5, -1]), best=[6, 1])
    assert rlnb.Collector(dials).collect(lambda _: [5], 1).reward == 2
    in_parts = rlnb.Collector(dials, actions_in_parts=True)
    assert in_parts.collect(lambda _: [[1, 2]], 1).reward == 2
    assert in_parts.collect(lambda _: [[0, 1, 0, 0, 1]], 1, outputs="q_values").reward == 2


@pytest.mark.parametrize("outputs", ["q_values", "logits", "probabilities"])
@pytest.mark.parametrize("told", ["method", "info", "observation"])
def test_no_forbidden_action_is_taken(told, outputs):
    collector = rlnb.Collector(Game(told), 2, seed=0)  # which raises at an illegal move
    memory = memory_for(collector)
    scores = [[1, 0, 0, 0]] * 2
    rollout = collector.collect(lambda _: scores, 20, outputs=outputs, epsilon=0.3, memory=memory)
    assert np.take_along_axis(rollout.action_mask, rollout.action[..., None], 2).all()
    np.testing.assert_array_equal(
        memory[:].next_action_mask, rollout.next_action_mask.reshape(-1, 4)
    )


def test_a_function_gets_what_it_names_and_cannot_spoil_the_rollout():
    starts = []

    def policy(observation, action_mask, episode_start):
        starts.append(bool(episode_start[0]))
        observation[:] = 99
        return action_mask.argmax(1)

    collector = rlnb.Collector(Game(), seed=0)
    assert collector.collect(policy, 7).observation.max() < 4
    assert starts == [True, *[False] * 5, True]
    with pytest.raises(ValueError, match="action mask forbids"):
        collector.collect(lambda _, action_mask: action_mask.argmin(1), 1)
    assert not collector.collect(policy, 1).episode_start.any()  # the episode was not lost


def test_a_keras_model_acts_by_what_its_outputs_are_said_to_be():
    def constant(activation):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, activation)])
        model.set_weights([np.zeros((1, 2)), np.array([0, np.log(3)])])
        return model

    collector = rlnb.Collector(Counting, 50, seed=0)
    logits, softmax = constant(None), constant("softmax")

    def share_of_ones(model, **how):
        return collector.collect(model, 20, **how).action.mean()

    assert share_of_ones(logits, outputs="q_values") == 1
    assert share_of_ones(logits, outputs="q_values", epsilon=0.2) == pytest.approx(0.9, abs=0.04)
    assert share_of_ones(logits, outputs="logits") == pytest.approx(0.75, abs=0.05)
    assert share_of_ones(softmax, outputs="probabilities") == pytest.approx(0.75, abs=0.05)
    with pytest.raises(ValueError, match="ends in softmax"):
        share_of_ones(softmax, outputs="logits")
    with pytest.raises(ValueError, match="sum to 1"):
        share_of_ones(logits, outputs="probabilities")
    with pytest.raises(ValueError, match="give outputs='q_values'"):
        share_of_ones(logits)
    logits.set_weights([np.zeros((1, 2)), np.array([0, 1])])  # which sum to 1 by chance
    assert share_of_ones(logits, outputs="logits") == pytest.approx(0.73, abs=0.05)


def test_a_change_to_the_users_environment_reaches_every_copy():
    env = Counting(3)
    collector = rlnb.Collector(env, 3)
    collector.collect(None, 3)
    env.length = 5
    collector.collect(None, 5)
    assert collector.finished.length.tolist() == [5] * 3

    collector.collect(None, 2)
    env.reset()  # as the user's own evaluation would
    rollout = collector.collect(None, 5)
    np.testing.assert_array_equal(rollout.next_observation, rollout.observation + 1)
    assert collector.finished.reward.tolist() == [15] * 3


@pytest.mark.thorough
def test_a_change_to_a_tensor_task_takes_effect():
    env = TensorCounting()
    collector = rlnb.Collector(env, 2)
    collector.collect(None, 3)
    env.scale = 10.0
    collector.collect(None, 3)
    assert collector.finished.reward.tolist() == [60, 60]


def test_an_interrupt_loses_no_step_and_no_episode():
    interrupts = []

    class Interrupted(Counting):
        def step(self, action):
            if self.count == 1 and interrupts:
                signal.raise_signal(interrupts.pop())
            return super().step(action)

    collector = rlnb.Collector(Interrupted(4))
    memory = memory_for(collector)
    interrupts.append(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        collector.collect(first, 100, memory=memory)
    assert collector.steps == len(memory) == 2
    with pytest.raises(KeyboardInterrupt):
        collector.collect(lambda _: signal.raise_signal(signal.SIGINT), 100, memory=memory)
    collector.collect(first, 2, memory=memory)
    assert memory[:].reward.tolist() == [1, 2, 3, 4]
    assert collector.episodes.to_numpy().tolist() == [[4, 10, 4]]


@pytest.mark.parametrize("fault", [ZeroDivisionError, FloatingPointError])
def test_after_a_fault_of_the_environment_the_episodes_start_again(fault):
    class Faulty(Counting):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            if self.total == 5:
                reward = np.nan if fault is FloatingPointError else 1 / 0
            return seen, reward, *rest

    collector = rlnb.Collector(Faulty())
    memory = memory_for(collector)
    with pytest.raises(fault):
        collector.collect(None, 10, memory=memory)
    collector.collect(None, 3, memory=memory)
    assert memory[:].reward.tolist() == [1, 2, 3, 1, 1, 2, 3]
    assert memory[:].truncated.tolist() == [0, 0, 0, 1, 0, 0, 0]
    assert collector.episodes["reward"].tolist() == [6, 6]


def test_bad_arguments_are_refused_before_any_step():
    collector = rlnb.Collector(Game(), 2)
    space, actions = collector.observation_space, collector.action_space
    for arguments, message in [
        ({"policy": "greedy"}, "policy must be a function"),
        ({"policy": lambda _: 0}, r"with shape \(2,\)"),
        ({"policy": lambda _: [0, 4]}, "whole numbers from 0"),
        ({"policy": lambda _: [0, 0.5]}, "whole numbers from 0"),
        ({"policy": lambda _: None}, "NaN or nothing"),
        ({"policy": lambda _: ([0, 1], None)}, "one array of numbers"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"epsilon": 2}, "epsilon must be"),
        ({"outputs": "q"}, "outputs must be"),
        ({"memory": []}, "memory must be"),
        ({"memory": rlnb.ReplayMemory(space, actions, 9)}, "n_envs=2"),
        ({"memory": rlnb.ReplayMemory(space, actions, 9, n_envs=2)}, "action_masks=True"),
        ({"memory": rlnb.ReplayMemory(space, spaces.Discrete(9), 9)}, "is for steps of"),
    ]:
        with pytest.raises((TypeError, ValueError, FloatingPointError), match=message):
            collector.collect(**{"policy": None, "n_steps": 1} | arguments)
    assert collector.steps == 0
    collector.close()
    with pytest.raises(RuntimeError, match="closed"):
        collector.collect(None, 1)

    for env, keywords, message in [
        ("CartPole-v9", {}, "no environment"),
        ("CartPole-v1", {"n_envs": 10**8}, "n_envs must be"),
        ("CartPole-v1", {"n_envs": 1, "workers": 2}, "more than n_envs"),
        (TensorCounting(), {"workers": 2}, "leave workers out"),
        (vector(AutoresetMode.SAME_STEP, False), {"n_envs": 3}, "holds 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            rlnb.Collector(env, **keywords)


def test_observations_that_a_network_would_find_too_large_are_named():
    with pytest.warns(UserWarning, match=r"observation\[0\] runs from .*NormalizeObservation"):
        rlnb.Collector(Anything(spaces.Box(0, 1e6, (1,))))


def children():
    return {child.pid for child in psutil.Process().children()}


@pytest.mark.thorough
def test_workers_play_the_same_episodes_and_end_with_the_collector():
    before = children()
    expected = rlnb.Collector("CartPole-v1", 5, seed=0).collect(None, 50)
    with rlnb.Collector("CartPole-v1", 5, workers=2, seed=0) as collector:
        assert len(children() - before) == 2
        assert same(collector.collect(None, 50), expected)
    assert children() == before

    collector = rlnb.Collector(Game, 2, workers=1, seed=0)
    assert same(collector.collect(None, 9), rlnb.Collector(Game, 2, seed=0).collect(None, 9))
    del collector  # as when its cell is run again
    gc.collect()
    assert children() == before


@pytest.mark.thorough
def test_a_killed_worker_is_reported_and_replaced():
    before = children()
    with rlnb.Collector(lambda: gym.make("CartPole-v1"), workers=2) as collector:
        psutil.Process(min(children() - before)).kill()
        with pytest.raises(ChildProcessError, match="killed"):
            collector.collect(None, 5)
        assert children() == before
        assert collector.collect(None, 5).episode_start[0].all()
    assert children() == before


@pytest.mark.thorough
def test_workers_follow_a_change_to_the_users_environment():
    env = Dials(spaces.Discrete(2), best=0)
    with rlnb.Collector(env, workers=1) as collector:
        assert collector.collect(first, 1).reward == 1
        started = children()
        assert collector.collect(first, 1).reward == 1
        assert children() == started
        env.best = np.array(1)
        assert collector.collect(first, 1).reward == 0


def test_no_transition_runs_across_a_reset_even_if_the_observation_stays_the_same():
    collector = rlnb.Collector(rlnb.Gridworld("S.G", step_reward=-1))
    memory = memory_for(collector)
    collector.collect(first, 2, memory=memory)  # up, into the edge
    collector.reset()
    collector.collect(first, 2, memory=memory)
    assert memory.get(slice(None), td_steps=4).reward.tolist() == [-2, -1, -2, -1]
