"""The dashboard's parts on a laptop's screen: by pointer, by keyboard, and when the kernel dies."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e
CLIFF = 4, 12  # its height and width
CELLS = {
    "cliff": """
import rlnb
THREADED = __import__("ipywidgets").__version__ >= "8"  # with Colab's widgets, Colab's way
board = rlnb.dashboard(rlnb.QLearning("rlnb/Cliff-v0", seed=0), speed=3000, threaded=THREADED)
board""",
    "many": """
board.close()
rlnb.dashboard(rlnb.population(rlnb.QLearning, "rlnb/Cliff-v0", 6), threaded=THREADED)""",
    "large": """
world = rlnb.Gridworld("S" + "\\n".join(["." * 100] * 100)[1:-1] + "G")
rlnb.dashboard(rlnb.QLearning(world, seed=0), threaded=THREADED)""",
}
# The least contrast of any text with what lies behind it, as WCAG defines that.
LEAST_CONTRAST = """root => {
    const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
    function luminance(colours) {
        canvas.clearRect(0, 0, 1, 1);
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const pixel = [...canvas.getImageData(0, 0, 1, 1).data];
        const [r, g, b] = pixel.map(x => ((x / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    }
    const all = root.querySelectorAll(":not([aria-disabled=true], option, .rlnb-grid *)");
    const texts = [...all].filter(
        x => x.checkVisibility() && [...x.childNodes].some(c => c.nodeType === 3 && c.data.trim()));
    return Math.min(...texts.map(text => {
        const behind = [];
        for (let x = text; x; x = x.parentElement) {
            behind.unshift(getComputedStyle(x).backgroundColor);
        }
        const ratio = luminance([...behind, getComputedStyle(text).color]) / luminance(behind);
        return Math.max(ratio, 1 / ratio);
    }));
}"""


def exact_arrow(board, row, column):
    return board.root.locator(".rlnb-grid").last.locator("span").nth(row * CLIFF[1] + column)


def paint_while_it_learns(board):
    """A wall: the best way along the cliff's edge must now go round."""
    board.click("Start")
    expect(board.status).to_contain_text(re.compile(r" \d\d,\d+ steps"))
    expect(exact_arrow(board, 2, 4)).to_contain_text("→")
    board.paint(2, 5, *CLIFF)
    expect(exact_arrow(board, 2, 4)).to_contain_text("↑")
    expect(board.marks).to_have_accessible_name(re.compile("wall at row 2, column 5"))
    board.wait_for_training()


def visit_the_past(notebook, board):
    page = board.page
    page.mouse.move(*board.point(0.3))
    expect(board.root.locator(".rlnb-readout").first).to_contain_text("at step")
    page.mouse.click(*board.point(0.3))
    expect(board.past).to_contain_text("original at step")
    step = board.steps()
    assert 0.15 < step / notebook.ask("board.agent.steps") < 0.35
    expect(exact_arrow(board, 2, 4)).to_contain_text("→")  # there was no wall yet
    for label in "Reset", "Drop", "Undo":
        expect(board.button(label)).to_be_disabled()
    board.click("Save")
    board.says(f"Cliff-v0-{step}.rlnb")
    expect(board.open("Code")).to_contain_text(f"agent.learn({step:_},")
    board.click("Copy")
    expect(board.button("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == notebook.ask("board.code()")

    board.click("Step from here")
    expect(board.panel("Step")).to_contain_text(f"{step:,} → {step + 1:,}")
    board.button("Branch from here").dblclick()  # whose second click lands on another button
    board.open("Settings")
    board.enter("gamma", "0.5")
    expect(board.button("fork 1")).to_contain_text("gamma=0.5")
    expect(board.status).to_contain_text(f" {step + 1:,} steps")
    expect(board.open("Agents").get_by_role("row").last).to_contain_text("0.5")


def work_the_curves(board):
    page = board.page
    page.mouse.move(*board.point(0.1))
    page.mouse.down()
    page.mouse.move(*board.point(0.5), steps=5)
    page.mouse.up()
    expect(board.marks).to_have_count(1)  # the wall came later
    expect(board.past).to_be_hidden()
    board.marks.click()
    expect(board.panel("Events")).to_contain_text("2 of 3 events")
    page.mouse.dblclick(*board.point(0.5))
    expect(board.button("Zoom out")).to_be_hidden()

    board.choose("Add a curve", "Length of the gradient, before clipping")
    expect(board.charts).to_have_count(4)
    board.choose("Curve", "Loss")
    expect(board.charts.first).to_have_accessible_name(re.compile("^Loss"))
    board.button("log").first.click()
    expect(board.button("log").first).to_have_attribute("aria-pressed", "true")


def test_it_all_fits_a_laptop_in_either_theme(open_notebook):
    notebook = open_notebook(CELLS)
    board = notebook.dashboard("cliff")
    expect(notebook.page.locator(".jp-FileBrowser")).to_be_visible()
    expect(board.root).to_be_in_viewport(ratio=0.999)
    height = board.root.bounding_box()["height"]

    paint_while_it_learns(board)
    visit_the_past(notebook, board)
    work_the_curves(board)

    step = board.steps()
    board.click("Reset")
    expect(board.status).to_contain_text(" 0 steps")
    board.click("Undo")
    expect(board.status).to_contain_text(f" {step:,} steps")
    board.click("Fork")
    expect(board.names).to_have_count(3)
    board.button("Drop").dblclick(delay=150)
    board.paint(3, 0, *CLIFF)
    board.says("the only start")
    expect(board.names).to_have_count(2)

    board.click("Worst episodes")
    expect(board.panel("Episodes").get_by_role("row")).to_have_count(11)
    board.open("Settings")
    board.choose("Breakpoint", "pause if the loss jumps")
    board.enter("learning_rate", "3")
    board.click("Start")
    board.says("loss jumps to")
    assert board.root.bounding_box()["height"] == height

    assert board.root.evaluate(LEAST_CONTRAST) >= 4.5
    notebook.use_theme("Dark")
    expect(board.root).to_have_css("color-scheme", "dark")
    assert board.root.evaluate(LEAST_CONTRAST) >= 4.5

    board = notebook.dashboard("many")
    board.click("Start")
    expect(board.status).to_contain_text(re.compile("6 × QLearning.*median reward"))
    expect(board.button("Advise")).to_be_disabled()
    board.click("Fork")
    expect(board.button("fork 1")).to_be_visible()
    board.enter("epsilon", "0.9")
    expect(board.root).to_contain_text("Fork 1 against original: worse.")

    # Saved, and opened again with no kernel, it is a picture and no error.
    still = notebook.cell("many").get_by_text("This is only a picture")
    expect(still).to_be_hidden()
    board.pause()  # as it would go on changing its picture
    notebook.save()
    notebook.shut_down_kernel()
    expect(board.root.get_by_role("alert").first).to_contain_text("nothing is training")
    notebook.reload()
    notebook.cell("many").scroll_into_view_if_needed()
    expect(still).to_be_visible()
    expect(notebook.cell("many").locator(".jupyter-widgets")).to_be_hidden()


def tab_to(board, control, key="Tab"):
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            return
        board.page.keyboard.press(key)
    pytest.fail(f"The keyboard does not reach {control}.")


def assert_stopped(board):
    expect(board.root.get_by_role("alert").first).to_contain_text("nothing is training")
    expect(board.status).to_contain_text("stopped")
    expect(board.button("Pause")).to_be_hidden()
    expect(board.button("Fork")).to_be_disabled()


@pytest.mark.quick_cases("notebook")
@pytest.mark.parametrize("app", ["notebook", "jupyterlab"])
def test_by_keyboard_on_a_busy_machine_until_the_kernel_dies(
    open_notebook, has_colabs_widgets, app
):
    notebook = open_notebook(CELLS, app)
    keys = notebook.page.keyboard
    notebook.slow_down(4)
    # However fast this machine is, every script misses anywidget's deadline of 2 s.
    notebook.page.evaluate("""() => {
        const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (ms) => timeout(ms === 2000 ? 0 : ms);
    }""")
    board = notebook.dashboard("cliff")
    board.button("Start").press("Enter")
    expect(board.status).to_contain_text(re.compile(r" \d+,\d+ steps"))
    keys.press("Space")
    expect(board.status).to_contain_text("paused")

    tab_to(board, board.root.get_by_role("slider", name="Go back to a step"))
    keys.press("PageDown")
    expect(board.past).to_be_visible()
    tab_to(board, board.setting("gamma").get_by_role("slider"))
    keys.press("ArrowLeft")
    expect(board.button("fork 1")).to_contain_text("gamma=0.988")
    tab_to(board, board.root.locator(".rlnb-grid").first)
    for key in "ArrowDown", "ArrowRight", "ArrowRight", "Enter":
        keys.press(key)
    tab_to(board, board.root.get_by_role("tab", name="Settings"), "Shift+Tab")
    keys.press("ArrowLeft")
    expect(board.panel("Code")).to_contain_text(r"\n..#.........\n")

    # A large map is a picture, which can be painted too.
    large = notebook.dashboard("large")
    large.paint(0, 50, 100, 100)
    expect(large.marks).to_have_accessible_name(re.compile("wall at row [01], column (49|50|51)"))

    board.click("Start")
    board.wait_for_training()
    notebook.kill_kernel()
    assert_stopped(board)
    if has_colabs_widgets:
        # JupyterLab 3 can lose its line to the new kernel, if a widget wrote to the dead one.
        notebook.reload()

    board = notebook.dashboard("cliff")
    expect(board.status).to_contain_text("paused")
    board.click("Start")
    board.wait_for_training()
    notebook.restart_kernel()
    assert_stopped(board)


@pytest.mark.thorough
def test_advice_is_asked_for_and_tried(open_notebook):
    notebook = open_notebook(CELLS)
    board = notebook.dashboard("cliff")
    board.enter("learning_rate", "0.0001")
    board.open("Advice")
    board.choose("Time for advice", "20 s")
    board.choose("Length of a trial", "of 10,000 steps")
    board.click("Advise")
    expect(board.panel("Advice").get_by_role("progressbar")).to_be_visible()
    best = board.panel("Advice").get_by_role("button", name="Try learning_rate").first
    change = best.get_attribute("aria-label").removeprefix("Try ")
    best.click()
    expect(board.button("fork 1")).to_contain_text(change)
