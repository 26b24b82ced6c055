"""`plot_imagined`: what an agent's models expect of some actions, beside what really came."""

from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from matplotlib.figure import Figure
from optree import tree_map

from rlnb.backend.checks import OPTIONAL_COUNT, Number, check_argument
from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.spaces import keyed_parts
from rlnb.maths.random import Random
from rlnb.parts.dynamics import Dynamics, Imagined
from rlnb.training import evaluation
from rlnb.training.loops.learner import Learner
from rlnb.training.recorder import observation_columns
from rlnb.training.run import Run
from rlnb.views.figure import OwnAxes
from rlnb.views.imagined import Trajectories, plot_trajectories

_MOST_NUMBERS = 12  # of an observation, that are drawn unless the user names them
_END = "chance that it has ended"


class Imagines(Protocol):
    """An algorithm that can take a step through its models of the task."""

    dynamics: Dynamics

    def imagine(self, observation: Nest, action: Tensor, random: Random) -> Imagined: ...


def imagined_futures(agent: Imagines, start: Nest, actions: Tensor, random: Random) -> Imagined:
    """Take these actions from one observation, in each future. Fields start with [step, future]."""

    def for_each_future(x: Tensor) -> Tensor:
        return tf.stack([x] * agent.dynamics.futures)

    def step(observation: Nest, t: Tensor) -> tuple[Nest, Imagined]:
        action = for_each_future(tf.gather(actions, t))
        imagined = agent.imagine(observation, action, random.at(t))
        return imagined.next_observation, imagined

    return scan(step, tree_map(for_each_future, start), actions.shape[0])[1]


def _imagine(learner: Learner, start: Nest, actions: Tensor) -> Imagined:
    agent: Any = learner.algorithm
    with learner.live():
        return imagined_futures(agent, start, actions, Random(0))


def plot_imagined(
    agent: Any,
    *columns: str,
    start: int = 0,
    steps: int | None = None,
    seed: int | None = None,
    ax: OwnAxes = None,
) -> Figure:
    """Part of a real episode, and what each model imagines of the same actions.

    The models are shown the observation at step `start`, and no later one. They go on for `steps`
    steps, by default twice the horizon. Name numbers of the observation, or "reward", to draw
    only those. `seed` chooses the episode. Training is not affected.
    """
    run = Run.of(agent)
    start = check_argument("start", start, Number(0, whole=True))
    steps = check_argument("steps", steps, OPTIONAL_COUNT) or 2 * run.settings.horizon
    names = observation_columns(run.task)
    known = [*names, "reward", _END]
    for name in columns:
        if name not in known:
            raise ValueError(f"There is no column {name!r}; there are {known!r:.1000}.")

    with run.up_to_date():
        episode = evaluation.first_steps(run, start + steps, seed)
        if (length := len(episode.reward)) <= start:
            raise ValueError(f"This episode lasts {length} step(s), so start must be below that.")
        real = tree_map(lambda x: x[start:], episode)
        first = tree_map(lambda x: x[0], real.observation)
        # The last action is repeated, so that an episode of any length uses the same program.
        actions = real.action[np.minimum(np.arange(steps), length - start - 1)]
        imagined = run.learner.program(_imagine).once(first, actions)
        imagined = tree_map(lambda x: x[: length - start], imagined)

    space, time = run.task.observation_space, np.arange(start, length + 1)
    seen = _numbers(space, real.observation, 1)[:1], _numbers(space, real.next_observation, 1)
    expected = _numbers(space, imagined.next_observation, 2)
    expected = np.concatenate([np.broadcast_to(seen[0], expected[:1].shape), expected])
    curves = [
        Trajectories(name, time, np.concatenate(seen)[:, i], expected[:, :, i])
        for i, name in enumerate(names)
    ]
    ended = 1 - np.cumprod(1 - imagined.end, axis=0)
    outcomes = [
        Trajectories("reward", time[1:], real.reward, imagined.reward),
        Trajectories(_END, time[1:], real.terminated, ended),
    ]

    title = f"{run.title}: real and imagined, for the same actions"
    if columns:
        chosen = [[*curves, *outcomes][known.index(name)] for name in columns]
    else:
        may_end = real.terminated.any() or ended.max() > 0.2
        chosen = [*curves[:_MOST_NUMBERS], *outcomes[: 2 if may_end else 1]]
        if len(names) > _MOST_NUMBERS:
            title += f" ({_MOST_NUMBERS} of {len(names)} numbers)"
    horizon = start + run.settings.horizon
    return plot_trajectories(chosen, run.settings.ensemble_size, horizon, title, ax)


def _numbers(space: Space, observations: Nest, axes: int) -> np.ndarray:
    """With so many leading axes, and then the numbers in the order of `observation_columns`."""
    parts = []
    for keys, _ in keyed_parts(space):
        part = observations
        for key in keys:
            part = part[key]
        parts.append(part.reshape(*part.shape[:axes], -1))
    return np.concatenate(parts, axis=-1).astype(float)
