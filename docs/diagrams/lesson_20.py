"""Seeds, sweeps and tuning."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas

_SCORES = [83, 95, 102, 131, 166, 188, 227, 259, 361, 427]


def _row(c: Canvas, x: float, y: float, scores: list[int], width: float) -> None:
    """Ten sorted scores, of which the middle six are coloured."""
    for i, score in enumerate(scores):
        colour = REWARD if 2 <= i < 8 else GREY
        c.cell(x + width * i, y, str(score), colour, width, 3.6, size=SMALL)


def middle_half() -> Canvas:
    c = Canvas(height=17)
    c.title(44, 2, "Ten runs, sorted from worst to best")
    _row(c, 12.5, 6.5, _SCORES, 7)
    for left, right in (9.3, 22.7), (65.3, 78.7):
        c.bracket((left, 10), (right, 10))
        c.note((left + right) / 2, 12, "dropped")
    c.bracket((23.3, 10), (64.7, 10), REWARD)
    c.text(44, 13, "IQM = (102 + 131 + 166 + 188 + 227 + 259) / 6\n≈ 179", REWARD)
    return c


def resampling() -> Canvas:
    c = Canvas(height=33)
    draws = np.sort(np.random.default_rng(0).choice(_SCORES, (5000, 10)))
    means = draws[:, 2:8].mean(axis=1)
    c.title(22, 2, "The ten real runs")
    _row(c, 4, 5.5, _SCORES, 4)
    c.arrow((6, 8), (6, 13), colour=STATE)
    c.text(8, 10.4, "draw ten, with repeats allowed, and sort them", STATE, SMALL, "left")
    c.title(47, 12, "IQM")
    for i in range(3):
        _row(c, 4, 15.5 + 4.6 * i, draws[i].tolist(), 4)
        c.text(47, 15.5 + 4.6 * i, f"{means[i]:.0f}", VALUE)
    c.note(22, 29.5, "and so on, 5,000 times")
    c.arrow((50, 20), (55, 20), colour=VALUE)

    low, high = np.percentile(means, [2.5, 97.5])
    c.title(71, 2, "The 5,000 IQMs")
    c.text(71, 5, f"the middle 95%: {low:.0f} to {high:.0f}", ERROR)
    ax = c.graph(71, 17.5, 29, 20, "IQM")
    ax.hist(means, bins=30, color=VALUE, alpha=0.6)
    ax.set_yticks([])
    for end in low, high:
        ax.axvline(end, color=ERROR, linestyle="--")
    return c


def every_pair() -> Canvas:
    c = Canvas(height=22)
    c.text(30, 2, "the runs of $b$", STATE)
    c.text(7, 14, "the runs\nof $a$", ACTION)
    for j, b in enumerate([1, 5]):
        c.text(24 + 12 * j, 5.5, str(b), STATE, bold=True)
    for i, a in enumerate([3, 5]):
        c.text(15, 11 + 6 * i, str(a), ACTION, bold=True)
    c.cell(24, 11, "win: 1", REWARD, 12, 6)
    c.cell(36, 11, "loss: 0", ERROR, 12, 6)
    c.cell(24, 17, "win: 1", REWARD, 12, 6)
    c.cell(36, 17, "tie: ½", GREY, 12, 6)
    c.arrow((44, 14), (51, 14))
    c.text(53, 14, "2½ points from 4 pairs:\n2.5 / 4 = 0.625", align="left")
    return c


def pruning() -> Canvas:
    c = Canvas(height=29)
    trials = {
        "A": [310, 250, 330, 270],
        "B": [20],
        "C": [420, 300, 390, 370],
        "D": [280, 60],
    }
    c.title(27, 2, "The seeds that choose")
    c.title(72, 2, "Fresh seeds")
    for seed in range(4):
        c.note(15 + 8 * seed, 5.3, f"seed {seed}")
    for i, (name, scores) in enumerate(trials.items()):
        y = 9.5 + 5 * i
        c.text(2, y, f"trial {name}", align="left")
        for seed, score in enumerate(scores):
            c.cell(15 + 8 * seed, y, str(score), REWARD if len(scores) == 4 else GREY, 8)
        x = 12.5 + 8 * len(scores)
        if len(scores) < 4:
            c.text(x, y, "pruned", ERROR, align="left")
        else:
            c.text(x, y, f"mean {np.mean(scores):.0f}", REWARD, align="left")
    c.arrow((53, 19.5), (59, 19.5), colour=ACTION)
    for i, score in enumerate([340, 210, 400, 250, 300]):
        c.cell(62 + 5.4 * i, 19.5, str(score), STATE, 5.4)
    c.text(73, 15, "only the winner is trained again", ACTION, SMALL)
    c.text(73, 24.5, "mean 300: report this one", STATE)
    return c
