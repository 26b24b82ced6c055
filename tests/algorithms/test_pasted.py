"""A built-in algorithm has no privileges: its file, run as a cell, gets all that it does."""

import ast
import functools
import html
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_identical, operations, small_case, train

import rlnb
from rlnb.loading import ALGORITHMS
from rlnb.views.equations import FUNCTIONS

each = pytest.mark.parametrize("name", ALGORITHMS)


@functools.cache
def pasted(name, old="", new=""):
    cell = {"__name__": "__main__"}
    exec(rlnb.source(ALGORITHMS[name]).replace(old, new), cell)
    return cell[name]


def make(name, cls=None):
    env, settings = small_case(name)
    return (cls or pasted(name))(env, seed=1, **settings)


def trained_weights(agent):
    if not agent._run.learner.descents:  # a regression needs no gradient steps
        return agent.weights.numpy()
    return np.concatenate([np.ravel(w) for x in agent._run.learner.descents for w in x.weights()])


def assert_sums_check_out(step):
    """Redo each equation from the text that a student sees."""
    text = html.unescape(re.sub("<[^>]*>", "\n", step._repr_html_()))
    assert "The code computed" not in text
    text = text.replace("^", "**").replace("×", "*").replace("−", "-")
    worked = re.findall(r"^(\w+) = .*\n + = (.*)\n + = (.*)", text, re.MULTILINE)
    assert len(worked) == sum(map(len, step.equations.values()))
    for name, filled, result in worked:
        if "…" not in filled:
            ours, shown = (
                eval(re.sub(r"(\[.*?\])", r"array(\1)", x), {"array": np.array, **FUNCTIONS})
                for x in (filled, result)
            )
            assert ours == pytest.approx(shown, rel=1e-4, abs=1e-4), name


@each
def test_a_file_is_short_and_uses_only_public_names(name):
    text = rlnb.source(ALGORITHMS[name])
    tree = ast.parse(text)
    assert "\n\n" in ast.get_docstring(tree)  # a title, and then the pseudocode
    code = re.sub(r'(?s)""".*?"""', "", text)
    assert len([line for line in code.splitlines() if line.strip()]) <= 150
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {m for m in modules if m.startswith("rlnb")} <= {"rlnb", "rlnb.core"}
    assert set(re.findall(r"\.(_\w+)", code)) <= {"_replace"}
    assert ALGORITHMS[name].__mro__.index(rlnb.Agent) <= 2


@pytest.mark.quick_cases("DQN", "QLearning", "SAC")
@each
@pytest.mark.e2e
def test_it_trains_as_the_built_in_does_and_has_the_same_tools(name, tmp_path):
    with make(name) as own, make(name, ALGORITHMS[name]) as built_in:
        assert repr(own.config.to_dict()) == repr(built_in.config.to_dict())
        if name == "GA3C":  # its threads race, so only its steps repeat
            own.step(), built_in.step()
        else:
            train(own, 200), train(built_in, 200)
        assert_identical(own, built_in)
        # The same operations take the same time.
        graphs = [operations(*a._run.learner.programs.values()) for a in (own, built_in)]
        assert sorted(n.op for n in graphs[0]) == sorted(n.op for n in graphs[1]) != []

        step = own.step()
        kinds = "ValueStep", "PolicyStep", "ImitationStep", "EquationStep", "SearchStep"
        assert type(step).__name__ in (*kinds, "TreeStep")
        if hasattr(step, "equations"):
            waits = name == "TD3" and own.critic_descent.count % 2  # its actor's turn is next
            assert_sums_check_out(own.step() if waits else step)
        else:
            assert "Take a step down the gradient" in step._repr_html_()

        own.save(tmp_path / "own.rlnb")
        env = {} if isinstance(env := small_case(name)[0], str) else {"env": env}
        copies = own.fork(), rlnb.load(tmp_path / "own.rlnb", cls=type(own), **env)
        if own.loop != "asynchronous":  # whose episodes would start anew
            for agent in own, *copies:
                train(agent, 40)
        for copy in copies:
            with copy:
                assert type(copy) is type(own)
                np.testing.assert_array_equal(trained_weights(copy), trained_weights(own))

        before = trained_weights(own)
        own.set(learning_rate=0)
        np.testing.assert_array_equal(trained_weights(train(own, 40)), before)

        board, before = rlnb.dashboard(own, threaded=False), own.steps
        board.controls["learning_rate"].value = 0.0125
        board.run(20)
        board.close()
        assert (board.error, own.config.learning_rate) == (None, 0.0125)
        assert own.steps > before

    env, settings = small_case(name)
    grid, here = {"gamma": [0.5, 0.9]}, ThreadPoolExecutor(1)
    result = rlnb.sweep(pasted(name), env, grid, 1, 20, executor=here, display=False, **settings)
    assert result.results["status"].tolist() == ["done"] * 2


@pytest.mark.quick_cases("QLearning")
@each
def test_it_passes_check(name):
    if name == "AlphaZero":
        with pytest.raises(ValueError, match="tasks for one player"):
            rlnb.check(pasted(name))
        return
    assert (report := rlnb.check(pasted(name))).passed, report
    without_values = name in ("Imitation", "BehaviorCloning", "DPO", "GRPO")
    assert report.results.passed.isna().sum() == 4 * without_values


@pytest.mark.thorough
def test_an_edited_line_and_an_edited_default_count():
    forgetful = pasted("QLearning", "self.config.gamma * (1", "0 * (1")
    assert rlnb.check(forgetful).idea == "discount"
    usual, edited = rlnb.PPO("CartPole-v1"), pasted("PPO", "= 5e-4", "= 0.25")("CartPole-v1")
    assert usual.config.learning_rate != 0.25
    assert edited.config.to_dict() == usual.config.to_dict() | {"learning_rate": 0.25}


@pytest.mark.thorough
def test_a_pasted_class_reaches_a_worker_process():
    env, settings = small_case("SARSA")
    results = rlnb.sweep(pasted("SARSA"), env, None, [1], 200, display=False, **settings).results
    assert results["reward"].tolist() == [train(make("SARSA"), 200).evaluate().mean]


def test_source_takes_only_a_built_in():
    assert repr(rlnb.source(rlnb.PPO)).startswith('"""Proximal')
    with pytest.raises(TypeError, match="one of rlnb's algorithms"):
        rlnb.source(pasted("PPO"))


@pytest.mark.thorough
def test_source_shows_as_code_and_goes_to_a_new_cell():
    code = """
from IPython import InteractiveShell
from IPython.utils.capture import capture_output
import rlnb
shell, text = InteractiveShell.instance(), rlnb.source(rlnb.DQN)
with capture_output() as shown:
    text._ipython_display_()
text.to_cell()
assert "td_target" in shown.outputs[0].data["text/html"]
assert shell.rl_next_input == text
"""
    subprocess.run([sys.executable, "-c", code], check=True)
