"""Keeps traced graphs in the cache, so that a new process need not run the Python again."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from rlnb.compiler import internals
from rlnb.compiler.lasting import Doubt, lasting_key, own_modules
from rlnb.runtime import cache

T = TypeVar("T")


class _Entry(NamedTuple):
    modules: dict[str, str]  # what rlnb's own held at the time
    value: Any


def kept(key: Callable[[], Hashable], device: str, trace: Callable[[], tuple[T, bool]]) -> T:
    """The first result of `trace()`, now or in an earlier process. Its second allows keeping it."""
    try:
        if not (internals.AVAILABLE and cache.folder()):
            raise Doubt
        name, modules = lasting_key(key(), device), own_modules()
    except Doubt:
        name = ""
    if not name:
        return trace()[0]
    entry = cache.read(name)
    if entry and all(entry.modules.get(module, held) == held for module, held in modules.items()):
        return entry.value
    value, may_keep = trace()
    with contextlib.suppress(Doubt):
        # Another cell may have changed something meanwhile, or the traced code itself.
        now = own_modules()
        if may_keep and lasting_key(key(), device) == name and modules.items() <= now.items():
            cache.write(name, _Entry(now, value))
    return value
