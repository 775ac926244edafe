"""Likelihood against published records, with settings chosen on validation rows."""

from functools import partial

import numpy as np

from skipqn import IPQNRBM
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._inference import modes as search

from . import data, evaluator
from .evaluator import Weights
from .harness import Options, timed

# docs/benchmarks.md has their sources.
RECORDS = dict(
    zip(
        data.TWENTY,
        [
            -5.974,
            -6.03,
            -2.07,
            -11.99,
            -38.67,
            -54.73,
            -26.32,
            -79.05,
            -9.59,
            -81.17,
            -237.42,
            -13.45,
        ],
        strict=True,
    )
)
# Units, alpha as a multiple of the default, and l1_ratio.
CANDIDATES = [(100, 1.0, "auto"), (100, 2.5, "auto"), (300, 1.0, "auto"), (300, 3.0, 0.0)]
SECONDS, MNIST_SECONDS, SMALL_MNIST_SECONDS = 18, 1320, 180


def _record(options: Options, name: str) -> list:
    split = data.load(options.data, name)
    alpha = IPQNRBM(1, n_iter=1, random_state=0).fit(split.train).alpha_
    settings = {"max_time": SECONDS, "n_gibbs_steps": 3, "random_state": 0}
    models = [
        IPQNRBM(n, alpha=factor * alpha, l1_ratio=ratio, **settings).fit(split.train)
        for n, factor, ratio in CANDIDATES
    ]
    model = max(
        models,
        key=lambda m: evaluator.log_likelihood(Weights.of(m), split.valid, split.train, 1500),
    )
    weights = Weights.of(model)
    log_z = evaluator.log_z(weights, split.train, 10_000)
    score = evaluator.unnormalised(weights, split.test) - log_z.value
    verdict = "win" if score > RECORDS[name] else "loss"
    if abs(score - RECORDS[name]) < max(0.005, 2 * log_z.standard_error):
        verdict = "tie"
    return [
        name,
        RECORDS[name],
        f"{score:.3f} ± {log_z.standard_error:.3f}",
        verdict,
        model.n_components,
        model.alpha_,
        model.l1_ratio_,
    ]


def _remembered_record(options: Options, name: str) -> list:
    return options.remembered(f"record-{name}", partial(_record, options, name))


def run(options: Options) -> None:
    rows = options.map(_remembered_record, [(options, name) for name in options.chosen(RECORDS)])
    options.table(
        "records", ["Data", "Record", "IPQNRBM", "Result", "Units", "α", "l1_ratio"], rows
    )


def _mnist(options: Options, kind: str) -> list:
    arrays, rng = data.arrays(options.data, "mnist"), np.random.default_rng(0)
    grey = [arrays[key] for key in ("X_train", "X_test")]
    model = IPQNRBM(500, n_gibbs_steps=2, random_state=0)
    if kind == "thresholded":
        X, (train, test) = grey[0] > 127, (x > 127 for x in grey)
    else:
        X, (train, test) = grey[0] / np.float32(255), (rng.random(x.shape) < x / 255 for x in grey)
        # Grey rows would start the units rarely on, which suits features and costs likelihood.
        model.set_params(n_iter=1, warm_start=True).fit(train.astype(np.float32))
    seconds = timed(model.set_params(n_iter="auto", max_time=MNIST_SECONDS).fit, X)[1]
    log_z = evaluator.log_z(Weights.of(model), train, 15_000)
    total = evaluator.unnormalised(Weights.of(model), test)
    return [kind, seconds, total - log_z.forward, total - log_z.reverse]


def mnist(options: Options) -> None:
    rows = options.map(_mnist, [(options, kind) for kind in ("thresholded", "sampled")])
    options.table(
        "mnist500", ["MNIST, 500 units", "Seconds", "By forward AIS", "By reverse AIS"], rows
    )


def _small_mnist(options: Options, seed: int) -> tuple[float, float]:
    split = data.load(options.data, "mnist")
    model = IPQNRBM(16, batch_size=128, max_time=SMALL_MNIST_SECONDS, random_state=seed)
    return model.fit(split.train).score(split.train), model.score(split.test)


def mnist16(options: Options) -> None:
    """So small a model does not overfit, so training rows can choose among its local optima."""
    runs = options.map(_small_mnist, [(options, seed) for seed in range(2)])
    options.table("mnist16", ["Chosen of two starts", "The other"], [[max(runs)[1], min(runs)[1]]])


def _modes(options: Options, name: str, n_hidden: int) -> list:
    split = data.load(options.data, name)
    estimator = IPQNRBM(n_hidden, random_state=0).fit(split.train)
    annealed, model = estimator.log_partition("ais"), Weights.of(estimator).model()
    starts = search.search_starts(model, 1024, Random(Place().double, 1))
    heaviest = search.climb(model, starts, 100)[2].max()
    near_data = search.climb(model, model.hidden_mean(split.train[:1024].astype(float)), 100)[
        2
    ].max()
    error = annealed.value - estimator.log_partition().value if n_hidden <= 20 else ""
    return [
        name,
        n_hidden,
        estimator.score(split.test),
        annealed.reverse - annealed.forward,
        float(heaviest - near_data),
        error,
    ]


def modes(options: Options) -> None:
    cases = [
        (options, name, n) for name in ("ad", "caltech101_silhouettes") for n in (20, 100, 256)
    ]
    header = [
        "Data",
        "Units",
        "Score",
        "Reverse less forward",
        "Heaviest mode found, less the data's",
        "AIS less exact",
    ]
    options.table("modes", header, options.map(_modes, cases))
