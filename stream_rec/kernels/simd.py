"""SIMD vectors, which live in registers, with arithmetic and comparison lane by lane.

LLVM maps them onto whatever vector instructions the processor has. Left to itself it vectorises few of our loops,
because it cannot tell that two rows never overlap. A scalar beside a vector is repeated in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
"""A vector inside a kernel. Python never sees one."""

LINE = 16
"""float32 numbers in a cache line, which is the width that most loops work in."""
LOOSE = ("contract", "reassoc", "nsz", "arcp")
INT = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: INT, types.uint8: ir.IntType(8), types.boolean: ir.IntType(1)}


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Lanes_{element}_{width}")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.width)


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.llvm)


register_model(LanesType)(_LanesModel)


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`typer` takes the arguments' types and gives a signature and a function that emits LLVM instructions."""
    made: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return made


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], flags: tuple[str, ...] = ()) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}"), arguments, fastmath=flags
    )


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(picks)), picks))


def spread(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    if isinstance(kind, LanesType):
        return value
    one = builder.insert_element(lanes.llvm(ir.Undefined), context.cast(builder, value, kind, lanes.element), INT(0))
    return shuffle(builder, one, one, [0] * lanes.width)


def lanes_among(*kinds: Any) -> LanesType | None:
    """The one vector type among some vectors and scalars."""
    found = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return lanes if len(found) == 1 and isinstance(lanes := found.pop(), LanesType) else None


def _define(operations: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> LanesType | None:
        lanes = lanes_among(left, right)
        return LanesType(types.boolean, lanes.width) if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = lanes_among(*signature.args)
        assert lanes
        pair = [spread(context, builder, *operand, lanes) for operand in zip(values, signature.args, strict=True)]
        return emit(builder, lanes.element == types.float32, *pair)

    for operation in operations:
        type_callable(operation)(lambda _: typer)
        for operands in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(operation, *operands)(lower)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, floats, left, right: (
        getattr(builder, on_floats)(left, right, flags=LOOSE) if floats else getattr(builder, on_integers)(left, right)
    )


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, floats, *pair: (builder.fcmp_ordered if floats else builder.icmp_signed)(sign, *pair)


_define([operator.add, operator.iadd], _arithmetic("fadd", "add"))
_define([operator.sub, operator.isub], _arithmetic("fsub", "sub"))
_define([operator.mul, operator.imul], _arithmetic("fmul", "mul"))
_define([operator.truediv], _arithmetic("fdiv", "sdiv"))
_define([operator.and_], _arithmetic("", "and_"))
_define([operator.xor], _arithmetic("", "xor"))
_define([operator.or_, operator.ior], _arithmetic("", "or_"))
for _operation, _sign in ((operator.eq, "=="), (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">")):
    _define([_operation], _comparison(_sign), compares=True)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), pointee.as_pointer())


@primitive
def load(typing: Any, field: Any) -> Any:
    """The whole of a record's array field."""
    lanes = LanesType(field.dtype, field.nitems)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, field, values[0], INT(0), lanes.llvm), align=1)

    return lanes(field), emit


@primitive
def load_at(typing: Any, array: Any, start: Any, width: Any) -> Any:
    """`array[start : start + width]`, unchecked. The width is a constant."""
    lanes = LanesType(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], lanes.llvm), align=1)

    return lanes(array, types.intp, width), emit


@primitive
def store(typing: Any, array: Any, lanes: Any, start: Any = 0) -> Any:
    """Writes the lanes to `array[start:]`, unchecked."""
    assert array.dtype == lanes.element
    given = isinstance(start, types.Integer)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = values[2] if given else INT(0)
        builder.store(values[1], _pointer(context, builder, array, values[0], at, lanes.llvm), align=1)

    return types.void(array, lanes, types.intp if given else types.Omitted(0)), emit


@primitive
def word_at(typing: Any, text: Any, start: Any) -> Any:
    """Eight bytes as one little-endian number, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, text, values[0], values[1], ir.IntType(64)), align=1)

    return types.uint64(text, types.intp), emit


@primitive
def words_before(typing: Any, records: Any, end: Any, which: Any) -> Any:
    """Of the 16 records before `end`, last first, the int32 with this number. Unchecked."""
    lanes, stride = LanesType(types.int32, 16), records.dtype.size // 4

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.sub(values[1], values[1].type(16))
        first = _pointer(context, builder, records, values[0], start, ir.VectorType(INT, 16 * stride))
        words = builder.load(first, align=1)
        return shuffle(builder, words, words, list(range(15 * stride + which.literal_value, -1, -stride)))

    return lanes(records, types.intp, which), emit


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts fetching every cache line of `array[index]`. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = _pointer(context, builder, array, values[0], values[1], ir.IntType(8))
        for offset in range(0, context.get_abi_sizeof(context.get_data_type(array.dtype)), 64):
            call_llvm(
                builder, "prefetch.p0", ir.VoidType(), [builder.gep(first, [INT(offset)]), INT(0), INT(3), INT(1)]
            )

    return types.void(array, types.intp), emit
