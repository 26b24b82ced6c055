"""MDPs, values and the Bellman equations."""

from diagrams.canvas import ACTION, GREY, REWARD, SMALL, STATE, VALUE, Canvas, Node, Point


def robot() -> Canvas:
    c = Canvas(height=28)
    charged = c.circle(28, 14, "charged", radius=4.6)
    low = c.circle(60, 14, "low", radius=4.6)

    work = c.dot(44, 6)
    c.text(44, 3, "work: reward 2", ACTION)
    c.arrow(charged, work, colour=ACTION, head=False)
    c.arrow(work, low, "chance ½", GREY, shift=(3.5, -1.8))
    c.arrow(work, charged, "chance ½", GREY, bend=0.45, shift=(-5, -1))

    rest = c.dot(44, 22)
    c.text(44, 25, "rest: reward 0", ACTION)
    c.arrow(low, rest, colour=ACTION, head=False)
    c.arrow(rest, charged, colour=GREY)

    for state, x in (charged, 14), (low, 74):
        stay = c.dot(x, 14)
        c.arrow(state, stay, colour=ACTION, bend=0.35, head=False)
        c.arrow(stay, state, colour=GREY, bend=0.35)
    c.text(12, 14, "rest:\nreward 0", ACTION, align="right")
    c.text(76, 14, "work:\nreward 1", ACTION, align="left")
    return c


def one_life() -> Canvas:
    c = Canvas(height=24)
    names = ["charged", "charged", "low", "low"]
    states = [c.circle(8 + 20 * t, 7, name, radius=3.7, size=SMALL) for t, name in enumerate(names)]
    for t, reward in enumerate([2, 2, 1, 1]):
        end: Node | Point = states[t + 1] if t < 3 else (84, 7)
        c.arrow(states[t], end, colour=ACTION)
        c.text(18 + 20 * t, 8.6, "work", ACTION, SMALL)
        c.text(18 + 20 * t, 4.8, f"$r_{t}$ = {reward}", REWARD)
    c.text(85.8, 7, "…")
    c.bracket((28, 12.5), (86, 12.5), REWARD)
    c.text(57, 14.6, "$G_1$ = 2 + 0.9 × 1 + 0.81 × 1 + … = 11", REWARD)
    c.bracket((8, 18.5), (86, 18.5), REWARD)
    c.text(47, 20.8, r"$G_0 = r_0 + \gamma\, G_1$ = 2 + 0.9 × 11 = 11.9", REWARD)
    return c


def backup() -> Canvas:
    c = Canvas(height=27)
    state = c.circle(24, 4, "$s$")
    for x in 14, 34:
        action = c.dot(x, 13)
        c.arrow(state, action, colour=ACTION)
        c.text(x + (2 if x > state.x else -2), 12.6, "$a$", ACTION)
        for dx in -5, 5:
            c.arrow(action, c.circle(x + dx, 22.5, "$s'$"), colour=GREY)
    c.text(46, 4, r"$V(s)$: the value before the action is chosen", VALUE, align="left")
    c.text(46, 8.5, r"the policy picks $a$, with chance $\pi(a \mid s)$", ACTION, align="left")
    c.text(46, 13, r"$Q(s, a)$: the value once it is chosen", VALUE, align="left")
    c.text(46, 17.7, r"the environment pays $r$, and picks $s'$", GREY, align="left")
    c.text(46, 22.5, r"$V(s')$: the value of where you land", VALUE, align="left")
    return c


def mean_or_max() -> Canvas:
    c = Canvas(height=32)
    c.panel(22, 16, 42, 30, "A policy that tosses a coin: the mean")
    c.panel(66, 16, 42, 30, "The optimal policy: the maximum")
    _choice(c, 22, "8.1", "7.7", ("chance ½", "chance ½"))
    c.text(22, 28, "$V$(low) = ½ × 8.1 + ½ × 7.7 = 7.9", VALUE)
    _choice(c, 66, "12.2", "12.4", ("never", "always"))
    c.text(66, 28, "$V^*$(low) = max(12.2, 12.4) = 12.4", VALUE)
    return c


def _choice(c: Canvas, x: float, work: str, rest: str, chances: tuple[str, str]) -> None:
    """The robot's two actions on a low battery, with their values."""
    low = c.circle(x, 9, "low", STATE, radius=2.8)
    for side, name, value, chance in (-1, "work", work, chances[0]), (1, "rest", rest, chances[1]):
        action = c.dot(x + 10 * side, 18.5)
        c.arrow(low, action, chance, ACTION, dashed=chance == "never", shift=(5 * side, -0.8))
        c.text(action.x, 21, name, ACTION)
        c.text(action.x, 23.5, f"$Q$ = {value}", VALUE)
