"""Trains an agent and its forks a moment at a time, so that something else can steer."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Generator

from rlnb.core.agent import Agent
from rlnb.run import training
from rlnb.run.run import Run
from rlnb.views.progress import Monitor

_PACED_SECONDS = 0.05  # of training in one call, under a speed limit


class Log(Monitor):
    """Keeps `print_every`'s lines, which from a thread would land in some other cell."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=8)

    def print(self, line: str) -> None:
        self.lines.append(line)


class Trainer:
    """Only one thread at a time may use it. `speed` limits each agent's steps a second."""

    def __init__(self, agents: list[Agent], speed: float | None) -> None:
        self.agents, self.speed, self.log = agents, speed, Log()
        self._calls: dict[int, Generator[None, int | None, None]] = {}
        self._due = 0.0
        self._marks: deque[tuple[float, int]] = deque()  # the time, and the steps so far
        self._steps = 0

    def advance(self, until: float = math.inf) -> bool:
        """Train the agent furthest behind for a moment. False if all have got to `until`."""
        agent = min(self.agents, key=lambda agent: agent.steps)
        if (before := agent.steps) >= until:
            return False
        if (wait := self._due - time.perf_counter()) > 0 and self.speed:
            time.sleep(min(wait, _PACED_SECONDS))
            return True
        if id(agent) not in self._calls:
            self._calls[id(agent)] = training.iterate(
                Run.of(agent), None, None, None, lambda: self.log
            )
            next(self._calls[id(agent)])
        started = time.perf_counter()
        most = min(until - before, self.speed * _PACED_SECONDS if self.speed else 2**60)
        try:
            self._calls[id(agent)].send(math.ceil(most))
        except StopIteration:
            raise RuntimeError("The agent has been closed.") from None
        taken = agent.steps - before
        if self.speed:  # time lost to drawing is made up, but not that lost to a pause
            self._due = max(self._due, started - 0.3) + taken / self.speed / len(self.agents)
        self._steps += taken
        self._marks.append((time.perf_counter(), self._steps))
        while len(self._marks) > 2 and self._marks[0][0] < started - 2:
            self._marks.popleft()
        return True

    @property
    def is_under_way(self) -> bool:
        return bool(self._calls)

    def stop(self) -> None:
        """End the agents' `learn`, so that they can be trained in other ways."""
        calls, self._calls, self._due = self._calls, {}, 0.0
        self._marks.clear()
        with contextlib.ExitStack() as stack:
            for call in calls.values():
                stack.callback(call.close)

    def steps_per_second(self) -> float | None:
        if len(self._marks) < 2:
            return None
        (start, first), (end, last) = self._marks[0], self._marks[-1]
        return (last - first) / (end - start)
