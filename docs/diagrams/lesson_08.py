"""DQN from scratch."""

import itertools
import math

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, STATE, VALUE, Canvas


def q_network() -> Canvas:
    c = Canvas(height=29)
    names = ["cart's position", "cart's velocity", "pole's angle", "angular velocity"]
    inputs = [c.circle(19, 8.5 + 5 * k, radius=1.5) for k in range(4)]
    for node, name in zip(inputs, names, strict=True):
        c.text(16.5, node.y, name, STATE, align="right")
    rows = 7, 11, 15, 21, 25
    hidden = [[c.circle(x, y, "", VALUE, 1.3) for y in rows] for x in (33, 47)]
    outputs = [c.circle(61, y, words, VALUE, 2.3) for y, words in ((12, "20"), (20, "25"))]
    for before, after in itertools.pairwise([inputs, *hidden, outputs]):
        for start, end in itertools.product(before, after):
            c.arrow(start, end, colour=GREY, head=False, weight=0.5)
    for x in 33, 47:
        c.text(x, 18, "⋮", VALUE)
        c.note(x, 2.8, "64 units,\nwith ReLU")
    c.note(19, 2.8, "4 inputs")
    c.note(61, 2.8, "2 outputs,\nno ReLU")
    c.text(64.5, 12, "$Q(s$, push left)", VALUE, align="left")
    c.text(64.5, 20, "$Q(s$, push right)", VALUE, align="left")
    c.text(64.5, 23.5, "the greedy action", ACTION, align="left")
    return c


def ring() -> Canvas:
    c = Canvas(height=31)
    steps, batch = [13, 14, 15, *range(4, 13)], [14, 9, 6]
    slots = {}
    for k, step in enumerate(steps):
        angle = 2 * math.pi * (k + 6) / 12
        x, y = 42 + 12 * math.sin(angle), 15.5 - 12 * math.cos(angle)
        slots[step] = c.circle(x, y, str(step), REWARD if step in batch else STATE, 2.4)
        slots[step].patch.set_linewidth(3.5 if step in batch else 1.2)
    c.note(42, 15.5, "a memory with\n12 places, filled\nclockwise")
    new = c.box(10, 15.5, 18, 7, "step 16\n$(s, a, r, s')$", STATE)
    c.arrow(new, slots[4], colour=STATE)
    c.note(12, 23, "The new step replaces\nthe oldest, step 4.")
    c.arrow((58, 15.5), (67, 15.5), "draw at\nrandom", REWARD, shift=(0, -2.8))
    c.panel(77, 15.5, 18, 12, "a batch of 3")
    for k, step in enumerate(batch):
        c.circle(71.5 + 5.5 * k, 17.5, str(step), REWARD, 2.4).patch.set_linewidth(3.5)
    c.note(77, 25, "They stay in the memory,\nand may be drawn again.")
    return c


def two_networks() -> Canvas:
    c = Canvas(height=33)
    network = c.box(22, 8, 17, 6, "network", VALUE)
    target = c.box(22, 25, 17, 6, "target network", GREY, dashed=True)
    c.arrow(c.circle(4, 8, "$s$"), network)
    c.arrow(c.circle(4, 25, "$s'$"), target)
    c.arrow(network, target, "its weights\nfollow slowly", GREY, dashed=True, shift=(-6, 0))
    for y, source, numbers, colour in (8, network, "23 24", VALUE), (25, target, "20 25", REWARD):
        c.arrow(source, (36, y))
        c.cell(38, y, numbers.split()[0], GREY, strength=0.05)
        c.cell(42, y, numbers.split()[1], colour, strength=0.3)
    guess = c.box(70, 8, 26, 5, "$Q(s, a) = 24$", VALUE)
    goal = c.box(70, 25, 26, 5, "$y = 1 + 0.98 × 25 = 25.5$", REWARD)
    c.arrow((44, 8), guess, "the action\ntaken", ACTION, shift=(-6.5, 2.6))
    c.arrow((44, 25), goal, "the largest", REWARD, shift=(-6.5, -1.4))
    loss = c.box(70, 16.5, 26, 5, "$(25.5 − 24)^2 = 2.25$", ERROR)
    c.arrow(guess, loss)
    c.arrow(goal, loss)
    c.route([loss.right(), (86, 16.5), (86, 2.8), (22, 2.8), network.top()], ERROR)
    c.text(54, 1.4, "the gradient changes this network only", ERROR, size=13)
    c.note(44, 31, "No gradient goes along the lower path: the target is a fixed number.")
    return c
