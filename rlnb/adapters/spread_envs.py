"""Batches of Gymnasium environments of which some, or all, are stepped in other processes."""

import time
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rlnb.adapters.contract import MASK
from rlnb.adapters.env_process import EnvProcess, Request
from rlnb.adapters.gym_adapter import MEASURE_KEYS, GymEnvs
from rlnb.adapters.lending import Lender
from rlnb.adapters.loan import Loan
from rlnb.backend.frameworks import Nest
from rlnb.backend.worker import end_workers
from rlnb.envs.actions import Actions
from rlnb.envs.interface import Percept

_REVIEW_SECONDS = 0.5  # of a loan, after which it is looked over; at most that is ever done twice


@dataclass
class _Lent:
    """A loan in progress, and how it has gone since it was last looked over."""

    loan: Loan
    lender: Lender
    trial_steps: int  # that are still to come
    seconds: float = 0.0
    env_steps: int = 0


class LendingEnvs(GymEnvs):
    """While its `Lender` says so, it steps the first share itself, and other processes the rest."""

    _lender: "weakref.ref[Lender] | None" = None  # weak, so that it is no part of a snapshot
    _lent: _Lent | None = None

    def lend_through(self, lender: Lender) -> None:
        self._lender = weakref.ref(lender)

    def recall(self) -> None:
        """Have all the environments in this process, until the next step."""
        if lent := self._lent:
            lent.loan.end()
            self._lent = None
            if lent.loan.fault:
                lent.lender.failed(lent.loan.fault)

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        self.recall()
        return super().reset(seed, group_size)

    def close(self) -> None:
        self.recall()
        super().close()

    def _step_each(self, actions: dict[int, Any]) -> list[Any]:
        lender = self._lender() if self._lender else None
        if lender and not self._lent and (count := lender.hosts_wanted(len(actions))):
            self._lend(lender, list(actions), count)
        if self._lent:
            return self._step_with_hosts(self._lent, actions)
        started = time.perf_counter()
        results = super()._step_each(actions)
        if lender:
            lender.stepped(time.perf_counter() - started, at_home=len(actions))
        return results

    def _start_again(self, i: int) -> Any:
        if self._lent:
            return self._do(self._lent, "reset", {i: None})[0]
        return super()._start_again(i)

    def _lend(self, lender: Lender, playing: list[int], count: int) -> None:
        started = time.thread_time()
        self._last_infos = ()  # or an `info` that an environment keeps would count as shared
        if loan := lender.loan(self._envs, playing, count):
            self._lent = _Lent(loan, lender, lender.trial_steps)
            loan.begin()
            if loan.fault:
                self.recall()
        lender.spent(time.thread_time() - started)

    def _step_with_hosts(self, lent: _Lent, actions: dict[int, Any]) -> list[Any]:
        started = time.perf_counter()
        results = self._do(lent, "step", actions)
        seconds = time.perf_counter() - started
        lent.lender.stepped(seconds)
        if self._lent and lent.trial_steps:
            lent.trial_steps -= 1
            lent.lender.passed_a_trial_step()
        elif self._lent:
            lent.seconds += seconds
            lent.env_steps += len(actions)
            if lent.seconds > _REVIEW_SECONDS:
                self._review(lent, actions)
        return results

    def _do(self, lent: _Lent, method: str, arguments: dict[int, Any]) -> list[Any]:
        keys = None if self._tap.listener else [MASK, *MEASURE_KEYS, *(self._wanted or ())]
        request = Request(method, arguments, keys)
        try:
            results = lent.loan.try_out(request) if lent.trial_steps else lent.loan.do(request)
        except BaseException:
            lent.loan.end()
            self._lent = None  # with no word of its fault, as the error says more
            raise
        if lent.loan.fault:
            self.recall()
        return results

    def _review(self, lent: _Lent, playing: Collection[int]) -> None:
        started = time.perf_counter()
        lent.loan.catch_up()
        seconds = lent.seconds + time.perf_counter() - started
        is_sound = lent.loan.is_even(playing) and not (lent.loan.fault or lent.loan.were_edited())
        if not (is_sound and lent.lender.is_a_gain(seconds, lent.env_steps)):
            self.recall()
        lent.seconds, lent.env_steps = 0.0, 0


class ProcessEnvs(GymEnvs):
    """The environments that some processes have made. With one seed, they play as they would here.

    Closing it ends the processes.
    """

    def __init__(
        self,
        processes: Sequence[EnvProcess],
        observation_space: gym.Space,
        actions: Actions,
        wanted: Nest,
    ) -> None:
        self.processes = processes
        spaces = observation_space, actions.space
        envs = [_StandIn(process, i, spaces) for process in processes for i in range(process.n)]
        super().__init__(envs, actions, wanted)

    def close(self) -> None:
        end_workers(self.processes)

    def _step_each(self, actions: dict[int, Any]) -> list[Any]:
        first = 0
        for process in self.processes:
            process.send_request("step", {i: actions[first + i] for i in range(process.n)})
            first += process.n
        return [result for process in self.processes for result in process.results()]


class _StandIn(gym.Env):
    """One of a process's environments, for all that is done to them singly."""

    def __init__(self, process: EnvProcess, index: int, spaces: tuple[Any, Any]) -> None:
        self._process, self._index = process, index
        self.observation_space, self.action_space = spaces

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._process.send_request("reset", {self._index: seed})
        return self._process.results()[0]
