"""A widget for each setting that `set` can change, made from the settings' own declarations.

The kernel cannot tell that someone is typing. So a setting is shown beside its box and never in
it, and the box is only emptied, once its text has been sent.
"""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as widgets
import traitlets

from rlnb.backend import checks
from rlnb.backend.checks import Check, Choice, Number, flag
from rlnb.lab.slider_ranges import nearest, notches
from rlnb.lab.typed import read
from rlnb.maths.optimizers import Adam
from rlnb.maths.schedules import Linear
from rlnb.parts.settings import Settings
from rlnb.views.markup import BAD, DIM, text

OnChange = Callable[["Control", Any], None]
_SMALL = "font-size:85%;line-height:1.3"
_ANY_LENGTH = "overflow-wrap:anywhere"
_showing: set[int] = set()  # the threads that are in `showing`


@contextlib.contextmanager
def showing() -> Iterator[None]:
    """What this thread does to widgets in the block is not taken for the user's doing."""
    _showing.add(threading.get_ident())
    try:
        yield
    finally:
        _showing.discard(threading.get_ident())


def when_changed(widget: widgets.Widget, act: Callable[[Any], None]) -> None:
    """Call `act` with each value that the user gives the widget."""

    def changed(change: dict[str, Any]) -> None:
        if threading.get_ident() not in _showing:
            act(change["new"])

    widget.observe(changed, "value")


class Control(widgets.VBox):
    """One setting. `value` is the agent's, and assigning to it is the same as typing."""

    value = traitlets.Any()

    def __init__(self, field: dataclasses.Field, value: Any, on_change: OnChange) -> None:
        super().__init__(layout={"overflow": "hidden"})
        self.name = field.name
        self.kind = field.metadata["kind"]
        self.refusal = ""  # why the last value was not taken
        self.is_of_the_task = field.metadata["role"] == "task"
        self._check = field.metadata["check"]
        if self.kind == "task":
            self._check = _check_like(value)
        self._slides = self.kind in ("scalar", "task") and isinstance(self._check, Number)
        self._doc = field.metadata["doc"]
        self._in_use = field.metadata["in_use"]
        self._on_change = on_change

        self._picker: Any = None
        beside = {"flex": "1 1 0", "margin": "2px 2px 2px 8px", "overflow": "hidden"}
        self._readout = widgets.HTML(layout=beside).add_class("rlnb-value")
        narrow = {"flex": "none", "width": "7em"}
        self._box = widgets.Text(placeholder="new value", continuous_update=False, layout=narrow)
        if self._slides:
            # It holds a position, because the browser would round a value and send that back.
            self._notches = notches(self._check, field.metadata["slider"], value)
            self._picker = widgets.IntSlider(max=len(self._notches) - 1, readout=False)
            self._readout.layout.flex = "0 0 6.5em"
            when_changed(self._picker, lambda position: on_change(self, self._notches[position]))
        elif self._check is flag or isinstance(self._check, Choice):
            self._picker = widgets.Checkbox(indent=False) if self._check is flag else self._menu()
            self._readout.layout.display = "none"
            if not (isinstance(self._check, Choice) and self._check.objects(Adam())):
                self._box.layout.display = "none"  # there is nothing to type
            when_changed(self._picker, lambda picked: on_change(self, picked))
        when_changed(self._box, self._entered)
        when_changed(self, lambda new: on_change(self, new))

        name = widgets.Label(self.name, layout={"flex": "0 0 12.5em"})
        row = [name, self._readout, self._box]
        if self._picker is not None:
            self._picker.layout.flex = "1 1 0"
            self._picker.layout.width = "auto"
            row.insert(1, self._picker)
        self._sentence = widgets.HTML(layout={"margin": "-2px 0 4px 2px"})
        self.children = widgets.HBox(row), self._sentence
        self.add_class(f"rlnb-{self.name}")

    def meaning(self, value: Any) -> Any:
        """What to give to `set` for a value that came from this control."""
        return read(value, self._check) if isinstance(value, str) else value

    def show(self, config: Settings, step: int) -> None:
        """Follow the agent: its schedule, or a `set` made in a cell."""
        if self.name not in config.kinds():  # a parameter of another task than the present one
            self.layout.display = "none"
            return
        setting = getattr(config, self.name)
        scheduled = isinstance(setting, Linear)
        value = setting(step) if scheduled else setting
        note = ""
        if scheduled:
            note += f" Follows {setting}, until you change it."
        if getattr(self._check, "optional", False):
            note += " None switches it off."
        if self.kind == "switch":
            note += " Changing it compiles again."
        refusal = text(self.refusal, f"color:{BAD};{_SMALL}") if self.refusal else ""
        self._sentence.value = refusal + text(self._doc + note, f"color:{DIM};{_SMALL}")
        self._readout.value = text(f"≈ {value:.3g}" if scheduled else value, _ANY_LENGTH)
        self.layout.display = None if self._in_use is None or self._in_use(config) else "none"
        with showing():
            self.value = value
            if self._slides:
                self._picker.value = nearest(self._notches, value)
            elif self._picker is not None:
                if isinstance(self._check, Choice) and _option(value) not in self._picker.options:
                    self._picker.options = *self._picker.options, _option(value)  # the user's own
                self._picker.value = value

    def _menu(self) -> widgets.Dropdown:
        return widgets.Dropdown(options=tuple(map(_option, self._check.choices)))

    def _entered(self, typed: str) -> None:
        with showing():
            self._box.value = ""
        if typed.strip():
            self._on_change(self, typed)


def _check_like(value: object) -> Check:
    """For a parameter of the task, which declares no range. Any other value can be typed."""
    if isinstance(value, bool):
        return flag
    if isinstance(value, str):
        return checks.text
    ends = (value.start, value.end) if isinstance(value, Linear) else (value,)
    numbers = [end for end in ends if isinstance(end, int | float) and math.isfinite(end)]
    if not numbers:
        return checks.plain_data
    return Number(0 if min(numbers) >= 0 else -math.inf, whole=isinstance(value, int))


def _option(value: Any) -> tuple[str, Any]:
    return getattr(value, "__name__", str(value)), value


def controls_for(
    config: Settings, kinds: dict[str, Any], on_change: OnChange
) -> dict[str, Control]:
    kinds = config.kinds() | kinds
    changeable = "scalar", "host", "task", "switch"
    fields = [field for field in dataclasses.fields(config) if kinds[field.name] in changeable]
    fields.sort(key=lambda field: field.metadata["advanced"])
    return {f.name: Control(f, getattr(config, f.name), on_change) for f in fields}
