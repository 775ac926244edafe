"""The saved form of an estimator: plain values and NumPy arrays, with a format version."""

from dataclasses import fields
from typing import Any

import array_api_compat

from .._arrays.namespace import to_numpy
from .._tables import ENCODERS

FORMAT_VERSION = 1


def to_saved(attributes: dict[str, Any]) -> dict[str, Any]:
    saved: dict[str, Any] = {
        name: to_numpy(value)
        if name.endswith("_") and array_api_compat.is_array_api_obj(value)
        else value
        for name, value in attributes.items()
    }
    if encoder := saved.get("_encoder"):
        values = {field.name: getattr(encoder, field.name) for field in fields(encoder)}
        saved["_encoder"] = {"name": encoder.name, **values}
        saved["_log_z_cache"] = {}
    return saved | {"_format_version": FORMAT_VERSION}


def from_saved(saved: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(saved)
    if (version := attributes.pop("_format_version")) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of skipqn reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skipqn."
        )
    if values := dict(attributes.get("_encoder", {})):
        attributes["_encoder"] = ENCODERS[values.pop("name")](**values)
    return attributes
