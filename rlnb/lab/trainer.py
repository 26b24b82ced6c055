"""Trains an agent and its forks a moment at a time, so that something else can steer."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Generator

from rlnb.lab import subjects
from rlnb.lab.subjects import Subject
from rlnb.populations.population import Population
from rlnb.training.breakpoints import Breakpoint, Condition
from rlnb.views.progress import Monitor

PauseCondition = str | Condition | None  # a built-in breakpoint's name, the user's own, or none
_LINES_KEPT = 100
_PACED_SECONDS = 0.05  # of training in one call, under a speed limit


class Log(Monitor):
    """Keeps `print_every`'s lines, which from a thread would land in some other cell."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)

    def print(self, line: str) -> None:
        self.lines.append(line)


class Ended(Exception):
    """An agent's or a population's training has stopped by itself, as at a breakpoint."""

    def __init__(self, subject: Subject, reason: str) -> None:
        self.subject = subject
        self.reason = reason


class Trainer:
    """Trains some agents in turn, each at no more than `speed` steps a second.

    Only one thread at a time may use it.
    """

    def __init__(self, speed: float | None) -> None:
        self.speed = speed
        self.log = Log()
        self.condition: PauseCondition = None
        self._calls: dict[Subject, Generator[None, int | None, None]] = {}
        self._breakpoints: dict[Subject, Breakpoint] = {}
        self._due = 0.0
        self._marks: dict[Subject, deque[tuple[float, int]]] = {}  # times, and the steps by then

    def pause_when(self, condition: PauseCondition, agents: list[Subject]) -> None:
        if condition is not None and isinstance(agents[0], Population):
            raise ValueError("A breakpoint is for one agent: make a dashboard of population[0].")
        if condition is None:
            self._breakpoints = {}
        else:
            self._breakpoints = {x: Breakpoint(subjects.run_of(x), condition) for x in agents}
        self.condition = condition

    def advance(self, agents: list[Subject], until: float = math.inf) -> bool:
        """Train the agent furthest behind for a moment. False if all have got to `until`."""
        agent = min(agents, key=lambda agent: agent.steps)
        before = agent.steps
        if before >= until:
            return False
        wait = self._due - time.perf_counter()
        if self.speed and wait > 0:
            time.sleep(min(wait, _PACED_SECONDS))
            return True
        started = time.perf_counter()
        seconds = _PACED_SECONDS * (4 if isinstance(agent, Population) else 1)
        most = min(until - before, self.speed * seconds if self.speed else 2**60)
        try:
            if agent not in self._calls:
                self._calls[agent] = subjects.calls(agent, self.log, lambda: self._watch(agent))
                next(self._calls[agent])
            self._calls[agent].send(math.ceil(most))
            if threading.current_thread() is threading.main_thread():  # so cells may run next
                subjects.run_of(agent).hand_over_task()
        except StopIteration:
            raise self._why_it_ended(agent) from None
        finally:
            if any(x.reason for x in self._breakpoints.values()):  # it is used once
                self.pause_when(None, agents)
        if self.speed:  # time lost to drawing is made up, but not that lost to a pause
            taken = agent.steps - before
            taking_turns = sum(x.steps <= agent.steps + taken for x in agents)  # the rest wait
            self._due = max(self._due, started - 0.3) + taken / self.speed / taking_turns
        marks = self._marks.setdefault(agent, deque())
        marks.append((time.perf_counter(), agent.steps))
        while len(marks) > 2 and marks[0][0] < started - 2:
            marks.popleft()
        return True

    def _watch(self, agent: Subject) -> Breakpoint | None:
        if self.condition is not None and agent not in self._breakpoints:
            self._breakpoints[agent] = Breakpoint(subjects.run_of(agent), self.condition)
        return self._breakpoints.get(agent)

    def _why_it_ended(self, agent: Subject) -> BaseException:
        run = subjects.run_of(agent)
        if run.closed:
            return RuntimeError("The agent has been closed.")
        if isinstance(agent, Population) and len(agent.errors) == len(agent):
            return agent.errors[0]
        if run.paused_by:
            return Ended(agent, run.paused_by)
        return Ended(agent, "Paused, as an evaluation has reached stop_at or stop_accuracy.")

    @property
    def is_under_way(self) -> bool:
        return bool(self._calls)

    def stop(self) -> None:
        """End the agents' `learn`, so that they can be trained in other ways."""
        calls = self._calls
        self._calls = {}
        self._due = 0.0
        self._marks = {}
        with contextlib.ExitStack() as stack:
            for call in calls.values():
                stack.callback(call.close)

    def activity(self, agent: Subject) -> str:
        """An agent's speed in words, or what it is waiting for, while the trainer is at work."""
        marks = self._marks.get(agent, deque())
        if len(marks) > 1 and marks[-1][0] > time.perf_counter() - 5:
            start, first_step = marks[0]
            end, last_step = marks[-1]
            return f"{(last_step - first_step) / (end - start):,.0f} steps/s"
        catching_up = any(len(x) > 1 and x[-1][1] < agent.steps for x in self._marks.values())
        return "waiting for the others" if catching_up else "compiling…"
