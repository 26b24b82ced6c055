"""Dynamic programming."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def slipping() -> Canvas:
    c = Canvas(height=29)
    c.title(19, 2, "The cells' numbers")
    colours = {".": STATE, "S": STATE, "#": GREY, "G": REWARD, "X": ERROR}
    for number, letter in enumerate("....G" + ".##.X" + "....." + "S.X.."):
        row, column = divmod(number, 5)
        words = f"{number} {letter}" if letter in "SGX" else str(number)
        strength = 0.5 if letter == "#" else 0.13
        c.cell(7 + 6 * column, 7.5 + 5.5 * row, words, colours[letter], 6, 5.5, strength, SMALL)

    c.title(64, 2, 'The action "right", from cell 3')
    c.line([(44, 9), (76, 9)], weight=3)
    c.cell(52, 13.5, "", STATE, 14, 9)
    c.cell(66, 13.5, "", REWARD, 14, 9)
    c.cell(52, 22.5, "", STATE, 14, 9)
    for x, y, name in (46.5, 10.7, "3"), (70.5, 10.7, "4 G"), (46.5, 19.7, "8"):
        c.text(x, y, name, size=SMALL)
    agent = c.dot(52, 14)
    c.arrow(agent, (66, 14), colour=GREY, weight=4)
    c.arrow(agent, (52, 23), colour=GREY)
    c.arrow(agent, (52, 9), colour=GREY)
    for arrow in c.ax.patches[-3:]:
        arrow.set_zorder(4)  # above the cells
    agent.patch.set_zorder(5)
    c.text(44, 7, "chance 0.1: slips up, and stays in 3. Reward −0.04", size=SMALL, align="left")
    c.text(74, 13.5, "chance 0.8:\nas meant.\nReward 1", size=SMALL, align="left")
    c.text(60, 23, "chance 0.1: slips down to 8.\nReward −0.04", size=SMALL, align="left")
    return c


def one_backup() -> Canvas:
    c = Canvas(height=39)
    top = c.circle(36, 4, "3")
    c.text(40, 3, "new $V$(3): the largest $Q$, which is 0.86", VALUE, align="left")
    for x, name, value in (9, "up", 0.66), (61, "down", 0.03), (79, "left", 0.00):
        c.arrow(top, c.dot(x, 13), colour=ACTION, dashed=True)
        c.text(x, 15.5, name, ACTION)
        c.text(x, 18, f"$Q$ = {value:.2f}", VALUE)
    right = c.dot(36, 13)
    c.arrow(top, right, colour=ACTION, weight=3)
    c.text(34.5, 13, "right", ACTION, align="right")
    c.text(37.5, 13, "$Q$ = 0.86", VALUE, align="left")

    goal = c.cell(22, 27, "G", REWARD, 4.4, 4.4)
    outcomes = [(goal, "0.8", "0"), (c.circle(36, 27, "3"), "0.1", "0.79")]
    outcomes += [(c.circle(50, 27, "8"), "0.1", "−0.04")]
    for node, chance, worth in outcomes:
        c.arrow(right, node, chance, GREY, shift=(-2.8 if node is goal else 2.6, 0))
        c.text(node.x, 31.2, f"$V$ = {worth}", VALUE)
    c.note(57, 31.2, "the values after sweep 1", align="left")
    later = "0.8 × 0 + 0.1 × 0.79 + 0.1 × (−0.04)"
    c.text(44, 36, f"$Q$(3, right) = expected reward 0.79 + 0.95 × ({later}) = 0.86")
    return c


def policy_iteration() -> Canvas:
    c = Canvas(height=30)
    c.text(2, 5, "policy", ACTION, align="left")
    c.text(2, 23, "its $Q$", VALUE, align="left")
    first = c.box(21, 5, 18, 6.5, "charged: work\nlow: work", ACTION)
    second = c.box(49, 5, 18, 6.5, "charged: work\nlow: rest", ACTION)
    third = c.box(77, 5, 18, 6.5, "no change,\nso it is optimal", ACTION)
    steps = [
        (first, [[11.8, 10.6], [10.0, 10.6]], second),
        (second, [[13.8, 12.4], [12.2, 12.4]], third),
    ]
    for policy, q, improved in steps:
        x = policy.x
        c.arrow(policy, (x, 16.5), "evaluate", VALUE, shift=(-4, 1.5))
        c.note(x - 3, 18, "work")
        c.note(x + 3, 18, "rest")
        for y, name, row in (21.5, "charged", q[0]), (25.5, "low", q[1]):
            c.note(x - 6.5, y, name, align="right")
            for dx, value in (-3, row[0]), (3, row[1]):
                strength = 0.4 if value == max(row) else 0.06
                c.cell(x + dx, y, str(value), VALUE, width=6, strength=strength)
        c.arrow((x + 6.5, 19), improved.bottom(-7), "improve", ACTION, shift=(-4.5, -0.8))
    return c
