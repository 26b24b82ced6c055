"""The dashboard's verbs, which steer an agent or a population while it trains.

Its widgets are in `panel.py` and `screen.py`, who trains when in `steering.py` and `trainer.py`,
its forks in `roster.py`, and what all open dashboards share in `registry.py`.
"""

import functools
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

from rlnb.backend.checks import Number, check_argument
from rlnb.core.agent import Agent
from rlnb.lab import file_names, registry, subjects
from rlnb.lab.controls import Control, controls_for, when_changed
from rlnb.lab.panel import Panel
from rlnb.lab.roster import Roster
from rlnb.lab.screen import Screen
from rlnb.lab.status import error_html, status
from rlnb.lab.steering import Job, Steering
from rlnb.lab.subjects import Subject
from rlnb.lab.trainer import Ended, PauseCondition, Trainer
from rlnb.populations.population import Population
from rlnb.records.step import Step
from rlnb.scripting import script
from rlnb.training.inspecting import gridworld_of
from rlnb.views import markup
from rlnb.views.cells import CellRun, running_cell

_STATUS_SECONDS = 0.5
_SPEED = Number(above=True, optional=True)
_UNSEEN = "Paused, as the page lost sight of this dashboard. Press Start to go on."
_REPLACED = "This is a new agent. The grey curves are those in this dashboard's `earlier` list."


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
    speed = check_argument("speed", speed, _SPEED)
    if threaded is None:
        threaded = "google.colab" not in sys.modules
    board = Dashboard(agent, speed, threaded, running_cell(), panels)
    for other in list(registry.boards):
        if isinstance(other, Dashboard):
            rerun = board.cell.repeats(other.cell)  # which replaces that cell's dashboard
            if rerun or agent in other.agents:
                board.take_over(other, rerun)
    registry.add(board)
    return board


class Dashboard(Steering):
    """Controls and live curves for some `agents`, of which `agent` is the selected one.

    Each button is also a method.
    """

    def __init__(
        self,
        agent: Subject,
        speed: float | None,
        threaded: bool,
        cell: CellRun,
        panels: list[str] | None = None,
    ) -> None:
        super().__init__(threaded)
        self.agent = agent
        self.past: Subject | None = None  # the copy that `rewind` made
        self.error: BaseException | None = None
        self.cell = cell  # that made this dashboard
        self.resumes_when_seen = False
        self.roster = Roster(agent)
        self._status_due = 0.0
        self._trainer = Trainer(speed)
        self._screen = Screen(agent, panels, self._chart_used, self._map_used)
        kinds = subjects.run_of(agent).kinds()
        self.controls = controls_for(subjects.config_of(agent), kinds, self._moved)
        self._panel = Panel(agent, self._screen, self.controls, speed, threaded, self._on_seen)
        self.widget = self._panel.root
        self._connect_widgets()
        self._show()

    @property
    def agents(self) -> list[Subject]:
        return self.roster.agents

    @property
    def earlier(self) -> list[Subject]:
        """The last few agents that were reset, dropped or replaced."""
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
            self._panel.set_ticking(True)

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

    def pause_when(self, condition: PauseCondition) -> None:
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
            world = gridworld_of(subjects.run_of(self.agent))
            if world is None:
                raise ValueError("Only a gridworld has cells to paint.")
            self._trainer.stop()
            self._screen.drop_clip()
            self.agent.set_env(world.with_cell(row, column, letter))
            self._screen.draw_values(self.agent)
            self.select(self.agent)

    def clear_memory(self) -> None:
        """Have the selected agent forget its stored steps. It keeps what it has learned."""
        with self._my_turn():
            if not isinstance(self.agent, Agent):
                raise ValueError("Clear a population's memories one by one: pop[i].clear_memory().")
            self.agent.clear_memory()
            self.select(self.agent)
            self._panel.say(markup.remark("The memory is empty, and training will fill it again."))

    # ---- The past ----

    def rewind(self, step: int, agent: Subject | None = None) -> Subject:
        """Pause, and play the policy of that step. The copy of that moment is kept as `past`."""
        with self._my_turn():
            agent = self.agent if agent is None else agent
            if not subjects.have_same_controls(agent, self.agent):
                raise ValueError("That run is of another kind: give it a dashboard of its own.")
            self._halt()
            self._panel.say(markup.remark("Rewinding…"))
            past, caveat = subjects.rewound(agent, step)
            self.past = past
            self._panel.say(markup.remark(caveat) if caveat else "")
            self._past_of = self.roster.name(agent)
            self._show(new_policy=True)
            return past

    def step_there(self) -> Step:
        """Do the next iteration of `past`, and show its numbers."""
        with self._my_turn():
            return self._step(self._need_past())

    def branch(self, **settings: Any) -> Subject:
        """Put `past` on the dashboard as a fork, with these settings changed, and select it."""
        with self._my_turn():
            return self._add(self._need_past(), settings, copied=False)

    # ---- Forks ----

    def fork(self, **settings: Any) -> Subject:
        """Copy the selected agent, and select the copy. Both go on training."""
        with self._my_turn():
            return self._add(self.agent, settings, copied=True)

    def select(self, agent: Subject) -> None:
        """Have the controls and the buttons act on this one of `agents`."""
        if agent not in self.agents:
            raise ValueError("select takes one of this dashboard's agents.")
        with self._my_turn():
            self.agent = agent
            self.past = None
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
            name = self.roster.name(self.agent)
            path = Path(path) if path else file_names.unused_path(self.agent, name)
            self.agent.save(path)
            opening = file_names.code_to_open(self.agent, path)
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
            self._closed = True
            self._running = False
        self._turns.join()
        with self._my_turn():
            self._trainer.stop()
            self._screen.drop_clip()
            self._panel.close()
        registry.remove(self)

    def shut_down(self) -> None:
        """End the training for good without touching the widgets, as Python exits."""
        self._closed = True
        self._turns.join()
        self._trainer.stop()

    def take_over(self, old: "Dashboard", rerun: bool) -> None:
        """Replace another dashboard, and lose none of the training that it holds."""
        was_training = old.running or old.resumes_when_seen
        old.close()
        if self.agent in old.agents:
            self.roster = old.roster
            self.resumes_when_seen = was_training
            if rerun:
                self.agent = old.agent
        else:  # the cell made a new agent
            task = subjects.run_of(self.agent).task
            trained = [agent for agent in old.agents if agent.steps] or old.earlier
            self.earlier.extend(x for x in trained if subjects.run_of(x).task.name == task.name)
            if self.earlier:
                self._panel.say(markup.remark(_REPLACED))
        self._show()

    def ask_to_pause(self) -> None:
        """Stop training soon, without waiting for the agents to be still."""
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
        registry.pause_others(self)
        with self._turns.mine():
            if not self._running:
                self._running = True
                self.resumes_when_seen = False
                self.error = None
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
        self._running = False
        self.resumes_when_seen = False
        self._stale = self._stale or self._trainer.is_under_way
        self._trainer.stop()
        self._panel.set_ticking(False)
        self._show()

    def _step(self, agent: Subject) -> Step:
        self._halt()
        self._panel.say(markup.remark("Stepping. The first time, this has to compile."))
        record = subjects.step(agent, self._trainer.log)
        self._panel.say(record._repr_html_(), "step")
        self._show()
        return record

    def _add(self, agent: Subject, settings: dict[str, Any], copied: bool) -> Subject:
        """Put an agent, or if `copied` a copy of it, beside the others with these settings."""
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
        was_in_the_past = self.past is not None
        self.past = None
        self._show(new_policy=was_in_the_past)

    # ---- What the user does on the page ----

    def _connect_widgets(self) -> None:
        """The agents may be busy when a widget is used, so most widgets only queue a job."""
        panel = self._panel
        jobs: dict[str, Job] = {
            "start": self.start,
            "step": self.step,
            "reset": self.reset,
            "undo": self.undo,
            "fork": self.fork,
            "drop": self.drop,
            "clear_memory": self.clear_memory,
            "save": self.save,
            "code": self._show_code,
            "step_there": self.step_there,
            "branch": self.branch,
            "now": self._leave_past,
        }
        for name, job in jobs.items():
            panel.on_click(name, functools.partial(self._queue, job))
        panel.on_click("pause", self.ask_to_pause)
        when_changed(panel.speed, self._limit_speed)
        when_changed(panel.chooser, lambda name: self._queue(lambda: self._choose(name)))
        when_changed(panel.breakpoint, lambda x: self._queue(lambda: self.pause_when(x or None)))
        panel.on_ticker(self._tick, self._played)

    def _limit_speed(self, speed: float) -> None:
        self._trainer.speed = speed or None  # 0 is the menu's "full speed"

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

    def _moved(self, control: Control, value: object) -> None:
        self._do_at_once_if_idle(functools.partial(self._change, control, value))

    def _change(self, control: Control, value: object) -> None:
        try:
            settings = {control.name: control.meaning(value)}
            if self.past:  # the past cannot be changed, but it can be branched from
                self.branch(**settings)
            else:
                self.agent.set(**settings)
        except (ValueError, TypeError) as error:
            self.error = error
            control.refusal = f"Not set. {error}"
        else:
            control.refusal = ""
            self._panel.clear("error")
            if not self._running and not self._jobs:
                self._show()

    def _choose(self, name: str) -> None:
        self.select(next((a for a in self.agents if self.roster.name(a) == name), self.agent))

    def _chart_used(self, panels: list[str] | None = None, key: str = "", step: int = 0) -> None:
        if panels:
            self._queue(functools.partial(self._screen.choose, panels))
            self._queue(self._show)
        for agent in *self.agents, *self.earlier:
            if subjects.key_of(agent) == key:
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

    def _state(self) -> list[tuple[object, ...]]:
        """What a cell can change of the agents, to tell whether the page is out of date."""
        return [(x.steps, x.config, subjects.run_of(x).task) for x in self.agents]

    def _show(self, new_policy: bool = False) -> None:
        if new_policy:
            self._screen.drop_clip()
            self._stale = True
        self._shown = self._state()
        self._panel.show_choices(self.roster, self.agent)
        if self.past is None:
            self._screen.cursor = None
            self._panel.show_past(None)
        else:
            self._screen.cursor = self.past.steps
            self._panel.show_past(f"{self._past_of} at step {self.past.steps:,}")
        self._screen.draw_curves(self.roster)
        self._show_status()

    def _show_status(self) -> None:
        started = time.perf_counter()
        activity = self._trainer.activity(self.agent) if self._running else "paused"
        sentences = status(self.agent, self.roster, activity, self._trainer.log.lines)
        self._panel.show_state(sentences, self._running)
        self._status_due = started + max(_STATUS_SECONDS, 10 * (time.perf_counter() - started))
        if self._panel.is_saying("code"):
            self._panel.message.show(markup.equation(script(self.agent)))
        if not self._jobs:  # or a slider would jump back from under the hand
            self._panel.show_breakpoint(self._trainer.condition)
            shown = self.past or self.agent
            config = subjects.config_of(shown)
            steps = shown.steps
            for control in self.controls.values():
                control.show(config, steps)

    def _show_code(self) -> None:
        self._panel.say(markup.equation(self.code()), "code")

    def _ipython_display_(self) -> None:
        self._screen.display(self.widget, self.roster, repr(self))

    def __repr__(self) -> str:
        return f"<Dashboard of {self.agent.title}>"
