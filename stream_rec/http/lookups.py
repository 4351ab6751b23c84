"""The routes that tell what is held on a user or an item."""

from typing import Annotated

from msgspec import Meta, Struct

from stream_rec.catalogue.fields import AttributeInfo, ItemData
from stream_rec.engine.queries import Queries
from stream_rec.engine.user_data import UserData
from stream_rec.errors import UnknownIdError
from stream_rec.http.routes import ApiQuery
from stream_rec.settings.queries import Id

_EXAMPLE_USERS, _FOUND_ITEMS = 5, 10


class UsersBody(Struct):
    users: list[str]


class TitledItem(Struct):
    item: str
    title: str


class ItemsBody(Struct):
    items: Annotated[list[TitledItem], Meta(description=f"The {_FOUND_ITEMS} most clicked.")]


class AttributesBody(Struct):
    attributes: list[AttributeInfo]


class User(ApiQuery, kw_only=True):
    """All that is held on one person. After an erasure, `known` is false and `forgotten` is true."""

    name, body, is_personal, is_batch = "user", UserData, True, True

    user: Annotated[Id, Meta(description="Their own id, or an anonymous one that was merged into it.")]

    def run(self, queries: Queries) -> UserData:
        return queries.user(self.user)


class Users(ApiQuery, kw_only=True):
    """A few users who have clicked lately, to try lists with."""

    name, body, is_personal = "users", UsersBody, True

    def run(self, queries: Queries) -> UsersBody:
        return UsersBody(queries.example_users(_EXAMPLE_USERS))


class Item(ApiQuery, kw_only=True):
    """All that the catalogue says of one item."""

    name, body = "item", ItemData

    item: Annotated[Id, Meta(description="An item that the model holds.")]

    def run(self, queries: Queries) -> ItemData:
        if (found := queries.item(self.item)) is None:
            raise UnknownIdError(f"no item {str(self.item)[:80]!r} is known")
        return found


class Items(ApiQuery, kw_only=True):
    """Items by their titles."""

    name, body, is_batch = "items", ItemsBody, True

    title: Annotated[str, Meta(description="Words that must all be in the title, in any case.")]

    def run(self, queries: Queries) -> ItemsBody:
        return ItemsBody([TitledItem(*found) for found in queries.find_items(self.title, _FOUND_ITEMS)])


class Attributes(ApiQuery, kw_only=True):
    """The catalogue's attributes and their types."""

    name, body = "attributes", AttributesBody

    def run(self, queries: Queries) -> AttributesBody:
        return AttributesBody(queries.attributes())


LOOKUPS: tuple[type[ApiQuery], ...] = (User, Users, Item, Items, Attributes)
