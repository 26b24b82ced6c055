"""A population's verbs: those of an agent, for all its members."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.interrupts import deferred_interrupt, remembered_interrupt
from rlnb.core import Agent
from rlnb.maths.intervals import Estimate, mean_intervals
from rlnb.populations.following import Following, object_behind
from rlnb.populations.members import Member, batches_of
from rlnb.populations.results import Evaluations
from rlnb.populations.rounds import iterate
from rlnb.records import population_file
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.records.task_identity import TaskIdentity, require_one_task
from rlnb.training import forking, inspecting, rewinding
from rlnb.training.learning import COMPILING, ending
from rlnb.training.run import Run
from rlnb.views.curve_data import Series
from rlnb.views.curves import plot_series
from rlnb.views.figure import OwnAxes
from rlnb.views.history_curves import group_curves, latest_marks
from rlnb.views.progress import Monitor, choose_monitor


class Population(Sequence[Agent]):
    """Agents that are trained and steered as one. `rlnb.population` makes it.

    Its members are ordered by settings, and then by seed.
    """

    def __init__(self, members: list[Member], following: Following | None = None) -> None:
        self.members = members
        self.learning = False
        self._following = following or Following()

    # ---- Its members ----

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Any) -> Any:
        """An ordinary agent, which stays a member. A slice gives a list."""
        self.take_up_changes()
        if isinstance(index, slice):
            return [member.agent() for member in self.members[index]]
        return self.members[index].agent()

    def __iter__(self) -> Iterator[Agent]:
        self.take_up_changes()
        return (member.agent() for member in self.members)

    def __setitem__(self, index: int, agent: Agent) -> None:
        """Put an agent in a member's place, such as a fork of a better one."""
        if not isinstance(agent, Agent) or any(x.holder is agent for x in self.members):
            raise TypeError("A place takes an agent that is not a member yet: give it a fork().")
        old = self.members[index]
        self._following.hand_over(Run.of(old.example), Run.of(agent))
        self.members[index] = Member(old.label, agent.seed, agent)

    def take_up_changes(self) -> None:
        """Give the members the user's changes to their environment object, as each verb does."""
        self._following.take_up_changes(Run.of(member.example) for member in self.members)

    @property
    def seeds(self) -> list[int]:
        return [member.seed for member in self.members]

    @property
    def labels(self) -> list[str]:
        """For each member, the settings that it was made with, of those with several values."""
        return [member.label for member in self.members]

    @property
    def histories(self) -> list[History]:
        return [member.history for member in self.members]

    @property
    def errors(self) -> dict[int, Exception]:
        """By member: why it diverged in the last `learn`, which the others finished."""
        return {i: member.error for i, member in enumerate(self.members) if member.error}

    @property
    def steps(self) -> int:
        """The steps of the member that is furthest behind, of those that have not diverged."""
        going = [x for x in self.members if not x.error] or self.members
        return min(holder.steps for holder in {id(x.holder): x.holder for x in going}.values())

    @property
    def example(self) -> Agent:
        """The first member, or one just like it, only to look at."""
        return self.members[0].example

    @property
    def config(self) -> Any:
        """The first member's settings."""
        return self.example.config

    @property
    def title(self) -> str:
        run = Run.of(self.example)
        return f"{len(self):,} × {run.name} on {run.task.name}, {self.steps:,} steps each"

    @property
    def loop(self) -> str:
        """The name of the members' loop, or "batched" while one program trains many at once."""
        return "batched" if batches_of(self.members) else self.example.loop

    # ---- Training ----

    def learn(self, steps: int | None = None, *, display: bool = True) -> Self:
        """Train each member for `steps` more, by default `config.budget`, on all the cores."""
        steps = check_argument("steps", steps, Number(0, whole=True, optional=True))
        if steps is None:
            steps = self.config.budget
        first = self.steps
        monitor = Monitor()
        if display:
            run = Run.of(self.example)
            waiting = "" if run.learner.programs else COMPILING.format(run.device)
            monitor = choose_monitor(steps, "steps", str, self.plot, waiting)
        try:
            self._train(self.members, steps, monitor, lambda: monitor.update(self.steps - first))
        finally:
            monitor.close(self.steps - first)
        if errors := self.errors:
            index = min(errors)
            message = (
                f"{len(errors)} of {len(self)} members stopped. Member {index}: {errors[index]}"
            )
            warnings.warn(message, stacklevel=2)
        return self

    def step(self) -> Step:
        """One iteration of each member, and the record of the first's."""
        record = self[0].step()
        self._train(self.members[1:], 1, Monitor(), lambda: None)
        return record

    def _train(
        self, members: list[Member], steps: int, monitor: Monitor, show: Callable[[], None]
    ) -> None:
        rounds = iterate(self, members, steps, monitor, seconds=1.5)
        with remembered_interrupt() as check, ending(rounds):
            for number, _ in enumerate(rounds):
                check()
                if number:
                    show()

    def set(self, **settings: Any) -> None:
        """Change settings for all members. If one of them refuses, none is changed."""
        with deferred_interrupt():
            for holder in self._holders(settings, forking=False):
                holder.set(**settings)

    def set_env(self, env: Any, *, eval_env: Any = None) -> None:
        """Go on in another task. Each member has its own copy of it, and of `eval_env`."""
        env = object_behind(env)
        eval_env = object_behind(eval_env)
        for member, agent in zip(self.members, self, strict=True):
            left = agent.steps, member.task_at(agent.steps)
            agent.set_env(self._following.copy(env), eval_env=self._following.copy(eval_env))
            member.earlier_tasks += (left,)

    def clear_memory(self) -> None:
        """Have each member drop its stored steps."""
        for agent in self:
            agent.clear_memory()

    def fork(self, **settings: Any) -> "Population":
        """A copy of each member, with these settings changed."""
        return self._with(
            {id(x): x.fork(**settings) for x in self._holders(settings, forking=True)}
        )

    def rewind(self, step: int) -> "Population":
        """Each member as it was at that step."""
        past, caveat = self.rewound(step)
        if caveat:
            warnings.warn(caveat, stacklevel=2)
        return past

    def rewound(self, step: int) -> tuple["Population", str]:
        """Each member as it was at that step, and a caveat if any is only near that."""
        step = check_argument("step", step, Number(0, self.steps, whole=True))
        caveat = ""
        self.take_up_changes()
        past: dict[int, object] = {id(x): x.rewind(step) for x in batches_of(self.members)}
        for member in self.members:
            if past.get(id(member.holder)) is None:
                run = Run.of(member.agent())
                past[id(run.agent)], said = rewinding.rewound(run, min(step, run.steps))
                caveat = caveat or said
        return self._with(past), caveat

    def untrained(self) -> "Population":
        """New members, with the seeds and the present settings of these."""
        self.take_up_changes()
        batches = {id(batch): batch.untrained() for batch in batches_of(self.members)}
        runs = [Run.of(x.holder) for x in self.members if isinstance(x.holder, Agent)]
        return self._with(
            batches | {id(x.agent): forking.untrained(x, x.settings).agent for x in runs}
        )

    def _holders(self, settings: dict[str, Any], forking: bool) -> list[Any]:
        """The agents and the batches, once all have been found to take these settings."""
        if settings.get("save_dir"):
            raise ValueError(
                "Give save_dir when you make a population: each member needs a folder."
            )
        self.take_up_changes()
        for example in {id(x.example): x.example for x in self.members}.values():
            Run.of(example).changed_settings(settings, forking)
        for batch in batches_of(self.members):
            if not batch.allows(batch.witness.config, settings):
                for member in [x for x in self.members if x.holder is batch]:
                    member.agent()
        return list({id(member.holder): member.holder for member in self.members}.values())

    def _with(self, holders: dict[int, Any]) -> "Population":
        """A population like this one, with each holder replaced by `holders[id(holder)]`.

        Like a fork, it does not follow changes to the user's environment object.
        """
        members = []
        for member in self.members:
            holder = holders[id(member.holder)]
            earlier = tuple(x for x in member.earlier_tasks if x[0] <= holder.steps)
            members.append(
                dataclasses.replace(member, holder=holder, error=None, earlier_tasks=earlier)
            )
        return Population(members)

    # ---- What came of it ----

    def evaluate(self, episodes: int | None = None, **keywords: Any) -> Evaluations:
        """Each member's `evaluate`, with the same keywords.

        They must all play one task, but for those of its settings in which they differ.
        """
        self.take_up_changes()
        results = []
        tasks: dict[str, list[tuple[str, TaskIdentity | None]]] = {}
        for i, member in enumerate(self.members):
            with member.shown() as agent:
                results.append(agent.evaluate(episodes, **keywords))
                variant = repr(agent.config.with_role("task")) if member.label else ""
            tasks.setdefault(variant, []).append((f"member {i}", results[-1].task))
        for alike in tasks.values():
            require_one_task(
                alike, "Give evaluate one task for all as env=, or evaluate each member by itself."
            )
        return Evaluations(results, self.labels)

    def gain_over(self, other: "Population") -> Estimate:
        """How much higher the recent training reward is, member for member, with its interval.

        If one has trained for longer, it is taken as it was when it had the other's steps.
        """
        if not isinstance(other, Population) or other.seeds != self.seeds:
            raise ValueError("gain_over takes a population of the same seeds, such as a fork.")
        step = min(self.steps, other.steps)
        # The members of a batch have one task, which is asked for once.
        pairs = zip(self.members, other.members, strict=True)
        for one, another in {(a.holder, b.holder): (a, b) for a, b in pairs}.values():
            require_one_task(
                [("this population", one.task_at(step)), ("the other", another.task_at(step))],
                "Evaluate both on one task instead, with evaluate(env=).",
            )
        ours = np.array([history.recent_reward(step) for history in self.histories])
        theirs = np.array([history.recent_reward(step) for history in other.histories])
        # Members of one seed are not independent, so each seed counts once.
        gains = pd.Series(ours - theirs).groupby(self.seeds).mean()
        return Estimate(*mean_intervals(gains.to_frame()).iloc[0, :3].tolist())

    def groups(self) -> dict[str, list[History]]:
        """The members' histories, by label."""
        groups: dict[str, list[History]] = {}
        for member in self.members:
            groups.setdefault(member.label, []).append(member.history)
        return groups

    def plot(self, *panels: str, ax: OwnAxes = None) -> Figure:
        """The median of each group of members, in a band that holds the middle half of them."""
        run = Run.of(self.example)
        known = inspecting.curve_names(run)
        for name in panels:
            if name not in known:
                raise ValueError(f"There is no curve {name!r}; there are {known}.")
        if not panels:
            usual = inspecting.live_panels(run)
            panels = usual[:1] if isinstance(ax, Axes) else usual
        steps = self.steps
        series = []
        for i, (label, histories) in enumerate(self.groups().items()):
            curves = group_curves(histories, panels)
            series.append(Series(label, f"C{i}", curves, latest_marks(histories[0], steps), steps))
        return plot_series(series, panels, self.title, ax)

    # ---- Keeping and releasing ----

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the members to one file, for `rlnb.load_population`."""

        def save_member(index: int, file: os.PathLike[str]) -> None:
            with self.members[index].shown() as agent:
                agent.save(file)

        self.take_up_changes()
        population_file.write(path, self.labels, save_member)

    def close(self) -> None:
        for member in self.members:
            if isinstance(member.holder, Agent):
                member.holder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.title}; {self.loop} loop on {self.example.device}>"
