"""A number that a few other columns predict closely."""

from dataclasses import dataclass

import numpy as np

from .axes import Axes, look_up

# Samples keep a relation up to this looseness. Beyond it, the RBM's own rows look more real.
TIGHT = 0.12
# No residual counts as narrower than this share of the child's spread, so that systems stay sound.
_LEAST_LOOSENESS = 1e-5
_DEGREES_OF_FREEDOM = 4


@dataclass(frozen=True, eq=False)
class Equation:
    """f(child) = intercept + Σ slope f(parent) + Σ effect of a label + residual.

    Each f is a logarithm or nothing. The fields are saved.

    Attributes
    ----------
    numbers : list of int
        The child's column, and then those of the numeric parents.
    in_logs : ndarray of shape (n_numbers,)
    slopes : ndarray of shape (n_numbers - 1,)
    labels : list of int
    effects : list of ndarray of shape (n_labels,)
    spread : float
        The standard deviation of f(child).
    looseness : float
        That of the residual, as a share of `spread`.
    is_exact : bool
        Whether the residual is only rounding.
    centres : ndarray of shape (n_bins,)
        Rows are binned by their prediction, since the residual may depend on it.
    residuals : ndarray of shape (n_bins, n_quantiles)
        Evenly spaced quantiles.
    reach : ndarray of shape (2,)
        The least and the greatest residual, but for dirty rows.
    """

    numbers: list[int]
    in_logs: np.ndarray
    intercept: float
    slopes: np.ndarray
    labels: list[int]
    effects: list[np.ndarray]
    spread: float
    looseness: float
    is_exact: bool
    centres: np.ndarray
    residuals: np.ndarray
    reach: np.ndarray

    @property
    def child(self) -> int:
        return self.numbers[0]

    @property
    def parents(self) -> list[int]:
        return self.numbers[1:] + self.labels

    @property
    def is_tight(self) -> bool:
        return self.is_exact or self.looseness <= TIGHT

    @property
    def deviation(self) -> float:
        """That of the residual, over all rows."""
        return max(self.looseness, _LEAST_LOOSENESS) * self.spread

    @property
    def weights(self) -> np.ndarray:
        """The factor on each f(number) in the residual."""
        return np.r_[1.0, -self.slopes]

    def terms(self, table: np.ndarray) -> np.ndarray:
        """Return f of each number, or NaN."""
        return logged(table[:, self.numbers], self.in_logs)

    def offset(self, table: np.ndarray) -> np.ndarray:
        """Return the intercept plus the labels' effects."""
        effects = map(look_up, self.effects, table[:, self.labels].T)
        return sum(effects, np.full(len(table), self.intercept))

    def prediction(self, table: np.ndarray) -> np.ndarray:
        return self.terms(table)[:, 1:] @ self.slopes + self.offset(table)

    def residual(self, table: np.ndarray) -> np.ndarray:
        return self.terms(table) @ self.weights - self.offset(table)

    def noise(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of the residual."""
        means = self.residuals.mean(axis=1) * (not self.is_exact)
        deviations = np.maximum(self.residuals.std(axis=1), _LEAST_LOOSENESS * self.spread)
        return (
            np.interp(prediction, self.centres, means),
            np.interp(prediction, self.centres, deviations),
        )

    def draw_residual(self, prediction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw from one of the two nearest bins."""
        if self.is_exact:
            return np.zeros(len(prediction))
        n_bins, n_quantiles = self.residuals.shape
        position = np.interp(np.nan_to_num(prediction), self.centres, np.arange(n_bins))
        bins = (position + rng.random(len(position))).astype(np.intp)
        return self.residuals[bins, rng.integers(n_quantiles, size=len(bins))]

    def _rounding(self, axes: Axes, table: np.ndarray) -> np.ndarray | float:
        child = table[:, self.child]
        tolerance = axes[self.child].tolerance(child)
        return tolerance / np.where(child > 0, child, np.nan) if self.in_logs[0] else tolerance

    def is_broken(self, axes: Axes, table: np.ndarray) -> np.ndarray:
        """Mark the rows whose residual is like none in training."""
        low, high = (0, 0) if self.is_exact else self.reach
        residual = self.residual(table)
        return np.maximum(low - residual, residual - high) > self._rounding(axes, table)

    def surprise(self, axes: Axes, table: np.ndarray) -> np.ndarray:
        """Return how far each residual's log-density lies below the peak, by Student's t."""
        mean, deviation = self.noise(self.prediction(table))
        z = (self.residual(table) - mean) / np.hypot(deviation, self._rounding(axes, table))
        return (_DEGREES_OF_FREEDOM + 1) * np.log(np.hypot(1, z / _DEGREES_OF_FREEDOM**0.5))

    def describe(self, titles: list[str]) -> str:
        names = [titles[column] for column in self.numbers]
        sign = "=" if self.is_exact else "≈"
        if self.in_logs.all() and not self.labels and (np.abs(self.slopes) == 1).all():
            factors = [f"* {x}" for x, s in zip(names[1:], self.slopes, strict=True) if s > 0]
            factors += [f"/ {x}" for x, s in zip(names[1:], self.slopes, strict=True) if s < 0]
            product = " ".join([f"{np.exp(self.intercept):.4g}", *factors])
            return f"{names[0]} {sign} {product.removeprefix('1 * ')}"
        names = [
            f"log({x})" if is_log else x for x, is_log in zip(names, self.in_logs, strict=True)
        ]
        terms = [
            f"{slope:.4g} * {name}" if abs(slope) != 1 else "-" * int(slope < 0) + name
            for slope, name in sorted(
                zip(self.slopes, names[1:], strict=True), key=lambda t: t[0] < 0
            )
        ]
        terms += [f"f({titles[column]})" for column in self.labels]
        terms += [f"{self.intercept:.4g}"] if self.intercept and not self.labels else []
        return f"{names[0]} {sign} {' + '.join(terms).replace(' + -', ' - ')}"


def logged(x: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Take the logarithm where asked. It is NaN unless the value is positive."""
    return np.where(where, np.log(np.where(x > 0, x, np.nan)), x) if where.any() else x
