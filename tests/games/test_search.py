import numpy as np
import pytest
from helpers import train
from own_games import Nim, Script, TensorScript
from pettingzoo.classic.rps import rps
from pettingzoo.classic.tictactoe import tictactoe

import rlnb
from rlnb import maths
from rlnb.core import Rollout, tf
from rlnb.maths.elo import performance_rating
from rlnb.maths.gumbel import completed_q, halving_schedule
from rlnb.maths.intervals import score_interval

SMALL = {"hidden": (8,), "n_envs": 2, "train_freq": 4, "batch_size": 8, "gradient_steps": 1}
SMALL |= {"buffer_size": 100, "learning_starts": 0, "simulations": 4, "eval_every": None, "seed": 0}


def test_a_tree_backs_up_rewards_discounts_and_turns():
    """One line: +1 and move again, then +2 and the other moves, who gets +4 and ends the game."""
    rewards, discounts = tf.constant([1.0, 2, 4]), tf.constant([0.5, -0.5, 0])

    def node(depth):
        return maths.Node(depth, tf.ones([1, 1], bool), tf.zeros([1, 1]), tf.constant([8.0]))

    def expand(depth, move, i):
        return node(depth + 1), tf.gather(rewards, depth), tf.gather(discounts, depth)

    def only(moves, i):
        return tf.zeros([1], tf.int64)

    tree = maths.grow_tree(node(tf.zeros([1], tf.int64)), expand, only, only, simulations=4)
    second = [2 - 0.5 * 8, 2 - 0.5 * 4, 2 - 0.5 * 4]  # the last simulation meets the end again
    first = [1 + 0.5 * 8, *(1 + 0.5 * x for x in second)]
    found = [tree.moves(k) for k in range(3)]
    assert [float(x.visits[0, 0]) for x in found] == [4, 3, 2]
    assert [float(x.q[0, 0]) for x in found] == pytest.approx([np.mean(first), np.mean(second), 4])


def test_untried_moves_get_a_blend_and_q_raises_the_logits():
    logits = tf.math.log([[0.1, 0.3, 0.5, 0.1]])
    legal, visits = tf.constant([[True, True, True, False]]), tf.constant([[1.0, 2, 0, 0]])
    moves = maths.Moves(legal, logits, tf.constant([0.5]), visits, tf.constant([[1.0, -1, 0, 0]]))
    blend = (0.5 + 3 * (0.25 * 1 + 0.75 * -1)) / 4
    assert completed_q(moves).numpy()[0, :3] == pytest.approx([1, -1, blend])
    raised = maths.improved_logits(moves, 0.1, 0.5) - 0.5 * logits
    assert raised.numpy()[0, :3] == pytest.approx(5.2 * np.array([1, -1, blend]), rel=1e-5)
    assert raised[0, 3] < -1e20


def test_the_search_is_the_same_in_any_units_of_reward():
    class ForPennies(Nim):
        def step(self, state, action, random):
            state, rewards, over = super().step(state, action, random)
            return state, 0.01 * rewards, over

    legal, visits = tf.ones([1, 2], bool), tf.constant([[3.0, 1]])
    for game, unit in (Nim(), 1), (ForPennies(), 0.01):
        agent = rlnb.AlphaZero(game, **SMALL, q_weight=0.1)
        moves = maths.Moves(legal, tf.zeros([1, 2]), tf.zeros([1]), visits, unit * (visits - 2))
        assert agent.improved(moves).numpy()[0] == pytest.approx([5.3, -5.3])


def test_sequential_halving_shares_the_simulations_among_its_rounds():
    assert halving_schedule(4, 16) == [0] * 4 + [1] * 4 + [2, 2, 3, 3, 4, 4, 5, 5]
    assert halving_schedule(1, 3) == [0, 1, 2]
    assert halving_schedule(9, 4) == [0] * 4


def test_ratings_and_intervals():
    assert performance_rating([100], [0.5], 10) == pytest.approx(100)
    assert performance_rating([0], [1.0], 4) == pytest.approx(400 * np.log10(4.5 / 0.5))
    assert performance_rating([0, 200], [0.7, 0.3], 10) == pytest.approx(100)
    margin = 1.96 * np.sqrt(0.75 * 0.25 / 16)
    assert score_interval(10, 0, 2) == pytest.approx((10 / 12, 0.75 - margin, 0.75 + margin), 1e-4)
    assert score_interval(0, 50, 0)[1] < 0.5


def test_returns_change_sign_with_the_player_and_stop_at_a_random_move():
    agent = rlnb.AlphaZero(Nim(), **SMALL, td_lambda=0.5, gamma=0.9)

    def column(*x):
        return tf.constant(x, tf.float32)[:, None]

    found = {"_q": column(0.1, 0.2, 0.3, 0.4, 0.5), "_sign": column(-1, -1, 1, 0, -1)}
    found["_best"] = column(1, 0, 1, 1, 1)
    ends = {"terminated": column(0, 0, 0, 1, 0), "truncated": column(0, 0, 0, 0, 0)}
    fields = dict.fromkeys(Rollout._fields) | ends | {"reward": column(0, 0, 0, 1, 0)}
    returns = agent.returns(Rollout(**fields | {"next_state": found})).numpy()[:, 0]
    assert returns == pytest.approx([0.05 - 0.45 * 0.2, 0.2, 0.15 + 0.45 * 0.7, 0.7, 0.5])


def test_its_loss_by_hand():
    agent = rlnb.AlphaZero(Nim(), **SMALL, vf_coef=3)
    *hidden, kernel, _ = agent.model.get_weights()
    agent.model.set_weights([*hidden, 0 * kernel, np.array([0, np.log(3), 0.5])])
    extras = {
        "search_policy": tf.constant([[0.5, 0.5], [1, 0]]),
        "returns": tf.constant([1.0, 0.5]),
    }
    fields = dict.fromkeys(rlnb.core.Batch._fields) | {"extras": extras, "weight": tf.ones(2)}
    fields |= {"observation": tf.constant([5, 1]), "action_mask": tf.constant([[1, 1], [1, 0]]) > 0}
    loss, _ = agent.loss(rlnb.core.Batch(**fields))
    assert float(loss) == pytest.approx((-0.5 * np.log(0.25 * 0.75) + 3 * 0.125) / 2, rel=1e-5)


@pytest.mark.e2e
def test_it_learns_nim_from_observations_that_it_cannot_search_from():
    settings = SMALL | {"hidden": (32,), "n_envs": 16, "batch_size": 64, "buffer_size": 2000}
    settings |= {"gradient_steps": 4, "simulations": 8}
    agent = train(rlnb.AlphaZero(Nim(), **settings), 24_000)
    assert [agent.predict(x, action_mask=True)[0] for x in (2, 4, 5, 7)] == [1, 0, 1, 0]
    assert agent.value(np.arange(2, 8)) == pytest.approx([1, -1, 1, 1, -1, 1], abs=0.15)


@pytest.mark.thorough
def test_an_untrained_one_wins_and_blocks_by_search_alone():
    agent = rlnb.AlphaZero(rlnb.TicTacToe(), seed=0)
    for mine, theirs, best in ([0, 1], [3, 4], 2), ([0, 8], [2, 4], 6), ([4], [6, 7], 8):
        board = np.zeros((9, 2), np.int8)
        board[mine, 0] = board[theirs, 1] = 1
        seen = {"observation": board.reshape(3, 3, 2), "action_mask": board.sum(axis=1) == 0}
        assert agent.predict(seen)[0] == best


@pytest.mark.thorough
def test_pettingzoos_game_is_searched_as_the_tensor_one_is():
    games = rlnb.TicTacToe(), tictactoe.env
    steps = [rlnb.AlphaZero(game, **SMALL | {"simulations": 24}).step() for game in games]
    ours, theirs = (x.tree for x in steps)
    assert ours[ours.parent == 0].visits.sum() == theirs[theirs.parent == 0].visits.sum() == 24
    assert ours.prior[:9].tolist() == pytest.approx(theirs.prior[:9].tolist(), abs=1e-5)
    for step in steps:
        root = step.tree[step.tree.parent == 0].set_index("move")
        assert root.prior.sum() == pytest.approx(1)
        played_best = step.rollout.next_state["_best"][0, 0]
        assert not played_best or root.visits[step.rollout.action[0, 0]] == root.visits.max()
        page = step._repr_html_()
        assert "The whole tree" in page
        assert "instead" not in page


@pytest.mark.thorough
def test_on_pettingzoos_game_it_forks_loads_and_predicts(tmp_path):
    agent = train(rlnb.AlphaZero(tictactoe.env, **SMALL | {"eval_every": 16}), 32)
    agent.save(tmp_path / "a.rlnb")
    loaded = rlnb.load(tmp_path / "a.rlnb", env=tictactoe.env)
    a, b = train(loaded, 16), train(agent.fork(), 16)
    np.testing.assert_array_equal(a.model.get_weights()[0], b.model.get_weights()[0])
    game = tictactoe.env()
    game.reset()
    seen = game.last()[0]
    assert agent.predict(seen)[0] == agent.action_probabilities(seen).argmax()
    assert agent.rewind(16).steps == 16


class Dice(Nim):
    def step(self, state, action, random):
        return super().step(state, action * random.integers(action.shape, 2), random)


@pytest.mark.quick_cases("one player", "hidden", "sums")
@pytest.mark.parametrize(
    ("game", "settings", "words"),
    [
        pytest.param("CartPole-v1", {}, "needs a game for two players", id="one player"),
        pytest.param(Dice(), {}, "it has chance", id="chance"),
        pytest.param(rps.env, {}, "cannot see all that matters", id="hidden"),
        pytest.param(Script((0, 1), ((1, 1), (0, 0))), {}, "the other's loss", id="sums"),
        pytest.param(TensorScript((0, 1), ((1, 1), (0, 0))), {}, "other's loss", id="tensor sums"),
        pytest.param(Nim(), {"opponent": "random"}, "takes no opponent", id="opponent"),
    ],
)
def test_what_it_cannot_search_is_refused(game, settings, words):
    with pytest.raises(ValueError, match=words):
        rlnb.AlphaZero(game, **SMALL | settings)


def takes_one(observation):
    return 0


def perfect(stones, action_mask):
    return int(stones % 3 == 2)


def test_a_tournament_counts_both_seats():
    players = {"<one>": takes_one, "perfect": perfect, "twin": perfect}
    result = rlnb.tournament(Nim(), players, games=8, random_moves=0)
    assert result.pairs.loc["perfect", "<one>"].wins == 8
    assert result.pairs.loc["perfect", "twin"][["wins", "losses"]].tolist() == [4, 4]
    assert result.table.score.to_dict() == {"perfect": 0.75, "twin": 0.75, "<one>": 0}
    assert 0 < result.table.high["<one>"] < 0.3
    assert "&lt;one&gt;" in result._repr_html_()
    assert "<one>" not in result._repr_html_()


@pytest.mark.thorough
def test_tree_search_never_loses_tic_tac_toe_to_random_moves():
    players = {"search": rlnb.TreeSearch(2000), "random": "random"}
    table = rlnb.tournament(rlnb.TicTacToe(), players, 40, random_moves=0).table
    assert table.losses["search"] == 0
    assert table.wins["search"] >= 34


@pytest.mark.parametrize(
    ("game", "players", "words"),
    [
        ("CartPole-v1", {"a": "random", "b": "random"}, "not a game"),
        (Script(), {"a": "random"}, "two or more"),
        (Script(), {"a": "random", "b": "pool"}, "A player must be"),
        (Script(), {"a": "random", "b": rlnb.TreeSearch()}, "not an rlnb.TensorGame"),
    ],
)
def test_a_wrong_tournament_is_refused(game, players, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rlnb.tournament(game, players)
