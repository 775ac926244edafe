"""Training state as plain arrays, from which a later call carries on."""

from dataclasses import asdict
from typing import Any

import numpy as np

from .._arrays.namespace import to_numpy
from .._arrays.random import Random
from .._inference.sampler import Chains
from .._model.layer import Layer
from .._model.rbm import RBM
from .._training.preconditioner import Moments
from .._training.state import TrainingState
from .._training.summary import Summary

Memory = dict[str, Any]
_KEPT_CHAINS = 256
_LAYERS = "visible_moments", "hidden_moments"
# A new category starts this far below its column's rarest one.
_NEW_ENTRY_GAP = 1.0


def remember(state: TrainingState, summary: Summary, n_rows: float, *, in_full: bool) -> Memory:
    """Keep the totals. `in_full` also keeps what spares a stream's next chunk a cold start."""
    memory = {
        "hidden": to_numpy(state.chains.h)[:_KEPT_CHAINS] > 0.5,
        "activity": to_numpy(state.activity),
        "n_steps": state.n_steps,
        "rows_drawn": state.rows_drawn,
        "n_rows": n_rows,
        "spread": asdict(summary),
    }
    if in_full:
        memory["lead"] = to_numpy(state.model.theta - state.average.theta)
        memory["control"] = None if state.step_scale is None else float(state.step_scale)
        for name, moments in zip(_LAYERS, state.moments or (), strict=False):
            memory[name] = {key: to_numpy(value) for key, value in vars(moments).items()}
    return memory


def resume(memory: Memory, average: RBM, random: Random) -> TrainingState:
    place = random.place
    model = average.moved(place.array(memory["lead"])) if "lead" in memory else average
    moments = [
        Moments(**{key: place.array(value) for key, value in memory[name].items()})
        for name in _LAYERS
        if name in memory
    ]
    return TrainingState(
        model,
        average,
        Chains.from_hidden(model, place.array(memory["hidden"]), random),
        place.array(memory["activity"]),
        (moments[0], moments[1]) if moments else None,
        None if memory.get("control") is None else place.full((), memory["control"]),
        n_steps=memory["n_steps"],
        rows_drawn=memory["rows_drawn"],
    )


def grown(memory: Memory, model: RBM, units: Layer, entries: np.ndarray) -> tuple[Memory, RBM]:
    """Make room for new entries of the statistic. The old ones move to `entries`."""
    old, summary = to_numpy(model.theta), memory["spread"]
    theta = np.zeros((units.size + 1, old.shape[1]), old.dtype)
    theta[:-1, -1] = old[:-1, -1].min() - _NEW_ENTRY_GAP
    theta[entries], theta[-1] = old[:-1], old[-1]
    count, mean = np.full(units.size, summary["count"].max()), np.zeros(units.size)
    count[entries], mean[entries] = summary["count"], summary["mean"]
    memory = {key: value for key, value in memory.items() if key not in ("lead", *_LAYERS)}
    memory["spread"] = summary | {"count": count, "mean": mean}
    return memory, RBM(units, model.hidden, model.place.array(theta))
