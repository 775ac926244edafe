"""The cost of default fits to the scorecard's tables, and what they learn."""

import resource
import warnings

import numpy as np
import pandas as pd

from skipqn import IPQNRBM

from . import scorecard
from .harness import Options
from .jobs import load_table_kernels

SCORED_ROWS = 1000


def _seconds(options: Options, name: str) -> list:
    """Return the CPU seconds of boosted trees and of the RBM, and the RBM."""
    has_classes, X, X_test, y, _ = scorecard.split(options, name, seed=0)
    trees = scorecard.models(has_classes)[scorecard.BOOSTED]
    their_seconds = scorecard.cpu_timed(lambda: trees.fit(X, y).predict(X_test))[1]
    model, seconds = scorecard.cpu_timed(IPQNRBM(random_state=0).fit, X)
    return [their_seconds, seconds, model]


def _gain(options: Options, name: str, model: IPQNRBM) -> float:
    """Return the model's score less that of independent columns."""
    _, X, X_test, *_ = scorecard.split(options, name, seed=0)
    independent = IPQNRBM(1, n_iter=1, alpha=1e4, random_state=0).fit(X)
    with warnings.catch_warnings(action="ignore"):
        return model.score(X_test[:SCORED_ROWS]) - independent.score(X_test[:SCORED_ROWS])


def run(options: Options) -> None:
    # Release 0.2.0 takes minutes on these tables, so its gains are recorded with them.
    released = pd.read_csv(options.data / "wide" / "index.csv", index_col="name")["released_gain"]
    names = options.chosen(released.index, 1)
    load_table_kernels()
    with warnings.catch_warnings(action="ignore"):
        trees, ours, models = zip(*(_seconds(options, name) for name in names), strict=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    gains = options.map(_gain, [(options, *case) for case in zip(names, models, strict=True)])
    kept = np.array(gains) / released[names].to_numpy()
    rows = [
        [name, a, b, f"{b / a:.1f}", gain, f"{share:.0%}"]
        for name, a, b, gain, share in zip(names, trees, ours, gains, kept, strict=True)
    ]
    ratio = f"{sum(ours) / sum(trees):.1f}"
    rows.append(["all", sum(trees), sum(ours), ratio, "", f"median {np.median(kept):.0%}"])
    header = ["Table", "Trees, s", "IPQNRBM, s", "Ratio", "Gain, nats", "Of 0.2.0's gain"]
    options.table("fits", header, rows)
    options.table("fits_memory", ["Peak of the process, MB"], [[f"{peak:.0f}"]])
