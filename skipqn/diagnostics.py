"""Curvature of a fitted RBM, and its condition number.

The operators act on a vector of all parameters: the rows of [Wᵀ, visible bias], and then the
hidden bias. Expectations are exact, so the limits of `expectation="exact"` apply. Gaussian units
are taken in standardised columns.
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
from ._inference.ensemble import Ensemble, WeightedStates
from ._inference.enumeration import Enumeration
from ._model.rbm import RBM
from ._training import hf
from ._training.preconditioner import EXACT_DAMPING, RANK, Moments, Preconditioner

__all__ = ["condition_number", "fisher_matrix", "likelihood_hessian", "preconditioner"]

MAX_DENSE_SIZE = 12_000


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
    X, _ = rbm._read(X, "likelihood_hessian")
    for _, rows in rbm._blocks(X, model.place, keeps_sparse=False):
        if rows.missing is not None:
            raise ValueError("likelihood_hessian needs rows with no missing cells.")
        v = dense(rows.v)
        blocks.append(
            WeightedStates(model, v, model.hidden_mean(v), np.full(len(v), 1 / X.shape[0]))
        )
    hessian = hf.likelihood_hessian(ensemble.fisher, blocks)
    return _operator(model, lambda d: hessian(d)[1]() + ridge * d)


def preconditioner(estimator: Any) -> LinearOperator:
    """Return the Kronecker approximation to the inverse Fisher matrix that exact IPQN uses."""
    model, ensemble = _exact(estimator)
    random = Random(model.place, 0)
    weights = np.concatenate([block.weights for block in ensemble.blocks])
    index = random.choice(weights, 4096)
    v = np.concatenate([block.v for block in ensemble.blocks])[index]
    if ensemble.blocks[0].hidden_given:
        h = np.concatenate([block.h for block in ensemble.blocks])[index]
        v = model.visible.draw(model.visible_field(h), random)
    moments = []
    for x in v[:, model.visible.n_unlinked :], random.bernoulli(model.hidden_mean(v)):
        estimate = Moments.blank(x.shape[1], RANK, random)
        for _ in range(3):
            estimate = estimate.updated(x, np.full(len(x), 1 / len(x)), 1.0)
        moments.append(estimate)
    return _operator(model, Preconditioner(model, moments[0], moments[1], EXACT_DAMPING))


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
    enumeration = Enumeration(model)
    enumeration.check(training=True)
    return model, enumeration.ensemble()[0]


def _operator(model: RBM, multiply: Callable[[Array], Array]) -> LinearOperator:
    is_free = np.ones(model.theta.shape, bool)
    is_free[-1, -1] = is_free[: model.visible.n_unlinked, :-1] = False

    def matvec(vector: np.ndarray) -> np.ndarray:
        direction = np.zeros(is_free.shape)
        direction[is_free] = np.ravel(vector)
        return multiply(direction)[is_free]

    size = int(is_free.sum())
    return LinearOperator((size, size), matvec, matvec, dtype=float)
