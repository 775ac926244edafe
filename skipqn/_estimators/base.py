"""Fitting, which all four estimators share."""

import copy
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import array_api_compat
import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from .._arrays.namespace import Place, to_numpy
from .._arrays.threads import taking_blas_threads
from .._inference import scores
from .._tables.relations import Relations
from .._training.objectives.prior import Prior
from .._training.solvers.solver import Solver
from . import attributes, saving
from .fitted_model import FittedModel, HiddenUnits
from .methods.fitted import FittedRBM
from .methods.placement import on_its_device, read_source
from .monitor import Diverged, Monitor
from .preparation import Call, Previous, Run, prepare_fit
from .settings import Settings
from .streams.chunk import Chunk
from .streams.stream import Stream
from .validation import check_parameters, check_weights

_MAX_HISTORY, _KEPT_CHAINS = 1000, 256
_SEARCH_GROWTH = 1.5
_REMEDIES = {
    "learning_rate": "lower learning_rate or leave it 'auto'",
    "step": "leave step='auto'",
    "alpha": "raise alpha",
}


class BaseRBM(CallbackSupportMixin, FittedRBM, metaclass=ABCMeta):
    """An RBM estimator that lacks only its parameters and its solver."""

    n_components: int
    n_iter: int | str
    max_time: float | None
    n_iter_no_change: int
    warm_start: bool
    alpha_: float
    l1_ratio_: float
    converged_: bool
    n_iter_: int
    _stream: Stream | None

    @abstractmethod
    def _solver(self) -> Solver: ...

    @on_its_device
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. An error leaves the estimator as it was; Ctrl-C keeps the work so far.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        is_torch = self.device is not None or array_api_compat.is_torch_array(X)
        with nullcontext() if is_torch else taking_blas_threads():  # PyTorch has its own threads
            monitor = self._train("fit", X, y, sample_weight)
        has_hit_bound = monitor.has_finished and not self.converged_
        if self.n_iter == "auto" and self.max_time is None and has_hit_bound:
            message = (
                f"The fit was still gaining when it reached its bound, after {self.n_iter_} "
                "passes. Set n_iter or max_time to train for longer."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    @on_its_device
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows. Chunks may have any size, and come in any order.

        The parameters are those of `fit`. `n_iter`, `max_time` and `early_stopping` have no effect.
        """
        self._train("partial_fit", X, y, sample_weight)
        return self

    def _call(self, X: Any, sample_weight: Any = None, *, is_chunk: bool = False) -> Call:
        """Check the parameters and the input."""
        started = time.perf_counter()
        check_parameters(parameters := self.get_params(deep=False))
        resumes = (is_chunk or self.warm_start) and self.__sklearn_is_fitted__()
        source = read_source(self, X, reset=not resumes)
        weights = check_weights(sample_weight, source.shape[0], are_part=is_chunk)
        previous = self._previous() if resumes else None
        return Call(Settings.of(parameters, self._solver()), X, source, weights, previous, started)

    def _previous(self) -> Previous:
        prior = Prior(self.alpha_, self.l1_ratio_, self._fitted.n_rows)
        place = Place.of(self.components_)
        return Previous(
            self._fitted, self._model, self._hidden_types, self._hidden_states, prior, place
        )

    def _open_stream(self) -> Stream | None:
        """Return the stream that `partial_fit` left, marked if the weights were edited since."""
        if (stream := self.__dict__.get("_stream")) is None:
            return None
        average = stream.state.average.at(Place.of(self.components_))
        is_unedited = all(
            np.array_equal(to_numpy(x), to_numpy(getattr(self, name)), equal_nan=True)
            for name, x in attributes.public_weights(stream.encoding, average).items()
        )
        return stream if is_unedited else stream.edited()

    def _train(self, task: str, X: Any, y: Any, sample_weight: Any) -> Monitor:
        """Run a call to its end, and take on its result. On an error, stay as before."""
        before, monitor = dict(self.__dict__), None
        try:
            # Overflow in a diverging fit is reported once, by the monitor.
            with np.errstate(all="ignore"):
                call = self._call(X, sample_weight, is_chunk=task == "partial_fit")
                chunk = Chunk(call, self._open_stream()) if task == "partial_fit" else None
                run = chunk.run if chunk else prepare_fit(call)
                relations = _relations(call, run, chunk)
                monitor = Monitor(run, self.n_iter_no_change, call.started)
                fitted = partial(_attributes, call, run, relations, monitor, chunk, before)
                # scikit-learn's callback hooks are experimental, so only callbacks rely on them.
                if self.__dict__.get("_skl_callbacks"):
                    hook = {"X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
                    self._follow_with_callbacks(run, monitor, fitted, task, hook)
                    return monitor
                with self._progress_bar() as bar:
                    while not monitor.follow(run.steps, bar):
                        pass
                monitor.check()
            self._adopt(fitted())
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and monitor and monitor.latest:
                monitor.record(monitor.latest)
                self._adopt(fitted())
                raise
            self.__dict__ = before
            if isinstance(error, Diverged | np.linalg.LinAlgError):
                remedies = [text for name, text in _REMEDIES.items() if hasattr(self, name)]
                message = (
                    "Training diverged, so the estimator keeps its earlier state. To avoid it, "
                )
                raise ValueError(message + ", or ".join(remedies) + ".") from None
            raise
        return monitor

    @with_callbacks
    def _follow_with_callbacks(
        self,
        run: Run,
        monitor: Monitor,
        fitted: Callable[[], dict[str, Any]],
        task: str,
        hook: dict[str, Any],
    ) -> None:
        context, stop = self._init_callback_context(task, max_subtasks=None), False
        context.call_on_fit_task_begin(estimator=self, **hook)
        with self._progress_bar() as bar:
            while not stop:
                step = context.subcontext("pass").call_on_fit_task_begin(estimator=self, **hook)
                stop = monitor.follow(run.steps, bar)
                stop |= step.call_on_fit_task_end(
                    estimator=self, **hook, reconstruction_attributes=fitted
                )
        monitor.check()
        self._adopt(fitted())
        context.call_on_fit_task_end(estimator=self, **hook, reconstruction_attributes={})

    def _adopt(self, fitted: dict[str, Any]) -> None:
        kept = {name: x for name, x in self.__dict__.items() if name not in attributes.OPTIONAL}
        self.__dict__ = kept | fitted

    def _progress_bar(self) -> Any:
        layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
        return (
            tqdm(total=100, desc=type(self).__name__, bar_format=layout)
            if self.verbose
            else nullcontext()
        )

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_saved(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(saving.from_saved(state, type(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the model where it is, with its stream. Only saving brings it to the host."""
        twin = memo[id(self)] = type(self).__new__(type(self))
        state: dict[str, Any] = self.__dict__ | (
            {"_cache": {}} if "_cache" in self.__dict__ else {}
        )
        memo[id(state.get("_fitted"))] = state.get("_fitted")  # it never changes
        twin.__dict__ = copy.deepcopy(state, memo)
        return twin


def _relations(call: Call, run: Run, chunk: Chunk | None) -> Relations:
    """Search the rows for relations. A stream is searched again each time that it has grown."""
    if not call.settings.finds_relations:
        return Relations.none(run.encoding)
    if chunk is None:
        return Relations.find(run.encoding, call.source, call.weights)
    stream = chunk.stream
    if call.previous:
        before = call.previous.fitted
        stages = np.floor(np.log([before.n_rows, stream.total]) / np.log(_SEARCH_GROWTH))
        is_due = stages[1] > stages[0] or before.encoding is not run.encoding
        # After `fit` or saving, the earlier rows are gone, and a few new ones would show less.
        has_rows = stream.reservoir.total >= stream.total / 2 or stream.reservoir.has_dropped_rows
        if not (is_due and has_rows):
            return before.relations.carried_to(run.encoding)
    return Relations.find(run.encoding, *stream.reservoir.everything())


def _attributes(
    call: Call,
    run: Run,
    relations: Relations,
    monitor: Monitor,
    chunk: Chunk | None,
    before: dict[str, Any],
) -> dict[str, Any]:
    """Return every attribute of the estimator as fitted so far."""
    state, history = monitor.result.state, monitor.history()
    continues = chunk is not None and call.previous is not None
    if continues:
        history = _joined(before["history_"], history)
    weights = attributes.public_weights(run.encoding, state.average.at(run.output))
    h = to_numpy(state.chains[:_KEPT_CHAINS].h)
    units = HiddenUnits(
        call.hidden_types.copy(),
        to_numpy(weights["intercept_hidden_"]).copy(),
        h > 0.5 if state.model.hidden.counts is not None else h.astype(np.float32),
    )
    fitted = FittedModel(
        run.encoding,
        relations,
        units,
        call.seed,
        call.settings.shape,
        field_spread=scores.field_spread(state.average, *monitor.rows),
        absent_share=run.data.absent_share,
        densest_share=run.data.densest_share,
        n_rows=state.prior.n_rows,
        n_steps=state.n_steps,
        rows_drawn=state.rows_drawn,
        weight_scale=tuple(chunk.stream.scale) if chunk else None,
    )
    return {
        **weights,
        **attributes.descriptions(run.encoding),
        "hidden_types_": call.hidden_types.tolist(),
        "relations_": relations.describe(),
        "alpha_": state.prior.alpha,
        "l1_ratio_": state.prior.l1_ratio,
        "converged_": monitor.has_converged,
        "n_iter_": int(history["n_iter"][-1]),
        "history_": history,
        "_fitted": fitted,
        "_n_draws": before["_n_draws"] if continues else 0,
        "_cache": {},
        "_stream": chunk.stream if chunk else None,
    }


def _joined(past: dict[str, np.ndarray], new: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Append one call's history to the earlier ones', which is thinned out if it is long."""
    new = new | {name: new[name] + past[name][-1] for name in ("n_iter", "time")}
    thinning = 2 if len(past["time"]) >= _MAX_HISTORY else 1
    return {name: np.append(past[name][::thinning], values) for name, values in new.items()}
