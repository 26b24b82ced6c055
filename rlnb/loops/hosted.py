"""The hosted loop: Python steps the environments, and acting and updating are compiled."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from rlnb.envs.contract import BrokenContract
from rlnb.envs.interface import Envs
from rlnb.envs.tensor_batch import TensorEnvs
from rlnb.loops.algorithm import Algorithm
from rlnb.loops.base import (
    CALL_SECONDS,
    Goal,
    Loop,
    Progress,
    check_converging,
    check_finite,
    figure_columns,
    summary,
)
from rlnb.loops.collectors import HostedCollector, blank_rollout
from rlnb.loops.policy import HostedPolicy, fetch, policy_variables, read
from rlnb.loops.stepping import noted_update, rehearse
from rlnb.memory.rollout import Rollout
from rlnb.runtime.backend import Nest, Tensor
from rlnb.runtime.flow import when
from rlnb.runtime.program import Program


def _update(agent: Algorithm, rollout: Rollout, real: Tensor) -> Nest:
    with agent._live():
        figures = when(real, lambda: agent._learn_from(rollout))
    return figures, agent._descent.diverged.read_value(), read(policy_variables(agent))


def _update_program(agent: Algorithm) -> Program:
    return agent._program(_update, xla=agent._why_python() is None)


def _noted_program(agent: Algorithm) -> Program:
    return agent._program(noted_update, xla=agent._why_python() is None)


class HostedLoop(Loop):
    name = "hosted"

    def __init__(self, agent: Algorithm, envs: Envs, seed: int, stop_at_end: bool = False) -> None:
        self._collector = HostedCollector(agent, envs, seed, stop_at_end)
        self._update: Program | None = None

    def prepare(self, agent: Algorithm) -> None:
        if (update := _update_program(agent)) is not self._update:
            envs = self._collector.envs
            if isinstance(envs, TensorEnvs):
                envs.refresh()
            self._policy = HostedPolicy(agent, envs.n)
            update.prepare(blank_rollout(agent, envs.n), np.False_)
            self._update = update

    def advance(self, agent: Algorithm, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        update, values = _update_program(agent), fetch(self._policy.variables)
        deadline = time.perf_counter() + CALL_SECONDS
        first_step = steps = agent.steps
        episodes, results = 0, []
        try:
            while steps < goal.steps and episodes < goal.episodes:
                self._policy.bind(values)
                rollout = self._collector.collect(
                    self._policy, lambda: stop() or time.perf_counter() > deadline
                )
                if rollout is None:
                    break
                check_finite(rollout, steps)
                reward, ended, valid = summary(rollout)
                figures, diverged, values = update(rollout, np.True_)
                results.append((reward, ended, valid, figures))
                steps, episodes = steps + valid.sum(), episodes + ended.sum()
                if diverged:
                    check_converging(agent)
        except BrokenContract as error:
            error.add_note(f"That was just after step {steps:,} of training.")
            raise
        finally:  # the iterations before a fault belong in the history
            if results:
                rewards, ends, valids, rows = zip(*results, strict=True)
                arrays = np.array(rewards), np.array(ends), np.array(valids)
                yield Progress(first_step, *arrays, figure_columns(rows))

    def prepare_step(self, agent: Algorithm) -> None:
        self.prepare(agent)
        _noted_program(agent).prepare(blank_rollout(agent, self._collector.envs.n), np.False_)

    def step(self, agent: Algorithm, stop: Callable[[], bool]) -> Iterator[Progress]:
        self._policy.bind(fetch(self._policy.variables))
        if (rollout := self._collector.collect(self._policy, stop)) is None:
            return
        check_finite(rollout, first_step := agent.steps)
        if agent._why_python():  # what Python has done cannot be undone, so there is no rehearsal
            seen = _noted_program(agent)(rollout, np.True_)
            figures = seen["figures"]
        else:
            seen = rehearse(agent, _noted_program(agent), rollout, np.True_)
            figures = _update_program(agent)(rollout, np.True_)[0]
        reward, ended, valid = (x[None] for x in summary(rollout))
        yield Progress(first_step, reward, ended, valid, figure_columns([figures]), seen=seen)
        check_converging(agent)

    def restart(self, agent: Algorithm, seed: int) -> None:
        self._collector.restart(seed)

    def close(self) -> None:
        self._collector.envs.close()
