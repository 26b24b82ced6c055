"""Reinforcement learning that you can watch, step through and steer in a notebook.

The public names are listed in `__init__.pyi`. They load on first use, so `import rlnb` does not
wait for TensorFlow. To read the code, start in `algorithms/`.
"""

from importlib.metadata import version

import lazy_loader

from rlnb.backend.preloading import load_after_this_cell
from rlnb.envs.registry import register_with_gymnasium

__version__ = version("rlnb")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_with_gymnasium()
load_after_this_cell()
