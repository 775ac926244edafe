"""The saved form of an estimator: plain values and NumPy arrays, with a format version."""

import inspect
from typing import Any

import array_api_compat
import numpy as np

from .._arrays.namespace import Place, to_numpy
from .._tables.encoding import Encoding
from .._tables.saved import from_plain, to_plain
from . import attributes

FORMAT_VERSION = 2


def to_saved(state: dict[str, Any]) -> dict[str, Any]:
    """Leave out the stream, which holds training rows, and what can be worked out again."""
    saved = {
        name: to_numpy(x) if name.endswith("_") and array_api_compat.is_array_api_obj(x) else x
        for name, x in state.items()
    }
    if stream := state.get("_stream"):
        saved["_memory"] = state["_memory"] | {"weight_scale": tuple(stream.scale)}
    if "_encoding" in saved:
        saved |= {"_encoding": to_plain(state["_encoding"]), "_cache": {}, "_stream": None}
    return saved | {"_format_version": FORMAT_VERSION}


def from_saved(saved: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    state = dict(saved)
    state.setdefault("missing", "marginalize")  # formats 1 and 2 had no such parameter
    if (version := state.pop("_format_version")) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of skipqn reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skipqn."
        )
    if version == 1:
        return _from_format_1(state, estimator_class)
    if "_encoding" in state:
        state["_encoding"] = from_plain(state["_encoding"], version)
    return state


def _from_format_1(state: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    added: dict[str, Any] = {"hidden": "binary", "feature_temperature": 1.0}
    if "persistent" in inspect.signature(estimator_class).parameters:
        added["persistent"] = False  # format 1's IPRBM had no such parameter, and no such chains
    state = added | state
    if "_encoder" not in state:
        return state
    del state["_log_z_cache"]
    encoding, old = from_plain(state.pop("_encoder"), 1), state["_memory"]
    memory: dict[str, Any] = {
        key: old[key] for key in ("hidden", "n_rows", "n_steps", "rows_drawn")
    } | {
        "hidden_bias": np.array(state["intercept_hidden_"]),
        "hidden_types": np.full(old["hidden"].shape[1], "binary", object),
        "field_spread": _field_spread_of_format_1(old["spread"]["variance"], encoding, state),
        "visible": str(encoding.types[0]),
        "was_stopped": False,
        "asked": (old["hidden"].shape[1], "binary"),
    }
    if len(memory["hidden_bias"]) != len(memory["hidden_types"]):  # units were pruned or copied
        kept = np.arange(len(memory["hidden_bias"])) % len(memory["hidden_types"])
        memory |= {"hidden": old["hidden"][:, kept], "hidden_types": memory["hidden_types"][kept]}
    described = attributes.descriptions(encoding) | {"converged_": False}
    return (
        described
        | state
        | {"_encoding": encoding, "_memory": memory, "_cache": {}, "_stream": None}
    )


def _field_spread_of_format_1(variance: float, encoding: Encoding, state: dict[str, Any]) -> float:
    """Estimate the hidden fields' deviation as if the columns were independent."""
    weights = attributes.hidden_parameters(encoding, state, Place().double)[0]
    return float(np.sqrt(variance * np.mean(weights**2)))
