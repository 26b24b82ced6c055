"""A place in a population: an ordinary agent, or a row of a batch until someone asks for it."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from rlnb.adapters.identify import identify
from rlnb.core import Agent
from rlnb.populations.batch import Batch
from rlnb.records.history import History
from rlnb.records.task_identity import TaskIdentity
from rlnb.training.run import Run


@dataclasses.dataclass(eq=False)
class Member:
    """One seed of one group. Its `holder` is its own agent, or the batch that has its `row`."""

    label: str
    seed: int
    holder: Any  # an agent or a batch
    row: int = 0
    error: Exception | None = None
    earlier_tasks: tuple[tuple[int, TaskIdentity], ...] = ()  # each with the step at which it ended

    def agent(self) -> Agent:
        """The member as an ordinary agent, for which it leaves its batch."""
        if isinstance(self.holder, Batch):
            self.holder = self.holder.take_out(self.row)
        return self.holder

    def shown(self) -> contextlib.AbstractContextManager[Agent]:
        """The agent for the length of a block, in which it must not be changed."""
        if isinstance(self.holder, Batch):
            return self.holder.as_agent(self.row)
        return contextlib.nullcontext(self.holder)

    @property
    def example(self) -> Agent:
        """An agent with this member's class, task and settings, only to look at."""
        return self.holder.witness if isinstance(self.holder, Batch) else self.holder

    def task_at(self, step: int) -> TaskIdentity:
        """The task that this member was training on when it reached this step."""
        for last_step, task in self.earlier_tasks:
            if step <= last_step:
                return task
        run = Run.of(self.example)
        with run.lock:
            return identify(run.task).paying(run.settings.reward_weights(step))

    @property
    def history(self) -> History:
        holder = self.holder
        return holder.histories[self.row] if isinstance(holder, Batch) else holder.history


def batches_of(members: Sequence[Member]) -> list[Batch]:
    return list(dict.fromkeys(x.holder for x in members if isinstance(x.holder, Batch)))
