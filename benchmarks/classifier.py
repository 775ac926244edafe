"""RBMClassifier and RBMFeatures on tables, images and text, with all the labels and with few."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM, RBMClassifier, RBMFeatures, RBMRegressor

from . import data, frames
from .harness import Options, thousandths
from .scorecard import RandomWeights, cpu_timed

# With few labels, there are at most so many training rows in all.
N_LABELS, N_DRAWS, MAX_ROWS = 100, 10, 3000
# The rows and the labels that each model of MNIST gets.
MNIST = {
    "RBMFeatures": (10_000, 10_000),
    "RBMClassifier": (10_000, 10_000),
    "from random weights": (10_000, 10_000),
    "few labels": (60_000, 800),
    "few labels, from random weights": (60_000, 800),
    "few labels, and no other rows": (800, 800),
}
STACK = 1000, 500
SIZES = 10_000, 100_000, 1_000_000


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


def _tuned_logistic(values: list[float]) -> GridSearchCV:
    return GridSearchCV(LogisticRegression(max_iter=200), {"C": values}, cv=3)


def _mnist_row(options: Options, model, n_rows: int, n_labels: int) -> list:
    arrays = data.arrays(options.data, "mnist")
    y = np.where(np.arange(n_rows) < n_labels, arrays["y_train"][:n_rows].astype(int), -1)
    with warnings.catch_warnings(action="ignore"):
        _, seconds = cpu_timed(model.fit, arrays["X_train"][:n_rows], y)
    errors = 100 - 100 * model.score(arrays["X_test"], arrays["y_test"])
    return [n_rows, n_labels, round(seconds), errors]


def _mnist(options: Options, label: str) -> list:
    rbm = RandomWeights() if label.endswith("random weights") else None
    model = RBMClassifier(rbm, unlabeled=-1, random_state=0)
    if label == "RBMFeatures":
        model = make_pipeline(RBMFeatures(random_state=0), _tuned_logistic([0.3, 1, 3, 10]))
    return _mnist_row(options, model, *MNIST[label])


def _stack(options: Options) -> list:
    layers = [IPQNRBM(n, sparsity="auto", feature_temperature="auto", n_iter=12) for n in STACK]
    model = RBMClassifier(make_pipeline(*layers), verbose=1, random_state=0)
    return _mnist_row(options, model, 60_000, 60_000)


def _text(options: Options) -> list[list]:
    news = pd.read_csv(options.data / "reuters_r8.csv.gz")
    train, test = (news[news["split"] == part] for part in ("train", "test"))
    words = TfidfVectorizer(max_features=2000).fit(train["text"])
    X, X_test = (words.transform(part["text"]) for part in (train, test))
    values = [0.1, 1, 10, 100]
    models = {
        "TF-IDF alone": _tuned_logistic(values),
        "RBMFeatures": make_pipeline(RBMFeatures(random_state=0), _tuned_logistic(values)),
        "RBMClassifier": RBMClassifier(random_state=0),
    }
    rows = []
    for label, model in models.items():
        with warnings.catch_warnings(action="ignore"):
            _, seconds = cpu_timed(model.fit, X, train["label"])
        rows.append([label, round(seconds), 100 - 100 * model.score(X_test, test["label"])])
    return rows


def _growth(options: Options, n_rows: int) -> list:
    """Return the seconds and the peak megabytes of fits, apart from the rows themselves."""
    X, y = make_friedman1(n_rows, noise=1.0, random_state=0)
    X *= 10
    cells = [n_rows]
    for model, target in (RBMFeatures(), None), (RBMClassifier(), y > 14), (RBMRegressor(), y):
        tracemalloc.start()
        _, seconds = cpu_timed(model.set_params(random_state=0).fit, X, target)
        cells.append(f"{seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
    return cells


def run(options: Options) -> None:
    parts = options.chosen(["all_labels", "few_labels", "mnist", "text", "growth", "stack"], 2)
    names = data.TABLES[: 2 if options.quick else None]
    header = ["Table", "RBMClassifier", "Boosted trees", "Logistic regression"]
    draws = {"all_labels": [None], "few_labels": range(2 if options.quick else N_DRAWS)}
    for part in [part for part in parts if part in draws]:
        aucs = options.stages(_aucs, [(name, draw) for name in names for draw in draws[part]])
        aucs = np.reshape(aucs, (len(names), -1, 3)).mean(axis=1)
        rows = zip([*names, "mean"], [*aucs, aucs.mean(axis=0)], strict=True)
        options.table(part, header, [[name, *thousandths(row)] for name, row in rows])
    header = ["Model", "Rows", "Labels", "CPU seconds", "Errors, %"]
    if "mnist" in parts:
        options.table("mnist", header, [[label, *options.stage(_mnist, label)] for label in MNIST])
    if "stack" in parts:
        options.table("stack", header, [[f"a stack of {STACK}", *options.stage(_stack)]])
    if "text" in parts:
        options.table("text", ["Model", "CPU seconds", "Errors, %"], options.stage(_text))
    if "growth" in parts:
        RBMRegressor().fit(*make_friedman1(200, random_state=0))  # this loads the kernels
        header = ["Rows", "RBMFeatures", "RBMClassifier", "RBMRegressor"]
        options.table("growth", header, [options.stage(_growth, n) for n in SIZES])
