"""Errors of a logistic regression on each model's features.

Settings are chosen inside the first training fold, and the classifier's C inside every training
fold, in the same way for all. No choice sees a test row.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import shift
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import BernoulliRBM
from sklearn.preprocessing import FunctionTransformer

from skipqn import IPQNRBM

from . import data
from .harness import Options, timed

UNITS = {"digits": 100, "shifted_digits": 100, "mnist": 256}
C_VALUES = [0.1, 0.3, 1, 3, 10, 100, 1000]
SPARSITIES = [0.025, 0.05, 0.1]
RATES = {"digits": [0.02, 0.06, 0.2], "shifted_digits": [0.02, 0.06, 0.2], "mnist": [0.02, 0.06]}
PASSES = {"digits": [10, 40, 100], "shifted_digits": [10, 40], "mnist": [10, 20]}


def _task(options: Options, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, list]:
    if name == "mnist":
        arrays = data.arrays(options.data, "mnist")
        X, y = (np.concatenate([arrays[f"{k}_train"][:10_000], arrays[f"{k}_test"]]) for k in "Xy")
        groups = np.arange(20_000)
        return (X / 255).astype(np.float32), y, groups, [(groups[:10_000], groups[10_000:])]
    X, y = load_digits(return_X_y=True)
    moves = [(0, 0)] if name == "digits" else [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    X = np.vstack(
        [shift(X.reshape(-1, 8, 8), (0, *move), order=0).reshape(-1, 64) for move in moves]
    )
    groups, y = np.tile(np.arange(len(y)), len(moves)), np.tile(y, len(moves))
    return (X / 16).astype(np.float32), y, groups, list(_folds(np.arange(len(y)), y, groups, 5))


def _folds(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, n: int) -> Iterator[tuple]:
    splitter = StratifiedGroupKFold(n, shuffle=True, random_state=0)
    return ((rows[a], rows[b]) for a, b in splitter.split(rows, y[rows], groups[rows]))


def _errors(
    H: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, values: list
) -> list[float]:
    H, classifier = H - H[train].mean(axis=0), LogisticRegression(max_iter=200, warm_start=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [
            1 - classifier.set_params(C=C).fit(H[train], y[train]).score(H[test], y[test])
            for C in values
        ]


def _fit(model: Any, X: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, float]:
    # BernoulliRBM needs shuffled rows, in a number that its batch size divides.
    rows = np.random.default_rng(0).permutation(train)[: len(train) // 10 * 10]
    model, seconds = timed(clone(model).fit, X[rows])
    return model.transform(X), seconds


def _inner_errors(
    H: np.ndarray, y: np.ndarray, groups: np.ndarray, train: np.ndarray
) -> np.ndarray:
    return np.mean([_errors(H, y, a, b, C_VALUES) for a, b in _folds(train, y, groups, 3)], axis=0)


def _tuning_error(options: Options, name: str, model: Any) -> float:
    X, y, groups, folds = _task(options, name)
    return float(_inner_errors(_fit(model, X, folds[0][0])[0], y, groups, folds[0][0]).min())


def _test_error(
    H: np.ndarray, y: np.ndarray, groups: np.ndarray, train: np.ndarray, test: np.ndarray
) -> float:
    best = int(np.argmin(_inner_errors(H, y, groups, train)))
    return _errors(H, y, train, test, C_VALUES[: best + 1])[-1]


def _test(options: Options, name: str, model: Any) -> tuple[float, float]:
    """Return the mean error in percent, and the mean seconds of a fit. Each fold has a seed."""
    X, y, groups, folds = _task(options, name)
    folds = folds if len(folds) > 1 else folds * options.seeds
    seeds = [{k: i for k in model.get_params() if k == "random_state"} for i in range(len(folds))]
    fits = [
        _fit(clone(model).set_params(**seed), X, fold[0])
        for seed, fold in zip(seeds, folds, strict=True)
    ]
    errors = options.map(
        _test_error, [(H, y, groups, *fold) for (H, _), fold in zip(fits, folds, strict=True)]
    )
    return 100 * float(np.mean(errors)), float(np.mean([seconds for _, seconds in fits]))


def _compare(options: Options, name: str) -> list[list]:
    n = UNITS[name]
    candidates = {
        "BernoulliRBM, tuned": [
            BernoulliRBM(n, learning_rate=rate, n_iter=passes, random_state=0)
            for rate in RATES[name]
            for passes in PASSES[name]
        ],
        "IPQNRBM, defaults": [IPQNRBM(n, random_state=0)],
        "IPQNRBM, sparsity tuned": [IPQNRBM(n, sparsity=s, random_state=0) for s in SPARSITIES],
        "Pixels": [FunctionTransformer()],
    }
    rows = []
    for label, models in candidates.items():
        errors = (
            options.map(_tuning_error, [(options, name, m) for m in models]) if models[1:] else [0]
        )
        model = models[int(np.argmin(errors))]
        keys = (
            ["learning_rate", "n_iter"]
            if isinstance(model, BernoulliRBM)
            else ["sparsity"] * (len(models) > 1)
        )
        error, seconds = _test(options, name, model)
        change = f"{error / rows[0][3] - 1:+.0%}" if rows else ""
        rows.append(
            [
                name,
                label,
                ", ".join(f"{k}={getattr(model, k)}" for k in keys),
                error,
                change,
                seconds,
            ]
        )
    return rows


def run(options: Options) -> None:
    parts = (
        options.remembered(f"features-{name}", partial(_compare, options, name))
        for name in options.chosen(UNITS)
    )
    header = ["Data", "Features", "Chosen", "Error, %", "Against BernoulliRBM", "Fit, seconds"]
    options.table("features", header, [row for part in parts for row in part])
