"""Has environments draw into arrays, so that none opens a window."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any


def set_render_mode(env: Any, render: bool) -> None:
    """Make a private copy draw into arrays, or not at all."""
    inner = env.unwrapped
    for part in getattr(inner, "envs", ()):  # of a vector environment
        set_render_mode(part, render)
    if not isinstance(inspect.getattr_static(inner, "render_mode", None), property):
        can_draw = "rgb_array" in inner.metadata.get("render_modes", ())
        if render and can_draw:
            inner.render_mode = "rgb_array"
        elif inner.render_mode == "human":
            inner.render_mode = None


@contextlib.contextmanager
def drawing(env: Any, render: bool) -> Iterator[Any]:
    """With `render`, have the user's own object draw into arrays for the time being."""
    parts = [env.unwrapped, *(x.unwrapped for x in getattr(env.unwrapped, "envs", ()))]
    modes = [part.render_mode for part in parts]
    if render:
        set_render_mode(env, True)
    try:
        yield env
    finally:
        for part, mode in zip(parts, modes, strict=True):
            if part.render_mode != mode:
                part.render_mode = mode
