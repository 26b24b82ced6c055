"""The processes that borrow environments. All agents share them, and they end with the last."""

import contextlib
import threading

from rlnb.adapters.effects import MustStay
from rlnb.adapters.env_process import Host
from rlnb.adapters.surroundings import Luggage
from rlnb.backend.worker import end_workers


class Hosts:
    """A user is any object that may want them again. It calls `leave` when it will not."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may call `leave` at any moment
        self._users: set[object] = set()
        self._all: list[Host] = []
        self._idle: list[Host] = []
        self._starting: list[threading.Thread] = []

    def are_starting(self) -> bool:
        return any(thread.is_alive() for thread in self._starting)

    def start(self, user: object, count: int, luggage: Luggage) -> None:
        """See that there are so many, in the background. They import what the luggage needs."""
        with self._lock:
            self._users.add(user)
            self.discard([host for host in self._idle if host.process.poll() is not None])
            self._starting = [thread for thread in self._starting if thread.is_alive()]
            while len(self._all) < count:
                self._all.append(host := Host())
                thread = threading.Thread(
                    target=self._warm_up, args=(host, luggage), name="rlnb host", daemon=True
                )
                thread.start()
                self._starting.append(thread)

    def _warm_up(self, host: Host, luggage: Luggage) -> None:
        with contextlib.suppress(MustStay, ChildProcessError):  # the loan will find that too
            host.send_luggage(luggage)
            host.answer()
        self._idle.append(host)

    def wait(self) -> None:
        for thread in self._starting:
            thread.join()

    def claim(self, most: int) -> list[Host]:
        """Up to so many idle ones, which must be given back or discarded."""
        with self._lock:
            claimed = self._idle[:most]
            del self._idle[: len(claimed)]
            return claimed

    def give_back(self, host: Host) -> None:
        with self._lock:
            if host in self._all:
                self._idle.append(host)

    def discard(self, hosts: list[Host]) -> None:
        with self._lock:
            for host in hosts:
                for listed in self._all, self._idle:
                    with contextlib.suppress(ValueError):
                        listed.remove(host)
            end_workers(hosts)

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            if self._users:
                return
            self.discard(list(self._all))
            for thread in self._starting:
                if thread is not threading.current_thread():
                    thread.join()
            self._idle.clear()


HOSTS = Hosts()
