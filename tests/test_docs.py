import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import rlnb

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {p.name: re.findall(r"```python\n(.*?)```", p.read_text(), re.DOTALL) for p in PAGES}


@pytest.mark.e2e
@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A page that trains for long says so in this constant, and has a `long` test of its own.
    code = re.sub(r"(?m)^ITERATIONS = .*", "ITERATIONS = 100", "\n".join(EXAMPLES[page]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        exec(code, {"__name__": "__main__"})
    assert [str(w.message) for w in caught if w.category is UserWarning] == []


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/write_settings.py"))["page"]()
    assert page == (ROOT / "docs/settings.md").read_text(), "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", rlnb.__all__)
def test_a_public_name_exists_and_is_shown_in_use(name):
    assert getattr(rlnb, name)
    assert any(re.search(rf"\brlnb\.{name}\b", page.read_text()) for page in PAGES)


@pytest.mark.e2e
def test_the_site_builds_with_its_links_and_every_public_name(tmp_path):
    command = [
        "-m",
        "sphinx",
        "--quiet",
        "--fail-on-warning",
        "--conf-dir",
        "docs",
        ".",
        tmp_path / "site",
    ]
    done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reference = (tmp_path / "site/docs/api.html").read_text()
    names = [name for name in rlnb.__all__ if callable(getattr(rlnb, name))]
    assert [name for name in names if f'id="rlnb.{name}"' not in reference] == []
    assert "Bellman" in (tmp_path / "site/index.html").read_text()  # in the menu

    pages = {x.name: x.read_text() for x in (tmp_path / "site").rglob("*.html")}
    loads = re.compile(r'<(?:script|img|link rel="stylesheet")[^>]* (?:src|href)="(?:https?:)?//')
    assert [name for name, page in pages.items() if loads.search(page)] == []
    assert [name for name, page in pages.items() if '"attachment:' in page] == []
    lesson = pages["03_values_and_bellman.html"]
    assert re.search(r'<img alt="[^"]{40,}" src="data:image/png', lesson)
    assert "<math" in lesson
    assert "<script data-slider>" in lesson
