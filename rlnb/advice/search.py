"""Spends the time on trials, in four stages.

1. Screening. Each candidate gets one seed, the likeliest first, for as long as there is time.
2. Successive halving. The better half get another seed, until one is left.
3. Confirmation. That winner and the unchanged settings get new seeds. The best of many owes part
   of its lead to luck, and these trials owe nothing to it.
4. The start. The agent goes on from where it is and from where it did best, for as many steps.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from rlnb.advice.candidates import Candidate, Tier
from rlnb.advice.evidence import FEWEST_TO_CONFIRM, Arm, Evidence, Scores
from rlnb.advice.lanes import Lanes
from rlnb.advice.trials import Result, Trainer, Trial

_FEWEST_TRIALS = 12  # that can come to an answer: 4 to search, 6 to confirm and 2 for the start
_FEWEST_ROUNDS = 5  # of trials side by side, however many cores there are
# Shares of the time. Screening is short where it soon finds that the user's own change is at fault.
_SHORT_SCREENING, _SCREENING, _LAST_SCREENING = 0.3, 0.5, 0.7  # by which it ends
_HALVING, _STARTS = 0.17, 0.1  # that they take
_MOST_SEEDS_TO_SCREEN, _MOST_SEEDS_TO_CONFIRM, _SEEDS_FOR_A_START = 3, 10, 3
_MOST_SURVIVORS = 8
_SECONDS_TO_COMPILE = 5
_GRACE = 0.05  # the share of the time by which the last trials may run over
_NEW_SEEDS = 1000  # the first of those for the confirmation, which the search never reaches


class _Job(NamedTuple):
    arm: Arm
    seed: int  # counted from 0
    scores: Scores  # where its score goes
    start: int = 0


class _OutOfTime(Exception):
    pass


class Search:
    """Fills in the `evidence`, which makes sense at any moment. `tick` is called as it waits."""

    def __init__(
        self,
        evidence: Evidence,
        trainer: Trainer,
        lanes: Lanes,
        started: float,
        seconds: float,
        tick: Callable[[], None],
    ) -> None:
        self._evidence = evidence
        self._trainer = trainer
        self._lanes = lanes
        self._started = started
        self._seconds = seconds
        self._tick = tick
        self._first_seed = trainer.template.seed_for("advice")
        self._screened: set[Candidate] = set()

    def run(self, rewind_to: int | None) -> None:
        evidence = self._evidence
        try:
            self._measure_as_it_is()
            self._screen(self._time_to_stop(_SHORT_SCREENING))
            leader = evidence.leader(evidence.candidates)
            if leader is None or leader.tier != Tier.SUSPECT:
                self._screen(self._time_to_stop(_SCREENING))
            self._halve()
            if evidence.winner is None:  # there is nothing to confirm, so look further
                self._screen(self._time_to_stop(_LAST_SCREENING))
                self._halve()
            self._confirm()
            self._compare_starts(rewind_to)
        except _OutOfTime:
            pass
        if evidence.seconds_needed is None and not evidence.is_settled:
            evidence.seconds_needed = max(
                2 * self._seconds, self._ample(self._cost(evidence.winner))
            )

    # ---- The stages ----

    def _measure_as_it_is(self) -> None:
        """The first trial also shows what a trial costs."""
        evidence = self._evidence
        seeds = range(min(2, self._lanes.width))
        self._do((_Job(None, seed, evidence.search.of(None)) for seed in seeds), math.inf)
        evidence.untrained = self._trainer.untrained_score(self._first_seed)
        evidence.present = self._trainer.present_score()
        evidence.score_the_diverged()

    def _screen(self, until: float) -> None:
        evidence = self._evidence

        def jobs() -> Iterator[_Job]:
            while candidate := self._next_to_screen(until):
                self._screened.add(candidate)
                yield _Job(candidate, 0, evidence.search.of(candidate))
            if any(x not in self._screened and not x.compiles for x in evidence.candidates):
                return
            for seed in range(1, _MOST_SEEDS_TO_SCREEN):
                yield from self._missing([None, *evidence.ranked(evidence.candidates)], seed)

        self._do(jobs(), until)

    def _next_to_screen(self, until: float) -> Candidate | None:
        """The next in order, but after the long steps come other values of the leading setting."""
        evidence = self._evidence
        waiting = [
            x for x in evidence.candidates if x not in self._screened and self._fits(x, until)
        ]
        leader = evidence.leader(evidence.candidates)

        def urgency(candidate: Candidate) -> float:
            is_alike = leader is not None and leader.setting == candidate.setting
            if is_alike and not candidate.compiles:
                return min(candidate.tier, Tier.MAIN + 0.5)
            return candidate.tier

        return min(waiting, key=urgency, default=None)

    def _halve(self) -> None:
        evidence = self._evidence
        ranked = evidence.ranked(evidence.candidates)
        # One bad seed should not rule out the likeliest cause.
        suspects = [x for x in ranked if x.tier == Tier.SUSPECT][:2]
        promising = [x for x in ranked if evidence.search.gain(x) > evidence.negligible]
        until = self._time_to_stop(self._now() / self._seconds + _HALVING)
        affordable = (until - self._now()) * self._lanes.full_width / (2 * self._cost(None))
        count = int(min(_MOST_SURVIVORS, max(2, affordable)))
        first = list(dict.fromkeys([*promising[:1], *suspects, *promising]))
        survivors = first[:count]

        while len(survivors) > 1:
            seed = min(len(evidence.search.of(x)) for x in survivors)
            self._do(self._missing([None, *survivors], seed), until)
            if any(seed not in evidence.search.of(x) for x in evidence.ranked(survivors)):
                break  # out of time
            leader = evidence.leader(survivors)
            better = evidence.ranked(survivors)[: math.ceil(len(survivors) / 2)]
            survivors = list(dict.fromkeys([leader, *better]))[: len(better)] if leader else []
        evidence.winner = evidence.leader(survivors)

    def _confirm(self) -> None:
        """How many seeds it gets depends on the time alone, so that the interval is honest."""
        evidence = self._evidence
        if evidence.winner is None:
            return
        arms = evidence.winner, None
        pair = sum(map(self._cost, arms)) / self._lanes.full_width
        for_the_starts = max(_STARTS * self._seconds, 2.5 * self._cost(evidence.winner))

        def jobs() -> Iterator[_Job]:
            for count in range(_MOST_SEEDS_TO_CONFIRM):
                is_late = self._now() + pair > self._seconds - for_the_starts
                if count >= FEWEST_TO_CONFIRM and is_late:
                    return
                for arm in arms:
                    yield _Job(arm, _NEW_SEEDS + count, evidence.confirmation.of(arm))

        self._do(jobs(), math.inf)

    def _compare_starts(self, rewind_to: int | None) -> None:
        evidence, template = self._evidence, self._trainer.template
        best = evidence.best
        if not template.steps or (best and template.kinds()[best.setting] == "fixed"):
            return  # only a new agent will do
        steps = {template.steps}
        if rewind_to and self._now() + self._cost(best) < self._seconds:
            steps.add(self._trainer.prepare_rewind(rewind_to))
        steps.discard(0)
        first = _NEW_SEEDS if evidence.confirmation.of(best) else 0  # for the same episodes

        def jobs(seeds: range) -> Iterator[_Job]:
            for seed in seeds:
                for step in sorted(steps, reverse=True):
                    yield _Job(best, first + seed, evidence.starts.setdefault(step, {}), step)

        # Enough to fill the lanes once, even if that runs a little late.
        at_once = min(max(1, self._lanes.width // len(steps)), _SEEDS_FOR_A_START)
        self._do(jobs(range(at_once)), math.inf)
        self._do(jobs(range(at_once, _SEEDS_FOR_A_START)), self._seconds)

    def _missing(self, arms: list[Arm], seed: int) -> list[_Job]:
        search = self._evidence.search
        return [_Job(arm, seed, search.of(arm)) for arm in arms if seed not in search.of(arm)]

    # ---- The time, in seconds from the start ----

    def _now(self) -> float:
        return time.perf_counter() - self._started

    def _cost(self, arm: Arm) -> float:
        """The seconds that its next trial is expected to take."""
        known = self._evidence.seconds
        if arm in known:
            return known[arm]
        compiling = min(_SECONDS_TO_COMPILE, self._seconds / 10) if arm and arm.compiles else 0
        return (statistics.median(known.values()) if known else 0) + compiling

    def _fits(self, arm: Arm, until: float) -> bool:
        """The likeliest candidate is tried whatever the time."""
        is_first = arm is not None and arm is self._evidence.candidates[0]
        is_owed = is_first and arm not in self._evidence.seconds
        return is_owed or self._now() + self._cost(arm) <= until

    def _time_to_stop(self, share: float) -> float:
        """That share of the time, or less if the last two stages would then have too little."""
        slowest = max(
            self._cost(None), self._cost(self._evidence.leader(self._evidence.candidates))
        )
        rounds = math.ceil(2 * FEWEST_TO_CONFIRM / self._lanes.full_width) + 1
        return min(share * self._seconds, self._seconds - rounds * slowest)

    def _fewest_rounds(self) -> float:
        return max(_FEWEST_ROUNDS, _FEWEST_TRIALS / self._lanes.full_width)

    def _ample(self, cost: float) -> float:
        """The time to ask for, where a trial takes `cost`: twice the least that could do."""
        return 2 * cost * self._fewest_rounds()

    # ---- Doing trials ----

    def _do(self, jobs: Iterable[_Job], until: float) -> None:
        """Do those that can end by then. Each is drawn only when a lane is free for it."""
        waiting = iter(jobs)
        running: dict[Future[Result], tuple[_Job, float]] = {}
        while True:
            while len(running) < self._lanes.width and (job := next(waiting, None)):
                if job.arm not in self._evidence.dropped and self._fits(job.arm, until):
                    running[self._submit(job)] = job, self._now()
            if not running:
                return
            for future in wait(running, 0.1, FIRST_COMPLETED).done:
                job, started = running.pop(future)
                self._record(job, future, self._now() - started)
            self._tick()
            if self._now() > self._seconds * (1 + _GRACE) and None in self._evidence.seconds:
                raise _OutOfTime

    def _submit(self, job: _Job) -> Future[Result]:
        change = job.arm.change if job.arm else {}
        trial = Trial(change, self._first_seed + job.seed, job.start)
        # Only an arm's first trial is turned down. A later one may be slowed by others' compiling.
        most_seconds = self._seconds / self._fewest_rounds()
        if job.arm in self._evidence.seconds:
            most_seconds = math.inf
        return self._lanes.submit(trial, most_seconds)

    def _record(self, job: _Job, future: Future[Result], waited: float) -> None:
        evidence, arm = self._evidence, job.arm
        error = future.exception()
        if error is not None and job.start:  # which says nothing against the change
            evidence.start_error = _in_a_line(error)
            return
        if error is not None:
            if arm is None:
                raise error
            evidence.notes[arm] = _in_a_line(error)
            evidence.dropped.add(arm)
            return

        result = future.result()
        if result.status == "too slow":
            if arm is None:
                evidence.seconds_needed = self._ample(result.seconds)
                evidence.seconds[None] = result.seconds
                raise _OutOfTime
            evidence.notes[arm] = f"too slow: a trial would take {result.seconds:.0f} s"
            evidence.dropped.add(arm)
            return

        # The wait also holds building and scoring. It may hold compiling, which will not recur.
        has_compiled = arm not in evidence.seconds and (arm is None or arm.compiles)
        evidence.seconds[arm] = min(waited, result.seconds + (0.3 if has_compiled else 2))
        if result.status == "diverged":
            evidence.notes[arm] = "diverged on some seeds"
        job.scores[job.seed] = result.score
        if arm is not None or not math.isnan(evidence.untrained):
            evidence.score_the_diverged()


def _in_a_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
