"""Shapley values, which share out a function's result among its inputs (Shapley 1953).

Start from a *background* example, and give the inputs their real values one at a time, in some
order. Each input is credited with the change that it makes. Its Shapley value is the mean of that
over the orders and the examples, which a sample of both estimates (Štrumbelj and Kononenko 2014).
"""

import numpy as np


def draw_turns(generator: np.random.Generator, n_pairs: int, n_inputs: int) -> np.ndarray:
    """[2 × n_pairs, n_inputs]: for each order, the turn at which each input gets its real value.

    Each order is followed by its reverse. That makes the estimate exact for a function in which
    the inputs act alone or in twos.
    """
    turns = np.array([generator.permutation(n_inputs) for _ in range(n_pairs)])
    return np.stack([turns, n_inputs - 1 - turns], axis=1).reshape(-1, n_inputs)


def shapley_values(results: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """[input, output], from `results[order, k, output]`: the function after k inputs' turns."""
    changes = np.diff(results, axis=1)
    return np.take_along_axis(changes, turns[..., None], axis=1).mean(axis=0)
