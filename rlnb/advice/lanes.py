"""Where trials run: on a thread for each core, or in processes where threads would take turns.

TensorFlow lets go of Python while a program runs, so threads are enough for a compiled agent. A
task that Python steps holds Python's lock, and only processes give it more than one core.
"""

import functools
import math
import pickle
from concurrent.futures import Future, ThreadPoolExecutor

import psutil

from rlnb.adapters.copying import dumps
from rlnb.advice.trials import Result, Trainer, Trial
from rlnb.backend.cores import one_of_many, usable_cores
from rlnb.backend.leftovers import end_of_call
from rlnb.backend.quiet import no_warnings
from rlnb.backend.state import variables_of
from rlnb.experiments.experiment import for_a_worker
from rlnb.experiments.running import LocalProcesses
from rlnb.training.run import Run

_SECONDS_FOR_PROCESSES = 30  # with less to spend, their start-up would not pay for itself
_PROCESS_BYTES = 1e9  # beside the agent itself


class Lanes:
    """Runs `width` trials at once.

    Processes are used only once one of them has repeated a trial of this process bit for bit. That
    shows that the agent and its task have arrived whole. Failing that, threads do the work.
    """

    def __init__(self, trainer: Trainer, seconds: float) -> None:
        template = trainer.template
        self._trainer = trainer
        size = sum(math.prod(v.shape) * v.dtype.size for v in variables_of(template.agent).values())
        room = psutil.virtual_memory().available / 2
        self._n_threads = max(1, min(usable_cores(), int(room / max(1, size))))
        if _must_run_alone(template):
            self._n_threads = 1
        self._threads = ThreadPoolExecutor(self._n_threads, "rlnb advice")
        self._here: list[Future[Result]] = []  # the trials that this process has been given
        self._first: Future[Result] | None = None
        self._repeat: Future[Result] | None = None  # the same trial, in a process

        self._n_processes = min(usable_cores() - 1, int(room / (_PROCESS_BYTES + size)))
        gains = template.loop.name == "hosted" and template.device.startswith("CPU")
        is_worth_it = gains and self._n_processes and seconds >= _SECONDS_FOR_PROCESSES
        self._recipe = _recipe(trainer) if is_worth_it else None
        # Started as a sweep's are, so that the same workers serve both.
        self._processes = LocalProcesses(share_gpus=template.settings.device == "auto")

    @property
    def width(self) -> int:
        """How many trials can run at once, at the moment."""
        if self._recipe is not None and not self._is_checked():
            return 1  # while a process starts on another core
        return self.full_width

    @property
    def full_width(self) -> int:
        """The same, once any processes have started."""
        return 1 + self._n_processes if self._uses_processes() else self._n_threads

    def submit(self, trial: Trial, most_seconds: float) -> Future[Result]:
        self._here = [job for job in self._here if not job.done()]
        if self._here and not trial.start and self._is_checked() and self._uses_processes():
            return self._processes.submit(_do, self._recipe, trial, most_seconds)

        job = self._threads.submit(_quietly, self._trainer, trial, most_seconds)
        self._here.append(job)
        if self._recipe is not None and self._first is None:
            self._first = job
            self._repeat = self._processes.submit(_do, self._recipe, trial, most_seconds)
        return job

    def close(self) -> None:
        """Stop the trials that are under way, and leave no thread or busy process behind."""
        self._trainer.stopping.set()
        self._processes.shutdown()
        self._threads.shutdown(cancel_futures=True)

    def _is_checked(self) -> bool:
        return all(job is not None and job.done() for job in (self._first, self._repeat))

    def _uses_processes(self) -> bool:
        """True until they have failed the check."""
        if self._first is None or self._repeat is None or not self._is_checked():
            return self._recipe is not None
        if self._first.exception() or self._repeat.exception():
            return False
        checksum = self._first.result().checksum
        return checksum is not None and checksum == self._repeat.result().checksum


def _must_run_alone(run: Run) -> bool:
    """Threads cannot share the global generators, or a test task that could not be copied."""
    shares_test_task = run.eval_task is not None and not run.eval_task.is_fork
    return run.task.trial.draws_globally or shares_test_task or run.loop.name == "asynchronous"


def _recipe(trainer: Trainer) -> bytes | None:
    """What a process needs to make the same trainer, or None if that cannot be sent."""
    run = trainer.template
    if run.why_python:  # its replay memory is a file, or an object of the user's
        return None
    keywords = run.settings.to_dict()
    if run.own_model is not None:
        keywords["model"] = run.context.models.untrained_copy()
    if run.eval_task is not None:
        keywords["eval_env"] = for_a_worker(run.eval_task.source, run.eval_task)
    env = for_a_worker(run.task.source, run.task)
    try:
        return dumps((type(run.agent), env, run.seed, keywords, trainer.steps, trainer.episodes))
    except Exception:
        return None


def _do(recipe: bytes, trial: Trial, most_seconds: float) -> Result:
    """In a worker process."""
    with no_warnings():  # the user has had them from the agent itself
        return _trainer_from(recipe).do(trial, most_seconds)


@one_of_many()
def _quietly(trainer: Trainer, trial: Trial, most_seconds: float) -> Result:
    """On a thread."""
    with no_warnings():
        return trainer.do(trial, most_seconds)


@functools.lru_cache(1)
def _trainer_from(recipe: bytes) -> Trainer:
    cls, env, seed, keywords, steps, episodes = pickle.loads(recipe)
    trainer = Trainer(Run.of(cls(env, seed=seed, **keywords)), steps, episodes)
    # The next call may send the same recipe, though a module that it names has been edited.
    end_of_call.callback(_trainer_from.cache_clear)
    end_of_call.callback(trainer.template.close)
    return trainer
