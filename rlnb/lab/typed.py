"""Reads what was typed for a setting. It is never run as code."""

import ast
import re
from typing import Any

from rlnb.backend.checks import Check, accepts
from rlnb.scripting import MAKERS


def read(typed: str, check: Check) -> Any:
    """The value that `set` would get if this were written in a cell, or else the text itself."""
    typed = typed.strip()
    wants_text = accepts(check, typed) and not accepts(check, 0)
    if typed.lower() in ("", "none") and (accepts(check, None) or not wants_text):
        return None
    if wants_text:  # a folder may be called 2024
        quoted = re.fullmatch(r"""(['"])(.*)\1""", typed)
        return quoted[2] if quoted else typed
    if re.fullmatch(r"[-+\d.e]*,[-+\d.e,]*", typed):  # is 1,000 one, or a thousand?
        raise ValueError(f"Write numbers without commas, as in 0.95 or 1000; got {typed!r}.")
    try:
        match ast.parse(typed.removeprefix("rlnb."), mode="eval").body:
            case ast.Call(ast.Name(name), given, named) if name in MAKERS:
                arguments = [ast.literal_eval(each) for each in given]
                keywords = {str(each.arg): ast.literal_eval(each.value) for each in named}
            case literal:
                return ast.literal_eval(literal)
    except (SyntaxError, ValueError, TypeError):
        return typed  # If it is wrong, `set` says what is wanted.
    return MAKERS[name](*arguments, **keywords)
