"""How the kernel and the dashboard's scripts, which are in `front/`, talk to each other.

The kernel describes each part of the screen as plain data, and a script draws it. The scripts send
back commands, which `commands.py` carries out.
"""

import json
from collections.abc import Callable

import anywidget
import ipywidgets
import traitlets

from rlnb.lab import bundle


def _part() -> traitlets.Unicode:
    """A part of the screen, as JSON. It is sent only when it has changed."""
    return traitlets.Unicode("null").tag(sync=True)


class Channel(ipywidgets.Widget):
    """Carries all that the kernel and the scripts tell each other.

    anywidget gives a script 2 s to load. On a busy machine even a small one takes longer, and then
    its widget drops every later update, in silence. A plain widget has no such deadline.
    """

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

    def show(self, part: str, content: object) -> None:
        """Describe a part of the screen. None leaves it empty."""
        setattr(self, part, json.dumps(content, allow_nan=False))

    def listen(self, obey: Callable[..., None]) -> None:
        """Call `obey` with the entries of each command, as keywords."""
        self.on_msg(lambda _, command, __: obey(**command))


class View(anywidget.AnyWidget):
    """The dashboard as the scripts draw it from a channel, or with a `setting` that one's row.

    No synced trait of its own may change once it is made, as the page might never hear of that.
    """

    _esm = bundle.script()
    _css = bundle.style_sheet()
    channel_id = traitlets.Unicode().tag(sync=True)
    setting = traitlets.Unicode().tag(sync=True)

    def __init__(self, channel: Channel, setting: str = "") -> None:
        super().__init__(channel_id=channel.model_id, setting=setting)
        self.channel = channel
