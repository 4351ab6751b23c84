"""Which event types are learnt, and how heavily."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_rec.events import Kind
from stream_rec.settings.mapping import MappingSettings
from stream_rec_consumers.fields.tables import plain_name

POSITIVE_TYPES = {
    1.0: "click clicks clicked tap select_item item_click item_clicked product_click product_clicked list_click "
    "view views viewed view_item view_product view_content item_view item_viewed product_view product_viewed "
    "viewed_product detail detail_page_view page_view pv read "
    "play played plays listen listened watch watched",
    2.0: "cart carts add_to_cart added_to_cart add_cart cart_add product_added "
    "like liked favorite favorited favourite favourited fav bookmark bookmarked save saved "
    "wishlist add_to_wishlist product_added_to_wishlist",
    3.0: "purchase purchased purchase_complete item_purchased product_purchased buy bought "
    "order orders ordered order_completed order_placed transaction transaction_item",
}
"""By weight. Letter case and punctuation do not count, so `addToCart` and `Add to Cart` are here too."""

_REVERSE_DOMAIN = re.compile(r"(?:[\w-]+\.){2,}?([\w-]+(?:\.[\w-]+)??)(?:\.v\d+)?")
_UNDOING = re.compile(r"(?<![a-z])(return|refund|cancel)(s|ed|led)?(?![a-z])", re.IGNORECASE)
_LONGEST_TYPE = 256


class EventTypes:
    def __init__(self, mapping: MappingSettings) -> None:
        weights = {name: weight for weight, names in POSITIVE_TYPES.items() for name in names.split()}
        self._meanings = {_key(name): (Kind.CLICK, weight) for name, weight in weights.items()}
        self._meanings |= {_key(name): (Kind.FORGET, 1.0) for name in mapping.forget_types}
        self._meanings |= {_key(name): (Kind.MERGE, 1.0) for name in mapping.merge_types}
        self._meanings |= {_key(name): (Kind.CLICK, weight) for name, weight in mapping.types.items()}
        self._remembered = lru_cache(4096)(self._look_up)

    def read(self, names: pa.StringArray) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        """The kind and weight of each. A type that is not learnt weighs 0."""
        encoded = names.dictionary_encode()
        meanings = np.array([self.meaning(name) for name in encoded.dictionary.to_pylist()]).reshape(-1, 2)
        indices = encoded.indices.to_numpy().astype(np.intp)
        return meanings[:, 0].astype(np.uint8).take(indices), meanings[:, 1].take(indices)

    def meaning(self, name: str) -> tuple[Kind, float]:
        return self._remembered(name[:_LONGEST_TYPE])

    def _look_up(self, name: str) -> tuple[Kind, float]:
        if meaning := self._meanings.get(_key(name)):
            return meaning
        # CloudEvents writes com.shop.product.viewed.v1. Only a click is worth this guess, never an erasure.
        if (qualified := _REVERSE_DOMAIN.fullmatch(name)) and not _UNDOING.search(name):
            kind, weight = self._meanings.get(_key(qualified[1]), (Kind.CLICK, 0.0))
            return Kind.CLICK, weight if kind == Kind.CLICK else 0.0
        return Kind.CLICK, 0.0


def _key(name: str) -> str:
    """Protobuf's style guide spells the enum value CLICK as EVENT_TYPE_CLICK. Numeric codes keep their sign."""
    return plain_name(name).removeprefix("eventtype") if any(map(str.isalpha, name)) else name
