"""Every estimator at its defaults on every data set, and the default prior against others."""

from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM

from . import data, evaluator
from .evaluator import Weights
from .harness import Options

FACTORS = [1 / 4, 4]


def _row(options: Options, name: str) -> list:
    split = data.load(options.data, name)

    def scores(model: IPQNRBM) -> list[float]:
        weights = Weights.of(model.fit(split.train))
        log_z = evaluator.log_z(weights, split.train, 1500).value
        return [evaluator.unnormalised(weights, X) - log_z for X in (split.valid, split.test)]

    default = IPQNRBM(random_state=0)
    by_alpha = {1.0: scores(default)}
    by_alpha |= {f: scores(IPQNRBM(alpha=f * default.alpha_, random_state=0)) for f in FACTORS}
    best = max(by_alpha, key=lambda factor: by_alpha[factor][0])
    others = [scores(kind(random_state=0))[1] for kind in (HFRBM, IPRBM, CDRBM)]
    ours, tuned = by_alpha[1.0][1], by_alpha[best][1]
    baseline = data.independent_columns(split.train, split.test)
    return [
        name,
        baseline,
        ours,
        *others,
        default.alpha_,
        best * default.alpha_,
        tuned,
        f"{ours / tuned - 1:.1%}",
    ]


def _remembered_row(options: Options, name: str) -> list:
    return options.remembered(f"defaults-{name}", partial(_row, options, name))


def run(options: Options) -> None:
    names = options.chosen(["mnist10k", *data.OTHERS, *data.TWENTY])
    header = [
        "Data",
        "Independent",
        "IPQNRBM",
        "HFRBM",
        "IPRBM",
        "CDRBM",
        "Default α",
        "Best α",
        "Score there",
        "Loss",
    ]
    options.table(
        "defaults", header, options.map(_remembered_row, [(options, name) for name in names])
    )

    pipeline = make_pipeline(
        MinMaxScaler(), IPQNRBM(random_state=0), LogisticRegression(max_iter=1000)
    )
    rows = [
        [load.__name__[5:], f"{np.mean(cross_val_score(pipeline, *load(return_X_y=True))):.3f}"]
        for load in (load_iris, load_wine, load_breast_cancer)
    ]
    options.table("small_tables", ["Data", "Accuracy"], rows)
