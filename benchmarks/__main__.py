"""Run the named benchmarks, or all of them."""

import argparse
import importlib
import os
from pathlib import Path

SUITES = [
    *("speed", "features", "tables", "imputation", "ratings", "classifier", "outliers"),
    "relations",
    "scorecard",
    "columns",
    "fits",
    *("defaults", "planted", "science", "streams", "release", "scale", "exact", "paper"),
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of data sets")
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="folder for results"
    )
    parser.add_argument("--quick", action="store_true", help="run a small part of each suite")
    parser.add_argument("--only", nargs="+", help="names of the data sets, or parts, to run")
    parser.add_argument("--device", help="for the speed suite, a GPU such as cuda")
    parser.add_argument(
        "--seeds", type=int, default=1, help="for speed, exact, scorecard and relations"
    )
    parser.add_argument(
        "--n-jobs", type=int, default=2, help="processes for work that is not timed"
    )
    arguments = vars(parser.parse_args())
    suites = arguments.pop("suites") or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    # BLAS and PyTorch read these when they are first imported.
    for name in "OMP", "OPENBLAS", "MKL":
        os.environ[f"{name}_NUM_THREADS"] = "1"
    options = importlib.import_module("benchmarks.harness").Options(**arguments)
    for suite in suites:
        importlib.import_module(f"benchmarks.{suite}").run(options)


if __name__ == "__main__":
    main()
