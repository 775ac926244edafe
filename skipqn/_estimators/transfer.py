"""Carry a model over to a new encoding of its columns."""

import warnings

import numpy as np

from .._arrays.namespace import Place, to_numpy
from .._arrays.random import Random
from .._model.rbm import RBM
from .._tables.encoders.gaussian import GaussianEncoder
from .._tables.encoders.numeric import NumericEncoder
from .._tables.encoding import Encoding
from .._training.dataset import Dataset
from . import attributes

_HOST = Place().double
_MATCHING_ROWS, _MATCHING_ROUNDS = 2048, 8


def transferred(old: Encoding, model: RBM, new: Encoding, fresh: RBM, data: Dataset) -> RBM:
    """Return a model of the `new` encoding, in which each cell has its old effect.

    `model` is on the host in float64. Columns that cannot carry over take their weights from
    `fresh`, and the biases of all that changed are fitted to `data`.
    """
    before, after = (
        attributes.public_weights(e, m.at(_HOST)) for e, m in ((old, model), (new, fresh))
    )
    numbers = _probe_table(new)
    with warnings.catch_warnings(action="ignore"):
        old_numbers = _in_old_numbers(old, new, numbers)
        features = _shown_features(old, old_numbers), _shown_features(new, numbers)
    bounds = [np.searchsorted(e.components.column, np.arange(e.n_columns + 1)) for e in (old, new)]
    weights = after["components_"].T
    bias = after["intercept_visible_"]
    hidden_bias = before["intercept_hidden_"]
    (old_mean, old_scale) = _gaussian_moments(old)
    (mean, scale) = _gaussian_moments(new)
    is_near = (np.abs(np.log2(old_scale / scale)) < 1) & (np.abs(old_mean - mean) < 3 * scale)
    is_changed = np.ones(new.n_columns, bool)
    n_lost = 0
    for i in range(new.n_columns):
        was, now = (slice(*b[i : i + 2]) for b in bounds)
        x = features[0][:, was]
        y = features[1][:, now]
        own = before["components_"].T[was]
        is_gaussian = new.types[i] == "gaussian"
        is_one_level = old.types[i] == "numeric" and (x == x[0]).all() and (y != y[0]).any()
        if old.types[i] == "empty" or (is_gaussian and not is_near[i]) or is_one_level:
            n_lost += 1
            hidden_bias = hidden_bias + _typical(old, i, x) @ own - y.mean(axis=0) @ weights[now]
        elif x.shape == y.shape and np.allclose(x, y) and old.types[i] == new.types[i]:
            weights[now] = own
            bias[now] = before["intercept_visible_"][was]
            is_changed[i] = new.types[i] == "numeric"
            if is_gaussian:
                after["precision_"][i] = before["precision_"][i]
        else:
            centred = y - y.mean(axis=0)
            gram = centred.T @ centred
            ridge = 1e-4 * np.trace(gram) / len(gram) + 1e-12
            weights[now] = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ x) @ own
            hidden_bias = hidden_bias + x.mean(axis=0) @ own - y.mean(axis=0) @ weights[now]
    if n_lost == new.n_columns:  # the old hidden biases alone would leave the units stuck
        return fresh
    after |= {"components_": weights.T, "intercept_hidden_": hidden_bias}
    model = attributes.model_of(new, model.hidden, after, _HOST)
    is_changed |= _group_sizes(old) != _group_sizes(new)
    is_unit_changed = np.bincount(new.unit_of_column, is_changed, new.layer.n_units) > 0
    model = _with_matched_biases(model, is_unit_changed, data) if is_changed.any() else model
    return model.moved(0 * model.theta).at(fresh.place)


def _typical(encoding: Encoding, column: int, features: np.ndarray) -> np.ndarray:
    """Return the features of a column's usual value in training."""
    encoder, i = encoding.locate(column)
    if isinstance(encoder, NumericEncoder):
        return np.average(encoder.levels[i].basis, axis=0, weights=encoder.levels[i].weights)
    return (
        encoder.mean[i : i + 1] if isinstance(encoder, GaussianEncoder) else features.mean(axis=0)
    )


def _group_sizes(encoding: Encoding) -> np.ndarray:
    return np.bincount(encoding.unit_of_column)[encoding.unit_of_column]


def _gaussian_moments(encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Return each Gaussian column's mean and, if it varies, its scale. The rest are NaN."""
    means, scales = np.full((2, encoding.n_columns), np.nan)
    for encoder in encoding.encoders:
        if isinstance(encoder, GaussianEncoder):
            means[encoder.columns] = encoder.mean
            scales[encoder.columns] = encoder.scale * np.where(encoder.varies, 1, np.nan)
    return means, scales


def _probe_table(encoding: Encoding) -> np.ndarray:
    """Return numbers in which each column goes through its values or levels."""
    columns = {}
    for encoder in encoding.encoders:
        for i, column in enumerate(encoder.columns.tolist()):
            if isinstance(encoder, GaussianEncoder):
                columns[column] = encoder.mean[i] + encoder.scale[i] * np.array([-1.0, 1.0])
            else:
                columns[column] = encoder.representatives(i)
    size = max(2, *map(len, columns.values()))
    return np.stack([np.resize(columns[i], size) for i in range(len(columns))], axis=1).astype(
        float
    )


def _in_old_numbers(old: Encoding, new: Encoding, numbers: np.ndarray) -> np.ndarray:
    source = new.source_of(numbers)
    result = numbers.copy()
    for i in old.readers.keys() | new.readers.keys():
        try:
            result[:, i] = old.read_column(source, i)
        except ValueError:  # the column has changed its kind, so nothing carries over
            result[:, i] = np.nan
    return result


def _shown_features(encoding: Encoding, numbers: np.ndarray) -> np.ndarray:
    """Return what `components_` acts on."""
    features = encoding.layer.features(encoding.rows(numbers, _HOST, smooth=True).v)[
        :, encoding.components.entry
    ]
    is_raw = encoding.types[encoding.components.column] == "gaussian"
    features[:, is_raw] = np.nan_to_num(numbers[:, encoding.components.column[is_raw]])
    return features


def _with_matched_biases(model: RBM, is_changed: np.ndarray, data: Dataset) -> RBM:
    """Set some units' biases so that their mean, given the rows' hidden states, is the rows'."""
    visible = model.visible
    part = data.head(_MATCHING_ROWS)
    n = visible.n_features
    weights = to_numpy(part.weights)
    rows = visible.unpacked(_HOST.array(part.v))
    seen = np.ones(rows.shape)
    if part.missing is not None:
        seen -= visible.per_mean(_HOST.array(part.missing))
    shares = weights[:, None] * seen
    pseudo_share = 1 / (data.effective_size + 1)

    def mean_of(x: np.ndarray) -> np.ndarray:
        total = (shares * x).sum(axis=0) + pseudo_share * visible.neutral(_HOST)
        return total / (shares.sum(axis=0) + pseudo_share)

    def with_biases(biases: np.ndarray) -> RBM:
        proper = np.r_[biases[:n], visible.constrain(biases[n:])]
        return RBM.from_parts(visible, model.hidden, model.weights, proper, model.hidden_bias)

    usual = mean_of(rows)
    wanted = visible.field(usual)[0]
    h = model.hidden.draw(model.hidden_field(np.where(seen > 0, rows, usual)), Random(_HOST, 0))
    usual_input = np.r_[model.weights @ (weights @ h), np.zeros(visible.n_own)]
    is_free = is_changed[visible.unit_of_mean]
    model = with_biases(np.where(is_free, wanted - usual_input, model.visible_bias))
    for _ in range(_MATCHING_ROUNDS):
        step = wanted - visible.field(mean_of(model.visible_mean(h)))[0]
        model = with_biases(model.visible_bias + is_free * (0.8 * step).clip(-3, 3))
    return model
