"""Visual navigation."""

from matplotlib.patches import Wedge

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas, tint

_METRE = 13  # in the side views


def reach() -> Canvas:
    c = Canvas(height=30)
    floor = 23.0
    cases = [
        (4, "Looking level", 0, 0.75, "✗ the apple is\nbelow the picture"),
        (33, "Looking down", 30, 0.75, "✓ near, and in view:\ndone wins"),
        (62, "Too close", 30, 0.25, "✗ it is at your feet:\nwalk away, and turn round"),
    ]
    for x, title, tilt, metres, verdict in cases:
        eye = x, floor - 1.2 * _METRE
        view = Wedge(eye, 32, tilt - 45, tilt + 45, color=tint(STATE, 0.2), zorder=1)
        room = c.cell(x + 10, (floor + 4) / 2, "", GREY, 24, floor - 4, strength=0)
        room.patch.set(fill=False, edgecolor=tint(GREY, 0.35))
        c.ax.add_patch(view)
        view.set_clip_path(room.patch)
        c.title(x + 10, 2, title)
        c.line([(x - 2, floor), (x + 22, floor)], weight=3)
        c.line([eye, (x, floor)], ACTION, weight=3)
        c.dot(*eye, ACTION, 1)
        c.text(x + 14, 10, "in the picture", STATE, SMALL)
        apple = c.dot(x + metres * _METRE, floor - 0.16 * _METRE, ERROR, 0.7)
        c.text(apple.x + 1.3, floor - 1.1, f"{metres} m", size=SMALL, align="left")
        c.text(x + 10, 26.6, verdict, REWARD if "✓" in verdict else ERROR)
    return c


def kitchen_network() -> Canvas:
    c = Canvas(height=24)
    picture = c.box(8, 13, 13, 9, "picture\n24 × 24 × 3", STATE, SMALL)
    encoder = c.box(28, 13, 16, 9, "encoder:\nconvolutions and\nan ordinary layer", VALUE, SMALL)
    lstm = c.box(53, 13, 11, 9, "LSTM", VALUE)
    policy = c.box(77, 9.5, 19, 5.5, "actor: a chance for\neach of 6 actions", ACTION, SMALL)
    value = c.box(77, 16.5, 19, 5.5, "critic: the value $V$", VALUE, SMALL)
    c.arrow(picture, encoder)
    c.arrow(encoder, lstm, "96 features")
    c.arrow(lstm, policy.left())
    c.arrow(lstm, value.left())
    c.route([lstm.top(3), (56, 5), (50, 5), lstm.top(-3)], VALUE)
    c.text(53, 2.8, "its memory goes on to the next step", VALUE, SMALL)
    c.note(28, 20.5, "What is in view now?")
    c.note(53, 20.5, "What have I seen so far?")
    return c


def navigator() -> Canvas:
    c = Canvas(height=35)
    picture = c.box(6, 17, 9.5, 6, "picture", STATE)
    encoder = c.box(21, 17, 11, 6, "encoder", VALUE)
    first = c.box(40, 17, 11, 6, "first\nLSTM", VALUE)
    second = c.box(60, 17, 13, 6, "second\nLSTM", VALUE)
    c.arrow(picture, encoder)
    c.arrow(encoder, first, "features")
    c.arrow(first, second)
    c.arrow(second, c.box(80, 13.8, 12, 4.6, "policy", ACTION).left())
    c.arrow(second, c.box(80, 20.2, 12, 4.6, "value", VALUE).left())
    c.route([encoder.bottom(4), (25, 23), (55, 23), second.bottom(-5)])
    c.note(40, 24.6, "the features again")
    c.arrow(c.box(40, 6, 13, 5.5, "the last\nreward", REWARD, SMALL), first)
    c.arrow(c.box(60, 6, 17, 5.5, "the last action,\nand the velocity", STATE, SMALL), second)

    for source, side in (encoder, -1), (second, 1):
        guess = c.box(source.x, 30.5, 15, 5, "guess the depth", VALUE, SMALL, dashed=True)
        c.arrow(source.bottom(-side), guess.top(-side))
        c.arrow(guess.top(2 * side), source.bottom(2 * side), colour=ERROR, dashed=True)
        x = source.x + 7 * side
        c.text(x, 25, "gradient", ERROR, SMALL)
    truth = c.box(40.5, 30.5, 13, 5, "true depth", REWARD, SMALL)
    c.arrow(truth.left(), (28.5, 30.5), colour=REWARD)
    c.arrow(truth.right(), (52.5, 30.5), colour=REWARD)
    c.note(78, 30.5, "used in training,\nand never for acting")
    return c


def two_arms() -> Canvas:
    c = Canvas(height=24)
    trips = [
        (7, "First trip: a guess", "It tries the right, finds nothing, and turns back."),
        (51, "Later trips: from memory", "The LSTMs hold that the star is on the left."),
    ]
    for x, title, remark in trips:
        c.title(x + 15, 2, title)
        floor = [(column, 0) for column in range(7)] + [(0, -1), (6, 1)]
        for column, row in floor:
            c.cell(x + 5 * column, 12 + 5 * row, "", GREY, 5, 5, 0.07).patch.set_zorder(1)
        c.text(x, 6.3, "★", REWARD, 24)
        c.dot(x + 15, 11.3, ACTION, 0.8)
        c.note(x + 15, 8, "start")
        c.note(x + 15, 22, remark)
    c.route(
        [(22, 11.3), (37.8, 11.3), (37.8, 15.5), (36.2, 15.5), (36.2, 13.3), (7, 13.3), (7, 8)],
        ACTION,
    )
    c.route([(66, 11.3), (51, 11.3), (51, 8)], ACTION)
    return c
