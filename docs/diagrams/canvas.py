"""The one style of the lessons' diagrams, and the shapes that they are made of.

Places are in units of 10 pixels, from the top left corner. A canvas is 88 wide. Text may hold
maths between dollar signs. A colour means the same in every diagram.
"""

import io
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle
from matplotlib.text import Text
from PIL import Image
from PIL.PngImagePlugin import PngInfo

STATE = "#1f6fb2"  # blue: states, observations and stored data
ACTION = "#c8620a"  # orange: actions, policies and the agent
REWARD = "#1f8050"  # green: rewards, returns and targets
VALUE = "#7a4fb0"  # purple: values, models and other things that are learned
ERROR = "#c23349"  # red: errors, losses, gradients and dangers
GREY = "#66707a"  # the environment, what is frozen or unused, and remarks
INK = "#20262c"
PAPER = "#ffffff"  # opaque, so that a dark theme cannot hide the ink

WIDTH = 88
SMALL, NORMAL, LARGE = 13, 15, 17  # sizes of text, in pixels. A letter is about 0.55 times as wide.
_PIXELS = 10  # in a unit
_DPI = 72  # so that a point is a pixel
_FINER = 3  # it is drawn so many times as large, and shrunk, which spaces letters evenly

Point = tuple[float, float]
Align = Literal["left", "center", "right"]


def tint(colour: str, strength: float = 0.13) -> tuple[float, float, float]:
    """A pale form of a colour, for filling shapes."""
    red, green, blue = (1 - strength * (1 - x) for x in to_rgb(colour))
    return red, green, blue


@dataclass(frozen=True)
class Node:
    """A shape that has been drawn. An arrow to it stops at its edge."""

    x: float
    y: float
    width: float
    height: float
    patch: Patch

    def left(self, down: float = 0) -> Point:
        return self.x - self.width / 2, self.y + down

    def right(self, down: float = 0) -> Point:
        return self.x + self.width / 2, self.y + down

    def top(self, along: float = 0) -> Point:
        return self.x + along, self.y - self.height / 2

    def bottom(self, along: float = 0) -> Point:
        return self.x + along, self.y + self.height / 2


class Canvas:
    """One diagram. Each shape is placed by its centre. `ax` is there for any other shape."""

    def __init__(self, height: float) -> None:
        inches = WIDTH * _PIXELS / _DPI, height * _PIXELS / _DPI
        self.figure = Figure(figsize=inches, dpi=_DPI * _FINER, facecolor=PAPER)
        self.height = height
        self.ax = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
        self.ax.set_axis_off()
        self._words: list[Text] = []
        self._boxed: list[tuple[Text, Patch]] = []

    def text(
        self,
        x: float,
        y: float,
        words: str,
        colour: str = INK,
        size: int = NORMAL,
        align: Align = "center",
        bold: bool = False,
    ) -> Text:
        weight = "bold" if bold else "normal"
        text = self.ax.text(x, y, words, color=colour, size=size, weight=weight, zorder=5)
        text.set(ha=align, va="center", linespacing=1.35)
        self._words.append(text)
        return text

    def title(self, x: float, y: float, words: str, align: Align = "center") -> Text:
        """The heading of one part of a diagram."""
        return self.text(x, y, words, align=align, bold=True)

    def note(self, x: float, y: float, words: str, align: Align = "center") -> Text:
        return self.text(x, y, words, GREY, SMALL, align)

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        words: str = "",
        colour: str = GREY,
        size: int = NORMAL,
        dashed: bool = False,
    ) -> Node:
        corner = x - width / 2, y - height / 2
        rounding = min(0.8, width / 4, height / 4)
        patch = FancyBboxPatch(corner, width, height, f"round,pad=0,rounding_size={rounding}")
        patch.set_linestyle("--" if dashed else "-")
        return self._shape(Node(x, y, width, height, patch), words, colour, size)

    def circle(
        self,
        x: float,
        y: float,
        words: str = "",
        colour: str = STATE,
        radius: float = 2.2,
        size: int = NORMAL,
    ) -> Node:
        """A state, or a unit of a network."""
        node = Node(x, y, 2 * radius, 2 * radius, Circle((x, y), radius))
        return self._shape(node, words, colour, size)

    def dot(self, x: float, y: float, colour: str = ACTION, radius: float = 0.7) -> Node:
        """An action, as in Sutton and Barto's diagrams."""
        node = self.circle(x, y, "", colour, radius)
        node.patch.set_facecolor(colour)
        return node

    def cell(
        self,
        x: float,
        y: float,
        words: str = "",
        colour: str = GREY,
        width: float = 4,
        height: float = 4,
        strength: float = 0.13,
        size: int = NORMAL,
    ) -> Node:
        """A square of a grid, an entry of a table, a bar, or a terminal state."""
        patch = Rectangle((x - width / 2, y - height / 2), width, height)
        node = self._shape(Node(x, y, width, height, patch), words, colour, size)
        patch.set(facecolor=tint(colour, strength), linewidth=1)
        return node

    def panel(self, x: float, y: float, width: float, height: float, title: str = "") -> Node:
        """A pale ground behind shapes that belong together."""
        node = self.box(x, y, width, height)
        node.patch.set(facecolor=tint(GREY, 0.05), edgecolor=tint(GREY, 0.35), zorder=0)
        if title:
            self.title(x, y - height / 2 + 2, title)
        return node

    def arrow(
        self,
        start: Node | Point,
        end: Node | Point,
        words: str = "",
        colour: str = INK,
        bend: float = 0,
        dashed: bool = False,
        head: bool = True,
        shift: Point = (0, -1.4),
        weight: float = 1.6,
    ) -> None:
        """With a positive `bend` it bulges to its own right. Its words are `shift` from halfway."""
        (x0, y0), (x1, y1) = ((p.x, p.y) if isinstance(p, Node) else p for p in (start, end))
        patch = FancyArrowPatch(
            (x0, y0),
            (x1, y1),
            patchA=start.patch if isinstance(start, Node) else None,
            patchB=end.patch if isinstance(end, Node) else None,
            shrinkA=0,
            shrinkB=1.5 * head,
            arrowstyle="-|>" if head else "-",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=14,
        )
        patch.set(
            color=colour, linewidth=weight, linestyle=(0, (3, 2)) if dashed else "-", zorder=2
        )
        self.ax.add_patch(patch)
        if words:
            x = (x0 + x1 - bend * (y1 - y0)) / 2 + shift[0]
            y = (y0 + y1 + bend * (x1 - x0)) / 2 + shift[1]
            self.text(x, y, words, colour, SMALL)

    def line(
        self, points: Sequence[Point], colour: str = GREY, dashed: bool = False, weight: float = 1.6
    ) -> None:
        xs, ys = zip(*points, strict=True)
        self.ax.plot(xs, ys, color=colour, lw=weight, ls=(0, (3, 2)) if dashed else "-", zorder=2)

    def route(self, points: Sequence[Point], colour: str = INK, dashed: bool = False) -> None:
        """An arrow with corners."""
        self.line(points[:-1], colour, dashed)
        self.arrow(points[-2], points[-1], colour=colour, dashed=dashed)

    def bracket(self, start: Point, end: Point, colour: str = GREY) -> None:
        """A line whose ends turn to its own left. Drawn rightwards, it gathers what is above it."""
        (x0, y0), (x1, y1) = start, end
        scale = 0.8 / math.dist(start, end)
        dx, dy = scale * (y1 - y0), scale * (x0 - x1)
        self.line([(x0 + dx, y0 + dy), start, end, (x1 + dx, y1 + dy)], colour)

    def graph(
        self, x: float, y: float, width: float, height: float, xlabel: str = "", ylabel: str = ""
    ) -> Axes:
        """Axes for the sketch of a function. Their labels lie outside this width and height."""
        left, bottom = (x - width / 2) / WIDTH, 1 - (y + height / 2) / self.height
        ax = self.figure.add_axes((left, bottom, width / WIDTH, height / self.height))
        ax.set_facecolor("none")
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(labelsize=SMALL, colors=GREY)
        self._words.append(ax.set_xlabel(xlabel, size=SMALL, color=INK))
        self._words.append(ax.set_ylabel(ylabel, size=SMALL, color=INK))
        return ax

    def faults(self) -> list[str]:
        """Text that is cut off, that spills from its shape, or that lies on other text."""
        FigureCanvasAgg(self.figure).draw()
        words = self._words + [text for ax in self.figure.axes[1:] for text in ax.texts]
        room = {x: x.get_window_extent().padded(-_FINER) for x in words if x.get_text()}
        holders = [(text, self.figure.bbox) for text in room]
        holders += [(text, patch.get_window_extent()) for text, patch in self._boxed]
        found = [
            f"{text.get_text()!r} does not fit"
            for text, holder in holders
            if holder.count_contains(room[text].corners()) < 4
        ]
        for one, other in itertools.combinations(room, 2):
            if room[one].overlaps(room[other]):
                found.append(f"{one.get_text()!r} lies on {other.get_text()!r}")
        return found

    def png(self, source: str) -> bytes:
        """`source` is kept in the file, and tells whether the picture is out of date."""
        large, small = io.BytesIO(), io.BytesIO()
        self.figure.savefig(large, format="png")
        image = Image.open(large).convert("RGB").reduce(_FINER)
        notes = PngInfo()
        notes.add_text("Source", source)
        palette = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        palette.save(small, "PNG", optimize=True, pnginfo=notes)
        return small.getvalue()

    def _shape(self, node: Node, words: str, colour: str, size: int) -> Node:
        node.patch.set(facecolor=tint(colour), edgecolor=colour, linewidth=1.6, zorder=3)
        self.ax.add_patch(node.patch)
        if words:
            self._boxed.append((self.text(node.x, node.y, words, size=size), node.patch))
        return node
