"""Refuse, at once, work that cannot fit in memory, and models that are no distribution."""

import numpy as np

from .._model.rbm import RBM

MAX_BYTES = 2**34
# Training holds about this many float32 copies of the weights, and rows of both layers.
_WEIGHT_COPIES, _ROW_COPIES = 14, 1500


def check_memory(n_bytes: float, job: str, remedy: str = "") -> None:
    message = f"{job} needs about {n_bytes / 2**30:,.1f} GiB"
    if n_bytes > MAX_BYTES:
        raise ValueError(f"{message}, and the limit is {MAX_BYTES // 2**30} GiB. {remedy}".strip())
    try:
        np.empty(int(n_bytes), np.uint8)  # only reserved, never touched
    except MemoryError:
        raise MemoryError(f"{message}, which this process cannot have. {remedy}".strip()) from None


def check_model_size(n_visible: int, n_hidden: int) -> None:
    n_visible, n_hidden = int(n_visible), int(n_hidden)
    cells = _WEIGHT_COPIES * float(n_visible) * n_hidden + _ROW_COPIES * float(n_visible + n_hidden)
    job = f"Training {n_hidden:,} components on {n_visible:,} columns or levels"
    check_memory(4 * cells, job, "Lower n_components, or drop columns.")


def check_proper(model: RBM) -> RBM:
    """Refuse edited weights that couple unbounded units more strongly than training ever does."""
    if model.visible.counts is None and model.hidden.counts is None:
        coupling = model.unbounded_scales() * model.weights
        if (strength := float(model.place.xp.linalg.svdvals(coupling)[0])) >= 1:
            raise ValueError(
                f"The coupling of Gaussian columns to Gaussian or ReLU units is {strength:.4g}, "
                "and from 1 upwards Z can be infinite. Scale components_ down."
            )
    return model
