"""Time and memory against the size of the input, and every public method on every unit type."""

import subprocess
import sys
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.neural_network import BernoulliRBM

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM

from .harness import Options, fastest, timed

SPARSE_JOB = """
import resource, time, numpy as np
from scipy import sparse
from skipqn import IPQNRBM
X = sparse.random_array((100_000, 20_000), density=0.002, format="csr", rng=0, dtype=np.float32) > 0
start = time.perf_counter()
model = IPQNRBM(128, random_state=0).fit(X)
model.transform(X), model.free_energy(X)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""
IMPORT_JOB = """
import time, sklearn.base
start = time.perf_counter()
import skipqn
print(time.perf_counter() - start)
"""


def clustered(n_rows: int, n_columns: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = (256 * rng.beta(0.2, 0.8, (30, n_columns))).clip(0, 255).astype(np.uint8)
    return (
        rng.integers(256, size=(n_rows, n_columns), dtype=np.uint8)
        < centres[rng.integers(30, size=n_rows)]
    )


def _in_new_process(code: str) -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, "-c", code]).split()))


def run(options: Options) -> None:
    rows, X = [], clustered(10**6, 100)
    for n_iter in "auto", 2:
        times = (timed(IPQNRBM(64, n_iter=n_iter).fit, X[:n])[1] for n in (10**5, 10**6))
        rows.append(
            [
                f"fit 100,000 and 1,000,000 x 100, 64 units, n_iter={n_iter}",
                "{:.1f} s and {:.1f} s".format(*times),
            ]
        )
    seconds, memory = _in_new_process(SPARSE_JOB)
    rows.append(
        [
            "sparse 100,000 x 20,000, 128 units: fit, transform, free_energy",
            f"{seconds:.0f} s, {memory:.2f} GB",
        ]
    )
    for kind in IPQNRBM, IPRBM, HFRBM, CDRBM:
        rows.append(
            [f"fit 50 x 10, {kind.__name__}()", f"{fastest(kind().fit, X[:50, :10]):.2f} s"]
        )
    rows.append(
        [
            "import skipqn, after scikit-learn",
            f"{min(_in_new_process(IMPORT_JOB) for _ in range(3))[0]:.2f} s",
        ]
    )
    for dtype in np.float32, np.float64:
        X = clustered(10**5, 784).astype(dtype)
        models = IPQNRBM(n_iter=1).fit(X[:500]), BernoulliRBM(n_iter=1).fit(X[:500])
        for n, repeats in (1, 500), (10**5, 2):
            ours, theirs = (
                1e3 * fastest(model.transform, X[:n], repeats=repeats) for model in models
            )
            rows.append(
                [
                    f"transform {n:,} x 784, {dtype.__name__}",
                    f"{ours:.4g} ms; BernoulliRBM {theirs:.4g} ms",
                ]
            )
    options.table("scale", ["Job", "Result"], rows)


def methods(options: Options) -> None:
    cases = {"small": (200, 20, 16), "large": (20_000, 200, 64), "sparse": (20_000, 200, 64)}
    rows = []
    for visible in "binary", "gaussian", "categorical":
        for case, (n_rows, n_columns, n_hidden) in cases.items():
            X = clustered(n_rows, n_columns).astype(np.float32)
            holed = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
            X, holed = (sparse.csr_array(x) if case == "sparse" else x for x in (X, holed))
            models = [
                kind(n_hidden, visible=visible, n_iter=2) for kind in (IPRBM, HFRBM, CDRBM, IPQNRBM)
            ]
            times = {f"{type(model).__name__}.fit": timed(model.fit, X)[1] for model in models}
            model = models[-1]
            calls = {
                "partial_fit": partial(model.partial_fit, X[:100]),
                "log_partition": model.log_partition,
                **{
                    name: partial(getattr(model, name), X)
                    for name in ("transform", "score_samples", "free_energy", "gibbs")
                },
                "pseudo_likelihood": partial(model.pseudo_likelihood, X),
                "inverse_transform": partial(model.inverse_transform, model.transform(X)),
                "sample": partial(model.sample, n_rows),
                "impute": partial(model.impute, holed),
            }
            times |= {name: timed(call)[1] for name, call in calls.items()}
            rows.append(
                [f"{visible}, {case}", *(f"{1e3 * seconds:.0f}" for seconds in times.values())]
            )
    header, *body = zip(["Milliseconds", *times], *rows, strict=True)
    options.table("methods", list(header), body)


def parallel(options: Options) -> None:
    from skipqn.model_selection import compare_sample_sizes

    estimators = {kind.__name__: kind(64) for kind in (IPQNRBM, HFRBM, CDRBM)}
    job = partial(
        compare_sample_sizes,
        estimators,
        clustered(6000, 200),
        train_sizes=[500, 2000, 4000],
        cv=6,
        random_state=0,
    )
    one, two = (timed(job, n_jobs=n_jobs)[1] for n_jobs in (1, 2))
    options.table("parallel", ["One thread, s", "n_jobs=2, s", "Ratio"], [[one, two, one / two]])
