"""Random numbers for the exercises' cases: ordinary ones, and plain ones to work by hand."""

import math
import random

import numpy as np


class Draw(random.Random):
    """Python's generator, as NumPy's may change its numbers from one version to the next."""

    def number(self, low=-9.0, high=9.0):
        return round(self.uniform(low, high), 1)

    def share(self, low=0.05, high=0.95):
        return round(self.uniform(low, high), 2)

    def gamma(self, edge=1.0):
        return self.choice([edge, 0.9, 0.99, self.share(), self.share(), self.share()])

    def size(self):
        return self.randint(2, 5)

    def values(self, *shape):
        """All different, as either of two equal actions would be right. Often all negative."""
        level = self.choice([0, 0, 0, 0, 100, -100, -100, -2000])
        tenths = self.sample(range(level - 90, level + 90), int(np.prod(shape)))
        return np.reshape(tenths, shape) / 10

    def small(self, *shape):
        """For exercises on tensors, where float32 would blur large numbers' differences."""
        return np.reshape(self.sample(range(-300, 300), int(np.prod(shape))), shape) / 100

    def chances(self, *shape):
        """Rows that add up to 1."""
        rows = [self.choices(range(shape[-1]), k=10) for _ in range(int(np.prod(shape[:-1])))]
        return np.reshape([np.bincount(x, minlength=shape[-1]) for x in rows], shape) / 10

    def ends(self, *shape):
        """Flags as an agent has them: 1.0 or 0.0."""
        return np.reshape(self.flags(int(np.prod(shape)), 0.3), shape).astype(float)

    def flags(self, n, chance=0.4):
        return [self.random() < chance for _ in range(n)]

    def counts(self, n):
        return [self.randint(1, 30) for _ in range(n)]

    def scores(self, n):
        """With ties, as when several runs reach a task's ceiling."""
        return [min(self.number(0, 750), 500.0) for _ in range(n)]


class PlainDraw(Draw):
    """Small whole numbers and round shares. A 0 or a 1 would hide a part of a formula."""

    def number(self, low=-9.0, high=9.0):
        whole = [x for x in range(math.ceil(low), math.floor(high) + 1) if x not in (-1, 0, 1)]
        return float(self.choice(whole)) if whole else super().number(low, high)

    def share(self, low=0.05, high=0.95):
        fitting = [x for x in (0.1, 0.2, 0.4, 0.6, 0.8, 1.5) if low <= x <= high]
        return self.choice(fitting) if fitting else super().share(low, high)

    def gamma(self, edge=1.0):
        return 0.9 if edge else 0.8  # so that γ and λ differ

    def size(self):
        return self.choice([2, 2, 3])

    def values(self, *shape):
        count = int(np.prod(shape))
        sizes = np.float64(self.sample(range(2, max(10, count + 2)), count))
        signs = self.choice([1, 1, -1, self.choices([1, -1], k=count)])
        return np.reshape(signs * sizes, shape)

    def small(self, *shape):
        count = int(np.prod(shape))
        sizes = range(1, max(4, count))
        return np.reshape(np.float64(self.sample([*sizes, *(-x for x in sizes)], count)), shape)

    def counts(self, n):
        return [self.choice([2, 4, 5, 10]) for _ in range(n)]

    def scores(self, n):
        return [self.choice([10.0, 20.0, 40.0, 70.0, 90.0]) for _ in range(n)]
