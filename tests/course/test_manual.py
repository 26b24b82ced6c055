"""The copy of the manual that comes with a student's lessons."""

import re
import shutil

import nbformat

from rlnb.course import manual
from rlnb.course.lessons import copy_lessons, restore


def text_of(path):
    if path.suffix == ".md":
        return path.read_text()
    return "\n".join(x.source for x in nbformat.read(path, 4).cells if x.cell_type == "markdown")


def test_every_link_stays_in_the_folder_and_names_a_heading_as_jupyterlab_does(tmp_path):
    copy_lessons(tmp_path)
    followed = 0
    for page in [*tmp_path.glob("*.ipynb"), *tmp_path.glob("rlnb-manual/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", text_of(page)):
            target = (page.parent / path).resolve() if path else page
            assert target.is_relative_to(tmp_path), (page.name, path)
            assert target.is_file(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", text_of(target).replace("`", ""))
                assert anchor in [x.replace(" ", "-") for x in headings], (page.name, path, anchor)
                followed += 1
    assert followed > 100


def test_an_untouched_copy_is_not_reported_as_the_students_own(tmp_path):
    added, _ = copy_lessons(tmp_path)
    assert "07b_neural_networks.ipynb" in added
    assert copy_lessons(tmp_path) == ([], [])
    assert restore("7b", tmp_path) == (tmp_path / "07b_neural_networks.ipynb", None)
    assert restore("7", tmp_path) == (tmp_path / "07_features.ipynb", None)


def test_a_new_release_renews_the_pages_that_the_student_has_not_edited(tmp_path, monkeypatch):
    manual.copy_manual(tmp_path)
    copies = tmp_path / "rlnb-manual"
    (copies / "lab.md").write_text("my notes")
    (copies / "replay.md").unlink()

    newer = shutil.copytree(manual.MANUAL, tmp_path / "newer")
    for name in "lab.md", "agents.md", "replay.md":
        (newer / name).write_text("new words")
    monkeypatch.setattr(manual, "MANUAL", newer)
    for _ in range(2):
        manual.copy_manual(tmp_path)
        assert (copies / "lab.md").read_text() == "my notes"
        assert (copies / "agents.md").read_text() == "new words"
        assert (copies / "replay.md").read_text() == "new words"
