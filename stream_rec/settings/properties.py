"""Tables of options that are handed to a client library. Any value may be a secret."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, SecretStr


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _dotted(given: object) -> object:
    return dict(_flattened(given)) if isinstance(given, Mapping) else given


def _flattened(table: Mapping[object, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML and `--set` read a dotted name as nested tables, and the environment cannot spell a dot."""
    for key, value in table.items():
        name = prefix + str(key).lower().replace("_", ".").replace("log.level", "log_level")
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


Options = dict[str, Annotated[SecretStr, BeforeValidator(_as_text)]]
Properties = Annotated[Options, BeforeValidator(_dotted)]
"""Named as Confluent's clients name them, such as `sasl.password`."""
