"""Your first agent."""

from diagrams.canvas import ACTION, GREY, INK, REWARD, SMALL, STATE, VALUE, Canvas


def cartpole() -> Canvas:
    c = Canvas(height=31)
    c.line([(6, 24), (82, 24)])
    c.box(48, 20.8, 13, 4.4)
    c.dot(44, 23.1, GREY, 0.9)
    c.dot(52, 23.1, GREY, 0.9)
    c.line([(48, 18.6), (48, 3)], dashed=True)
    c.line([(48, 18.6), (53, 3.5)], INK, weight=6)

    c.arrow((48, 9), (51, 9), colour=STATE, bend=-0.2)
    c.text(46.5, 9, "[2] the pole's angle", STATE, align="right")
    c.arrow((54, 3.8), (59, 6), colour=STATE, bend=-0.2)
    c.text(60, 6, "[3] its angular velocity:\nhow fast it is tipping", STATE, align="left")
    c.arrow((54, 16), (59, 16), colour=STATE)
    c.text(60, 16, "[1] the cart's velocity", STATE, align="left")
    c.line([(30, 23.2), (30, 24.8)])
    c.note(29, 26.2, "the middle of the track", align="right")
    c.arrow((30, 26.2), (48, 26.2), colour=STATE)
    c.text(39, 28.6, "[0] the cart's position", STATE)

    c.arrow((41, 20.8), (33, 20.8), colour=ACTION, weight=3)
    c.text(32, 20.8, "action 0: push left", ACTION, align="right")
    c.arrow((55, 20.8), (63, 20.8), colour=ACTION, weight=3)
    c.text(64, 20.8, "action 1: push right", ACTION, align="left")
    return c


def loop() -> Canvas:
    c = Canvas(height=25)
    agent = c.box(14, 12, 22, 11, colour=ACTION)
    c.title(14, 9.3, "Agent")
    c.text(14, 13.6, "its policy chooses\nan action")
    world = c.box(74, 12, 22, 11)
    c.title(74, 9.3, "Environment")
    c.text(74, 13.6, "the cart and pole\nmove for 0.02 s")

    c.route([agent.top(), (14, 3.6), (74, 3.6), world.top()], ACTION)
    c.text(44, 2, "action: 1, which is push right", ACTION)
    c.arrow(world.left(1), agent.right(1), colour=REWARD)
    c.text(44, 11.3, "reward: 1", REWARD)
    c.route([world.bottom(), (74, 20.6), (14, 20.6), agent.bottom()], STATE)
    c.text(44, 22.6, "next observation: [0.00, 0.19, 0.05, −0.28]", STATE)
    return c


def discounting() -> Canvas:
    c = Canvas(height=25)
    c.text(17, 6.5, "reward", REWARD, align="right")
    c.text(17, 13.2, "discounting", align="right")
    c.text(17, 20, "worth now", REWARD, align="right")
    times = ["now", "1 step later", "2 steps later"]
    factors = ["× 1", "× 0.9", "× 0.9 × 0.9"]
    for k, (time, factor) in enumerate(zip(times, factors, strict=True)):
        x = 26 + 16 * k
        c.note(x, 2, time)
        reward = c.circle(x, 6.5, "1", REWARD, radius=2.6)
        worth = c.circle(x, 20, f"{0.9**k:.2g}", REWARD, radius=2.6 * 0.9**k, size=SMALL)
        c.arrow(reward, worth, colour=GREY)
        c.text(x + 1, 13.2, factor, align="left")
        c.text(x + 8, 20, "+" if k < 2 else "=")
    c.note(77, 6.5, "the pole has fallen:\nno more rewards")
    c.box(77, 20, 17, 5, "return: 2.71", REWARD)
    return c


def choosing() -> Canvas:
    c = Canvas(height=25)
    c.text(7, 2.2, "observation", STATE)
    for row, number in enumerate(["0", "0", "0.1", "0.5"]):
        c.cell(7, 6.5 + 4 * row, number, STATE, width=6)
    network = c.box(21, 12.5, 12, 8, "neural\nnetwork", VALUE)
    c.arrow((10, 12.5), network)

    c.text(40, 2.2, "predicted returns, $Q$", VALUE)
    for y, name, value in (9, "push left", 31), (16, "push right", 61):
        bar = c.cell(32 + value / 8, y, str(value), VALUE, width=value / 4, height=3.4)
        c.arrow(network, bar.left())
        c.text(32, y + (3 if y > 12 else -3), name, ACTION, SMALL, "left")

    coin = c.dot(56, 12.5)
    c.bracket((51, 18.5), (51, 6.5))
    c.arrow((51, 12.5), coin, colour=GREY, head=False)
    greedy = c.box(77, 6, 19, 6.5, "the greedy action:\npush right", ACTION)
    random = c.box(77, 19, 19, 6.5, "a random action:\nleft or right", ACTION)
    c.arrow(coin, greedy.left(), "chance 1 − ε", ACTION, weight=3, shift=(-2.6, -2.8))
    c.arrow(coin, random.left(), "chance ε", ACTION, shift=(-2, 2.4))
    return c


def axes() -> Canvas:
    c = Canvas(height=28)
    table = [[40, 18], [81, 74], [31, 61]]
    for left in 13, 57:
        for row, numbers in enumerate(table):
            c.note(left - 4.5, 9 + 4 * row, f"row {row}", align="right")
            for column, number in enumerate(numbers):
                c.cell(left + 7 * column, 9 + 4 * row, str(number), VALUE, width=7)
        c.note(left + 3.5, 5.5, "column 0   column 1")

    c.title(21, 2, "q.max(axis=0): down each column")
    for column, entries in enumerate(zip(*table, strict=True)):
        x = 13 + 7 * column
        c.arrow((x, 19), c.cell(x, 24.5, str(max(entries)), width=7))
    c.title(66, 2, "q.max(axis=1): along each row")
    for row, numbers in enumerate(table):
        y = 9 + 4 * row
        c.arrow((67.5, y), c.cell(77, y, str(max(numbers)), width=7))
    return c
