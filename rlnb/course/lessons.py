"""Gives a student a copy of the lessons, and opens it."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from rlnb.records.files import atomic_write
from rlnb.runtime.data import DATA

LESSONS = DATA.with_name("notebooks")
INDEX = "00_index.ipynb"


def copy_lessons(folder: Path) -> tuple[list[str], list[str]]:
    """Add the lessons that the folder lacks. Returns their names, and those of any that differ."""
    folder.mkdir(parents=True, exist_ok=True)
    added, different = [], []
    for lesson in sorted(LESSONS.glob("[0-9][0-9]_*.ipynb")):
        copy, content = folder / lesson.name, lesson.read_bytes()
        if not os.path.lexists(copy):
            with atomic_write(copy) as file:  # half a lesson would be kept as the student's own
                file.write(content)
            added.append(copy.name)
        elif not copy.is_file() or copy.read_bytes() != content:
            different.append(copy.name)
    return added, different


def split_folder(words: Sequence[str]) -> tuple[Path, list[str]]:
    """The folder, and JupyterLab's options. Only JupyterLab knows which of those take a value."""
    from jupyterlab.labapp import LabApp

    for i, (before, word) in enumerate(itertools.pairwise(["--", *words])):
        option = before.lstrip("-") if before.startswith("-") else ""
        is_value = option and "=" not in option and option not in LabApp.flags
        if not word.startswith("-") and not is_value:
            return Path(word).expanduser(), [*words[:i], *words[i + 1 :]]
    return Path("rlnb-lessons"), list(words)


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Run JupyterLab, in this Python so that its kernel has rlnb."""
    from jupyterlab.labapp import main

    os.chdir(folder)
    main([f"--LabApp.default_url=/lab/tree/{INDEX}", *options])
