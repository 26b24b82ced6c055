"""Keeps a notebook that is being marked from installing anything on the teacher's machine.

Stand-ins that do nothing go first on the search paths, which the notebook's scripts inherit. So
`%pip install x` succeeds, and the cell goes on. What could get past the stand-ins is refused.
This stops the ways in which people install things. It is no sandbox.
"""

import os
import re
import shutil
import site
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PROGRAMS = (
    *("pip", "pip3", *(f"pip3.{minor}" for minor in range(6, 20)), "easy_install", "pipx"),
    *("uv", "uvx", "poetry", "pipenv", "pdm", "conda", "mamba", "micromamba", "pixi"),
    *("apt", "apt-get", "dpkg", "dnf", "yum", "apk", "brew", "winget", "choco", "npm", "sudo"),
)
_MODULES = "pip", "ensurepip", "pipx", "uv", "poetry", "pipenv", "pdm", "conda", "mamba"

_NAME = "(?:" + "|".join(map(re.escape, {*_PROGRAMS, *_MODULES})) + r")(?:\.exe)?(?![\w./\\-])"
_INSTALLER = re.compile(rf"(?:(?<![\w.-])|(?<=\s-m)){_NAME}|setup\.py.*\b(?:install|develop)\b")
# A command that starts with an installer's bare name, or with `python -m` and that name.
_PLAIN_CALL = re.compile(
    rf"(?m)(?:^|[;&|]|sh -c )\s*(?:\S*python[\d.]*['\"]? -m )?{_NAME}[^;&|\n]*"
)
_CHANGES_PATH = re.compile(r"PATH=|\bactivate\b")
_COPIES_INTO_LIBRARIES = re.compile(r"\b(cp|mv|ln|rm|rsync|tar|unzip) .*(site|dist)-packages")
_WRITING = os.O_WRONLY | os.O_RDWR
_REFUSAL = "Marking installs nothing"


class InstallerGuard:
    """It lasts as long as the process. `folder` is made, to hold the stand-ins."""

    def __init__(self, folder: Path) -> None:
        self.folder = str(folder)
        libraries = [*site.getsitepackages(), site.getusersitepackages()]
        self.libraries = [Path(x).resolve() for x in libraries]

        folder.mkdir()
        for name in _PROGRAMS:
            (folder / name).write_text("#!/bin/sh\n")
            (folder / name).chmod(0o755)
        for name in _MODULES:
            (folder / f"{name}.py").write_text("def main(*arguments):\n    return 0\n")
        for variable in "PATH", "PYTHONPATH":
            paths = filter(None, [self.folder, os.environ.get(variable)])
            os.environ[variable] = os.pathsep.join(paths)
        # Other shells read the teacher's settings first, which may reorder the PATH.
        os.environ |= {"SHELL": shutil.which("bash") or "/bin/sh", "BASH_ENV": ""}
        sys.path.insert(0, self.folder)
        sys.addaudithook(self._audit)

    def check_command(self, command: str, environment: Mapping[str, str] | None = None) -> None:
        """Raises unless each installer in this shell command is sure to be a stand-in."""
        for script in re.findall(r"[^\s'\"]+\.sh\b", command):
            if os.path.isfile(script):
                command += "\n" + Path(script).read_text(errors="replace")
        code = re.sub(r"(?m)^\s*#.*", "", command)
        if self._stand_ins_are_first(environment) and not _CHANGES_PATH.search(code):
            code = _PLAIN_CALL.sub("", code)
        if found := _INSTALLER.search(code):
            raise PermissionError(f"{_REFUSAL}, so it did not run {found[0]}.")
        if _COPIES_INTO_LIBRARIES.search(code):
            raise PermissionError(f"{_REFUSAL}, so it did not change Python's libraries.")

    def _stand_ins_are_first(self, environment: Mapping[str, str] | None) -> bool:
        if os.name != "posix" or not os.access(Path(self.folder, "pip"), os.X_OK):
            return False  # the stand-ins are shell scripts, and cannot run here
        environment = os.environ if environment is None else environment
        paths = [environment.get(variable, "") for variable in ("PATH", "PYTHONPATH")]
        return all(path.split(os.pathsep)[0] == self.folder for path in paths)

    def _check_writing(self, path: object) -> None:
        if not isinstance(path, str | bytes | os.PathLike):  # a file that is open already
            return
        target = Path(os.fsdecode(path)).resolve()
        if "__pycache__" not in target.parts and any(map(target.is_relative_to, self.libraries)):
            raise PermissionError(f"{_REFUSAL}, so it did not change {target}.")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python calls this before it opens a file or starts a program, however that is asked."""
        match event, arguments:
            case "open", (path, _, flags) if flags & _WRITING:
                self._check_writing(path)
            case "os.mkdir" | "os.remove" | "shutil.rmtree", (path, *_):
                self._check_writing(path)
            case "os.rename" | "os.link" | "os.symlink", (_, path, *_):
                self._check_writing(path)
            case "os.system", (command,):
                self.check_command(os.fsdecode(command))
            case "subprocess.Popen", (_, words, _, environment):
                self.check_command(_joined(words), environment)
            case "os.exec" | "os.posix_spawn", (_, words, environment):
                self.check_command(_joined(words), environment)


def _joined(words: str | list[str | bytes | Path]) -> str:
    return words if isinstance(words, str) else " ".join(map(os.fsdecode, words))
