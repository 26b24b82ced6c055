"""A subclass gets its parent's preset, except for what its own methods cannot work with."""

import pytest
from gymnasium.spaces import Box
from helpers import Anything, small_dqn, train

import rlnb
from rlnb.backend.frameworks import tf


class OneStep(rlnb.DQN):
    def td_target(self, batch):
        best = tf.reduce_max(self.target_network(batch.next_observation), axis=1)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * best


def test_a_subclass_that_only_calls_super_gets_the_same_settings():
    class Same(rlnb.DQN):
        def loss(self, batch):
            return super().loss(batch)

    class SameActing(rlnb.GA3C):
        def act(self, *arguments):
            return super().act(*arguments)

    task = Anything(Box(0, 1, (2,)))
    assert Same(task).config.to_dict() == rlnb.DQN(task).config.to_dict()
    assert Same(task).config.td_steps == 3
    with SameActing("CartPole-v1") as agent:
        assert agent.config.v_trace


@pytest.mark.thorough
def test_a_one_step_target_gets_one_step_on_a_built_in_task_too():
    assert rlnb.DQN("CartPole-v1").config.td_steps > 1
    assert OneStep("CartPole-v1").config.td_steps == 1


@pytest.mark.parametrize("eager", [False, True])
def test_a_one_step_target_is_refused_batches_of_several(eager):
    with pytest.raises(ValueError, match=r"gamma\*\*batch.steps, or set td_steps=1"):
        train(small_dqn(cls=OneStep, td_steps=3, eager=eager), 40)
