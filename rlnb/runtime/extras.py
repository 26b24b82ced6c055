"""The command that installs an extra. rlnb is not on PyPI, so it names where rlnb came from."""

import json
import os
import sys
from importlib.metadata import distribution
from urllib.parse import urlparse
from urllib.request import url2pathname


def install_command(extra: str) -> str:
    origin = json.loads(distribution("rlnb").read_text("direct_url.json") or "{}")
    url, command = origin.get("url", ""), f'"{sys.executable}" -m pip install'
    if " " not in sys.executable:
        command = command.replace('"', "")
    if vcs := origin.get("vcs_info"):
        return f'{command} "rlnb[{extra}] @ {vcs["vcs"]}+{url}@{vcs["commit_id"]}"'
    if url and not url.startswith("file:"):
        return f'{command} "rlnb[{extra}] @ {url}"'
    if url and os.path.exists(path := url2pathname(urlparse(url).path)):
        editable = " -e" if origin.get("dir_info", {}).get("editable") else ""
        return f'{command}{editable} "{path}[{extra}]"'
    return f'{command} ".[{extra}]" (in a clone of rlnb)'


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(f"{what} needs the {extra} extra. Install it with: {install_command(extra)}")
