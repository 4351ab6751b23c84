"""`stream-rec check`: what the first messages of a source would become."""

import json
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import json_flag, with_settings
from stream_rec.process.logs import printable

if TYPE_CHECKING:
    from stream_rec.cli.preview import Preview
    from stream_rec.settings.root import Settings


@click.command("check")
@click.argument("source")
@click.option("--messages", default=1000, type=click.IntRange(1), show_default=True, help="Read at least this many.")
@click.option("--seconds", default=15.0, type=click.FloatRange(0), show_default=True, help="Wait this long for them.")
@json_flag
@with_settings
def command(source: str, messages: int, seconds: float, as_json: bool, settings: "Settings") -> None:
    """Show what the first messages of SOURCE would become, and why any would not be learnt.

    Nothing is learnt, stored or committed. Exits with 1 if no message would be learnt.
    """
    import dataclasses

    from stream_rec.cli.preview import preview

    seen = preview(source, settings.source, messages, seconds)
    if as_json:
        click.echo(json.dumps(vars(seen), default=dataclasses.asdict))
    else:
        click.echo("\n".join(map(printable, _report(seen))))
    if not seen.accepted:
        raise click.exceptions.Exit(1)


def _report(seen: "Preview") -> list[str]:
    ignored, rejected = seen.ignored.total(), seen.rejected.total()
    total = seen.accepted + ignored + rejected
    if not total:
        return ["No messages came. The source is empty or slow; --seconds waits longer."]
    lines = [f"{total:,} messages: {seen.accepted:,} accepted, {ignored:,} ignored, {rejected:,} rejected"]
    lines += [f"  ignored, {reason}: {count:,}" for reason, count in seen.ignored.most_common()]
    for reason, count in seen.rejected.most_common():
        lines.append(f"  rejected, {reason}: {count:,}")
        lines += [
            f"    {first.topic}[{first.partition}] at {first.offset}: {first.detail}: {first.value}"
            for first in seen.rejections
            if first.reason == reason
        ]
    if seen.events:
        rows = [["kind", "user", "item", "time", "weight"]]
        rows += [
            [row.kind, row.user, row.item, row.time or "", row.listing or f"{row.weight:g}"] for row in seen.events
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return [*lines, "", *seen.notes]
