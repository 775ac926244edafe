"""The classifiers of format 2, whose RBM has the label as its last column."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._arrays.namespace import to_numpy
from .._estimators.methods.placement import read_source
from .._tables.cells import frames
from .._tables.cells.source import as_array


def from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    state = {"class_weight": None, "max_time": None, "verbose": 0} | state
    del state["label_weight"]
    state.pop("label_weight_", None)
    if "classes_" in state:
        state["class_weight_"] = np.ones(len(state["classes_"]))
    return state


def is_hybrid(classifier: Any) -> bool:
    return "temperature_" in vars(classifier)


def probabilities(classifier: Any, X: Any) -> np.ndarray:
    rows = _with_unknown_label(classifier, X)
    p = to_numpy(classifier.estimator_.column_probabilities(rows, -1)).astype(float)
    return softmax(np.log(p + 1e-300) / classifier.temperature_, axis=1)


def features(classifier: Any, X: Any) -> np.ndarray:
    return to_numpy(classifier.estimator_.transform(_with_unknown_label(classifier, X)))


def _with_unknown_label(classifier: Any, X: Any) -> Any:
    gaps = np.full((read_source(classifier, X, reset=False).shape[0], 1), np.nan, np.float32)
    if frames.is_frame(X) and hasattr(classifier, "feature_names_in_"):
        label = nw.lit(None, nw.Float32).alias(classifier.estimator_.feature_names_in_[-1])
        return nw.from_native(X).with_columns(label).to_native()
    X = as_array(np.asarray(X) if frames.is_frame(X) else X)
    if sparse.issparse(X):
        return sparse.hstack([X, gaps], "csr")
    X = to_numpy(X)
    return np.hstack([X if X.dtype.kind in "biuf" else X.astype(object), gaps])
