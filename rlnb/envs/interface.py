"""What passes from a batch of environments to the loops, whichever kind they are."""

from typing import NamedTuple, Protocol

import numpy as np

from rlnb.backend.frameworks import Nest, Tensor


class Percept(NamedTuple):
    """What an agent is given to act on, with a row for each environment."""

    observation: Nest
    episode_start: Tensor  # True at an episode's first observation
    reward: Tensor  # for the previous action; 0 at an episode's start
    action_mask: Tensor | None  # True for the allowed actions, if the task says
    info: Nest = None  # in training, the entries of `info` that the algorithm learns from


class Outcome(NamedTuple):
    """What an action led to, before any reset."""

    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    next_observation: Nest
    next_action_mask: Tensor | None
    valid: Tensor  # False where the step was no transition, such as a vector environment's reset
    next_info: Nest = None


class Envs(Protocol):
    """A batch of environments stepped from Python. Each starts again when its episode ends."""

    n: int

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        """Each `group_size` neighbouring environments get the same start."""

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]: ...

    def measures(self, i: int) -> dict[str, float]:
        """The task's own measures of the episode that the last step ended in environment `i`."""

    def render(self) -> np.ndarray | None:
        """A picture of one environment, which is the first unless a `Tap` says otherwise."""

    def close(self) -> None: ...
