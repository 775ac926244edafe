"""Training and imputation with 30% of the cells missing at random."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from skipqn import IPQNRBM

from . import data
from .harness import Options, timed

N_TEST = 1000
# IterativeImputer fits one regression for each column in each round, which on MNIST takes hours.
CASES = {"ocr_letters": (100, True), "mnist10k": (256, False)}


def run(options: Options) -> None:
    fits, imputations, rng = [], [], np.random.default_rng(0)
    for name in options.chosen(CASES):
        (n_hidden, iterates), split = CASES[name], data.load(options.data, name)
        complete = split.train, split.valid[:200], split.test[:N_TEST]
        train, valid, test = (
            np.where(rng.random(X.shape) < 0.3, np.nan, X).astype(np.float32) for X in complete
        )
        (full, full_time), (model, seconds) = (
            timed(IPQNRBM(n_hidden, random_state=0).fit, X) for X in (split.train, train)
        )
        scores = full.score(split.test), model.score(split.test)
        fits.append(
            [
                name,
                *scores,
                f"{scores[1] / scores[0] - 1:.1%}",
                full_time,
                seconds,
                seconds / full_time,
            ]
        )

        def wrong(filled: np.ndarray, holed: np.ndarray, truth: np.ndarray) -> float:
            return 100 * float(((filled > 0.5) != truth)[np.isnan(holed)].mean())

        neighbours = [KNNImputer(n_neighbors=k).fit(train) for k in (5, 11, 21)]
        knn = min(
            neighbours, key=lambda imputer: wrong(imputer.transform(valid), valid, complete[1])
        )
        rivals = {
            "IPQNRBM": model.impute,
            f"KNNImputer, {knn.n_neighbors} neighbours": knn.transform,
        }
        if iterates:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                rivals["IterativeImputer, 3 rounds"] = (
                    IterativeImputer(max_iter=3).fit(train).transform
                )
        for label, impute in rivals.items():
            filled, seconds = timed(impute, test)
            imputations.append([name, label, wrong(filled, test, complete[2]), seconds])
    options.table(
        "missing",
        [
            "Data",
            "Complete rows",
            "30% missing",
            "Loss",
            "Seconds, complete",
            "Seconds, missing",
            "Ratio",
        ],
        fits,
    )
    options.table(
        "imputation",
        ["Data", "Imputer", "Wrong cells, %", f"Seconds for {N_TEST:,} rows"],
        imputations,
    )
