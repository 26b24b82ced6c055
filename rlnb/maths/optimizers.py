"""Optimisers as pure functions of a flat gradient, with the arithmetic of Keras's or PyTorch's.

Keras optimisers own their variables, so a program that used one could serve only one agent.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields

from rlnb.backend.frameworks import Tensor, tf

Moments = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Optimizer(ABC):
    """Chooses the direction of a step: weights ← weights − learning_rate × direction."""

    def __post_init__(self) -> None:
        for field in fields(self) if type(self) in OPTIMIZERS.values() else ():
            value = getattr(self, field.name)
            limit = float("inf") if field.name == "epsilon" else 1
            if not isinstance(value, int | float) or not 0 <= value < limit:
                raise ValueError(f"{self}: {field.name} must be at least 0 and below {limit}.")

    @abstractmethod
    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        """The direction and the new moments. They start at zero, and `count` starts at 1."""


@dataclass(frozen=True)
class SGD(Optimizer):
    """The gradient itself, with optional momentum."""

    momentum: float = 0.0

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        velocity = self.momentum * moments[0] + gradient
        return velocity, (velocity, moments[1])


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """The gradient over its recent size (Tieleman and Hinton 2012)."""

    rho: float = 0.99
    epsilon: float = 1e-7

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        square = self.rho * moments[1] + (1 - self.rho) * gradient**2
        return gradient * tf.math.rsqrt(square + self.epsilon), (moments[0], square)


@dataclass(frozen=True)
class Adam(Optimizer):
    """The gradient's recent mean over its recent size (Kingma and Ba 2015)."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        mean = self.beta_1 * moments[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * moments[1] + (1 - self.beta_2) * gradient**2
        # Both averages start at zero, which this factor makes up for.
        correction = tf.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)
        return correction * mean / (tf.sqrt(square) + self.epsilon), (mean, square)


@dataclass(frozen=True)
class Adadelta(Optimizer):
    """Steps sized by the recent steps (Zeiler 2012). Meant for a learning rate near 1."""

    rho: float = 0.95
    epsilon: float = 1e-7

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        square = self.rho * moments[1] + (1 - self.rho) * gradient**2
        step = gradient * tf.sqrt(moments[0] + self.epsilon) / tf.sqrt(square + self.epsilon)
        return step, (self.rho * moments[0] + (1 - self.rho) * step**2, square)


@dataclass(frozen=True)
class TorchRMSprop(RMSprop):
    """RMSprop as PyTorch and Stable-Baselines3 have it, with ε outside the square root."""

    epsilon: float = 1e-8

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        square = self.rho * moments[1] + (1 - self.rho) * gradient**2
        return gradient / (tf.sqrt(square) + self.epsilon), (moments[0], square)


@dataclass(frozen=True)
class TorchAdam(Adam):
    """Adam as PyTorch and Stable-Baselines3 have it, with ε added after the correction."""

    epsilon: float = 1e-8

    def direction(
        self, gradient: Tensor, moments: Moments, count: Tensor
    ) -> tuple[Tensor, Moments]:
        mean = self.beta_1 * moments[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * moments[1] + (1 - self.beta_2) * gradient**2
        corrected_mean = mean / (1 - self.beta_1**count)
        corrected_square = square / (1 - self.beta_2**count)
        return corrected_mean / (tf.sqrt(corrected_square) + self.epsilon), (mean, square)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": Adam,
    "rmsprop": RMSprop,
    "sgd": SGD,
    "adadelta": Adadelta,
    "torch_adam": TorchAdam,
    "torch_rmsprop": TorchRMSprop,
}


def clip_by_norm(gradient: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient, shortened to at most `limit`, and its length before that."""
    norm = tf.sqrt(tf.reduce_sum(gradient**2))
    return gradient * (limit / tf.maximum(norm, limit)), norm
