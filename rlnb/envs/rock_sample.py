"""RockSample (Smith and Simmons 2004): a rover must find out which rocks are worth sampling.

Each of four rocks on a 7 × 7 grid is good or bad. Sampling a good one pays 10 and turns it bad;
any other sampling costs 10. A check of a rock at distance d is right with chance (1 + 2^(−d/20))/2.
Leaving by the east edge pays 10 and ends the episode, and any other wall costs 100.
"""

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.checks import check_argument, flag
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random

SIZE, START = 7, (0, 3)  # places are (x to the east, y to the south)
ROCKS = np.array([(1, 1), (2, 4), (4, 2), (5, 5)])
SAMPLE, FIRST_CHECK = 4, 5
MOVES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0)] + [(0, 0)] * (1 + len(ROCKS)))
NOTHING, GOOD, BAD = range(3)


class RockSample(TensorEnv):
    """Actions: north, south, east, west, sample, and a check of each rock.

    It observes (x, y, reading), where the reading is nothing, good or bad. With `belief`, it
    observes ((x, y), the chance that each rock is good).
    """

    action_space = spaces.Discrete(len(MOVES))
    action_names = "north", "south", "east", "west", "sample", *(f"check {i}" for i in "1234")
    max_episode_steps = 100
    render_fps = 3

    good_reward = 10.0
    bad_reward = -10.0
    exit_reward = 10.0
    wall_reward = -100.0
    half_distance = 20.0  # at which a check is half way from sure to useless

    def __init__(self, belief: bool = False) -> None:
        self.belief = check_argument("belief", belief, flag)
        self.observation_space = spaces.MultiDiscrete([SIZE, SIZE, 3])
        self.observation_names: tuple[str, ...] = "x", "y", "reading"
        if belief:
            place, chances = spaces.MultiDiscrete([SIZE, SIZE]), spaces.Box(0, 1, (len(ROCKS),))
            self.observation_space = spaces.Tuple([place, chances])
            self.observation_names = "x", "y", *(f"rock_{i}_good" for i in "1234")
        self._preset = "rlnb/RockSampleBelief-v0" if belief else "rlnb/RockSample-v0"

    def reset(self, n: int, random: Random) -> Nest:
        return {
            "place": tf.constant([START] * n, tf.int64),
            "good": random.uniform([n, len(ROCKS)]) < 0.5,
            "belief": tf.fill([n, len(ROCKS)], 0.5),
            "reading": tf.zeros([n], tf.int64),
            "action": tf.zeros([n], tf.int64),  # for drawing
        }

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        good, belief = state["good"], state["belief"]
        wanted = state["place"] + tf.gather(MOVES, action)
        place = tf.clip_by_value(wanted, 0, SIZE - 1)
        leaves, bumps = wanted[:, 0] == SIZE, tf.reduce_any(wanted != place, axis=1)
        distance = tf.norm(tf.cast(place[:, None] - ROCKS, tf.float32), axis=2)

        sampled = (action == SAMPLE)[:, None] & (distance == 0)
        found = tf.reduce_any(sampled & good, axis=1)
        reward = tf.where(found, float(self.good_reward), float(self.bad_reward))
        reward = tf.where(action == SAMPLE, reward, 0.0)
        reward = tf.where(bumps, float(self.wall_reward), reward)
        reward = tf.where(leaves, float(self.exit_reward), reward)

        checked = action[:, None] == FIRST_CHECK + np.arange(len(ROCKS))
        accuracy = (1 + 2 ** (-distance / self.half_distance)) / 2
        says_good = good == (random.uniform(good.shape) < accuracy)
        reading = tf.where(checked, tf.where(says_good, GOOD, BAD), NOTHING)
        if_good = tf.where(says_good, accuracy, 1 - accuracy)  # Bayes' rule
        evidence = belief * if_good + (1 - belief) * (1 - if_good)
        belief = tf.where(checked, tf.math.divide_no_nan(belief * if_good, evidence), belief)

        state = {
            "place": place,
            "good": good & ~sampled,
            "belief": tf.where(sampled, 0.0, belief),
            "reading": tf.cast(tf.reduce_max(reading, axis=1), tf.int64),
            "action": action,
        }
        return state, reward, leaves

    def observe(self, state: Nest) -> Nest:
        if self.belief:
            return state["place"], state["belief"]
        return tf.concat([state["place"], state["reading"][:, None]], axis=1)

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        ending = "You left by the exit." if terminated else "Time ran out before you left."
        return None, f"{ending} Good rocks not sampled: {state['good'].sum()}."

    def render(self, state: Nest) -> np.ndarray:
        cell = 45
        image = Image.new("RGB", ((SIZE + 1) * cell, SIZE * cell), "#d9ecd0")
        draw = ImageDraw.Draw(image)

        def box(place: Nest, margin: int) -> list[float]:
            return [*(cell * place + margin), *(cell * (place + 1) - margin)]

        for place in np.ndindex(SIZE, SIZE):
            draw.rectangle(box(np.array(place), 0), "#f4ead8", "#d8cbb2")
        draw.text(
            (cell * (SIZE + 0.5), cell * SIZE / 2), "exit", "black", anchor="mm", font_size=16
        )
        if state["reading"]:
            ends = cell * (np.array([state["place"], ROCKS[state["action"] - FIRST_CHECK]]) + 0.5)
            draw.line(ends.ravel().tolist(), "green" if state["reading"] == GOOD else "red", 3)
        for rock, good, belief in zip(ROCKS, state["good"], state["belief"], strict=True):
            draw.ellipse(box(rock, 6), "gold" if good else "#b0b0b0")
            draw.text(
                tuple(cell * (rock + 0.5)), f"{belief:.0%}", "black", anchor="mm", font_size=12
            )
        draw.rounded_rectangle(box(state["place"], 2), 8, outline="steelblue", width=5)
        return np.asarray(image)


def with_belief() -> RockSample:
    return RockSample(belief=True)
