"""Compare estimators over sample sizes."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from ._arrays.threads import one_thread
from ._comparison import SampleSizeComparison
from ._estimators.adapters import ends_in_rbm
from ._estimators.validation import draw_seed
from .metrics import log_likelihood

__all__ = ["SampleSizeComparison", "compare_sample_sizes"]


def compare_sample_sizes(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any = None,
    *,
    train_sizes: Any = (0.1, 0.325, 0.55, 0.775, 1.0),
    cv: Any = 5,
    scoring: str | Callable[..., float] | None = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> SampleSizeComparison:
    """Cross-validate several estimators on the same folds and the same nested training subsets.

    A fit that fails gives NaN and a `FitFailedWarning`, and the other results are kept.

    Parameters
    ----------
    estimators : dict of str to estimator
        skipqn estimators, `BernoulliRBM`, or any pipeline or estimator that can be scored.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), optional
    train_sizes : array-like of int or float
        Numbers of training rows, or shares of the smallest training fold.
    cv : int, cross-validation generator or iterable, default=5
        An int gives shuffled folds, stratified for classifiers.
    scoring : str or callable, optional
        By default an RBM, or a pipeline that ends in one, is scored by its true log-likelihood,
        and anything else by its own `score`.
    groups : array-like of shape (n_samples,), optional
        For a splitter such as `GroupKFold`.
    n_jobs : int, optional
        Fits to run at once, through joblib and so on any of its backends.
    random_state : int, RandomState, Generator or None
        Sets the folds, the subsets, and each `random_state` that an estimator leaves as None.
    verbose : int, default=0
        Show a progress bar if positive.

    Returns
    -------
    comparison : SampleSizeComparison
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError("estimators must be a non-empty dict of names and estimators.")
    X, y, groups = indexable(X, y, groups)
    rng = np.random.default_rng(draw_seed(random_state))
    stratify = y is not None and all(map(is_classifier, estimators.values()))
    splitter = check_cv(cv, y, classifier=stratify)
    if cv is None or isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        splitter = type(splitter)(splitter.n_splits, shuffle=True, random_state=rng.integers(2**31))
    folds = [
        (_nested_order(train, y if stratify else None, rng), test, int(rng.integers(2**31)))
        for train, test in splitter.split(X, y, groups)
    ]
    sizes = _check_sizes(train_sizes, min(len(train) for train, _, _ in folds))
    scorers = {name: _scorer(estimator, scoring) for name, estimator in estimators.items()}

    # The largest fits go first, so that no worker is left with one at the end.
    cells = [
        (name, i, j) for i in np.argsort(-sizes) for name in estimators for j in range(len(folds))
    ]
    streams = get_active_backend()[0].supports_return_generator  # which the progress bar needs
    tasks = (
        delayed(_fit_and_score)(
            _seeded(estimators[name], folds[j][2]),
            scorers[name],
            X,
            y,
            folds[j][0][: sizes[i]],
            folds[j][1],
        )
        for name, i, j in cells
    )
    # The limit is set here too, since a worker thread may not be allowed to set or to lift it.
    with one_thread():
        pending = Parallel(n_jobs, return_as="generator" if streams else "list")(tasks)
        results = list(tqdm(pending, total=len(cells), unit="fit", disable=not verbose))
    tables = {name: np.full((3, len(sizes), len(folds)), np.nan) for name in estimators}
    errors = {}
    for (name, i, j), result in zip(cells, results, strict=True):
        if isinstance(result, str):
            errors[name, int(sizes[i]), j] = result
        else:
            tables[name][:, i, j] = result
    if errors:
        message = f"{len(errors)} of {len(cells)} fits failed: " + "; ".join(
            sorted({f"{name}: {error}" for (name, _, _), error in errors.items()})
        )
        if len(errors) == len(cells):
            raise ValueError(message)
        warnings.warn(message, FitFailedWarning, stacklevel=2)
    test, train, times = ({name: table[k] for name, table in tables.items()} for k in range(3))
    test_share = float(np.mean([len(test) / len(train) for train, test, _ in folds]))
    return SampleSizeComparison(sizes, test, train, times, errors, test_share)


def _check_sizes(train_sizes: Any, available: int) -> np.ndarray:
    sizes = np.atleast_1d(train_sizes)
    if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iuf" or not (sizes > 0).all():
        raise ValueError(f"train_sizes must be a list of positive numbers. Got {train_sizes!r}.")
    if sizes.dtype.kind == "f" and sizes.max() <= 1:
        sizes = np.maximum(1, np.floor(sizes * available + 1e-9))
    elif (sizes % 1).any():
        raise ValueError("train_sizes must be all whole numbers, or all shares of at most 1.")
    if sizes.max() > available:
        raise ValueError(
            f"train_sizes asks for {sizes.max():.0f} rows, but the smallest training fold has "
            f"{available}."
        )
    return np.unique(sizes.astype(int))


def _nested_order(train: np.ndarray, y: Any, rng: np.random.Generator) -> np.ndarray:
    """Shuffle a fold. With labels, every prefix holds the classes in their proportions."""
    train = rng.permutation(train)
    if y is None or np.ndim(y) != 1:
        return train
    _, classes, counts = np.unique(np.asarray(y)[train], return_inverse=True, return_counts=True)
    rank = np.empty(len(train))
    rank[np.argsort(classes, kind="stable")] = np.concatenate([np.arange(n) / n for n in counts])
    return train[np.argsort(rank, kind="stable")]


def _scorer(estimator: Any, scoring: Any) -> Callable[..., float]:
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring must be a single scorer.")
    return (
        log_likelihood
        if scoring is None and ends_in_rbm(estimator)
        else check_scoring(estimator, scoring)
    )


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _fit_and_score(
    estimator: Any,
    scorer: Callable[..., float],
    X: Any,
    y: Any,
    train: np.ndarray,
    test: np.ndarray,
) -> tuple[float, float, float] | str:
    try:
        # BLAS rounds differently on more threads, and a stochastic fit magnifies that.
        with one_thread():
            options = {"scoring": scorer, "return_train_score": True, "error_score": "raise"}
            result = cross_validate(estimator, X, y, cv=[(train, test)], **options)
        return result["test_score"][0], result["train_score"][0], result["fit_time"][0]
    except Exception as error:
        return f"{type(error).__name__}: {error}"
