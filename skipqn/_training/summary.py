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
    mean : ndarray of shape (1, visible.full_size)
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
        visible, n = data.visible, data.visible.n_features
        size = min(_MAX_ROWS, max(1024, _MAX_CELLS // visible.size))
        seen, sums = np.zeros(visible.n_units), np.zeros(visible.full_size)
        squares, noise = np.zeros((2, n))
        for v, missing, weights in data.sample(size):
            seen += to_numpy(weights).sum()
            if missing is not None:
                seen -= to_numpy(weights @ missing)
                v = v * visible.per_entry(1 - missing)
            sums += to_numpy(visible.sums(v, weights))
            squares += to_numpy(weights @ visible.features(v) ** 2)
            if data.is_grey:
                noise += to_numpy(weights @ visible.row_variance(v))[:n]

        seen = np.maximum(seen, 1e-6 / size)[visible.unit_of_mean]
        n_rows = min(data.effective_size, size)
        mean = (n_rows * sums + visible.neutral(Place().double)) / (n_rows * seen + 1)
        variances = np.maximum(squares / seen[:n] - (sums[:n] / seen[:n]) ** 2, 0)
        grey = float((noise / seen[:n]).sum())
        variance = float(variances.sum()) + grey
        return cls(mean, variance, grey / (variance + 1e-30), n, 1 - data.absent_share)

    @property
    def mean_variance(self) -> float:
        return self.variance / self.n_features
