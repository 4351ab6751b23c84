"""Makes a filter of an expression, from a model's schema, the parameters, the time and the item asked about."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from stream_rec.catalogue.fields import BUILT_IN, CATEGORIES, Field, field_of, stored_value, suggestion
from stream_rec.catalogue.values import (
    BOOLEAN,
    HIGHEST,
    LOWEST,
    TEXT,
    TIME,
    TYPE_NAMES,
    UNTYPED,
    keys_around,
    text_key,
)
from stream_rec.errors import InputError
from stream_rec.events.attributes import Time, attribute_of
from stream_rec.events.columns import ids_from_list
from stream_rec.filters.constants import as_type, calculate, compare
from stream_rec.filters.matching import first_unknown
from stream_rec.filters.program import (
    ABOVE,
    ABSENT,
    BELOW,
    EQUAL,
    HIT,
    IN_RANGES,
    MISS,
    OTHER_FIELD,
    TEXT_ORDER,
    Filter,
    Formula,
    Test,
    joined,
    ranges_of,
    test_of,
)
from stream_rec.filters.syntax import Fault, Node, parse
from stream_rec.store.component import NONE
from stream_rec.store.model import Model

MAX_LISTED_VALUES = 10_000
"""In all the lists of one expression."""
_MOST_SUGGESTED_FROM = 2000
_SIGNS = {"<": BELOW, "<=": BELOW | EQUAL, "=": EQUAL, ">=": ABOVE | EQUAL, ">": ABOVE}
_MIRRORED = {"<": ">", "<=": ">=", "=": "=", ">=": "<=", ">": "<"}


def bind(
    m: Model, text: str, params: Mapping[str, Any] | None, item_row: int | None = None, parameter: str = "where"
) -> Filter:
    """Raises FilterError. `item_row` is NONE if the item asked about is unknown, and None if the query has none."""
    tree = parse(text, parameter)
    if not (params is None or isinstance(params, dict | Mapping)):
        raise InputError(f"params must map names to values, and not be a {type(params).__name__}")
    binder = _Binder(m, params or {}, item_row)
    try:
        return Filter(binder.condition(tree, True), binder.hints)
    except Fault as fault:
        raise fault.within(parameter) from None
    except InputError as error:
        raise Fault(str(error), binder.position).within(parameter) from None


def one_of(field: Field, keys: Iterable[int]) -> Filter:
    """Gives the filter that passes the items with one of these keys."""
    return Filter(Test(IN_RANGES, field, HIT, ranges_of((key, key) for key in sorted(set(keys)))))


def in_categories(m: Model, names: Sequence[str]) -> Filter:
    passing = one_of(BUILT_IN["categories"], map(text_key, names))
    passing.hints = _hints_on_categories(m, names)
    return passing


def _hints_on_categories(m: Model, names: Sequence[str]) -> tuple[str, ...]:
    """Names the first unknown category. That is no error, as a category goes when its last item does."""
    if (at := first_unknown(m.categories, *ids_from_list(names))) == NONE:
        return ()
    table, name = m.categories, names[at][:80]
    starts = table.id_offsets[: len(table) + 1]
    rows = np.arange(len(table))
    if len(rows) > _MOST_SUGGESTED_FROM:
        rows = np.argsort(np.abs(np.diff(starts) - len(name)), kind="stable")[:_MOST_SUGGESTED_FROM]
    text = table.id_bytes[: starts[-1]].tobytes()
    known = tuple(
        text[start:stop] for start, stop in zip(starts[rows].tolist(), starts[rows + 1].tolist(), strict=True)
    )
    return (_hint(name, known),)


@lru_cache(maxsize=16)
def _hint(name: str, known: tuple[bytes, ...]) -> str:
    nearest = suggestion(name, map(bytes.decode, known))
    return f"no item is in the category {name!r}" + (f"; {nearest}" if nearest else "")


class _Binder:
    def __init__(self, m: Model, params: Mapping[str, Any], item_row: int | None) -> None:
        self._model, self._params, self._item_row = m, params, item_row
        self._listed = 0
        self.position = 0
        """Where in the text an InputError arose."""
        self.hints: tuple[str, ...] = ()

    def condition(self, node: Node, wanted: bool) -> Formula:
        """Gives the formula for the items for which the node is TRUE, or FALSE. NULL is neither."""
        kind, children = node.kind, node.children
        if kind in ("compare", "within"):
            left, right = self._value(children[0]), self._value(children[1])
            self.position = children[0 if isinstance(right, Field) else 1].position
            if node.value == "!=":
                return self._comparison("=", left, right, not wanted)
            return self._comparison(node.value, left, right, wanted)
        if kind in ("all", "any"):
            return joined((kind == "all") == wanted, [self.condition(child, wanted) for child in children])
        if kind in ("not", "brackets"):
            return self.condition(children[0], wanted != (kind == "not"))
        if kind == "is_null":
            value = self._value(children[0])
            if isinstance(value, Field):
                return Test(IN_RANGES, value, ABSENT if wanted else HIT | MISS, [])
            return (value is None) == wanted
        value = self._value(node)
        if isinstance(value, Field) and value.type not in (BOOLEAN, UNTYPED):
            raise InputError(f"{value.name} is no boolean, so it must be compared with something")
        if not (value is None or isinstance(value, Field)):
            value = as_type(value, BOOLEAN, "a condition")
        return self._comparison("=", value, True, wanted)

    def _value(self, node: Node) -> Any:
        """Gives a Field, or a constant."""
        kind, self.position = node.kind, node.position
        if kind == "field":
            return field_of(self._model, node.value)
        if kind == "literal":
            return node.value
        if kind == "parameter":
            return self._parameter(node.value)
        if kind == "now":
            return Time(int(1000 * time.time()))
        if kind == "time":
            return as_type(node.value, TIME, "what follows DATE or TIMESTAMP")
        if kind == "of_item":
            if self._item_row is None:
                raise InputError(f"item.{node.value[:80]} needs a query about one item, such as `similar`")
            return stored_value(self._model, field_of(self._model, node.value), self._item_row)
        if kind == "brackets":
            return self._value(node.children[0])
        if kind not in ("list", "arithmetic"):
            raise InputError("a value is needed here, not a condition")
        values = [self._value(child) for child in node.children]
        self.position = node.position
        if any(isinstance(value, Field) for value in values):
            raise InputError(
                "an attribute cannot be in a list or a sum; write `price < 50 / 0.9`, not `price * 0.9 < 50`"
            )
        if kind == "arithmetic":
            return calculate(node.value, *values)
        return tuple(each for value in values for each in self._elements(value))

    def _parameter(self, name: str) -> Any:
        if name not in self._params:
            advice = suggestion(name, map(str, self._params)) or "give it in params"
            raise InputError(f"${name[:80]} has no value; {advice}")
        value = self._params[name]
        try:
            return value if isinstance(value, timedelta) else attribute_of(value)
        except InputError as error:
            raise InputError(f"${name[:80]} {error}") from None

    def _elements(self, value: Any) -> tuple[Any, ...]:
        if type(value) is not tuple:
            return (value,)
        self._listed += len(value)
        if self._listed > MAX_LISTED_VALUES:
            raise InputError(f"the lists of an expression may have {MAX_LISTED_VALUES} values at most")
        return value

    def _comparison(self, sign: str, left: Any, right: Any, wanted: bool) -> Formula:
        """A list on either side stands for any one of its values."""
        if not isinstance(left, Field):
            if isinstance(right, Field):
                return self._comparison(_MIRRORED[sign], right, left, wanted)
            if type(left) is tuple and type(right) is tuple and sign == "=":
                return bool(set(self._elements(left)) & set(self._elements(right))) == wanted
            results = [compare(sign, one, other) for one in self._elements(left) for other in self._elements(right)]
            return True in results if wanted else not (True in results or None in results)
        accepts = HIT if wanted else MISS | ABSENT * (left.number == CATEGORIES)  # no categories are an empty list
        if isinstance(right, Field):
            return _between_fields(sign, left, right, accepts)
        if type(right) is tuple and sign != "=":
            raise InputError(f"{sign} needs one value, not a list")
        given = self._elements(right)
        if not given:
            return not wanted
        values = [as_type(each, left.type, left.name) for each in given if each is not None and left.type != UNTYPED]
        if left.number == CATEGORIES and sign == "=" and not self.hints:
            self.hints = _hints_on_categories(self._model, values)
        if right is None or (not wanted and None in given):
            return False
        if left.type != TEXT or sign == "=":
            return test_of(IN_RANGES, left, accepts, _ranges(sign, values, left.type))
        if not isinstance(right, str):
            raise InputError(f"{left.name} is text, so {sign} cannot compare it with a number")
        return Test(TEXT_ORDER, left, accepts, [_SIGNS[sign], *right.encode(errors="replace")])


def _ranges(sign: str, values: list[Any], kind: int) -> list[int]:
    if sign == "=" or not values:
        return ranges_of(sorted({keys_around(value, kind)[::-1] for value in values}))
    below, above = keys_around(values[0], kind)
    if sign[0] == "<":
        return ranges_of([(LOWEST, below if sign == "<=" else above - 1)])
    return ranges_of([(above if sign == ">=" else below + 1, HIGHEST)])


def _between_fields(sign: str, left: Field, right: Field, accepts: int) -> Formula:
    types = TYPE_NAMES[left.type], TYPE_NAMES[right.type]
    if types[0] != types[1] and UNTYPED not in (left.type, right.type):
        raise InputError(f"{left.name} ({types[0]}) cannot be compared with {right.name} ({types[1]})")
    if sign != "=" and TEXT in (left.type, right.type):
        raise InputError("two text attributes can be compared only by = and !=")
    return Test(OTHER_FIELD, left, accepts, [_SIGNS[sign], right.number])
