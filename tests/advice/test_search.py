"""How `advise` chooses, on made-up trials whose true gains are known."""

import time
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import Counting, small_dqn, train

from rlnb.advice.candidates import Candidate, Tier
from rlnb.advice.evidence import Evidence, estimate, gain_estimate
from rlnb.advice.rewind_point import rewind_point
from rlnb.advice.search import Search
from rlnb.advice.trials import Result
from rlnb.training.run import Run


def search(gains, noise=0.0, seed=0, starts=None, suspect=None, outcomes=None, untrained=0.0):
    """The evidence for changes with these true gains. With no change, the score is 0."""
    random = np.random.default_rng(seed)
    tier = {suspect: Tier.SUSPECT}
    candidates = [Candidate(x, 1, tier.get(x, Tier.MAIN), False, x == suspect) for x in gains]

    def submit(trial, most_seconds):
        future, name = Future(), next(iter(trial.change), None)
        score = gains.get(name, 0) + (starts or {}).get(trial.start, 0) + noise * random.normal()
        outcome = (outcomes or {}).get(name, Result("done", 0.01, score))
        (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
        return future

    template = SimpleNamespace(
        steps=100, seed_for=lambda _: 0, kinds=lambda: dict.fromkeys(gains, "scalar")
    )
    trainer = SimpleNamespace(
        template=template,
        present_score=lambda: 0.0,
        untrained_score=lambda _: untrained,
        prepare_rewind=lambda step: step,
    )
    lanes = SimpleNamespace(width=2, full_width=2, submit=submit)
    evidence = Evidence(candidates)
    Search(evidence, trainer, lanes, time.perf_counter(), 10**6, lambda: None).run(rewind_to=40)
    return evidence


def test_the_interval_is_students():
    # The deviation is 1, and t is 4.303 for 2 degrees of freedom: 4.303 / √3 = 2.484.
    assert estimate([1.0, 2.0, 3.0]) == pytest.approx((2, -0.484, 4.484), abs=1e-3)


def test_from_six_seeds_on_one_wild_gain_does_not_hide_the_others():
    # 2⁷ × 2.5% is 3.2, so the ends are the third lowest and highest of the subsets' means. The
    # lowest are 1, (1 + 2) / 2 and 2. The highest are 700, (700 + 6) / 2 and (700 + 5) / 2.
    gains = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 700.0]
    assert gain_estimate(gains) == (103, 2, 352.5)
    assert estimate(gains).low < 0


def test_the_one_change_that_helps_is_found_among_many_that_do_not():
    gains = {f"x{i}": 0 for i in range(20)} | {"x13": 3}
    found = [search(gains, noise=1, seed=seed).best for seed in range(10)]
    assert sum(x is not None and x.setting == "x13" for x in found) >= 9


def test_the_luck_of_the_best_of_many_is_not_reported_as_a_gain():
    runs = [search({f"x{i}": 0 for i in range(12)}, noise=1, seed=seed) for seed in range(200)]
    led = [x for x in runs if x.winner]
    assert np.mean([x.search.gain(x.winner) for x in led]) > 0.5
    assert abs(np.mean([x.confirmed_gain.value for x in led])) < 0.15  # its error is 0.035
    assert sum(x.best is not None for x in runs) <= 12  # 2.5% are expected
    assert all(not x.search.of(None).keys() & x.confirmation.of(None).keys() for x in led)


def test_a_sure_gain_of_under_a_twentieth_of_what_is_learned_is_no_advice():
    assert search({"a": 4}, untrained=-100).best is None
    assert search({"a": 6}, untrained=-100).best.setting == "a"


def test_taking_back_a_change_wins_only_if_it_is_about_as_good():
    assert search({"back": 9, "other": 10}, suspect="back").best.setting == "back"
    assert search({"back": 5, "other": 10}, suspect="back").best.setting == "other"


@pytest.mark.parametrize(
    ("starts", "expected"), [({}, 100), ({100: -5}, 40), ({100: -5, 40: -5}, 0), ({40: 5}, 40)]
)
def test_it_starts_from_the_latest_step_that_does_as_well_as_any(starts, expected):
    assert search({"a": 10}, starts=starts).best_start() == expected


def test_a_change_that_fails_or_diverges_or_is_slow_is_noted_and_loses():
    outcomes = {"a": ValueError("no"), "b": Result("diverged", 0.01), "c": Result("too slow", 99)}
    evidence = search({"a": 0, "b": 0, "c": 0, "d": 8}, outcomes=outcomes, untrained=-7.0)
    a, b, c, d = evidence.candidates
    assert evidence.best is d
    assert evidence.search.gain(b) == -7
    assert evidence.notes == {
        a: "ValueError: no",
        b: "diverged on some seeds",
        c: "too slow: a trial would take 99 s",
    }


def test_an_agent_that_diverges_as_it_is_counts_as_untrained():
    evidence = search({"a": 1}, outcomes={None: Result("diverged", 0.01)}, untrained=-2.0)
    assert evidence.confirmed_gain.value == 3


def test_an_error_with_no_change_reaches_the_caller():
    with pytest.raises(KeyError, match="stock"):
        search({"a": 1}, outcomes={None: KeyError("stock")})


def test_noise_is_no_fall_to_rewind_from():
    class Dice(Counting):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.np_random.normal(), *rest

    assert rewind_point(Run.of(train(small_dqn(Dice(length=1)), 400))) is None


def test_a_fall_is_seen_though_the_best_stretch_is_too_noisy_to_show_it():
    class Fall(Counting):
        """Pays 5 until step 220, with one windfall near the end, and then nothing."""

        paid = 0

        def step(self, action):
            observation, _, *rest = super().step(action)
            self.paid += 1
            is_lucky = self.paid == 210
            return observation, 5.0 * (self.paid <= 220) + 200.0 * is_lucky, *rest

    assert rewind_point(Run.of(train(small_dqn(Fall(length=1)), 400))) == 200
