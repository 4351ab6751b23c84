"""Writes the mappings that `check` has found into a settings file, and keeps all else that is in it."""

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from stream_rec.errors import InputError
from stream_rec.settings.source import SourceSettings

_NEEDED_TO_READ = ("encoding", "max_message_bytes", "max_items_per_message")
"""Of the user's other settings, only these are saved: those of Kafka and of a registry may hold secrets."""


def as_toml(mappings: Mapping[str, dict[str, Any] | None], settings: SourceSettings, existing: str = "") -> str:
    """Events that all have one mapping get `[source.mapping]`, unless another is there. All else goes by name."""
    document = tomlkit.parse(existing)
    source = document.setdefault("source", tomlkit.table(is_super_table=True))
    source.update({key: getattr(settings, key) for key in _NEEDED_TO_READ if key in settings.model_fields_set})
    events = [mapping for mapping in mappings.values() if not mapping or mapping.get("role") != "catalogue"]
    shared = all(mapping == events[0] for mapping in events) and (
        not events or source.get("mapping") in (None, events[0])
    )
    named = SourceSettings.model_validate({"topics": {name: {} for name in source.get("topics", {})}})
    for name, mapping in mappings.items():
        if mapping is None:
            continue
        if shared and mapping in events and named.mapping_for(name) is named.mapping:
            source["mapping"] = _table(mapping)
        else:
            source.setdefault("topics", tomlkit.table(is_super_table=True))[name] = _table(mapping)
    return tomlkit.dumps(document)


def save(path: Path, mappings: Mapping[str, dict[str, Any] | None], settings: SourceSettings) -> None:
    try:
        text = as_toml(mappings, settings, path.read_text("utf-8-sig") if path.exists() else "")
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    except (TOMLKitError, UnicodeError, AttributeError, TypeError):
        raise InputError(f"{path} is there and is not a settings file, so it is left as it is") from None


def _table(mapping: dict[str, Any]) -> MutableMapping[str, Any]:
    table = tomlkit.table()
    for key, value in mapping.items():
        table[key] = tomlkit.inline_table() if isinstance(value, dict) else value
        if isinstance(value, dict):
            table[key].update(value)
    return table
