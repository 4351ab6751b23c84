"""`stream-rec inspect`"""

import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from stream_rec.cli.options import json_flag, with_settings
from stream_rec.process.logs import printable

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings
    from stream_rec.snapshot.manifest import Manifest


@click.command("inspect")
@click.argument("state")
@click.option("--verify/--no-verify", default=None, help="Check every file's checksum.  [default: only in a folder]")
@json_flag
@with_settings
def command(state: str, verify: bool | None, as_json: bool, settings: "Settings") -> None:
    """Describe the newest sound snapshot in STATE, and list the others."""
    from stream_rec.snapshot.choosing import Damage, newest_good, none_good, readable_manifests
    from stream_rec.snapshot.errors import NoSnapshotError
    from stream_rec.snapshot.files import verified
    from stream_rec.snapshot.folder import Folder
    from stream_rec.snapshot.locations import open_store

    store = open_store(state, settings.snapshot.s3)
    checking = isinstance(store, Folder) if verify is None else verify
    damage: Damage = {}
    newest = newest_good(store, lambda manifest: verified(store, manifest) if checking else manifest, damage)
    if newest is None:
        raise NoSnapshotError(none_good(store, damage))
    retained = [_summary(manifest) for manifest in readable_manifests(store) if manifest.name not in damage]
    report = _report(newest) | {"retained": retained, "damaged": damage}
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(map(printable, _lines(report))))


def _date(seconds: float) -> str:
    """Not by `datetime`: a stretch that is skipped for good may end after the year 9999."""
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(seconds))


def _summary(manifest: "Manifest") -> dict[str, Any]:
    return {"snapshot": manifest.name, "created": _date(manifest.created), "events": manifest.ledger.accepted}


def _report(manifest: "Manifest") -> dict[str, Any]:
    ledger = manifest.ledger
    return _summary(manifest) | {
        "ignored": sum(ledger.ignored.values()),
        "rejected": sum(ledger.rejected.values()),
        "ignored_by_reason": ledger.ignored,
        "rejected_by_reason": ledger.rejected,
        "missed": ledger.missed,
        "skipped": [[_date(start / 1000), _date(end / 1000)] for start, end in ledger.skipped],
        "skipped_clicks": ledger.skipped_clicks,
        "caught_up": ledger.caught_up,
        "users": manifest.users,
        "items": manifest.items,
        "evicted": manifest.evicted,
        "expired": manifest.expired,
        "refused_values": manifest.refused_values,
        "hidden_items": manifest.hidden_items,
        "offsets": ledger.position.get("offsets", {}),
        "bytes": manifest.size,
        "new_bytes": manifest.new_size,
        "format": manifest.format,
        "index": {"exact": manifest.exact_index, "recall": manifest.recall},
        "settings": manifest.model["settings"],
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"snapshot  {report['snapshot']}, {report['created']}, {report['bytes'] / 1e6:,.1f} MB"
    yield f"written   {report['new_bytes'] / 1e6:,.1f} MB of it, in format {report['format']}"
    yield f"events    {report['events']:,}" + ("" if report["caught_up"] else " (still catching up)")
    for outcome in ("ignored", "rejected"):
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in report[f"{outcome}_by_reason"].items())
        yield f"{outcome:9} {report[outcome]:,}" + (f" ({reasons})" if reasons else "")
    if report["missed"]:
        yield f"missed    {report['missed']:,} offsets that retention removed before they were read"
    for start, end in report["skipped"]:
        yield f"skipping  clicks dated from {start} up to {end}"
    if report["skipped_clicks"]:
        yield f"skipped   {report['skipped_clicks']:,} clicks after a rollback"
    yield f"users     {report['users']:,}"
    yield f"items     {report['items']:,}"
    for how, why in (("evicted", "at a limit"), ("expired", "for age")):
        if any((counts := report[how]).values()):
            yield f"{how:9} {counts['users']:,} users and {counts['items']:,} items, {why}"
    if report["hidden_items"]:
        yield f"hidden    {report['hidden_items']:,} items that the catalogue does not list"
    for name, count in report["refused_values"].items():
        yield f"refused   {count:,} values of " + (f"the attribute {name!r}" if name else "attributes past the limits")
    yield "index     " + ("exact" if report["index"]["exact"] else f"recall {report['index']['recall']:.3f} at 20")
    for topic, offsets in report["offsets"].items():
        yield f"offsets   {topic}: " + " ".join(f"{partition}={offset}" for partition, offset in offsets.items())
    for kept in report["retained"]:
        yield f"retained  {kept['snapshot']}, {kept['created']}, {kept['events']:,} events"
    for name, problem in report["damaged"].items():
        yield f"damaged   {name}: {problem}"
