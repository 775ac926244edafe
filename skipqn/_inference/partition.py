"""log Z: exact where a layer is small, else annealed in both directions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._model.rbm import RBM
from .annealing import Base, anneal, bridge, log_mean
from .chains import Chains, cycle
from .enumeration import Enumeration
from .modes import climb, search_starts

N_CHAINS = 48
# Each round's temperatures, and the standard error below which it may be the last.
_ROUNDS = (300, 0.05), (1000, 0.07), (2500, 0.25), (10_000, math.inf)
_MAX_MODES, _NEGLIGIBLE, _BLUR = 4, 15.0, 0.004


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

    error = 0.0
    for steps, tolerance in [(n_steps, math.inf)] if n_steps else _ROUNDS:
        if tolerance < 0.1 and error > 2 * tolerance:
            continue  # the error falls only as the square root of the steps
        chains, _ = chains.advance(model, steps // 10 + 1, random)
        fresh = base.draw(model, N_CHAINS, random)
        both = Chains(xp.concat([fresh.v, chains.v]), xp.concat([fresh.h, chains.h]))
        betas = 1 - np.linspace(1, 0, steps + 1) ** 2  # closer where chains mix slowly
        path = np.repeat(np.stack([betas, betas[::-1]], axis=1), N_CHAINS, axis=1)
        ends, log_weights = anneal(model, base, both, path, random)
        run = ends.resized(N_CHAINS), base.log_z(model) + log_weights[:N_CHAINS]
        down, reverse_error = log_mean(log_weights[N_CHAINS:])
        reverse, (forward, forward_error) = base.log_z(model) - down, log_mean(run[1])
        ratio, error = bridge(log_weights[:N_CHAINS], log_weights[N_CHAINS:])
        agree = (
            abs(forward - reverse) < 3 * math.hypot(forward_error, reverse_error) and error < 0.5
        )
        if agree and error < tolerance:
            break

    if missed := _missed_modes(model, base, modes, *run):
        # Split the states among the bases, and let each base's run weigh its own part.
        bases, runs = [base, *missed], [run]
        for mode in missed:
            end, log_w = anneal(
                model, mode, mode.draw(model, N_CHAINS, random), path[:, :N_CHAINS], random
            )
            runs.append((end, mode.log_z(model) + log_w))
        parts = [
            np.where(_nearest(model, bases, end) == i, log_w, -np.inf)
            for i, (end, log_w) in enumerate(runs)
        ]
        forward, forward_error = log_mean(np.logaddexp.reduce(parts))
        seen = set(_nearest(model, bases, chains).tolist()) | {0}
        unseen = [log_mean(part)[0] for i, part in enumerate(parts) if i not in seen]
        reverse = float(np.logaddexp.reduce([reverse, *unseen]))
    bound, joint = float(xp.max(modes[2])), base.log_z(model) + ratio
    if agree and not missed and joint > bound:
        return LogPartition(joint, error, "ais", forward, reverse)
    forward = max(forward, bound)
    error = max(forward_error if forward > reverse else reverse_error, abs(forward - reverse) / 2)
    return LogPartition(max(forward, reverse), error, "ais", forward, reverse)


def _nearest(model: RBM, bases: list[Base], chains: Chains) -> np.ndarray:
    return np.argmax([base.log_prob(model, chains) for base in bases], axis=0)


def _missed_modes(
    model: RBM, base: Base, modes: tuple[Array, Array, Array], ends: Chains, log_weights: np.ndarray
) -> list[Base]:
    """Return the modes that are provably heavier than forward annealing found them to be."""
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
