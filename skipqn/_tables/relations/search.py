"""Find a table's equations, tightest first, so that no column comes to depend on itself.

Correlations give a quick, rough choice of each number's parents. Gaps and dirty rows blur those, so
a promising choice is then mended by regression, and checked on rows that took no part in it.
"""

import heapq
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .axes import Axes
from .equations import TIGHT, Equation
from .regression import ROUNDING, Regression, Terms, are_far, bulk

# An equation is kept up to this looseness, and tried up to this one by the correlations.
_LOOSE, _PROMISING = 0.4, 0.5
_MOST_PARENTS, _MOST_DIRTY = 12, 0.06
_SEARCH_ROWS, _HELD_OUT_SHARE, _LEAST_HELD_OUT = 1024, 1 / 3, 8
# A parent must take this share off the residual's variance, however many rows there are.
_LEAST_GAIN = 0.02
# Held-out residuals may be so many times as wide, and logarithms must be so many times as tight.
_HELD_OUT_SLACK, _LOG_PENALTY = 2.0, 1.1


@dataclass(frozen=True, eq=False)
class _Search:
    """The search among one set of terms. It sees the first `n_rows` rows of the table."""

    terms: Terms
    n_rows: int

    @cached_property
    def _seen(self) -> Terms:
        return self.terms.take(slice(self.n_rows))

    @cached_property
    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The standardised terms, with 0 for far cells and gaps, and a mask of the other cells."""
        x = self._seen.x
        is_seen = ~(np.isnan(x) | are_far(x))
        counts = np.maximum(is_seen.sum(axis=0), 1)
        x = np.where(is_seen, x - np.where(is_seen, x, 0).sum(axis=0) / counts, 0)
        x /= np.sqrt((x * x).sum(axis=0) / counts) + 1e-100
        return x.astype(np.float32), is_seen.astype(np.float32)

    @cached_property
    def _correlations(self) -> np.ndarray:
        z, is_seen = self._scores
        if is_seen.all():
            return z.T @ z / len(z)
        squares = (z * z).T @ is_seen  # each pair is scaled on the rows that have both
        return z.T @ z / (np.sqrt(squares * squares.T) + 1e-10) * (is_seen.T @ is_seen >= 10)

    def _least_evidence(self, n_rows: int) -> float:
        """Return a chi-squared that none of the terms is likely to reach by chance."""
        return max(2 * np.log(10 * len(self.terms.column)), _LEAST_GAIN * n_rows)

    def rough(self, child: int, barred: set[int]) -> tuple[float, list[int]]:
        """Choose parents greedily by partial correlation. Return the looseness, and them."""
        correlations = self._correlations
        own = self.terms.of_column[child][0]
        left = correlations[own].copy()
        variances = np.ones(len(left), np.float32)
        variances[self.terms.of_columns(list(barred))] = 0
        factors = np.zeros((_MOST_PARENTS, len(left)), np.float32)
        least_share = self._least_evidence(self.n_rows) / self.n_rows
        parents = []
        for factor in factors:
            gains = left * left * (variances > 1e-3) / np.maximum(variances, 1e-3)
            best = gains.argmax()
            if left[own] < 1e-3 or gains[best] < least_share * left[own]:
                break
            factor[:] = (correlations[best] - factors[:, best] @ factors) / variances[best] ** 0.5
            left -= factor * (left[best] / variances[best] ** 0.5)
            variances -= factor * factor
            parents.append(int(self.terms.column[best]))
        if not any(map(self.terms.is_number, parents)):
            return np.inf, []
        return max(float(left[own]), 0.0) ** 0.5, list(dict.fromkeys(parents))

    def mended(self, child: int, parents: list[int], barred: set[int]) -> Regression | None:
        """Add the parents that the correlations missed, and drop those that are not needed."""
        fit = None
        while parents and not (fit := Regression.fit(self._seen, child, parents)):
            parents = parents[:-1]
        while fit and len(fit.parents) < _MOST_PARENTS and (larger := self._grown(fit, barred)):
            fit = larger
        while fit and (evidence := fit.evidence()).min() < self._least_evidence(len(fit.y)):
            parents = np.delete(fit.parents, evidence.argmin()).tolist()
            fit = Regression.fit(self._seen, child, parents) if parents else None
        return fit if fit and fit.contributions() and self._is_borne_out(fit) else None

    def _grown(self, fit: Regression, barred: set[int]) -> Regression | None:
        z, is_seen = (x[fit.rows] for x in self._scores)
        used = self.terms.of_columns(fit.parents)
        basis = np.linalg.qr(np.c_[np.ones(len(z), np.float32), z[:, used]])[0]
        new = (z - basis @ (basis.T @ z)) * is_seen
        residuals = (fit.residuals / (fit.looseness * fit.spread)).astype(np.float32)
        evidence = (residuals @ new) ** 2 / ((new * new).sum(axis=0) + 1e-4 * len(z))
        evidence[used + self.terms.of_columns(list(barred))] = 0
        if evidence.max() < self._least_evidence(len(z)):
            return None
        parents = [*fit.parents, int(self.terms.column[evidence.argmax()])]
        return Regression.fit(self._seen, fit.child, parents)

    def _is_borne_out(self, fit: Regression) -> bool:
        cells = self.terms.x[self.n_rows :, self.terms.of_columns([fit.child, *fit.parents])]
        cells = cells[~np.isnan(cells.sum(axis=1))]
        if len(cells) < _LEAST_HELD_OUT:
            return False
        error = bulk(np.abs(cells[:, 0] - fit.predict(cells[:, 1:])))
        usual = max(bulk(np.abs(fit.residuals)), ROUNDING * fit.spread)
        baseline = bulk(np.abs(cells[:, 0] - np.median(fit.y)))
        return error <= _HELD_OUT_SLACK * usual and error < _PROMISING * baseline


class _Proposal(NamedTuple):
    """A child's rough parents in each search, and then its regression. Later columns win ties."""

    looseness: float
    order: int
    choices: list[tuple[float, list[int]]]
    fit: Regression | None


def find_equations(axes: Axes, table: np.ndarray, taken: set[int], most: int) -> list[Equation]:
    """Search shuffled rows. The columns in `taken` are left out, since labels stand for them."""
    numbers = [column for column in axes.amounts if column not in taken]
    if len(numbers) < 2:
        return []
    n_rows = min(_SEARCH_ROWS, int((1 - _HELD_OUT_SHARE) * len(table)))
    positive = np.array([axes.amounts[column].has_logarithm for column in numbers])
    forms = [np.zeros(len(numbers), bool), positive][: 1 + positive.any()]
    searches = [_Search(Terms.of(axes, table, numbers, in_logs), n_rows) for in_logs in forms]
    equations: list[Equation] = []

    def barred_from(child: int) -> set[int]:
        return _descendants(child, equations) | (taken & set(searches[0].terms.of_column))

    def proposal(child: int) -> _Proposal:
        choices = [search.rough(child, barred_from(child)) for search in searches]
        return _Proposal(min(looseness for looseness, _ in choices), -child, choices, None)

    queue = sorted(map(proposal, numbers))
    n_tries = 0
    while queue and queue[0].looseness <= _PROMISING and len(equations) < most:
        best, order, choices, fit = heapq.heappop(queue)
        child = -order
        if any(equation.child == child for equation in equations):
            continue
        barred = barred_from(child)
        parents = fit.parents if fit else [column for _, some in choices for column in some]
        if barred.intersection(parents):
            heapq.heappush(queue, proposal(child))
        elif fit:
            columns = _oriented(fit, equations)
            terms = next(s.terms for s in searches if s.terms.in_logs is fit.terms.in_logs)
            final = Regression.fit(terms, columns[0], columns[1:])
            if final and final.looseness <= _LOOSE and final.dirty_share <= _MOST_DIRTY:
                equations.append(final.equation(axes))
                heapq.heappush(queue, proposal(child))  # another column may have become the child
        elif (n_tries := n_tries + 1) <= 2 * most:
            fits = [
                search.mended(child, parents, barred)
                for search, (looseness, parents) in zip(searches, choices, strict=True)
                if looseness <= min(_PROMISING, best + 2 * TIGHT)
            ]
            # The correlations may have flattered it, so it waits for its turn again.
            if fit := min(filter(None, fits), key=_penalised_looseness, default=None):
                heapq.heappush(queue, _Proposal(fit.looseness, order, choices, fit))
    return equations


def _penalised_looseness(fit: Regression) -> float:
    return fit.looseness * (_LOG_PENALTY if fit.terms.in_logs.any() else 1)


def _descendants(column: int, equations: list[Equation]) -> set[int]:
    """Return a column and all that depend on it."""
    found = {column}
    while more := {e.child for e in equations if not found.isdisjoint(e.parents)} - found:
        found |= more
    return found


def _oriented(fit: Regression, equations: list[Equation]) -> list[int]:
    """Return the columns with the child first. In a tight sum, the child should be the total."""
    columns = [fit.child, *fit.parents]
    sizes = fit.contributions()
    positive = [column for column, size in sizes.items() if size > 0]
    if fit.looseness > TIGHT or len(positive) != 1:
        return columns
    (total,) = positive
    others = [column for column in columns if column != total]
    is_pair = len(sizes) == 1  # either could be the child, and the later column reads better
    is_better = total > fit.child if is_pair else sizes[total] > 0.9 * fit.spread
    is_free = all(equation.child != total for equation in equations)
    is_acyclic = _descendants(total, equations).isdisjoint(others)
    return [total, *others] if is_better and is_free and is_acyclic else columns
