"""Writes the code that repeats a run, with every change of settings at the step where it came."""

import itertools
import re
from typing import Any

import gymnasium as gym

from rlnb.core.agent import Agent
from rlnb.envs.atari import is_atari
from rlnb.lab.subjects import Subject, example
from rlnb.populations.population import Population
from rlnb.run.presets import complete
from rlnb.run.run import Run

_OURS = r"\b(linear|Adam|Adadelta|RMSprop|SGD)\("
_NOT_REPEATED = [
    "save_dir",
    "save_every",
    "tensorboard_log",
    "logger",
    "replay_path",
    "device",
    "rewind_megabytes",
]


def _beginning(agent: Agent) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The code of its first settings, and the changes since."""
    with Run.of(agent).lock:
        changes = [c for c in agent.history.change_rows if c["setting"] not in _NOT_REPEATED]
        first = {name: _code(value) for name, value in agent.config.to_dict().items()}
    return first | {
        change["setting"]: _code(change["old"]) for change in reversed(changes)
    }, changes


def script(subject: Subject) -> str:
    agent, steps = example(subject), subject.steps
    run, (first, changes) = Run.of(agent), _beginning(agent)
    kinds, varied, alike = run.kinds(), {}, True
    if isinstance(subject, Population):
        others = [_beginning(x) for x in dict.fromkeys(x.example for x in subject.members)]
        seen = {k: dict.fromkeys(x.get(k, "") for x, _ in others) for k in first}
        varied = {k: f"[{', '.join(x)}]" for k, x in seen.items() if len(x) > 1}
        varied = {k: x for k, x in varied.items() if f"{k}=" in subject.labels[0]}
        alike = (
            len({repr([(c["step"], c["setting"], c["new"]) for c in x]) for _, x in others}) == 1
        )

    # Every setting that can change a result is written out, because presets may improve.
    defaults = {
        name: _code(value) for name, value in complete(type(agent), run.task, {}).to_dict().items()
    }
    plain = {name: _code(value) for name, value in type(agent.config)().to_dict().items()}
    scaled = "train_freq", "n_steps", "batch_size"  # a preset fits these to n_envs
    given = [
        f"    {name}={code},"
        for name, code in first.items()
        if name not in (*_NOT_REPEATED, "env", *varied)
        and (
            name in scaled
            or code != defaults[name]
            or (code != plain[name] and kinds[name] != "host")
        )
    ]
    cls, task = type(agent), run.task
    name = f"rlnb.{cls.__name__}" if cls.__module__.startswith("rlnb.") else cls.__name__
    lines = ["import rlnb", ""]
    if agent.loop != "compiled":
        lines.append(f"# On the {agent.loop} loop, a run may not repeat exactly.")
    lines += ["# The members have been changed in different ways. These are the first's."] * (
        not alike
    )
    env = next((c["old"] for c in changes if c["setting"] == "env"), task.id or task.recipe)
    arguments = [f"{_env(env)}," if _env(env) else "env,  # your own", f"seed={agent.seed},"]
    if isinstance(subject, Population):
        seeds = list(dict.fromkeys(subject.seeds))
        listed = f"range({len(seeds)})" if seeds == list(range(len(seeds))) else seeds
        grid = ", ".join(f"{k!r}: {x}" for k, x in varied.items())
        arguments = [
            f"{name},",
            arguments[0],
            f"seeds={listed},",
            *[f"grid={{{grid}}},"] * bool(grid),
        ]
        name = "rlnb.population"
    arguments += ["model=model,  # your own"] * (run.own_model is not None)
    lines += [f"agent = {name}(", *(f"    {x}" for x in arguments), *given, ")"]

    done = 0
    for step, group in itertools.groupby(changes, lambda change: change["step"]):
        lines += [f"agent.learn({step - done:_}, display=False)"] * (step > done)
        done = step
        values: dict[str, str] = {}
        for change in group:
            if change["setting"] == "env":
                lines.append(f"agent.set_env({_env(change['new']) or 'next_env'})")
                continue
            if change["setting"] == "optimizer" and "optimizer" in values:  # each swap clears it
                lines.append(f"agent.set(optimizer={values['optimizer']})")
            values[change["setting"]] = _code(change["new"])
        call = "agent = agent.fork" if any(kinds[k] == "shape" for k in values) else "agent.set"
        lines += [f"{call}({', '.join(f'{k}={x}' for k, x in values.items())})"] * bool(values)
    lines += [f"agent.learn({steps - done:_}, display=False)"] * (steps > done)
    return "\n".join([*lines, "agent.plot()"])


def _env(recipe: str) -> str:
    """The code for a task, if the history knows it."""
    if recipe in gym.registry or is_atari(recipe):
        return repr(recipe)
    return recipe if recipe.startswith("rlnb.Gridworld(") else ""


def _code(value: Any) -> str:
    """A value as Python. The history keeps those that are objects as their repr."""
    is_repr = isinstance(value, str) and re.fullmatch(r"<.*>|\w*\(.*\)", value)
    code = value if is_repr else repr(value)
    if own := re.fullmatch(r"<(?:function |class ')(?:\S*\.)?([^\s.']+).*>", code):
        return own[1].replace("<lambda>", "your_function")
    return "your_object" if code.startswith("<") else re.sub(_OURS, r"rlnb.\1(", code)
