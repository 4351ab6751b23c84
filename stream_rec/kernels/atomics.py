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
