"""The four figures and the condition number of Mi and Zhao's paper.

"Literal" methods use the paper's settings: sampled h, Gibbs sampling for the model's statistics,
and for IPQN the whole set, unit steps, and CG and sub-training run to a tolerance.
"""

import time

import numpy as np
from matplotlib import pyplot as plt
from scipy.sparse.linalg import aslinearoperator
from scipy.special import logit, xlogy
from sklearn.base import clone

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM, diagnostics
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._estimators.preparation import prepare_fit
from skipqn._training.loop import Loop
from skipqn.datasets import binary_states, make_dirichlet_binary
from skipqn.metrics import kl_divergence

from . import data, evaluator
from .evaluator import Weights
from .harness import Options, timed

LITERAL = {"batch_size": None, "expectation": "sample"}
ALGORITHM_1 = {
    "completion": "sample",
    "step": "unit",
    "max_sub_iter": 5,
    "max_cg_iter": 10,
    **LITERAL,
}
SIZES, N_TARGETS = [50, 100, 200, 300, 500], 20
SMALL = {
    "CD-1": CDRBM(10, persistent=False, n_iter=500, **LITERAL),
    "HF": HFRBM(10, max_cg_iter=10, n_iter=100, **LITERAL),
    "IP": IPRBM(10, persistent=False, completion="sample", max_sub_iter=5, n_iter=100, **LITERAL),
    "IPQN": IPQNRBM(10, n_iter=30, **ALGORITHM_1),
}
DEFAULT = "IPQNRBM's defaults"
COLOURS = {
    "CD-1": "C0",
    "HF": "C1",
    "IP": "C2",
    "IPQN": "C3",
    DEFAULT: "k",
    "IP(0.5)": "C2",
    "IP(0.05)": "C8",
    "IP(0.005)": "C9",
}


def trajectory(estimator, X: np.ndarray, marks: np.ndarray) -> list[tuple[float, Weights]]:
    """Return the weights at the first step after each mark, in a fit that ends at the last."""
    estimator = clone(estimator).set_params(
        visible="binary", n_iter="auto", max_time=float(marks[-1])
    )
    start, points = time.perf_counter(), []
    run = prepare_fit(estimator._call(X))
    for report in run.steps:
        if (seconds := time.perf_counter() - start) >= marks[
            min(len(points), len(marks) - 1)
        ] or report.progress == 1:
            points.append((seconds, _weights(report.state.average)))
    return points


def _n_targets(options: Options) -> int:
    return 2 if options.quick else N_TARGETS


def _weights(model) -> Weights:
    model = model.at(Place().double)
    return Weights(model.weights.T, model.visible_bias, model.hidden_bias)


def _kl(p: np.ndarray, log_q: np.ndarray) -> float:
    return float(xlogy(p, p).sum() - p @ log_q)


def _target(options: Options, seed: int, alpha: float) -> dict[str, list[float]]:
    X, p = make_dirichlet_binary(max(SIZES), random_state=seed)
    models = {name: clone(model).set_params(alpha=alpha) for name, model in SMALL.items()} | {
        DEFAULT: IPQNRBM(10)
    }

    def divergence(model, n: int) -> float:
        try:
            return kl_divergence(model.set_params(random_state=seed).fit(X[:n]), p)
        except ValueError:  # the fit diverged
            return np.nan

    result = {name: [divergence(model, n) for n in SIZES] for name, model in models.items()}
    means, V = [(X[:n].sum(axis=0) + 0.5) / (n + 1) for n in SIZES], binary_states(10)
    result["independent columns"] = [_kl(p, V @ np.log(m) + (1 - V) @ np.log(1 - m)) for m in means]
    return result | {"uniform": [_kl(p, np.full(1024, -np.log(1024)))] * len(SIZES)}


def _band(ax, x, values: np.ndarray, label: str) -> None:
    mean, error = (
        np.nanmean(values, axis=0),
        np.nanstd(values, axis=0, ddof=1) / np.sqrt(len(values)),
    )
    style = {"uniform": ":", "independent columns": "--"}.get(label, "-")
    ax.plot(x, mean, style, color=COLOURS.get(label, "grey"), label=label)
    ax.fill_between(
        x, mean - error, mean + error, color=COLOURS.get(label, "grey"), alpha=0.15, lw=0
    )


def figure1(options: Options) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    rows = []
    for ax, alpha in zip(axes, (0.0, 2.0), strict=True):
        runs = options.stages(_target, [(seed, alpha) for seed in range(_n_targets(options))])
        for name in runs[0]:
            values = np.array([run[name] for run in runs])
            _band(ax, SIZES, values, name)
            if name in SMALL or alpha:
                means = (f"{x:.3f}" for x in np.nanmean(values, axis=0))
                rows.append(
                    [name, f"{alpha:g}" if name in SMALL else "", *means, np.isnan(values).sum()]
                )
        ax.set(xlabel="rows", ylabel="KL(target ‖ model)", title=f"α = {alpha:g}")
    axes[1].legend()
    options.figure("paper1", figure)
    options.table("paper1", ["Method", "α", *map(str, SIZES), "Fits that diverged"], rows)


def figure2(options: Options) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    marks, V = np.geomspace(0.005, 0.25, 12), binary_states(10).astype(float)
    models = {name: clone(SMALL[name]).set_params(alpha=2.0) for name in ("IP", "IPQN")} | {
        DEFAULT: IPQNRBM(10)
    }
    for ax, n in zip(axes, (50, 500), strict=True):
        tasks = [make_dirichlet_binary(n, random_state=seed) for seed in range(_n_targets(options))]
        for name, model in models.items():
            curves = []
            for seed, (X, p) in enumerate(tasks):
                times, weights = zip(
                    *trajectory(model.set_params(random_state=seed), X, marks), strict=True
                )
                values = [
                    _kl(p, w.model().log_visible(V) - evaluator.log_z(w, X).value) for w in weights
                ]
                curves.append(np.interp(marks, times, values))
            _band(ax, marks, np.array(curves), name)
        ax.axhline(
            np.mean([_kl(p, np.full(1024, -np.log(1024))) for _, p in tasks]),
            ls=":",
            color="grey",
            label="uniform",
        )
        ax.set(
            xscale="log", xlabel="seconds", ylabel="KL(target ‖ model)", title=f"{n} rows, α = 2"
        )
    axes[1].legend()
    options.figure("paper2", figure)


def _ip(rate: float, **settings) -> IPRBM:
    return IPRBM(
        20, persistent=False, learning_rate=rate, completion="sample", alpha=1.0, **settings
    )


def _plot_mnist(options: Options, name: str, curves: dict, x_label: str) -> None:
    split, rows = data.load(options.data, "mnist10k"), []
    figure, ax = plt.subplots(figsize=(7, 4.5))
    for label, points in curves.items():
        scores = np.ravel(
            options.map(evaluator.log_likelihoods, [(w, [split.test], None) for _, w in points])
        )
        ax.plot(
            [seconds for seconds, _ in points],
            scores,
            marker=".",
            color=COLOURS[label],
            label=label,
        )
        rows.append([label, points[-1][0], scores[-1]])
    ax.set(xscale="log", xlabel=x_label, ylabel="exact test log-likelihood")
    ax.legend()
    options.figure(name, figure)
    options.table(name, ["Method", "Seconds", "Test log-likelihood"], rows)


def figure3(options: Options) -> None:
    models = {
        "CD-1": CDRBM(20, persistent=False, batch_size=100, alpha=1.0),
        "HF": HFRBM(20, max_cg_iter=10, alpha=1.0, **LITERAL),
        **{f"IP({rate})": _ip(rate, max_sub_iter=5, batch_size=100) for rate in (0.5, 0.05, 0.005)},
        "IPQN": IPQNRBM(20, alpha=1.0, **ALGORITHM_1),
        DEFAULT: IPQNRBM(20),
    }
    X, marks = data.load(options.data, "mnist10k").train, np.geomspace(0.1, 10, 8)
    curves = {
        name: trajectory(model.set_params(random_state=0), X, marks)
        for name, model in models.items()
    }
    _plot_mnist(options, "paper3", curves, "seconds")


def _first_sub_training(estimator, X: np.ndarray) -> tuple[float, Weights]:
    """Complete the data once and sub-train, from random weights that are the same for all."""
    estimator.set_params(visible="binary", n_iter=1, random_state=0)
    call, random = estimator._call(X), Random(Place(), 0)
    training = call.settings.training
    objective = training.objective(prepare_fit(call).data, call.hidden)
    state = training.first_state(objective, random)
    # From weights near zero, h would say nothing about v, and there would be nothing to fit.
    W = np.random.default_rng(0).normal(0, 0.1, (X.shape[1], 20))
    mean = (X.sum(axis=0) + 0.5) / (len(X) + 1)
    model = Weights(W.T, logit(mean) - W.sum(axis=1) / 2, -mean @ W).model().at(Place())
    state = state._replace(model=model, average=model, n_steps=100)  # past the warm-up
    state, seconds = timed(Loop(objective, training.solver, random).step, state, len(X), 4096, 1.0)
    return seconds, _weights(state.model)


def figure4(options: Options) -> None:
    X = data.load(options.data, "mnist10k").train
    models = {f"IP({rate})": _ip(rate, batch_size=None) for rate in (0.5, 0.05, 0.005)}
    models["IPQN"] = IPQNRBM(20, alpha=1.0, **ALGORITHM_1 | {"tol": 0.01})
    curves = {
        name: [
            _first_sub_training(model.set_params(max_sub_iter=n_steps), X)
            for n_steps in ((1, 2, 4, 8, 24) if name == "IPQN" else (1, 4, 16, 80))
        ]
        for name, model in models.items()
    }
    _plot_mnist(options, "paper4", curves, "seconds into the sub-training")


def _dense(operator) -> np.ndarray:
    return operator @ np.eye(operator.shape[0])


def conditioning(options: Options) -> None:
    X = data.load(options.data, "mnist10k").train
    model = IPQNRBM(10, visible="binary", alpha=1.0, random_state=0).fit(X)
    model.set_params(warm_start=True, expectation="exact", batch_size=None, n_iter=60).fit(X)
    operators = diagnostics.likelihood_hessian(model, X), diagnostics.fisher_matrix(model)
    hessian, fisher = options.map(_dense, [(operator,) for operator in operators])
    penalised = fisher + model.alpha_ / len(X) * np.eye(len(fisher))
    cases = {
        "the likelihood's Hessian": (hessian, None),
        "the sub-training's Hessian": (fisher, None),
        "the same, with the prior": (penalised, None),
        "the same, with the prior and the preconditioner": (
            penalised,
            diagnostics.preconditioner(model),
        ),
    }
    values = options.map(
        diagnostics.condition_number, [(aslinearoperator(A), P) for A, P in cases.values()]
    )
    options.table(
        "conditioning",
        ["Matrix", "Condition number"],
        [[k, f"{v:.1e}"] for k, v in zip(cases, values, strict=True)],
    )


def run(options: Options) -> None:
    parts = {part.__name__: part for part in (figure1, figure2, figure3, figure4, conditioning)}
    for name in options.chosen(parts):
        parts[name](options)
