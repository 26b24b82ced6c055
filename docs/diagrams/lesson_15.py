"""Deep exploration."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def sea() -> Canvas:
    c = Canvas(height=37)

    def place(row: int, column: int) -> tuple[float, float]:
        return 8 + 9 * column, 4.5 + 7 * row

    for row in range(4):
        for column in range(4):
            colour, strength = (STATE, 0.13) if column <= row else (GREY, 0.03)
            c.cell(*place(row, column), "", colour, 9, 7, strength).patch.set_zorder(1)
    diagonal = [
        c.circle(*place(row, row), chance, STATE, 2.3, SMALL)
        for row, chance in enumerate(["1", "1/2", "1/4", "1/8"])
    ]
    treasure = c.box(48, 33.5, 17, 4.5, "treasure: 1/16", REWARD)
    for row, here in enumerate(diagonal):
        c.arrow(here, diagonal[row + 1] if row < 3 else treasure.top(-5), colour=ACTION, weight=2.6)
        if row < 3:
            c.arrow(here, place(row + 1, max(row - 1, 0)), colour=GREY)
    c.arrow(diagonal[3], (28, 31), colour=GREY)
    c.arrow((46, 5), (51, 5), colour=ACTION, weight=2.6)
    c.text(53, 5, "right: costs a little", ACTION, align="left")
    c.arrow((51, 10), (46, 10), colour=GREY)
    c.text(53, 10, "left: free, but the treasure is lost", GREY, align="left")
    c.circle(48.5, 17, "1/4", STATE, 2.3, SMALL)
    c.text(53, 17, "the chance that a random\ndiver gets this far", STATE, align="left")
    return c


def passing_back() -> Canvas:
    c = Canvas(height=27)
    rows = [
        (8, "The bonus alone: nothing to see from the start", ["≈ 0", "≈ 0", "≈ 0", "10"]),
        (19.5, "The bonus + B: the unknown can be felt from afar", ["9.7", "9.8", "9.9", "10"]),
    ]
    for y, title, worths in rows:
        c.title(3, y - 5.5, title, align="left")
        states = [
            c.circle(6 + 19 * i, y, "" if i else "start", STATE, 2.6, SMALL) for i in range(4)
        ]
        states.append(c.circle(82, y, "?", GREY, 2.6))
        for i, worth in enumerate(worths):
            c.arrow(states[i], states[i + 1], colour=ACTION, dashed=i == 3)
            c.text(15.5 + 19 * i, y - 1.6, worth, VALUE)
    for i in range(4):
        c.note(15.5 + 19 * i, 9.7, "never tried" if i == 3 else "often tried")
    for i in range(3):
        start, end = (33 + 19 * i, 21), (17 + 19 * i, 21)
        c.arrow(start, end, "× 0.99", VALUE, bend=-0.35, shift=(0, 1.4))
    return c


def distillation() -> Canvas:
    c = Canvas(height=28)
    state = c.circle(4, 14, "$s$")
    fixed = c.box(20, 5, 19, 6.5, "random network $f$\nnever changes", GREY)
    predictor = c.box(20, 23, 19, 6.5, "predictor $\\hat f$\nlearns to copy it", VALUE)
    gap = c.box(38, 14, 17, 6.5, "novelty\n(1 + 9) / 2 = 5", ERROR)
    c.route([state.top(), (4, 5), fixed.left()], STATE)
    c.route([state.bottom(), (4, 23), predictor.left()], STATE)
    c.route([fixed.right(), (38, 5), gap.top()], GREY)
    c.route([predictor.right(), (38, 23), gap.bottom()], VALUE)
    c.text(35, 3, "[1, −2]", GREY)
    c.text(35, 25, "[0, 1]", VALUE)

    ax = c.graph(70, 13, 32, 21, "state", "one output")
    x = np.linspace(0, 10, 200)
    answer = np.sin(1.3 * x) + 0.4 * np.sin(2.9 * x)
    trained = 1 / (1 + np.exp(3 * (x - 5.3)))
    guess = trained * answer + (1 - trained) * 0.1 * (4 - x)
    ax.axvspan(0, 4.5, color=STATE, alpha=0.1, linewidth=0)
    ax.fill_between(x, answer, guess, color=ERROR, alpha=0.2, linewidth=0)
    ax.plot(x, answer, color=GREY, linewidth=2)
    ax.plot(x, guess, color=VALUE, linewidth=2, linestyle="--")
    ax.text(2.25, 1.75, "visited", color=STATE, size=SMALL, ha="center")
    ax.text(7.3, 1.75, "new: a wide gap", color=ERROR, size=SMALL, ha="center")
    ax.text(7.3, 1.1, "$f$", color=GREY, size=SMALL)
    ax.text(6.3, -0.75, r"$\hat f$", color=VALUE, size=SMALL)
    ax.set(xticks=[], yticks=[], xlim=(0, 10), ylim=(-1.6, 2.1))
    return c
