"""Exploration: the bandit."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, VALUE, Canvas


def bandit() -> Canvas:
    c = Canvas(height=33)
    agent = c.box(51, 3.5, 30, 4.6, "the agent picks one arm", ACTION)
    c.text(19, 16, "hidden from\nthe agent", GREY, align="right")
    c.text(19, 24.5, "rewards so far", REWARD, align="right")
    c.text(19, 29.5, "their mean, $Q$", VALUE, align="right")
    arms = [
        (2, 1.0, "0.4   1.9   1.3", "1.2"),
        (3, 0.5, "1.1   −0.3", "0.4"),
        (4, 1.5, "0.1", "0.1"),
    ]
    for k, (arm, mean, paid, estimate) in enumerate(arms):
        x = 30 + 21 * k
        machine = c.box(x, 16, 15, 9)
        c.title(x, 13.6, f"arm {arm}")
        c.box(x, 17.6, 13, 3.4, f"true mean {mean}", size=SMALL, dashed=True)
        c.line([machine.right(2), (x + 9, 18), (x + 9, 13.5)])
        c.dot(x + 9, 13.5)
        c.arrow(agent, machine.top(), colour=ACTION, dashed=k > 0)
        c.arrow(machine, (x, 23.3), colour=REWARD)
        c.text(x, 24.5, paid, REWARD)
        c.box(x, 29.5, 7, 4, estimate, VALUE)
    return c


def update() -> Canvas:
    c = Canvas(height=21)
    old, new, target = 16, 30, 72
    c.line([(6, 11), (82, 11)])
    c.bracket((target, 4.5), (old, 4.5), ERROR)
    c.text(44, 2.5, "the error: target − estimate = 3.0 − 1.0 = 2.0", ERROR)
    c.arrow((old, 8.5), (new, 8.5), colour=VALUE, weight=3)
    c.text(new + 1, 8.3, "the step: α × error = ¼ × 2.0 = 0.5", VALUE, align="left")
    marks = [
        (old, "1.0\nold estimate", GREY),
        (new, "1.5\nnew estimate", VALUE),
        (target, "3.0\ntarget: the new reward", REWARD),
    ]
    for x, words, colour in marks:
        c.dot(x, 11, colour, 0.9)
        c.text(x, 15.5, words, colour)
    return c


def ucb() -> Canvas:
    c = Canvas(height=22)
    zero, scale = 22, 30
    for y, pulls, estimate, bonus in (7, 96, 1.0, 0.22), (15.5, 4, 0.5, 1.07):
        c.text(zero - 1.5, y, f"an arm with {pulls} pulls", align="right")
        known, doubt = scale * estimate, scale * bonus
        c.cell(zero + known / 2, y, f"$Q$ = {estimate}", VALUE, width=known)
        c.cell(zero + known + doubt / 2, y, str(bonus), ACTION, width=doubt)
        c.text(zero + known + doubt + 1, y, f"score {estimate + bonus:.2f}", align="left")
    c.text(37, 3.3, "the estimate", VALUE, SMALL)
    c.text(52, 3.3, "little doubt, so a small bonus", ACTION, SMALL, "left")
    c.text(53, 19.3, "much doubt, so a large bonus", ACTION, SMALL)
    c.text(70.1, 18, "pulled next", align="left", bold=True)
    c.line([(zero, 3), (zero, 19.5)])
    return c
