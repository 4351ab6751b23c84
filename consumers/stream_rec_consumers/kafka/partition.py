"""How far one partition has been fetched and delivered."""

from dataclasses import dataclass, field

from stream_rec.source import Lag
from stream_rec_consumers.kafka.backlog import Backlog
from stream_rec_consumers.kafka.cluster import Key

_LIVE_LAG = 100
"""A partition this near its end holds nobody up: what it lacks is as new as what the others have."""


@dataclass(slots=True)
class Partition:
    key: Key
    fetched: int
    """The next offset to decode."""
    goal: int
    """Where it ended when it was first seen."""
    end: int
    stops_at_goal: bool
    fetching: bool = False
    drained: bool = False
    """The broker has said that nothing follows, which offsets cannot show while a transaction is open."""
    lost_since: float | None = None
    """When the broker refused its offset, by the monotonic clock."""
    silence: float = 0.0
    """Seconds for which the merge has waited for it."""
    stamp: float | None = None
    """About when its next message was written, in seconds since 1970."""
    backlog: Backlog = field(default_factory=Backlog)
    gaps: list[range] = field(default_factory=list)
    """Offsets that retention removed, until a delivery passes and counts them."""

    @property
    def position(self) -> int:
        chunks = self.backlog.chunks
        return int(chunks[0].offsets[chunks[0].delivered]) if chunks else self.fetched

    @property
    def to_goal(self) -> int:
        return max(self.goal - self.fetched, 0)

    @property
    def done(self) -> bool:
        return self.stops_at_goal and self.fetched >= self.goal

    @property
    def behind(self) -> bool:
        """The broker has older messages for us."""
        if self.fetched < self.goal:
            return True
        return not (self.stops_at_goal or self.drained) and self.end - self.fetched > _LIVE_LAG

    def reach_end(self, offset: int) -> None:
        """Moves past transaction markers and aborted messages, which have offsets but never arrive."""
        if offset >= self.fetched:
            self.fetched = min(offset, self.goal) if self.stops_at_goal else offset
            self.drained = True

    def take_missed(self) -> int:
        passed = [gap for gap in self.gaps if gap.stop <= self.position]
        del self.gaps[: len(passed)]
        return sum(map(len, passed))

    def lag(self, now: float) -> Lag:
        """For any thread."""
        chunk = next(iter(self.backlog.chunks.copy()), None)
        position, stamp = self.fetched, self.stamp
        if chunk is not None:
            position, stamp = int(chunk.offsets[min(chunk.delivered, len(chunk.offsets) - 1)]), chunk.stamp / 1000
        messages = max(self.end, self.fetched) - position
        return Lag(*self.key, messages, max(now - stamp, 0.0) if messages and stamp and stamp > 0 else 0.0)
