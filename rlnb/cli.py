"""The command line: `rlnb lab`, `restore`, `train`, `handout`, `mark` and `doctor`."""

import argparse
import ast
import csv
import difflib
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rlnb
from rlnb.course import lessons
from rlnb.course.warming import warm_in_background
from rlnb.records.files import as_cell
from rlnb.records.save_dir import files_of_a_run

_WORDS = {"true": True, "false": False, "none": None}


def parse_setting(text: str) -> tuple[str, Any]:
    """Read name=value. The value is a Python literal, linear(start,end,steps), or else text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"Settings are given as name=value; got {text!r}.")
    try:
        if value.startswith("linear("):
            return name, rlnb.linear(*ast.literal_eval(value.removeprefix("linear")))
        return name, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError) as error:
        if value.startswith("linear("):
            raise ValueError(f"{text}: a schedule is linear(start,end,steps). {error}") from None
        return name, value


def train(options: argparse.Namespace, words: list[str]) -> None:
    settings = dict(map(parse_setting, words))
    out: Path | None = options.out
    if out is not None:
        if (out / "agent.rlnb").exists() or files_of_a_run(out):
            raise ValueError(f"{out} already holds a run: choose another --out, or move that one.")
        settings.setdefault("save_dir", out)

    from rlnb.loading import ALGORITHMS  # loads TensorFlow, which --help does not need

    algorithms = {name.upper(): cls for name, cls in ALGORITHMS.items()}
    if options.algorithm.upper() not in algorithms:
        close = difflib.get_close_matches(options.algorithm.upper(), algorithms)
        names = [algorithms[name].__name__ for name in close] or ALGORITHMS
        raise ValueError(f"There is no algorithm {options.algorithm!r}: use {', '.join(names)}.")
    with algorithms[options.algorithm.upper()](options.env, seed=options.seed, **settings) as agent:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)  # find out now, not after training
        try:
            agent.learn(options.steps)
        finally:  # an interrupted or diverged run is kept too
            if out is not None and agent.steps:
                agent.save(out / "agent.rlnb")
                agent.history.to_csv(out)
                agent.plot().savefig(out / "curves.png")
                print(f"Saved the agent, its history and its curves in {out}")
        print(agent, agent.evaluate(), sep="\n")


def lab(options: argparse.Namespace, words: list[str]) -> None:
    folder, words = lessons.split_folder(words)
    if options.copy_only and words:
        raise ValueError(f"With --copy-only, JupyterLab does not start, so leave out {words[0]}.")
    added, different = lessons.copy_lessons(folder)
    print(f"Copied {len(added)} notebooks to {folder}.", flush=True)
    if different:
        print(
            f"Kept yours of {', '.join(different)}. `rlnb restore` gives a fresh copy.", flush=True
        )
    if not options.copy_only:
        if not options.no_warm:
            warm_in_background()
        lessons.open_lab(folder, words)


def restore(options: argparse.Namespace) -> None:
    here = Path() if any(Path().glob(lessons.PATTERN)) else lessons.USUAL_FOLDER
    given = Path(options.lesson)  # which may be a notebook's path
    folder = options.folder or (given.parent if len(given.parts) > 1 else here)
    fresh, kept = lessons.restore(given.name, folder)
    print(f"{fresh} is as new." + (f" Yours is now {kept}." if kept else ""))
    print("If it is open, choose Reload Notebook from Disk in the File menu.")


def handout(options: argparse.Namespace) -> None:
    from rlnb.course.handout import make_handout

    how = options.nbgrader, options.whole, _limits(options)
    print(make_handout(options.teacher, options.students, *how))


def mark(options: argparse.Namespace) -> None:
    from rlnb.course.gradebook import mark_class

    first, *rest = paths = options.notebooks
    if options.out is None and not any(x.is_dir() or x.suffix == ".zip" for x in paths):
        return _mark_lessons(options)
    if len(rest) != 1 or not first.is_file() or not rest[0].is_dir():
        raise ValueError(
            "To mark a class, give the teacher's notebook and then the folder of submissions, "
            "unpacked. For a lesson as it is, give that lesson as the teacher's notebook."
        )
    out = options.out or Path("marks")
    print(mark_class(first, rest[0], out, options.whole, _limits(options), options.layout))


def doctor(options: argparse.Namespace) -> None:
    if not 0 < options.seconds <= 3600:
        raise ValueError("--seconds must be above 0, and at most 3600.")
    if options.notebook:
        print(f"Open {lessons.copy_gpu_check(Path())} in Jupyter, or upload it to Colab.")
        return
    from rlnb.debug import doctor

    if not doctor.doctor(options.seconds):
        raise OSError("A device failed, or differs from the CPU. The table above says which.")


def _limits(options: argparse.Namespace) -> Any:
    from rlnb.course.supervising import Limits

    if not (options.timeout > 0 and options.memory > 0):
        raise ValueError("--timeout and --memory must be above 0.")
    files = tuple(path.resolve(strict=True) for path in options.file)
    return Limits(options.timeout, options.memory, files)


def _mark_lessons(options: argparse.Namespace) -> None:
    from rlnb.course.marking import mark_notebook

    limits = _limits(options)
    table, unread = csv.writer(sys.stdout, lineterminator="\n"), []
    table.writerow(["notebook", "exercise", "result", "hint"])
    for path in options.notebooks:
        try:
            marks = mark_notebook(
                path, options.whole, limits.seconds, limits.gigabytes, limits.files
            )
        except (ValueError, OSError) as error:  # one bad file must not stop a class's marking
            unread.append(f"{path}: {error}")
            continue
        table.writerows(map(as_cell, [str(path), m.exercise, m.result, m.hint]) for m in marks)
        sys.stdout.flush()
    if unread:
        raise ValueError("Not marked:\n" + "\n".join(unread))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rlnb", description="Reinforcement learning to watch.")
    parser.add_argument("--version", action="version", version=rlnb.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    command = commands.add_parser(
        "lab",
        help="copy the lessons to a folder, and open them",
        usage="%(prog)s [DIR] [--copy-only] [--no-warm] [JupyterLab's options]",
        epilog="DIR is rlnb-lessons by default. Other options, such as --port 8899 or "
        "--no-browser, go to JupyterLab.",
    )
    command.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    command.add_argument("--no-warm", action="store_true", help="do not compile the lessons ahead")

    command = commands.add_parser("restore", help="get a fresh copy of one lesson, and keep yours")
    command.add_argument("lesson", metavar="LESSON", help="its number or name")
    command.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="where yours are")

    making = commands.add_parser("handout", help="make the students' copy of a teacher's notebook")
    making.add_argument("teacher", type=Path, metavar="TEACHER")
    making.add_argument("students", type=Path, metavar="STUDENTS", help="the file to write")
    making.add_argument("--nbgrader", action="store_true", help="write nbgrader's source instead")

    marking = commands.add_parser(
        "mark",
        help="mark a class's submissions, or some lessons",
        usage="%(prog)s TEACHER FOLDER [options]\n       %(prog)s NOTEBOOK... [options]",
        epilog="Marking runs the students' code with your rights. It is no sandbox.",
    )
    marking.add_argument("notebooks", nargs="+", type=Path, metavar="PATH")
    marking.add_argument("--out", type=Path, metavar="DIR", help="default: marks")
    marking.add_argument(
        "--layout",
        choices=["folders", "canvas"],
        help="each folder, or each of Canvas's ids, is one student",
    )
    for command in making, marking:
        command.add_argument("--whole", action="store_true", help="also run what no answer uses")
        command.add_argument("--timeout", type=int, default=120, metavar="S", help="for each cell")
        command.add_argument("--memory", type=float, default=3, metavar="GB", help="for a notebook")
        command.add_argument(
            "--file", type=Path, action="append", default=[], help="data or a module"
        )

    command = commands.add_parser(
        "train",
        help="train an agent",
        usage="%(prog)s ALGORITHM ENV [--steps N] [--seed S] [--out DIR] [name=value ...]",
        epilog="Settings look like: gamma=0.98 hidden=128,128 'epsilon=linear(1,0.05,10000)'",
    )
    command.add_argument("algorithm", metavar="ALGORITHM", help="for example DQN")
    command.add_argument("env", metavar="ENV", help="a Gymnasium id, for example CartPole-v1")
    command.add_argument("--steps", type=int, metavar="N", help="default: the preset's budget")
    command.add_argument("--seed", type=int, metavar="S", help="default: a random one")
    command.add_argument("--out", type=Path, metavar="DIR", help="where to save the results")

    command = commands.add_parser("doctor", help="report on this machine, and time each device")
    command.add_argument("--seconds", type=float, default=3, metavar="S", help="for each trial")
    command.add_argument(
        "--notebook", action="store_true", help="copy a longer check of a GPU into this folder"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options, words = _parser().parse_known_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # for a file, Windows' own encoding has no γ or ε
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        if options.command in ("lab", "train"):  # these pass on the words that are left
            {"lab": lab, "train": train}[options.command](options, words)
        elif words:
            raise ValueError(f"{options.command} takes no {words[0]}.")
        else:
            commands = {"restore": restore, "handout": handout, "mark": mark, "doctor": doctor}
            commands[options.command](options)
    except (ValueError, TypeError, OSError, MemoryError, FloatingPointError, ImportError) as error:
        print(f"rlnb: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
