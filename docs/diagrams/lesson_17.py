"""Language models."""

import numpy as np

from diagrams.canvas import ACTION, ERROR, GREY, REWARD, SMALL, STATE, VALUE, Canvas


def _tokens(c: Canvas, x: float, y: float, tokens: str, colour: str = STATE) -> None:
    """A row of tokens, the first of which is at `x`."""
    for i, token in enumerate(tokens):
        c.cell(x + 3.2 * i, y, token, GREY if token == "_" else colour, 3.2, 3.6)


def _chances(c: Canvas, x: float, floor: float, chances: list[float], drawn: int) -> None:
    """A bar for each digit, the first of which is at `x`."""
    for digit, chance in enumerate(chances):
        height, strength = 4.5 * chance, 0.9 if digit == drawn else 0.2
        c.cell(x + 2.8 * digit, floor - height / 2, "", ACTION, 2.2, height, strength)
        c.note(x + 2.8 * digit, floor + 1.2, str(digit))


def _numbers(c: Canvas, x: float, y: float, seed: int) -> None:
    """A list of numbers, as shades."""
    for i, shade in enumerate(np.random.default_rng(seed).uniform(0.05, 0.7, 4)):
        c.cell(x + 1.5 * (i - 1.5), y, "", VALUE, 1.5, 2, shade)


def writing() -> Canvas:
    c = Canvas(height=39)
    c.title(16, 2, "state: the text so far")
    c.title(49, 2, "policy: the chances")
    c.title(69, 2, "action")
    c.title(81, 2, "reward")
    chances = [
        [0.8, 0.02, 0.02, 0.12, 0.02, 0.02],
        [0.15, 0.02, 0.02, 0.7, 0.02, 0.09],
        [0.02, 0.02, 0.02, 0.72, 0.02, 0.2],
        [0.01, 0.01, 0.01, 0.06, 0.01, 0.9],
    ]
    answer = "0355"
    for step, token in enumerate(answer):
        y = 7.5 + 8.5 * step
        _tokens(c, 3.5, y, "3053=" + answer[:step].ljust(4, "_"))
        c.arrow((31.5, y), (39.5, y), "model", VALUE)
        _chances(c, 42, y + 1.2, chances[step], int(token))
        c.arrow((58.5, y), (66.5, y), f"chance {chances[step][int(token)]}", ACTION)
        c.cell(69, y, token, ACTION, 3.2, 3.6)
        c.text(81, y, "0.75" if step == 3 else "0", REWARD)
        if step < 3:
            x = 19.5 + 3.2 * step
            c.route([(69, y + 1.8), (69, y + 4.2), (x, y + 4.2), (x, y + 6.7)], GREY, dashed=True)
    c.note(79, 37, "the right answer\nis 0 3 3 5")
    return c


def transformer() -> Canvas:
    c = Canvas(height=46)
    xs = [8, 18, 28, 38, 48]
    c.panel(28, 23.3, 51, 19)
    for i, (x, token) in enumerate(zip(xs, "3053=", strict=True)):
        c.arrow(c.cell(x, 42.5, token, STATE), (x, 37), colour=GREY)
        _numbers(c, x, 36, seed=i)
        for earlier in xs[: i + 1]:
            last = x == xs[-1]
            c.line([(earlier, 35), (x, 25)], VALUE if last else GREY, weight=2 if last else 0.7)
        _numbers(c, x, 24, seed=10 + i)
        dense = c.box(x, 18.5, 7, 3, "dense", VALUE, SMALL)
        c.arrow((x, 23), dense, colour=GREY)
        c.arrow(dense, (x, 12.5), colour=GREY)
        _numbers(c, x, 11.5, seed=20 + i)
    c.arrow((48, 10.5), (48, 7.5), colour=ACTION)
    _chances(c, 41, 5, [0.8, 0.02, 0.02, 0.12, 0.02, 0.02], drawn=0)
    c.text(58, 42.5, "the text so far", STATE, align="left")
    c.text(58, 36, "1. each token becomes\n    a list of numbers", align="left")
    c.text(
        58, 28.5, "2. attention: each gathers from\n    itself and those before it", align="left"
    )
    c.text(58, 18.5, "3. the same dense layers\n    work on each list alone", align="left")
    c.note(58, 13.8, "2 and 3 are a block, and are repeated", align="left")
    c.text(58, 5, "4. the last list gives the\n    next token's chances", ACTION, align="left")
    return c


def attention() -> Canvas:
    c = Canvas(height=33)
    keys = [[0, 1], [1, 1], [0, 0], [0, 1], [-1, 1]]
    matches = np.array(keys) @ [2, 1]
    shares = np.exp(matches) / np.exp(matches).sum()
    rows = {
        3: "token",
        8: "its key",
        12.5: "its match with the query [2, 1]",
        17: "share, by softmax",
    }
    for y, words in rows.items():
        c.text(27, y, words, align="right")
    gathered = c.box(58, 29, 44, 4.5, "the = sign gathers the sum of share × value", VALUE)
    for i, token in enumerate("3053="):
        x = 34 + 12 * i
        c.cell(x, 3, token, STATE)
        c.text(x, 8, str(keys[i]).replace("-", "−"), VALUE)
        c.text(x, 12.5, str(matches[i]).replace("-", "−"))
        c.cell(x, 17, f"{shares[i]:.2f}", VALUE, 6, 3.4, 0.05 + 0.5 * shares[i])
        c.line([(x, 18.7), gathered.top(8 * (i - 2))], VALUE, weight=0.6 + 12 * shares[i])
    c.note(27, 23, "a thicker line hands over more", align="right")
    return c


def group() -> Canvas:
    c = Canvas(height=28)
    prompt = c.box(8, 16, 13, 5, "3 0 5 3 =", STATE)
    headings = {8: "one prompt", 27: "four answers", 42: "reward", 53: "− 0.5", 65: "÷ 0.354"}
    for x, words in headings.items():
        c.title(x, 2, words)
    c.note(53, 4.5, "the mean")
    c.note(65, 4.5, "the std")
    rows = [
        ("0335", "1", "0.5", "1.41", "make it likelier", REWARD),
        ("0353", "0.5", "0", "0", "leave it", GREY),
        ("3035", "0.5", "0", "0", "leave it", GREY),
        ("3053", "0", "−0.5", "−1.41", "make it rarer", ERROR),
    ]
    for i, (answer, reward, centred, advantage, effect, colour) in enumerate(rows):
        y = 8.5 + 5 * i
        c.arrow(prompt.right(), (20.5, y), colour=ACTION)
        for place, (token, right) in enumerate(zip(answer, "0335", strict=True)):
            c.cell(22.2 + 3.2 * place, y, token, REWARD if token == right else ERROR, 3.2, 3.6)
        c.text(42, y, reward, REWARD)
        c.text(53, y, centred)
        c.box(65, y, 8, 3.6, advantage, colour)
        c.text(71, y, effect, colour, align="left")
    c.note(27, 26.7, "green digits are right")
    c.note(65, 26.7, "the advantages")
    return c


def preference() -> Canvas:
    c = Canvas(height=25)
    leads = np.linspace(-4, 4, 81)
    chance = 1 / (1 + np.exp(-leads))
    curves = (24, "chance of the verdict", chance, VALUE), (68, "loss", -np.log(chance), ERROR)
    for x, name, curve, colour in curves:
        ax = c.graph(x, 10.5, 33, 18, "lead: the better answer's score less the other's", name)
        ax.plot(leads, curve, color=colour, linewidth=2)
        for i in 20, 60:
            ax.plot(leads[i], curve[i], "o", color=colour)
            shift = (-34, 6) if colour == VALUE else (6, 8)
            point = leads[i], curve[i]
            ax.annotate(f"{curve[i]:.2f}", point, shift, textcoords="offset points", size=SMALL)
    return c


def judging() -> Canvas:
    c = Canvas(height=30)
    policy = c.box(9, 13, 14, 6, r"policy $\pi$", ACTION)
    answer = c.box(31, 13, 13, 6, "answer $y$\n0 3 3 5", STATE)
    judge = c.box(53, 5, 18, 6, "reward model\n$z(y) = 3$", VALUE)
    reference = c.box(53, 21, 18, 6, "frozen reference\n" r"$\pi_\mathrm{ref}(y) = 0.1$", GREY)
    pay = c.box(78, 13, 17, 6, "pay\n3 − 1.39 = 1.61", REWARD)
    c.arrow(policy, answer, "writes", ACTION)
    c.text(20, 17.5, r"$\pi(y) = 0.4$", ACTION, SMALL)
    c.arrow(answer, judge.left(), colour=STATE)
    c.arrow(answer, reference.left(), colour=STATE)
    c.route([judge.right(), (74, 5), pay.top(-4)], REWARD)
    c.text(70, 3.3, "Is it good?", REWARD, SMALL)
    c.route([reference.right(), (74, 21), pay.bottom(-4)], ERROR)
    c.text(72, 23.7, "Has it strayed?\n" r"$\beta\,\log(0.4\,/\,0.1)$", ERROR, SMALL)
    c.route([pay.bottom(5), (83, 28.5), (9, 28.5), policy.bottom()], REWARD)
    c.text(26, 27, "PPO makes well-paid answers likelier", REWARD, SMALL)
    return c
