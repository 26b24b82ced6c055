"""How `reward_terms={"waste": -0.2}` becomes a list of names, and a setting for each weight."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rlnb.backend.checks import Named, check_argument
from rlnb.records.families import WEIGHT

_WEIGHTED = Named(lambda weight: weight, "{'sales': 1.0, 'waste': -0.2}, with a weight for each")


def names_or_weights(value: Any) -> tuple[Any, ...]:
    """The check of `reward_terms`: sorted names, or sorted pairs of a name and its weight."""
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        terms: tuple[Any, ...] = tuple(sorted(set(value)))
        names = terms
    else:
        terms = _WEIGHTED(value)
        names = tuple(dict(terms))
    if "" in names:
        raise ValueError("a dict in which no name is empty")
    return terms


def spelt_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with only names in `reward_terms`. A `reward__NAME` that is given wins."""
    if "reward_terms" not in settings:
        return dict(settings)
    terms = check_argument("reward_terms", settings["reward_terms"], names_or_weights)
    if all(isinstance(term, str) for term in terms):
        return {**settings, "reward_terms": terms}
    weights = {WEIGHT + name: weight for name, weight in terms}
    return {**weights, **settings, "reward_terms": tuple(dict(terms))}


def with_every_weight(settings: Mapping[str, Any], default_terms: object) -> dict[str, Any]:
    """The same for a whole config, in which a term that was given no weight has 1."""
    settings = spelt_out({"reward_terms": default_terms, **settings})
    terms = settings["reward_terms"]
    refuse_unknown_weights(settings, terms)
    return {WEIGHT + name: 1.0 for name in terms} | settings


def refuse_unknown_weights(names: Iterable[str], terms: Collection[str]) -> None:
    """Of these settings' names, each `reward__NAME` must be the weight of one of the terms."""
    known = [WEIGHT + term for term in terms]
    for name in names:
        if name.startswith(WEIGHT) and name not in known:
            there_are = f"The weights are {', '.join(known)}."
            if not known:
                there_are = "Weights need an agent that is made with reward_terms={...}."
            raise TypeError(f"There is no setting {name!r}, as no term has that name. {there_are}")
