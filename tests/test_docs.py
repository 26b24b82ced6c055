import re
import runpy
from pathlib import Path

import pytest

import rlnb

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {p.name: re.findall(r"```python\n(.*?)```", p.read_text(), re.DOTALL) for p in PAGES}


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLES[page]), names := {"__name__": "__main__"})
    assert names["rlnb"] is rlnb


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/write_settings.py"))["page"]()
    assert page == (ROOT / "docs/settings.md").read_text(), "run `make docs`"


def test_links_lead_somewhere_and_public_names_are_documented():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in rlnb.__all__ if name not in manual or not getattr(rlnb, name)] == []
