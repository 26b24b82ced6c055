"""Sums up, for each episode, the numbers that its steps gave in `info`."""

from collections.abc import Mapping

import numpy as np

Track = tuple[tuple[str, str], ...]  # the `track` setting: names, each with one of `WAYS`
WAYS = "sum", "mean", "last", "max", "min"


class Tally:
    """`running` holds, for each entry of a `Track`, [so far, steps that gave it] by environment."""

    def __init__(self) -> None:
        self.running: dict[tuple[str, str], np.ndarray] = {}

    def add(
        self,
        track: Track,
        numbers: Mapping[str, np.ndarray],
        ended: np.ndarray,
        valid: np.ndarray,
        begun: np.ndarray | bool = False,
    ) -> dict[str, np.ndarray]:
        """A value for each episode that these steps end. The arrays are [time, environment].

        A step that gave no number has NaN. `begun` says which episodes were under way before.
        """
        number, current = numbered(ended)
        results, running, n = {}, {}, ended.shape[1]
        for name, way in track:
            values = numbers[name].reshape(ended.shape).astype(float)
            given = valid & ~np.isnan(values)
            total, count = state = np.zeros((2, current.max() + 1))
            total[:] = 0 if way in ("sum", "mean") else np.nan
            if (kept := self.running.get((name, way))) is None:
                count[:n] = np.where(begun, np.nan, 0)  # their first steps were not looked at
            else:
                state[:, : min(n, kept.shape[1])] = kept[:, :n]
            if way == "last":
                total[number[given]] = values[given]
            else:
                {"max": np.fmax, "min": np.fmin}.get(way, np.add).at(
                    total, number[given], values[given]
                )
            np.add.at(count, number[given], 1)
            with np.errstate(invalid="ignore"):
                result = total / count if way == "mean" else total + 0 * count
            results[name] = result[number[ended]]
            idle = np.empty((2, 0)) if kept is None else kept[:, n:]  # other workers' environments
            running[name, way] = np.hstack([state[:, current], idle])
        self.running = running
        return results


def numbered(ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The episode of each step, and each environment's afterwards. Of n, e has e, e + n..."""
    finished, n = ended.cumsum(0), ended.shape[1]
    return (finished - ended) * n + np.arange(n), finished[-1] * n + np.arange(n)
