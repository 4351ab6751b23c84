"""Sends a file to a topic: reads all of it, compares it with the topic, and only then writes."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import astuple
from xxhash import xxh32_hexdigest

from stream_rec.errors import InputError
from stream_rec.events import Kind, Listing
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Tally
from stream_rec.source.inspection import InspectedSource
from stream_rec.source.outgoing import Outgoing, about_items, read_to_end
from stream_rec.source.own import OwnMessage, encode, message_starts, own_messages
from stream_rec.source.writer import Writer, open_writer

log = logging.getLogger(__name__)

_USUAL_SHARE_REMOVED, _FEW_REMOVED = 0.2, 10
_MESSAGES_BETWEEN_CHECKS = 1000


@dataclass
class Sent:
    """What became of a file."""

    rows: Tally = field(default_factory=Tally)
    first_rejection: str | None = None
    events_held: int = 0
    """Events that the topic had already."""
    messages: int = 0
    """To be sent, the removals among them."""
    removals: int = 0
    delivered: int = 0
    failed: int = 0
    """Refused, or not confirmed. The rest of `messages` were not tried."""
    failure: str | None = None


@dataclass(frozen=True)
class Sending:
    file: str
    file_settings: SourceSettings
    topic: str
    """Its address."""
    topic_settings: SourceSettings
    replace: bool = False
    max_removals: int | None = None

    def run(self, dry: bool = False) -> Sent:
        """Raises StreamRecError only if nothing was sent. A failure after that is in the result."""
        with closing(open_writer(self.topic, self.topic_settings)) as writer, closing(Outgoing()) as outgoing:
            writer.connect()
            outgoing.read(self.file, self.file_settings)
            sent = Sent(outgoing.tally)
            if first := outgoing.first_rejection:
                sent.first_rejection = f"{first.topic}{f', row {first.offset}' * (first.offset >= 0)}: {first.detail}"
            removed = self._lacking(outgoing, sent) if self.replace else []
            if outgoing.user_events:
                self._compare(outgoing)
            sent.events_held, sent.messages, sent.removals = outgoing.user_events, len(removed), len(removed)
            for events in outgoing.unsent():
                sent.events_held -= int((~about_items(events)).sum())
                sent.messages += len(message_starts(events))
            if dry:
                return sent
            try:
                _write(writer, chain.from_iterable(map(own_messages, outgoing.unsent())))
                _write(writer, (OwnMessage("remove", items=[item]) for item in removed))
            except KeyboardInterrupt:
                sent.failure = "interrupted"
        sent.delivered, sent.failed = writer.delivered, writer.failed
        if writer.failure and writer.first_failed:
            first_id = writer.first_failed.partition(b"\0")[0].decode()
            sent.failure = f"{writer.failure}, first for the id {first_id!r}"
        return sent

    def _compare(self, outgoing: Outgoing) -> None:
        try:
            for delivery in read_to_end(self.topic, _for_scanning(self.topic_settings)):
                outgoing.compare(delivery.events)
        except InputError as error:  # such as a login that may only write
            log.warning("cannot see what the topic holds, so only source.duplicate_window stops repeats: %s", error)

    def _lacking(self, outgoing: Outgoing, sent: Sent) -> list[str]:
        """The topic's items that the file lacks. Raises InputError if the file may be incomplete."""
        if outgoing.user_events or not outgoing.items:
            raise InputError(f"--replace takes a full catalogue feed, and {self.file} is not one. Nothing was sent")
        listed = self._listed()
        lacking = [item for item in listed if item not in outgoing.items]
        usual = max(int(_USUAL_SHARE_REMOVED * len(listed)), min(_FEW_REMOVED, len(listed) // 2))
        rejected = sent.rows.rejected.total()
        if len(lacking) > (self.max_removals if self.max_removals is not None else 0 if rejected else usual):
            doubt = (
                f"{rejected:,} of its rows are rejected ({sent.first_rejection})" if rejected else "it may be cut short"
            )
            raise InputError(
                f"{self.file} lacks {len(lacking):,} of the topic's {len(listed):,} items, such as {lacking[0]!r}, and "
                f"{doubt}. Nothing was sent. If they are to be removed, add --max-removals {len(lacking)}"
            )
        return lacking

    def _listed(self) -> list[str]:
        """The items that the topic describes and has not removed since.

        The trainer's mapping for other producers' messages may be unknown here. Unless some of them are events, those
        that cannot be read are tried as a catalogue's too.
        """
        for settings in self._readings_of_topic():
            states: dict[str, bool] = {}
            unread = events = 0
            for delivery in read_to_end(self.topic, _for_scanning(settings)):
                held, marks = delivery.events, about_items(delivery.events)
                kinds = held.kinds[marks].tolist()
                states.update(zip(held.items.filter(marks).to_pylist(), map(Kind.DESCRIBE.__eq__, kinds), strict=True))
                unread, events = unread + delivery.tally.rejected.total(), events + len(held) - len(kinds)
            if events or not unread:
                break
        else:
            log.warning("%d messages of the topic cannot be read, so their items are not removed", unread)
        return [item for item, is_listed in states.items() if is_listed]

    def _readings_of_topic(self) -> Iterator[SourceSettings]:
        yield (settings := self.topic_settings)
        if settings.mapping_for(self.topic.rpartition("/")[2]).role != "catalogue":
            item = tuple(dict.fromkeys(("item_id", *self.file_settings.mapping.item)))
            yield settings.model_copy(update={"mapping": MappingSettings(role="catalogue", item=item), "topics": {}})


def _for_scanning(settings: SourceSettings) -> SourceSettings:
    """Reads from the start, and neither stops nor warns at messages that the mapping does not fit."""
    return InspectedSource.of(settings).model_copy(update={"start": "earliest"})


def _write(writer: Writer, messages: Iterable[OwnMessage]) -> None:
    """Returns once all are confirmed, or soon after one has failed."""
    for number, message in enumerate(messages):
        if not number % _MESSAGES_BETWEEN_CHECKS:
            writer.flush(0)
        if writer.failed:
            break
        key = route = (message.user or message.items[0]).encode()
        value = encode(message)
        if message.listing is not None and message.listing.partial:
            key += b"\0" + _named_fields(message.listing)
        while not writer.put(key, value, route):
            writer.flush(0.05)
    while writer.flush(0.2):
        pass


def _named_fields(listing: Listing) -> bytes:
    """Part of an update's key, so that compaction drops it only for a later update of the same fields."""
    names = [*sorted(listing.attributes), *(value is None for value in astuple(listing))]
    return xxh32_hexdigest(repr(names).encode()).encode()
