"""What `advise` returns: the best change, where to start from, and the evidence for both."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.advice.candidates import Candidate
from rlnb.advice.evidence import Evidence, estimate, gain_estimate
from rlnb.advice.next_step import next_line
from rlnb.core.agent import Agent
from rlnb.maths.intervals import Estimate
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.runs import Objective
from rlnb.training.run import Run
from rlnb.views import markup
from rlnb.views.gains import plot_gains

_ROWS_SHOWN = 10
_COLUMNS = ["setting", "value", "gain", "low", "high", "seeds", "stage", "note"]


class Advice:
    """The result of `advise`. It displays itself as a report.

    Attributes:
        best: The change that helps, as a dict of one setting. It is empty if none beat the noise.
        gain: What that change gains on new seeds: `.value`, `.low` and `.high`. Or None.
        action: "go on", "rewind" or "start again". None if there was no time to tell.
        step: The step to go on from: the agent's own, the one to rewind to, or 0.
        code: The line that does all that. It is empty if `action` is None.
        table: A row for each change that was tried, the best supported first.
        starts: The score after `steps` more steps, from each start that was tried.
        untried: The changes that it did not get to, each a dict like `best`.
        steps: The length of each trial.
        seconds_needed: If the time was too short for an answer, how much to give. Otherwise None.
        interrupted: Whether it was stopped early.
    """

    def __init__(
        self,
        agent: Agent,
        settings: CommonSettings,
        evidence: Evidence,
        steps: int,
        interrupted: bool,
    ) -> None:
        # `agent` is the copy that the trials start from, and `settings` are the original's.
        run, best = Run.of(agent), evidence.best
        self.best: dict[str, Any] = best.change if best else {}
        self.gain: Estimate | None = evidence.confirmed_gain if best else None
        self.steps = steps
        self.seconds_needed = evidence.seconds_needed and math.ceil(evidence.seconds_needed)
        self.interrupted = interrupted

        self._title = run.title if run.steps else f"{run.name} on {run.task.name}, untrained"
        self._objective = Objective.of(run.settings.maximize, run.settings.minimize)
        self._evidence = evidence
        self._settings = settings
        self._last_step = run.steps
        self._needs_new_agent = best is not None and run.kinds()[best.setting] == "fixed"

        self.step = evidence.best_start()
        if self._needs_new_agent or (best and self.step is None):  # as the confirmation did
            self.step = 0
        self.action = None if self.step is None else self._action(self.step)
        self.code = ""
        if self.step is not None:
            self.code = next_line(agent, settings, self.best, self.step, steps)

        self.table = self._table()
        self.starts = self._starts()
        tried = {*evidence.ranked(evidence.candidates), *evidence.dropped}
        self.untried = [x.change for x in evidence.candidates if x not in tried]

    def plot(self, ax: Axes | None = None) -> Figure:
        """The gain of each of the leading changes, with its 95% interval."""
        rows = self.table.dropna(subset="gain").head(2 * _ROWS_SHOWN)
        labels = [f"{x.setting}={x.value!r}" for x in rows.itertuples()]
        fall = "gain in" if self._objective.sign > 0 else "fall in"
        xlabel = f"{fall} {self._objective.name} after {self.steps:,} steps"
        return plot_gains(rows.assign(label=labels), bool(self.best), self._title, xlabel, ax)

    # ---- The tables ----

    def _table(self) -> pd.DataFrame:
        evidence = self._evidence
        # One lucky seed must not put a change above those that have gained over several.
        ranked = evidence.ranked(evidence.candidates)
        gains = {x: evidence.search.gains(x) for x in ranked}
        lasting = {x for x in ranked if len(gains[x]) > 1 and sum(gains[x]) > 0}
        ranked.sort(key=lambda x: (x is not evidence.winner, x not in lasting))
        dropped = [x for x in evidence.candidates if x in evidence.dropped]
        rows = [self._row(candidate) for candidate in ranked + dropped]
        table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
        return table.astype({"gain": float, "low": float, "high": float, "seeds": int})

    def _row(self, candidate: Candidate) -> tuple[object, ...]:
        evidence = self._evidence
        stage, gains = "confirmation", evidence.confirmation.gains(candidate)
        if not gains:
            stage, gains = "search", evidence.search.gains(candidate)
        note = evidence.notes.get(candidate, "")
        return candidate.setting, candidate.value, *gain_estimate(gains), len(gains), stage, note

    def _starts(self) -> pd.DataFrame:
        evidence, sign = self._evidence, self._objective.sign
        found = {step: list(scores.values()) for step, scores in evidence.starts.items()}
        found[0] = evidence.scores(evidence.best)
        rows = [
            (self._action(step), step, *estimate([sign * x for x in scores]), len(scores))
            for step, scores in sorted(found.items(), reverse=True)
            if scores
        ]
        return pd.DataFrame(rows, columns=["action", "step", "score", "low", "high", "seeds"])

    def _action(self, step: int) -> str:
        if step == 0:
            return "start again"
        return "go on" if step == self._last_step else "rewind"

    # ---- The report ----

    def verdict(self) -> str:
        """What to change and what that gained, or why nothing is advised."""
        evidence = self._evidence
        if evidence.best:
            name, value = evidence.best.setting, evidence.best.value
            was = getattr(self._settings, name)
            return f"Change {name} from {was!r} to {value!r}. {self._measured(evidence.best)}"
        if self.interrupted and not (evidence.winner and evidence.is_settled):
            return f"It was interrupted before it could confirm a change.{self._lead()}"
        if self.seconds_needed:
            cost = evidence.seconds[None]
            return (
                f"There was too little time, as a trial of {self.steps:,} steps takes about "
                f"{_number(cost)} s. Give it seconds={self.seconds_needed}, or shorter trials with "
                f"the argument steps.{self._lead()}"
            )
        verdict = "No change that was tried beat the noise."
        if evidence.winner is None or evidence.winner in evidence.dropped:
            return verdict
        if evidence.confirmed_gain.low > 0:
            verdict = "No change that was tried gains enough to matter."
        return f"{verdict} {_label(evidence.winner)} led. {self._measured(evidence.winner)}"

    def _lead(self) -> str:
        leader = self._evidence.winner or self._evidence.leader(self._evidence.candidates)
        return f" So far {_label(leader)} leads, which may be luck." if leader else ""

    def _measured(self, candidate: Candidate) -> str:
        trials, sign = self._evidence.confirmation, self._objective.sign
        seeds = trials.of(candidate).keys() & trials.of(None).keys()
        old, new = (
            sign * estimate([trials.of(arm)[seed] for seed in seeds]).value
            for arm in (None, candidate)
        )
        gain = self._evidence.confirmed_gain
        return (
            f"On {len(seeds)} new seeds, it took the {self._objective.name} after {self.steps:,} "
            f"steps from {_number(old)} to {_number(new)}, a gain of {_number(gain.value)} "
            f"(95% interval {_number(gain.low)} to {_number(gain.high)})."
        )

    def plan(self) -> str:
        """Where to start from, in words."""
        if self.step is None:
            return ""
        if self._needs_new_agent:
            return "Start again, as that setting is built into an agent."
        if not self._last_step:
            return "Make a new agent with it."
        if len(self.starts) < 2:
            return "Start again, as those trials did. Going on from here has not been measured."
        ways = {
            "go on": "Go on from here",
            "rewind": "Rewind to step {:,}",
            "start again": "Start again",
        }
        starts: list[Any] = list(self.starts.itertuples())
        scores = ", ".join(
            f"{_number(x.score)} from {f'step {x.step:,}' if x.step else 'a new start'}"
            for x in starts
        )
        way = ways[self._action(self.step)].format(self.step)
        now = _number(self._objective.sign * self._evidence.present)
        present = f" The agent scores {now} now." if now else ""
        return f"{way}.{present} Another {self.steps:,} steps gave {scores}."

    def _remarks(self) -> list[str]:
        remarks = []
        if None in self._evidence.notes:
            remarks.append("With no change, some trials diverged. Each counts as untrained.")
        if self._evidence.start_error:
            remarks.append(f"A trial that went on from this run met {self._evidence.start_error}")
        if len(self.table) > _ROWS_SHOWN:
            remarks.append(f"The table has {len(self.table) - _ROWS_SHOWN} more rows in .table.")
        if self.untried and len(self.table):
            remarks.append(
                f"It did not get to {len(self.untried)} other changes, which are in .untried. "
                "Give it more seconds, or name the settings to try."
            )
        return remarks

    def shown_rows(self) -> dict[str, list[str]]:
        """The first rows of `table` as text, by column."""
        rows: list[Any] = list(self.table.head(_ROWS_SHOWN).itertuples())
        columns = {
            "change": [f"{x.setting}={x.value!r}" for x in rows],
            "gain": [_number(x.gain) for x in rows],
            "95% interval": [
                f"{_number(x.low)} to {_number(x.high)}" if x.seeds > 1 else "" for x in rows
            ],
            "seeds": [
                f"{x.seeds} new" if x.stage == "confirmation" else str(x.seeds) for x in rows
            ],
            "note": [x.note for x in rows],
        }
        return {name: cells for name, cells in columns.items() if any(cells)}

    def __repr__(self) -> str:
        lines = [f"Advice for {self._title}", self.verdict(), self.plan()]
        if self.code:
            lines.append(f"\n    {self.code}")
        if len(self.table):
            lines.append("\n" + pd.DataFrame(self.shown_rows()).to_string(index=False))
        return "\n".join(filter(None, [*lines, *self._remarks()]))

    def _repr_html_(self) -> str:
        colour = f"color:{markup.GOOD}" if self.best else ""
        pieces = [markup.heading(f"Advice for {self._title}"), markup.text(self.verdict(), colour)]
        if self.code:
            pieces += [markup.text(self.plan()), markup.equation(self.code)]
        if len(self.table):
            pieces.append(markup.table(self.shown_rows(), _ROWS_SHOWN))
        return "".join([*pieces, *map(markup.remark, self._remarks())])


def _label(candidate: Candidate) -> str:
    return f"{candidate.setting}={candidate.value!r}"


def _number(value: float) -> str:
    """To three significant digits, but with no exponent for a large one."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}"
