"""What every loop offers the run, and what it reports back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from optree import tree_leaves

from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import tf
from rlnb.backend.state import variables_of
from rlnb.envs.spaces import Stray, counted_parts, outside
from rlnb.memory.rollout import Rollout
from rlnb.records.progress import Progress
from rlnb.training.loops.learner import Learner

CALL_SECONDS = 0.1  # how long a loop runs before it hands control back to Python


class Goal(NamedTuple):
    """A loop stops at the end of the first iteration that reaches either number."""

    steps: int  # in all
    episodes: int  # from now


class Episodes(NamedTuple):
    """A copy of the episodes in progress, for a loop that holds them in Python."""

    copy: Any = None
    nbytes: int = 0


# Of an iteration's last step, its rewards and its figures: whether to pause before it.
Pause = Callable[[int, list[float], dict[str, float]], bool]


class Loop(ABC):
    """Moves data between a `Learner` and a batch of environments, and reports its `Progress`."""

    name: str
    takes_vectors = True  # whether it can run a vector environment

    @property
    def is_idle(self) -> bool:
        """Between calls: whether the environments hold still."""
        return True

    @property
    def mid_rollout(self) -> bool:
        """Between calls: whether it holds steps that are not yet learned from."""
        return False

    def needs_restart(self, learner: Learner, one_iteration: bool) -> bool:
        """Whether the episodes in progress must be abandoned before the loop is prepared.

        `one_iteration` is for `step` and `collect`, and otherwise it is for `advance`.
        """
        return False

    @abstractmethod
    def prepare(self, learner: Learner) -> None:
        """Compile whatever `advance` needs. An interrupt here does no harm."""

    @abstractmethod
    def advance(self, learner: Learner, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        """Train for about `CALL_SECONDS`. If this raises, `restart` must come next."""

    def advance_until(
        self, learner: Learner, goal: Goal, stop: Callable[[], bool], pause: Pause
    ) -> Iterator[Progress]:
        """`advance`, but stop just before an iteration for which `pause` holds, if it can.

        Here it cannot, and ends the call as usual.
        """
        for progress in self.advance(learner, goal, stop):
            first_pause(progress, pause)
            yield progress

    def episodes(self, learner: Learner, most_bytes: float) -> Episodes | None:
        """What it takes, beside the variables, to do the same again. None if nothing would do."""
        return None

    def resume(self, learner: Learner, episodes: Episodes) -> None:  # noqa: B027
        """Go on from the copy that `episodes` made."""

    @abstractmethod
    def prepare_step(self, learner: Learner) -> None:
        """Compile whatever `step` needs."""

    @abstractmethod
    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        """`advance` by one iteration, and keep its intermediate values."""

    @abstractmethod
    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout | None:
        """The acting half of an iteration alone, or None if `stop()` came first."""

    @abstractmethod
    def restart(self, learner: Learner, seed: int) -> None:
        """Abandon the episodes in progress."""

    def findings(self, learner: Learner) -> dict[str, float]:
        """Any figures of its own, to keep with each evaluation in training."""
        return {}

    def renew(self, learner: Learner) -> None:  # noqa: B027
        """Make the environments again, as the task now is. `restart` must come next."""

    def finish(self) -> None:  # noqa: B027
        """End whatever runs only for the length of one `learn`."""

    def close(self) -> None:  # noqa: B027
        """Release the environments."""


class RepeatableLoop(Loop):
    """A loop whose whole state is in variables, so that it can take back what it has done."""

    def episodes(self, learner: Learner, most_bytes: float) -> Episodes:
        return Episodes()

    def advance_until(
        self, learner: Learner, goal: Goal, stop: Callable[[], bool], pause: Pause
    ) -> Iterator[Progress]:
        undo = undoing(variables_of((learner, self)))
        calls = self.advance(learner, goal, stop)
        progress = next(calls)
        step = first_pause(progress, pause)
        if step is None or learner.context.why_python:  # what Python has done cannot be undone
            yield progress
            yield from calls
            return
        undo()
        while learner.steps < step:
            yield from self.advance(learner, goal._replace(steps=step), stop)


def undoing(variables: Mapping[str, tf.Variable]) -> Callable[[], None]:
    """A function that gives the variables their present values again."""
    kept = [(variable, variable.read_value()) for variable in variables.values()]

    def undo() -> None:
        for variable, value in kept:
            variable.assign(value)

    return undo


def first_pause(progress: Progress, pause: Pause) -> int | None:
    """The step from which the first iteration starts for which `pause` holds."""
    start, names = progress.first_step, list(progress.figures)
    figures = zip(*(x.tolist() for x in progress.figures.values()), strict=True)
    for reward, valid, row in zip(progress.reward, progress.valid, figures, strict=True):
        rewards = reward[valid].tolist()
        end = start + len(rewards) + progress.untaken
        if pause(end, rewards, dict(zip(names, row, strict=True))):
            return start
        start = end
    return None


def summary(rollout: Rollout) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The reward, ended, valid and numbers of a `Progress`, for one iteration."""
    valid = rollout.valid > 0
    numbers = {name: x for name, x in (rollout.next_info or {}).items() if len(x.shape) == 2}
    return rollout.reward, (rollout.terminated + rollout.truncated > 0) & valid, valid, numbers


def progress_of(first_step: int, summaries: Sequence[Any], rows: Sequence[Figures]) -> Progress:
    """The report of some iterations, from the `summary` and the figures of each."""
    reward, ended, valid, numbers = zip(*summaries, strict=True)
    stacked = {name: np.array([x[name] for x in numbers]) for name in numbers[0]}
    arrays = np.array(reward), np.array(ended), np.array(valid)
    return Progress(first_step, *arrays, stacked, figure_columns(rows))


def figure_columns(rows: Sequence[Figures]) -> dict[str, np.ndarray]:
    """The figures of several iterations, by name. One that made no update may have none."""
    fullest_first = sorted(rows, key=len, reverse=True)  # so that the order is always the same
    names = dict.fromkeys(["updates", *(name for row in fullest_first for name in row)])
    return {name: np.array([row.get(name, 0) for row in rows], np.float32) for name in names}


def check_finite(rollout: Rollout, first_step: int) -> None:
    """Raise if the environment gave NaN or infinity."""
    observations, reward = (rollout.next_observation, rollout.observation), rollout.reward
    parts = [("observation", x) for x in tree_leaves(observations)] + [("reward", reward)]
    for source, values in parts:
        if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
            t, env = np.argwhere(~np.isfinite(values))[0][:2]
            raise not_finite(source, f"at step {first_step + t * reward.shape[1] + env + 1:,}")


def check_inside(space: Space, rollout: Rollout, first_step: int) -> None:
    """Raise if a tensor environment gave an observation outside its space."""
    for observation in rollout.observation, rollout.next_observation:
        for part, x in counted_parts(space, observation):
            wrong = outside(part, x).reshape(*rollout.valid.shape, -1).any(-1) & (rollout.valid > 0)
            for t, env in np.argwhere(wrong)[:1]:
                step = first_step + t * wrong.shape[1] + env + 1
                raise Stray(x[t, env], part, f"at step {step:,}")


def not_finite(source: str, when: str) -> FloatingPointError:
    return FloatingPointError(
        f"The environment gave a NaN or infinite {source} {when}. Training stopped before "
        "learning from it; the weights and the history are kept."
    )


def check_converging(learner: Learner) -> None:
    """Raise if the optimiser has refused a step."""
    if refusing := [descent for descent in learner.descents if descent.diverged.numpy()]:
        for descent in refusing:
            descent.diverged.assign(False)
        raise FloatingPointError(
            f"The loss or its gradient became NaN or infinite at step {learner.steps:,}. The last "
            "finite weights and the history are kept. Try a lower learning_rate or max_grad_norm, "
            "and check the scale of the rewards and observations."
        )
