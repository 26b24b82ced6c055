"""Joins many small arrays into a few, as each costs about 20 µs to enter or leave TensorFlow."""

import itertools
import math
from typing import Any

import numpy as np
import optree

from rlnb.runtime.backend import Nest, tf

_SMALL = 65_536  # elements; a larger array is not worth copying


class Packing:
    """For nests shaped like an example: one vector for each dtype. Takes arrays or tensors."""

    def __init__(self, example: Nest) -> None:
        leaves, self._structure = optree.tree_flatten(example)
        self._shapes = [tuple(x.shape) for x in leaves]
        groups: dict[Any, list[int]] = {}
        for i, x in enumerate(leaves):
            groups.setdefault(str(x.dtype) if math.prod(x.shape) <= _SMALL else i, []).append(i)
        self._groups = list(groups.values())
        sizes = [[math.prod(self._shapes[i]) for i in group] for group in self._groups]
        self._edges = [[0, *itertools.accumulate(group)] for group in sizes]

    def pack(self, leaves: list[Any]) -> list[Any]:
        if leaves and isinstance(leaves[0], np.ndarray | np.generic):
            return [np.concatenate([leaves[i] for i in group], axis=None) for group in self._groups]
        return [
            tf.concat([tf.reshape(leaves[i], [-1]) for i in group], 0) for group in self._groups
        ]

    def unpack(self, vectors: list[Any]) -> Nest:
        leaves: list[Any] = [None] * len(self._shapes)
        for vector, group, edges in zip(vectors, self._groups, self._edges, strict=True):
            if isinstance(vector, np.ndarray):
                for i, start, end in zip(group, edges, edges[1:], strict=False):
                    leaves[i] = vector[start:end].reshape(self._shapes[i])[()]
            else:
                for i, part in zip(group, tf.split(vector, np.diff(edges).tolist()), strict=True):
                    leaves[i] = tf.reshape(part, self._shapes[i])
        return self._structure.unflatten(leaves)
