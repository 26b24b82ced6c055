"""PPO."""

from diagrams.canvas import ACTION, ERROR, GREY, INK, SMALL, STATE, Canvas, tint


def reweighing() -> Canvas:
    c = Canvas(height=26)
    rows = [
        (7, "as drawn", 1.0, 1.0, "mean 0"),
        (19, "weighed", 1.5, 0.875, "mean 0.25"),
    ]
    for y, name, left, right, mean in rows:
        c.title(2, y, name, "left")
        c.text(77, y, mean, align="left")
        edge = 13.0
        for weight, words, colour in 2 * [(left, "2", ACTION)] + 8 * [(right, "−0.5", STATE)]:
            width = 6.2 * weight
            c.cell(edge + width / 2, y, words, colour, width)
            edge += width
    c.text(19.2, 3, "left: 0.2", ACTION)
    c.text(50.2, 3, "right: 0.8", STATE)
    c.text(22.3, 23, "left: 0.3", ACTION)
    c.text(53.3, 23, "right: 0.7", STATE)
    c.line([(25.4, 9), (31.6, 17)], dashed=True)
    c.arrow((16, 9.5), (16, 16.5), "× 1.5", ACTION, shift=(3, 0))
    c.arrow((52, 9.5), (52, 16.5), "× 0.875", STATE, shift=(4, 0))
    return c


def clip() -> Canvas:
    c = Canvas(height=31)
    for x, advantage, title in (24, 2, "a good action: A = 2"), (68, -2, "a bad action: A = −2"):
        c.title(x, 2, title)
        ax = c.graph(x, 15, 34, 21, "ratio ρ: the new chance over the old", "loss")
        ratios = [0.5, 0.8, 1, 1.2, 1.5]
        plain = [-ratio * advantage for ratio in ratios]
        edge = 1.2 if advantage > 0 else 0.8
        floor = -edge * advantage
        ax.axvspan(0.8, 1.2, color=tint(GREY))
        ax.plot(ratios, plain, ":", color=GREY)
        ax.plot(ratios, [max(loss, floor) for loss in plain], color=ERROR, linewidth=2.5)
        ax.plot(1, -advantage, "o", color=INK, markersize=9)
        ax.set(xticks=ratios, yticks=sorted([plain[0], -advantage, floor, plain[-1]]))
        start, end = (1, 0.22 - advantage), (edge, floor + 0.22)
        ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": INK})
        flat, steep = (1.38, 0.63) if advantage > 0 else (0.62, 1.37)
        ax.text(flat, floor + 0.08, "flat:\nno push", color=ERROR, size=SMALL, ha="center")
        ax.text(steep, 0.05 - advantage, "wrong way:\npushed back", size=SMALL, ha="center")
    return c


def epochs() -> Canvas:
    c = Canvas(height=31)
    rollout = c.box(
        12,
        16,
        20,
        11,
        "one rollout\n16 × 64 = 1,024 steps\n\n$A$ and $\\pi_{old}$ are fixed",
        STATE,
        SMALL,
    )
    c.title(54, 2, "4 batches of 256 steps")
    for epoch in range(6):
        y = 6 + 4 * epoch
        c.arrow(rollout.right(1.5 * (epoch - 2.5)), (37.5, y), colour=STATE)
        for batch in range(4):
            c.cell(42 + 8 * batch, y, str(4 * epoch + batch + 1), ERROR, 8, 3.2)
        c.text(72, y, f"epoch {epoch + 1}", align="left")
    c.text(29, 5.5, "shuffle anew", STATE, SMALL)
    c.route([(66, 27.6), (66, 29.7), (12, 29.7), rollout.bottom()], ACTION)
    c.text(13, 28.2, "then the new policy plays", ACTION, SMALL, "left")
    return c
