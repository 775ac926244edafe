"""Loops that numba compiles, for NumPy arrays. Nothing here knows about RBMs.

Each kernel writes into arrays that its caller made. The callers, in the folder above, also hold a
plain version of each, for other arrays and for when numba's compiler is off.
"""

from .bits import bit_means, draw_bits, flip_bits, log_mixture_products, softplus_sums, uniform
from .codes import basis_rows, code_sums, code_terms, one_hot, segment_argmax, segment_sums
from .descent import adam, thin
from .products import pack, packed_product, paired_products, transpose, transpose_bits
from .tiles import basis_draws, basis_log_sums, block_product, segment_draws, segment_softmax

__all__ = [
    "adam",
    "basis_draws",
    "basis_log_sums",
    "basis_rows",
    "bit_means",
    "block_product",
    "code_sums",
    "code_terms",
    "draw_bits",
    "flip_bits",
    "log_mixture_products",
    "one_hot",
    "pack",
    "packed_product",
    "paired_products",
    "segment_argmax",
    "segment_draws",
    "segment_softmax",
    "segment_sums",
    "softplus_sums",
    "thin",
    "transpose",
    "transpose_bits",
    "uniform",
]
