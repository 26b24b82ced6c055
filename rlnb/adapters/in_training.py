"""Keeps the environments that an agent trains on alike."""

import contextlib
import threading
import weakref
from collections.abc import Collection, Hashable, Iterator

import xxhash

from rlnb.adapters.contents import Path
from rlnb.adapters.copying import dumps, is_copy
from rlnb.adapters.env_process import EnvProcess
from rlnb.adapters.lending import Lender
from rlnb.adapters.overrides import Overrides
from rlnb.adapters.spread_envs import LendingEnvs
from rlnb.adapters.tracking import Changes, Play
from rlnb.adapters.wrapper_statistics import Numbers, Statistics


class InTraining:
    """The others follow the *lead*: in what the user changes, and in what its wrappers learn.

    The lead is the user's own object. With `follows_first`, there is none, and it is the first
    environment that the user's function builds for training. `play` finds out what an environment
    changes by itself; it is None for a tensor environment, which changes nothing. `episode` has
    the paths in the user's object that a reset is already known to change.
    """

    def __init__(
        self,
        users_object: object | None,
        play: Play | None,
        follows_first: bool,
        episode: Collection[Path] = (),
    ) -> None:
        self._changes = None if users_object is None else Changes(users_object, episode)
        self._play, self._follows_first = play, follows_first
        self._is_exposed = users_object is not None and not is_copy(users_object)  # to other cells
        self._has_trained = False
        self._is_spoilt = False
        self._users_code_ran = False  # while workers were stepping the lead
        self._in_use = False  # if not, it is in the user's hands
        self._batches = weakref.WeakKeyDictionary[object, list[tuple[object, Statistics]]]()
        self._processes = weakref.WeakSet[EnvProcess]()
        self._learned: Numbers = {}
        self._learner: Statistics | EnvProcess | None = None  # whose wrappers speak for all
        self._learned_names: set[str] = set()
        # What other processes were given, and its hash then.
        self._sent: tuple[object, int] | None = None

    # ---- The environments ----

    def add(self, batch: object, envs: list[object]) -> None:
        tracked = [(env, Statistics(env)) for env in envs]
        if not self._batches and self._follows_first:
            self._follow(envs[0])
        if not self._batches or envs[0] is self.lead:
            self._learner = tracked[0][1]
        self._batches[batch] = tracked

    def _follow(self, env: object) -> None:
        version = self.version
        self._changes = Changes(env)
        self._changes.version = version

    def add_process(self, process: EnvProcess, recipe: object) -> None:
        self._processes.add(process)
        self._learner = process
        self._sent = recipe, _hash_as_sent(recipe)

    def forget_all(self) -> None:
        """They have been closed. What their wrappers learned goes to the next ones."""
        self._learned = self.statistics()
        self._batches.clear()
        self._sent = None

    def lend_through(self, lender: Lender) -> None:
        """Let the copies be stepped in other processes, whenever nothing here needs them."""
        for batch in list(self._batches):
            if isinstance(batch, LendingEnvs):
                batch.lend_through(lender)

    def recall(self) -> None:
        """Call this before reading or changing a copy. The first environment is never lent."""
        for batch in list(self._batches):
            if isinstance(batch, LendingEnvs):
                batch.recall()

    def envs_of(self, batch: object) -> list[object]:
        self.recall()
        return [env for env, _ in self._batches[batch]]

    @property
    def first_env(self) -> object:
        return self._tracked()[0][0]

    def _tracked(self) -> list[tuple[object, Statistics]]:
        return [pair for pairs in list(self._batches.values()) for pair in pairs]

    def _copies(self) -> Iterator[object]:
        self.recall()  # only once one is asked for
        yield from [env for env, _ in self._tracked() if env is not self.lead]

    # ---- What their wrappers learn ----

    def statistics(self) -> Numbers:
        self.look()  # a number that the user has just set in a wrapper is not learned
        return self._learned | (self._learner.read() if self._learner else {})

    def remember(self, learned: Numbers) -> None:
        self._learned = learned

    def adopt(self, learned: Numbers, only: object = None) -> None:
        """Have all of them, or `only` one batch, go on from these statistics."""
        self.remember(learned)
        if not learned:
            return
        self.recall()
        with self.in_use():
            for _, statistics in self._tracked() if only is None else self._batches[only]:
                statistics.write(learned)

    # ---- What the settings change ----

    def give(self, overrides: Overrides) -> None:
        """Make these assignments in all of them. That is neither the user's doing nor their own."""
        self.recall()
        if self._in_use:
            self._note_use()
        else:
            self.look()
        if self.lead is not None:
            self._give_to(self.lead, overrides)
        for env in self._copies():
            self._give_to(env, overrides)
        for process in list(self._processes):
            process.overrides = overrides
        if self._changes:
            self._changes.were_settings()
        if self._sent:
            self._sent = self._sent[0], _hash_as_sent(self._sent[0])

    def _give_to(self, env: object, overrides: Overrides) -> None:
        with contextlib.ExitStack() as afterwards:
            for tracked, statistics in self._tracked():
                if tracked is env:
                    afterwards.enter_context(statistics.not_learning())
            overrides.give_to(env)

    # ---- What the user changes ----

    @property
    def lead(self) -> object | None:
        return self._changes.env if self._changes else None

    @property
    def version(self) -> int:
        return self._changes.version if self._changes else 0

    @property
    def edited(self) -> set[Path]:
        self.look()
        return self._changes.edited if self._changes else set()

    @property
    def state(self) -> set[Path]:
        """What the agent's own use has changed in the lead."""
        return self._changes.state if self._changes else set()

    def take_edits(self) -> dict[Path, tuple[Hashable, Hashable]]:
        return self._changes.take_edits() if self._changes else {}

    @property
    def episode(self) -> set[Path]:
        """What a reset is known to change in the lead."""
        return set(self._changes.episode) if self._changes else set()

    def look(self) -> None:
        """If the user has the lead in their hands, note what they have changed so far."""
        if self._changes and not self._in_use:
            version = self.version
            self._changes.were_the_users()
            if self.version != version and isinstance(self._learner, Statistics):
                self._learner.take_as_given(self._learned_names)

    def take_over(self) -> None:
        """Call this before the agent steps or resets them."""
        self.look()
        self._in_use = True

    def hand_over(self, while_stepping: bool = False) -> None:
        """Call this before the user's code runs. `while_stepping`, workers go on using the lead."""
        if while_stepping:
            self._users_code_ran = True
            return
        self.recall()
        if self._in_use:
            self._note_use()
            self._learned_names = set(self._learner.read() if self._learner else ())
        self._in_use = False

    def _note_use(self) -> None:
        if self._changes is None:
            return
        if self._play is None:
            self._changes.were_the_users()
        elif self._is_exposed and self._has_trained and (self._users_code_ran or _in_background()):
            self._changes.were_anyones(self._copies(), self._play)
        else:
            self._changes.were_ours()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        was_in_use = self._in_use
        self.take_over()
        try:
            yield
        finally:
            if not was_in_use:
                self.hand_over()

    def start_from_here(self) -> None:
        """Take the lead as it now is, with no change of the user's."""
        self._in_use = True
        self.hand_over()

    def spoil(self) -> None:
        """Something has disturbed the episodes in progress."""
        self._is_spoilt = True

    def make_ready(self, under_way: bool) -> bool:
        """Give every copy the user's changes. False if they must be made anew, and start again.

        In the middle of a `learn`, the episodes go on unless they are found to be disturbed.
        """
        users_code_ran = self._users_code_ran or not self._in_use
        is_due = self._changes is not None and self._changes.look_is_due and _in_background()
        if self._in_use and (users_code_ran or is_due):
            self._note_use()
        self.take_over()
        is_ready = self._pass_on_changes(under_way) and not self._is_spoilt
        if under_way and (users_code_ran or is_due) and self._processes_are_stale():
            is_ready = False
        self._has_trained = True
        self._is_spoilt = self._users_code_ran = False
        return is_ready

    def _pass_on_changes(self, under_way: bool) -> bool:
        if self._changes is None or not self._changes.has_pending:
            return True
        if self._play is None:
            return self._changes.pass_on([])
        # Until it has been stepped, its state cannot be told from its parameters.
        play = self._play if under_way or self._follows_first else None
        if not self._has_trained or self._changes.disturb_the_episode(play):
            self._changes.pass_on([])
            return False
        return self._changes.pass_on(self._copies())

    def _processes_are_stale(self) -> bool:
        """Whether anything that they were given has changed, be it a global or a class."""
        return self._sent is not None and _hash_as_sent(self._sent[0]) != self._sent[1]


def _hash_as_sent(recipe: object) -> int:
    return xxhash.xxh3_128_intdigest(dumps(recipe))


def _in_background() -> bool:
    """Whether this is a background thread, so that the user's cells may run meanwhile."""
    return threading.current_thread() is not threading.main_thread()
