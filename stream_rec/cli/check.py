"""`stream-rec check`: what the first messages of a source would become, and the mapping that reads them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import json_flag, with_settings
from stream_rec.errors import InputError
from stream_rec.process.logs import printable

if TYPE_CHECKING:
    from stream_rec.cli.attribute_survey import ShownAttribute
    from stream_rec.cli.preview import Preview, ShownEvent, ShownSuggestion
    from stream_rec.settings.root import Settings

_TYPES_SHOWN = 40
_LISTING_SHOWN = ("title", "categories")


@click.command("check")
@click.argument("source")
@click.option(
    "--save",
    "target",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the suggested mapping into this settings file, for `run --config`.",
)
@click.option("--messages", default=10_000, type=click.IntRange(1), show_default=True, help="Read at least this many.")
@click.option("--seconds", default=15.0, type=click.FloatRange(0), show_default=True, help="Wait this long for them.")
@json_flag
@with_settings
def command(
    source: str, target: Path | None, messages: int, seconds: float, as_json: bool, settings: "Settings"
) -> None:
    """Show what the first messages of SOURCE would become, and find the mapping that reads them.

    Nothing is learnt or committed. Exits with 1 if `run` would stop or learn nothing: with the settings as they are or,
    after --save, with the saved ones.
    """
    import dataclasses

    from stream_rec.cli.preview import preview
    from stream_rec.cli.saving import as_toml, save
    from stream_rec.settings.mapping import MappingSettings

    seen = preview(source, settings.source, messages, seconds)
    mappings = {name: found.mapping if found else None for name, found in seen.suggestions.items()}
    found = {name: suggestion for name, suggestion in seen.suggestions.items() if suggestion}
    if as_json:
        click.echo(json.dumps(vars(seen), default=dataclasses.asdict))
    else:
        fit = all(MappingSettings(**found[name].mapping) == settings.source.mapping_for(name) for name in found)
        lines = list(_as_it_is(seen, with_events=not found))
        for name, suggestion in found.items():
            lines += _suggested(name, suggestion, fit)
        if found and (target or not fit):
            lines += ["", *as_toml(mappings, settings.source).splitlines()]
        if found and not (target or fit):
            lines += ["", "To write these settings for `run --config`, add --save stream-rec.toml"]
        click.echo("\n".join(map(printable, lines)))
    if target is None:
        raise click.exceptions.Exit(int(not seen.accepted or bool(seen.problems)))
    if not found:
        raise InputError(
            f"no mapping was found, so {target} is not written; name the ids with --set source.mapping.user"
        )
    save(target, mappings, settings.source)
    if problems := [suggestion.problem for suggestion in found.values() if suggestion.problem]:
        raise InputError(f"{target} is written, but not complete: {'; '.join(problems)}")
    click.echo(f"\nSaved. Give `run` the option --config {target}", err=as_json)


def _as_it_is(seen: "Preview", with_events: bool) -> Iterator[str]:
    """What the settings make of the source."""
    if seen.accepted or seen.ignored or seen.rejected:
        yield _counts(seen.accepted, seen.ignored, seen.rejected)
    elif not seen.problems:
        yield "No messages came. The source is empty or slow; --seconds waits longer."
    yield from (f"  ignored, {reason}: {count:,}" for reason, count in seen.ignored.most_common())
    for reason, count in seen.rejected.most_common():
        yield f"  rejected, {reason}: {count:,}"
        for first in (first for first in seen.rejections if first.reason == reason):
            yield f"    {first.topic}[{first.partition}] at {first.offset}: {first.detail}: {first.value}"
    if seen.skipped:
        yield f"  bad list elements, prices or attributes in accepted messages: {seen.skipped:,}"
    yield from (f"`run` would stop: {problem}" for problem in seen.problems)
    yield from [*_table(seen.events), *_attributes(seen.attributes)] if with_events else ()
    yield from ("", *seen.notes)
    yield from (f"{name}: no mapping was found" for name, found in seen.suggestions.items() if not found)


def _suggested(name: str, found: "ShownSuggestion", fits: bool) -> Iterator[str]:
    yield ""
    title = "the mapping fits" if fits else "with the suggested mapping"
    yield f"{name}: {title}. A sample of {_counts(found.accepted, found.ignored, found.rejected)}"
    yield from (f"  {reason}: {count:,}" for reason, count in (found.ignored | found.rejected).items())
    for title, wanted in (("learnt", True), ("ignored", False)):
        shown = [_type(name, *about) for name, about in found.types.items() if bool(about[1]) == wanted]
        if shown:
            more = f" and {len(shown) - _TYPES_SHOWN} more" if shown[_TYPES_SHOWN:] else ""
            yield f"  types {title}: {', '.join(shown[:_TYPES_SHOWN])}{more}"
    yield from (*_table(found.events), *_attributes(found.attributes))
    if notes := [*found.alternatives, *filter(None, [found.problem])]:
        yield from ("", *(f"Note: {note}" for note in notes))


def _type(name: str, count: int, weight: float, meaning: str) -> str:
    about = [f"{count:,}", *[f"weight {weight:g}"] * (meaning in ("view", "cart", "purchase"))]
    about += [f"as {meaning}"] * (meaning not in ("view", name))
    return f"{name} ({', '.join(about) if weight else about[0]})"


def _counts(accepted: int, ignored: Mapping[str, int], rejected: Mapping[str, int]) -> str:
    counts = accepted, sum(ignored.values()), sum(rejected.values())
    return "{:,} messages: {:,} accepted, {:,} ignored, {:,} rejected".format(sum(counts), *counts)


def _table(events: list["ShownEvent"]) -> list[str]:
    rows = [[row.kind, row.user, row.item, row.time or "", _details(row)] for row in events]
    return _aligned(["kind", "user", "item", "time", "weight"], rows)


def _details(event: "ShownEvent") -> str:
    if event.listing:
        named = {key: value for key, value in json.loads(event.listing).items() if value and key in _LISTING_SHOWN}
        unavailable = {"available": False} if json.loads(event.listing).get("available") is False else {}
        return json.dumps(named | unavailable, ensure_ascii=False, separators=(",", ":"))
    details = [f"place {event.weight:g}" if event.kind == "shown" else f"{event.weight:g}"]
    details += [event.type] * (event.type not in ("", "view")) + [f"revenue {event.revenue:.10g}"] * bool(event.revenue)
    return ", ".join(details + [f"request {event.request}"] * bool(event.request))


def _attributes(attributes: Mapping[str, "ShownAttribute"]) -> list[str]:
    rows = []
    for name, found in attributes.items():
        others = "".join(f"; {count:,} are {other}" for other, count in found.other_types.items())
        rows.append([name, "list of " * found.is_list + found.type + others, f"{found.items:,}", found.example])
    return _aligned(["attribute", "type", "items", "example"], rows)


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))] if rows else []
