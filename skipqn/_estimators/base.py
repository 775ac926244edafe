"""Fitting, which all four estimators share."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks

from .._training.loop import train
from .._training.trainer import Trainer
from . import memory, saving
from .fitted import FittedRBM
from .monitor import Monitor
from .preparation import PreparedFit, prepare
from .validation import check_parameters

_MAX_HISTORY = 1000
_UNIT_ATTRIBUTES = "feature_range_", "precision_", "categories_"


class BaseRBM(CallbackSupportMixin, FittedRBM, metaclass=ABCMeta):
    """An RBM estimator that lacks only its parameters and its trainer."""

    warm_start: bool
    n_iter_no_change: int
    verbose: int

    @abstractmethod
    def _trainer(self) -> Trainer: ...

    @with_callbacks
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. An error leaves the estimator as it was; Ctrl-C keeps the work so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, is_stream=False)

    @with_callbacks
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a chunk of any size, carrying on from earlier calls.

        The parameters are those of `fit`. `n_iter`, `max_time` and `early_stopping` have no effect.
        """
        return self._fit(X, y, sample_weight, is_stream=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, is_stream: bool) -> Self:
        check_parameters(self.get_params(deep=False))
        resumes = self.__sklearn_is_fitted__() and (is_stream or self.warm_start)
        task_name = "partial_fit" if is_stream else "fit"
        context = self._init_callback_context(task_name, max_subtasks=None)
        hook = {"estimator": self, "X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        before, monitor = dict(self.__dict__), None
        try:
            job = prepare(self, X, sample_weight, resumes=resumes, is_stream=is_stream)
            monitor = Monitor(job, self.n_iter_no_change)
            attributes = partial(self._attributes, job, monitor, before if resumes else {})
            context.call_on_fit_task_begin(**hook)
            # Overflow in a diverging fit is reported once, by the monitor.
            with self._progress_bar() as bar, np.errstate(all="ignore"):
                steps, stop = train(job.problem, job.state, job.random), False
                while not stop:
                    task = context.subcontext("pass").call_on_fit_task_begin(**hook)
                    stop = monitor.follow(steps, bar)
                    stop |= task.call_on_fit_task_end(**hook, reconstruction_attributes=attributes)
                monitor.check()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and monitor and monitor.latest:
                monitor.record(monitor.latest)
                self._adopt(attributes())
            else:
                self.__dict__ = before
            raise
        self._adopt(attributes())
        context.call_on_fit_task_end(**hook, reconstruction_attributes={})
        return self

    def _attributes(
        self, job: PreparedFit, monitor: Monitor, past: dict[str, Any]
    ) -> dict[str, Any]:
        """Return every attribute of the estimator as fitted so far."""
        problem, state, history = job.problem, monitor.state, monitor.history()
        is_stream = not problem.schedule.sees_all_rows
        if is_stream and past:
            history["n_iter"] += past["n_iter_"]
            history["time"] += past["history_"]["time"][-1]
            thinning = 2 if len(past["history_"]["time"]) >= _MAX_HISTORY else 1
            history = {k: np.append(past["history_"][k][::thinning], v) for k, v in history.items()}
        return {
            **job.encoder.attributes(state.average.at(job.output)),
            **job.encoder.descriptions(),
            "alpha_": problem.prior.alpha,
            "l1_ratio_": problem.prior.l1_ratio,
            "n_iter_": int(history["n_iter"][-1]),
            "history_": history,
            "_seed": job.seed,
            "_n_draws": past.get("_n_draws", 0),
            "_memory": memory.remember(
                state, problem.summary, problem.prior.n_rows, in_full=is_stream
            ),
            "_log_z_cache": {},
            "_encoder": job.encoder,
        }

    def _adopt(self, attributes: dict[str, Any]) -> None:
        kept = {
            name: value for name, value in self.__dict__.items() if name not in _UNIT_ATTRIBUTES
        }
        self.__dict__ = kept | attributes

    @contextmanager
    def _progress_bar(self) -> Iterator[Any]:
        if not self.verbose:
            yield None
            return
        from tqdm.auto import tqdm

        layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
        with tqdm(total=100, desc=type(self).__name__, bar_format=layout) as bar:
            yield bar

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_saved(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(saving.from_saved(state))
