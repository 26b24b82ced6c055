"""Monte Carlo and temporal differences."""

import itertools

from diagrams.canvas import ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node


def walk() -> Canvas:
    c = Canvas(height=19)
    states = [c.circle(20 + 12 * k, 8.5, name, radius=2.6) for k, name in enumerate("ABCDE")]
    for left, right in itertools.pairwise(states):
        c.arrow(left, right, colour=GREY, bend=-0.3)
        c.arrow(right, left, colour=GREY, bend=-0.3)
    for state, x, reward in (states[0], 5, 0), (states[-1], 83, 1):
        c.arrow(state, c.cell(x, 8.5, "end", width=5, height=5), colour=GREY)
        c.text((state.x + x) / 2, 6.5, f"reward {reward}", REWARD, SMALL)
    c.text(44, 3.5, "start")
    c.text(14, 15, "true value", VALUE, align="right")
    for k, state in enumerate(states, 1):
        c.text(state.x, 15, f"{k}/6", VALUE)
    return c


def targets() -> Canvas:
    c = Canvas(height=37)
    c.title(2, 2, "Monte Carlo: every target comes from the end", align="left")
    states = _episode(c, 7.5)
    c.line([(80, 10), (80, 15.5), (states[0].x, 15.5)], REWARD)
    for state in states[:-1]:
        c.arrow((state.x, 15.5), state, colour=REWARD)
        c.text(state.x + 1, 13.3, "target: $G$ = 1", REWARD, SMALL, "left")

    c.title(2, 21, "TD: each target comes from one step ahead", align="left")
    sums = ["0 + $V$(D) = 0.7", "0 + $V$(E) = 0.8", "1, and nothing follows"]
    for (state, after), words in zip(itertools.pairwise(_episode(c, 26.5)), sums, strict=True):
        c.arrow(after.bottom(-1), state.bottom(1), colour=REWARD, bend=-0.25)
        c.text(state.x + 12, 33.7, f"target: {words}", REWARD, SMALL)
    return c


def _episode(c: Canvas, y: float) -> list[Node]:
    """The walk from C to D to E, and out by the right."""
    nodes = [c.circle(8 + 24 * k, y, name, radius=2.5) for k, name in enumerate("CDE")]
    nodes.append(c.cell(80, y, "end", width=5, height=5))
    for (state, after), reward in zip(itertools.pairwise(nodes), [0, 0, 1], strict=True):
        c.arrow(state, after, f"reward {reward}", GREY)
    return nodes


def backups() -> Canvas:
    c = Canvas(height=43)
    c.panel(15, 21.5, 28, 41, "Dynamic programming")
    c.panel(44, 21.5, 28, 41, "Monte Carlo")
    c.panel(73, 21.5, 28, 41, "TD")
    _tree(c, 15, {"", "L", "R"}, estimated={"L", "R"})
    _tree(c, 44, {"", "R", "RL", "RLR"}, estimated=set())
    _tree(c, 73, {"", "R"}, estimated={"R"})
    c.text(15, 38, "every outcome of one step,\nand then the estimates", size=SMALL)
    c.text(44, 38, "one sampled path,\nall the way to the end", size=SMALL)
    c.text(73, 38, "one sampled step,\nand then the estimate", size=SMALL)
    return c


def _tree(c: Canvas, x: float, used: set[str], estimated: set[str]) -> None:
    """Three steps of two outcomes each. A node is named by its turns, left or right."""
    nodes: dict[str, Node] = {}
    for depth in range(4):
        for turns in itertools.product("LR", repeat=depth):
            name = "".join(turns)
            across = sum((6.4 if turn == "R" else -6.4) / 2**k for k, turn in enumerate(turns))
            place = x + across, 8 + 8 * depth
            if depth == 3:
                node = c.cell(*place, width=2.2, height=2.2, strength=0.7 if name in used else 0.1)
            elif name in estimated:
                node = c.circle(*place, "$V$", VALUE, radius=1.8)
            else:
                colour = STATE if name in used else GREY
                node = c.circle(*place, "" if name else "$s$", colour, radius=1.8)
            nodes[name] = node
            if name in used and name:
                c.arrow(nodes[name[:-1]], node, colour=REWARD, weight=3)
            elif name:
                c.arrow(nodes[name[:-1]], node, colour=GREY, head=False, weight=0.6)
                node.patch.set_alpha(0.45)


def bias_and_variance() -> Canvas:
    c = Canvas(height=33)
    zero, scale = 27, 36
    rows = [
        (9, "Monte Carlo", [0.0, 1.0], "no bias,\nhigh variance"),
        (17, "TD, with every $V$ at 0", [0.0], "high bias,\nno variance"),
        (25, "TD, once $V$ is right", [2 / 6, 4 / 6], "no bias,\nlow variance"),
    ]
    c.line([(zero + scale / 2, 4.5), (zero + scale / 2, 28)], VALUE, dashed=True)
    c.text(zero + scale / 2, 2.8, "the true value of C", VALUE)
    for y, name, values, verdict in rows:
        c.text(zero - 4, y, name, align="right")
        c.line([(zero, y), (zero + scale, y)], weight=1)
        for value in values:
            c.dot(zero + scale * value, y, REWARD, 1.5 / len(values) ** 0.5)
        c.text(zero + scale + 5, y, verdict, align="left")
    c.arrow((zero + scale / 2, 14.6), (zero, 14.6), "bias", ERROR, shift=(0, -1.2))
    for value, label in (0, "0"), (2 / 6, "2/6"), (0.5, "0.5"), (4 / 6, "4/6"), (1, "1"):
        c.note(zero + scale * value, 30, label)
    c.note(zero - 4, 30, "the target", align="right")
    return c


def n_steps() -> Canvas:
    c = Canvas(height=30)
    rows = [
        (1, "n = 1: TD", r"$r_0 + \gamma\, V(s_1)$"),
        (2, "n = 2", r"$r_0 + \gamma\, r_1 + \gamma^2 V(s_2)$"),
        (3, "n = 3", r"$r_0 + \gamma\, r_1 + \gamma^2 r_2 + \gamma^3 V(s_3)$"),
        (4, "to the end:\nMonte Carlo", r"$r_0 + \gamma\, r_1 + \gamma^2 r_2 + \gamma^3 r_3$"),
    ]
    for row, (n, name, target) in enumerate(rows):
        y = 4.5 + 7 * row
        c.text(12, y, name, align="right")
        nodes = [c.circle(16 + 10 * k, y, f"$s_{k}$", radius=2) for k in range(n)]
        if n < 4:
            nodes.append(c.circle(16 + 10 * n, y, f"$s_{n}$", VALUE, radius=2))
        else:
            nodes.append(c.cell(16 + 10 * n, y, "end", size=SMALL))
        for k, (state, after) in enumerate(itertools.pairwise(nodes)):
            c.arrow(state, after, colour=GREY)
            c.text(state.x + 5, y - 1.6, f"$r_{k}$", REWARD)
        c.text(61, y, target, REWARD, align="left")
    return c
