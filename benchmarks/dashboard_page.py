"""How soon the dashboard appears in JupyterLab, and how smooth it is. Run it on an idle machine.

Chromium's processor is slowed four times. One plain slider of ipywidgets is the peer, as it shows
what Jupyter itself takes.
"""

import runpy
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import Page

JUPYTER = runpy.run_path(str(Path(__file__).parents[1] / "tests/jupyter_page.py"))
ROUNDS = 5
SECONDS = 10
CELLS = {
    "short": """
import ipywidgets, rlnb
agent = rlnb.DQN("CartPole-v1", seed=0).learn(20_000, display=False)
print("ready")""",
    "long": """
agent = rlnb.PPO("CartPole-v1", seed=0)
for i in range(42):
    agent.learn(24_000, display=False).set(ent_coef=i / 10_000 + 0.001)
board = rlnb.dashboard(agent)
for i in range(8):
    board.fork(gamma=0.9 + i / 100)
print("ready")""",
    "slider": "ipywidgets.IntSlider()",
    "dashboard": "board = rlnb.dashboard(agent)\nboard",
}
# From the key that runs the cell, to the first frame that has a new element of this kind.
UNTIL_IT_APPEARS = """selector => {
    const old = new Set(document.querySelectorAll(selector));
    window.appears = new Promise(resolve => addEventListener("keydown", ({timeStamp}) => {
        const look = () => [...document.querySelectorAll(selector)].some(x => !old.has(x))
            ? resolve(performance.now() - timeStamp) : requestAnimationFrame(look);
        look();
    }, {once: true, capture: true}));
}"""
GAPS_BETWEEN_FRAMES = """async ms => {
    const times = [await new Promise(requestAnimationFrame)];
    while (times.at(-1) < times[0] + ms) times.push(await new Promise(requestAnimationFrame));
    return times.slice(1).map((time, i) => time - times[i]);
}"""


def smoothness(page: Page) -> str:
    gaps = page.evaluate(GAPS_BETWEEN_FRAMES, 1000 * SECONDS)
    return f"{len(gaps) / SECONDS:.0f} | {max(gaps):.0f}"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        JUPYTER["chromium"]() as browser,
        JUPYTER["opened"](browser, Path(folder), CELLS) as notebook,
    ):
        page = notebook.page

        def appearing(cell: str, selector: str) -> str:
            seconds = []
            for _ in range(ROUNDS):
                page.evaluate(UNTIL_IT_APPEARS, selector)
                notebook.run(cell)
                seconds.append(page.evaluate("window.appears") / 1000)
                page.wait_for_timeout(3000)
            return f"{statistics.median(seconds):.2f} | {max(seconds):.2f}"

        print("| Shown | Appears, median, s | Longest, s | Frames a second | Longest frame, ms |")
        print("|---|--:|--:|--:|--:|")
        notebook.run("short").get_by_text("ready").wait_for()
        notebook.slow_down(4)
        print(f"| one slider | {appearing('slider', '.noUi-handle')} | {smoothness(page)} |")
        for name, words in (
            ("short", "DQN, 20,000 steps"),
            ("long", "PPO, a million steps, 8 forks, 50 changes"),
        ):
            if name == "long":
                notebook.run(name).get_by_text("ready").wait_for(timeout=0)
            appears = appearing("dashboard", ".rlnb-main-curve canvas")
            board = JUPYTER["Board"](page.locator(".rlnb-dashboard"))
            board.scroll_to()
            board.click("Start")
            board.wait_for_training()
            print(f"| {words} | {appears} | {smoothness(page)} |", flush=True)
            board.pause()


if __name__ == "__main__":
    main()
