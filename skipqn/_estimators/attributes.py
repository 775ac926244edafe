"""Convert between a model and an estimator's public attributes, which are in the input's units."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._arrays.namespace import Array, Place
from .._model.binary import Binary
from .._model.concatenation import concatenate
from .._model.gaussian import UnitGaussian
from .._model.layer import Layer
from .._model.rbm import RBM
from .._model.relu import ReLU
from .._tables.binary import BinaryEncoder
from .._tables.encoding import Encoding
from .._tables.gaussian import GaussianEncoder
from .._tables.labels import Labels
from .._tables.one_hot import OneHotEncoder

HIDDEN_LAYERS: dict[str, Callable[[int], Layer]] = {
    "binary": Binary,
    "gaussian": UnitGaussian,
    "relu": ReLU,
}
OPTIONAL = "feature_range_", "precision_", "categories_", "intercept_levels_"


def hidden_types(hidden: str | Mapping[str, float], n_components: int) -> np.ndarray:
    """Return each hidden unit's type, from one type or from shares."""
    shares = {hidden: 1.0} if isinstance(hidden, str) else hidden
    kinds = [kind for kind in HIDDEN_LAYERS if kind in shares]
    ends = np.rint(
        np.cumsum([0, *(shares[k] for k in kinds)]) / sum(shares.values()) * n_components
    )
    return np.repeat(np.array(kinds, object), np.diff(ends).astype(int))


def hidden_layer(types: np.ndarray) -> Layer:
    return concatenate([HIDDEN_LAYERS[kind](len(list(run))) for kind, run in groupby(types)])


class _Gaussians(NamedTuple):
    """Where an encoding's Gaussian units are, and their standardisation, for each feature."""

    encoder: GaussianEncoder
    linked: slice
    unlinked: slice
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding) -> "_Gaussians | None":
        first, size = 0, encoding.layer.size
        for encoder in encoding.encoders:
            n = encoder.layer.n_features
            if isinstance(encoder, GaussianEncoder):
                mean, scale = (
                    np.zeros(encoding.layer.n_features),
                    np.ones(encoding.layer.n_features),
                )
                mean[first : first + n], scale[first : first + n] = encoder.mean, encoder.scale
                return cls(encoder, slice(first, first + n), slice(size - n, size), mean, scale)
            first += n
        return None


def _take(x: Array, index: np.ndarray) -> Array:
    """Take rows of `x`, where -1 stands for zeros."""
    place = Place.of(x)
    padded = place.xp.concat([x, 0 * x[:1, ...]])
    return place.xp.take(padded, place.move(index % padded.shape[0]), axis=0)


def _spread(x: Array, positions: np.ndarray, size: int) -> Array:
    """Return `size` rows of zeros, with those of `x` at `positions`."""
    index = np.full(size, -1)
    index[positions] = np.arange(len(positions))
    return _take(x, index)


def public_weights(encoding: Encoding, model: RBM) -> dict[str, Array]:
    """Return the attributes that hold the parameters."""
    place, n, shown = model.place, model.visible.n_features, encoding.components
    xp, double, attributes = place.xp, place.double, {}
    weights, hidden_bias, n_plain = model.coefficients, model.hidden_bias, model.visible.n_plain
    bias = xp.concat([model.visible_bias[:n_plain], place.full(n - n_plain, 0.0)])
    if gaussians := _Gaussians.of(encoding):
        encoder, mean, scale = (
            gaussians.encoder,
            double.array(gaussians.mean),
            double.array(gaussians.scale),
        )
        # A constant column's weights are noise, which another scale would turn into features.
        varies = np.ones(n)
        varies[gaussians.linked] = encoder.varies
        factor = double.array(varies) / scale
        precision = place.array(
            double.array(model.visible_bias[gaussians.unlinked]) / scale[gaussians.linked] ** 2
        )
        weights = place.array(double.array(weights) * factor[:, None])
        # The intercepts cancel these terms' large offsets, so they stay in float64 and start from
        # the rounded values.
        offset = _spread(double.array(precision), np.arange(n)[gaussians.linked], n) * mean
        bias = double.array(bias) * factor + offset
        hidden_bias = double.array(hidden_bias) - mean @ double.array(weights)
        others = place.array(np.where(encoding.types == "gaussian", 0, np.nan))
        attributes["precision_"] = _spread(precision, encoder.columns, encoding.n_columns) + others
    if n_plain < n:
        attributes["intercept_levels_"] = xp.asarray(
            model.visible_bias[n_plain : model.visible.n_linked], copy=True
        )
    if not encoding.shows_all_entries:
        references = _take(weights, np.unique(shown.reference))
        hidden_bias = hidden_bias + Place.of(hidden_bias).array(xp.sum(references, axis=0))
        weights, bias = (_take(x, shown.entry) - _take(x, shown.reference) for x in (weights, bias))
    return attributes | {
        "components_": xp.asarray(weights + 0.0).T,
        "intercept_visible_": xp.asarray(bias, copy=True),
        "intercept_hidden_": xp.asarray(hidden_bias, copy=True),
    }


def hidden_parameters(
    encoding: Encoding, public: Mapping[str, Any], place: Place
) -> tuple[Array, Array]:
    """Return the weights and biases that act on the visible features."""
    gaussians = _Gaussians.of(encoding) if "precision_" in public else None
    work = place.double if gaussians else place
    weights, bias = work.array(public["components_"]).T, work.array(public["intercept_hidden_"])
    if weights.shape != (len(encoding.components.entry), bias.shape[0]):
        raise ValueError(
            f"components_ has shape {weights.T.shape}, but intercept_hidden_ and the columns need "
            f"{(bias.shape[0], len(encoding.components.entry))}."
        )
    if not encoding.shows_all_entries:
        weights = _spread(weights, encoding.components.entry, encoding.layer.n_features)
    if gaussians:
        bias = bias + work.array(gaussians.mean) @ weights
        weights = weights * work.array(gaussians.scale)[:, None]
    return place.array(weights), place.array(bias)


def model_of(encoding: Encoding, hidden: Layer, public: Mapping[str, Any], place: Place) -> RBM:
    """Undo `public_weights`."""
    double, n = place.double, encoding.layer.n_features
    bias = double.array(public["intercept_visible_"])
    if not encoding.shows_all_entries:
        bias = _spread(bias, encoding.components.entry, n)
    levels, unlinked = (
        [double.array(public[name]) for name in ["intercept_levels_"] if name in public],
        [],
    )
    if gaussians := _Gaussians.of(encoding):
        precision = _take(double.array(public["precision_"]), gaussians.encoder.columns)
        mean, scale = double.array(gaussians.mean), double.array(gaussians.scale)
        bias = (bias - _spread(precision, np.arange(n)[gaussians.linked], n) * mean) * scale
        unlinked.append(precision * scale[gaussians.linked] ** 2)
    weights, hidden_bias = hidden_parameters(encoding, public, place)
    layer = encoding.layer
    bias = layer.expand(bias[:, None])[:, 0]
    parts = [bias[: layer.n_plain], *(bias[layer.n_plain :] + own for own in levels), *unlinked]
    visible_bias = place.array(place.xp.concat(parts))
    return RBM.from_parts(encoding.layer, hidden, weights, visible_bias, hidden_bias)


def descriptions(encoding: Encoding) -> dict[str, Any]:
    """Return the attributes that describe the input."""
    ends, groups = np.full((2, encoding.n_columns), np.nan), []
    for encoder in encoding.encoders:
        if isinstance(encoder, OneHotEncoder):
            groups += np.split(encoder.columns, np.cumsum(encoder.sizes)[:-1])
            encoder = encoder.bits
        if isinstance(encoder, BinaryEncoder):
            ends[:, encoder.columns] = encoder.low, encoder.high
    labels = {i: r.labels for i, r in encoding.readers.items() if isinstance(r, Labels)}
    attributes = {"visible_types_": encoding.types.tolist(), "one_hot_groups_": groups}
    if labels:
        blank = {i: np.empty(0) for i in encoding.empty_columns}
        attributes["categories_"] = (
            [(blank | labels).get(i) for i in range(encoding.n_columns)]
            if blank
            else [labels.get(i) for i in range(encoding.n_columns)]
        )
    if not np.isnan(ends).all():
        attributes["feature_range_"] = tuple(ends)
    return attributes
