"""Checks of parameters and sample weights."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._arrays.namespace import to_numpy
from .._tables import ENCODERS


class _Number(NamedTuple):
    kind: Any
    low: float
    high: float = math.inf
    brackets: str = "[)"

    def holds(self, value: Any) -> bool:
        if not isinstance(value, self.kind) or isinstance(value, bool):
            return False
        above = value >= self.low if self.brackets[0] == "[" else value > self.low
        below = value <= self.high if self.brackets[1] == "]" else value < self.high
        return bool(above and below)

    def __repr__(self) -> str:
        kind = "an int" if self.kind is Integral else "a float"
        return f"{kind} in {self.brackets[0]}{self.low}, {self.high}{self.brackets[1]}"


COUNT = _Number(Integral, 1)
_POSITIVE = _Number(Real, 0, brackets="()")
_FRACTION = _Number(Real, 0, 1, brackets="()")
_FLAG = [True, False]

_ALLOWED: dict[str, list[Any]] = {
    "n_components": [COUNT],
    "visible": list(ENCODERS),
    "alpha": ["auto", _Number(Real, 0)],
    "l1_ratio": ["auto", _Number(Real, 0, 1, "[]")],
    "sparsity": [None, _FRACTION],
    "n_iter": ["auto", COUNT],
    "batch_size": ["auto", None, COUNT],
    "max_time": [None, _POSITIVE],
    "learning_rate": ["auto", _POSITIVE],
    "expectation": ["auto", "exact", "sample"],
    "completion": ["mean", "sample"],
    "step": ["auto", "unit"],
    "max_sub_iter": [COUNT],
    "max_cg_iter": ["auto", COUNT],
    "tol": [_Number(Real, 0, 1)],
    "n_gibbs_steps": ["auto", COUNT],
    "persistent": _FLAG,
    "early_stopping": _FLAG,
    "validation_fraction": [_FRACTION],
    "n_iter_no_change": [COUNT],
    "warm_start": _FLAG,
    "verbose": [*_FLAG, _Number(Integral, 0)],
    "device": [None, str],
    "random_state": [None, _Number(Integral, 0), np.random.RandomState, np.random.Generator],
}


def _matches(value: Any, rule: Any) -> bool:
    if isinstance(rule, _Number):
        return rule.holds(value)
    if isinstance(rule, type):
        return isinstance(value, rule)
    return isinstance(value, type(rule) | np.bool_) and bool(value == rule)


def check_argument(name: str, value: Any, allowed: list[Any]) -> None:
    if not any(_matches(value, rule) for rule in allowed):
        names = [f"a {rule.__name__}" if isinstance(rule, type) else repr(rule) for rule in allowed]
        raise ValueError(f"The {name!r} parameter must be {' or '.join(names)}. Got {value!r}.")


def check_parameters(parameters: dict[str, Any]) -> None:
    for name in parameters.keys() & _ALLOWED.keys():
        check_argument(name, parameters[name], _ALLOWED[name])
    if parameters["feature_range"] is not None and parameters["visible"] != "binary":
        raise ValueError("feature_range applies only to visible='binary'.")


def unless_auto(value: Any) -> Any:
    return None if isinstance(value, str) else value


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return weights as counts of rows, on the host.

    Weights that sum to less than their effective sample size are proportions, and are scaled up
    to it. Otherwise the prior would see almost no data.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    weights = to_numpy(weights).astype(float)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values.")
    if not weights.any():
        raise ValueError("sample_weight is all zero. At least one weight must be non-zero.")
    shares = weights / weights.max()
    counts = shares * (shares.sum() / (shares @ shares))
    return counts if counts.sum() > weights.sum() * (1 + 1e-9) else weights


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**62))
