"""The dashboard and the scrubber in real JupyterLab, driven through Chromium."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import nbformat
import pytest
from helpers import kill_with_children
from playwright.sync_api import Error, expect, sync_playwright

OLDEST = Path(__file__).parents[2] / ".venv-oldest/bin/python"
LESSON = Path(__file__).parents[2] / "notebooks/18_tuning_by_hand.ipynb"
expect.set_options(timeout=120_000)

# The lesson's first code cells come as shipped. Their outputs leave the notebook untrusted.
SHIPPED = "agent", "dashboard", "never run"
NO_THREAD = """agent = rlnb.DQN("CartPole-v1", seed=0)
board = rlnb.dashboard(agent, speed=3000, threaded=False)
board"""
CELLS = {
    "meanwhile": "print('chose', agent.predict([0, 0, 0, 0])[0], board.running, end='.')",
    "changes": "print(*agent.history.changes.setting.unique(), agent.config.gamma, end='.')",
    "settings": """
for c in (each.config for each in board.agents):
    print(c.gamma, c.learning_rate, c.epsilon, c.clip_rewards, c.learning_starts, end=";")""",
    "sleep": "import time; print('sleeping'); time.sleep(100)",
    "trainers": """
import threading, ipywidgets, ipykernel
from rlnb.lab.registry import boards
trainers = sum(t.name == "rlnb dashboard" for t in threading.enumerate())
print(len(boards), trainers, ipywidgets.__version__, ipykernel.__version__, end=";")""",
    "run": "board.run(10**9)",
    "small": """
import rlnb
THREADED = __import__("ipywidgets").__version__ >= "8"  # with Colab's widgets, Colab's way
board = rlnb.dashboard(rlnb.QLearning("rlnb/Cliff-v0", seed=0), speed=3000, threaded=THREADED)
board""",
    "many": """
board.close()
rlnb.dashboard(rlnb.population(rlnb.QLearning, "rlnb/Cliff-v0", 6), threaded=THREADED)""",
    "large": """
import rlnb
world = rlnb.Gridworld("S" + "\\n".join(["." * 100] * 100)[1:-1] + "G")
rlnb.dashboard(rlnb.QLearning(world, seed=0), threaded=THREADED)""",
    "watch": "agent.watch()",
    "play": "rlnb.play('CartPole-v1', seed=0)",
    "browse": f"rlnb.load_sweep({str(Path(__file__).parents[1] / 'fixtures/sweep_v1')!r}).browse()",
}


def unavailable(reason):
    (pytest.fail if os.environ.get("RLNB_NEEDS_BROWSER") else pytest.skip)(reason)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        system = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
        try:
            browser = playwright.chromium.launch(executable_path=system)
        except Error:
            unavailable("Chromium is not installed: run `.venv/bin/playwright install chromium`")
        yield browser.new_page(viewport={"width": 1400, "height": 4000})
        browser.close()


@pytest.fixture
def lab(request, page, tmp_path):
    """Under `make test-oldest` it has Colab's stack, as ipywidgets 7 needs JupyterLab 3."""
    stack = "oldest" if version("ipywidgets").startswith("7.") else "current"
    python = OLDEST if stack == "oldest" else sys.executable
    if not Path(python).exists():
        unavailable("Colab's widgets are not installed: run `make .venv-oldest/installed`")
    notebook = nbformat.read(LESSON, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"][: len(SHIPPED)]
    if "small_screen" in request.node.name:  # with no outputs, a notebook is trusted once it is run
        page.set_viewport_size({"width": 1280, "height": 720})
        notebook.cells = [nbformat.v4.new_code_cell("") for _ in SHIPPED]
    notebook.cells += [nbformat.v4.new_code_cell(source.strip()) for source in CELLS.values()]
    nbformat.write(notebook, tmp_path / "lab.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", f"--ServerApp.token={token}", "--allow-root"]
    options += [
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    env = os.environ | {name: str(tmp_path / f".{name}") for name in folders}
    command = [python, "-m", "jupyterlab", "--no-browser", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=env) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/lab.ipynb?token={token}", timeout=120_000)
            expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
            page.add_style_tag(content=".Toastify {display: none}")  # which would hide buttons
            yield Lab(page, stack, token)
        finally:
            kill_with_children(server)


class Lab:
    def __init__(self, page, stack, token):
        self.page, self.stack, self.token = page, stack, token
        self.board = page.locator(".rlnb-dashboard")
        self.status = self.board.locator(".rlnb-status")

    def cell(self, name):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth([*SHIPPED, *CELLS].index(name))

    def run(self, name):
        self.cell(name).locator(".jp-InputPrompt").click()
        self.page.keyboard.press("Control+Enter")
        return self.cell(name).locator(".jp-OutputArea")

    def click(self, label):
        self.board.get_by_role("button", name=label).click()

    def start(self):
        play = self.board.locator(".widget-play button")
        play.first.click() if play.count() else self.click("Start")

    def point(self, share):
        """So far along the first panel, and halfway up."""
        (panel := self.board.locator(".nsewdrag").first).scroll_into_view_if_needed()
        box = panel.bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def says(self, words):
        """Where it can be seen, with no scrolling by the user."""
        expect(message := self.board.locator(".rlnb-message")).to_contain_text(words)
        expect(message).to_be_in_viewport(ratio=0.9)

    def interrupt(self):
        self.page.get_by_title("Interrupt the kernel").first.click()

    def steps(self):
        return int(re.search(r"([\d,]+) steps ·", self.status.inner_text())[1].replace(",", ""))

    def wait_for_training(self):
        expect(self.status).to_contain_text("steps/s")
        expect(self.status).not_to_contain_text(f" {self.steps():,} steps")

    def box(self, setting):
        return self.board.locator(f".rlnb-{setting}").get_by_role("textbox")

    def shown(self, setting):
        return self.board.locator(f".rlnb-{setting} .rlnb-value")

    def enter(self, setting, typed, key="Enter"):
        self.box(setting).fill(typed)
        self.box(setting).press(key)
        expect(self.box(setting)).to_be_empty()

    def save(self):
        unsaved = self.page.locator(".lm-TabBar-tab.jp-mod-dirty")
        for _ in range(30):  # a last picture may come after the first try
            self.page.get_by_title(re.compile("^Save .*checkpoint")).first.click()
            self.page.wait_for_timeout(1000)
            if not unsaved.count():
                return
        pytest.fail("The notebook was not saved.")

    def shut_down_kernel(self):
        api = self.page.url.split("/lab")[0] + "/api/sessions"
        for session in self.page.request.get(api, params={"token": self.token}).json():
            self.page.request.delete(f"{api}/{session['id']}", params={"token": self.token})

    def reload(self):
        self.page.on("dialog", lambda unsaved: unsaved.accept())
        self.page.reload()
        expect(self.page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()

    def lower_gamma(self):
        handle = self.board.locator(".rlnb-gamma").locator(".noUi-handle, .ui-slider-handle")
        handle.hover()
        box = handle.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(box["x"] - 15, box["y"] + 5)
        self.page.mouse.up()

    def gamma_taken(self):
        """Checks that the agent has the slider's value, and that no other slider changed it."""
        expect(self.shown("gamma")).not_to_have_text("0.99")
        self.wait_for_training()
        shown = float(self.shown("gamma").inner_text())
        assert shown < 0.98
        expect(self.run("changes")).to_have_text(f"gamma {shown}.")


def type_settings(lab):
    """On a dashboard that is training the original, and fork 1, which is selected."""
    for setting, typed, shown in [
        ("gamma", "0.9995", "0.9995"),
        ("epsilon", "0.0001", "0.0001"),
        ("learning_starts", "-1", "1000"),
        ("clip_rewards", "500", "500.0"),
        ("learning_rate", "linear(1e-3, 0, 1e6)", re.compile("≈")),
    ]:
        lab.enter(setting, typed)
        expect(lab.shown(setting)).to_have_text(shown)
    lab.enter("gamma", "0,95", key="Tab")
    expect(lab.board.locator(".rlnb-gamma")).to_contain_text("Not set. Write numbers without")

    # The schedule moves on while a number is half typed.
    lab.box("learning_rate").press_sequentially("0.00")
    expect(lab.shown("learning_rate")).not_to_have_text(lab.shown("learning_rate").inner_text())
    lab.page.keyboard.type("03\n")
    expect(lab.shown("learning_rate")).to_have_text("0.0003")

    # So do the controls, to another agent. It gets the very value that the last one showed.
    lab.click("original")
    lab.box("gamma").press_sequentially("0.99")
    expect(lab.shown("epsilon")).to_have_text("0.9")
    lab.page.keyboard.type("95\n")
    lab.click("fork 1")
    lab.enter("learning_starts", "123")
    expect(lab.shown("learning_starts")).to_have_text("123")


def reload_in_mid_training(lab):
    lab.reload()
    expect(lab.cell("dashboard").get_by_role("img")).to_be_visible()
    expect(lab.board).to_have_count(0)
    for _ in range(20):  # the kernel hears of the new page a little after it shows
        expect(answer := lab.run("meanwhile")).to_contain_text("chose")
        if "False" in answer.inner_text():
            break
    expect(answer).to_contain_text("False")
    lab.run("dashboard")
    expect(lab.board.get_by_role("button", name="fork 1")).to_be_visible()
    lab.wait_for_training()
    lab.interrupt()
    expect(lab.status).to_contain_text("paused")


@pytest.mark.e2e
def test_a_student_steers_an_agent(lab):
    lab.run("agent")
    lab.run("dashboard")
    expect(lab.status).to_contain_text("0 steps · compiled loop on CPU:0 · paused")
    lab.click("Start")
    lab.wait_for_training()
    lab.lower_gamma()
    lab.gamma_taken()
    expect(lab.board.locator(".js-line")).to_have_count(3)
    expect(lab.board).to_contain_text("Greedy, at step")

    # Other cells work meanwhile, get no stray output, and can be interrupted by themselves.
    expect(lab.run("meanwhile")).to_have_text(re.compile(r"^chose [01] True\.$"))
    expect(lab.run("sleep")).to_contain_text("sleeping")
    lab.interrupt()
    expect(lab.cell("sleep")).to_contain_text("KeyboardInterrupt")
    lab.wait_for_training()

    lab.click("Pause")
    expect(lab.status).to_contain_text("paused")
    paused_at = lab.steps()
    lab.click("Step")
    expect(lab.board.locator(".rlnb-step")).to_contain_text(f"{paused_at:,} → {paused_at + 4:,}")
    lab.click("Fork")
    expect(lab.board.get_by_role("button", name="fork 1")).to_be_visible()
    lab.click("Start")
    lab.wait_for_training()

    type_settings(lab)
    reload_in_mid_training(lab)
    settings = "0.9995 1e-06 0.9 None 1000;0.9995 0.0003 0.0001 500.0 123;"
    expect(lab.run("settings")).to_have_text(settings)

    # Running the cell again in mid-training replaces the dashboard, here by one with no thread.
    lab.click("Start")
    lab.wait_for_training()
    lab.cell("dashboard").locator(".cm-content, .CodeMirror-code").click()
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.insert_text(NO_THREAD)
    lab.run("dashboard")
    expect(lab.status).to_contain_text(" 0 steps")
    lab.start()
    lab.wait_for_training()
    lab.lower_gamma()
    lab.gamma_taken()
    versions = r"7\.7\.\d+ 6\.17" if lab.stack == "oldest" else r"([89]|\d\d)\."
    expect(lab.run("trainers")).to_have_text(re.compile(rf"^1 0 {versions}"))

    lab.interrupt()
    expect(lab.status).to_contain_text("paused")

    lab.run("run")
    expect(lab.cell("run").locator(".jp-InputPrompt")).to_contain_text("*")
    lab.wait_for_training()
    lab.interrupt()
    expect(lab.cell("run")).to_contain_text("KeyboardInterrupt")
    expect(lab.status).to_contain_text("paused")
    # Jupyter drops any cell that is sent before the failed one has ended.
    expect(lab.cell("run").locator(".jp-InputPrompt")).not_to_contain_text("*")

    playback = lab.run("watch").locator(".rlnb-playback")
    playback.get_by_label("frame").fill("2")
    expect(playback).to_contain_text("step 4, reward so far 4")
    expect(playback).to_contain_text("push right")

    game = lab.run("play").locator(".rlnb-game")
    game.get_by_role("button", name="push left").click()
    expect(game).to_contain_text("1 steps, reward 1")

    browser = lab.run("browse").locator(".rlnb-browser")
    expect(browser).not_to_contain_text("did not finish")
    browser.locator(".noUi-handle, .ui-slider-handle").first.press("ArrowRight")
    expect(browser).to_contain_text("2 did not finish")


@pytest.mark.e2e
def test_the_instruments_on_a_busy_machine(lab, tmp_path):
    page, board = lab.page, lab.board
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 6})
    # However fast this machine is, every script misses anywidget's deadline of 2 s.
    page.evaluate("""() => {
        const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (ms) => timeout(ms === 2000 ? 0 : ms);
    }""")
    page.set_default_timeout(120_000)
    lab.run("small")
    expect(lab.status).to_contain_text("paused")
    lab.start()
    expect(lab.status).to_contain_text(re.compile(r" \d+,\d+ steps"))
    expect(board.locator(".js-line")).to_have_count(3)
    lab.interrupt()
    expect(lab.status).to_contain_text("paused")
    board.get_by_label("row 2, column 5").first.click()
    expect(board.get_by_label("row 2, column 4").last).to_contain_text("↑")
    expect(board.locator(".rlnb-curves")).to_contain_text("new map")
    lab.click("Code")
    lab.says("agent.set_env")
    board.screenshot(path=tmp_path / "small.png")
    lab.click("Close")
    expect(board.locator(".rlnb-message")).not_to_contain_text("agent.set_env")

    # A large map is a picture, which can be painted too.
    large = lab.run("large")
    large.get_by_alt_text("The value of each cell").first.click(position={"x": 23, "y": 2})
    expect(large.locator(".rlnb-curves")).to_contain_text("new map")
    large.get_by_role("button", name="Code").click()
    expect(large.locator(".rlnb-message")).to_contain_text("text='S....#...")
    large.screenshot(path=tmp_path / "large.png")


@pytest.mark.e2e
def test_the_instruments_on_a_small_screen(lab):
    page, board, curves = lab.page, lab.board, lab.board.locator(".rlnb-curves")
    lab.run("small")
    board.get_by_role("combobox").nth(1).select_option("pause if the loss jumps")
    board.get_by_role("combobox").nth(1).select_option("no breakpoint")
    lab.start()
    expect(lab.status).to_contain_text(re.compile(r" \d\d,\d+ steps"))

    # A wall, while it learns: the best way along the cliff's edge must now go round.
    exact = board.get_by_label("row 2, column 4").last
    expect(exact).to_contain_text("→")
    board.get_by_label("row 2, column 5").first.click()
    expect(exact).to_contain_text("↑")
    expect(curves).to_contain_text("new map")
    lab.wait_for_training()

    page.mouse.move(*lab.point(0.5))
    expect(curves.locator(".hovertext")).to_contain_text("at step")
    page.mouse.click(*lab.point(0.5))
    expect(past := board.locator(".rlnb-past")).to_contain_text("original at step")
    step = int(re.search(r"step ([\d,]+)", past.inner_text())[1].replace(",", ""))
    assert 0.2 < step / lab.steps() < 0.7
    expect(board).to_contain_text(f"Greedy, at step {step:,}:")
    lab.click("Step from here")
    lab.says(f"{step:,} → {step + 1:,}")
    lab.click("Branch from here")
    lab.enter("gamma", "0.5")
    expect(curves.locator(".legend")).to_contain_text("fork 1 (gamma=0.5")

    ticks = curves.locator(".xtick").all_text_contents()
    page.mouse.move(*lab.point(0.1))
    page.mouse.down()
    page.mouse.move(*lab.point(0.3), steps=5)
    page.mouse.up()
    expect(curves.locator(".xtick")).not_to_have_text(ticks)
    curves.locator("summary").click()
    curves.get_by_label("grad_norm").check()
    expect(curves).to_contain_text("Length of the gradient")

    for button, words in ("Save", "fork-1"), ("Code", "agent.set(gamma=0.5)"):
        lab.click(button)
        lab.says(words)
    lab.click("Reset")
    expect(lab.status).to_contain_text(" 0 steps")
    lab.click("Undo")
    expect(lab.status).to_contain_text(f" {step + 1:,} steps")
    board.get_by_label("row 3, column 0").first.click()  # the start, far below the messages
    lab.says("the only start")
    board.get_by_role("combobox").nth(1).select_option("pause if the loss jumps")
    lab.enter("learning_rate", "3")
    lab.start()
    lab.says("loss jumps to")

    lab.run("many")
    expect(lab.status).to_contain_text("6 × QLearning")
    lab.start()
    expect(lab.status).to_contain_text("median reward")
    expect(curves.locator(".js-fill")).to_have_count(3)
    lab.click("Fork")
    expect(board.get_by_role("button", name="fork 1")).to_be_visible()
    lab.enter("epsilon", "0.9")
    expect(lab.status).to_contain_text("Fork 1 against original: worse.")

    # Saved, and opened again with no kernel, it is a picture and no error.
    still = lab.cell("many").get_by_text("This is only a picture")
    expect(still).to_be_hidden()
    lab.interrupt()  # as it would go on changing its picture
    expect(lab.status).to_contain_text("paused")
    lab.save()
    lab.shut_down_kernel()
    lab.reload()
    lab.cell("many").scroll_into_view_if_needed()
    expect(still).to_be_visible()
    expect(lab.cell("many").locator(".jupyter-widgets")).to_be_hidden()
