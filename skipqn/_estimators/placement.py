"""Bring input to a fitted model a block at a time, and results back to where the input was."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._arrays.functions import BLOCK_CELLS, blocks
from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._inference.partition import LogPartition
from .._model.rbm import RBM
from .._tables import Encoder
from .._tables.encoder import EncodedRows, contains_nan


class PlacedModel(BaseEstimator):
    """A fitted estimator's state, and the plumbing that its methods share."""

    components_: Array
    visible: str
    device: str | None
    _encoder: Encoder
    _seed: int
    _n_draws: int
    _memory: dict[str, Any]
    _log_z_cache: dict[str, tuple[Array, LogPartition]]

    def __sklearn_is_fitted__(self) -> bool:
        return "_encoder" in self.__dict__

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def _model(self, place: Place) -> RBM:
        return self._encoder.model(self, place)

    def _starts(self, model: RBM) -> Array:
        return model.place.array(self._memory["hidden"])

    def _random(self, place: Place) -> Random:
        """Return a new stream, apart from those of training and log Z."""
        self._n_draws += 1
        return Random(place, self._seed, 2, self._n_draws)

    def _read(self, X: Any, method: str) -> tuple[Array, Place]:
        """Return the input as numbers, and the place where its results belong."""
        if not self.__sklearn_is_fitted__():  # the full check takes as long as one row's product
            check_is_fitted(self)
        X = self._encoder.validate(self, X, reset=False)
        return self._encoder.numbers(X), self._output_place(X, method)

    def _output_place(self, X: Any, method: str) -> Place:
        output, fitted = result_place(X), Place.of(self.components_)
        if fitted.xp is not np and (output.xp, output.device) != (fitted.xp, fitted.device):
            raise ValueError(
                f"Inputs passed to {type(self).__name__}.{method}() must use the same namespace "
                "and the same device as those passed to fit()."
            )
        return output

    def _workplace(self, output: Place) -> Place:
        """Return where to compute. A model stays usable on a machine that lacks its device."""
        if self.device is None:
            return output
        try:
            place = Place.named(self.device)
        except ValueError:
            return output
        return place.single if output.dtype == output.xp.float32 else place.double

    def _blocks(
        self, X: Array, place: Place, *, keeps_sparse: bool = True
    ) -> Iterator[tuple[slice, EncodedRows]]:
        width = self._encoder.units.size
        if (
            keeps_sparse
            and sparse.issparse(X)
            and self._encoder.keeps_zeros
            and not contains_nan(X)
        ):
            width = X.nnz // X.shape[0] if place.xp is np else width
        cells = BLOCK_CELLS * (64 if place.is_accelerator else 2)
        for where in blocks(X.shape[0], width + self._n_features_out, cells):
            yield (
                where,
                self._encoder.rows(X if where == slice(0, X.shape[0]) else X[where, :], place),
            )

    def _per_row(
        self,
        X: Any,
        method: str,
        score: Callable[[RBM, EncodedRows], Array],
        *,
        keeps_sparse: bool = True,
    ) -> Array:
        X, output = self._read(X, method)
        model = self._model(self._workplace(output).double)
        parts = self._blocks(X, model.place, keeps_sparse=keeps_sparse)
        return output.array(
            model.place.xp.concat([score(model, r) + r.log_offset for _, r in parts])
        )

    def _decoded(self, parts: Iterable[Array], output: Place) -> Array:
        exact = (self._encoder.decode(output.double.array(v)) for v in parts)
        return self._encoder.labels(output.xp.concat([output.array(values) for values in exact]))


def result_place(X: Any) -> Place:
    """Return the place of results for validated input: float32 stays, all else gives float64."""
    if isinstance(X, nw.DataFrame):
        return Place().double
    place = Place(dtype=X.dtype) if sparse.issparse(X) else Place.of(X)
    return place if place.dtype == place.xp.float32 else place.double
