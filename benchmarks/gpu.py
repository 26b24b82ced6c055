"""Steps a second on each device of this machine, and for a GPU in mixed precision too.

    python benchmarks/gpu.py [WORK ...] [--seconds 10]

It needs nothing but rlnb, with the `gpu` extra. Use an idle machine.
"""

import argparse
import sys

from rlnb.backend.devices import driver_report, why_no_gpu
from rlnb.debug.trials import WORK, print_trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", help=", ".join(WORK))
    parser.add_argument("--seconds", type=float, default=10, help="for each measurement")
    options = parser.parse_args()
    print(driver_report()[1] or "There is no NVIDIA driver.", why_no_gpu())
    return 0 if print_trials(options.work or WORK, options.seconds, mixed=True) else 1


if __name__ == "__main__":
    sys.exit(main())
