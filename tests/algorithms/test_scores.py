"""Each preset reaches its target, on seeds that it was not tuned on."""

import runpy
from pathlib import Path

import pytest

SCORES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/scores.py"))


@pytest.mark.long
@pytest.mark.parametrize("target", SCORES["TARGETS"], ids=lambda t: f"{t.algorithm}-{t.task}")
def test_a_preset_reaches_its_target(target):
    if not target.is_installed:
        pytest.skip("It needs the extra rlnb[robotics].")
    runs = list(SCORES["results"](target))
    print([round(run.score, 2) for run in runs])
    assert sum(run.score >= run.bar for run in runs) >= target.needed
