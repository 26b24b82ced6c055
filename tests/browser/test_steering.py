"""A student steers an agent in JupyterLab, beside other cells, interrupts and reloads."""

import re
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e
TESTS = Path(__file__).parents[1]
LESSON = nbformat.read(TESTS.parent / "notebooks/18_tuning_by_hand.ipynb", as_version=4)
# The lesson's first code cells come as shipped. Their outputs leave the notebook untrusted.
SHIPPED = [cell for cell in LESSON.cells if cell.cell_type == "code"]
CELLS = dict(zip(["agent", "dashboard", "never run"], SHIPPED, strict=False)) | {
    "meanwhile": "print('chose', agent.predict([0, 0, 0, 0])[0], board.running, end='.')",
    "sleep": "import time; print('sleeping'); time.sleep(100)",
    "run": "board.run(10**9)",
    "control": "board.controls['gamma']",
    "watch": "agent.watch()",
    "play": "rlnb.play('CartPole-v1', seed=0)",
    "browse": f"rlnb.load_sweep({str(TESTS / 'fixtures/sweep_v1')!r}).browse()",
}
NO_THREAD = """agent = rlnb.DQN("CartPole-v1", seed=0)
board = rlnb.dashboard(agent, speed=3000, threaded=False)
board"""


def lower_gamma(notebook, board):
    """The agent gets the slider's value, and no other slider changes anything."""
    board.drag("gamma", 0.2)
    expect(board.marks).to_contain_text("gamma=0.")
    board.wait_for_training()
    gamma = float(board.box("gamma").input_value())
    assert 0.5 < gamma < 0.95
    assert notebook.ask("agent.config.gamma") == gamma
    assert notebook.ask("set(agent.history.changes.setting)") == {"gamma"}


def type_settings(board):
    """On a dashboard that is training the original, and fork 1, which is selected."""
    board.root.get_by_text("More settings").click()
    for setting, typed, shown in [
        ("gamma", "0.9995", "0.9995"),
        ("epsilon", "0.0001", "0.0001"),
        ("learning_starts", "-1", "1000"),
        ("clip_rewards", "500", "500.0"),
        ("learning_rate", "linear(1e-3, 0, 1e6)", re.compile("≈")),
    ]:
        board.enter(setting, typed)
        expect(board.box(setting)).to_have_value(shown)
    board.enter("gamma", "0,95", key="Tab")
    expect(board.setting("gamma")).to_contain_text("Not set. Write numbers without")

    # The schedule moves on while a number is half typed.
    board.box("learning_rate").fill("0.00")
    for _ in range(3):
        board.wait_for_training()
    board.page.keyboard.type("03\n")
    expect(board.box("learning_rate")).to_have_value("0.0003")

    # So do the controls, to another agent. It gets the very value that the last one showed.
    board.click("original")
    board.box("gamma").fill("0.99")
    expect(board.box("epsilon")).to_have_value("0.9")
    board.page.keyboard.type("95\n")
    board.click("fork 1")
    board.enter("learning_starts", "123")
    expect(board.box("learning_starts")).to_have_value("123")


def reload_in_mid_training(notebook, board):
    notebook.reload()
    notebook.cell("dashboard").scroll_into_view_if_needed()
    expect(notebook.cell("dashboard").get_by_role("img")).to_be_visible()
    expect(board.root).to_have_count(0)
    for _ in range(20):  # the kernel hears of the new page a little after it shows
        expect(answer := notebook.run("meanwhile")).to_contain_text("chose")
        if "False" in answer.inner_text():
            break
    expect(answer).to_contain_text("False")
    notebook.dashboard("dashboard")
    expect(board.button("fork 1")).to_be_visible()
    board.wait_for_training()
    notebook.interrupt()
    expect(board.status).to_contain_text("paused")


def go_on_with_no_thread(notebook, board):
    """Running the cell again in mid-training replaces the dashboard."""
    board.click("Start")
    board.wait_for_training()
    notebook.rewrite("dashboard", NO_THREAD)
    notebook.run("dashboard")
    expect(board.status).to_contain_text(" 0 steps")
    board.click("Start")
    board.wait_for_training()
    lower_gamma(notebook, board)
    threads = notebook.ask("[x.name for x in __import__('threading').enumerate()]")
    assert "rlnb dashboard" not in threads
    assert notebook.ask("len(rlnb.lab.registry.boards)") == 1
    notebook.interrupt()
    expect(board.status).to_contain_text("paused")

    notebook.run("run")
    expect(notebook.cell("run").locator(".jp-InputPrompt")).to_contain_text("*")
    board.wait_for_training()
    notebook.interrupt()
    expect(notebook.cell("run")).to_contain_text("KeyboardInterrupt")
    expect(board.status).to_contain_text("paused")
    # Jupyter drops any cell that is sent before the failed one has ended.
    expect(notebook.cell("run").locator(".jp-InputPrompt")).not_to_contain_text("*")


def use_the_other_widgets(notebook, board):
    alone = notebook.run("control").get_by_role("textbox", name="gamma")
    alone.fill("0.25")
    alone.press("Enter")
    expect(board.box("gamma")).to_have_value("0.25")

    playback = notebook.run("watch").locator(".rlnb-playback")
    playback.get_by_label("frame").fill("2")
    expect(playback).to_contain_text("step 4, reward so far 4")
    expect(playback).to_contain_text("push right")

    game = notebook.run("play").locator(".rlnb-game")
    game.get_by_role("button", name="push left").click()
    expect(game).to_contain_text("1 step, reward 1")

    browser = notebook.run("browse").locator(".rlnb-browser")
    expect(browser).not_to_contain_text("did not finish")
    browser.locator(".noUi-handle, .ui-slider-handle").first.press("ArrowRight")
    expect(browser).to_contain_text("2 did not finish")


def test_a_student_steers_an_agent(open_notebook):
    notebook = open_notebook(CELLS)
    notebook.run("agent")
    board = notebook.dashboard("dashboard")
    expect(board.status).to_contain_text("0 steps · compiled loop on CPU:0 · paused")
    expect(board.root).to_contain_text("Greedy, at step 0")
    board.click("Start")
    board.wait_for_training()
    lower_gamma(notebook, board)
    expect(board.charts.nth(2)).to_have_accessible_name(re.compile("Mean Q.*original ends at"))

    # Other cells work meanwhile, get no stray output, and can be interrupted by themselves.
    expect(notebook.run("meanwhile")).to_have_text(re.compile(r"^chose [01] True\.$"))
    expect(notebook.run("sleep")).to_contain_text("sleeping")
    notebook.interrupt()
    expect(notebook.cell("sleep")).to_contain_text("KeyboardInterrupt")
    board.wait_for_training()

    board.pause()
    paused_at = board.steps()
    board.click("Step")
    expect(board.panel("Step")).to_contain_text(f"{paused_at:,} → {paused_at + 4:,}")
    for box in board.panel("Step").locator(".rlnb-scrolls, .rlnb-step").all():
        assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    board.click("Fork")
    expect(board.button("fork 1")).to_be_visible()
    board.click("Start")
    board.wait_for_training()

    board.open("Settings")
    type_settings(board)
    reload_in_mid_training(notebook, board)
    names = "gamma", "learning_rate", "epsilon", "clip_rewards", "learning_starts"
    settings = notebook.ask(f"[[getattr(x.config, k) for k in {names}] for x in board.agents]")
    assert settings == [[0.9995, 1e-6, 0.9, None, 1000], [0.9995, 3e-4, 1e-4, 500, 123]]

    go_on_with_no_thread(notebook, board)
    use_the_other_widgets(notebook, board)
