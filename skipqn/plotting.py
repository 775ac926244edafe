"""Pictures of filters, samples and training. These need matplotlib: `pip install ".[plot]"`."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from ._arrays.namespace import to_numpy
from ._estimators.adapters import as_rbm
from ._estimators.methods.effects import unit_effects
from ._estimators.methods.fitted import FittedRBM
from ._tables.cells.labels import as_text
from ._tables.cells.source import Source
from ._tables.comparing import TablePair

__all__ = ["plot_comparison", "plot_filters", "plot_history", "plot_images", "plot_samples"]

Shape = tuple[int, int]
_SETS = "real", "synthetic"
_MAX_NAMES, _MAX_BARS, _MAX_BINS, _MAX_POINTS = 80, 12, 30, 3000


def plot_images(
    rows: Any,
    *,
    image_shape: Shape | None = None,
    n_columns: int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Tile rows as images. NaN and the gaps between images are blue.

    Parameters
    ----------
    rows : array-like of shape (n_images, n_features)
    image_shape : (height, width), optional
        By default a square. Rows that fill no square are drawn as the rows of one heat map.
    n_columns : int, optional
        Images in each row of the grid. By default the grid is square.
    ax : Axes, optional
    **options
        Passed to `imshow`.
    """
    rows = to_numpy(rows).astype(float)
    n_images, side = len(rows), math.isqrt(rows.shape[1])
    ax = ax or plt.subplots()[1]
    colours = plt.get_cmap(options.pop("cmap", "gray_r")).with_extremes(bad="lightsteelblue")
    if image_shape is None and side**2 != rows.shape[1]:
        ax.imshow(rows, cmap=colours, **{"aspect": "auto", "interpolation": "nearest", **options})
        ax.set_xlabel("column")
        return ax
    height, width = image_shape or (side, side)
    if height * width != rows.shape[1]:
        raise ValueError(f"image_shape={image_shape} does not fit {rows.shape[1]} columns.")
    n_columns = n_columns or math.ceil(math.sqrt(n_images))
    n_rows = math.ceil(n_images / n_columns)
    tiles = np.full((n_rows * n_columns, height + 1, width + 1), np.nan)
    tiles[:n_images, :-1, :-1] = rows.reshape(-1, height, width)
    sheet = tiles.reshape(n_rows, n_columns, height + 1, width + 1).swapaxes(1, 2)
    sheet = sheet.reshape(n_rows * (height + 1), -1)[:-1, :-1]
    ax.imshow(sheet, cmap=colours, **{"interpolation": "nearest", **options})
    ax.set_axis_off()
    return ax


def _is_picture(rbm: FittedRBM, image_shape: Shape | None) -> bool:
    """Whether the model's rows are images. Other rows are drawn as a table."""
    encoding, side = rbm._encoding, math.isqrt(rbm._encoding.n_columns)
    if any(encoding.cells(i, np.zeros(1))[0].dtype.kind not in "biuf" for i in encoding.readers):
        return False
    if image_shape is not None or side**2 != encoding.n_columns:
        return image_shape is not None
    # A table may have a square number of columns by chance, above all a small or a named one.
    if set(encoding.types) - {"empty"} not in ({"binary"}, {"gaussian"}):
        return side >= 8 and not encoding.names
    return side >= (4 if encoding.keeps_zeros and not encoding.names else 7)


def _plot_table(cells: np.ndarray, names: list[str], ax: Axes | None, **options: Any) -> Axes:
    """Draw a heat map with a name under each column, if there is room."""
    size = min(18, 2 + 0.25 * len(names)), min(12, 2.5 + 0.18 * len(cells))
    ax = ax or plt.subplots(figsize=options.pop("size", size), layout="constrained")[1]
    options.pop("size", None)
    ax.imshow(cells, aspect="auto", interpolation="nearest", **options)
    if len(names) <= _MAX_NAMES:
        ax.set_xticks(
            range(len(names)),
            [_text(name, 36) for name in names],
            rotation=60,
            ha="right",
            rotation_mode="anchor",
            fontsize=8,
            parse_math=False,
        )
    else:
        ax.set_xlabel("column")
    return ax


def plot_filters(
    estimator: Any, *, n_filters: int = 64, image_shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the strongest hidden units. Red is positive.

    For images, each unit's weights are a tile on its own scale. For a table, each unit is a row of
    `diagnostics.unit_weights`, with the names of the columns and labels that they affect most.
    """
    rbm = as_rbm(estimator)
    if _is_picture(rbm, image_shape) and rbm.components_.shape[1] == rbm._encoding.n_columns:
        weights = to_numpy(rbm.components_)
        weights = weights[np.argsort(-np.linalg.norm(weights, axis=1))[:n_filters]]
        weights = weights / np.maximum(np.abs(weights).max(axis=1, keepdims=True), 1e-30)
        return plot_images(weights, image_shape=image_shape, ax=ax, cmap="RdBu_r", vmin=-1, vmax=1)
    names, effects = unit_effects(rbm)
    units = np.argsort(-np.linalg.norm(effects, axis=1))[:n_filters]
    shown = np.sort(np.argsort(-np.linalg.norm(effects[units], axis=0))[:_MAX_NAMES])
    effects, limit = effects[units][:, shown], np.abs(effects).max(initial=1e-9)
    ax = _plot_table(effects, [names[i] for i in shown], ax, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set_yticks(range(len(units)), units, fontsize=7)
    ax.set_ylabel("hidden unit")
    ax.figure.colorbar(ax.images[0], ax=ax, label="change in the unit's field")
    return ax


def plot_samples(
    estimator: Any, *, n_samples: int = 64, image_shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """Draw new rows from the model: as images, or as a table that is shaded by each cell's rank."""
    rbm = as_rbm(estimator)
    encoding, source = rbm._encoding, Source.of(rbm.sample(n_samples))
    numbers = to_numpy(encoding.read(source)).astype(float)
    if _is_picture(rbm, image_shape):
        pixels = np.stack([encoding.cells(i, x)[0] for i, x in enumerate(numbers.T)], axis=1)
        return plot_images(pixels, image_shape=image_shape, ax=ax)
    has_room = encoding.n_columns <= 24 and n_samples <= 64
    options = {"size": (2 + 1.1 * encoding.n_columns, 1.5 + 0.2 * n_samples)} if has_room else {}
    ranks = rankdata(np.nan_to_num(numbers), axis=0) / n_samples
    ax = _plot_table(
        ranks, encoding.titles, ax, cmap="Blues", vmin=0, vmax=2 if has_room else 1, **options
    )
    for j, column in enumerate(numbers.T if has_room else ()):
        for i, cell in enumerate(encoding.cells(j, column)[0]):
            ax.text(j, i, _text(cell), ha="center", va="center", fontsize=7, parse_math=False)
    ax.set(ylabel="sample", yticks=[])
    return ax


def plot_comparison(
    X: Any, samples: Any, *, n_marginals: int = 11, visible: Any = "auto"
) -> Figure:
    """Draw real and synthetic rows together: on the first principal components, and by column.

    Parameters
    ----------
    X, samples : {array-like, sparse matrix, DataFrame}
    n_marginals : int, default=11
        If there are more columns, those that differ most are drawn.
    visible : str or dict, default="auto"
        The columns' types, as for the estimators.
    """
    pair = TablePair.of(X, samples, visible)
    errors = [pair.marginal_error(i) for i in range(pair.encoding.n_columns)]
    columns = np.sort(np.argsort(errors)[::-1][:n_marginals]).tolist()
    height = math.ceil((len(columns) + 1) / 4)
    width = math.ceil((len(columns) + 1) / height)
    figure = plt.figure(figsize=(3.2 * width, 2.6 * height), layout="constrained")
    ax, real = figure.add_subplot(height, width, 1), pair.features[0]
    with np.errstate(all="ignore"):  # constant rows have no variance to share out
        components = PCA(min(2, *real.shape), random_state=0).fit(real)
    n_points = min(_MAX_POINTS, *map(len, pair.features))  # or the larger set would hide the other
    size = 4 if n_points > 500 else 12
    for table, label in zip(pair.features, _SETS, strict=True):
        points = components.transform(table[:n_points])
        ax.scatter(points[:, 0], points[:, -1], s=size, alpha=0.5, linewidths=0, label=label)
    ax.set(xlabel="first principal component", ylabel="second")
    figure.legend(loc="outside upper center", ncols=2, markerscale=3, frameon=False)
    for place, column in enumerate(columns, 2):
        _plot_marginal(pair, column, figure.add_subplot(height, width, place))
    return figure


def _plot_marginal(pair: TablePair, column: int, ax: Axes) -> None:
    cells, encoding = pair.cells(column), pair.encoding
    values, counts = np.unique(np.concatenate(cells), return_counts=True)
    ax.set_title(_text(encoding.titles[column], 36), fontsize=10, parse_math=False)
    ax.set_ylabel("share of rows", fontsize=8)
    if pair.is_labels(column) or len(values) <= _MAX_BARS:
        values = np.sort(values[np.argsort(-counts)[:_MAX_BARS]])
        ticks = np.arange(len(values))
        for offset, x in zip((-0.2, 0.2), cells, strict=True):
            ax.bar(ticks + offset, (x[:, None] == values).sum(axis=0) / max(1, len(x)), 0.4)
    else:
        bins = _bins(*cells)
        for x in cells:
            ax.stairs(np.histogram(x, bins)[0] / max(1, len(x)), bins, lw=1.5)
        if column not in encoding.readers:
            ax.locator_params(axis="x", nbins=4)
            return
        ticks = values = np.rint(np.linspace(bins[0] + 0.5, bins[-1] - 0.5, 4))
    labels = [
        "(other)" if pair.is_labels(column) and code < 0 else _text(cell)
        for code, cell in zip(values, encoding.cells(column, values)[0], strict=True)
    ]
    ax.set_xticks(ticks, labels, rotation=40, ha="right", fontsize=8, parse_math=False)


def _bins(real: np.ndarray, synthetic: np.ndarray) -> np.ndarray:
    """Return equal bins. If real values lie on a grid, each bin has as many of its points."""
    cells, gaps = np.r_[real, synthetic], np.diff(np.unique(real))
    low, high = np.quantile(cells, [0.002, 0.998], method="nearest")
    low, high = (low, high) if low < high else (cells.min(), cells.max())
    width = (high - low) / min(_MAX_BINS, 5 + len(real) ** 0.5)
    if len(gaps) and (step := gaps.min()) > width / 100:
        width = step * math.ceil(width / step - 1e-9)
        low -= (low - real[0] + step / 2) % step
    return low + width * np.arange((high - low) // width + 2)


def _text(cell: Any, room: int = 20) -> str:
    text = " ".join(as_text(cell).split())
    return text if len(text) <= room else text[: room - 1] + "…"


def plot_history(estimator: Any, *, x: str = "n_iter", ax: Axes | None = None) -> Axes:
    """Draw the scores in `history_` against "n_iter", "n_steps" or "time"."""
    check_is_fitted(estimator, "history_")
    ax = ax or plt.subplots()[1]
    labels = {
        "reconstruction_score": "reconstruction of training rows",
        "validation_score": "pseudo-likelihood of held-out rows",
    }
    for key, label in labels.items():
        if key in estimator.history_:
            ax.plot(estimator.history_[x], estimator.history_[key], marker=".", label=label)
    names = {"n_iter": "passes", "n_steps": "steps", "time": "seconds"}
    ax.set(xlabel=names.get(x, x), ylabel="nats per row")
    ax.legend()
    return ax
