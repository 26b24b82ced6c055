"""Your own algorithm."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def _backup(c: Canvas, x: float, title: str, shares: list[float], result: str) -> None:
    """The next state's four actions, each with its share in the target."""
    c.title(x, 2, title)
    state = c.circle(x, 7.5, "$s'$")
    for i, (q, share) in enumerate(zip(["−9", "−7", "−60", "−12"], shares, strict=True)):
        colour = ACTION if share else GREY
        action = c.dot(x - 9.6 + 6.4 * i, 16, colour)
        c.arrow(state, action, colour=colour, dashed=not share, head=False, weight=1 + 3 * share)
        c.text(action.x, 18.7, q, VALUE)
        c.text(action.x, 21.5, f"× {share}", colour, SMALL)
    c.box(x, 26.5, 26, 5.6, result, REWARD, SMALL)


def three_targets() -> Canvas:
    c = Canvas(height=31)
    _backup(c, 15, "Q-learning: the best", [0, 1, 0, 0], "always −7")
    _backup(c, 44, "SARSA: the one taken", [0, 0, 1, 0], "mostly −7, but this\ntime an unlucky −60")
    _backup(c, 73, "Ours: each by its chance", [0.025, 0.925, 0.025, 0.025], "always −8.5")
    return c


def the_loop() -> Canvas:
    c = Canvas(height=32)
    c.panel(44, 8.5, 86, 15)
    c.note(3, 3, "rlnb repeats this iteration", "left")
    act = c.box(12, 10, 14, 5, "act", ACTION)
    world = c.box(44, 10, 16, 5, "environments")
    update = c.box(76, 10, 14, 5, "update", ACTION)
    c.arrow(act.right(-1), world.left(-1), "actions", ACTION)
    c.arrow(world.left(1), act.right(1), "percept", STATE, shift=(0, 1.4))
    c.arrow(world, update, "rollout", STATE, shift=(0.5, -1.4))
    network = c.box(44, 21, 16, 5, "self.network", VALUE)
    c.route([network.left(), (12, 21), act.bottom()], VALUE)
    c.text(24, 19.5, "Q for each action", VALUE, SMALL)
    c.route([update.bottom(), (76, 21), network.right()], ERROR)
    c.text(64, 19.5, "a step down the loss", ERROR, SMALL)
    build = c.box(12, 28.5, 14, 5, "build", ACTION)
    appraise = c.box(76, 28.5, 14, 5, "appraise", ACTION)
    c.route([build.right(), (41, 28.5), network.bottom(-3)], GREY)
    c.note(30, 27, "makes it, once")
    c.route([network.bottom(3), (47, 28.5), appraise.left()], VALUE)
    c.text(58, 27, "for pictures and probes", VALUE, SMALL)
    return c


def tracing() -> Canvas:
    c = Canvas(height=23)
    c.title(15, 2, "What you write")
    c.title(47, 2, "What is recorded, once")
    c.title(76, 2, "Steps 1, 2 and 3")
    rows = [
        (9, "np.random.rand()", "the constant 0.64", [0.64, 0.64, 0.64], ERROR),
        (18, "random.uniform(shape)", '"draw a number"', [0.64, 0.07, 0.91], REWARD),
    ]
    for y, code, record, numbers, colour in rows:
        written = c.box(15, y, 24, 5, code, ACTION)
        recorded = c.box(47, y, 20, 5, record, colour)
        c.arrow(written, recorded, "tracing", GREY, shift=(1, -1.4))
        cells = [c.cell(70 + 6 * i, y, str(x), colour, 6) for i, x in enumerate(numbers)]
        c.arrow(recorded, cells[0], "running", GREY, shift=(3.5, -1.4))
    return c


def held_target() -> Canvas:
    c = Canvas(height=25)
    network = c.box(9, 12.5, 14, 6, "network", VALUE)
    q = c.box(40, 5.5, 22, 5, "$Q(s, a) = 2$", VALUE)
    target = c.box(40, 19.5, 22, 5, r"$y = 1 + 0.9 \times 5 = 5.5$", REWARD)
    loss = c.box(74, 12.5, 24, 6, r"loss $= \frac{1}{2}(5.5 - 2)^2$", ERROR)
    c.route([network.top(), (9, 5.5), q.left()], GREY)
    c.note(19, 4, "asked about $s$")
    c.route([network.bottom(), (9, 19.5), target.left()], GREY)
    c.note(19, 21, "asked about $s'$")
    c.route([q.right(-1), (78, 4.5), loss.top(4)], GREY)
    c.route([target.right(1), (78, 20.5), loss.bottom(4)], GREY)
    c.route([loss.top(-4), (70, 6.5), q.right(1)], ERROR, dashed=True)
    c.route([q.left(1.5), (12, 7), network.top(3)], ERROR, dashed=True)
    c.text(40, 9.7, "the gradient raises $Q(s, a)$", ERROR, SMALL)
    c.route([loss.bottom(-4), (70, 18.5), (56, 18.5)], ERROR, dashed=True)
    c.line([(55.5, 17), (55.5, 19.7)], ERROR, weight=4)
    c.text(56, 15.3, "tf.stop_gradient", ERROR, SMALL, "right")
    return c
