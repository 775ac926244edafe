"""Pictures of filters, samples and training. These need matplotlib: `pip install ".[plot]"`."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from ._arrays.namespace import to_numpy
from ._estimators.adapters import as_rbm

__all__ = ["plot_filters", "plot_history", "plot_images", "plot_samples"]

Shape = tuple[int, int]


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


def plot_filters(
    estimator: Any, *, n_filters: int = 64, image_shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the strongest hidden units' weights, each on its own scale. Red is positive."""
    weights = to_numpy(as_rbm(estimator).components_)
    weights = weights[np.argsort(-np.linalg.norm(weights, axis=1))[:n_filters]]
    weights = weights / np.maximum(np.abs(weights).max(axis=1, keepdims=True), 1e-30)
    return plot_images(weights, image_shape=image_shape, ax=ax, cmap="RdBu_r", vmin=-1, vmax=1)


def plot_samples(
    estimator: Any, *, n_samples: int = 64, image_shape: Shape | None = None, ax: Axes | None = None
) -> Axes:
    """Draw new rows from the model, as images."""
    return plot_images(as_rbm(estimator).sample(n_samples), image_shape=image_shape, ax=ax)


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
