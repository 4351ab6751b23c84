"""A query's business rules, checked as far as they can be without a model."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from stream_rec.errors import InputError
from stream_rec.events.columns import refuse_single_value, text_of
from stream_rec.ranking import cursor
from stream_rec.settings.queries import Options

MAX_BOOSTS, MAX_PROMOTIONS = 16, 8
MAX_CAPS, MAX_PINS, MAX_FIELDS = 4, 100, 256
MAX_PLACE = 1000
MAX_FACTOR = 1e9
MAX_EXPLORE = 0.5
RULE_OPTIONS = frozenset({"boost", "promote", "pin", "max_per", "explore", "fallback", "cursor", "fields", "explain"})
"""A query with none of these takes the ranker's list as it is."""
_NONE: Mapping[Any, Any] = {}


class Rules(NamedTuple):
    boost: Mapping[str, float]
    promote: Mapping[str, int]
    pin: Mapping[str, int]
    max_per: Mapping[str, int]
    params: Mapping[str, Any] | None
    earlier: bytes
    """From the cursor: the hashes of the items on earlier pages."""
    fields: list[str] | None
    explain: bool
    explore: float


def rules_of(options: Options) -> Rules | None:
    if RULE_OPTIONS.isdisjoint(options):
        return None
    boost = _table(options.get("boost"), "boost", MAX_BOOSTS)
    for text, factor in boost.items():
        if not (type(factor) in (int, float) or _is_a(Real, factor)) or not 1 / MAX_FACTOR <= factor <= MAX_FACTOR:
            raise InputError(
                f"boost {text[:80]!r} needs a factor from 1e-9 to 1e9, not {factor!r:.40}; `where` hides items"
            )
    given = options.get("cursor")
    return Rules(
        boost,
        _counts(options.get("promote"), "promote", MAX_PROMOTIONS),
        _pins(options.get("pin")),
        _counts(options.get("max_per"), "max_per", MAX_CAPS),
        options.get("params"),
        b"" if given is None or given == "" else cursor.decode(given),
        _fields(options.get("fields")),
        bool(options.get("explain")),
        _share(options.get("explore")),
    )


def _is_a(kind: type, value: object) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _table(given: Any, name: str, limit: int) -> Mapping[str, Any]:
    if given is None:
        return _NONE
    if type(given) is not dict and not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict, not {type(given).__name__}")
    if len(given) > limit:
        raise InputError(f"{name} has {len(given)} entries, and may have {limit} at most")
    for key in given:
        if not isinstance(key, str):
            raise InputError(f"the keys of {name} must be text, not {type(key).__name__}")
    table: Mapping[str, Any] = given
    return table


def _counts(given: Any, name: str, limit: int) -> Mapping[str, int]:
    if given is None:
        return _NONE
    table = _table(given, name, limit)
    for key, count in table.items():
        if not (type(count) is int or _is_a(Integral, count)) or not 1 <= count <= MAX_PLACE:
            raise InputError(f"{name} {key[:80]!r} needs a whole number from 1 to {MAX_PLACE}, not {count!r:.40}")
    return table


def _pins(given: Any) -> Mapping[str, int]:
    if given is None:
        return _NONE
    by_id = {text_of(item): place for item, place in given.items()} if isinstance(given, Mapping) else given
    pins = _counts(by_id, "pin", MAX_PINS)
    holders: dict[int, str] = {}
    for item, place in pins.items():
        if holders.setdefault(place, item) != item:
            raise InputError(f"pin gives place {place} to both {holders[place][:80]!r} and {item[:80]!r}")
    return pins


def _share(given: Any) -> float:
    if given is not None and not (_is_a(Real, given) and 0 <= given <= MAX_EXPLORE):
        raise InputError(f"explore must be a share from 0 to {MAX_EXPLORE}, not {given!r:.40}")
    return float(given or 0)


def _fields(given: Any) -> list[str] | None:
    if given is None:
        return None
    refuse_single_value(given, "fields")
    names = list(given)
    if len(names) > MAX_FIELDS or not all(isinstance(name, str) for name in names):
        raise InputError(f"fields must be a list of {MAX_FIELDS} names at most")
    return names
