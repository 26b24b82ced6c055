"""What every notebook's process is forked with, which saves each some seconds of importing.

TensorFlow survives a fork only until it first computes, so nothing here may use it.
"""

import gc
import importlib

from rlnb.course import notebook_process

notebook_process.silence()
for _name in "pandas", "matplotlib.pyplot", "tensorflow":
    importlib.import_module(_name)
gc.freeze()  # or each fork would copy these objects as it searched them
