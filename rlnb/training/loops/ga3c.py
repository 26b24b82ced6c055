"""GA3C's three kinds of thread, and the two queues between them.

    workers ──states──▶ prediction queue ──▶ predictors ──actions──▶ workers
    workers ──rollouts──▶ training queue ──▶ trainers

There is one network. A worker holds only its environments, which run in a process of their own.
"""

import contextlib
import math
import queue
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.adapters.env_process import EnvProcess
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.backend.compiler.program import pad_rows
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.worker import end_workers
from rlnb.envs.interface import Percept
from rlnb.memory.rollout import Rollout
from rlnb.training.loops.adjustment import Adjuster, Counts
from rlnb.training.loops.base import check_finite
from rlnb.training.loops.collectors import HostedCollector, blank_rollout
from rlnb.training.loops.gradients import apply_gradient, compute_gradient
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import Bits, HostedPolicy, Values, fetch, policy_variables, read
from rlnb.training.loops.worker_threads import AsynchronousLoop, Crew


def _apply(
    learner: Learner, gradient: Tensor, figures: Figures, rollout: Rollout, step: Tensor
) -> Nest:
    """Apply a gradient at this step of the schedules. A negative step does nothing."""
    learner.clock.steps.assign(tf.maximum(learner.clock.steps, step))
    figures, diverged = apply_gradient(learner, gradient, figures, rollout, step >= 0)
    return figures, diverged, read(policy_variables(learner))


def _round_up(count: int, smallest: int = 1) -> int:
    """Each batch size is compiled, so batches are padded to `smallest` times a power of two."""
    return smallest * 2 ** max(0, math.ceil(math.log2(count / smallest)))


def join_rollouts(rollouts: list[Rollout], width: int) -> Rollout:
    """Rollouts side by side, with rollouts of padding until there are `width`."""
    padding = [tree_map(np.zeros_like, rollouts[0])] * (width - len(rollouts))
    return tree_map(lambda *columns: np.concatenate(columns, axis=1), *rollouts, *padding)


class GA3CLoop(AsynchronousLoop):
    takes_vectors = False

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        self._n_envs = learner.settings.n_envs
        self._stops_at_ends = self._n_envs == 1  # several never end together, and so just go on
        self._apply: Any = None
        self._adjuster: Adjuster | None = None
        self._values: Values = {}
        self._batches = self._answers = 0
        self._processes: list[EnvProcess] = []
        self._tensor_envs: list[TensorEnvs] = []

    @property
    def counts(self) -> Counts:
        assert self._adjuster is not None
        return self._adjuster.counts

    def _needs_new_workers(self, learner: Learner) -> bool:
        return self._crew is None or learner.program(_apply) is not self._apply

    def prepare(self, learner: Learner) -> None:
        config = self._config = learner.settings
        wanted = Counts(config.n_workers, config.n_predictors, config.n_trainers)
        if self._adjuster is None or self._adjuster.start != wanted:
            self._adjuster = Adjuster(wanted, learner.environment_seed())
        if (apply := learner.program(_apply)) is not self._apply:
            self.finish()
            self._gradient = learner.program(compute_gradient)
            rollout = blank_rollout(learner, self._smallest_batch() * self._n_envs)
            apply.prepare(*self._gradient(rollout), rollout, np.int64(-1))
            HostedPolicy(learner, self._n_envs)
            self._apply = apply
        for envs in list(self._tensor_envs):
            envs.refresh()
        if self._crew is None:
            self._crew, self._started = Crew(), Counts(0, 0, 0)
            self._requests = queue.Queue[Any](config.queue_size)
            self._rollouts = queue.Queue[Any](config.queue_size)
            self._untrained = self._held = 0  # rollouts: played, and waiting for a fuller batch

        # Threads are started as they are needed. One that is not needed any more just waits.
        jobs = {"worker": self._play, "predictor": self._predict, "trainer": self._train}
        for (name, job), started, count in zip(
            jobs.items(), self._started, self.counts, strict=True
        ):
            for index in range(started, count):
                self._crew.start(f"{name} {index}", job, learner, self._crew, index)
        self._started = Counts(*map(max, self._started, self.counts))

    def _play(self, learner: Learner, crew: Crew, index: int) -> None:
        requests, rollouts = self._requests, self._rollouts
        answers: queue.SimpleQueue[Nest] = queue.SimpleQueue()

        def ask(percept: Percept, state: Nest, bits: Bits) -> Nest:
            crew.send(requests, (percept, state, answers))
            return crew.receive(answers)

        with crew.when(lambda: True):
            envs, process = learner.task.open_apart(self._n_envs, eager=self._config.eager)
            self._processes += [process] if process else []
            self._tensor_envs += [envs] if isinstance(envs, TensorEnvs) else []
        seed = learner.environment_seed() + index * self._n_envs
        collector = HostedCollector(learner, envs, seed, self._stops_at_ends)
        while True:
            with crew.when(lambda: self._wants_steps() and index < self.counts.n_workers):
                version = self._version
                weights = learner.settings.reward_weights(self._steps)
            rollout = collector.collect(ask, lambda: crew.stopping, weights)
            with crew.when(self._wants_steps):
                assert rollout is not None
                check_finite(rollout, self._steps)
                self._report(index, rollout, {})
                training = self._config.training
                self._untrained += training
            if training:
                crew.send(rollouts, (rollout, version))

    def _predict(self, learner: Learner, crew: Crew, index: int) -> None:
        requests, policies, n = self._requests, {}, self._n_envs
        seed = learner.environment_seed()
        while True:
            if index >= self.counts.n_predictors:
                with crew.when(lambda: index < self.counts.n_predictors):
                    pass
            batch = [crew.receive(requests)]
            with contextlib.suppress(queue.Empty):  # whoever else is waiting comes along
                while (len(batch) + 1) * n <= self._config.prediction_batch_size:
                    batch.append(requests.get_nowait())

            size = _round_up(len(batch)) * n
            if size not in policies:
                policies[size] = HostedPolicy(learner, size), Bits([seed, 2, index, size], size)
            inputs = tree_map(
                lambda *rows: np.concatenate(rows), *(request[:2] for request in batch)
            )
            policy, bits = policies[size]
            policy.bind(self._values)
            percepts, states = pad_rows(inputs, size)
            results = policy(percepts, states, bits)
            for i, (*_, answers) in enumerate(batch):
                answers.put(tree_map(lambda x, i=i: x[i * n : (i + 1) * n], results))
            self._batches, self._answers = self._batches + 1, self._answers + len(batch) * n

    def _train(self, learner: Learner, crew: Crew, index: int) -> None:
        rollouts, gradient_of, apply = self._rollouts, self._gradient, self._apply
        while True:
            with crew.when(lambda: index < self.counts.n_trainers):
                batch, versions, steps = [], [], 0
            while steps < self._config.min_batch_size:  # padding does not count
                rollout, version = crew.receive(rollouts)
                batch.append(rollout)
                versions.append(version)
                steps += rollout.valid.sum()
                with crew.changed:
                    self._held += 1 if steps < self._config.min_batch_size else 1 - len(batch)

            rollout = join_rollouts(batch, _round_up(len(batch), self._smallest_batch()))
            work = *gradient_of(rollout), rollout
            apply.prepare(*work, np.int64(-1))
            with crew.when(self._is_open):
                self._untrained -= len(batch)
                if self._config.training:
                    figures, diverged, self._values = apply(*work, np.int64(self._steps))
                    figures = self._count_update(figures, diverged, float(np.mean(versions)))
                    self._report(0, None, figures | {"batch_steps": steps})

    def _smallest_batch(self) -> int:
        """In rollouts, with room for some that an episode's end has cut short."""
        full = math.ceil(self._config.min_batch_size / (self._config.n_steps * self._n_envs))
        if not self._stops_at_ends:
            return full
        return full + math.ceil((full - 1) / 4)

    def _open(self, learner: Learner) -> None:
        self._values = fetch(policy_variables(learner))

    def _drained(self) -> bool:
        return self._untrained <= self._held

    def _status(self, seconds: float, trainings: int) -> Figures:
        assert self._adjuster is not None
        status = {
            **self.counts._asdict(),
            "prediction_queue": self._requests.qsize(),
            "training_queue": self._rollouts.qsize(),
            "prediction_batch": self._answers / max(self._batches, 1),
            "adjustment": 0,
        }
        self._batches = self._answers = 0
        if self._config.adjust_every and self._config.training:
            status["adjustment"] = self._adjuster.observe(
                seconds, trainings, self._config.adjust_every
            )
        return status

    def finish(self) -> None:
        """End the threads and the processes, and with them the episodes in progress."""
        crew, self._crew = self._crew, None
        if crew is not None:
            crew.stop()
            processes, self._processes = self._processes, []
            self._tensor_envs = []
            end_workers(processes)
            crew.join()
