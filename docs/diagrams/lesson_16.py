"""Learning from data."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def _bar(c: Canvas, x: float, value: float, colour: str, words: str) -> float:
    """A value of Q, which stands on the line at 25. Gives the place of its top."""
    height = 2 * value
    c.cell(x, 25 - height / 2, f"{value:g}", colour, 8, height, 0.25)
    c.text(x, 27.7, words, colour, SMALL)
    return 25 - height


def broken_loop() -> Canvas:
    c = Canvas(height=28)
    for x, title in (22, "Online"), (66, "Offline"):
        c.panel(x, 14, 42, 27, title)
        agent = c.box(x - 13, 9, 11, 5, "agent", ACTION)
        world = c.box(x + 12, 9, 14, 5, "environment", GREY)
        memory = c.box(x, 23, 15, 5, "memory" if title == "Online" else "fixed record", STATE)
        c.arrow(memory, agent, "learns", STATE, shift=(-4.5, 1))
        if title == "Online":
            c.arrow(agent, world, "tries its ideas", ACTION)
            c.arrow(world, memory, "new steps", STATE, shift=(6, 1))
        else:
            c.arrow(agent, world, colour=GREY, dashed=True)
            c.line([(x - 2.5, 7.5), (x + 0.5, 10.5)], ERROR, weight=3)
            c.line([(x - 2.5, 10.5), (x + 0.5, 7.5)], ERROR, weight=3)
            c.arrow(world, memory, "someone else's\nsteps, long ago", GREY, shift=(7.5, 1.5))
    return c


def drift() -> Canvas:
    c = Canvas(height=28)
    for y in 5, 27:
        c.line([(2, y), (86, y)], GREY, weight=3)
    c.note(3, 3.2, "the edge of the road", align="left")
    c.cell(44, 16, "", STATE, 84, 4, 0.08).patch.set(zorder=1, linewidth=0)
    rng = np.random.default_rng(0)
    c.ax.scatter(rng.uniform(3, 85, 160), rng.uniform(14.4, 17.6, 160), s=7, color=STATE)
    c.text(66, 20.3, "the states in the teacher's data", STATE)
    path: list[tuple[float, float]] = [
        (3, 16),
        (14, 16.4),
        (25, 15.6),
        (36, 13.2),
        (48, 11.8),
        (60, 9),
        (71, 4),
        (74, 1.5),
    ]
    c.line(path[:-1], ACTION, weight=2.6)
    c.arrow(path[-2], path[-1], colour=ACTION, weight=2.6)
    c.text(9, 12.3, "the clone", ACTION)
    c.text(28, 11.5, "a small slip", ERROR)
    c.text(62, 11.3, "no data here: larger slips", ERROR, align="left")
    return c


def stitching() -> Canvas:
    c = Canvas(height=24)
    a, b, middle = c.circle(8, 5, "A"), c.circle(8, 19, "B"), c.circle(32, 12, "M")
    goal = c.box(56, 5, 9, 4.5, "goal", REWARD)
    fall = c.box(56, 19, 9, 4.5, "fall", ERROR)
    c.arrow(a, middle, colour=STATE)
    c.arrow(middle, fall, colour=STATE)
    c.arrow(b, middle, colour=GREY, dashed=True)
    c.arrow(middle, goal, colour=GREY, dashed=True)
    c.line([(11, 3.2), (32, 8.5)], ACTION, weight=3)
    c.arrow((32, 8.5), (51, 3.4), colour=ACTION, weight=3)
    c.line([(65, 7), (69, 7)], STATE)
    c.text(70.5, 7, "one episode", STATE, align="left")
    c.line([(65, 12), (69, 12)], GREY, dashed=True)
    c.text(70.5, 12, "another", GREY, align="left")
    c.line([(65, 17), (69, 17)], ACTION, weight=3)
    c.text(70.5, 17, "what values\ncan find", ACTION, align="left")
    return c


def caution() -> Canvas:
    c = Canvas(height=31)
    c.title(22, 2, "Plain Q-learning")
    _bar(c, 14, 5, STATE, "left:\nin the data")
    top = _bar(c, 30, 8, GREY, "right:\nonly a guess")
    c.text(30, top - 2, "the maximum picks this", ERROR, SMALL)

    c.title(66, 2, "With CQL's penalty")
    top = _bar(c, 58, 5.5, STATE, "left:\nin the data")
    c.text(58, top - 2, "now it picks this", VALUE, SMALL)
    c.arrow((52, 17), (52, 13.5), colour=ERROR, weight=2.6)
    top = _bar(c, 74, 3, GREY, "right:\nonly a guess")
    c.line([(70, top), (70, 9), (78, 9), (78, top)], GREY, dashed=True, weight=1)
    c.arrow((74, 9.5), (74, top - 0.3), colour=ERROR, weight=2.6)
    for x in 22, 66:
        c.line([(x - 16, 25), (x + 16, 25)])
    return c
