"""Bring input to a fitted model a block at a time, and results back to where the input was."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

import array_api_compat
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._arrays.functions import BLOCK_CELLS, blocks, where_rows
from ..._arrays.namespace import Array, DeviceMissing, Place, namespace, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._inference.analysis import Analysis
from ..._inference.incomplete.clamping import PartialRows
from ..._model.layer import Layer
from ..._model.rbm import RBM
from ..._tables.cells import frames
from ..._tables.cells.source import Source
from ..._tables.encoders.encoder import EncodedRows
from ..._tables.encoding import Encoding
from ..._tables.writing import as_table
from .. import attributes
from ..fitted_model import FittedModel
from ..limits import check_proper
from ..validation import SEEDS, check_argument, draw_seed

F = TypeVar("F", bound=Callable[..., Any])
# log Z may take this share of the sweeps that training took.
_LOG_Z_SHARE = 0.6


class Input(NamedTuple):
    """Validated input, its numbers, and the place where its results belong."""

    source: Source
    numbers: Array
    output: Place


def read_source(estimator: Any, X: Any, *, reset: bool, y: Any = "no_validation") -> Source:
    """Check the input's type, shape and column names, without converting its values."""
    if frames.is_frame(X):
        validate_data(estimator, X, y, reset=reset, skip_check_array=True)
        return Source.of(X)
    source = Source.of(X)
    if isinstance(X, np.memmap) and source.matrix is not None:
        source = Source(X)  # its type says that it must not be moved as a whole
    has_names = hasattr(estimator, "feature_names_in_")
    if not (reset or has_names) and source.shape[1] == getattr(estimator, "n_features_in_", None):
        return source  # nothing is left to check, and checking takes longer than one row's product
    shaped = np.broadcast_to(0, source.shape) if source.matrix is None else source.matrix
    validate_data(estimator, shaped, y, reset=reset, skip_check_array=True)
    return source


def on_its_device(method: F) -> F:
    """Run a method with the device of a CuPy input, or of a CuPy model, as the current one."""

    @wraps(method)
    def wrapped(self: Any, *arguments: Any, **options: Any) -> Any:
        for x in *arguments[:1], options.get("X"), self.__dict__.get("components_"):
            if x is not None and array_api_compat.is_cupy_array(x):
                with x.device:
                    return method(self, *arguments, **options)
        return method(self, *arguments, **options)

    return wrapped  # type: ignore[return-value]


_cached_layer = lru_cache(16)(lambda types: attributes.hidden_layer(np.array(types, object)))


class PlacedModel(BaseEstimator):
    """A fitted estimator's state, and the plumbing that its methods share."""

    components_: Array
    intercept_hidden_: Array
    device: str | None
    random_state: Any
    _fitted: FittedModel
    _n_draws: int
    _cache: dict[str, Analysis]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    @property
    def _encoding(self) -> Encoding:
        return self._fitted.encoding

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    @property
    def hidden_types_(self) -> np.ndarray:
        """Each hidden unit's type. It is kept as a list, since other array libraries lack text."""
        if "hidden_types_" not in self.__dict__:
            raise AttributeError("hidden_types_ exists only after a fit.")
        types = np.array(self.__dict__["hidden_types_"], object)
        types.flags.writeable = False  # a change to this copy would be lost
        return types

    @hidden_types_.setter
    def hidden_types_(self, types: Any) -> None:
        self.__dict__["hidden_types_"] = list(types)

    @property
    def _hidden_types(self) -> np.ndarray:
        return self._fitted.units.types_of(to_numpy(self.intercept_hidden_), self.hidden_types_)

    @property
    def _hidden(self) -> Layer:
        return _cached_layer(tuple(self._hidden_types))

    @property
    def _hidden_states(self) -> np.ndarray:
        return self._fitted.units.states_of(to_numpy(self.intercept_hidden_), self._hidden_types)

    def _model(self, place: Place) -> RBM:
        return attributes.model_of(self._encoding, self._hidden, self.__dict__, place)

    def _analysis(self, place: Place) -> Analysis:
        """Return what is known of the present weights, which is kept until they change."""
        model = self._model(place.double)
        known = self._cache.get("analysis")
        is_same = (
            known
            and known.model.place == model.place
            and known.model.theta.shape == model.theta.shape
        )
        if known is None or not is_same or not bool(place.xp.all(known.model.theta == model.theta)):
            fitted = self._fitted
            effort = _LOG_Z_SHARE * fitted.rows_drawn
            known = self._cache["analysis"] = Analysis(
                check_proper(model),
                self._hidden_states,
                fitted.seed,
                effort,
                fitted.absent_share,
                fitted.densest_share,
            )
        return known

    def _own_analysis(self) -> Analysis:
        check_is_fitted(self)
        return self._analysis(self._workplace(Place.of(self.components_)))

    def _random(self, place: Place, random_state: Any) -> Random:
        """Return a stream for one call, apart from those of training and log Z."""
        check_argument("random_state", random_state, SEEDS)
        if random_state is not None or self.random_state is None:
            return Random(place, draw_seed(random_state), 2)
        self._n_draws += 1
        return Random(place, self._fitted.seed, 2, self._n_draws)

    def _read(self, X: Any, method: str) -> Input:
        if not self.__sklearn_is_fitted__():  # the full check takes as long as one row's product
            check_is_fitted(self)
        source = read_source(self, X, reset=False)
        numbers = self._encoding.read(source)
        self._encoding.warn_of_unfamiliar_cells(numbers)
        return Input(source, numbers, self._output_place(source.place, method))

    def _output_place(self, place: Place, method: str) -> Place:
        fitted = Place.of(self.components_)
        if fitted.xp is not np and (place.xp, place.device) != (fitted.xp, fitted.device):
            raise ValueError(
                f"Inputs passed to {type(self).__name__}.{method}() must use the same namespace "
                "and the same device as those passed to fit()."
            )
        return place

    def _workplace(self, output: Place) -> Place:
        """Return where to compute. A model stays usable on a machine that lacks its device."""
        if self.device is None:
            return output
        try:
            place = Place.named(self.device)
        except DeviceMissing:
            return output
        return place.single if output.dtype == output.xp.float32 else place.double

    def _blocks(
        self, X: Array, place: Place, *, smooth: bool = False, keeps_sparse: bool = True
    ) -> Iterator[tuple[slice, EncodedRows]]:
        width = self._encoding.layer.full_size
        if keeps_sparse and sparse.issparse(X) and self._encoding.keeps_zeros and place.xp is np:
            width = width if np.isnan(X.data).any() else X.nnz // X.shape[0]
        cells = BLOCK_CELLS * (64 if place.is_accelerator else 2)
        for where in blocks(X.shape[0], width + self._n_features_out, cells):
            block = X if where == slice(0, X.shape[0]) else X[where, :]
            yield where, self._encoding.rows(block, place, smooth=smooth)

    def _decoded(
        self,
        parts: Iterable[Array],
        output: Place,
        random: Random | None = None,
        encoding: Encoding | None = None,
    ) -> Array:
        """Return the numbers that blocks of means stand for, or with `random`, blocks of states."""
        encoding = encoding or self._encoding
        # Bits need no arithmetic, and the others need float64 until they are in the input's units.
        work = output if encoding.keeps_zeros and random else output.double
        kept = output.double if encoding.readers else output
        return output.xp.concat([kept.array(encoding.decode(work.array(v), random)) for v in parts])

    def _as_rows(self, numbers: Array, output: Place) -> Any:
        """Return new rows as an array, or as a frame if the training data or `set_output` asks."""
        asked = self.__dict__.get("_sklearn_output_config", {}).get("transform")
        asked = asked or get_config()["transform_output"]
        layout = self._encoding.layout
        own = layout.library if layout and self._encoding.gives_frames else None
        return as_table(self._encoding, numbers, output, own if asked == "default" else asked)


def row_means(analysis: Analysis, rows: EncodedRows) -> Array:
    """Return the rows in the layout of means, with each missing unit at its conditional mean."""
    complete = analysis.model.visible.unpacked(dense(rows.v))
    return where_incomplete(rows, complete, lambda r: analysis.conditionals.means(r)[0])


def where_incomplete(
    rows: EncodedRows, complete: Array, answer: Callable[[PartialRows], Array]
) -> Array:
    """Replace the results `complete` in the rows that have missing cells."""
    if rows.missing is None:
        return complete
    xp = namespace(rows.missing)
    is_incomplete = xp.any(rows.missing > 0, axis=1)
    if not (index := xp.nonzero(is_incomplete)[0]).shape[0]:
        return complete
    results = answer(PartialRows(rows.v, rows.missing, rows.ruled_out).take(index))
    return where_rows(is_incomplete, Place.of(complete).array(results), complete)
