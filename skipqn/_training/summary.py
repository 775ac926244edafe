"""The first two moments of the training rows, which set the first model and prior."""

from dataclasses import dataclass

import numpy as np

from .._arrays.namespace import Place, to_numpy
from .dataset import Dataset

_MAX_ROWS, _MAX_CELLS = 2**13, 2**24


@dataclass(frozen=True, eq=False)
class Summary:
    """What a sample of the rows looks like.

    Attributes
    ----------
    mean : ndarray of shape (1, visible.size)
        Of each entry's observed cells, with one neutral row added.
    variance : float
        Total variance of the features, in states drawn from the rows.
    grey_share : float
        The share of it that comes from drawing, where rows hold probabilities.
    n_features : int
    own_share : float
        The share of the columns that a row's model has. It is 1 unless rows are nearly empty.
    """

    mean: np.ndarray
    variance: float
    grey_share: float
    n_features: int
    own_share: float

    @classmethod
    def of(cls, data: Dataset) -> "Summary":
        visible, xp, sums, moments = data.visible, data.place.xp, 0.0, 0.0
        size = min(_MAX_ROWS, max(1024, _MAX_CELLS // visible.size))
        for v, missing, weights in data.sample(size):
            seen = data.place.full(visible.n_units, 0.0) + xp.sum(weights)
            if missing is not None:
                seen, v = weights @ (1 - missing), v * visible.per_entry(1 - missing)
            x, noise = (
                visible.features(v),
                weights @ visible.row_variance(v) if data.is_grey else 0 * v[0, :],
            )
            totals = visible.per_entry(seen[None, :])[0, :], weights @ v, noise
            sums = sums + np.array([to_numpy(total) for total in totals], dtype=float)
            moments = moments + np.array(
                [to_numpy(weights @ x), to_numpy(weights @ (x * x))], dtype=float
            )
        seen, first, noise = np.asarray(sums)
        n_rows, share = min(data.effective_size, size), np.maximum(seen, 1e-12)
        mean = (n_rows * first + visible.neutral(Place().double)) / (n_rows * seen + 1)
        centre, square = (
            moments / share[np.unique(visible.unit_of_entry, True)[1][visible.unit_of_feature]]
        )
        grey = float((noise / share).sum())
        variance = float(np.maximum(square - centre**2, 0).sum()) + grey
        return cls(
            mean, variance, grey / (variance + 1e-30), visible.n_features, 1 - data.absent_share
        )

    @property
    def mean_variance(self) -> float:
        return self.variance / self.n_features
