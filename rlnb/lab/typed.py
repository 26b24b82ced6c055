"""Reads what was typed for a setting. It is never run as code."""

import ast
import re
from typing import Any

from rlnb.maths.optimizers import OPTIMIZERS
from rlnb.maths.schedules import linear
from rlnb.runtime.checks import Check, optional_path

_MAKERS: dict[str, Any] = {"linear": linear} | {cls.__name__: cls for cls in OPTIMIZERS.values()}


def read(typed: str, check: Check) -> Any:
    """The value that `set` would get if this were written in a cell, or else the text itself."""
    typed = typed.strip()
    if typed.lower() in ("", "none"):
        return None
    if check is optional_path:  # a folder may be called 2024
        return typed.strip("'\"")
    if re.fullmatch(r"[-+\d.e]*,[-+\d.e,]*", typed):  # is 1,000 one, or a thousand?
        raise ValueError(f"Write numbers without commas, as in 0.95 or 1000; got {typed!r}.")
    try:
        match ast.parse(typed.removeprefix("rlnb."), mode="eval").body:
            case ast.Call(ast.Name(name), given, named) if name in _MAKERS:
                arguments = [ast.literal_eval(each) for each in given]
                keywords = {str(each.arg): ast.literal_eval(each.value) for each in named}
            case literal:
                return ast.literal_eval(literal)
    except (SyntaxError, ValueError, TypeError):
        return typed  # such as adam. If it is wrong, `set` says what is wanted.
    return _MAKERS[name](*arguments, **keywords)
