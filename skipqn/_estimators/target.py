"""A classifier's labels, which a fit reads as one more column."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, to_numpy
from .._tables.encoding import Encoding
from .._tables.labels import Labels
from .._training.dataset import Dataset
from .._training.supervision import Supervision


@dataclass(frozen=True)
class Target:
    """The labels, their code in each row or NaN, and their weight if it is given."""

    labels: Labels
    codes: np.ndarray
    weight: float | None

    def appended(self, encoding: Encoding, X: Array, weights: np.ndarray) -> tuple[Encoding, Array]:
        """Return the encoding and the numbers with the labels' column after their last."""
        return encoding.with_labels(self.labels, float(weights.sum())), with_column(X, self.codes)

    def supervised(
        self, encoding: Encoding, data: Dataset, weights: np.ndarray
    ) -> tuple[Dataset, Supervision]:
        is_labelled = ~np.isnan(self.codes)
        unlabelled = np.average(~is_labelled, weights=weights) / encoding.layer.n_units
        data = replace(data, has_missing_features=data.missing_share > unlabelled * (1 + 1e-6))
        return data, Supervision(int(encoding.unit_of_column[-1]), is_labelled, self.weight)


def with_column(X: Array, column: np.ndarray) -> Array:
    """Append a column to numbers, on the host."""
    dtype = np.result_type(X.dtype, np.float32) if isinstance(X.dtype, np.dtype) else float
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(column[:, None])], "csr", dtype)
    return np.concatenate([to_numpy(X), column[:, None]], axis=1, dtype=dtype)
