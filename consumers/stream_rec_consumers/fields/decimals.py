"""Decimals as Kafka Connect, Debezium and Avro send them: an unscaled integer in bytes, and a scale."""

from base64 import b64decode
from decimal import Decimal

MOST_DIGITS = 1000
"""PostgreSQL's limit for a declared precision. It keeps one message from costing more than its size."""


def decimal_of(unscaled: object, scale: object) -> Decimal | None:
    """`unscaled` is big-endian two's complement, in base64 if it is text. None if the two are no decimal."""
    try:
        digits = b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
    except ValueError:
        return None
    if isinstance(digits, bytes) and type(scale) is int and digits and max(len(digits), abs(scale)) <= MOST_DIGITS:
        return Decimal(f"{int.from_bytes(digits, signed=True)}e{-scale}")
    return None


def decimal_text(number: Decimal) -> str:
    """42.00 is the id 42, as in a table's decimal column."""
    return f"{number.to_integral_value():f}" if number == number.to_integral_value() else f"{number:f}"
