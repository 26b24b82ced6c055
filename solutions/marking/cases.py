"""How to draw the arguments of each exercise, with the types that real data has.

Rewards, values and distances are floats, flags are booleans, and only positions and counts are
integers. The sizes of different axes vary apart, so that one cannot stand in for another.
"""

import numpy as np


def discounted_return(draw):
    return draw.values(draw.randint(1, 12)), draw.gamma()


def greedy_actions(draw):
    return (draw.values(draw.size(), draw.size()),)


def updated_mean(draw):
    return draw.number(), draw.number(), draw.choice([1, draw.size(), draw.randint(6, 50)])


def ucb_scores(draw):
    arms = draw.size()
    return draw.values(arms), draw.counts(arms), draw.number(0, 3)


def bellman_sweep(draw):
    states, actions = draw.randint(2, 4), draw.randint(2, 4)
    rows = [draw.choices(range(states), k=10) for _ in range(states * actions)]
    chances = np.reshape([np.bincount(x, minlength=states) for x in rows], (states, actions, -1))
    return draw.values(states), draw.values(states, actions), chances / 10, draw.gamma()


def sarsa_update(draw):
    next_q = draw.values(draw.size())
    action = draw.randrange(len(next_q))
    return draw.number(), draw.number(), next_q, action, draw.share(), draw.gamma()


def td_targets(draw):
    n = draw.size()
    return draw.values(n), draw.values(n, draw.size()), draw.flags(n), draw.gamma()


def soft_update(draw):
    n = draw.size()
    return draw.values(n), draw.values(n), draw.choice([1.0, 0.02, draw.share(), draw.share()])


def double_q_value(draw):
    shape = draw.size(), draw.size()
    return draw.values(*shape), draw.values(*shape)


def dueling_q(draw):
    n = draw.size()
    return draw.values(n), draw.values(n, draw.size())


def epsilon_at(draw):
    steps = 100 * draw.randint(1, 200)
    step = draw.choice([0, steps, *(draw.randrange(steps * k) for k in (1, 1, 1, 2, 5))])
    return step, draw.share(0.5, 1), draw.share(0, 0.4), steps


def largest_value(draw):
    return draw.number(-3, 9), draw.gamma(edge=0.0)


def rewards_to_go(draw):
    return draw.values(draw.randint(1, 6)), draw.gamma()


def clipped_loss(draw):
    n = draw.size()
    ratio = [draw.share(0.3, 1.8) for _ in range(n)]
    return ratio, [draw.number() for _ in range(n)], draw.share(0.1, 0.4)


def MendedA2C(draw):
    n = draw.size()
    ends = np.array(draw.choices(["", "terminated", "truncated"], k=n))
    values = [draw.values(n) for _ in range(3)]
    return *values, ends == "terminated", ends == "truncated", draw.share()


def interquartile_mean(draw):
    return (draw.scores(4 * draw.randint(1, 4)),)


def chance_to_beat(draw):
    return draw.scores(draw.size()), draw.scores(draw.size())


def shaped_reward(draw):
    return draw.number(), draw.number(), draw.number(), *draw.flags(1), draw.gamma()


def updated_belief(draw):
    return draw.share(), *draw.flags(1, 0.5), draw.share(0.55, 0.95)


def last_observations(draw):
    return draw.choices(range(10), k=draw.randint(1, 7)), draw.randint(1, 6)


def convolved_size(draw):
    kernel = draw.randint(1, 8)
    return kernel + draw.choice([0, *draw.sample(range(80), 5)]), kernel, draw.randint(1, 4)


def n_step_returns(draw):
    n = draw.randint(1, 6)
    return draw.values(n), draw.flags(n, 0.3), draw.number(), draw.gamma()


def spl(draw):
    n = draw.size()
    return draw.flags(n, 0.7), np.float64(draw.counts(n)), np.float64(draw.counts(n))


def switch_cost(draw):
    blocks = [draw.randint(2, 4), *(draw.randint(1, 4) for _ in range(draw.randint(1, 4)))]
    draw.shuffle(blocks)
    rule = np.repeat((np.arange(len(blocks)) + draw.randrange(2)) % 2, blocks)
    return rule, np.array(draw.flags(len(rule), 0.6), int)


action_values = bellman_sweep


def improved_policy(draw):
    while True:  # either of two equal actions would be right
        values, rewards, chances, gamma = case = bellman_sweep(draw)
        if np.diff(np.sort(rewards + gamma * chances @ values)).min() > 1e-6:
            return case


def state_values(draw):
    shape = draw.size(), draw.size()
    return draw.values(*shape), draw.chances(*shape)


def td_update(draw):
    return draw.number(), draw.number(), draw.number(), *draw.flags(1), draw.share(), draw.gamma()


def epsilon_greedy(draw):
    q = draw.values(draw.size())
    if len(q) > 2:
        q[draw.randrange(len(q))] = q.max()  # often a tie, as in a new table
    return q, draw.choice([0.0, 1.0, *(draw.share() for _ in range(6))])


def q_learning_update(draw):
    return draw.number(), draw.number(), draw.values(draw.size()), draw.share(), draw.gamma()


def linear_value(draw):
    n = draw.size()
    return draw.small(n), draw.small(n)


def semi_gradient_step(draw):
    return *linear_value(draw), draw.number(), draw.share()


def softmax(draw):
    return (draw.small(draw.size()),)


def log_policy_gradient(draw):
    chances = draw.chances(draw.size())
    return chances, draw.choice(np.flatnonzero(chances).tolist())


def td_errors(draw):
    n = draw.size()
    return draw.small(n), draw.small(n), draw.small(n), draw.ends(n), draw.gamma()


def gae(draw):
    shape = draw.size(), draw.randint(1, 3)
    return (
        draw.small(*shape),
        draw.ends(*shape),
        draw.gamma(),
        draw.gamma(edge=0.0),
    )


def actor_loss(draw):
    n = draw.size()
    return -abs(draw.small(n)), draw.small(n)


def probability_ratio(draw):
    n = draw.size()
    return -abs(draw.small(n)), -abs(draw.small(n))


cautious_value = preference_loss = linear_value


def soft_target(draw):
    n = draw.size()
    return draw.small(n), draw.small(n), draw.small(n), draw.ends(n), draw.share(), draw.gamma()


def planned(draw):
    states, actions = draw.randint(2, 3), draw.randint(2, 3)
    steps = [
        [
            draw.randrange(states),
            draw.randrange(actions),
            draw.randint(-5, 5),
            draw.randrange(states),
        ]
        for _ in range(draw.size())
    ]
    return draw.values(states, actions), steps, draw.share(), draw.gamma()


def tree_choice(draw):
    visits = np.array(draw.sample(range(1, 12), draw.size()))
    return (visits * draw.small(len(visits)) / 4).round(2), visits, draw.number(0.5, 3)


def count_bonus(draw):
    n = draw.size()
    return (np.float64([[draw.choice([0, *draw.counts(3)]) for _ in range(2)] for _ in range(n)]),)


def novelty(draw):
    shape = draw.size(), draw.size()
    return draw.small(*shape), draw.small(*shape)


def cloning_loss(draw):
    return ([draw.share() for _ in range(draw.size())],)


def cql_penalty(draw):
    all_q = draw.small(draw.size(), draw.size()) + draw.choice([0, 0, 0, 100])
    return all_q.round(2), [draw.choice(row) for row in all_q.round(2).tolist()]


def group_advantages(draw):
    rewards = draw.small(draw.size(), draw.size())
    if draw.random() < 0.3:  # a group whose answers are all alike
        rewards[0] = 1.0
    return (rewards,)


def expected_value(draw):
    return draw.small(draw.size(), draw.size()), draw.share()


def relu_layer(draw):
    inputs, units = draw.size(), draw.size()
    return draw.small(draw.size(), inputs), draw.small(inputs, units), draw.small(units)


def backpropagate(draw):
    """No unit is at its bend, where either slope is right."""
    units, x = draw.size(), draw.number(-3, 3)
    w, b = draw.small(units), draw.small(units)
    b[abs(w * x + b) < 1e-6] += 0.5
    return x, draw.number(), w, b, draw.small(units)


def batch_loss(draw):
    n = draw.size()
    return draw.small(n, 1), draw.small(n)


def weighted_rewards(draw):
    terms = draw.size()
    return draw.values(draw.size(), terms), [draw.number() for _ in range(terms)]


def lap_value(draw):
    return draw.values(draw.randint(1, 5)), draw.gamma(edge=0.95)


def shaping_bonuses(draw):
    return draw.values(draw.randint(2, 7)), draw.gamma()


def thompson_choice(draw):
    n = draw.randint(3, 6)
    level = draw.choice([0, 0, -20])
    means = [round(level + draw.uniform(0, 3), 2) for _ in range(n)]
    noise = [round(draw.gauss(0, 1), 3) for _ in range(n)]
    return means, [float(x) for x in draw.counts(n)], draw.number(2, 9), noise


def ips_estimate(draw):
    n = draw.size()
    new_chance = [draw.choice([0.0, 1.0, draw.share(), draw.share()]) for _ in range(n)]
    return [draw.number() for _ in range(n)], new_chance, [draw.share() for _ in range(n)]


def doubly_robust(draw):
    n = draw.size()
    ratio = [draw.choice([0.0, draw.number(0.1, 2), draw.number(1, 9)]) for _ in range(n)]
    reward, guess_logged, guess_new = ([draw.number() for _ in range(n)] for _ in range(3))
    return reward, ratio, guess_logged, guess_new


def expectile_loss(draw):
    q = [draw.number() for _ in range(draw.randint(2, 6))]
    return q, draw.number(-5, 5), draw.choice([0.7, 0.9, draw.share(0.5, 0.99)])


def disagreement(draw):
    return (draw.values(draw.size(), draw.size()),)


def elite_fit(draw):
    plans = draw.randint(5, 8)
    return draw.small(plans, draw.size()), draw.values(plans), draw.randint(2, 4)


def goal_rewards(draw):
    """Bits are whole numbers. The goal is one of the rows, and another row misses it by one bit."""
    steps, bits = draw.randint(2, 6), draw.size()
    achieved = np.reshape(draw.flags(steps * bits, 0.5), (steps, bits)).astype(int)
    hit, miss = draw.sample(range(steps), 2)
    achieved[miss] = achieved[hit]
    achieved[miss, draw.randrange(bits)] ^= 1
    return achieved, achieved[hit].copy()


def negamax_value(draw):
    level = draw.choice([0.0, 0.0, 0.5, -0.5])  # at times every move loses, or every move wins
    spread = 1 - abs(level)
    return ([round(level + draw.share(-spread, spread), 2) for _ in range(draw.randint(1, 6))],)


def puct_scores(draw):
    moves = draw.size()
    visits = [float(draw.choice([0, draw.size(), draw.randint(1, 30)])) for _ in range(moves)]
    q = [draw.share(-1, 1) if n else 0.0 for n in visits]
    return q, draw.chances(moves), visits, draw.number(0.5, 3)


def alternating_returns(draw):
    return draw.randint(1, 9), draw.choice([-1.0, draw.share(-1, 1), draw.share(-1, 1)])


def visit_policy(draw):
    visits = np.array(draw.counts(draw.size()), float)
    if draw.random() < 0.3:
        visits[draw.randrange(len(visits))] = 0
    return visits, draw.choice([1.0, 0.5, 2.0, draw.number(0.3, 3)])
