"""Writes the code that repeats a run, with every change of settings at the step where it came."""

import itertools
import re
from typing import Any

import gymnasium as gym

from rlnb.core.agent import Agent
from rlnb.envs.atari import is_atari
from rlnb.run.presets import complete
from rlnb.run.run import Run

_OURS = r"\b(linear|Adam|Adadelta|RMSprop|SGD)\("
_NOT_REPEATED = "save_dir", "save_every", "tensorboard_log", "logger", "replay_path", "device"


def script(agent: Agent) -> str:
    with (run := Run.of(agent)).lock:
        kinds, steps = run.kinds(), agent.steps
        changes = [c for c in agent.history.change_rows if c["setting"] not in _NOT_REPEATED]
        first = {name: _code(value) for name, value in agent.config.to_dict().items()}
        for change in reversed(changes):
            first[change["setting"]] = _code(change["old"])

    # Every setting that can change a result is written out, because presets may improve.
    defaults = {
        name: _code(value) for name, value in complete(type(agent), run.task, {}).to_dict().items()
    }
    plain = {name: _code(value) for name, value in type(agent.config)().to_dict().items()}
    scaled = "train_freq", "n_steps", "batch_size"  # a preset fits these to n_envs
    given = [
        f"    {name}={code},"
        for name, code in first.items()
        if name not in (*_NOT_REPEATED, "env")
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
    env = next((c["old"] for c in changes if c["setting"] == "env"), task.id)
    lines += [f"agent = {name}(", f"    {env!r}," if _is_id(env) else "    env,  # your own"]
    lines += [f"    seed={agent.seed},"] + ["    model=model,  # your own"] * (
        run.own_model is not None
    )
    lines += [*given, ")"]

    done = 0
    for step, group in itertools.groupby(changes, lambda change: change["step"]):
        lines += [f"agent.learn({step - done:_}, display=False)"] * (step > done)
        done = step
        values: dict[str, str] = {}
        for change in group:
            if change["setting"] == "env":
                lines.append(
                    f"agent.set_env({repr(change['new']) if _is_id(change['new']) else 'next_env'})"
                )
                continue
            if change["setting"] == "optimizer" and "optimizer" in values:  # each swap clears it
                lines.append(f"agent.set(optimizer={values['optimizer']})")
            values[change["setting"]] = _code(change["new"])
        call = "agent = agent.fork" if any(kinds[k] == "shape" for k in values) else "agent.set"
        lines += [f"{call}({', '.join(f'{k}={x}' for k, x in values.items())})"] * bool(values)
    lines += [f"agent.learn({steps - done:_}, display=False)"] * (steps > done)
    return "\n".join([*lines, "agent.plot()"])


def _is_id(name: str | None) -> bool:
    return name in gym.registry or is_atari(name or "")


def _code(value: Any) -> str:
    """A value as Python. The history keeps those that are objects as their repr."""
    is_repr = isinstance(value, str) and re.fullmatch(r"<.*>|\w*\(.*\)", value)
    code = value if is_repr else repr(value)
    if own := re.fullmatch(r"<(?:function |class ')(?:\S*\.)?([^\s.']+).*>", code):
        return own[1].replace("<lambda>", "your_function")
    return "your_object" if code.startswith("<") else re.sub(_OURS, r"rlnb.\1(", code)
