"""A widget for each setting that `set` can change, made from the settings' own declarations."""

import ast
import dataclasses
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from rlnb.loops.settings import Settings
from rlnb.maths.schedules import Linear
from rlnb.runtime.checks import Choice, Number, flag
from rlnb.views.markup import DIM, text

# The ranges worth exploring. One with a third entry is on a log scale.
_RANGES: dict[str, tuple[Any, ...]] = {
    "learning_rate": (1e-6, 1, "log"),
    "max_grad_norm": (0.01, 1000, "log"),
    "clip_rewards": (0.1, 100, "log"),
    "temperature": (0.01, 100, "log"),
    "target_update_interval": (1, 100_000, "log"),
    "learning_starts": (0, 20_000),
    "gradient_steps": (0, 16),
    "n_epochs": (1, 30),
    "ent_coef": (0, 0.2),
    "vf_coef": (0, 2),
    "clip_range": (0, 1),
    "ucb_coef": (0, 5),
    "depth_coef": (0, 5),
    "l2_coef": (0, 0.1),
}
_STEP = 0.001
OnChange = Callable[[str, Any], None]


def is_in_use(name: str, config: Any) -> bool:
    """False for a setting that other settings leave without effect."""
    exploration = getattr(config, "exploration", None)
    users = {"epsilon": "epsilon_greedy", "temperature": "boltzmann", "ucb_coef": "ucb"}
    if name in users:
        return callable(exploration) or exploration == users[name]
    if name == "depth_coef":
        return config.architecture == "navigator"
    if name in ("gamma", "clip_rewards"):
        return not hasattr(config, "teacher_key")
    return not name.startswith("priority_") or config.prioritized


class Control:
    """One setting's name, widget and sentence. It calls `on_change` for the user only."""

    def __init__(self, field: dataclasses.Field, value: Any, on_change: OnChange) -> None:
        self.name, self.kind, self._check = (
            field.name,
            field.metadata["kind"],
            field.metadata["check"],
        )
        self._doc, self._on_change = field.metadata["doc"], on_change
        self._showing: set[int] = set()  # the threads that are in `show`
        self._sent: deque[tuple[float, Any]] = deque(maxlen=8)  # when, and what
        self._on: Any = None
        self.widget = self._make_widget(value)
        self.widget.description, self.widget.style.description_width = self.name, "12.5em"
        self.widget.layout.width = "100%"
        self.widget.observe(self._changed, "value")
        row = [self.widget]
        if self.kind == "scalar" and self._check.optional:
            self._on = widgets.Checkbox(description="on", indent=False, layout={"width": "4.5em"})
            self._on.observe(self._switched, "value")
            row.append(self._on)
        self._sentence = widgets.HTML(
            layout={"margin": f"{-6 * (self.kind == 'scalar')}px 0 4px 2px"}
        )
        self.box = widgets.VBox([widgets.HBox(row), self._sentence], layout={"overflow": "hidden"})
        self.box.add_class(f"rlnb-{self.name}")

    def show(self, config: Settings, step: int) -> None:
        """Follow the agent: its schedule, or a `set` made in a cell."""
        setting = getattr(config, self.name)
        scheduled = isinstance(setting, Linear)
        value = setting(step) if scheduled else setting
        note = f" Follows {setting}, until you move it." * scheduled
        note += " Changing it compiles again." * (self.kind == "switch")
        note += " It is 0 now." * (value == 0 and isinstance(self.widget, widgets.FloatLogSlider))
        self._sentence.value = text(self._doc + note, f"color:{DIM};font-size:85%;line-height:1.3")
        self.box.layout.display = None if is_in_use(self.name, config) else "none"
        self._showing.add(threading.get_ident())
        try:
            if self._on is not None:
                self._on.value, self.widget.disabled = value is not None, value is None
            value = self._for_widget(value)
            if value is not None and not self._alike(value, self.widget.value):
                self._sent.append((time.perf_counter(), value))
                self.widget.value = value
        finally:
            self._showing.discard(threading.get_ident())

    def _make_widget(self, value: Any) -> Any:
        if self._check is flag:
            return widgets.Checkbox()
        if isinstance(self._check, Choice):
            return widgets.Dropdown(options=self._check.choices)
        if self.kind != "scalar":
            return widgets.Text(continuous_update=False)
        low, high, *log = _RANGES.get(self.name) or _range_for(self._check, value)
        if log:
            limits = {"min": math.log10(low), "max": math.log10(high), "step": _STEP}
            form = ".0f" if self._check.whole else ".2g"
            return widgets.FloatLogSlider(value=1, readout_format=form, **limits)
        if self._check.whole:
            return widgets.IntSlider(min=low, max=high)
        return widgets.FloatSlider(min=low, max=high, step=_STEP, readout_format=".3f")

    def _for_widget(self, value: Any) -> Any:
        """The value as the widget holds it, after making room for it there."""
        widget = self.widget
        if isinstance(widget, widgets.Dropdown):
            label = value if isinstance(value, str) else getattr(value, "__name__", repr(value))
            if label not in widget.options:  # the user's own object
                self._own = label, value
                widget.options = (*self._check.choices, label)
            return label
        if isinstance(widget, widgets.Text):
            return "" if value is None else str(value)
        if isinstance(widget, widgets.FloatLogSlider) and value is not None:
            power = math.log10(value) if value else widget.min
            if not widget.min <= power <= widget.max:
                widget.min, widget.max = (
                    min(widget.min, power // 1),
                    max(widget.max, -(-power // 1)),
                )
            return value or 10**power
        if isinstance(widget, widgets.IntSlider | widgets.FloatSlider):
            widget.max = max(widget.max, math.ceil(value) if value > widget.max else 0)
            return int(value) if self._check.whole else value
        return value

    def _alike(self, a: Any, b: Any) -> bool:
        if isinstance(self.widget, widgets.FloatLogSlider):
            a, b = math.log10(a), math.log10(b)
        return abs(a - b) < 0.51 * _STEP if isinstance(a, float) else a == b

    def _changed(self, change: Any) -> None:
        if threading.get_ident() in self._showing:
            return
        # ipywidgets 8 sends a slider's value back, rounded to its step. That is not the user.
        sent, now = list(self._sent), time.perf_counter()
        recent = [value for when, value in sent if when > now - 3] + [v for _, v in sent[-1:]]
        from_browser = "value" in self.widget._property_lock
        if not from_browser or not any(self._alike(change["new"], value) for value in recent):
            self._sent.clear()
            self._on_change(self.name, self._from_widget(change["new"]))

    def _switched(self, change: Any) -> None:
        if threading.get_ident() not in self._showing:
            self._on_change(
                self.name, self._from_widget(self.widget.value) if change["new"] else None
            )

    def _from_widget(self, value: Any) -> Any:
        if isinstance(self.widget, widgets.Dropdown):
            return value if value in self._check.choices else self._own[1]
        if isinstance(self.widget, widgets.Text):
            if not value.strip():
                return None
            try:
                return ast.literal_eval(value) if isinstance(self._check, Number) else value
            except (ValueError, SyntaxError):
                return value  # `set` will say what is wrong with it
        if isinstance(value, float):
            return (round if self._check.whole else float)(float(f"{value:.4g}"))
        return value


def _range_for(check: Number, value: Any) -> tuple[Any, ...]:
    if check.high < math.inf:
        return check.low, check.high
    size = (max(value.start, value.end) if isinstance(value, Linear) else value) or 1
    return (size / 100, size * 100, "log") if check.above else (check.low, 5 * size)


def controls_for(config: Settings, on_change: OnChange) -> dict[str, Control]:
    fields = [
        f for f in dataclasses.fields(config) if f.metadata["kind"] in ("scalar", "host", "switch")
    ]
    last = "max_grad_norm", "clip_rewards", "learning_starts"
    fields.sort(key=lambda field: field.name in last)
    return {f.name: Control(f, getattr(config, f.name), on_change) for f in fields}
