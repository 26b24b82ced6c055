"""Gives a student a copy of the lessons, and opens it."""

import itertools
import os
import sysconfig
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from rlnb.backend.data import DATA
from rlnb.backend.extras import pip_install
from rlnb.course.manual import copy_manual, with_local_links
from rlnb.records.files import atomic_write

LESSONS = DATA.with_name("notebooks")
PATTERN = "[0-9][0-9]*_*.ipynb"  # a lesson's number may end in a letter, as 07b does
INDEX, USUAL_FOLDER = "00_index.ipynb", Path("rlnb-lessons")


def copy_lessons(folder: Path) -> tuple[list[str], list[str]]:
    """Add the lessons that the folder lacks. Returns their names, and those of any that differ."""
    folder.mkdir(parents=True, exist_ok=True)
    added, different = [], []
    for lesson in sorted(LESSONS.glob(PATTERN)):
        copy, content = folder / lesson.name, fresh_copy(lesson)
        if not os.path.lexists(copy):
            with atomic_write(copy) as file:  # half a lesson would be kept as the student's own
                file.write(content)
            added.append(copy.name)
        elif not copy.is_file() or copy.read_bytes() != content:
            different.append(copy.name)
    copy_manual(folder)
    return added, different


def fresh_copy(lesson: Path) -> bytes:
    return with_local_links(lesson.read_text(encoding="utf-8")).encode()


def copy_gpu_check(folder: Path) -> Path:
    """The notebook that compares a GPU with the CPU. An earlier copy may hold results, so stays."""
    original = DATA / "gpu_check.ipynb"
    copy = folder / original.name
    if os.path.lexists(copy):
        raise FileExistsError(f"{copy} is here already. For a fresh copy, move that one away.")
    with atomic_write(copy) as file:
        file.write(original.read_bytes())
    return copy


def restore(name: str, folder: Path) -> tuple[Path, Path | None]:
    """Write a fresh copy of one lesson. Returns its path, and where the student's own has gone."""
    wanted = name.lower().removesuffix(".ipynb")
    lessons = sorted(LESSONS.glob(PATTERN))
    found = [x for x in lessons if wanted in _names_of(x)]
    if not found:
        names = ", ".join(x.stem for x in lessons)
        raise ValueError(
            f"There is no lesson {name!r}. Give the number or name of one of: {names}."
        )
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}. Name the one that holds your lessons.")
    copy, content, kept = folder / found[0].name, fresh_copy(found[0]), None
    if os.path.lexists(copy) and not (copy.is_file() and copy.read_bytes() == content):
        spare = (copy.with_stem(f"{copy.stem}_mine_{n}") for n in itertools.count(1))
        kept = copy.rename(next(x for x in spare if not os.path.lexists(x)))
    with atomic_write(copy) as file:
        file.write(content)
    copy_manual(folder)
    return copy, kept


def _names_of(lesson: Path) -> set[str]:
    number, title = lesson.stem.split("_", 1)
    return {lesson.stem, title, number, number.removeprefix("0")}


def split_folder(words: Sequence[str]) -> tuple[Path, list[str]]:
    """The folder, and JupyterLab's options. Only JupyterLab knows which of those take a value."""
    from jupyterlab.labapp import LabApp

    for i, (before, word) in enumerate(itertools.pairwise(["--", *words])):
        option = before.lstrip("-") if before.startswith("-") else ""
        is_value = option and "=" not in option and option not in LabApp.flags
        if not word.startswith("-") and not is_value:
            return Path(word).expanduser(), [*words[:i], *words[i + 1 :]]
    return USUAL_FOLDER, list(words)


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Run JupyterLab, in this Python so that its kernel has rlnb."""
    from jupyterlab.labapp import LabApp, main

    if version("ipywidgets").startswith("7.") and not version("jupyterlab").startswith("3."):
        warnings.warn(
            "This JupyterLab cannot show the dashboard with ipywidgets 7. To mend that, run: "
            + pip_install("--upgrade", "ipywidgets"),
            stacklevel=2,
        )
    # So that its terminals find `rlnb`, though nobody has activated this environment.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name == "posix":  # or Jupyter may start a login shell, which sets the PATH afresh
        terminal = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        LabApp.serverapp_config = LabApp.serverapp_config | {"terminado_settings": terminal}
    os.environ["JUPYTER_CONFIG_PATH"] = config_path()
    os.chdir(folder)
    main([f"--LabApp.default_url=/lab/tree/{INDEX}", *options])


def config_path() -> str:
    """The user's folders of Jupyter settings, and then one that has Markdown files shown formatted.

    Without that, JupyterLab 4.6 and earlier open a link to the manual in their text editor.
    """
    folders = os.environ.get("JUPYTER_CONFIG_PATH"), str(DATA / "jupyter")
    return os.pathsep.join(filter(None, folders))
