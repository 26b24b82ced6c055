"""Earlier names that programs may still use. Nothing in rlnb does, so a reader can skip this."""

import importlib
import importlib.util
import sys
from typing import Any

_ALGORITHMS = "a2c a3c dqn ga3c imitation ppo reinforce tabular"
_MOVED = {
    "rlnb.agents": "rlnb.algorithms",
    "rlnb.agents.agent": "rlnb.core.agent",
    "rlnb.agents.loading": "rlnb.loading",
    **{f"rlnb.agents.{name}": f"rlnb.algorithms.{name}" for name in _ALGORITHMS.split()},
    **{f"rlnb.lab.{name}": f"rlnb.debug.{name}" for name in ("check", "diagnose")},
    "rlnb.lab.rat": "rlnb.studies.rat",
    "rlnb.lab.experiments": "rlnb.experiments",
    **{f"rlnb.lab.experiments.{x}": f"rlnb.experiments.{x}" for x in ("sweep", "compare", "tune")},
}


class MovedModules:
    """For `sys.meta_path`: an old path gives the very module that has taken its place."""

    def find_spec(self, name: str, *_: Any) -> Any:
        return importlib.util.spec_from_loader(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(_MOVED[module.__name__])


class EarlierMethods:
    """Those of an agent that are now its descent's."""

    def minimize(self: Any, batch: Any) -> Any:
        return self.descent.step(self.loss, batch)

    def gradient(self: Any, batch: Any) -> Any:
        return self.descent.gradient(self.loss, batch)

    def descend(self: Any, gradient: Any, figures: Any) -> Any:
        return self.descent.apply(gradient, figures)

    def trained_weights(self: Any) -> Any:
        return self.descent.weights()
