"""The policy gradient."""

from diagrams.canvas import ACTION, ERROR, GREY, INK, SMALL, VALUE, Canvas


def softmax() -> Canvas:
    c = Canvas(height=25)
    stages = [
        (13, "logits", "any numbers", (0, 1.1), 4, VALUE),
        (44, "exponentials", "positive, and their sum is 4", (1, 3), 4, VALUE),
        (75, "chances", "positive, and their sum is 1", (0.25, 0.75), 12, ACTION),
    ]
    for x, title, remark, numbers, scale, colour in stages:
        c.title(x, 2, title)
        c.line([(x - 8, 19), (x + 8, 19)])
        c.note(x, 23.3, remark)
        for dx, name, number in zip((-4, 4), ("first", "second"), numbers, strict=True):
            height = scale * number
            c.cell(x + dx, 19 - height / 2, "", colour, 5, height, 0.35)
            c.text(x + dx, 17.7 - height, f"{number:g}")
            c.text(x + dx, 20.5, name, size=SMALL)
    c.arrow((23, 13), (34, 13), "$z$ becomes $e^z$", shift=(0, -1.8))
    c.arrow((54, 13), (65, 13), "divide by 4", shift=(0, -1.8))
    return c


def episode() -> Canvas:
    c = Canvas(height=27)
    states = [c.circle(x, 6, f"$s_{t}$") for t, x in enumerate((16, 50, 84))]
    for t, (ours, theirs) in enumerate([(0.25, 0.8), (0.5, 0.9)]):
        action = c.dot(states[t].x + 17, 6)
        c.text(action.x, 3.6, f"$a_{t}$", ACTION)
        c.arrow(states[t], action, "the policy", ACTION)
        c.arrow(action, states[t + 1], "the world", GREY)
        slope = rf"$\nabla \log \pi(a_{t} \mid s_{t})$"
        for dx, chance, last, colour in (-8.5, ours, slope, ACTION), (8.5, theirs, "0", GREY):
            for y, words in (12, f"{chance}"), (17.5, f"log {chance}"), (23, last):
                c.box(action.x + dx, y, 13.6, 4, words, colour)
    for y, name, sign in (
        (12, "chance", "×"),
        (17.5, "its logarithm", "+"),
        (23, "its gradient", "+"),
    ):
        c.title(2, y, name, "left")
        for x in 33, 50, 67:
            c.text(x, y, sign)
    return c


def baseline() -> Canvas:
    c = Canvas(height=29)
    halves = [(22, "no baseline", (4, 2)), (66, "a baseline of 2.5", (1.5, -0.5))]
    for x, title, (good, poor) in halves:
        c.panel(x, 14.5, 42, 28, title)
        zero = x - 3
        c.line([(zero, 5.5), (zero, 25.5)])
        c.note(zero + 4, 26.8, "push on the first logit")
        draws = [("first", good, 0.75)] + 3 * [("second", poor, -0.25)]
        for row, (name, weight, slope) in enumerate(draws):
            y, push = 7.5 + 3.8 * row, weight * slope
            c.text(x - 19.5, y, f"{name} drawn", ACTION, SMALL, "left")
            _push(c, zero, y, push, ERROR)
        c.text(x - 19.5, 23.5, "mean", INK, SMALL, "left", bold=True)
        _push(c, zero, 23.5, 0.375, INK)
    return c


def _push(c: Canvas, zero: float, y: float, push: float, colour: str) -> None:
    tip = zero + 6.5 * push
    c.arrow((zero, y), (tip, y), colour=colour, weight=2)
    c.text(max(tip, zero) + 0.8, y, f"{push:g}".replace("-", "−"), colour, SMALL, "left")
