"""Default fits to the sets of bits: over seeds, against other priors, and against the records."""

import warnings

import numpy as np

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM

from . import data
from .harness import Options

# In the order of `data.TWENTY`. docs/benchmarks.md has their sources.
RECORDS = [
    -5.974,
    -79.05,
    -6.03,
    -2.07,
    -11.99,
    -38.67,
    -54.73,
    -26.32,
    -9.59,
    -10.52,
    -81.17,
    -237.42,
    -13.45,
]
TRAINERS = {kind.__name__: kind for kind in (IPQNRBM, HFRBM, IPRBM, CDRBM)}
# The sets on which the other trainers run too.
COMPARED = ["nltcs", "dna", "plants", "mushrooms", "nips"]
FACTORS = [1 / 3, 3]
# The standard error of log Z, as a share of the score.
_ERROR = 0.003


def _fit(options: Options, name: str, trainer: str, seed: int, alpha: float | str) -> list[float]:
    """Return the validation and test scores, log Z's standard error, and α."""
    split = data.load(options.data, name)
    with warnings.catch_warnings(action="ignore"):
        model = TRAINERS[trainer](alpha=alpha, random_state=seed).fit(split.train)
        model.log_partition(tolerance=-_ERROR * model.score(split.valid[:1000]))
        scores = model.score(split.valid[:10_000]), model.score(split.test)
    return [*scores, model.log_partition().standard_error, model.alpha_]


def run(options: Options) -> None:
    names, seeds = options.chosen(data.BITS, 2), range(2 if options.quick else 5)
    cases = [(name, "IPQNRBM", seed, "auto") for name in names for seed in seeds]
    fits = np.reshape(options.stages(_fit, cases), (len(names), len(seeds), -1))
    cases = [
        (name, "IPQNRBM", 0, round(f * runs[0, 3], 3))
        for name, runs in zip(names, fits, strict=True)
        for f in FACTORS
    ]
    others = np.reshape(options.stages(_fit, cases), (len(names), len(FACTORS), -1))
    rows, records = [], dict(zip(data.TWENTY, RECORDS, strict=True))
    for name, runs, priors in zip(names, fits, others, strict=True):
        tests, best = runs[:, 1], max([runs[0], *priors], key=lambda fit: fit[0])
        score, error = np.median(tests), np.median(runs[:, 2])
        verdict = ""
        if name in records:
            verdict = "win" if score > records[name] else "loss"
            verdict = "tie" if abs(score - records[name]) < max(0.005, 2 * error) else verdict
        spread, loss = tests.min() / tests.max() - 1, max(0, tests[0] / best[1] - 1)
        rows.append(
            [
                name,
                f"{score:.3f}",
                f"{spread:.1%}",
                runs[0, 3],
                f"{loss:.1%}",
                records.get(name, ""),
                verdict,
            ]
        )
    header = [
        "Data",
        "Median score",
        "Worst seed's loss",
        "α",
        "Loss to the best α",
        "Record",
        "Result",
    ]
    options.table("defaults", header, rows)

    names = options.chosen(COMPARED)
    fits = options.stages(_fit, [(name, t, 0, "auto") for name in names for t in TRAINERS])
    scores = np.reshape(fits, (len(names), len(TRAINERS), -1))[..., 1]
    options.table(
        "trainers", ["Data", *TRAINERS], [[n, *row] for n, row in zip(names, scores, strict=True)]
    )
