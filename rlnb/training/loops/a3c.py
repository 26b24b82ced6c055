"""A3C's workers: threads that each act and compute gradients with a local copy of the network."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlnb.backend.cores import allowed
from rlnb.backend.devices import automatic_gpus
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.backend.state import clone, find, variables_of
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import ACTING
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.records.progress import Progress
from rlnb.training.loops.base import check_finite, check_inside, undoing
from rlnb.training.loops.collectors import HostedCollector, TensorCollector, blank_rollout
from rlnb.training.loops.gradients import apply_gradient, compute_gradient
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import HostedPolicy, Values, fetch, read
from rlnb.training.loops.worker_threads import AsynchronousLoop, Crew


def _copied_variables(learner: Learner) -> dict[str, tf.Variable]:
    """What a worker has its own copy of. Any other variable of the agent is shared."""
    owned = set(map(id, variables_of([learner.clock, *parts_in(learner.algorithm)]).values()))
    return {path: v for path, v in learner.acting_variables().items() if id(v) in owned}


def _statistics(learner: Learner) -> list[tf.Variable]:
    """The acting networks' variables that no gradient trains, such as BatchNormalization's."""
    return [v for x in parts_in(learner.algorithm, Network) if x.used_in_acting for v in x.others]


def _synchronize(local: Learner, values: Values) -> None:
    for path, variable in _copied_variables(local).items():
        variable.assign(values[path])


def _gradient(local: Learner, values: Values, rollout: Rollout) -> Nest:
    _synchronize(local, values)
    gradient, figures = compute_gradient(local, rollout)
    return gradient, figures, [v.read_value() for v in _statistics(local)]


def _act_and_gradient(
    local: Learner, collector: TensorCollector, values: Values, index: Tensor
) -> Nest:
    _synchronize(local, values)
    with local.live():
        rollout = collector.collect(local, local.clock.random(ACTING + index))
    return rollout, *_gradient(local, values, rollout)


def _apply(learner: Learner, work: Nest, real: Tensor) -> Nest:
    rollout, gradient, figures, statistics = work
    for variable, value in zip(_statistics(learner), statistics, strict=True):
        variable.assign(tf.where(real, value, variable))
    figures, diverged = apply_gradient(learner, gradient, figures, rollout, real)
    learner.clock.tick(tf.math.count_nonzero(rollout.valid), real)
    return figures, diverged, read(learner.acting_variables())


class Worker:
    """An environment, a local network, and the gradient last computed with them."""

    def __init__(self, learner: Learner, index: int, values: Values) -> None:
        task, n_envs = learner.task, learner.settings.n_envs
        self._seed = seed = learner.environment_seed() + index * n_envs
        self.index = index
        self.values = values  # the global weights, as it last copied them
        self.version = 0  # how many updates those had had
        self.work: Nest = None  # computed, and not yet applied
        self.running = False  # whether its thread is using its environments
        gpus = automatic_gpus(learner.settings.device)
        device = gpus[index % len(gpus)] if gpus else learner.device
        copied = set(map(id, _copied_variables(learner).values()))
        # The optimiser is shared, and only the global agent uses it.
        unused = {id(v) for descent in learner.descents for v in descent.own_variables()}

        def local_variable(variable: tf.Variable) -> tf.Variable | None:
            if id(variable) in copied:
                return clone(variable)
            return None if id(variable) in unused else variable

        with tf.device(device):
            self.local = local = learner.with_variables(local_variable)
            local.device = device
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
            collector.take_up(local)
            example = local.program(_act_and_gradient, collector)(self.values, np.int64(0))
            collector.restart(local, self._seed)  # that was only a trial
            return example
        self._policy = HostedPolicy(local, collector.envs.n)
        local.program(_synchronize).prepare(self.values)
        rollout = blank_rollout(local, collector.envs.n)
        return rollout, *local.program(_gradient)(self.values, rollout)

    def compute(self, crew: Crew, step: int) -> Nest:
        """Act with the local weights, and compute the gradient. None if stopped on the way."""
        local, collector = self.local, self.collector
        if isinstance(collector, TensorCollector):
            return local.program(_act_and_gradient, collector)(self.values, np.int64(self.index))
        self._policy.bind(self.values)
        if self._policy.quick is None:
            local.program(_synchronize)(self.values)
        weights = local.settings.reward_weights(step)
        rollout = collector.collect(self._policy, lambda: crew.stopping, weights)
        return rollout and (rollout, *local.program(_gradient)(self.values, rollout))

    def close(self) -> None:
        if isinstance(self.collector, HostedCollector):
            self.collector.envs.close()


class A3CLoop(AsynchronousLoop):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        self._workers: list[Worker] = []
        self._apply: Any = None
        self._values: Values = {}

    def _needs_new_workers(self, learner: Learner) -> bool:
        return learner.program(_apply) is not self._apply

    def prepare(self, learner: Learner) -> None:
        if self._needs_new_workers(learner):
            apply = learner.program(_apply)
            values = fetch(learner.acting_variables())
            # The workers share any plain Keras model, whose statistics their trials would change.
            undo = undoing(variables_of(find(learner.algorithm, keras.Layer)))
            for index in range(allowed("n_workers", learner.settings.n_workers)):
                self._workers.append(Worker(learner, index, values))
                apply.prepare(self._workers[-1].prepare(), np.False_)
            undo()
            self._apply = apply
        for worker in self._workers:
            if isinstance(worker.collector, TensorCollector):
                worker.collector.take_up(worker.local)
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
                worker.work = worker.compute(crew, self._steps)
            with crew.when(self._wants_steps):  # apply the gradient, however old it is by now
                rollout = worker.work[0]
                check_finite(rollout, self._steps)
                check_inside(worker.local.task.observation_space, rollout, self._steps)
                figures, diverged, self._values = self._apply(worker.work, np.True_)
                figures = self._count_update(figures, diverged, worker.version)
                self._report(worker.index, rollout, figures | {"worker": worker.index})
                worker.work = None

    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        for progress in super().step(learner, stop):
            yield progress._replace(figures=progress.figures | {"worker": np.zeros(1)})

    def _open(self, learner: Learner) -> None:
        self._values = fetch(learner.acting_variables())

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
