"""Hidden state: the Tiger."""

import itertools

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node


def bayes() -> Canvas:
    c = Canvas(height=28)
    c.title(19, 2, "Where it is")
    c.title(40, 2, "What you hear")
    root = c.dot(2, 16, GREY)
    kept = []
    for y, side, belief, hears_left in (10, "left", 0.85, 0.85), (22, "right", 0.15, 0.15):
        tiger = c.box(19, y, 12, 4.5, f"tiger {side}", STATE)
        c.arrow(root, tiger.left(), f"{belief}", VALUE, shift=(-1.5, (y - 16) / 3))
        for dy, heard, chance in (-3, "left", hears_left), (3, "right", 1 - hears_left):
            colour = REWARD if heard == "left" else GREY
            words = f"“{heard}”: {belief * chance:.4f}"
            leaf = c.box(42, y + dy, 16, 4, words, colour, dashed=heard == "right")
            c.arrow(tiger.right(), leaf.left(), f"{chance:.2f}", GREY, shift=(-0.5, dy / 1.8))
            if heard == "left":
                kept.append(leaf)
    share = r"$\dfrac{0.7225}{0.7225 + 0.0225} = 0.97$"
    new = c.box(73, 13, 27, 9, share, VALUE)
    c.title(73, 6, "The new belief")
    for leaf, down in zip(kept, (-2, 2), strict=True):
        c.arrow(leaf.right(), new.left(down), colour=REWARD)
    c.note(52, 25, "You heard “left”, so the dashed cases are out.", align="left")
    return c


def beliefs() -> Canvas:
    c = Canvas(height=32)
    chain: list[Node] = []
    for lead in range(-2, 3):
        x, belief = 44 + 18 * lead, 1 / (1 + (0.15 / 0.85) ** lead)
        c.title(x, 2, f"lead {lead}".replace("-", "−"))
        chain.append(c.circle(x, 11, f"{belief:.2f}", STATE, 3.6))
        best = {-2: "open left", 2: "open right"}.get(lead, "listen")
        c.box(x, 19.5, 12, 4, best, ACTION)
    for i, (one, other) in enumerate(itertools.pairwise(chain)):
        if i > 0:
            c.arrow(one, other, "hear left", STATE, bend=-0.3)
        if i < 3:
            c.arrow(other, one, "hear right", GREY, bend=-0.3, shift=(0, 1.4))
    for x, toward in (8, 30), (80, 58):
        c.route([(x, 21.5), (x, 27.5), (toward, 27.5)], ACTION)
    c.box(44, 27.5, 28, 6, "the tiger is placed anew:\nback to 0.50", GREY)
    return c


def window() -> Canvas:
    c = Canvas(height=21)
    heard = ["nothing", "left", "right", "left", "right", "left", "left"]
    for y, name, count in (5, "now", 6), (15, "one step\nlater", 7):
        c.text(5.5, y, name)
        for i, words in enumerate(heard[:count]):
            colour = STATE if i >= count - 4 else GREY
            c.cell(15 + 8 * i, y, words, colour, 8, 4, 0.2 if colour == STATE else 0.04, SMALL)
        end = 11 + 8 * count
        c.bracket((end - 32, y + 3.2), (end, y + 3.2), STATE)
        c.note((11 + end - 32) / 2, y + 3.5, "forgotten")
        c.text(end - 16, y + 4.7, "the history", STATE, SMALL)
        c.arrow((end, y), c.box(80, y, 12, 5, "network", VALUE), colour=STATE)
    return c


def unrolled() -> Canvas:
    c = Canvas(height=33)
    steps = [
        ("left", 1, "listen"),
        ("right", 0, "listen"),
        ("left", 1, "listen"),
        ("left", 2, "open right"),
    ]
    c.arrow((1, 15), (9, 15), "zeros", VALUE)
    for t, (heard, lead, action) in enumerate(steps):
        x = 14 + 20 * t
        lstm = c.box(x, 16, 10, 7, "LSTM", VALUE)
        c.arrow(c.box(x, 26, 12, 4, f"hear {heard}", STATE), lstm, colour=STATE)
        c.arrow(lstm, c.box(x, 6, 12, 4, action, ACTION), colour=ACTION)
        c.note(x, 2, f"step {t + 1}")
        c.arrow(lstm.right(-1), (min(x + 15, 87.5), 15), f"lead {lead}", VALUE, weight=2.6)
        if t > 0:
            c.arrow(lstm.left(2), (x - 15, 18), colour=ERROR, dashed=True)
    c.arrow((77, 8), (77, 12.5), colour=ERROR, dashed=True)
    c.text(78.5, 10, "loss", ERROR, SMALL, align="left")
    c.text(22, 31, "purple: the memory goes forward", VALUE, SMALL)
    c.text(64, 31, "red: the gradient goes back", ERROR, SMALL)
    return c


def gates() -> Canvas:
    c = Canvas(height=35)
    old = c.box(6, 5, 10, 6, "old cell\n1", VALUE)
    keep, add = c.circle(19, 5, "×", GREY, 1.8), c.circle(42, 5, "+", GREY, 1.8)
    new = c.box(68, 5, 11, 6, "new cell\n2", VALUE)
    for start, end in (old, keep), (keep, add), (add, new):
        c.arrow(start, end, colour=VALUE, weight=3)
    c.arrow(new, (87, 5), "to the next step", VALUE, weight=3, shift=(3, -2))

    forget = c.box(19, 22, 12, 6, "forget gate\n1", ACTION, SMALL)
    proposal = c.box(35, 22, 12, 6, "proposal\n1", STATE, SMALL)
    let_in = c.box(49, 22, 12, 6, "input gate\n1", ACTION, SMALL)
    let_out = c.box(68, 22, 12, 6, "output gate\n0.5", ACTION, SMALL)
    write, show = c.circle(42, 13, "×", GREY, 1.8), c.circle(68, 14.5, "×", GREY, 1.8)
    for gate, product in (forget, keep), (let_in, write), (let_out, show):
        c.arrow(gate, product, colour=ACTION)
    c.arrow(proposal, write, colour=STATE)
    c.arrow(write, add, colour=STATE)
    c.arrow(new, show, "tanh: 0.96", VALUE, shift=(-5, 0.5))
    c.arrow(show, c.box(81, 14.5, 10, 6, "new $h$\n0.48", VALUE), colour=VALUE)

    c.box(43.5, 31.5, 61, 4, "the observation, “left”, and the last $h$", STATE)
    for layer in forget, proposal, let_in, let_out:
        c.arrow((layer.x, 29.5), layer, colour=STATE)
    c.note(6, 22, "four small\nlayers")
    return c
