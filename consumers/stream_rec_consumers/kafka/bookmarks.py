"""What a position says about Kafka: offsets, whose offsets they are, and where to start without one."""

import logging
from collections.abc import Mapping

import msgspec

from stream_rec.errors import StreamRecError
from stream_rec.source import Position, Reading
from stream_rec_consumers.kafka.cluster import Cluster, Key, Survey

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


class Bookmarks:
    def __init__(self, reading: Reading) -> None:
        self._settings, self._others = reading.settings, reading.position
        self._offsets = msgspec.convert(reading.position.get("offsets", {}), dict[str, dict[int, int]], str_keys=True)
        self._origin = msgspec.convert(reading.position.get("kafka", {}), _Origin, str_keys=True)
        self._awaited: set[str] = set()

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
        """It does not exist yet, so all that it comes to hold is later than `latest`."""
        self._awaited.add(topic)

    def verify(self, survey: Survey) -> set[str]:
        """Raises if the offsets belong to another cluster or topic, or else forgets them and names their topics."""
        origin, replaced = self._origin, set()
        if _differ(origin.cluster_id, survey.cluster_id):
            self.report_replaced(f"the stored offsets are from cluster {origin.cluster_id}, not {survey.cluster_id}")
            replaced = set(self._offsets)
        for topic, topic_id in survey.topic_ids.items():
            if topic not in replaced and _differ(origin.topic_ids.get(topic), topic_id):
                self.report_replaced(f"topic {topic} was deleted and made again, so its stored offsets do not apply")
                replaced.add(topic)
        for topic in replaced:
            for table in (self._offsets, origin.topic_ids, origin.overlaps):
                table.pop(topic, None)
        origin.cluster_id = survey.cluster_id or origin.cluster_id
        origin.topic_ids |= {topic: topic_id for topic, topic_id in survey.topic_ids.items() if topic_id}
        return replaced

    def report_replaced(self, finding: str) -> None:
        if self._settings.kafka.if_replaced == "stop":
            advice = "set source.kafka.if_replaced=restart to keep the model and read anew, or use a new state folder"
            raise StreamRecError(f"{finding}; {advice}")
        log.warning("%s; reading anew, as source.kafka.if_replaced says", finding)

    def starts(self, spans: Mapping[Key, range], cluster: Cluster) -> dict[Key, int]:
        """Where to read these partitions from. Blocks if a time has to be looked up."""
        settings = self._settings
        starts = {key: self._offsets.get(key.topic, {}).get(key.partition, span.start) for key, span in spans.items()}
        # A partition that was added to a known topic holds only what came after the first start.
        first_met = [
            key
            for key in spans
            if key.topic not in self._offsets and settings.mapping_for(key.topic).role != "catalogue"
        ]
        history_end = self._others.get("history_end") if settings.start is None else None
        since = settings.start_time if history_end is None else history_end - _CLOCK_SKEW_MS
        if since is not None:
            found = cluster.offsets_at(first_met, since)
            # The answer is newer than the spans, and an offset past one would look like a replaced topic.
            starts |= {key: at if 0 <= at < spans[key].stop else spans[key].stop for key, at in found.items()}
        for key in first_met:
            if settings.start == "latest" and key.topic not in self._awaited:
                starts[key] = spans[key].stop
            if history_end is not None and starts[key] < spans[key].stop:
                self._origin.overlaps.setdefault(key.topic, {})[key.partition] = Overlap(history_end, spans[key].stop)
        for (topic, partition), offset in starts.items():
            self._offsets.setdefault(topic, {})[partition] = offset
        return starts


def _differ(stored: str | None, seen: str | None) -> bool:
    return bool(stored and seen and stored != seen)
