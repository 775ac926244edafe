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
from .._tables.cells.labels import Labels
from .._tables.encoders.binary import BinaryEncoder
from .._tables.encoders.one_hot import OneHotEncoder
from .._tables.encoding import Encoding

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


class _Part(NamedTuple):
    """An encoder, and where its units lie among the layer's features and own biases."""

    encoder: Any
    features: slice
    own: slice

    @classmethod
    def find(cls, encoding: Encoding, name: str) -> "_Part | None":
        first_feature = first_own = 0
        for encoder in encoding.encoders:
            features = slice(first_feature, first_feature + encoder.layer.n_features)
            own = slice(first_own, first_own + encoder.layer.n_own)
            if encoder.name == name:
                return cls(encoder, features, own)
            first_feature = features.stop
            first_own = own.stop
        return None

    def per_feature(self, values: np.ndarray, others: float, n_features: int) -> np.ndarray:
        """Return `values` at this part's features, and `others` elsewhere."""
        result = np.full(n_features, others)
        result[self.features] = values
        return result


def _standardisation(gaussians: _Part, n_features: int, place: Place) -> tuple[Array, Array]:
    """Return each feature's mean and scale, in the input's units."""
    mean = gaussians.per_feature(gaussians.encoder.mean, 0.0, n_features)
    scale = gaussians.per_feature(gaussians.encoder.scale, 1.0, n_features)
    return place.array(mean), place.array(scale)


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
    place = model.place
    xp = model.place.xp
    double = model.place.double
    n = model.visible.n_features
    shown = encoding.components
    weights = model.weights
    bias = model.feature_bias
    hidden_bias = model.hidden_bias
    attributes = {}
    if numbers := _Part.find(encoding, "numeric"):  # the levels take over their features' biases
        shared = numbers.encoder.layer.bases.expand(bias[None, numbers.features])[0, :]
        attributes["intercept_levels_"] = model.own_bias[numbers.own] + shared
        is_kept = place.array(numbers.per_feature(np.zeros(1), 1.0, n))
        bias = is_kept * bias + 0.0
    if gaussians := _Part.find(encoding, "gaussian"):
        mean, scale = _standardisation(gaussians, n, double)
        # A constant column's weights are noise, which another scale would turn into features.
        factor = double.array(gaussians.per_feature(gaussians.encoder.varies, 1.0, n)) / scale
        precision = double.array(model.own_bias[gaussians.own]) / scale[gaussians.features] ** 2
        precision = place.array(precision)
        weights = place.array(double.array(weights) * factor[:, None])
        # The intercepts cancel these terms' large offsets, so they stay in float64 and start from
        # the rounded values.
        offset = _spread(double.array(precision), np.arange(n)[gaussians.features], n) * mean
        bias = double.array(bias) * factor + offset
        hidden_bias = double.array(hidden_bias) - mean @ double.array(weights)
        others = place.array(np.where(encoding.types == "gaussian", 0, np.nan))
        columns = gaussians.encoder.columns
        attributes["precision_"] = _spread(precision, columns, encoding.n_columns) + others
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
    gaussians = _Part.find(encoding, "gaussian") if "precision_" in public else None
    work = place.double if gaussians else place
    weights = work.array(public["components_"]).T
    bias = work.array(public["intercept_hidden_"])
    if weights.shape != (len(encoding.components.entry), bias.shape[0]):
        raise ValueError(
            f"components_ has shape {weights.T.shape}, but intercept_hidden_ and the columns need "
            f"{(bias.shape[0], len(encoding.components.entry))}."
        )
    if not encoding.shows_all_entries:
        weights = _spread(weights, encoding.components.entry, encoding.layer.n_features)
    if gaussians:
        mean, scale = _standardisation(gaussians, encoding.layer.n_features, work)
        bias = bias + mean @ weights
        weights = weights * scale[:, None]
    return place.array(weights), place.array(bias)


def model_of(encoding: Encoding, hidden: Layer, public: Mapping[str, Any], place: Place) -> RBM:
    """Undo `public_weights`."""
    double = place.double
    n = encoding.layer.n_features
    bias = double.array(public["intercept_visible_"])
    if not encoding.shows_all_entries:
        bias = _spread(bias, encoding.components.entry, n)
    own = {}
    if "intercept_levels_" in public:
        own["numeric"] = double.array(public["intercept_levels_"])
    if gaussians := _Part.find(encoding, "gaussian"):
        precision = _take(double.array(public["precision_"]), gaussians.encoder.columns)
        mean, scale = _standardisation(gaussians, n, double)
        bias = (bias - _spread(precision, np.arange(n)[gaussians.features], n) * mean) * scale
        own["gaussian"] = precision * scale[gaussians.features] ** 2
    parts = [own[encoder.name] for encoder in encoding.encoders if encoder.layer.n_own]
    visible_bias = place.array(place.xp.concat([bias, *parts]))
    weights, hidden_bias = hidden_parameters(encoding, public, place)
    return RBM.from_parts(encoding.layer, hidden, weights, visible_bias, hidden_bias)


def descriptions(encoding: Encoding) -> dict[str, Any]:
    """Return the attributes that describe the input."""
    ends = np.full((2, encoding.n_columns), np.nan)
    groups = []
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
