"""Kernels that look levels up, count them or mark them. They take any layout and precision."""

from typing import Any

from numpy import uint64 as u64

from .compiler import kernel


@kernel
def basis_rows(shapes: Any, entries: Any, codes: Any, out: Any) -> None:
    for i in range(codes.shape[0]):
        at = first_level = first_function = 0
        for u in range(len(shapes)):
            height, width = shapes[u, 0], shapes[u, 1]
            level = int(codes[i, u]) - 1 - first_level
            for k in range(width):
                value = entries[u64(at + level * width + k)] if 0 <= level < height else 0
                out[i, u64(first_function + k)] = value
            at += height * width
            first_level += height
            first_function += width


@kernel
def code_sums(codes: Any, weights: Any, out: Any) -> None:
    for i in range(codes.shape[0]):
        for u in range(codes.shape[1]):
            if 1 <= codes[i, u] <= len(out):
                out[u64(int(codes[i, u]) - 1)] += weights[i]


@kernel
def code_terms(table: Any, codes: Any, out: Any) -> None:
    for k in range(table.shape[0]):
        for i in range(codes.shape[0]):
            total = 0.0
            for u in range(codes.shape[1]):
                if 1 <= codes[i, u] <= table.shape[1]:
                    total += table[k, u64(int(codes[i, u]) - 1)]
            out[i, k] = total


@kernel
def segment_sums(bounds: Any, x: Any, out: Any) -> None:
    for i in range(x.shape[0]):
        for u in range(len(bounds) - 1):
            total = x.dtype.type(0)
            for j in range(u64(bounds[u]), u64(bounds[u + 1])):
                total += x[i, j]
            out[i, u] = total


@kernel
def segment_argmax(bounds: Any, x: Any, out: Any) -> None:
    for i in range(x.shape[0]):
        for u in range(len(bounds) - 1):
            best = 0
            top = x[i, bounds[u]]
            for k in range(1, bounds[u + 1] - bounds[u]):
                value = x[i, u64(bounds[u] + k)]
                best = k if value > top else best
                top = value if value > top else top
            out[i, u] = best


@kernel
def one_hot(bounds: Any, positions: Any, zeros: Any) -> None:
    for i in range(positions.shape[0]):
        for u in range(len(bounds) - 1):
            if 0 <= positions[i, u] < bounds[u + 1] - bounds[u]:
                zeros[i, u64(bounds[u] + int(positions[i, u]))] = 1
