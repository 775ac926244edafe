"""The saved form of an estimator: plain values and NumPy arrays, with a format version."""

import inspect
from dataclasses import fields, is_dataclass
from typing import Any

import array_api_compat
import numpy as np

from .._arrays.namespace import Place, to_numpy
from .._tables.binary import BinaryEncoder, FlagEncoder
from .._tables.categorical import CategoricalEncoder, unpooled
from .._tables.column import Column
from .._tables.empty import EmptyEncoder
from .._tables.encoding import Encoding
from .._tables.frames import Layout
from .._tables.gaussian import GaussianEncoder
from .._tables.labels import Labels
from .._tables.levels import Levels
from .._tables.numeric import NumericEncoder
from .._tables.one_hot import OneHotEncoder
from .._tables.scales import Scale
from . import attributes

FORMAT_VERSION = 2
# These names, and the classes' fields, are part of the format.
_CLASSES: dict[str, Any] = {
    "encoding": Encoding,
    "binary": BinaryEncoder,
    "flags": FlagEncoder,
    "one-hot": OneHotEncoder,
    "categorical": CategoricalEncoder,
    "gaussian": GaussianEncoder,
    "numeric": NumericEncoder,
    "empty": EmptyEncoder,
    "levels": Levels,
    "labels": Labels,
    "scale": Scale,
    "layout": Layout,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        own = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"class": _NAMES[type(value)], **own}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        own = {key: _built(item) for key, item in value.items()}
        return _CLASSES[own.pop("class")](**own) if "class" in own else own
    return list(map(_built, value)) if isinstance(value, list) else value


def to_saved(state: dict[str, Any]) -> dict[str, Any]:
    """Leave out the stream, which holds training rows, and what can be worked out again."""
    saved = {
        name: to_numpy(x) if name.endswith("_") and array_api_compat.is_array_api_obj(x) else x
        for name, x in state.items()
    }
    if stream := state.get("_stream"):
        saved["_memory"] = state["_memory"] | {"weight_scale": tuple(stream.scale)}
    if "_encoding" in saved:
        saved |= {"_encoding": _plain(saved["_encoding"]), "_cache": {}, "_stream": None}
    return saved | {"_format_version": FORMAT_VERSION}


def from_saved(saved: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    state = dict(saved)
    if (version := state.pop("_format_version")) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of skipqn reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skipqn."
        )
    if version == 1:
        return _from_format_1(state, estimator_class)
    return state | ({"_encoding": _built(state["_encoding"])} if "_encoding" in state else {})


def _from_format_1(state: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    added: dict[str, Any] = {"hidden": "binary", "feature_temperature": 1.0}
    if "persistent" in inspect.signature(estimator_class).parameters:
        added["persistent"] = False  # format 1's IPRBM had no such parameter, and no such chains
    state = added | state
    if "_encoder" not in state:
        return state
    del state["_log_z_cache"]
    encoding, old = _encoding_of_format_1(state.pop("_encoder"), state), state["_memory"]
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


def _encoding_of_format_1(old: dict[str, Any], state: dict[str, Any]) -> Encoding:
    columns = np.arange(state["n_features_in_"])
    if old["name"] == "binary":
        return Encoding([BinaryEncoder(columns, old["low"], old["high"], old["is_whole"])])
    if old["name"] == "gaussian":
        reach, spacing = np.full(len(columns), 100.0), np.zeros(len(columns))
        return Encoding([GaussianEncoder(columns, old["mean"], old["variance"], reach, spacing)])
    levels, shares = map(list, zip(*(unpooled(len(x)) for x in old["categories"]), strict=True))
    readers = {
        i: Labels(Column.of(x).values if x.dtype == object else x)
        for i, x in enumerate(old["categories"])
    }
    return Encoding([CategoricalEncoder(columns, levels, shares, old["n_rows"])], readers)  # type: ignore[arg-type]


def _field_spread_of_format_1(variance: float, encoding: Encoding, state: dict[str, Any]) -> float:
    """Estimate the hidden fields' deviation as if the columns were independent."""
    weights = attributes.hidden_parameters(encoding, state, Place().double)[0]
    return float(np.sqrt(variance * np.mean(weights**2)))
