"""A notebook in real Jupyter, driven through Chromium.

The browser tests use it, and so do the dashboard's benchmark and the script of its animation.
"""

import ast
import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import psutil
from jupyter_client import BlockingKernelClient
from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1280, "height": 720}
PATIENCE_MS = 120_000  # as the machine may be busy
expect.set_options(timeout=PATIENCE_MS)


@contextlib.contextmanager
def chromium():
    """The system's, or else Playwright's own."""
    with sync_playwright() as playwright:
        system = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
        browser = playwright.chromium.launch(executable_path=system)
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def opened(browser, folder, cells, app="jupyterlab", python=sys.executable, viewport=LAPTOP):
    """Serves a notebook of these `cells`, which are code or stored cells by name, and opens it."""
    made = [
        nbformat.v4.new_code_cell(x.strip()) if isinstance(x, str) else x for x in cells.values()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "lab.ipynb")

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", "--allow-root"]
    options += ["--no-browser", "--log-level=ERROR", "--LabApp.news_url="]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    env = os.environ | {name: str(folder / f".{name}") for name in folders}
    env["JUPYTER_TOKEN"] = token

    with subprocess.Popen([python, "-m", app, *options], cwd=folder, env=env) as server:
        context = browser.new_context(viewport=viewport)
        try:
            _wait_for(port)
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            yield Notebook(page, folder, list(cells), app, f"http://127.0.0.1:{port}", token)
        finally:
            context.close()
            family = psutil.Process(server.pid)
            for process in [*family.children(recursive=True), family]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def _wait_for(port):
    for _ in range(1200):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


class Notebook:
    """What a user can do in the notebook. `errors` are those that rlnb's scripts have thrown."""

    def __init__(self, page, folder, names, app, address, token):
        self.page = page
        self.errors = []
        self._folder = folder
        self._names = names
        self._address = address
        self._token = {"token": token}
        page.on(
            "pageerror", lambda error: "blob:" in error.stack and self.errors.append(error.stack)
        )
        path = "lab/tree" if app == "jupyterlab" else "notebooks"
        page.goto(f"{address}/{path}/lab.ipynb?token={token}")
        self._wait_for_the_kernel()

    def _wait_for_the_kernel(self):
        expect(self.cell(self._names[0])).to_be_visible()
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        for _ in range(1200):
            kernels = self.page.request.get(f"{self._address}/api/kernels", params=self._token)
            # The server may answer with an error while a kernel is starting.
            if kernels.ok and any(kernel["connections"] for kernel in kernels.json()):
                break
            self.page.wait_for_timeout(100)
        expect(
            self.page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")
        ).to_be_attached()
        self.page.add_style_tag(content=".Toastify {display: none}")  # which would hide buttons

    def cell(self, name):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(self._names.index(name))

    def run(self, name):
        """Starts the cell, and returns its output."""
        self.cell(name).locator(".jp-InputPrompt").click()
        # JupyterLab 4 gives the focus to the cell, and JupyterLab 3 to the notebook.
        focused = self.page.locator(".jp-Notebook:focus .jp-mod-active, .jp-Cell:focus")
        expect(self.cell(name).and_(focused)).to_be_attached()
        self.page.keyboard.press("Control+Enter")
        return self.cell(name).locator(".jp-OutputArea")

    def dashboard(self, name):
        """Runs a cell that shows a dashboard, and scrolls to that."""
        board = Board(self.run(name).locator(".rlnb-dashboard"))
        board.scroll_to()
        return board

    def rewrite(self, name, source):
        self.cell(name).locator(".cm-content, .CodeMirror-code").click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(source)

    def ask(self, expression):
        """Its value in the kernel. No cell is run for it, so the dashboard does not hear of it."""
        client = BlockingKernelClient()
        client.load_connection_file(next(self._folder.glob(".JUPYTER_RUNTIME_DIR/kernel-*.json")))
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        try:
            asked = {"answer": f"repr({expression})"}
            reply = client.execute("", silent=True, user_expressions=asked, reply=True, timeout=300)
        finally:
            client.stop_channels()
        answer = reply["content"]["user_expressions"]["answer"]
        assert answer["status"] == "ok", "\n".join(answer["traceback"])
        return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))

    def interrupt(self):
        self.page.get_by_title("Interrupt the kernel").first.click()

    def restart_kernel(self):
        self.page.get_by_title(re.compile("^Restart the kernel( \\(|$)")).first.click()
        self.page.locator(".jp-Dialog .jp-mod-accept").click()

    def kill_kernel(self):
        """As the system does when memory runs out. Jupyter says so, and starts another."""
        psutil.Process(self.ask("__import__('os').getpid()")).kill()
        self.page.locator(".jp-Dialog .jp-mod-accept").click()
        self._wait_for_the_kernel()

    def shut_down_kernel(self):
        api = f"{self._address}/api/sessions"
        for session in self.page.request.get(api, params=self._token).json():
            self.page.request.delete(f"{api}/{session['id']}", params=self._token)

    def save(self):
        unsaved = self.page.locator(".lm-TabBar-tab.jp-mod-dirty")
        for _ in range(30):  # a last picture may come after the first try
            self.page.get_by_title(re.compile("^Save .*checkpoint")).first.click()
            self.page.wait_for_timeout(1000)
            if not unsaved.count():
                return
        raise TimeoutError("The notebook was not saved.")

    def reload(self):
        self.page.on("dialog", lambda unsaved: unsaved.accept())
        self.page.reload()
        self._wait_for_the_kernel()

    def use_theme(self, name):
        self.page.locator(".lm-MenuBar-itemLabel", has_text="Settings").click()
        for item in "Theme", f"JupyterLab {name}":
            self.page.locator(".lm-Menu-itemLabel", has_text=re.compile(f"^{item}$")).click()
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def slow_down(self, rate):
        session = self.page.context.new_cdp_session(self.page)
        session.send("Emulation.setCPUThrottlingRate", {"rate": rate})


class Board:
    """What a user can do on a dashboard."""

    def __init__(self, root):
        self.root = root
        self.page = root.page
        self.status = root.locator(".rlnb-status")
        self.message = root.locator(".rlnb-message")
        self.names = root.locator(".rlnb-agents button")
        self.marks = root.locator(".rlnb-marks button")
        self.charts = root.get_by_role("figure")
        self.past = root.locator(".rlnb-past")

    def scroll_to(self):
        expect(self.status).to_be_attached()
        self.root.evaluate("root => root.scrollIntoView({block: 'center'})")

    def button(self, label):
        return self.root.get_by_role("button", name=label, exact=True)

    def click(self, label):
        self.button(label).click()

    def panel(self, title):
        return self.root.get_by_role("tabpanel", name=title)

    def open(self, title):
        self.root.get_by_role("tab", name=title).click()
        return self.panel(title)

    def choose(self, menu, option):
        self.root.get_by_role("combobox", name=menu, exact=True).first.select_option(label=option)

    def setting(self, name):
        return self.root.locator(f".rlnb-setting[data-setting='{name}']")

    def box(self, name):
        return self.setting(name).get_by_role("textbox")

    def enter(self, name, typed, key="Enter"):
        self.box(name).fill(typed)
        self.box(name).press(key)

    def drag(self, name, share):
        """Drags a setting's slider to so far along its track."""
        slider = self.setting(name).get_by_role("slider")
        slider.hover()
        box = slider.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=4)
        self.page.mouse.up()

    def point(self, share):
        """So far along the first chart, and halfway up."""
        area = self.root.locator(".u-over").first
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def paint(self, row, column, height, width):
        grid = self.root.locator(".rlnb-grid").first
        box = grid.bounding_box()
        x, y = (column + 0.5) * box["width"] / width, (row + 0.5) * box["height"] / height
        grid.click(position={"x": x, "y": y})

    def steps(self):
        return int(re.search(r"([\d,]+) steps", self.status.inner_text())[1].replace(",", ""))

    def wait_for_training(self):
        expect(self.status).to_contain_text("steps/s")
        expect(self.status).not_to_contain_text(f" {self.steps():,} steps")

    def pause(self):
        self.click("Pause")
        expect(self.status).to_contain_text("paused")

    def says(self, words):
        """Where it can be seen by one who has the dashboard on the screen."""
        expect(self.message).to_contain_text(words)
        self.scroll_to()  # Playwright scrolls the page whenever it has to try a click again
        expect(self.message).to_be_in_viewport(ratio=0.99)
