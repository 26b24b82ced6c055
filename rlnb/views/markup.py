"""Small pieces of HTML. Whatever text goes in is escaped, so it stays text."""

import base64
import html
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

GOOD = "#2e8b57"
BAD = "#d1495b"
DIM = "#888"


def text(value: object, style: str = "", tag: str = "div") -> str:
    return f'<{tag} style="{style}">{without_maths(html.escape(str(value)))}</{tag}>'


def without_maths(markup: str) -> str:
    """HTML whose dollar signs start no formula, as each is in an element of its own."""
    return markup.replace("$", "<span>$</span>")


def heading(title: str) -> str:
    return text(title, "font-weight:600;margin:0.9em 0 0.2em")


def remark(sentence: str) -> str:
    return text(sentence, f"color:{DIM};line-height:1.4")


def equation(*lines: str) -> str:
    style = "font-family:monospace;white-space:pre-wrap;margin:0.3em 0;padding:0.3em 0.7em;"
    return text("\n".join(lines), f"{style}border-left:3px solid #1f77b4;background:#1f77b412")


def number(value: Any) -> str:
    """A number as text. Of an array it gives the first few, or of a large one the shape."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | np.integer):
        return f"{value:,}".replace("-", "−")
    flat = np.ravel(value).astype(float)
    if flat.size > 64:
        return " × ".join(map(str, np.shape(value)))
    shown = ", ".join(f"{x + 0:.6g}" if flat.size == 1 else f"{x + 0:.3g}" for x in flat[:6])
    if flat.size > 6:
        shown += ", …"
    return shown.replace("-", "−")


def table(columns: Mapping[str, Iterable[Any]], most: int = 6) -> str:
    cell = "padding:0.15em 0.7em;text-align:right;white-space:nowrap"
    rows = list(zip(*columns.values(), strict=True))
    lines = ["".join(text(name, cell, "th") for name in columns)]
    lines += ["".join(text(number(x), cell, "td") for x in row) for row in rows[:most]]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    more = remark(f"and {len(rows) - most:,} more") if len(rows) > most else ""
    return f'<table style="margin:0.2em 0;font-size:90%">{body}</table>{more}'


def bars(values: Mapping[str, float]) -> str:
    top = max([*values.values(), 1e-30])
    return "".join(
        '<div style="display:flex;align-items:center;gap:0.6em;font-size:90%">'
        + text(name, "width:14em;text-align:right")
        + text("", f"width:{12 * value / top:.2f}em;height:0.8em;background:#1f77b4")
        + text(number(value))
        + "</div>"
        for name, value in values.items()
    )


def picture(png: bytes) -> str:
    return f'<img style="max-width:100%" src="data:image/png;base64,{encoded(png)}">'


def encoded(data: bytes) -> str:
    """Bytes as text that HTML and JSON can hold."""
    return base64.b64encode(data).decode()
