"""From tables to features."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, INK, REWARD, STATE, VALUE, Canvas


def valley() -> Canvas:
    c = Canvas(height=27)
    ax = c.graph(44, 11.5, 72, 20, "position")
    positions = np.linspace(-1.2, 0.6, 100)
    ax.plot(positions, np.sin(3 * positions), color=GREY, linewidth=3)
    ax.set(xlim=(-1.25, 0.65), ylim=(-1.2, 1.6), yticks=[], xticks=[-1.2, -0.5, 0, 0.5])
    ax.spines["left"].set_visible(False)
    ax.plot(-0.52, -0.85, "s", color=STATE, markersize=15)
    ax.plot([0.5, 0.5], [1, 1.5], color=REWARD, linewidth=2)
    ax.plot(0.518, 1.4, ">", color=REWARD, markersize=13)
    c.text(72, 2.5, "the goal", REWARD, align="right")
    c.text(35.5, 15.5, "the car", STATE)
    c.arrow((30, 17), (15, 8), colour=ACTION, bend=-0.1)
    c.text(19, 7.5, "1. back up this side", ACTION, align="left")
    c.arrow((41, 17), (66, 4.5), colour=ACTION)
    c.text(58, 4.8, "2. swing up to the goal", ACTION, align="right")
    return c


def descent() -> Canvas:
    c = Canvas(height=29)
    ax = c.graph(27, 12.5, 40, 21, "the first weight, $w_1$", "the loss, $L$")
    weights = np.linspace(1, 7, 100)
    ax.plot(weights, (4 - weights) ** 2 / 2, color=GREY, linewidth=2)
    ax.plot([1.1, 2.9], [3.8, 0.2], color=ERROR, linewidth=2)
    ax.plot(2, 2, "o", color=VALUE, markersize=10)
    ax.annotate("", (3.2, 2), (2.1, 2), arrowprops={"arrowstyle": "-|>", "color": INK})
    ax.text(3.3, 2, "step this way", size=13, va="center")
    ax.set(ylim=(0, 4.6))
    c.text(52, 5, "The dot: $w_1 = 2$, and the loss is 2.", VALUE, align="left")
    c.text(52, 11, "The slope there is −2, so the\nloss falls as $w_1$ rises.", ERROR, align="left")
    c.text(52, 18, "To go downhill, move the weight\nagainst the sign of its slope.", align="left")
    return c


def tilings() -> Canvas:
    c = Canvas(height=35)
    states = {"A": (9.5, 10.0), "B": (12.7, 14.3), "C": (2.0, 17.6)}
    both = [(0.0, STATE), (-3.5, VALUE)]
    parts = [("Tiling 1", both[:1]), ("Tiling 2, shifted", both[1:]), ("Both together", both)]
    for left, (title, grids) in zip([5, 34, 63], parts, strict=True):
        c.title(left + 9, 2, title)
        for shift, colour in grids:
            _tiling(c, left + shift, 8 + shift, colour)
        for name, (x, y) in states.items():
            c.dot(left + x - 1, 6.5 + y, INK, 0.45).patch.set_zorder(6)
            c.text(left + x + 0.2, 5.7 + y, name, size=13)
    c.note(15, 32, "A and B share the shaded tile")
    c.note(42, 32, "here they do not")
    c.note(72, 32, "B shares 1 of A's 2 tiles,\nand C shares none")
    return c


def _tiling(c: Canvas, left: float, top: float, colour: str) -> None:
    """Three tiles by three, with the middle one shaded."""
    for k in 0, 7, 14, 21:
        c.line([(left + k, top), (left + k, top + 21)], colour, weight=1)
        c.line([(left, top + k), (left + 21, top + k)], colour, weight=1)
    tile = c.cell(left + 10.5, top + 10.5, "", colour, 7, 7, strength=0.6)
    tile.patch.set_alpha(0.45)


def chase() -> Canvas:
    c = Canvas(height=28)
    first, second = c.circle(8, 12, "$w$", radius=3.4), c.circle(28, 12, "$2w$", radius=3.4)
    c.arrow(first, second, "reward 0")
    c.note(8, 18, "its feature is 1")
    c.note(28, 18, "its feature is 2")
    c.text(18, 4, "two states, one weight")
    for k, weight in enumerate([10, 11, 12.1]):
        x = 47 + 15 * k
        c.cell(x - 2.6, 22 - 0.35 * weight, f"{weight:g}", VALUE, 5.2, 0.7 * weight)
        c.cell(x + 2.6, 22 - 0.7 * weight, f"{2 * weight:g}", REWARD, 5.2, 1.4 * weight)
        c.note(x, 24, ["at the start", "after 1 update", "after 2 updates"][k])
        c.text(x, 26.5, f"error {weight:g}", ERROR)
    c.text(51, 2.5, "the first state's value", VALUE)
    c.text(70, 2.5, "and its target", REWARD)
    return c
