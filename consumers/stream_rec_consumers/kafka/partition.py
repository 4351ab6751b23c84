"""How far one partition has been fetched and delivered."""

from dataclasses import dataclass, field

from stream_rec.source import Lag
from stream_rec_consumers.kafka.cluster import Key
from stream_rec_consumers.kafka.merge import Backlog

_LIVE_LAG = 100
"""A partition this near its end holds nobody up: what it lacks is as new as what the others have."""


@dataclass(slots=True)
class Partition:
    key: Key
    fetched: int
    """The next offset to decode."""
    initial_end: int
    """Where it ended when it was first seen."""
    end: int
    until_end: bool
    fetching: bool = False
    at_eof: bool = False
    """The broker has said that nothing follows, which offsets cannot show while a transaction is open."""
    invalid_since: float | None = None
    """When the broker refused its offset, by the monotonic clock."""
    waited_seconds: float = 0.0
    """Seconds for which the merge has waited for it."""
    timestamp: float | None = None
    """About when its next message was written, in seconds since 1970."""
    backlog: Backlog = field(default_factory=Backlog)
    gaps: list[range] = field(default_factory=list)
    """Offsets that retention removed, until a delivery passes and counts them."""

    @property
    def position(self) -> int:
        chunks = self.backlog.chunks
        return int(chunks[0].offsets[chunks[0].delivered]) if chunks else self.fetched

    @property
    def initial_lag(self) -> int:
        return max(self.initial_end - self.fetched, 0)

    @property
    def done(self) -> bool:
        return self.until_end and self.fetched >= self.initial_end

    @property
    def behind(self) -> bool:
        """The broker has older messages for us."""
        if self.fetched < self.initial_end:
            return True
        return not (self.until_end or self.at_eof) and self.end - self.fetched > _LIVE_LAG

    def reach_end(self, offset: int) -> None:
        """Moves past transaction markers and aborted messages, which have offsets but never arrive."""
        if offset >= self.fetched:
            self.fetched = min(offset, self.initial_end) if self.until_end else offset
            self.at_eof = True

    def take_missed(self) -> int:
        passed = [gap for gap in self.gaps if gap.stop <= self.position]
        del self.gaps[: len(passed)]
        return sum(map(len, passed))

    def lag(self, now: float) -> Lag:
        """How far delivery is behind the broker. Safe on any thread."""
        chunk = next(iter(self.backlog.chunks.copy()), None)
        position, timestamp = self.fetched, self.timestamp
        if chunk is not None:
            position = int(chunk.offsets[min(chunk.delivered, len(chunk.offsets) - 1)])
            timestamp = chunk.timestamp / 1000
        messages = max(self.end, self.fetched) - position
        return Lag(*self.key, messages, max(now - timestamp, 0.0) if messages and timestamp and timestamp > 0 else 0.0)
