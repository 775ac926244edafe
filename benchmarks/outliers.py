"""Outlier scores and false alarms. Training sees normal rows only.

The problems are six sets from ODDS, and the scorecard's tables without their targets. In a table,
the outliers are the rows of the rarest third of its classes, or rows with one wrong cell.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from skipqn import IPQNRBM, RBMOutlierDetector

from . import data, scorecard
from .harness import Options, thousandths

SETS = ["ionosphere", "cardio", "arrhythmia", "pendigits", "satellite", "shuttle"]
METHODS = ["RBMOutlierDetector", "Five neighbours", "IsolationForest"]


def _aucs(detector: Any, known: pd.DataFrame, usual: pd.DataFrame, odd: pd.DataFrame) -> list:
    rows = pd.concat([usual, odd])
    preparation = scorecard.after_preparation("passthrough")
    Z_known = preparation.fit_transform(known)
    Z = preparation.transform(rows)
    oddness = [
        -detector.score_samples(rows),
        NearestNeighbors(n_neighbors=5).fit(Z_known).kneighbors(Z)[0].mean(axis=1),
        -IsolationForest(random_state=0).fit(Z_known).score_samples(Z),
    ]
    return [roc_auc_score(np.arange(len(rows)) >= len(usual), scores) for scores in oddness]


def _on_odds(options: Options, name: str) -> list[float]:
    """Return the AUCs, and the detector's CPU time over that of one default fit."""
    X, y = (data.arrays(options.data, "anomalies")[f"{name}_{key}"] for key in "Xy")
    X = pd.DataFrame(X).add_prefix("x")
    is_known = (np.random.default_rng(0).random(len(y)) < 0.6) & (y == 0)
    known = X[is_known]
    IPQNRBM(n_iter=1).fit(known[:200])  # loads the kernels
    _, one_fit = scorecard.cpu_timed(IPQNRBM(random_state=0).fit, known)
    detector, seconds = scorecard.cpu_timed(RBMOutlierDetector(random_state=0).fit, known)
    return [*_aucs(detector, known, X[~is_known & (y == 0)], X[y != 0]), seconds / one_fit]


def _with_a_wrong_cell(rows: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Give one cell of each row another value from its own column."""
    rng = np.random.default_rng(0)
    rows = rows.copy()
    varying = np.flatnonzero(known.nunique() > 1)
    for i, j in enumerate(rng.choice(varying, len(rows))):
        values = known.iloc[:, j].dropna()
        rows.iloc[i, j] = rng.choice(values[values != rows.iloc[i, j]].to_numpy())
    return rows


def _on_table(options: Options, name: str) -> list[float]:
    """Return the share of false alarms, the AUCs for rare classes, and those for wrong cells."""
    has_classes, X, X_test, y, y_test = scorecard.split(options, name, 0)
    classes = pd.Series(y).value_counts().index
    rare = classes[-max(1, len(classes) // 3) :] if has_classes else []
    known = X[~np.isin(y, rare)]
    is_rare = np.isin(y_test, rare)
    usual = X_test[~is_rare]
    with warnings.catch_warnings(action="ignore"):
        detector = RBMOutlierDetector(random_state=0).fit(known)
        of_classes = _aucs(detector, known, usual, X_test[is_rare]) if has_classes else [np.nan] * 3
        of_cells = _aucs(detector, known, usual, _with_a_wrong_cell(usual, known))
        return [np.mean(detector.predict(usual) < 0), *of_classes, *of_cells]


def _publish(options: Options, title: str, header: list[str], names: list[str], run: Any) -> None:
    if names:
        results = pd.DataFrame([options.stage(run, name) for name in names], names)
        results.loc["mean"] = results.mean()
        rows = [[name, *thousandths(row)] for name, row in results.iterrows()]
        options.table(title, ["Data", *header], rows)


def run(options: Options) -> None:
    _publish(options, "outliers", [*METHODS, "Default fits"], options.chosen(SETS), _on_odds)
    kinds = [f"{kind}: {method}" for kind in ("Rare classes", "Wrong cells") for method in METHODS]
    tables = options.chosen(scorecard.tasks(options).index[::-1])
    _publish(options, "outliers_in_tables", ["False alarms", *kinds], tables, _on_table)
