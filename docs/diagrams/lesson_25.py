"""Asynchrony and batching."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def _span(c: Canvas, start: float, end: float, y: float, colour: str, words: str = "") -> None:
    """A stretch of time."""
    c.cell((start + end) / 2, y, words, colour, end - start, 2.8, strength=0.25, size=SMALL)


def waiting() -> Canvas:
    c = Canvas(height=34)
    lengths = [[10, 20, 12], [22, 11, 13], [14, 12, 19]]  # of each worker's rollouts
    c.title(2, 2, "Synchronous: all wait for the slowest, and share one update", "left")
    c.title(2, 18, "Asynchronous: each updates when it is ready, and plays on", "left")
    for worker, own in enumerate(lengths):
        y = 6 + 3.6 * worker
        c.text(2, y, f"worker {worker + 1}", size=SMALL, align="left")
        start = 12.0
        for length, slowest in zip(own, map(max, *lengths), strict=True):
            _span(c, start, start + length, y, STATE, "plays")
            if length < slowest:
                c.note(start + (length + slowest) / 2, y, "waits")
            start += slowest + 2
            _span(c, start - 2, start, y, ERROR)

        y += 16
        c.text(2, y, f"worker {worker + 1}", size=SMALL, align="left")
        start = 12.0
        for length in own:
            _span(c, start, start + length, y, STATE, "plays")
            start += length + 2
            _span(c, start - 2, start, y, ERROR)
    c.arrow((12, 32.3), (79, 32.3), colour=GREY)
    c.note(82.5, 32.3, "time")
    _span(c, 72, 74, 25.6, ERROR)
    c.text(75, 25.6, "an update", ERROR, SMALL, "left")
    return c


def a3c() -> Canvas:
    c = Canvas(height=34)
    shared = c.box(44, 4, 66, 5, "the global network", VALUE)
    for number, x in enumerate([16, 44, 72], 1):
        c.panel(x, 24, 26, 18)
        copy = c.box(x, 18.5, 18, 4, "its own copy", VALUE)
        world = c.box(x, 27, 18, 4, "its environment", GREY)
        c.note(x, 31, f"worker {number}")
        c.arrow(shared.bottom(x - 46), copy.top(-2), "1. copy the\nweights", VALUE, shift=(-5, 0))
        c.arrow(copy.top(2), shared.bottom(x - 42), "3. apply a\ngradient", ERROR, shift=(4.6, 0))
        c.arrow(copy.bottom(-6), world.top(-6), colour=ACTION)
        c.arrow(world.top(6), copy.bottom(6), colour=STATE)
        c.text(x, 22.8, "2. play", size=SMALL)
    return c


def ga3c() -> Canvas:
    c = Canvas(height=37)
    workers = c.panel(10, 21, 17, 28)
    c.title(10, 9.3, "workers")
    for y in 14, 20, 26:
        c.box(10, y, 14, 4, "environment", GREY, SMALL)
    c.note(10, 31.5, "no network")

    for y, name, colour, items, item in [
        (12, "prediction queue", STATE, 3, "$s$"),
        (30, "training queue", REWARD, 2, "$s, a, r$\n…"),
    ]:
        c.text(37, y - 4.3, name, colour)
        for place in range(4):
            full = place < items
            c.cell(44.5 - 5 * place, y, item * full, colour, 5, 5, 0.25 * full, SMALL)
        c.arrow(workers.right(y - 21), (27, y), "state" if y < 21 else "rollout", colour)

    predictor = c.box(61, 12, 12, 5, "predictor", ACTION)
    trainer = c.box(61, 30, 12, 5, "trainer", ERROR)
    network = c.box(79, 21, 14, 8, "the one\nnetwork", VALUE)
    c.arrow((47, 12), predictor.left(), "batch", STATE)
    c.arrow((47, 30), trainer.left(), "batch", REWARD)
    c.route([predictor.right(), (79, 12), network.top()], ACTION)
    c.text(77, 9, "one call for\nall the states", ACTION, SMALL)
    c.route([trainer.right(), (79, 30), network.bottom()], ERROR)
    c.text(77, 33, "one update for\nall the rollouts", ERROR, SMALL)
    c.route([predictor.top(), (61, 4), (10, 4), workers.top()], ACTION)
    c.text(36, 2.3, "each worker gets the answer for its state", ACTION, SMALL)
    return c


def policy_lag() -> Canvas:
    c = Canvas(height=27)
    c.text(2, 13, "global\nweights", VALUE, align="left")
    versions = [c.box(18 + 15 * i, 13, 7, 4.4, rf"$\theta_{i}$", VALUE) for i in range(5)]
    for i, who in enumerate("BCDA"):
        colour = ERROR if who == "A" else GREY
        c.arrow(versions[i], versions[i + 1], f"{who}'s\nupdate", colour, shift=(0, 2.8))

    c.text(2, 3.5, "worker A", ACTION, align="left")
    rollout = c.box(
        44, 3.5, 56, 4, r"plays a rollout and finds its gradient, all with $\theta_0$", ACTION
    )
    c.arrow(versions[0].top(), rollout.bottom(-26), "copy", VALUE, shift=(3, 0))
    c.arrow(rollout.bottom(26.5), (70.5, 12.6), r"applied to $\theta_3$", ERROR, shift=(6.5, -0.6))
    c.bracket((18, 20.5), (63, 20.5))
    c.text(40.5, 23.3, "3 updates by other workers in between: the lag is 3")
    return c


def v_trace() -> Canvas:
    c = Canvas(height=27)
    ax = c.graph(33, 11.5, 48, 19, "the action's chance now, π", "weight of the step")
    ax.plot([0.5, 1], [1, 2], color=GREY, linestyle="--")
    ax.plot([0, 0.5, 1], [0, 1, 1], color=ACTION, linewidth=2.5)
    ax.plot([0.05, 0.5], [0.1, 1], "o", color=ACTION, markersize=8)
    ax.set(xlim=(0, 1), ylim=(0, 2.05), xticks=[0.05, 0.25, 0.5, 0.75, 1], yticks=[0, 1, 2])
    ax.text(0.14, 0.08, "all but given up: 0.1", size=SMALL)
    ax.text(0.48, 1.1, "unchanged: 1", size=SMALL, ha="right")
    c.text(59, 2.6, "the plain ratio, π / μ", GREY, align="left")
    c.text(59, 11.7, "V-trace's ρ, held to 1", ACTION, align="left")
    c.note(59, 18.5, "When the action was taken,\nits chance was μ = 0.5.", "left")
    return c
