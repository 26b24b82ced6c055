"""The board of a game for two in a real notebook: by pointer, by keyboard, and once saved."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e
CELLS = {
    "noughts": """
import numpy as np
import rlnb

def lowest(observation, action_mask):
    return np.flatnonzero(action_mask)[0]

board = rlnb.play(rlnb.TicTacToe(), opponent=lowest)
board""",
    "four": """
agent = rlnb.AlphaZero(rlnb.ConnectFour(), hidden=(8,), play_simulations=32, seed=0)
four = rlnb.play(rlnb.ConnectFour(), opponent=agent)
four""",
    "zoo": """
from pettingzoo.classic.tictactoe import tictactoe
zoo = rlnb.play(tictactoe.env, opponent=rlnb.DQN(tictactoe.env, seed=0), seat=1)
zoo""",
    "own": """
from gymnasium import spaces
from rlnb.core import tf

class Marked(rlnb.TensorGame):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    action_names = player_names = "<b>one</b>", "$x$"
    def start(self, n, random): return tf.zeros([n], tf.int64)
    def player(self, t): return t % 2
    def legal(self, t): return tf.ones([t.shape[0], 2], tf.bool)
    def step(self, t, action, random): return t + 1, tf.zeros([t.shape[0], 2]), t >= 2
    def observe(self, t, player): return t

def broken(observation):
    raise RuntimeError("<i>no</i> $idea$")

rlnb.play(Marked(), opponent=broken)""",
}


class Table:
    """What a person can do at the board that a cell shows."""

    def __init__(self, notebook, cell):
        self.page = notebook.page
        self.root = notebook.run(cell).locator(".rlnb-board")
        self.status = self.root.get_by_role("status")
        self.picture = self.root.locator("img")
        expect(self.status).to_contain_text("Your move.")
        self.root.evaluate("root => root.scrollIntoView({block: 'center'})")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def click_at(self, across, down):
        """So far across the picture, and so far down it, whatever lies there."""
        expect(self.root.locator(".rlnb-waiting")).to_have_count(0)
        self.picture.scroll_into_view_if_needed()
        box = self.picture.bounding_box()
        self.page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])

    def says(self, words):
        expect(self.status).to_contain_text(words)

    def brightness(self):
        """Of the verdict's letters, from 0 to 255."""
        colour = self.status.locator("div").first.evaluate("x => getComputedStyle(x).color")
        return int(colour.partition("(")[2].partition(",")[0])


def win_by_pointer(notebook, table):
    blank = table.picture.get_attribute("src")
    table.click_at(0.95, 0.05)
    table.says("lowest played cell 0.")
    expect(table.picture).not_to_have_attribute("src", blank)
    expect(table.button("cell 0")).to_be_disabled()
    table.click_at(0.1, 0.1)  # which is taken
    table.click_at(0.5, 0.5)
    table.says("lowest played cell 1.")
    table.click_at(0.3, 0.7)
    table.says("You won.")
    table.says("Wins: 1 for you, 0 for lowest.")
    assert notebook.ask("board.moves") == [2, 0, 4, 1, 6]

    table.button("Undo").click()
    table.says("Wins: 0 for you")
    assert notebook.ask("board.moves") == [2, 0, 4, 1]


def lose_by_keyboard(notebook, table):
    keyboard = table.page.keyboard
    table.root.get_by_role("combobox").select_option(label="O")
    table.says("lowest played cell 0.")
    expect(table.button("cell 4")).to_be_enabled()
    table.button("cell 3").focus()
    keyboard.press("Tab")
    keyboard.press("Enter")
    table.says("lowest played cell 1.")
    expect(table.button("cell 4")).to_be_disabled()
    keyboard.press("Tab")
    expect(table.button("cell 5")).to_be_focused()
    keyboard.press("Space")
    table.says("You lost.")
    assert notebook.ask("board.moves") == [0, 4, 1, 5, 2]

    table.button("New game").press("Enter")
    table.says("Your move.")
    table.says("Wins: 0 for you, 1 for lowest.")


def see_the_search(notebook):
    table = Table(notebook, "four")
    table.click_at(0.5, 0.9)
    table.says("AlphaZero played column")
    assert notebook.ask("four.moves")[0] == 3
    table.root.get_by_role("checkbox").check()
    expect(table.root.locator("th")).to_have_text(["move", "prior", "visits", "value"])
    visits = table.root.locator("td:nth-child(3)").all_inner_texts()
    assert sum(map(int, visits)) == 32

    labels = table.root.locator(".rlnb-label > div")
    expect(labels).to_have_text(table.root.locator("td:nth-child(4)").all_inner_texts())
    label, column = labels.last.bounding_box(), table.button("column 6").bounding_box()
    assert column["x"] <= label["x"] <= column["x"] + column["width"] - label["width"]
    labels.last.click(force=True)  # a label does not get in the way
    expect(table.root.locator(".rlnb-waiting")).to_have_count(0)
    assert notebook.ask("four.moves")[2] == 6

    assert table.brightness() < 80
    notebook.use_theme("Dark")
    assert table.brightness() > 180
    table.root.get_by_role("checkbox").uncheck()
    expect(labels).to_have_count(0)


def play_with_buttons(notebook):
    table = Table(notebook, "zoo")
    first, *_ = notebook.ask("zoo.moves")
    expect(table.button(f"move {first}")).to_be_disabled()
    expect(table.picture).to_be_visible()
    table.button(f"move {(first + 1) % 9}").click()
    expect(table.root.locator(".rlnb-surface button:disabled")).to_have_count(3)
    table.root.get_by_role("checkbox").check()
    expect(table.root.locator("th")).to_have_text(["move", "value"])

    table = Table(notebook, "own")
    expect(table.root).to_contain_text("What <b>one</b> observes")
    table.button("<b>one</b>").click()
    expect(table.root.get_by_role("alert")).to_have_text("RuntimeError: <i>no</i> $idea$")
    expect(table.root.locator("b, i:not(.fa), .MathJax")).to_have_count(0)
    table.button("Undo").click()
    expect(table.root.get_by_role("alert")).to_have_count(0)


def test_a_person_plays_in_either_seat_and_sees_what_the_agent_thinks(open_notebook):
    notebook = open_notebook(CELLS)
    table = Table(notebook, "noughts")
    still = notebook.cell("noughts").locator("[class$=-still] img")
    blank = still.get_attribute("src")
    win_by_pointer(notebook, table)
    lose_by_keyboard(notebook, table)
    see_the_search(notebook)
    play_with_buttons(notebook)

    expect(still).to_be_hidden()
    notebook.save()
    notebook.shut_down_kernel()
    notebook.reload()
    notebook.cell("noughts").scroll_into_view_if_needed()
    expect(still).to_be_visible()
    expect(still).not_to_have_attribute("src", blank)  # it has followed the game
