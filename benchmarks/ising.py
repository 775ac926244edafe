"""Rows from the Ising model on a periodic square lattice, at its critical temperature."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

SIDE, BETA = 16, np.log(1 + np.sqrt(2)) / 2


def rows(n_rows: int, seed: int = 0) -> np.ndarray:
    """Draw by the cluster algorithm of Swendsen and Wang, in 500 lattices at once."""
    rng, parts = np.random.default_rng(seed), []
    site = np.arange(500 * SIDE**2).reshape(500, SIDE, SIDE)
    first, second = (
        np.tile(site.ravel(), 2),
        np.r_[np.roll(site, 1, 1).ravel(), np.roll(site, 1, 2).ravel()],
    )
    spins = np.ones(site.size, bool)
    for step in range(1, 40 + 10 * (n_rows // 500) + 1):
        bond = (spins[first] == spins[second]) & (rng.random(len(first)) > np.exp(-2 * BETA))
        graph = sparse.coo_array((bond[bond], (first[bond], second[bond])), (site.size, site.size))
        n_clusters, cluster = connected_components(graph, directed=False)
        spins = (rng.random(n_clusters) < 0.5)[cluster]
        if step > 40 and step % 10 == 0:
            parts.append(spins.reshape(500, -1))
    return np.concatenate(parts)


def observables(X: np.ndarray) -> tuple[float, float]:
    """Return the susceptibility and the specific heat, for each site."""
    s = 2.0 * np.reshape(X, (-1, SIDE, SIDE)) - 1
    energy = -(s * (np.roll(s, 1, 1) + np.roll(s, 1, 2))).sum(axis=(1, 2))
    magnetisation = np.abs(s.sum(axis=(1, 2)))
    return float(BETA * magnetisation.var() / SIDE**2), float(BETA**2 * energy.var() / SIDE**2)
