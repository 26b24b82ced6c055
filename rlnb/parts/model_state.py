"""The state of an agent's models that is not in variables.

That is what is frozen, how their outputs are read, and their constants.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlnb.backend.frameworks import tf
from rlnb.backend.state import find
from rlnb.models.custom import as_one_array, call_with, random_inputs
from rlnb.models.encoding import encoded_zeros
from rlnb.models.freezing import set_trainable_flags, trainable_flags
from rlnb.parts.context import Context
from rlnb.parts.descent import Descent
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.policy import Policy

Header = Mapping[str, Any]  # of a snapshot. Its "models" is what `describe` gives.
_OUTPUTS_KEPT = 64


def follow_freezing(context: Context, algorithm: object) -> None:
    """Take up any change that has been made to the `trainable` of a layer or a weight."""
    if not any(network.freezing_has_changed() for network in context.models.networks):
        return
    descents = parts_in(algorithm, Descent)
    earlier = [descent.weights() for descent in descents]
    for network in *context.models.networks, *parts_in(algorithm, Network):
        network.follow_freezing()
    with tf.device(context.device):
        for descent, weights in zip(descents, earlier, strict=True):
            descent.follow_freezing(weights)


def describe(context: Context, algorithm: object, with_outputs: bool) -> dict[str, Any]:
    """For a snapshot: what is frozen now and at first, and some outputs of the user's model."""
    models = [network.model for network in context.models.networks]
    return {
        "trainable": [trainable_flags(model) for model in models],
        "first_trainable": [context.models.first_flags[id(model)] for model in models],
        "policies": {path: x.interpretation() for path, x in find(algorithm, Policy).items()},
        "outputs": _outputs(context) if with_outputs else None,
    }


def before_restoring(context: Context, algorithm: object, header: Header) -> None:
    """Freeze a new agent as the snapshot's was, as that decides the names of its variables."""
    for path, policy in find(algorithm, Policy).items():
        policy.interpret_as(header["models"]["policies"].get(path))
    for network, flags in zip(context.models.networks, header["models"]["trainable"], strict=False):
        if len(flags) == len(trainable_flags(network.model)):  # else `restore` will refuse
            set_trainable_flags(network.model, flags)
    follow_freezing(context, algorithm)


def after_restoring(context: Context, algorithm: object, header: Header) -> None:
    """Where this agent's model was given frozen otherwise than the snapshot's, that stands."""
    for i, network in enumerate(context.models.networks):
        given, flags = context.models.first_flags[id(network.model)], trainable_flags(network.model)
        stored = header["models"]["first_trainable"][i:]
        given_then = stored[0] if stored and len(stored[0]) == len(flags) else flags
        choices = zip(given, given_then, flags, strict=True)
        merged = "".join(flag if new == old else new for new, old, flag in choices)
        set_trainable_flags(network.model, merged)
    follow_freezing(context, algorithm)


def check_outputs(context: Context, header: Header) -> None:
    """Refuse a model that has the shapes of the saved one, but computes something else."""
    saved = header["models"]["outputs"]
    if saved is None or (found := _outputs(context)) is None:
        return
    slack = 0.05 * np.abs(saved).max() + 1e-4  # for 16-bit layers, and for another machine
    if len(found) != len(saved) or not np.allclose(found, saved, rtol=0, atol=slack):
        raise ValueError(
            "With the saved weights, this model gives other outputs than the saved agent's did. "
            "Something that is not a weight differs, such as an activation, or a number given to "
            "Rescaling or Normalization. Pass the model that it was trained with."
        )


def _outputs(context: Context) -> list[float] | None:
    """Of the user's model, for fixed inputs. None if there is none, or they do not repeat."""
    if (model := context.models.own) is None:
        return None
    inputs = random_inputs(encoded_zeros(context.models.own_space, 2))
    with tf.device(context.device):
        calls = [call_with(model, model.variables, inputs, training=False) for _ in range(2)]
    first, second = (as_one_array(call.outputs)[:_OUTPUTS_KEPT] for call in calls)
    return first.tolist() if np.isfinite(first).all() and np.allclose(first, second) else None
