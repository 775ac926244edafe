"""RBMClassifier on tables and on MNIST, with all the labels and with few."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM, RBMClassifier

from . import data, frames
from .harness import Options, thousandths, timed

# With few labels, there are at most so many training rows in all.
N_LABELS, N_DRAWS, MAX_ROWS = 100, 10, 3000
# The labels that are kept, and the settings of the RBM.
MNIST = {
    60_000: {"n_components": 1000, "sparsity": "auto", "max_time": 780},
    800: {"n_components": 500, "sparsity": "auto", "max_time": 120},
}


def _aucs(options: Options, name: str, draw: int | None) -> list[float]:
    train, test = data.table(options.data, name)
    classes = np.unique(train.iloc[:, -1])
    train = train if draw is None else train.sample(frac=1, random_state=draw).head(MAX_ROWS)
    (X, y), test = (
        (t.iloc[:, :-1], np.searchsorted(classes, t.iloc[:, -1])) for t in (train, test)
    )
    known = np.arange(len(y))
    if draw is not None:
        known = train_test_split(known, train_size=N_LABELS, stratify=y, random_state=draw)[0]
    labels = np.where(np.isin(np.arange(len(y)), known), y, -1)
    rivals = HistGradientBoostingClassifier(random_state=0), frames.logistic()
    with warnings.catch_warnings(action="ignore"):
        models = [RBMClassifier(unlabeled=-1, random_state=0).fit(X, labels)]
        models += [make_pipeline(frames.one_hot(X), m).fit(X.iloc[known], y[known]) for m in rivals]
        return [frames.auc(model, *test) for model in models]


def _mnist(options: Options, n_labels: int) -> list:
    arrays, settings = data.arrays(options.data, "mnist"), MNIST[n_labels]
    settings = settings | {"max_time": 20} if options.quick else settings
    y = np.where(np.arange(60_000) < n_labels, arrays["y_train"].astype(int), -1)
    model, seconds = timed(
        RBMClassifier(IPQNRBM(**settings), unlabeled=-1, random_state=0).fit, arrays["X_train"], y
    )
    return [
        n_labels,
        settings["n_components"],
        round(seconds),
        100 - 100 * model.score(arrays["X_test"], arrays["y_test"]),
    ]


def run(options: Options) -> None:
    if options.only is None or "mnist" in options.only:
        rows = options.stages(_mnist, [(n,) for n in MNIST])
        options.table("classifier_mnist", ["Labels", "Units", "Seconds", "Errors, %"], rows)
    header = ["Table", "RBMClassifier", "Boosted trees", "Logistic regression"]
    names = options.chosen(data.TABLES, 2)
    for label, draws in (
        ("classifier", [None]),
        ("few_labels", range(2 if options.quick else N_DRAWS)),
    ):
        if names:
            aucs = options.stages(_aucs, [(name, draw) for name in names for draw in draws])
            aucs = np.reshape(aucs, (len(names), -1, 3)).mean(axis=1)
            rows = zip([*names, "mean"], [*aucs, aucs.mean(axis=0)], strict=True)
            options.table(label, header, [[name, *thousandths(row)] for name, row in rows])
