"""Least squares for one column, which leaves out incomplete rows and dirty ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .axes import Axes
from .equations import TIGHT, Equation, logged

_MOST_LABELS, _MOST_INDICATORS = 32, 256
# A row is dirty if its residual is so many times that of this quantile: 6.6 deviations if normal.
_DIRTY_FACTOR, _CLEAN_SHARE, _TRIMMINGS = 4, 0.9, 6
# Numbers written with six digits leave residuals of up to this share of the spread, or none at all.
ROUNDING = 1e-4
_LEAST_ROWS, _ROWS_PER_TERM = 20, 4
_MOST_BINS, _ROWS_PER_BIN, _QUANTILES = 8, 100, 64
# A coefficient becomes a round number that lies within so many standard errors, if chance
# would give so near a one in at most this share of cases.
_ROUNDING_ERRORS, _CHANCE = 3, 0.1


@dataclass(frozen=True, eq=False)
class Terms:
    """What equations are made of: each number or its logarithm, and indicators of labels.

    Attributes
    ----------
    x : ndarray of shape (n_rows, n_terms)
    column : ndarray of shape (n_terms,)
    in_logs : ndarray of shape (n_numbers,)
        The numbers are the first terms. A column's indicators leave out its first label.
    """

    x: np.ndarray
    column: np.ndarray
    in_logs: np.ndarray

    @classmethod
    def of(cls, axes: Axes, table: np.ndarray, numbers: list[int], in_logs: np.ndarray) -> "Terms":
        parts = [logged(table[:, numbers], in_logs)]
        column = list(numbers)
        for i, axis in axes.labels.items():
            n_labels = len(axis.numbers)
            if n_labels <= _MOST_LABELS and len(column) < len(numbers) + _MOST_INDICATORS:
                cells = table[:, [i]]
                parts.append((cells == np.arange(1, n_labels)) + 0 * cells)
                column += [i] * (n_labels - 1)
        return cls(np.asfortranarray(np.hstack(parts)), np.array(column), in_logs)

    def take(self, rows: slice) -> "Terms":
        return replace(self, x=self.x[rows])

    @cached_property
    def of_column(self) -> dict[int, list[int]]:
        terms: dict[int, list[int]] = {}
        for term, column in enumerate(self.column.tolist()):
            terms.setdefault(column, []).append(term)
        return terms

    def of_columns(self, columns: list[int]) -> list[int]:
        return [term for column in columns for term in self.of_column[column]]

    def is_number(self, column: int) -> bool:
        return self.of_column[column][0] < len(self.in_logs)


@dataclass(frozen=True, eq=False)
class Regression:
    """A child on its parents, over the clean and complete `rows`."""

    terms: Terms
    child: int
    parents: list[int]
    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray

    @classmethod
    def fit(cls, terms: Terms, child: int, parents: list[int]) -> "Regression | None":
        """Return None if too few rows are complete."""
        cells = terms.x[:, terms.of_columns([child, *parents])]
        rows = np.flatnonzero(~np.isnan(cells.sum(axis=1)))
        if len(rows) < max(_LEAST_ROWS, _ROWS_PER_TERM * cells.shape[1]):
            return None
        cells = cells[rows]
        # The first fit leaves out the far cells, which could pull it to themselves.
        is_clean = ~are_far(cells).any(axis=1)
        is_clean |= is_clean.mean() < 0.5
        for _ in range(_TRIMMINGS):
            fit = cls(
                terms, child, parents, rows[is_clean], cells[is_clean, 1:], cells[is_clean, 0]
            )
            sizes = np.abs(cells[:, 0] - fit.predict(cells[:, 1:]))
            was_clean = is_clean
            is_clean = sizes <= _DIRTY_FACTOR * max(bulk(sizes), ROUNDING * fit.spread)
            if (is_clean == was_clean).all():
                break
        return fit if fit.spread > 0 else None

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.x.mean(axis=0)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and their covariance for a residual of variance 1."""
        x = self.x - self._centre
        gram = x.T @ x
        sizes = np.sqrt(np.diag(gram)) + 1e-100
        sizes = np.outer(sizes, sizes)
        inverse = np.linalg.inv(gram / sizes + 1e-13 * np.eye(len(gram))) / sizes
        return inverse @ (x.T @ (self.y - self.y.mean())), inverse

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (x - self._centre) @ self._solution[0] + self.y.mean()

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.y - self.predict(self.x)

    @cached_property
    def spread(self) -> float:
        return float(self.y.std())

    @cached_property
    def _variance(self) -> float:
        variance = self.residuals @ self.residuals / (len(self.y) - self.x.shape[1] - 1)
        return float(max(variance, (1e-10 * self.spread) ** 2))  # the rest is rounding

    @property
    def looseness(self) -> float:
        return float(self._variance**0.5 / self.spread)

    @property
    def dirty_share(self) -> float:
        cells = self.terms.x[:, self.terms.of_columns([self.child, *self.parents])]
        return float(1 - len(self.rows) / np.isfinite(cells.sum(axis=1)).sum())

    def _spans(self) -> list[slice]:
        ends = np.cumsum([len(self.terms.of_column[column]) for column in self.parents])
        return list(map(slice, np.r_[0, ends[:-1]], ends))

    def evidence(self) -> np.ndarray:
        """Return each parent's chi-squared, less its number of terms."""
        b, inverse = self._solution
        squares = [b[s] @ np.linalg.solve(inverse[s, s], b[s]) for s in self._spans()]
        return np.array(squares) / self._variance - [s.stop - s.start for s in self._spans()]

    def contributions(self) -> dict[int, float]:
        """Return the signed spread that each numeric parent adds to the child."""
        sizes = self._solution[0] * self.x.std(axis=0)
        pairs = zip(self.parents, self._spans(), strict=True)
        return {i: float(sizes[span.start]) for i, span in pairs if self.terms.is_number(i)}

    def equation(self, axes: Axes) -> Equation:
        terms = self.terms
        b, intercept = self._rounded()
        prediction = self.x @ b + intercept
        residuals = self.y - prediction
        of_parent = dict(zip(self.parents, (b[span] for span in self._spans()), strict=True))
        numbers = [self.child, *sorted(filter(terms.is_number, self.parents))]
        labels = sorted(set(self.parents) - set(numbers))
        in_logs = terms.in_logs[terms.of_columns(numbers)]

        child = np.exp(self.y) if in_logs[0] else self.y
        rounding = axes[self.child].tolerance(child) / (child if in_logs[0] else 1)
        n_bins = int(np.clip(len(prediction) // _ROWS_PER_BIN, 1, _MOST_BINS))
        bins = np.array_split(np.argsort(prediction, kind="stable"), n_bins)
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        return Equation(
            numbers,
            in_logs,
            intercept,
            np.concatenate([of_parent[column] for column in numbers[1:]]),
            labels,
            [np.r_[0, of_parent[column]] for column in labels],
            self.spread,
            self.looseness,
            is_exact=bool(
                self.looseness <= TIGHT and (np.abs(residuals) <= rounding).mean() > 0.97
            ),
            centres=np.array([prediction[rows].mean() for rows in bins]),
            residuals=np.array([np.sort(residuals[r])[(ranks * len(r)).astype(int)] for r in bins]),
            reach=np.array([residuals.min(), residuals.max()]),
        )

    def _rounded(self) -> tuple[np.ndarray, float]:
        """Return the coefficients and the intercept, as round numbers if the relation is tight."""
        b, inverse = self._solution
        if self.looseness > TIGHT:
            return b, float(self.y.mean() - self._centre @ b)
        b = b.copy()
        inverse = inverse.copy()
        # Rounding errs most in the logarithms of small values, so each slope has its own variance.
        influence = ((self.x - self._centre) @ inverse) ** 2
        variances = self.residuals**2 @ influence / (influence.sum(axis=0) + 1e-300)
        variances = np.maximum(variances, self._variance)
        for i in range(len(b)):
            rounded = _roundest(b[i], (variances[i] * abs(inverse[i, i])) ** 0.5)
            # The later coefficients are fitted again, with this one held.
            gain = inverse[i] / (inverse[i, i] or np.inf)
            b[i + 1 :] += gain[i + 1 :] * (rounded - b[i])
            b[i] = rounded
            inverse -= np.outer(gain, inverse[i])
        residuals = self.y - self.x @ b
        intercept = residuals.mean()
        error = (self._variance / len(residuals)) ** 0.5
        if self.terms.in_logs[self.terms.of_column[self.child][0]]:  # a product has a round factor
            factor = np.exp(intercept)
            rounded = _roundest(factor, factor * error)
            return b, float(np.log(rounded) if 0 < rounded < np.inf else intercept)
        return b, _roundest(intercept, error)


def _roundest(value: float, error: float) -> float:
    """Return a round number that is as good as `value`, if it is too near for chance."""
    margin = _ROUNDING_ERRORS * error
    for digits in range(16):
        if 2 * margin > _CHANCE * 10.0**-digits:
            break
        if abs(round(float(value), digits) - value) <= margin:
            return round(float(value), digits) + 0.0
    return float(value)


def bulk(sizes: np.ndarray) -> float:
    """Return a size that only dirty rows, and a few clean ones, exceed."""
    rank = int(_CLEAN_SHARE * (len(sizes) - 1))
    return float(np.partition(sizes, rank)[rank])


def are_far(x: np.ndarray) -> np.ndarray:
    """Mark the cells that lie well outside the middle 90% of their column."""
    ordered = np.sort(x[:256], axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    low, high = np.take_along_axis(ordered, np.outer([0.05, 0.95], last).astype(np.intp), axis=0)
    return np.abs(x - (low + high) / 2) > np.where(high > low, 3 * (high - low), np.inf)
