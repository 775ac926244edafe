"""Read a fitted model's weights in terms of the user's columns and labels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, Place, to_numpy
from ..._model.independent import Independent
from ..._tables.cells.labels import as_text
from ..._tables.cells.source import take_rows
from ..._tables.encoders.binary import FlagEncoder
from ..._tables.encoders.categorical import CategoricalEncoder
from ..._tables.encoders.encoder import Encoder
from ..._tables.encoders.gaussian import GaussianEncoder
from ..._tables.encoders.numeric import NumericEncoder
from ..._tables.encoders.one_hot import OneHotEncoder
from ..._tables.encoders.sparse import SparseEncoder
from ..._tables.encoding import Encoding
from ..limits import check_memory
from .fitted import FittedRBM
from .placement import row_means

_HOST, _MAX_ROWS = Place().double, 2000


def unit_effects(rbm: FittedRBM) -> tuple[list[str], np.ndarray]:
    """Return names, and the hidden units' effects on them, of shape (n_hidden, n_names)."""
    model = rbm._model(_HOST)
    encoding = rbm._encoding
    names = []
    effects = []
    mean = model.visible_mean(_HOST.array(rbm._hidden_states)).mean(axis=0)
    for column, title in enumerate(encoding.titles):
        entries = model.visible.entries_of_unit[encoding.unit_of_column[column]].host
        weights = model.weights[entries[entries < model.visible.n_features]]
        shares = mean[entries] + 1e-12
        encoder, i = encoding.locate(column)
        if isinstance(encoder, NumericEncoder):  # training's counts have no sampling noise
            shares = encoder.levels[i].weights
            weights = encoder.levels[i].basis @ weights
        if isinstance(encoder, GaussianEncoder):
            names.append(f"{title}: high")
            effects.append(2 * weights[0])
        elif isinstance(encoder, SparseEncoder):
            names.append(title)
            effects.append(weights[0])
        elif encoder.name == "binary":
            label = as_text(encoding.cells(column, encoder.outcomes(i)[0])[0][1])
            is_plain = column not in encoding.readers and label == "1"
            is_pixel = not isinstance(encoder, FlagEncoder)
            names.append(title if is_plain or is_pixel or label == "True" else f"{title} = {label}")
            effects.append(weights[0])
        else:
            for suffix, part in _contrasts(encoding, encoder, i, shares):
                rest = shares - part + 1e-12
                names.append(title + suffix)
                effects.append((part / part.sum() - rest / rest.sum()) @ weights)
    return names, np.reshape(effects, (-1, model.hidden.size)).T


def _contrasts(
    encoding: Encoding, encoder: Encoder, i: int, shares: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a name for each part of a column's mass that is set against the rest."""
    column = int(encoder.columns[i])
    each = np.diag(shares)
    if isinstance(encoder, OneHotEncoder):
        yield "", shares * encoder.outcomes(i)[1][:, 1]
    elif isinstance(encoder, CategoricalEncoder):
        labels = encoding.cells(column, encoder.representatives(i))[0]
        for level, label in enumerate(map(as_text, labels)):
            yield ": rare labels" if level == encoder.levels[i][-1] else f" = {label}", each[level]
    elif isinstance(encoder, NumericEncoder):
        levels = encoder.levels[i]
        on_scale = shares * (np.arange(len(shares)) < levels.n_intervals)
        ends = np.r_[0, np.cumsum(on_scale)] / on_scale.sum()
        for third, name in enumerate(["low", "middle", "high"]):
            yield f": {name}", np.diff(ends.clip(third / 3, (third + 1) / 3)) * on_scale.sum()
        for level, mark in enumerate(
            encoding.cells(column, levels.marks).values, levels.n_intervals
        ):
            yield f" = {as_text(mark)}", each[level]


def couplings(rbm: FittedRBM, numbers: Array) -> np.ndarray:
    """Return the standard deviation of each pair of columns' second-order term in log p."""
    analysis = rbm._analysis(_HOST)
    encoding = rbm._encoding
    model = analysis.model
    visible = analysis.model.visible
    n = analysis.model.visible.n_features
    check_memory(
        24.0 * encoding.n_columns**2, f"A table of {encoding.n_columns:,} squared couplings"
    )
    numbers = take_rows(
        numbers, np.linspace(0, numbers.shape[0] - 1, min(numbers.shape[0], _MAX_ROWS)).astype(int)
    )
    mean = variance = 0.0
    for _, rows in rbm._blocks(
        numbers if sparse.issparse(numbers) else to_numpy(numbers), _HOST, keeps_sparse=False
    ):
        v = row_means(analysis, rows)
        field = model.hidden_field(v)
        mean = mean + v.sum(axis=0, keepdims=True) / numbers.shape[0]
        variance = (
            variance
            + model.hidden.variance(field, model.hidden.mean(field)).sum(axis=0) / numbers.shape[0]
        )
    weights = (model.weights * np.sqrt(variance)).T
    alone = Independent.with_mean(visible, mean)
    multiply = alone.layer.covariance(alone.field, mean)
    spread = visible.features(multiply(np.pad(weights, [(0, 0), (0, visible.n_own)])))
    members = sparse.csr_array((np.ones(n), (visible.unit_of_feature, np.arange(n))))
    squares = np.zeros((visible.n_units, visible.n_units))
    for part in blocks(n, n, 2**22):
        terms = (weights[:, part].T @ weights) * (spread[:, part].T @ spread)
        squares += members[:, part] @ (terms @ members.T)
    np.fill_diagonal(squares, 0)
    strengths = np.sqrt(np.maximum(squares + squares.T, 0) / 2)
    return strengths[np.ix_(encoding.unit_of_column, encoding.unit_of_column)]
