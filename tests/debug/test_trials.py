"""The comparison of devices, and its notebook. A second logical CPU stands in for a GPU."""

import functools

import nbformat
import pytest
from helpers import small_dqn
from nbclient import NotebookClient

import rlnb
from rlnb.cli import main
from rlnb.debug import trials
from rlnb.debug.doctor import doctor

TWO_DEVICES = """
from rlnb.backend.frameworks import tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([cpu])
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * {})
"""


def test_the_notebook_is_copied_out_and_never_over_an_earlier_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["doctor", "--notebook"]) == 0
    copy = tmp_path / "gpu_check.ipynb"
    nbformat.validate(nbformat.read(copy, 4))
    copy.write_text("my results")
    assert main(["doctor", "--notebook"]) == 1
    assert "is here already" in capsys.readouterr().err
    assert copy.read_text() == "my results"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("n_devices", "changes", "agreements", "verdict"),
    [
        (2, "SECONDS = 0.1", 5, "Every device agrees with the CPU."),
        (1, "SECONDS, WORK = 0.1, ['DQN']", 0, "Nothing was compared, as there is no GPU."),
    ],
    ids=["two-devices", "no-gpu"],
)
def test_the_notebook_runs(n_devices, changes, agreements, verdict):
    notebook = nbformat.read(rlnb.DATA / "gpu_check.ipynb", 4)
    *_, choices, report = (cell for cell in notebook.cells if cell.cell_type == "code")
    choices.source += f"\n{changes}"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(TWO_DEVICES.format(n_devices)))
    NotebookClient(notebook, timeout=900).execute()
    assert {output.name for output in report.outputs} == {"stdout"}
    said = "".join(output.text for output in report.outputs)
    assert said.count("| agrees, ") == agreements
    assert said.strip().endswith(verdict)


@pytest.mark.thorough
def test_a_device_that_learns_something_else_is_reported(monkeypatch, capsys):
    fork = rlnb.DQN.fork

    def faulty_fork(agent, device):
        error = 1.5 if device == "CPU:1" else 1
        return fork(agent, device=device, learning_rate=error * 1e-3)

    monkeypatch.setattr(rlnb.DQN, "fork", faulty_fork)
    monkeypatch.setattr(trials, "WORK", {"small": functools.partial(small_dqn, learning_starts=0)})
    assert not doctor(0.01, ["small"])
    assert "| small | CPU:1 | float32 | DIFFERS, " in capsys.readouterr().out


def test_unknown_work_is_refused():
    with pytest.raises(ValueError, match="no work 'dqn'; there are DQN, "):
        trials.print_trials(["dqn"], 1)
