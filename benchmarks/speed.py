"""Likelihood against seconds, beside the peers, our own CDRBM and the reference prototype.

Each rival's settings are chosen from a grid on validation rows, in runs of `TUNING_SECONDS`. The
best then runs for a minute, and the leading peer for every seed.
Our fits have no tuning: only `max_time` is set.
"""

from functools import partial

import numpy as np
from matplotlib import pyplot as plt

from skipqn import CDRBM, IPQNRBM

from . import data, evaluator, peers
from .evaluator import Weights
from .harness import Options, timed

UNITS = {"mnist": 256, "ocr_letters": 100, "cr52": 100, "caltech101_silhouettes": 100}
TUNING_SECONDS, MARKS = 4, [3, 12, 60]
BUDGETS = {"mnist": [1, 2, 4, 9, 20], "ocr_letters": [0.4, 0.8, 1.8, 4]}
OTHER_BUDGETS = [0.75, 1.5, 3, 8]
GRIDS = {
    "rbms": [
        {"rate": r, "batch": b}
        for r, b in [(0.03, 100), (0.1, 100), (0.1, 400), (0.3, 100), (0.3, 400)]
    ],
    "learnergy": [{"rate": r, "batch": 128} for r in (0.03, 0.1, 0.3, 1.0)],
    "BernoulliRBM": [{"rate": r, "batch": b} for r, b in [(0.01, 10), (0.03, 50), (0.1, 100)]],
    "CDRBM": [
        {"learning_rate": r, "batch_size": b}
        for r, b in [(0.1, 128), (0.3, 128), (1.0, 128), (0.5, "auto"), (1.5, "auto")]
    ],
}


def _train(
    options: Options, name: str, trainer: str, settings: dict, marks: list, seed: int
) -> list:
    """Return (seconds, weights) at each mark."""
    X, n_hidden = data.load(options.data, name).train.astype(np.float32), UNITS[name]

    def ours(seconds: float) -> tuple[float, Weights]:
        kind = {"IPQNRBM": IPQNRBM, "CDRBM": CDRBM}[trainer]
        model, spent = timed(kind(n_hidden, max_time=seconds, random_state=seed, **settings).fit, X)
        return spent, Weights.of(model)

    def prototype(n_steps: int) -> tuple[float, Weights]:
        weights, spent = timed(options.reference("prototype").fit, X, n_hidden, n_steps, seed=seed)
        return spent, Weights(*weights)

    if trainer in peers.PEERS:
        return list(peers.run(peers.PEERS[trainer](X, n_hidden, seed, **settings), marks))
    return list(map(prototype if trainer == "prototype" else ours, marks))


def _scores(options: Options, name: str, weights: Weights, n_steps: int) -> list[float]:
    """Return the validation and test log-likelihoods."""
    split = data.load(options.data, name)
    log_z = evaluator.log_z(weights, split.train, n_steps).value
    return [evaluator.unnormalised(weights, X) - log_z for X in (split.valid, split.test)]


def _trial(options: Options, name: str, trainer: str, settings: dict) -> float:
    try:
        weights = _train(options, name, trainer, settings, [TUNING_SECONDS], 0)[0][1]
    except ValueError:  # diverged
        return -np.inf
    return _scores(options, name, weights, 500)[0]


def _runs(
    options: Options, name: str, trainer: str, settings: dict, marks: list, seeds: range
) -> np.ndarray:
    """Return seconds, validation score and test score, of shape (n_seeds, n_marks, 3)."""

    def compute() -> list:
        points = [
            point
            for seed in seeds
            for point in _train(options, name, trainer, settings, marks, seed)
        ]
        scores = options.map(_scores, [(options, name, weights, 2000) for _, weights in points])
        return [[seconds, *pair] for (seconds, _), pair in zip(points, scores, strict=True)]

    key = "-".join(map(str, ["speed", name, trainer, *settings.values(), seeds.start, seeds.stop]))
    return np.reshape(options.remembered(key, compute), (len(seeds), len(marks), 3))


def _best_validation(curve: tuple[dict, np.ndarray]) -> float:
    return curve[1][..., 1].max()


def _curves(options: Options, name: str) -> dict[str, tuple[dict, np.ndarray]]:
    """Return each trainer's settings, and (seconds, test score) of shape (n_seeds, n_marks, 2)."""
    runs, seeds, budgets = (
        partial(_runs, options, name),
        range(options.seeds),
        BUDGETS.get(name, OTHER_BUDGETS),
    )
    tuning = {
        t: options.remembered(
            f"tune-{name}-{t}", partial(options.map, _trial, [(options, name, t, s) for s in grid])
        )
        for t, grid in GRIDS.items()
    }
    best = {t: GRIDS[t][int(np.argmax(scores))] for t, scores in tuning.items()}
    curves = {
        "IPQNRBM": ({}, runs("IPQNRBM", {}, budgets, seeds)),
        "CDRBM": (best["CDRBM"], runs("CDRBM", best["CDRBM"], budgets[-1:], seeds)),
    }
    if options.reference("prototype"):
        curves["prototype"] = (
            {},
            runs("prototype", {}, [800, 3000] if name == "mnist" else [3000], seeds),
        )
    curves |= {peer: (best[peer], runs(peer, best[peer], MARKS, range(1))) for peer in peers.PEERS}
    leader = max(peers.PEERS, key=lambda peer: _best_validation(curves[peer]))
    # A longer run may want a lower rate than the tuning's, so the leader tries one.
    slower = best[leader] | {"rate": round(best[leader]["rate"] / 3, 3)}
    tried = curves[leader], (slower, runs(leader, slower, MARKS, range(1)))
    settings, first = max(tried, key=_best_validation)
    curves[leader] = settings, np.concatenate([first, runs(leader, settings, MARKS, seeds[1:])])
    return {trainer: (settings, points[..., ::2]) for trainer, (settings, points) in curves.items()}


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
                # A peer's figure is its best within its run, whenever it peaked.
                seconds = median[-1, 0] if trainer in peers.PEERS else seconds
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
