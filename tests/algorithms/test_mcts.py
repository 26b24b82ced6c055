import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Counting
from own_tasks import Game

import rlnb


def test_with_one_future_the_value_is_its_discounted_return():
    table = rlnb.MCTS(Counting(3), seed=0, simulations=6, gamma=0.5, ucb_coef=1).step()
    assert table["value"].tolist() == [1 + 2 / 2 + 3 / 4] * 2
    assert table["visits"].tolist() == [3, 3]
    assert table["bonus"].tolist() == pytest.approx([np.sqrt(np.log(6) / 3)] * 2)
    assert rlnb.MCTS(Counting(3), seed=0, depth=2, gamma=0.5).step()["value"].tolist() == [2, 2]


def test_it_finds_the_shortest_way_in_a_tensor_task_and_shows_it():
    planner = rlnb.MCTS(rlnb.Gridworld("S..\nX.G", step_reward=-0.1), seed=0, simulations=200)
    result = planner.evaluate(2)
    assert result.lengths.tolist() == [3, 3]
    assert planner.evaluate(2).mean == result.mean
    assert planner.step().index[0] == "right"
    assert len(planner.watch().frames) >= 3


@pytest.mark.thorough
def test_it_balances_the_pole_with_no_training():
    planner = rlnb.MCTS("CartPole-v1", seed=0, simulations=20, depth=30, max_episode_steps=80)
    assert planner.evaluate(1).mean == 80


def test_it_tries_only_legal_moves_and_leaves_the_users_task_alone():
    env = Game()  # which fails on an illegal move
    table = rlnb.MCTS(env, seed=0, simulations=30, depth=1).step()
    assert table["value"].tolist() == table.index.tolist() == sorted(table.index, reverse=True)
    assert len(table) == 2
    assert getattr(env, "moves", 0) == 0


class Coin(gym.Env):
    """Pays 1 for calling a toss."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.np_random.integers(2)), True, False, {}


@pytest.mark.thorough
def test_a_copy_cannot_foresee_the_real_tasks_luck():
    assert rlnb.MCTS(Coin, seed=0, simulations=4).evaluate(100).mean == pytest.approx(0.5, abs=0.15)


def test_what_it_cannot_search_is_refused_with_the_cause():
    with pytest.raises(TypeError, match="cannot be copied in mid-episode"):
        rlnb.MCTS("LunarLander-v3")
    with pytest.raises(ValueError, match="chosen from a list"):
        rlnb.MCTS("Pendulum-v1")
    with pytest.raises(ValueError, match="simulations"):
        rlnb.MCTS("CartPole-v1", simulations=0)
