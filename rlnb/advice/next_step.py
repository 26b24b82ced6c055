"""The line of code that follows a piece of advice."""

from rlnb.advice.trials import holds_users_steps
from rlnb.core.agent import Agent
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.settings import Values
from rlnb.scripting import constructor_code, keywords_code
from rlnb.training.presets import complete
from rlnb.training.run import Run


def next_line(
    agent: Agent, settings: CommonSettings, change: Values, start: int, steps: int
) -> str:
    """Train with this change for `steps`, from the step `start`, or with 0 in a new agent."""
    learn = f".learn({steps:_})"
    if not start and not _can_fork_untrained(agent, change):
        return f"agent = {constructor_code(agent, _to_give(agent, settings, change))}{learn}"
    rewind = "" if start == agent.steps else f".rewind({start:_})"
    fork = f".fork({', '.join(keywords_code(change))})" if change else ""
    if not (rewind or fork):
        return f"agent{learn}"
    return f"agent = agent{rewind}{fork}{learn}"


def _can_fork_untrained(agent: Agent, change: Values) -> bool:
    """A fork keeps the steps that the user has put in an untrained agent's memory."""
    run = Run.of(agent)
    is_fixed = any(run.kinds()[name] == "fixed" for name in change)
    return not run.steps and holds_users_steps(run) and not is_fixed


class _Code(str):
    """A value that is written in the line as this very text."""

    def __repr__(self) -> str:
        return str(self)


def _to_give(agent: Agent, settings: CommonSettings, change: Values) -> Values:
    """The settings that a new agent must be given, as the preset would not give them."""
    run = Run.of(agent)
    wanted = settings.replace(**change).to_dict()
    for name in settings.with_role("output", "resource"):
        del wanted[name]
    given = dict(change)
    data = {}
    if "data" in wanted and wanted["data"] is None and run.replays:  # as after `load`
        data["data"] = _Code(f"agent.{next(iter(run.replays))}.memory")
    while True:  # as a preset adapts to what is given
        preset = complete(type(agent), run.task, dict(given), run.own_model is not None).to_dict()
        missing = {k: x for k, x in wanted.items() if k not in given and x != preset.get(k, ...)}
        if not missing:
            return data | given
        if "budget" in missing:  # which may account for the schedules
            missing = {"budget": missing["budget"]}
        given |= missing
