"""This version beside release 0.2.0, which is taken from the repository's history."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from . import data
from .harness import Options, thousandths, timed
from .speed import seconds_to_reach

RELEASE, ROOT = "c456671", Path(__file__).parent.parent
SETTINGS = {"ww": {"visible": "categorical"}}
RACES = ["bbc", "cr52", "ocr_letters", "ww", "caltech101_silhouettes", "mnist10k"]
LARGE_TABLES = ["adult", "magic", "shoppers"]
# Our fits get these shares of the time that the release's default fit took, until one matches it.
SHARES = [0.4, 0.7, 1.0]
# Scores that are this close cannot be told apart.
LOG_Z_ERROR = 0.1
INPUTS = {
    "small": (200, 20, 16, False),
    "large": (20_000, 200, 64, False),
    "sparse": (20_000, 200, 64, True),
}


def run_job(options: Options, function: str, *arguments: Any, is_old: bool = False) -> Any:
    folder = options.out.resolve() / RELEASE
    if is_old and not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "skipqn"], cwd=ROOT)
        tarfile.open(fileobj=io.BytesIO(archive)).extractall(folder, filter="data")  # noqa: SIM115
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.jobs"],
        input=pickle.dumps((function, arguments)),
        cwd=folder if is_old else ROOT,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    return pickle.loads(output)


def _fit(options: Options, name: str, is_old: bool, max_time: float | None) -> list[float]:
    """Return the fit's seconds, its test score, the first score's seconds, and peak memory."""
    settings = SETTINGS.get(name, {}) | {"max_time": max_time}
    saved, seconds, memory = run_job(
        options, "fit", options.data.resolve(), name, settings, is_old=is_old
    )
    if name == "ww":
        X, weights = (data.arrays(options.data, name)[key] for key in ("X_test", "w_test"))
    else:
        X, weights = data.load(options.data, name).test, None
    model = pickle.loads(saved)  # this version scores both
    scoring = timed(model.score, X[:1000])[1]
    return [seconds, model.score(X, sample_weight=weights), scoring, memory]


def defaults(options: Options) -> None:
    names = [*data.BITS, "ww"][: 2 if options.quick else None]
    old, new = np.transpose(
        [[options.stage(_fit, n, o, None) for o in (True, False)] for n in names], (1, 0, 2)
    )
    rows = [
        [n, *(f"{x[1]:.3f}" for x in (a, b)), a[0], b[0], b[2]]
        for n, a, b in zip(names, old, new, strict=True)
    ]
    rows.append(["all", "", "", old[:, 0].sum(), new[:, 0].sum(), new[:, 2].sum()])
    header = ["Data", "0.2.0's score", "Score", "0.2.0's seconds", "Seconds", "First score, s"]
    options.table("release_defaults", header, rows)


def races(options: Options) -> None:
    rows = []
    for name in RACES[: 1 if options.quick else None]:
        (seconds, score, *_), curve = options.stage(_fit, name, True, None), []
        for share in SHARES:
            curve.append(options.stage(_fit, name, False, round(share * seconds, 1)))
            if curve[-1][1] >= score - LOG_Z_ERROR:
                break
        needed = seconds_to_reach(np.array(curve), score - LOG_Z_ERROR)
        ratio = (
            f"{'≥ ' * (len(curve) == 1)}{seconds / needed:.1f}"
            if needed < np.inf
            else "not reached"
        )
        rows.append([name, score, seconds, ratio, curve[-1][3]])
    options.table(
        "release_races",
        ["Data", "0.2.0's score", "Its seconds", "Times sooner", "Our peak GB"],
        rows,
    )


def _table(options: Options, name: str, is_old: bool) -> list[float]:
    return run_job(options, "table", options.data.resolve(), name, is_old=is_old)


def tables(options: Options) -> None:
    rows = []
    for name in LARGE_TABLES[: 1 if options.quick else None]:
        for label, is_old in ("0.2.0", True), ("now", False):
            seconds, *errors = options.stage(_table, name, is_old)
            rows.append([f"{name}, {label}", seconds, *thousandths(errors)])
    header = ["Table", "Fit, s", "Detection AUC", "Imputed numbers", "Imputed labels"]
    options.table("release_tables", header, rows)


def search(options: Options) -> None:
    old, new = (run_job(options, "searches", is_old=is_old) for is_old in (True, False))
    rows = [[name, old[name], new[name], f"{old[name] / new[name]:.1f}"] for name in old]
    options.table("release_search", ["Search", "0.2.0's seconds", "Seconds", "Times sooner"], rows)


def _method_ratios(options: Options, visible: str, size: str) -> dict[str, float]:
    old, new = (
        run_job(options, "methods", visible, *INPUTS[size], is_old=o) for o in (True, False)
    )
    return {name: old[name] / new[name] for name in old}


def methods(options: Options) -> None:
    cases = [
        (v, size) for v in ("binary", "gaussian", "categorical") for size in ("small", "large")
    ]
    cases = cases[:1] if options.quick else [*cases, ("binary", "sparse")]
    columns = [options.stage(_method_ratios, *case) for case in cases]
    rows = [[name, *(f"{column[name]:.2g}" for column in columns)] for name in columns[0]]
    options.table("release_methods", ["Times as fast as 0.2.0", *map(", ".join, cases)], rows)


def run(options: Options) -> None:
    parts = {part.__name__: part for part in (tables, search, races, defaults, methods)}
    for name in options.chosen(parts, 3):
        parts[name](options)
