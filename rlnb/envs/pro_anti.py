"""Orient toward a light, or away from it, by a rule that changes (Duan, Erlich and Brody 2015)."""

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.checks import COUNT, FRACTION, OPTIONAL_COUNT, check_argument, flag, one_of
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random

PHASES = "interval", "rule cue", "delay", "target", "go"
INTERVAL, CUE, DELAY, TARGET, GO = range(5)
RULES, SIDES = ("pro", "anti"), ("left", "right")
WAIT = 2
_SCHEDULES = one_of("blocks", "target", "pro", "anti", "interleaved", "pairs")
_RECENT = 10  # the trials from which a side bias is judged


class ProAnti(TensorEnv):
    """Wait through four steps of a trial. Then go toward the target (Pro) or away from it (Anti).

    It observes five numbers: the Pro cue, the Anti cue, a target on the left, one on the right,
    and the start of a session, which is an episode.

    Args:
        schedule: "blocks" of each rule in turn; "pro" or "anti" alone; "interleaved" at random;
            "target", which is Pro with no cue; or "pairs", two blocks in each episode.
        block_length: A block lasts this many trials, plus round(N(0, 1)).
        trials: In an episode. None means 30, or for pairs two blocks' worth.
        pro_first: For pairs, the share that switch from Pro to Anti and not from Anti to Pro.
        correct_bias: Make the side that the agent has lately avoided the correct one more often.
    """

    observation_space = spaces.Box(0, 1, (5,))
    observation_names = "pro_cue", "anti_cue", "left_target", "right_target", "session_start"
    action_space = spaces.Discrete(3)
    action_names = *SIDES, "wait"
    render_fps = 3

    def __init__(
        self,
        schedule: str = "blocks",
        *,
        block_length: int = 30,
        trials: int | None = None,
        pro_first: float = 0.5,
        correct_bias: bool = False,
    ) -> None:
        self.schedule = check_argument("schedule", schedule, _SCHEDULES)
        self.block_length = check_argument("block_length", block_length, COUNT)
        usual = 2 * self.block_length if self.schedule == "pairs" else 30
        self.trials = check_argument("trials", trials, OPTIONAL_COUNT) or usual
        self.pro_first = check_argument("pro_first", pro_first, FRACTION)
        self.correct_bias = check_argument("correct_bias", correct_bias, flag)
        if self.pro_first != 0.5 and self.schedule != "pairs":
            raise ValueError("pro_first applies only to schedule='pairs'.")
        self.max_episode_steps = 5 * self.trials
        self._preset = "rlnb/ProAnti-v0"

    def reset(self, n: int, random: Random) -> Nest:
        # The schedule is joined at a random point, as if it had been running for long.
        state = {
            "rule": random.integers([n], 2),
            "left_in_block": 1 + random.integers([n], self._block(n, random)),
            "went_right": tf.fill([n, _RECENT], 0.5),
        }
        return self.next_episode(state, random)

    def next_episode(self, state: Nest, random: Random) -> Nest:
        """Blocks run on. Were they to start again, most episodes would hold no switch."""
        n, zero = state["rule"].shape[0], tf.zeros_like(state["rule"])
        if self.schedule == "pairs":
            anti = tf.cast(random.uniform([n]) >= self.pro_first, tf.int64)
            state = state | {"rule": anti, "left_in_block": self._block(n, random)}
        elif self.schedule in ("target", *RULES):
            state = state | {"rule": zero + int(self.schedule == "anti")}
        return state | {
            "time": zero,
            "side": self._side(state, random),
            "correct_action": zero + WAIT,
            "tried": tf.zeros([n, 2]),  # trials and hits, for each rule
            "hits": tf.zeros([n, 2]),
        }

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        go, rule = state["time"] % 5 == GO, state["rule"]
        correct_action = tf.where(go, (state["side"] + rule) % 2, WAIT)
        hit = action == correct_action
        reward = tf.where(hit, tf.cast(go, tf.float32), -1.0)

        counted = tf.one_hot(rule, 2) * tf.cast(go, tf.float32)[:, None]
        new = state | self._next_rule(state, go, random)
        if self.correct_bias:
            choice = tf.where(action == WAIT, 0.5, tf.cast(action, tf.float32))
            recent = tf.concat([state["went_right"][:, 1:], choice[:, None]], axis=1)
            new["went_right"] = tf.where(go[:, None], recent, state["went_right"])
        new |= {
            "time": state["time"] + 1,
            "side": tf.where(go, self._side(new, random), state["side"]),
            "correct_action": correct_action,
            "tried": state["tried"] + counted,
            "hits": state["hits"] + counted * tf.cast(hit, tf.float32)[:, None],
        }
        return new, reward, new["time"] == 5 * self.trials

    def observe(self, state: Nest) -> Tensor:
        phase, rule, side = state["time"] % 5, state["rule"], state["side"]
        cue, target = (phase == CUE) & (self.schedule != "target"), phase == TARGET
        lights = [cue & (rule == 0), cue & (rule == 1), target & (side == 0), target & (side == 1)]
        return tf.cast(tf.stack([*lights, state["time"] == 0], axis=1), tf.float32)

    def info(self, state: Nest) -> dict[str, Tensor]:
        """What would have been correct on the step just taken."""
        return {"correct_action": state["correct_action"]}

    def measures(self, state: Nest) -> dict[str, float]:
        """The share of trials that ended on the correct side: in all, and by rule."""
        hits, tried = state["hits"].tolist(), state["tried"].tolist()
        shares = zip(("", "_pro", "_anti"), (sum(hits), *hits), (sum(tried), *tried), strict=True)
        return {f"accuracy{which}": h / t for which, h, t in shares if t}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        ending = "You finished the session." if terminated else "Time ran out."
        hits, tried = state["hits"].sum(), state["tried"].sum()
        return None, f"{ending} You chose the correct side in {hits:.0f} of {tried:.0f} trials."

    def _block(self, n: int, random: Random) -> Tensor:
        return tf.maximum(self.block_length + tf.cast(tf.round(random.normal([n])), tf.int64), 1)

    def _next_rule(self, state: Nest, go: Tensor, random: Random) -> Nest:
        n, rule = go.shape[0], state["rule"]
        if self.schedule == "interleaved":
            return {"rule": tf.where(go, random.integers([n], 2), rule)}
        if self.schedule not in ("blocks", "pairs"):
            return {}
        left = state["left_in_block"] - tf.cast(go, tf.int64)
        length = self._block(n, random) if self.schedule == "blocks" else left + self.trials
        return {
            "rule": tf.where(left == 0, 1 - rule, rule),
            "left_in_block": tf.where(left == 0, length, left),
        }

    def _side(self, state: Nest, random: Random) -> Tensor:
        """Where the target is. Left is correct as often as the agent has lately gone right."""
        chance = tf.reduce_mean(state["went_right"], 1) if self.correct_bias else 0.5
        correct = tf.cast(random.uniform(state["rule"].shape) >= chance, tf.int64)
        return (correct + state["rule"]) % 2

    def render(self, state: Nest) -> np.ndarray:
        trial, phase = divmod(int(state["time"]), 5)
        image = Image.new("RGB", (360, 200), "#f7f3ea")
        draw = ImageDraw.Draw(image)
        title = f"trial {trial + 1}: {PHASES[phase]}" if trial < self.trials else "session over"
        draw.text((180, 24), title, "black", anchor="mm", font_size=18)
        for side, x in enumerate((60, 300)):
            lit = phase == TARGET and side == state["side"]
            draw.ellipse((x - 30, 80, x + 30, 140), "#ffc400" if lit else "#ccc", "#555", 2)
        if phase == CUE and self.schedule != "target":
            rule = int(state["rule"])
            draw.text(
                (180, 110),
                RULES[rule].title(),
                ("#2ca02c", "#ff7f0e")[rule],
                anchor="mm",
                font_size=44,
            )
        return np.asarray(image)
