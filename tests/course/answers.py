"""Bodies of answers as students write them, with ¶ for a line's end.

A wrong one comes with some words of its hint, or with "" if its mistake has none.
"""

RIGHT = {
    "discounted_return": [
        "rewards *= gamma ** np.arange(len(rewards))¶return rewards.sum()",
        "g = 0¶for r in reversed(rewards): g = r + gamma * g¶return g",
        "return np.polyval(rewards[::-1], gamma)",
    ],
    "greedy_actions": [
        "return [list(row).index(max(row)) for row in q]",
        "return np.argsort(q)[:, -1]",
    ],
    "updated_mean": [
        "return (estimate * (n - 1) + reward) / n",
        "return np.mean([estimate] * (n - 1) + [reward])",
    ],
    "ucb_scores": [
        "q += c * (np.log(sum(pulls)) / pulls) ** 0.5¶return q",
        "return q + c * np.sqrt(np.log(pulls.sum()) / (pulls + 1e-8))",
    ],
    "bellman_sweep": [
        "return np.max(rewards + gamma * np.einsum('san,n->sa', chances, values), -1)",
        "values[:] = (rewards + gamma * (chances * values).sum(2)).max(1)¶return values",
        "rewards += gamma * chances @ values¶return rewards.max(1)",
        "for s, (r, p) in enumerate(zip(rewards, chances)):"
        "¶    values[s] = max(r[a] + gamma * p[a].dot(values) for a in range(len(r)))"
        "¶return values",
    ],
    "sarsa_update": [
        "return (1 - rate) * q + rate * (reward + gamma * next_q[next_action])",
        "next_q *= gamma¶q += rate * (reward + next_q[next_action] - q)¶return q",
    ],
    "td_targets": [
        "next_value = next_q.max(1)¶next_value[terminated] = 0¶return reward + gamma * next_value",
        "return reward + gamma * next_q.max(1) * ~terminated",
        "reward += gamma * np.where(terminated == 1, 0, next_q.max(1))¶return reward",
        "return np.float32(reward + gamma * (1 - terminated) * np.amax(next_q, -1))",
    ],
    "soft_update": [
        "target_weights += tau * (weights - target_weights)¶return target_weights",
        "return [tau * w + (1 - tau) * t for t, w in zip(target_weights, weights)]",
    ],
    "double_q_value": [
        "return np.take_along_axis(next_q_target, next_q.argmax(1)[:, None], 1).squeeze()",
        "return next_q_target[next_q == next_q.max(1, keepdims=True)]",
    ],
    "dueling_q": [
        "advantage -= advantage.mean(1)[:, None]¶advantage += value[:, None]¶return advantage",
        "return (value + advantage.T - advantage.mean(1)).T",
    ],
    "epsilon_at": [
        "return max(end, start - (start - end) * step / steps)",
        "return np.interp(step, [0, steps], [start, end])",
    ],
    "largest_value": [
        "return sum(reward * gamma**k for k in range(2000))",
        "return -reward / (gamma - 1)",
    ],
    "rewards_to_go": [
        "for t in reversed(range(len(rewards) - 1)): rewards[t] += gamma * rewards[t + 1]"
        "¶return rewards",
        "g, later = np.zeros_like(rewards), 0"
        "¶for t in range(len(g))[::-1]: g[t] = later = rewards[t] + gamma * later¶return g",
        "d = gamma ** np.arange(len(rewards))¶return np.cumsum((d * rewards)[::-1])[::-1] / d",
    ],
    "interquartile_mean": [
        "scores.sort()¶n = len(scores)¶return sum(scores[n // 4 : 3 * n // 4]) / (n / 2)",
        "return np.sort(scores).reshape(4, -1)[1:3].mean()",
    ],
    "chance_to_beat": [
        "return np.mean([1 if x > y else 0.5 if x == y else 0 for x in a for y in b])",
        "return (np.sign(np.subtract.outer(a, b)).mean() + 1) / 2",
    ],
    "shaped_reward": [
        "return reward + gamma * (1 - terminated) * next_potential - potential",
        "if not terminated: reward += gamma * next_potential¶return reward - potential",
    ],
    "updated_belief": [
        "odds = belief / (1 - belief) * (accuracy / (1 - accuracy)) ** (2 * heard_left - 1)"
        "¶return odds / (1 + odds)",
        "p = np.array([belief, 1 - belief]) * [accuracy, 1 - accuracy][:: 1 if heard_left else -1]"
        "¶return p[0] / p.sum()",
    ],
    "last_observations": [
        "return np.pad(observations, (k, 0), 'edge')[-k:]",
        "return observations[np.arange(len(observations) - k, len(observations)).clip(0)]",
    ],
    "convolved_size": [
        "return len(range(0, size - kernel + 1, stride))",
        "return np.ceil((size - kernel + 1) / stride)",
    ],
    "n_step_returns": [
        "for t in reversed(range(len(rewards))):"
        "¶    rewards[t] += gamma * ~terminated[t] * last_value¶    last_value = rewards[t]"
        "¶return rewards",
        "g = [last_value]¶for r, end in zip(rewards[::-1], terminated[::-1]):"
        "¶    g.insert(0, r if end == 1 else r + gamma * g[0])¶return g[:-1]",
    ],
    "spl": [
        "return (shortest / np.maximum(shortest, taken))[success].sum() / len(success)",
        "shortest /= np.maximum(shortest, taken)¶shortest[~success] = 0¶return shortest.mean()",
    ],
    "switch_cost": [
        "d = np.diff(rule)¶return hit[1:][d == 0].mean() - hit[1:][d != 0].mean()",
        "s = abs(rule[1:] - rule[:-1])"
        "¶return np.average(hit[1:], weights=1 - s) - hit[1:] @ s / s.sum()",
    ],
    "action_values": ["return rewards + gamma * np.einsum('san,n->sa', chances, values)"],
    "state_values": ["return [np.average(a, weights=p) for a, p in zip(q, policy)]"],
    "improved_policy": ["return np.argsort(rewards + gamma * (chances * values).sum(2))[:, -1]"],
    "td_update": [
        "if not terminated: reward += gamma * next_value¶return (1 - rate) * value + rate * reward"
    ],
    "epsilon_greedy": ["p = 0 * q + epsilon / len(q)¶p[q.argmax()] += 1 - epsilon¶return p"],
    "q_learning_update": ["return (1 - rate) * q + rate * (reward + gamma * max(next_q))"],
    "linear_value": ["return sum(w * x for w, x in zip(weights, features))"],
    "semi_gradient_step": [
        "weights -= rate * features * (sum(weights * features) - target)¶return weights"
    ],
    "softmax": ["e = np.exp(logits - logits.max())¶return e / sum(e)"],
    "log_policy_gradient": ["chances[action] -= 1¶return -chances"],
    "td_errors": ["return reward - value + tf.where(terminated == 1, 0.0, gamma * next_value)"],
    "gae": [
        "a = tf.unstack(errors)¶for t in range(len(a) - 2, -1, -1):"
        "¶    a[t] += gamma * lam * (1 - ended[t]) * a[t + 1]¶return a"
    ],
    "actor_loss": ["return tf.negative(log_prob) * advantage"],
    "probability_ratio": ["return tf.exp(log_prob) / tf.exp(old_log_prob)"],
    "clipped_loss": [
        "return -advantage * tf.where(advantage > 0, tf.minimum(ratio, 1 + clip_range),"
        " tf.maximum(ratio, 1 - clip_range))"
    ],
    "cautious_value": ["return tf.reduce_min([next_q1, next_q2], axis=0)"],
    "soft_target": [
        "v = next_value - alpha * next_log_prob¶return reward + gamma * (v - terminated * v)"
    ],
    "planned": [
        "q = q.copy()¶for s, a, r, n in steps:"
        "¶    q[s, a] = (1 - rate) * q[s, a] + rate * (r + gamma * max(q[n]))¶return q"
    ],
    "tree_choice": [
        "return max(range(len(visits)), key=lambda a: totals[a] / visits[a]"
        " + c * (np.log(sum(visits)) / visits[a]) ** 0.5)"
    ],
    "count_bonus": ["return (visits + 0.01) ** -0.5"],
    "novelty": ["return tf.norm(prediction - target, axis=1) ** 2 / target.shape[1]"],
    "cloning_loss": ["return tf.reduce_sum(tf.math.log(1 / chance)) / chance.shape[0]"],
    "cql_penalty": ["return tf.math.log(tf.reduce_sum(tf.exp(all_q - taken_q[:, None]), axis=1))"],
    "group_advantages": [
        "mean, variance = tf.nn.moments(rewards, [1], keepdims=True)"
        "¶return (rewards - mean) / (variance**0.5 + 1e-4)"
    ],
    "preference_loss": ["return tf.nn.softplus(worse - better)"],
    "expected_value": [
        "best = tf.reduce_max(next_q, 1)¶return best + epsilon * (tf.reduce_mean(next_q, 1) - best)"
    ],
    "relu_layer": [
        "z = inputs @ weights + biases¶z[z < 0] = 0¶return z",
        "return [[max(0, x @ w + b) for w, b in zip(weights.T, biases)] for x in inputs]",
    ],
    "backpropagate": [
        "h = (w * x + b).clip(0)¶e = sum(v * h) - y¶d = np.where(h > 0, e * v, 0)"
        "¶return [d * x, d, e * h]",
        "z = w * x + b¶on = z >= 0¶e = v @ (z * on) - y¶return e * on * np.array([v * x, v, z])",
    ],
    "batch_loss": [
        "return tf.reduce_mean(0.5 * tf.square(outputs - targets[:, None]))",
        "return 0.5 * tf.reduce_mean((targets - tf.squeeze(outputs, 1)) ** 2)",
    ],
    "weighted_rewards": [
        "return (terms * weights).sum(axis=1)",
        "return [sum(w * x for w, x in zip(weights, row)) for row in terms]",
        "terms *= weights¶return terms.sum(1)",
    ],
    "lap_value": [
        "n = len(rewards)¶return (rewards * gamma ** np.arange(n)).sum() / (1 - gamma**n)",
        "return sum(gamma**k * rewards[k % len(rewards)] for k in range(3000))",
    ],
    "shaping_bonuses": [
        "return [gamma * b - a for a, b in zip(potentials, potentials[1:])]",
        "return (gamma * np.roll(potentials, -1) - potentials)[:-1]",
    ],
    "thompson_choice": [
        "means += noise * std / counts**0.5¶return means.argmax()",
        "d = [m + std * z / n**0.5 for m, n, z in zip(means, counts, noise)]"
        "¶return d.index(max(d))",
    ],
    "ips_estimate": [
        "return sum(reward * new_chance / old_chance) / len(reward)",
        "reward *= new_chance¶return (reward / old_chance).mean()",
    ],
    "doubly_robust": [
        "return guess_new.mean() + (ratio * (reward - guess_logged)).mean()",
        "reward -= guess_logged¶return (sum(guess_new) + ratio @ reward) / len(ratio)",
    ],
    "expectile_loss": [
        "return np.mean(abs(tau - (q < value)) * (q - value) ** 2)",
        "return np.mean([(tau if x > value else 1 - tau) * (x - value) ** 2 for x in q])",
    ],
    "disagreement": [
        "return np.sqrt(((predictions - predictions.mean(0)) ** 2).mean(0))",
        "return [np.std(column) for column in predictions.T]",
    ],
    "elite_fit": [
        "best = plans[np.argsort(-returns)[:n_elites]]¶return best.mean(0), best.std(0)",
        "best = plans[returns >= sorted(returns)[-n_elites]]"
        "¶return [np.mean(best, axis=0), np.std(best, axis=0)]",
    ],
    "goal_rewards": [
        "return [0 if list(row) == list(goal) else -1 for row in achieved]",
        "return np.all(achieved == goal, axis=1) - 1",
    ],
    "negamax_value": ["return -min(next_values)", "return max(-x for x in next_values)"],
    "puct_scores": [
        "prior *= c * (1 + sum(visits)) ** 0.5¶return q + prior / (visits + 1)",
        "return [x + c * p * np.sqrt(sum(visits) + 1) / (n + 1)"
        " for x, p, n in zip(q, prior, visits)]",
    ],
    "alternating_returns": [
        "return [final_value * (-1) ** (length - i) for i in range(length)]",
        "return final_value * (-1.0) ** np.arange(length, 0, -1)",
    ],
    "visit_policy": [
        "visits **= 1 / temperature¶return visits / sum(visits)",
        "w = (visits / visits.max()) ** (1 / temperature)¶return list(w / w.sum())",
    ],
}

WRONG = {
    "discounted_return": {
        "return sum(r * (1 - gamma) ** k for k, r in enumerate(rewards))": "by 1 − γ",
        "return sum(r * gamma**k for k, r in enumerate(rewards, 1))": "first reward is discounted",
        "g = 0¶for r in rewards: g = r + gamma * g¶return g": "first reward most",
        "return sum(r * 0.5**k for k, r in enumerate(rewards))": "not change with `gamma`",
    },
    "greedy_actions": {
        "found = []¶for row in q:¶    best, at = 0, 0¶    for a, x in enumerate(row):"
        "¶        if x > best: best, at = x, a¶    found.append(at)¶return found": "value of 0",
        "return [max(range(len(q)), key=lambda a: row[a]) for row in q]": "number of states",
        "return np.argmax(q, axis=0)": "axis 1",
        "return abs(q).argmax(1)": "",
        "return np.maximum(q, -100).argmax(1)": "",
    },
    "updated_mean": {
        "return estimate + (reward - estimate) // n": "Divide with /",
        "return (estimate * n + reward) / (n + 1)": "n + 1",
        "return (estimate + reward) / 2": "half of the way",
        "return reward": "last reward alone",
    },
    "ucb_scores": {
        "return q + c * np.sqrt(np.log(len(q)) / pulls)": "number of arms",
        "return q + (c * np.log(sum(pulls)) / pulls) ** 0.5": "inside the root",
        "return q + c * np.sqrt(np.log(sum(pulls) + 1) / pulls)": "",
    },
    "bellman_sweep": {
        "return [max(0, *row) for row in rewards + gamma * chances @ values]": "starts from 0",
        "n = range(len(values))¶return [max(rewards[s, a] + gamma * chances[s, a] @ values"
        " for a in n) for s in n]": "number of states",
        "return (rewards + (1 - gamma) * chances @ values).max(1)": "by 1 − γ",
        "return (rewards + gamma * values[chances.argmax(2)]).max(1)": "",
    },
    "sarsa_update": {
        "return q + rate * (reward + gamma * max(next_q) - q)": "Q-learning",
        "return q + rate * (reward + (1 - gamma) * next_q[next_action] - q)": "by 1 − γ",
        "return q + rate * (reward + gamma * (next_q[next_action] - q))": "old q is discounted",
    },
    "td_targets": {
        "return reward + gamma * next_q.max(1)": "past a termination",
        "return (reward + gamma * next_q.max(1)) * (1 - terminated)": "reward still counts",
        "return reward + (1 - gamma) * (1 - terminated) * next_q.max(1)": "by 1 − γ",
        "return reward + gamma * ~terminated * next_q.max(1, initial=0)": "starts from 0",
        "return reward + gamma * ~terminated * next_q.mean(1)": "averages the next",
    },
    "soft_update": {
        "return tau * target_weights + (1 - tau) * weights": "swapped",
        "return target_weights + tau * weights": "keeps all",
        "return weights": "plain copy",
    },
    "double_q_value": {
        "return np.max(next_q_target, axis=1)": "plain DQN",
        "return [q[t.argmax()] for q, t in zip(next_q, next_q_target)]": "swapped",
        "return np.minimum(next_q.max(1), next_q_target.max(1))": "",
    },
    "dueling_q": {
        "return value.reshape(-1, 1) + advantage - np.mean(advantage)": "whole batch",
        "return advantage - advantage.mean(1)[:, None] + value": "value[:, None]",
        "return value[:, None] + advantage - advantage.sum(1, keepdims=True) / len(value)": "",
    },
    "epsilon_at": {
        "return start - step * (start - end) / steps": "past `end`",
        "return max(end, 1 - (1 - end) * step / steps)": "begins at 1",
        "return max(end, start - step // steps * (start - end))": "Divide with /",
        "return max(end, start - step / steps)": "",
    },
    "largest_value": {
        "return reward // (1 - gamma)": "Divide with /",
        "return 1 / (1 - gamma)": "every reward to be 1",
        "return sum(reward * gamma**k for k in range(100))": "100 steps",
        "return reward / 1 - gamma": "",
    },
    "rewards_to_go": {
        "return np.cumsum(rewards[::-1])[::-1]": "not discounted",
        "g = [0]¶for r in rewards[::-1]: g.append(r + gamma * g[-1])¶return g[1:]": "reverse order",
        "return rewards + gamma * np.append(rewards[1:], 0)": "only the next reward",
    },
    "interquartile_mean": {
        "return np.mean(sorted(scores)[1:-1])": "one run from each end",
        "return np.quantile(scores, 0.5)": "median",
        "n = len(scores) // 4¶return np.sort(scores)[n:-n].sum() // (2 * n)": "Look for //",
    },
    "chance_to_beat": {
        "return np.mean([x > y for x in a for y in b])": "as a loss",
        "return sum((x > y) + (x == y) / 2 for x in a for y in b) / len(a) ** 2": "len(a)²",
        "return a.mean() > b.mean()": "",
    },
    "shaped_reward": {
        "return reward + (1 - terminated) * (gamma * next_potential - potential)": "drops both",
        "return reward + (1 - gamma) * (1 - terminated) * next_potential - potential": "by 1 − γ",
        "return reward + gamma * (1 - terminated) * next_potential + potential": "is added",
    },
    "updated_belief": {
        "return belief * accuracy / (belief * accuracy + (1 - belief) * (1 - accuracy))": "every",
        "p = 0.85 if heard_left else 0.15"
        "¶return belief * p / (belief * p + (1 - belief) * (1 - p))": "to be 0.85",
        "return (belief + heard_left) / 2": "not change with `accuracy`",
    },
    "last_observations": {
        "return np.pad(observations, (k, 0))[-k:]": "zeros",
        "return list(observations)[-k:]": "too short",
        "return np.resize(observations, k)": "",
    },
    "convolved_size": {
        "return (size - kernel) / stride + 1": "with //",
        "return int((size - kernel) / stride)": "first place",
        "return round((size - kernel) / stride) + 1": "",
    },
    "n_step_returns": {
        "g = [last_value]¶for r in rewards[::-1]: g.insert(0, r + gamma * g[0])"
        "¶return g[:-1]": "through a termination",
        "g = [last_value]¶for r, end in zip(rewards[::-1], terminated[::-1]):"
        "¶    g.insert(0, r + (1 - gamma) * (1 - end) * g[0])¶return g[:-1]": "by 1 − γ",
        "g = [last_value]¶for r, end in zip(rewards[::-1], terminated):"
        "¶    g.insert(0, r + gamma * (1 - end) * g[0])¶return g[:-1]": "",
    },
    "spl": {
        "return (shortest / taken * success).mean()": "above 1",
        "return (shortest / np.maximum(shortest, taken))[success].mean()": "successes alone",
        "return (success * shortest).sum() / np.maximum(shortest, taken).sum()": "",
    },
    "switch_cost": {
        "s = np.diff(rule, prepend=rule[0]) != 0¶return hit[~s].mean() - hit[s].mean()": "as one",
        "s = np.diff(rule) != 0¶return hit[:-1][~s].mean() - hit[:-1][s].mean()": "trial before",
        "s = np.diff(rule) == 1¶return hit[1:][~s].sum() - hit[1:][s].sum()": "",
    },
    "relu_layer": {
        "return np.dot(inputs, weights) + biases": "ReLU must",
        "return np.maximum(inputs @ weights, 0) + biases": "after ReLU",
        "return abs(inputs @ weights + biases)": "",
    },
    "backpropagate": {
        "h = (w * x + b).clip(0)¶e = y - v @ h¶d = e * v * (h > 0)"
        "¶return d * x, d, e * h": "flipped",
        "h = (w * x + b).clip(0)¶e = v @ h - y¶return e * v * x, e * v, e * h": "Step 4",
        "h = (w * x + b).clip(0)¶e = v * h - y¶d = e * v * (h > 0)¶return d * x, d, e * h": "",
    },
    "batch_loss": {
        "return tf.reduce_mean((outputs - targets) ** 2) / 2": "every target",
        "return tf.reduce_mean((outputs[:, 0] - targets) ** 2)": "half is missing",
        "return tf.reduce_mean(abs(outputs[:, 0] - targets)) / 2": "",
    },
    "weighted_rewards": {
        "return weights * terms": "Add up each row",
        "return np.sum(terms * weights)": "total of all the rows",
        "return np.average(terms * weights, axis=1)": "averages",
        "return (terms * weights).max(1)": "",
    },
    "lap_value": {
        "return sum(r * gamma**k for k, r in enumerate(rewards))": "return of one lap",
        "return sum(r * gamma**k for k, r in enumerate(rewards)) / (1 - gamma)": "n steps later",
        "return sum(rewards) / (1 - gamma ** len(rewards))": "not discounted",
        "return sum(rewards)": "not change with `gamma`",
    },
    "shaping_bonuses": {
        "return np.diff(potentials)": "not discounted",
        "return gamma * np.diff(potentials)": "Both potentials",
        "return potentials[:-1] - gamma * potentials[1:]": "sign is reversed",
        "return gamma * potentials[1:] + potentials[:-1]": "",
    },
    "thompson_choice": {
        "return np.argmax(means + std * noise / counts)": "square root",
        "return max(means + std * noise / counts**0.5)": "argmax",
        "return np.argmax(noise)": "not change with `means`",
    },
    "ips_estimate": {
        "return sum(reward * new_chance / old_chance)": "number of rows",
        "return np.mean(reward / old_chance)": "new chance over it",
        "return np.mean(new_chance / old_chance)": "not change with `reward`",
    },
    "doubly_robust": {
        "return np.mean(guess_new + ratio * (guess_logged - reward))": "wrong sign",
        "return np.mean(guess_new + ratio * reward - guess_logged)": "brackets",
        "return np.mean(guess_new)": "not change with `reward`",
    },
    "expectile_loss": {
        "e = value - q¶return np.mean(np.where(e > 0, tau, 1 - tau) * e**2)": "changed places",
        "return np.mean(tau * (q - value) ** 2)": "Every row",
        "return np.mean((q - value) ** 2)": "not change with `tau`",
    },
    "disagreement": {
        "return np.std(predictions, axis=1)": "Compare the models",
        "return np.var(predictions, axis=0)": "variances",
        "return predictions.max(0) - predictions.min(0)": "ranges",
        "return predictions.max(0)": "",
    },
    "elite_fit": {
        "best = plans[np.argsort(returns)[:n_elites]]¶return best.mean(0), best.std(0)": "worst",
        "return plans.mean(0), plans.std(0)": "all the plans",
        "return plans[np.argsort(returns)[-n_elites:]].mean(0)": "means alone",
        "return plans.max(0), plans.min(0)": "not change with `returns`",
    },
    "goal_rewards": {
        "return (achieved == goal).all(1).astype(float)": "pays 1 at the goal",
        "return -abs(achieved - goal).sum(1)": "each wrong bit",
        "return np.where(achieved == goal, 0, -1)": "for each bit",
        "return np.zeros(len(achieved))": "not change with `achieved`",
    },
    "negamax_value": {
        "return max(next_values)": "other player's",
        "return -max(next_values)": "worst move",
        "return -next_values[0]": "",
    },
    "puct_scores": {
        "return q + c * prior * np.sqrt(1 + sum(visits)) / 1 + visits": "brackets",
        "return q + c * np.sqrt(1 + sum(visits)) / (1 + visits)": "by the prior",
        "return q + c * prior": "not change with `visits`",
    },
    "alternating_returns": {
        "return [final_value * (-1) ** i for i in range(length)]": "Count back",
        "return [final_value] * length": "must alternate",
        "return [0] * length": "not change with `final_value`",
    },
    "visit_policy": {
        "w = visits ** 1 / temperature¶return w / w.sum()": "not used",
        "w = visits**temperature¶return w / w.sum()": "should be 1 / T",
        "return visits / visits.max()": "not change with `temperature`",
    },
}
