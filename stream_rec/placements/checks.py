"""What can be known to be wrong with a placement before a request comes."""

from collections.abc import Iterator
from typing import Any

from stream_rec.catalogue.fields import BUILT_IN, field_of, fields_of
from stream_rec.engine.queries import Queries, check_options
from stream_rec.errors import InputError
from stream_rec.filters.binding import bind
from stream_rec.filters.syntax import Node, parse
from stream_rec.settings.placements import PlacementSettings, RuleSettings
from stream_rec.settings.queries import LIST_QUERIES
from stream_rec.store.component import NONE


def check(name: str, settings: PlacementSettings, queries: Queries | None) -> None:
    """Raises InputError. With a model that has attributes, it also checks their names and types."""
    tables: dict[str, RuleSettings] = {f"placements.{name}": settings}
    tables |= {f"placements.{name}.variants.{variant}": each for variant, each in settings.variants.items()}
    for key, rules in tables.items():
        try:
            _check_alone(rules)
            if queries is not None:
                _check_against(queries, rules.options())
        except InputError as error:
            raise InputError(f"{key}: {error}") from None


def _expressions(options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "where" in options:
        yield options["where"], "where"
    for rule in ("boost", "promote"):
        yield from ((text, rule) for text in options.get(rule, ()))


def _nodes(node: Node, kind: str) -> Iterator[Node]:
    if node.kind == kind:
        yield node
    for child in node.children:
        yield from _nodes(child, kind)


def _check_alone(rules: RuleSettings) -> None:
    options = rules.options()
    check_options(**options)
    has_item = LIST_QUERIES[rules.query].required in ("item", "cart")
    for text, rule in _expressions(options):
        if (node := next(_nodes(parse(text, rule), "of_item"), None)) and not has_item:
            raise InputError(f"{rule} has item.{node.value[:80]}, but `{rules.query}` is not about an item")


def _check_against(queries: Queries, options: dict[str, Any]) -> None:
    ranker = queries._ranker()
    with ranker.reading:
        if fields_of(m := ranker.model) == BUILT_IN:
            return
        for name in (*options.get("max_per", ()), *options.get("fields", ())):
            field_of(m, name)
        for text, rule in _expressions(options):
            from_callers = dict.fromkeys(node.value for node in _nodes(parse(text, rule), "parameter"))
            bind(m, text, from_callers | options.get("params", {}), NONE, rule)
