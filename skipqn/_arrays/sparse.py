"""The two operations in which sparse and dense rows differ."""

from collections.abc import Callable

from scipy import sparse

from .namespace import Array


def dense(rows: Array) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def map_values(function: Callable[[Array], Array], rows: Array) -> Array:
    """Apply an elementwise function that keeps zeros to dense or CSR rows."""
    if sparse.issparse(rows):
        return sparse.csr_array((function(rows.data), rows.indices, rows.indptr), shape=rows.shape)
    return function(rows)
