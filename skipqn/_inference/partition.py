"""log Z: exact where a layer is small, else annealed in both directions."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._model.rbm import RBM
from .annealing import Base, anneal, log_mean
from .chains import Chains, cycle
from .enumeration import Enumeration
from .modes import climb, search_starts

N_CHAINS = 48
FIRST_STEPS, GROWTH, MAX_ROUNDS = 2000, 3, 3
TOLERANCE = 0.3
_MAX_MODES, _NEGLIGIBLE = 4, 15.0


class LogPartition(NamedTuple):
    """The logarithm of the normalising constant Z.

    Attributes
    ----------
    value : float
        The exact log Z, or the larger of `forward` and `reverse`.
    standard_error : float
        Zero if exact. Else the Monte Carlo error, and at least half the gap between directions.
    method : {"exact", "ais"}
    forward, reverse : float
        The estimates from annealing towards the model and away from it.
    """

    value: float
    standard_error: float
    method: str
    forward: float
    reverse: float

    def __float__(self) -> float:
        return self.value


def exact_log_z(model: RBM) -> LogPartition:
    value = float(logsumexp(Enumeration(model.at(model.place.double)).log_table()))
    return LogPartition(value, 0.0, "exact", value, value)


def annealed_log_z(model: RBM, starts: Array, seed: int, n_steps: int | None = None) -> LogPartition:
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
    base = Base.matching(model, model.visible_mean(chains.h), states.h, 0.004)
    base = Base(base.visible, 0 * base.hidden)
    chains = chains.resized(N_CHAINS)
    modes = climb(model, xp.concat([search_starts(model, 64, random), model.place.array(starts)[:128, :]]), 30)

    for steps in [n_steps] if n_steps else [FIRST_STEPS * GROWTH**i for i in range(MAX_ROUNDS)]:
        chains, _ = chains.advance(model, steps // 10 + 1, random)
        fresh = base.draw(model, N_CHAINS, random)
        both = Chains(xp.concat([fresh.v, chains.v]), xp.concat([fresh.h, chains.h]))
        betas = schedule(steps)
        path = np.repeat(np.stack([betas, betas[::-1]], axis=1), N_CHAINS, axis=1)
        ends, log_weights = anneal(model, base, both, path, random)
        log_weights_up = base.log_z(model) + log_weights[:N_CHAINS]
        down, reverse_error = log_mean(log_weights[N_CHAINS:])
        forward, forward_error = log_mean(log_weights_up)
        reverse = base.log_z(model) - down
        if max(abs(forward - reverse), forward_error + reverse_error) < TOLERANCE:
            break

    ends = ends.resized(N_CHAINS)
    missed = _missed_modes(model, base, modes, ends, log_weights_up)
    if missed:
        # Split the states among the bases, and let each base's run weigh its own part.
        bases = [base, *missed]
        runs = [(ends, log_weights_up)]
        for mode in missed:
            start = mode.draw(model, N_CHAINS, random)
            end, log_w = anneal(model, mode, start, path[::2, :N_CHAINS], random)
            runs.append((end, mode.log_z(model) + log_w))
        parts = [
            np.where(_nearest(model, bases, end) == i, log_w, -np.inf)
            for i, (end, log_w) in enumerate(runs)
        ]
        forward, forward_error = log_mean(np.logaddexp.reduce(parts))
        seen = set(_nearest(model, bases, chains).tolist()) | {0}
        unseen = [log_mean(part)[0] for i, part in enumerate(parts) if i not in seen]
        reverse = float(np.logaddexp.reduce([reverse, *unseen]))
    forward = max(forward, float(xp.max(modes[2])))
    error = max(forward_error if forward > reverse else reverse_error, abs(forward - reverse) / 2)
    return LogPartition(max(forward, reverse), error, "ais", forward, reverse)


def schedule(n_steps: int) -> np.ndarray:
    """Return values of β from 0 to 1, of even number of steps, closer where chains mix slowly."""
    t = np.linspace(0, 1, n_steps + n_steps % 2 + 1)
    return 1 - (1 - t) ** POWER


POWER = 2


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
            mode = Base.matching(model, v[i : i + 1, :], h[i : i + 1, :], 0.004)
            inside = _nearest(model, [base, mode], ends) == 1
            if log_mean(np.where(inside, log_weights, -np.inf))[0] < bounds[i] - 1:
                missed.append(mode)
    return missed
