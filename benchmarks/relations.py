"""Regression after multiple imputation, and samples, with and without tight relations."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from skipqn import IPQNRBM
from skipqn.metrics import compare_samples

from . import frames
from .harness import Options, thousandths

_ROWS, _TABLES, _SAMPLED_ROWS = 500, 5, 3000
_FILES = {
    "diamonds": "diamonds",
    "concrete": "wide/concrete",
    "credit": "tables/credit",
    "magic": "tables/magic",
    "adult": "tables/adult",
    "fastfood": "wide/fastfood",
    "segment": "wide/segment",
}
_CLARITIES = pd.Index(["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"])
# The response, the three predictors that are reported, and perhaps more.
_REGRESSIONS: dict[str, Callable[[pd.DataFrame], dict]] = {
    "diamonds": lambda t: {
        "log price": np.log(t["price"]),
        "log carat": np.log(t["carat"]),
        "clarity": _CLARITIES.get_indexer(t["clarity"]),
        "colour": pd.factorize(t["color"], sort=True)[0],
        "depth": t["depth"],
    },
    "concrete": lambda t: {
        "strength": t["compressive_strength"],
        "cement": t["cement"],
        "water": t["water"],
        "log age": np.log(t["age"]),
        "slag": t["blast_furnace_slag"],
    },
    "credit": lambda t: {
        "log amount": np.log(t["Amount"]),
        "log price": np.log(t["Price"]),
        "time": t["Time"],
    },
    "magic": lambda t: {
        "size": t["x3"],
        "log length": np.log(t["x1"]),
        "concentration": t["x4"],
        "width": t["x2"],
    },
}


def _table(options: Options, name: str) -> pd.DataFrame:
    table = pd.read_csv(options.data / f"{_FILES[name]}.csv.gz")
    return table.drop(columns="split", errors="ignore").dropna()


def _least_squares(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes of the first column on the others, and their sandwich variances."""
    design = np.c_[X[:, 1:], np.ones(len(X))]
    hat = np.linalg.pinv(design)
    slopes = hat @ X[:, 0]
    return slopes[:-1][:3], (hat**2 @ (X[:, 0] - design @ slopes) ** 2)[:-1][:3]


def _pooled(tables: list[np.ndarray]) -> list[np.ndarray]:
    """Return the estimates by Rubin's rules, and the half-widths of their 95% intervals."""
    slopes, variances = np.transpose(list(map(_least_squares, tables)), (1, 0, 2))
    between = (1 + 1 / len(tables)) * slopes.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    freedom = (len(tables) - 1) * (total / between) ** 2
    return [slopes.mean(axis=0), stats.t.ppf(0.975, freedom) * total**0.5]


def _repeat(options: Options, name: str, seed: int) -> list:
    """Hide the first predictor more often where the response is high, and the second by chance."""
    population = _population(options, name).to_numpy(float)
    rng = np.random.default_rng(seed)
    X = population[rng.choice(len(population), _ROWS)]
    X[rng.logistic(size=_ROWS) < stats.zscore(X[:, 0]) - 1, 1] = np.nan
    X[rng.random(_ROWS) < 0.2, 2] = np.nan
    ours, theirs = [], []
    for state in range(seed * _TABLES, (seed + 1) * _TABLES):
        weights = np.bincount(rng.integers(_ROWS, size=_ROWS), minlength=_ROWS)
        rbm = IPQNRBM(random_state=state).fit(X, sample_weight=weights)
        ours.append(rbm.impute(X, draw=True))
        theirs.append(IterativeImputer(sample_posterior=True, random_state=state).fit_transform(X))
    return np.array([_pooled(ours), _pooled(theirs)]).tolist()


def _population(options: Options, name: str) -> pd.DataFrame:
    return pd.DataFrame(_REGRESSIONS[name](_table(options, name)))


def _coefficients(options: Options, name: str, n_repeats: int) -> list[list]:
    population = _population(options, name)
    truth = _least_squares(population.to_numpy(float))[0]
    results = np.array(options.stages(_repeat, [(name, seed) for seed in range(n_repeats)]))
    errors = results[:, :, 0] - truth
    bias = 100 * errors.mean(axis=0) / truth
    noise = 100 * errors[:, 0].std(axis=0) / np.abs(truth) / n_repeats**0.5
    covered = (np.abs(errors) < results[:, :, 1]).mean(axis=0)
    return [
        [name, predictor, f"{bias[0, i]:.1f} ± {noise[i]:.1f}", f"{bias[1, i]:.1f}", *covered[:, i]]
        for i, predictor in enumerate(population.columns[1 : 1 + len(truth)])
    ]


def _samples(options: Options, name: str) -> list:
    table = _table(options, name).sample(frac=1, random_state=0)
    size = min(_SAMPLED_ROWS, len(table) // 2)
    train, test = table[:size], table[size : 2 * size]
    figures = []
    for relations in "auto", None:
        rbm = IPQNRBM(relations=relations, random_state=0).set_output(transform="pandas")
        fake = rbm.fit(train).sample(size)
        figures.append([compare_samples(train, fake).broken_share, frames.detection(test, fake)])
    real = compare_samples(train, test)
    broken, detection = np.transpose(figures)
    return [len(real.relations), *thousandths([*broken, real.broken_share, *detection])]


def run(options: Options) -> None:
    warnings.simplefilter("ignore")
    n_repeats = 2 if options.quick else options.seeds if options.seeds > 1 else 100
    rows = [
        r for name in options.chosen(_REGRESSIONS) for r in _coefficients(options, name, n_repeats)
    ]
    header = [
        "Table",
        "Predictor",
        "Bias, %",
        "IterativeImputer's",
        "Coverage",
        "IterativeImputer's",
    ]
    options.table("multiple_imputation", header, rows)
    names = options.chosen(name for name in _FILES if name not in ("concrete", "credit", "magic"))
    results = options.stages(_samples, [(name,) for name in names])
    header = [
        "Table",
        "Tight relations",
        "Broken",
        "Without",
        "Real rows",
        "Detection AUC",
        "Without",
    ]
    options.table("relations", header, [[n, *r] for n, r in zip(names, results, strict=True)])
