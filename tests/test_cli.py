import functools
import os
import re
import subprocess

import pytest
from helpers import run_python, small_dqn

import rlnb
from rlnb.cli import main, parse_setting
from rlnb.debug import doctor, trials


@pytest.fixture(autouse=True)
def _lab_changes_only_a_copy_of_the_paths(monkeypatch):
    for name in "PATH", "JUPYTER_CONFIG_PATH":
        monkeypatch.setenv(name, os.environ.get(name, ""))


@pytest.mark.thorough
def test_train_shows_a_bar_and_nothing_else(tmp_path):
    words = f"train dqn CartPole-v1 gamma=0.5 --steps 2000 --seed 3 --out {tmp_path} hidden=8,8"
    clean = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    result = run_python(f"from rlnb.cli import main; sys.exit(main({words.split()}))", env=clean)
    assert result.returncode == 0
    assert "100%" in result.stderr
    assert all("%|" in line for line in result.stderr.splitlines() if line)
    assert "greedy" in result.stdout
    agent = rlnb.load(tmp_path / "agent.rlnb")
    assert (agent.steps, agent.seed, agent.config.gamma, agent.config.hidden) == (
        2000,
        3,
        0.5,
        (8, 8),
    )
    assert {"episodes.csv", "curves.png"} < set(os.listdir(tmp_path))
    assert main(words.split()) == 1  # it would overwrite that run
    (tmp_path / "agent.rlnb").unlink()  # as if it had been killed
    assert main(words.split()) == 1


@pytest.mark.thorough
@pytest.mark.parametrize(("level", "shown"), [("3", False), ("0", True)])
def test_start_up_messages_follow_the_log_level_that_a_worker_inherits(level, shown):
    # Which messages TensorFlow prints depends on the processor, so one is planted.
    code = """
import functools
import os
class Noisy:
    def find_spec(self, name, *_):
        if name == "keras":
            os.write(2, b"noise")
            os._exit(0)
sys.meta_path.insert(0, Noisy())
import rlnb.backend.frameworks"""
    result = run_python(code, env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": level})
    assert (result.returncode, "noise" in result.stderr) == (0, shown)


def test_values():
    words = ["a=1e-3", "b=true", "c=None", "d=adam", "e=linear(1, 0.1, 1e4)", "f=a=b"]
    values = [1e-3, True, None, "adam", rlnb.linear(1, 0.1, 10_000), "a=b"]
    assert [parse_setting(word)[1] for word in words] == values


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("DNQ CartPole-v1", "use DynaQ, DQN."),
        ("DQN Cartpole-v1", "Did you mean CartPole-v1"),
        ("DQN CartPole-v1 gama=1", "Did you mean gamma"),
        ("DQN CartPole-v1 --step-count 5", "name=value"),
        ("DQN CartPole-v1 epsilon=linear(1)", "linear(start,end,steps)"),
    ],
)
def test_mistakes_get_one_line(words, message, capsys):
    assert main(["train", *words.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "folder", "options"),
    [
        ("--port 8932", "rlnb-lessons", "--port 8932"),
        ("--port 8932 mine --ip 127.0.0.1", "mine", "--port 8932 --ip 127.0.0.1"),
        ("mine --ServerApp.base_url /rl", "mine", "--ServerApp.base_url /rl"),
        ("--no-browser mine", "mine", "--no-browser"),
        ("--port=8932 mine -y", "mine", "--port=8932 -y"),
        ("8932", "8932", ""),
        ("--no-warm mine", "mine", ""),
    ],
)
def test_lab_passes_options_on_with_their_values(words, folder, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jupyterlab.labapp.main", (started := []).append)
    monkeypatch.setattr("rlnb.cli.warm_in_background", lambda: warmed.append(True))
    warmed = []
    assert main(["lab", *words.split()]) == 0
    assert warmed == [True] * ("--no-warm" not in words)
    assert os.listdir(tmp_path) == [folder]
    assert [arguments[1:] for arguments in started] == [options.split()]


@pytest.mark.e2e
@pytest.mark.posix
def test_restore_runs_in_the_terminal_of_the_lab(tmp_path, monkeypatch):
    from jupyterlab.labapp import LabApp

    def type_in_a_terminal(_):
        shell = LabApp.serverapp_config["terminado_settings"]["shell_command"]
        lesson = next((tmp_path / "rlnb-lessons").glob("03_*"))
        lesson.write_text("spoilt")
        subprocess.run(shell, input=b"rlnb restore 3", check=True)
        assert lesson.read_text().startswith("{")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)  # as under `make lab`, with no environment activated
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setattr("jupyterlab.labapp.main", type_in_a_terminal)
    assert main(["lab", "--no-warm"]) == 0
    assert len(list(tmp_path.glob("rlnb-lessons/03_*_mine_1.ipynb"))) == 1


def test_lab_shows_the_manual_formatted_and_keeps_the_users_settings(tmp_path, monkeypatch):
    from jupyter_server.services.config import ConfigManager

    (tmp_path / "labconfig").mkdir()
    (tmp_path / "labconfig/default_setting_overrides.json").write_text('{"mine": {"size": 3}}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path))
    monkeypatch.setattr("jupyterlab.labapp.main", lambda _: None)
    assert main(["lab", "--no-warm"]) == 0
    settings = ConfigManager(config_dir_name="labconfig").get("default_setting_overrides")
    viewers = settings["@jupyterlab/docmanager-extension:plugin"]["defaultViewers"]
    assert viewers == {"markdown": "Markdown Preview"}
    assert settings["mine"] == {"size": 3}


def test_lab_warns_of_widgets_that_it_cannot_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jupyterlab.labapp.main", lambda _: None)
    monkeypatch.setattr(
        "rlnb.course.lessons.version", {"ipywidgets": "7.8", "jupyterlab": "4.2"}.get
    )
    with pytest.warns(UserWarning, match="--upgrade ipywidgets"):
        assert main(["lab", "--no-warm"]) == 0


def test_restore_renews_one_lesson_and_loses_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["lab", "--copy-only"]) == 0
    _, first, second, *_ = sorted((tmp_path / "rlnb-lessons").iterdir())
    fresh = second.read_bytes()
    first.write_text("my answers")
    for number, name in enumerate(["2", "02", "Exploration", str(second)], 1):
        second.write_text(f"spoilt {number}")
        assert main(["restore", name]) == 0
        assert second.read_bytes() == fresh
        assert second.with_stem(f"{second.stem}_mine_{number}").read_text() == f"spoilt {number}"
    second.unlink()
    monkeypatch.chdir(second.parent)
    assert main(["restore", "2"]) == 0
    assert (second.read_bytes(), first.read_text()) == (fresh, "my answers")
    assert main(["restore", "77"]) == 1
    assert "02_exploration" in capsys.readouterr().err


@pytest.mark.thorough
def test_doctor_times_each_device_and_reports_one_that_fails(monkeypatch, capsys):
    little = functools.partial(small_dqn, learning_starts=0)
    monkeypatch.setattr(trials, "WORK", {"DQN": little, "kitchen": little})
    monkeypatch.setenv("TF_VAR_password", "made-up secret")
    assert main(["doctor", "--seconds", "0.1"]) == 0
    report = capsys.readouterr().out
    assert re.search(r"CPU:0 .* [\d,]+ \| 1.00× \|\n.* CPU:1 .* agrees.* [\d.]+× \|", report)
    assert f"rlnb {rlnb.__version__}" in report
    assert "atari yes" in report
    assert "TF_CPP_MIN_LOG_LEVEL=" in report
    assert "made-up secret" not in report
    assert os.environ["RLNB_CACHE"] in report

    monkeypatch.setattr(trials, "devices", lambda kind=None: ["GPU:9"])
    monkeypatch.setattr(doctor, "why_no_gpu", lambda: "Its driver is not working.")
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "Unused:    Its driver is not working." in report
    assert "| GPU:9 | float32 | failed. ValueError" in report
