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

from .._arrays.namespace import to_numpy
from .._arrays.threads import taking_blas_threads
from .._inference import scores
from .._tables.source import Source
from .._training.trainer import Trainer
from . import attributes, saving
from .fitted import FittedRBM
from .monitor import Diverged, Monitor
from .placement import on_its_device, read_source
from .preparation import Run, prepare_fit
from .stream import Chunk
from .target import Target
from .validation import check_parameters, check_weights

_MAX_HISTORY, _KEPT_CHAINS = 1000, 256
# With sparsity="auto", the share of the hidden units that is on in a row, but at least so many.
_SPARSITY, _ACTIVE_UNITS = 0.04, 6
_REMEDIES = {
    "learning_rate": "lower learning_rate or leave it 'auto'",
    "step": "leave step='auto'",
    "alpha": "raise alpha",
}


class BaseRBM(CallbackSupportMixin, FittedRBM, metaclass=ABCMeta):
    """An RBM estimator that lacks only its parameters and its trainer."""

    n_components: int
    hidden: Any
    sparsity: float | str | None
    n_iter: int | str
    max_time: float | None
    n_iter_no_change: int
    warm_start: bool
    converged_: bool
    n_iter_: int

    @abstractmethod
    def _trainer(self) -> Trainer: ...

    @property
    def _sparsity(self) -> float | None:
        if isinstance(self.sparsity, str):
            return min(0.3, max(_SPARSITY, _ACTIVE_UNITS / self.n_components))
        return self.sparsity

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

        def start(started: float) -> tuple[Run, None]:
            resumes = self.warm_start and self.__sklearn_is_fitted__()
            source = read_source(self, X, reset=not resumes)
            weights = check_weights(sample_weight, source.shape[0])
            return prepare_fit(self, X, source, weights, started), None

        with self._threads(X):
            self._train(start, "fit", X=X, y=y, metadata={"sample_weight": sample_weight})
        return self._warn_at_bound()

    def _fit_with_target(self, X: Any, source: Source, sample_weight: Any, target: Target) -> Self:
        """Fit the hybrid objective, with the target as one more column."""
        weights = check_weights(sample_weight, source.shape[0])
        with self._threads(X):
            self._train(
                lambda started: (prepare_fit(self, X, source, weights, started, target), None),
                "fit",
                X=X,
            )
        self.n_features_in_, names = self._encoding.n_columns, self._encoding.names
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return self._warn_at_bound()

    def _threads(self, X: Any) -> Any:
        """PyTorch has threads of its own."""
        is_torch = self.device is not None or array_api_compat.is_torch_array(X)
        return nullcontext() if is_torch else taking_blas_threads()

    def _warn_at_bound(self) -> Self:
        has_hit_bound = not self.converged_ and not self._memory["was_stopped"]
        if self.n_iter == "auto" and self.max_time is None and has_hit_bound:
            message = (
                f"The fit was still gaining when it reached its bound, after {self.n_iter_} "
                "passes. Set n_iter or max_time to train for longer."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    @on_its_device
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows. Chunks may have any size, and come in any order.

        The parameters are those of `fit`. `n_iter`, `max_time` and `early_stopping` have no effect.
        """

        def start(started: float) -> tuple[Run, Chunk]:
            source = read_source(self, X, reset=not self.__sklearn_is_fitted__())
            weights = check_weights(sample_weight, source.shape[0], are_part=True)
            chunk = Chunk(self, X, source, weights, started)
            return chunk.run, chunk

        return self._train(
            start, "partial_fit", X=X, y=y, metadata={"sample_weight": sample_weight}
        )

    def _train(
        self, start: Callable[[float], tuple[Run, Chunk | None]], task: str, **hook: Any
    ) -> Self:
        """Run a call to its end, and take on its result. On an error, stay as before."""
        started = time.perf_counter()
        check_parameters(self.get_params(deep=False))
        before, monitor = dict(self.__dict__), None
        try:
            # Overflow in a diverging fit is reported once, by the monitor.
            with np.errstate(all="ignore"):
                run, chunk = start(started)
                monitor = Monitor(run, self.n_iter_no_change, started)
                fitted = partial(self._attributes, run, monitor, chunk, before)
                # scikit-learn's callback hooks are experimental, so only callbacks rely on them.
                if self.__dict__.get("_skl_callbacks"):
                    self._follow_with_callbacks(run, monitor, fitted, task, hook)
                    return self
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
        return self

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

    def _attributes(
        self, run: Run, monitor: Monitor, chunk: Chunk | None, before: dict[str, Any]
    ) -> dict[str, Any]:
        """Return every attribute of the estimator as fitted so far."""
        report, history = monitor.result, monitor.history()
        state, past = report.state, before if chunk and "_encoding" in before else {}
        if past:
            history["n_iter"] += past["n_iter_"]
            history["time"] += past["history_"]["time"][-1]
            thinning = 2 if len(past["history_"]["time"]) >= _MAX_HISTORY else 1
            history = {k: np.append(past["history_"][k][::thinning], v) for k, v in history.items()}
        weights = attributes.public_weights(run.encoding, state.average.at(run.output))
        h = to_numpy(state.chains[:_KEPT_CHAINS].h)
        memory = {
            "hidden": h > 0.5 if state.model.hidden.counts is not None else h.astype(np.float32),
            "hidden_bias": to_numpy(weights["intercept_hidden_"]).copy(),
            "hidden_types": run.hidden_types,
            "field_spread": scores.field_spread(state.average, *monitor.rows),
            "visible": copy.copy(self.visible),
            "label_weight": state.label_weight,
            "label_temperature": state.label_temperature,
            "absent_share": run.data.absent_share,
            "asked": (self.n_components, copy.copy(self.hidden)),
            "n_rows": state.prior.n_rows,
            "n_steps": state.n_steps,
            "rows_drawn": state.rows_drawn,
            "was_stopped": monitor.latest is None or monitor.latest.progress < 1,
        }
        return {
            **weights,
            **attributes.descriptions(run.encoding),
            "alpha_": state.prior.alpha,
            "l1_ratio_": state.prior.l1_ratio,
            "converged_": bool(monitor.latest and monitor.latest.converged)
            or monitor.has_stopped_early,
            "n_iter_": int(history["n_iter"][-1]),
            "history_": history,
            "_seed": run.seed,
            "_n_draws": past.get("_n_draws", 0),
            "_memory": memory,
            "_cache": {},
            "_encoding": run.encoding,
            "_stream": chunk and chunk.stream,
        }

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
        memo[id(state.get("_encoding"))] = state.get("_encoding")  # it never changes
        twin.__dict__ = copy.deepcopy(state, memo)
        return twin
