"""Likelihood against seconds, beside the peers and our own CDRBM.

A rival's settings climb a grid with no edge, on validation rows, until no neighbour is better. That
is done in its shortest runs. Each longer run starts from those settings, and the leading peer also
tries more work in a step. `IPQNRBM` has no setting but `max_time`.
"""

import numpy as np
from matplotlib import pyplot as plt

from skipqn import CDRBM, IPQNRBM

from . import data, evaluator, peers
from .evaluator import Weights
from .harness import Options, timed

UNITS = {"ocr_letters": 100, "cr52": 100, "caltech101_silhouettes": 100, "mnist": 256}
# The seconds of the rivals' runs, of ours, and the same on a GPU.
MARKS, BUDGETS = [2, 8, 30], [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 8]
GPU_MARKS, GPU_BUDGETS = [4, 15, 60], [1, 2, 4, 6, 12, 24]
# Where each search starts, as powers of 3: of the rate, the batch over 128, and the sweeps.
STARTS = {"rbms": (-1, 0, 0), "learnergy": (-1, 0, 0), "BernoulliRBM": (-2, -1), "CDRBM": (0, 0, 0)}


def _settings(point: tuple) -> dict:
    values = round(3.0 ** point[0], 4), round(128 * 3.0 ** point[1]), *(3**p for p in point[2:])
    return dict(zip(["rate", "batch", "sweeps"], values, strict=False))


def _weights(
    options: Options, name: str, trainer: str, point: tuple, seconds: float, seed: int
) -> tuple[float, Weights]:
    X, n_hidden = data.load(options.data, name).train, UNITS[name]
    settings = _settings(point) if point else {}
    if trainer in peers.PEERS:
        rate, device = settings.pop("rate"), options.device or "cpu"
        steps = peers.PEERS[trainer](X.astype(np.float32), n_hidden, seed, device, **settings)
        return peers.run(steps, rate, seconds)
    own = dict(
        zip(["learning_rate", "batch_size", "n_gibbs_steps"], settings.values(), strict=False)
    )
    # Binary units, as the peers have: "auto" would gain from one-hot groups.
    model = (CDRBM if point else IPQNRBM)(
        n_hidden,
        visible="binary",
        max_time=seconds,
        device=options.device,
        random_state=seed,
        **own,
    )
    return timed(model.fit, X)[1], Weights.of(model)


def _point(
    options: Options, name: str, trainer: str, point: tuple, seconds: float, seed: int
) -> list:
    """Return the seconds, the validation score and the test score of one run."""
    split = data.load(options.data, name)
    try:
        spent, weights = _weights(options, name, trainer, point, seconds, seed)
    except ValueError:  # it diverged
        return [seconds, -np.inf, -np.inf]
    sets = [split.valid[:5000], split.test]
    return [spent, *evaluator.log_likelihoods(weights, sets, split.train, 300)]


def _neighbours(point: tuple) -> list[tuple]:
    moves = [(axis, step) for axis in range(len(point)) for step in (1, -1)]
    moved = [tuple(p + step * (i == axis) for i, p in enumerate(point)) for axis, step in moves]
    return [p for p in moved if min(p[2:], default=0) >= 0 and p[1] >= -4]


def _climb(score, point: tuple) -> tuple:
    while better := next((p for p in _neighbours(point) if score(p) > score(point)), None):
        point = better
    return point


def _curves(options: Options, name: str) -> dict[str, list[tuple]]:
    """Return each trainer's runs, as its settings, seconds, validation score and test score."""
    marks, budgets = (GPU_MARKS, GPU_BUDGETS) if options.device else (MARKS, BUDGETS)
    marks, budgets = ([1, 3], budgets[:5]) if options.quick else (marks, budgets)

    def result(trainer: str, point: tuple, seconds: float, seed: int = 0) -> tuple:
        return point, *options.stage(_point, name, trainer, point, seconds, seed)

    curves = {}
    for trainer in ["rbms"] if options.device else STARTS:
        point = _climb(lambda p, t=trainer: result(t, p, marks[0])[2], STARTS[trainer])
        curves[trainer] = [result(trainer, point, seconds) for seconds in marks[:2]]
    leader = max(set(curves) - {"CDRBM"}, key=lambda trainer: curves[trainer][1][2])
    # A longer run may want less noise: a lower rate, a larger batch or more sweeps.
    first = curves[leader][0][0]
    calmer = [p for p in _neighbours(first) if p[0] < first[0] or p[1:] > first[1:]]
    curves[leader][1] = max(
        (result(leader, p, marks[1]) for p in [first, *calmer]), key=lambda run: run[2]
    )
    curves[leader] += [result(leader, curves[leader][1][0], seconds) for seconds in marks[2:]]
    runs = [[result("IPQNRBM", (), s, seed)[1:] for s in budgets] for seed in range(options.seeds)]
    return {"IPQNRBM": [((), *run) for run in np.median(runs, axis=0)], **curves}


def seconds_to_reach(curve: np.ndarray, target: float) -> float:
    """Interpolate (seconds, score) in log time. Before the first point, charge its whole time."""
    seconds, scores = curve[:, 0], np.maximum.accumulate(curve[:, 1])
    return float(np.exp(np.interp(target, scores, np.log(seconds), right=np.inf)))


def _comparison(name: str, runs: list[tuple], ours: np.ndarray) -> list[list]:
    """Compare at each run that did better than every shorter one. Others were time wasted."""
    rows, best = [], (-np.inf, -np.inf)
    for trainer, point, seconds, valid, test in sorted(runs, key=lambda r: (round(r[2]), -r[3])):
        if valid > best[0] and test > best[1]:
            best, needed = (valid, test), seconds_to_reach(ours, test)
            ratio = f"{'≥ ' * int(test < ours[0, 1])}{seconds / needed:.1f}"
            shown = ", ".join(f"{key} {value}" for key, value in _settings(point).items())
            verdict = [needed, ratio] if needed < np.inf else ["", "not reached"]
            rows.append([name, f"{trainer}: {shown}", round(seconds), test, *verdict])
    return rows


def run(options: Options) -> None:
    names, tables = options.chosen(UNITS), {"speed": [], "speed_cd": []}
    shape = -(-len(names) // 2), min(2, len(names))
    figure, axes = plt.subplots(
        *shape, figsize=(11, 2 + 1.5 * len(names)), layout="constrained", squeeze=False
    )
    # The first calls load kernels, which is not part of any run.
    _weights(options, names[0], "IPQNRBM", (), 3, 0)
    _weights(options, names[0], "rbms", STARTS["rbms"], 0.5, 0)
    for name, ax in zip(names, axes.flat, strict=False):
        curves = _curves(options, name)
        points = {t: np.array([(run[1], run[3]) for run in runs]) for t, runs in curves.items()}
        for trainer, curve in points.items():
            ax.plot(*curve.T, marker="o", label=trainer, lw=2.5 if trainer == "IPQNRBM" else 1.2)
        for label, trainers in ("speed", peers.PEERS), ("speed_cd", ["CDRBM"]):
            runs = [(t, *run) for t in trainers for run in curves.get(t, [])]
            tables[label] += _comparison(name, runs, points["IPQNRBM"])
        best = points["IPQNRBM"][:, 1].max()
        ax.set(xscale="log", title=f"{name}, {UNITS[name]} units", ylim=(1.6 * best, 0.96 * best))
        ax.set(xlabel="seconds", ylabel="test log-likelihood")
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    options.figure("speed", figure)
    header = ["Data", "Rival", "Seconds", "Score", "IPQNRBM's seconds", "Times sooner"]
    for label, rows in tables.items():
        options.table(label, header, rows)
