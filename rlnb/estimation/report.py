"""What `estimate` returns: the answer or the reason that there is none, and the evidence."""

import math
import textwrap
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from rlnb.estimation.methods import FITTED_Q, MARGINAL, UNKNOWN, Findings
from rlnb.maths.intervals import Estimate
from rlnb.views import markup
from rlnb.views.estimates import plot_estimates
from rlnb.views.figure import OwnAxes

_LOGGING = "the logging policy"
_WORTH_A_NOTE = 0.02  # the share of episodes that meet an untried action


class Circumstances(NamedTuple):
    """What was asked, for the report."""

    policy: str
    episodes: int  # that count
    horizon: int
    gamma: float
    discrete: bool
    notes: list[str]


class PolicyEstimate:
    """The result of `estimate`. It displays itself as a report.

    Attributes:
        value: The policy's expected return. It is NaN if the logs cannot answer.
        low: The lower end of its 95% interval, or −∞ if the logs cannot answer.
        high: The upper end, or ∞.
        logging: The logging policy's own return on the same episodes: `.value`, `.low`, `.high`.
        difference: The policy's return less the logging policy's, with its own interval.
        refusal: Why the logs cannot answer, as a sentence. None if they can.
        method: The estimator that gave the answer.
        table: A row for each estimator.
        episodes: How many episodes were counted.
        effective_episodes: How many episodes of the policy's own would tell as much.
        agreement: The share of the logged actions that the policy would take. For continuous
            actions, near ones count.
        untried: The chance that an episode of the policy's does what the logs never try.
        horizon: How many of an episode's steps were counted.
        notes: What the estimate assumes, as sentences.
    """

    def __init__(self, findings: Findings, asked: Circumstances) -> None:
        chosen = findings.methods[findings.chosen]
        self.refusal = chosen.refusal or None
        self.value, self.low, self.high = UNKNOWN if self.refusal else chosen.estimate
        self.difference = UNKNOWN if self.refusal else chosen.difference
        self.logging = findings.logging
        self.method = findings.chosen
        self.episodes, self.horizon = asked.episodes, asked.horizon
        self.effective_episodes = findings.effective_episodes
        self.agreement, self.untried = findings.agreement, chosen.support.untried

        self._asked, self._weights = asked, chosen.support.weights
        self.notes = [*asked.notes, *self._assumptions(findings)]
        # A model's error is mostly its bias, which no resampling shows, so it gets no interval.
        rows = {FITTED_Q: (chosen.model_value, math.nan, math.nan, math.nan)}
        for name, method in findings.methods.items():
            rows[name] = *method.estimate, method.support.effective_episodes
        columns = ["value", "low", "high", "effective_episodes"]
        self.table = pd.DataFrame([*rows.values()], pd.Index(rows, name="method"), columns)

    def plot(self, ax: OwnAxes = None) -> Figure:
        """Each estimator beside the logging policy, and how evenly the weights fall."""
        estimates = {
            name: Estimate(*row) for name, *row in self.table.iloc[:, :3].itertuples(name=None)
        }
        chosen = None if self.refusal else self.method
        return plot_estimates(self._title(), estimates, chosen, self.logging, self._weights, ax)

    def verdict(self) -> str:
        """The answer in words."""
        if self.refusal:
            return f"The logs cannot answer. {self.refusal}"
        if self.difference.low > 0:
            comparison = f"It beats {_LOGGING} by {_with_interval(self.difference)}."
        elif self.difference.high < 0:
            value, low, high = self.difference
            comparison = f"It falls short of {_LOGGING} by {_with_interval((-value, -high, -low))}."
        else:
            comparison = (
                f"The logs cannot tell it from {_LOGGING}: the difference is "
                f"{_with_interval(self.difference)}."
            )
        own = _with_interval((self.value, self.low, self.high))
        return f"The expected return is {own}. {comparison}"

    def _assumptions(self, findings: Findings) -> list[str]:
        if self.refusal:
            return []
        notes = []
        if findings.fitted:
            lack = "probabilities" if self._asked.discrete else "usable densities"
            notes.append(
                f"The logs have no {lack}, so the logging policy was fitted. That assumes that the "
                "observations hold all that swayed both the logged actions and their results. "
                "The logs cannot show whether they do."
            )
        if self.method == MARGINAL:
            notes.append(
                "Few episodes follow the policy all the way, so steps were weighted by how often "
                "it would reach their states. That assumes that what follows a step depends only "
                "on its observation and action."
            )
        if self.untried >= _WORTH_A_NOTE:
            notes.append(
                f"About {self.untried:.0%} of the policy's episodes would take an action that the "
                "logs never try there. The interval allows them any return that was ever logged."
            )
        return notes

    def _title(self) -> str:
        policy, episodes, horizon, gamma, *_ = self._asked
        length = "one step" if horizon == 1 else f"up to {horizon:,} steps"
        discount = f", γ = {gamma:g}" if gamma < 1 and horizon > 1 else ""
        return f"Estimate for {policy}, from {episodes:,} episodes of {length}{discount}"

    def _support(self) -> str:
        if math.isnan(self.agreement):
            return ""
        how = "take" if self._asked.discrete else "come near to"
        strays = f"The policy would {how} {self.agreement:.0%} of the logged actions."
        if self.refusal:
            return strays
        worth = f"{self.episodes:,} episodes tell as much as {self.effective_episodes:,.0f}"
        return f"{strays} The {worth} of its own."

    def _shown_rows(self) -> dict[str, list[str]]:
        logging = pd.DataFrame([(*self.logging, math.nan)], [_LOGGING], self.table.columns)
        rows: list[Any] = [*pd.concat([self.table, logging]).dropna(subset="value").itertuples()]
        answer = None if self.refusal else self.method
        return {
            "": [f"→ {x.Index}" if x.Index == answer else x.Index for x in rows],
            "return": [_number(x.value, x.high - x.low) for x in rows],
            "95% interval": [_interval(x.low, x.high) for x in rows],
            "effective episodes": [
                "" if math.isnan(x.effective_episodes) else f"{x.effective_episodes:,.0f}"
                for x in rows
            ],
        }

    def __repr__(self) -> str:
        table = pd.DataFrame(self._shown_rows()).to_string(index=False)
        above = [textwrap.fill(x, 100) for x in (self._title(), self.verdict())]
        below = [textwrap.fill(x, 100) for x in (self._support(), *self.notes) if x]
        return "\n".join([*above, "", table, "", *below]).rstrip()

    def _repr_html_(self) -> str:
        colour = ""
        if self.refusal or self.difference.high < 0:
            colour = f"color:{markup.BAD}"
        elif self.difference.low > 0:
            colour = f"color:{markup.GOOD}"
        pieces = [markup.heading(self._title()), markup.text(self.verdict(), colour)]
        pieces += [markup.table(self._shown_rows()), markup.text(self._support())]
        return "".join([*pieces, *map(markup.remark, self.notes)])


def _number(value: float, width: float) -> str:
    """To the digits that an interval of this width can bear: its own first two."""
    scale = width if 0 < width < math.inf else abs(value) / 10 or 1
    return f"{value + 0:,.{max(1 - math.floor(math.log10(scale)), 0)}f}"


def _interval(low: float, high: float) -> str:
    if math.isnan(low):
        return ""
    if math.isinf(low):
        return "cannot tell"
    return f"{_number(low, high - low)} to {_number(high, high - low)}"


def _with_interval(estimate: tuple[float, float, float]) -> str:
    value, low, high = estimate
    return f"{_number(value, high - low)} (95% interval {_interval(low, high)})"
