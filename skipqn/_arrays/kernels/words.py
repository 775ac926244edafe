"""Vector operations that pack floats into a word of bits, and add the rows that a word selects."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import repeated

_FLOAT, _WORD = ir.FloatType(), ir.IntType(64)
WORD = 64


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(_FLOAT, width).as_pointer())


@intrinsic
def word_of(typing: Any, x: Any, start: Any) -> Any:
    """Return two words, whose bits mark the ones and the zeros in x[start : start + 64]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index = arguments
        pointer = _vector_at(context, builder, signature.args[0], array, index, WORD)
        numbers = builder.load(pointer, align=4)
        words = [
            builder.bitcast(
                builder.fcmp_ordered("==", numbers, numbers.type([value] * WORD)), _WORD
            )
            for value in (1.0, 0.0)
        ]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 2)(x, types.int64), generate


def row_adder(width: int) -> Any:
    """Return an operation that adds up rows of a table in registers, `width` columns at once.

    With flat arrays, add(total, at, table, first, stride, word, sign) adds
    sign * table[first + k * stride :] to total[at:], for each bit k that is set in `word`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, at, table, first, stride, word, sign = arguments
        target = _vector_at(context, builder, signature.args[0], total, at, width)
        sums = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        left = cgutils.alloca_once_value(builder, word)
        signs = repeated(builder, sign, width)
        with cgutils.for_range(builder, builder.ctpop(word)):
            bits = builder.load(left)
            index = builder.add(first, builder.mul(builder.cttz(bits, ir.IntType(1)(1)), stride))
            row = builder.load(
                _vector_at(context, builder, signature.args[2], table, index, width), align=4
            )
            term = builder.fmul(row, signs, flags=["contract"])
            builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
            builder.store(builder.and_(bits, builder.sub(bits, _WORD(1))), left)
        builder.store(builder.load(sums), target, align=4)
        return context.get_dummy_value()

    @intrinsic
    def add(
        typing: Any, total: Any, at: Any, table: Any, first: Any, stride: Any, word: Any, sign: Any
    ) -> Any:
        i = types.int64
        return types.void(total, i, table, i, i, i, types.float32), generate

    return add
