"""rlnb as a stranger gets it: installed outside the checkout, from a wheel or a git URL."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import textwrap
import time
import urllib.request
import venv
from pathlib import Path

import pytest
from helpers import kill_with_children

ROOT = Path(__file__).parent.parent
LESSONS = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(route, folder, without=None):
    """Returns the new environment's folder of programs."""
    clone, pip = folder / "clone", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "site"))
    (clone / "notebooks" / "my_agent.rlnb").write_text("a stray file")
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", clone, "--wheel-dir", folder)
        (source,) = folder.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in ["init"], ["add", "."], ["commit", "-m", "all"]:
            run(*git, *words, cwd=clone)
        source = f"git+{clone.as_uri()}"
    venv.create(folder / "env")
    run(*pip, "--python", folder / "env/bin/python", "install", "--no-deps", source)
    shutil.rmtree(clone)
    # The other packages are borrowed, to save the time. A plain path does not bring the checkout.
    (site,) = (folder / "env/lib").glob("*/site-packages")
    (borrowed := folder / "borrowed/site-packages").mkdir(parents=True)
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not (without and package.name.startswith(without)):
            (borrowed / package.name).symlink_to(package)
    (site / "borrowed.pth").write_text(str(borrowed))
    return folder / "env/bin"


@pytest.mark.e2e
@pytest.mark.quick_cases("wheel")
@pytest.mark.parametrize("route", ["wheel", "git"])
@pytest.mark.posix
def test_it_works_when_installed(route, tmp_path):
    programs = install(route, tmp_path)
    rlnb, course = programs / "rlnb", tmp_path / "my course"
    (package,) = (tmp_path / "env/lib").glob("*/site-packages/rlnb")
    assert (package / "py.typed").exists()
    assert list(package.parent.glob("rlnb-*/licenses/LICENSE"))
    assert sorted(path.name for path in (package / "notebooks").iterdir()) == LESSONS
    assert not list(package.parent.rglob("solutions"))

    run(rlnb, "lab", course, "--copy-only", cwd=tmp_path)
    assert sorted(path.name for path in course.glob("*.ipynb")) == LESSONS
    assert (course / "rlnb-manual/agents.md").is_file()
    assert (course / "rlnb-manual/architecture.svg").is_file()
    assert "(attachment:" in (fresh := (course / LESSONS[2]).read_text())
    assert '"attachments": {' in fresh
    (course / LESSONS[1]).write_text("my answers")
    (course / LESSONS[2]).unlink()
    said = run(rlnb, "lab", course, "--copy-only", cwd=tmp_path)
    assert f"Kept yours of {LESSONS[1]}." in said
    assert (course / LESSONS[1]).read_text() == "my answers"
    assert (course / LESSONS[2]).read_text() == fresh

    ask = "import rlnb.backend.extras as x, rlnb; print(rlnb.DATA, x.install_command('tune'))"
    data, command = run(programs / "python", "-c", ask, cwd=course).split(" ", 1)
    assert Path(data) == package / "data"
    assert {p.relative_to(data) for p in Path(data).rglob("*")} == {
        p.relative_to(ROOT / "data") for p in (ROOT / "data").rglob("*")
    }
    assert command.startswith(f'{programs / "python"} -m pip install "optuna')

    run(rlnb, "train", "QLearning", "rlnb/Cliff-v0", "--steps", 500, "--out", "out", cwd=course)
    assert (course / "out/agent.rlnb").exists()
    assert set(LESSONS) <= files_served(rlnb, course, tmp_path)


@pytest.mark.thorough
@pytest.mark.posix
def test_a_missing_extra_prints_a_line_that_installs_it(tmp_path):
    python = install("wheel", tmp_path, without="tensorboard") / "python"
    code = "import rlnb; rlnb.QLearning('rlnb/Bandit-v0', tensorboard_log='log').learn(10)"
    script = subprocess.run([python, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert script.returncode == 1
    assert "Traceback" not in script.stderr
    assert script.stderr.endswith(f'\n{python} -m pip install "tensorboard"\n')

    cells = f"""
        import IPython.utils.capture
        shell = IPython.InteractiveShell.instance()
        with IPython.utils.capture.capture_output() as shown:
            assert not shell.run_cell({code!r}).success
        first, _, line = shown.stdout.strip().splitlines()[-3:]
        assert "needs the tensorboard extra" in first and "Traceback" not in shown.stdout, shown
        assert line.startswith("%pip install"), line
        shell.run_cell(line)
        shell.run_cell({code!r}).raise_error()
    """
    run(python, "-c", textwrap.dedent(cells), cwd=tmp_path)
    assert list(tmp_path.glob("log/QLearning_1/*tfevents*"))
    assert list(tmp_path.glob("env/lib/*/site-packages/tensorboard"))


def files_served(rlnb, course, home):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = ["--no-warm", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    env = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_PATH": f"{sys.prefix}/share/jupyter"}
    env |= {name: str(home / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([rlnb, "lab", course, *options], env=env) as server:
        try:
            while server.poll() is None:
                try:
                    with direct.open(f"http://127.0.0.1:{port}/api/contents?token={token}") as page:
                        return {file["name"] for file in json.load(page)["content"]}
                except urllib.error.URLError as error:
                    assert isinstance(error.reason, ConnectionRefusedError)  # noqa: PT017
                    time.sleep(0.2)
        finally:
            kill_with_children(server)
    pytest.fail("JupyterLab did not start")
