"""Actor-critics."""

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, VALUE, Canvas

_ERRORS = 1, 2, 4


def actor_and_critic() -> Canvas:
    c = Canvas(height=33)
    state = c.circle(10, 5, "$s_t$", radius=2.8)
    actor = c.box(31, 5, 15, 6, "actor $\\pi$", ACTION)
    world = c.box(58, 5, 14, 6, "environment")
    after = c.circle(78, 5, "$s_{t+1}$", radius=2.8)
    c.arrow(state, actor)
    c.arrow(actor, world, "push left", ACTION)
    c.arrow(world, after)

    expected = c.box(10, 21, 16, 6, "critic\n$V(s_t) = 50$", VALUE)
    found = c.box(78, 21, 16, 6, "critic\n$V(s_{t+1}) = 40$", VALUE)
    c.arrow(state, expected)
    c.arrow(after, found)

    verdict = "TD error\n$\\delta = 1 + 0.99 \\times 40 - 50 = -9.4$"
    error = c.box(44, 21, 34, 6, verdict, ERROR)
    c.arrow(expected.right(), error.left(), "expected", VALUE)
    c.arrow(found.left(), error.right(), "next", VALUE)
    c.arrow(world.bottom(), error.top(14), "reward 1", REWARD, shift=(4, 0))
    c.arrow(error.top(-13), actor.bottom(), colour=ERROR)
    c.text(32.2, 13, "the actor learns:\npush left less often", ERROR, SMALL, "left")
    c.route([error.bottom(), (44, 29), (10, 29), expected.bottom()], ERROR)
    c.text(27, 30.8, "the critic learns: 50 was too high", ERROR, SMALL)
    return c


def looking_ahead() -> Canvas:
    c = Canvas(height=31)
    values = 10, 10, 11, 14
    states = [c.circle(6 + 21 * t, 6, f"$s_{t}$") for t in range(4)]
    for state, value in zip(states, values, strict=True):
        c.text(state.x, 2, f"$V = {value}$", VALUE)
    for t, error in enumerate(_ERRORS):
        c.arrow(states[t], states[t + 1], "reward 1", REWARD)
        c.box(states[t].x + 10.5, 10.5, 10, 3.8, rf"$\delta_{t} = {error}$", ERROR)
        steps, y = t + 1, 17 + 5.3 * t
        total = sum(_ERRORS[:steps])
        words = f"{'1 + ' * steps}{values[steps]} − 10 = {total}"
        bar = c.cell(6 + 10.5 * steps, y, words, REWARD, 21 * steps, 4)
        terms = " + ".join(rf"\delta_{k}" for k in range(steps))
        c.text(bar.right()[0] + 1.2, y, f"$= {terms}$", ERROR, align="left")
        c.line([states[steps].bottom(), bar.right(-2)], GREY, dashed=True, weight=1)
    return c


def gae_weights() -> Canvas:
    c = Canvas(height=29)
    c.panel(22, 14.5, 42, 28, "later errors count for less")
    c.panel(66, 14.5, 42, 28, "the same, from the end")
    for t, error in enumerate(_ERRORS):
        x, weight = 10 + 12 * t, 0.5**t
        c.box(x, 7, 8, 3.8, rf"$\delta_{t} = {error}$", ERROR)
        c.cell(x, 21.5 - 4.5 * weight, "", ERROR, 6, 9 * weight, 0.35)
        c.text(x, 20.2 - 9 * weight, f"weight {weight:g}", size=SMALL)
    c.line([(5, 21.5), (39, 21.5)])
    c.text(22, 25, r"$A_0 = 1 \times 1 + 0.5 \times 2 + 0.25 \times 4 = 3$")

    places = 51, 66, 81
    sums = [c.box(places[t], 18, 8, 3.8, f"$A_{t} = {a}$", REWARD) for t, a in enumerate((3, 4, 4))]
    for t, error in enumerate(_ERRORS):
        own = c.box(places[t], 7, 8, 3.8, rf"$\delta_{t} = {error}$", ERROR)
        c.arrow(own, sums[t], "add", ERROR, shift=(-2.2, 0))
    for t in range(2):
        c.arrow(sums[t + 1], sums[t], "× 0.5", REWARD)
    c.text(66, 25, r"$A_t = \delta_t + 0.5 \times A_{t+1}$")
    return c
