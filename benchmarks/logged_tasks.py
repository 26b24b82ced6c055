"""Tasks with a logging policy and a better one, whose true values a simulation gives.

`TUNING` was used in designing `rlnb.estimate`. `HELD_OUT` was set aside before that began.
Every task works on a batch of states, [n, size], which are also its observations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator
from scipy import special, stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

Array = np.ndarray
Outcome = tuple[Array, Array, Array]  # the next states, the rewards, and which episodes have ended


class LoggedTask(ABC):
    actions: ClassVar[Space]
    horizon = 1
    episodes = 3000  # in one log
    has_probabilities = False
    cut_chance = 0.0  # at each step, that the log loses sight of an episode
    learned = False  # whether the policy to estimate is IQL's, trained on the same log

    @abstractmethod
    def start(self, n: int, random: Generator) -> Array: ...

    @abstractmethod
    def step(self, state: Array, action: Array, random: Generator) -> Outcome: ...

    @abstractmethod
    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        """The logging policy's actions, and their probabilities or densities."""

    @abstractmethod
    def policy(self, state: Array) -> Array:
        """The better policy's actions."""

    def value(self, policy: Callable[[Array], Array], episodes: int) -> float:
        random = np.random.default_rng(12345)
        state, total = self.start(episodes, random), 0.0
        for _ in range(self.horizon):
            state, reward, ended = self.step(state, policy(state), random)
            total += reward.sum()
            state = state[~ended]
            if not len(state):
                break
        return total / episodes

    def log(self, random: Generator) -> dict[str, Array]:
        """A row for each step, with one episode after another."""
        state, episode = self.start(self.episodes, random), np.arange(self.episodes)
        steps = []
        for t in range(self.horizon):
            action, probability = self.logging(state, random)
            following, reward, ended = self.step(state, action, random)
            cut = (random.random(len(state)) < self.cut_chance) | (t == self.horizon - 1)
            steps.append(
                {
                    "episode": episode,
                    "observation": state,
                    "action": action,
                    "probability": probability,
                    "reward": reward,
                    "next_observation": following,
                    "terminated": ended,
                    "truncated": cut & ~ended,
                }
            )
            state, episode = following[~ended & ~cut], episode[~ended & ~cut]
            if not len(state):
                break
        columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
        order = np.argsort(columns.pop("episode"), kind="stable")
        return {name: x[order] for name, x in columns.items()}


def _draw(probabilities: Array, random: Generator) -> tuple[Array, Array]:
    action = (probabilities.cumsum(1)[:, :-1] < random.random((len(probabilities), 1))).sum(1)
    return action, probabilities[np.arange(len(action)), action]


def _epsilon_greedy(action: Array, count: int, epsilon: float) -> Array:
    return (1 - epsilon) * np.eye(count)[action.astype(int)] + epsilon / count


def _noisy(mean: Array, spread: float, random: Generator) -> tuple[Array, Array]:
    action = random.normal(mean, spread)
    return action, stats.norm.pdf(action, mean, spread).prod(1)


def _last(state: Array, reward: Array) -> Outcome:
    return state, reward.astype(float), np.ones(len(state), bool)


def _never(state: Array) -> Array:
    return np.zeros(len(state), bool)


# ---- For tuning ----


class Digits(LoggedTask):
    """Name a handwritten digit, for a reward of 1. The logs follow a weak classifier."""

    actions = spaces.Discrete(10)
    episodes, has_probabilities = 2000, True

    def __init__(self) -> None:
        pictures, labels = load_digits(return_X_y=True)
        pictures = (pictures / 16).astype(np.float32)
        self.weak = LogisticRegression().fit(pictures[:40], labels[:40])
        self.strong = LogisticRegression(max_iter=300).fit(pictures[:500], labels[:500])
        self.pictures = pictures[500:]
        self.labels = dict(zip(map(bytes, self.pictures), labels[500:], strict=True))

    def start(self, n: int, random: Generator) -> Array:
        return random.choice(self.pictures, n)

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        return _last(state, action == [self.labels[bytes(x)] for x in state])

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        return _draw(_epsilon_greedy(self.weak.predict(state), 10, 0.3), random)

    def policy(self, state: Array) -> Array:
        return self.strong.predict(state)


class Offers(LoggedTask):
    """Choose one of three offers. The richest 8% were never made the third, which suits them."""

    actions = spaces.Discrete(3)

    def start(self, n: int, random: Generator) -> Array:
        return random.normal(size=(n, 6))

    def _appeal(self, state: Array) -> Array:
        wealth, age, use = state.T[:3]
        return np.stack([0.3 * use - 0.5, np.sin(2 * age) - 0.3 * use, wealth - 0.5], 1)

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        appeal = self._appeal(state)[np.arange(len(state)), action] + 0.7 * state[:, 3]
        return _last(state, random.random(len(state)) < special.expit(1.5 * appeal))

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        logits = np.stack([0.5 - 0.8 * state[:, 3], 0.5 * state[:, 2], 0.5 * state[:, 3]], 1)
        logits[state[:, 0] > 1.4, 2] = -np.inf
        return _draw(special.softmax(logits, 1), random)

    def policy(self, state: Array) -> Array:
        return self._appeal(state).argmax(1)


class FixedOffers(Offers):
    """The same, logged under a rule that never varies. The only right answer is to refuse."""

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        return (state[:, 1] > 0) + (state[:, 2] > 1).astype(int), np.ones(len(state))


class Grid(LoggedTask):
    """Cross a slippery grid of 6 × 6 cells, past two pits."""

    actions = spaces.Discrete(4)
    horizon, episodes = 40, 500

    def start(self, n: int, random: Generator) -> Array:
        return np.zeros((n, 2))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        slips = random.random(len(state)) < 0.2
        action = np.where(slips, random.integers(4, size=len(state)), action)
        state = np.clip(state + np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[action], 0, 5)
        goal = (state == 5).all(1)
        pit = (state == [2, 2]).all(1) | (state == [4, 1]).all(1)
        return state, 10.0 * goal - 5.0 * pit - 0.2, goal | pit

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        return _draw(_epsilon_greedy(self.policy(state), 4, 0.6), random)

    def policy(self, state: Array) -> Array:
        return ((state[:, 1] < 4) | (state[:, 0] == 5)).astype(int)


class Pole(LoggedTask):
    """CartPole's physics for 100 steps, with gusts, and a reward that falls as the pole leans."""

    actions = spaces.Discrete(2)
    horizon, episodes, has_probabilities = 100, 300, True

    def start(self, n: int, random: Generator) -> Array:
        return random.uniform(-0.05, 0.05, (n, 4))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        _, speed, angle, spin = state.T
        force = 20.0 * action - 10 + random.normal(0, 3, len(state))
        push = (force + 0.05 * spin**2 * np.sin(angle)) / 1.1
        turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - np.cos(angle) ** 2 / 22)
        state = state + 0.02 * np.stack([speed, push - turn * np.cos(angle) / 22, spin, turn], 1)
        fallen = (np.abs(state[:, 0]) > 2.4) | (np.abs(state[:, 2]) > 0.21)
        return state, 1 - 4 * np.abs(state[:, 2]), fallen

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        return _draw(_epsilon_greedy(self.policy(state), 2, 0.6), random)

    def policy(self, state: Array) -> Array:
        return (state @ [0.02, 0.1, 2, 0.5] > 0).astype(int)


class Thermostat(LoggedTask):
    """Hold a room at 21 degrees for 24 hours, with a heater of any power from 0 to 5."""

    actions = spaces.Box(0, 5, (1,))
    horizon, episodes = 24, 400

    def start(self, n: int, random: Generator) -> Array:
        return random.normal([19, 8], [2, 4], (n, 2))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        inside, outside = state.T
        inside = inside + 0.15 * (outside - inside) + action[:, 0]
        state = random.normal(np.stack([inside, 0.9 * outside + 0.8], 1), [0.3, 1.2])
        return state, -np.abs(state[:, 0] - 21) - 0.2 * action[:, 0], _never(state)

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        action, density = _noisy(1.7 + 0.2 * (21 - state[:, :1]), 0.9, random)
        return action.clip(0, 5), density

    def policy(self, state: Array) -> Array:
        return (0.6 * (21 - state[:, :1]) + 0.15 * (21 - state[:, 1:])).clip(0, 5)


class Tutoring(LoggedTask):
    """For 10 weeks, set a pupil easy, middling or hard work. Those who lose heart may drop out."""

    actions = spaces.Discrete(3)
    horizon, episodes, cut_chance = 10, 1500, 0.02
    irrelevant = 0  # columns

    def start(self, n: int, random: Generator) -> Array:
        return random.normal(size=(n, 3 + self.irrelevant))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        skill, heart, hours = state.T[:3]
        strain = action - 1 - np.tanh(skill)
        state = state.copy()
        state[:, 0] = random.normal(0.9 * skill + 0.25 * action - 0.2 * strain**2, 0.3)
        state[:, 1] = random.normal(0.7 * heart + 0.3 - 0.4 * np.maximum(strain, 0), 0.5)
        leaves = random.random(len(state)) < special.expit(-2.4 - 1.2 * state[:, 1])
        return state, (6 + skill + 2 * np.tanh(hours)) * ~leaves, leaves

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        logits = np.stack([-0.3 * state[:, 1], 0.3 + 0 * state[:, 0], 0.4 * state[:, 2]], 1)
        return _draw(special.softmax(logits, 1), random)

    def policy(self, state: Array) -> Array:
        return np.digitize(state[:, 0] + 0.5 * state[:, 1], [-0.7, 0.9])


class ClutteredTutoring(Tutoring):
    """The same, with 8 more columns that have nothing to do with it."""

    irrelevant = 8


class Battery(LoggedTask):
    """For 48 hours, sell from a battery, wait or charge it. Two columns have no bearing on it."""

    actions = spaces.Discrete(3)
    horizon, episodes = 48, 300

    def start(self, n: int, random: Generator) -> Array:
        return np.column_stack([random.integers(7, size=n), random.normal(size=(n, 3))])

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        charge, price = (state[:, 0] + action - 1).clip(0, 6), 4 + state[:, 1]
        outage = random.random(len(state)) < 0.15
        reward = 4 + price * (state[:, 0] - charge) - 6 * (outage & (charge < 2))
        drifted = random.normal(0.7 * state[:, 1:], 0.7)
        return np.column_stack([charge, drifted]), random.normal(reward, 2), _never(state)

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        logits = np.stack([0.3 + 0.2 * state[:, 1], 0 * state[:, 0], -0.1 * state[:, 0]], 1)
        return _draw(special.softmax(logits, 1), random)

    def policy(self, state: Array) -> Array:
        return np.digitize(-state[:, 1] - 0.4 * (state[:, 0] - 3), [-0.4, 0.4])


# ---- Held out ----


class Dosing(LoggedTask):
    """Choose one dose, whose best size depends on the patient."""

    actions = spaces.Box(-np.inf, np.inf, (1,))
    has_probabilities = True

    def start(self, n: int, random: Generator) -> Array:
        return random.normal([70, 50, 0, 0, 0], [12, 15, 1, 1, 1], (n, 5))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        best = state[:, 0] / 14 + np.tanh(state[:, 2])
        effect = 4 * np.exp(-((action[:, 0] - best) ** 2) / 3) - state[:, 1] / 40
        return _last(state, random.normal(effect, 1))

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        return _noisy(3.5 + state[:, 1:2] / 50, 1.5, random)

    def policy(self, state: Array) -> Array:
        return state[:, :1] / 14 + 0.6 * state[:, 2:3]


class Subscriptions(LoggedTask):
    """For 8 months, leave a customer alone, write, or give a discount. Some logs stop early."""

    actions = spaces.Discrete(3)
    horizon, episodes, cut_chance = 8, 1500, 0.04

    def start(self, n: int, random: Generator) -> Array:
        return np.column_stack([random.normal(size=(n, 3)), random.integers(3, size=n)])

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        liking, thrift, _, plan = state.T
        lift = np.choose(action, [0 * liking, 0.5 - 0.6 * (liking > 0), 0.4 + 0.6 * (thrift > 0)])
        state = state.copy()
        state[:, 0] = random.normal(0.8 * liking + lift - 0.2, 0.4)
        leaves = random.random(len(state)) < special.expit(-2.2 - 1.3 * state[:, 0])
        return state, (10 + 5 * plan - 5 * (action == 2)) * ~leaves, leaves

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        logits = np.stack([0.6 + 0.3 * state[:, 0], 0.4 * state[:, 2], 0.4 * state[:, 3] - 0.5], 1)
        return _draw(special.softmax(logits, 1), random)

    def policy(self, state: Array) -> Array:
        return np.where((state[:, 0] < 0.5) & (state[:, 1] > 0), 2, state[:, 0] < 0)


class Repairs(LoggedTask):
    """Run, service or replace a machine. At the rare third site, the logs never service it."""

    actions = spaces.Discrete(3)
    horizon, episodes, has_probabilities = 15, 1000, True

    def start(self, n: int, random: Generator) -> Array:
        site = random.choice(3, n, p=[0.5, 0.45, 0.05])
        return np.column_stack([random.integers(3, size=n), site]).astype(float)

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        wear, site = state.T
        serviced = np.where(site == 2, wear, np.maximum(wear - 2, 0))  # it does no good there
        wear = np.choose(action, [wear, serviced, 0 * wear])
        reward = 5 - 0.9 * wear - np.array([0, 2, 7])[action]
        wear = np.minimum(wear + (random.random(len(state)) < 0.4 + 0.15 * site), 7)
        return np.column_stack([wear, site]), reward, _never(state)

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        odds = np.where(state[:, :1] < 4, [0.65, 0.25, 0.1], [0.3, 0.3, 0.4])
        odds[state[:, 1] == 2, 1] = 0
        return _draw(odds / odds.sum(1, keepdims=True), random)

    def policy(self, state: Array) -> Array:
        return np.digitize(state[:, 0], [2, 5])


class Inventory(LoggedTask):
    """Order 0, 3, 6 or 9 units on each of 60 days, as demand drifts."""

    actions = spaces.Discrete(4)
    horizon, episodes = 60, 300

    def start(self, n: int, random: Generator) -> Array:
        return np.column_stack([random.integers(10, size=n), random.normal(4, 1, n)])

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        stock, demand = np.minimum(state[:, 0] + 3 * action, 20), state[:, 1]
        sold = np.minimum(stock, random.poisson(demand.clip(0)))
        reward = 3 * sold - 3 * action - 0.3 * (stock - sold) - 1.0 * (action > 0)
        demand = random.normal(0.9 * demand + 0.4, 0.45)
        return np.column_stack([stock - sold, demand]), reward, _never(state)

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        wanted = (9 - state[:, :1]) / 4
        return _draw(special.softmax(-0.35 * (np.arange(4) - wanted) ** 2, 1), random)

    def policy(self, state: Array) -> Array:
        return np.round((1.5 * state[:, 1] - state[:, 0]) / 3).clip(0, 3).astype(int)


class Boat(LoggedTask):
    """Steer a boat to a buoy, against a current, with a thrust in each of two directions."""

    actions = spaces.Box(-2, 2, (2,))
    horizon, episodes = 15, 800

    def start(self, n: int, random: Generator) -> Array:
        return random.normal(0, 1.5, (n, 2))

    def step(self, state: Array, action: Array, random: Generator) -> Outcome:
        current = 0.2 * np.sin(state[:, ::-1]) + [0.15, 0]
        state = random.normal(state + 0.5 * action + current, 0.2)
        return state, -np.hypot(*state.T) - 0.1 * (action**2).sum(1), _never(state)

    def logging(self, state: Array, random: Generator) -> tuple[Array, Array]:
        action, density = _noisy(-0.4 * state, 0.8, random)
        return action.clip(-2, 2), density

    def policy(self, state: Array) -> Array:
        return (-0.8 * state - [0.3, 0]).clip(-2, 2)


class LearnedSubscriptions(Subscriptions):
    """IQL learns from a log of that task, and is estimated on the same log."""

    episodes, cut_chance, has_probabilities, learned = 3000, 0.0, True, True


TUNING = Digits, Offers, FixedOffers, Grid, Pole, Thermostat, Tutoring, ClutteredTutoring, Battery
HELD_OUT = Dosing, Subscriptions, Repairs, Inventory, Boat, LearnedSubscriptions
