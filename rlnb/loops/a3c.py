"""A3C's workers: threads that each act and compute gradients with a local copy of the network."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlnb.loops.algorithm import Algorithm, Figures
from rlnb.loops.base import Progress, check_finite, check_inside
from rlnb.loops.collectors import HostedCollector, TensorCollector, blank_rollout
from rlnb.loops.crew import AsynchronousLoop, Crew
from rlnb.loops.gradients import apply_gradient, compute_gradient
from rlnb.loops.policy import HostedPolicy, Values, fetch, read
from rlnb.memory.rollout import Rollout
from rlnb.runtime.backend import Nest, Tensor, devices, tf
from rlnb.runtime.cores import allowed
from rlnb.runtime.state import clone, variables_of

_COPIED = "network", "_clock", "_return_moments"  # what a worker has its own copy of


def _copied_variables(agent: Algorithm) -> dict[str, tf.Variable]:
    return variables_of([{name.lstrip("_"): getattr(agent, name) for name in _COPIED}])


def _synchronize(local: Algorithm, values: Values) -> None:
    for path, variable in _copied_variables(local).items():
        variable.assign(values[path])


def _gradient(local: Algorithm, values: Values, rollout: Rollout) -> Nest:
    _synchronize(local, values)
    gradient, figures = compute_gradient(local, rollout)
    return gradient, figures, [v.read_value() for v in local.network.others]


def _act_and_gradient(
    local: Algorithm, collector: TensorCollector, values: Values, index: Tensor
) -> Nest:
    _synchronize(local, values)
    with local._live():
        rollout = collector.collect(local, local._clock.random(1 + index))
    return rollout, *_gradient(local, values, rollout)


def _apply(agent: Algorithm, work: Nest, real: Tensor) -> Nest:
    rollout, gradient, figures, statistics = work
    figures, diverged = apply_gradient(agent, gradient, figures, rollout, real)
    for variable, value in zip(agent.network.others, statistics, strict=True):
        variable.assign(tf.where(real, value, variable))  # BatchNormalization's, and the like
    agent._clock.tick(rollout.valid, real)
    return figures, diverged, read(_copied_variables(agent))


class Worker:
    """An environment, a local network, and the gradient last computed with them."""

    def __init__(self, agent: Algorithm, index: int, values: Values) -> None:
        task, n_envs = agent._task, agent.config.n_envs
        self._seed = seed = agent._environment_seed() + index * n_envs
        self.index, self.values, self.version = index, values, 0
        self.work: Nest = None  # computed, and not yet applied
        self.running = False  # whether its thread is using its environments
        self.local = local = copy.copy(agent)
        gpus = devices("GPU") if agent.config.device == "auto" else []
        vars(local).update(device=gpus[index % len(gpus)] if gpus else agent.device, _programs={})
        del local._descent  # the optimiser is shared, and only the global agent uses it
        with tf.device(local.device):
            vars(local).update({name: clone(getattr(agent, name)) for name in _COPIED})
            self.collector: Any
            if task.tensor_env is not None:
                self.collector = TensorCollector(local, task.batch(n_envs), seed)
            else:
                envs = task.open(n_envs) if index == 0 else task.open_copies(n_envs)
                self.collector = HostedCollector(local, envs, seed)

    def prepare(self) -> Nest:
        """Compile. Returns a piece of work with the shapes of a real one."""
        local, collector = self.local, self.collector
        if isinstance(collector, TensorCollector):
            example = local._program(_act_and_gradient, collector)(self.values, np.int64(0))
            collector.restart(local, self._seed)  # that was only a trial
            return example
        self._policy = HostedPolicy(local, collector.envs.n)
        local._program(_synchronize).prepare(self.values)
        rollout = blank_rollout(local, collector.envs.n)
        return rollout, *local._program(_gradient)(self.values, rollout)

    def compute(self, crew: Crew) -> Nest:
        """Act with the local weights, and compute the gradient. None if stopped on the way."""
        local, collector = self.local, self.collector
        if isinstance(collector, TensorCollector):
            return local._program(_act_and_gradient, collector)(self.values, np.int64(self.index))
        self._policy.bind(self.values)
        if self._policy.quick is None:
            local._program(_synchronize)(self.values)
        rollout = collector.collect(self._policy, lambda: crew.stopping)
        return rollout and (rollout, *local._program(_gradient)(self.values, rollout))

    def close(self) -> None:
        if isinstance(self.collector, HostedCollector):
            self.collector.envs.close()


class A3CLoop(AsynchronousLoop):
    def __init__(self) -> None:
        super().__init__()
        self._workers: list[Worker] = []
        self._apply: Any = None
        self._values: Values = {}

    def prepare(self, agent: Algorithm) -> None:
        if (apply := agent._program(_apply)) is not self._apply:
            agent._restart_episodes()
            values = fetch(_copied_variables(agent))
            for index in range(allowed("n_workers", agent.config.n_workers)):
                self._workers.append(Worker(agent, index, values))
                apply.prepare(self._workers[-1].prepare(), np.False_)
            self._apply = apply
        if self._crew is None:
            self._crew = Crew()
            for worker in self._workers:
                self._crew.start(f"worker {worker.index}", self._run, worker, self._crew)

    def _run(self, worker: Worker, crew: Crew) -> None:
        worker.running = True
        try:
            self._work(worker, crew)
        finally:
            worker.running = False
            if worker not in self._workers:  # it was stuck, and has been given up
                worker.close()

    def _work(self, worker: Worker, crew: Crew) -> None:
        while True:
            if worker.work is None:
                if not worker.collector.mid_rollout:
                    with crew.when(self._wants_steps):  # copy the global weights
                        worker.values, worker.version = self._values, self._version
                worker.work = worker.compute(crew)
            with crew.when(self._wants_steps):  # apply the gradient, however old it is by now
                rollout = worker.work[0]
                check_finite(rollout, self._steps)
                check_inside(worker.local.observation_space, rollout, self._steps)
                figures, diverged, self._values = self._apply(worker.work, np.True_)
                figures = self._count_update(figures, diverged, worker.version)
                self._report(worker.index, rollout, figures | {"worker": worker.index})
                worker.work = None

    def step(self, agent: Algorithm, stop: Callable[[], bool]) -> Iterator[Progress]:
        for progress in super().step(agent, stop):
            yield progress._replace(figures=progress.figures | {"worker": np.zeros(1)})

    def _open(self, agent: Algorithm) -> None:
        self._values = fetch(_copied_variables(agent))

    def _status(self, seconds: float, trainings: int) -> Figures:
        return {"n_workers": len(self._workers)}

    def finish(self) -> None:
        """End the threads. The workers keep their episodes, for the next `learn`."""
        crew, self._crew = self._crew, None
        if crew is not None:
            crew.stop()
            if not crew.join():  # one is stuck in its environment, which cannot be used again
                self._dismiss()

    def close(self) -> None:
        super().close()
        self._dismiss()

    def _dismiss(self) -> None:
        workers, self._workers, self._apply = self._workers, [], None
        for worker in workers:
            if not worker.running:
                worker.close()
