"""Designing a reward."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Point

_MAP = [".....#.....", ".....#.....", "S....*....G", ".....#.....", "..........."]
_SIDE = 4.4  # of a cell


def _centre(row: float, column: float) -> Point:
    return 4 + _SIDE * column, 4 + _SIDE * row


def warehouse() -> Canvas:
    c = Canvas(height=26)
    looks = {"#": (GREY, 0.75), "*": (ERROR, 0.3), "S": (STATE, 0.3), "G": (REWARD, 0.3)}
    for row, letters in enumerate(_MAP):
        for column, letter in enumerate(letters):
            colour, strength = looks.get(letter, (GREY, 0.03))
            words = letter if letter in "SG" else ""
            cell = c.cell(*_centre(row, column), words, colour, _SIDE, _SIDE, strength)
            cell.patch.set_zorder(1)

    c.route([_centre(1.85, 0.35), _centre(1.85, 9.7)], ERROR, dashed=True)
    corners = (2.15, 0.35), (2.15, 4), (4, 4), (4, 10), (2.3, 10)
    c.route([_centre(*corner) for corner in corners], ACTION)

    c.text(54, 4, "S is the start, and G the goal.", align="left")
    c.text(54, 6.6, "The red cell is stacked with glass.", align="left")
    c.text(54, 12.6, "the short way (dashed):\n10 steps, and 1 breakage", ERROR, align="left")
    c.text(54, 19.6, "the long way (solid):\n14 steps, and no breakage", ACTION, align="left")
    return c


def loop() -> Canvas:
    c = Canvas(height=29)
    c.text(44, 2.2, "The robot is one step from the goal.", STATE)
    two, one = c.circle(20, 12, "2 away", radius=3.8), c.circle(44, 12, "1 away", radius=3.8)
    goal = c.cell(68, 12, "G", REWARD, 6, 6)
    c.arrow(one, two, "step back: −0.1", ERROR, bend=0.28)
    c.arrow(two, one, "step closer: −0.1 + 2 = 1.9", ERROR, bend=0.28, shift=(0, 1.7))
    c.arrow(one, goal, "deliver:\n−0.1 + 2 + 10", REWARD, shift=(0.3, -2.3))

    c.text(3, 21, "deliver now", REWARD, align="left")
    c.cell(22, 21, "11.9", REWARD, 6, 3.4)
    c.note(27, 21, "and the episode is over", align="left")
    c.text(71, 21, "return 11.9", REWARD, align="left", bold=True)
    c.text(3, 25.6, "go to and fro", ERROR, align="left")
    for step in range(7):
        c.cell(22 + 6 * step, 25.6, "1.9" if step % 2 else "−0.1", ERROR, 6, 3.4)
    c.text(64, 25.6, "…")
    c.text(71, 25.6, "return 17.5", ERROR, align="left", bold=True)
    return c


def hill() -> Canvas:
    c = Canvas(height=30)
    tops = []
    for place, name in enumerate(["3 away", "2 away", "1 away", "G"]):
        x, height = 10 + 16 * place, 3 + 4.5 * place
        bar = c.cell(x, 26 - height / 2, "", VALUE, 12, height)
        c.text(x, bar.top()[1] + 1.5, f"Φ = {place - 3}".replace("-", "−"), VALUE)
        c.text(x, 28, name, STATE)
        tops.append(bar.top()[1])

    for place, gain in enumerate(["+1.1", "+1.05", "+1"]):
        start, end = (9 + 16 * place, tops[place]), (22 + 16 * place, tops[place + 1])
        c.arrow(start, end, gain, REWARD, bend=-0.55, shift=(-1.6, -1.4))
    c.arrow((36, tops[2] + 1), (28, tops[1]), "", ERROR, bend=0.35)
    c.text(33.6, tops[1] - 1.4, "−0.9", ERROR, SMALL)

    c.text(67, 9, "Going up earns\na bonus.", REWARD, align="left")
    c.text(67, 16, "Going down\npays it back.", ERROR, align="left")
    c.note(67, 23, "each number is\n0.95 × after − before", align="left")
    return c


def telescope() -> Canvas:
    c = Canvas(height=31)
    columns = [30, 44, 58, 72]
    for x, name in zip(columns, ["3 away", "2 away", "1 away", "G"], strict=True):
        c.text(x, 2.2, name, STATE)

    discounted = ["3", "0.95 × 2", "0.95² × 1", "0.95³ × 0"]
    for step, name in enumerate(["first bonus", "0.95 × second bonus", "0.95² × third bonus"]):
        y = 7 + 6.5 * step
        c.text(21, y, name, REWARD, align="right")
        before = VALUE if step == 0 else GREY
        after = VALUE if step == 2 else GREY
        c.box(columns[step], y, 12.4, 3.6, f"+ {discounted[step]}", before)
        c.box(columns[step + 1], y, 12.4, 3.6, f"− {discounted[step + 1]}", after)
        if step < 2:
            c.line([(columns[step + 1], y + 1.8), (columns[step + 1], y + 4.7)], ERROR)
            c.text(columns[step + 1] + 1, y + 3.25, "cancel", ERROR, SMALL, align="left")

    c.line([(23, 24), (79, 24)])
    c.text(21, 27.4, "total", REWARD, align="right", bold=True)
    c.box(columns[0], 27.4, 12.4, 3.6, "+ 3", VALUE)
    for x in columns[1:3]:
        c.text(x, 27.4, "0", GREY)
    c.box(columns[3], 27.4, 12.4, 3.6, "− 0", VALUE)
    return c
