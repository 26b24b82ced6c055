"""Sliders that move through a finished sweep."""

import ipywidgets as widgets

from rlnb.experiments.comparison import Comparison
from rlnb.lab.cells import close_on_rerun
from rlnb.lab.page import Still
from rlnb.views import markup
from rlnb.views.comparing import Spotlight, tick


class Browser:
    """`sliders` has one for each setting, whose value is an index into `sweep.values(setting)`."""

    def __init__(self, sweep: Comparison, varied: list[str]) -> None:
        self._sweep, self._summary = sweep, sweep.summary
        self._values = {name: sweep.values(name) for name in varied}
        self._name = name = sweep.main_curve()
        self._spotlight = Spotlight(
            sweep.bands(name),
            [run.curve_of(name) for runs in sweep.groups.values() for run in runs],
            sweep.title,
            name,
        )
        self._picture = widgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self._words, self._drawn = widgets.HTML(), dict[str | None, bytes]()
        self.sliders, rows = {}, []
        for name, values in self._values.items():
            options = [(tick(value), i) for i, value in enumerate(values)]
            self.sliders[name] = slider = widgets.SelectionSlider(options=options)
            slider.observe(lambda _: self._show(), "value")
            rows.append(widgets.HBox([widgets.HTML(markup.text(name, "width:12em")), slider]))
        self.widget = widgets.VBox([*rows, self._picture, self._words]).add_class("rlnb-browser")
        close_on_rerun(self.widget)
        self._show()

    def _show(self) -> None:
        chosen = {name: self._values[name][slider.value] for name, slider in self.sliders.items()}
        label = next((k for k, s in self._sweep.settings_by_group().items() if s == chosen), None)
        if label not in self._drawn:
            runs = self._sweep.groups.get(label or "", [])
            curves = [run.curve_of(self._name) for run in runs]
            self._drawn[label] = self._spotlight.png(label, curves)
        self._picture.value, self._sentence = self._drawn[label], "No run has these settings."
        if label is not None:
            row = self._summary.loc[label].to_dict()
            self._sentence = f"Final {self._sweep.objective.name}: " + (
                "interquartile mean {iqm:.4g}, 95% interval {low:.4g} to {high:.4g}, "
                "over {runs:.0f} runs"
                + "; {unfinished:.0f} did not finish"
                * bool(row["unfinished"])
            ).format_map(row)
        self._words.value = markup.text(self._sentence)

    def _ipython_display_(self) -> None:
        Still(self.widget, self._picture.value, self._sentence)
