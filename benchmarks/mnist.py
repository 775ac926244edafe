"""Default fits to thresholded MNIST, and the cost and accuracy of log Z."""

import numpy as np

from skipqn import IPQNRBM

from . import data, evaluator
from .evaluator import Weights
from .harness import Options, fastest, timed


def run(options: Options) -> None:
    judge, rows, models = options.reference("judge"), [], {}
    for name, n_hidden in ("mnist10k", 20), ("mnist", 256):
        split = data.load(options.data, name)
        model, seconds = timed(IPQNRBM(n_hidden, random_state=0).fit, split.train)
        checked = (
            judge.log_likelihood(split.test, *Weights.of(model), n_steps=4000, n_chains=48)
            if judge
            else ""
        )
        rows.append([len(split.train), n_hidden, seconds, model.score(split.test), checked])
        models[n_hidden] = model
    options.table(
        "mnist", ["Rows", "Units", "Seconds", "Test log-likelihood", "By the reference"], rows
    )

    small, large = Weights.of(models[20]), Weights.of(models[256])
    rows = [["784 x 20, exact", fastest(evaluator.log_z, small, split.train), "0"]]
    truth = evaluator.log_z(large, split.train, 25_000)
    runs = []
    for seed in range(2 * options.seeds):
        models[256]._seed, models[256]._log_z_cache = seed + 1, {}
        runs.append(timed(models[256].score, split.test))
    expected = evaluator.unnormalised(large, split.test) - (truth.forward + truth.reverse) / 2
    errors = ", ".join(f"{expected - score:+.2f}" for score, _ in runs)
    rows.append(["784 x 256, AIS", float(np.median([seconds for _, seconds in runs])), errors])
    if judge:
        rows[0].append(fastest(judge.exact_log_z, *small))
        rows[1].append(timed(judge.log_likelihood, split.test, *large)[1])
    options.table(
        "log_z",
        ["Model", "Seconds", "Errors in log Z", "Reference's seconds"][: len(rows[0])],
        rows,
    )
