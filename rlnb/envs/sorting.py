"""A task for a tiny language model: write a prompt's digits in order."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from gymnasium import spaces
from PIL import Image, ImageDraw, ImageFont

from rlnb.backend.checks import COUNT, FRACTION, Number, check_argument
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random


class Predicts(Protocol):
    """An agent, as a task sees it."""

    def predict(self, observation: Nest, *, deterministic: bool) -> tuple[Nest, Nest]: ...


class Sorting(TensorEnv):
    """The prompt is `length` digits below `digits`, and "=". Each action writes one more digit.

    It observes the whole text as tokens: the digits, then "=", and last a blank for what is not
    written yet. A whole answer earns the share of its digits that are right.
    """

    render_fps = 2

    def __init__(self, length: int = 4, digits: int = 6) -> None:
        self.length = self.max_episode_steps = check_argument("length", length, Number(1, 16, True))
        self.digits = check_argument("digits", digits, Number(2, 10, True))
        self.action_names = tuple(map(str, range(self.digits)))
        self.tokens = *self.action_names, "=", "_"
        self.action_space = spaces.Discrete(self.digits)
        self.observation_space = spaces.MultiDiscrete([len(self.tokens)] * (2 * self.length + 1))
        self._preset = "rlnb/Sorting-v0"

    def reset(self, n: int, random: Random) -> Tensor:
        rest = np.tile([self.digits] + [self.digits + 1] * self.length, (n, 1))
        return tf.concat([random.integers([n, self.length], self.digits), rest], axis=1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        blank = tf.cast(state == self.digits + 1, tf.int64)
        state = tf.where(blank * tf.cumsum(blank, axis=1) == 1, action[:, None], state)
        prompt, answer = state[:, : self.length], state[:, -self.length :]
        # The k-th smallest digit is the number of digits that have at most k at or below them.
        below = tf.math.count_nonzero(prompt[:, None, :] <= np.arange(self.digits)[:, None], 2)
        right = tf.math.count_nonzero(below[:, None, :] <= np.arange(self.length)[:, None], 2)
        score = tf.reduce_mean(tf.cast(answer == right, tf.float32), axis=1)
        ended = answer[:, -1] < self.digits
        return state, tf.where(ended, score, 0.0), ended

    def measures(self, state: np.ndarray) -> dict[str, float]:
        return {"accuracy": float((np.sort(state[: self.length]) == state[-self.length :]).all())}

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        if not terminated:
            return False, "Time ran out before the answer was whole."
        right = np.sort(state[: self.length])
        if (state[-self.length :] == right).all():
            return True, "You wrote the digits in order."
        return False, f"The digits in order are {self.text(right)}."

    def text(self, tokens: Any) -> str:
        return " ".join(self.tokens[token] for token in tokens)

    def render(self, state: np.ndarray) -> np.ndarray:
        image, font = (
            Image.new("RGB", (40 * len(state) + 20, 80), "white"),
            ImageFont.load_default(40),
        )
        right = [*state[: self.length + 1], *np.sort(state[: self.length])]
        for i, (token, wanted) in enumerate(zip(state, right, strict=True)):
            written = i > self.length and token < self.digits
            colour = ("#2e8b57" if token == wanted else "#d1495b") if written else "black"
            ImageDraw.Draw(image).text((30 + 40 * i, 40), self.tokens[token], colour, font, "mm")
        return np.asarray(image)

    def answers(
        self, agent: Predicts, n: int = 8, *, deterministic: bool = False, seed: int = 0
    ) -> pd.DataFrame:
        """What the agent writes for `n` prompts, which are the same for the same `seed`."""
        texts = self.reset(n := check_argument("n", n, COUNT), Random(seed)).numpy()
        for place in range(-self.length, 0):
            texts[:, place] = agent.predict(texts, deterministic=deterministic)[0]
        prompt, answer = texts[:, : self.length], texts[:, -self.length :]
        columns = {"prompt": prompt, "answer": answer, "correct": np.sort(prompt)}
        table = pd.DataFrame({name: [*map(self.text, x)] for name, x in columns.items()})
        return table.assign(reward=(answer == np.sort(prompt)).mean(1))

    def demonstrations(
        self, n: int = 5000, *, lazy: float = 0.3, slips: float = 0.2, seed: int = 0
    ) -> dict[str, Any]:
        """The arguments of `ReplayMemory.from_arrays` for `n` answers by a careless writer.

        It copies the share `lazy` of the prompts unsorted, and the share `slips` of its digits
        are random.
        """
        lazy, slips = (
            check_argument("lazy", lazy, FRACTION),
            check_argument("slips", slips, FRACTION),
        )
        n, random = check_argument("n", n, COUNT), Random(seed)
        text = self.reset(n, random)
        prompt = text[:, : self.length].numpy()
        answer = np.where(random.uniform([n, 1]) < lazy, prompt, np.sort(prompt))
        slip = random.uniform(answer.shape) < slips
        answer = np.where(slip, random.integers(answer.shape, self.digits), answer)
        steps = []
        for digit in answer.T:
            after, reward, ended = self.step(text, tf.constant(digit), random)
            steps.append((text, digit, reward, after, ended))
            text = after
        names = "observation", "action", "reward", "next_observation", "terminated"
        columns = (np.concatenate(np.stack(x, axis=1)) for x in zip(*steps, strict=True))
        own = {"observation_space": self.observation_space, "action_space": self.action_space}
        return own | dict(zip(names, columns, strict=True))
