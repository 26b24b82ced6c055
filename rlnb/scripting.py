"""Writes the code that repeats a run, with every change of settings at the step where it came."""

import ast
import itertools
import re
from typing import Any, NamedTuple

import gymnasium as gym

from rlnb.adapters.atari import is_atari
from rlnb.backend.checks import accepts
from rlnb.core.agent import Agent
from rlnb.maths.optimizers import OPTIMIZERS
from rlnb.maths.schedules import linear
from rlnb.parts.settings import Kind
from rlnb.populations.population import Population
from rlnb.records.history import CLEARED
from rlnb.training.presets import complete
from rlnb.training.run import Run
from rlnb.training.task_settings import FAMILY

# The names in rlnb that make a setting's value.
MAKERS: dict[str, Any] = {"linear": linear} | {cls.__name__: cls for cls in OPTIMIZERS.values()}


class _Change(NamedTuple):
    """A change of a setting, with its old and new values as code.

    For the setting "env", a value is empty if that task is the user's own.
    """

    step: int
    setting: str
    old: str
    new: str


def script(subject: Agent | Population) -> str:
    """A program that repeats the run of an agent or a population, and plots it."""
    agent = subject.example if isinstance(subject, Population) else subject
    run = Run.of(agent)
    first, changes = _beginning(agent)

    lines = []
    if agent.loop != "compiled":
        lines.append(f"# On the {agent.loop} loop, a run may not repeat exactly.")
    first_task = _env(run.task.id or run.task.recipe)
    env = next((change.old for change in changes if change.setting == "env"), first_task)
    arguments = [f"{env}," if env else "env,  # your own"]

    maker = _class_name(type(agent))
    varied: dict[str, str] = {}
    if isinstance(subject, Population):
        varied, alike = _differences(subject)
        if not alike:
            lines.append(
                "# The members have been changed in different ways. These are the first's."
            )
        arguments = [f"{maker},", *arguments, *_seeds_and_grid(subject, varied)]
        maker = "rlnb.population"
    else:
        arguments.append(f"seed={agent.seed},")

    if run.own_model is not None:
        arguments.append("model=model,  # your own")
    if run.eval_task is not None:
        eval_env = _env(run.eval_task.id or run.eval_task.recipe)
        arguments.append(f"eval_env={eval_env}," if eval_env else "eval_env=eval_env,  # your own")
    for name, code in _beside_an_optimizer(_worth_writing(agent, first), first).items():
        if name not in varied:
            arguments.append(f"{_keyword(name, code)},")

    lines += [f"agent = {maker}(", *(f"    {argument}" for argument in arguments), ")"]
    lines += _training(run, first, changes, subject.steps)
    imports = ["import rlnb"]
    if any("keras." in line for line in lines):
        imports.append("import keras")
    return "\n".join([*imports, "", *lines, "agent.plot()"])


def keywords_code(settings: dict[str, Any]) -> list[str]:
    """The arguments that give these settings in a call."""
    return [_keyword(name, code) for name, code in _codes(settings).items()]


def constructor_code(agent: Agent, settings: dict[str, Any]) -> str:
    """The call that makes a new agent of this one's class, on its task, with these settings."""
    run = Run.of(agent)
    arguments = [_env(run.task.id or "") or "env"]
    if run.own_model is not None:
        arguments.append("model=model")
    if run.eval_task is not None:
        arguments.append(f"eval_env={_env(run.eval_task.id or '') or 'eval_env'}")
    return f"{_class_name(type(agent))}({', '.join(arguments + keywords_code(settings))})"


def _class_name(cls: type) -> str:
    return f"rlnb.{cls.__name__}" if cls.__module__.startswith("rlnb.") else cls.__name__


def _beginning(agent: Agent) -> tuple[dict[str, str], list[_Change]]:
    """The code of an agent's first settings, and the changes since."""
    not_repeated = agent.config.with_role("output", "resource")
    with Run.of(agent).lock:
        rows = [row for row in agent.history.change_rows if row["setting"] not in not_repeated]
        first = _codes(agent.config.to_dict())
    changes = []
    for row in rows:
        old, new = (_recorded_code(agent, row, column) for column in ("old", "new"))
        changes.append(_Change(row["step"], row["setting"], old, new))
    for change in reversed(changes):
        if change.setting == "env":  # the parameters so far are those of a later task
            first = {name: code for name, code in first.items() if not name.startswith(FAMILY)}
        elif agent.config.declares(change.setting):
            first[change.setting] = change.old
    return first, changes


def _worth_writing(agent: Agent, first: dict[str, str]) -> dict[str, str]:
    """Those of the `first` settings that can change a result, even where a preset gives them.

    They are written out because presets may improve.
    """
    run = Run.of(agent)
    kinds = run.kinds()
    preset = _codes(complete(type(agent), run.task, {}).to_dict())
    default = _codes(type(agent.config)().to_dict())

    def matters(name: str, code: str) -> bool:
        if name in agent.config.with_role("output", "resource"):
            return False
        if agent.config.family_of(name):
            return True
        # A preset adapts the algorithm's own shapes, such as n_steps, to the other settings.
        is_own_shape = kinds[name] == "shape" and name not in Agent.Settings.kinds()
        if is_own_shape or code != preset[name]:
            return True
        return code != default[name] and kinds[name] != "host"

    return {name: code for name, code in first.items() if matters(name, code)}


def _differences(population: Population) -> tuple[dict[str, str], bool]:
    """The code of the values of each setting in its grid, and whether all were changed alike."""
    examples = dict.fromkeys(member.example for member in population.members)
    beginnings = [_beginning(agent) for agent in examples]
    label = population.labels[0]
    varied = {}
    for name in beginnings[0][0]:
        codes = dict.fromkeys(first.get(name, "") for first, _ in beginnings)
        if len(codes) > 1 and f"{name}=" in label:
            varied[name] = f"[{', '.join(codes)}]"
    # In the order of the grid, on which that of the members depends.
    varied = {name: varied[name] for name in sorted(varied, key=lambda x: label.index(f"{x}="))}
    courses = {tuple((c.step, c.setting, c.new) for c in changes) for _, changes in beginnings}
    return varied, len(courses) == 1


def _seeds_and_grid(population: Population, varied: dict[str, str]) -> list[str]:
    seeds = list(dict.fromkeys(population.seeds))
    listed = f"range({len(seeds)})" if seeds == list(range(len(seeds))) else seeds
    arguments = [f"seeds={listed},"]
    if varied:
        grid = ", ".join(f"{name!r}: {codes}" for name, codes in varied.items())
        arguments.append(f"grid={{{grid}}},")
    return arguments


def _training(run: Run, first: dict[str, str], changes: list[_Change], steps: int) -> list[str]:
    """The calls of `learn`, with the changes between them."""
    kinds = run.kinds()
    present = dict(first)
    lines = []
    done = 0
    for step, group in itertools.groupby(changes, lambda change: change.step):
        if step > done:
            lines.append(f"agent.learn({step - done:_}, display=False)")
        done = step
        values: dict[str, str] = {}
        for change in group:
            # The order matters round a call, and between two swaps of the optimiser.
            is_a_call = change.setting in ("env", CLEARED)
            if is_a_call or change.setting in values.keys() & {"optimizer"}:
                lines += _setting(_beside_an_optimizer(values, present), kinds)
                values = {}
            if change.setting == "env":
                lines.append(f"agent.set_env({change.new or 'next_env'})")
            elif change.setting == CLEARED:
                lines.append("agent.clear_memory()")
            else:
                values[change.setting] = present[change.setting] = change.new
        lines += _setting(_beside_an_optimizer(values, present), kinds)
    if steps > done:
        lines.append(f"agent.learn({steps - done:_}, display=False)")
    return lines


def _beside_an_optimizer(values: dict[str, str], present: dict[str, str]) -> dict[str, str]:
    """A Keras optimiser brings its own rate and clipping, unless those are given with it."""
    is_rlnbs_own = values.get("optimizer", "'").startswith(("'", "rlnb."))
    if is_rlnbs_own:
        return values
    return values | {name: present[name] for name in ("learning_rate", "max_grad_norm")}


def _setting(values: dict[str, str], kinds: dict[str, Kind]) -> list[str]:
    """The line that gives the settings these values, if there are any."""
    if not values:
        return []
    needs_a_fork = any(kinds.get(name) == "shape" for name in values)
    call = "agent = agent.fork" if needs_a_fork else "agent.set"
    return [f"{call}({', '.join(_keyword(name, code) for name, code in values.items())})"]


def _keyword(name: str, code: str) -> str:
    """A name that comes from the user's task may be any text, such as "env__prices__big box"."""
    return f"{name}={code}" if name.isidentifier() else f"**{{{name!r}: {code}}}"


def _env(recipe: str) -> str:
    """The code for a task, if the history knows it."""
    if recipe in gym.registry or is_atari(recipe):
        return repr(recipe)
    return recipe if recipe.startswith("rlnb.Gridworld(") else ""


def _codes(settings: dict[str, Any]) -> dict[str, str]:
    return {name: _code(repr(value)) for name, value in settings.items()}


def _recorded_code(agent: Agent, row: dict[str, Any], column: str) -> str:
    """The code for a value in the history, which keeps an object as its repr.

    A string is such a repr if its row says so, or if its setting does not take that as text.
    """
    name = row["setting"]
    value = row[column]
    if name == "env":
        return _env(value)
    if name == CLEARED:
        return ""
    check = agent.config.including([name]).__dataclass_fields__[name].metadata["check"]
    is_repr = isinstance(value, str) and (
        column in row.get("reprs", ()) or not accepts(check, value)
    )
    return _code(value if is_repr else repr(value))


def _code(shown: str) -> str:
    """The code for the value that has this repr. The user's own objects are only named."""
    try:
        return ast.unparse(_Qualified().visit(ast.parse(shown, mode="eval")))
    except SyntaxError:
        own = re.fullmatch(r"<(?:function |class ')(?:\S*\.)?([^\s.']+).*>", shown)
        return own[1].replace("<lambda>", "your_function") if own else "your_object"


class _Qualified(ast.NodeTransformer):
    """Spells out the names in a repr that mean nothing after `import rlnb` alone."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in MAKERS:
            return ast.Attribute(ast.Name("rlnb"), node.id)
        if node.id in ("inf", "nan"):
            return ast.Call(ast.Name("float"), [ast.Constant(node.id)], [])
        return node
