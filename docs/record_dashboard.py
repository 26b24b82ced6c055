"""Makes the README's animation, by using the dashboard in JupyterLab. Run it on an idle machine."""

import io
import runpy
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Locator

DOCS = Path(__file__).parent
JUPYTER = runpy.run_path(str(DOCS.parent / "tests/jupyter_page.py"))
CELL = """
import rlnb

rlnb.DQN("CartPole-v1").learn(2000, display=False).rewind(1500)  # so that nothing has to compile
rlnb.dashboard(rlnb.DQN("CartPole-v1", seed=0), speed=5000)"""
SECONDS_A_FRAME = 0.15
ARROW = (0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)


class Camera:
    """Films a dashboard. A screenshot has no pointer, so it draws one."""

    def __init__(self, dashboard: Locator) -> None:
        box = dashboard.bounding_box()
        assert box is not None
        self.frames: list[Image.Image] = []
        self._page = dashboard.page
        self._box = box
        self._pointer = box["x"] + 300, box["y"] + 120

    def film(self, seconds: float) -> None:
        for _ in range(round(seconds / SECONDS_A_FRAME)):
            due = time.perf_counter() + SECONDS_A_FRAME
            frame = Image.open(io.BytesIO(self._page.screenshot(clip=self._box))).convert("RGB")
            x, y = self._pointer[0] - self._box["x"], self._pointer[1] - self._box["y"]
            ImageDraw.Draw(frame).polygon([(x + i, y + j) for i, j in ARROW], "black", "white")
            self.frames.append(frame)
            time.sleep(max(0, due - time.perf_counter()))

    def move_to(self, target: Locator, share: float = 0.5) -> None:
        """To so far along the target's width."""
        box = target.bounding_box()
        assert box is not None
        x, y = self._pointer
        across = box["x"] + share * box["width"] - x
        down = box["y"] + box["height"] / 2 - y
        for done in 0.4, 0.8, 1:
            self._pointer = x + done * across, y + done * down
            self._page.mouse.move(*self._pointer)
            self.film(SECONDS_A_FRAME)

    def click(self, target: Locator, share: float = 0.5) -> None:
        self.move_to(target, share)
        self._page.mouse.click(*self._pointer)

    def save(self, path: Path) -> None:
        # With one palette for all the frames, the file holds only what changes between them.
        sample = Image.new("RGB", (self.frames[0].width, 2 * self.frames[0].height))
        sample.paste(self.frames[len(self.frames) // 5])
        sample.paste(self.frames[-1], (0, self.frames[0].height))
        palette = sample.quantize(96, Image.Quantize.MAXCOVERAGE)
        first, *rest = (x.quantize(palette=palette, dither=Image.Dither.NONE) for x in self.frames)
        first.save(path, save_all=True, append_images=rest, duration=1000 * SECONDS_A_FRAME, loop=0)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        JUPYTER["chromium"]() as browser,
        JUPYTER["opened"](browser, Path(folder), {"dashboard": CELL}) as notebook,
    ):
        board = notebook.dashboard("dashboard")
        board.root.get_by_text("Greedy, at step").wait_for()
        board.scroll_to()
        camera = Camera(board.root)

        camera.click(board.button("Start"))
        camera.film(4)
        camera.click(board.button("Fork"))
        camera.film(0.5)
        camera.click(board.setting("gamma").get_by_role("slider"), 0.15)
        camera.film(4)
        camera.click(board.root.locator(".u-over").first, 0.3)
        camera.film(2)
        camera.click(board.root.get_by_role("tab", name="Code"))
        camera.film(2)
        camera.save(DOCS / "dashboard.gif")


if __name__ == "__main__":
    main()
