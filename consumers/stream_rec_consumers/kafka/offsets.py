"""What a position says about Kafka: offsets, whose offsets they are, and where to start without one."""

import logging
from collections.abc import Mapping

import msgspec

from stream_rec.errors import StreamRecError
from stream_rec.source import Position, Reading
from stream_rec_consumers.kafka.cluster import Cluster, Key, Metadata

log = logging.getLogger(__name__)

_CLOCK_SKEW_MS = 3_600_000
"""A message can be stamped earlier than its event, so reading starts this long before a history file's end."""


class Overlap(msgspec.Struct, frozen=True):
    """Clicks dated up to `time` at offsets below `end` were learnt from a history file."""

    time: int
    end: int


class _Origin(msgspec.Struct, omit_defaults=True):
    cluster_id: str | None = None
    topic_ids: dict[str, str] = {}
    overlaps: dict[str, dict[int, Overlap]] = {}


class StoredOffsets:
    """The Kafka part of a position. It is changed in place as reading goes on."""

    def __init__(self, reading: Reading) -> None:
        self._settings, self._others = reading.settings, reading.position
        self._offsets = msgspec.convert(reading.position.get("offsets", {}), dict[str, dict[int, int]], str_keys=True)
        self._origin = msgspec.convert(reading.position.get("kafka", {}), _Origin, str_keys=True)
        self._awaited: set[str] = set()
        self._unknown: set[Key] = set()

    def drop_unknown(self, topics: tuple[str, ...]) -> None:
        """Raises at the -1001 that version 0.1.0 stored when a leader died, or else forgets it.

        The true offset is in older snapshots only, and any guess would repeat or lose messages.
        """
        keys = [Key(topic, at) for topic in topics for at, offset in self._offsets.get(topic, {}).items() if offset < 0]
        if keys:
            self.report_replaced(
                f"the snapshot does not say how far {', '.join(map(str, keys))} had been read",
                "`stream-rec rollback` to an older snapshot, from which every message is learnt once",
            )
        for key in keys:
            del self._offsets[key.topic][key.partition]
        self._unknown.update(keys)

    def has_topic(self, topic: str) -> bool:
        return topic in self._offsets

    def count(self, topics: tuple[str, ...]) -> int:
        """How many partitions of these topics have an offset."""
        return sum(len(self._offsets.get(topic, ())) for topic in topics)

    def position(self, reached: Mapping[Key, int]) -> Position:
        for (topic, partition), offset in reached.items():
            self._offsets[topic][partition] = offset
        return self._others | msgspec.to_builtins({"offsets": self._offsets, "kafka": self._origin}, str_keys=True)  # type: ignore[no-any-return]

    def overlap(self, key: Key) -> Overlap | None:
        return self._origin.overlaps.get(key.topic, {}).get(key.partition)

    def await_topic(self, topic: str) -> None:
        """Notes that a topic does not exist yet, so all that it comes to hold is later than `latest`."""
        self._awaited.add(topic)

    def verify(self, metadata: Metadata) -> set[str]:
        """Raises if the offsets belong to another cluster or topic, or else forgets them and names their topics."""
        origin, replaced = self._origin, set()
        if _differ(origin.cluster_id, metadata.cluster_id):
            self.report_replaced(f"the stored offsets are from cluster {origin.cluster_id}, not {metadata.cluster_id}")
            replaced = set(self._offsets)
        for topic, topic_id in metadata.topic_ids.items():
            if topic not in replaced and _differ(origin.topic_ids.get(topic), topic_id):
                self.report_replaced(f"topic {topic} was deleted and made again, so its stored offsets do not apply")
                replaced.add(topic)
        for topic in replaced:
            for table in (self._offsets, origin.topic_ids, origin.overlaps):
                table.pop(topic, None)
        origin.cluster_id = metadata.cluster_id or origin.cluster_id
        origin.topic_ids |= {topic: topic_id for topic, topic_id in metadata.topic_ids.items() if topic_id}
        return replaced

    def report_replaced(self, finding: str, remedy: str = "a new state folder") -> None:
        """Raises or warns, as `if_replaced` says."""
        if self._settings.kafka.if_replaced == "stop":
            advice = f"use {remedy}, or set source.kafka.if_replaced=restart to keep the model and read anew"
            raise StreamRecError(f"{finding}; {advice}")
        log.warning("%s; reading anew, as source.kafka.if_replaced says", finding)

    def starts(self, watermarks: Mapping[Key, range], cluster: Cluster) -> dict[Key, int]:
        """Where to read these partitions from. Blocks if a time has to be looked up."""
        settings = self._settings
        starts = {
            key: self._offsets.get(key.topic, {}).get(key.partition, held.start) for key, held in watermarks.items()
        }
        # A partition that was added to a known topic holds only what came after the first start.
        without_offset = [
            key
            for key in watermarks
            if (key.topic not in self._offsets or key in self._unknown)
            and settings.mapping_for(key.topic).role != "catalogue"
        ]
        history_end = self._others.get("history_end") if settings.start is None else None
        since = settings.start_time if history_end is None else history_end - _CLOCK_SKEW_MS
        if since is not None:
            for key, offset in cluster.offsets_at(without_offset, since).items():
                # The answer is newer than the watermarks, and an offset past one would look like a replaced topic.
                starts[key] = watermarks[key].stop if offset is None else min(offset, watermarks[key].stop)
        for key in without_offset:
            if settings.start == "latest" and key.topic not in self._awaited:
                starts[key] = watermarks[key].stop
            if history_end is not None and starts[key] < watermarks[key].stop:
                overlaps = self._origin.overlaps.setdefault(key.topic, {})
                overlaps[key.partition] = Overlap(history_end, watermarks[key].stop)
        for (topic, partition), offset in starts.items():
            self._offsets.setdefault(topic, {})[partition] = offset
        return starts


def _differ(stored: str | None, seen: str | None) -> bool:
    return bool(stored and seen and stored != seen)
