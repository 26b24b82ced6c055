"""Learned models and goals."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node


def drift() -> Canvas:
    c = Canvas(height=28)
    real = [c.circle(12 + 16 * step, 22, f"$s_{step}$") for step in range(5)]
    last = real[0]
    for step, error in enumerate([1, 2.2, 3.6, 5.4], 1):
        c.arrow(real[step - 1], real[step], colour=STATE)
        x, y = real[step].x, 17.5 - 2.5 * error
        guess = c.circle(x, y, rf"$\hat s_{step}$", VALUE)
        c.arrow(last, guess, colour=VALUE)
        c.arrow(real[step], guess, colour=ERROR, dashed=True, head=False)
        c.text(x + 1.6, (y + 22) / 2, f"off by {error}°", ERROR, SMALL, align="left")
        last = guess
    c.text(3, 3, "imagined: each guess starts from the last guess", VALUE, align="left")
    c.text(44, 26.2, "real: the same start, and the same actions", STATE)
    return c


def cross_entropy() -> Canvas:
    c = Canvas(height=29)
    rounds = [
        ("round 1: mean 0, spread 1", 0, 1, [-1.4, -0.7, -0.2, 0.2, 0.6, 1.6]),
        ("round 2: mean 1.1, spread 0.5", 1.1, 0.5, [0.3, 0.6, 0.9, 1.1, 1.5, 1.9]),
    ]
    torques = np.linspace(-2, 2, 200)
    for x, (title, mean, spread, drawn) in zip([24, 67], rounds, strict=True):
        c.title(x, 2, title)
        ax = c.graph(x, 14, 36, 19, "a plan of one torque", "return")
        ax.set(xlim=(-2, 2), ylim=(-15, 3), xticks=[-2, -1, 0, 1, 2], yticks=[-8, -4, 0])
        ax.plot(torques, -((torques - 1) ** 2), color=REWARD)
        bell = 2.2 / spread * np.exp(-0.5 * ((torques - mean) / spread) ** 2)
        ax.fill_between(torques, -15, bell - 15, color=ACTION, alpha=0.25, linewidth=0)
        elites = sorted(drawn, key=lambda torque: abs(torque - 1))[:2]
        for torque in drawn:
            colour = ACTION if torque in elites else GREY
            earned = -((torque - 1) ** 2)
            ax.plot([torque, torque], [-15, earned], ":", color=colour, linewidth=1)
            ax.plot(torque, earned, "o", color=colour, markersize=9)
        words = f"elites: {min(elites)} and {max(elites)}"
        ax.text(1, 1.8, words, color=ACTION, size=SMALL, ha="center")
    return c


def replanning() -> Canvas:
    c = Canvas(height=27)
    for step in range(7):
        c.note(25 + 9 * step, 2, f"step {step}")
    plans = [[2.0, 1.5, 0.4, -1.0, -2.0], [1.2, 0.1, -1.3, -2.0, -1.6], [0.3, -1.1, -2.0, -1.8, -1]]
    taken: list[Node] = []
    for step, plan in enumerate(plans):
        y = 6 + 7 * step
        seen = c.box(9, y, 15, 4, f"see $s_{step}$, and plan", STATE, SMALL)
        for ahead, torque in enumerate(plan):
            words, x = f"{torque:.1f}".replace("-", "−"), 25 + 9 * (step + ahead)
            if ahead:
                c.box(x, y, 7.6, 4, words, VALUE, dashed=True)
            else:
                taken.append(c.box(x, y, 7.6, 4, words, ACTION))
        c.arrow(seen, taken[-1], colour=STATE)
        if step:
            last = taken[-2].x
            c.route([(last, y - 5), (last, y - 3.7), (9, y - 3.7), seen.top()], GREY)
    c.text(16, 25, "solid: the torque that is really applied", ACTION, SMALL, align="left")
    c.text(49, 25, "dashed: only imagined, and then revised", VALUE, SMALL, align="left")
    return c


def relabelling() -> Canvas:
    c = Canvas(height=27)
    c.text(2, 6, "what happened", STATE, align="left")
    names = ["0000", "1000", "1010", "1011"]
    states = [c.box(24 + 18 * step, 6, 8, 4, bits, STATE) for step, bits in enumerate(names)]
    for step, bit in enumerate([0, 2, 3]):
        c.arrow(states[step], states[step + 1], f"flip bit {bit}", ACTION, shift=(0, -1.6))

    rows = [
        (14, "the real goal: 0110", ["−1", "−1", "−1"], GREY),
        (21, "a goal in hindsight: 1011", ["−1", "−1", "0"], REWARD),
    ]
    for y, title, rewards, colour in rows:
        c.text(2, y, title, colour, align="left")
        for step, reward in enumerate(rewards):
            shade = REWARD if reward == "0" else GREY
            c.cell(33 + 18 * step, y, f"reward {reward}", shade, 11, 3.6)
    c.route([states[-1].bottom(), (78, 25.4), (12, 25.4), (12, 22.6)], REWARD, dashed=True)
    c.text(79, 15, "where it\nended up", REWARD, SMALL, align="left")
    return c
