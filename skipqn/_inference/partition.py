"""log Z: exact where a layer is small, else annealed in both directions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._model.rbm import RBM
from .annealing import Base, anneal, bridge, log_mean
from .enumeration import Enumeration
from .modes import climb, search_starts
from .sampler import Chains, cycle

N_CHAINS = 48
_MAX_MODES, _NEGLIGIBLE, _BLUR = 4, 15.0, 0.004


class _Round(NamedTuple):
    """It runs if the last round's error is below `entry`, and is the last if its own is small."""

    n_steps: int
    entry: float = math.inf
    tolerance: float = math.inf


# The error falls only as the square root of the steps, so the second round is often hopeless.
_ROUNDS = (
    _Round(300, tolerance=0.05),
    _Round(1000, entry=0.14, tolerance=0.07),
    _Round(4000, tolerance=0.25),
    _Round(10_000),
)


@dataclass(frozen=True)
class LogPartition:
    """The logarithm of the normalising constant Z. It unpacks as (value, standard_error, method).

    Attributes
    ----------
    value : float
        If annealed, both directions' joint estimate where they agree within their errors, and the
        larger of the two where they do not.
    standard_error : float
        Zero if exact. Where the directions disagree, at least half the gap between them.
    method : {"exact", "ais"}
    forward, reverse : float
        The estimates from annealing towards the model and away from it.
    """

    value: float
    standard_error: float
    method: str
    forward: float
    reverse: float

    def __iter__(self) -> Iterator[float | str]:
        return iter((self.value, self.standard_error, self.method))

    def __float__(self) -> float:
        return self.value


def exact_log_z(model: RBM) -> LogPartition:
    value = float(logsumexp(Enumeration(model.at(model.place.double)).log_table()))
    return LogPartition(value, 0.0, "exact", value, value)


def annealed_log_z(
    model: RBM, starts: Array, seed: int, n_steps: int | None = None
) -> LogPartition:
    """Estimate log Z, for longer while the two directions disagree.

    Parameters
    ----------
    starts : array of shape (n_rows, n_hidden)
        Hidden states typical of the model. Reverse runs start there.
    n_steps : int, optional
        Run once, with this many temperatures.
    """
    model = model.at(model.place.single)
    random, xp = Random(model.place, seed), model.place.xp
    chains = Chains.from_hidden(model, cycle(model.place.array(starts), 256), random)
    chains, states = chains.advance(model, 20, random)
    base = Base.matching(model, model.visible_mean(chains.h), states.h, _BLUR)
    # Hidden units that start at even odds keep the chains mobile for longer.
    base, chains = Base(base.visible, 0 * base.hidden), chains.resized(N_CHAINS)
    modes = climb(model, xp.concat([search_starts(model, 64, random), chains.h]), 30)

    error, base_log_z = 0.0, base.log_z(model)
    for steps, entry, tolerance in [_Round(n_steps)] if n_steps else _ROUNDS:
        if error > entry:
            continue
        chains, _ = chains.advance(model, steps // 10 + 1, random)
        fresh = base.draw(model, N_CHAINS, random)
        both = Chains(xp.concat([fresh.v, chains.v]), xp.concat([fresh.h, chains.h]))
        betas = 1 - np.linspace(1, 0, steps + 1) ** 2  # closer where chains mix slowly
        path = np.repeat(np.stack([betas, betas[::-1]], axis=1), N_CHAINS, axis=1)
        ends, log_weights = anneal(model, base, both, path, random)
        up, down = log_weights[:N_CHAINS] + base_log_z, log_weights[N_CHAINS:] - base_log_z
        (forward, forward_error), (inverse, reverse_error) = log_mean(up), log_mean(down)
        reverse, (joint, error) = -inverse, bridge(up, down)
        gap = abs(forward - reverse)
        agree = gap < 3 * math.hypot(forward_error, reverse_error) and error < 0.5
        if agree and error < tolerance:
            break

    run = _Run(base, ends.resized(N_CHAINS), up)
    if missed := _missed_modes(model, run, modes):
        runs = [run, *(_Run.forward(model, mode, path[:, :N_CHAINS], random) for mode in missed)]
        parts, unseen = _split_among(model, runs, chains)
        forward, forward_error = log_mean(np.logaddexp.reduce(parts))
        reverse = float(np.logaddexp.reduce([reverse, *(log_mean(parts[i])[0] for i in unseen)]))
    bound = float(xp.max(modes[2]))
    if agree and not missed and joint > bound:
        return LogPartition(joint, error, "ais", forward, reverse)
    forward = max(forward, bound)
    error = max(forward_error if forward > reverse else reverse_error, abs(forward - reverse) / 2)
    return LogPartition(max(forward, reverse), error, "ais", forward, reverse)


class _Run(NamedTuple):
    """Chains annealed from a base to the model. The mean of their weights estimates Z."""

    base: Base
    ends: Chains
    log_weights: np.ndarray

    @classmethod
    def forward(cls, model: RBM, base: Base, path: np.ndarray, random: Random) -> "_Run":
        ends, log_weights = anneal(model, base, base.draw(model, N_CHAINS, random), path, random)
        return cls(base, ends, base.log_z(model) + log_weights)


def _split_among(model: RBM, runs: list[_Run], chains: Chains) -> tuple[list[np.ndarray], set[int]]:
    """Give each state to its nearest base, so that none is counted twice.

    Returns each run's log-weights for its own part, and the later parts that `chains` all miss.
    """
    bases = [run.base for run in runs]
    parts = [
        np.where(_nearest(model, bases, run.ends) == i, run.log_weights, -np.inf)
        for i, run in enumerate(runs)
    ]
    return parts, set(range(1, len(runs))) - set(_nearest(model, bases, chains).tolist())


def _nearest(model: RBM, bases: list[Base], chains: Chains) -> np.ndarray:
    return np.argmax([base.log_prob(model, chains) for base in bases], axis=0)


def _missed_modes(model: RBM, run: _Run, modes: tuple[Array, Array, Array]) -> list[Base]:
    """Return the modes that are provably heavier than forward annealing found them to be."""
    base, ends, log_weights = run
    v, h, bounds = modes[0], modes[1], to_numpy(modes[2])
    floor = max(log_mean(log_weights)[0], bounds.max()) - _NEGLIGIBLE
    missed: list[Base] = []
    last = math.inf
    for i in np.argsort(-bounds).tolist():
        if bounds[i] < floor or len(missed) == _MAX_MODES:
            break
        is_new, last = last - bounds[i] > 1e-2, bounds[i]
        if is_new:
            mode = Base.matching(model, v[i : i + 1, :], h[i : i + 1, :], _BLUR)
            inside = _nearest(model, [base, mode], ends) == 1
            if log_mean(np.where(inside, log_weights, -np.inf))[0] < bounds[i] - 1:
                missed.append(mode)
    return missed
