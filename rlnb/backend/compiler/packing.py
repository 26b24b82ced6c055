"""Joins many small arrays into a few, as each costs about 20 µs to enter or leave TensorFlow."""

import itertools
import math
from typing import Any

import numpy as np
import optree

from rlnb.backend.frameworks import Nest, tf

_SMALL = 65_536  # elements; a larger array is not worth copying


class Packing:
    """For nests shaped like an example: one vector for each dtype. Takes arrays or tensors."""

    def __init__(self, example: Nest) -> None:
        leaves, self._structure = optree.tree_flatten(example)
        self._shapes = [tuple(x.shape) for x in leaves]
        groups: dict[Any, list[int]] = {}
        for i, x in enumerate(leaves):
            is_small = math.prod(x.shape) <= _SMALL
            key = str(x.dtype) if is_small else i  # a large one has a vector to itself
            groups.setdefault(key, []).append(i)
        self._groups = list(groups.values())
        self._places: list[Any] = [None] * len(leaves)  # each leaf's vector, and its part of that
        for k, group in enumerate(self._groups):
            sizes = [math.prod(self._shapes[i]) for i in group]
            for i, end, size in zip(group, itertools.accumulate(sizes), sizes, strict=True):
                is_scalar = not self._shapes[i]
                part = end - 1 if is_scalar else slice(end - size, end)
                self._places[i] = k, part

    def pack(self, leaves: list[Any]) -> list[Any]:
        if leaves and isinstance(leaves[0], np.ndarray | np.generic):
            return [np.concatenate([leaves[i] for i in group], axis=None) for group in self._groups]
        return [
            tf.concat([tf.reshape(leaves[i], [-1]) for i in group], 0) for group in self._groups
        ]

    def unpack(self, vectors: list[Any]) -> Nest:
        if vectors and isinstance(vectors[0], np.ndarray):
            leaves = [
                vectors[k][part].reshape(shape) if len(shape) > 1 else vectors[k][part]
                for (k, part), shape in zip(self._places, self._shapes, strict=True)
            ]
        else:  # not with `tf.split`, which on a GPU needs XLA for most dtypes
            leaves = [
                tf.reshape(vectors[k][part], shape)
                for (k, part), shape in zip(self._places, self._shapes, strict=True)
            ]
        return self._structure.unflatten(leaves)
