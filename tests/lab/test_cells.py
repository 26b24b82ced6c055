import gc
import threading
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import pytest
from helpers import TensorCounting, small_dqn, train
from matplotlib.figure import Figure

import rlnb
from rlnb.views import cells


def steer():
    board = rlnb.dashboard(train(small_dqn(), 4))
    board.start()
    return board


CELLS = {
    "dashboard": steer,
    "play": lambda: rlnb.play(TensorCounting(), seed=0),
    "browse": lambda: rlnb.load_sweep(Path(__file__).parents[1] / "fixtures/sweep_v1").browse(),
}


@pytest.mark.quick_cases("dashboard")
@pytest.mark.filterwarnings("ignore:Too few seeds")
@pytest.mark.parametrize("name", CELLS)
@pytest.mark.e2e
def test_a_cell_run_20_times_leaves_nothing_behind(name, monkeypatch):
    def counts():
        gc.collect()
        kinds = [type(x) for x in gc.get_objects()]
        held = ipywidgets.Widget, Figure, rlnb.DQN
        return [sum(issubclass(k, cls) for k in kinds) for cls in held], threading.active_count()

    shell, seen = SimpleNamespace(), []
    monkeypatch.setattr(cells, "ipython_shell", lambda: shell)
    for run in range(20):
        shell.parent_header = {"metadata": {"cellId": name}, "header": {"msg_id": run}}
        made = CELLS[name]()
        if run in (1, 19):
            if name == "dashboard":
                made.pause()
                made._turns.join()  # its thread ends once it has drawn the last pictures
            seen.append(counts())
    if name == "dashboard":
        made.close()
    (held_before, threads_before), (held, threads) = seen
    assert held == held_before
    assert threads <= threads_before  # one of an earlier test may have ended meanwhile
