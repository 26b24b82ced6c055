"""Q-learning and SARSA."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node

ACTIONS = ["up", "right", "down", "left"]
ROW = ["−9", "−7", "−60", "−11"]


def table() -> Canvas:
    c = Canvas(height=25)
    c.title(20, 2, "Part of the map")
    for row in range(3):
        for column in range(3):
            x, y = 11 + 9 * column, 8 + 6 * row
            if row == 2:
                c.cell(x, y, "cliff", ERROR, 9, 6)
            else:
                number = 12 * (row + 1) + 6 + column
                c.cell(x, y, str(number), STATE, 9, 6, strength=0.4 if number == 31 else 0.1)

    c.title(66, 2, "Three rows of the table")
    rows = [(30, ["−11", "−10", "−75", "−12"]), (31, ROW), (32, ["−8", "−6", "−50", "−9"])]
    for k, name in enumerate(ACTIONS):
        c.text(55.5 + 8 * k, 6.5, name, ACTION)
    for row, (number, values) in enumerate(rows):
        y = 10 + 4 * row
        c.text(50.5, y, f"cell {number}", STATE, align="right")
        for k, value in enumerate(values):
            strength = 0.4 if (number, k) == (31, 1) else 0.15 if number == 31 else 0.04
            c.cell(55.5 + 8 * k, y, value, VALUE, width=8, strength=strength)
    c.arrow((35, 14), (43.5, 14), colour=STATE)
    c.note(66, 22.3, "−7 is the largest in its row, so right is greedy in cell 31")
    return c


def backups() -> Canvas:
    c = Canvas(height=42)
    c.panel(22, 21, 42, 40, "SARSA: the action that is taken")
    _backup(c, 22, used=2)
    c.text(22, 35.3, "target: −1 + (−60) = −61", REWARD)
    c.text(22, 38.3, "$Q(s, a)$ falls from −10 to −35.5", VALUE)
    c.panel(66, 21, 42, 40, "Q-learning: the best action")
    _backup(c, 66, used=1)
    c.text(66, 35.3, "target: −1 + (−7) = −8", REWARD)
    c.text(66, 38.3, "$Q(s, a)$ rises from −10 to −9", VALUE)
    return c


def _backup(c: Canvas, x: float, used: int) -> None:
    """One step, and the four next actions, of which the target uses one."""
    first = c.dot(x, 7.5)
    c.text(x + 1.8, 7.5, "$s, a$", align="left")
    state = c.circle(x, 16, "$s'$")
    c.arrow(first, state, "$r$ = −1", REWARD, shift=(4, -0.8), weight=3)
    for k, (name, value) in enumerate(zip(ACTIONS, ROW, strict=True)):
        colour = ACTION if k == used else GREY
        action = c.dot(x - 13.5 + 9 * k, 25, colour)
        c.arrow(state, action, colour=colour, weight=3 if k == used else 0.8, head=k == used)
        c.text(action.x, 27.3, name, colour, SMALL)
        c.box(action.x, 30.6, 6, 3.4, value, VALUE if k == used else GREY)


def routes() -> Canvas:
    c = Canvas(height=25)
    cells = {(row, column): _cell(c, row, column) for row in range(4) for column in range(12)}
    for row, steps in (0, 17), (1, 15), (2, 13):
        start, end = cells[row, 0], cells[row, 11]
        c.arrow((start.x, start.y), (end.x, end.y), colour=ACTION, weight=2.5)
        c.ax.patches[-1].set_zorder(4)  # above the cells
        name = ["top", "middle", "edge"][row]
        c.text(65, end.y, f"{name}: {steps} steps", ACTION, align="left")
    for x, start_y, end_y in (cells[0, 0].x, 18.5, 5.0), (cells[0, 11].x, 5.0, 18.7):
        c.arrow((x, start_y), (x, end_y), colour=ACTION, weight=2.5, head=end_y > start_y)
        c.ax.patches[-1].set_zorder(4)
    for column in range(1, 11):
        above = cells[2, column]
        c.arrow((above.x, above.y), (above.x, above.y + 4.5), colour=ERROR)
        c.ax.patches[-1].set_zorder(4)
    c.text(65, 20, "ten chances to fall,\neach of ε / 4", ERROR, align="left")
    return c


def _cell(c: Canvas, row: int, column: int) -> Node:
    words, colour = "", GREY
    if row == 3:
        words, colour = {0: ("S", STATE), 11: ("G", REWARD)}.get(column, ("", ERROR))
    return c.cell(5.5 + 5 * column, 5 + 5 * row, words, colour, 5, 5, 0.2 if row == 3 else 0.04)
