"""Totals of the training rows that set the first model and the default prior."""

from dataclasses import dataclass

import numpy as np

from .._arrays.namespace import Place
from .._model.layer import Layer


@dataclass(frozen=True, eq=False)
class Summary:
    """The data's first two moments.

    Attributes
    ----------
    count, mean : ndarray of shape (units.size,)
        Weight and mean of each entry's observed cells.
    variance : float
        Total variance of the linked entries.
    draw_variance : float
        Variance that drawing states from rows of probabilities adds to that.
    """

    count: np.ndarray
    mean: np.ndarray
    variance: float
    draw_variance: float

    @classmethod
    def of(
        cls, units: Layer, count: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> "Summary":
        """Summarise weighted sums of the statistic and of its square."""
        mean = first / np.maximum(count, 1e-9)
        variance = np.maximum(second / np.maximum(count, 1e-9) - mean**2, 0)
        # `row_variance` is quadratic, so two points with the data's moments give its mean.
        noise = units.row_variance(mean + np.sqrt(variance) * np.array([[-1], [1]])).mean(axis=0)
        total = float(variance[units.n_unlinked :].sum())
        return cls(count, mean, total, max(0.0, float(noise.sum())))

    @property
    def total(self) -> float:
        """Total variance of drawn states."""
        return self.variance + self.draw_variance

    @property
    def draw_share(self) -> float:
        return self.draw_variance / (self.total + 1e-30)

    @property
    def is_grey(self) -> bool:
        """Whether rows hold enough fractions to call them probabilities, not bits."""
        return self.draw_share > 0.05

    @property
    def mean_variance(self) -> float:
        return self.total / len(self.mean)

    def smoothed_mean(self, units: Layer) -> np.ndarray:
        """Return the mean with one neutral row added, of shape (1, units.size)."""
        mean = (self.count * self.mean + units.neutral(Place().double)) / (self.count + 1)
        return mean - 1e-6 * (mean - units.neutral(Place().double))  # float32 must tell it from 1

    def merged(self, other: "Summary", units: Layer) -> "Summary":
        count = self.count + other.count
        shares = other.count / np.maximum(count, 1e-9)
        gap, share = other.mean - self.mean, float(shares.mean())
        between = float((shares * (1 - shares) * gap**2)[units.n_unlinked :].sum())
        return Summary(
            count,
            self.mean + shares * gap,
            self.variance + share * (other.variance - self.variance) + between,
            self.draw_variance + share * (other.draw_variance - self.draw_variance),
        )
