"""The order and the revenue of purchases and returns."""

import numpy as np

from stream_rec.events.columns import order_hashes
from stream_rec.events.missing import NO_IDS
from stream_rec_consumers.fields.values import Hashes, Rows
from stream_rec_consumers.mapping.numbers import Floats, as_amounts
from stream_rec_consumers.mapping.records import Records
from stream_rec_consumers.outcomes import Mask


def orders_of(records: Records, sales: Mask, rows: Rows) -> Hashes | None:
    """The hash of each event's order id. `rows` gives each event's record, and `sales` the records to look into."""
    found = records.find("order", sales, NO_IDS).first().text()
    return found.spread(order_hashes(found.values), len(records), 0)[rows] if found else None


def revenue_of(records: Records, sales: Mask, rows: Rows) -> Floats | None:
    """Price times quantity. Events with no price share the revenue of their line, or of their whole order.

    An amount that cannot be read is skipped, since the purchase is still worth learning.
    """
    prices, totals = (np.abs(amounts(records, name, sales, counted=True))[rows] for name in ("price", "revenue"))
    if np.isnan(prices).all() and np.isnan(totals).all():
        return None
    quantities, sources = np.abs(amounts(records, "quantity", sales))[rows], records.sources("revenue")[rows]
    with np.errstate(over="ignore", invalid="ignore"):
        lines = prices * np.where(np.isnan(quantities), 1, quantities)
    return np.nan_to_num(np.where(np.isnan(lines), totals / np.bincount(sources)[sources], lines), posinf=0)


def amounts(records: Records, name: str, wanted: Mask, counted: bool = False) -> Floats:
    """Each record's number at a setting's paths, or NaN. With `counted`, an unreadable one counts as skipped."""
    found = records.find(name, wanted).first()
    numbers = as_amounts(found.values)
    if counted:
        records.skipped[found.rows] += ~np.isfinite(numbers)
    return found.spread(numbers, len(records), np.nan)
