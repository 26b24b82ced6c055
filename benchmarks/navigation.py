"""The long runs in kitchens and mazes. Each keeps its curve and scores in `data/navigation/`.

python benchmarks/navigation.py [RUN ...] [--seeds 0 1 2]
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import rlnb
from rlnb.backend.cores import usable_cores

SIZE, POINTS, FIVE = 24, 40, (0, 1, 2, 3, 4)


class Run(NamedTuple):
    algorithm: str
    env: Callable[[], rlnb.TensorEnv]
    settings: dict[str, Any]
    seeds: tuple[int, ...] = (0,)


def rooms(plans: Callable[[], Any], **settings: Any) -> Run:
    """The comparison of kitchens: the same agent and budget, whatever the number of rooms."""
    steps = 2_000_000
    settings |= {"budget": steps, "learning_rate": rlnb.linear(2e-3, 1e-4, steps)}
    return Run("A2C", lambda: rlnb.Kitchen(plans(), size=SIZE), settings)


POLICIES: dict[str, Any] = {
    "greedy": {},
    "sampled": {"deterministic": False},
    "random": {"epsilon": 1},
}
PLANS = {
    "one": lambda: "galley",
    "three": lambda: "train",
    "many": lambda: rlnb.Kitchen.generate(500, 0),
}
RUNS = {
    "kitchens": Run("A2C", lambda: rlnb.Kitchen(size=SIZE), {}, FIVE),
    "kitchens-ga3c": Run("GA3C", lambda: rlnb.Kitchen(size=SIZE), {}, FIVE),
    "kitchens-84": Run("A3C", rlnb.Kitchen, {}),
    **{f"{name}-lstm": rooms(plans) for name, plans in PLANS.items()},
    **{f"{name}-no-lstm": rooms(plans, recurrent=()) for name, plans in PLANS.items()},
    "maze-depth": Run("GA3C", lambda: rlnb.Maze(size=SIZE), {}, (0, 1, 2)),
    "maze-no-depth": Run("GA3C", lambda: rlnb.Maze(size=SIZE), {"depth_coef": 0}, (0, 1, 2)),
    "maze-shuffled": Run(
        "GA3C",
        lambda: rlnb.Maze(size=SIZE, shuffle=True),
        {"budget": 200_000, "learning_rate": rlnb.linear(1e-3, 2e-4, 200_000)},
        (0, 1, 2),
    ),
    "arms": Run("PPO", rlnb.TwoArmMaze, {}, FIVE),
    "arms-no-lstm": Run("PPO", rlnb.TwoArmMaze, {"architecture": "chain", "recurrent": ()}, FIVE),
    "arms-no-depth": Run("PPO", rlnb.TwoArmMaze, {"depth_coef": 0}, FIVE),
}


def scores(agent: rlnb.Agent, env: rlnb.TensorEnv) -> list[dict[str, Any]]:
    places, episodes = {"seen": env}, 256
    if isinstance(env, rlnb.Kitchen):
        places["test"] = rlnb.Kitchen("test", size=env.size)
        places["unseen"] = rlnb.Kitchen(rlnb.Kitchen.generate(100, 1), size=env.size)
        episodes = 1024
    rows = []
    for place, there in places.items():
        for policy, how in POLICIES.items():
            result = agent.evaluate(episodes, env=there, **how)
            figures = {"reward": result.rewards, "length": result.lengths, **result.measures}
            means = {name: round(float(x.mean()), 3) for name, x in figures.items()}
            rows.append({"where": place, "policy": policy, "episodes": episodes, **means})
    return rows


def record(name: str, seed: int) -> dict[str, Any]:
    run, started = RUNS[name], time.perf_counter()
    with getattr(rlnb, run.algorithm)(env := run.env(), seed=seed, **run.settings) as agent:
        agent.learn(display=False)
        minutes = (time.perf_counter() - started) / 60
        episodes = agent.history.episodes
        curve = episodes.groupby(episodes["step"] * POINTS // (agent.steps + 1)).mean().round(3)
        return {
            "format": "rlnb reference run",
            "version": 1,
            "command": f"python benchmarks/navigation.py {name} --seeds {seed}",
            "run": name,
            "seed": seed,
            "algorithm": run.algorithm,
            "cores": usable_cores(),
            "minutes": round(minutes, 1),
            "steps": agent.steps,
            "scores": scores(agent, env),
            "curve": curve[["step", "reward", "length"]].to_dict("list"),
            "settings": {name: repr(value) for name, value in agent.config.to_dict().items()},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("data/navigation"))
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"there is no run {min(unknown)}; there are {', '.join(RUNS)}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.runs or RUNS:
        for seed in options.seeds or RUNS[name].seeds:
            run = record(name, seed)
            lines = ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in run.items())
            (options.out / f"{name}-{seed}.json").write_text(f"{{\n{lines}\n}}\n")
            print(name, seed, f"{run['minutes']} minutes", *run["scores"], sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
