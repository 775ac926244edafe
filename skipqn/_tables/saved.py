"""The saved form of an encoding: plain values and NumPy arrays."""

import pickle
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from .cells.column import Column
from .cells.dates import Dates
from .cells.dtypes import described
from .cells.frames import Layout
from .cells.labels import Labels
from .cells.scales import Scale
from .encoders.binary import BinaryEncoder, FlagEncoder
from .encoders.categorical import CategoricalEncoder, unpooled
from .encoders.empty import EmptyEncoder
from .encoders.gaussian import GaussianEncoder
from .encoders.grid import Grid
from .encoders.levels import Levels
from .encoders.numeric import NumericEncoder
from .encoders.one_hot import OneHotEncoder
from .encoders.sparse import Amounts, SparseEncoder
from .encoding import Encoding

# These names, and the classes' fields, are part of the format.
_CLASSES: dict[str, Any] = {
    "encoding": Encoding,
    "binary": BinaryEncoder,
    "flags": FlagEncoder,
    "one-hot": OneHotEncoder,
    "categorical": CategoricalEncoder,
    "gaussian": GaussianEncoder,
    "sparse": SparseEncoder,
    "amounts": Amounts,
    "numeric": NumericEncoder,
    "empty": EmptyEncoder,
    "levels": Levels,
    "grid": Grid,
    "labels": Labels,
    "scale": Scale,
    "dates": Dates,
    "layout": Layout,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def to_plain(encoding: Encoding) -> dict[str, Any]:
    """Return an encoding in the present format."""
    return _plain(encoding)


def from_plain(plain: dict[str, Any], version: int) -> Encoding:
    """Rebuild an encoding that was saved in this version of the format."""
    return _from_format_1(plain) if version == 1 else _built(plain)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        own = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"class": _NAMES[type(value)], **own}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        own = _upgraded({key: _built(item) for key, item in value.items()})
        return _CLASSES[own.pop("class")](**own) if "class" in own else own
    return list(map(_built, value)) if isinstance(value, list) else value


def _upgraded(plain: dict[str, Any]) -> dict[str, Any]:
    """Replace the fields that only format 2 has. Those that it lacks have defaults."""
    if "has_zone" in plain:
        zone = "UTC" if plain.pop("has_zone") else None
        if plain["class"] == "labels":
            return plain | {"zone": zone}
        if plain["kind"] == "M":
            return {"class": "dates", "scale": _built(plain), "zone": zone}
    if plain.get("class") == "levels" and "is_whole" in plain:
        plain["grid"] = Grid() if plain.pop("is_whole") else None
    if "pickled_dtypes" in plain:
        try:
            dtypes = pickle.loads(plain.pop("pickled_dtypes"))
        except (ImportError, AttributeError):  # the library is absent, or another release
            dtypes = [None] * len(plain["names"])
        library = plain["library"]
        plain["descriptions"] = [None if x is None else described(x, library) for x in dtypes]
    return plain


def _from_format_1(old: dict[str, Any]) -> Encoding:
    """Format 1 had one encoder for all the columns."""
    if old["name"] == "binary":
        columns = np.arange(len(old["low"]))
        return Encoding([BinaryEncoder(columns, old["low"], old["high"], old["is_whole"])])
    if old["name"] == "gaussian":
        columns = np.arange(len(old["mean"]))
        reach = np.full(len(columns), 100.0)
        spacing = np.zeros(len(columns))
        return Encoding([GaussianEncoder(columns, old["mean"], old["variance"], reach, spacing)])
    columns = np.arange(len(old["categories"]))
    levels, shares = map(list, zip(*(unpooled(len(x)) for x in old["categories"]), strict=True))
    readers = {
        i: Labels(Column.of(x).values if x.dtype == object else x)
        for i, x in enumerate(old["categories"])
    }
    return Encoding([CategoricalEncoder(columns, levels, shares, old["n_rows"])], readers)  # type: ignore[arg-type]
