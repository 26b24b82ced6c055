"""Stepping a Python task while the update runs."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_identical, small_dqn, train

from rlnb.backend.compiler.program import Program


def overlapping(env="CartPole-v1", **settings):
    return small_dqn(env, loop="hosted", overlap=True, **settings)


class Counting(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))
        self.steps, self.fails_at = 0, None

    def step(self, action):
        self.steps += 1
        if self.steps == self.fails_at:
            raise OSError("the robot fell over")
        return super().step(action)


@pytest.mark.quick_cases("4")
@pytest.mark.parametrize("train_freq", [4, 1])
def test_the_result_is_the_same_whether_or_not_the_two_ran_at_once(train_freq, monkeypatch):
    started, start = [], Program.start
    monkeypatch.setattr(Program, "start", lambda *x: started.append(1) or start(*x))
    at_once = train(overlapping(train_freq=train_freq), 120)
    assert len(started) > 10

    started.clear()
    in_turn = overlapping(train_freq=train_freq)
    while in_turn.steps < 120:
        train(in_turn, 1)
    assert not started
    assert_identical(at_once, in_turn)


@pytest.mark.parametrize(("overlap", "late"), [(False, 0), (True, 1)])
def test_only_a_rollouts_first_action_comes_from_the_weights_before(overlap, late):
    fixed = {"epsilon": 0.0, "learning_starts": 0, "learning_rate": 0.0}
    agent = small_dqn(loop="hosted", overlap=overlap, **fixed)

    def prefer(action):
        *others, bias = (np.zeros_like(w) for w in agent.model.get_weights())
        bias[action] = 1
        agent.model.set_weights([*others, bias])

    prefer(0)
    train(agent, 4)
    prefer(1)
    train(agent, 8)
    assert agent.memory[:].action.tolist() == [0] * (4 + late) + [1] * (8 - late)


def test_the_task_is_not_stepped_past_the_goal():
    agent = train(overlapping(env := Counting()), 4)
    before = env.steps
    train(agent, 40)
    assert env.steps - before == 40


def test_an_update_stands_though_the_step_beside_it_fails():
    agent = train(overlapping(env := Counting(), log_every=4), 40)
    env.fails_at = env.steps + 5  # the first step of the second rollout
    with pytest.raises(OSError, match="fell over"):
        train(agent, 40)
    assert agent.steps == len(agent.memory) == agent.history.updates.step.iloc[-1] == 44
    assert train(agent, 8).steps == 52


@pytest.mark.thorough
def test_stepping_and_rewinding_follow_the_same_order():
    stepped = train(overlapping(), 40)
    for _ in range(5):
        stepped.step()
    assert_identical(train(stepped, 40), train(overlapping(), 100))
    assert_identical(train(overlapping(), 200).rewind(100), train(overlapping(), 100))
