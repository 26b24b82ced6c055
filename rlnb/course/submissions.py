"""Finds out whose each file is, from the names that learning platforms give to downloads."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

# Each is tried on the first part of a file's path within the download.
_PLATFORMS = {
    "Moodle": r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_",
    "Blackboard": r"(?P<name>.+)_attempt_(?P<time>\d{4}(-\d\d){5})",
    "Brightspace": r"(?P<id>\d+)-\d+ - (?P<name>.+?) ?- (?P<date>\w+ \d+, \d{4} \d{3,4}( [AP]M)?)",
    "Canvas": r"(?P<name>[^_]+)_(?P<late>(?i:late)_)?(?P<id>\d{3,})_\d{3,}_",
}


class Student(NamedTuple):
    name: str
    id: str  # the platform's, where the file's name has one


class Submission(NamedTuple):
    notebooks: list[Path]  # of the latest attempt that has any
    notes: list[str]


def find_submissions(
    folder: Path, but: Path | None = None
) -> tuple[dict[Student, Submission], list[str]]:
    """Also returns the files that are nobody's. With no platform, a folder or file is a student."""
    inside = [x for x in folder.iterdir() if not _is_hidden(x.name)]
    wrapped = len(inside) == 1 and len([*inside[0].rglob("*.ipynb")]) > 1
    if wrapped and not any(re.match(x, inside[0].name) for x in _PLATFORMS.values()):
        return find_submissions(inside[0], but)  # unpacking often adds a folder round everything
    attempts: dict[Student, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    late, strays = set(), []
    # Blackboard joins the assignment's name to the student's with "_", and either may hold more.
    joined = [x["name"] for p in inside if (x := re.match(_PLATFORMS["Blackboard"], p.name))]
    shared = os.path.commonprefix(joined)  # noqa: RUF071, as these are no paths
    assignment = shared[: shared.rfind("_") + 1]
    for path in sorted(x for x in folder.rglob("*") if x.is_file()):
        parts = path.relative_to(folder).parts
        if any(map(_is_hidden, parts)) or (but and path.samefile(but)):
            continue
        matches = (re.match(pattern, parts[0]) for pattern in _PLATFORMS.values())
        found = next((x.groupdict() for x in matches if x), None)
        if found is None and len(parts) == 1 and not _is_notebook(path):
            strays.append(path.name)
            continue
        found = found or {
            "name": parts[0] if len(parts) > 1 else re.sub(r" \(\d+\)$", "", path.stem)
        }
        name = found["name"].removeprefix(assignment if "time" in found else "")
        student = Student(name.strip(), found.get("id") or "")
        attempts[student][found.get("time") or _sortable(found.get("date"))].append(path)
        late |= {student} if found.get("late") else set()

    submissions = {}
    for student, files in sorted(attempts.items()):
        times = [time for time, paths in files.items() if any(map(_is_notebook, paths))]
        notes = ["Late."] * (student in late)
        notes += [f"The last of {len(times)} attempts."] * (len(times) > 1)
        if not times:
            names = ", ".join(path.name for paths in files.values() for path in paths)
            notes += [f"No notebook, only {names}."]
        latest = files[max(times)] if times else []
        submissions[student] = Submission([*filter(_is_notebook, latest)], notes)
    return submissions, strays


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _sortable(date: str | None) -> str:
    """Brightspace writes 2:05 PM as "205 PM", with the month in the course's language."""
    try:
        return parser.parse(re.sub(r"(\d\d)( [AP]M)?$", r":\1\2", date or "")).isoformat()
    except ValueError:  # then all the attempts are marked, as one
        return ""
