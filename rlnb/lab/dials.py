"""How each setting is offered on the dashboard, worked out from the setting's own declaration."""

import dataclasses
import math
from collections.abc import Sequence

from rlnb.backend import checks
from rlnb.backend.checks import Check, Choice, Number, flag
from rlnb.lab.slider_ranges import nearest, notches
from rlnb.lab.typed import read
from rlnb.maths.optimizers import Adam
from rlnb.maths.schedules import Linear
from rlnb.parts.settings import Settings


class Dial:
    """One setting's row: a slider, a menu or neither, and mostly a box to type in.

    The page knows every value as text. So no number is rounded on its way there or back.
    """

    def __init__(self, field: dataclasses.Field, value: object) -> None:
        facts = field.metadata
        self.name = field.name
        self.refusal = ""  # why the last value was not taken
        self._facts = facts
        self._check = _check_like(value) if facts["kind"] == "task" else facts["check"]

        self._notches: list[float | None] = []
        if facts["kind"] in ("scalar", "task") and isinstance(self._check, Number):
            assert isinstance(value, int | float | Linear | None)
            self._notches = notches(self._check, facts["slider"], value)

        self._menu: dict[str, object] = {}
        if self._check is flag:
            self._menu = {"True": True, "False": False}
        elif isinstance(self._check, Choice):
            self._menu = {choice: choice for choice in self._check.choices}

    def description(self) -> dict[str, object]:
        """What the page needs to lay out the row."""
        takes_objects = isinstance(self._check, Choice) and self._check.objects(Adam())
        return {
            "name": self.name,
            "group": self._group(),
            "notches": [str(notch) for notch in self._notches],
            "typed": takes_objects or not self._menu,
        }

    def reading(self, config: Settings, step: int, of_groups: Sequence[str]) -> dict[str, object]:
        """What the row shows of an agent with these settings, at this step.

        `of_groups` has the values of a population's groups, if those differ.
        """
        setting = getattr(config, self.name)
        value = value_at(setting, step)
        text = getattr(value, "__name__", str(value))
        if isinstance(setting, Linear):
            text = f"≈ {value:.3g}"
        if self._menu:
            self._menu[text] = value  # the user's own object stays on offer

        sentences = self._help(setting)
        if of_groups:
            text = "varies"
            listed = ", ".join(dict.fromkeys(of_groups))
            sentences = f"The groups have {listed}. A new value goes to them all. {sentences}"

        position = None
        if self._notches and isinstance(value, int | float | None):
            position = nearest(self._notches, value)
        in_use = self._facts["in_use"]
        return {
            "text": text,
            "position": position,
            "menu": list(self._menu),
            "help": sentences,
            "refusal": self.refusal,
            "inUse": in_use is None or bool(in_use(config)),
        }

    def meaning(self, value: object) -> object:
        """What to give to `set` for a value that was typed, picked or assigned."""
        if not isinstance(value, str):
            return value
        return self._menu[value] if value in self._menu else read(value, self._check)

    def _group(self) -> str:
        if self._facts["role"] == "task":
            return "task"
        is_main = self._facts["kind"] == "scalar" and not self._facts["advanced"]
        return "main" if is_main else "more"

    def _help(self, setting: object) -> str:
        sentences = [self._facts["doc"]]
        if isinstance(setting, Linear):
            sentences.append(f"Follows {setting}, until you change it.")
        if isinstance(self._check, Number) and self._check.optional:
            sentences.append("None switches it off.")
        if self._facts["kind"] == "switch":
            sentences.append("Changing it compiles again.")
        return " ".join(sentences)


def value_at(setting: object, step: int) -> object:
    """A setting's value at this step, which for a schedule is a number."""
    return setting(step) if isinstance(setting, Linear) else setting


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
