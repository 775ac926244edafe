"""What the classifier and the regressor share: pre-train, fine-tune, and predict."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.random import Random
from .._estimators.base import BaseRBM
from .._estimators.validation import check_weights, draw_seed
from .._tables.cells import frames
from .._tables.cells.column import Column, is_missing
from .._tables.cells.source import Source
from . import inputs
from .clock import Clock
from .ensemble import fit_ensemble
from .examples import Examples, distinct_rows, observations
from .inputs import Inputs
from .links import Link, Numbers, Softmax
from .network import Network
from .pretraining import Pretrained, layers_of

# Pre-training may take this share of `max_time`.
_PRETRAINING_SHARE = 1 / 3
# Where every image has a target, fine-tuning makes up for the rest of the RBM's fit.
_PRETRAINING_STEPS = 1500
# At first, a layer's fields are centred, and have at most this spread in so many rows.
_FIELD_SPREAD = 2.0
_PROBE_ROWS = 1024


class Predictor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Pretrained):
    """An estimator whose RBMs become a network that predicts the targets."""

    unlabeled: Any
    _networks: list[dict[str, Any]]
    _shares: np.ndarray
    _link: dict[str, Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return `y` as an array that keeps each cell's type, and the weights."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if hasattr(y, "toarray"):
            raise TypeError("y is sparse. Call its toarray().")
        if isinstance(y, np.ma.MaskedArray):
            y = np.ma.filled(y.astype(object), np.nan)
        if isinstance(y, list | tuple) and np.asarray(y).dtype.kind == "U":
            y = np.array(y, object)  # or a marker such as -1 would become text too
        y = np.asarray(y) if frames.is_frame(y) else to_numpy(y)
        n_rows = Source.of(X).shape[0]
        if y.shape[:1] != (n_rows,):
            raise ValueError(f"X has {n_rows} rows, but y has the shape {y.shape}.")
        return y, check_weights(sample_weight, n_rows)

    def _has_target(self, y: np.ndarray) -> np.ndarray:
        """Mark the cells of `y` that are not `unlabeled`."""
        is_gap = Column.of(y.ravel()).codes.reshape(y.shape) < 0
        if self.unlabeled is not None and is_missing(self.unlabeled):
            return ~is_gap
        if is_gap.any():
            raise ValueError(
                "Input y contains NaN. To train on rows without a target, set unlabeled=numpy.nan."
            )
        if self.unlabeled is None:
            return ~is_gap
        return y.astype(object) != (str(self.unlabeled) if y.dtype.kind == "U" else self.unlabeled)

    def _fit(
        self, X: Any, targets: np.ndarray, link: Link, weights: np.ndarray, clock: Clock
    ) -> None:
        """Fit to classes one-hot or to standardised numbers, which are NaN in unlabelled rows."""
        n_steps = None if np.isnan(targets[weights > 0]).any() else _PRETRAINING_STEPS
        estimator = self._pretrain(X, weights, clock, _PRETRAINING_SHARE, n_steps)
        with clock.catching_interrupt():
            self._fine_tune(estimator, X, targets, link, weights, clock)
            return
        # Ctrl-C came between the stages. With no time left, this takes no step.
        self._fine_tune(estimator, X, targets, link, weights, clock)

    def _fine_tune(
        self,
        estimator: Any,
        X: Any,
        targets: np.ndarray,
        link: Link,
        weights: np.ndarray,
        clock: Clock,
    ) -> None:
        layers = layers_of(estimator)
        rbm = layers[0]
        numbers = inputs.read(rbm, X)[0]
        rows, counts = distinct_rows([numbers, targets], weights)
        numbers = numbers[rows]
        learned = Inputs.learn(rbm, numbers, counts)
        # An amount in a sparse table is as likely to act linearly as one in a dense table.
        is_table = learned.is_table or (isinstance(link, Numbers) and not learned.is_image)
        # Guesses help where classes are clusters. In a table they would harden mistakes.
        guesses = isinstance(link, Softmax) and not is_table
        encode = partial(learned.matrix, rbm)
        examples = _examples(encode, numbers, targets[rows], counts, link, guesses)
        place = Place.named(rbm.device) if rbm.device else Place.of(rbm.components_)
        ensemble = fit_ensemble(
            _first_network(layers, learned, examples),
            examples,
            learned.is_plain(rbm) if is_table else None,
            Random(place.single, draw_seed(rbm.random_state)),
            clock,
            self._is_verbose,
        )
        self._adopt_layers(estimator, learned)
        self._networks = [network._asdict() for network in ensemble.networks]
        self._shares = ensemble.shares
        self._link = ensemble.link._asdict()
        self.n_networks_ = ensemble.n_tuned
        self.n_steps_ = ensemble.n_steps

    def _blocks(self, X: Any) -> tuple[Iterator[Array], Any]:
        rbm, numbers, dtype = self._read(X)
        return (block for _, block in Inputs(**self._inputs).blocks(rbm, numbers)), dtype

    def _expected(self, X: Any) -> np.ndarray:
        """Return the blend's class probabilities, or its standardised numbers."""
        blocks = self._blocks(X)[0]
        link = Numbers(**self._link) if self._link else Softmax()
        parts = []
        for block in blocks:
            blend = 0.0
            for share, saved in zip(self._shares, self._networks, strict=True):
                network = Network(**saved)
                outputs = network.outputs(network.activations(block))
                blend += share * link.mean(outputs)
            parts.append(blend)
        return np.concatenate(parts)

    def _units(self, X: Any) -> np.ndarray:
        """Return the last hidden layer, as a mean over the fine-tuned networks."""
        blocks, dtype = self._blocks(X)
        networks = [Network(**saved) for saved in self._networks[: self.n_networks_]]
        parts = [
            np.mean([network.activations(block)[-1] for network in networks], axis=0)
            for block in blocks
        ]
        return np.concatenate(parts, dtype=dtype)

    @property
    def _n_features_out(self) -> int:
        return len(layers_of(self.estimator_)[-1].intercept_hidden_)


def _examples(
    encode: Callable[[Array], Array],
    numbers: Array,
    targets: np.ndarray,
    counts: np.ndarray,
    link: Link,
    guesses: bool,
) -> Examples:
    """Take distinct rows, as the RBM's numbers. Keep the unlabelled ones only for `guesses`."""
    is_labelled = ~np.isnan(targets[:, 0])
    rows = np.flatnonzero(is_labelled)
    classes = targets[rows].argmax(axis=1) if isinstance(link, Softmax) else 0 * rows
    repeats = observations(numbers[rows], counts[rows], classes)
    weights = np.repeat(counts[rows] / repeats, repeats)
    rows = np.repeat(rows, repeats)
    offsets = np.zeros(targets[rows].shape)
    matrix = encode(numbers[rows])
    unlabelled = encode(numbers[~is_labelled]) if guesses and not is_labelled.all() else matrix[:0]
    return Examples(matrix, targets[rows], offsets, weights / weights.mean(), link, unlabelled)


def _first_network(layers: list[BaseRBM], learned: Inputs, examples: Examples) -> Network:
    """Return the network that starts from the RBMs' weights, and predicts nothing yet."""
    weights, biases = [], []
    means = units = examples.inputs[:_PROBE_ROWS]
    for depth, layer in enumerate(layers):
        own, bias = inputs.hidden_parameters(layer) if depth else learned.first_layer(layer)
        field = means @ own + bias
        if depth:  # the RBM saw the means below, so bring each unit to their centre and spread
            factors = means.std(axis=0) / (units.std(axis=0) + 0.1)
            own = factors[:, None] * own
            bias = field.mean(axis=0) - units.mean(axis=0) @ own
        means = inputs.hidden_means(layer, field)
        field = units @ own + bias
        scale = 1 / max(1, field.std(axis=0).mean() / _FIELD_SPREAD)
        threshold = field.mean()
        weights.append(scale * own)
        biases.append(scale * (bias - threshold))
        units = scale * np.maximum(field - threshold, 0)
    n_inputs = examples.inputs.shape[1]
    n_outputs = examples.targets.shape[1]
    return Network(
        [*weights, np.zeros((len(biases[-1]), n_outputs))],
        [*biases, np.zeros(n_outputs)],
        np.zeros((n_inputs, n_outputs)),
        np.zeros(n_inputs),
    )
