"""From a query string or a JSON body to a query."""

from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request

from stream_rec.http.bodies import read_body
from stream_rec.http.budget import ByteBudget
from stream_rec.http.errors import HttpError
from stream_rec.http.limits import MAX_QUERY_STRING_BYTES
from stream_rec.http.routes import ApiQuery

_QUOTED_CHARACTERS = 200


def _is_a(wanted: type, kind: msgspec.inspect.Type) -> bool:
    if isinstance(kind, msgspec.inspect.Metadata):
        return _is_a(wanted, kind.type)
    if isinstance(kind, msgspec.inspect.UnionType):
        return any(_is_a(wanted, each) for each in kind.types)
    return isinstance(kind, wanted)


def _fields_that_are(wanted: type, query: type[ApiQuery]) -> set[str]:
    fields = msgspec.structs.fields(query)
    return {field.name for field in fields if _is_a(wanted, msgspec.inspect.type_info(field.type))}


def table_fields(query: type[ApiQuery]) -> set[str]:
    return _fields_that_are(msgspec.inspect.DictType, query)


def _put(table: dict[str, Any], key: str, value: Any) -> None:
    """Makes a list of the values of a key that is repeated."""
    if key not in table:
        table[key] = value
    elif isinstance(table[key], list):
        table[key].append(value)
    else:
        table[key] = [table[key], value]


def _json_object(name: str, text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(f"`{name}` must be a JSON object, or be written as {name}[KEY]=VALUE") from None


class Parser:
    def __init__(self, query: type[ApiQuery], bodies: ByteBudget) -> None:
        self._query = query
        self._decoder = msgspec.json.Decoder(query)
        self._lists, self._tables = _fields_that_are(msgspec.inspect.VarTupleType, query), table_fields(query)
        self._bodies = bodies

    def from_query_string(self, query_string: bytes) -> ApiQuery:
        """A list is a repeated parameter, and a table is JSON or `name[key]=value`. A comma separates nothing."""
        if len(query_string) > MAX_QUERY_STRING_BYTES:
            raise HttpError(414, f"the query string is over {MAX_QUERY_STRING_BYTES} bytes; POST it as JSON instead")
        fields: dict[str, Any] = {}
        try:
            for name, value in parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict"):
                if name in self._lists:
                    fields.setdefault(name, []).append(value)
                elif name.endswith("]") and (table := name.partition("[")[0]) in self._tables:
                    _put(fields.setdefault(table, {}), name[len(table) + 1 : -1], value)
                elif name in fields:
                    raise ValueError(f"`{name}` is given twice")
                else:
                    fields[name] = _json_object(name, value) if name in self._tables else value
            return msgspec.convert(fields, self._query, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise self._bad_request(error) from None

    async def from_body(self, request: Request) -> ApiQuery:
        if request.scope["query_string"]:
            # Ignoring them would quietly drop a filter.
            raise HttpError(400, "a POST takes its parameters in the JSON body, not in the query string")
        body = await read_body(request, self._bodies)
        try:
            return self._decoder.decode(body)
        except (ValueError, msgspec.DecodeError) as error:
            raise self._bad_request(error) from None

    def _bad_request(self, error: Exception) -> HttpError:
        known = ", ".join(sorted(self._query.__struct_fields__))
        return HttpError(400, f"{str(error)[:_QUOTED_CHARACTERS]} (the parameters are {known})")
