"""Learning from pixels."""

import numpy as np

from diagrams.canvas import ACTION, GREY, SMALL, STATE, VALUE, Canvas, Node


def _screen(c: Canvas, x: float, y: float, ball: float) -> Node:
    """A screen of Pong. The ball is `ball` to the right of its middle."""
    screen = c.cell(x, y, "", STATE, 10, 10)
    c.cell(x - 4, y - 1, "", GREY, 0.5, 2.4, strength=1)
    c.cell(x + 4, y + 2, "", GREY, 0.5, 2.4, strength=1)
    c.dot(x + ball, y, ACTION, 0.5)
    return screen


def _stack(c: Canvas, x: float, y: float, side: float, sheets: int, colour: str) -> None:
    """Square sheets, one behind another."""
    for behind in reversed(range(sheets)):
        c.cell(x + 0.6 * behind, y - 0.6 * behind, "", colour, side, side)


def frame_stack() -> Canvas:
    c = Canvas(height=24)
    c.title(9, 2, "One picture")
    _screen(c, 9, 11, 0)
    c.text(6.8, 9.3, "←?", ACTION, SMALL)
    c.text(11.2, 9.3, "?→", ACTION, SMALL)
    c.note(9, 20.5, "where the ball is, but\nnot where it is going")

    c.title(41.5, 2, "The last four pictures")
    for i, name in enumerate(["$t-3$", "$t-2$", "$t-1$", "$t$"]):
        _screen(c, 25 + 11 * i, 11, 3 - 1.6 * i)
        c.text(25 + 11 * i, 17.8, name)
    c.note(41.5, 21.5, "the ball is flying to the left")

    c.title(78, 2, "One input")
    c.arrow((64, 11), (71, 11), "stack")
    _stack(c, 77, 11.5, 10, 4, STATE)
    _screen(c, 77, 11.5, -1.8)
    c.note(78, 20.5, "84 rows × 84 columns\n× 4 channels")
    return c


def _grid(c: Canvas, x: float, y: float, numbers: np.ndarray, colour: str) -> None:
    """A table whose first entry is centred on (x, y). Entries above 0 are darker."""
    for (row, column), number in np.ndenumerate(numbers):
        words = str(number).replace("-", "−")
        c.cell(x + 4 * column, y + 4 * row, words, colour, strength=0.35 if number > 0 else 0.08)


def _outline(c: Canvas, x: float, y: float, side: float) -> None:
    outline = c.cell(x, y, "", ACTION, side, side)
    outline.patch.set(fill=False, linewidth=3.5, zorder=4)


def convolution() -> Canvas:
    c = Canvas(height=32)
    picture = np.zeros((4, 5), int)
    picture[1:3, 2:4] = 9
    differences = picture[:, 1:] - picture[:, :-1]
    output = np.maximum(0, differences[:-1] + differences[1:])

    c.title(14, 2, "The picture $x$")
    _grid(c, 6, 7, picture, STATE)
    _outline(c, 12, 13, 8)
    c.title(44, 2, "The filter $w$")
    _grid(c, 42, 11, np.array([[-1, 1], [-1, 1]]), VALUE)
    c.title(74, 2, "The output $y$")
    _grid(c, 68, 9, output, STATE)
    _outline(c, 72, 13, 4)

    c.arrow((25, 13), (39, 13), "multiply entry\nby entry", ACTION, shift=(0, -2.6))
    c.arrow((49, 13), (65, 13), "add up, and turn\na negative into 0", ACTION, shift=(0, -2.6))
    c.text(44, 25, "At the orange place:  (−1 × 0) + (1 × 9) + (−1 × 0) + (1 × 9) = 18", ACTION)
    c.note(44, 29, "Then the same filter moves one pixel along, and gives the next entry.")
    return c


def network() -> Canvas:
    c = Canvas(height=29)
    layers = [
        (9, 14, 4, "84 × 84 × 4", "four pictures"),
        (31, 8, 6, "21 × 21 × 16", "1,040 weights"),
        (48, 5, 8, "10 × 10 × 32", "4,640 weights"),
        (62.5, 2.6, 8, "4 × 4 × 32", "16,416 weights"),
    ]
    for x, side, sheets, shape, remark in layers:
        _stack(c, x, 14, side, sheets, STATE)
        c.text(x + 1, 24, shape)
        c.note(x + 1, 26.8, remark)

    # Each number of a layer comes from a small patch of the layer before.
    for (x0, y0), (x1, y1), patch in [
        ((13, 17), (28.5, 16), 1.8),
        ((33, 13), (46.5, 13), 1.8),
        ((49.2, 15), (62, 14.5), 2),
    ]:
        _outline(c, x0, y0, patch)
        for down in -patch / 2, patch / 2:
            c.ax.plot([x0 + patch / 2, x1], [y0 + down, y1], color=ACTION, lw=1, zorder=4)
        c.dot(x1, y1, ACTION, 0.35)
    for x, kernel, stride in (23, 4, 4), (42, 3, 2), (57.5, 4, 2):
        c.text(x, 3.2, f"kernel {kernel}\nstride {stride}", ACTION, SMALL)

    hidden = c.cell(74.5, 13, "", VALUE, 1.8, 13)
    c.arrow((68.7, 13), hidden.left())
    for i in range(6):
        c.arrow(hidden.right(), c.circle(83, 7 + 2.4 * i, "", VALUE, 0.9), colour=GREY, weight=1)
    c.text(77, 3.2, "ordinary\nlayers", VALUE, SMALL)
    c.text(74.5, 24, "256")
    c.text(83, 24, "6 × $Q$")
    return c


def memory() -> Canvas:
    c = Canvas(height=21)
    c.text(12, 10.5, "each picture,\nkept once", STATE)
    for i in range(9):
        used = 2 <= i <= 6
        c.cell(26 + 6 * i, 10.5, str(i + 1), STATE if used else GREY, 5, 5)
    c.bracket((58.5, 6.5), (35.5, 6.5), STATE)
    c.text(47, 4, "$s$: pictures 3 to 6", STATE)
    c.bracket((41.5, 14.5), (64.5, 14.5), STATE)
    c.text(53, 17, "$s'$: pictures 4 to 7", STATE)
    return c
