"""Counters that kernels share: between threads, or by address."""

from typing import Any

from numba.core import types

from stream_rec.kernels.simd import primitive


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@primitive
def publish(typing: Any, counters: Any, index: Any, value: Any) -> Any:
    """Stores a counter. Whoever observes the value also sees all that was written before it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _element(context, builder, signature, values), "release", 8)

    return types.void(counters, types.intp, types.int64), emit


@primitive
def observe(typing: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.intp), emit


@primitive
def read_counter(typing: Any, address: Any) -> Any:
    """Reads the int64 at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], values[0].type.as_pointer()))

    return types.int64(types.int64), emit


@primitive
def integers_at(typing: Any, address: Any, length: Any, example: Any) -> Any:
    """Gives the array at an address, whose elements are of the example's type. Python must keep it alive."""
    kind = types.Array(example, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, width = context.make_array(kind)(context, builder), values[1].type(example.bitwidth // 8)
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=[values[1]], strides=[width], itemsize=width, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64, example), emit
