"""Predict the last column of 23 real tables, beside what a user would try first.

An error is the root of a mean squared error: of the probabilities for classes, and of the value
for numbers. It is given as a ratio to that of untuned boosted trees.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import brier_score_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skipqn import IPQNRBM, RBMClassifier, RBMFeatures, RBMRegressor

from .harness import Options, thousandths

MAX_ROWS, TRAIN_SHARE = 3000, 0.7
BOOSTED = "Boosted trees"


class RandomWeights(IPQNRBM):
    """The control: an RBM that reads columns as usual, but learns nothing about their relations."""

    def fit(self, X, y=None, sample_weight=None):
        self.set_params(n_iter=1, batch_size=1024, missing="level")
        super().fit(X, sample_weight=sample_weight)
        # On a table these give about the mean and the spread of a fitted unit's field.
        self.components_ = np.random.default_rng(0).normal(size=self.components_.shape)
        self.components_ *= 1.5 / np.sqrt(self.n_features_in_)
        self.intercept_hidden_ = np.full(self.n_components, -1.5)
        return self


def cpu_timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def _dates_as_days(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].astype("string").str[:10]
        dates = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
        if dates.count() == text.count() > 0:
            table[name] = (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return table


def after_preparation(model: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    labels = OneHotEncoder(
        handle_unknown="ignore", min_frequency=5, max_categories=64, sparse_output=False
    )
    columns = ColumnTransformer(
        [("numbers", numbers, make_column_selector(dtype_include="number"))], remainder=labels
    )
    return make_pipeline(FunctionTransformer(_dates_as_days), columns, model)


def models(has_classes: bool) -> dict[str, Any]:
    def linear() -> Any:
        if not has_classes:
            return RidgeCV(np.logspace(-3, 4, 15))
        grid = {"C": [0.01, 0.1, 1, 10]}
        return GridSearchCV(LogisticRegression(max_iter=300), grid, scoring="neg_log_loss", cv=3)

    kind = "Classifier" if has_classes else "Regressor"
    boosted = getattr(ensemble, f"HistGradientBoosting{kind}")
    forest = getattr(ensemble, f"ExtraTrees{kind}")
    predictor = RBMClassifier if has_classes else RBMRegressor
    return {
        BOOSTED: after_preparation(boosted(random_state=0)),
        "Linear": after_preparation(linear()),
        "Extra trees": after_preparation(forest(random_state=0)),
        "Features": make_pipeline(RBMFeatures(random_state=0), linear()),
        "Random features": make_pipeline(RBMFeatures(RandomWeights(), random_state=0), linear()),
        "Fine-tuned": predictor(random_state=0),
        "Random start": predictor(RandomWeights(), random_state=0),
    }


def tasks(options: Options) -> pd.Series:
    return pd.read_csv(options.data / "wide" / "index.csv", index_col="name")["task"]


def split(options: Options, name: str, seed: int) -> tuple:
    """Return whether the target is a class, and then X, X_test, y and y_test."""
    table = pd.read_csv(options.data / "wide" / f"{name}.csv.gz").drop_duplicates()
    has_classes = tasks(options)[name] == "classification"
    target = table.pop(table.columns[-1]).to_numpy()
    n_rows = min(MAX_ROWS, int(TRAIN_SHARE * len(table)))
    return has_classes, *train_test_split(
        table,
        target,
        train_size=n_rows,
        test_size=min(MAX_ROWS, len(table) - n_rows),
        stratify=target if has_classes else None,
        random_state=seed,
    )


def _results(options: Options, name: str, seed: int) -> dict[str, tuple[float, float]]:
    """Return each model's error, and the seconds of its fit and its predictions."""
    has_classes, X, X_test, y, y_test = split(options, name, seed)

    def error(model: Any) -> float:
        model.fit(X, y)
        if not has_classes:
            return root_mean_squared_error(y_test, model.predict(X_test))
        p = model.predict_proba(X_test)
        return brier_score_loss(y_test, p, labels=model.classes_, scale_by_half=False) ** 0.5

    with warnings.catch_warnings(action="ignore"):
        return {label: cpu_timed(error, model) for label, model in models(has_classes).items()}


def run(options: Options) -> None:
    names = options.chosen(tasks(options).index, 1)
    labels = list(models(True))
    iris = load_iris(as_frame=True)
    RBMClassifier().fit(iris.data.assign(kind=list("abc") * 50), iris.target)  # loads the kernels
    results = [
        [list(options.stage(_results, name, seed).values()) for name in names]
        for seed in range(options.seeds)
    ]
    errors, seconds = np.moveaxis(results, -1, 0)
    ratios = errors / errors[..., :1]
    rows = [[name, *thousandths(row)] for name, row in zip(names, gmean(ratios), strict=True)]
    rows += [[f"all, split {seed}", *thousandths(gmean(own))] for seed, own in enumerate(ratios)]
    rows.append(["CPU seconds for a split", *(f"{x:.0f}" for x in seconds.mean(0).sum(0))])
    options.table("scorecard", ["Table", *labels], rows)
