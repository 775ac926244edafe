"""Time against the size of the input, and against the number of threads."""

import numpy as np

from skipqn import IPQNRBM, RBMClassifier, RBMImputer, RBMOutlierDetector

from .data import mixed
from .harness import Options, fastest, timed
from .release import run_job


def _sizes(options: Options) -> list[list]:
    small, rows = mixed(1000, 15), []
    rows.append(
        [
            "default fit, table of 1,000 x 15",
            f"{fastest(IPQNRBM(random_state=0).fit, small, repeats=2):.1f} s",
        ]
    )
    holed = small.mask(np.random.default_rng(0).random(small.shape) < 0.1)
    calls = {
        "RBMClassifier": lambda: (
            RBMClassifier().fit(small.iloc[:, :-1], small.iloc[:, -1]).predict(small.iloc[:, :-1])
        ),
        "RBMImputer": lambda: RBMImputer().fit_transform(holed),
        "RBMOutlierDetector": lambda: RBMOutlierDetector().fit_predict(small),
    }
    rows += [
        [f"{name}, fit and use on that table", f"{timed(call)[1]:.1f} s"]
        for name, call in calls.items()
    ]
    for shapes in [(10**5, 15), (10**6, 15)], [(5000, 100), (5000, 1000)]:
        shapes = [(n // 10, width) for n, width in shapes] if options.quick else shapes
        times = [timed(IPQNRBM(64, n_iter=1).fit, mixed(*shape))[1] for shape in shapes]
        label = "one pass with 64 units, tables of {:,} x {:,} and {:,} x {:,}".format(
            *shapes[0], *shapes[1]
        )
        rows.append([label, "{:.1f} s and {:.1f} s".format(*times)])
    return rows


def _wide(options: Options) -> list:
    _, seconds, memory = run_job(
        options, "fit", options.data.resolve(), "wide", {"n_components": 64, "n_iter": 1}
    )
    return ["one pass with 64 units, sparse 10,000 x 100,000", f"{seconds:.0f} s, {memory:.1f} GB"]


def _ratings(options: Options) -> list:
    rng, times = np.random.default_rng(0), []
    shape = 2000 if options.quick else 20_000, 1000
    stars = np.rint(3 + rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) / 2).clip(
        1, 5
    )
    for share in 0.1, 0.01:
        X = np.where(rng.random(shape) < share, stars, np.nan)
        times.append(timed(IPQNRBM(64, n_iter=20).fit, X)[1])
    label = "20 passes with 64 units, {:,} x {:,} ratings, 10% and 1% observed".format(*shape)
    return [label, "{:.1f} s and {:.1f} s".format(*times)]


def _threads(options: Options, name: str, n_components: int) -> list:
    settings = {"n_components": n_components, "n_iter": 1 if options.quick else 4}
    one, two = (
        run_job(options, "fit", options.data.resolve(), name, settings, n)[1] for n in (1, 2)
    )
    return [
        f"two threads against one, {name}, {n_components} units",
        f"{one / two:.2f} times as fast",
    ]


def run(options: Options) -> None:
    rows = options.stage(_sizes) + ([] if options.quick else [options.stage(_wide)])
    rows.append(options.stage(_ratings))
    rows += [
        options.stage(_threads, *case) for case in (("cr52", 256), ("mnist", 256), ("mnist", 1000))
    ]
    options.table("scale", ["Job", "Result"], rows)
