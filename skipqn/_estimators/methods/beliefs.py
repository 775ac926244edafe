"""Hide some columns from the RBM, and read its distribution of them."""

import numpy as np

from ..._arrays.namespace import Array, Place, to_numpy
from ..._tables.encoders.encoder import EncodedRows
from ..._tables.encoding import Encoding


def hiding(encoding: Encoding, rows: EncodedRows, is_hidden: np.ndarray) -> EncodedRows:
    """Make numeric cells missing. NaN would not do that where a gap is a level."""
    place = Place.of(rows.v)
    missing = np.zeros((len(is_hidden), encoding.layer.n_units))
    columns = list(encoding.levels)
    missing[:, encoding.unit_of_column[columns]] = is_hidden[:, columns]
    if rows.missing is not None:
        missing = np.maximum(missing, to_numpy(rows.missing))
    return rows._replace(missing=place.array(missing))


def beliefs_of(encoding: Encoding, means: Array, columns: list[int]) -> dict[int, np.ndarray]:
    """Return the probabilities of some columns' outcomes, from means of the visible layer."""
    means = to_numpy(means)
    beliefs = {}
    for column in columns:
        encoder, i = encoding.locate(column)
        _, matrix, offset = encoder.outcomes(i)
        beliefs[column] = (means[:, entries_of_levels(encoding, column)] @ matrix + offset).clip(0)
    return beliefs


def entries_of_levels(encoding: Encoding, column: int) -> np.ndarray:
    """Return where a column's levels lie in a mean. A number's come after its features."""
    entries = encoding.layer.entries_of_unit[encoding.unit_of_column[column]].host
    levels = encoding.levels.get(column)
    return entries[-len(levels.weights) :] if levels else entries
