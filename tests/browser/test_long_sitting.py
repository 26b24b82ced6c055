"""Dozens of changes, forks, rewinds and undos in a seeded order, with a check after each."""

import random
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e
CELLS = {
    "cliff": """
import rlnb

agent = rlnb.QLearning("rlnb/Cliff-v0", seed=0, max_episode_steps=20)
board = rlnb.dashboard(agent, speed=1000)

def changes(agent):
    return agent.history.changes[["setting", "new"]].values

def truth():
    with board._my_turn():
        seen = board.past or board.agent
        return {
            "names": [board.roster.name(x) for x in board.agents],
            "selected": board.agents.index(board.agent),
            "is_past": board.past is not None,
            "steps": seen.steps,
            "settings": {k: str(getattr(seen.config, k)) for k in ("gamma", "epsilon")},
            "changes": [f"{k}={v}" for x in board.agents for k, v in changes(x)],
            "losses": [x.history.updates.loss.tolist()[-1:] for x in board.agents],
            "error": repr(board.error),
        }

board"""
}


class Sitting:
    """Each move waits until the page shows that it has been made."""

    def __init__(self, board, seed):
        self.board = board
        self.chance = random.Random(seed)

    def moves(self):
        """Those that can be made now, the commoner ones more than once."""
        board = self.board
        moves = [self.change, self.change, self.select, self.rewind]
        if board.past.is_visible():
            return [*moves, self.branch, self.come_back]
        moves += [self.train, self.train, self.fork]
        optional = {"Reset": self.reset, "Drop": self.drop, "Undo": self.undo}
        return moves + [move for name, move in optional.items() if board.button(name).is_enabled()]

    def train(self):
        self.board.click("Start")
        expect(self.board.button("Pause")).to_be_visible()
        self.board.page.wait_for_timeout(700)
        self.board.pause()

    def change(self):
        name = self.chance.choice(["gamma", "epsilon"])
        typed = f"0.{self.chance.randint(100, 999)}7"
        self.board.open("Settings")
        self.board.enter(name, typed)
        expect(self.board.box(name)).to_have_value(typed)

    def select(self):
        name = self.board.names.nth(self.chance.randrange(self.board.names.count()))
        name.click()
        expect(name).to_have_attribute("aria-pressed", "true")
        expect(self.board.past).to_be_hidden()

    def rewind(self):
        if (steps := self.board.steps()) > 1:
            step = self.chance.randrange(1, steps)
            self.board.root.get_by_role("slider", name="Go back to a step").fill(str(step))
            expect(self.board.past).to_contain_text(f"at step {step:,}")

    def come_back(self):
        self.board.click("Back to now")
        expect(self.board.past).to_be_hidden()

    def branch(self):
        self._click_for_names("Branch from here", 1)

    def fork(self):
        self._click_for_names("Fork", 1)

    def drop(self):
        self._click_for_names("Drop", -1)

    def reset(self):
        self.board.click("Reset")
        expect(self.board.status).to_contain_text(" 0 steps")

    def undo(self):
        was_a_drop = "drop" in self.board.button("Undo").get_attribute("title")
        self._click_for_names("Undo", int(was_a_drop))

    def _click_for_names(self, label, more):
        count = self.board.names.count()
        self.board.click(label)
        expect(self.board.names).to_have_count(count + more)


def assert_agrees(board, truth):
    assert truth["error"] == "None"
    expect(board.names).to_contain_text(truth["names"])
    expect(board.names).to_have_count(len(truth["names"]))
    expect(board.names.nth(truth["selected"])).to_have_attribute("aria-pressed", "true")
    expect(board.past).to_be_visible(visible=truth["is_past"])
    expect(board.status).to_contain_text(f" {truth['steps']:,} steps")
    for name, value in truth["settings"].items():
        expect(board.setting(name).locator("[type=text]")).to_have_value(value)
    for name, losses in zip(truth["names"], truth["losses"], strict=True):
        for loss in losses:
            # JavaScript writes 0.000005 where Python would write 5e-06.
            shown = board.page.evaluate("text => String(Number(text))", f"{loss:.4g}")
            ending = re.escape(f"{name} ends at {shown}.")
            expect(board.charts.nth(1)).to_have_accessible_name(re.compile(ending))

    # Each change is listed, and counted in exactly one of the timeline's marks.
    events = board.open("Events")
    for change in set(truth["changes"]):
        expect(events).to_contain_text(change)
    expect(events.get_by_text(re.compile("^(gamma|epsilon)="))).to_have_count(
        len(set(truth["changes"]))
    )
    board.page.evaluate("new Promise(requestAnimationFrame)")
    counts = board.marks.evaluate_all("marks => marks.map(mark => Number(mark.dataset.count))")
    assert sum(counts) == events.get_by_role("row").count()
    assert board.root.evaluate("root => root.scrollHeight <= root.clientHeight")


@pytest.mark.quick_cases("jupyterlab-40")
@pytest.mark.parametrize(("app", "length"), [("jupyterlab", 40), ("notebook", 100)])
def test_the_screen_agrees_with_the_agents_after_every_move(open_notebook, app, length):
    notebook = open_notebook(CELLS, app)
    board = notebook.dashboard("cliff")
    sitting = Sitting(board, seed=length)
    sitting.train()
    for _ in range(length):
        sitting.chance.choice(sitting.moves())()
        assert_agrees(board, notebook.ask("truth()"))
