"""Your own task."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def _loaves(c: Canvas, x: float, colours: list[str]) -> None:
    """A pile of loaves, four to a row."""
    for i, colour in enumerate(colours):
        c.box(x - 4.5 + 3 * (i % 4), 16 - 2.4 * (i // 4), 2.6, 1.9, colour=colour)


def one_day() -> Canvas:
    c = Canvas(height=29)
    stages = [
        ("evening", [STATE] * 3, "3 in stock", STATE),
        ("morning", [STATE] * 3 + [ACTION] * 12, "3 crates bring 12", ACTION),
        ("daytime", [STATE] * 8 + [REWARD] * 7, "7 are sold", REWARD),
        ("closing time", [STATE] * 6 + [ERROR] * 2, "2 have gone stale", ERROR),
        ("next evening", [STATE] * 6, "6 in stock", STATE),
    ]
    for i, (time, colours, words, colour) in enumerate(stages):
        x = 9 + 17.5 * i
        c.title(x, 4, time)
        _loaves(c, x, colours)
        c.text(x, 19.5, words, colour)
        if i:
            c.arrow((x - 10.7, 16), (x - 6.8, 16), colour=GREY)
    c.text(9, 24.5, "the observation", STATE, SMALL)
    c.bracket((19, 22), (69, 22))
    c.note(44, 24.3, "one call of step, with the action 3. Its info says:")
    c.note(44, 26.3, "bought 12, delivery 1, sold 7, wasted 2")
    c.text(79, 24.5, "the next observation", STATE, SMALL)
    return c


def new_weights() -> Canvas:
    c = Canvas(height=25)
    terms = {"sold": 7, "bought": 12, "delivery": 1, "wasted": 2}
    c.text(2, 6.5, "one step in the memory", STATE, align="left")
    for i, (name, amount) in enumerate(terms.items()):
        c.note(29 + 11 * i, 2.7, name)
        c.cell(29 + 11 * i, 6.5, str(amount), STATE, 11)
    rows = (14, "weights for sales", [3, 0, 0, 0]), (20.5, "weights for profit", [3, -1, -8, 0])
    for y, name, weights in rows:
        c.text(2, y, name, VALUE, align="left")
        for i, weight in enumerate(weights):
            c.cell(29 + 11 * i, y, rf"$\times\ {{{weight}}}$", VALUE, 11)
        reward = sum(w * x for w, x in zip(weights, terms.values(), strict=True))
        c.arrow((68, y), c.box(80.5, y, 11, 4, f"reward {reward}", REWARD), colour=REWARD)
        c.note(71.3, y - 1.4, "add")
    return c


def _corridor(c: Canvas, x: float, names: tuple[str, str], pay: tuple[str, str, str]) -> None:
    """Two states and a goal, with the pay for going forth, going back and arriving."""
    far = c.circle(x - 15, 13, names[0], radius=3.6)
    near = c.circle(x + 1, 13, names[1], radius=3.6)
    goal = c.cell(x + 16, 13, "goal", width=5, height=5)
    c.arrow(far, near, pay[0], REWARD, bend=-0.45)
    c.arrow(near, far, pay[1], REWARD, bend=-0.45, shift=(0, 1.6))
    c.arrow(near, goal, pay[2], REWARD, shift=(0.5, -1.4))


def shaping() -> Canvas:
    c = Canvas(height=29)
    c.panel(22.3, 14.5, 42, 27, "A bonus of 4 for each step nearer")
    _corridor(c, 22, ("far", "near"), ("pays 4", "pays 0", "pays 14"))
    c.text(22, 22.5, "return for going to the goal: 16.6")
    c.text(22, 25.3, "return for circling for ever: 21.1", ERROR)
    c.panel(65.7, 14.5, 42, 27, "Shaping by a potential")
    names = "far\n$\\Phi = 5$", "near\n$\\Phi = 10$"
    _corridor(c, 65.5, names, ("pays 4", "pays −5.5", "pays 0"))
    c.text(65.5, 22.5, "return for going to the goal: 4", REWARD)
    c.text(65.5, 25.3, "return for circling for ever: −5")
    return c
