"""Vector additions for numba kernels, where LLVM's vectorizer finds none.

Each lane is an ordinary float64 addition, so results equal the scalar loop's on every CPU. The
arrays are flat and contiguous, and indices are not checked.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANE_COUNT = 4
_VECTOR_TYPE = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_ALIGNMENT = 8  # of a float64, so a vector may start at any index
# Callers omit the first parameter, which numba's own annotation does not express.
_define_intrinsic: Callable[[Callable[..., Any]], Callable[..., None]] = cast(Any, intrinsic)


@_define_intrinsic
def add_values(_typing_context: Any, target: Any, start: Any, values: Any) -> Any:
    """Add the tuple `values`, of `LANE_COUNT` floats, to `target[start : start + LANE_COUNT]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector = _VECTOR_TYPE(None)
        for lane in range(LANE_COUNT):
            value = builder.extract_value(arguments[2], lane)
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        _emit_addition(builder, data, arguments[1], [vector])

    return types.void(target, types.intp, values), generate_code


@_define_intrinsic
def add_slices(
    _typing_context: Any, target: Any, start: Any, source: Any, source_starts: Any
) -> Any:
    """Add a slice of `source` at each index in the tuple `source_starts` to that of `target`.

    Each slice has `LANE_COUNT` elements, and they are added in order.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_data, source_data = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in (0, 2)
        )
        starts = (builder.extract_value(arguments[3], i) for i in range(len(source_starts)))
        pointers = [_emit_pointer(builder, source_data, index) for index in starts]
        vectors = [builder.load(pointer, align=_ALIGNMENT) for pointer in pointers]
        _emit_addition(builder, target_data, arguments[1], vectors)

    return types.void(target, types.intp, source, source_starts), generate_code


def _emit_pointer(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR_TYPE.as_pointer())


def _emit_addition(builder: Any, data: Any, index: Any, vectors: list[Any]) -> None:
    pointer = _emit_pointer(builder, data, index)
    total = builder.load(pointer, align=_ALIGNMENT)
    for vector in vectors:
        total = builder.fadd(total, vector)
    builder.store(total, pointer, align=_ALIGNMENT)
