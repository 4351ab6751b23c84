"""Calls from a kernel to the functions of a registry. They are direct calls, which LLVM may inline."""

from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from stream_rec.kernels.simd import LanesType

Kernel = Callable[..., Any]


class _Call:
    """A compiled function, typed for some arguments."""

    def __init__(self, typing: Any, function: Kernel, kinds: tuple[Any, ...]) -> None:
        self._callee, self._kinds = types.Dispatcher(function), kinds
        self._signature = typing.resolve_function_type(self._callee, kinds, {})
        self.result = self._signature.return_type

    def emit(self, context: Any, builder: Any, packed: Any) -> Any:
        arguments = zip(cgutils.unpack_tuple(builder, packed), self._kinds, self._signature.args, strict=True)
        values = [context.cast(builder, *argument) for argument in arguments]
        return context.get_function(self._callee, self._signature)(builder, values)


def each_of(functions: Sequence[Kernel]) -> Kernel:
    """Gives `f(*arguments)`, which calls all the functions in order."""

    def call_each(typing: Any, *kinds: Any) -> Any:
        calls = [_Call(typing, function, kinds) for function in functions]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            for call in calls:
                call.emit(context, builder, values[0])

        return types.void(types.StarArgTuple.from_types(kinds)), emit

    made: Kernel = intrinsic(call_each)
    return made


def one_of(functions: Sequence[Kernel]) -> Kernel:
    """Gives `f(number, *arguments)`, which calls the function with that number and returns its result."""

    def call_one(typing: Any, number: Any, *kinds: Any) -> Any:
        calls = {function: _Call(typing, function, kinds) for function in functions}
        result = typing.unify_types(*(call.result for call in calls.values()))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            out = cgutils.alloca_once(builder, context.get_value_type(result))
            blocks, end = {function: builder.append_basic_block() for function in calls}, builder.append_basic_block()
            switch = builder.switch(values[0], blocks[functions[0]])
            for case, function in enumerate(functions):
                switch.add_case(case, blocks[function])
            for function, call in calls.items():
                builder.position_at_end(blocks[function])
                builder.store(context.cast(builder, call.emit(context, builder, values[1]), call.result, result), out)
                builder.branch(end)
            builder.position_at_end(end)
            return builder.load(out)

        return result(types.int64, types.StarArgTuple.from_types(kinds)), emit

    made: Kernel = intrinsic(call_one)
    return made


def results_of(functions: Sequence[Kernel], offsets: Sequence[int]) -> Kernel:
    """Gives `f(out, *arguments)`, which writes each function's number or SIMD vector to `out` at its offset."""

    def write_each(typing: Any, out: Any, *kinds: Any) -> Any:
        calls = [_Call(typing, function, kinds) for function in functions]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            data = context.make_array(out)(context, builder, values[0]).data
            for call, offset in zip(calls, offsets, strict=True):
                value = call.emit(context, builder, values[1])
                if not isinstance(call.result, LanesType):
                    value = context.cast(builder, value, call.result, out.dtype)
                place = builder.gep(data, [context.get_constant(types.intp, offset)])
                builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=1)

        return types.void(out, types.StarArgTuple.from_types(kinds)), emit

    made: Kernel = intrinsic(write_each)
    return made
