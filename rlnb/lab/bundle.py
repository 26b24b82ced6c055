"""Joins the files in `front/` into one script and one style sheet. Nothing comes from the web.

A browser takes a second longer to load the scripts one by one. Joining them here needs no build
step, so an edit shows as soon as the kernel restarts.
"""

import re
from graphlib import TopologicalSorter
from pathlib import Path

_FRONT = Path(__file__).with_name("front")
# The only forms that rlnb's own scripts use.
_IMPORT = re.compile(r'^import (\{[^}]*\}|\w+) from "\./([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
# And uPlot's.
_DEFAULT_EXPORT = re.compile(r"^export \{ (\w+) as default \};$", re.MULTILINE)


def script() -> str:
    """A module whose default export is all that `main.js` exports."""
    sources = _read("*.js")
    needs = {name: [other for _, other in _IMPORT.findall(x)] for name, x in sources.items()}
    lines = ["const modules = {};"]
    for name in TopologicalSorter(needs).static_order():
        lines.append(f'modules["{name}"] = (() => {{\n{_as_function_body(sources[name])}\n}})();')
    return "\n".join([*lines, 'export default modules["main.js"];'])


def style_sheet() -> str:
    """In the order of their names, so that the others can override `base.css`."""
    return "\n".join(_read("*.css").values())


def _read(pattern: str) -> dict[str, str]:
    paths = sorted(_FRONT.rglob(pattern))
    return {path.relative_to(_FRONT).as_posix(): path.read_text("utf-8") for path in paths}


def _as_function_body(source: str) -> str:
    """A module's code, which takes its imports from `modules` and returns its exports."""
    source = _IMPORT.sub(r'const \1 = modules["\2"];', source)
    if _DEFAULT_EXPORT.search(source):
        return _DEFAULT_EXPORT.sub(r"return \1;", source)
    names = ", ".join(name for _, name in _EXPORT.findall(source))
    return _EXPORT.sub(r"\1", source) + f"return {{ {names} }};"
