"""Run the named benchmarks, or all of them."""

import argparse
import importlib
import os
from pathlib import Path

SUITES = {
    "mnist": "mnist:run",
    "exact": "exact:run",
    "defaults": "defaults:run",
    "features": "features:run",
    "speed": "speed:run",
    "records": "records:run",
    "modes": "records:modes",
    "mnist16": "records:mnist16",
    "mnist500": "records:mnist",
    "units": "units:run",
    "missing": "missing:run",
    "scale": "scale:run",
    "methods": "scale:methods",
    "parallel": "scale:parallel",
    "paper": "paper:run",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of data sets")
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="folder for results"
    )
    parser.add_argument("--quick", action="store_true", help="a small part of each suite")
    parser.add_argument("--device", help="for the speed suite, a GPU such as cuda")
    parser.add_argument("--only", nargs="+", help="names of the data sets, or parts, to run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1, help="threads for every library")
    parser.add_argument(
        "--n-jobs", type=int, default=2, help="processes for work that is not timed"
    )
    arguments = vars(parser.parse_args())
    suites, threads = arguments.pop("suites") or list(SUITES), arguments.pop("threads")
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    # BLAS and PyTorch read these when they are first imported.
    for name in "OMP", "OPENBLAS", "MKL":
        os.environ[f"{name}_NUM_THREADS"] = str(threads)
    options = importlib.import_module("benchmarks.harness").Options(**arguments)
    for suite in suites:
        module, function = SUITES[suite].split(":")
        getattr(importlib.import_module(f"benchmarks.{module}"), function)(options)


if __name__ == "__main__":
    main()
