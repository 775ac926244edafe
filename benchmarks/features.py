"""Errors of a logistic regression on each model's features, beside other classifiers.

Every setting, and the regression's C, is chosen anew inside each training fold, on a part of it
that the model does not train on. No choice sees a test row.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import shift
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, StratifiedGroupKFold
from sklearn.neural_network import BernoulliRBM, MLPClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from skipqn import IPQNRBM

from . import data
from .harness import Options, timed

UNITS = {"digits": 100, "shifted_digits": 100, "mnist": 256}
C_VALUES, N_FOLDS = [0.1, 0.3, 1, 3, 10, 100], 3
# The models whose fits are timed, which must run alone.
TIMED = ["BernoulliRBM", "IPQNRBM, defaults", "IPQNRBM, the recipe"]


def _candidates(name: str, width: int) -> dict[str, tuple[Any, dict]]:
    n, gammas = UNITS[name], [8 / width, 16 / width, 32 / width]
    passes = [10, 20] if name == "mnist" else [10, 40, 100]
    recipe = IPQNRBM(n, sparsity="auto", feature_temperature="auto", random_state=0)
    return {
        "BernoulliRBM": (
            BernoulliRBM(n, random_state=0),
            {
                "learning_rate": [0.007, 0.02, 0.06, 0.2][: 3 if name == "mnist" else 4],
                "n_iter": passes,
            },
        ),
        "IPQNRBM, defaults": (IPQNRBM(n, random_state=0), {}),
        "IPQNRBM, the recipe": (recipe, {}),
        "Pixels": (FunctionTransformer(), {}),
        "Nystroem": (
            Nystroem(n_components=n, random_state=0),
            {"gamma": [2 / width, 4 / width, *gammas]},
        ),
        "k-means distances": (KMeans(n, n_init=1, random_state=0), {}),
        "MLPClassifier": (MLPClassifier([n], random_state=0), {"alpha": [1e-3, 0.1]}),
        "SVC": (SVC(C=10), {"gamma": gammas}),
        "HistGradientBoostingClassifier": (
            HistGradientBoostingClassifier(max_features=0.2, random_state=0),
            {},
        ),
    }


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
    folds = list(_folds(np.arange(len(y)), y, groups, N_FOLDS))
    return (X / 16).astype(np.float32), y, groups, folds[: 1 if options.quick else None]


def _folds(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, n: int) -> Iterator[tuple]:
    splitter = StratifiedGroupKFold(n, shuffle=True, random_state=0)
    return ((rows[a], rows[b]) for a, b in splitter.split(rows, y[rows], groups[rows]))


def _errors(
    model: Any, X: np.ndarray, y: np.ndarray, fold: tuple, values: list
) -> tuple[list, float]:
    """Return the error for each C, and the seconds of the model's own fit."""
    # BernoulliRBM needs shuffled rows, in a number that its batch size divides.
    train, test = np.random.default_rng(0).permutation(fold[0])[: len(fold[0]) // 10 * 10], fold[1]
    with warnings.catch_warnings(action="ignore"):
        model, seconds = timed(model.fit, X[train], y[train])
        if is_classifier(model):
            return [1 - model.score(X[test], y[test])], seconds
        H, classifier = model.transform(X), LogisticRegression(max_iter=200, warm_start=True)
        H = (H - H[train].mean(axis=0)) * (0.25 / H[train].var(axis=0).mean() ** 0.5)
        fits = (classifier.set_params(C=C).fit(H[train], y[train]) for C in values)
        return [1 - fit.score(H[test], y[test]) for fit in fits], seconds


def _choice(options: Options, name: str, label: str, fold: int) -> tuple[dict, int]:
    """Return the best settings, and the position of the best C."""
    X, y, groups, folds = _task(options, name)
    model, grid = _candidates(name, X.shape[1])[label]
    if is_classifier(model) and not grid:
        return {}, 0
    inner, grid = next(_folds(folds[fold][0], y, groups, 4)), list(ParameterGrid(grid))
    errors = [_errors(clone(model).set_params(**s), X, y, inner, C_VALUES)[0] for s in grid]
    best, position = np.unravel_index(np.argmin(errors), np.shape(errors))
    return grid[best], int(position)


def _test(options: Options, name: str, label: str, fold: int) -> tuple[float, float]:
    X, y, _, folds = _task(options, name)
    settings, position = options.stage(_choice, name, label, fold)
    model = _candidates(name, X.shape[1])[label][0].set_params(**settings)
    errors, seconds = _errors(model, X, y, folds[fold], C_VALUES[: position + 1])
    return 100 * errors[-1], seconds


def run(options: Options) -> None:
    names, labels, columns = options.chosen(UNITS), list(_candidates("digits", 1)), []
    IPQNRBM(n_iter=20).fit(load_digits().data)  # this loads the kernels
    for name in names:
        folds = range(len(_task(options, name)[3]))
        cases = [(name, label, fold) for label in labels for fold in folds]
        options.stages(_choice, cases)
        options.stages(_test, [case for case in cases if case[1] not in TIMED])
        results = np.reshape([options.stage(_test, *case) for case in cases], (len(labels), -1, 2))
        columns.append(
            [
                f"{error:.2f}" + f" in {seconds:.1f} s" * (label in TIMED)
                for label, (error, seconds) in zip(labels, results.mean(axis=1), strict=True)
            ]
        )
    options.table("features", ["Errors, %", *names], zip(labels, *columns, strict=True))
