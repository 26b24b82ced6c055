"""The virtual rat."""

import itertools

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, SMALL, STATE, VALUE, Canvas

_STEPS = "interval", "rule cue", "delay", "target", "go"


def blocks() -> Canvas:
    c = Canvas(height=20)
    rules = ["Pro"] * 4 + ["Anti"] * 5 + ["Pro"] * 3
    for i, rule in enumerate(rules):
        x = 16 + 6 * i
        switch = i > 0 and rule != rules[i - 1]
        c.cell(x, 8, rule, STATE, 6, 4, 0.35 if rule == "Anti" else 0.08, SMALL)
        c.text(x, 12.5, "69%" if switch else "80%", ERROR if switch else GREY, SMALL, bold=switch)
        if switch:
            c.text(x, 1.8, "a switch", ERROR, SMALL)
            c.arrow((x, 3), (x, 6), colour=ERROR)
    c.text(11.5, 8, "the rule", align="right")
    c.text(11.5, 12.5, "accuracy", align="right")
    c.bracket((37.3, 15), (66.7, 15))
    c.note(52, 17.3, "one block (really about 30 trials)")
    return c


def trial() -> Canvas:
    c = Canvas(height=31)
    on = {("Anti", "rule cue"), ("light left", "target")}
    for row, name in enumerate(["Pro", "Anti", "light left", "light right"]):
        y = 7 + 4 * row
        c.text(20, y, name, STATE, align="right")
        for column, step in enumerate(_STEPS):
            value = int((name, step) in on)
            c.cell(28 + 12 * column, y, str(value), STATE, 12, 4, 0.05 + 0.4 * value)
    c.text(4.5, 13, "inputs", STATE, bold=True)
    c.text(20, 25, "correct action", ACTION, align="right")
    for column, step in enumerate(_STEPS):
        c.title(28 + 12 * column, 2.7, step)
        last = step == "go"
        c.cell(28 + 12 * column, 25, "right" if last else "wait", ACTION, 12, 4, 0.05 + 0.3 * last)
    c.note(76, 29, "away from the light")
    return c


def carry_over() -> Canvas:
    c = Canvas(height=27)
    c.panel(9.5, 13.5, 17, 25, "a Pro trial ends")
    c.panel(53.5, 13.5, 67, 25, "the next trial is Anti")
    xs = 9.5, 26, 47, 58, 69, 80
    states = [c.circle(x, 13, "$h$", VALUE) for x in xs]
    for x, step in zip(xs, ["go", *_STEPS], strict=True):
        c.note(x, 8.8, step)
    c.arrow(states[0], states[1], colour=ERROR)
    c.text(26, 18.3, "still holds\n“Pro”", ERROR, SMALL)
    valve = c.box(36.5, 13, 9, 4, "× scale", ACTION, SMALL)
    c.arrow(states[1], valve, colour=ERROR)
    c.arrow(valve, states[2], colour=ERROR)
    c.text(36.5, 8.2, "we step\nin here", ACTION, SMALL)
    for before, after in itertools.pairwise(states[2:]):
        c.arrow(before, after, colour=VALUE)
    c.arrow(c.box(47, 22, 9, 4, "“Anti”", STATE, SMALL), states[2], colour=STATE)
    c.arrow(c.box(69, 22, 9, 4, "light", STATE, SMALL), states[4], colour=STATE)
    c.arrow(states[5], c.box(80, 22, 9, 4, "choice", ACTION, SMALL), colour=ACTION)
    return c


def components() -> Canvas:
    c = Canvas(height=27)
    along = np.array([-0.9, -0.8, -0.65, -0.5, 0.45, 0.6, 0.75, 0.9])
    across = np.array([0.08, -0.1, 0.12, -0.07, 0.1, -0.12, 0.09, -0.06])
    ax = c.graph(21, 11.5, 21, 21, "unit 1", "unit 2")
    ax.plot([-1, 1], [-1, 1], color=VALUE)
    ax.plot(0.7 * (along + across), 0.7 * (along - across), "o", color=STATE)
    ax.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    ax.text(-0.85, -0.05, "Anti trials", size=SMALL)
    ax.text(0.25, -0.05, "Pro trials", size=SMALL)

    c.arrow((34, 12), (48, 12), "keep only the place\nalong the line", shift=(0, -3))
    c.line([(51, 12), (85, 12)], VALUE)
    for place in along:
        c.dot(68 + 17 * place, 12, STATE, 0.45)
    c.text(56, 9, "Anti trials", size=SMALL)
    c.text(79.5, 9, "Pro trials", size=SMALL)
    c.text(68, 17, "component 1 =\n0.7 × unit 1 + 0.7 × unit 2", VALUE)
    return c
