"""Cut a model's states into regions, and weigh each one by annealing inside it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp as host_logsumexp
from scipy.special import softmax

from ..._arrays.functions import logsumexp
from ..._arrays.namespace import Array, namespace, to_numpy
from ..._arrays.random import Random
from ..._model.independent import Independent
from ..._model.rbm import RBM
from ..chains.sampler import Chains, Sampler, choose_sampler
from .annealing import Base, anneal, path
from .modes import far_modes

_MAX_CLUSTERS = 32
# A component is mixed with this share of the neutral distribution, so that it rules nothing out.
_BLUR = 0.004
N_CHAINS, N_SEARCHES = 128, 48
# Chains are shared out again if their shares alone would multiply the variance by this.
_LOPSIDED = 4


class Ascent(NamedTuple):
    """Chains that were annealed to the model, each inside its region."""

    ends: Chains
    log_weights: np.ndarray
    region: np.ndarray

    def log_means(self, n_regions: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the logarithm of each region's mean weight, and its variance."""
        region, log_weights = self.region, self.log_weights
        counts, total = np.bincount(region, minlength=n_regions), np.full(n_regions, -np.inf)
        np.logaddexp.at(total, region, log_weights)
        centres = np.bincount(region, log_weights, n_regions) / counts
        squares = np.bincount(region, (log_weights - centres[region]) ** 2, n_regions)
        # A region has few chains, so it borrows from the others. Weights are roughly log-normal.
        spread = (squares + 2 * squares.sum() / (counts - 1).sum()) / (counts + 1)
        return total - np.log(counts), spread * (1 + spread / 2) / counts


@dataclass(frozen=True, eq=False)
class Regions:
    """A mixture of independent units, whose components share out the model's states.

    There is a component for each cluster of some chains, and for each heavy mode that they miss.

    Attributes
    ----------
    chains : Chains
    components : Independent
        With a row for each region.
    prior : ndarray of shape (n_regions,)
    traffic : ndarray of shape (n_regions, n_regions)
        For each region, the share of another's chains that came from it in a few sweeps.
    lower_bound : float
        On log Z, from the heaviest mode found.
    """

    model: RBM
    sampler: Sampler
    chains: Chains
    components: Independent
    prior: np.ndarray
    traffic: np.ndarray
    lower_bound: float

    @classmethod
    def explore(
        cls, model: RBM, h: Array, random: Random, n_searches: int = N_SEARCHES
    ) -> "Regions":
        """Find the regions from chains that start at `h`, and from searches that start at noise."""
        place, chains = model.place, Chains.from_hidden(model, h, random)
        sampler = choose_sampler(model, chains, random)
        sweep = sampler.run(model, chains, 10, random)
        far, lower_bound = far_modes(model, sweep.chains.h, n_searches, random)
        # All chains may drain into one mode, so some count where they started.
        n_kept = h.shape[0] // 4
        places = [model.hidden_field(chains.v[:n_kept, :]), sweep.hidden_field[n_kept:, :]]
        means = model.visible_mean(model.hidden.mean(place.xp.concat(places)))
        members = _clusters(model.visible.features(means)) + 0.1 / h.shape[0]
        centres = place.xp.concat([place.array(members / members.sum(1)[:, None]) @ means, far])
        centres = (1 - _BLUR) * centres + _BLUR * model.visible.neutral(place)
        components = Independent.with_mean(model.visible, centres)
        # Chains that have moved on show how large each region is, better than those that drew it.
        chains = sampler.run(model, sweep.chains, 20, random).chains
        even = np.full(centres.shape[0], 1 / centres.shape[0])
        still = np.eye(centres.shape[0])
        draft = cls(model, sampler, chains, components, even, still, lower_bound)
        before, after = (np.round(draft.memberships(c.v), 2) for c in (sweep.chains, chains))
        traffic = before.T @ after + 0.01 * still
        prior = 0.6 * after.sum(axis=0) / after.sum() + 0.4 * even
        return replace(draft, prior=prior, traffic=traffic / (after.sum(axis=0) + 1))

    @cached_property
    def _log_prior(self) -> Array:
        return self.model.place.array(np.log(self.prior))

    def log_joint(self, v: Array) -> Array:
        """Return the mixture's log p(v, region), of shape (n_rows, n_regions)."""
        return self.components.log_p_of_each(v, self._log_prior)

    def _base(self, region: Array) -> Base:
        """Return the mixture as the base of annealing, for chains in these regions."""

        def locate(v: Array) -> tuple[Array, Array]:
            log_joint = self.log_joint(v)
            log_p = logsumexp(log_joint)
            own = namespace(v).take_along_axis(log_joint, region[:, None], axis=1)[:, 0]
            return log_p, own - log_p

        return Base(self.components.take(region), locate)

    def memberships(self, v: Array) -> np.ndarray:
        log_joint = self.log_joint(v)
        return np.exp(to_numpy(log_joint - logsumexp(log_joint)[:, None]), dtype=float)

    def ascend(self, n_chains: int, n_steps: int, random: Random) -> Ascent:
        """Anneal from the mixture to the model."""
        place = self.model.place
        region = random.systematic(place.array(self.prior), n_chains)
        base = self._base(region)
        starts = base.start.draw(random)
        ends, log_weights = anneal(self.model, base, starts, path(n_steps), self.sampler, random)
        # Rounding gives each region a whole number of chains, which is not quite its prior.
        region = to_numpy(region)
        exact = self.prior[region] * n_chains / np.bincount(region)[region]
        return Ascent(ends, log_weights + np.log(exact), region)

    def descend(self, v: Array, n_steps: int, random: Random) -> np.ndarray:
        """Anneal from states of the model to the mixture. Return the log-weights."""
        base = self._base(random.categorical(self.log_joint(v)))
        return anneal(self.model, base, v, path(n_steps)[::-1], self.sampler, random)[1]

    def log_masses(self, ascent: Ascent) -> tuple[np.ndarray, np.ndarray]:
        """Return the log mass of each region together with its `traffic`, and its variance."""
        log_means, variance = ascent.log_means(len(self.prior))
        terms = log_means + np.log(np.bincount(ascent.region)) + np.log(self.traffic + 1e-300)
        return host_logsumexp(terms, axis=1), softmax(terms, axis=1) ** 2 @ variance

    def corrections(self, shares: np.ndarray, ascent: Ascent) -> np.ndarray:
        """Return log(the model's share of each region / `shares`), as far as it is beyond doubt."""
        # Regions that exchange chains balance themselves, so only their common gap counts.
        log_masses, variance = self.log_masses(ascent)
        gap = log_masses - np.log(self.traffic @ shares)
        precision = shares / (variance + 0.01)
        gap -= precision @ gap / precision.sum()
        typical = max(0.0, shares @ (gap**2 - variance))
        trust = np.maximum(
            typical / (typical + variance + 1e-12), 1 - 9 * variance / (gap**2 + 1e-12)
        )
        return trust * gap - np.logaddexp.reduce(np.log(shares) + trust * gap)

    def following(self, ascent: Ascent, random: Random) -> "Regions | None":
        """If much of the mass has few of the chains, return a map that gives it more."""
        shares = self.prior * np.exp(self.corrections(self.prior, ascent))
        if (shares**2 / self.prior).sum() < _LOPSIDED:
            return None
        chains = self.balanced(ascent, len(self.chains), random)
        return replace(self, chains=chains, prior=0.6 * shares + 0.4 / len(shares))

    def balanced(self, ascent: Ascent, size: int, random: Random) -> Chains:
        """Return chains that visit each region as often as the model does, in order of region.

        They are this map's own chains, and annealed ones where those are lacking.
        """
        own = to_numpy(random.categorical(self.log_joint(self.chains.v)))
        counts = np.bincount(own, minlength=len(self.prior))
        shares = (counts + 0.01) / (counts + 0.01).sum()
        shares *= np.exp(self.corrections(shares, ascent))
        log_means = ascent.log_means(len(shares))[0]
        weights = np.exp(ascent.log_weights - log_means[ascent.region])
        weights *= (counts == 0)[ascent.region] / np.bincount(ascent.region)[ascent.region]
        region = np.r_[own, ascent.region]
        order = np.argsort(region, kind="stable")
        p = (np.r_[1 / counts[own], weights] * shares[region])[order]
        index = order[to_numpy(random.systematic(self.model.place.array(p), size))]
        return (self.chains + ascent.ends).take(self.model.place.move(index))


def _clusters(points: Array) -> np.ndarray:
    """Return a 0/1 matrix of shape (n_clusters, n_points). An isolated group gets a cluster."""
    gram = to_numpy(points @ points.T).astype(float)
    distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
    centres, nearest = [0], distances[0]
    while len(centres) < _MAX_CLUSTERS and nearest.max() > 1e-3:
        centres.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances[centres[-1]])
    labels = distances[centres].argmin(axis=0)
    for _ in range(3):  # k-means
        members = (labels == np.unique(labels)[:, None]) * 1.0
        means = members / members.sum(axis=1, keepdims=True)
        products = means @ gram
        labels = (np.vecdot(products, means)[:, None] - 2 * products).argmin(axis=0)
    return members
