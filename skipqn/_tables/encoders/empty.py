"""Columns in which training saw no value."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._arrays.namespace import Array, Place
from ..._model.categorical import Categorical
from .encoder import Components, EncodedRows, Encoder, Extent


@dataclass(frozen=True, eq=False)
class EmptyEncoder(Encoder):
    """Give each such column a unit with one state. Its cells are ignored, and never filled."""

    name = "empty"

    @cached_property
    def layer(self) -> Categorical:
        return Categorical(np.ones(len(self.columns), int))

    def values(self, X: Array, place: Place) -> Array:
        return place.full(X.shape, 0.0)

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        return EncodedRows(place.full(X.shape, 1.0))

    def estimates(self, mean: Array) -> Array:
        return mean * math.nan

    def are_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        return ~np.isnan(X)

    def components(self) -> Components:
        return Components(*[np.arange(len(self.columns))] * 3)

    def representatives(self, i: int) -> np.ndarray:
        return np.full(1, np.nan)

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        raise ValueError("It had no values in training.")
