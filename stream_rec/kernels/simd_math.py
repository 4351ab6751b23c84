"""Functions of lanes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from stream_rec.kernels.jit import inline
from stream_rec.kernels.simd import INT, LOOSE, Lanes, LanesType, call_llvm, lanes_among, primitive, shuffle, spread

f32 = np.float32
"""numba reads a bare literal as float64, and would widen all the scalar arithmetic around it."""


def _unary(result: Callable[[LanesType], Any], emit: Callable[[Any, LanesType, Any], Any]) -> Callable[..., Any]:
    def of_lanes(typing: Any, lanes: Any) -> Any:
        return result(lanes)(lanes), lambda context, builder, signature, values: emit(builder, lanes, values[0])

    return primitive(of_lanes)


def _same(lanes: LanesType) -> LanesType:
    return lanes


def _floats(lanes: LanesType) -> LanesType:
    return LanesType(types.float32, lanes.width)


def _integers(lanes: LanesType) -> LanesType:
    return LanesType(types.int32, lanes.width)


def _each(name: str) -> Callable[..., Any]:
    return _unary(_same, lambda builder, lanes, x: call_llvm(builder, f"{name}.v{lanes.width}f32", x.type, [x]))


def _emit_total(builder: Any, lanes: LanesType, x: Any) -> Any:
    return call_llvm(builder, f"vector.reduce.fadd.v{lanes.width}f32", x.type.element, [x.type.element(0), x], LOOSE)


def _extreme(which: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: LanesType, x: Any) -> Any:
        if lanes.element == types.int32:
            return call_llvm(builder, f"vector.reduce.s{which}.v{lanes.width}i32", INT, [x])
        return call_llvm(builder, f"vector.reduce.f{which}.v{lanes.width}f32", x.type.element, [x], ("nnan", "nsz"))

    return _unary(lambda lanes: lanes.element, emit)


def _bit_count(name: str, *extra: Any) -> Callable[..., Any]:
    def emit(builder: Any, lanes: LanesType, mask: Any) -> Any:
        bits = builder.bitcast(mask, ir.IntType(lanes.width))
        counted = call_llvm(builder, f"{name}.i{lanes.width}", bits.type, [bits, *extra])
        return (builder.zext if lanes.width < 64 else builder.trunc)(counted, ir.IntType(64))

    return _unary(lambda _: types.int64, emit)


def _emit_true_lanes(builder: Any, lanes: LanesType, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(lanes.width)), ir.IntType(64))


def _of_integer(name: str, *extra: Any) -> Callable[..., Any]:
    def typer(typing: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call_llvm(builder, f"{name}.i{number.bitwidth}", values[0].type, [values[0], *extra])

        return number(number), emit

    return primitive(typer)


def _emit_running_total(builder: Any, lanes: LanesType, x: Any) -> Any:
    for shift in (1 << step for step in range((lanes.width - 1).bit_length())):
        picks = [lane - shift if lane >= shift else lanes.width for lane in range(lanes.width)]
        x = builder.fadd(x, shuffle(builder, x, x.type(None), picks))
    return x


def _emit_to_float(builder: Any, lanes: LanesType, x: Any) -> Any:
    return (builder.sitofp if lanes.element == types.int32 else builder.uitofp)(x, _floats(lanes).llvm)


magnitude = _each("fabs")
root = _each("sqrt")
_floor = _each("floor")
total = _unary(lambda _: types.float32, _emit_total)
highest = _extreme("max")
lowest = _extreme("min")
count_true = _bit_count("ctpop")
first_true = _bit_count("cttz", ir.IntType(1)(0))
"""The width, if no lane is true."""
true_lanes = _unary(lambda _: types.int64, _emit_true_lanes)
"""An integer with a bit for each lane."""
bits_in, lowest_bit = _of_integer("ctpop"), _of_integer("cttz", ir.IntType(1)(0))
"""Of an integer: how many bits are set, and the place of the first."""
running_total = _unary(_same, _emit_running_total)
to_float = _unary(_floats, _emit_to_float)
lane_numbers = _unary(_integers, lambda builder, lanes, x: _integers(lanes).llvm(list(range(lanes.width))))
bits_of = _unary(_integers, lambda builder, lanes, x: builder.bitcast(x, _integers(lanes).llvm))
_from_bits = _unary(_floats, lambda builder, lanes, x: builder.bitcast(x, _floats(lanes).llvm))
_to_integer = _unary(_integers, lambda builder, lanes, x: builder.fptosi(x, _integers(lanes).llvm))
zeros_like = _unary(_same, lambda builder, lanes, x: x.type(None))


@primitive
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = lanes_among(chosen, otherwise) or _floats(mask)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = [spread(context, builder, values[at], signature.args[at], lanes) for at in (1, 2)]
        return builder.select(values[0], *pair)

    return lanes(mask, chosen, otherwise), emit


@primitive
def fold(typing: Any, lanes: Any) -> Any:
    """16 lanes with the same total."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = (shuffle(builder, values[0], values[0], list(range(at, at + 16))) for at in range(0, lanes.width, 16))
        return reduce(lambda left, right: builder.fadd(left, right, flags=LOOSE), parts)

    return LanesType(types.float32, 16)(lanes), emit


@primitive
def pair_totals(typing: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes, left's and then right's. A tree of these totals 16 vectors at once."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(
            *(shuffle(builder, values[0], values[1], list(range(at, 2 * left.width, 2))) for at in (0, 1))
        )

    return left(left, right), emit


@primitive
def join(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[1], list(range(2 * left.width)))

    return LanesType(left.element, 2 * left.width)(left, right), emit


@inline
def dot(left: Lanes, right: Lanes) -> Any:
    return total(left * right)


@inline
def exp(x: Lanes) -> Lanes:
    """e^x = 2^n e^r, with e^r from its Taylor series: within 4e-6 of the truth. x is clamped to [-60, 60]."""
    x = where(x > -60, x, -60)
    x = where(x < 60, x, 60)
    n = _floor(x * 1.44269504 + 0.5)
    r = x - n * 0.69314718
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return _from_bits(bits_of(series) + _to_integer(n) * (1 << 23))


@inline
def log(x: Lanes) -> Lanes:
    """ln(2^n m) = n ln 2 + 2 artanh((m - 1) / (m + 1)), with m near 1: within 4e-6 of the truth. x is positive."""
    exponent = (bits_of(x) - 0x3F3504F3) & -(1 << 23)
    mantissa = _from_bits(bits_of(x) - exponent)
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return to_float(exponent) * (0.69314718 / (1 << 23)) + z * (2 + square * (2 / 3 + square * (2 / 5)))


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(0 - x))


@inline
def softplus(x: Lanes) -> Lanes:
    """ln(1 + e^x)"""
    return log(1 + exp(x))
