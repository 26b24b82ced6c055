"""The scores that the trials have given so far, and what follows from them."""

import dataclasses
import math
from typing import TypeAlias

import numpy as np
import pandas as pd

from rlnb.advice.candidates import Candidate
from rlnb.maths.intervals import Estimate, mean_intervals, sign_flip_interval

FEWEST_TO_CONFIRM = 3  # seeds
_FEWEST_TO_FLIP = 6
_NEGLIGIBLE = 0.05  # of what the agent learns with no change

Arm: TypeAlias = Candidate | None  # None is the agent's settings as they are
Scores: TypeAlias = dict[int, float]  # by seed


def estimate(samples: list[float]) -> Estimate:
    """The mean, and Student's 95% interval, which is NaN for fewer than two samples."""
    if len(samples) < 2:
        return Estimate(samples[0] if samples else math.nan, math.nan, math.nan)
    mean, low, high, _ = mean_intervals(pd.DataFrame({"samples": samples})).iloc[0]
    return Estimate(float(mean), float(low), float(high))


def gain_estimate(gains: list[float]) -> Estimate:
    """A bad setting often ruins only some seeds, which Student's interval takes for mere noise."""
    if len(gains) < _FEWEST_TO_FLIP:
        return estimate(gains)
    return sign_flip_interval(np.array(gains))


@dataclasses.dataclass
class Stage:
    """Trials of new agents. Those with one seed start alike, and play the same episodes."""

    scores: dict[Arm, Scores] = dataclasses.field(default_factory=dict)

    def of(self, arm: Arm) -> Scores:
        return self.scores.setdefault(arm, {})

    def gains(self, candidate: Candidate) -> list[float]:
        """For each seed that both have had: its score, less the score with no change."""
        ours, unchanged = self.of(candidate), self.of(None)
        return [ours[seed] - unchanged[seed] for seed in ours if seed in unchanged]

    def gain(self, candidate: Candidate) -> float:
        gains = self.gains(candidate)
        return float(np.mean(gains)) if gains else math.nan


@dataclasses.dataclass
class Evidence:
    """A higher score is always the better here."""

    candidates: list[Candidate]
    search: Stage = dataclasses.field(default_factory=Stage)
    confirmation: Stage = dataclasses.field(default_factory=Stage)  # of the winner, on new seeds
    winner: Candidate | None = None
    starts: dict[int, Scores] = dataclasses.field(default_factory=dict)  # by the step gone on from
    start_error: str = ""  # that a trial met in going on from there
    untrained: float = math.nan  # the score before any learning
    present: float = math.nan  # that of the agent itself
    notes: dict[Arm, str] = dataclasses.field(default_factory=dict)  # of what went wrong
    dropped: set[Candidate] = dataclasses.field(default_factory=set)  # as failing, or too slow
    seconds: dict[Arm, float] = dataclasses.field(default_factory=dict)  # that a trial takes
    seconds_needed: float | None = None  # if there was too little time to come to an answer

    def scores(self, arm: Arm) -> list[float]:
        """From both stages, except that the winner's luck in the search is left out."""
        searched = {} if arm is not None and arm is self.winner else self.search.of(arm)
        return [*searched.values(), *self.confirmation.of(arm).values()]

    def score_the_diverged(self) -> None:
        """Such a trial has no score, and gets that of an untrained agent, or else the worst."""
        groups = [*self.search.scores.values(), *self.confirmation.scores.values()]
        groups += self.starts.values()
        known = [x for scores in groups for x in scores.values() if math.isfinite(x)]
        floor = self.untrained if math.isfinite(self.untrained) else min(known, default=math.nan)
        for scores in groups:
            scores.update({seed: floor for seed, x in scores.items() if not math.isfinite(x)})

    @property
    def negligible(self) -> float:
        """The largest gain that is not worth a change, however sure it is."""
        unchanged = self.scores(None)
        learned = np.mean(unchanged) - self.untrained if unchanged else math.nan
        return float(_NEGLIGIBLE * learned) if learned > 0 else 0.0

    def ranked(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that have been tried, by their gains in the search. A tie keeps their order."""
        tried = [x for x in candidates if self.search.gains(x) and x not in self.dropped]
        return sorted(tried, key=lambda x: -self.search.gain(x))

    def leader(self, candidates: list[Candidate]) -> Candidate | None:
        """The one with the highest gain, if that is worth having.

        Taking back a change of the user's is the simplest cure, so it wins if it is about as good.
        """
        promising = [x for x in self.ranked(candidates) if self.search.gain(x) > self.negligible]
        if not promising:
            return None
        about_as_good = 0.8 * self.search.gain(promising[0])
        close = [x for x in promising if self.search.gain(x) >= about_as_good]
        return next((x for x in close if x.takes_back), promising[0])

    @property
    def confirmed_gain(self) -> Estimate:
        return gain_estimate(self.confirmation.gains(self.winner) if self.winner else [])

    @property
    def is_settled(self) -> bool:
        """Whether changes have been tried, and any that led has had enough new seeds."""
        if self.winner is not None and self.winner not in self.dropped:
            return len(self.confirmation.gains(self.winner)) >= FEWEST_TO_CONFIRM
        return bool(self.dropped or self.ranked(self.candidates))

    @property
    def best(self) -> Candidate | None:
        """The winner, if on new seeds its gain is clear of the noise, and not negligible."""
        if self.winner is None or self.winner in self.dropped or not self.is_settled:
            return None
        gain = self.confirmed_gain
        return self.winner if gain.low > 0 and gain.value > self.negligible else None

    def best_start(self) -> int | None:
        """The step to go on from, or 0 to start again. None if that has not been measured.

        An earlier start throws training away, so it must do better by more than the seeds differ.
        """
        afresh = self.scores(self.best)
        tried = {step: list(scores.values()) for step, scores in self.starts.items() if scores}
        if not tried or not afresh:
            return None
        means = {step: float(np.mean(x)) for step, x in (tried | {0: afresh}).items()}
        learned = np.nan_to_num(max(means.values()) - self.untrained)
        margin = max(_NEGLIGIBLE * learned, float(np.std(afresh)))
        return max(step for step, mean in means.items() if mean >= max(means.values()) - margin)
