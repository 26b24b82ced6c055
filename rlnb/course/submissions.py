"""Finds out whose each file of a download is. Where that is in doubt, work is kept apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlnb.course.platforms import GRADESCOPE_INDEX, Label, Student, read_gradescope, read_labels
from rlnb.course.reading import about, code_cells, read_notebook

Files = dict[Path, Path]  # where each file is, by the path that it had for the student


class Submission(NamedTuple):
    notebooks: list[Path]  # of the latest attempt that has any
    notes: list[str]
    files: Files  # with the notebooks


def find_submissions(
    folder: Path,
    but: Collection[Path] = (),
    exercises: Collection[str] = (),
    layout: str | None = None,
) -> tuple[dict[Student, Submission], list[str]]:
    """Also returns the files that are nobody's. The paths in `but` are the teacher's own.

    A `layout` declares that each folder, or each of Canvas's ids, is one student.
    """
    download = _Download({path.resolve() for path in but}, exercises, layout)
    download.read(folder)
    return dict(sorted(download.found.items())), download.strays


@dataclass
class _Download:
    ignored: set[Path]
    exercises: Collection[str]
    layout: str | None
    found: dict[Student, Submission] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)

    def read(self, folder: Path, prefix: str = "", notes: tuple[str, ...] = ()) -> None:
        """Adds the students in a folder. Those whom no platform names get the prefix and notes."""
        entries = {x.name: x for x in self.inside(folder)}
        if GRADESCOPE_INDEX in entries:
            for name, students in read_gradescope(entries.pop(GRADESCOPE_INDEX)).items():
                if students:
                    self.add_group(students, entries.pop(name, None))
            notes += (f"{GRADESCOPE_INDEX} does not say whose this is.",)
        labels = read_labels(list(entries))
        self.add_labelled({entries.pop(name): label for name, label in labels.items()})

        folders = {x: self.files(x) for x in entries.values() if x.is_dir()}
        loose = [x for x in entries.values() if not x.is_dir()]
        notebooks = [x for x in loose if _is_notebook(x)]
        strays = [x for x in loose if not _is_notebook(x)]
        self.strays += [prefix + x.name for x in strays]

        # A kernel would see the files that lie beside a notebook, whoever put them there.
        shared = {Path(x.name): x for x in strays}
        for path, files in folders.items():
            if not _notebooks(files):
                shared |= {path.name / name: source for name, source in files.items()}
        names = Counter(_first_name(x) for x in notebooks)
        for path in notebooks:
            name = _first_name(path) if names[_first_name(path)] == 1 else path.stem
            self.add(Student(prefix + name, ""), shared | {Path(path.name): path}, [*notes])

        alone = len(folders) == 1 and not notebooks and not labels
        for path, files in folders.items():
            if self.is_one_student(path, files, alone):
                self.add(Student(prefix + path.name, ""), files, [*notes])
                continue
            doubt = (
                f"Each notebook in {path.name} has a row, as they may be different students'. "
                "If each folder is one student, give --layout folders."
            )
            if not alone:
                self.read(path, f"{prefix}{path.name}/", (doubt,))
            elif self.has_unlabelled_notebooks(path):
                self.read(path, prefix, (doubt,))
            else:  # unpacking often adds a folder round everything
                self.read(path, prefix, notes)

    def is_one_student(self, folder: Path, files: Files, alone: bool) -> bool:
        """A folder may instead hold a whole class, or one of its sections."""
        if self.layout == "folders":
            return True
        parts = [part for name in files for part in name.parts]
        if GRADESCOPE_INDEX in parts:
            return False
        if any(x.platform != "Canvas" or alone for x in read_labels(parts).values()):
            return False
        inside = self.inside(folder)
        if alone and len(inside) > 1 and all(x.is_dir() for x in inside):
            return False
        return not self.may_be_several_students(_notebooks(files))

    def has_unlabelled_notebooks(self, folder: Path) -> bool:
        """Whether several notebooks lie directly in it, and no name there is a platform's."""
        inside = self.inside(folder)
        return sum(map(_is_notebook, inside)) > 1 and not read_labels([x.name for x in inside])

    def may_be_several_students(self, notebooks: list[Path]) -> bool:
        """Several notebooks may, unless just one holds exercises. One that cannot be read might."""
        if len(notebooks) < 2:
            return False
        holders = 0
        for path in notebooks:
            try:
                code = "\n".join(code_cells(read_notebook(path)))
            except (ValueError, OSError):
                return True
            holders += any(about(name, code) for name in self.exercises)
        return holders != 1

    def add_group(self, students: list[Student], path: Path | None) -> None:
        names = ", ".join(student.name for student in students)
        for student in students:
            notes = [f"Handed in by a group: {names}."] if len(students) > 1 else []
            self.add(student, self.files(path) if path else {}, notes)

    def add_labelled(self, labels: dict[Path, Label]) -> None:
        owned: dict[Student, dict[Path, Label]] = defaultdict(dict)
        for path, label in labels.items():
            owned[label.student][path] = label

        for student, paths in owned.items():
            notes = ["Late."] if any(x.late for x in paths.values()) else []
            files, more_notes = _latest(self.attempts(paths))
            # Anyone might name a file as Canvas does: hw3_2026_100234_ada.ipynb.
            unsure = self.layout != "canvas" and any(x.platform == "Canvas" for x in paths.values())
            if unsure and len(_notebooks(files)) > 1:
                self.add_apart(student, files, notes)
            else:
                self.add(student, files, notes + more_notes)

    def add_apart(self, student: Student, files: Files, notes: list[str]) -> None:
        doubt = (
            f"Each notebook of {student.name}_{student.id} has a row, as they may be different "
            "students'. If Canvas named them, give --layout canvas."
        )
        shared = {name: path for name, path in files.items() if not _is_notebook(path)}
        for name, path in files.items():
            if _is_notebook(path):
                self.add(Student(path.stem, ""), shared | {name: path}, [*notes, doubt])

    def attempts(self, labels: dict[Path, Label]) -> dict[str, Files]:
        """One student's files at each time, under the names that the student gave them."""
        found: dict[str, Files] = defaultdict(dict)
        for path, label in labels.items():
            files = self.files(path) if path.is_dir() else {Path(label.original or path.name): path}
            for name, source in files.items():
                taken = name in found[label.time]
                found[label.time][path.name / name if taken else name] = source
                if label.platform.endswith("Canvas") and not _is_notebook(source):
                    # A second upload of helper.py is called helper-1.py.
                    first = name.with_name(re.sub(r"(?<=.)-\d+(\.\w+)$", r"\1", name.name))
                    found[label.time].setdefault(first, source)
        return found

    def add(self, student: Student, files: Files, notes: list[str]) -> None:
        notebooks = _notebooks(files)
        if not notebooks:
            names = ", ".join(dict.fromkeys(path.name for path in files.values()))
            notes.append(f"No notebook, only {names}." if names else "No file.")
            if any(path.suffix.lower() == ".zip" for path in files.values()):
                notes.append("Unpack the zip file where it is, and mark again.")
        name = student.name
        copies = 1
        while student in self.found:
            copies += 1
            student = student._replace(name=f"{name} [{copies}]")
        if copies > 1:
            notes.append(
                f"{name} has another row. This one is for {', '.join(map(str, notebooks))}."
            )
        self.found[student] = Submission(notebooks, notes, files)

    def inside(self, folder: Path) -> list[Path]:
        return [
            path
            for path in sorted(folder.iterdir())
            if not path.name.startswith((".", "__MACOSX", "__pycache__"))
            and path.resolve() not in self.ignored
            and (path.is_file() or path.is_dir())
        ]

    def files(self, path: Path) -> Files:
        if not path.is_dir():
            return {Path(path.name): path}
        found = {}
        for entry in self.inside(path):
            if not entry.is_dir():
                found[Path(entry.name)] = entry
            elif not entry.is_symlink():
                found |= {entry.name / name: x for name, x in self.files(entry).items()}
        return found


def _latest(attempts: dict[str, Files]) -> tuple[Files, list[str]]:
    """The last attempt's notebooks, and the last version of each other file, with any notes."""
    times = [time for time in sorted(attempts) if _notebooks(attempts[time])]
    files = {}
    for time in sorted(attempts):
        for name, path in attempts[time].items():
            if not _is_notebook(path) or time == times[-1]:
                files[name] = path
    notes = [f"The last of {len(times)} attempts."] if len(times) > 1 else []
    if times and times[-1] != max(attempts):
        notes.append("A later attempt has no notebook.")
    return files, notes


def _first_name(path: Path) -> str:
    """Without the " (1)" that a browser adds to a second download."""
    return re.sub(r" \(\d+\)$", "", path.stem)


def _notebooks(files: Files) -> list[Path]:
    return [path for path in files.values() if _is_notebook(path)]


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"
