"""Exact IPQN against SciPy's L-BFGS, on the same penalised likelihood and from the same start."""

import time

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._arrays.functions import sigmoid, softplus
from skipqn.datasets import binary_states

from . import data
from .harness import Options, timed

N_HIDDEN, ALPHA, SECONDS = 10, 1.0, 5.0
BUDGETS = [0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.9, 1.25, 2.5]
# Runs that have converged end in different local optima, which lie this close together.
SLACK = 5e-4


def _objective(X: np.ndarray):
    X, H = X.astype(float), binary_states(N_HIDDEN).astype(float)
    (n, width), mean = X.shape, X.mean(axis=0)

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        W, a, b = np.split(x, [N_HIDDEN * width, (N_HIDDEN + 1) * width])
        W = W.reshape(N_HIDDEN, width)
        up, down = W @ X.T + b[:, None], H @ W + a
        log_p = H @ b + softplus(down).sum(axis=1)
        log_z = logsumexp(log_p)
        p, q, r = np.exp(log_p - log_z), sigmoid(up), sigmoid(down)
        penalty = ALPHA / 2 * (W**2).sum() + (softplus(a) - a / 2).sum()
        value = mean @ a + (softplus(up).sum() - penalty) / n - log_z
        gradient = (
            (q @ X - ALPHA * W) / n - (H.T * p) @ r,
            mean - p @ r - (sigmoid(a) - 0.5) / n,
            q.mean(axis=1) - p @ H,
        )
        return -value, -np.concatenate([part.ravel() for part in gradient])

    return loss


def _flat(model: IPQNRBM) -> np.ndarray:
    return np.r_[model.components_.ravel(), model.intercept_visible_, model.intercept_hidden_]


def _race(X: np.ndarray, seed: int) -> list[float]:
    loss, settings = (
        _objective(X),
        {"visible": "binary", "alpha": ALPHA, "expectation": "exact", "random_state": seed},
    )
    start = _flat(IPQNRBM(N_HIDDEN, max_time=1e-9, **settings).fit(X))  # after one step
    trace, began = [], time.perf_counter()

    def record(intermediate_result) -> None:
        trace.append((time.perf_counter() - began, -intermediate_result.fun))
        if trace[-1][0] > SECONDS:
            raise StopIteration

    limits = {"maxiter": 10**6, "maxfun": 10**6, "ftol": 0, "gtol": 0}
    minimize(loss, start, jac=True, method="L-BFGS-B", callback=record, options=limits)
    target = trace[-1][1]
    near = target * (1 + SLACK)
    ours = []
    for budget in BUDGETS:
        model, seconds = timed(IPQNRBM(N_HIDDEN, max_time=budget, **settings).fit, X)
        ours.append((seconds, -loss(_flat(model))[0]))
        if ours[-1][1] >= target:
            break

    def first(points: list, level: float) -> float:
        return next((seconds for seconds, value in points if value >= level), np.inf)

    return [target, first(ours, target), first(trace, near), first(ours, near)]


def run(options: Options) -> None:
    rows = []
    for name in options.chosen(["dna", "mushrooms", "mnist10k"]):
        runs = [_race(data.load(options.data, name).train, seed) for seed in range(options.seeds)]
        target, seconds, theirs_near, ours_near = np.median(runs, axis=0).tolist()
        rows.append([name, target, seconds, f"{SECONDS / seconds:.1f}", theirs_near, ours_near])
    header = [
        "Data",
        "L-BFGS in 5 s",
        "IPQN's seconds",
        "Times sooner",
        "L-BFGS within 0.05%, s",
        "IPQN within 0.05%, s",
    ]
    options.table("exact", header, rows)
