"""How the kernel and the dashboard's scripts, which are in `front/`, talk to each other.

The kernel describes each part of the screen as plain data, and a script draws it. The scripts send
back commands, which `commands.py` carries out.
"""

import base64
import functools
import json
from collections.abc import Callable
from pathlib import Path

import anywidget
import ipywidgets
import traitlets

_FRONT = Path(__file__).with_name("front")


def _part() -> traitlets.Unicode:
    """A part of the screen, as JSON. It is sent only when it has changed."""
    return traitlets.Unicode("null").tag(sync=True)


@functools.cache
def _files() -> dict[str, str]:
    """The scripts and the style sheets by name. Nothing is fetched from the web."""
    paths = [*_FRONT.rglob("*.js"), *_FRONT.rglob("*.css")]
    return {path.relative_to(_FRONT).as_posix(): path.read_text("utf-8") for path in paths}


class Channel(ipywidgets.Widget):
    """Carries all that the kernel and the scripts tell each other.

    anywidget gives a script 2 s to load. On a busy machine even a small one takes longer, and then
    its widget drops every later update, in silence. A plain widget has no such deadline.
    """

    files = traitlets.Dict().tag(sync=True)

    toolbar = _part()
    status = _part()
    message = _part()
    agents = _part()
    curves = _part()
    events = _part()
    clip = _part()
    map = _part()
    tab = _part()
    dials = _part()
    values = _part()
    differences = _part()
    episodes = _part()
    advice = _part()
    step = _part()
    code = _part()
    log = _part()

    def __init__(self) -> None:
        super().__init__(files=_files())

    def show(self, part: str, content: object) -> None:
        """Describe a part of the screen. None leaves it empty."""
        setattr(self, part, json.dumps(content, allow_nan=False))

    def listen(self, obey: Callable[..., None]) -> None:
        """Call `obey` with the entries of each command, as keywords."""
        self.on_msg(lambda _, command, __: obey(**command))


class View(anywidget.AnyWidget):
    """A widget that one of the scripts draws from a channel.

    No synced trait of its own may change once it is made, as the page might never hear of that.
    """

    _esm = (_FRONT / "loader.js").read_text("utf-8")
    channel_id = traitlets.Unicode().tag(sync=True)
    script = traitlets.Unicode().tag(sync=True)
    argument = traitlets.Unicode().tag(sync=True)  # for the script

    def __init__(self, channel: Channel, script: str, argument: str = "") -> None:
        super().__init__(channel_id=channel.model_id, script=script, argument=argument)
        self.channel = channel


def encoded(data: bytes) -> str:
    """Bytes as text that JSON can hold."""
    return base64.b64encode(data).decode()
