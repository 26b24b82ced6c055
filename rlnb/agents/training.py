"""`learn`: calls the loop again and again, and does in between what needs Python."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlnb.agents.endless import EndlessWatch
from rlnb.agents.saving import keep_as_best
from rlnb.loops.base import Goal
from rlnb.records.tensorboard import TensorBoardLog
from rlnb.runtime.checks import Number, check_argument
from rlnb.runtime.interrupts import deferred_interrupt, remembered_interrupt
from rlnb.views.progress import Monitor, choose_monitor

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

_NEVER = 2**62
_COMPILING = "Compiling, which takes several seconds for a new kind of agent…"
_AMOUNT = Number(0, whole=True, optional=True)


def learn(agent: "Agent", steps: Any, episodes: Any, callback: Any, display: bool) -> None:
    steps, episodes = (
        check_argument("steps", steps, _AMOUNT),
        check_argument("episodes", episodes, _AMOUNT),
    )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the agent; got {callback!r}.")
    if steps is None and episodes is None:
        steps = agent.config.budget

    def monitor() -> Monitor:
        total, unit = (steps, "steps") if steps else (episodes or 0, "episodes")
        if not display:
            return Monitor()
        waiting = "" if agent._programs or agent.config.eager else _COMPILING
        return choose_monitor(total, unit, lambda: _recent_reward(agent), agent.plot, waiting)

    calls, watch = iterate(agent, steps, episodes, callback, monitor), EndlessWatch(agent)
    with remembered_interrupt() as check, contextlib.closing(calls):
        for _ in calls:
            check()
            if steps is None:
                watch.look()


def iterate(
    agent: "Agent",
    steps: int | None,
    episodes: int | None,
    callback: Any,
    make_monitor: Callable[[], Monitor],
    on_step: Callable[[int, Any], None] | None = None,
) -> Generator[None, int | None, None]:
    """Train, and yield before each call of the loop. Send a number to limit that call's steps.

    With `on_step`, the loop is stepped, and that gets each iteration's intermediate values.
    """
    with _only_trainer(agent):
        first_step, first_episode = agent.steps, agent.history._count_episodes()
        last_step = _NEVER if steps is None else first_step + steps
        last_episode = _NEVER if episodes is None else first_episode + episodes

        def done() -> int:
            if steps:
                return agent.steps - first_step
            return agent.history._count_episodes() - first_episode

        monitor = make_monitor()
        duties, log = _Duties(agent, callback, monitor), TensorBoardLog(agent.history)
        with contextlib.ExitStack() as afterwards:  # these run last first, whatever happens
            afterwards.callback(lambda: monitor.close(done()))
            afterwards.callback(log.close)
            afterwards.callback(_finish, agent)
            while duties.run() and not agent._closed:
                log.write(agent.config.tensorboard_log)
                left = last_episode - agent.history._count_episodes()
                if agent.steps >= last_step or left <= 0:
                    break
                most = yield
                goal = min(last_step, duties.next_step(), agent.steps + (most or _NEVER))
                _advance(agent, Goal(goal, left), on_step)
                monitor.update(done())


def _finish(agent: "Agent") -> None:
    with agent._lock, deferred_interrupt():
        agent._loop.finish()
        agent._task.note_use()
        agent._under_way = False


@contextlib.contextmanager
def _only_trainer(agent: "Agent") -> Iterator[None]:
    with agent._lock:
        if agent._closed:
            raise RuntimeError("This agent is closed. To train it further, use agent.fork().")
        if agent._learning:
            raise RuntimeError(
                "This agent is already learning. Pause it, or train a copy: agent.fork()."
            )
        agent._learning = True
    try:
        yield
    finally:
        agent._learning = False


def _advance(agent: "Agent", goal: Goal, on_step: Callable[[int, Any], None] | None) -> None:
    """One call of the loop. The state and the history move on together or not at all."""
    with agent._up_to_date():
        if agent._closed:
            return
        agent._before_advancing()
        loop = agent._loop
        (loop.prepare_step if on_step else loop.prepare)(agent)
        with deferred_interrupt() as stop:
            try:
                calls = loop.step(agent, stop) if on_step else loop.advance(agent, goal, stop)
                for progress in calls:
                    agent.history._record(progress, agent.config.log_every)
                    if on_step:
                        on_step(progress.first_step, progress.seen)
            except BaseException:
                # The environments may be in the middle of a step, or hold a NaN. If they cannot
                # even be reset, the first error is still the one to report.
                with contextlib.suppress(Exception):
                    agent._restart_episodes()
                raise
            agent._task.note_use(stepped=True)


class _Duties:
    """What happens at fixed step counts: each runs once the steps pass a multiple of its period."""

    def __init__(self, agent: "Agent", callback: Any, monitor: Monitor) -> None:
        self._agent, self._callback, self._monitor = agent, callback, monitor
        self._go_on = True
        # By the setting that gives the period. Saving is last, to hold what the others did.
        self._actions: dict[str, Callable[[], None]] = {
            "eval_every": self._evaluate,
            "weights_every": self._keep_weights,
            "print_every": self._print,
            **({} if callback is None else {"callback_every": self._call_back}),
            "save_every": self._save,
        }
        agent._duties_done_at["callback_every"] = agent.steps

    def next_step(self) -> int:
        periods = filter(None, (getattr(self._agent.config, name) for name in self._actions))
        return min(((self._agent.steps // every + 1) * every for every in periods), default=_NEVER)

    def run(self) -> bool:
        """Do what is due, and say whether to go on. A duty that is interrupted stays due."""
        steps, done_at = self._agent.steps, self._agent._duties_done_at
        for name, action in self._actions.items():
            every = getattr(self._agent.config, name)
            if every and steps // every > done_at.get(name, steps) // every:
                action()
            done_at[name] = steps
        return self._go_on

    def _call_back(self) -> None:
        result = self._callback(self._agent)
        self._go_on &= result is not False and result is not np.False_

    def _evaluate(self) -> None:
        agent, config = self._agent, self._agent.config
        result = agent.evaluate(config.eval_episodes, epsilon=config.eval_epsilon)
        measures = result.means
        row = {"step": agent.steps, "reward": result.mean, "std": result.std}
        row |= {"length": result.lengths.mean(), "episodes": len(result.rewards)}
        earlier, changes = agent.history.evaluations, agent.history.changes
        since = max(changes["step"][changes["setting"] == "env"], default=-1)  # tasks differ in pay
        best = not (earlier["reward"][earlier["step"] > since] >= result.mean).any()
        with deferred_interrupt():
            agent.history._record_evaluation(**measures | row)
            agent._duties_done_at["eval_every"] = agent.steps
            if best:
                keep_as_best(agent)
        if best and config.save_dir:
            agent.save(Path(config.save_dir, "best.rlnb"), replay=False)
        if config.stop_accuracy is not None:
            self._go_on &= _lowest_accuracy(agent, measures) < config.stop_accuracy

    def _keep_weights(self) -> None:
        agent = self._agent
        agent.history._record_weights(agent.steps, agent.network.model.get_weights())

    def _print(self) -> None:
        last = self._agent.history._outline("updates", 1, most=1)
        figures = "".join(f"  {k} {x[-1]:.4g}" for k, x in last.items() if len(x) and k != "step")
        self._monitor.print(f"step {self._agent.steps}  {_recent_reward(self._agent)}{figures}")

    def _save(self) -> None:
        agent = self._agent
        agent.save(Path(agent.config.save_dir, f"step_{agent.steps:09d}.rlnb"), replay=False)
        agent.history.to_csv(agent.config.save_dir)
        agent.plot().savefig(Path(agent.config.save_dir, "curves.png"))


def _lowest_accuracy(agent: "Agent", measures: dict[str, float]) -> float:
    found = [x for name, x in measures.items() if name.startswith("accuracy") and not np.isnan(x)]
    if not found:
        raise ValueError(
            f"stop_accuracy needs a measure whose name starts with 'accuracy', and evaluations on "
            f"{agent._task.name} have {[*measures] or 'none'}. Use a callback that returns False."
        )
    return min(found)


def _recent_reward(agent: "Agent") -> str:
    reward = agent.history._recent_reward()
    return "no episode yet" if np.isnan(reward) else f"reward {reward:.4g}"
