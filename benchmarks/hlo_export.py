"""Writes compiled training loops as StableHLO, with TensorFlow's results, for `hlo_run.py`.

    python benchmarks/hlo_export.py FOLDER [WORK ...]

Each is the whole loop: acting, the task, replay and updates. It is traced as it is for a GPU,
without the rewriting that only a CPU's compiler needs. Its inputs are a number of iterations and
the agent's whole state, and its first outputs are that state afterwards.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from gpu import WORK

from rlnb.backend.frameworks import tf
from rlnb.backend.state import variables_of
from rlnb.training.loops.base import Goal
from rlnb.training.loops.compiled import train
from rlnb.training.run import Run

# Iterations to compare. Rounding differs between compilers, and in time changes an action.
CHECKED = {"DQN": 50, "PPO": 2, "PPO-4096": 1, "kitchen": 2, "kitchen-84": 1}


def export(name: str, folder: Path) -> None:
    run: Any = Run.of(WORK[name](seed=0, device="cpu"))
    parts = run.learner, run.loop.collector
    variables = variables_of(parts)

    @tf.function(jit_compile=True, autograph=False)
    def program(iterations: Any, state: list[Any]) -> list[Any]:
        for variable, value in zip(variables.values(), state, strict=True):
            variable.assign(value)
        far = tf.constant(2**62, tf.int64)
        train(*parts, Goal(far, far), tf.stack([iterations, far]))
        return [variable.read_value() for variable in variables.values()]

    before = [variable.read_value() for variable in variables.values()]
    count = tf.constant(CHECKED[name], tf.int64)
    text = program.experimental_get_compiler_ir(count, before)(stage="stablehlo")
    (folder / f"{name}.mlir").write_text(text)
    arrays: dict[str, Any] = {"iterations": count, "names": [*variables]}
    # TensorFlow adds its variables as further inputs. They are overwritten, but must be given.
    places = {id(v.handle): i for i, v in enumerate(variables.values())}
    captured = program.get_concrete_function(count, before).captured_inputs
    arrays["again"] = [places[id(handle)] for handle in captured]
    arrays |= {f"before {i}": x for i, x in enumerate(before)}
    arrays |= {f"after {i}": x for i, x in enumerate(program(count, before))}
    np.savez_compressed(folder / f"{name}.npz", **arrays)
    print(f"{name}: {len(text) / 1e6:.1f} MB of StableHLO, with {len(before)} arrays of state")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", nargs="*", metavar="WORK", help=", ".join(WORK))
    options = parser.parse_args()
    if unknown := set(options.work) - set(WORK):
        parser.error(f"there is no work {min(unknown)}; there are {', '.join(WORK)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.work or ("DQN", "PPO", "kitchen"):
        export(name, options.folder)


if __name__ == "__main__":
    main()
