"""Debugging an agent."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def probes() -> Canvas:
    c = Canvas(height=27)
    rows = ("one step", [1.0], [1]), ("discount", [0.64, 0.8, 1], [0, 0, 1])
    for y, (name, values, rewards) in zip((4.5, 12.5), rows, strict=True):
        c.title(2, y, name, "left")
        nodes = [c.circle(19 + 13 * i, y, f"{v:g}", VALUE, 2.6) for i, v in enumerate(values)]
        nodes.append(c.cell(19 + 13 * len(values), y, "end", size=SMALL))
        for state, after, reward in zip(nodes, nodes[1:], rewards, strict=False):
            c.arrow(state, after, f"pays {reward}", REWARD)
    c.title(2, 21.5, "truncation", "left")
    endless = c.circle(19, 21.5, "5", VALUE, 2.6)
    c.route([endless.right(-1), (27, 20.5), (27, 22.5), endless.right(1)], REWARD)
    c.text(28, 21.5, "pays 1 for ever, but we stop after 5 steps", REWARD, SMALL, "left")
    c.note(65, 4.5, "Is a reward learned at all?", "left")
    c.note(65, 12.5, "Is it passed back, times γ?", "left")
    c.note(65, 21.5, "Is a cut told from an ending?", "left")
    return c


def the_cut() -> Canvas:
    c = Canvas(height=24)
    states = [c.circle(17 + 13 * i, 6, "$s$") for i in range(6)]
    for i in range(5):
        x = 23.5 + 13 * i
        c.arrow(states[i], states[i + 1], "pays 1", REWARD)
        c.cell(x, 14, "$1 + 0.8\\,V$", REWARD, 12)
        if i < 4:
            c.cell(x, 20, "$1 + 0.8\\,V$", REWARD, 12)
    c.cell(75.5, 20, "$1 + 0$", ERROR, 12)
    c.line([(85.5, 3), (85.5, 10)], ERROR, dashed=True)
    c.text(86, 1.6, "the clock runs out", ERROR, SMALL, "right")
    c.text(2, 14, "right targets", align="left")
    c.text(2, 20, "MyDQN's targets", align="left")
    return c


def three_starts() -> Canvas:
    c = Canvas(height=31)
    curve = [(8, 15), (20, 14), (32, 10), (44, 6), (52, 4.5)]
    c.line(curve, REWARD, weight=2.2)
    c.line([(52, 4.5), (54, 15.5), (72, 15.5)], ERROR, weight=2.2)
    c.text(25, 8.5, "the reward so far", REWARD, SMALL)
    c.text(54, 3, "the slip, at step 15,000", ERROR, SMALL, "left")
    starts = [
        ((8, 15), 14, "Start again:\nhealthy units,\nnothing learned"),
        ((49, 5.05), 45, "Rewind:\nhealthy units,\nand all that they learned"),
        ((72, 15.5), 74, "Go on:\nmost units dead,\nhuge weights"),
    ]
    for point, x, words in starts:
        choice = c.box(x, 25, 24, 8.5, words, ACTION)
        c.arrow(c.dot(*point), (point[0], choice.top()[1]), colour=ACTION, dashed=True)
    return c


def value_drop() -> Canvas:
    c = Canvas(height=23)
    scale = 0.62
    c.text(2, 5, "before the step", align="left")
    c.cell(18 + 45 * scale, 5, "expected: $V(s) = 90$", VALUE, 90 * scale)
    c.text(2, 12, "after the step", align="left")
    reward = c.cell(18 + scale / 2, 12, "", REWARD, scale, strength=1)
    rest = r"$\gamma\,V(s') = 0.99 \times 40 = 39.6$"
    c.cell(18 + 20.8 * scale, 12, rest, VALUE, 39.6 * scale)
    c.arrow((reward.x, 18), reward.bottom(), colour=REWARD)
    c.text(reward.x, 19.5, "reward $r = 1$", REWARD)
    left, right = 18 + 40.6 * scale, 18 + 90 * scale
    c.line([(right, 7), (right, 14)], GREY, dashed=True)
    c.arrow((right, 12), (left, 12), colour=ERROR, weight=2.2)
    c.text((left + right) / 2, 15, "drop: $90 - 40.6 = 49.4$", ERROR)
    c.text(76, 12, "a gust\nhas struck", STATE, align="left")
    return c
