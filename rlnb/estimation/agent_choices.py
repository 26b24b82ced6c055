"""What an agent would do at each point of the logs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.adapters.contract import mask_in
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import layout
from rlnb.estimation.logs import Logs
from rlnb.estimation.reading import Situations
from rlnb.maths.random import Random
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.tables.columns import Columns
from rlnb.training import asking
from rlnb.training.loops.learner import Learner
from rlnb.training.run import Run

_DISCRETE_DRAWS, _CONTINUOUS_DRAWS = 32, 8  # that stand for a random policy, at each point


class Acting(NamedTuple):
    """As in `evaluate`."""

    deterministic: bool
    epsilon: float


def _act(explore: bool, learner: Learner, percept: Percept, state: Nest, key: Tensor) -> Nest:
    with learner.live():
        return learner.act(percept, state, Random(key), explore)


_ACTORS = {explore: functools.partial(_act, explore) for explore in (False, True)}


def has_memory(run: Run) -> bool:
    """Whether its actions depend on more than the present observation."""
    return bool(run.learner.playing_state(1))


def agent_choices(
    run: Run,
    data: ReplayMemory,
    logs: Logs,
    seen: Situations,
    acting: Acting,
    random: np.random.Generator,
) -> np.ndarray:
    """Probabilities or draws, in the terms of the data's actions."""
    seen = _as_the_agent_sees(run, data, seen)
    with run.up_to_date():
        follower = _Follower(run, logs, seen, acting, random)
        choices = _probabilities(follower) if logs.discrete else _draws(follower)

    ours, theirs = run.context.columns, data.columns
    if not (ours and theirs) or ours.action == theirs.action:
        return choices
    if logs.discrete:
        used = np.flatnonzero(choices.any(0))
        renumbered = np.zeros((len(choices), len(theirs.labels)), choices.dtype)
        renumbered[:, theirs.to_actions(ours.from_actions(used))] = choices[:, used]
        return renumbered
    amounts = ours.from_actions(choices.reshape(-1, choices.shape[-1]))
    return theirs.to_actions(amounts).reshape(choices.shape)


def _as_the_agent_sees(run: Run, data: ReplayMemory, seen: Situations) -> Situations:
    observation, mask = seen
    ours, theirs = run.context.columns, data.columns
    task = layout(run.task.observation_space, run.task.action_space)
    if ours and theirs and ours != theirs:
        _check_same_actions(run, ours, theirs)
        observation = ours.to_observations(theirs.from_observations(observation))
    elif task != (logged := layout(data.observation_space, data.action_space)):
        raise ValueError(f"The data is for the spaces {logged}, but {run.name} has {task}.")

    if run.task.has_mask and mask is None and (mask := mask_in(observation, {})) is None:
        raise ValueError(f"{run.task.name} forbids some actions, but the data has no action masks.")
    return Situations(observation, None if mask is None else mask.astype(bool))


def _check_same_actions(run: Run, ours: Columns, theirs: Columns) -> None:
    alike = ours.action_names == theirs.action_names and bool(ours.choices) == bool(theirs.choices)
    # A window of actions is given the logged ones, as the data numbers them.
    if not alike or (run.context.window.n_actions and ours.action != theirs.action):
        raise ValueError(
            "The data's actions are not held as the agent's are. Read the table with "
            "from_frame(..., columns=agent.columns)."
        )


class _Follower:
    """Leads an agent along the logged episodes, whatever it would have done itself."""

    def __init__(
        self, run: Run, logs: Logs, seen: Situations, acting: Acting, random: np.random.Generator
    ) -> None:
        self.run, self.logs, self.seen, self.acting, self.random = run, logs, seen, acting, random
        self.act = run.learner.program(_ACTORS[not acting.deterministic])

    def draws(self, count: int) -> np.ndarray:
        """[point, draw, ...]."""
        return self._at_each_point(
            lambda *situation: np.stack([self._step(*situation)[0] for _ in range(count)], 1)
        )

    def own_probabilities(self) -> np.ndarray | None:
        """π as the agent gives it, if it has one."""
        appraise = self.run.learner.program(asking.asker(asking.appraisal))
        return self._at_each_point(lambda *situation: appraise(*situation)[0].probabilities)

    def _step(self, percept: Percept, state: Nest) -> Nest:
        return self.act(percept, state, self.random.integers(2**63))

    def _at_each_point(self, ask: Callable[[Percept, Nest], Nest]) -> Nest:
        logs, remembers = self.logs, has_memory(self.run)
        # An agent that remembers nothing can be asked about all the points as if each began anew.
        starts = np.flatnonzero(logs.time == 0) if remembers else np.arange(len(logs.state))
        width = 16 if self.run.agent.acts_by_search else 1024
        blank = asking.initial_state(self.run, width)
        places, answers = [], []
        for first in range(0, len(starts), width):
            points = np.resize(starts[first : first + width], width)  # one size is compiled once
            going, state = np.ones(width, bool), blank
            reward, is_start = np.zeros(width, np.float32), going
            while going.any():
                observation, mask = tree_map(lambda x, at=points: x[at], self.seen)
                percept = Percept(observation, is_start, reward, mask)
                if (answer := ask(percept, state)) is None:
                    return None
                places.append(points[going])
                answers.append(answer[going])
                if not remembers:
                    break
                rows = np.minimum(points, len(logs) - 1)
                action = logs.action[rows].reshape(width, *self.run.task.action_space.shape or ())
                state = self.run.context.window.acted(self._step(percept, state)[1], action)
                going = going & (points < len(logs)) & (logs.following[rows] >= 0)
                points = np.where(going, logs.following[rows], points)
                reward, is_start = logs.reward[rows].astype(np.float32), np.zeros(width, bool)
        _, in_order = np.unique(np.concatenate(places), return_index=True)
        return np.concatenate(answers)[in_order]


def _probabilities(follower: _Follower) -> np.ndarray:
    space, mask = follower.run.task.action_space, follower.seen.action_mask
    assert isinstance(space, spaces.Discrete)
    draws, policy = follower.draws(2), None
    if (draws[:, 0] != draws[:, 1]).any():
        policy = follower.own_probabilities()
        if policy is None or not _could_give(policy, draws):
            draws, policy = follower.draws(_DISCRETE_DRAWS), None
    if policy is None:
        policy = np.stack([(draws == a).mean(1, dtype=np.float32) for a in range(space.n)], 1)

    allowed = np.ones(space.n) if mask is None else mask | ~mask.any(1, keepdims=True)
    at_random = allowed / allowed.sum(-1, keepdims=True)
    epsilon = follower.acting.epsilon
    return (1 - epsilon) * policy + epsilon * at_random if epsilon else policy


def _could_give(policy: np.ndarray, draws: np.ndarray) -> bool:
    """Whether the draws bear these probabilities out: an algorithm's `act` may not follow them."""
    chances = np.take_along_axis(policy, draws, axis=1)
    surprises = chances - (policy**2).sum(1, keepdims=True)
    shortfalls = np.bincount(draws.ravel(), minlength=policy.shape[1]) / draws.size - policy.mean(0)
    noise = 2.5 / np.sqrt(draws.size)  # five standard errors, at the most
    return bool(chances.all() and max(abs(surprises.mean()), np.abs(shortfalls).max()) < noise)


def _draws(follower: _Follower) -> np.ndarray:
    draws, epsilon = follower.draws(2), follower.acting.epsilon
    is_random = epsilon or (draws[:, 0] != draws[:, 1]).any()
    draws = follower.draws(_CONTINUOUS_DRAWS) if is_random else draws[:, :1]

    space, actions = follower.run.task.action_space, follower.run.task.actions
    assert isinstance(space, spaces.Box)
    if epsilon:
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        replaced = follower.random.random(draws.shape[:2]) < epsilon
        draws[replaced] = follower.random.uniform(low, high, draws[replaced].shape)
    taken = actions.values(draws.reshape(-1, *space.shape))
    return taken.reshape(*draws.shape[:2], -1).astype(float)
