"""Categorical and Gaussian units, beside the usual models for such data."""

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from skipqn import IPQNRBM
from skipqn.datasets import binary_states

from . import data
from .harness import Options

MODELS = {
    "IPQNRBM": (IPQNRBM(visible="gaussian", random_state=0), {"n_components": [12, 64, 256]}),
    "GaussianMixture": (
        GaussianMixture(random_state=0),
        {
            "n_components": [1, 2, 3, 5],
            "covariance_type": ["full", "diag"],
            "reg_covar": [1e-3, 1e-2, 0.1],
        },
    ),
    "FactorAnalysis": (FactorAnalysis(random_state=0), {"n_components": [2, 4, 8, 12, 20]}),
    "PCA": (PCA(), {"n_components": [2, 4, 8, 12, 20]}),
}


def _dna(options: Options) -> list[list]:
    train, valid, test = (X.reshape(-1, 60, 3) @ [1, 2, 3] for X in data.load(options.data, "dna"))
    settings = [
        {},
        *({"n_components": n, "alpha": a} for n in (12, 100) for a in (6.0, 10.0, 14.0)),
    ]
    models = [IPQNRBM(visible="categorical", random_state=0, **s).fit(train) for s in settings]
    best = max(models, key=lambda model: model.score(valid))
    return [
        [
            f"dna, 60 categorical columns, {label}",
            f"{m.n_components} units, α = {m.alpha_:.1f}",
            m.score(test),
        ]
        for label, m in (("defaults", models[0]), ("chosen on validation rows", best))
    ]


def _planted() -> list[list]:
    """Six hidden units with nearly orthogonal weights, so that all 64 states carry weight."""
    rng, H = np.random.default_rng(1), binary_states(6) - 0.5
    deviation = rng.uniform(0.5, 2, 30)
    centres = H @ (
        4 * np.linalg.qr(rng.normal(size=(30, 6)))[0].T + 0.05 * rng.normal(size=(6, 30))
    )
    log_prior = 0.5 * (centres**2).sum(axis=1)
    log_prior -= logsumexp(log_prior)
    Z = centres[rng.choice(64, 15_000, p=np.exp(log_prior))] + rng.normal(size=(15_000, 30))
    log_p = logsumexp(log_prior - 0.5 * ((Z[10_000:, None] - centres) ** 2).sum(axis=2), axis=1)
    truth = float(log_p.mean() - np.log(deviation * np.sqrt(2 * np.pi)).sum())
    model = IPQNRBM(8, visible="gaussian", random_state=0).fit(Z[:10_000] * deviation)
    return [
        ["planted Gaussian RBM", "the truth", truth],
        ["", "8 units, defaults", model.score(Z[10_000:] * deviation)],
    ]


def _table(load, name: str) -> list:
    X, y = load(return_X_y=True)
    results, (model, grid) = [], MODELS[name]
    if name in ("PCA", "FactorAnalysis"):
        grid = {"n_components": [n for n in grid["n_components"] if n < X.shape[1]]}
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        Z = StandardScaler().fit(X[train]).transform(X)
        best = (
            GridSearchCV(model, grid, cv=KFold(3, shuffle=True, random_state=0))
            .fit(Z[train])
            .best_estimator_
        )
        H = best.predict_proba(Z) if name == "GaussianMixture" else best.transform(Z)
        classifier = LogisticRegressionCV(
            Cs=[0.1, 1, 10, 100],
            l1_ratios=[0],
            scoring="accuracy",
            max_iter=1000,
            use_legacy_attributes=False,
        )
        results.append(
            (best.score(Z[test]), classifier.fit(H[train], y[train]).score(H[test], y[test]))
        )
    likelihood, accuracy = np.mean(results, axis=0).tolist()
    return [load.__name__[5:], name, likelihood, f"{accuracy:.3f}"]


def run(options: Options) -> None:
    options.table("units", ["Data", "Model", "Test log-likelihood"], _dna(options) + _planted())
    rows = options.map(
        _table, [(load, name) for load in (load_breast_cancer, load_wine) for name in MODELS]
    )
    options.table(
        "gaussian", ["Data, standardised", "Model", "Held-out log-likelihood", "Accuracy"], rows
    )
