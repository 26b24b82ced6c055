"""How often `diagnose` notices a spoilt run, and how often `advise` names the spoilt setting.

The runs are those of `spoilt_runs.py`. Use an idle machine, as `advise` does what fits in its time.

- `diagnose` *notices* a run, or on a sound one raises a false alarm, if `.healthy` is false.
- `advise` *names* the spoilt setting if that is the key of `.best`. To lead the table without being
  confirmed does not count.
- `advise` raises a *false alarm* if a sound run's `.best` is not empty, whatever it gains.
"""

import argparse
import time

from spoilt_runs import CASES, HELD_OUT, TUNING, Case

import rlnb


def try_on(case: Case, seconds: float, verbose: bool) -> tuple[bool, list[str]]:
    """Prints a row. Returns whether `diagnose` found fault, and the settings in `.best`."""
    with case.train() as agent:
        is_unhealthy = not rlnb.diagnose(agent).healthy
        started = time.perf_counter()
        advice = rlnb.advise(agent, seconds, display=False)
        taken = time.perf_counter() - started
    is_right = list(advice.best) == ([case.spoilt] if case.spoilt else [])
    best = f"needs {advice.seconds_needed} s" if advice.seconds_needed else advice.best or "none"
    cells: list[object] = [
        case.name,
        "unhealthy" if is_unhealthy else "healthy",
        best,
        advice.gain or "",
    ]
    cells += [advice.action or "", len(advice.table), f"{taken:.0f}", "yes" if is_right else "NO"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if verbose:
        print(advice, flush=True)
    return is_unhealthy, list(advice.best)


def rate(outcomes: list[bool]) -> str:
    share = f" ({sum(outcomes) / len(outcomes):.0%})" if outcomes else ""
    return f"{sum(outcomes)} of {len(outcomes)}{share}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases whose names hold any of these")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--held-out", dest="cases", action="store_const", const=HELD_OUT)
    which.add_argument("--tuning", dest="cases", action="store_const", const=TUNING)
    which.add_argument("--all", dest="cases", action="store_const", const=CASES)
    parser.add_argument("--seconds", type=float, default=60, help="for each call of advise")
    parser.add_argument("--verbose", action="store_true", help="print each report")
    options = parser.parse_args()
    cases = [x for x in options.cases if any(part in x.name for part in options.only or [""])]
    if not cases:
        parser.error(f"none of these cases has such a name: {[x.name for x in options.cases]}")

    print("| Case | diagnose | advise | Gain | Then | Changes tried | Seconds | advise is right |")
    print("|---|---|---|---|---|--:|--:|---|")
    noticed, named, diagnose_alarms, advise_alarms = [], [], [], []
    for case in cases:
        is_unhealthy, best = try_on(case, options.seconds, options.verbose)
        if case.spoilt:
            noticed.append(is_unhealthy)
            named.append(best == [case.spoilt])
        else:
            diagnose_alarms.append(is_unhealthy)
            advise_alarms.append(bool(best))

    print(f"\nSpoilt runs that diagnose notices: {rate(noticed)}. The target is 80%.")
    print(f"Spoilt runs whose setting advise names: {rate(named)}. The target is 80%.")
    print(
        f"Sound runs with a false alarm: from diagnose {rate(diagnose_alarms)}, and from advise "
        f"{rate(advise_alarms)}. The limit is 10%."
    )


if __name__ == "__main__":
    main()
