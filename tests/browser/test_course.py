"""A student's copy of a lesson in real JupyterLab: its diagram, slider, quiz and manual."""

import itertools
import re

import nbformat
import pytest
from playwright.sync_api import expect

from rlnb.course.lessons import config_path, copy_lessons

pytestmark = pytest.mark.e2e
SLIDER = """
import rlnb

rlnb.slider(lambda ax, slope: ax.plot([0, slope]), "slope", [1, 2, 3])"""


def test_a_lessons_parts_work(open_notebook, tmp_path, monkeypatch):
    copy_lessons(tmp_path)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", config_path())
    lesson = nbformat.read(tmp_path / "03_values_and_bellman.ipynb", 4).cells
    diagram = next(cell for cell in lesson if "attachments" in cell)
    quiz = next(cell for cell in lesson if "## Quiz" in cell.source)
    link = re.search(r"\[[^]]*\]\(rlnb-manual/\w+\.md#(.*?)\)", lesson[-1].source)
    cells = {"slider": SLIDER, "diagram": diagram, "quiz": quiz}
    notebook = open_notebook(cells | {"link": nbformat.v4.new_markdown_cell(link[0])})
    page = notebook.page

    slider = notebook.run("slider")
    expect(slider.locator("output")).to_have_text("slope = 2")
    before = slider.locator("img").get_attribute("src")
    slider.get_by_role("slider").press("ArrowRight")
    expect(slider.locator("output")).to_have_text("slope = 3")
    assert slider.locator("img").get_attribute("src") != before

    picture = page.locator(".jp-MarkdownOutput img").first
    picture.scroll_into_view_if_needed()
    expect(picture).to_have_js_property("naturalWidth", 880)

    page.mouse.wheel(0, 10_000)
    choices = page.locator("details")
    expect(choices).to_have_count(9)
    choices.first.scroll_into_view_if_needed()
    boxes = [choices.nth(i).bounding_box() for i in range(3)]
    assert all(b["y"] - a["y"] - a["height"] > 4 for a, b in itertools.pairwise(boxes))

    page.locator(".jp-MarkdownOutput a[href*=rlnb-manual]").last.click()
    heading = page.locator(".jp-MarkdownViewer").get_by_role("heading")
    named = re.compile("^" + link[1].replace("-", "[- ]"))
    expect(heading.filter(has_text=named)).to_be_in_viewport()
