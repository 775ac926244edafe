"""New rows from a fitted estimator."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.random import Random
from ..._inference.analysis import Analysis
from ..._inference.chains.sampler import Chains, Sampler
from ..._inference.incomplete.clamping import PartialRows
from ..._tables.conditions import Conditions
from ..._tables.encoders.encoder import EncodedRows
from ..._tables.sharpening import sharpened
from ..limits import check_memory, check_proper
from ..validation import COUNT, check_argument
from .beliefs import beliefs_of, entries_of_levels, hiding
from .placement import PlacedModel, on_its_device, row_means, where_incomplete

# A sampled row that breaks a relation is drawn again so many times. A warning needs such a share.
_REDRAWS, _TOLERATED_SHARE = 5, 0.01


class DrawingMethods(PlacedModel):
    @on_its_device
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        temperature: float = 1.0,
        random_state: Any = None,
    ) -> Any:
        """Draw rows from the model, in the input's own units.

        They are exact where log Z is. Otherwise they come from Markov chains, which annealing has
        shared out among the model's modes, and which run until they forget the previous row.
        They keep the tight ones among `relations_`.

        Parameters
        ----------
        n_samples : int, default=1
        given : dict, optional
            Maps columns, by name or position, to conditions that all rows must meet: a value, a
            list of values, or `slice(low, high)`, whose ends are included and may be None.
        temperature : float, default=1.0
            Draw from p(row) ** (1 / temperature). It must be 1, 1/2, 1/3 and so on, down to 1/32.
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws in each call.

        Returns
        -------
        X : {array, DataFrame} of shape (n_samples, n_features)
        """
        analysis = self._own_analysis()
        encoding = self._encoding
        check_argument("n_samples", n_samples, [COUNT])
        check_argument("given", given, [None, Mapping])
        n_samples = int(n_samples)
        check_memory(8 * n_samples * encoding.n_columns, f"A sample of {n_samples:,} rows")
        power = _power(temperature)
        encoding, shift = sharpened(encoding, power)
        conditions = Conditions.of(encoding, given or {})
        analysis = _restricted(analysis.sharpened(power, shift), conditions)
        output = Place.of(self.components_)
        random = self._random(analysis.model.place.single, random_state)
        relations = self._fitted.relations.tight
        if not (given or relations):
            numbers = self._decoded(analysis.sample(n_samples, random), output, random, encoding)
            return self._as_rows(numbers, output)
        numbers = self._sampled(analysis, conditions, n_samples, random)
        # Conditions on several columns of a relation can leave a row no way to keep it.
        broken = np.flatnonzero(relations.are_broken(numbers)) if given else np.empty(0, int)
        for _ in range(_REDRAWS):
            if not len(broken):
                break
            numbers[broken] = self._sampled(analysis, conditions, len(broken), random)
            broken = broken[relations.are_broken(numbers[broken])]
        if len(broken) > _TOLERATED_SHARE * n_samples:
            message = (
                f"To meet the conditions, {len(broken):,} of the rows break one of relations_."
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        return self._as_rows(numbers, output)

    def _sampled(
        self, analysis: Analysis, conditions: Conditions, n_samples: int, random: Random
    ) -> np.ndarray:
        """Draw rows that meet the conditions, and impose the tight relations on them."""
        encoding = self._encoding
        place = analysis.model.place
        row = encoding.rows(conditions.row, place, smooth=True)
        row = hiding(encoding, row, ~conditions.is_fixed[None, :])
        parts = analysis.sample(n_samples, random)
        if conditions.is_fixed.any():
            known = PartialRows(row.v, row.missing, row.ruled_out)
            parts = (
                analysis.conditionals.draw(known.repeat(part.stop - part.start), random)
                for part in blocks(n_samples, encoding.layer.size, 2**20)
            )
        numbers = np.concatenate([self._meeting(conditions, v, random) for v in parts])
        if not (relations := self._fitted.relations.tight):
            return numbers
        is_unknown = ~conditions.is_fixed
        is_unknown[list(conditions.choices)] = False
        return relations.imposed(
            numbers,
            np.broadcast_to(is_unknown, numbers.shape),
            beliefs_of(encoding, row_means(analysis, row), relations.columns),
            random.host,
            {column: allowed.ends for column, allowed in conditions.ranges.items()},
            only_broken=True,
        )

    def _meeting(self, conditions: Conditions, v: Array, random: Random) -> np.ndarray:
        """Return the numbers of some states, using only the allowed part of each level."""
        encoding = conditions.encoding
        numbers = to_numpy(self._decoded([v], Place.of(v).double, random, encoding))
        numbers = np.where(conditions.is_fixed, conditions.row, numbers)
        means = to_numpy(encoding.layer.unpacked(v)) if conditions.restrictions else None
        for column, allowed in conditions.restrictions.items():
            entries = entries_of_levels(encoding, column)
            numbers[:, column] = allowed.draw(means[:, entries].argmax(axis=1), random.host)  # type: ignore[index]
        return numbers

    @on_its_device
    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """Take Gibbs steps from the rows of `v`.

        Parameters
        ----------
        v : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        n_steps : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws in each call.

        Returns
        -------
        v_new : {array, DataFrame} of shape (n_samples, n_features)
        """
        _, X, output = self._read(v, "gibbs")
        check_argument("n_steps", n_steps, [COUNT])
        place = self._workplace(output).single
        model = check_proper(self._model(place))
        random = self._random(place, random_state)

        def move(rows: EncodedRows) -> Array:
            v = where_incomplete(
                rows, rows.v, lambda r: self._analysis(place).conditionals.draw(r, random)
            )
            chains = Chains(v, model.hidden.draw(model.hidden_field(v), random))
            if n_steps > 1:
                chains = Sampler(is_gibbs=True).run(model, chains, n_steps - 1, random).chains
            return Chains.from_hidden(model, chains.h, random).v

        parts = (move(rows) for _, rows in self._blocks(X, place, smooth=True, keeps_sparse=False))
        return self._as_rows(self._decoded(parts, output, random), output)


def _restricted(analysis: Analysis, conditions: Conditions) -> Analysis:
    """Return the model in which each level keeps only the share of its odds that is allowed."""
    if not conditions.restrictions:
        return analysis
    encoding = conditions.encoding
    change = np.zeros(encoding.layer.full_size)
    for column, allowed in conditions.restrictions.items():
        change[entries_of_levels(encoding, column)] = np.log(np.maximum(allowed.shares, 1e-300))
    return analysis.tilted(analysis.model.place.array(change))


def _power(temperature: float) -> int:
    power = 1 / temperature if isinstance(temperature, Real) and temperature > 0 else math.nan
    if not (0.5 < power < 32.5 and abs(power / round(power) - 1) < 0.011):
        raise ValueError(
            f"temperature must be 1, 1/2, 1/3 and so on, down to 1/32. Got {temperature!r}."
        )
    return round(power)
