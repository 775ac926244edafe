"""The saved form of an estimator: plain values and NumPy arrays, with a format version."""

import inspect
from typing import Any

import array_api_compat
import numpy as np

from .._arrays.namespace import Place, to_numpy
from .._tables.encoding import Encoding
from .._tables.relations import Relations
from .._tables.saved import from_plain, to_plain
from . import attributes
from .fitted_model import FittedModel, HiddenUnits, Shape

FORMAT_VERSION = 3


def to_saved(state: dict[str, Any]) -> dict[str, Any]:
    """Leave out the stream, which holds training rows, and what can be worked out again."""
    saved = {
        name: to_numpy(x) if name.endswith("_") and array_api_compat.is_array_api_obj(x) else x
        for name, x in state.items()
        if name not in ("_cache", "_stream")
    }
    if fitted := state.get("_fitted"):
        saved["_fitted"] = vars(fitted) | {
            "encoding": to_plain(fitted.encoding),
            "relations": fitted.relations.to_plain(),
            "units": fitted.units._asdict(),
            "shape": fitted.shape._asdict(),
        }
    return saved | {"_format_version": FORMAT_VERSION}


def from_saved(saved: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    state = dict(saved)
    if (version := state.pop("_format_version")) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of skipqn reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skipqn."
        )
    if version < 3:
        state = _added_parameters(estimator_class) | state
    if "components_" not in state:
        return state
    if version == 1:
        _migrate_format_1(state)
    elif version == 2:
        _migrate_format_2(state)
    else:
        plain = state["_fitted"]
        encoding = from_plain(plain["encoding"], version)
        built = {
            "encoding": encoding,
            "relations": Relations.from_plain(encoding, plain["relations"]),
            "units": HiddenUnits(**plain["units"]),
            "shape": Shape(**plain["shape"]),
        }
        state["_fitted"] = FittedModel(**plain | built)
    return {"relations_": []} | state | {"_cache": {}, "_stream": None}


def _added_parameters(estimator_class: type) -> dict[str, Any]:
    """Return the parameters that older formats may lack, with the values that they behaved by."""
    added = {
        "hidden": "binary",
        "feature_temperature": 1.0,
        "missing": "marginalize",
        "relations": None,
    }
    has_choice = "persistent" in inspect.signature(estimator_class).parameters
    return added | ({"persistent": False} if has_choice else {})


def _migrate_format_2(state: dict[str, Any]) -> None:
    memory = state.pop("_memory")
    n_components, hidden = memory["asked"]
    state["hidden_types_"] = types = np.array(memory["hidden_types"])
    units = HiddenUnits(types.copy(), memory["hidden_bias"], memory["hidden"])
    if len(biases := np.asarray(state["intercept_hidden_"])) != len(types):
        # Format 2 gave a pruned layer's units the types of those with the nearest biases.
        state["hidden_types_"] = types[np.abs(biases[:, None] - units.biases).argmin(axis=1)]
    encoding = from_plain(state.pop("_encoding"), 2)
    state["_fitted"] = FittedModel(
        encoding,
        Relations.none(encoding),
        units,
        state.pop("_seed"),
        Shape(memory["visible"], hidden, n_components),
        field_spread=memory["field_spread"],
        absent_share=memory.get("absent_share", 0.0),
        n_rows=memory["n_rows"],
        n_steps=memory["n_steps"],
        rows_drawn=memory["rows_drawn"],
        weight_scale=memory.get("weight_scale"),
    )


def _migrate_format_1(state: dict[str, Any]) -> None:
    del state["_log_z_cache"]
    memory, encoding = state.pop("_memory"), from_plain(state.pop("_encoder"), 1)
    biases, n_trained = np.array(state["intercept_hidden_"]), memory["hidden"].shape[1]
    states = memory["hidden"][:, np.arange(len(biases)) % n_trained]  # units may have been pruned
    state["hidden_types_"] = attributes.hidden_types("binary", len(biases))
    state["_fitted"] = FittedModel(
        encoding,
        Relations.none(encoding),
        HiddenUnits(state["hidden_types_"].copy(), biases, states),
        state.pop("_seed"),
        Shape(str(encoding.types[0]), "binary", n_trained),
        field_spread=_field_spread_of_format_1(memory["spread"]["variance"], encoding, state),
        n_rows=memory["n_rows"],
        n_steps=memory["n_steps"],
        rows_drawn=memory["rows_drawn"],
    )
    state.update(attributes.descriptions(encoding) | {"converged_": False} | state)


def _field_spread_of_format_1(variance: float, encoding: Encoding, state: dict[str, Any]) -> float:
    """Estimate the hidden fields' deviation as if the columns were independent."""
    weights = attributes.hidden_parameters(encoding, state, Place().double)[0]
    return float(np.sqrt(variance * np.mean(weights**2)))
