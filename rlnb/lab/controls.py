"""`board.controls`: the settings that `set` can change, each as a widget with a `value`."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping

import traitlets

from rlnb.lab import subjects
from rlnb.lab.channel import Channel, View
from rlnb.lab.dials import Dial, value_at
from rlnb.lab.differences import differing
from rlnb.lab.subjects import Subject
from rlnb.views.cells import close_widgets

OnChange = Callable[[str, object], None]  # of a setting's name, and the value that it was given
_CHANGEABLE = "scalar", "host", "task", "switch"


class Control(View):
    """One setting. `value` is the agent's, and assigning to it is the same as typing.

    Shown by itself, it is that setting's row of the dashboard.
    """

    value = traitlets.Any()

    def __init__(self, channel: Channel, name: str, on_change: OnChange) -> None:
        super().__init__(channel, name)
        self.name = name
        self._on_change = on_change
        self._follower: int | None = None  # the thread that is in `follow`

    def follow(self, value: object) -> None:
        """Take the agent's value, which is no request to change it."""
        self._follower = threading.get_ident()
        try:
            self.value = value
        finally:
            self._follower = None

    @traitlets.observe("value")
    def _assigned(self, change: traitlets.Bunch) -> None:
        if threading.get_ident() != self._follower:
            self._on_change(self.name, change.new)


class Controls(Mapping[str, Control]):
    """The controls of the agent that is shown, by name.

    The dashboard draws its rows from their dials. A widget is made only if a cell asks for it.
    """

    def __init__(self, channel: Channel, on_change: OnChange) -> None:
        self.dials: dict[str, Dial] = {}
        self._channel = channel
        self._on_change = on_change
        self._values: dict[str, object] = {}
        self._widgets: dict[str, Control] = {}

    def __getitem__(self, name: str) -> Control:
        value = self._values[name]
        if name not in self._widgets:
            self._widgets[name] = Control(self._channel, name, self._on_change)
            self._widgets[name].follow(value)
        return self._widgets[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Controls of {self._values}>"

    def show(self, subject: Subject) -> None:
        """Follow the agent: its schedules, or a `set` made in a cell."""
        config = subjects.config_of(subject)
        steps = subject.steps
        kinds = config.kinds() | subjects.run_of(subject).kinds()
        fields = [x for x in dataclasses.fields(config) if kinds[x.name] in _CHANGEABLE]
        if [field.name for field in fields] != list(self.dials):  # as another task has others
            self.dials = {
                x.name: self.dials.get(x.name) or Dial(x, getattr(config, x.name)) for x in fields
            }
            self._channel.show("dials", [dial.description() for dial in self.dials.values()])

        groups = subjects.examples(subject)
        varied = differing(groups) if len(groups) > 1 else {}
        readings = {
            name: dial.reading(config, steps, varied.get(name, ()))
            for name, dial in self.dials.items()
        }
        self._channel.show("values", readings)
        self._values = {name: value_at(getattr(config, name), steps) for name in self.dials}
        for name, value in self._values.items():
            if name in self._widgets:
                self._widgets[name].follow(value)

    def forget_refusals(self) -> None:
        for dial in self.dials.values():
            dial.refusal = ""

    def close(self) -> None:
        close_widgets(*self._widgets.values())
