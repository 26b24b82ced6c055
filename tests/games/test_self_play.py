import numpy as np
import pytest
from helpers import all_variables, train
from own_games import Nim, Script, TensorScript
from pettingzoo.classic.tictactoe import tictactoe

import rlnb
from rlnb.adapters.games.opposed import Opposed, at_random
from rlnb.adapters.task import Task
from rlnb.adapters.tensor_batch import TensorEnvs

SMALL = {
    "hidden": (8,),
    "n_envs": 4,
    "train_freq": 1,
    "batch_size": 8,
    "buffer_size": 500,
    "learning_starts": 8,
    "pool_every": 20,
    "pool_size": 2,
    "eval_every": None,
}
GAMES = {"tensors": rlnb.TicTacToe(), "pettingzoo": tictactoe.env, "object": tictactoe.env()}


def small(game="tensors", **settings):
    return rlnb.DQN(GAMES.get(game, game), **{"seed": 0} | SMALL | settings)


def assert_same(a, b):
    ours, theirs = all_variables(a), all_variables(b)
    for path in ours:
        np.testing.assert_array_equal(ours[path], theirs[path], err_msg=path)


def first_legal(observation):
    return np.flatnonzero(observation["action_mask"])[0]


def episodes_by_seat(envs, steps=6):
    """For each seat, its first game: (move number, reward, terminated, truncated) at each step."""
    percept, games, over = envs.reset(0), {0: [], 1: []}, set()
    for _ in range(steps):
        outcome, after = envs.step(np.zeros(2, np.int64))
        for i in {0, 1} - over:
            t, seat = percept.observation[i]
            games[seat].append((t, outcome.reward[i], outcome.terminated[i], outcome.truncated[i]))
            if outcome.terminated[i] or outcome.truncated[i]:
                over.add(i)
        percept = after
    return games


def batches(movers, rewards):
    task = Task(TensorScript(movers, rewards))
    yield TensorEnvs(task.batch(2), eager=True)
    yield Opposed(task.boards(2, eager=True), at_random, None)
    yield Opposed(Task(Script(movers, rewards)).boards(2), at_random, None)


def test_each_reward_goes_to_the_last_move_of_the_player_who_gets_it():
    """Player 1 moves twice running, and player 0 loses on the other's move. The sums are not 0."""
    movers, rewards = (0, 1, 1, 0, 1), ((1, 2), (4, 8), (16, 32), (64, 128), (-256, 512))
    for envs in batches(movers, rewards):
        assert episodes_by_seat(envs) == {
            0: [(0, 1 + 4 + 16, False, False), (3, 64 - 256, True, False)],
            1: [(1, 2 + 8, False, False), (2, 32 + 128, False, False), (4, 512, True, False)],
        }


def test_a_game_that_ends_before_the_agents_first_move_still_pays():
    for envs in batches((0,), ((1, -1),)):
        assert episodes_by_seat(envs) == {0: [(0, 1, True, False)], 1: [(1, -1, True, False)]}


def test_a_games_cut_off_is_no_termination():
    envs = Opposed(Task(Script(cut=True)).boards(2), at_random, None)
    assert episodes_by_seat(envs) == {0: [(0, 1, False, True)], 1: [(1, -1, False, True)]}


def test_the_agents_time_limit_is_no_termination():
    envs = Opposed(Task(Script((0, 1) * 3, [(0, 0)] * 6)).boards(2), at_random, time_limit=1)
    assert episodes_by_seat(envs) == {0: [(0, 0, False, True)], 1: [(1, 0, False, True)]}


def test_evaluation_has_both_seats_and_counts_the_higher_total_as_the_win():
    agent = small(Script((0, 1), ((3, 1), (0, 1))), opponent="random")
    result = agent.evaluate(10)
    assert sorted(result.rewards) == [2] * 5 + [3] * 5
    assert (result.wins, result.draws, result.losses) == (0.5, 0, 0.5)


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", ["compiled", "hosted"])
def test_self_play_finds_the_values_of_perfect_play(loop):
    exact = {"opponent": "self", "opponent_epsilon": 0, "gamma": 1, "pool_every": 200, "loop": loop}
    greedy_at_last = rlnb.linear(1, 0, 6000)
    agent = rlnb.QLearning(
        Nim(), seed=0, epsilon=greedy_at_last, n_envs=8, eval_every=None, **exact
    )
    train(agent, 9000)
    assert [agent.predict(x, action_mask=True)[0] for x in (2, 4, 5, 7)] == [1, 0, 1, 0]
    assert agent.table[[7, 6]].max(axis=1) == pytest.approx([1, -1], abs=0.02)


@pytest.mark.quick_cases("pettingzoo")
@pytest.mark.parametrize("game", GAMES)
def test_forks_rewinds_and_checkpoints_keep_the_pool(game, tmp_path):
    agent = train(small(game), 60)
    fork = agent.fork()
    for ours, theirs in zip(fork.opponent_pool.facing, agent.opponent_pool.facing, strict=True):
        assert ours is not theirs
        np.testing.assert_array_equal(ours, theirs)
    train(agent, 100)
    assert_same(agent, train(small(game), 160))  # where a call ends changes nothing
    rewound = agent.rewind(60)
    assert_same(rewound, train(small(game), 60))
    assert_same(train(rewound, 100), agent)
    agent.save(tmp_path / "a.rlnb")
    loaded = rlnb.load(tmp_path / "a.rlnb", env=None if game == "tensors" else GAMES[game])
    for ours, theirs in zip(loaded.opponent_pool.facing, agent.opponent_pool.facing, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert train(loaded, 20).steps == 180


def test_predict_takes_pettingzoos_observation_and_keeps_to_its_mask():
    agent, game = small("pettingzoo"), tictactoe.env()
    for seed in range(10):
        game.reset()
        for _ in game.agent_iter():
            seen, _, ended, _, _ = game.last()
            move = None if ended else agent.predict(seen, deterministic=seed == 0)[0]
            assert ended or seen["action_mask"][move]
            game.step(move)
    game.reset()
    game.step(4)
    assert agent.q_values(game.last()[0])[4] == -np.inf
    with pytest.raises(ValueError, match="action_mask"):
        agent.predict(game.last()[0]["observation"])


@pytest.mark.quick_cases("pettingzoo")
@pytest.mark.parametrize("game", ["pettingzoo", "tensors"])
def test_a_function_makes_all_the_opponents_moves_in_both_seats(game):
    agent = small(game, opponent=first_legal, train_freq=8)
    rollout = agent.collect()
    starts = rollout.observation[rollout.episode_start].reshape(-1, 9, 2)
    assert {tuple(np.flatnonzero(x[:, 1])) for x in starts} == {(), (0,)}
    for seen, move, after, ended in zip(
        *(x.reshape(32, -1) for x in (rollout.observation, rollout.action)),
        *(x.reshape(32, -1) for x in (rollout.next_observation, rollout.terminated)),
        strict=True,
    ):
        free = [x for x in np.flatnonzero(seen.reshape(9, 2).sum(1) == 0) if x != move]
        assert ended or after.reshape(9, 2)[free[0], 1]


def test_an_opponents_illegal_move_is_refused():
    with pytest.raises(ValueError, match="gave the move 0, and the legal ones are"):
        train(small("pettingzoo", opponent=lambda observation: 0), 40)


@pytest.mark.thorough
def test_another_agent_is_the_opponent_and_is_not_trained(tmp_path):
    other = small(seed=1)
    before = other.fork()
    agent = train(small(opponent=other, eval_every=40), 80)
    assert_same(other, before)
    assert "wins_against_opponent" in agent.history.evaluations
    agent.save(tmp_path / "a.rlnb")
    with pytest.raises(ValueError, match="own DQN: pass it to load as opponent="):
        rlnb.load(tmp_path / "a.rlnb")
    assert (
        train(rlnb.load(tmp_path / "a.rlnb", opponent=other).fork(opponent="pool"), 8).steps == 88
    )


@pytest.mark.thorough
def test_the_default_curves_are_results_and_a_rating_which_rises():
    agent = rlnb.DQN(rlnb.TicTacToe(), seed=0, budget=30_000).learn(display=False)
    found = agent.history.evaluations
    np.testing.assert_allclose(found.wins + found.draws + found.losses, 1)
    assert found.rating.iloc[-1] > 100
    assert found.wins.iloc[-1] > 0.8
    assert found.losses_against_search.iloc[-1] < found.losses_against_search.iloc[0]
    titles = [ax.get_title(loc="left") or ax.get_title() for ax in agent.plot().axes]
    assert [x.split(":")[0] for x in titles] == [
        "Games won",
        "Games drawn",
        "Games lost",
        "Elo rating",
    ]


@pytest.mark.thorough
def test_evaluating_changes_nothing_that_is_learned():
    a, b = train(small(), 80), train(small(eval_every=20), 80)
    np.testing.assert_array_equal(a.model.get_weights()[0], b.model.get_weights()[0])


@pytest.mark.thorough
def test_a_change_to_a_users_game_reaches_training():
    game = Nim()
    agent = train(rlnb.QLearning(game, seed=0, n_envs=2, eval_every=None), 20)
    for stones in 2, 4, 3:
        game.stones = stones
        train(agent, 20)
        assert max(agent.collect().observation.max() for _ in range(20)) == stones


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rlnb.DQN("CartPole-v1", opponent="random"), "has one player"),
        (lambda: small(opponent="best"), "'pool', 'self', 'random'"),
        (lambda: small(history_sizes=2), "cannot play against itself, because it remembers"),
        (lambda: small(opponent=first_legal, loop="compiled"), "Leave loop out"),
        (lambda: rlnb.A3C(rlnb.TicTacToe()), "only play against random"),
    ],
)
def test_what_cannot_work_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.thorough
@pytest.mark.parametrize("game", ["tensors", "pettingzoo"])
@pytest.mark.parametrize("name", ["PPO", "A2C", "REINFORCE", "QRDQN", "SARSA", "MonteCarlo"])
def test_other_agents_train_and_step_on_a_game(name, game):
    agent = train(getattr(rlnb, name)(GAMES[game], seed=0, n_envs=16, eval_every=200), 400)
    assert agent.step()._repr_html_()
    assert np.isfinite(agent.history.evaluations.rating).all()
    assert agent.watch().frames


@pytest.mark.thorough
def test_a_population_plays_its_own_selves():
    members = rlnb.population(rlnb.QLearning, Nim(), seeds=8, eval_every=None, pool_every=50)
    members.learn(200, display=False)
    alone = train(rlnb.QLearning(Nim(), seed=members[3].seed, eval_every=None, pool_every=50), 200)
    np.testing.assert_array_equal(members[3].table, alone.table)
