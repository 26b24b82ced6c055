"""A primer on neural networks."""

import itertools

import numpy as np

from diagrams.canvas import ERROR, GREY, REWARD, STATE, VALUE, Canvas


def chain() -> Canvas:
    c = Canvas(height=19)
    stages = [("$w = 2$", VALUE), ("$u = 3w = 6$", GREY), ("$L = u^2 = 36$", ERROR)]
    boxes = [c.box(14 + 30 * k, 4, 17, 5, *stage) for k, stage in enumerate(stages)]
    for pair, words in zip(itertools.pairwise(boxes), ["slope 3", "slope 12"], strict=True):
        c.arrow(*pair, words)
    for box, nudge, width in zip(
        boxes, ["0.01", "0.03", "about 0.36"], [0.6, 1.8, 21.6], strict=True
    ):
        c.cell(box.x, 11, "", ERROR, width, 2, strength=0.6)
        c.text(box.x, 14.5, f"rises by {nudge}")
    c.arrow((20, 11), (38, 11), "× 3", ERROR)
    c.arrow((49, 11), (61, 11), "× 12", ERROR)
    return c


def unit() -> Canvas:
    c = Canvas(height=23)
    total = c.circle(28, 11, "$z = 3$", GREY, radius=3.8)
    c.arrow(c.circle(6, 6, "1"), total, "weight 4", VALUE, shift=(0, -2))
    c.arrow(c.circle(6, 16, "2"), total, "weight −1", VALUE, shift=(0, 2.3))
    c.arrow((28, 3.2), total, colour=VALUE)
    c.text(28, 2, "bias 1", VALUE, size=13)
    c.note(6, 21, "inputs")
    c.note(28, 21, "4 × 1 − 1 × 2 + 1")
    c.arrow(total, (40, 11))
    ax = c.graph(56, 10.5, 22, 14, "$z$", "ReLU($z$)")
    ax.plot([-4, 0, 4], [0, 0, 4], color=VALUE, linewidth=2.5)
    ax.plot(3, 3, "o", color=STATE, markersize=9)
    ax.set(xticks=[-3, 0, 3], yticks=[0, 3], ylim=(-0.5, 4))
    c.arrow((69, 11), c.circle(80, 11, "$h = 3$", radius=3.8))
    c.note(80, 21, "output")
    return c


def bends() -> Canvas:
    c = Canvas(height=20)
    x = np.linspace(-2, 2, 5)
    parts = [weight * np.maximum(0, x - bend) for weight, bend in [(1, -1), (-2, 0), (1, 1)]]
    titles = ["ReLU($x + 1$)", "−2 ReLU($x$)", "ReLU($x − 1$)", "their sum"]
    for k, (y, title) in enumerate(zip([*parts, np.sum(parts, axis=0)], titles, strict=True)):
        ax = c.graph(12 + 22 * k, 9.5, 14, 11, "$x$")
        ax.plot(x, y, color=REWARD if k == 3 else VALUE, linewidth=2.5)
        ax.set(ylim=(-2.2, 2.2), xticks=[-1, 0, 1], yticks=[-2, 0, 2])
        c.text(12 + 22 * k, 2, title)
    for k, sign in enumerate("++="):
        c.text(21.5 + 22 * k, 9.5, sign, size=17, bold=True)
    return c


def layer() -> Canvas:
    c = Canvas(height=25)
    inputs = [c.circle(5, 9, "1"), c.circle(5, 17, "2")]
    units = [c.circle(21, 6.5 + 6.5 * k, words, VALUE) for k, words in enumerate("304")]
    for start, end in itertools.product(inputs, units):
        c.arrow(start, end, colour=VALUE if end is units[0] else GREY, weight=1.2)
    c.note(5, 2, "2 inputs")
    c.note(21, 2, "3 units")
    _matrix(c, 32, 8, [["1", "2"]], STATE)
    c.text(40.5, 8, "@")
    _matrix(c, 45, 6, [["4", "1", "0"], ["−1", "−2", "2"]], VALUE)
    c.text(57.5, 8, "+")
    _matrix(c, 62, 8, [["1", "1", "0"]], VALUE)
    for x, words in (34, "inputs"), (49, "weights"), (66, "biases"):
        c.note(x, 2, words)
    c.text(40.5, 16, "=")
    _matrix(c, 45, 16, [["3", "−2", "4"]], GREY)
    c.arrow((57, 16), (68, 16), "ReLU")
    _matrix(c, 72, 16, [["3", "0", "4"]], VALUE)
    c.note(58, 22, "Each unit has one column. The first unit's is darker.")
    return c


def _matrix(c: Canvas, left: float, top: float, rows: list[list[str]], colour: str) -> None:
    for i, row in enumerate(rows):
        for j, words in enumerate(row):
            first_unit = j == 0 and len(row) == 3
            c.cell(left + 4 * j, top + 4 * i, words, colour, strength=0.4 if first_unit else 0.1)


def forward() -> Canvas:
    c = Canvas(height=24)
    c.title(2, 2, "The forward pass: values", align="left")
    nodes = ["$x$\n2", "$z_1$\n4", "$h_1$\n4", "$z_2$\n−1.5", "$h_2$\n0", "$ŷ$\n2", "$L$\n4.5"]
    links = ["× 1.5, + 1", "ReLU", "× 0.5", "× (−1), + 0.5", "ReLU", "× 2", "target 5"]
    _tiny_network(c, nodes, links, backwards=False)
    return c


def backward() -> Canvas:
    c = Canvas(height=33)
    c.title(2, 2, "The backward pass: slopes", align="left")
    nodes = ["$x$", "$z_1$\n−1.5", "$h_1$\n−1.5", "$z_2$\n0", "$h_2$\n−6", "$ŷ$\n−3", "$L$"]
    links = ["", "on: × 1", "× 0.5", "", "off: × 0", "× 2", "2 − 5"]
    _tiny_network(c, nodes, links, backwards=True)
    c.text(3, 27, "$w_1$: −1.5 × 2 = −3\n$w_2$: 0 × 2 = 0", VALUE, align="left")
    c.text(27, 27, "$b_1$: −1.5\n$b_2$: 0", VALUE, align="left")
    c.text(48, 27, "$v_1$: −3 × 4 = −12\n$v_2$: −3 × 0 = 0", VALUE, align="left")
    c.note(34, 31.5, "the slopes for the six weights")
    return c


def _tiny_network(c: Canvas, nodes: list[str], links: list[str], backwards: bool) -> None:
    places = [(6, 13), (29, 7.5), (46, 7.5), (29, 18.5), (46, 18.5), (65, 13), (82, 13)]
    colours = [GREY, *[ERROR] * 6] if backwards else [*[STATE] * 6, ERROR]
    drawn = [
        c.circle(*place, words, colour, radius=3.2)
        for place, words, colour in zip(places, nodes, colours, strict=True)
    ]
    pairs = [(0, 1), (1, 2), (2, 5), (0, 3), (3, 4), (4, 5), (5, 6)]
    shifts = [(-1, -2.2), (0, -1.4), (1, -2), (-2, 2.6), (0, -1.4), (1, 2), (0, -1.4)]
    for (i, j), words, shift in zip(pairs, links, shifts, strict=True):
        if not backwards:
            c.arrow(drawn[i], drawn[j], words, VALUE if "×" in words else GREY, shift=shift)
        else:
            c.arrow(drawn[j], drawn[i], words, ERROR if words else GREY, head=i > 0, shift=shift)
