"""Inside a notebook's process, passes a student's answers to the teacher's hidden tests.

The answers keep the student's namespace, and the tests get a new one. So neither is disturbed by
what the other calls `Q` or `max`.
"""

import builtins
import filecmp
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from rlnb.course import exercises

answers: dict[str, object] = {}  # all of the student's names, once they are handed over
_marked: dict[str, object] = {}  # each answer, as it was last marked
_names_then: dict[str, dict[str, object]] = {}  # the student's names at each of those marks
_folder = Path.cwd()  # the notebook's, as its first cell imports this module


def watch() -> None:
    """From here on, `rlnb.mark` also keeps each answer, and the names that it had round it."""
    mark = exercises.mark

    def keep_and_mark(answer: Callable[..., object]) -> exercises.Mark:
        name = exercises.name_of(answer)
        _marked[name] = answer
        _names_then[name] = dict(InteractiveShell.instance().user_ns)
        return mark(answer)

    exercises.mark = keep_and_mark


def hand_over(exercise: str | None, files: list[str]) -> None:
    """Puts the student's names back as they were at this exercise's mark, and leaves them.

    The next cells run in a new namespace, with the teacher's own version of each of these files.
    """
    shell = InteractiveShell.instance()
    students = shell.user_ns
    if exercise in _names_then:
        then = _names_then[exercise]
        for name in (students.keys() - then.keys()) & vars(builtins).keys():
            del students[name]  # a later `max = 10`
        students.update(then)
    answers.update(students | _marked)

    shell.user_module, shell.user_ns = shell.prepare_user_module()
    shell.init_user_ns()
    sys.modules["__main__"] = shell.user_module
    # A solution may set names unseen, as under `%%time`. The teacher's own code replaces the rest.
    for name in answers.keys() - vars(builtins).keys():
        shell.user_ns.setdefault(name, answers[name])

    os.chdir(_folder)
    for file in files:
        _restore(Path(file))


def _restore(given: Path) -> None:
    """Puts a teacher's file or folder back, if the student has a changed copy."""
    files = [x for x in given.rglob("*") if x.is_file()] if given.is_dir() else [given]
    for file in files:
        copy = _folder / file.relative_to(given.parent)
        if copy.is_file() and filecmp.cmp(copy, file, shallow=False):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # it may be read-only
        shutil.copy(file, copy)
        if file.suffix == ".py":  # so that it is imported afresh
            shutil.rmtree(copy.parent / "__pycache__", ignore_errors=True)
            for module in [x for x in sys.modules if x.partition(".")[0] == given.stem]:
                del sys.modules[module]
