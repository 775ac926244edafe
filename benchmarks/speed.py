"""Likelihood against seconds, beside the peers, our own CDRBM and the reference prototype.

Each rival's settings are chosen from a grid on validation rows, in runs of `TUNING_SECONDS`. The
best then runs for `SECONDS`. Our fits have no tuning: only `max_time` is set.
"""

from functools import partial

import numpy as np
from matplotlib import pyplot as plt

from skipqn import CDRBM, IPQNRBM

from . import data, evaluator, peers
from .evaluator import Weights
from .harness import Options, timed

UNITS = {"mnist": 256, "ocr_letters": 100, "cr52": 100, "caltech101_silhouettes": 100}
SECONDS, TUNING_SECONDS, MARKS = 60, 5, [3, 15, 60]
BUDGETS = {"mnist": [0.75, 1.5, 3, 6, 12], "ocr_letters": [0.4, 0.8, 1.6, 3, 6]}
OTHER_BUDGETS = [0.4, 0.8, 1.6, 3, 6, 12]
GRIDS = {
    "rbms": [
        {"rate": r, "batch": b}
        for r, b in [(0.03, 100), (0.1, 100), (0.1, 400), (0.3, 100), (0.3, 400)]
    ],
    "learnergy": [{"rate": r, "batch": 128} for r in (0.03, 0.1, 0.3)],
    "BernoulliRBM": [{"rate": r, "batch": b} for r, b in [(0.01, 10), (0.03, 50), (0.1, 100)]],
    "CDRBM": [
        {"learning_rate": r, "batch_size": b}
        for r, b in [(0.1, 128), (0.3, 128), (1.0, 128), (0.5, "auto"), (1.5, "auto")]
    ],
}
Curve = list[tuple[float, float]]


def _curve(
    options: Options, name: str, trainer: str, settings: dict, marks: list, seed: int, rows: str
) -> Curve:
    split = data.load(options.data, name)
    X, n_hidden = split.train.astype(np.float32), UNITS[name]

    def ours(seconds: float) -> tuple[float, Weights]:
        kind = {"IPQNRBM": IPQNRBM, "CDRBM": CDRBM}[trainer]
        model, spent = timed(kind(n_hidden, max_time=seconds, random_state=seed, **settings).fit, X)
        return spent, Weights.of(model)

    def prototype(n_steps: int) -> tuple[float, Weights]:
        weights, spent = timed(options.reference("prototype").fit, X, n_hidden, n_steps, seed=seed)
        return spent, Weights(*weights)

    if trainer in peers.PEERS:
        points = list(peers.run(peers.PEERS[trainer](X, n_hidden, seed, **settings), marks))
    else:
        points = list(map(prototype if trainer == "prototype" else ours, marks))
    score = partial(
        evaluator.log_likelihood, train=split.train, n_steps=2000 if rows == "test" else 600
    )
    return [(spent, score(weights, getattr(split, rows))) for spent, weights in points]


def _tune(options: Options, name: str, trainer: str) -> list[float]:
    def score(settings: dict) -> float:
        try:
            return _curve(options, name, trainer, settings, [TUNING_SECONDS], 0, "valid")[0][1]
        except ValueError:  # diverged
            return -np.inf

    return [score(settings) for settings in GRIDS[trainer]]


def _curves(options: Options, name: str) -> dict[str, tuple[dict, np.ndarray]]:
    """Return each trainer's settings, and (seconds, score) of shape (n_seeds, n_points, 2)."""
    tuning = {
        t: options.remembered(f"tune-{name}-{t}", partial(_tune, options, name, t)) for t in GRIDS
    }
    plans = {t: GRIDS[t][int(np.argmax(scores))] for t, scores in tuning.items()} | {"IPQNRBM": {}}
    if options.reference("prototype"):
        plans["prototype"] = {}
    budgets, curves = BUDGETS.get(name, OTHER_BUDGETS), {}
    for trainer, settings in plans.items():
        marks = {"IPQNRBM": budgets, "CDRBM": budgets[-2:], "prototype": [800, 3000]}.get(
            trainer, MARKS
        )
        n_seeds = options.peer_seeds if trainer in peers.PEERS else options.seeds
        runs = [
            options.remembered(
                f"speed-{name}-{trainer}-{seed}",
                partial(_curve, options, name, trainer, settings, marks, seed, "test"),
            )
            for seed in range(n_seeds)
        ]
        curves[trainer] = settings, np.array(runs)
    return curves


def seconds_to_reach(curve: np.ndarray, target: float) -> float:
    """Interpolate in log time. Before the first point, charge that point's whole time."""
    seconds, scores = curve[:, 0], np.maximum.accumulate(curve[:, 1])
    return float(np.exp(np.interp(target, scores, np.log(seconds), right=np.inf)))


def run(options: Options) -> None:
    names, rows = options.chosen(UNITS), []
    figure, axes = plt.subplots(
        -(-len(names) // 2), 2, figsize=(11, 2 + 1.5 * len(names)), layout="constrained"
    )
    for name, ax in zip(names, axes.flat, strict=False):
        curves = _curves(options, name)
        ours = np.median(curves["IPQNRBM"][1], axis=0)
        for trainer, (settings, runs) in curves.items():
            median = np.median(runs, axis=0)
            (line,) = ax.plot(
                *median.T, marker="o", label=trainer, lw=2.5 if trainer == "IPQNRBM" else 1.2
            )
            ax.fill_between(
                median[:, 0],
                runs[..., 1].min(0),
                runs[..., 1].max(0),
                color=line.get_color(),
                alpha=0.2,
                lw=0,
            )
            for seconds, score in (
                median if trainer == "prototype" else [median[np.argmax(median[:, 1])]]
            ):
                # A peer's figure is its best within the minute, whenever it peaked.
                seconds = float(SECONDS) if trainer in peers.PEERS else seconds
                needed = seconds_to_reach(ours, score)
                ratio = (
                    f"{'≥ ' * int(score < ours[0, 1])}{seconds / needed:.1f}"
                    if needed < np.inf
                    else "not reached"
                )
                shown = ", ".join(f"{key}={value}" for key, value in settings.items())
                rows.append(
                    [
                        name,
                        trainer,
                        shown,
                        len(runs),
                        seconds,
                        score,
                        *(["", ""] if trainer == "IPQNRBM" else [needed, ratio]),
                    ]
                )
        best = ours[:, 1].max()
        ax.set(
            xscale="log",
            title=f"{name}, {UNITS[name]} units",
            xlabel="seconds",
            ylabel="test log-likelihood",
        )
        ax.set_ylim(1.6 * best, 0.96 * best)
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    options.figure("speed", figure)
    options.table(
        "speed",
        [
            "Data",
            "Trainer",
            "Settings",
            "Seeds",
            "Seconds",
            "Score",
            "IPQNRBM's seconds",
            "Times sooner",
        ],
        rows,
    )
