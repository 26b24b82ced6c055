"""Prints settings.md, from the settings' own declarations."""

import dataclasses
from collections import defaultdict

from rlnb.loading import ALGORITHMS

INTRODUCTION = """\
# Settings

A setting that you leave out comes from the task's preset in `data/presets.toml`, or else has the
default below. On a task of your own, PPO and DQN take that file's `any_task` table as their preset.
Its schedules fall over a share of `budget`, so set that to the length of run that you plan. It also
turns `normalize_observations` on for the default model, if the bounds of a Box are far from 1.
[Scores](scores.md#tasks-without-a-preset) shows how well that does.

Presets may improve from release to release, and a checkpoint keeps its own settings. `agent.config`
shows the values in force. Names are those of Stable-Baselines3 where the meaning is the same.

| To change | Means |
|---|---|
| scalar | `set`, with no compilation. It may be a schedule, `rlnb.linear(start, end, steps)`. |
| set | `set`, with no compilation. |
| recompile | `set`, and the agent compiles again. |
| fork | It fixes a shape of the program: use `agent.fork(name=value)`. |
| new agent | It is built into the agent's state. |

Two families of settings take their names from your task. `env__price` is
[the task's own `price`](tasks.md#the-tasks-parameters), and `reward__waste` is the weight of
[a term of the reward](rewards.md).
"""
HOW = {
    "scalar": "scalar",
    "host": "set",
    "switch": "recompile",
    "shape": "fork",
    "fixed": "new agent",
}


def page() -> str:
    # By name, kind and sentence: the agents that have each default.
    settings: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(dict)
    for agent, cls in ALGORITHMS.items():
        for field in dataclasses.fields(cls.Settings):
            defaults = settings[field.name, field.metadata["kind"], field.metadata["doc"]]
            defaults.setdefault(repr(field.default), []).append(agent)

    sections = defaultdict(list)
    for (name, kind, doc), defaults in settings.items():
        owners = [a for a in ALGORITHMS if any(a in agents for agents in defaults.values())]
        usual, *others = sorted(defaults, key=lambda value: -len(defaults[value]))
        values = [f"`{usual}`", *(f"{', '.join(defaults[v])}: `{v}`" for v in others)]
        title = "Every agent" if owners == list(ALGORITHMS) else ", ".join(owners)
        sections[title].append(f"| `{name}` | {'; '.join(values)} | {HOW[kind]} | {doc} |\n")

    head = "| Setting | Default | To change | Meaning |\n|---|---|---|---|\n"
    titles = sorted(sections, key=lambda title: (title != "Every agent", -title.count(",")))
    return INTRODUCTION + "".join(f"\n## {t}\n\n{head}{''.join(sections[t])}" for t in titles)


if __name__ == "__main__":
    print(page(), end="")
