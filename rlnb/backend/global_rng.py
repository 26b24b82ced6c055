"""Keeps code that draws from Python's or NumPy's global generator to a stream of its own."""

import contextlib
import random
import threading
from collections.abc import Iterator

import numpy as np

_seeding = threading.RLock()  # threads may make agents at once


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, then put them back exactly."""
    with _seeding:
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        seed_globally(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def seed_globally(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


class OwnChance:
    """Inside `with`, the global generators go on from where they were last time inside it."""

    def __init__(self, seed: int) -> None:
        self._python = random.Random(seed).getstate()
        self._numpy: np.random.BitGenerator = np.random.MT19937(seed)

    def __enter__(self) -> None:
        python, numpy = random.getstate(), np.random.get_bit_generator()  # type: ignore[attr-defined]
        random.setstate(self._python)
        np.random.set_bit_generator(self._numpy)  # type: ignore[attr-defined]
        self._python, self._numpy = python, numpy

    def __exit__(self, *_: object) -> None:
        self.__enter__()  # swapping again puts them back

    def position(self) -> object:
        """Changes when something is drawn."""
        return self._python, str(self._numpy.state)
