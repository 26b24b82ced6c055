import contextlib
import os
import sys
from importlib.metadata import version
from pathlib import Path

import jupyter_page
import pytest
from playwright.sync_api import Error

OLDEST = Path(__file__).parents[2] / ".venv-oldest/bin/python"


def unavailable(reason):
    (pytest.fail if os.environ.get("RLNB_NEEDS_BROWSER") else pytest.skip)(reason)


@pytest.fixture
def has_colabs_widgets():
    """As it has under `make test-oldest`."""
    return version("ipywidgets").startswith("7.")


@pytest.fixture
def open_notebook(tmp_path, has_colabs_widgets):
    """Opens a notebook of some cells on a laptop's screen. No script of rlnb's may throw in it."""
    python = OLDEST if has_colabs_widgets else sys.executable  # ipywidgets 7 needs JupyterLab 3
    if not Path(python).exists():
        unavailable("Colab's widgets are not installed: run `make .venv-oldest/installed`")
    notebooks = []
    with contextlib.ExitStack() as stack:
        try:
            browser = stack.enter_context(jupyter_page.chromium())
        except Error:
            unavailable("Chromium is not installed: run `.venv/bin/playwright install chromium`")

        def open_notebook(cells, app="jupyterlab"):
            if app == "notebook" and has_colabs_widgets:
                pytest.skip("Notebook 7 cannot show ipywidgets 7.")
            opening = jupyter_page.opened(browser, tmp_path, cells, app, python)
            notebooks.append(stack.enter_context(opening))
            return notebooks[-1]

        yield open_notebook
    assert [error for notebook in notebooks for error in notebook.errors] == []
