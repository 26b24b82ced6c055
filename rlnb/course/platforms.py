"""Reads the names that learning platforms give to the files of a download."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml
from dateutil import parser

GRADESCOPE_INDEX = "submission_metadata.yml"

_CANVAS_PAGE = r"(?=(link|text)\.html$)"  # a link or some text was handed in, and no file
_PATTERNS = {
    "Moodle": r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]*_?",
    "Blackboard": r"(?P<name>.+)_attempt_(?P<time>\d{4}(-\d\d){5})_?",
    "Brightspace": (
        r"(?P<id>\d+)-\d+ - (?P<name>.+?) ?- (?P<date>\w+ \d+, \d{4} \d{3,4}( [AP]M)?)( - )?"
    ),
    "anonymous Canvas": (
        rf"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[A-Za-z0-9]{{5}})_(\d+_|{_CANVAS_PAGE})"
    ),
    "Canvas": rf"(?P<name>[^_]+)_(?P<late>(?i:late)_)?(?P<id>\d{{3,}})_(\d{{3,}}_|{_CANVAS_PAGE})",
}


class Student(NamedTuple):
    name: str
    id: str  # the platform's, where it gives one


class Label(NamedTuple):
    """What a platform has put in front of the name of a file or folder."""

    platform: str
    student: Student
    time: str  # of the attempt, in a form that sorts; empty if there is none
    late: bool
    original: str  # the name that the student gave it


def read_labels(names: list[str]) -> dict[str, Label]:
    """The label of each of these names that has one."""
    labels = {name: label for name in names if (label := _label(name))}
    # Blackboard joins the assignment's name to the student's with "_", and either may hold more.
    joined = {name: x for name, x in labels.items() if x.platform == "Blackboard"}
    words = [x.student.name.split("_") for x in joined.values()]
    shared = 0
    while words and all(len(x) > shared + 1 and x[shared] == words[0][shared] for x in words):
        shared += 1
    for (name, label), parts in zip(joined.items(), words, strict=True):
        labels[name] = label._replace(student=Student("_".join(parts[shared:]), ""))
    return labels


def _label(name: str) -> Label | None:
    for platform, pattern in _PATTERNS.items():
        if match := re.match(pattern, name):
            found = match.groupdict()
            student = Student(found["name"].strip(), found.get("id") or "")
            time = found.get("time") or _sortable(found.get("date"))
            return Label(platform, student, time, bool(found.get("late")), name[match.end() :])
    return None


def _sortable(date: str | None) -> str:
    """Brightspace writes 2:05 PM as "205 PM", with the month in the course's language."""
    try:
        return parser.parse(re.sub(r"(\d\d)( [AP]M)?$", r":\1\2", date or "")).isoformat()
    except ValueError:  # then all the attempts are marked, as one
        return ""


def read_gradescope(index: Path) -> dict[str, list[Student]]:
    """Who handed in each folder of Gradescope's export. A group's folder has several students."""
    try:
        # BaseLoader keeps every value as text, so that an id keeps its leading zeros.
        entries = yaml.load(index.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        return {
            folder: [_submitter(x) for x in entry[":submitters"]]
            for folder, entry in entries.items()
        }
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{index} does not list each folder's :submitters, as Gradescope's does "
            f"({type(error).__name__}: {error!s:.200}). Export the submissions again."
        ) from None


def _submitter(fields: dict[str, str]) -> Student:
    number = fields.get(":sid", "")
    if number in ("", "null", "~"):
        number = fields.get(":email", "")
    return Student(fields[":name"], number)
