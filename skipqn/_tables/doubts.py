"""Messages about columns that can be read, but probably not as their owner meant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.functions import blocks
from .._arrays.namespace import Array, to_numpy
from .._arrays.sparse import dense
from .categorical import CategoricalEncoder
from .encoder import Encoder
from .labels import is_number
from .source import column_name, take_columns, take_rows

_CHECKED_ROWS, _ENOUGH_CELLS, _NAMED_COLUMNS = 1000, 50, 5
# Text is taken for spoilt numbers if at least so many labels are numbers, and at most so many not.
_MIN_NUMBERS, _MAX_WORDS = 10, 3


def doubt_of_labels(labels: np.ndarray, rare_share: float) -> str | None:
    """Return what looks wrong with a column of text in training, if anything does."""
    words = [label for label in labels.tolist() if not is_number(label)]
    if 0 < len(words) <= _MAX_WORDS and len(labels) - len(words) >= _MIN_NUMBERS:
        return (
            f"the values are numbers except for {', '.join(map(repr, words))}, so all are read as "
            "labels. Replace those with NaN and convert the column, or make it categorical."
        )
    if rare_share > 0.5:
        return (
            "most labels are too rare to learn from, so they share one level. If they are numbers "
            "or dates, convert them."
        )
    return None


def doubts_of_rows(encoders: Sequence[Encoder], X: Array, names: list[Any] | None) -> list[str]:
    """Name the columns of numbers in which many cells are unlike those in training."""
    encoders = [e for e in encoders if type(e).strangers is not Encoder.strangers]
    some, messages = X, []
    if encoders and X.shape[0] > _CHECKED_ROWS:
        rows = np.random.default_rng(0).integers(X.shape[0], size=_CHECKED_ROWS)
        some = take_rows(X, np.sort(rows))
    for encoder in encoders:
        counts, n_cells = _count_strangers(encoder, some)
        if some is not X and n_cells.min() < _ENOUGH_CELLS:
            counts, n_cells = _count_strangers(encoder, X)
        is_numeric = encoder.name == "numeric"
        relation = "far from those seen in" if is_numeric else "not among those kept from"
        for i in np.flatnonzero(counts > _allowance(encoder, n_cells)):
            messages.append(
                f"In {column_name(names, encoder.columns[i])}, {counts[i] / n_cells[i]:.0%} of the "
                f"values are {relation} training. Check their form and units, or drop the column "
                "if it holds identifiers."
            )
    if (n_more := len(messages) - _NAMED_COLUMNS) > 1:
        messages[_NAMED_COLUMNS:] = [f"In {n_more} more columns, many values are unfamiliar too."]
    return messages


def _allowance(encoder: Encoder, n_cells: np.ndarray) -> np.ndarray:
    """Return how many strangers each column may have without a message."""
    if encoder.name == "numeric":  # a few far numbers are outliers, and not a change of units
        return np.maximum(n_cells / 2, 5)
    # Where no label was rare, one that is renamed must show, though it is seldom the majority.
    expects_them = isinstance(encoder, CategoricalEncoder) and encoder.is_pooled
    return np.where(expects_them, n_cells / 2, np.minimum(n_cells / 2, np.maximum(n_cells / 5, 10)))


def _count_strangers(encoder: Encoder, X: Array) -> np.ndarray:
    """Return the number of strangers in each of the encoder's columns, and that of its cells."""
    counts = np.zeros((2, len(encoder.columns)))
    for rows in blocks(X.shape[0], X.shape[1], 2**20):
        block = to_numpy(dense(take_columns(X[rows, :], encoder.columns))).astype(float, copy=False)
        counts += encoder.strangers(block).sum(axis=0), (~np.isnan(block)).sum(axis=0)
    return counts
