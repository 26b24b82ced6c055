"""Keeps a view of an array a view, as in `self.position = self.state[:2]`, when both are copied.

`deepcopy` and `pickle` give each array numbers of its own, so a write to one would no longer
reach the other.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Recipe = tuple[Callable[..., np.ndarray], tuple[Any, ...]]  # as `pickle` takes it


def shared_views(objects: Iterable[object]) -> list[np.ndarray]:
    """The views among the objects whose base is among them too, or has another view there."""
    arrays = {id(x): x for x in objects if type(x) is np.ndarray and not x.dtype.hasobject}
    views = [x for x in arrays.values() if type(x.base) is np.ndarray and x.base.flags.forc]
    counts = Counter(id(view.base) for view in views)
    return [view for view in views if id(view.base) in arrays or counts[id(view.base)] > 1]


def view_recipe(view: np.ndarray) -> Recipe:
    """A function and its arguments, which make the view again. The first argument is its base."""
    base = view.base
    assert isinstance(base, np.ndarray)
    return _view, (base, view.ctypes.data - base.ctypes.data, view.shape, view.dtype, view.strides)


def _view(
    base: np.ndarray, offset: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]
) -> np.ndarray:
    return np.ndarray(shape, dtype, base, offset, strides)


def copy_views(objects: Iterable[object], memo: dict[int, Any]) -> None:
    """Put copies of the shared views, and of their bases, in a memo for `deepcopy`."""
    for view in shared_views(objects):
        make, (base, *place) = view_recipe(view)
        memo[id(view)] = make(copy.deepcopy(base, memo), *place)
