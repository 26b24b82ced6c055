"""The command line: `rlnb train`."""

import argparse
import ast
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rlnb

_WORDS = {"true": True, "false": False, "none": None}


def parse_setting(text: str) -> tuple[str, Any]:
    """Read name=value. The value is a Python literal, linear(start,end,steps), or else text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"Settings are given as name=value; got {text!r}.")
    try:
        if value.startswith("linear("):
            return name, rlnb.linear(*ast.literal_eval(value.removeprefix("linear")))
        return name, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError) as error:
        if value.startswith("linear("):
            raise ValueError(f"{text}: a schedule is linear(start,end,steps). {error}") from None
        return name, value


def train(options: argparse.Namespace, words: list[str]) -> None:
    settings = dict(map(parse_setting, words))
    out: Path | None = options.out
    if out is not None:
        if (out / "agent.rlnb").exists():
            raise ValueError(f"{out} already holds a run: choose another --out, or move that one.")
        settings.setdefault("save_dir", out)

    from rlnb.agents.loading import ALGORITHMS  # loads TensorFlow, which --help does not need

    algorithms = {name.upper(): cls for name, cls in ALGORITHMS.items()}
    if options.algorithm.upper() not in algorithms:
        raise ValueError(
            f"There is no algorithm {options.algorithm!r}: use {', '.join(ALGORITHMS)}."
        )
    with algorithms[options.algorithm.upper()](options.env, seed=options.seed, **settings) as agent:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)  # find out now, not after training
        try:
            agent.learn(options.steps)
        finally:  # an interrupted or diverged run is kept too
            if out is not None and agent.steps:
                agent.save(out / "agent.rlnb")
                agent.history.to_csv(out)
                agent.plot().savefig(out / "curves.png")
                print(f"Saved the agent, its history and its curves in {out}")
        print(agent, agent.evaluate(), sep="\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rlnb", description="Reinforcement learning to watch.")
    parser.add_argument("--version", action="version", version=rlnb.__version__)
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "train",
        help="train an agent",
        usage="%(prog)s ALGORITHM ENV [--steps N] [--seed S] [--out DIR] [name=value ...]",
        epilog="Settings look like: gamma=0.98 hidden=128,128 'epsilon=linear(1,0.05,10000)'",
    )
    command.add_argument("algorithm", metavar="ALGORITHM", help="for example DQN")
    command.add_argument("env", metavar="ENV", help="a Gymnasium id, for example CartPole-v1")
    command.add_argument("--steps", type=int, metavar="N", help="default: the preset's budget")
    command.add_argument("--seed", type=int, metavar="S", help="default: a random one")
    command.add_argument("--out", type=Path, metavar="DIR", help="where to save the results")
    try:
        train(*parser.parse_known_args(arguments))
    except (ValueError, TypeError, OSError, MemoryError, FloatingPointError, ImportError) as error:
        print(f"rlnb: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
