"""The dashboard's tab of advice: `advise` runs on a thread, and its changes can be tried."""

import concurrent.futures
import math
import threading
from typing import NamedTuple

from rlnb.advice.advise import search_for_advice
from rlnb.advice.report import Advice
from rlnb.advice.trials import holds_users_steps, prefill
from rlnb.core.agent import Agent
from rlnb.lab import subjects
from rlnb.lab.channel import Channel
from rlnb.parts.settings import Values
from rlnb.training import forking
from rlnb.training.run import Run
from rlnb.views.progress import Monitor

_WAIT_SECONDS = 0.1
_TRY_LONGER = "A change may need longer trials to show what it gains."


class _Progress(Monitor):
    def __init__(self) -> None:
        self.percent = 0

    def update(self, done: int) -> None:
        self.percent = min(done, 99)  # the last trials may run over


class Trial(NamedTuple):
    """An agent to try a change on, and the settings that it has yet to be given."""

    agent: subjects.Subject
    change: Values
    caveat: str = ""


class Adviser:
    """`advice` is the last that was found."""

    def __init__(self, channel: Channel) -> None:
        self.advice: Advice | None = None
        self._channel = channel
        self._origin: Agent | None = None
        self._search: concurrent.futures.Future[Advice] | None = None

    @property
    def is_busy(self) -> bool:
        return self._search is not None

    def ask(self, agent: Agent, name: str, seconds: float, steps: int | None) -> None:
        """Begin the search. `follow` must then be called until it is no longer busy."""
        self.close()
        self._origin = agent.fork()  # so that a change is tried on the agent as it was now
        self._prefilled = holds_users_steps(Run.of(agent))
        self._title = f"Advice for {name} at step {agent.steps:,}"
        self._progress = progress = _Progress()
        self._stopping = threading.Event()
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "rlnb adviser")
        arguments = self._origin, seconds, None, steps, lambda *_: progress, self._stopping
        self._search = self._thread.submit(search_for_advice, *arguments, self._prefilled)
        self._show_progress()

    def follow(self) -> None:
        """Wait for a moment, and show the progress or the result. It raises what the search did."""
        search = self._search
        if search is None:
            return
        concurrent.futures.wait([search], _WAIT_SECONDS)
        if not search.done():
            self._show_progress()
            return
        self._search = None
        self._thread.shutdown()
        self._channel.show("advice", None)
        self.advice = search.result()
        self._show_advice(self.advice)

    def ask_to_stop(self) -> None:
        """Have the search end soon, with what it has found so far."""
        if self.is_busy:
            self._stopping.set()

    def stop(self) -> None:
        self.ask_to_stop()
        while self.is_busy:
            self.follow()

    def close(self) -> None:
        """End any search without showing its result, and let go of the copy of the agent."""
        if self.is_busy:
            self.ask_to_stop()
            self._thread.shutdown()
            self._search = None
        if self._origin is not None:
            self._origin.close()
        self._origin = self.advice = None

    def trial(self, row: int) -> Trial:
        """For a row of the advice's table, from the step that the advice would start at."""
        if self.advice is None or self._origin is None:
            raise ValueError("First ask for advice: press Advise, or call advise().")
        if row not in range(len(self.advice.table)):
            raise ValueError(f"The advice has {len(self.advice.table)} rows; got row {row!r}.")
        setting, value = self.advice.table.iloc[row][["setting", "value"]]
        change = {setting: value}
        run = Run.of(self._origin)
        start = self._start(self.advice, setting)
        if start == 0:
            return Trial(self._untrained(run, change), {})
        if start == run.steps:
            return Trial(self._origin.fork(), change)
        past, caveat = subjects.rewound(self._origin, start)
        return Trial(past, change, caveat)

    def _untrained(self, origin: Run, change: Values) -> Agent:
        """A new agent, which starts with the user's steps in its memory, as the trials did."""
        new = forking.untrained(origin, origin.settings.replace(**change))
        if self._prefilled:
            prefill(new, origin)
        assert isinstance(new.agent, Agent)
        return new.agent

    def _start(self, advice: Advice, setting: str) -> int:
        """Without word from the advice, a new agent, as that is how the gain was measured."""
        assert self._origin is not None
        is_built_in = Run.of(self._origin).kinds()[setting] == "fixed"
        return 0 if is_built_in or advice.step is None else advice.step

    def _show_progress(self) -> None:
        progress = {"percent": self._progress.percent, "stopping": self._stopping.is_set()}
        self._channel.show("advice", {"title": self._title, "progress": progress})

    def _show_advice(self, advice: Advice) -> None:
        cells = advice.shown_rows()
        rows = [
            {
                "cells": [column[i] for column in cells.values()],
                "interval": [
                    _finite(advice.table[name].iloc[i]) for name in ("low", "gain", "high")
                ],
                "start": self._start(advice, advice.table["setting"].iloc[i]),
            }
            for i in range(len(cells.get("change", ())))
        ]
        content = {
            "title": self._title,
            "verdict": advice.verdict(),
            "plan": advice.plan() if advice.best else _TRY_LONGER,
            "columns": list(cells),
            "rows": rows,
            "secondsNeeded": None if advice.interrupted else advice.seconds_needed,
            "untried": len(advice.untried),
        }
        self._channel.show("advice", content)


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
