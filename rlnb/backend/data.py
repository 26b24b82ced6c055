"""Where the presets and reference runs that ship with rlnb are."""

from pathlib import Path

# An installed wheel has the data inside the package; a checkout has it beside.
_PACKAGE = Path(__file__).parent.parent
DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"
