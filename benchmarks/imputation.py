"""Filling a table of which a fifth of the cells is hidden, beside forests as in missForest."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from skipqn import IPQNRBM

from . import data, frames
from .harness import Options, thousandths, timed


def _by_forests(holed: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Start from means and modes, and predict each column from the others, three times over."""
    starts = {c: holed[c].mode()[0] if c in labels else holed[c].mean() for c in holed}
    filled, shared = (
        holed.fillna(starts),
        {"n_estimators": 50, "max_features": "sqrt", "random_state": 0},
    )
    for column in 3 * list(holed):
        lost, others = holed[column].isna(), filled.drop(columns=column)
        forest = (
            RandomForestClassifier(**shared)
            if column in labels
            else RandomForestRegressor(min_samples_leaf=3, **shared)
        )
        filled.loc[lost, column] = forest.fit(others[~lost], holed[column][~lost]).predict(
            others[lost]
        )
    return filled


def _row(options: Options, name: str) -> list[float]:
    table = data.table(options.data, name)[0]
    labels = frames.label_columns(table)
    numbers, lost = table.columns.drop(labels), np.random.default_rng(0).random(table.shape) < 0.2
    lost = pd.DataFrame(lost, columns=table.columns)
    table = table.astype(dict.fromkeys(numbers, float))
    coded = table.assign(**{c: table[c].astype("category").cat.codes * 1.0 for c in labels})

    def errors(filled: pd.DataFrame, truth: pd.DataFrame) -> list[float]:
        squares = ((filled[numbers] - truth[numbers]) ** 2).where(lost).mean()
        wrong = (filled[labels] != truth[labels]).astype(float).where(lost)
        return [(squares**0.5 / truth[numbers].std()).mean(), wrong.mean().mean()]

    model, holed = (
        IPQNRBM(random_state=0),
        table.astype(dict.fromkeys(labels, "category")).mask(lost),
    )
    ours, seconds = timed(lambda: model.fit(holed).impute(holed))
    forests, their_seconds = timed(_by_forests, coded.mask(lost), labels)
    some = holed[:1000]
    draws = np.array([model.impute(some, draw=True)[numbers] for _ in range(39)])
    # The truth's rank among 39 draws is uniform if they are right. Ties count by their share.
    truth = table[numbers][:1000].to_numpy()
    below, ties = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    rank = below + np.random.default_rng(0).integers(ties + 1)
    covered = ((rank >= 2) & (rank <= 37))[some[numbers].isna().to_numpy()].mean()
    ours = ours.astype(table.dtypes)
    return [*errors(ours, table), *errors(forests, coded), covered, seconds, their_seconds]


def run(options: Options) -> None:
    names = options.chosen(data.TABLES, 2)
    IPQNRBM(n_iter=50).fit(data.table(options.data, names[0])[0][:1000])  # this loads the kernels
    results = np.array([options.stage(_row, name) for name in names])
    results = [*results, np.r_[results[:, :5].mean(axis=0), results[:, 5:].sum(axis=0)]]
    rows = [[n, *thousandths(r[:5]), *r[5:]] for n, r in zip([*names, "all"], results, strict=True)]
    header = [
        "Table",
        "Numbers",
        "Labels",
        "Forests' numbers",
        "Forests' labels",
        "90% intervals cover",
        "Seconds",
        "Forests' seconds",
    ]
    options.table("imputation", header, rows)
