"""Samples and densities where the structure is known: spins, genomes, proteins and measurements."""

import warnings

import numpy as np
from matplotlib import pyplot as plt
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.preprocessing import scale

from skipqn import IPQNRBM

from . import data, ising
from .harness import Options

AMINO_ACIDS, N_SAMPLES = "ACDEFGHIKLMNPQRSTVWY-", 10_000


def _pairs(X: np.ndarray, weights: np.ndarray | None = None, group: int = 1) -> np.ndarray:
    """Return the covariances of all pairs of columns that are in different groups."""
    site = np.arange(X.shape[1]) // group
    return np.cov(X.T.astype(float), aweights=weights)[site[:, None] < site]


def spins(options: Options) -> list[list]:
    X = ising.rows(10_000)
    samples = IPQNRBM(random_state=0).fit(X).sample(N_SAMPLES)
    labels = "Ising: susceptibility", "Ising: specific heat"
    return list(zip(labels, ising.observables(samples), ising.observables(X), strict=True))


def genomes(options: Options) -> list[list]:
    train, _, test = data.load(options.data, "genomes")
    model = IPQNRBM(random_state=0).fit(train)
    samples, plane = model.sample(N_SAMPLES), PCA(2, random_state=0).fit(train)
    clusters = KMeans(3, n_init=5, random_state=0).fit(plane.transform(train))

    def between(X: np.ndarray) -> float:
        distances = np.sort(clusters.transform(plane.transform(X)), axis=1)
        return 100 * np.mean(distances[:, 0] > 0.7 * distances[:, 1])

    def cluster_share(X: np.ndarray) -> float:
        return np.mean(clusters.predict(plane.transform(X)) == 0)

    inside = clusters.labels_ == 0
    markers = np.argsort(train[~inside].mean(axis=0) - train[inside].mean(axis=0))[:3]
    given = model.sample(2000, given=dict.fromkeys(markers.tolist(), 1))
    kept = samples[samples[:, markers].all(axis=1)]
    return [
        [
            "Genomes: slope of pair correlations on the held-out rows'",
            *(np.polyfit(_pairs(test), _pairs(X), 1)[0] for X in (samples, train)),
        ],
        ["Genomes: rows between the clusters, %", between(samples), between(train)],
        [
            "Genomes: draws given three SNPs in their cluster, against rejection sampling",
            cluster_share(given),
            cluster_share(kept),
        ],
    ]


def _proteins(options: Options, **settings) -> tuple[IPQNRBM, dict]:
    arrays = data.arrays(options.data, "ww")
    model = IPQNRBM(visible="categorical", random_state=0, **settings)
    return model.fit(arrays["X_train"], sample_weight=arrays["w_train"]), arrays


def proteins(options: Options) -> list[list]:
    model, arrays = _proteins(options)

    def pairs(X: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return _pairs(np.eye(21)[X.astype(int)].reshape(len(X), -1), weights, 21)

    truth = pairs(arrays["X_train"], arrays["w_train"])
    both = pairs(model.sample(2 * N_SAMPLES)), pairs(arrays["X_test"], arrays["w_test"])
    return [
        [
            "WW: correlation of pair correlations with the training rows', against held-out rows",
            *(np.corrcoef(truth, x)[0, 1] for x in both),
        ]
    ]


def motifs(options: Options) -> list[list]:
    (relu, arrays), (binary, _) = (
        _proteins(options, n_components=50, hidden=h) for h in ("relu", "binary")
    )
    sizes = [len(labels) for labels in relu.categories_]
    sites = np.split(relu.components_, np.cumsum(sizes)[:-1], axis=1)
    figure, axes = plt.subplots(4, figsize=(9, 6), sharex=True, layout="constrained")
    for ax, unit in zip(axes, np.argsort(-(relu.components_**2).sum(axis=1)), strict=False):
        for site, (weights, labels) in enumerate(zip(sites, relu.categories_, strict=True), 1):
            own = weights[unit, : len(labels)] - np.median(weights[unit])
            ax.plot([site] * len(own), own, alpha=0)
            for weight, label in zip(own, labels, strict=True):
                shade = min(1, (weight / np.abs(relu.components_[unit]).max()) ** 2 * 2)
                ax.text(
                    site, weight, AMINO_ACIDS[int(label)], alpha=shade, ha="center", va="center"
                )
        ax.set_ylabel(f"unit {unit}")
    axes[-1].set_xlabel("site")
    options.figure("motifs", figure)
    scores = [m.score(arrays["X_test"], sample_weight=arrays["w_test"]) for m in (relu, binary)]
    return [["WW: test score of 50 ReLU units, against 50 binary ones", *scores]]


def _density(load) -> list[list]:
    X, folds = scale(load().data), KFold(3, shuffle=True, random_state=0)
    grid = {
        "n_components": [1, 2, 3, 5],
        "covariance_type": ["full", "diag"],
        "reg_covar": [1e-3, 1e-2, 0.1],
    }
    models = (
        IPQNRBM(32, hidden="gaussian", random_state=0),
        GridSearchCV(GaussianMixture(random_state=0), grid, cv=folds),
    )
    label = f"{load.__name__[5:]}: held-out density, against a tuned GaussianMixture"
    return [[label, *(cross_val_score(model, X, cv=folds).mean() for model in models)]]


def wine(options: Options) -> list[list]:
    return _density(load_wine)


def breast_cancer(options: Options) -> list[list]:
    return _density(load_breast_cancer)


PARTS = {part.__name__: part for part in (wine, genomes, spins, proteins, motifs, breast_cancer)}


def _rows(options: Options, name: str) -> list[list]:
    with warnings.catch_warnings(action="ignore"):
        return [[label, *(f"{x:.3f}" for x in pair)] for label, *pair in PARTS[name](options)]


def run(options: Options) -> None:
    parts = options.stages(_rows, [(name,) for name in options.chosen(PARTS, 2)])
    options.table(
        "science",
        ["Measure", "IPQNRBM", "Training rows, or as named"],
        [row for part in parts for row in part],
    )
