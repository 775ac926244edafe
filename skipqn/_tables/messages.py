"""Messages about columns that can be read, but probably not as their owner meant."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.functions import blocks
from .._arrays.namespace import Array, to_numpy
from .._arrays.sparse import dense
from .cells.labels import twins
from .cells.source import column_name, take_columns, take_rows
from .encoders.categorical import CategoricalEncoder
from .encoders.encoder import Encoder

_CHECKED_ROWS, _ENOUGH_CELLS, _NAMED_COLUMNS = 1000, 50, 5
# Digits with a little around them, as in $1,200, 12 kg, 9:30 pm, 1/2/2003 or Jan 5, 2021.
_NUMBER_OR_DATE = re.compile(
    r"(\W{0,3}|[A-Z]{3} )\d[-+\d\s.,:/'eT]*\D{0,4}"
    r"|.{0,9}(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W+\d\d?\d?\d?\b.*"
)
# With fewer than so many such labels, they are more likely the names of bands or grades.
_MIN_NUMBERS = 10


def message_on_text(labels: np.ndarray) -> str | None:
    """Return what looks wrong with labels that nobody has called labels, if anything does."""
    if labels.dtype != object:
        return None
    is_number = np.array([bool(_NUMBER_OR_DATE.fullmatch(str(x).strip())) for x in labels], bool)
    if is_number.sum() >= _MIN_NUMBERS and is_number.mean() > 0.75:
        words = ", ".join(map(repr, labels[~is_number][:3]))
        return (
            f"the values look like numbers or dates, such as {labels[is_number][0]!r}, "
            + f"except for {words}, " * bool(words)
            + "but are read as labels. Convert the column, or make it categorical."
        )
    if pair := twins(labels):
        return (
            f"the labels {pair[0]!r} and {pair[1]!r} differ only in case or spaces, and are kept "
            "apart. Clean the column, or make it categorical."
        )
    return None


def message_on_rare_labels(share: float) -> str | None:
    if share <= 0.5:
        return None
    return "most labels are too rare to learn from. Drop the column if it holds identifiers."


def messages_on_rows(encoders: Sequence[Encoder], X: Array, names: list[Any] | None) -> list[str]:
    """Name the columns of numbers in which many cells are unlike those in training."""
    encoders = [e for e in encoders if type(e).are_unfamiliar is not Encoder.are_unfamiliar]
    some = X
    messages = []
    if encoders and X.shape[0] > _CHECKED_ROWS:
        rows = np.random.default_rng(0).integers(X.shape[0], size=_CHECKED_ROWS)
        some = take_rows(X, np.sort(rows))
    for encoder in encoders:
        counts, n_cells = _count_unfamiliar(encoder, some)
        if some is not X and n_cells.min() < _ENOUGH_CELLS:
            counts, n_cells = _count_unfamiliar(encoder, X)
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
    """Return how many unfamiliar cells each column may have without a message."""
    if encoder.name == "numeric":  # a few far numbers are outliers, and not a change of units
        return np.maximum(n_cells / 2, 5)
    # Where no label was rare, one that is renamed must show, though it is seldom the majority.
    few = np.minimum(n_cells / 2, np.maximum(n_cells / 5, 10))
    if not isinstance(encoder, CategoricalEncoder):
        return few
    most = np.maximum(n_cells * (1 + encoder.unseen_shares) / 2, 5)
    return np.where(encoder.is_pooled, most, few)


def _count_unfamiliar(encoder: Encoder, X: Array) -> np.ndarray:
    """Count the unfamiliar cells in each of the encoder's columns, and all its cells."""
    counts = np.zeros((2, len(encoder.columns)))
    for rows in blocks(X.shape[0], X.shape[1], 2**20):
        block = to_numpy(dense(take_columns(X[rows, :], encoder.columns))).astype(float, copy=False)
        counts += encoder.are_unfamiliar(block).sum(axis=0), (~np.isnan(block)).sum(axis=0)
    return counts
