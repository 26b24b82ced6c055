"""Inside DQN."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, STATE, VALUE, Canvas


def batches() -> Canvas:
    c = Canvas(height=23)
    falls = {6, 15, 26}
    drawn = {"With replay": {2, 11, 15, 22, 31, 37}, "With no replay": set(range(34, 40))}
    for y, (title, batch) in zip([6, 15], drawn.items(), strict=True):
        c.title(3, y - 3.5, title, align="left")
        for k in range(40):
            colour = ERROR if k in falls else STATE
            c.cell(
                4 + 2.05 * k, y, "×" * (k in falls), colour, 2.05, 3, 0.6 if k in batch else 0.06
            )
    c.note(85, 2.5, "the batch holds several episodes, and a fall", align="right")
    c.note(85, 11.5, "the batch holds one moment, and no fall", align="right")
    c.arrow((3, 19), (85, 19), "all the steps so far, from oldest to newest", GREY, shift=(0, 1.8))
    return c


def double() -> Canvas:
    c = Canvas(height=28)
    for left, title, chosen in (1, "Plain DQN", 0), (45, "Double DQN", 1):
        c.panel(left + 21, 14, 42, 26, title)
        c.text(left + 16, 11, "network", VALUE, align="right")
        c.text(left + 16, 18, "target network", GREY, align="right")
        for k, name in enumerate(["left", "right"]):
            x = left + 21 + 6 * k
            c.note(x, 7, name)
            c.cell(
                x, 11, "35"[k], ACTION if k and chosen else GREY, 6, 4, 0.3 if k and chosen else 0
            )
            c.cell(x, 18, "64"[k], REWARD if k == chosen else GREY, 6, 4, 0.3 if k == chosen else 0)
        c.text(left + 21, 24, f"next value: {'64'[chosen]}", REWARD)
    c.note(32, 11, "not asked", align="left")
    c.text(32, 18, "chooses\nand values", REWARD, 13, align="left")
    c.text(76, 11, "chooses", ACTION, 13, align="left")
    c.text(76, 18, "values", REWARD, 13, align="left")
    c.arrow((72, 13), (72, 16), colour=ACTION)
    return c


def dueling() -> Canvas:
    c = Canvas(height=23)
    shared = c.box(17, 11, 12, 9, "shared\nlayers", VALUE)
    c.arrow(c.circle(4, 11, "$s$"), shared)
    value = c.box(37, 5, 14, 5, "$V = 10$", VALUE)
    advantages = c.box(37, 17, 14, 5, "$A = [1, 3]$", VALUE)
    centred = c.box(62, 17, 11, 5, "[−1, 1]")
    total = c.circle(62, 5, "+", GREY)
    c.arrow(shared, value)
    c.arrow(shared, advantages)
    c.arrow(advantages, centred, "less their\nmean, 2", shift=(0.7, -2.6))
    c.arrow(value, total)
    c.arrow(centred, total)
    c.arrow(total, c.box(78, 5, 15, 5, "$Q = [9, 11]$", VALUE))
    c.note(37, 1.2, "one number for the state")
    c.note(37, 21.2, "one for each action")
    return c


def reach() -> Canvas:
    c = Canvas(height=24)
    for y, n in (7, 1), (19, 4):
        c.title(2, y, f"$n = {n}$", align="left")
        states = [
            c.circle(14 + 8 * k, y, "", ERROR if k >= 8 - n else STATE, 1.6) for k in range(8)
        ]
        fall = c.cell(80, y, "fall", ERROR, 6, 4, strength=0.4)
        for start, end in zip(states, [*states[1:], fall], strict=True):
            c.arrow(start, end, colour=GREY)
        for state in states[-n:]:
            c.arrow(fall.top(), state.top(), colour=ERROR, bend=0.25, weight=1.2)
        c.note(12, y - 3.5, "a bad push", align="left")
    return c
