"""Games: minimax, negamax, self-play and AlphaZero."""

import itertools

from diagrams.canvas import ACTION, GREY, INK, REWARD, SMALL, STATE, VALUE, Canvas, Node

_START = "XOXOOX..."
_SIDE = 2.1  # of one cell of a board


def _board(c: Canvas, x: float, y: float, marks: str, last: int | None = None) -> Node:
    """The cell of the `last` move is orange."""
    frame = c.cell(x, y, "", STATE, 3 * _SIDE, 3 * _SIDE)
    for i, mark in enumerate(marks):
        row, column = divmod(i, 3)
        place = x + (column - 1) * _SIDE, y + (row - 1) * _SIDE
        colour, strength = (ACTION, 0.35) if i == last else (STATE, 0.06)
        c.cell(*place, mark.strip("."), colour, _SIDE, _SIDE, strength, SMALL)
    return frame


def _played(c: Canvas, x: float, y: float, moves: list[int]) -> Node:
    """The example's board after these moves, of which X makes the first."""
    marks = list(_START)
    for turn, move in enumerate(moves):
        marks[move] = "XO"[turn % 2]
    return _board(c, x, y, "".join(marks), moves[-1] if moves else None)


def game_tree() -> Canvas:
    c = Canvas(height=46)
    positions: list[tuple[list[int], float, str, bool]] = [
        ([], 52, "max = +1", False),
        ([6], 28, "min = −1", False),
        ([7], 56, "min = 0", False),
        ([8], 77, "+1", True),
        ([6, 7], 21, "−1", True),
        ([6, 8], 35, "0", False),
        ([7, 6], 49, "+1", False),
        ([7, 8], 63, "0", False),
        ([6, 8, 7], 35, "0", True),
        ([7, 6, 8], 49, "+1", True),
        ([7, 8, 6], 63, "0", True),
    ]
    chosen = [8], [6, 7], [7, 8]
    boards: dict[tuple[int, ...], Node] = {}
    for moves, x, value, over in positions:
        y = 4.5 + 12.2 * len(moves)
        board = boards[tuple(moves)] = _played(c, x, y, moves)
        c.text(x + 4, y, value, REWARD if over else VALUE, align="left", bold=True)
        if moves:
            above = boards[tuple(moves[:-1])]
            colour, weight = (ACTION, 3.0) if moves in chosen else (GREY, 1.4)
            c.arrow(above.bottom(), board.top(), colour=colour, weight=weight)
    for y, words in (4.5, "X chooses"), (16.7, "O chooses"), (28.9, "X has one\nmove left"):
        c.text(2, y, words, align="left")
    c.text(71, 36, "→ the best choice", ACTION, SMALL, "left")
    c.text(71, 38.5, "a final reward", REWARD, SMALL, "left")
    c.text(71, 41, "a backed-up value", VALUE, SMALL, "left")
    return c


def negamax() -> Canvas:
    c = Canvas(height=29)
    root = _played(c, 44, 4.5, [])
    c.text(49, 3.5, "to X: max(−1, 0, +1) = +1", VALUE, align="left", bold=True)
    rows = (6, 20, "+1", "−1", -7.0), (7, 44, "0", "0", 4.6), (8, 68, "−1", "+1", 7.0)
    for move, x, theirs, mine, along in rows:
        board = _played(c, x, 21, [move])
        c.text(x, 26.5, f"to O: {theirs}", VALUE, bold=True)
        end = root.bottom((x - 44) / 10)
        c.arrow(board.top(), end, f"to X: {mine}", VALUE, shift=(along, 1.5 * (move == 7) - 0.7))
    c.note(2, 5, "A value changes its sign\non each arrow.", "left")
    return c


def self_play() -> Canvas:
    c = Canvas(height=30)
    c.panel(45, 15, 44, 16, "The environment, as the agent sees it")
    agent = c.box(9, 16, 14, 7, "the agent,\nwhich learns", ACTION)
    mine = _board(c, 29, 16, "....X....", 4)
    copy = c.box(45, 16, 13, 7, "a frozen\ncopy replies")
    theirs = _board(c, 61, 16, "O...X....", 0)
    c.arrow(agent.right(), mine.left(), "move", ACTION, shift=(-1.5, -1.4))
    c.arrow(mine.right(), copy, colour=GREY)
    c.arrow(copy, theirs.left(), colour=GREY)
    c.route([theirs.bottom(), (61, 26), (9, 26), agent.bottom()], STATE)
    c.text(35, 28, "the next observation, and the reward for both moves", STATE, SMALL)

    pool = c.panel(80, 16, 14, 18, "The pool")
    for y, words in (13, "latest"), (17.5, "older"), (22, "oldest"):
        c.box(80, y, 10, 3.4, words, size=SMALL)
    c.route([agent.top(), (9, 3.5), (80, 3.5), pool.top()], ACTION, dashed=True)
    c.text(45, 1.8, "now and then, a copy is made", ACTION, SMALL)
    c.arrow(pool.left(), (67, 16), "pick", GREY)
    return c


def _tree(c: Canvas, x: float, grown: bool) -> list[Node]:
    """A search's tree. It gives the positions on one path, from the root down."""
    path = [c.circle(x + dx, y, radius=1.5) for dx, y in ((0, 7), (-4, 14), (0, 21))]
    path.append(c.circle(x - 4, 28, colour=VALUE if grown else GREY, radius=1.5))
    if not grown:
        path[-1].patch.set_linestyle("--")
    for parent, dx in (path[0], 7), (path[1], -5):
        other = c.circle(parent.x + dx, parent.y + 7, radius=1.5)
        c.arrow(parent, other, colour=GREY, head=False, weight=1)
    return path


def simulation() -> Canvas:
    c = Canvas(height=34)
    for x, title in (15, "1. Go down"), (44, "2. Ask the network"), (73, "3. Pass it back"):
        c.panel(x, 17, 28, 33, title)

    path = _tree(c, 14, grown=False)
    for upper, lower in itertools.pairwise(path):
        c.arrow(upper, lower, colour=ACTION, weight=2.6)
    c.note(16.5, 7, "the root", "left")
    c.text(17, 22, "always by\nthe highest\nscore", ACTION, SMALL, "left")
    c.note(12.5, 29, "not in the tree", "left")

    path = _tree(c, 42, grown=True)
    for upper, lower in itertools.pairwise(path):
        c.arrow(upper, lower, colour=GREY, head=False, weight=1)
    network = c.box(50.5, 28, 12, 6.5, "a prior, and\n$V$ = 0.6", VALUE, SMALL)
    c.arrow(path[-1], network, colour=INK)

    path = _tree(c, 73, grown=True)
    labels = ("−0.6", -3.0, -0.6), ("+0.6", 3.2, -0.4), ("−0.6", 3.0, 0.6)
    for upper, lower, (words, dx, dy) in zip(path, path[1:], labels, strict=False):
        c.arrow(lower, upper, words, REWARD, shift=(dx, dy), weight=2.6)
    c.text(71.5, 29.5, "0.6 to the player\nwho moves here", VALUE, SMALL, "left")
    return c


def _bars(c: Canvas, x: float, shares: list[float], labels: list[str], colour: str) -> None:
    for dx, share, label in zip((-5, 0, 5), shares, labels, strict=True):
        height = 10 * share
        c.cell(x + dx, 21 - height / 2, "", colour, 3.6, height, 0.4)
        c.text(x + dx, 19.8 - height, label, colour, SMALL)


def loop() -> Canvas:
    c = Canvas(height=32)
    network = c.panel(13, 16, 23, 18, "The network guesses")
    _bars(c, 13, [0.4, 0.3, 0.3], ["0.4", "0.3", "0.3"], VALUE)
    c.text(13, 23, "the prior $P$, and $V$ = 0.2", VALUE, SMALL)

    search = c.panel(45, 16, 23, 18, "The search looks ahead")
    _bars(c, 45, [1 / 16, 3 / 16, 12 / 16], ["1", "3", "12"], ACTION)
    c.text(45, 23, r"visits, which give $\pi$", ACTION, SMALL)

    game = c.panel(76, 16, 21, 18, "The game ends")
    _played(c, 76, 16.5, [8])
    c.text(76, 23, "the mover won: $z$ = +1", REWARD, SMALL)

    c.arrow(network.right(), search.left(), "guides")
    c.arrow(search.right(), game.left(), "plays")
    c.route([search.top(), (45, 3.5), (13, 3.5), network.top()], ACTION)
    c.text(29, 1.8, r"train $P$ toward $\pi$", ACTION)
    c.route([game.bottom(), (76, 28.5), (13, 28.5), network.bottom()], REWARD)
    c.text(45, 30.3, "train $V$ toward $z$", REWARD)
    return c
