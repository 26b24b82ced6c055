"""Cuts a lesson's training short, so that all its code runs but its results mean nothing."""

import functools
import gc

import rlnb
from rlnb import rat
from rlnb.experiments.comparison import Comparison
from rlnb.lab.dashboard import Dashboard
from rlnb.populations import making
from rlnb.training import evaluation, learning


def _cut(amount, least):
    return amount and max(amount // 30, min(amount, least))


def _replace(owner, name):
    """The decorated function gets the original as its first argument."""

    def replace(new):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *a, **k: new(original, *a, **k)))

    return replace


def shorten():
    gc.freeze()  # as in conftest.py
    gc.set_threshold(20_000)
    Comparison.warn_if_few = lambda self: None
    rlnb.textbook.n_step_walk = functools.partial(rlnb.textbook.n_step_walk, 2, ns=[1, 4])

    @_replace(learning, "learn")
    def _(learn, run, steps, episodes, *rest):
        if episodes is None and type(run.task.tensor_env).__name__ != "Probes":
            steps = _cut(steps or run.settings.budget, 1000)
        learn(run, steps, episodes, *rest)

    @_replace(evaluation, "evaluate")
    def _(evaluate, run, episodes, *rest):
        return evaluate(run, _cut(episodes, 16), *rest)

    @_replace(Dashboard, "run")
    def _(run, board, steps):
        run(board, _cut(steps, 2000))

    @_replace(making, "population")
    def _(population, cls, env, seeds, **settings):
        return population(cls, env, seeds[:2], **settings)

    @_replace(making.Population, "learn")
    def _(learn, population, steps, **keywords):
        return learn(population, min(steps, 2000), **keywords)

    @_replace(rlnb, "advise")
    def _(advise, agent, **keywords):
        return advise(agent, **keywords | {"seconds": 1, "steps": 200})

    @_replace(rat, "train")
    def _(train, _, *rest, **keywords):
        if keywords.get("criterion", True) is None:  # or else they must reach it
            keywords |= {"episodes": 40, "test_every": 20}
        return train(2, *rest, **keywords)
