"""Decides when a task's copies are lent to other processes, and to how many.

The results are the same either way, so the clock may decide.
"""

import math
import warnings
import weakref
from collections.abc import Sequence

import gymnasium as gym

from rlnb.adapters.effects import MustStay
from rlnb.adapters.hosts import HOSTS
from rlnb.adapters.loan import Fault, Loan
from rlnb.adapters.surroundings import pack
from rlnb.backend.cores import allowed, spare_cores

_EXCHANGE_SECONDS = 3e-4  # what each host adds to a step of the batch
_WORTH_IT = 0.8  # of its time at home: the most that a step may be expected to take with hosts
_FIRST_WAIT = 0.25  # seconds of stepping before a process is started, which takes about as long
_USUAL_COST = 0.005  # seconds for starting a loan
_SHARE = 0.05  # of the time may go to that
_CREDIT_SECONDS = 2.0  # of stepping, whose share can be saved up
_MEMORY_SECONDS = 0.5  # over which the time of a step is averaged
_FIRST_TRIAL = 8  # steps in which the hosts' results are compared with those at home


def shares_of(n: int, count: int) -> list[range]:
    """The places of `n` environments, in so many even shares. The first is never the smaller."""
    edges = [math.ceil(n * i / count) for i in range(count + 1)]
    return [range(edges[i], edges[i + 1]) for i in range(count)]


class Lender:
    """Keeps what has been measured of one task. Its clock runs while that task is stepped."""

    def __init__(self, user: object) -> None:
        self._user = user  # of the hosts
        self._asked: int | None = None  # by the settings
        self._most = 0
        self._name = ""
        self._told: set[str] = set()
        self.trial_steps = _FIRST_TRIAL

        self._clock = 0.0
        self._home_seconds = 0.0  # lately, and the environments' steps that they have gone on
        self._home_steps = 0.0
        self._cost = _USUAL_COST
        self._next_try = _FIRST_WAIT
        self._barred_until = 0.0  # after a loan that has failed
        self._setback = _FIRST_WAIT

    def take_up(self, workers: int | None, name: str, why_at_home: str) -> None:
        """`workers` is the setting. `why_at_home` is any reason that is known beforehand."""
        self._asked, self._name = workers, name
        self._most = spare_cores() if workers is None else allowed("env_workers", workers)
        if why_at_home and self._most:
            self._most = 0
            self._tell(why_at_home)

    # ---- What it is told ----

    def stepped(self, seconds: float, at_home: int = 0) -> None:
        """Note a step of the batch. If nothing was lent, `at_home` is how many were stepped."""
        self._clock += seconds
        if at_home:
            kept = math.exp(-seconds / _MEMORY_SECONDS)
            self._home_seconds = kept * self._home_seconds + seconds
            self._home_steps = kept * self._home_steps + at_home

    @property
    def _step_seconds(self) -> float:
        """What one environment's step takes at home."""
        return self._home_seconds / max(1.0, self._home_steps)

    def spent(self, seconds: float) -> None:
        """Note the time that it has taken to start a loan, which the next one must wait for."""
        self._cost = min(seconds, 2 * self._cost + _USUAL_COST)  # one long pause is not believed
        self._next_try = max(self._next_try, self._clock - _CREDIT_SECONDS) + self._cost / _SHARE

    def passed_a_trial_step(self) -> None:
        self.trial_steps = max(0, self.trial_steps - 1)

    def check_again(self) -> None:
        """Call this if the user has had control, and may have patched a library."""
        self.trial_steps = max(1, self.trial_steps)

    def failed(self, fault: Fault | None) -> None:
        """Note a loan that has had to end. Without a fault, it was only no quicker."""
        self._setback *= 2
        if fault:
            self.trial_steps = _FIRST_TRIAL
        self._barred_until = self._clock + self._setback
        if isinstance(fault, ChildProcessError):
            warnings.warn(f"{fault} Its environments go on in this one.", stacklevel=2)
        elif fault:
            self._tell(str(fault))

    def _tell(self, reason: str) -> None:
        if self._asked and reason not in self._told:
            self._told.add(reason)
            warnings.warn(
                f"env_workers is {self._asked}, but {self._name} is stepped in this process, "
                f"because {reason}.",
                stacklevel=2,
            )

    # ---- What it decides ----

    def hosts_wanted(self, playing: int) -> int:
        """For a batch in which so many environments are being stepped."""
        if not self._most or self._clock < self._barred_until:
            return 0
        if self._asked:
            return min(self._most, playing - 1)
        if self._clock < self._next_try or self._step_seconds * playing < _EXCHANGE_SECONDS:
            return 0

        def seconds(hosts: int) -> float:
            return math.ceil(playing / (hosts + 1)) * self._step_seconds + hosts * _EXCHANGE_SECONDS

        best = min(range(min(self._most, playing - 1) + 1), key=seconds)
        pays = seconds(best) < _WORTH_IT * seconds(0)
        return best if pays and not HOSTS.are_starting() else 0

    def is_a_gain(self, seconds: float, steps: int) -> bool:
        """Whether a loan ought to go on, if the environments took so many steps in that time."""
        if not self._asked and seconds > steps * self._step_seconds:
            self.failed(None)
            return False
        self._setback = _FIRST_WAIT
        return True

    def loan(self, envs: Sequence[gym.Env], playing: list[int], count: int) -> Loan | None:
        """Share out those that are playing. None if the task must stay, or no host is free yet."""
        _, *shares = [playing[x.start : x.stop] for x in shares_of(len(playing), count + 1)]
        try:
            surroundings, luggage = pack({i: envs[i] for share in shares for i in share})
            HOSTS.start(self._user, count, luggage)
        except MustStay as refusal:
            self.failed(refusal)
            return None
        except OSError as error:
            self.failed(MustStay(f"no process can be started ({error})"))
            return None
        if self._asked:
            HOSTS.wait()
        hosts = HOSTS.claim(count)
        if not hosts:
            self._barred_until = self._clock + _FIRST_WAIT if self._asked else 0.0
            return None
        if len(hosts) < count:  # so more must stay at home
            for host in hosts:
                HOSTS.give_back(host)
            return self.loan(envs, playing, len(hosts))
        return Loan(envs, surroundings, luggage, dict(zip(hosts, shares, strict=True)))


class Lenders:
    """An agent's, one for each task that it plays. The hosts stay while it is open and in use."""

    def __init__(self) -> None:
        self._user = object()
        self._lenders = weakref.WeakKeyDictionary[object, Lender]()
        weakref.finalize(self, HOSTS.leave, self._user)

    def of(self, task: object) -> Lender:
        if task not in self._lenders:
            self._lenders[task] = Lender(self._user)
        return self._lenders[task]

    def close(self) -> None:
        HOSTS.leave(self._user)
