"""Sphinx's settings for `make site`. The pages are the README, the manual and the lessons."""

import inspect
import json
import re
import sys
from pathlib import Path
from typing import Any

import rlnb

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "docs"))
project = html_title = "rlnb"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "site_maths"]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/*.md",
    "notebooks/[0-9][0-9]*_*.ipynb",
]
html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
nb_execution_mode = "off"  # the lessons have their outputs stored
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
default_role = "code"  # which is what a docstring means by backticks
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"exclude-members": "Settings"}  # they have a page of their own

# What public functions return. They are not names of `rlnb`, but users call their methods.
RESULTS = (
    "populations.population.Population",
    "advice.report.Advice",
    "estimation.report.PolicyEstimate",
    "experiments.comparison.Comparison",
    "experiments.tournament.Tournament",
    "records.history.History",
    "experiments.paired.PairedComparison",
    "training.loops.scoring.Evaluation",
    "training.episodes.Episodes",
    "views.playback.Playback",
    "lab.dashboard.Dashboard",
)


def reference() -> str:
    def entries(module: Any) -> list[str]:
        names = getattr(module, "__all__", [x for x in vars(module) if not x.startswith("_")])
        members = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
        return [
            entry(f"{module.__name__}.{name}", inspect.isclass(x))
            for name, x in members.items()
            if (inspect.isclass(x) or inspect.isfunction(x))
            and x.__module__.startswith("rlnb")
            and not (module is not rlnb and hasattr(rlnb, name))
        ]

    def entry(name: str, is_class: bool) -> str:
        body = f"autoclass:: {name}\n   :members:" if is_class else f"autofunction:: {name}"
        return f"```{{eval-rst}}\n.. {body}\n```"

    parts = ["## rlnb", *entries(rlnb), "## Results", *(entry(f"rlnb.{x}", True) for x in RESULTS)]
    for module in rlnb.core, rlnb.maths, rlnb.textbook, rlnb.rat:
        parts += [f"## rlnb.{module.__name__.split('.')[-1]}", *entries(module)]
    return "\n\n".join(parts)


def complete(app: Any, page: str, source: list[str]) -> None:
    """The menu follows the README's table of pages, so that there is one list to keep."""
    if page == "README":
        manual = re.findall(r"(?m)^\| \[.*?\]\((.*?)\.md\)", source[0])
        lessons = [f"notebooks/{x.stem}" for x in sorted(ROOT.glob(include_patterns[-1]))]
        for caption, pages in {"Course": lessons, "Manual": manual}.items():
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n"
            source[0] += "\n".join(pages) + "\n```\n"
    elif page == "docs/api":
        source[0] += f"\n{reference()}\n"


def with_diagrams(app: Any, page: str, source: list[str]) -> None:
    """MyST does not read a cell's attachments, so each goes into the text that shows it."""
    if not page.startswith("notebooks/"):
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        for name, data in cell.pop("attachments", {}).items():
            picture = f"data:image/png;base64,{data['image/png']}"
            cell["source"] = "".join(cell["source"]).replace(f"attachment:{name}", picture)
    source[0] = json.dumps(notebook)


def plain_bars(app: Any, what: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """In a docstring, |x| is an absolute value."""
    lines[:] = [line.replace("|", r"\|") for line in lines]


def front_page(app: Any, error: Exception | None) -> None:
    if error is None:
        Path(app.outdir, "index.html").write_bytes(Path(app.outdir, "README.html").read_bytes())


def setup(app: Any) -> None:
    app.connect("source-read", complete)
    app.connect("source-read", with_diagrams)
    app.connect("autodoc-process-docstring", plain_bars)
    app.connect("build-finished", front_page)
