"""Trains a population in rounds, after each of which its members are level.

Agents of one class and shape share a program, and TensorFlow lets go of Python while that runs. So
a thread for each core is enough to keep them all busy.
"""

import contextlib
import threading
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Protocol

from rlnb.backend.cores import one_of_many, usable_cores
from rlnb.populations.batch import Batch
from rlnb.populations.members import Member, batches_of
from rlnb.training import learning
from rlnb.training.run import Run
from rlnb.views.progress import Monitor

Calls = Generator[None, int | None, None]
_FOR_EVER = 2**60


class Trainee(Protocol):
    """What the rounds need of a population."""

    learning: bool

    def take_up_changes(self) -> None: ...


def iterate(
    population: Trainee, members: list[Member], steps: int | None, monitor: Monitor, seconds: float
) -> Calls:
    """Train the members for `steps` more, or with None for ever, in rounds of about `seconds`.

    It yields before each round. Send it a number to limit that round's steps.
    """
    if population.learning:
        raise RuntimeError("This population is already learning. Pause it, or train a fork().")
    runs = [Run.of(x) for x in dict.fromkeys(member.example for member in members)]
    # Global generators cannot be shared between threads, and asynchronous agents have their own.
    alone = any(x.task.trial.draws_globally or x.loop.name == "asynchronous" for x in runs)
    # Nor can one test environment, which agents that were put in members' places may share.
    tests = [x.eval_task.given for x in runs if x.eval_task and x.eval_task.given is not None]
    alone |= len(set(map(id, tests))) < len(tests)
    with contextlib.ExitStack() as afterwards:
        population.learning = True
        afterwards.callback(setattr, population, "learning", False)
        rounds = _Rounds(members, steps, monitor, afterwards.enter_context(contextlib.ExitStack()))
        pool = ThreadPoolExecutor(1 if alone else usable_cores(), "rlnb population")
        afterwards.enter_context(pool)
        afterwards.callback(rounds.stopping.set)
        pace = 1000 * seconds
        while (behind := rounds.furthest_behind()) is not None:
            most = yield
            population.take_up_changes()
            stride = max(1, int(min(pace, most or _FOR_EVER)))
            started = time.perf_counter()
            rounds.train_to(behind + stride, pool)
            pace = min(stride * seconds / (time.perf_counter() - started), 8 * pace)


class _Rounds:
    """How far each member is to go, and its call of `learn`, which `ends` closes."""

    def __init__(
        self, members: list[Member], steps: int | None, monitor: Monitor, ends: contextlib.ExitStack
    ) -> None:
        self._members = members
        self._monitor = monitor
        self._ends = ends
        self._calls: dict[Member, Calls] = {}
        self.stopping = threading.Event()
        now = self._steps(members)
        self._last = {x: now[x] + (_FOR_EVER if steps is None else steps) for x in members}
        for member in members:
            member.error = None
            if steps and not isinstance(member.holder, Batch):
                Run.of(member.holder).stretch_curves(self._last[member])

    def furthest_behind(self) -> int | None:
        """The lowest step count of the members that have further to go, or None if none has."""
        now = self._steps([x for x in self._members if x in self._last and not x.error])
        return min((steps for x, steps in now.items() if steps < self._last[x]), default=None)

    def train_to(self, step: int, pool: ThreadPoolExecutor) -> None:
        for batch in batches_of(self._members):
            inside = [member for member in self._members if member.holder is batch]
            until = min(step, self._last[inside[0]])
            while inside and batch.steps < until:
                faulty = batch.advance(until, pool.map)
                for member in [x for x in inside if faulty is None or x.row in faulty]:
                    member.agent()
                    inside.remove(member)
        agents = [x for x in self._last if not isinstance(x.holder, Batch) and not x.error]
        jobs = [pool.submit(self._train, x, step) for x in agents if self._open(x)]
        while wait(jobs, timeout=0.1).not_done:  # a wait without end is deaf to Ctrl-C on Windows
            pass
        for job in jobs:
            job.result()

    def _open(self, member: Member) -> bool:
        if member not in self._calls:
            run = Run.of(member.holder)
            monitor = _Printing(self._monitor)
            left = max(0, self._last[member] - run.steps)
            calls = learning.iterate(run, left, None, None, lambda: monitor)
            self._calls[member] = calls
            self._ends.enter_context(learning.ending(calls))
            self._resume(member, None)
        return member in self._last

    @one_of_many()
    def _train(self, member: Member, step: int) -> None:
        while member in self._last and not (self.stopping.is_set() or member.error):
            left = step - member.holder.steps
            if left <= 0:
                return
            self._resume(member, left)

    def _resume(self, member: Member, most: int | None) -> None:
        try:
            self._calls[member].send(most)
        except StopIteration:  # it has its steps, or has met `stop_at`
            del self._last[member]
        except FloatingPointError as error:
            member.error = error

    @staticmethod
    def _steps(members: list[Member]) -> dict[Member, int]:
        steps = {holder: holder.steps for holder in {member.holder for member in members}}
        return {member: steps[member.holder] for member in members}


class _Printing(Monitor):
    """A member's lines go to the population's monitor, and nothing else does."""

    def __init__(self, monitor: Monitor) -> None:
        self.print = monitor.print  # type: ignore[method-assign]
