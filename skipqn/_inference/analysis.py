"""What has been worked out about one set of weights."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

from .._arrays.functions import blocks, cycle, logsumexp, softmax
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM
from .chains.sampler import Chains, Sampler, choose_sampler
from .chains.sampling import Population
from .enumeration import Enumeration
from .incomplete.conditionals import Conditionals
from .incomplete.own_columns import OwnColumns, draw_hidden
from .log_z.partition import LogPartition, annealed_log_z
from .log_z.regions import Regions

DEFAULT_TOLERANCE = 0.01
# Bounds on one run's sweeps of single chains.
_MIN_SWEEPS, _MAX_SWEEPS = 50_000, 10_000_000
_BANK_CELLS, _MIN_BANK, _MAX_BANK = 2**20, 1024, 8192


class Analysis:
    """A model's log Z, samples and conditionals. Each is found on first need, from a fixed seed.

    Parameters
    ----------
    model : RBM
        In float64.
    starts : array of shape (n_rows, n_hidden)
        Hidden states in the places where the model may have mass. Their shares do not matter.
    effort : float
        The sweeps of single chains that log Z may take, unless a tolerance is asked for.
    absent_share : float
        If above 0, each row has a model of its own columns only, and lacks this share of them.
    densest_share : float
        Such models were trained on rows with at most this share of the columns.
    """

    def __init__(
        self,
        model: RBM,
        starts: Array,
        seed: int,
        effort: float = math.inf,
        absent_share: float = 0.0,
        densest_share: float = 1.0,
    ) -> None:
        self.model = model
        self.starts = starts
        self.seed = seed
        self.absent_share = absent_share
        self.densest_share = densest_share
        self.effort = min(_MAX_SWEEPS / 10, max(_MIN_SWEEPS, effort))
        self.enumeration = Enumeration(model.visible, model.hidden)
        self._annealed: LogPartition | None = None
        self._tempered: dict[int, Analysis] = {}

    def _random(self, purpose: int) -> Random:
        return Random(self.model.place.single, self.seed, 3, purpose)

    @cached_property
    def _log_table(self) -> Array:
        return self.enumeration.log_table(self.model)

    @cached_property
    def regions(self) -> Regions:
        model = self.model.at(self.model.place.single)
        return Regions.explore(model, cycle(model.place.array(self.starts), 256), self._random(0))

    @cached_property
    def _population(self) -> Population:
        return Population.settle(self.regions, self._random(1))

    @cached_property
    def conditionals(self) -> Conditionals:
        return (OwnColumns if self.absent_share else Conditionals)(self)

    @cached_property
    def sampler(self) -> Sampler:
        model, random = self.model.at(self.model.place.single), self._random(2)
        return choose_sampler(
            model, Chains.from_hidden(model, model.place.array(self.starts), random), random
        )

    @property
    def thinning(self) -> int:
        return 0 if self.enumeration.is_feasible else self._population.thinning

    @cached_property
    def exact_log_z(self) -> LogPartition:
        value = float(logsumexp(self._log_table))
        return LogPartition(value, 0.0, "exact", value, value)

    def known_log_z(self, tolerance: float | None) -> LogPartition | None:
        """Return the latest annealed estimate, unless a smaller tolerance asks for a new one."""
        known = self._annealed
        return known if known and known.standard_error <= (tolerance or math.inf) else None

    def annealed_log_z(
        self,
        tolerance: float | None = None,
        report: Callable[[int, LogPartition], object] = lambda n_steps, result: None,
    ) -> LogPartition:
        if self._annealed is None or self.known_log_z(tolerance) is None:
            goal, most = (tolerance, _MAX_SWEEPS) if tolerance else (DEFAULT_TOLERANCE, self.effort)
            self._annealed = annealed_log_z(self.regions, self._random(3), goal, most, report)
        return self._annealed

    def log_z(self) -> float:
        return (self.exact_log_z if self.enumeration.is_feasible else self.annealed_log_z()).value

    def sample(self, n_samples: int, random: Random) -> Iterator[Array]:
        """Yield blocks of visible states. `random` is for float32."""
        if not (self.absent_share or self.enumeration.is_feasible):
            yield from (chains.v for chains in self._population.draws(n_samples, random))
            return
        model = self.model.at(random.place)
        parts = blocks(n_samples, model.visible.size + model.hidden.size)
        if self.absent_share:
            starts, share = model.place.array(self.starts), self.absent_share
            for rows in parts:
                h = draw_hidden(model, starts, share, rows.stop - rows.start, random)
                yield Chains.from_hidden(model, h, random).v
        else:
            index = random.choice(softmax(self._log_table), n_samples)
            yield from (self.enumeration.draw(model, index[rows], random)[0] for rows in parts)

    def hidden_states(self) -> Array:
        """Return a large sample of hidden states, always the same."""
        model, random = self.model.at(self.model.place.single), self._random(4)
        size = _BANK_CELLS // (model.visible.full_size + model.hidden.size)
        size = min(_MAX_BANK, max(_MIN_BANK, size))
        if self.absent_share:
            return draw_hidden(
                model, model.place.array(self.starts), self.absent_share, size, random
            )
        if self.enumeration.is_feasible:
            index = random.systematic(softmax(self._log_table), size)
            return self.enumeration.draw(model, index, random)[1]
        return model.place.xp.concat([c.h for c in self._population.draws(size, random, 32)])

    def tilted(self, change: Array) -> "Analysis":
        """Return the analysis of this model with a change to its visible biases."""
        old = self.model
        biases = old.visible_bias + change
        model = old.with_theta(old.coupling.assemble(old.weights, biases, old.hidden_bias))
        return Analysis(
            model, self.starts, self.seed, self.effort, self.absent_share, self.densest_share
        )

    def sharpened(self, power: int, shift: Array) -> "Analysis":
        """Return the analysis of p(v) ** power, which is an RBM with copies of the hidden layer.

        `shift` is added to its visible biases, and must be the same whenever the power is.
        """
        if power > 1 and power not in self._tempered:
            place = self.model.place
            model = self.model.raised(power, place.array(shift))
            starts = place.xp.tile(place.array(self.starts), (1, power))
            self._tempered = {
                power: Analysis(model, starts, self.seed, absent_share=self.absent_share)
            }
        return self._tempered[power] if power > 1 else self
