"""All that a model holds on one user's events."""

from datetime import UTC, datetime

import msgspec

from stream_rec.events import EventType
from stream_rec.events.columns import Id, ids_from_list, text_of
from stream_rec.experiments.participation import UserOutcomes, outcomes_of
from stream_rec.ranking.ranker import Ranker
from stream_rec.store.component import NONE
from stream_rec.store.model import Model
from stream_rec.users import identity
from stream_rec.users.histories import weights_of


class UserItem(msgspec.Struct):
    item: str
    title: str | None
    types: list[str]
    """Each type of event that has come, such as `view` or `purchase`."""
    time: datetime | None
    """Of the latest event, to the second. None if it had no time, or was learnt by a version that kept none."""
    count: int
    """Events, up to 255."""
    weight: float
    """The highest among the events that stand."""
    purchases: int = 0
    """Orders that held it."""
    first_purchase: datetime | None = None
    last_purchase: datetime | None = None
    in_cart: bool = False
    hidden: bool = False
    """It was disliked or returned, and not bought since."""


class ShownItem(msgspec.Struct):
    item: str
    time: datetime | None
    """The stream's time at its last impression."""
    place: int
    ignored: float
    """Recent impressions with no click, each weighed by the attention that its place gets."""


class UserData(msgspec.Struct):
    user: str
    """The id that owns the history: the one asked for, or the one that it was merged into."""
    known: bool
    forgotten: bool
    """There is a tombstone: a hash of the id, with the time up to which its events are refused."""
    aliases: list[str]
    items: list[UserItem]
    """Oldest first."""
    orders: list[list[str]]
    """The items of each order that is kept, oldest first."""
    shown: list[ShownItem]
    """The last items that the user was shown, oldest list first."""
    outcomes: UserOutcomes
    """What the report has counted on them."""


def read_user(ranker: Ranker, user: Id) -> UserData:
    m, row = ranker.model, int(ranker.user_rows([user])[0])
    text, offsets = ids_from_list([user])
    forgotten = identity.has_tombstone(m, text, int(offsets[1]))
    if row == NONE:
        return UserData(text_of(user), False, forgotten, [], [], [], [], outcomes_of(m, user))
    aliases, alias = [], row
    while (alias := int(m.users.rows["next_alias"][alias])) != NONE:
        aliases.append(m.users.id_of(alias))
    owner = m.users.id_of(row)
    orders = [list(map(m.items.id_of, items)) for items in m.orders.of(row)]
    return UserData(
        owner, True, forgotten, aliases, _items_of(m, row), orders, _shown_to(m, row), outcomes_of(m, owner)
    )


def _shown_to(m: Model, row: int) -> list[ShownItem]:
    is_dated = bool(m.clock.state["witnesses"])
    return [
        ShownItem(m.items.id_of(item), _time(seconds * is_dated), place, ignored)
        for item, seconds, place, ignored in m.impressions.of(row)
    ]


def _items_of(m: Model, row: int) -> list[UserItem]:
    clicks, actions = m.histories.clicks_of(m.users.rows[row]), m.actions.of(row)
    in_history = {
        item: UserItem(m.items.id_of(item), m.listings.title_of(item), ["view"], _time(time), count, round(weight, 4))
        for (item, time, count), weight in zip(
            clicks[["item", "time", "times"]].tolist(), weights_of(clicks["weight"]).tolist(), strict=True
        )
    }
    others = []
    for action, kept_weight in zip(actions, weights_of(actions["kept_weight"]).tolist(), strict=True):
        item = int(action["item"])
        entry = UserItem(
            m.items.id_of(item),
            m.listings.title_of(item),
            [each.name.lower() for each in EventType if int(action["types"]) >> each & 1],
            _time(action["time"]),
            int(action["events"]),
            in_history[item].weight if item in in_history else 0.0 if action["hidden"] else round(kept_weight, 4),
            int(action["purchases"]),
            _time(action["first_bought"]),
            _time(action["last_bought"]),
            bool(action["carts"]),
            bool(action["hidden"]),
        )
        if item in in_history:
            in_history[item] = entry
        else:
            others.append(entry)
    return sorted([*others, *in_history.values()], key=lambda entry: entry.time.timestamp() if entry.time else 0)


def _time(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(int(seconds), UTC) if seconds else None
