"""Brings files from earlier releases up to date as they are opened. No other code knows of them.

A checkpoint is migrated in three steps, which `load` takes in this order.

1. `upgraded` does all that the file alone is enough for, one version at a time.
2. `model_as_trained` gives the user's model the form in which the earlier release trained it.
3. `completed` adds what the earlier release did not write down, from the newly built agent.
"""

import re
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import find, variables_of
from rlnb.models.freezing import thaw_as_if_rebuilt
from rlnb.models.normalization import normalization_layers
from rlnb.parts import model_state
from rlnb.parts.network import Network
from rlnb.parts.policy import Policy
from rlnb.training.run import Run

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
Snapshot = tuple[Header, Arrays]

# What the first release always did, in today's settings. The second called it `conventions=1`.
_FIRST_RELEASE = {
    "picture_format": "channels_last",
    "picture_scale": "bytes",
    "pad_pictures": False,
    "detect_softmax": False,
    "mask_source": "info",
    "adapt_to_task": False,
}
_FIRST_RELEASE_POLICY = {"scale_actions": False, "log_std_units": "actions"}
# Before it had these settings, the outputs of CQL's network were the values themselves.
_UNSCALED_CQL = {"value_mean": 0.0, "value_std": 1.0}


# ---- Checkpoints: from the file alone ----


def upgraded(header: Header, arrays: Arrays) -> Snapshot:
    """A checkpoint with today's paths and settings. Its `version` stays that of the file."""
    file_version = header["version"]
    for version, migrate in _MIGRATIONS.items():
        if file_version <= version:
            header, arrays = _with_its_best(migrate, header, arrays)
    if "cql_coef" in header["settings"] and "value_std" not in header["settings"]:
        header, arrays = _with_its_best(_as_unscaled_cql, header, arrays)
    return header, arrays


def _as_unscaled_cql(header: Header, arrays: Arrays) -> Snapshot:
    return header | {"settings": header["settings"] | _UNSCALED_CQL}, arrays


def _from_version_1(header: Header, arrays: Arrays) -> Snapshot:
    """In version 2, each part holds its own state, and `conventions` marks an older agent."""
    if header["algorithm"] == "DQN":
        moves = {"memory": "replay/ring"}
    elif header["algorithm"] in ("QLearning", "SARSA"):
        moves = {"visits": "network/visits"}
    else:
        moves = {"return_moments": "reward_scale/moments", "gradient_sum": "descent/gradient_sum"}

    def moved(match: re.Match[str]) -> str:
        return f"state/{moves.get(match[1], match[1])}"

    arrays = {re.sub(r"^state/(\w+)", moved, path): array for path, array in arrays.items()}
    settings = header["settings"] | {"conventions": 1}
    if "log_std_init" in settings:
        settings["scale_actions"] = False
    return header | {"settings": settings}, arrays


def _from_version_2(header: Header, arrays: Arrays) -> Snapshot:
    """In version 3, each thing that `conventions` stood for is a setting of its own."""
    settings = header["settings"].copy()
    is_first_release = settings.pop("conventions", 2) == 1
    if is_first_release:
        settings |= _FIRST_RELEASE
    if is_first_release and "log_std_init" in settings:
        settings["log_std_units"] = "actions"
        settings["scale_actions"] = bool(settings.get("scale_actions"))
    if header["custom_model"] and "noise_correlation" in settings:
        settings.setdefault("actor_outputs", "unbounded")  # tanh was applied to any actor
    added = {"eval_env": None, "models": None, "first_release": is_first_release}
    return added | header | {"settings": settings}, arrays


_MIGRATIONS = {1: _from_version_1, 2: _from_version_2}  # by the version that each starts from


def _with_its_best(
    migrate: Callable[[Header, Arrays], Snapshot], header: Header, arrays: Arrays
) -> Snapshot:
    """Migrate a snapshot, and the snapshot of the best evaluated agent that lies inside it."""
    own = {path: x for path, x in arrays.items() if not path.startswith("best/")}
    best = {path.removeprefix("best/"): x for path, x in arrays.items() if path not in own}
    header, own = migrate(header, own)
    if not header.get("best"):
        return header, own
    best_header, best = migrate(header["best"], best)
    return header | {"best": best_header}, own | {f"best/{path}": x for path, x in best.items()}


# ---- Checkpoints: with the user's model and the new agent at hand ----


def model_as_trained(model: keras.Model | None, header: Header) -> keras.Model | None:
    """Before version 3, rlnb's copy of a subclass of Sequential was a plain Sequential."""
    is_subclass = isinstance(model, keras.Sequential) and type(model) is not keras.Sequential
    if model is not None and is_subclass and header["models"] is None:
        return keras.Sequential(model.layers)
    return model


def completed(run: Run, header: Header, arrays: Arrays) -> Snapshot:
    """An upgraded checkpoint with all that version 3 holds. `run` is the one to restore it into."""
    if header["version"] >= 3:
        return header, arrays
    agent = run.agent
    lacks_models = header["models"] is None
    models = _models_as_trained(run, header, arrays) if lacks_models else None

    def complete(header: Header, arrays: Arrays) -> Snapshot:
        header = {key: value for key, value in header.items() if key != "first_release"}
        if lacks_models:
            header["models"] = models
            arrays = _without_adapted_statistics(agent, arrays)
        return header, _variables_not_saved(agent) | arrays

    return _with_its_best(complete, header, arrays)


def _models_as_trained(run: Run, header: Header, arrays: Arrays) -> dict[str, Any]:
    """The header's `models`, for a release that trained a copy made from the model's config."""
    agent = run.agent
    for path, network in find(agent, Network).items():
        trained_more_weights = f"state/{path}/weights/{len(network.weights)}" in arrays
        if trained_more_weights:
            thaw_as_if_rebuilt(network.model)
    model_state.follow_freezing(run.context, agent)

    as_they_are = {"probabilities": False, "scaled": False}
    for policy in find(agent, Policy).values():
        policy.interpret_as(as_they_are if header["first_release"] else None)

    models = model_state.describe(run.context, agent, with_outputs=False)
    # So once the weights are in place, the model is frozen again as the user has given it.
    return models | {"first_trainable": models["trainable"]}


def _without_adapted_statistics(agent: object, arrays: Arrays) -> Arrays:
    """A `Normalization` layer made from a config used a mean of 0 and a variance of 1."""
    arrays = dict(arrays)
    paths = {id(variable): f"state/{path}" for path, variable in variables_of(agent).items()}
    for network in find(agent, Network).values():
        pairs = zip(network.model.variables, network.variables(), strict=True)
        path_of = {id(weight): paths[id(variable)] for weight, variable in pairs}
        for layer in normalization_layers(network.model):
            for weight, value in (layer.adapt_mean, 0), (layer.adapt_variance, 1):
                path = path_of[id(weight)]
                if path in arrays:  # otherwise it is another model, which `restore` refuses
                    arrays[path] = np.full_like(arrays[path], value)
    return arrays


def _variables_not_saved(agent: object) -> Arrays:
    """The first values of variables in the user's own objects, where version 2 did not look."""
    saved = find(agent, tf.Variable, everywhere=False)
    others = {path: x for path, x in variables_of(agent).items() if path not in saved}
    return {f"state/{path}": np.asarray(x).copy() for path, x in others.items()}


# ---- Sweeps ----


def upgraded_sweep(header: Header, known: Container[str]) -> Header:
    """A sweep's header. An old one gains `implied`: settings that make a new run like its own.

    `known` has the names of the settings of the sweep's algorithm.
    """
    header = header.copy()
    fixed = header["fixed"] = header["fixed"].copy()
    # A folder of version 1 has no `conventions`, even after the second release has added to it.
    of_the_folder = header.pop("conventions", 1 if header["version"] < 3 else 2)
    if fixed.pop("conventions", of_the_folder) == 1:
        settings = _FIRST_RELEASE | _FIRST_RELEASE_POLICY
        header["implied"] = {name: value for name, value in settings.items() if name in known}
    if header["version"] < 3 and "cql_coef" in known:
        header["implied"] = header.get("implied", {}) | _UNSCALED_CQL
    return header
