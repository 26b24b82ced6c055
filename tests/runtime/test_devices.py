"""What a GPU needs, checked without one."""

import pytest
from helpers import LOOPS, all_variables, operations, run_python, small_dqn, train

import rlnb
from rlnb.runtime import backend
from rlnb.runtime.backend import tf

HOST_CALLBACKS = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "PrintV2", "Assert"}


@pytest.mark.parametrize("loop", LOOPS)
def test_all_state_is_on_the_chosen_device_and_fit_for_a_gpu(loop, tmp_path):
    agent = train(small_dqn(loop=loop, device="cpu:1"), 100)
    agent.save(tmp_path / "agent")
    assert "on CPU:1" in repr(agent)
    for each in agent, agent.fork(), rlnb.load(tmp_path / "agent"):
        variables = all_variables(each).values()
        assert {v.device.rpartition("/")[2] for v in variables} == {"device:CPU:1"}
        assert tf.int32 not in {v.dtype for v in variables}
    kinds = {node.op for node in operations(*agent._run.learner.programs.values())}
    assert "MatMul" in kinds
    assert not kinds & HOST_CALLBACKS
    assert not [kind for kind in kinds if kind.startswith("Random")]  # XLA ignores their seeds
    moved = train(agent.fork(device="cpu:0"), 100)
    assert {v.device[-5:] for v in all_variables(moved).values()} == {"CPU:0"}


def test_a_gpu_is_preferred(monkeypatch):
    present = {"GPU": ["GPU:0", "GPU:1"], "CPU": ["CPU:0"], None: ["CPU:0", "GPU:0", "GPU:1"]}
    monkeypatch.setattr(backend, "devices", lambda kind=None: present[kind])
    chosen = [backend.choose_device(name) for name in ("auto", "cpu", "/GPU:1", "cuda")]
    assert chosen == ["GPU:0", "CPU:0", "GPU:1", "GPU:0"]


def test_importing_rlnb_does_not_load_tensorflow():
    assert run_python("import rlnb; print('tensorflow' in sys.modules)").stdout == "False\n"
