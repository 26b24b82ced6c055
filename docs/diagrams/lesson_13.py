"""Continuous control."""

import math

from diagrams.canvas import ACTION, ERROR, GREY, INK, REWARD, SMALL, VALUE, Canvas


def gaussian() -> Canvas:
    c = Canvas(height=27)
    ax = c.graph(46, 11.5, 72, 20, "action: the torque", "density")
    actions = [i / 50 for i in range(-60, 101)]
    ax.plot(actions, [_bell(a, 0.4) for a in actions], color=ACTION, linewidth=2)
    ax.plot(actions, [_bell(a, 0.6) for a in actions], "--", color=ACTION)
    ax.set(xticks=[-1, 0, 0.4, 0.9, 2], yticks=[0, 0.4, 0.8], ylim=(0, 0.95))

    ax.plot([0.4, 0.4], [0, _bell(0.4, 0.4)], ":", color=GREY)
    ax.text(0.38, 0.08, "μ = 0.4", size=SMALL, ha="right")
    ax.annotate("", (0.9, 0.25), (0.4, 0.25), arrowprops={"arrowstyle": "<->", "color": INK})
    ax.text(0.65, 0.28, "σ = 0.5", size=SMALL, ha="center")

    heights = [_bell(0.9, 0.4), _bell(0.9, 0.6)]
    ax.plot([0.9, 0.9], [0, heights[1]], color=REWARD)
    ax.plot([0.9, 0.9], heights, "o", color=REWARD)
    ax.text(
        0.96, 0.68, "0.9 was drawn and did well,\nso it gets likelier", color=REWARD, size=SMALL
    )
    ax.annotate("", (0.6, 0.86), (0.4, 0.86), arrowprops={"arrowstyle": "-|>", "color": ERROR})
    ax.text(0.37, 0.84, "the mean moves", color=ERROR, size=SMALL, ha="right")
    return c


def _bell(action: float, mean: float, width: float = 0.5) -> float:
    return math.exp(-(((action - mean) / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi))


def climbing() -> Canvas:
    c = Canvas(height=26)
    state = c.circle(4, 13, "$s$")
    actor = c.box(16, 13, 10, 6, "actor\n$\\mu(s)$", ACTION)
    critic = c.box(35, 13, 10, 6, "critic\n$Q(s, a)$", VALUE)
    c.arrow(state, actor)
    c.arrow(actor, critic, "$a = 0.4$")
    c.route([state.top(), (4, 6), (35, 6), critic.top()])
    c.arrow(critic.right(), (43.5, 13))
    c.text(44, 13, "−0.36", VALUE, align="left")
    c.route([critic.bottom(), (35, 20), (16, 20), actor.bottom()], ERROR)
    c.text(25.5, 22, "slope 1.2: give a larger action", ERROR, SMALL)

    ax = c.graph(72, 11.5, 28, 19, "action", "the critic's Q")
    actions = [i / 50 for i in range(101)]
    ax.plot(actions, [-((a - 1) ** 2) for a in actions], color=VALUE, linewidth=2)
    ax.plot(0.4, -0.36, "o", color=ACTION, markersize=9)
    ax.annotate("", (0.75, 0.06), (0.4, -0.36), arrowprops={"arrowstyle": "-|>", "color": ERROR})
    ax.text(0.5, -0.45, "the actor is here", color=ACTION, size=SMALL)
    ax.set(xticks=[0, 0.4, 1, 2], yticks=[-1, 0], ylim=(-1, 0.15))
    return c


def reparameterisation() -> Canvas:
    c = Canvas(height=38)
    c.panel(44, 7.5, 86, 14)
    c.title(3, 2.7, "drawn directly", "left")
    actor = c.box(14, 8.5, 18, 7, "actor\n$\\mu = 0.4$, $\\sigma = 0.5$", ACTION)
    draw = c.box(48, 8.5, 20, 7, "a random draw", dashed=True)
    critic = c.box(79, 8.5, 12, 7, "critic", VALUE)
    c.arrow(actor.right(-1.3), draw.left(-1.3))
    c.arrow(draw.right(-1.3), critic.left(-1.3), "$a = 0.75$")
    c.arrow(critic.left(1.3), draw.right(1.3), "slope 0.5", ERROR, shift=(0, 1.5))
    c.text(30.5, 10.5, "no way back", ERROR, SMALL)

    c.panel(44, 26.5, 86, 22)
    c.title(3, 17.7, "with the noise drawn first", "left")
    noise = c.box(48, 20, 20, 4.5, "a random draw", dashed=True)
    actor = c.box(14, 30, 18, 7, "actor\n$\\mu = 0.4$, $\\sigma = 0.5$", ACTION)
    action = c.box(48, 30, 20, 7, "μ + σ × noise\n0.4 + 0.5 × 0.7", ACTION)
    critic = c.box(79, 30, 12, 7, "critic", VALUE)
    c.arrow(noise.bottom(), action.top(), "noise = 0.7", GREY, shift=(5, 0))
    c.arrow(actor.right(-1.3), action.left(-1.3))
    c.arrow(action.right(-1.3), critic.left(-1.3), "$a = 0.75$")
    c.arrow(critic.left(1.3), action.right(1.3), "slope 0.5", ERROR, shift=(0, 1.5))
    c.arrow(action.left(1.3), actor.right(1.3), "0.5 for μ\n0.35 for σ", ERROR, shift=(0, 2.5))
    return c
