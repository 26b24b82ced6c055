"""An attribute that hands out a copy makes it read-only, or a write to it would vanish unseen."""

from typing import Any

import numpy as np
import pandas as pd


def read_only(value: Any) -> Any:
    """An array or a frame with the same contents, whose values cannot be assigned to."""
    if isinstance(value, pd.DataFrame):
        columns = {
            name: pd.Series(read_only(x.to_numpy()), x.index, x.dtype, copy=False)
            for name, x in value.items()
        }
        return pd.DataFrame(columns, value.index, copy=False)
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
