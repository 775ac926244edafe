"""A numba type for `LANES` floats that live in vector registers and act like one number.

numba vectorises a loop only by passing over memory. With this type, a sum stays in registers
through a whole inner loop. It is LLVM's portable vector type, which maps to any processor.

Lanes support +, +=, -, * and /, with each other and with scalars. The functions below take lanes
and scalars alike. A *tile* is a C-ordered array of shape (n, LANES).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"skipqn.Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def repeated(builder: Any, scalar: Any, width: int) -> Any:
    """Generate a vector of `width` copies of a scalar."""
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, width)(None))


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Convert each argument to the type of the result."""
    wanted = signature.return_type
    operands = []
    for value, kind in zip(arguments, signature.args, strict=True):
        if not isinstance(wanted, _Lanes):
            value = context.cast(builder, value, kind, wanted)
        elif kind != wanted:
            value = repeated(builder, context.cast(builder, value, kind, wanted.dtype), LANES)
        operands.append(value)
    return operands


def _define_operator(symbol: Any, instruction: str) -> None:
    def result_type(x: Any, y: Any) -> Any:
        return next((kind for kind in (x, y) if isinstance(kind, _Lanes)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y = _operands(context, builder, signature, arguments)
        return getattr(builder, instruction)(x, y, flags=["contract"])

    type_callable(symbol)(lambda context: result_type)
    for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _elementwise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator of operation(builder, *operands)."""
    return lambda context, builder, signature, arguments: operation(
        builder, *_operands(context, builder, signature, arguments)
    )


@intrinsic
def spread(typing: Any, x: Any) -> Any:
    """Return lanes that all hold the scalar `x`."""
    return _Lanes(x)(x), _elementwise(lambda builder, x: x)


@intrinsic
def larger(typing: Any, x: Any, y: Any) -> Any:
    """Return y where x < y, and x elsewhere. So a NaN in `x` stays."""
    return x(x, y), _elementwise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))


@intrinsic
def is_less(typing: Any, x: Any, y: Any) -> Any:
    """Return 1.0 where x < y, and 0.0 elsewhere."""
    return x(x, y), _elementwise(lambda b, x, y: b.uitofp(b.fcmp_ordered("<", x, y), x.type))


@intrinsic
def difference(typing: Any, x: Any, y: Any) -> Any:
    """Return x - y, but 0 for two equal infinities."""

    def operation(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", x, y), x.type(None), builder.fsub(x, y))

    return x(x, y), _elementwise(operation)


@intrinsic
def rounded(typing: Any, x: Any) -> Any:
    """Return the whole number nearest to the float32 `x`."""

    def operation(builder: Any, x: Any) -> Any:
        name = f"llvm.rint.v{LANES}f32" if isinstance(x.type, ir.VectorType) else "llvm.rint.f32"
        signature = ir.FunctionType(x.type, [x.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [x])

    return x(x), _elementwise(operation)


@intrinsic
def power_of_two(typing: Any, n: Any) -> Any:
    """Return 2**n, for a float32 that holds a whole number from -126 to 127."""

    def operation(builder: Any, n: Any) -> Any:
        integers = ir.VectorType(_INT, LANES) if isinstance(n.type, ir.VectorType) else _INT
        # Adding 2**23 moves a whole number to the lowest bits. 127 is the exponent's offset.
        exponent = builder.bitcast(builder.fadd(n, n.type(2.0**23 + 127)), integers)
        return builder.bitcast(builder.shl(exponent, integers(23)), n.type)

    return n(n), _elementwise(operation)


def _row_pointer(context: Any, builder: Any, kind: Any, tile: Any, k: Any) -> Any:
    data = context.make_array(kind)(context, builder, tile).data
    start = builder.gep(data, [builder.mul(k, k.type(LANES))])
    return builder.bitcast(start, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(typing: Any, tile: Any, k: Any) -> Any:
    """Return tile[k]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, tile, *arguments), align=4)

    return _Lanes(tile.dtype)(tile, types.int64), generate


@intrinsic
def store(typing: Any, tile: Any, k: Any, x: Any) -> Any:
    """Set tile[k] to the lanes `x`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row_pointer(context, builder, tile, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(tile, types.int64, _Lanes(tile.dtype)), generate
