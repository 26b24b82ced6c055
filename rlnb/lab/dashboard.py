"""The dashboard: steers an agent while it trains.

The agent may be busy, and the kernel must not wait. So a widget queues a job, and whoever is
training does the jobs, in order, between two calls of the loop. If nobody is, a control acts at
once.
"""

import atexit
import contextlib
import functools
import itertools
import math
import os
import re
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rlnb.core.agent import Agent
from rlnb.lab.cells import running_cell
from rlnb.lab.controls import Control, controls_for, showing, when_changed
from rlnb.lab.page import on_idle_interrupt, still_picture
from rlnb.lab.panel import Panel
from rlnb.lab.screen import Screen
from rlnb.lab.script import script
from rlnb.lab.trainer import Trainer
from rlnb.lab.turns import Turns
from rlnb.records.step import Step
from rlnb.run import forking, stepping
from rlnb.run.run import Run
from rlnb.runtime.checks import Number, check_argument
from rlnb.views import markup
from rlnb.views.live import Series

_STATUS_SECONDS, _TICK_SECONDS = 0.5, 0.1
_SPEED = Number(above=True, optional=True)
_UNSEEN = "Paused, as the page lost sight of this dashboard. Press Start to go on."
_REPLACED = "This is a new agent. The grey curves are those in this dashboard's `earlier` list."
_open: list["Dashboard"] = []


def dashboard(
    agent: Agent, *, speed: float | None = None, threaded: bool | None = None
) -> "Dashboard":
    """Controls and live curves for an agent. Make it the last line of a cell to show it.

    `speed` limits the steps a second, to give you time to steer. With `threaded=False`, the default
    on Colab, the browser drives the training and no thread is used.
    """
    if not isinstance(agent, Agent):
        raise TypeError(
            f"dashboard takes an agent, such as rlnb.DQN('CartPole-v1'); got {agent!r}."
        )
    speed, (cell, execution) = check_argument("speed", speed, _SPEED), running_cell()
    threaded = "google.colab" not in sys.modules if threaded is None else threaded
    board = Dashboard(agent, speed, threaded, (cell, execution))
    for other in list(_open):  # a cell that is run again replaces its dashboard
        rerun = cell is not None and other.cell[0] == cell and other.cell[1] != execution
        if rerun or agent in other.agents:
            board.take_over(other, rerun)
    _open.append(board)
    on_idle_interrupt(_pause_all)
    return board


def _pause_all() -> None:
    for board in _open:
        board.ask_to_pause()


@atexit.register
def _stop_training() -> None:
    """Python would abort if a thread were inside TensorFlow as it shuts down."""
    for board in _open:
        board.shut_down()


class Dashboard:
    """Each button is also a method. `agent` is the selected one of `agents`."""

    def __init__(self, agent: Agent, speed: float | None, threaded: bool, cell: Any) -> None:
        self.agent, self.agents = agent, [agent]
        self.earlier: list[Agent] = []  # the last few that were reset, dropped or replaced
        self.error: BaseException | None = None
        self._threaded, self.cell, self.numbers = threaded, cell, {id(agent): 0}
        self._running = self._closed = self._stale = self._in_job = False
        self.resumes_when_seen = False
        self._jobs: deque[Callable[[], Any]] = deque()
        self._turns = Turns(self._work_a_moment, self._has_work)
        self._status_due = 0.0
        self._display: Any = None

        self._trainer, self._screen = Trainer(self.agents, speed), Screen(agent)
        self.controls = controls_for(agent.config, Run.of(agent).kinds(), self._control_moved)
        self._panel = panel = Panel(self._screen, self.controls, speed, threaded, self._on_seen)
        self.widget = panel.root
        jobs = {"step": self.step, "reset": self.reset, "fork": self.fork, "drop": self.drop}
        for name, job in (jobs | {"save": self.save, "code": self._show_code}).items():
            panel.buttons[name].on_click(lambda _, job=job: self._queue(job))
        panel.buttons["start"].on_click(lambda _: self.start())
        panel.buttons["pause"].on_click(lambda _: self.ask_to_pause())
        panel.speed.observe(lambda c: setattr(self._trainer, "speed", c["new"] or None), "value")
        when_changed(panel.chooser, lambda name: self._queue(functools.partial(self._choose, name)))
        panel.ticker.observe(self._tick, "value")
        panel.ticker.observe(lambda c: self._played(c["new"]), panel.playing)
        self._show()

    # ---- What the buttons do ----

    @property
    def running(self) -> bool:
        return self._running

    def start(self) -> None:
        """Train in the background, until paused."""
        self._begin()
        if self._threaded:
            self._wake()
        else:
            setattr(self._panel.ticker, self._panel.playing, True)

    def pause(self) -> None:
        """Stop training, and wait until the agents are still."""
        self._running = False
        with self._my_turn():
            self._halt()

    def run(self, steps: int) -> None:
        """Train for this many more steps in the cell that calls it, with no thread."""
        steps = check_argument("steps", steps, Number(whole=True))
        with self._my_turn():
            self._begin()
            try:
                until = self.agent.steps + steps
                while self._running and self._trainer.advance(until):
                    self._refresh()
            finally:
                self._halt()
            while self._tidy():
                pass
        if self._display is not None:  # so that the saved notebook has the latest picture
            self._display.update(self._bundle(), raw=True)

    def step(self) -> Step:
        """Pause, do one iteration of the selected agent, and show its numbers."""
        with self._my_turn():
            self._halt()
            self._say(markup.remark("Stepping. The first time, this has to compile."))
            record = stepping.step(Run.of(self.agent), self._trainer.log)
            self._say(record._repr_html_())
            self._show()
            return record

    def reset(self) -> None:
        """Make the selected agent untrained, with its present settings. The old curves stay."""
        with self._my_turn():
            self._trainer.stop()
            self._screen.drop_clip()
            self._retire(forking.reset(self.agent))

    def fork(self, **settings: Any) -> Agent:
        """Copy the selected agent, and select the copy. Both go on training."""
        with self._my_turn():
            fork = self.agent.fork(**settings)
            self.numbers[id(fork)] = 1 + max(self.numbers.values())
            self.agents.append(fork)
            self.select(fork)
            return fork

    def select(self, agent: Agent) -> None:
        """Make the controls and the buttons those of this one of `agents`."""
        if agent not in self.agents:
            raise ValueError("select takes one of this dashboard's agents.")
        with self._my_turn():
            self._screen.drop_clip()
            self.agent, self._stale = agent, True
            for control in self.controls.values():
                control.refusal = ""
            self._show()

    def drop(self) -> None:
        """Stop training the selected agent, and take it off the dashboard."""
        with self._my_turn():
            if len(self.agents) == 1:
                raise ValueError("The last agent cannot be dropped.")
            self._trainer.stop()
            self.agents.remove(dropped := self.agent)
            self.select(self.agents[-1])
            self._retire(dropped)

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Save the selected agent: by default in this folder, under a name that is not taken."""
        with self._my_turn():
            agent = self.agent
            stem = re.sub(
                r"[^\w-]", "_", f"{type(agent).__name__}-{Run.of(agent).task.name}-{agent.steps}"
            )
            names = (Path(f"{stem}{f'-{i}' if i > 1 else ''}.rlnb") for i in itertools.count(1))
            agent.save(path := Path(path or next(name for name in names if not name.exists())))
            self._say(markup.remark(f"Saved. To open it: rlnb.load({str(path)!r})"))
            return path

    def code(self) -> str:
        """The code that repeats the selected agent's run, with every change made by hand."""
        with self._my_turn():
            return script(self.agent)

    def close(self) -> None:
        """Stop training and remove the widgets. The agents stay as they are."""
        self._running = False
        with self._my_turn():  # a value that was just entered still counts
            self._closed, self._running = True, False
        self._turns.join()
        with self._my_turn():
            self._trainer.stop()
            self._screen.drop_clip()
            self._panel.close()
        _open[:] = [other for other in _open if other is not self]

    def shut_down(self) -> None:
        self._closed = True
        self._turns.join()
        self._trainer.stop()

    def take_over(self, old: "Dashboard", rerun: bool) -> None:
        """Replace another dashboard, and lose none of the training that it holds."""
        was_training = old.running or old.resumes_when_seen
        old.close()
        if self.agent in old.agents:
            self.agents[:], self.earlier, self.numbers = old.agents, old.earlier, old.numbers
            self.resumes_when_seen = was_training
            self.agent = old.agent if rerun else self.agent
        else:  # the cell made a new agent
            trained = [agent for agent in old.agents if agent.steps] or old.earlier
            self.earlier += [
                a for a in trained if Run.of(a).task.name == Run.of(self.agent).task.name
            ]
            if self.earlier:
                self._say(markup.remark(_REPLACED))
        self._show()

    # ---- Who does the work ----

    def _begin(self) -> None:
        if self._closed:
            raise RuntimeError("This dashboard is closed: make another with rlnb.dashboard(agent).")
        for other in _open:  # one trainer at a time
            if other is not self and other.running:
                other.ask_to_pause()
        if not self._running:
            self._running, self.resumes_when_seen, self.error = True, False, None
            self._say("")
            self._show_status()

    def _halt(self) -> None:
        self._running = self.resumes_when_seen = False
        self._stale = self._stale or self._trainer.is_under_way
        self._trainer.stop()
        setattr(self._panel.ticker, self._panel.playing, False)
        self._show()

    def ask_to_pause(self) -> None:
        self._running = False
        self._queue(self._halt)

    def _played(self, playing: bool) -> None:
        if playing:
            self.start()
        elif self._running:
            self.pause()

    def _on_seen(self, seen: bool) -> None:
        self._queue(self._resume if seen else self._suspend)

    def _suspend(self) -> None:
        if self._running:
            self._halt()
            self.resumes_when_seen = True
            self._say(markup.remark(_UNSEEN))

    def _resume(self) -> None:
        if self.resumes_when_seen:
            self.start()

    def _control_moved(self, control: Control, value: Any) -> None:
        self._jobs.append(functools.partial(self._change, control, value))
        if self._turns.thread is None:
            with self._my_turn():  # which does the jobs
                return
        self._wake()

    def _change(self, control: Control, value: Any) -> None:
        try:
            self.agent.set(**{control.name: control.meaning(value)})
        except (ValueError, TypeError) as error:
            self.error, control.refusal = error, f"Not set. {error}"
        else:
            control.refusal = ""
            if not self._running and not self._jobs:
                self._screen.draw_curves(self._runs())

    def _choose(self, name: str) -> None:
        self.select(next((a for a in self.agents if self._name(a) == name), self.agent))

    def _queue(self, job: Callable[[], Any]) -> None:
        self._jobs.append(job)
        self._wake()

    def _wake(self) -> None:
        if self._threaded:
            self._turns.wake()
            return
        with self._turns.mine():
            self._do_jobs()
            while not self._running and self._tidy():
                pass

    def _has_work(self) -> bool:
        return not self._closed and bool(self._running or self._jobs or self._stale)

    def _tick(self, _: Any) -> None:
        deadline = time.perf_counter() + _TICK_SECONDS
        with self._turns.mine():
            while self._running and time.perf_counter() < deadline:
                self._work_a_moment()

    def _work_a_moment(self) -> None:
        self._do_jobs()
        with self._showing_errors(halt=True):
            if self._running:
                self._trainer.advance()
                self._do_jobs()
                self._refresh()
            else:
                self._tidy()

    def _do_jobs(self) -> None:
        if self._in_job or self._closed or not self._jobs:  # a job must end before the next begins
            return
        self._in_job = True
        try:
            while self._jobs:
                with self._showing_errors(halt=False):
                    self._jobs.popleft()()
        finally:
            self._in_job = False
        self._show_status()

    @contextlib.contextmanager
    def _my_turn(self) -> Iterator[None]:
        """Hold the agents still, with whatever was asked before already done."""
        with self._turns.mine():
            self._do_jobs()
            yield
        self._wake()

    @contextlib.contextmanager
    def _showing_errors(self, halt: bool) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._halt()
            raise
        except Exception as error:
            self.error = error
            if halt:
                self._halt()
                self._stale = False
            self._say(_error_html(error, trace=halt))
            self._show_status()

    # ---- What is shown ----

    def _name(self, agent: Agent) -> str:
        return f"fork {number}" if (number := self.numbers[id(agent)]) else "original"

    def _runs(self) -> list[Series]:
        live = [
            Series(self._name(a), f"C{self.numbers[id(a)]}", a.history, a.steps)
            for a in self.agents
        ]
        return live + [
            Series("_" * bool(i) + "earlier", "0.75", a.history, a.steps)
            for i, a in enumerate(self.earlier)
        ]

    def _retire(self, agent: Agent) -> None:
        self.earlier[:] = [*self.earlier, agent][-3:]
        self._stale = True
        self._show()

    def _refresh(self) -> None:
        if time.perf_counter() > self._status_due:
            self._show_status()
        self._screen.refresh(self._runs(), self.agent, spare_time=bool(self._trainer.speed))

    def _tidy(self) -> bool:
        """After a pause, bring the slower pictures up to date by a slice. True if not done."""
        if self._stale and not self._closed:
            if not self._screen.is_recording:
                self._screen.draw_values(self.agent)
            self._stale = self._screen.record(self.agent)
        return self._stale and not self._closed

    def _show(self) -> None:
        chooser = self._panel.chooser
        with showing():
            chooser.options = [self._name(agent) for agent in self.agents]
            chooser.value = self._name(self.agent)
        for widget in chooser, self._panel.buttons["drop"]:
            widget.layout.display = None if len(self.agents) > 1 else "none"
        self._screen.draw_curves(self._runs())
        self._show_status()

    def _show_status(self) -> None:
        agent, rate, now = self.agent, self._trainer.steps_per_second(), time.perf_counter()
        self._status_due = now + _STATUS_SECONDS
        state = "paused" if not self._running else f"{rate:,.0f} steps/s" if rate else "compiling…"
        reward = agent.history.recent_reward()
        parts = [agent.title, *[f"reward {reward:.4g}"] * (not math.isnan(reward))]
        line = " · ".join([*parts, f"{agent.loop} loop on {agent.device}", state])
        lines = "\n".join(self._trainer.log.lines)
        log = lines and markup.text(lines, "font-size:80%;line-height:1.3", "pre")
        self._panel.status.value = markup.text(line, "font-variant-numeric:tabular-nums") + log
        self._panel.buttons["start"].disabled = self._running
        self._panel.buttons["pause"].disabled = not self._running
        if not self._jobs:  # or a slider would jump back from under the hand
            config, steps = agent.config, agent.steps
            for control in self.controls.values():
                control.show(config, steps)

    def _show_code(self) -> None:
        self._say(markup.equation(self.code()))

    def _say(self, html: str) -> None:
        self._panel.message.value = html

    def _bundle(self) -> dict[str, Any]:
        return markup.widget_bundle(
            self.widget, still_picture(self._screen.curves.value), repr(self)
        )

    def _ipython_display_(self) -> None:
        from IPython.display import display

        self._display = display(self._bundle(), raw=True, display_id=True)

    def __repr__(self) -> str:
        return f"<Dashboard of {self.agent.title}>"


def _error_html(error: Exception, trace: bool) -> str:
    summary = "".join(traceback.format_exception_only(error))
    shown = markup.text(summary, f"color:{markup.BAD};white-space:pre-wrap;line-height:1.4")
    details = markup.text("".join(traceback.format_exception(error)), "line-height:1.3", "pre")
    return shown + f"<details><summary>Traceback</summary>{details}</details>" * trace
