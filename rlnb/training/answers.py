"""Runs the programs behind `predict` and `value`, between whose calls a user may change anything.

A small network takes microseconds, so each call only checks that nothing has changed. A `Watch`
looks at the code and the settings, and a `LiveFunction` at the variables.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager

import numpy as np
from optree import tree_map

from rlnb.backend.compiler.fingerprint import sources_of
from rlnb.backend.compiler.live_numpy import LiveFunction
from rlnb.backend.compiler.program import Program
from rlnb.backend.compiler.watch import Watch
from rlnb.backend.frameworks import Nest, tf
from rlnb.backend.state import variables_of
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import has_image
from rlnb.models.custom import watch_layers
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import Bits

# Beyond these, XLA is quicker than NumPy, though a call into it takes about 0.3 ms.
_MOST_WEIGHTS = 400_000
_MOST_ROWS = 64
_KEYS_AT_A_TIME = 64


class Answers:
    """Hold the run's lock for each of these methods, and call `catch_up` first."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.keys = Bits([learner.context.seed_for("predict")], 0, _KEYS_AT_A_TIME)
        self._watch: Watch | None = None
        self._watch_is_due = False
        self._answerers: dict[Hashable, _Answerer] = {}
        self._forms: dict[int, Nest] = {}  # by the number of rows: a state with the right shapes

    def catch_up(self, up_to_date: Callable[[], AbstractContextManager[None]]) -> None:
        """Bring the run up to date, unless nothing has changed since the last time."""
        if self._watch and self._watch.sees_no_change():
            return
        # Making a watch takes a millisecond, which is lost on a user who changes something for
        # every call. So it waits for the call after a change. Eager code has no need of one.
        is_due = self._watch_is_due and not self._learner.settings.eager
        self._watch, self._watch_is_due = None, not is_due
        watch = _watch_of(self._learner) if is_due else None  # first, so that no change slips by
        with up_to_date():
            programs = self._learner.programs.values()
            self._answerers = {k: x for k, x in self._answerers.items() if x.program in programs}
            self._forms = {}
        self._watch = watch

    def checked_state(self, state: Nest, n: int) -> Nest:
        """A user's state for `n` observations, or a blank one in place of None."""
        form = self._forms.get(n)
        if form is None or (form and state is None):  # a blank state may be read from variables
            form = tree_map(np.asarray, self._learner.playing_state(n))
            self._forms = {n: form}
        if state is None:
            return form
        if not isinstance(state, dict) or tree_map(np.shape, state) != tree_map(np.shape, form):
            raise ValueError(
                f"state must be None, or what predict returned for {n} observation(s)."
            )
        return tree_map(lambda blank, x: np.asarray(x, blank.dtype), form, state)

    def run(
        self, function: Callable[..., Nest], percept: Percept, state: Nest, draws: bool
    ) -> Nest:
        """`function(learner, percept, state)`. If it `draws`, a random word comes after those."""
        name = function, len(percept.reward), percept.action_mask is None
        if name not in self._answerers:
            keys = self.keys if draws else None
            self._answerers[name] = _Answerer(self._learner, function, percept, state, keys)
        answerer = self._answerers[name]
        if answerer.program.provisional:  # so the form of its state may change unseen too
            self._forms = {}
        return answerer(percept, state)


def _watch_of(learner: Learner) -> Watch:
    """Sees any change to the learner's signature or its programs."""
    watch = Watch()
    watch.add(learner.programs)
    for holder in learner, learner.context, learner.task, learner.algorithm:  # of the facts
        watch.add(holder)
    for network in learner.context.models.networks:
        watch_layers(network.model, watch)
    for source in sources_of(learner.facts, variables_of(learner.algorithm).values()):
        watch.add(source)
    return watch


class _Answerer:
    """One function for one size of batch: in NumPy if that is quicker, and gives the same."""

    def __init__(
        self,
        learner: Learner,
        function: Callable[..., Nest],
        percept: Percept,
        state: Nest,
        keys: Bits | None,
    ) -> None:
        self.program = learner.program(function)
        self._keys = keys
        self.quick: LiveFunction | None = None
        if _suits_numpy(learner, len(percept.reward)) and not self.program.provisional:
            example = (percept, state) if keys is None else (percept, state, keys.rows[0])
            self.quick = _in_numpy(self.program, example, ahead=keys is not None)

    def __call__(self, percept: Percept, state: Nest) -> Nest:
        keys, quick = self._keys, self.quick
        if keys is None:
            return (quick or self.program.once)(percept, state)
        if quick is None:
            return self.program.once(percept, state, keys.next())
        row = keys.next_row()
        quick.look_ahead(keys.rows)
        return quick(percept, state, row)


def _suits_numpy(learner: Learner, rows: int) -> bool:
    """Whether it is worth tracing a function to see if NumPy can run it."""
    if rows > _MOST_ROWS or not learner.device.startswith("CPU"):
        return False
    if learner.algorithm.acts_by_search or has_image(learner.task.observation_space):
        return False
    return _are_few(learner.acting_variables().values())


def _in_numpy(program: Program, example: tuple[Nest, ...], ahead: bool) -> LiveFunction | None:
    """The program in NumPy, if for the example that gives what the model itself does."""
    function = program.in_numpy(*example, ahead=ahead)
    if function is None or program.provisional:
        return None
    if function.graph.dtypes & {tf.float16, tf.bfloat16}:  # NumPy is slow and rough with these
        return None
    if not _are_few(program.variables[path] for path in function.graph.variables):
        return None
    quick = LiveFunction(function, program.variables)
    return quick if quick.agrees_with(program, example, ahead) else None


def _are_few(variables: Iterable[tf.Variable]) -> bool:
    return sum(math.prod(v.shape) for v in variables) <= _MOST_WEIGHTS
