"""Sliders that move through a finished sweep."""

import ipywidgets as widgets

from rlnb.experiments.comparison import Comparison
from rlnb.views import markup
from rlnb.views.cells import close_on_rerun
from rlnb.views.comparing import Spotlight, tick
from rlnb.views.curve_data import Curve
from rlnb.views.page import Still


class Browser:
    """A slider for each setting of a sweep, over a picture of the chosen combination's runs.

    The value of `sliders[setting]` is an index into `sweep.values(setting)`.
    """

    def __init__(self, sweep: Comparison, varied: list[str]) -> None:
        self._sweep = sweep
        self._summary = sweep.summary
        self._values = {name: sweep.values(name) for name in varied}
        self._curve_name = sweep.main_curve()
        every_run = [curve for label in sweep.groups for curve in self._curves_of(label)]
        means = sweep.bands(self._curve_name)
        self._spotlight = Spotlight(means, every_run, sweep.title, self._curve_name)
        self._drawn: dict[str | None, bytes] = {}  # by label
        self._picture = widgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self._words = widgets.HTML()
        self.sliders: dict[str, widgets.SelectionSlider] = {}
        rows = []
        for name, values in self._values.items():
            options = [(tick(value), i) for i, value in enumerate(values)]
            slider = widgets.SelectionSlider(options=options)
            slider.observe(lambda _: self._show(), "value")
            self.sliders[name] = slider
            rows.append(widgets.HBox([widgets.HTML(markup.text(name, "width:12em")), slider]))
        self.widget = widgets.VBox([*rows, self._picture, self._words]).add_class("rlnb-browser")
        close_on_rerun(self.widget)
        self._show()

    def _show(self) -> None:
        chosen = {name: self._values[name][slider.value] for name, slider in self.sliders.items()}
        groups = self._sweep.settings_by_group()
        label = next((label for label, settings in groups.items() if settings == chosen), None)
        if label not in self._drawn:
            curves = [] if label is None else self._curves_of(label)
            self._drawn[label] = self._spotlight.png(label, curves)
        self._picture.value = self._drawn[label]
        self._sentence = "No run has these settings." if label is None else self._score_of(label)
        self._words.value = markup.text(self._sentence)

    def _curves_of(self, label: str) -> list[Curve]:
        return [Curve.of(*run.curve_of(self._curve_name)) for run in self._sweep.groups[label]]

    def _score_of(self, label: str) -> str:
        row = self._summary.loc[label].to_dict()
        sentence = (
            f"Final {self._sweep.objective.name}: interquartile mean {row['iqm']:.4g}, "
            f"95% interval {row['low']:.4g} to {row['high']:.4g}, over {row['runs']:.0f} runs"
        )
        if row["unfinished"]:
            sentence += f"; {row['unfinished']:.0f} did not finish"
        return sentence

    def _ipython_display_(self) -> None:
        Still(self.widget, lambda: self._picture.value, self._sentence)
