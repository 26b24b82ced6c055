"""Measures the networks' health every `health_every` steps, for `history.health`.

It is done between two calls of the loop, by a small program of its own that only reads. So the
program that trains, and its results, are the same with it and without it.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.rollout import Rollout, merge_time
from rlnb.models.units import Units, dead_share, recording_units, saturated_share
from rlnb.parts.actor import Critic
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.records.history import HEALTH_CURVES
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import fetch
from rlnb.training.loops.samples import FEWEST_STEPS, SAMPLE_SIZE, measured_networks
from rlnb.training.run import Run

_HALVINGS = 4  # of the period, for the first measurements
_EARLIEST = 1000  # steps
_BEFORE_COMPILING = 12  # measurements, which take less time as plain Python than compiling does


class _Sight(NamedTuple):
    """What the agent makes of some steps: first of their observations, and then of their next."""

    units: list[Units]
    value: Tensor | None
    q: Tensor | None  # for each Discrete action, or for the continuous action that was taken
    reward: Tensor  # as the agent learns from it


_failed: weakref.WeakSet[Program] = weakref.WeakSet()  # these are not traced again


def is_measured(run: Run) -> bool:
    return bool(run.settings.health_every and measured_networks(run.learner))


def next_due(run: Run, step: int) -> float:
    """The first step after this one at which a measurement is due."""
    every = run.settings.health_every
    if not every:
        return math.inf
    # A short run is to have a curve too, and a network changes fastest at first.
    early = [every // 2**halvings for halvings in range(1, _HALVINGS + 1)]
    due = [x for x in early if x > step and x >= _EARLIEST]
    return min(due, default=(step // every + 1) * every)


def curve_names(run: Run) -> list[str]:
    """The curves that the run has. Before the first measurement, those that it may have."""
    if measured := run.history.tables["health"].names[1:]:
        return measured
    return list(HEALTH_CURVES) if is_measured(run) else []


def record_if_due(run: Run, first_step: int, rollouts: Sequence[Rollout]) -> None:
    """Add a row if one has fallen due since `first_step`."""
    if run.steps >= next_due(run, first_step) and is_measured(run):
        with np.errstate(all="ignore"):  # the numbers of a diverging network may overflow
            run.history.record_health(step=run.steps, **_measure(run, rollouts))


def _measure(run: Run, rollouts: Sequence[Rollout]) -> dict[str, float]:
    """Whichever of the curves can be had."""
    row = _weight_size(run.learner)
    if replays := list(run.replays.values()):
        look, steps = _look_at_replayed, _from_memory(run.learner, replays[0].memory)
    else:
        look, steps = _look_through_window, _from_rollouts(rollouts)
    eager = len(run.history.tables["health"]) < _BEFORE_COMPILING
    if steps is None or (sight := _call(run.learner, look, steps, eager)) is None:
        return row

    observations = tree_leaves(steps.observation)
    if sight.units and any((x != x[0]).any() for x in observations):  # or all would seem dead
        row["dead_units"] = dead_share(sight.units)
    if (saturated := saturated_share(sight.units)) is not None:
        row["saturated_units"] = saturated
    if sight.value is not None:
        row["td_error"] = _td_error(sight, steps, run.settings.at(run.steps)["gamma"])
    return row


def _weight_size(learner: Learner) -> dict[str, float]:
    """The root mean square of the trainable weights."""
    weights = {str(id(w)): w for network in measured_networks(learner) for w in network.weights}
    if not weights:
        return {}
    arrays = fetch(weights).values()
    squares = sum(np.square(x, dtype=float).sum() for x in arrays)
    return {"weight_size": float(np.sqrt(squares / sum(x.size for x in arrays)))}


def _td_error(sight: _Sight, steps: Rollout, gamma: float) -> float:
    """The mean size of r + γ V(s′) − Q(s, a), with V(s) in place of Q if the agent has none."""
    value, next_value = np.split(np.asarray(sight.value), 2)
    if sight.q is None:
        expected = value
    elif sight.q.ndim == 2:
        expected = sight.q[np.arange(SAMPLE_SIZE), steps.action]
    else:
        expected = sight.q
    target = sight.reward + gamma * np.where(steps.terminated > 0, 0, next_value)
    return float(np.abs(target - expected).mean())


# ---- A sample is a `Rollout` whose fields start with [SAMPLE_SIZE], and not with time ----


def _from_memory(learner: Learner, memory: ReplayMemory) -> Rollout | None:
    """Steps from all over a replay memory. Their observations are whole windows."""
    if (held := len(memory)) < FEWEST_STEPS:
        return None
    batch = memory.get(np.random.default_rng(0).integers(held, size=SAMPLE_SIZE))
    shared = {name: x for name, x in batch._asdict().items() if name in Rollout._fields}
    state = tree_map(np.asarray, learner.playing_state(SAMPLE_SIZE))
    start = np.ones(SAMPLE_SIZE, bool)
    steps = Rollout(
        **shared, episode_start=start, valid=batch.weight, state=state, next_state=state
    )
    return _real_steps(steps)


def _from_rollouts(rollouts: Sequence[Rollout]) -> Rollout | None:
    def joined(*fields: np.ndarray) -> np.ndarray:
        return np.concatenate([x.reshape(-1, *x.shape[2:]) for x in fields])

    if not rollouts:
        return None
    return _real_steps(tree_map(joined, *(x._replace(info=None, next_info=None) for x in rollouts)))


def _real_steps(steps: Rollout) -> Rollout | None:
    """`SAMPLE_SIZE` of the steps that are not padding, with repeats if there are fewer."""
    real = np.flatnonzero(steps.valid)
    if len(real) < FEWEST_STEPS:
        return None
    rows = np.resize(np.random.default_rng(0).permutation(real), SAMPLE_SIZE)
    return tree_map(lambda x: x[rows], steps)


# ---- The program ----


def _call(
    learner: Learner, look: Callable[..., _Sight], steps: Rollout, eager: bool
) -> _Sight | None:
    """None if the agent cannot be asked."""
    # NumPy would compile nothing, but its threads spin on afterwards, and slow training down.
    program = learner.program(look)
    if program in _failed:
        return None
    try:
        return program.run_eagerly((steps,)) if eager else program(steps)
    except Exception:  # a user's `appraise` may fail, and training does not need it
        if not eager:
            _failed.add(program)
        return None


def _look_through_window(learner: Learner, steps: Rollout) -> _Sight:
    """For steps that hold the task's own observations and rewards."""
    with learner.live():
        seen = learner.seen(tree_map(lambda x: x[None], steps))
    return _look(learner, merge_time(seen))


def _look_at_replayed(learner: Learner, steps: Rollout) -> _Sight:
    """For steps from replay. Recurrent layers go on from the state that is stored with them."""
    with learner.live():
        replay = parts_in(learner.algorithm, Replay)[0]
        if stored := replay.stored_state(steps.extras):
            goes_on, state = tf.zeros(SAMPLE_SIZE, tf.bool), steps.state | stored
            percept = Percept(steps.observation, goes_on, tf.zeros(SAMPLE_SIZE), steps.action_mask)
            next_state = dict(state)
            for part in parts_in(learner.algorithm):
                next_state |= part.remember(percept, state)
            steps = steps._replace(episode_start=goes_on, state=state, next_state=next_state)
    return _look(learner, steps)


def _look(learner: Learner, steps: Rollout) -> _Sight:
    def joined(now: Nest, then: Nest) -> Nest:
        return tree_map(lambda a, b: tf.concat([a, b], axis=0), now, then)

    percept = Percept(
        observation=joined(steps.observation, steps.next_observation),
        episode_start=joined(steps.episode_start, np.zeros(SAMPLE_SIZE, bool)),
        reward=joined(np.zeros(SAMPLE_SIZE, np.float32), steps.reward),
        action_mask=joined(steps.action_mask, steps.next_action_mask),
    )
    algorithm, networks = learner.algorithm, measured_networks(learner)
    with learner.live():
        with recording_units(network.model for network in networks) as units:
            appraisal = algorithm.appraise(percept, joined(steps.state, steps.next_state))
            if not tree_leaves(appraisal) and not units:  # it has not called its network
                networks[0].run_on(percept.observation, joined(steps.action, steps.action))
        q = appraisal.q
        if q is None and (critics := parts_in(algorithm, Critic)):
            q = critics[0](steps.observation, steps.action)
    by_observation = [x for x in units if x.outputs.shape[0] == 2 * SAMPLE_SIZE]
    return _Sight(by_observation, appraisal.value, q, steps.reward)
