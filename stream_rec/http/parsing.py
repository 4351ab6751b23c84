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


def _is_list(kind: msgspec.inspect.Type) -> bool:
    if isinstance(kind, msgspec.inspect.Metadata):
        return _is_list(kind.type)
    if isinstance(kind, msgspec.inspect.UnionType):
        return any(map(_is_list, kind.types))
    return isinstance(kind, msgspec.inspect.VarTupleType)


class Parser:
    def __init__(self, query: type[ApiQuery], bodies: ByteBudget) -> None:
        self._query = query
        self._decoder = msgspec.json.Decoder(query)
        fields = msgspec.structs.fields(query)
        self._lists = {field.name for field in fields if _is_list(msgspec.inspect.type_info(field.type))}
        self._bodies = bodies

    def from_query_string(self, query_string: bytes) -> ApiQuery:
        """A list is a repeated parameter. Ids are opaque, so a comma separates nothing."""
        if len(query_string) > MAX_QUERY_STRING_BYTES:
            raise HttpError(414, f"the query string is over {MAX_QUERY_STRING_BYTES} bytes; POST it as JSON instead")
        fields: dict[str, Any] = {}
        try:
            for name, value in parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict"):
                if name in self._lists:
                    fields.setdefault(name, []).append(value)
                elif name in fields:
                    raise ValueError(f"`{name}` is given twice")
                else:
                    fields[name] = value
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
