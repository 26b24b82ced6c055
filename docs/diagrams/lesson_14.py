"""Planning."""

from diagrams.canvas import ACTION, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node, Point


def _random_play(c: Canvas, start: Point, end: Point) -> None:
    """A zigzag, which stands for many random steps."""
    (x0, y0), (x1, y1) = start, end
    swings = [0, 0.7, -0.7, 0.7, -0.7, 0.7, -0.7, 0]
    c.line([(x0 + (x1 - x0) * i / 7 + dx, y0 + (y1 - y0) * i / 7) for i, dx in enumerate(swings)])


def _tree(c: Canvas, x: float, labels: list[str], up: bool = False) -> list[Node]:
    """Gives the path that is selected. The labels are those along it, from the root down."""
    places = [(x + 1, 8), (x - 3, 15), (x - 6.5, 22.5), (x - 3, 30)]
    path = [
        c.circle(*place, label, REWARD if up else STATE, 2.5, SMALL)
        for place, label in zip(places, labels, strict=False)
    ]
    c.arrow(path[0], c.circle(x + 6, 15, "1/1", STATE, 2.5, SMALL), colour=GREY, head=False)
    c.arrow(path[1], c.circle(x + 1.5, 22.5, "2/1", STATE, 2.5, SMALL), colour=GREY, head=False)
    return path


def dyna_loop() -> Canvas:
    c = Canvas(height=34)
    table = c.box(44, 4.5, 20, 6, "the table of Q", VALUE)
    maze = c.box(10, 25, 16, 6, "the real maze", GREY)
    step = c.box(44, 25, 18, 7, "one real step\n$s, a, r, s'$", STATE)
    c.route([table.left(), (10, 4.5), maze.top()], ACTION)
    c.text(11.5, 14, "1. act", ACTION, align="left")
    c.arrow(maze, step, "what happened", STATE)
    c.arrow(step, table, colour=REWARD)
    c.text(42.5, 14, "2. learn from\nit once", REWARD, align="right")

    model = c.panel(76, 25, 21, 16, "the model")
    rows = [
        ["$s$", "$a$", "$r$", "$s'$"],
        ["A", "→", "0", "B"],
        ["B", "→", "0", "C"],
        ["C", "→", "1", "G"],
    ]
    for i, row in enumerate(rows):
        for j, words in enumerate(row):
            c.cell(70 + 4 * j, 22 + 2.9 * i, words, VALUE if i else GREY, 4, 2.9, size=SMALL)
    c.arrow(step, model, colour=STATE)
    c.text(59, 22, "3. write\nit down", STATE)
    c.route([model.top(), (76, 4.5), table.right()], VALUE, dashed=True)
    c.text(74.5, 10.5, "4. rehearse many\nremembered steps", VALUE, align="right")
    return c


def rehearsing() -> Canvas:
    c = Canvas(height=24)
    rows = [
        ("the real step, from C", ["0", "0", "1"], "the reward is 1"),
        ("rehearse the step from B", ["0", "0.95", "1"], "0 + 0.95 × 1"),
        ("rehearse the step from A", ["0.90", "0.95", "1"], "0 + 0.95 × 0.95"),
    ]
    for place, name in enumerate("ABC"):
        c.title(30 + 11 * place, 2, name)
    for i, (words, values, sums) in enumerate(rows):
        y, changed = 7 + 6.7 * i, 2 - i
        c.text(24, y, words, align="right")
        cells = [
            c.cell(30 + 11 * place, y, value, VALUE, 6, 5, 0.4 if place == changed else 0.06)
            for place, value in enumerate(values)
        ]
        cells.append(c.cell(63, y, "goal", REWARD, 6, 5))
        c.arrow(cells[changed], cells[changed + 1], colour=VALUE if i else ACTION, dashed=i > 0)
        c.text(69, y, sums, REWARD, align="left")
    return c


def tries() -> Canvas:
    c = Canvas(height=33)
    now = c.circle(44, 4, "now", radius=3)
    actions = [
        (24, "first action", {15: 2, 21: 5, 27: 1, 33: 4}, "W = 12, n = 4", "3 + 0.63 = 3.63"),
        (64, "second action", {64: 3}, "W = 3, n = 1", "3 + 1.27 = 4.27"),
    ]
    for x, name, returns, counts, score in actions:
        action = c.dot(x, 10)
        c.arrow(now, action, colour=ACTION)
        c.text(x + (5 if x > now.x else -5), 7.7, name, ACTION)
        for end, value in returns.items():
            c.line([(x, 10), (end, 13.5)])
            _random_play(c, (end, 13.5), (end, 20))
            c.cell(end, 22, str(value), REWARD)
        c.text(x, 27, counts)
        c.text(x, 30.5, f"score: {score}", VALUE)
    c.note(48, 16.5, "random play,\nin the simulator")
    c.note(48, 22, "the returns")
    return c


def four_phases() -> Canvas:
    c = Canvas(height=44)
    before = ["root", "9/3", "5/1", "new"]
    phases = [
        ("1. Select", before[:3], "follow the\nhighest scores"),
        ("2. Expand", before, "add one state"),
        ("3. Simulate", before, ""),
        ("4. Back up", ["root", "15/4", "11/2", "6/1"], "add 6 to each W,\nand 1 to each n"),
    ]
    for phase, (title, labels, remark) in enumerate(phases):
        x = 11 + 22 * phase
        c.panel(x, 22, 21, 43, title)
        path = _tree(c, x, labels, up=phase == 3)
        for level in range(len(path) - 1):
            parent, child = path[level], path[level + 1]
            if phase == 3:
                c.arrow(child, parent, colour=REWARD, weight=2.6)
            elif phase == 0 or (phase == 1 and level == 2):
                c.arrow(parent, child, colour=ACTION, weight=2.6)
            else:
                c.arrow(parent, child, colour=GREY, head=False)
        if phase == 2:
            _random_play(c, path[-1].bottom(), (x - 3, 38.8))
            c.note(x + 3.5, 35.3, "at random")
            c.cell(x - 3, 40.5, "return 6", REWARD, 9, 3.4, size=SMALL)
        c.note(x, 39, remark)
    return c
