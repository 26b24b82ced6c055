"""Turns what a user's policy gives into actions that the task allows."""

import inspect
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.backend.checks import FRACTION, check_argument, one_of
from rlnb.backend.frameworks import Nest, keras, tf
from rlnb.envs.actions import parts_of_action
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale

PolicySource: TypeAlias = Callable[..., ArrayLike] | keras.Model | None

_OUTPUTS = one_of("actions", "q_values", "logits", "probabilities")
_ON_REQUEST = "action_mask", "episode_start"  # for a function with a parameter of that name
_LEEWAY = 0.01  # in a sum of probabilities, as 16-bit layers need


class Chooser:
    """Chooses for a batch of environments. `space` has their actions, numbered from 0."""

    def __init__(
        self,
        policy: PolicySource,
        outputs: str,
        epsilon: float,
        space: Space,
        random: np.random.Generator,
    ) -> None:
        self._outputs = check_argument("outputs", outputs, _OUTPUTS)
        self._epsilon = check_argument("epsilon", epsilon, FRACTION)
        self._space = space
        self._random = random
        self._counts = parts_of_action(space)[0]
        if self._outputs != "actions" and not self._counts:
            raise ValueError(
                f"outputs={outputs!r} is for actions that can be counted. For {space}, the policy "
                "must give the actions themselves, with any noise added."
            )
        self._policy, self._asks_for = _as_function(policy)
        self._model = policy if isinstance(policy, keras.Model) else None

    def __call__(self, percept: Percept) -> np.ndarray:
        n, mask = len(percept.reward), percept.action_mask
        if self._policy is None:
            return self._at_random(n, mask)
        # Copies, since the policy may write to what it is given, and the rollout holds that too.
        seen = tree_map(np.copy, percept)
        given = self._policy(seen.observation, **{k: getattr(seen, k) for k in self._asks_for})
        if self._outputs == "actions":
            action = self._checked_actions(given, n, mask)
        else:
            action = self._best(self._scores(given, n, seen.observation), mask)
        if self._epsilon:
            explores = self._random.random(n) < self._epsilon
            action[explores] = self._at_random(n, mask)[explores]
        return action

    def _at_random(self, n: int, mask: np.ndarray | None) -> np.ndarray:
        if self._counts:
            return self._best(self._random.random((n, sum(self._counts))), mask)
        middle, reach = action_scale(self._space)
        return middle + reach * self._random.uniform(-1, 1, (n, *middle.shape)).astype(np.float32)

    def _best(self, scores: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """In each part of the action, the allowed value with the highest score."""
        if mask is not None:
            scores = np.where(mask, np.nan_to_num(scores), -np.inf)  # allowed beats all the rest
        best = [part.argmax(axis=1) for part in self._in_parts(scores)]
        return best[0] if isinstance(self._space, spaces.Discrete) else np.stack(best, axis=1)

    def _in_parts(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.cumsum(self._counts[:-1], dtype=int), axis=1)

    def _scores(self, given: ArrayLike, n: int, seen: Nest) -> np.ndarray:
        """Numbers of which the highest is the action to take."""
        numbers = _numbers(given)
        shape = n, sum(self._counts)
        if numbers.shape != shape:
            raise ValueError(
                f"With outputs={self._outputs!r}, the policy must give a number for each action in "
                f"each environment, with shape {shape}; got {numbers.shape}."
            )
        if self._outputs == "q_values":
            return numbers
        if self._outputs == "logits" and self._are_probabilities(numbers):
            self._refuse_softmax(seen)
        if self._outputs == "probabilities":
            if not self._are_probabilities(numbers):
                raise ValueError(
                    f"The policy's probabilities must be at least 0, and sum to 1; got {numbers}. "
                    "For a model that does not end in softmax, give outputs='logits'."
                )
            with np.errstate(divide="ignore"):
                numbers = np.log(numbers)
        # Adding this noise draws each action with the chance softmax(logits): the Gumbel-max trick.
        return numbers + self._random.gumbel(size=shape)

    def _are_probabilities(self, numbers: np.ndarray) -> bool:
        sums = np.array([part.sum(axis=1) for part in self._in_parts(numbers)])
        return bool((numbers >= 0).all() and (abs(sums - 1) < _LEEWAY).all())

    def _refuse_softmax(self, observation: Nest) -> None:
        """Logits may sum to 1 by chance. Only a softmax's outputs do so whatever its weights."""
        if self._model is None:
            return
        noise = np.random.default_rng(0)
        weights = [
            weight + noise.normal(size=weight.shape).astype(weight.dtype)
            for weight in self._model.trainable_weights
        ]
        with keras.StatelessScope(list(zip(self._model.trainable_weights, weights, strict=True))):
            outputs = np.asarray(self._model(tree_map(tf.constant, observation)), float)
        if self._are_probabilities(outputs):
            raise ValueError(
                "The model ends in softmax, so it gives no logits: give outputs='probabilities'."
            )

    def _checked_actions(self, given: ArrayLike, n: int, mask: np.ndarray | None) -> np.ndarray:
        action = _numbers(given)
        shape = n, *(self._space.shape or ())
        if action.size == n == np.prod(shape):  # [n] and [n, 1] can mean only one thing
            action = action.reshape(shape)
        if action.shape != shape:
            mend = ""
            if self._counts and action.shape == (n, sum(self._counts)):
                mend = " To choose by these, give outputs='q_values', 'logits' or 'probabilities'."
            raise ValueError(
                f"The policy must give an action for each environment, with shape {shape}; got "
                f"{action.shape}.{mend}"
            )
        if not self._counts:
            if np.isinf(action).any():
                raise FloatingPointError(f"The policy gave an infinite action: {action}.")
            return action.astype(np.float32)
        parts = action.reshape(n, -1)
        if ((parts < 0) | (parts >= self._counts) | (parts != parts.round())).any():
            raise ValueError(
                f"The policy gave {action}, but actions are whole numbers from 0, in {self._space}."
            )
        if mask is not None:
            self._refuse_forbidden(parts.astype(np.int64), mask)
        return action.astype(np.int64)

    def _refuse_forbidden(self, parts: np.ndarray, mask: np.ndarray) -> None:
        for chosen, allowed in zip(parts.T, self._in_parts(mask), strict=True):
            # After an episode's end, a vector environment may allow nothing. It ignores the action.
            forbidden = ~allowed[np.arange(len(chosen)), chosen] & allowed.any(axis=1)
            if forbidden.any():
                raise ValueError(
                    f"The policy chose {chosen[forbidden][0]}, which the action mask forbids. "
                    "Give the function a parameter called action_mask, and heed that."
                )


def _as_function(policy: PolicySource) -> tuple[Callable[..., ArrayLike] | None, list[str]]:
    """The policy as a function, and the names of what it asks for beside the observation."""
    if policy is None:
        return None, []
    if isinstance(policy, keras.Model):
        return policy.predict_on_batch, []  # which is compiled, and several times as quick
    if not callable(policy):
        raise TypeError(
            "policy must be a function of a batch of observations, a Keras model, or None for "
            f"random actions; got {policy!r}."
        )
    try:
        parameters = inspect.signature(policy).parameters
    except ValueError:  # as for some built-in functions
        return policy, []
    return policy, [name for name in _ON_REQUEST if name in parameters]


def _numbers(given: ArrayLike) -> np.ndarray:
    try:
        numbers = np.array(given, float)
    except (TypeError, ValueError):
        raise ValueError(
            f"The policy must give one array of numbers; got {given!r:.200}."
        ) from None
    if np.isnan(numbers).any():
        raise FloatingPointError(
            f"The policy gave NaN or nothing: {given!r:.200}. If it is a network, its training has "
            "diverged: try a lower learning rate."
        )
    return numbers
