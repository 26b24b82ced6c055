"""Puts the manual beside a student's lessons, as JupyterLab opens nothing outside their folder."""

import hashlib
import json
import os
import re
from pathlib import Path

from rlnb.backend.data import DATA
from rlnb.records.files import atomic_write

MANUAL = DATA.with_name("docs")
FOLDER = "rlnb-manual"
_WRITTEN = ".written.json"  # a digest of each page as it was copied, which shows later edits
_LINK = re.compile(r"\]\((\.\./docs/)?(\w+\.md)?(?:#([\w-]+))?\)")


def copy_manual(lessons: Path) -> None:
    """Add the pages that are missing, and renew those of another release. Edited pages stay."""
    folder = lessons / FOLDER
    folder.mkdir(exist_ok=True)
    record = folder / _WRITTEN
    before = json.loads(record.read_bytes())["pages"] if record.exists() else {}
    written = dict(before)
    for name, content in _pages().items():
        copy = folder / name
        present = _digest(copy.read_bytes()) if copy.is_file() else None
        is_outdated = present and present == before.get(name) and present != _digest(content)
        if is_outdated or not os.path.lexists(copy):
            with atomic_write(copy) as file:
                file.write(content)
            written[name] = _digest(content)
    if written != before:
        with atomic_write(record) as file:
            file.write(json.dumps({"version": 1, "pages": written}).encode())


def with_local_links(text: str, page: str = "") -> str:
    """A lesson, or that page of the manual, with links that work in a student's folder."""

    def local(link: re.Match[str]) -> str:
        from_a_lesson, name, anchor = link.groups(default="")
        target = MANUAL / (name or page)
        if not target.is_file():
            return link[0]
        folder = f"{FOLDER}/" if from_a_lesson else ""
        return f"]({folder}{name}{_jupyters_anchor(target, anchor)})"

    return _LINK.sub(local, text).replace("](../notebooks/", "](../")


def _jupyters_anchor(page: Path, anchor: str) -> str:
    """GitHub and the site know a heading in lower case, and JupyterLab knows it as written."""
    for heading in re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8")):
        as_written = heading.replace("`", "").replace(" ", "-")
        if re.sub(r"[^\w-]", "", as_written).lower() == anchor:
            return f"#{as_written}"
    return f"#{anchor}" if anchor else ""


def _pages() -> dict[str, bytes]:
    pages = {x.name: x.read_bytes() for kind in ("png", "svg") for x in MANUAL.glob(f"*.{kind}")}
    for page in MANUAL.glob("*.md"):
        pages[page.name] = with_local_links(page.read_text(encoding="utf-8"), page.name).encode()
    return pages


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
