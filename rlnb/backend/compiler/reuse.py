"""The one rule for using a traced program again, in this process or in another.

A trace is *settled* if all the code that ran, and all that this code could read, is in its
fingerprint and free of doubt. A settled trace serves whoever has the same fingerprint. Any other
is *provisional*: it serves one `Lease`, until the user next has control. Tracing again takes a
second or so, and if the graph comes out the same, its machine code is still found.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any, NamedTuple

from rlnb.backend import cache
from rlnb.backend.compiler import internals
from rlnb.backend.compiler.canonical import canonical_library
from rlnb.backend.compiler.fingerprint import Fingerprint
from rlnb.backend.compiler.machine_code import machine
from rlnb.backend.compiler.own_code import OwnCode, own_code
from rlnb.backend.compiler.side_effects import run_watched
from rlnb.backend.frameworks import keras, tf

_MAX_PROGRAMS = 128


class Lease:
    """Holds provisional programs, for as long as the user can have changed nothing."""

    def __init__(self) -> None:
        self.term = 0
        self.programs: dict[Fingerprint, object] = {}

    def expire(self) -> None:
        self.programs = {}
        self.term += 1


class Trace(NamedTuple):
    value: Any  # what there is to keep
    concrete: Any  # TensorFlow's function
    portable: bool  # whether the value means the same in another process
    library: bytes = b""  # its `canonical_library`, if that is at hand

    def graph(self) -> str:
        return hashlib.blake2b(self.library or canonical_library(self.concrete)).hexdigest()


class Found(NamedTuple):
    program: Any
    provisional: bool


class _Entry(NamedTuple):
    own_code: dict[str, str]  # what rlnb's modules held at the time
    value: Any


_settled: OrderedDict[Hashable, _Entry] = OrderedDict()  # the least recently used first
_watched: dict[int, str] = {}  # by the hash of a provisional fingerprint: the graph last watched


def find_or_trace(
    describe: Callable[[], Fingerprint],
    trace: Callable[[], Trace],
    load: Callable[[Any], Any],
    device: str,
    lease: Lease,
    cells_can_run: Callable[[], bool],
) -> Found:
    """`load(trace().value)`, or an earlier one if the rule allows. Call it from one thread only."""
    known, own = describe(), own_code()
    entry = _settled.get(_slot(known))
    if entry and own.agrees_with(entry.own_code):
        _settled.move_to_end(_slot(known))
        return Found(entry.value, provisional=False)
    leased = lease.programs  # if the lease expires meanwhile, what is traced here goes with it
    if known in leased:
        return Found(leased[known], provisional=True)

    has_disk = internals.AVAILABLE and cache.folder() is not None
    entry = cache.read(lasting_key(known, device)) if has_disk else None
    if entry and own.agrees_with(entry.own_code):
        return _settle(known, own, load(entry.value))

    traced, understood = _trace(trace, known, own)
    if describe() != known and cells_can_run():  # one may have changed what had just been read
        known = describe()
        traced, understood = _trace(trace, known, own)
    # The traced code may have changed something itself, say to count its calls.
    after, own_after = describe(), own_code()
    program = load(traced.value)
    if not (understood and after == known and own_after.agrees_with(own.digests)):
        leased[after] = program
        return Found(program, provisional=True)
    if has_disk and traced.portable:
        cache.write(lasting_key(known, device), _Entry(own_after.digests, traced.value))
    return _settle(known, own_after, program)


def _trace(trace: Callable[[], Trace], known: Fingerprint, own: OwnCode) -> tuple[Trace, bool]:
    """Also returns whether the fingerprint accounts for all that the trace could have read."""
    if not (known.code or known.doubtful or own.has_users_code):
        traced = trace()
        return traced, _holds_only_known_variables(traced, known)

    # Watching more than doubles the time, so it is left out while the graph stays the same.
    number = hash((known.contents, own.has_users_code))
    if number in _watched:
        traced = trace()
        if traced.graph() == _watched[number]:
            return traced, False
    traced, ran = run_watched(trace, known, Trace.graph)
    understood = accounts_for(known, ran) and _holds_only_known_variables(traced, known)
    if not understood:
        _watched[number] = traced.graph()
    return traced, understood


def accounts_for(known: Fingerprint, ran: set[CodeType]) -> bool:
    """Whether the fingerprint holds this code of the user's, and all that it could read."""
    has_doubts = any(known.doubts.get(reader) for reader in (None, *ran))
    return ran <= known.code and not has_doubts


def _holds_only_known_variables(traced: Trace, known: Fingerprint) -> bool:
    variables: list[Any] = [identity.value for identity in known.variables]
    handles = {id(variable.handle) for variable in variables}
    return all(id(x) in handles for x in traced.concrete.captured_inputs if x.dtype == tf.resource)


def _settle(known: Fingerprint, own: OwnCode, program: object) -> Found:
    _settled[_slot(known)] = _Entry(own.digests, program)
    if len(_settled) > _MAX_PROGRAMS:
        _settled.popitem(last=False)
    return Found(program, provisional=False)


def _slot(known: Fingerprint) -> Hashable:
    """Its key in this process, where a program may hold on to a variable of the user's."""
    return known.contents, known.variables, global_options()


def lasting_key(known: Fingerprint, device: str) -> str:
    """Its key on disk."""
    return cache.digest([known.contents, global_options(), cache.releases(), machine(device)])


def global_options() -> Hashable:
    """Those of Keras and TensorFlow that change what is traced."""
    config = keras.config
    numbers = config.floatx(), config.epsilon(), config.dtype_policy().name
    numpy_rules = hasattr(tf.Tensor, "astype")  # for the types of results
    return numbers, config.image_data_format(), tf.config.functions_run_eagerly(), numpy_rules
