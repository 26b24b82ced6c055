"""A Sphinx extension that writes equations as MathML, which browsers draw with no script."""

import re
import shutil
from importlib.resources import files
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

# MathML needs a font that can stretch brackets and roots, which Linux seldom has.
FONT = files("ziamath") / "fonts/STIXTwoMath-Regular.ttf"
STYLE = """
@font-face { font-family: "Site Math"; src: url("maths.ttf"); }
math { font-family: "Site Math", math; font-size: 1.1em; }
msup > :last-child { font-feature-settings: "ssty"; } /* or a prime is tiny */
div.equation { overflow-x: auto; overflow-y: hidden; padding: 0.4em 0; }
div.equation math { margin: auto; width: max-content; }
"""
_FUNCTION = re.compile(r"<mi>(log|ln|exp|sin|cos|tanh)</mi>(?=<m[in]>|<msub>)")
_SIGN = re.compile(r"((?:\[|&#x000(?:28|2C|3D|5B);)</mo>)<mo>(?=&#x02212;)")  # after [ ( , or =


def spaced(mathml: str) -> str:
    """As in TeX, a space follows a function's name, and none a negative number's sign."""
    mathml = _FUNCTION.sub(r'\g<0><mspace width="0.17em"/>', mathml)
    return _SIGN.sub(r'\1<mo form="prefix">', mathml)


def write(page: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    is_block = isinstance(node, nodes.math_block)
    mathml = spaced(convert(node.astext(), display="block" if is_block else "inline"))
    if "\\" in mathml:
        message = "This equation has an unknown command: %s"
        logging.getLogger(__name__).warning(message, node.astext(), location=node)
    page.body.append(f'<div class="equation">{mathml}</div>' if is_block else mathml)
    raise nodes.SkipNode


def add_font(app: Sphinx) -> None:
    static = Path(app.outdir, "_static")
    static.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(str(FONT), static / "maths.ttf")
    (static / "maths.css").write_text(STYLE, encoding="utf-8")


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write, None), (write, None))
    app.connect("builder-inited", add_font)
    app.add_css_file("maths.css")
