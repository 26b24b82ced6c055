"""How often the interval of `rlnb.estimate` holds the truth, and tells two policies apart.

    python benchmarks/estimates.py --held-out        # or --tuning, or the names of some tasks

Each run draws new logs. A refusal is counted by itself, and never as a hit.
"""

import argparse
import time
from collections.abc import Callable

import logged_tasks
import numpy as np
import pandas as pd
from gymnasium import spaces
from logged_tasks import HELD_OUT, TUNING, Array, LoggedTask

import rlnb

_SIMULATED = 100_000  # episodes, for a true value


def memory_of(task: LoggedTask, log: dict[str, Array]) -> rlnb.ReplayMemory:
    seen = spaces.Box(-np.inf, np.inf, log["observation"].shape[1:])
    kept = {name: x for name, x in log.items() if name != "probability" or task.has_probabilities}
    return rlnb.ReplayMemory.from_arrays(seen, task.actions, **kept)  # type: ignore[arg-type]


def as_function(task: LoggedTask, log: dict[str, Array]) -> Callable[[Array], Array]:
    """The task's better policy for one observation. Its answers are looked up, to save time."""
    states = np.vstack([log["observation"], log["next_observation"]]).astype(np.float32)
    answers = dict(zip(map(bytes, states), task.policy(states), strict=True))
    return lambda observation: answers[bytes(observation)]


def runs_of(task: LoggedTask, seeds: range) -> pd.DataFrame:
    random = np.random.default_rng(54321)
    logging = task.value(lambda state: task.logging(state, random)[0], _SIMULATED)
    truth, rows = task.value(task.policy, _SIMULATED), []
    for seed in seeds:
        log = task.log(np.random.default_rng(seed))
        data = memory_of(task, log)
        policy: rlnb.Agent | Callable[[Array], Array] = as_function(task, log)
        if task.learned:
            policy = agent = rlnb.IQL(data, seed=seed).learn(display=False)
            truth = task.value(lambda state, it=agent: it.predict(state)[0], _SIMULATED // 5)  # type: ignore[misc]

        start = time.process_time()
        result = rlnb.estimate(policy, data)
        difference = result.difference
        rows.append(
            {
                "logging": logging,
                "truth": truth,
                "refused": bool(result.refusal),
                "holds": result.low <= truth <= result.high and not result.refusal,
                "difference holds": difference.low <= truth - logging <= difference.high
                and not result.refusal,
                "tells apart": difference.low > 0 if truth > logging else difference.high < 0,
                "retrained": task.learned and result.episodes == task.episodes,
                "error": abs(result.value / truth - 1),
                "margin": np.nan if result.refusal else (result.high - result.low) / 2,
                "seconds": time.process_time() - start,
                **(result.table["value"] / truth - 1).abs(),
            }
        )
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    tasks: list[Callable[[], LoggedTask]] = [getattr(logged_tasks, x) for x in options.names]
    tasks += (TUNING if options.tuning else ()) + (HELD_OUT if options.held_out else ())

    for make in tasks:
        task = make()
        count = options.runs // 2 if task.learned else options.runs  # each of those trains
        runs = runs_of(task, range(options.first_seed, options.first_seed + count))
        counts, means = runs.select_dtypes(bool).sum(), runs.select_dtypes(float).mean()
        print(f"{type(task).__name__}, {count} runs")
        print("   " + ", ".join(f"{name} {x}" for name, x in counts.items()))
        print("   " + ", ".join(f"{name} {x:.3g}" for name, x in means.items()), flush=True)


if __name__ == "__main__":
    main()
