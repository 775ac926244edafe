"""Outlier scores on six sets from ODDS. Training sees 60% of the normal rows, and no others."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skipqn import RBMOutlierDetector

from . import data
from .harness import Options, thousandths

SETS = ["ionosphere", "cardio", "arrhythmia", "pendigits", "satellite", "shuttle"]


def _aucs(options: Options, name: str) -> list[float]:
    X, y = (data.arrays(options.data, "anomalies")[f"{name}_{key}"] for key in "Xy")
    known = (np.random.default_rng(0).random(len(y)) < 0.6) & (y == 0)
    Z = StandardScaler().fit(X[known]).transform(X)
    oddness = [
        -RBMOutlierDetector(random_state=0).fit(X[known]).score_samples(X[~known]),
        NearestNeighbors(n_neighbors=5).fit(Z[known]).kneighbors(Z[~known])[0].mean(axis=1),
        -IsolationForest(random_state=0).fit(X[known]).score_samples(X[~known]),
    ]
    return [roc_auc_score(y[~known], scores) for scores in oddness]


def run(options: Options) -> None:
    names = options.chosen(SETS, 2)
    aucs = options.stages(_aucs, [(name,) for name in names])
    rows = zip([*names, "mean"], [*aucs, np.mean(aucs, axis=0)], strict=True)
    header = ["Data", "RBMOutlierDetector", "Five neighbours", "IsolationForest"]
    options.table("outliers", header, [[name, *thousandths(row)] for name, row in rows])
