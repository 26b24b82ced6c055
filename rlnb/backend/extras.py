"""The error for a missing extra: a sentence and the line that installs it, with no traceback."""

import sys
from importlib.metadata import requires
from typing import Any


class MissingExtra(ImportError):
    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback."""
        return str(self).splitlines()


def missing_extra(what: str, extra: str) -> MissingExtra:
    _print_it_plainly()
    where = "cell" if _in_ipython() else "terminal"
    return MissingExtra(
        f"{what} needs the {extra} extra. Run this line in a {where}, and then try again:\n\n"
        + install_command(extra)
    )


def install_command(extra: str) -> str:
    """It names the extra's packages one by one, because rlnb itself is not on PyPI."""
    entries = (line.partition(";") for line in requires("rlnb") or ())
    packages = [f'"{name.strip()}"' for name, _, when in entries if f"'{extra}'" in when]
    return pip_install(*packages)


def pip_install(*words: str) -> str:
    """The line that runs pip for this very Python, in a cell or in a terminal."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    pip = "%pip" if _in_ipython() else f"{python} -m pip"
    return f"{pip} install {' '.join(words)}"


def _in_ipython() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def _print_it_plainly() -> None:
    """Have a `MissingExtra` end a script with no traceback, unless it has a hook of its own."""

    def hook(kind: Any, error: BaseException, traceback: Any) -> None:
        if isinstance(error, MissingExtra):
            print(error, file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, traceback)

    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = hook
