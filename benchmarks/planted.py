"""Default fits to mixtures whose true likelihood is known, each drawn afresh from a seed.

Seeds below 4,000 were used to develop the defaults. The published run starts there.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import skipqn
from skipqn import IPQNRBM

from .harness import Options

KINDS = ["dense bits", "sparse bits", "categorical", "gaussian", "numeric", "mixed"]
FIRST_SEED, N_PROBLEMS, N_TEST = 4000, 100, 2000
# Long fits take about 100 times the work, so they are for the smallest so many problems in doubt.
TRAINERS, N_LONG = ["IPQNRBM", "HFRBM", "CDRBM"], 20
# The most cells in a training set, and the most weights in a model.
MAX_CELLS, MAX_WEIGHTS = 10**7, 130_000
WEIGHTS_PER_COLUMN = {"categorical": 4, "numeric": 8, "mixed": 5, "gaussian": 2}


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Block:
    """Columns of one kind. `parameters` has shape (n_clusters, n_columns, ...)."""

    kind: str
    parameters: np.ndarray

    @classmethod
    def draw(cls, kind: str, n_clusters: int, width: int, rng: np.random.Generator) -> "Block":
        shape, strength = (n_clusters, width), rng.uniform(0.3, 1)
        if kind == "dense bits":
            noise = 0.3 - 0.28 * strength
            return cls("bits", np.where(rng.random(shape) < 0.5, noise, 1 - noise))
        if kind == "sparse bits":
            return cls("bits", np.where(rng.random(shape) < 0.08, 0.7 * strength, 0.005))
        if kind == "categorical":
            return cls(kind, 0.98 * rng.dirichlet(np.full(4, 1.3 - strength), shape) + 0.005)
        return cls(kind, 3 * strength**2 * rng.normal(size=shape))

    def _distribution(self, cluster: np.ndarray | int):
        own = self.parameters[cluster]
        if self.kind == "bits":
            return stats.bernoulli(own)
        if self.kind == "counts":
            return stats.poisson(np.exp(1 + own / 3))
        return (
            stats.norm(own)
            if self.kind == "gaussian"
            else stats.lognorm(0.5, scale=np.exp(own / 2))
        )

    def rows(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.kind != "categorical":
            size = len(clusters), self.parameters.shape[1]
            return self._distribution(clusters).rvs(size, random_state=rng)
        edges = self.parameters.cumsum(axis=2).astype(np.float32)[clusters, :, :-1]
        return (rng.random((*edges.shape[:2], 1), np.float32) > edges).sum(axis=2)

    def log_p(self, X: np.ndarray, cluster: int) -> np.ndarray:
        if self.kind == "categorical":
            return np.log(self.parameters[cluster])[np.arange(X.shape[1]), X.astype(int)].sum(
                axis=1
            )
        law = self._distribution(cluster)
        return (
            (law.logpmf if self.kind in ("bits", "counts") else law.logpdf)(X).clip(-50).sum(axis=1)
        )


class Planted:
    """A mixture of independent columns, its training rows, and the size of the model to fit."""

    def __init__(self, seed: int) -> None:
        rng, self.kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        self.n_clusters = _log_uniform(rng, 2, 20)
        self.n_components = _log_uniform(rng, max(8, 1.5 * self.n_clusters), 256)
        widest = MAX_WEIGHTS / self.n_components / WEIGHTS_PER_COLUMN.get(self.kind, 1)
        width = _log_uniform(rng, 10, min(2000, widest))
        n_rows = _log_uniform(rng, 50, min(100_000, MAX_CELLS / width))
        self.missing = float(rng.choice([0, 0, 0.1, 0.3, 0.5]))
        self.shares = 0.9 * rng.dirichlet(np.full(self.n_clusters, 1.5)) + 0.1 / self.n_clusters
        kinds = {
            "numeric": ["skewed", "counts"],
            "mixed": ["dense bits", "categorical", "skewed", "counts"],
        }
        kinds = kinds.get(self.kind, [self.kind])
        self.blocks = [Block.draw(k, self.n_clusters, width // len(kinds), rng) for k in kinds]
        self.train, self.test = self._rows(n_rows, rng), self._rows(N_TEST, rng)
        self.train_shares = self.memberships(self.train[:20_000]).mean(axis=0)
        self.train[rng.random(self.train.shape, np.float32) < self.missing] = np.nan
        self.visible = self.kind if self.kind in ("categorical", "gaussian") else "auto"
        if self.kind == "mixed":
            self.visible = dict.fromkeys(range(width // 4, 2 * (width // 4)), "categorical")

    def _rows(self, size: int, rng: np.random.Generator) -> np.ndarray:
        clusters = rng.choice(self.n_clusters, size, p=self.shares)
        return np.hstack([block.rows(clusters, rng) for block in self.blocks]).astype(float)

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        parts = np.split(X, len(self.blocks), axis=1)
        each = [
            sum(b.log_p(x, k) for b, x in zip(self.blocks, parts, strict=True))
            for k in range(self.n_clusters)
        ]
        return np.transpose(each) + np.log(self.shares)

    def memberships(self, X: np.ndarray) -> np.ndarray:
        log_joint = self.log_joint(X)
        return np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))

    @property
    def truth(self) -> float:
        return float(logsumexp(self.log_joint(self.test), axis=1).mean())

    def share_error(self, model) -> float:
        shares = self.memberships(np.asarray(model.sample(5000, random_state=0), float)).mean(
            axis=0
        )
        return float(np.abs(shares - self.train_shares).max())

    def __str__(self) -> str:
        n_rows, width = self.train.shape
        return (
            f"{self.kind}, {n_rows} x {width}, {self.n_clusters} clusters, "
            f"{self.missing:.0%} missing, {self.n_components} units"
        )


def _longer(options: Options, seed: int, trainer: str, n_iter: int) -> float:
    problem, kind = Planted(seed), getattr(skipqn, trainer)
    model = kind(problem.n_components, visible=problem.visible, n_iter=n_iter, random_state=1)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(problem.train).score(problem.test)


def _result(options: Options, seed: int) -> list:
    problem = Planted(seed)
    with warnings.catch_warnings(action="ignore"):
        model = IPQNRBM(problem.n_components, visible=problem.visible, random_state=0)
        score, truth = model.fit(problem.train).score(problem.test), problem.truth
        work = (
            (model.components_.size + 20_000)
            * model.history_["n_steps"][-1] ** 2
            * (1 + (problem.missing > 0))
        )
        return [seed, str(problem), truth, score, problem.share_error(model), model.n_iter_, work]


def run(options: Options) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + (4 if options.quick else N_PROBLEMS))
    results = options.stages(_result, [(seed,) for seed in seeds])
    truth, score, share = np.array([row[2:5] for row in results]).T
    gap = (truth - score) / np.abs(truth)
    # No fit beats the truth, so only those that are over 2% behind it can be 2% behind a long one.
    doubtful = sorted((results[i] for i in np.flatnonzero(gap > 0.02)), key=lambda row: row[6])
    doubtful = doubtful[: 0 if options.quick else N_LONG]
    cases = [(row[0], trainer, 10 * row[5]) for row in doubtful for trainer in TRAINERS]
    best = np.reshape(options.stages(_longer, cases), (-1, len(TRAINERS))).max(
        axis=1, initial=-np.inf
    )
    behind = [(long - row[3]) / abs(long) for row, long in zip(doubtful, best, strict=True)]
    summary = {
        "Problems": len(results),
        "Median loss to the truth": f"{np.median(gap):.1%}",
        "Over 2% behind the truth": (gap > 0.02).sum(),
        "Of those, set against long fits": len(doubtful),
        "Over 2% behind the best long fit": sum(loss > 0.02 for loss in behind),
        "Largest loss to a long fit": f"{max(behind, default=0):.1%}",
        "Median error in a cluster's share": f"{np.median(share):.3f}",
        "A share is off by over 0.04": (share > 0.04).sum(),
    }
    options.table("planted", ["Measure", "Result"], summary.items())
    losses = {row[0]: f"{loss:.1%}" for row, loss in zip(doubtful, behind, strict=True)}
    rows = [[*row[:4], losses.get(row[0], ""), f"{row[4]:.3f}"] for row in results]
    options.table(
        "planted_all",
        ["Seed", "Problem", "Truth", "Score", "Loss to a long fit", "Share error"],
        rows,
    )
