"""The dashboard's verbs, which steer an agent or a population while it trains.

The page's buttons call them through `commands.py`, and `screen.py` keeps the page up to date. Who
trains when is in `steering.py` and `trainer.py`, the forks are in `roster.py`, and what all open
dashboards share is in `registry.py`.
"""

import functools
import math
import os
import time
from pathlib import Path
from typing import Any

from rlnb.advice.report import Advice
from rlnb.backend.checks import OPTIONAL_COUNT, Number, check_argument
from rlnb.core.agent import Agent
from rlnb.lab import file_names, registry, subjects
from rlnb.lab.adviser import Adviser
from rlnb.lab.channel import View
from rlnb.lab.controls import Controls
from rlnb.lab.episode_list import EpisodeList
from rlnb.lab.grid_map import BRUSHES
from rlnb.lab.roster import Roster
from rlnb.lab.screen import Screen
from rlnb.lab.status import error_html, status
from rlnb.lab.steering import Steering
from rlnb.lab.subjects import Subject
from rlnb.lab.toolbar import toolbar
from rlnb.lab.trainer import Ended, PauseCondition, Trainer
from rlnb.records.step import Step
from rlnb.scripting import script
from rlnb.training.episodes import Episodes
from rlnb.training.inspecting import gridworld_of
from rlnb.views import markup
from rlnb.views.cells import CellRun, close_widgets
from rlnb.views.curve_data import Mark
from rlnb.views.page import SeenBox

SPEED = Number(above=True, optional=True)
_STATUS_SECONDS = 0.5
_UNSEEN = "Paused, as the page lost sight of this dashboard. Press Start to go on."
_REPLACED = "This is a new agent. The grey curves are those in this dashboard's `earlier` list."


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
        self.error: BaseException | None = None
        self.cell = cell  # that made this dashboard
        self.resumes_when_seen = False
        self.screen = Screen(Roster(agent), panels)
        channel = self.screen.channel
        self.controls = Controls(channel, self.change)
        self.episode_list = EpisodeList(channel)
        self.widget = SeenBox([View(channel)], self._on_seen)
        self._adviser = Adviser(channel)
        self._trainer = Trainer(speed)
        self._status_due = 0.0
        self.screen.draw_map()
        self._show()

    @property
    def roster(self) -> Roster:
        return self.screen.roster

    @property
    def agent(self) -> Subject:
        return self.roster.selected

    @property
    def agents(self) -> list[Subject]:
        return self.roster.agents

    @property
    def earlier(self) -> list[Subject]:
        """The last few agents that were reset, dropped or replaced."""
        return self.roster.earlier

    @property
    def past(self) -> Subject | None:
        """The copy that `rewind` made, for as long as it is on the screen."""
        return self.roster.past

    # ---- Training ----

    @property
    def running(self) -> bool:
        return self._running

    def start(self) -> None:
        """Train in the background, until paused."""
        self._begin()
        self._wake()

    def pause(self) -> None:
        """Stop training, or asking for advice, and wait until the agents are still."""
        self._running = False
        with self._my_turn():
            self._adviser.stop()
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

    def limit_speed(self, speed: float | None) -> None:
        """Train each agent at no more than so many steps a second, or with None at full speed."""
        self._trainer.speed = check_argument("speed", speed, SPEED)
        self.queue(self._show_status)

    def pause_when(self, condition: PauseCondition) -> None:
        """Set a breakpoint, as `learn` takes it, for all the agents. It is used once."""
        with self._my_turn():
            self._trainer.pause_when(condition, self.agents)
            self._show_status()

    def step(self) -> Step:
        """Pause, do one iteration of the selected agent, and show its numbers."""
        with self._my_turn():
            self._leave_past()
            return self._step()

    # ---- Changes ----

    def change(self, name: str, value: object) -> None:
        """Give a setting a value, or text as it was typed. A refusal shows under the setting."""
        self._do_at_once_if_idle(functools.partial(self._change, name, value))

    def paint(self, row: int, column: int, letter: str) -> None:
        """Give a cell of the gridworld another letter, such as "#". In the past, that branches."""
        with self._my_turn():
            world = gridworld_of(subjects.run_of(self.roster.shown))
            if world is None:
                raise ValueError("Only a gridworld has cells to paint.")
            painted = world.with_cell(row, column, letter)
            self._trainer.stop()
            self.screen.clip.abandon()
            if self.past is not None:
                self.branch()
            change = len(subjects.change_rows(self.agent))
            self.agent.set_env(painted)
            words = f"{BRUSHES.get(letter, letter)} at row {row}, column {column}"
            self.roster.entries[self.agent].captions[change] = words
            self.select(self.agent)

    def clear_memory(self) -> None:
        """Have the selected agent forget its stored steps. It keeps what it has learned."""
        with self._my_turn():
            if not isinstance(self.agent, Agent):
                raise ValueError("Clear a population's memories one by one: pop[i].clear_memory().")
            self.agent.clear_memory()
            self.select(self.agent)
            self._remark("The memory is empty, and training will fill it again.")

    # ---- The past ----

    def rewind(self, step: int, agent: Subject | None = None) -> Subject:
        """Pause, and play the policy of that step. The copy of that moment is kept as `past`."""
        with self._my_turn():
            agent = self.agent if agent is None else agent
            if not subjects.have_same_controls(agent, self.agent):
                raise ValueError("That run is of another kind: give it a dashboard of its own.")
            self._halt()
            self._remark("Rewinding…")
            try:
                past, caveat = subjects.rewound(agent, step)
            finally:
                self._remark("")
            if agent in self.agents:
                self.roster.selected = agent
            self.roster.past = past
            self.roster.past_of = agent
            self._show_another()
            self._remark(caveat)
            return past

    def step_there(self) -> Step:
        """Do the next iteration of `past`, and show its numbers."""
        with self._my_turn():
            self._need_past()
            return self._step()

    def branch(self, **settings: Any) -> Subject:
        """Put `past` on the dashboard as a fork, with these settings changed, and select it."""
        with self._my_turn():
            return self._add(self._need_past(), self.roster.past_of, settings)

    # ---- Forks ----

    def fork(self, **settings: Any) -> Subject:
        """Copy the selected agent, and select the copy. Both go on training."""
        with self._my_turn():
            return self._add(self.agent, self.agent, settings)

    def select(self, agent: Subject) -> None:
        """Show this one of `agents` as it is now, and have the controls and buttons act on it."""
        if agent not in self.agents:
            raise ValueError("select takes one of this dashboard's agents.")
        with self._my_turn():
            self.roster.selected = agent
            self.roster.past = None
            self._show_another()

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

    # ---- What to try next ----

    def advise(self, seconds: float = 60, *, steps: int | None = None) -> Advice:
        """Pause, and do `rlnb.advise` for the agent on the screen."""
        with self._my_turn():
            self.ask_for_advice(seconds, steps)
            try:
                while self._adviser.is_busy:
                    self._adviser.follow()
            finally:
                self._adviser.stop()
                self._show_status()
            assert self._adviser.advice is not None
            return self._adviser.advice

    def ask_for_advice(self, seconds: float, steps: int | None) -> None:
        """As `advise`, but in the background."""
        seconds = check_argument("seconds", seconds, Number(above=True))
        steps = check_argument("steps", steps, OPTIONAL_COUNT)
        with self._my_turn():
            agent = self.roster.shown
            if not isinstance(agent, Agent):
                raise ValueError("Advice is for one agent: make a dashboard of population[0].")
            self.pause()
            self._advised = self.roster.owner
            self._adviser.ask(agent, self.roster.name(self._advised), seconds, steps)
            self.screen.say("")
            self.screen.open_tab("advice")
            self._show_status()

    def try_advice(self, row: int = 0) -> Subject:
        """Add a fork with the change in that row of the advice's table, and select it."""
        with self._my_turn():
            agent, change, caveat = self._adviser.trial(row)
            fork = self._add(agent, self._advised, change)
            self._remark(caveat or f"Press Start to train {self.roster.name(fork)}.")
            return fork

    def worst_episodes(self, episodes: int | None = None) -> Episodes:
        """Evaluate the agent on the screen, and list its episodes from the worst."""
        with self._my_turn():
            self.screen.open_tab("episodes")
            name = self.roster.name(self.roster.owner)
            return self.episode_list.play(subjects.example(self.roster.shown), name, episodes)

    # ---- Keeping and closing ----

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Save the agent on the screen: by default in this folder, under a name that is free."""
        with self._my_turn():
            agent = self.roster.shown
            name = self.roster.name(self.roster.owner)
            path = Path(path) if path else file_names.unused_path(agent, name)
            agent.save(path)
            opening = file_names.code_to_open(agent, path)
            self._remark(f"Saved {name} at step {agent.steps:,}. To open it: {opening}")
            return path

    def code(self) -> str:
        """The code that repeats the run on the screen, with every change made by hand."""
        with self._my_turn():
            return script(self.roster.shown)

    def close(self) -> None:
        """Stop training and remove the widgets. The agents stay as they are."""
        self._running = False
        with self._my_turn():  # a value that was just entered still counts
            self._closed = True
            self._running = False
        self.shut_down()
        with self._my_turn():
            self.screen.clip.abandon()
            close_widgets(self.widget)
            self.controls.close()
        registry.remove(self)

    # ---- For the registry, and for the dashboard that replaces this one ----

    def shut_down(self) -> None:
        """End the training for good without touching the widgets, as Python exits."""
        self._closed = True
        self._turns.join()
        self._adviser.close()
        self._trainer.stop()

    def take_over(self, old: "Dashboard", rerun: bool) -> None:
        """Replace another dashboard, and lose none of the training that it holds."""
        was_training = old.running or old.resumes_when_seen
        old.close()
        agent = self.agent
        if agent in old.agents:
            self.screen.roster = old.roster
            self.resumes_when_seen = was_training
            self.roster.past = None
            if not rerun:
                self.roster.selected = agent
            self.screen.draw_map()
        else:  # the cell made a new agent
            task = subjects.run_of(agent).task
            trained = [x for x in old.agents if x.steps] or old.earlier
            self.earlier.extend(x for x in trained if subjects.run_of(x).task.name == task.name)
            if self.earlier:
                self._remark(_REPLACED)
        self._show()

    def ask_to_pause(self) -> None:
        """Stop training, or asking for advice, without waiting for the agents to be still."""
        self._running = False
        self._adviser.ask_to_stop()
        self.queue(self._halt)

    def catch_up(self) -> None:
        """Show what a cell has done to the agents while the dashboard was paused."""
        if not self._running and self._shown != self._state():
            self.queue(functools.partial(self._show, new_policy=True))

    # ---- Behind the verbs ----

    def _begin(self) -> None:
        if self._closed:
            raise RuntimeError("This dashboard is closed: make another with rlnb.dashboard(agent).")
        registry.pause_others(self)
        with self._turns.mine():
            if not self._running:
                self._adviser.stop()
                self._running = True
                self.resumes_when_seen = False
                self.error = None
                self.screen.say("")
                self.screen.channel.show("step", None)
                self._leave_past()
                self._show()

    def _train(self, until: float = math.inf) -> bool:
        try:
            more = self._trainer.advance(self.agents, until)
        except Ended as ended:
            self.roster.entries[ended.subject].pauses.append(
                Mark(ended.subject.steps, ended.reason)
            )
            self._halt()
            self.select(ended.subject)
            self.screen.say(markup.text(f"{ended.reason} Step shows the next iteration."), "pause")
            return False
        self._do_jobs()
        if time.perf_counter() > self._status_due:
            self._show_status()
        self.screen.refresh(spare_time=bool(self._trainer.speed))
        return more

    def _halt(self) -> None:
        self._running = False
        self.resumes_when_seen = False
        has_trained = self._trainer.is_under_way
        self._trainer.stop()
        self._show(new_policy=has_trained)

    @property
    def _is_waiting(self) -> bool:
        return self._adviser.is_busy

    def _wait(self) -> None:
        self._adviser.follow()
        if not self._adviser.is_busy:
            self._show_status()

    def _step(self) -> Step:
        self._halt()
        self.screen.open_tab("step")
        self._remark("Stepping. The first time, this has to compile.")
        try:
            record = subjects.step(self.roster.shown, self._trainer.log)
        finally:
            self._remark("")
        self.screen.channel.show("step", record._repr_html_())
        self.screen.draw_map()
        self._show()
        return record

    def _change(self, name: str, value: object) -> None:
        dial = self.controls.dials[name]
        try:
            settings = {name: dial.meaning(value)}
            if self.past is not None:  # the past cannot be changed, but it can be branched from
                self.branch(**settings)
            else:
                self.agent.set(**settings)
        except (ValueError, TypeError) as error:
            self.error = error
            dial.refusal = f"Not set. {error}"
            return
        dial.refusal = ""
        self.screen.clear_error()
        self.screen.draw_map()  # as the exact values follow γ
        self._show()

    def _add(self, agent: Subject, parent: Subject, settings: dict[str, Any]) -> Subject:
        """Put an agent beside the others with these settings, or a copy if it is there already."""
        inherited = len(subjects.change_rows(agent))
        kinds = subjects.run_of(agent).kinds()
        if agent in self.agents or any(kinds.get(name) == "shape" for name in settings):
            agent = agent.fork(**settings)
        else:  # a fork of the past would start new episodes in a Python environment
            agent.set(**settings)
        self.roster.add(agent, parent, inherited)
        self.select(agent)
        return agent

    def _need_past(self) -> Subject:
        if self.past is None:
            raise ValueError("First go back to a moment: click a curve, or call rewind(step).")
        return self.past

    def _leave_past(self) -> None:
        if self.past is not None:
            self.select(self.agent)

    def _on_seen(self, seen: bool) -> None:
        self.queue(self._resume if seen else self._suspend)

    def _suspend(self) -> None:
        if self._running:
            self._halt()
            self.resumes_when_seen = True
            self._remark(_UNSEEN)

    def _resume(self) -> None:
        if self.resumes_when_seen:
            self.start()
        elif not self._running:
            self._stale = True  # the policy is first recorded when there is someone to watch it

    # ---- What is shown ----

    def _tidy(self) -> bool:
        if self._stale and not self._closed:
            self._stale = self.screen.tidy()
        return self._stale and not self._closed

    def _remark(self, sentence: str) -> None:
        self.screen.say(markup.text(sentence) if sentence else "")

    def _report(self, error: Exception, halted: bool) -> None:
        self.error = error
        self.screen.say(error_html(error, trace=halted), "error")
        self._show_status()

    def _state(self) -> list[tuple[object, ...]]:
        """What a cell can change of the agents, to tell whether the page is out of date."""
        agents = [*self.agents, self.roster.shown]
        return [
            (x.steps, x.config, subjects.run_of(x).task, len(subjects.change_rows(x)))
            for x in agents
        ]

    def _show_another(self) -> None:
        """Take away all that was of the agent, or the moment, that was on the screen before."""
        self.controls.forget_refusals()
        self.episode_list.forget()
        self.screen.say("")
        self.screen.channel.show("step", None)
        self.screen.clip.start_again()
        self.screen.draw_map()
        self._show(new_policy=True)

    def _show(self, new_policy: bool = False) -> None:
        if new_policy:
            self.screen.clip.abandon()
            self._stale = True
        self._shown = self._state()
        self.screen.draw_agents()
        self._show_status()

    def _show_status(self) -> None:
        started = time.perf_counter()
        channel = self.screen.channel
        activity = "trying changes for advice" if self._is_waiting else "paused"
        if self._running:
            activity = self._trainer.activity(self.agent)
        channel.show("status", status(self.roster, activity))
        channel.show("log", list(self._trainer.log.lines))
        self.screen.draw_open_tab()
        if not self._jobs:  # or a slider or a menu would jump back from under the hand
            doing = {
                "running": self._running,
                "advising": self._is_waiting,
                "ticks": not self._threaded,
            }
            channel.show("toolbar", toolbar(self.roster, self._trainer) | doing)
            self.controls.show(self.roster.shown)
        self._status_due = started + max(_STATUS_SECONDS, 10 * (time.perf_counter() - started))

    def _ipython_display_(self) -> None:
        self.screen.display(self.widget, repr(self))

    def __repr__(self) -> str:
        return f"<Dashboard of {self.agent.title}>"
