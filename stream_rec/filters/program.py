"""A filter as tests joined by AND and OR, and the program that kernels run for it.

SQL's three values are gone by now. A test's outcome is HIT, MISS or ABSENT, and it says which of those it accepts,
so NOT changes only the tests. A program is the tests in order, each a header and its operands. A test says how many
tests ahead to go on when it accepts and when it does not. An item passes by going on past the last, and fails at a 0.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_rec.catalogue.fields import ITEM_ID, Field
from stream_rec.catalogue.values import HIGHEST, LOWEST, TEXT, UNTYPED
from stream_rec.kernels.bundle import Array

HIT, MISS, ABSENT, ANY_OUTCOME = 1, 2, 4, 7
"""Some value of the field meets the test, none does, or the item lacks the field."""
IN_RANGES, TEXT_ORDER, OTHER_FIELD = range(3)
"""The operands are: the first and last keys of ranges, in order; signs, then a text's bytes; signs, then a field."""
BELOW, EQUAL, ABOVE = 1, 2, 4
"""Signs."""
OPERATION, FIELD, ACCEPTS, IF_SO, IF_NOT, SIZE, HEADER = range(7)


class Test(NamedTuple):
    operation: int
    field: Field
    accepts: int
    operands: list[int]


class Junction(NamedTuple):
    needs_all: bool
    parts: list["Test | Junction"]


Formula = Test | Junction | bool


def is_ordered(field: Field) -> bool:
    """Tells whether an item has one key at most, and the keys are in the order of the values."""
    return not field.is_list and field.type not in (TEXT, UNTYPED)


def test_of(operation: int, field: Field, accepts: int, operands: list[int]) -> Test:
    """Where it can, it tests for the keys that pass and not for those that fail, as an index finds the former."""
    if accepts & (HIT | MISS) == MISS and operation == IN_RANGES and is_ordered(field):
        starts, ends = [LOWEST] + [end + 1 for end in operands[1::2]], [start - 1 for start in operands[::2]]
        return Test(operation, field, accepts ^ (HIT | MISS), ranges_of(zip(starts, [*ends, HIGHEST], strict=True)))
    return Test(operation, field, accepts, operands)


def ranges_of(pairs: Iterable[tuple[int, int]]) -> list[int]:
    """Lays out ranges that are in order, less what is empty or out of bounds."""
    operands = []
    for start, end in pairs:
        if start <= end and start <= HIGHEST and end >= LOWEST:
            operands += [max(start, LOWEST), min(end, HIGHEST)]
    return operands


def _is_one_range(part: Test | Junction) -> bool:
    simple = isinstance(part, Test) and part.operation == IN_RANGES and part.accepts == HIT and len(part.operands) == 2
    return simple and is_ordered(part.field)  # type: ignore[union-attr]


def joined(needs_all: bool, formulas: Iterable[Formula]) -> Formula:
    """Joins by AND or by OR. Two bounds on one field become one range, which may be narrow though each is wide."""
    parts: list[Test | Junction] = []
    ranges: dict[int, int] = {}
    for formula in list(formulas):
        if isinstance(formula, bool):
            if formula != needs_all:
                return formula
            continue
        for part in formula.parts if isinstance(formula, Junction) and formula.needs_all == needs_all else (formula,):
            if needs_all and isinstance(part, Test) and _is_one_range(part):
                at = ranges.setdefault(part.field.number, len(parts))
                if at < len(parts) and isinstance(other := parts[at], Test):
                    start, end = max(part.operands[0], other.operands[0]), min(part.operands[1], other.operands[1])
                    if start > end:
                        return False
                    parts[at] = Test(IN_RANGES, part.field, HIT, [start, end])
                    continue
            parts.append(part)
    return Junction(needs_all, parts) if len(parts) > 1 else parts[0] if parts else needs_all


def _complement(formula: Formula) -> Formula:
    if isinstance(formula, Test):
        return test_of(formula.operation, formula.field, formula.accepts ^ ANY_OUTCOME, formula.operands)
    return not formula if isinstance(formula, bool) else joined(not formula.needs_all, map(_complement, formula.parts))


def _emit(formula: Test | Junction, if_so: int, if_not: int | None, tests: list[Test], words: list[int]) -> None:
    """Puts a formula before the tests so far. A test's address is its distance from the end, and None rejects."""
    if isinstance(formula, Test):
        tests.append(formula)
        jumps = len(tests) - if_so, 0 if if_not is None else len(tests) - if_not
        operation, field, accepts, operands = formula
        words[:0] = operation, field.number, accepts, *jumps, HEADER + len(operands), *operands
        return
    for part in reversed(formula.parts):
        _emit(part, if_so, if_not, tests, words)
        if_so, if_not = (len(tests), if_not) if formula.needs_all else (if_so, len(tests))


class Filter:
    """`a & b` passes what both do, and `~a` all that `a` does not. It holds while the model's schema is unchanged."""

    __slots__ = ("formula", "hints", "program", "tests")

    def __init__(self, formula: Formula, hints: tuple[str, ...] = ()) -> None:
        self.formula, self.hints = formula, hints
        self.tests: list[Test] = []
        words: list[int] = []
        if formula is False:
            words = [IN_RANGES, ITEM_ID, 0, 1, 0, HEADER]
        elif formula is not True:
            _emit(formula, 0, None, self.tests, words)
        self.program: Array = np.array(words, np.int64)
        """Empty if every item passes."""

    def __and__(self, other: "Filter") -> "Filter":
        if self is EVERYTHING or other is EVERYTHING:
            return other if self is EVERYTHING else self
        return Filter(joined(True, (self.formula, other.formula)), self.hints + other.hints)

    def __invert__(self) -> "Filter":
        return Filter(_complement(self.formula))


EVERYTHING = Filter(True)
