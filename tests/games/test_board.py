import gc
import io
import itertools
from types import SimpleNamespace

import ipywidgets as widgets
import numpy as np
import pytest
from gymnasium import spaces
from helpers import all_variables, assign, train
from own_games import Nim, Script, TensorScript
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.tictactoe import tictactoe
from PIL import Image

import rlnb
from rlnb.core import tf
from rlnb.lab.games import sitting
from rlnb.views import cells

SMALL = {"hidden": (8,), "n_envs": 2, "batch_size": 8, "buffer_size": 2000, "learning_starts": 8}
SMALL |= {"eval_every": None, "seed": 0}


def lowest(observation, action_mask):
    return np.flatnonzero(action_mask)[0]


def parts(widget, kind):
    """Those that a person can see."""
    if widget.layout.display == "none":
        return []
    inside = [x for child in getattr(widget, "children", ()) for x in parts(child, kind)]
    return [widget, *inside] if isinstance(widget, kind) else inside


def button(board, name):
    (found,) = [x for x in parts(board.widget, widgets.Button) if x.description == name]
    return found


def click(board, *names):
    for name in names:
        button(board, name).click()


def enabled(board):
    return [x.description for x in parts(board.widget, widgets.Button) if not x.disabled]


def page(board):
    return " ".join(x.value for x in parts(board.widget, widgets.HTML))


def picture(board):
    (image,) = parts(board.widget, widgets.Image)
    return np.asarray(Image.open(io.BytesIO(image.value)))


def test_a_game_is_won_undone_lost_and_drawn_and_the_score_follows():
    board = rlnb.play(rlnb.TicTacToe(), opponent=lowest)
    assert "Undo" not in enabled(board)
    click(board, "cell 2", "cell 2", "cell 0", "cell 4")  # those that are taken do nothing
    assert board.moves == [2, 0, 4, 1]
    assert "lowest played cell 1." in page(board)
    assert "alert" not in page(board)
    before = picture(board), enabled(board)

    click(board, "cell 6")
    assert (board.over, board.won, enabled(board)) == (True, True, ["Undo", "New game"])
    assert "You won." in page(board)
    assert board.score == {"wins": 1, "draws": 0, "losses": 0}
    with pytest.raises(ValueError, match="The game is over"):
        board.act(8)

    click(board, "Undo")
    assert (board.over, board.won, board.score["wins"]) == (False, None, 0)
    np.testing.assert_equal((picture(board), enabled(board)), before)

    (seat,) = parts(board.widget, widgets.Dropdown)
    seat.label = "O"
    assert (board.seat, board.moves) == (1, [0])
    assert "Undo" not in enabled(board)
    click(board, "cell 4", "cell 5")
    assert board.won is False
    assert "You lost." in page(board)

    click(board, "New game", "cell 1", "cell 4", "cell 6", "cell 8")
    assert (board.over, board.won) == (True, None)
    assert "It is a draw." in page(board)
    board.restart(seat=0)
    assert (seat.label, board.moves) == ("X", [])
    assert board.score == {"wins": 0, "draws": 1, "losses": 1}
    assert "Wins: 0 for you, 1 for lowest. Draws: 1." in repr(board)


@pytest.mark.parametrize("game", [rlnb.TicTacToe(), rlnb.ConnectFour()], ids=["cells", "columns"])
def test_a_piece_appears_under_the_button_that_was_clicked(game):
    board = rlnb.play(game)
    blank = picture(board)
    place = np.divide(blank.shape[:2], game.move_grid())
    for name in game.action_names:
        click(board, name)
        changed = np.argwhere((picture(board) != blank).any(axis=2))
        ((row, column),) = np.unique(changed // place + 1, axis=0).astype(int)
        assert button(board, name).layout.grid_area == f"{row} / {column}"
        board.undo()


@pytest.mark.parametrize("kind", [TensorScript, Script])
def test_turns_need_not_alternate_and_the_higher_total_wins(kind):
    game = kind((1, 0, 0, 1, 1, 0), ((0, 1), (2, 0), (0, 0), (0, 1), (0, 3), (1, 0)))
    board = rlnb.play(game, opponent=lowest)
    board.act(1)
    assert board.moves == [0, 1]
    assert "[2, 0]" in page(board)  # the observation, as the game draws no picture
    board.act("move 1")
    assert "lowest played move 0, then move 0. The rewards are 2 to 5." in repr(board)
    board.act(1)  # which pays the person, but too little
    assert board.won is False
    for moves in [0, 1, 1, 0, 0], [0, 1], [0]:
        board.undo()
        assert board.moves == moves
    assert "The rewards are 0 to 1." in repr(board)
    with pytest.raises(ValueError, match="none to undo"):
        board.undo()


def test_a_game_that_is_cut_off_or_never_ends_says_so(monkeypatch):
    board = rlnb.play(Script(cut=True), opponent="random")
    board.act(0)
    assert "The game was cut off." in repr(board)

    monkeypatch.setattr(sitting, "LONGEST_GAME", 7)
    board = rlnb.play(Script((1,) * 8, ((0, 0),) * 8), opponent="random")
    assert len(board.moves) == 7
    assert "The game was cut off." in repr(board)


def test_with_no_opponent_the_person_moves_for_both():
    board = rlnb.play(rlnb.TicTacToe())
    assert not parts(board.widget, widgets.Dropdown | widgets.Checkbox)
    click(board, "cell 8")
    assert "It is O's move." in repr(board)
    click(board, "cell 0", "cell 7", "cell 1", "cell 3", "cell 2")
    assert "The winner is O." in page(board)
    assert "Wins: 0 for X, 1 for O." in page(board)
    board.undo()
    assert board.moves == [8, 0, 7, 1, 3]


def test_a_seed_repeats_the_games_and_undo_gives_no_new_luck():
    def three_games(seed):
        board, games = rlnb.play(rlnb.TicTacToe(), opponent="random", seed=seed), []
        for _ in range(3):
            while not board.over:
                move = board.legal[0]
                board.act(move)
                first_try = board.moves
                board.undo()
                board.act(move)
                assert board.moves == first_try
            games.append(tuple(board.moves))
            board.restart()
        return games

    assert three_games(0) == three_games(0) != three_games(1)
    assert len(set(three_games(0))) > 1


def test_undo_does_not_pass_off_another_position_as_the_earlier_one():
    deals = itertools.count()

    class Unseeded(Script):
        def reset(self, seed=None, options=None):
            super().reset()
            self.card = next(deals) % 9

        def observe(self, agent):
            return np.array([self.card, 0])

    board = rlnb.play(Unseeded(), opponent="random")
    click(board, "move 0", "Undo")
    assert "cannot be taken back" in page(board)
    assert (board.moves, enabled(board)) == ([], ["move 0", "move 1", "New game"])


def test_an_opponents_error_is_shown_as_text_and_the_game_can_go_on():
    mishaps = [KeyboardInterrupt(), RuntimeError("<b>oops</b>")]

    def unsteady(observation):
        if mishaps:
            raise mishaps.pop()
        return 0

    board = rlnb.play(rlnb.TicTacToe(), opponent=unsteady)
    click(board, "cell 4")
    assert "RuntimeError: &lt;b&gt;oops" in page(board)
    assert "unsteady has not replied." in page(board)
    assert enabled(board) == ["Undo", "New game"]
    with pytest.raises(ValueError, match="has not replied"):
        board.act(0)

    board.undo()
    assert "oops" not in page(board)
    with pytest.raises(KeyboardInterrupt):
        board.act(4)
    assert enabled(board) == ["Undo", "New game"]
    click(board, "Undo", "cell 4")
    assert board.moves == [4, 0]
    with pytest.raises(ValueError, match="unsteady gave the move 0"):
        board.act(5)
    assert "unsteady gave the move 0" in page(board)


def test_of_many_moves_only_the_legal_ones_have_buttons():
    class Wide(TensorScript):
        action_space = spaces.Discrete(500)

        def legal(self, t):
            return tf.range(500, dtype=tf.int64)[None] // 2 == 100 - t[:, None]

    board = rlnb.play(Wide((0, 1), ((0, 0), (0, 0))))
    click(board, "move 201")
    shown = [x.description for x in parts(board.widget, widgets.Button)]
    assert shown == ["move 198", "move 199", "Undo", "New game"]


def test_a_move_beyond_the_grid_has_a_button_of_its_own():
    class Drawn(Nim):
        def render(self, state):
            return np.zeros((4, 4, 3), np.uint8)

        def move_grid(self):
            return 1, 1

    board = rlnb.play(Drawn())
    assert [button(board, f"move {i}").layout.grid_area for i in (0, 1)] == ["1 / 1", None]


def test_bad_input_is_named():
    game = rlnb.TicTacToe()
    for keywords in {"opponent": "random"}, {"seat": 0}:
        with pytest.raises(ValueError, match="is a task for one player"):
            rlnb.play("rlnb/Cliff-v0", **keywords)
    with pytest.raises(TypeError, match="A player must be an agent"):
        rlnb.play(game, opponent="best")
    with pytest.raises(ValueError, match=r"seat must be .*; got 2"):
        rlnb.play(game, opponent="random", seat=2)
    with pytest.raises(ValueError, match="you play both seats"):
        rlnb.play(game, seat=1)

    board = rlnb.play(game, opponent=lowest, seat=1)
    for move in 0, -1, 9, 1.5, "cell 0", "middle", None:
        with pytest.raises(ValueError, match=r"is not a legal move. The legal ones are 1 \("):
            board.act(move)
    assert not parts(board.widget, widgets.Checkbox)
    with pytest.raises(ValueError, match="Only an agent has a view"):
        board.show_view()


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"move_grid": lambda _: (2, 2)}, "no more places than its 2 moves"),
        ({"move_grid": lambda _: 2}, r"must give \(rows, columns\)"),
        ({"move_grid": lambda _: (1, 2)}, "but no render"),
        ({"player_names": ("me",)}, "player_names must have 2 names"),
    ],
)
def test_a_game_that_declares_an_impossible_look_is_refused(declared, words):
    with pytest.raises(ValueError, match=words):
        rlnb.play(type("Odd", (Nim,), declared)())


def test_the_opponent_and_its_view_are_the_live_agents():
    class Named(Nim):
        action_names = "<i>one</i>", "two"

    agent = rlnb.DQN(Named(), **SMALL | {"hidden": (), "dueling": False})
    q = np.arange(16.0).reshape(8, 2) / 10  # by the stones that are left: taking two is best
    assign(agent.network, q, [0, 0])
    board = rlnb.play(Named(), opponent=agent)
    assert "would play" not in page(board)
    (toggle,) = parts(board.widget, widgets.Checkbox)
    toggle.value = True
    board.act(0)
    assert board.moves == [0, 1]
    assert board.view()["value"].to_dict() == pytest.approx({"<i>one</i>": 0.8, "two": 0.9})
    assert all(words in page(board) for words in ["would play two", "+0.80", "&lt;i&gt;one"])
    assert "<i>" not in page(board)

    assign(agent.network, -q, [0, 0])
    board.act(1)
    assert board.moves == [0, 1, 1, 0]
    assert board.view()["value"].to_dict() == pytest.approx(
        {"<i>one</i>": -0.2}
    )  # no other is legal
    board.show_view(False)
    assert not toggle.value
    assert "would play" not in page(board)
    with pytest.raises(ValueError, match="the opponent was built for"):
        rlnb.play(rlnb.TicTacToe(), opponent=agent)


@pytest.mark.thorough
def test_the_view_of_alphazero_is_its_search_from_the_persons_side(monkeypatch):
    agent = rlnb.AlphaZero(rlnb.TicTacToe(), **SMALL, play_simulations=40)
    board = rlnb.play(rlnb.TicTacToe(), opponent=agent, seat=1)
    for simulations in 40, 12:
        agent.set(play_simulations=simulations)
        assert board.view().visits.sum() == simulations
    assert board.view().prior.sum() == pytest.approx(1)
    assert not any(x.provisional for x in agent._run.learner.programs.values())  # or it is slow

    with monkeypatch.context() as patch:  # to set up a position
        replies = iter([0, 1, 8])
        patch.setattr(rlnb.AlphaZero, "predict", lambda *_, **__: ([next(replies)], None))
        board.restart()
        click(board, "cell 3", "cell 4")
    board.show_view()
    assert board.view().value["cell 5"] == pytest.approx(1)  # which wins at once
    assert "would play cell 5" in page(board)
    assert page(board).count("+1.00") >= 2  # in the table, and on the square

    agent.set(play_simulations=0)
    assert list(board.view()) == ["prior"]


@pytest.mark.e2e
@pytest.mark.parametrize("game", [tictactoe.env, connect_four.env], ids=["noughts", "four"])
def test_a_pettingzoo_game_has_its_picture_and_buttons(game):
    agent = rlnb.PPO(game, hidden=(8,), seed=0)
    board = rlnb.play(game, opponent=agent, seat=1)
    before, env = picture(board), game()
    env.reset()
    env.step(*board.moves)
    seen = env.last()[0]
    expected = agent.action_probabilities(seen)[seen["action_mask"] > 0]
    np.testing.assert_allclose(board.view().probability, expected, rtol=1e-5)

    click(board, f"move {board.legal[0]}")
    assert (picture(board) != before).any()
    board.undo()
    np.testing.assert_array_equal(picture(board), before)


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.AlphaZero])
@pytest.mark.parametrize("make", [rlnb.TicTacToe, tictactoe.env], ids=["tensors", "pettingzoo"])
def test_playing_leaves_training_as_it_would_have_been(cls, make):
    game = make()  # the very object that the agent was given
    played, left = (train(cls(env, **SMALL), 50) for env in (game, make()))
    board = rlnb.play(game, opponent=played)
    board.show_view()
    while not board.over:
        board.act(board.legal[0])
    board.undo()
    rlnb.tournament(lambda: game, {"it": played, "random": "random"}, 2)
    ours, theirs = (all_variables(train(agent, 50)) for agent in (played, left))
    for name, variable in ours.items():
        if "handle" not in name:  # which only names a Python object
            np.testing.assert_array_equal(variable, theirs[name], name)


@pytest.mark.e2e
def test_a_cell_that_is_run_again_leaves_no_widgets_behind(monkeypatch):
    shell, counts = SimpleNamespace(), []
    monkeypatch.setattr(cells, "ipython_shell", lambda: shell)
    for run in range(3):
        shell.parent_header = {"metadata": {"cellId": "board"}, "header": {"msg_id": run}}
        rlnb.play(Nim(), opponent=rlnb.TreeSearch(4)).act(0)
        gc.collect()
        counts.append(sum(issubclass(type(x), widgets.Widget) for x in gc.get_objects()))
    assert counts[1] == counts[2]


@pytest.mark.parametrize("game", [rlnb.TicTacToe(), Script()], ids=["drawn", "not drawn"])
def test_the_still_picture_follows_the_game(game, monkeypatch):
    stills = []

    def display(bundle, raw, display_id=None):
        stills.extend(value for kind, value in bundle.items() if kind == "image/png")
        return SimpleNamespace(update=display)

    monkeypatch.setattr("IPython.display.display", display)
    board = rlnb.play(game, opponent="random")
    board._ipython_display_()
    board.act(0)
    first, second = (np.asarray(Image.open(io.BytesIO(png))) for png in stills)
    assert (first != second).any()
