"""`learn`: calls the loop again and again, and does in between what needs Python."""

import contextlib
import math
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeAlias

import numpy as np

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.frameworks import Nest
from rlnb.backend.interrupts import deferred_interrupt, remembered_interrupt
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.log import Feed
from rlnb.records.loggers import TensorBoard
from rlnb.records.runs import Objective
from rlnb.training import autosave, health
from rlnb.training.breakpoints import Breakpoint, Condition
from rlnb.training.endless import EndlessWatch
from rlnb.training.loops.base import Goal, Loop
from rlnb.training.loops.offline import OfflineLoop
from rlnb.training.loops.samples import measured_networks
from rlnb.training.objective import is_best, judged, judged_since, note_judging, warn_of_untracked
from rlnb.training.run import Run
from rlnb.training.saving import keep_as_best
from rlnb.training.snapshots import hand_over, on_the_record
from rlnb.training.task_settings import schedules_in
from rlnb.views.progress import Monitor, choose_monitor

_NEVER = 2**62
COMPILING = "Compiling for {}, which takes several seconds for a new kind of agent…"
_AMOUNT = Number(0, whole=True, optional=True)

Callback: TypeAlias = Callable[[Any], bool | None]  # of the agent, whichever class it has
OnStep: TypeAlias = Callable[[int, Nest], None]  # of an iteration's first step, and its values


def learn(
    run: Run,
    steps: int | None,
    episodes: int | None,
    callback: Callback | None,
    display: bool,
    offline: bool = False,
    pause_when: str | Condition | None = None,
) -> None:
    """Check the arguments of `Agent.learn`, and run `iterate` to its end."""
    steps = check_argument("steps", steps, _AMOUNT)
    episodes = check_argument("episodes", episodes, _AMOUNT)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the agent; got {callback!r}.")
    offline = offline or run.agent.learns_offline
    if offline and episodes is not None:
        raise ValueError("Offline there are no episodes: give a number of steps.")
    if steps is None and episodes is None:
        steps = run.settings.budget

    def monitor() -> Monitor:
        if not display:
            return Monitor()
        total, unit = (steps, "steps") if steps else (episodes or 0, "episodes")
        waiting = "" if run.learner.programs or run.settings.eager else COMPILING.format(run.device)
        return choose_monitor(total, unit, lambda: _recent_reward(run), run.agent.plot, waiting)

    first_step = run.steps
    watching = None if pause_when is None else Breakpoint(run, pause_when)
    if steps and not run.learning:
        run.stretch_curves(first_step + steps)
    loop = None
    if offline:
        loop = OfflineLoop(run.learner)
        loop.check_memory(run.learner)

    calls = iterate(run, steps, episodes, callback, monitor, loop=loop, pause=lambda: watching)
    watch = EndlessWatch(run)
    with remembered_interrupt() as check, ending(calls):
        for _ in calls:
            check()
            if steps is None:
                watch.look()

    if run.paused_by and display:
        print(run.paused_by)
    if run.steps > first_step and not offline:
        warn_of_untracked(run.history, run.task, run.settings)
    for name, replay in run.replays.items():
        is_empty = not len(replay.memory) and not run.history.was_cleared_at(run.steps)
        if run.steps > first_step and is_empty:
            message = f"self.{name} is still empty: update() must call self.{name}.add(rollout)."
            warnings.warn(message, stacklevel=3)


@contextlib.contextmanager
def ending(calls: Generator[None, int | None, None]) -> Iterator[None]:
    """Closes what `iterate` gave. An error or an interrupt goes through it, to tell the loggers."""
    with contextlib.closing(calls):
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            calls.throw(error)
            raise


def iterate(
    run: Run,
    steps: int | None,
    episodes: int | None,
    callback: Callback | None,
    make_monitor: Callable[[], Monitor],
    on_step: OnStep | None = None,
    loop: Loop | None = None,
    pause: Callable[[], Breakpoint | None] = lambda: None,
) -> Generator[None, int | None, None]:
    """Train, and yield before each call of the loop. Send a number to limit that call's steps.

    With `on_step`, the loop is stepped, and that gets each iteration's intermediate values.
    `pause()` gives the breakpoint that is set at the moment, if any.
    """
    with only_trainer(run):
        run.paused_by = None
        _warn_of_missing_replay(run)
        first_step, first_episode = run.steps, run.history.count_episodes()
        last_step = _NEVER if steps is None else first_step + steps
        last_episode = _NEVER if episodes is None else first_episode + episodes

        def done() -> int:
            if steps:
                return run.steps - first_step
            return run.history.count_episodes() - first_episode

        monitor = make_monitor()
        duties, log = _Duties(run, callback, monitor), Feed(run.history, run.logged)
        with contextlib.ExitStack() as afterwards:  # these run last first, whatever happens
            afterwards.callback(lambda: monitor.close(done()))
            afterwards.enter_context(log)
            afterwards.callback(_finish, run)
            log.write(_loggers(run.settings))
            while duties.do_due() and not run.closed:
                log.write(_loggers(run.settings))
                left = last_episode - run.history.count_episodes()
                if run.steps >= last_step or left <= 0 or run.paused_by:
                    break
                most = yield
                goal = min(last_step, duties.next_step(), run.steps + (most or _NEVER))
                _advance(run, loop or run.loop, Goal(goal, left), on_step, pause())
                monitor.update(done())
            if run.steps > first_step and on_step is None:
                autosave.save_at_the_end(run)


def _warn_of_missing_replay(run: Run) -> None:
    """Warn once, and only in training: an agent that is loaded to be used needs no replay."""
    message, run.files.missing_replay = run.files.missing_replay, ""
    if message and not run.agent.learns_offline:  # which refuses to train without its data
        warnings.warn(message, stacklevel=5)


def _loggers(config: CommonSettings) -> list[Any]:
    board = config.tensorboard_log and TensorBoard(config.tensorboard_log)
    return [logger for logger in (board, config.logger) if logger]


def _finish(run: Run) -> None:
    with run.lock, deferred_interrupt():
        run.loop.finish()
        run.under_way = False
        hand_over(run)


@contextlib.contextmanager
def only_trainer(run: Run) -> Iterator[None]:
    """Mark the agent as learning for the block. Raises if it is closed, or learning already."""
    with run.lock:
        if run.closed:
            raise RuntimeError("This agent is closed. To train it further, use agent.fork().")
        if run.learning:
            raise RuntimeError(
                "This agent is already learning. Pause it, or train a copy: agent.fork()."
            )
        run.learner.start_afresh()
        run.learning = True
    try:
        yield
    finally:
        run.learning = False


def _advance(
    run: Run, loop: Loop, goal: Goal, on_step: OnStep | None, pause: Breakpoint | None
) -> None:
    """One call of the loop. The state and the history move on together or not at all."""
    with run.up_to_date():
        if run.closed:
            return
        run.before_advancing()
        learner = run.learner
        if loop.needs_restart(learner, one_iteration=on_step is not None):
            run.restart_episodes()
        if on_step:
            loop.prepare_step(learner)
        else:
            loop.prepare(learner)
        with deferred_interrupt() as stop, on_the_record(run, loop), restarting_on_error(run):
            if on_step:
                calls = loop.step(learner, stop)
            elif pause:
                calls = loop.advance_until(learner, goal, stop, pause)
            else:
                calls = loop.advance(learner, goal, stop)
            for progress in calls:
                run.history.record(progress, run.settings.log_every, run.settings.tracked)
                health.record_if_due(run, progress.first_step, progress.rollouts)
                if on_step:
                    on_step(progress.first_step, progress.seen)
        learner.check_parts()
        if pause and pause.reason:
            run.paused_by = pause.conclusion(run.steps)


@contextlib.contextmanager
def restarting_on_error(run: Run) -> Iterator[None]:
    """After an error, start new episodes: the old may be in mid-step, or hold a NaN."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is still the one to report
            run.restart_episodes()
        raise


class _Duties:
    """What happens at fixed step counts: each runs once the steps pass a multiple of its period."""

    def __init__(self, run: Run, callback: Callback | None, monitor: Monitor) -> None:
        self._run = run
        self._monitor = monitor
        self._go_on = True
        self._measures_health = bool(measured_networks(run.learner))
        # By the setting that gives the period. Saving is last, to hold what the others did.
        self._actions: dict[str, Callable[[], None]] = {
            "eval_every": self._evaluate,
            "weights_every": self._keep_weights,
            "print_every": self._print,
        }
        if callback is not None:
            self._actions["callback_every"] = lambda: self._call_back(callback)
        self._actions["save_every"] = lambda: autosave.save_periodic(run)
        run.duties_done_at["callback_every"] = run.steps

    def next_step(self) -> int:
        run = self._run
        periods = filter(None, (getattr(run.settings, name) for name in self._actions))
        due: list[float] = [(run.steps // every + 1) * every for every in periods]
        due.append(run.task_settings.next_move(run.settings, run.steps))
        if self._measures_health:
            due.append(health.next_due(run, run.steps))
        return int(min(_NEVER, *due))

    def do_due(self) -> bool:
        """Do what is due, and say whether to go on. A duty that is interrupted stays due."""
        steps, done_at = self._run.steps, self._run.duties_done_at
        if schedules_in(self._run.settings):  # so that the duties meet the values of this step
            with self._run.lock, deferred_interrupt():
                self._run.task_settings.apply(self._run.settings, steps)
        for name, action in self._actions.items():
            every = getattr(self._run.settings, name)
            if every and steps // every > done_at.get(name, steps) // every:
                action()
            done_at[name] = steps
        return self._go_on

    def _call_back(self, callback: Callback) -> None:
        hand_over(self._run)
        result = callback(self._run.agent)
        self._run.learner.lease.expire()
        if result is False or result is np.False_:
            self._go_on = False

    def _evaluate(self) -> None:
        run, config = self._run, self._run.settings
        result = run.agent.evaluate()
        with run.up_to_date():
            measures = result.means | run.loop.findings(run.learner)
        row = {"step": run.steps, "reward": result.mean, "std": result.std}
        row |= {"length": result.lengths.mean(), "episodes": len(result.rewards)}
        row = judged(run.history, config, measures | row)
        objective = Objective.of(config.maximize, config.minimize)
        value = row[objective.name]
        since = judged_since(run.best[0] if run.best else None, result.task, run.steps)
        best = is_best(run.history, config, objective, value, since)
        # Even the worst score is the best if there is none that it can be compared with.
        afresh = is_best(run.history, config, objective, -objective.sign * math.inf, since)
        with deferred_interrupt():
            run.history.record_evaluation(**row)
            run.duties_done_at["eval_every"] = run.steps
            if best:
                header, _ = keep_as_best(run)
                note_judging(header, result.task, since)
        if best and config.save_dir:
            autosave.save_best(run, afresh)
        if config.stop_at is not None:
            self._go_on &= not objective.sign * value >= objective.sign * config.stop_at
        if config.stop_accuracy is not None:
            self._go_on &= _lowest_accuracy(run, measures) < config.stop_accuracy

    def _keep_weights(self) -> None:
        run = self._run
        run.history.record_weights(run.steps, run.network.standalone_model().get_weights())

    def _print(self) -> None:
        last = self._run.history.outline("updates", 1, most=1)
        figures = "".join(f"  {k} {x[-1]:.4g}" for k, x in last.items() if len(x) and k != "step")
        progress = f"step {self._run.steps}  {_recent_reward(self._run)}".rstrip()
        self._monitor.print(progress + figures)


def _lowest_accuracy(run: Run, measures: dict[str, float]) -> float:
    found = [x for name, x in measures.items() if name.startswith("accuracy") and not np.isnan(x)]
    if not found:
        raise ValueError(
            f"stop_accuracy needs a measure whose name starts with 'accuracy', and evaluations on "
            f"{run.task.name} have {[*measures] or 'none'}. Use a callback that returns False."
        )
    return min(found)


def _recent_reward(run: Run) -> str:
    """Empty for an agent that learns from data alone, which plays no episodes."""
    if run.agent.learns_offline:
        return ""
    reward = run.history.recent_reward()
    return "no episode yet" if np.isnan(reward) else f"reward {reward:.4g}"
