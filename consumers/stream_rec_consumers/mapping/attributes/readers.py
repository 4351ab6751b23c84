"""Gives the values of an attribute their type: the one that is set, that its column has, or that each value shows."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from stream_rec.events.attributes import Scalar, Time, attribute_of
from stream_rec.events.missing import BLANKS
from stream_rec.settings.mapping import AttributeType
from stream_rec_consumers.fields.objects import DictValues, bytes_text
from stream_rec_consumers.fields.values import EXACT_FLOATS, float_text
from stream_rec_consumers.mapping.numbers import amount_or_nan
from stream_rec_consumers.mapping.times import as_milliseconds

UNFIT = object()
"""In place of a value that cannot be read as its attribute's type."""
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,20})?")
NO_VALUES = frozenset(BLANKS)

_NO_TEXTS = NO_VALUES - {"NA", "None"}
"""Those two may be a region and a choice."""
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})\.\d+")
_EXPONENT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?")
_NAMES = {
    "code": r"zip|zip_?code|post(al)?_?code|plz|sku|ean\d*|gtin\d*|upc|isbn\d*|mpn|barcode|phone",
    "label": r"id|code|version|size|model|number|no",
    "amount": r"price|cost|amount|msrp|discount|margin|rating|score|stock|inventory|quantity|qty|count|weight",
    "time": r"at|on|date|timestamp|ts|published|created|updated|modified|released|expires",
}
_SINCE_1990, _DAYS_TO_2100 = 631_152_000, 47_482
_LONGEST_TEXT, _LONGEST_LIST = 1100, 300
"""A little over what the model takes, so that it still counts such a value as too long."""


@lru_cache(4096)
def named_as(name: str) -> str | None:
    """What the last word of an attribute's name says that it is: a code, a label, an amount or a time."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    words = re.sub(r"(?<=price)_[a-z]{2,3}$", "", words)  # price_eur
    return next((kind for kind, last in _NAMES.items() if re.search(rf"(^|[\W_])({last})$", words)), None)


@dataclass(frozen=True, slots=True)
class AttributeReader:
    type: AttributeType | None = None
    """With None, each value is read on its own, so that nothing depends on which messages come together."""
    decimal_mark: str | None = None
    time_formats: Sequence[str] = ("auto",)
    separators: str = "|,;"
    days: bool = False
    """Whether a date may be a number of days, as Kafka Connect sends it."""

    def read(self, name: str, values: list[Any]) -> list[Any]:
        """Gives an attribute's value or UNFIT for each."""
        if self.type == "time":
            return self._times(values)
        scalars: dict[str | None, Callable[[Any], Any]] = {
            None: partial(self._by_itself, named_as(name)),
            "number": self.number,
            "boolean": _boolean,
            "text": _text,
            "list": _plain,
        }
        scalar = scalars[self.type]

        def one(value: Any) -> Any:
            if self.type == "list" and type(value) is not list and (text := _text(value)) is not None:
                value = self._split(value if type(value) is str else text)
            if type(value) is not list:
                return scalar(value)
            elements = [scalar(element) for element in value[:_LONGEST_LIST] if type(element) is not list]
            return UNFIT if UNFIT in elements else tuple(element for element in elements if element is not None)

        return list(map(one, values))

    def number(self, value: Any) -> Any:
        if type(value) is not str:
            return UNFIT if isinstance(value := _plain(value), bool | str | Time) else value
        if (text := value.strip()) in NO_VALUES:
            return None
        number = amount_or_nan(text, self.decimal_mark)
        number = float(text) if math.isnan(number) and _EXPONENT.fullmatch(text) else number
        if not math.isfinite(number):
            return UNFIT
        return int(number) if number.is_integer() and abs(number) < EXACT_FLOATS else number

    def _by_itself(self, named: str | None, value: Any) -> Any:
        if named == "code":
            return _text(value)
        if type(value) is not str:
            if (
                named == "time"
                and type(value) is int
                and (value > _SINCE_1990 or (self.days and 0 < value < _DAYS_TO_2100))
            ):
                return Time(value * 86_400_000) if value < _DAYS_TO_2100 else _since_1970(value)
            return _plain(value)
        if value.lower() in ("true", "false"):
            return BOOLEANS[value.lower()]
        if ISO_DATE.fullmatch(value) and named != "label":
            with suppress(ValueError):
                return Time.of(datetime.fromisoformat(value.removesuffix(" UTC")))
        if named == "amount" or (named != "label" and _FRACTION.fullmatch(value)):
            return _text(value) if (number := self.number(value)) is UNFIT else number
        return _text(value)

    def _times(self, values: list[Any]) -> list[Any]:
        given = [None if type(value) is str and value.strip() in NO_VALUES else value for value in values]
        column = DictValues(given).scalars()
        times = iter(
            as_milliseconds(column.drop_null(), self.time_formats).tolist() if column.type != pa.null() else ()
        )
        return [None if value is None else UNFIT if math.isnan(ms := next(times)) else Time(int(ms)) for value in given]

    def _split(self, text: str) -> list[str]:
        """Also reads a list as Python and PostgreSQL print it."""
        bracketed = text[0] + text[-1] in ("[]", "{}")
        separator = "," if bracketed else next((each for each in self.separators if each in text), "|")
        parts = (text[1:-1] if bracketed else text).split(separator, _LONGEST_LIST)
        return [part.strip().strip("'\"") if bracketed else part for part in parts]


def _since_1970(count: int) -> Scalar | None:
    """Tells the unit by size."""
    while count >= _SINCE_1990 * 1000_000:
        count //= 1000
    return Time(count if count >= _SINCE_1990 * 1000 else count * 1000)


def _plain(value: Any) -> Any:
    if value is None or type(value) is bool:
        return value
    if type(value) is float:
        # A 32-bit float arrives as 29.899999618530273, which `price = 29.9` would miss.
        is_widened = abs(value) < 2**20 and value % 2**-10 and float(narrow := np.float32(value)) == value
        return float(str(narrow)) if is_widened else value if value == value else None
    if type(value) is int:
        return value if abs(value) < EXACT_FLOATS else _text(value)
    if isinstance(value, Decimal):
        return _plain(int(number) if (number := float(value)).is_integer() and abs(number) < EXACT_FLOATS else number)
    return attribute_of(value) if isinstance(value, date) else _text(value)


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if type(value) is not str:
        spell: Any = {bytes: bytes_text, float: float_text, bool: lambda flag: str(flag).lower()}.get(type(value), str)
        value = spell(value)
    return None if (text := value.strip()) in _NO_TEXTS else unicodedata.normalize("NFC", text[:_LONGEST_TEXT])


def _boolean(value: Any) -> Any:
    if (text := _text(value)) is None or text in NO_VALUES:
        return None
    return {**BOOLEANS, "1": True, "0": False, "t": True, "f": False, "y": True, "n": False}.get(text.lower(), UNFIT)
