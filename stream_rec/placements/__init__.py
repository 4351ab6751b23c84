"""Named queries with their rules, which can change while they are being asked."""

from stream_rec.placements.registry import Placements

__all__ = ["Placements"]
