"""Default fits to mixtures whose true likelihood is known, each drawn afresh from a seed.

Seeds below 1,000 were used to develop the defaults. The published run starts at 1,000.
"""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from skipqn import CDRBM, HFRBM, IPQNRBM

from .harness import Options, timed

KINDS = ["dense bits", "sparse bits", "categorical", "gaussian", "numeric", "mixed"]
FIRST_SEED, N_PROBLEMS, N_TEST = 1000, 100, 2000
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


def _longer(problem: Planted, kind: type, n_iter: int) -> float:
    model = kind(problem.n_components, visible=problem.visible, n_iter=n_iter, random_state=1)
    return model.fit(problem.train).score(problem.test)


def _result(seed: int) -> list:
    problem = Planted(seed)
    with warnings.catch_warnings(action="ignore"):
        model = IPQNRBM(problem.n_components, visible=problem.visible, random_state=0)
        seconds, score = timed(model.fit, problem.train)[1], model.score(problem.test)
        best = max(_longer(problem, kind, 10 * model.n_iter_) for kind in (IPQNRBM, HFRBM, CDRBM))
        figures = problem.truth, score, best, (best - score) / abs(best), problem.share_error(model)
    return [seed, str(problem), *figures, seconds]


def _remembered(options: Options, seed: int) -> list:
    return options.remembered(f"planted-{seed}", partial(_result, seed))


def run(options: Options) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + (6 if options.quick else N_PROBLEMS))
    rows = options.map(_remembered, [(options, seed) for seed in seeds])
    behind, share = np.array([row[5:7] for row in rows]).T
    summary = [
        len(rows),
        f"{np.median(behind):.1%}",
        (behind > 0.02).sum(),
        f"{np.median(share):.3f}",
        (share > 0.04).sum(),
    ]
    header = [
        "Problems",
        "Median loss",
        "Over 2% behind",
        "Median share error",
        "Share off by over 0.04",
    ]
    options.table("planted", header, [summary])
    header = ["Seed", "Problem", "Truth", "Default", "Best of the long fits", "Loss", "Share error"]
    misses = [
        [*row[:5], f"{row[5]:.1%}", f"{row[6]:.3f}"]
        for row in rows
        if row[5] > 0.02 or row[6] > 0.04
    ]
    options.table("planted_misses", header, misses)
