"""`stream-rec send`: produces a catalogue feed or a history to a topic."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import json_flag, with_settings
from stream_rec.errors import StreamRecError
from stream_rec.process.logs import printable

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings
    from stream_rec.settings.source import SourceSettings
    from stream_rec.source.sending import Sent


@click.command("send")
@click.argument("file")
@click.argument("topic")
@click.option("--replace", is_flag=True, help="FILE is the whole catalogue: also remove the items that it lacks.")
@click.option(
    "--max-removals",
    type=click.IntRange(0),
    metavar="N",
    help="Send nothing if --replace would remove more items.  [default: a fifth of them]",
)
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and send nothing.")
@json_flag
@with_settings
def command(
    file: str, topic: str, replace: bool, max_removals: int | None, dry_run: bool, as_json: bool, settings: "Settings"
) -> None:
    """Produce a catalogue feed or a history to TOPIC, which is kafka://HOST:PORT/NAME.

    FILE is read as `run` reads it. A trainer reads the messages rightly whatever its own mapping is. Events that the
    topic already holds are left out, so after a failure, run the same command again.
    """
    from stream_rec.source.sending import Sending

    if "://" in file.removeprefix("file://") or "://" not in topic:
        raise click.UsageError("give a file first, and then a topic such as kafka://localhost:9092/products")
    if max_removals is not None and not replace:
        raise click.UsageError("--max-removals needs --replace")
    of_file = _settings_for(file, topic.rstrip("/").rpartition("/")[2], settings.source, replace)
    sent = Sending(file, of_file, topic, settings.source, replace, max_removals).run(dry_run)
    if as_json:
        click.echo(json.dumps(vars(sent) | {"rows": {name: getattr(sent.rows, name) for name in _OUTCOMES}}))
    else:
        click.echo("\n".join(map(printable, _summary(sent, dry_run))))
    if sent.failure:
        raise StreamRecError(
            printable(f"not all was delivered ({sent.failure}). Run the same command again: nothing is learnt twice")
        )


_OUTCOMES = "accepted", "ignored", "rejected"


def _settings_for(file: str, topic: str, settings: "SourceSettings", is_catalogue: bool) -> "SourceSettings":
    """Takes the topic's mapping if it reads the file, else the general one, else the one that `check` finds.

    Only a catalogue is ever guessed: a later feed corrects a wrong listing, but nothing unlearns an event.
    """
    from stream_rec.cli.preview import preview
    from stream_rec.settings.mapping import MappingSettings

    own = settings.mapping_for(topic)
    role = {"role": "catalogue"} if is_catalogue or own.role == "catalogue" else {}
    mappings = [own] if own is settings.mapping else [own, settings.mapping]
    choices = [settings.model_copy(update={"mapping": each.model_copy(update=role)}) for each in mappings]
    if file == "-" or Path(file).is_fifo():  # it can be read only once
        return choices[0]
    for choice in choices:
        if (seen := preview(file, choice, 1, float("inf"))).accepted or seen.problems:
            return choice
    seen = preview(file, settings.model_copy(update={"mapping": MappingSettings.model_validate(role)}), 1, float("inf"))
    for found in seen.suggestions.values() if len(seen.suggestions) == 1 else ():
        if found and found.mapping.get("role") == "catalogue" and not found.problem:
            click.echo(printable(f"Reading {file} with the mapping {json.dumps(found.mapping)}"), err=True)
            return settings.model_copy(update={"mapping": MappingSettings(**found.mapping)})
    return choices[0]


def _summary(sent: "Sent", dry_run: bool) -> Iterator[str]:
    rows = sent.rows
    yield f"Read {rows.accepted + rows.ignored.total() + rows.rejected.total():,} rows: {rows.accepted:,} accepted"
    yield from (f"  ignored, {reason}: {count:,}" for reason, count in rows.ignored.most_common())
    yield from (f"  rejected, {reason}: {count:,}" for reason, count in rows.rejected.most_common())
    if sent.first_rejection:
        yield f"  the first rejected: {sent.first_rejection}"
    if sent.events_held:
        yield f"Left out {sent.events_held:,} events that the topic already holds"
    removals = f", the last {sent.removals:,} of which remove items that the feed lacks" if sent.removals else ""
    if dry_run:
        yield f"Would send {sent.messages:,} messages{removals}"
        return
    yield f"Delivered {sent.delivered:,} of {sent.messages:,} messages{removals}"
    if sent.delivered < sent.messages:
        yield f"  refused or not confirmed: {sent.failed:,}"
        yield f"  not tried: {sent.messages - sent.delivered - sent.failed:,}"
