"""Writes compiled training loops as StableHLO, with TensorFlow's results, for `hlo_run.py`.

    python benchmarks/hlo_export.py FOLDER [NAME ...] [--every] [--no-results]

Each is the whole loop: acting, the task, replay and updates. It is traced as it is for a GPU,
without the rewriting that only a CPU's compiler needs. Its inputs are a number of iterations and
the agent's whole state, and its first outputs are that state afterwards.

The names are those of the work in `rlnb/debug/trials.py`. With --every, they are those of the
small agents in `tests/gpu_cases.py`, which has every algorithm.
"""

import argparse
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
from optree import tree_leaves

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import find, variables_of
from rlnb.debug.trials import STEPS, WORK
from rlnb.memory.ring import Ring
from rlnb.training.loops.base import Goal
from rlnb.training.loops.compiled import CompiledLoop, train
from rlnb.training.loops.offline import OfflineLoop, train_offline
from rlnb.training.run import Run

TESTS = Path(__file__).parents[1] / "tests"
LARGE = 10_000  # entries: such an array is rounded, and only a sample of its results is kept


def iterate(run: Run, iterations: Tensor) -> Nest:
    if isinstance(run.loop, OfflineLoop):
        empty = tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), run.loop.empty)
        return train_offline(run.learner, empty, iterations)
    assert isinstance(run.loop, CompiledLoop)
    far = tf.constant(2**62, tf.int64)
    return train(run.learner, run.loop.collector, Goal(far, far), tf.stack([iterations, far]))


def clear_spare_rows(run: Run) -> None:
    """A replay's last row takes the writes that nobody needs. Which stays depends on the device."""
    for ring in find(run.learner, Ring).values():
        columns = ring.observation, ring.action_mask, ring.needed_until
        for column in tree_leaves([*columns, getattr(ring, "episode_last", None)]):
            column[-1].assign(tf.zeros(column.shape[1:], column.dtype))


def round_large_weights(run: Run) -> None:
    """To at most 17 different values each. They serve as well to start from, and they compress."""
    for variable in variables_of(run.learner.algorithm).values():
        value = variable.numpy()
        if variable.dtype.is_floating and value.size > LARGE and value.any():
            unit = np.abs(value).max() / 8
            variable.assign(np.round(value / unit) * unit)


def change(before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    """A seeded sample of the entries that have changed, and the length of the whole change."""
    before, after = before.ravel(), after.ravel()
    changed = np.flatnonzero(before != after)
    places = np.sort(np.random.default_rng(0).permutation(changed)[:LARGE])
    moved = np.linalg.norm(after[changed].astype(np.float64) - before[changed])
    return {"places": places, "after": after[places], "moved": np.asarray(moved)}


def export(run: Run, path: Path, with_results: bool = True) -> None:
    variables = variables_of((run.learner, run.loop))

    @tf.function(jit_compile=True, autograph=False)
    def program(iterations: Tensor, state: list[Tensor]) -> list[Tensor]:
        for variable, value in zip(variables.values(), state, strict=True):
            variable.assign(value)
        records = [x for x in tf.nest.flatten(iterate(run, iterations)) if x is not None]
        clear_spare_rows(run)
        return [variable.read_value() for variable in variables.values()] + records

    round_large_weights(run)
    before = [variable.read_value() for variable in variables.values()]
    steps_each = run.learner.algorithm.rollout_length * run.learner.settings.n_envs
    count = tf.constant(-(-STEPS // steps_each), tf.int64)
    text = program.experimental_get_compiler_ir(count, before)(stage="stablehlo")
    # TensorFlow leaves in one operation of an older dialect, which JAX's CUDA plug-in refuses.
    text = text.replace("mhlo.copy", "stablehlo.convert")
    arrays: dict[str, Any] = {"program": text.encode(), "iterations": count, "names": [*variables]}
    # TensorFlow adds its variables as further inputs. They are overwritten, but must be given.
    places = {id(v.handle): i for i, v in enumerate(variables.values())}
    captured = program.get_concrete_function(count, before).captured_inputs
    arrays["again"] = [places[id(handle)] for handle in captured]
    if with_results:
        for i, (old, new) in enumerate(zip(before, program(count, before), strict=False)):
            arrays[f"before {i}"] = old
            arrays |= {f"{key} {i}": x for key, x in change(old.numpy(), new.numpy()).items()}
    np.savez_compressed(path, **arrays)
    print(f"{path.stem}: {len(text) / 1e6:.1f} MB of StableHLO, with {len(before)} arrays of state")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORK))
    parser.add_argument("--every", action="store_true", help="each algorithm, at a small size")
    parser.add_argument("--no-results", action="store_true", help="do not run the loops")
    options = parser.parse_args()
    sys.path.append(str(TESTS))
    makers = runpy.run_path(str(TESTS / "gpu_cases.py"))["CASES"] if options.every else WORK
    if unknown := set(options.names) - set(makers):
        parser.error(f"there is no {min(unknown)}; there are {', '.join(makers)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or makers:
        with makers[name](seed=0, device="cpu") as agent:
            run = Run.of(agent)
            if isinstance(run.loop, CompiledLoop | OfflineLoop):
                export(run, options.folder / f"{name}.npz", not options.no_results)
            else:
                print(f"{name}: left out, as its loop is {run.loop.name}")


if __name__ == "__main__":
    main()
