"""Advice on the scale of observations, for an agent with the user's own model."""

import warnings

from rlnb.models.probing import multiplies_raw_observations
from rlnb.parts.setup import Setup


def warn_of_scale(setup: Setup) -> None:
    """Advise standardising only if the observations need it, and the model leaves them raw."""
    task, model = setup.task, setup.own_model
    if model is None or not task.trial.scale:
        return
    if multiplies_raw_observations(model, setup.window.space):
        warnings.warn(
            f"{task.name}: {task.trial.scale} Set normalize_observations=True, or False to go on "
            "without this warning.",
            stacklevel=4,
        )
