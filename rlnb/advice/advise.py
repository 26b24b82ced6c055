"""`advise`: checks its arguments, sets the search going on a copy of the agent, and reports."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from rlnb.advice.candidates import Wanted, candidates_for
from rlnb.advice.evidence import Evidence
from rlnb.advice.lanes import Lanes
from rlnb.advice.report import Advice
from rlnb.advice.rewind_point import rewind_point
from rlnb.advice.search import Search
from rlnb.advice.trials import (
    Trainer,
    episodes_for,
    holds_users_steps,
    quiet_settings,
    replay_files,
)
from rlnb.backend.checks import OPTIONAL_COUNT, Number, check_argument, flag
from rlnb.backend.interrupts import remembered_interrupt
from rlnb.backend.quiet import no_warnings
from rlnb.core.agent import Agent
from rlnb.envs.no_task import Data
from rlnb.records.runs import Objective
from rlnb.training.run import Run
from rlnb.views.progress import Monitor, choose_monitor

_WAITING = "Training the agent again as it is, to have something to compare with…"


def advise(
    agent: Agent,
    seconds: float = 60,
    *,
    settings: Wanted | None = None,
    steps: int | None = None,
    display: bool = True,
) -> Advice:
    """Try changes of one setting on copies of the agent, and measure which of them helps.

    The change that leads is confirmed on new seeds. The agent itself is left as it was. After an
    interrupt, the result has what was found so far.

    Args:
        seconds: About how long it may take.
        settings: The names of the settings to change, in place of all that affect learning. Or a
            dict of the values to try for each, in which None stands for the usual ones.
        steps: The length of each trial. By default, the agent's steps, or if none its budget.
        display: Whether to show progress.
    """
    seconds = check_argument("seconds", seconds, Number(above=True))
    steps = check_argument("steps", steps, OPTIONAL_COUNT)
    display = check_argument("display", display, flag)

    def monitor(status: Callable[[], str], draw: Callable[[], Figure]) -> Monitor:
        return choose_monitor(100, "%", status, draw, _WAITING) if display else Monitor()

    return search_for_advice(agent, seconds, settings, steps, monitor, threading.Event())


def _require_a_score(run: Run) -> None:
    objective = Objective.of(run.settings.maximize, run.settings.minimize)
    if objective.name == "reward" and isinstance((run.eval_task or run.task).tensor_env, Data):
        raise ValueError(
            "Trials are scored by playing them, and this agent has only data. Make it with an "
            "eval_env=, or with one of its figures as maximize= or minimize=. To judge an "
            "agent by the logs alone, use rlnb.estimate(agent, data)."
        )


def search_for_advice(
    agent: Agent,
    seconds: float,
    settings: Wanted | None,
    steps: int | None,
    make_monitor: Callable[[Callable[[], str], Callable[[], Figure]], Monitor],
    stopping: threading.Event,
    prefilled: bool = False,
) -> Advice:
    """`advise`, with a monitor of the percentage done. That is made from a status and a plot.

    Another thread may set `stopping`, which acts as an interrupt does. `prefilled` says that the
    steps in the agent's memory are the user's, which a fork cannot tell by itself.
    """
    started = time.perf_counter()
    run = Run.of(agent)
    _require_a_score(run)
    with contextlib.ExitStack() as afterwards:
        with run.lock:  # as the agent may be learning on another thread
            own_settings = run.settings
            steps = steps or run.steps or own_settings.budget
            evidence = Evidence(candidates_for(run, settings))
            if not evidence.candidates:
                raise ValueError(
                    "There is no change to try. Give values that differ from the agent's own, as "
                    "in settings={'gamma': [0.9, 0.999]}."
                )
            rewind_to = rewind_point(run)
            episodes = episodes_for(run, steps)
            copy = agent.fork(**quiet_settings(run))
        prefilled = prefilled or holds_users_steps(run)
        trainer = Trainer(Run.of(copy), steps, episodes, replay_files(run), prefilled)
        afterwards.callback(trainer.close)
        # Trials of bad settings would warn of what is no fault of the agent's.
        afterwards.enter_context(no_warnings())
        lanes = Lanes(trainer, seconds)
        afterwards.callback(lanes.close)

        def so_far(interrupted: bool = False) -> Advice:
            return Advice(copy, own_settings, evidence, trainer.steps, interrupted)

        def status() -> str:
            return f"{len(evidence.ranked(evidence.candidates))} changes tried"

        monitor = make_monitor(status, lambda: so_far().plot())
        try:
            with _progress(monitor, started, seconds, stopping) as tick:
                Search(evidence, trainer, lanes, started, seconds, tick).run(rewind_to)
        except KeyboardInterrupt:
            return so_far(interrupted=True)
        return so_far()


@contextlib.contextmanager
def _progress(
    monitor: Monitor, started: float, seconds: float, stopping: threading.Event
) -> Iterator[Callable[[], None]]:
    """Yields a function to call often. It shows the progress, and lets an interrupt through."""
    percent = 0

    def tick() -> None:
        nonlocal percent
        check_interrupt()
        if stopping.is_set():
            raise KeyboardInterrupt
        now = int(100 * (time.perf_counter() - started) / seconds)
        if now >= percent + 4:  # seldom, to leave the cores to the trials
            percent = now
            monitor.update(percent)

    with remembered_interrupt() as check_interrupt:
        try:
            yield tick
            percent = 100
        finally:
            monitor.close(percent)
