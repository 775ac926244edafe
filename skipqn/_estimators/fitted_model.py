"""What a fitted estimator keeps beside its public attributes. The fields are part of the format."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._tables.encoding import Encoding
from .._tables.relations import Relations


class Shape(NamedTuple):
    """The parameters that fix a model's layers. A call that resumes it cannot change them."""

    visible: Any
    hidden: Any
    n_components: int


class HiddenUnits(NamedTuple):
    """The hidden units as training left them. Users may prune, move or copy them afterwards.

    Attributes
    ----------
    types, biases : ndarray of shape (n_hidden,)
        A unit is recognised by its bias.
    states : ndarray of shape (n_chains, n_hidden)
        Of the chains. Searches for the model's mass start from them.
    """

    types: np.ndarray
    biases: np.ndarray
    states: np.ndarray

    def _are_in_place(self, biases: np.ndarray) -> bool:
        """Whether these are the same units in the same order, though perhaps with edited biases."""
        if len(biases) != len(self.biases):
            return False
        return bool((biases == self.biases).all() or not np.isin(biases, self.biases).all())

    def types_of(self, biases: np.ndarray, declared: Any) -> np.ndarray:
        """Return the types of the units that have these biases. `declared` is `hidden_types_`."""
        declared = np.asarray(declared, object)
        is_edited = declared.shape != self.types.shape or (declared != self.types).any()
        if is_edited and declared.shape == biases.shape:
            return declared
        if not is_edited and self._are_in_place(biases):
            return self.types
        if not is_edited and (len(set(self.types)) == 1 or np.isin(biases, self.biases).all()):
            return self.types[np.abs(biases[:, None] - self.biases).argmin(axis=1)]
        raise ValueError(
            f"hidden_types_ has {declared.size} entries, but there are {len(biases)} hidden units. "
            "Index it as you did components_ and intercept_hidden_."
        )

    def states_of(self, biases: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Return the chains' states for these units, from the units that are most like them."""
        if self._are_in_place(biases) and (types == self.types).all():
            return self.states
        is_other_type = types[:, None] != self.types
        distances = np.abs(biases[:, None] - self.biases)
        states = self.states[:, np.where(is_other_type, np.inf, distances).argmin(axis=1)]
        return np.where(is_other_type.all(axis=1), False, states)  # 0 suits every type


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that training left, except for the weights, whose only copy is the public one.

    Attributes
    ----------
    encoding : Encoding
    relations : Relations
    units : HiddenUnits
    seed : int
        Of training, and of all later work that must be repeatable.
    shape : Shape
    field_spread : float
        The standard deviation of the hidden fields on the training rows.
    absent_share : float
        The share of missing cells if each row had a model of its own columns, and else 0.
    densest_share : float
        Hardly any training row had a larger share of its cells than this.
    n_rows : float
        The total weight of the rows so far.
    n_steps, rows_drawn
        The work so far.
    weight_scale : tuple or None
        The fields of a stream's `WeightScale`.
    """

    encoding: Encoding
    relations: Relations
    units: HiddenUnits
    seed: int
    shape: Shape
    field_spread: float = 0.0
    absent_share: float = 0.0
    densest_share: float = 1.0
    n_rows: float = 1.0
    n_steps: int = 0
    rows_drawn: float = math.inf
    weight_scale: tuple[float, ...] | None = None
