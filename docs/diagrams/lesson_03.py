"""MDPs, values and the Bellman equations."""

from diagrams.canvas import ACTION, GREY, REWARD, STATE, VALUE, Canvas


def robot() -> Canvas:
    c = Canvas(height=29)
    charged = c.circle(28, 14, "charged", radius=4.6)
    low = c.circle(60, 14, "low", radius=4.6)

    def action(state_x: float, x: float, y: float, words: str) -> None:
        c.text(x, y, words, ACTION, align="right" if x < state_x else "left")

    work = c.dot(44, 6)
    c.text(44, 3, "work: reward 2", ACTION)
    c.arrow(charged, work, colour=ACTION, head=False)
    c.arrow(work, low, "chance ½", GREY, shift=(4.5, -1.6))
    c.arrow(work, charged, "chance ½", GREY, bend=0.55, shift=(-5, -1))

    rest = c.dot(44, 22)
    c.text(44, 25, "rest: reward 0", ACTION)
    c.arrow(low, rest, colour=ACTION, head=False)
    c.arrow(rest, charged, "always", GREY, shift=(-2, 2))

    for state, x, words in (charged, 13, "rest:\nreward 0"), (low, 75, "work:\nreward 1"):
        stay = c.dot(x, 14)
        c.arrow(state, stay, colour=ACTION, bend=0.35, head=False)
        c.arrow(stay, state, colour=GREY, bend=0.35)
        action(state.x, x + (2 if x > state.x else -2), 14, words)
    return c


def backup() -> Canvas:
    c = Canvas(height=27)
    state = c.circle(24, 4, "$s$")
    for x in 14, 34:
        action = c.dot(x, 13)
        c.arrow(state, action, colour=ACTION)
        for dx in -5, 5:
            c.arrow(action, c.circle(x + dx, 22.5, "$s'$"), colour=STATE)
    c.text(46, 4, r"$V(s)$: the value before the action is chosen", VALUE, align="left")
    c.text(46, 8.5, r"the policy picks $a$, with chance $\pi(a \mid s)$", ACTION, align="left")
    c.text(46, 13, r"$Q(s, a)$: the value once it is chosen", VALUE, align="left")
    c.text(46, 17.7, r"the world pays $r$, and picks $s'$", REWARD, align="left")
    c.text(46, 22.5, r"$V(s')$: the value of where you land", VALUE, align="left")
    return c
