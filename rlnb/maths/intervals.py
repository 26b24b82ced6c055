"""How sure a mean is."""

import pandas as pd
from scipy.special import stdtrit


def mean_intervals(samples: pd.DataFrame) -> pd.DataFrame:
    """For each column: its mean, Student's 95% interval for that, and how many values it has."""
    mean, count = samples.mean(), samples.count()
    margin = stdtrit(count - 1, 0.975) * samples.std() / count**0.5
    return pd.DataFrame(
        {"mean": mean, "low": mean - margin, "high": mean + margin, "subjects": count}
    )
