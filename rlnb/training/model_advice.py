"""Advice on the scale of observations, for an agent with the user's own model."""

import warnings

from rlnb.models.probing import multiplies_raw_observations
from rlnb.parts.context import Context


def warn_of_scale(context: Context, stacklevel: int) -> None:
    """Advise standardising only if the observations need it, and the model leaves them raw."""
    task, model = context.task, context.models.own
    if model is None or not task.trial.scale:
        return
    if multiplies_raw_observations(model, context.window.space):
        warnings.warn(
            f"{task.name}: {task.trial.scale} Set normalize_observations=True, or False to go on "
            "without this warning.",
            stacklevel=stacklevel,
        )
