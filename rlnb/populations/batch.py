"""Members of a population that are rows of arrays, and are trained by one program together.

Each must be just what it would be alone, and a compiler may round differently in another program.
So an ordinary agent trains beside the first row, as a witness. If they ever differ, the batch
stops before that round, and the population goes on with ordinary agents.
"""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import psutil
from optree import tree_flatten, tree_map

from rlnb.adapters.copying import copy_of_part
from rlnb.adapters.identify import identify
from rlnb.backend.compiler import internals
from rlnb.backend.frameworks import tf
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.core import Agent
from rlnb.envs.tensor_env import TensorEnv
from rlnb.populations.following import share_attributes
from rlnb.records.history import History, Progress
from rlnb.training.loops import lockstep
from rlnb.training.loops.policy import fetch
from rlnb.training.run import Run
from rlnb.training.task_settings import schedules_in
from rlnb.training.timeline import Timeline

_FEWEST = 16  # members that are worth a program of their own
_LARGEST = 50_000  # numbers in one member's variables
_UNRECORDED = 4_000_000  # steps. Each call of `History.record` takes as long as thousands of them.


class _Change(NamedTuple):
    """What the user did at a step: new settings, or a change to their tensor environment."""

    step: int
    settings: Mapping[str, Any] = {}
    task: Any = None  # a copy of it

    def apply_to_task(self, agent: Agent) -> None:
        if isinstance(self.task, TensorEnv):
            vars(Run.of(agent).task.source).update(copy_of_part(vars(self.task), {}))


class Batch:
    """A row of variables and a history for each seed, and two ordinary agents.

    The `witness` trains beside the first row. The `stand_in` holds the settings and the clock, and
    takes a row's variables while someone looks at that member.
    """

    def __init__(self, make: Callable[..., Agent], seeds: Sequence[int], pair: Sequence[Agent]):
        """`make` makes the agent of a seed, and `pair` are new agents of the first two seeds."""
        self._make = make
        self.seeds = seeds
        self.witness, self.stand_in = pair
        self._changes: Sequence[_Change] = ()
        self._first_task = self._task_now()
        self._task_key = Run.of(self.stand_in).task.key()
        self.kept: list[Any] = [History() for _ in seeds]  # None once taken out
        self._unrecorded: list[list[Any]] = []  # by call and part: the results of the iterations
        self._recorded_to = 0
        self._width = 256 if len(seeds) > 128 else 32  # the rows of one call
        size = math.ceil(len(seeds) / self._width) * self._width  # a whole number of calls
        run = Run.of(self.stand_in)
        variables = _variables(self.stand_in)
        collector = run.loop.collector  # type: ignore[attr-defined]
        self._rows = {k: np.repeat(x[None], size, 0) for k, x in fetch(variables).items()}
        paths = {id(variable): path for path, variable in variables.items()}
        fresh = functools.partial(collector.fresh, run.learner)
        # A graph is much quicker, but might round in its own way.
        if not any(x.dtype.is_floating for x in tf.nest.flatten(fresh(0)[0].state)):
            fresh = tf.function(fresh, autograph=False).get_concrete_function(
                tf.TensorSpec([], tf.int64)
            )
        for row, run.seed in enumerate(seeds):
            self._rows[paths[id(run.clock.key)]][row] = run.seed_for("training")
            with tf.device(run.device):
                first = fresh(np.int64(run.seed_for("environments")))
            for variable, x in zip(collector.episodes.values, tf.nest.flatten(first), strict=True):
                self._rows[paths[id(variable)]][row] = x

    @staticmethod
    def suits(pair: Sequence[Agent], count: int) -> bool:
        """Whether `count` agents like this pair can be batched.

        They must be small, keep in step, and start alike but for their episodes.
        """
        first, second = map(Run.of, pair)
        if first.loop.name != "compiled" or first.replays or pair[0].whole_episodes:
            return False
        if first.task.is_game:  # each member's pool changes from Python
            return False
        if identify(first.task).differences(identify(second.task)):
            return False  # as when a function draws a map for each
        if first.eval_task and first.eval_task.given is not None:
            return False  # each member needs its own
        size = sum(math.prod(v.shape) for v in _variables(pair[0]).values())
        if count < _FEWEST or size > min(_LARGEST, psutil.virtual_memory().available / 32 / count):
            return False
        a, b = ([x for k, x in fetch(_variables(x)).items() if k.startswith("0/")] for x in pair)
        alike = first.signature() == second.signature() and all(map(np.array_equal, a, b))
        return alike and internals.AVAILABLE and Batch.allows(first.settings, {})

    @staticmethod
    def allows(config: Any, changes: dict[str, Any]) -> bool:
        """Whether a batch with these settings can stay one after these changes."""
        new = config.replace(**config.checked(changes))
        plain = not any(new.with_role("inspection", "output").values()) and not new.curves()
        plain &= not schedules_in(new)  # which Python moves, between two calls
        return plain and (new.optimizer, new.device) == (config.optimizer, config.device)

    @property
    def steps(self) -> int:
        return self.stand_in.steps

    def advance(self, until: int, each: Callable[..., Any] = map) -> list[int] | None:
        """Train toward that step, and return []. Or else name the rows at fault, or None for all.

        Rows that have been taken out have no history, and are never at fault.
        """
        run = Run.of(self.stand_in)
        stride = self.witness.rollout_length * run.settings.n_envs
        iterations_left = (until - self.steps + stride - 1) // stride  # rounded up
        count = min(iterations_left, lockstep.most_iterations(run.learner))
        starts = range(0, len(self.seeds), self._width)
        parts = [{k: x[i : i + self._width] for k, x in self._rows.items()} for i in starts]
        with run.up_to_date():
            self._note_task()
            run.task.lifting.note_training(run.task.tensor_env)
            run.loop.collector.take_up(run.learner)  # type: ignore[attr-defined]
            program = run.learner.program(lockstep.train_rows, run.loop.collector)  # type: ignore[attr-defined]
            try:
                program.prepare(parts[0], np.int64(0))
            except Exception:  # if the mistake is the user's, an ordinary agent will meet it too
                return None
            if program.provisional:  # it would be traced again for each call
                return None
            ends = list(each(lambda rows: program(rows, np.int64(count)), parts))
        rows = tree_map(lambda *x: np.concatenate(x), *(end[0] for end in ends))
        sound = np.concatenate([end[1][:count].all(0) for end in ends])
        if faulty := [i for i, history in enumerate(self.kept) if history and not sound[i]]:
            return faulty
        with deferred_interrupt():
            with contextlib.suppress(FloatingPointError, ValueError):
                self.witness.learn(count * stride, display=False)
            seen = fetch(_variables(self.witness))
            if not all(np.array_equal(x, rows[path][0]) for path, x in seen.items()):
                return None
            done = tree_map(lambda x: x[:count].copy(), [results for _, _, results in ends])
            self._rows = rows
            self._unrecorded = [*self._unrecorded, done]  # a new list, as a fork shares the old
            run.clock.steps.assign_add(count * stride)
            run.clock.iterations.assign_add(count)
        if (self.steps - self._recorded_to) * len(self.seeds) > _UNRECORDED:
            self._record()
        return []

    @property
    def histories(self) -> list[History]:
        self._record()
        return self.kept

    def _record(self) -> None:
        if not self._unrecorded:
            return
        run = Run.of(self.stand_in)
        with run.lock, deferred_interrupt():
            for part, calls in enumerate(zip(*self._unrecorded, strict=True)):
                flat, shape = tree_flatten(tree_map(lambda *x: np.concatenate(x), *calls))
                by_row = [np.ascontiguousarray(x.swapaxes(0, 1)) for x in flat]
                for history, *own in zip(self.kept[part * self._width :], *by_row, strict=False):
                    if history:
                        progress = Progress(self._recorded_to, *shape.unflatten(own))
                        history.record(progress, run.settings.log_every, run.settings.tracked)
            self._unrecorded = []
            self._recorded_to = self.steps

    @contextlib.contextmanager
    def as_agent(self, row: int) -> Iterator[Agent]:
        """The member, to look at for the length of the block."""
        agent = self.stand_in
        run = Run.of(agent)
        with run.lock:
            self._record()
            for path, variable in _variables(agent).items():
                variable.assign(self._rows[path][row])
            run.seed = agent.seed = self.seeds[row]
            run.history = agent.history = self.histories[row]
            try:
                yield agent
            finally:
                run.history = agent.history = History()

    def take_out(self, row: int) -> Agent:
        """The member as an ordinary agent. The batch no longer keeps its history."""
        with self.as_agent(row) as stand_in:
            agent = stand_in.fork()
        ours = Run.of(self.stand_in)
        theirs = Run.of(agent)
        share_attributes(ours.task, theirs.task)
        if ours.eval_task and theirs.eval_task:
            share_attributes(ours.eval_task, theirs.eval_task)
        start = functools.partial(_first_agent, self._make, self._first_task, self.seeds[row])
        theirs.timeline = Timeline(functools.partial(_again, start, self._changes))
        self.kept[row] = None
        return agent

    def set(self, **settings: Any) -> None:
        self._record()
        self.stand_in.set(**settings)
        known = len(self.witness.history.change_rows)
        self.witness.set(**settings)
        self.note(known, settings)

    def fork(self, **settings: Any) -> "Batch":
        histories = self.histories
        new = copy.copy(self)
        new.witness = self.witness.fork(**settings)
        new.stand_in = self.stand_in.fork(**settings)
        new.kept = [history and history.copy() for history in histories]
        new.note(len(self.witness.history.change_rows), settings)
        return new

    def rewind(self, step: int) -> "Batch | None":
        """The same training again from the start, or None if that cannot be done in a batch."""
        new = self._anew(functools.partial(self._make, env=copy_of_part(self._first_task, {})))
        for change in [*(x for x in self._changes if x.step < step), _Change(step)]:
            while new.steps < change.step:
                if new.advance(change.step) != []:
                    return None
            for agent in new.witness, new.stand_in:
                change.apply_to_task(agent)
            if change.settings:
                new = new.fork(**change.settings)
        # The task may read something else that has changed, such as a global.
        return new if new.witness.history.agrees_with(self.witness.history) else None

    def untrained(self) -> "Batch":
        changed = {name: x for change in self._changes for name, x in change.settings.items()}
        return self._anew(functools.partial(self._make, **changed, env=self._task_now()))

    def _task_now(self) -> Any:
        """The task as it is now: its id, or a copy of the user's tensor environment."""
        return copy_of_part(Run.of(self.stand_in).task.source, {})

    def _note_task(self) -> None:
        """If the user has changed the task, keep a copy of it to rewind with."""
        key = Run.of(self.stand_in).task.key()
        if key != self._task_key:
            self._task_key = key
            self._changes = [*self._changes, _Change(self.steps, task=self._task_now())]

    def _anew(self, make: Callable[..., Agent]) -> "Batch":
        new = Batch(make, self.seeds, [make(seed) for seed in self.seeds[:2]])
        new.kept = [old and x for old, x in zip(self.kept, new.kept, strict=True)]
        return new

    def note(self, known: int, settings: dict[str, Any]) -> None:
        """Record a change that the witness has had, whose history held `known` others."""
        self._changes = [*self._changes, _Change(self.steps, settings)]
        for history in filter(None, self.kept):
            history.change_rows += self.witness.history.change_rows[known:]


def _variables(agent: Agent) -> dict[str, tf.Variable]:
    run: Any = Run.of(agent)
    return lockstep.own_variables(run.learner, run.loop.collector)


def _first_agent(make: Callable[..., Agent], task: Any, seed: int) -> Agent:
    """A new member, on its own copy of the task as that was at first."""
    return make(seed, env=copy_of_part(task, {}))


def _again(start: Callable[[], Agent], changes: Sequence[_Change], step: int) -> Agent:
    """A member as it was at a step in the batch, by training it alone."""
    agent = start()
    for change in [*(x for x in changes if x.step < step), _Change(step)]:
        agent.learn(change.step - agent.steps, display=False)
        change.apply_to_task(agent)
        if change.settings:
            agent = agent.fork(**change.settings)
    return agent
