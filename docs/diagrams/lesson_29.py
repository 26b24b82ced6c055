"""Decisions from logs: Thompson sampling, weights, doubly robust estimates and expectiles."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, INK, REWARD, SMALL, STATE, VALUE, Canvas, tint


def thompson() -> Canvas:
    c = Canvas(height=28)
    ax = c.graph(44, 12, 80, 21, "what the true mean profit might be")
    x = np.linspace(-2, 7, 400)
    for centre, width, draw, colour in (2.5, 0.5, 2.3, GREY), (2.0, 1.5, 3.5, VALUE):
        ax.fill_between(x, _bell(x, centre, width), color=colour, alpha=0.15)
        ax.plot(x, _bell(x, centre, width), color=colour)
        ax.plot([draw], [0], "o", color=colour, markersize=11, clip_on=False, zorder=6)
    ax.set(xlim=(-2, 7), ylim=(0, 2.1), yticks=[])
    ax.spines["left"].set_visible(False)

    c.text(
        49, 4, "nothing: 36 tries with a mean of 2.5,\nso the curve is narrow", GREY, align="left"
    )
    c.text(4, 12, "letter: 4 tries with a mean of 2.0,\nso the curve is wide", VALUE, align="left")
    c.text(43.4, 19.8, "draw: 2.3", INK, SMALL)
    c.text(63, 14, "draw: 3.5. It is the higher,\nso send the letter.", ACTION, align="left")
    c.arrow((62.5, 15.5), (53.5, 21.8), colour=ACTION)
    return c


def _bell(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((x - centre) / width) ** 2) / width


def reweighting() -> Canvas:
    c = Canvas(height=30)
    left, whole = 4, 64
    rows = ("The vouchers in the log, with their profits", 8.0, 1 / 8), ("Weighted", 22.0, 1 / 2)
    for title, y, casual_share in rows:
        casual = whole * casual_share
        regular = (whole - casual) / 7
        c.title(left, y - 5, title, "left")
        c.cell(left + casual / 2, y, "1", STATE, casual, 6, 0.08)
        for i in range(7):
            c.cell(left + casual + (i + 0.5) * regular, y, "9", STATE, regular, 6, 0.35)

    c.note(8, 12.6, "casual")
    c.note(40, 12.6, "regulars, who were 7 times as likely to be sent one")
    c.text(71, 8, "mean 8:\ntoo high", ERROR, align="left", bold=True)
    c.note(20, 26.8, "weight 1 / 0.1 = 10")
    c.note(52, 26.8, "weight 1 / 0.7 each, so 10 in all")
    c.text(71, 22, "mean 5:\nthe truth", REWARD, align="left", bold=True)
    return c


def two_estimates() -> Canvas:
    c = Canvas(height=30)
    rows, matching = np.arange(1, 11), 7
    axes = [c.graph(x, 14.5, 35, 20, "row", "what it adds") for x in (25, 69)]
    for ax in axes:
        ax.set(xticks=rows, ylim=(0, 105), xlim=(0.4, 10.6), yticks=[0, 50, 100])

    c.title(25, 2, "IPS: a mean of 10")
    axes[0].bar(matching, 100, color=tint(REWARD, 0.5), edgecolor=REWARD)
    c.text(27.5, 8, "ratio × reward\n= 10 × 10", REWARD, SMALL, "right")
    c.note(18, 22, "the other rows add 0")

    c.title(69, 2, "Doubly robust: a mean of 10")
    axes[1].bar(rows, 8.7, color=tint(VALUE, 0.4), edgecolor=VALUE)
    axes[1].bar(matching, 13, bottom=8.7, color=tint(ERROR, 0.4), edgecolor=ERROR)
    c.text(74.2, 17, "ratio × error\n= 10 × 1.3", ERROR, SMALL)
    c.text(61, 21.2, "the guess, 8.7", VALUE, SMALL)
    return c


def long_run() -> Canvas:
    c = Canvas(height=30)
    c.note(8, 2, "month 2")
    c.note(46, 2, "month 3, and what it is worth")
    now = c.box(8, 16.5, 11, 5, "casual", STATE)
    offers = ("letter: 4", 10, 0.1, "8.6", -2.2), ("voucher: 1", 23, 0.8, "9.8", 2.2)
    for words, y, chance, total, down in offers:
        action = c.dot(23, y)
        c.arrow(now, action, colour=ACTION, head=False)
        c.text(21, y + down, words, ACTION)
        for kind, dy, p in ("regular: 10", -3, chance), ("casual: 4", 3, 1 - chance):
            later = c.box(46, y + dy, 13, 4.2, kind, STATE)
            c.arrow(action, later.left(), f"{p:.1f}", GREY, shift=(0, dy / 2), weight=1 + 3 * p)
        total_words = f"{words[-1]} + {chance} × 10 + {1 - chance:.1f} × 4 = {total}"
        c.text(56, y, total_words, VALUE, align="left", bold=chance > 0.5)
    return c


def expectile() -> Canvas:
    c = Canvas(height=29)
    c.title(20, 2, "The loss of one row, at τ = 0.9")
    ax = c.graph(20, 14, 28, 19, "$Q - V$", "loss")
    below, above = np.linspace(-2, 0, 50), np.linspace(0, 2, 50)
    ax.plot(below, 0.1 * below**2, color=GREY, linewidth=2.5)
    ax.plot(above, 0.9 * above**2, color=ERROR, linewidth=2.5)
    ax.set(xticks=[-2, 0, 2], yticks=[0.4, 3.6], ylim=(-0.1, 3.8))
    c.text(13, 19.5, "weight 0.1", GREY, SMALL)
    c.text(25, 9, "weight 0.9", ERROR, SMALL)

    def place(q: float) -> float:
        return 44 + 12.5 * (q - 1)

    c.title(63, 2, "Ten rows pull on V")
    c.line([(41, 18), (86, 18)])
    for q, count, colour in (1, 1, GREY), (2, 7, GREY), (4, 2, ERROR):
        c.note(place(q), 19.6, f"$Q$ = {q}")
        for i in range(count):
            c.dot(place(q), 17 - 1.7 * i, colour)
    v = place(3.35)
    c.line([(v, 9), (v, 24)], VALUE, weight=2.5)
    c.text(v, 7.5, "$V$ = 3.35", VALUE, bold=True)
    c.arrow((v, 23), (v - 9, 23), colour=GREY, weight=2.5)
    c.arrow((v, 23), (v + 9, 23), colour=ERROR, weight=2.5)
    c.text(v - 1.5, 26, "0.1 × (7 × 1.35 + 2.35)", GREY, SMALL, "right")
    c.text(v, 26, "≈", INK, SMALL)
    c.text(v + 1.5, 26, "0.9 × 2 × 0.65", ERROR, SMALL, "left")
    return c
