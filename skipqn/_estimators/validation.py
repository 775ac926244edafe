"""Checks of parameters and sample weights."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._arrays.namespace import to_numpy
from .._tables.learning import TYPES
from .attributes import HIDDEN_LAYERS


class Number(NamedTuple):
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


COUNT = Number(Integral, 1)
POSITIVE = Number(Real, 0, brackets="()")
_FRACTION = Number(Real, 0, 1, brackets="()")
_FLAG = [True, False]
SEEDS = [None, Number(Integral, 0), np.random.RandomState, np.random.Generator]
# Heavier weights are scaled down to this, at which any prior is negligible.
_MAX_WEIGHT = 1e15

_ALLOWED: dict[str, list[Any]] = {
    "n_components": [COUNT],
    "visible": [*TYPES, Mapping],
    "hidden": [*HIDDEN_LAYERS, Mapping],
    "missing": ["marginalize", "level"],
    "relations": ["auto", None],
    "feature_temperature": ["auto", POSITIVE],
    "alpha": ["auto", Number(Real, 0)],
    "l1_ratio": ["auto", Number(Real, 0, 1, "[]")],
    "sparsity": [None, "auto", _FRACTION],
    "n_iter": ["auto", COUNT],
    "batch_size": ["auto", None, COUNT],
    "max_time": [None, POSITIVE],
    "learning_rate": ["auto", POSITIVE],
    "expectation": ["auto", "exact", "sample"],
    "completion": ["mean", "sample"],
    "step": ["auto", "unit"],
    "max_sub_iter": [COUNT],
    "max_cg_iter": ["auto", COUNT],
    "tol": [Number(Real, 0, 1)],
    "n_gibbs_steps": ["auto", COUNT],
    "persistent": _FLAG,
    "early_stopping": _FLAG,
    "validation_fraction": [_FRACTION],
    "n_iter_no_change": [COUNT],
    "warm_start": _FLAG,
    "verbose": [*_FLAG, Number(Integral, 0)],
    "device": [None, str],
    "random_state": SEEDS,
}


def _matches(value: Any, rule: Any) -> bool:
    if isinstance(rule, Number):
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
    visible, hidden = parameters["visible"], parameters["hidden"]
    for column, kind in visible.items() if isinstance(visible, Mapping) else ():
        check_argument(f"visible[{column!r}]", kind, list(TYPES))
    if isinstance(hidden, Mapping):
        for kind, share in hidden.items():
            check_argument("hidden", kind, list(HIDDEN_LAYERS))
            check_argument(f"hidden[{kind!r}]", share, [Number(Real, 0)])
        check_argument("sum of the shares in hidden", sum(hidden.values()), [POSITIVE])
    if parameters["feature_range"] is not None and visible in (
        "gaussian",
        "categorical",
        "numeric",
    ):
        raise ValueError("feature_range applies only to binary units.")


def unless_auto(value: Any) -> Any:
    return None if isinstance(value, str) else value


def check_weights(sample_weight: Any, n_rows: int, *, are_part: bool = False) -> np.ndarray:
    """Return weights as counts of rows, on the host.

    Weights that sum to less than their effective sample size are proportions, and are scaled up
    to it. Otherwise the prior would see almost no data. Weights that `are_part` of a stream are
    left as they are, since their scale must be that of the other chunks.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, ensure_all_finite=False, input_name="sample_weight"
    )
    weights = to_numpy(weights).astype(float)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values.")
    if not weights.any():
        raise ValueError("sample_weight is all zero. At least one weight must be non-zero.")
    if are_part:
        return weights
    shares = weights / weights.max()
    weights = weights if weights.max() <= _MAX_WEIGHT else shares * _MAX_WEIGHT
    counts = shares * (shares.sum() / (shares @ shares))
    return counts if counts.sum() > weights.sum() * (1 + 1e-9) else weights


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**62))
