"""Tuning by hand."""

import math

from diagrams.canvas import ACTION, ERROR, GREY, INK, REWARD, SMALL, STATE, Canvas


def _curves(
    c: Canvas, name: str, edges: tuple[float, float, float, float], original: float, fork: float
) -> None:
    """A chart in which the fork parts from the original halfway along."""
    left, right, top, bottom = edges
    middle = (left + right) / 2
    c.note(left, top - 1.2, name, "left")
    c.line([(left, top), (left, bottom), (right, bottom)], weight=1)
    c.line([(left, original), (right, original)], STATE)
    c.line([(middle, original), (middle + 2, fork), (right, fork)], ACTION)


def dashboard() -> Canvas:
    c = Canvas(height=40)
    c.panel(46, 20, 82, 38)
    for number, y in enumerate([4, 8.5, 15, 22, 31], 1):
        c.circle(2.4, y, str(number), GREY, radius=1.5, size=SMALL)

    for i, name in enumerate(["Start", "Step", "Fork", "Reset", "Drop", "Undo", "Advise", "Save"]):
        c.box(10 + 6.7 * i, 4, 6.1, 3, name, ACTION, SMALL)
    c.box(67, 4, 11.6, 3, "10,000 steps/s", size=SMALL)
    c.box(79.6, 4, 11.6, 3, "no breakpoint", size=SMALL)
    c.box(12, 8.5, 10, 3, "0 original", STATE, SMALL)
    c.box(32, 8.5, 28, 3, "1 fork 1   learning_rate=0.001", ACTION, SMALL)

    _curves(c, "Reward", (8, 62, 13.2, 19.5), original=18, fork=16.8)
    _curves(c, "Loss", (67, 85, 13, 16.5), original=13.6, fork=15.5)
    _curves(c, "Mean Q", (67, 85, 19.5, 23), original=22.4, fork=19.9)
    c.line([(8, 21.2), (62, 21.2)], weight=3)
    c.dot(62, 21.2)
    c.line([(35, 22.2), (35, 24)], ACTION)
    c.text(35.8, 23.1, "fork 1, learning_rate=0.001", ACTION, SMALL, "left")

    tabs = "Settings", "Task", "Agents", "Events", "Advice", "Episodes", "Step", "Code"
    for i, name in enumerate(tabs):
        c.text(10.5 + 7.2 * i, 26, name, GREY if i else INK, SMALL, bold=not i)
    rows = ("learning_rate", 33, "0.001"), ("gamma", 42, "0.99"), ("epsilon", 47, "0.9")
    for i, (name, knob, value) in enumerate(rows):
        y = 29.5 + 3.4 * i
        c.text(7.5, y, name, size=SMALL, align="left")
        c.line([(20, y), (50, y)], weight=3)
        c.dot(knob, y)
        c.box(57, y, 8, 2.6, value, size=SMALL)
    c.panel(76, 31.5, 18, 12)
    c.note(76, 27.3, "the policy, playing")
    c.box(76, 35.3, 5, 1.8)
    c.line([(76, 34.4), (77, 29.5)], ACTION, weight=4)
    return c


def fork() -> Canvas:
    c = Canvas(height=25)
    new = c.circle(6, 6, colour=STATE, radius=1)
    split = c.circle(33, 6, colour=STATE, radius=1)
    original = c.box(73, 6, 24, 5, "original: mean Q near 0", STATE)
    copy = c.box(73, 16, 24, 5, "fork: mean Q = ?", ACTION)
    c.arrow(new, split, "learning rate 0.000001", STATE, shift=(0, -2))
    c.arrow(split, original, "still 0.000001", STATE, shift=(-6, -2))
    c.route([split.bottom(), (33, 16), copy.left()], ACTION)
    c.text(47, 14, "learning rate 0.001", ACTION, SMALL)
    c.note(31, 12, "all is copied: weights, memory\nand random numbers", "right")
    c.line([(6, 21), (60, 21)], weight=1)
    for x, step in (6, "step 0"), (33, "step 15,000"), (60, "step 30,000"):
        c.line([(x, 20.5), (x, 21.5)], weight=1)
        c.note(x, 23, step)
    return c


def paired_seeds() -> Canvas:
    c = Canvas(height=24)
    for seed, (before, after) in enumerate([(200, 150), (300, 260), (400, 340)]):
        y = 6 + 5.5 * seed
        c.note(3, y, f"seed {seed}", "left")
        c.line([(10, y), (70, y)], dashed=True, weight=0.6)
        original = c.dot(before / 5 - 14, y, STATE)
        changed = c.dot(after / 5 - 14, y, ACTION)
        c.arrow(original, changed, colour=ERROR, weight=2.2)
        c.text(original.x, y - 2, f"original {before}", STATE, SMALL, "left")
        c.text(changed.x, y - 2, f"fork {after}", ACTION, SMALL, "right")
        c.text(81, y, f"−{before - after}", ERROR)
    c.title(81, 2, "difference")
    c.line([(76, 19.3), (86, 19.3)], weight=1)
    c.text(81, 21.5, "mean −50", ERROR)
    c.note(40, 21.5, "the seeds differ by 200, yet the change costs each about the same")
    return c


def _valley(c: Canvas, x: float, force: float, title: str) -> None:
    """MountainCar's hill, with an arrow whose length is the motor's force."""
    places = [-1.2 + 0.03 * i for i in range(61)]
    c.line([(x + 12 * (p + 0.3), 12 - 4 * math.sin(3 * p)) for p in places])
    c.text(x + 9.6, 6.4, "goal", REWARD, SMALL)
    car = c.box(x - 2.7, 14.6, 2.6, 1.6, colour=ACTION)
    c.arrow((car.x, 17.6), (car.x + 2800 * force, 17.6), colour=ACTION, weight=2.4)
    c.title(x, 2.5, title)
    c.text(x, 19.8, f"force {force}", ACTION)


def curriculum() -> Canvas:
    c = Canvas(height=27)
    _valley(c, 15, 0.004, "step 0")
    _valley(c, 44, 0.0025, "step 15,000")
    _valley(c, 73, 0.001, "from step 30,000")
    c.note(15, 24, "easy: the goal is found,\nso there is something to learn")
    c.note(44, 24, "harder: what was learned\nneeds only a small repair")
    c.note(73, 24, "the real task, on which\nevery agent is evaluated")
    return c


def stale_memory() -> Canvas:
    c = Canvas(height=22)
    c.title(44, 2, "The replay memory, 8,000 steps after the wires were swapped")
    old = '16,000 old steps\n"action 0 pushes left"'
    new = '8,000 new steps\n"action 0 pushes right"'
    c.title(2, 8.5, "kept", "left")
    c.cell(29, 8.5, old, ERROR, 36, 6, size=SMALL)
    c.cell(56, 8.5, new, STATE, 18, 6, size=SMALL)
    c.text(67, 8.5, "2 in 3 of each batch\nare no longer true", ERROR, align="left")
    c.title(2, 17, "cleared", "left")
    c.note(29, 17, "thrown away")
    c.cell(56, 17, new, STATE, 18, 6, size=SMALL)
    c.text(67, 17, "all of each batch\nis true", STATE, align="left")
    return c
