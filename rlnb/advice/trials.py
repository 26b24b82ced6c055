"""One trial: a copy of the agent, with one change and a new seed, is trained and then scored."""

import contextlib
import math
import threading
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from rlnb.backend.state import variables_of
from rlnb.envs.no_task import Data
from rlnb.memory import disk
from rlnb.parts.settings import Values
from rlnb.records.runs import Objective
from rlnb.training import forking, learning, rewinding, saving
from rlnb.training.objective import judged
from rlnb.training.run import Run
from rlnb.views.progress import Monitor

_SECONDS_TO_JUDGE = 1.5  # of training, before its pace is trusted
_MOST_EPISODES = 50
_SHARE_FOR_EPISODES = 0.05  # of a trial's steps, for its evaluation


class Trial(NamedTuple):
    change: Values
    seed: int
    start: int = 0  # the step of the user's run from which it goes on; 0 for a new agent


class Result(NamedTuple):
    """`status` is "done", "diverged", "too slow" or "stopped". Only the first has a score."""

    status: str
    seconds: float  # of training alone; for one that was too slow, what it would have taken
    score: float = math.nan  # higher is better, so a number to minimize has its sign changed
    checksum: int | None = None  # of the trained agent and its score


def quiet_settings(run: Run) -> Values:
    """The changes for a copy that writes nothing, and that trains for all its steps."""
    outputs = dict.fromkeys(run.settings.with_role("output"))
    duties = dict.fromkeys(
        ["eval_every", "weights_every", "health_every", "stop_at", "stop_accuracy"]
    )
    return outputs | duties | {"rewind_megabytes": 0}


def replay_files(run: Run) -> list[Path]:
    paths = (replay.memory.path for replay in run.replays.values())
    return [Path(path).resolve() for path in paths if path]


def holds_users_steps(run: Run) -> bool:
    """Whether its memory has steps that a new agent would be given too, and not gather itself."""
    is_given = not run.steps or run.agent.learns_offline
    return any(x.held() and (is_given or not x.owns_memory) for x in run.replays.values())


def prefill(new: Run, origin: Run) -> None:
    """Give a new agent the steps in the origin's memory, unless its settings have brought some."""
    if not holds_users_steps(new):
        with origin.lock:
            saving.copy_replays(origin, new)


def episodes_for(run: Run, steps: int) -> int:
    """How many episodes to score a trial on: more than usual, where they are cheap."""
    lengths = run.history.episodes["length"]
    longest = (run.eval_task or run.task).time_limit or (lengths.max() if len(lengths) else steps)
    affordable = int(_SHARE_FOR_EPISODES * steps / longest)
    return max(run.settings.eval_episodes, min(affordable, _MOST_EPISODES))


class Trainer:
    """Does trials of `steps` steps each, from any thread, on copies of a `template`.

    The template is a quiet fork of the user's agent, which is itself never trained. Each copy's
    replay file is deleted after it, unless that is among the `users_files`. If `prefilled`, a new
    agent starts with the steps in the template's memory.
    """

    def __init__(
        self,
        template: Run,
        steps: int,
        episodes: int,
        users_files: Collection[Path] = (),
        prefilled: bool = False,
    ) -> None:
        self.template = template
        self.steps = steps
        self.episodes = episodes
        self.objective = Objective.of(template.settings.maximize, template.settings.minimize)
        self.stopping = threading.Event()
        self._users_files = users_files
        self._prefilled = prefilled
        self._origins = {template.steps: template}  # by step: the runs that trials go on from

    def close(self) -> None:
        for origin in self._origins.values():
            self._discard(origin)

    def prepare_rewind(self, step: int) -> int:
        """Let trials start from this step. Returns the nearest step that can be reached."""
        origin = Run.of(rewinding.rewound(self.template, step)[0])
        if self._origins.setdefault(origin.steps, origin) is not origin:
            self._discard(origin)
        return origin.steps

    def do(self, trial: Trial, most_seconds: float) -> Result:
        """It gives up as soon as it is clear that it would take over `most_seconds`."""
        with self._copy(trial) as run:
            pace = _Pace(run.steps + self.steps)
            try:
                status = self._train(run, pace, most_seconds)
            except FloatingPointError:
                status = "diverged"
            if status in ("too slow", "stopped"):
                return Result(status, pace.expected())
            score = self._score(run) if status == "done" else math.nan
            status = "done" if math.isfinite(score) else "diverged"
            return Result(status, pace.elapsed(), score, _checksum(run, score))

    def untrained_score(self, seed: int) -> float:
        """That of a new agent, or of random actions if they do better. NaN for a figure."""
        with self._copy(Trial({}, seed)) as run:
            greedy = self._score(run)
            run.set({"eval_epsilon": 1.0})
            return max(greedy, self._score(run))

    def present_score(self) -> float:
        """That of the agent as it is. NaN if it has diverged too far to play."""
        try:
            return self._score(self.template)
        except (FloatingPointError, ValueError):
            return math.nan

    @contextlib.contextmanager
    def _copy(self, trial: Trial) -> Iterator[Run]:
        run = self._copy_for(trial)
        try:
            if self._prefilled and not trial.start:
                prefill(run, self.template)
            yield run
        finally:
            self._discard(run)

    def _discard(self, run: Run) -> None:
        run.close()
        for path in replay_files(run):
            if path not in self._users_files:
                disk.remove(path)

    def _copy_for(self, trial: Trial) -> Run:
        origin = self._origins[trial.start] if trial.start else self.template
        with origin.lock:
            changes = quiet_settings(origin) | {"eval_episodes": self.episodes} | trial.change
            if not trial.start:
                settings = origin.settings.replace(**changes).with_curves_placed(stretching=True)
                return forking.untrained(origin, settings, seed=trial.seed)
            settings = origin.changed_settings(changes, forking=True)
            run = forking.untrained(origin, settings, seed=trial.seed)
            saving.restore(run, *saving.snapshot(origin, replay=True, best=False))
            run.note_changes(origin.settings)
        run.clock.key.assign(run.seed_for("training"))  # in place of the origin's random numbers
        return run

    def _train(self, run: Run, pace: "_Pace", most_seconds: float) -> str:
        run.stretch_curves(run.steps + self.steps)
        first_step = run.steps
        calls = learning.iterate(run, self.steps, None, None, Monitor)
        with learning.ending(calls):
            for _ in calls:
                if self.stopping.is_set():
                    return "stopped"
                if run.steps > first_step:  # the first call of the loop may have had to compile
                    pace.note(run.steps)
                if pace.elapsed() > _SECONDS_TO_JUDGE and pace.expected() > most_seconds:
                    return "too slow"
        pace.note(run.steps)
        return "done"

    def _score(self, run: Run) -> float:
        row: dict[str, float] = {}
        has_no_task = isinstance((run.eval_task or run.task).tensor_env, Data)
        if self.objective.name == "reward" or not has_no_task:
            result = run.agent.evaluate()
            row = result.means | {"reward": result.mean, "length": result.lengths.mean()}
            row["std"] = result.std
        value = judged(run.history, run.settings, row)[self.objective.name]
        return self.objective.sign * float(value)


def _checksum(run: Run, score: float) -> int:
    checksum = zlib.crc32(repr(score).encode())
    for variable in variables_of(run.agent).values():
        checksum = zlib.crc32(variable.numpy().tobytes(), checksum)
    return checksum


class _Pace:
    """When a trial reached which step, and so how long it will take to reach its last."""

    def __init__(self, last_step: int) -> None:
        self._last_step = last_step
        self._marks: list[tuple[float, int]] = []

    def note(self, step: int) -> None:
        self._marks.append((time.perf_counter(), step))

    def elapsed(self) -> float:
        return self._marks[-1][0] - self._marks[0][0] if self._marks else 0.0

    def expected(self) -> float:
        """By the later half of the marks, as training slows down once its updates begin."""
        if not self._marks:
            return 0.0
        then, step_then = self._marks[(len(self._marks) - 1) // 2]
        now, step = self._marks[-1]
        return self.elapsed() + (self._last_step - step) * (now - then) / max(1, step - step_then)
