"""Compiles the loops that `hlo_export.py` wrote for NVIDIA's cards, on a machine that has none.

    python benchmarks/hlo_compile.py FOLDER [NAME ...] [--cards T4 H100] [--jobs 1]

It needs the packages in `cuda_compiler.txt`. XLA is given a description of each card, and makes
machine code for it. Nothing is run. It fails if a loop does not compile, or would not fit.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.extend
import jaxlib.xla_client
import numpy as np
from hlo_run import Row, parser_for, print_table
from jax.experimental.topologies import get_topology_desc
from jax.interpreters import mlir

jax.config.update("jax_platforms", "cpu")  # so that it does not look for a card
KB, MB, GB = 2**10, 2**20, 2**30


class Card(NamedTuple):
    """NVIDIA's figures, by XLA's names. A core is what NVIDIA calls a multiprocessor."""

    cuda_compute_capability: str
    core_count: int
    fpus_per_core: int
    threads_per_core_limit: int
    shared_memory_per_core: int
    shared_memory_per_block_optin: int
    l2_cache_size: int
    device_memory_size: int
    memory_bandwidth: int
    clock_rate_ghz: float
    # These are the same on every card.
    threads_per_warp: int = 32
    threads_per_block_limit: int = 1024
    shared_memory_per_block: int = 48 * KB
    registers_per_core_limit: int = 2**16
    registers_per_block_limit: int = 2**16
    block_dim_limit_x: int = 2**31 - 1
    block_dim_limit_y: int = 2**16 - 1
    block_dim_limit_z: int = 2**16 - 1

    def description(self) -> str:
        """XLA's `GpuTargetConfigProto`, as text."""
        fields = " ".join(f"{name}: {value}" for name, value in self._asdict().items())
        cudnn = "dnn_version_info { major: 9 minor: 10 }"
        return f'gpu_device_info {{ {fields} }} platform_name: "CUDA" {cudnn}'


CARDS = {
    "T4": Card(
        cuda_compute_capability="{ major: 7 minor: 5 }",
        core_count=40,
        fpus_per_core=64,
        threads_per_core_limit=1024,
        shared_memory_per_core=64 * KB,
        shared_memory_per_block_optin=64 * KB,
        l2_cache_size=4 * MB,
        device_memory_size=15 * GB,
        memory_bandwidth=320 * 10**9,
        clock_rate_ghz=1.59,
    ),
    "H100": Card(
        cuda_compute_capability="{ major: 9 feature_extension: ACCELERATED_FEATURES }",
        core_count=132,
        fpus_per_core=128,
        threads_per_core_limit=2048,
        shared_memory_per_core=228 * KB,
        shared_memory_per_block_optin=227 * KB,
        l2_cache_size=50 * MB,
        device_memory_size=79 * GB,
        memory_bandwidth=3352 * 10**9,
        clock_rate_ghz=1.98,
    ),
}


def memory_needed(text: str, card: Card) -> int:
    """Compiles the program, and returns the bytes that it would take on the card."""
    topology = get_topology_desc(
        platform="cuda", target_config=card.description(), topology="1x1x1"
    )
    (device,) = topology.devices
    options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(text)
        compiled = device.client.compile(module, jaxlib.xla_client.DeviceList((device,)), options)
    sizes = compiled.get_compiled_memory_stats()
    new_outputs = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + new_outputs + sizes.temp_size_in_bytes


def compile_loop(path: Path, options: argparse.Namespace) -> tuple[list[Row], bool]:
    text = np.load(path)["program"].item().decode()
    needed = {name: memory_needed(text, CARDS[name]) for name in options.cards}
    fits = all(size < CARDS[name].device_memory_size for name, size in needed.items())
    return [[path.stem, *(f"{size / MB:,.1f}" for size in needed.values())]], fits


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--cards", nargs="+", choices=CARDS, default=[*CARDS])
    options = parser.parse_args()
    columns = ["Loop", *(f"MB on the {name}" for name in options.cards)]
    return 0 if print_table(columns, compile_loop, options) else 1


if __name__ == "__main__":
    sys.exit(main())
