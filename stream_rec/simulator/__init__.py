"""A simulated shop: its clicks, its sales, and how its visitors react to lists."""

from stream_rec.simulator.shop import START_MS, Shop

__all__ = ["START_MS", "Shop"]
