"""What a fitted RBM has learned, and its curvature.

The curvature operators act on a vector of all parameters: the rows of [Wᵀ, visible bias], the
hidden bias, and any precisions or biases of levels. Expectations are exact, so the limits of
`expectation="exact"` apply. Gaussian units are taken in standardised columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigvals
from scipy.sparse.linalg import LinearOperator, eigs

from ._arrays.namespace import Array, Place
from ._arrays.random import Random
from ._arrays.sparse import dense
from ._estimators.adapters import as_rbm
from ._estimators.methods.effects import couplings, unit_effects
from ._inference.ensemble import Ensemble, WeightedStates
from ._inference.enumeration import Enumeration
from ._model.rbm import RBM
from ._tables.cells import frames
from ._training.solvers import hf
from ._training.solvers.moments import LayerMoments
from ._training.solvers.preconditioner import EXACT_DAMPING, Corrected, Kronecker

__all__ = [
    "condition_number",
    "fisher_matrix",
    "interactions",
    "likelihood_hessian",
    "preconditioner",
    "unit_weights",
]

MAX_DENSE_SIZE = 12_000


def unit_weights(estimator: Any) -> Any:
    """Return each hidden unit's effect on each column and label, on one scale.

    An effect is the change in the unit's field, which for a binary unit is its log-odds, when a
    column has that label and not one of its others. A number has three: for its low, middle and
    high thirds. A Gaussian column's is for two standard deviations. This needs pandas.

    Parameters
    ----------
    estimator : fitted skipqn estimator or BernoulliRBM

    Returns
    -------
    effects : pandas.DataFrame
        A row for each hidden unit. The columns have names such as "town = Ayr" and "age: high".
    """
    import pandas as pd

    names, effects = unit_effects(as_rbm(estimator))
    return pd.DataFrame(effects, columns=names).rename_axis("unit")


def interactions(estimator: Any, X: Any) -> Any:
    """Return the strength of the effective coupling between each pair of columns.

    Summing the hidden layer out leaves, to second order around the rows of `X`, a term
    vᵢ Jᵢⱼ vⱼ in the log-probability. Its strength is its standard deviation, in nats, were the two
    columns independent. Unlike a correlation, it is small for columns that are only linked through
    a third. Two columns of one one-hot group have 0.

    Parameters
    ----------
    estimator : fitted skipqn estimator or BernoulliRBM
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)

    Returns
    -------
    strengths : ndarray of shape (n_features, n_features)
        Symmetric, with a zero diagonal. For a pandas frame, a frame with its names on both axes.
    """
    rbm = as_rbm(estimator)
    strengths = couplings(rbm, rbm._read(X, "interactions").numbers)
    if not frames.is_frame(X) or frames.wrap(X).library != "pandas":
        return strengths
    return type(X)(strengths, index=X.columns, columns=X.columns)


def fisher_matrix(estimator: Any, *, ridge: float = 0.0) -> LinearOperator:
    """Return the covariance of the sufficient statistic, which is the sub-training's Hessian.

    Parameters
    ----------
    estimator : fitted skipqn estimator or BernoulliRBM
    ridge : float, default=0.0
        Added to the diagonal. The prior adds about `alpha / n_samples`.
    """
    model, ensemble = _exact(estimator)
    return _operator(model, lambda d: ensemble.fisher(d)[1]() + ridge * d)


def likelihood_hessian(estimator: Any, X: Any, *, ridge: float = 0.0) -> LinearOperator:
    """Return the Hessian of the mean free energy of `X` plus log Z. It may be indefinite.

    For binary rows that is the negative log-likelihood. `X` may have no missing cells.
    """
    model, ensemble = _exact(estimator)
    rbm, blocks = as_rbm(estimator), []
    X = rbm._read(X, "likelihood_hessian").numbers
    for _, rows in rbm._blocks(X, model.place, keeps_sparse=False):
        if rows.missing is not None:
            raise ValueError("likelihood_hessian needs rows with no missing cells.")
        weights = np.full(rows.v.shape[0], 1 / X.shape[0])
        blocks.append(WeightedStates.of(model, dense(rows.v), weights))
    hessian = hf.likelihood_hessian(ensemble.fisher, blocks)
    return _operator(model, lambda d: hessian(d)[1]() + ridge * d)


def preconditioner(estimator: Any) -> LinearOperator:
    """Return the Kronecker approximation to the inverse Fisher matrix that exact IPQN uses."""
    model, ensemble = _exact(estimator)
    random = Random(model.place, 0)
    weights = np.concatenate([block.weights for block in ensemble.blocks])
    v = Enumeration(model.visible, model.hidden).draw(model, random.choice(weights, 4096), random)[
        0
    ]
    rows, moments = WeightedStates.of(model, v), None
    for _ in range(3):
        moments = LayerMoments.after(moments, rows, random)
    assert moments is not None
    kronecker = Kronecker.whitening(model, moments, EXACT_DAMPING)
    return _operator(model, Corrected(kronecker, rows, random))


def condition_number(
    operator: LinearOperator, preconditioner: LinearOperator | None = None
) -> float:
    """Return the ratio of the largest to the smallest absolute eigenvalue.

    Products alone cannot find the smallest eigenvalue of so ill-conditioned a matrix, so it is
    built in full, and may have at most 12,000 rows. A result above about 1e15 means "singular",
    as the Fisher matrix of categorical units is without a ridge.

    Parameters
    ----------
    operator : LinearOperator
        A symmetric matrix A.
    preconditioner : LinearOperator, optional
        A positive definite matrix P. The result is then that of P A.
    """
    if (size := operator.shape[0]) > MAX_DENSE_SIZE:
        raise ValueError(f"The operator has {size} rows, and the limit is {MAX_DENSE_SIZE}.")
    matrix = (operator if preconditioner is None else preconditioner @ operator) @ np.eye(size)
    if size <= 500:
        values = np.abs(eigvals(matrix))
    else:  # a full decomposition would take minutes, where one factorisation takes seconds
        extreme = partial(eigs, matrix, k=1, v0=np.ones(size), tol=1e-4, return_eigenvectors=False)
        values = np.abs([extreme(), extreme(sigma=1e-30)])
    return float(values.max() / max(values.min(), np.finfo(float).eps ** 2))


def _exact(estimator: Any) -> tuple[RBM, Ensemble]:
    model = as_rbm(estimator)._model(Place().double)
    enumeration = Enumeration(model.visible, model.hidden)
    enumeration.check(training=True)
    return model, enumeration.ensemble(model)[0]


def _operator(model: RBM, multiply: Callable[[Array], Array]) -> LinearOperator:
    is_free = np.ones(model.theta.shape, bool)
    model.coupling.split(is_free)[0][-1, -1] = False

    def matvec(vector: np.ndarray) -> np.ndarray:
        direction = np.zeros(is_free.shape)
        direction[is_free] = np.ravel(vector)
        return multiply(direction)[is_free]

    size = int(is_free.sum())
    return LinearOperator((size, size), matvec, matvec, dtype=float)
