"""The text that docs/settings.md must have, given the declarations."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from stream_rec.settings.declarations import ANY_NAME, declarations, section_of
from stream_rec.settings.root import Settings

PAGE = Path(__file__).resolve().parents[2] / "docs" / "settings.md"
MARKER = "<!-- Generated from stream_rec/settings/ by `python -m scripts.settings_page`. -->\n"
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most", "multiple_of": "in steps of"}


def page() -> str:
    tables: dict[str, list[str]] = {}
    headings, seen = {}, {}
    for key, field in declarations(Settings):
        table, _, name = key.rpartition(".")
        if (section := section_of(field)) is None:
            if table in tables:
                tables[table].append(f"| `{name}` | {_default(field)} | {_meaning(field)} |\n")
        elif section in seen:
            tables[table].append(
                f"| `{name}.NAME` | | {field.description} The keys are those of `[{seen[section]}]`. |\n"
            )
        else:
            key += f".{ANY_NAME}" if get_origin(field.annotation) is dict else ""
            tables[key], headings[key], seen[section] = [], field.description, key
    parts = [PAGE.read_text().partition(MARKER)[0], MARKER]
    for table, rows in tables.items():
        parts += [f"\n## `[{table}]`\n\n", f"{headings[table]}\n\n" if headings[table] else ""]
        parts += ["| key | default | meaning |\n|---|---|---|\n", *rows]
    return "".join(parts)


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else f"`{json.dumps(value)}`"


def _meaning(field: FieldInfo) -> str:
    text = (field.description or "").replace("|", "\\|")
    if get_origin(field.annotation) is Literal:
        return f"{text} One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
    bounds = [
        f"{words} {getattr(rule, name):,}"
        for name, words in _BOUNDS.items()
        for rule in field.metadata
        if hasattr(rule, name)
    ]
    return f"{text} {', '.join(bounds).capitalize()}." if bounds else text
