"""log Z: exact where a layer is small, else annealed in both directions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..._arrays.random import Random
from .annealing import bridge, log_mean
from .regions import N_CHAINS, Regions

_FIRST_STEPS, _MAX_CHAINS = 50, 512


@dataclass(frozen=True)
class LogPartition:
    """The logarithm of the normalising constant Z. It unpacks as (value, standard_error, method).

    Attributes
    ----------
    value : float
        If annealed, both directions' joint estimate, or the larger of the two if they contradict
        each other.
    standard_error : float
        Zero if exact. If the directions contradict each other, at least half the gap between them.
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


def anneal_both_ways(regions: Regions, n_chains: int, n_steps: int, random: Random) -> LogPartition:
    """Estimate log Z from one run in each direction."""
    ascent = regions.ascend(n_chains, n_steps, random)
    if (better := regions.following(ascent, random)) is not None:
        regions, ascent = better, better.ascend(n_chains, n_steps, random)
    starts = regions.balanced(ascent, n_chains, random)
    starts = regions.sampler.run(regions.model, starts, n_steps // 10 + 1, random).chains
    up, down = ascent.log_weights, regions.descend(starts.v, n_steps, random)
    (forward, forward_error), (inverse, reverse_error) = (
        map(float, log_mean(w)) for w in (up, down)
    )
    reverse, (joint, error) = -inverse, bridge(up, down)
    # The joint estimate needs reverse runs that start in all the model's mass. Forward runs, and
    # the lower bound, seldom exceed it unless they do not.
    floor = max(forward - 3 * forward_error, regions.lower_bound) - 0.01
    if error < 0.5 and joint + 3 * error > floor:
        return LogPartition(joint, error, "ais", forward, reverse)
    forward = max(forward, regions.lower_bound)
    error = max(forward_error if forward > reverse else reverse_error, abs(forward - reverse) / 2)
    return LogPartition(max(forward, reverse), error, "ais", forward, reverse)


def annealed_log_z(
    regions: Regions,
    random: Random,
    tolerance: float,
    max_sweeps: float,
    report: Callable[[int, LogPartition], object] = lambda n_steps, result: None,
) -> LogPartition:
    """Anneal for longer, until the standard error is within `tolerance`.

    Parameters
    ----------
    max_sweeps : float
        The most work for a run, as chains times temperatures in both directions.
    """
    effort, most = 1.0, max(1.0, max_sweeps / (2 * N_CHAINS * _FIRST_STEPS))
    while True:
        # Some of the error is from the regions' uneven masses, which only more chains reduce.
        n_steps = round(_FIRST_STEPS * effort**0.75)
        n_chains = min(_MAX_CHAINS, round(N_CHAINS * effort**0.25))
        result = anneal_both_ways(regions, n_chains, n_steps, random)
        report(n_steps, result)
        if result.standard_error <= tolerance or effort == most:
            return result
        effort *= min(10, max(2, 2 * (result.standard_error / tolerance) ** 2))
        effort = most if effort > most / 2 else effort
