"""Work that runs in a process of its own, under this release or an earlier one."""

import pickle
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skipqn
from skipqn import IPQNRBM

from . import data, frames
from .harness import fastest, timed


def clustered(n_rows: int, n_columns: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = (256 * rng.beta(0.2, 0.8, (30, n_columns))).clip(0, 255).astype(np.uint8)
    noise = rng.integers(256, size=(n_rows, n_columns), dtype=np.uint8)
    return noise < centres[rng.integers(30, size=n_rows)]


def fit(folder: Path, name: str, settings: dict, n_threads: int = 1) -> tuple:
    """Return a saved model, the seconds of its fit, and the process's peak memory in GB."""
    weights = None
    if name == "ww":
        X, weights = (data.arrays(folder, name)[key] for key in ("X_train", "w_train"))
    else:
        X = data.words(10_000, 100_000, 0) if name == "wide" else data.load(folder, name).train
    with threadpool_limits(n_threads):
        IPQNRBM(n_iter=2, visible="categorical").fit(clustered(2000, 100))  # this loads the kernels
        IPQNRBM(n_iter=20).fit(clustered(2000, 100))
        model, seconds = timed(IPQNRBM(random_state=0, **settings).fit, X, sample_weight=weights)
    return pickle.dumps(model), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def load_table_kernels() -> None:
    table = data.mixed(300, 6)
    IPQNRBM(n_iter=50).fit(table.mask(np.eye(300, 6) > 0)).score(table)


def table(folder: Path, name: str) -> list[float]:
    """Return the seconds of a default fit, its samples' detection AUC, and errors of imputation."""
    train, test = data.table(folder, name)
    load_table_kernels()
    model, seconds = timed(IPQNRBM(random_state=0).fit, train)
    detection = frames.detection(test, model.sample(min(12_000, len(test))))
    gaps = frames.Gaps(train)
    filled = IPQNRBM(random_state=0).fit(gaps.table).impute(gaps.table[:4000])
    return [seconds, detection, *gaps.errors(filled)]


def searches() -> dict[str, float]:
    """Return the seconds of two searches of 12 fits each, on a table of 1,000 x 15."""
    X = data.mixed(1000, 18)
    X, y = X.iloc[:, :15], X.iloc[:, -1]
    load_table_kernels()
    rbm, sizes = IPQNRBM(random_state=0), [32, 64, 128, 256]
    pipeline = make_pipeline(rbm, LogisticRegression())
    by_accuracy = GridSearchCV(pipeline, {"ipqnrbm__n_components": sizes}, cv=3, refit=False)
    by_likelihood = GridSearchCV(rbm, {"n_components": sizes}, cv=3, refit=False)
    return {
        "before a logistic regression": timed(by_accuracy.fit, X, y)[1],
        "alone, by likelihood": timed(by_likelihood.fit, X)[1],
    }


def methods(visible: str, n_rows: int, n_columns: int, n_hidden: int, is_sparse: bool) -> dict:
    """Return the seconds of every method, on complete rows except for `impute`."""
    X = clustered(n_rows, n_columns).astype(np.float32)
    holed = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)[:2000]
    X, holed = (sparse.csr_array(x) if is_sparse else x for x in (X, holed))
    times, repeats = {}, 7 if n_rows < 1000 else 2
    for name in "IPRBM", "HFRBM", "CDRBM", "IPQNRBM":
        model = getattr(skipqn, name)(n_hidden, visible=visible, n_iter=2, random_state=0)
        times[f"{name}.fit"] = fastest(model.fit, X, repeats=repeats)
    times["partial_fit"] = fastest(model.partial_fit, X[:100], repeats=7)
    times["log_partition"] = timed(model.fit(X).log_partition)[1]
    names = "transform", "score_samples", "free_energy", "gibbs"
    calls = {name: partial(getattr(model, name), X) for name in names} | {
        "transform, one row": partial(model.transform, X[:1]),
        "pseudo_likelihood": partial(model.pseudo_likelihood, X[:4000]),
        "inverse_transform": partial(model.inverse_transform, model.transform(X)),
        "sample": partial(model.sample, n_rows),
        "impute": partial(model.impute, holed),
    }
    return times | {name: fastest(call, repeats=repeats) for name, call in calls.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[function](*arguments), sys.stdout.buffer)
