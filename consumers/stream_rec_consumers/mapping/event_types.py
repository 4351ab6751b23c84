"""What each event type means: its kind, what the user did, and how heavily that is learnt."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events import EventType, Kind
from stream_rec.settings.mapping import MappingSettings
from stream_rec_consumers.fields.tables import plain_name


class Meaning(NamedTuple):
    kind: Kind = Kind.CLICK
    type: EventType = EventType.VIEW
    weight: float = 1.0
    """0 if it is not learnt."""

    @property
    def name(self) -> str:
        """As the `types` setting spells it."""
        return (self.type if self.kind == Kind.CLICK else self.kind).name.lower()


IGNORED = Meaning(weight=0)
USUAL_TYPES = {
    Meaning(): "view click clicks clicked tap select_item item_click item_clicked product_click product_clicked "
    "list_click views viewed view_item view_product view_content item_view item_viewed product_view product_viewed "
    "viewed_product detail detail_page_view page_view pv read play played plays listen listened watch watched",
    Meaning(weight=2): "like liked favorite favorited favourite favourited fav bookmark bookmarked save saved "
    "wishlist add_to_wishlist product_added_to_wishlist",
    Meaning(type=EventType.CART, weight=2): "cart carts add_to_cart added_to_cart add_cart cart_add product_added",
    Meaning(type=EventType.PURCHASE, weight=3): "purchase purchased purchase_complete item_purchased "
    "product_purchased buy bought order orders ordered order_completed order_placed transaction transaction_item",
    Meaning(type=EventType.CART_REMOVAL): "cart_removal remove_from_cart removed_from_cart remove_cart cart_remove "
    "product_removed",
    Meaning(type=EventType.DISLIKE): "dislike disliked thumbs_down downvote downvoted not_interested",
    Meaning(type=EventType.RETURN): "return returns returned item_returned product_returned order_returned "
    "refund refunded order_refunded",
    Meaning(Kind.SHOWN): "shown impression impressions item_impression product_impression "
    "list_view list_viewed view_item_list product_list_viewed",
}
"""Letter case and punctuation do not count, so `addToCart` and `Add to Cart` are here too."""

_REVERSE_DOMAIN = re.compile(r"(?:[\w-]+\.){2,}?([\w-]+(?:\.[\w-]+)??)(?:\.v\d+)?")
_UNDOING = re.compile(r"(?<![a-z])(return|refund|cancel)(s|ed|led)?(?![a-z])", re.IGNORECASE)
_LONGEST_TYPE = 256


class Meanings(NamedTuple):
    """A column for each field of `Meaning`."""

    kinds: NDArray[np.uint8]
    types: NDArray[np.uint8]
    weights: NDArray[np.float64]

    def put(self, rows: NDArray[np.intp] | NDArray[np.bool_], values: "Meaning | Meanings") -> None:
        self.kinds[rows], self.types[rows], self.weights[rows] = values


class EventTypes:
    def __init__(self, mapping: MappingSettings) -> None:
        usual = {_key(name): meaning for meaning, names in USUAL_TYPES.items() for name in names.split()}
        self._meanings = usual | {_key(name): Meaning(Kind.FORGET) for name in mapping.forget_types}
        self._meanings |= {_key(name): Meaning(Kind.MERGE) for name in mapping.merge_types}
        for name, given in mapping.types.items():
            self._meanings[_key(name)] = usual[_key(given)] if isinstance(given, str) else _weighed(usual, name, given)
        self._remembered = lru_cache(4096)(self._look_up)
        untyped = mapping.default_type or ("shown" if mapping.clicked else None)
        self.default = usual[_key(untyped)] if untyped else Meaning()
        """Of an event that names no type."""

    def read(self, names: pa.StringArray) -> Meanings:
        encoded = names.dictionary_encode()
        meanings = np.array([self.meaning(name) for name in encoded.dictionary.to_pylist()]).reshape(-1, 3)
        indices = encoded.indices.to_numpy().astype(np.intp)
        kinds, types = meanings[:, :2].T.astype(np.uint8)
        return Meanings(kinds.take(indices), types.take(indices), meanings[:, 2].take(indices))

    def defaults(self, count: int) -> Meanings:
        kind, type, weight = self.default
        return Meanings(np.full(count, kind, np.uint8), np.full(count, type, np.uint8), np.full(count, weight, float))

    def meaning(self, name: str) -> Meaning:
        return self._remembered(name[:_LONGEST_TYPE])

    def _look_up(self, name: str) -> Meaning:
        if meaning := self._meanings.get(_key(name)):
            return meaning
        # CloudEvents writes com.shop.product.viewed.v1. An erasure or a merge is never worth this guess.
        if qualified := _REVERSE_DOMAIN.fullmatch(name):
            meaning = self._meanings.get(_key(qualified[1]), IGNORED)
            mistaken = _UNDOING.search(name) and meaning.type != EventType.RETURN
            return IGNORED if mistaken or meaning.kind in (Kind.FORGET, Kind.MERGE) else meaning
        return IGNORED


def _weighed(usual: dict[str, Meaning], name: str, weight: float) -> Meaning:
    """A weight says that the event shows interest. A cart or a purchase stays one."""
    known = usual.get(_key(name), IGNORED).type
    return Meaning(type=known if known < EventType.CART_REMOVAL else EventType.VIEW, weight=weight)


def _key(name: str) -> str:
    """Protobuf's style guide spells the enum value CLICK as EVENT_TYPE_CLICK. Numeric codes keep their sign."""
    return plain_name(name).removeprefix("eventtype") if any(map(str.isalpha, name)) else name
