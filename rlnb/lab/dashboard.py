"""The dashboard: steers an agent or a population while it trains."""

import atexit
import functools
import itertools
import math
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from rlnb.backend.checks import Number, check_argument
from rlnb.core.agent import Agent
from rlnb.lab import subjects
from rlnb.lab.cells import after_each_cell, running_cell
from rlnb.lab.controls import Control, controls_for, when_changed
from rlnb.lab.page import on_idle_interrupt
from rlnb.lab.panel import Panel
from rlnb.lab.roster import Roster
from rlnb.lab.screen import Screen
from rlnb.lab.script import script
from rlnb.lab.status import error_html, status
from rlnb.lab.steering import Steering
from rlnb.lab.subjects import Subject
from rlnb.lab.trainer import Ended, Trainer
from rlnb.populations.population import Population
from rlnb.records.step import Step
from rlnb.training.inspecting import gridworld_of
from rlnb.views import markup

_STATUS_SECONDS = 0.5
_SPEED = Number(above=True, optional=True)
_UNSEEN = "Paused, as the page lost sight of this dashboard. Press Start to go on."
_REPLACED = "This is a new agent. The grey curves are those in this dashboard's `earlier` list."
_open: list["Dashboard"] = []


def dashboard(
    agent: Subject,
    *,
    speed: float | None = None,
    threaded: bool | None = None,
    panels: list[str] | None = None,
) -> "Dashboard":
    """Controls and live curves for an agent or a population. Make it a cell's last line to show it.

    `speed` limits the steps a second, to give you time to steer. With `threaded=False`, the default
    on Colab, the browser drives the training and no thread is used. `panels` names the curves.
    """
    if not isinstance(agent, Agent | Population):
        raise TypeError(
            f"dashboard takes an agent, such as rlnb.DQN('CartPole-v1'); got {agent!r}."
        )
    speed, (cell, execution) = check_argument("speed", speed, _SPEED), running_cell()
    threaded = "google.colab" not in sys.modules if threaded is None else threaded
    board = Dashboard(agent, speed, threaded, (cell, execution), panels)
    for other in list(_open):  # a cell that is run again replaces its dashboard
        rerun = cell is not None and other.cell[0] == cell and other.cell[1] != execution
        if rerun or agent in other.agents:
            board.take_over(other, rerun)
    _open.append(board)
    on_idle_interrupt(_pause_all)
    after_each_cell(_catch_up)
    return board


def _pause_all() -> None:
    for board in _open:
        board.ask_to_pause()


def _catch_up(*_: Any) -> None:
    for board in _open:
        board.catch_up()


@atexit.register
def _stop_training() -> None:
    """Python would abort if a thread were inside TensorFlow as it shuts down."""
    for board in _open:
        board.shut_down()


class Dashboard(Steering):
    """Each button is also a method. `agent` is the selected one of `agents`."""

    def __init__(
        self, agent: Subject, speed: float | None, threaded: bool, cell: Any, panels: Any = None
    ) -> None:
        super().__init__(threaded)
        self.agent: Subject = agent
        self.past: Any = None  # the copy that `rewind` made
        self.error: BaseException | None = None
        self.cell, self.resumes_when_seen, self._status_due = cell, False, 0.0
        self.roster, self._trainer = Roster(agent), Trainer(speed)
        self._screen = Screen(agent, panels, self._chart_used, self._map_used)
        self.controls = controls_for(agent.config, subjects.run_of(agent).kinds(), self._moved)
        self._panel = panel = Panel(
            agent, self._screen, self.controls, speed, threaded, self._on_seen
        )
        self.widget = panel.root
        jobs = {
            name: getattr(self, name)
            for name in ["step", "reset", "undo", "fork", "drop", "save", "branch"]
        }
        jobs |= {
            "start": self.start,
            "code": self._show_code,
            "step_there": self.step_there,
            "now": self._leave_past,
        }
        for name, job in jobs.items():
            panel.buttons[name].on_click(lambda _, job=job: self._queue(job))
        panel.buttons["pause"].on_click(lambda _: self.ask_to_pause())
        panel.speed.observe(lambda c: setattr(self._trainer, "speed", c["new"] or None), "value")
        when_changed(panel.chooser, lambda name: self._queue(lambda: self._choose(name)))
        when_changed(panel.breakpoint, lambda x: self._queue(lambda: self.pause_when(x or None)))
        panel.ticker.observe(self._tick, "value")
        panel.ticker.observe(lambda c: self._played(c["new"]), panel.playing)
        self._show()

    @property
    def agents(self) -> list[Any]:
        return self.roster.agents

    @property
    def earlier(self) -> list[Any]:
        """The last few that were reset, dropped or replaced."""
        return self.roster.earlier

    # ---- Training ----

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
                while self._running and self._train(until):
                    pass
            finally:
                self._halt()
            while self._tidy():
                pass

    def pause_when(self, condition: Any) -> None:
        """Set a breakpoint, as `learn` takes it, for all the agents. It is used once."""
        with self._my_turn():
            self._trainer.pause_when(condition, self.agents)
            self._show_status()

    def step(self) -> Step:
        """Pause, do one iteration of the selected agent, and show its numbers."""
        with self._my_turn():
            self.past = None
            return self._step(self.agent)

    def paint(self, row: int, column: int, letter: str) -> None:
        """Give one cell of the selected agent's gridworld another letter, such as "#"."""
        with self._my_turn():
            if (world := gridworld_of(subjects.run_of(self.agent))) is None:
                raise ValueError("Only a gridworld has cells to paint.")
            self._trainer.stop()
            self._screen.drop_clip()
            self.agent.set_env(world.with_cell(row, column, letter))
            self._screen.draw_values(self.agent)
            self.select(self.agent)

    # ---- The past ----

    def rewind(self, step: int, agent: Subject | None = None) -> Any:
        """Pause, and play the policy of that step. The copy of that moment is kept as `past`."""
        with self._my_turn():
            agent = self.agent if agent is None else agent
            if len({(isinstance(x, Agent), *x.config.kinds()) for x in (agent, self.agent)}) > 1:
                raise ValueError("That run is of another kind: give it a dashboard of its own.")
            self._halt()
            self._panel.say(markup.remark("Rewinding…"))
            self.past, caveat = subjects.rewound(agent, step)
            self._panel.say(caveat and markup.remark(caveat))
            self._past_of = self.roster.name(agent)
            self._show(new_policy=True)
            return self.past

    def step_there(self) -> Step:
        """Do the next iteration of `past`, and show its numbers."""
        with self._my_turn():
            return self._step(self._need_past())

    def branch(self, **settings: Any) -> Any:
        """Put `past` on the dashboard as a fork, with these settings changed, and select it."""
        with self._my_turn():
            return self._add(self._need_past(), settings, copied=False)

    # ---- Forks ----

    def fork(self, **settings: Any) -> Any:
        """Copy the selected agent, and select the copy. Both go on training."""
        with self._my_turn():
            return self._add(self.agent, settings, copied=True)

    def select(self, agent: Subject) -> None:
        """Make the controls and the buttons those of this one of `agents`."""
        if agent not in self.agents:
            raise ValueError("select takes one of this dashboard's agents.")
        with self._my_turn():
            self.agent, self.past = agent, None
            for control in self.controls.values():
                control.refusal = ""
            self._panel.clear("step", "error", "remark")
            self._show(new_policy=True)

    def reset(self) -> None:
        """Make the selected agent untrained, with its present settings. The old curves stay."""
        with self._my_turn():
            self._trainer.stop()
            self.roster.reset(self.agent)
            self.select(self.agent)

    def drop(self) -> None:
        """Stop training the selected agent, and take it off the dashboard."""
        with self._my_turn():
            self._trainer.stop()
            self.roster.drop(self.agent)
            self.select(self.agents[-1])

    def undo(self) -> None:
        """Take back the last reset or drop."""
        with self._my_turn():
            self._trainer.stop()
            self.select(self.roster.undo())

    # ---- Keeping and closing ----

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Save the selected agent: by default in this folder, under a name that is not taken."""
        with self._my_turn():
            agent, run, name = self.agent, subjects.run_of(self.agent), self.roster.name(self.agent)
            many = isinstance(agent, Population)
            words = [
                run.name,
                run.task.name,
                *["population"] * many,
                *name.split(),
                str(agent.steps),
            ]
            stem = re.sub(r"[^\w-]", "_", "-".join(x for x in words if x != "original"))
            names = (Path(f"{stem}{f'-{i}' if i > 1 else ''}.rlnb") for i in itertools.count(1))
            agent.save(path := Path(path or next(name for name in names if not name.exists())))
            opening = f"rlnb.load{'_population' * many}({str(path)!r})"
            self._panel.say(markup.remark(f"Saved {name}. To open it: {opening}"))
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
        was_training, task = old.running or old.resumes_when_seen, subjects.run_of(self.agent).task
        old.close()
        if self.agent in old.agents:
            self.roster, self.resumes_when_seen = old.roster, was_training
            self.agent = old.agent if rerun else self.agent
        else:  # the cell made a new agent
            trained = [agent for agent in old.agents if agent.steps] or old.earlier
            self.earlier.extend(x for x in trained if subjects.run_of(x).task.name == task.name)
            if self.earlier:
                self._panel.say(markup.remark(_REPLACED))
        self._show()

    def ask_to_pause(self) -> None:
        self._running = False
        self._queue(self._halt)

    def catch_up(self) -> None:
        """Show what a cell has done to the agents while the dashboard was paused."""
        if not self._running and self._shown != self._state():
            self._queue(functools.partial(self._show, new_policy=True))

    # ---- Behind the verbs ----

    def _begin(self) -> None:
        if self._closed:
            raise RuntimeError("This dashboard is closed: make another with rlnb.dashboard(agent).")
        for other in _open:  # one trainer at a time
            if other is not self and other.running:
                other.ask_to_pause()
        with self._turns.mine():
            if not self._running:
                self._running, self.resumes_when_seen, self.error = True, False, None
                self._panel.clear("step", "error", "remark")
                self._leave_past()

    def _train(self, until: float = math.inf) -> bool:
        try:
            more = self._trainer.advance(self.agents, until)
        except Ended as ended:
            self._halt()
            self.select(ended.subject)
            self._panel.say(markup.text(ended.reason))
            return False
        self._do_jobs()
        if time.perf_counter() > self._status_due:
            self._show_status()
        self._screen.refresh(self.roster, self.past or self.agent, bool(self._trainer.speed))
        return more

    def _halt(self) -> None:
        self._running = self.resumes_when_seen = False
        self._stale = self._stale or self._trainer.is_under_way
        self._trainer.stop()
        setattr(self._panel.ticker, self._panel.playing, False)
        self._show()

    def _step(self, agent: Subject) -> Step:
        self._halt()
        self._panel.say(markup.remark("Stepping. The first time, this has to compile."))
        record = subjects.step(agent, self._trainer.log)
        self._panel.say(record._repr_html_(), "step")
        self._show()
        return record

    def _add(self, agent: Subject, settings: dict[str, Any], copied: bool) -> Any:
        inherited = len(subjects.example(agent).history.change_rows)
        kinds = subjects.run_of(agent).kinds()
        if copied or any(kinds.get(name) == "shape" for name in settings):
            agent = agent.fork(**settings)
        else:  # a fork of the past would start new episodes in a Python environment
            agent.set(**settings)
        self.roster.add(agent, inherited)
        self.select(agent)
        return agent

    def _need_past(self) -> Subject:
        if self.past is None:
            raise ValueError("First go back to a moment: click a curve, or call rewind(step).")
        return self.past

    def _leave_past(self) -> None:
        past, self.past = self.past, None
        self._show(new_policy=past is not None)

    # ---- What the page tells of ----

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
            self._panel.say(markup.remark(_UNSEEN))

    def _resume(self) -> None:
        if self.resumes_when_seen:
            self.start()

    def _moved(self, control: Control, value: Any) -> None:
        self._do_at_once_if_idle(functools.partial(self._change, control, value))

    def _change(self, control: Control, value: Any) -> None:
        try:
            settings = {control.name: control.meaning(value)}
            if self.past:  # the past cannot be changed, but it can be branched from
                self.branch(**settings)
            else:
                self.agent.set(**settings)
        except (ValueError, TypeError) as error:
            self.error, control.refusal = error, f"Not set. {error}"
        else:
            control.refusal = ""
            self._panel.clear("error")
            if not self._running and not self._jobs:
                self._show()

    def _choose(self, name: str) -> None:
        self.select(next((a for a in self.agents if self.roster.name(a) == name), self.agent))

    def _chart_used(self, panels: Any = None, key: str = "", step: int = 0) -> None:
        if panels:
            self._queue(functools.partial(self._screen.choose, panels))
            self._queue(self._show)
        for agent in (x for x in (*self.agents, *self.earlier) if str(id(x)) == key):
            self._queue(functools.partial(self.rewind, min(step, agent.steps), agent))

    def _map_used(self, row: int, column: int, letter: str) -> None:
        self._queue(functools.partial(self.paint, row, column, letter))

    # ---- What is shown ----

    def _tidy(self) -> bool:
        if self._stale and not self._closed:
            self._stale = self._screen.tidy(self.roster, self.past or self.agent)
        return self._stale and not self._closed

    def _report(self, error: Exception, halted: bool) -> None:
        self.error = error
        self._panel.say(error_html(error, trace=halted), "error")
        self._show_status()

    def _state(self) -> Any:
        return [(x.steps, x.config, subjects.run_of(x).task) for x in self.agents]

    def _show(self, new_policy: bool = False) -> None:
        if new_policy:
            self._screen.drop_clip()
            self._stale = True
        self._shown, self._screen.cursor = self._state(), self.past.steps if self.past else None
        self._panel.show_choices(self.roster, self.agent)
        self._panel.show_past(self.past and f"{self._past_of} at step {self.past.steps:,}")
        self._screen.draw_curves(self.roster)
        self._show_status()

    def _show_status(self) -> None:
        agent, trainer, panel = self.agent, self._trainer, self._panel
        started = time.perf_counter()
        activity = trainer.activity(agent) if self._running else "paused"
        panel.show_state(status(agent, self.roster, activity, trainer.log.lines), self._running)
        self._status_due = started + max(_STATUS_SECONDS, 10 * (time.perf_counter() - started))
        if panel.is_saying("code"):
            panel.message.show(markup.equation(script(agent)))
        if not self._jobs:  # or a slider would jump back from under the hand
            panel.show_breakpoint(trainer.condition)
            config, steps = (shown := self.past or agent).config, shown.steps
            for control in self.controls.values():
                control.show(config, steps)

    def _show_code(self) -> None:
        self._panel.say(markup.equation(self.code()), "code")

    def _ipython_display_(self) -> None:
        self._screen.display(self.widget, self.roster, repr(self))

    def __repr__(self) -> str:
        return f"<Dashboard of {self.agent.title}>"
