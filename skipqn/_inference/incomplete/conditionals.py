"""Inference given part of a row.

A row with few missing cells is summed exactly, and so is any row if the hidden layer is small.
Otherwise there are two estimates. A bank of the model's own hidden states is right when little is
observed. Clamped chains, which start from that bank, are right when much is. All rows share their
noise, so a row's result is repeatable and depends on no other row.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from ..._arrays.functions import blocks, repeat_rows, where_rows
from ..._arrays.namespace import Array, namespace, to_numpy
from ..._arrays.random import Random, SharedRandom
from ..._model.independent import Independent
from ..._model.rbm import RBM
from ..chains.sampler import Chains, Sampler
from ..enumeration import Enumeration
from ..log_z.annealing import Base, anneal, log_mean, path
from .bank import Bank, Weighed
from .clamping import PartialRows, clamped
from .completions import Completions, count_completions

# The work for a row, as states visited times the two layers' sizes, and its bounds in states.
_ROW_WORK, _MIN_STATES, _MAX_STATES = 2**17, 128, 4096
_BURN_IN, _SWEEPS = 4, 12
# A bank that leaves a row this many effective states needs no help from chains.
_AMPLE = 1000
# Temperatures for a row's mass: the next number is tried while the error is above the tolerance.
_ROUNDS, _TOLERANCE = (8, 32, 160), 0.06
_BLOCK_CELLS = 2**20
# A last bit of rounding could flip a unit, so chains run on numbers whose sums are exact.
_WEIGHT_GRID, _FEATURE_GRID = 2.0**-10, 2.0**-7

Results = tuple[Array, ...]


class Source(Protocol):
    """What is known of a model as a whole."""

    model: RBM
    seed: int
    densest_share: float

    @property
    def sampler(self) -> Sampler: ...

    @property
    def thinning(self) -> int: ...

    def hidden_states(self) -> Array: ...

    def log_z(self) -> float: ...


class Conditionals:
    """Answers about rows of a model, most of them with missing cells. They come in float64."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._model = source.model
        self._width = self._model.visible.full_size + self._model.hidden.size
        self._budget = min(_MAX_STATES, max(_MIN_STATES, _ROW_WORK // self._width))
        self._n_chains = 2 ** int(math.log2(self._budget / (_BURN_IN + _SWEEPS)))

    @cached_property
    def _single(self) -> RBM:
        return self._model.at(self._model.place.single).on_grid(_WEIGHT_GRID, _FEATURE_GRID)

    @cached_property
    def _listing(self) -> RBM:
        """Listing completions is a product for each, and float32 is enough where that is costly."""
        is_small = self._model.theta.shape[0] <= 2**14
        return self._model if is_small else self._model.at(self._model.place.single)

    @cached_property
    def _bank(self) -> Bank:
        model = self._model
        states = Enumeration(model.visible, model.hidden, hidden_given=True)
        if states.n_cells <= 2**25 and states.n_states <= 2**14:
            return Bank(
                model, states.states(model.place.arange(0, states.n_states), model.place), False
            )
        return Bank(model, model.place.array(self._source.hidden_states()), True)

    def means(self, rows: PartialRows) -> Results:
        """Return the means of the visible and the hidden layer."""
        return self._answer(rows, Completions.means, self._estimate_means)

    def log_complete(self, v: Array) -> Array:
        """Return log p + log Z of rows that have no missing cell."""
        return self._model.log_visible(v)

    def log_mass(self, rows: PartialRows) -> Array:
        """Return log p(observed cells) + log Z."""
        return self._answer(rows, lambda ways: (ways.log_mass,), self._estimate_mass)[0]

    def draw(self, rows: PartialRows, random: Random) -> Array:
        """Return the rows with their missing cells drawn."""

        def draw(weighed: Weighed) -> Results:
            h = weighed.states(random.uniform((len(weighed.rows), 1)))
            model = self._clamp(weighed.rows, 1)
            chains = Chains.from_hidden(model, model.place.array(h), random)
            if weighed.bank.is_sample:
                n_sweeps = max(40, self._source.thinning)
                chains = self._source.sampler.run(model, chains, n_sweeps, random).chains
            return (weighed.rows.filled(self._model.visible, self._model.place.array(chains.v)),)

        return self._answer(rows, lambda ways: (ways.draw(random),), draw, n_chains=1)[0]

    def _answer(
        self,
        rows: PartialRows,
        exactly: Callable[[Completions], Results],
        from_bank: Callable[[Weighed], Results],
        n_chains: int | None = None,
    ) -> Results:
        """Send each row to the method that suits it, a block at a time."""
        place, rows = self._model.place, rows.map(self._model.place.array)
        n_ways = 2 ** np.ceil(np.log2(count_completions(self._model, rows)))
        n_ways[n_ways > min(self._budget, 2 ** min(self._model.hidden.log2_states - 4, 60) + 2)] = 0
        order, parts = np.argsort(n_ways, kind="stable"), []
        for size in np.unique(n_ways).astype(int).tolist():
            index = np.flatnonzero(n_ways == size)
            cells = (size or n_chains or self._n_chains) * self._width
            cells += 0 if size else self._bank.h.shape[0] // 4
            for block in blocks(len(index), cells, _BLOCK_CELLS, least=1):
                some = rows.take(place.move(index[block]))
                if size:
                    ways = Completions.of(self._listing, some.map(self._listing.place.array), size)
                    parts.append(tuple(map(place.array, exactly(ways))))
                else:
                    parts.append(from_bank(self._bank.weigh(some)))
        back = place.move(np.argsort(order))
        return tuple(
            place.xp.take(place.xp.concat(x), back, axis=0) for x in zip(*parts, strict=True)
        )

    def _clamp(self, rows: PartialRows, n_chains: int) -> RBM:
        """Return the model of the missing units, for `n_chains` chains of each row."""
        place = self._single.place
        field = self._model.hidden_field(rows.observed(self._model.visible))
        field = place.array(place.xp.round(field / _WEIGHT_GRID) * _WEIGHT_GRID)
        return clamped(
            self._single, rows.map(place.array).repeat(n_chains), repeat_rows(field, n_chains)
        )

    def _noise(self, *seed: int) -> Random:
        return SharedRandom(self._single.place, self._n_chains, self._source.seed, 4, *seed)

    def _estimate_means(self, weighed: Weighed) -> Results:
        means = weighed.means()
        if not weighed.bank.is_sample:
            return means
        xp, is_poor = namespace(weighed.p), weighed.effective_size < _AMPLE
        if not bool(xp.any(is_poor)):
            return means
        index = xp.nonzero(is_poor)[0]
        # Each estimate counts by its effective size. A bank's is optimistic where it is small.
        size = xp.take(weighed.effective_size, index)[:, None]
        size = size * size / (size + 30)
        share = size / (size + self._n_chains * _SWEEPS / 2)
        chained = self._chain_means(weighed, index)
        return tuple(
            where_rows(is_poor, share * xp.take(x, index, axis=0) + (1 - share) * y, x)
            for x, y in zip(means, chained, strict=True)
        )

    def _chain_means(self, weighed: Weighed, index: Array) -> Results:
        """Average each layer's mean along clamped chains, for the rows at `index`."""
        place, n, random = self._model.place, self._n_chains, self._noise()
        xp, rows = place.xp, weighed.rows.take(index)
        weighed = Weighed(weighed.bank, rows, xp.take(weighed.p, index, axis=0), None)
        model = self._clamp(rows, n)
        h = model.place.array(weighed.states(place.array((np.arange(n)[None, :] + 0.5) / n)))
        sampler = self._source.sampler
        chains = sampler.run(model, Chains.from_hidden(model, h, random), _BURN_IN, random).chains
        v, h = 0.0, 0.0
        for _ in range(_SWEEPS):
            chains, visible_field, hidden_field = sampler.run(model, chains, 1, random)
            v, h = v + model.visible.mean(visible_field), h + model.hidden.mean(hidden_field)
        v, h = (xp.mean(xp.reshape(place.array(x), (len(rows), n, -1)), axis=1) for x in (v, h))
        return rows.filled_means(self._model.visible, v / _SWEEPS), h / _SWEEPS

    def _estimate_mass(self, weighed: Weighed) -> Results:
        if not weighed.bank.is_sample:
            return (weighed.log_mass,)
        place, size = self._model.place, to_numpy(weighed.effective_size)
        # The bank's estimate is heavy-tailed unless many states share the weight.
        variance = np.maximum(1 / size - 1 / weighed.p.shape[1], 1e-9) * 2 + (20 / size) ** 3
        precision = 1 / variance
        total = precision * (to_numpy(weighed.log_mass) + self._source.log_z())
        index = np.flatnonzero(variance > _TOLERANCE**2)
        if len(index):
            rows = weighed.rows.take(place.move(index))
            mean = self._chain_means(weighed, place.move(index))[0]
            value, error = self._annealed_mass(rows, mean)
            precision[index] += 1 / (error**2 + 1e-6)
            total[index] += value / (error**2 + 1e-6)
        return (place.array(total / precision),)

    def _annealed_mass(self, rows: PartialRows, mean: Array) -> tuple[np.ndarray, np.ndarray]:
        """Anneal each row's missing cells, from independent ones that have the given means."""
        place, n = self._single.place, 2 * self._n_chains
        mean = place.array(0.99 * mean + 0.01 * self._model.visible.neutral(self._model.place))
        value, error = np.zeros(len(rows)), np.full(len(rows), np.inf)
        for n_steps in _ROUNDS:
            index = np.flatnonzero(error > _TOLERANCE)
            if not len(index):
                break
            model = self._clamp(rows.take(place.move(index)), n)
            random = SharedRandom(place, n, self._source.seed, 5, n_steps)
            means = repeat_rows(place.xp.take(mean, place.move(index), axis=0), n)
            start = Independent.with_mean(model.visible, means)
            _, log_weights = anneal(
                model,
                Base.of(start),
                start.draw(random),
                path(n_steps),
                self._source.sampler,
                random,
            )
            value[index], error[index] = log_mean(log_weights.reshape(-1, n))
        observed = self._model.visible_term(rows.observed(self._model.visible))
        return value + to_numpy(observed), error
