"""Some environments of a batch, while other processes step them.

Each result is the one that they would have given at home, in this process. It is accepted only
if the surroundings have held still on both sides, and the host has met nothing that it must
refuse. Otherwise the environments come back as they were before that request, and do it at home.
"""

import contextlib
import io
import math
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from optree import tree_flatten

from rlnb.adapters.copying import layers
from rlnb.adapters.effects import MustStay
from rlnb.adapters.env_process import SHARES, Host, Request
from rlnb.adapters.hosts import HOSTS
from rlnb.adapters.surroundings import Luggage, Surroundings

Fault = MustStay | ChildProcessError


@dataclass(eq=False)
class _Share:
    """One host's environments: as they were last packed, and all that they have done since."""

    host: Host
    luggage: Luggage
    since: list[Request] = field(default_factory=list)
    is_ahead: bool = False  # whether the host has gone on to a request that does not count


class Loan:
    """`shares` has the places that go to each host. All other places stay at home.

    Once there is a `fault`, the environments are back, and the loan is over.
    """

    def __init__(
        self,
        envs: Sequence[gym.Env],
        surroundings: Surroundings,
        luggage: Luggage,
        shares: dict[Host, list[int]],
    ) -> None:
        self.fault: Fault | None = None
        self._envs = envs
        self._surroundings = surroundings
        self._lent = {i for places in shares.values() for i in places}
        self._at_home = set(range(len(envs))) - self._lent
        self._shares = [
            _Share(host, luggage._replace(envs={i: luggage.envs[i] for i in places}))
            for host, places in shares.items()
        ]
        self._warned: dict[Any, Any] = {}
        self._have_left = False  # until then, those at home are stepped too
        self._left_as: list[tuple[Any, dict[str, Any]]] = []  # each layer, with its attributes
        weakref.finalize(self, _abandon, self._shares)

    def begin(self) -> None:
        self._exchange(self._shares, lambda share: share.host.send_luggage(share.luggage))
        if self.fault:
            self.end()

    # ---- Stepping ----

    def try_out(self, request: Request) -> list[Any]:
        """Do it all at home, and see whether the hosts get the same. For a loan's first steps."""
        results, answers = self._beside(request, request)
        theirs = [result for answer in answers for result in answer[0]]
        ours = [x for i, x in zip(request.arguments, results, strict=True) if i in self._lent]
        if not self.fault and not _are_same(request.slim(ours), theirs):
            self.fault = MustStay("it does not give the same results there")
        if self.fault:
            self.end()
        return results

    def do(self, request: Request) -> list[Any]:
        """The results of the request, with the lent environments' from their hosts."""
        if not self._have_left:
            self.catch_up()  # which shows that they can come back
            if self.fault:
                self.end()
                return request.results(self._envs)
            self._left_as = self._attributes()
            self._have_left = True
        results, answers = self._beside(request, request.only(self._at_home))
        if self.fault:
            self.end()
            return results + request.only(self._lent).results(self._envs)
        for theirs, output in answers:
            results += theirs
            output.pass_on(self._warned)
        return results

    def _beside(self, request: Request, at_home: Request) -> tuple[list[Any], list[Any]]:
        """The results of `at_home`, and the hosts' answers, which they work out meanwhile."""
        parts = {share: request.only(share.luggage.envs) for share in self._shares}
        asked = [share for share, part in parts.items() if part.arguments]
        if not asked:
            return at_home.results(self._envs), []
        with self._giving_up_on_an_interrupt():
            for share in asked:
                share.is_ahead = True
                share.host.send_request(parts[share])
            try:
                results = at_home.results(self._envs)
                if self._surroundings.have_changed():
                    self.fault = MustStay(SHARES)
            except Exception:  # at home, those after it would not have been stepped
                self._answers(asked)
                raise
            answers = self._answers(asked)
        if not self.fault:
            for share in asked:
                share.since.append(parts[share])
                share.is_ahead = False
        return results, list(answers.values())

    # ---- Coming back ----

    def catch_up(self) -> None:
        """Fetch the environments' state, so that little would have to be done again."""
        behind = [share for share in self._shares if share.since and not share.is_ahead]
        for share, packed in self._exchange(behind, lambda x: x.host.send_recall()).items():
            share.luggage, share.since = share.luggage._replace(envs=packed), []

    def is_even(self, playing: Collection[int]) -> bool:
        """Whether each process still has its share of those that are playing."""
        shares = [self._at_home, *(share.luggage.envs for share in self._shares)]
        counts = [sum(i in playing for i in places) for places in shares]
        return min(counts) > 0 and max(counts) <= math.ceil(len(playing) / len(shares))

    def were_edited(self) -> bool:
        """Whether another thread has assigned to one of the layers that are left at home."""
        return bool(self._edits())

    def end(self) -> None:
        """Bring the environments home, as they were after the last request that counted."""
        if self._have_left:
            self._fetch()
        while self._shares:
            host = self._shares.pop().host
            if host.process.poll() is None:
                HOSTS.give_back(host)
            else:
                HOSTS.discard([host])

    def _fetch(self) -> None:
        # The hosts go over their steps again, as the surroundings here may since have changed.
        ahead = [share for share in self._shares if share.is_ahead and share.since]
        for share in self._exchange(ahead, lambda x: x.host.send_luggage(x.luggage, x.since)):
            share.is_ahead = False
        self.catch_up()
        edits, self._left_as = self._edits(), []
        for share in self._shares:
            for packed in share.luggage.envs.values():
                self._surroundings.unpack(packed)
            for request in share.since:  # only if its host has died, or could not pack them
                with contextlib.redirect_stdout(io.StringIO()):  # that has been printed
                    request.results(self._envs)
        for layer, name, value in edits:
            vars(layer)[name] = value
        self._have_left = False

    def _attributes(self) -> list[tuple[Any, dict[str, Any]]]:
        return [(x, dict(vars(x))) for i in self._lent for x in layers(self._envs[i])]

    def _edits(self) -> list[tuple[Any, str, Any]]:
        return [
            (layer, name, value)
            for layer, before in self._left_as
            for name, value in list(vars(layer).items())
            if name not in before or before[name] is not value
        ]

    # ---- Talking to the hosts ----

    def _exchange(self, shares: list[_Share], send: Callable[[_Share], None]) -> dict[_Share, Any]:
        with self._giving_up_on_an_interrupt():
            for share in shares:
                send(share)
            return self._answers(shares)

    def _answers(self, shares: list[_Share]) -> dict[_Share, Any]:
        """Those that there are. The first reason why one is missing becomes the `fault`."""
        answers = {}
        for share in shares:
            try:
                answers[share] = share.host.answer()
            except (MustStay, ChildProcessError) as fault:
                self.fault = self.fault or fault.with_traceback(None)
        return answers

    @contextlib.contextmanager
    def _giving_up_on_an_interrupt(self) -> Iterator[None]:
        """A host may hang, so it is ended. Its environments go back to when they were packed."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                _abandon(self._shares)
                for share in self._shares:
                    share.since = []
            raise


def _abandon(shares: list[_Share]) -> None:
    """For a loan that is dropped before it has ended."""
    HOSTS.discard([share.host for share in shares])


def _are_same(ours: list[Any], theirs: list[Any]) -> bool:
    """Whether two lists of results hold the same numbers, bit for bit."""

    def numbers(results: list[Any]) -> list[bytes]:
        arrays = [np.asarray(x) for x in tree_flatten(results)[0]]
        return [x.tobytes() for x in arrays if x.dtype != object]

    return numbers(ours) == numbers(theirs)
