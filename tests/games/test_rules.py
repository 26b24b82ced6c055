import numpy as np
import pytest
from gymnasium import spaces
from own_games import Nim, Script
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.tictactoe import tictactoe

import rlnb
from rlnb.adapters.games.opposed import at_random
from rlnb.adapters.task import Task
from rlnb.core import Random, tf


@pytest.mark.parametrize(
    ("ours", "theirs"), [(rlnb.TicTacToe(), tictactoe.env), (rlnb.ConnectFour(), connect_four.env)]
)
def test_the_rules_are_pettingzoos(ours, theirs):
    a, b = Task(ours).boards(8), Task(theirs).boards(8)
    chance, ends = np.random.default_rng(0), []
    for _ in range(10):
        a.start(np.ones(8, bool), chance)
        b.start(np.ones(8, bool), chance)
        while (going := ~a.over).any():
            np.testing.assert_array_equal(a.player[going], b.player[going])
            np.testing.assert_array_equal(a.legal, b.legal)
            state = ours.state_of(a.observe(a.player)).numpy()
            np.testing.assert_array_equal(state[going], a.state[going])
            moves = at_random(a, going, chance)
            a.move(going, moves, chance)
            b.move(going, moves, chance)
            for seat in np.zeros(8, int), np.ones(8, int):
                np.testing.assert_array_equal(a.observe(seat), b.observe(seat))
            np.testing.assert_array_equal(a.over, b.over)
            np.testing.assert_array_equal(a.totals, b.totals)
        ends += a.totals[:, 0].tolist()
    assert {1, -1} <= set(ends)


def test_tic_tac_toe_has_5478_positions_of_which_16_are_draws():
    game = rlnb.TicTacToe()
    boards, count, draws = game.start(1, Random(0)).numpy(), 1, 0
    while len(boards):
        rows, moves = np.nonzero(game.legal(boards))
        after, rewards, over = game.step(tf.constant(boards[rows]), moves, Random(0))
        boards, first = np.unique(after, axis=0, return_index=True)
        over, rewards = over.numpy()[first], rewards.numpy()[first]
        count += len(boards)
        draws += np.sum(over & (rewards[:, 0] == 0))
        boards = boards[~over]
    assert (count, draws) == (5478, 16)


def test_connect_four_has_69_lines():
    assert rlnb.ConnectFour().lines().shape == (42, 69)


def changed(cls, **members):
    return type("Broken", (cls,), members)()


def one_reward(self, state, action, random):
    state, rewards, over = Nim.step(self, state, action, random)
    return state, rewards[:, 0], over


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"step": one_reward}, "one for each player"),
        ({"player": lambda self, state: state[1] + 1}, "must give 0 or 1"),
        ({"legal": lambda self, state: state[0][:, None] > [3, 3]}, "allows nothing"),
        ({"action_space": spaces.Box(0, 1)}, "must be Discrete"),
    ],
)
def test_a_mistake_in_a_tensor_game_is_named(members, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rlnb.DQN(changed(Nim, **members))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"action_space": lambda self, x: spaces.Discrete(2 + (x == "a"))}, "same action_space"),
        ({"action_space": lambda self, x: spaces.Box(0, 1)}, "must be Discrete"),
        ({"_was_dead_step": lambda self, action: None}, "who has finished"),
    ],
)
def test_what_a_pettingzoo_game_may_not_do_is_named(members, words):
    with pytest.raises(ValueError, match=words):
        rlnb.DQN(changed(Script, **members))


def test_three_players_are_refused():
    game = Script()
    game.possible_agents = ["a", "b", "c"]
    with pytest.raises(ValueError, match="must have two players, and script has 3"):
        rlnb.PPO(game)


def test_rewards_that_the_game_tells_in_two_ways_must_agree():
    game = Script((0, 1, 0), ((0, 2), (0, 0), (0, 0)))
    game._accumulate_rewards = lambda: None
    with pytest.raises(
        ValueError, match=r"has given 'b' 2 since its last move, but last\(\) says 0"
    ):
        rlnb.DQN(game)


def test_check_examines_a_game():
    assert rlnb.check(rlnb.TicTacToe()).passed
